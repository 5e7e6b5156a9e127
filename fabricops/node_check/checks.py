"""The on-node checker is installed as intent asks."""

from __future__ import annotations

from collections.abc import Iterator

from fabricops.model.change import Comparison
from fabricops.model.check import compares
from fabricops.model.evidence import Evidence
from fabricops.model.facts import Facts, Target
from fabricops.model.finding import Outcome, Subject, skipped, warned
from fabricops.model.scope import DRIFT
from fabricops.node_check.reads import (
    CHECKER,
    ENABLED,
    EXPECTATIONS,
    LINKS,
    REPORT_UNIT,
    STRANGER,
    TIMER_UNIT,
    digest,
    hosts_in,
)
from fabricops.node_check.values import expect_the_same

AREA = "node-check"
_CURRENT = "current"


def _each_host(facts: Facts) -> Iterator[Target]:
    for name in hosts_in(facts.site, facts.scope):
        if name not in facts.site.nodes or facts.snapshot.evidence(name).error is None:
            yield Target(facts, Subject(device=name), ())


def _intended(facts: Facts) -> dict[str, dict[str, str | None]]:
    from fabricops.node_check.build import Expectations, program

    expectations, code = Expectations(facts.site), digest(program())
    intended = {}
    for host in hosts_in(facts.site, facts.scope):
        values = expectations.role_variables(host)
        line = values["node_check_expectations"]
        intended[host] = {
            "expectations": line or None,
            "program": code if line else None,
            "links": "present" if line else None,
            REPORT_UNIT: "active" if values["node_check_reports"] else None,
            TIMER_UNIT: "active" if values["node_check_timer_interval_s"] else None,
        }
    return intended


def _unit(evidence: Evidence, unit: str) -> tuple[str | None, str | None]:
    if evidence.maybe_link(f"/etc/systemd/system/{unit}") is None:
        return None, None
    enabled = evidence.maybe_link(f"{ENABLED}/{unit}") is not None
    return evidence.run(["systemctl", "is-active", unit]).stdout.strip(), "active" if enabled else "inactive"


@compares("node-check.installed", area=AREA, over=_each_host, purposes=(DRIFT,))
def node_check_installed(target: Target) -> Iterator[Comparison | Outcome]:
    """Each node has the checker, with its present expectations, and the controller has its timer.

    Reads: /usr/local/sbin/fabricops-check, its links for Slurm, and the state of its systemd units.

    Why: a checker with last month's expectations drains healthy nodes, and without the timer none comes back.
    The program of another release still does its work, so it only warns.

    Next: run `fabricops apply --only node-check`.
    """
    host, section = str(target.subject), target.site.rollout.node_check
    evidence = target.facts.snapshot.evidence(host)
    installed = evidence.maybe_link(CHECKER)
    if installed is None:
        evidence.require_live(CHECKER)
    intended, managed = dict(target.facts.memo(_intended)[host]), bool(section and section.managed)
    line_digest, program = evidence.note(CHECKER) if installed else (None, None)
    line, expectations = intended["expectations"], installed and "outdated"
    has_line = EXPECTATIONS in evidence.record.get("notes", ())
    there = evidence.note(EXPECTATIONS) if has_line else None
    if not line and there and there == STRANGER:  # it shares its image with nodes that are checked
        return
    if installed and line:
        if line_digest == digest(line.encode()) or (there and expect_the_same(there, line)):
            expectations = _CURRENT
        elif not has_line and program != intended["program"]:
            yield skipped("the snapshot cannot compare the expectations of another release", item="expectations")
            line = expectations = None
    # Each host has a line of its own, which would give each a line of its own in a plan.
    intended["expectations"] = line and _CURRENT
    links = "present" if installed and all(evidence.maybe_link(path) == installed for path in LINKS) else None
    seen = {"expectations": (expectations,) * 2, "program": (program,) * 2, "links": (links,) * 2}
    seen |= {unit: _unit(evidence, unit) for unit in (REPORT_UNIT, TIMER_UNIT)}
    older = program and intended["program"] not in (None, program) and (there or not has_line)
    if older:
        fix = f"run `fabricops apply --only {AREA}` when it suits you" if managed else "install this release's"
        yield warned("this release's program", "that of another release", fix, item="program")
    for setting, value in intended.items():
        if value or any(seen[setting]):
            tolerated = bool(older) and setting == "program"
            yield Comparison(setting, value, *seen[setting], managed=managed, tolerated=tolerated)
