"""The nodes that `--job` or `--selector` names, from the site's scheduler."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fabricops.model.errors import ExitStatus, InputError
from fabricops.model.hostlist import compress
from fabricops.schedulers.errors import SchedulerError
from fabricops.workflows.workspace import Workspace

if TYPE_CHECKING:
    from fabricops.schedulers.kubectl import Kubectl
    from fabricops.schedulers.pods import Pod


def kubectl_of(workspace: Workspace) -> Kubectl:
    from fabricops.schedulers.kubectl import Kubectl

    return Kubectl.of(workspace.site, lambda: workspace.inventory)


def on_labelled_nodes(workspace: Workspace, selector: str | None, job: str | None) -> Workspace:
    """As if `--nodes` named the nodes of Kubernetes that have some labels."""
    if selector is None:
        return workspace
    if workspace.nodes or workspace.local or job is not None:
        raise InputError("--selector names the nodes, so it cannot go with --nodes, --job or --local")
    if not workspace.site.rollout.kubernetes:
        raise InputError("--selector chooses nodes of Kubernetes: it needs `scheduler: kubernetes` under `rollout`")
    if not selector.strip():
        raise InputError("--selector is empty: give labels, such as pool=training")
    with _or_unknown():
        nodes = kubectl_of(workspace).nodes(selector)
    if not nodes:
        raise InputError(f"no node of Kubernetes has the labels {selector}")
    if strangers := [name for name in nodes if not _is_declared(workspace, name)]:
        raise InputError(f"{compress(strangers)} have the labels {selector}, and are not in intent: narrow --selector")
    return dataclasses.replace(workspace, nodes=compress(nodes))


def on_nodes_of_job(workspace: Workspace, job: str) -> tuple[Workspace, tuple[str, ...]]:
    """As if `--nodes` named them; and under Kubernetes, the ids of the job's pods."""
    if workspace.nodes:
        raise InputError("--job names the nodes, so it cannot go with --nodes")
    if workspace.site.rollout.kubernetes:
        pods = _placed_pods(workspace, job)
        return dataclasses.replace(workspace, nodes=compress({pod.node for pod in pods})), tuple(p.uid for p in pods)
    from fabricops.schedulers.slurm import Slurm

    nodes = Slurm.of(workspace.site, workspace.inventory).job_nodes(job)
    return dataclasses.replace(workspace, nodes=compress(nodes)), ()


def _placed_pods(workspace: Workspace, job: str) -> list[Pod]:
    """Those that run; once it has ended, all. A launcher without a GPU may be on a node outside intent."""
    with _or_unknown():
        pods = kubectl_of(workspace).job_pods(job)
    if any(pod.node and not pod.ended for pod in pods):
        pods = [pod for pod in pods if not pod.ended]
    if waiting := [pod.name for pod in pods if not pod.node]:
        workspace.progress.say(f"warning: these pods of {job} have no node yet: {compress(waiting)}")
    placed = [pod for pod in pods if pod.node and (pod.uses_devices or _is_declared(workspace, pod.node))]
    if not placed:
        raise InputError(f"job {job} is only on {compress({pod.node for pod in pods} - {''})}, which intent lacks")
    return placed


@contextmanager
def _or_unknown() -> Iterator[None]:
    """Where Kubernetes cannot say which nodes are meant, nothing is checked, and no node is unfit."""
    try:
        yield
    except SchedulerError as error:
        error.exit_status = ExitStatus.UNKNOWN
        raise


def _is_declared(workspace: Workspace, node: str) -> bool:
    return node in workspace.site.nodes or node in workspace.site.absent
