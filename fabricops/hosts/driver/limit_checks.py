"""Jobs may lock as much memory as RDMA needs, and open enough files."""

from __future__ import annotations

import math
from collections.abc import Iterator

from fabricops.hosts.driver import limit_reads as read
from fabricops.hosts.driver.parse import parse_login_limit, parse_process_limit, parse_unit_limit
from fabricops.hosts.driver.state import AREA, DriverTarget, each_driver
from fabricops.model.change import Comparison, Impact
from fabricops.model.check import check, compares
from fabricops.model.evidence import Evidence
from fabricops.model.facts import NodeTarget, each_node
from fabricops.model.finding import Explains, Outcome, expect
from fabricops.model.scope import DRIFT

MEMLOCK, OPEN_FILES = "locked memory", "open files"
# Each limit's name in a unit, and in limits.conf.
_NAMES = {MEMLOCK: ("LimitMEMLOCK", "memlock"), OPEN_FILES: ("LimitNOFILE", "nofile")}


def of_slurmd(evidence: Evidence, limit: str) -> float | None:
    """None where slurmd does not run."""
    pid = evidence.note(read.SLURMD)
    text = evidence.maybe_text(f"/proc/{pid}/limits") if pid else None
    return None if text is None else parse_process_limit(text, f"Max {limit}")


def of_unit(evidence: Evidence, limit: str) -> float | None:
    return parse_unit_limit([evidence.maybe_text(path) or "" for path in read.unit_files(evidence)], _NAMES[limit][0])


def of_logins(evidence: Evidence, limit: str) -> float | None:
    return parse_login_limit([evidence.maybe_text(path) or "" for path in read.login_files(evidence)], _NAMES[limit][1])


def _text(amount: float | None, least: float) -> str:
    if amount is None:
        return "the default"
    if least == math.inf:
        return "unlimited" if amount == least else f"{amount / 1024:.0f} KiB"
    return f"at least {least:.0f}" if amount >= least else f"{amount:.0f}"


def _jobs_of(host: NodeTarget) -> Explains:
    return Explains(("job.memlock",), (host.node.name,))


@compares("driver.limits", area=AREA, over=each_driver)
def driver_limits(host: DriverTarget) -> Iterator[Comparison]:
    """slurmd and logins may lock any amount of memory, and open the driver's `open_files`.

    Reads: the limits of the running slurmd; for drift, also its unit with its drop-ins, and pam_limits' files.

    Why: registering memory fails in jobs and works over SSH, since a service ignores limits.conf.

    Next: run `fabricops apply --only driver`. A running slurmd gets its new limits by a reboot, once it is drained.
    """
    evidence, managed, drift = host.evidence, host.driver.managed, host.facts.scope.purpose == DRIFT
    for limit, least in ((MEMLOCK, math.inf), (OPEN_FILES, host.driver.open_files)):
        if least is None:
            continue
        intended, now = _text(least, least), of_slurmd(evidence, limit)
        later = of_unit(evidence, limit) if drift else None
        if now is not None or (drift and managed and read.unit_files(evidence)):
            # Without a line in the unit, the running daemon shows what systemd's default is.
            running, after = (_text(a if a is not None else b, least) for a, b in ((now, later), (later, now)))
            impact = Impact.NONE if now is None else Impact.DISRUPTIVE
            explains = _jobs_of(host) if limit == MEMLOCK and running != intended else None
            yield Comparison(f"{limit} of slurmd", intended, running, after, impact, managed, explains=explains)
        # Unmanaged, logins may have theirs from elsewhere, such as sshd's unit: only a limit that is set is judged.
        if drift and ((amount := of_logins(evidence, limit)) is not None or (managed and not evidence.rooted)):
            shown = _text(amount, least)
            yield Comparison(f"{limit} of logins", intended, shown, shown, managed=managed)


@check("host.memlock", over=each_node)
def host_memlock(host: NodeTarget) -> Outcome | None:
    """Where slurmd runs, it may lock any amount of memory.

    Reads: the limits of the running slurmd. A node type that names its `driver` is left to `driver.limits`.

    Why: jobs inherit the limit, and cannot register memory, while the same program works over SSH.

    Next: give slurmd.service `LimitMEMLOCK=infinity`, and restart it.
    """
    amount = None if host.node.type.driver or not host.node.type.nics else of_slurmd(host.evidence, MEMLOCK)
    if amount is None:
        return None
    fix = "give slurmd.service `LimitMEMLOCK=infinity`, and restart it"
    return expect("unlimited", _text(amount, math.inf), fix, explains=_jobs_of(host))
