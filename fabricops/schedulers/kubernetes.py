"""Taking nodes out of service under Kubernetes: a cordon, and the wait for the pods that a change would harm."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

from fabricops.schedulers.base import Claims, Job, NodeState, Scheduler
from fabricops.schedulers.kubectl import Kubectl, KubeNode, KubernetesError
from fabricops.schedulers.pods import Pod
from fabricops.schedulers.slurm import APPLY_REASON

_AT_ONCE = 8
_TRIES = 10
# For a pod that the scheduler had placed just before the cordon to show on its node.
_BINDING_S = 2


class KubernetesScheduler(Scheduler):
    """`evict` is as in intent."""

    def __init__(self, kubectl: Kubectl, evict: str = "never") -> None:
        self._kubectl = kubectl
        self._evict = evict
        self._rebooting: Collection[str] = ()

    def expect_reboots(self, nodes: Collection[str]) -> None:
        self._rebooting = nodes

    def look(self, nodes: Collection[str]) -> dict[str, NodeState]:
        # Nodes first: once one is seen cordoned, no pod can be placed that the second question would miss.
        known = self._known(nodes)
        busy = {pod.node for pod in self._in_the_way(known.values())}
        return {name: _standing(known.get(name), name in busy) for name in nodes}

    def jobs(self, nodes: Collection[str]) -> list[Job]:
        return [
            Job(f"pod {pod.name}", pod.namespace, pod.started + pod.limit_s if pod.started and pod.limit_s else None)
            for pod in self._in_the_way(self._known(nodes).values())
        ]

    def drain(self, nodes: Collection[str], run_id: str, claim: Callable[[Claims], None]) -> None:
        def cordon(node: KubeNode) -> None:
            if not node.cordoned:
                self._kubectl.patch(node, APPLY_REASON + run_id, {"unschedulable": True})

        ours = {name: node for name, node in self._known(nodes).items() if not node.cordoned}
        claim(dict.fromkeys(ours))
        self._change(ours.values(), cordon)
        time.sleep(_BINDING_S)

    def evict(self, nodes: Collection[str], run_id: str) -> list[str]:
        if self._evict == "never":
            return []
        ours = [node for node in self._known(nodes).values() if node.run == APPLY_REASON + run_id]
        pods = (pod for pod in self._in_the_way(ours) if pod.owned and not pod.leaving)
        allowed = (pod for pod in pods if self._evict == "all" or not pod.uses_devices)
        return [f"pod {pod} from {pod.node}" for pod in allowed if self._kubectl.evict(pod)]

    def resume(self, claims: Claims, run_id: str) -> None:
        def uncordon(node: KubeNode) -> None:
            if node.note == APPLY_REASON + run_id:
                self._kubectl.patch(node, None, {"unschedulable": None} if node.run else {})

        self._change(self._known(claims).values(), uncordon)

    def _known(self, nodes: Collection[str]) -> dict[str, KubeNode]:
        every = self._kubectl.nodes() if nodes else {}
        return {name: every[name] for name in nodes if name in every}

    def _in_the_way(self, nodes: Collection[KubeNode]) -> list[Pod]:
        pods = self._kubectl.pods_on(nodes)
        return [pod for pod in pods if not pod.resident and (pod.uses_devices or pod.node in self._rebooting)]

    def _change(self, nodes: Iterable[KubeNode], change: Callable[[KubeNode], None]) -> None:
        """A node that has changed since it was read, perhaps by an administrator's cordon, is decided on afresh."""

        def persist(node: KubeNode) -> None:
            for _ in range(_TRIES):
                try:
                    return change(node)
                except KubernetesError as error:
                    if error.answer != "Conflict":
                        raise
                node = self._kubectl.node_again(node)
            return change(node)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(persist, nodes))


def _standing(node: KubeNode | None, busy: bool) -> NodeState:
    if node is None:
        return NodeState.OUTSIDE
    if node.cordoned:
        return NodeState.DRAINING if busy else NodeState.DRAINED
    return NodeState.BUSY if busy else NodeState.IDLE
