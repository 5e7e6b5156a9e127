"""How changes are rolled out, and how nodes check themselves."""

from __future__ import annotations

from dataclasses import dataclass


def share_of(amount: str, total: int) -> int:
    """A count such as `8`, or a share such as `10%` of a total. A share above zero is at least one."""
    if not amount.endswith("%"):
        return int(amount)
    percent = float(amount[:-1])
    return max(1, int(total * percent / 100)) if percent else 0


@dataclass(frozen=True)
class NodeCheck:
    """The on-node checker. `nodes` is empty for every node but the subnet managers and the Slurm controller."""

    nodes: tuple[str, ...] = ()
    deadline_s: float = 5
    max_drained: str = "10%"
    interval_s: int = 30
    managed: bool = True


@dataclass(frozen=True)
class KubernetesSettings:
    """`evict` is `never`, `without-devices` or `all`. `namespace` and `image` are the checker's."""

    context: str | None = None
    evict: str = "never"
    namespace: str = "fabricops"
    image: str = "python:3.13-slim"


@dataclass(frozen=True)
class Rollout:
    """`scheduler` is `slurm`, `kubernetes`, `none` or `commands`; the last has the site's own `drain` and `resume`.

    Slurm's commands, or kubectl, run on the host `controller`, or else on this machine.
    """

    scheduler: str = "none"
    drain: str | None = None
    resume: str | None = None
    canary: int = 1
    batch: str = "10%"
    controller: str | None = None
    reboot_timeout_s: float = 1200
    settle_s: float = 300
    node_check: NodeCheck | None = None
    resident_programs: tuple[str, ...] = ()
    kubernetes: KubernetesSettings | None = None  # there exactly when the scheduler is Kubernetes

    @property
    def installs_checker(self) -> bool:
        """Whether hosts have the checker on their disks. Under Kubernetes, pods bring it."""
        return self.node_check is not None and self.kubernetes is None
