"""Taking nodes out of service and putting them back: what a scheduler does, and all but Kubernetes."""

from __future__ import annotations

import contextlib
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from typing import IO, NamedTuple

from fabricops.model.failures import DevicesFailed
from fabricops.schedulers.slurm import APPLY_REASON, CHECK_REASON, Slurm, SlurmNode
from fabricops.system import process

Claims = Mapping[str, str | None]
"""Nodes that a run has drained, each with the reason that its drain replaced."""

DRAINED_BY_ANOTHER = 3
_GRACE_S = 5
_RESUME_TIMEOUT_S = 600


class NodeState(Enum):
    IDLE = "in service, with no job"
    BUSY = "in service, with a job"
    DRAINING = "out of service, with a job"
    DRAINED = "out of service, with no job"
    OUTSIDE = "not known to a scheduler"


class Job(NamedTuple):
    """What keeps a node busy. `ends` is when its time limit runs out, if it has one and is running."""

    name: str
    owner: str
    ends: float | None = None


class Scheduler:
    """No scheduler. Without `knows_jobs`, a node counts as idle until a drain shows otherwise."""

    knows_jobs = True

    @property
    def declared(self) -> bool:
        return type(self) is not Scheduler

    def expect_reboots(self, nodes: Collection[str]) -> None:
        """From now on, work that does not use the fabric makes these nodes busy too."""

    def look(self, nodes: Collection[str]) -> dict[str, NodeState]:
        return dict.fromkeys(nodes, NodeState.OUTSIDE)

    def jobs(self, nodes: Collection[str]) -> list[Job]:
        """The jobs on these nodes, to tell the user what a run waits for. Nothing is decided by them."""
        return []

    def drain(self, nodes: Collection[str], run_id: str, claim: Callable[[Claims], None]) -> None:
        """Let no new job start on these nodes. `claim` is told, beforehand, of the drains that will be ours."""

    def evict(self, nodes: Collection[str], run_id: str) -> list[str]:
        """Ask what the site allows to be moved to leave those of these nodes that the run drained. Says what agreed."""
        return []

    def disowned(self) -> list[str]:
        """The claimed nodes that turned out, since the last call, to have been drained by someone else."""
        return []

    def resume(self, claims: Claims, run_id: str) -> None:
        """Put nodes back as they were, unless someone else has since made the drain their own."""

    def close(self) -> None:
        """End what is still waiting for a node."""


class SlurmScheduler(Scheduler):
    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm

    def look(self, nodes: Collection[str]) -> dict[str, NodeState]:
        if not nodes:
            return {}
        # States first: once a node is seen drained, no job can start that the second question would miss.
        known, occupied = self._slurm.nodes(), self._slurm.occupied()
        return {name: _standing(known.get(name), name in occupied) for name in nodes}

    def jobs(self, nodes: Collection[str]) -> list[Job]:
        rows = (line.split("|") for line in self._slurm.holding_jobs("%i|%u|%T|%e|%N").splitlines())
        wanted = set(nodes)
        return [
            Job(f"job {job}", user, float(ends) if state == "RUNNING" and ends.isdecimal() else None)
            for job, user, state, ends, hostlist in (row for row in rows if len(row) == 5)
            if wanted.intersection(self._slurm.expand([hostlist]))
        ]

    def drain(self, nodes: Collection[str], run_id: str, claim: Callable[[Claims], None]) -> None:
        known = self._slurm.nodes()
        ours: dict[str, str | None] = {}
        for node in (known[name] for name in nodes if name in known):
            if node.reason.startswith(CHECK_REASON):  # or the checker's timer could resume it in mid-change
                ours[node.name] = node.reason
            elif node.drained:
                continue
            elif node.states & {"DOWN", "FAIL"} and node.reason not in ("", "Not responding"):
                self._slurm.drain([node.name], node.reason)  # or a reboot could return it to service
            else:
                ours[node.name] = None
        claim(ours)
        self._slurm.drain(ours, APPLY_REASON + run_id)

    def resume(self, claims: Claims, run_id: str) -> None:
        known = self._slurm.nodes()
        ours = [name for name in claims if name in known and known[name].reason == APPLY_REASON + run_id]
        self._slurm.resume([name for name in ours if claims[name] is None])
        for name in ours:
            if earlier := claims[name]:
                self._slurm.drain([name], earlier)


def _standing(node: SlurmNode | None, occupied: bool) -> NodeState:
    if node is None:
        return NodeState.OUTSIDE
    busy = occupied or node.busy
    if node.drained and not node.reason.startswith(CHECK_REASON):
        return NodeState.DRAINING if busy else NodeState.DRAINED
    return NodeState.BUSY if busy else NodeState.IDLE


class CommandScheduler(Scheduler):
    """The site's `drain` command returns once its node is empty, however long that takes."""

    knows_jobs = False

    def __init__(self, drain: str, resume: str, folder: str) -> None:
        self._drain = drain
        self._resume = resume
        self._folder = folder
        self._waiting: dict[str, tuple[subprocess.Popen[bytes], IO[bytes]]] = {}
        self._empty: set[str] = set()
        self._others: list[str] = []

    def look(self, nodes: Collection[str]) -> dict[str, NodeState]:
        faults = {}
        for node, (command, output) in list(self._waiting.items()):
            if (status := command.poll()) is None:
                continue
            del self._waiting[node]
            with output:
                output.seek(0)
                said = output.read().decode(errors="replace").strip().rpartition("\n")[2]
            if status in (0, DRAINED_BY_ANOTHER):
                self._empty.add(node)
                self._others += [node] * (status == DRAINED_BY_ANOTHER)
            else:
                faults[node] = f"the drain command exited with {status}: {said[:200]}"
        if faults:
            raise DevicesFailed(faults)
        standings = dict.fromkeys(self._waiting, NodeState.DRAINING) | dict.fromkeys(self._empty, NodeState.DRAINED)
        return {node: standings.get(node, NodeState.IDLE) for node in nodes}

    def drain(self, nodes: Collection[str], run_id: str, claim: Callable[[Claims], None]) -> None:
        claim(dict.fromkeys(nodes))
        for node in nodes:
            output = tempfile.TemporaryFile()  # noqa: SIM115 - closed when the command ends
            argv = ["env", f"FABRICOPS_REASON={APPLY_REASON}{run_id}", *_argv(self._drain, node)]
            command = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=self._folder)
            self._waiting[node] = command, output
        deadline = time.monotonic() + _GRACE_S
        for node in nodes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._waiting[node][0].wait(max(0, deadline - time.monotonic()))

    def disowned(self) -> list[str]:
        others, self._others = self._others, []
        return others

    def resume(self, claims: Claims, run_id: str) -> None:
        for node in claims:
            self._stop(node)
            self._empty.discard(node)
            environment = {"FABRICOPS_REASON": APPLY_REASON + run_id}
            output = process.run(
                _argv(self._resume, node), timeout_s=_RESUME_TIMEOUT_S, env=environment, cwd=self._folder
            )
            if output.status:
                said = (output.stderr or output.stdout).strip().rpartition("\n")[2]
                raise DevicesFailed({node: f"the resume command exited with {output.status}: {said[:200]}"})

    def close(self) -> None:
        for node in list(self._waiting):
            self._stop(node)

    def _stop(self, node: str) -> None:
        if node in self._waiting:
            command, output = self._waiting.pop(node)
            with output:
                command.kill()
                command.wait()


def _argv(command: str, node: str) -> list[str]:
    words = shlex.split(command)
    return [word.replace("{node}", node) for word in words] if "{node}" in command else [*words, node]
