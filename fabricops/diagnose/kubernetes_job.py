"""A job's nodes, times and logs, from its pods."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fabricops.diagnose.log import Event
from fabricops.diagnose.scanning import scan
from fabricops.diagnose.slurm_job import Job
from fabricops.schedulers.kubectl import Kubectl, KubernetesError
from fabricops.schedulers.pods import Pod, seconds_of

_AT_ONCE = 8
_NAME = re.compile(r"[a-z0-9][a-z0-9-]*")


def job_of(name: str, pods: Sequence[Pod]) -> Job:
    """The state is the phase of the pod that has fared worst. A log is NAMESPACE/POD/CONTAINER."""
    phases = {pod.status.get("phase") for pod in pods}
    state = next((phase for phase in ("Failed", "Unknown", "Running", "Pending") if phase in phases), "Succeeded")
    ends = [seconds_of(end.get("finishedAt")) for pod in pods for end in _ends(pod)]
    start = min(filter(None, (pod.started for pod in pods)), default=None)
    end = max(filter(None, ends), default=None) if all(pod.ended for pod in pods) else None
    logs = [f"{pod}/{container['name']}" for pod in pods for container in _started(pod)]
    return Job(name, state, list(dict.fromkeys(pod.node for pod in pods)), start, end, logs)


def events_of(pods: Iterable[Pod]) -> Iterator[Event]:
    """What Kubernetes did to a pod, as if it were a line of its log."""
    for pod in pods:
        if any(end.get("reason") == "OOMKilled" for end in _ends(pod)):
            yield Event("out-of-memory", "Kubernetes", f"Kubernetes: pod {pod} ended as OOMKilled", host=pod.node)
        elif pod.status.get("phase") == "Failed" or any(end.get("exitCode") for end in _ends(pod)):
            yield Event("aborted", "Kubernetes", f"Kubernetes: pod {pod} ended as {pod.status.get('reason', 'Failed')}")


def with_node_names(lines: Iterable[str], pods: Iterable[Pod]) -> Iterator[str]:
    """NCCL and UCX call their host by the pod's name, which neither intent nor a technician knows."""
    nodes = {pod.host_name: pod.node for pod in pods}
    return (_NAME.sub(lambda word: nodes.get(word[0], word[0]), line) if nodes else line for line in lines)


def logs_of(kubectl: Kubectl, pods: Sequence[Pod], unread: Callable[[str], None]) -> Iterator[tuple[str, list[str]]]:
    """The lines that matter of each container. Of one that has been started again, also those of the run before."""

    def read(pod: Pod) -> list[str]:
        lines: list[str] = []
        for container in _started(pod):
            command = ["logs", f"--namespace={pod.namespace}", pod.name, f"--container={container['name']}"]
            restarted = container.get("restartCount") and "waiting" not in container["state"]
            for more in [["--previous"], []] if restarted else [[]]:
                try:
                    lines += _scanned(kubectl.run([*command, *more]))
                except KubernetesError as error:  # as on a node that has died, which is when the others' logs matter
                    unread(f"the log of {pod}: {error}")
        return lines

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        yield from zip((pod.name for pod in pods), pool.map(read, pods), strict=True)


def _scanned(text: str) -> list[str]:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        print(text.replace("\0", "\n"), file=file, flush=True)
        return list(scan(Path(file.name)))


def _started(pod: Pod) -> list[Any]:
    containers = (*pod.status.get("initContainerStatuses", ()), *pod.status.get("containerStatuses", ()))
    return [each for each in containers if "waiting" not in each["state"] or each.get("lastState")]


def _ends(pod: Pod) -> list[Any]:
    states = (container.get(key, {}) for container in _started(pod) for key in ("state", "lastState"))
    return [state["terminated"] for state in states if "terminated" in state]
