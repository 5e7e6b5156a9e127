"""Kubernetes, through kubectl and its user's kubeconfig: on this machine, or on a controller over SSH."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from fabricops.model.errors import InputError
from fabricops.model.hostnames import HostNames
from fabricops.model.inventory import Connection, Inventory
from fabricops.model.site import Site
from fabricops.schedulers.errors import SchedulerError
from fabricops.schedulers.pods import Pod, parse_pod
from fabricops.system.process import ProcessError
from fabricops.system.remote import shell_on

T = TypeVar("T")

CORDONED_BY = "fabricops/cordoned-by"

_HERE = Connection("this machine", "localhost", local=True)
_MANAGER = "fabricops"
_PAGE = 500
_FEW_NODES = 4
_NOT_ENDED = "status.phase!=Succeeded,status.phase!=Failed"
_JOB = re.compile(r"(?:([a-z0-9][a-z0-9-]*)/)?([A-Za-z0-9][A-Za-z0-9_.-]*)")
_ANSWER = re.compile(r"Error from server \((\w+)\)")
_UNREACHABLE = ("The connection to the server", "Unable to connect to the server")


class KubernetesError(SchedulerError):
    """`answer` is the API server's word for a refusal, such as `Conflict`."""

    def __init__(self, message: str, answer: str | None = None) -> None:
        super().__init__(message)
        self.answer = answer


class KubeNode(NamedTuple):
    """`name` is as Kubernetes spells it. `note` names the run that once cordoned it, and `run` the same if it holds."""

    name: str
    version: str
    cordoned: bool
    note: str | None
    run: str | None


def parse_node(item: Mapping[str, Any]) -> KubeNode:
    """A cordon that someone has lifted and made again has a new manager, though our note is still there."""
    about, cordoned = item["metadata"], bool(item["spec"].get("unschedulable"))
    note, fields = about.get("annotations", {}).get(CORDONED_BY), about.get("managedFields", ())
    managers = {each["manager"] for each in fields if "f:unschedulable" in each["fieldsV1"].get("f:spec", ())}
    ours = cordoned and managers <= {_MANAGER}
    return KubeNode(about["name"], about["resourceVersion"], cordoned, note, note if ours else None)


def _renamed(pods: Iterable[Pod], names: Mapping[str, str]) -> list[Pod]:
    return [pod._replace(node=names.get(pod.node, pod.node)) for pod in pods]


class Kubectl:
    """Nodes are named to it, and by it, as in `hosts`, whether the cluster's names for them are longer or shorter."""

    def __init__(
        self, controller: Connection | None = None, context: str | None = None, hosts: Iterable[str] = ()
    ) -> None:
        self.controller = controller or _HERE
        self._context = [f"--context={context}"] if context else []
        self._hosts = HostNames(hosts)
        self._names: dict[str, str] = {}

    @classmethod
    def of(cls, site: Site, inventory: Callable[[], Inventory]) -> Kubectl:
        """A site's cluster. Only a controller needs the inventory."""
        name, settings = site.rollout.controller, site.rollout.kubernetes
        if name is not None and name not in inventory().connections:
            raise InputError(f"rollout.controller names {name}, which is not in the inventory")
        controller = inventory().connections[name] if name else None
        return cls(controller, settings.context if settings else None, [*site.nodes, *site.absent])

    def run(self, argv: Sequence[str], stdin: str = "") -> str:
        """The output of any of kubectl's commands, which has to succeed."""
        script, where = shlex.join(["kubectl", *self._context, *argv]), self.controller.name
        try:
            output = shell_on(self.controller, script, timeout_s=120, stdin=stdin)
        except ProcessError as error:
            raise KubernetesError(f"kubectl gave no answer: {error}") from None
        if output.status == 127:
            raise KubernetesError(
                f"kubectl is not installed on {where}: name a host that has it in `rollout.controller`"
            )
        if output.status:
            said = (output.stderr.strip() or output.stdout.strip()).rpartition("\n")[2][:300]
            if said.startswith(_UNREACHABLE):
                raise KubernetesError(f"the Kubernetes API server cannot be reached from {where}: {said}")
            answer = _ANSWER.match(said)
            raise KubernetesError(f"`kubectl {argv[0]}` failed on {where}: {said}", answer[1] if answer else None)
        return output.stdout

    def nodes(self, selector: str = "") -> dict[str, KubeNode]:
        """Every node, or those with some labels."""
        found = self._list("nodes", parse_node, labelSelector=selector)
        self._names |= self._hosts.pair(node.name for node in found)
        return {self._names.get(node.name, node.name): node for node in found}

    def node_again(self, node: KubeNode) -> KubeNode:
        return self._read(f"nodes/{node.name}", parse_node)

    def pods_on(self, nodes: Collection[KubeNode]) -> list[Pod]:
        """The pods that hold these nodes, also those that are starting or being deleted."""
        names = {node.name for node in nodes}
        places = [f"spec.nodeName={name}" for name in names] if len(names) <= _FEW_NODES else ["spec.nodeName!="]
        pods = (pod for at in places for pod in self._list("pods", parse_pod, fieldSelector=f"{at},{_NOT_ENDED}"))
        return _renamed((pod for pod in pods if pod.node in names), self._names)

    def job_pods(self, job: str) -> list[Pod]:
        """The pods of [NAMESPACE/]NAME, ended ones included. It needs no right to read nodes."""
        if not (given := _JOB.fullmatch(job)):
            raise InputError(f"'{job}' is not a job of Kubernetes, such as train or team-a/train")
        own = ["config", "view", "--minify", "--output=jsonpath={.contexts[0].context.namespace}"]
        namespace, name = given[1] or self.run(own).strip() or "default", given[2]
        pods = [pod for pod in self._list(f"namespaces/{namespace}/pods", parse_pod) if name in pod.jobs]
        if not pods:
            raise InputError(f"the namespace {namespace} has no pod of a job {name}: give it as NAMESPACE/NAME")
        if not any(pod.node for pod in pods):
            raise InputError(f"job {job} has no nodes: none of its pods has been scheduled")
        return _renamed(pods, self._hosts.pair({pod.node for pod in pods if pod.node}))

    def patch(self, node: KubeNode, note: str | None, spec: Mapping[str, Any]) -> None:
        """Change our note and the node at once. The answer is `Conflict` if it has changed since it was read."""
        change = {"metadata": {"resourceVersion": node.version, "annotations": {CORDONED_BY: note}}, "spec": spec}
        flags = ["--type=merge", f"--field-manager={_MANAGER}", f"--patch={json.dumps(change)}"]
        self.run(["patch", "node", node.name, *flags])

    def evict(self, pod: Pod) -> bool:
        """False while a disruption budget forbids it, or if the pod is gone."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        body = json.dumps({**eviction, "deleteOptions": {"preconditions": {"uid": pod.uid}}})
        try:
            self.run(["create", f"--raw=/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction", "-f", "-"], body)
        except KubernetesError as error:
            if error.answer not in ("TooManyRequests", "NotFound", "Conflict"):
                raise
            return False
        return True

    def _list(self, path: str, parse: Callable[[Any], T], **query: str) -> list[T]:
        """By the page, so that a large cluster's pods are never in memory whole."""

        def parse_page(page: Any) -> tuple[list[T], str]:
            return [*map(parse, page["items"])], page["metadata"].get("continue", "")

        found: list[T] = []
        while True:
            items, query["continue"] = self._read(f"{path}?{urlencode({**query, 'limit': _PAGE})}", parse_page)
            found += items
            if not query["continue"]:
                return found

    def _read(self, path: str, parse: Callable[[Any], T]) -> T:
        text = self.run(["get", f"--raw=/api/v1/{path}"])
        try:
            return parse(json.loads(text))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise KubernetesError(f"kubectl's output cannot be read: {text[:80]!r}") from None
