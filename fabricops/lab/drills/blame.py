"""What fabricops has to say of a fault. Each module of `faults` lists its rows of the fault table in `ROWS`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from fabricops.lab.handle import Lab
from fabricops.model.finding import Status
from fabricops.model.scope import PREFLIGHT
from fabricops.system.discovery import modules_in

Subjects = Callable[[Lab, str], Collection[str]]
# The id of the job that the lab's hosts pretend to run.
JOB = "4242"


def the_target(lab: Lab, target: str) -> list[str]:
    return target.split(",")


def its_device(lab: Lab, target: str) -> list[str]:
    return [part.partition(":")[0] for part in target.split(",")]


def either_end(lab: Lab, target: str) -> list[str]:
    """The target's ports, and those that they are cabled to before the fault."""
    links = lab.links()
    return [end for port in target.split(",") for end in (port, links[port].peer)]


@dataclass(frozen=True)
class Row:
    """`check` is a shell pattern, or several with `|` between. A finding of that check with `status` must name one of
    the `subjects`, which are shell patterns worked out before the fault is injected, and so must every other failure.

    Without `check` it is a false alarm, which may warn and no more; with `status` UNKNOWN, it has to be unknown.

    `fault` names the lab's fault where it differs from the row's id, and the first of `targets` is where to inject
    it, if not at the default. `site` is the example site to inject it in, by default that of the fault's first kind,
    and `level` is by default the fault's first. Rows may share an id. With `job`, the verdict is that of
    `preflight --job`. With `old`, the counters' baseline is taken after the fault is injected.
    """

    id: str
    check: str | None
    subjects: Subjects = the_target
    status: Status = Status.FAIL
    fault: str | None = None
    purpose: str = PREFLIGHT
    job: bool = False
    old: bool = False
    site: str | None = None
    level: str | None = None
    targets: Callable[[Lab], Sequence[str]] | None = None


@dataclass(frozen=True)
class Unseen:
    """A fault that leaves no evidence to read, and what finds it instead."""

    id: str
    instead: str


def known_rows() -> list[Row | Unseen]:
    return [row for module in modules_in("fabricops.lab.faults") for row in getattr(module, "ROWS", ())]
