"""Which nodes traffic may use: those that no job holds, and those of the caller's own allocation."""

from __future__ import annotations

import getpass
from collections.abc import Collection

from fabricops.bench.fleet import Fleet
from fabricops.model.errors import ExitStatus, FabricopsError, InputError
from fabricops.schedulers.kubectl import Kubectl
from fabricops.schedulers.slurm import APPLY_REASON, Slurm, SlurmError

JOB_NAME = "fabricops-bench"


class NodesTaken(FabricopsError):
    """Someone else has started to use nodes that were idle."""

    exit_status = ExitStatus.UNKNOWN


class Guard:
    """Slurm is asked where there is one, and every node is asked whether a program is using its NICs."""

    def __init__(self, slurm: Slurm | None, job: str | None, resident: Collection[str] = ()) -> None:
        self.slurm, self.job, self._resident = slurm, job, list(resident)
        self._has_scheduler = slurm is not None

    def held(self) -> dict[str, str]:
        """The nodes of other jobs, and those that `apply` is changing, each with the reason."""
        if self.slurm is None:
            return {}
        callers = {getpass.getuser(), self.slurm.controller.user}
        held, running = dict[str, str](), False
        for line in self.slurm.holding_jobs("%A|%i|%u|%N|%j").splitlines():
            if line.count("|") < 4:
                raise SlurmError(f"squeue's output cannot be read: {line[:80]!r}")
            number, shown, user, nodes, name = line.strip().split("|", 4)
            own = self.job in (number, shown)
            if own and user not in callers:
                raise InputError(f"job {self.job} belongs to {user}: traffic runs only inside your own allocation")
            running = running or own
            if not own and not (name == JOB_NAME and user in callers):
                held |= dict.fromkeys(self.slurm.expand([nodes]), f"job {shown} of {user} holds it")
        if self.job and not running:
            raise NodesTaken(f"job {self.job} is not running, so its nodes are not yours")
        changing = [node.name for node in self.slurm.nodes().values() if node.reason.startswith(APPLY_REASON)]
        return dict.fromkeys(changing, "`fabricops apply` is changing it") | held

    def busy(self, fleet: Fleet, nodes: Collection[str]) -> dict[str, str]:
        """Why each of these nodes cannot be taken for idle. One that does not answer is in `fleet.lost` instead."""
        held = self.held()
        busy = {node: held[node] for node in nodes if node in held}
        for node, users in fleet.ask("users", {node: self._resident for node in nodes if node not in held}).items():
            if users:
                busy[node] = f"queue pairs are open for {', '.join(users[:3])}"
        if not self._has_scheduler:
            unseen = {node: why for node, why in fleet.errors.items() if node not in fleet.lost}
            busy |= {node: f"nothing shows that it is idle: {why}" for node, why in unseen.items()}
        return busy


class PodGuard(Guard):
    """Kubernetes is asked in Slurm's place. Only a pod that may use a GPU or RDMA holds its node."""

    def __init__(self, kubectl: Kubectl, job: str | None, resident: Collection[str] = ()) -> None:
        super().__init__(None, job, resident)
        self._kubectl, self._has_scheduler = kubectl, True

    def held(self) -> dict[str, str]:
        own = {pod.uid for pod in self._kubectl.job_pods(self.job) if not pod.ended} if self.job else set()
        if self.job and not own:
            raise NodesTaken(f"job {self.job} is not running, so its nodes are not yours")
        nodes = self._kubectl.nodes()
        others = (pod for pod in self._kubectl.pods_on(nodes.values()) if pod.uid not in own)
        held = {pod.node: f"pod {pod} holds it" for pod in others if pod.uses_devices and not pod.resident}
        return {name: "`fabricops apply` is changing it" for name, node in nodes.items() if node.run} | held
