"""A large fabric is never whole: what a fault between switches means for a job.

A link or a switch above the leaves that is lost, or could not be read, holds back no node by itself. It is counted,
and `path.capacity` judges what is left. One that is up and harms traffic stops the nodes beneath it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from fabricops.engine.causes import Raised
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding, Loss, Status, Subject
from fabricops.model.sections.cabling import End


def losses_of(facts: Facts, finding: Finding, declared: Loss | None) -> tuple[Loss, ...]:
    """What a check has declared, with its place filled in. A part that could not be read is lost without a word."""
    if declared is not None:
        return (declared._replace(at=tuple(declared.at) or (finding.subject,), beneath=finding.affects),)
    unread = finding.status is Status.UNKNOWN and finding.affects and _is_of_switches(facts, finding.subject)
    return (Loss(at=(finding.subject,), unread=True, beneath=finding.affects),) if unread else ()


def for_a_job(facts: Facts, raised: Raised) -> Raised:
    """Lost capacity holds back only the nodes that are cabled to the part, or that a symptom elsewhere affects."""
    finding = raised.finding
    if not finding.lost:
        return raised._replace(finding=_with_advice(facts, finding))
    own, *symptoms = raised.members or (finding,)
    is_capacity = _is_capacity(facts, own)
    held: dict[Status | None, set[str]] = defaultdict(set)
    for each in (own, *symptoms):
        if _is_capacity(facts, each):
            parts = (part for loss in each.lost for part in loss.at)
            held[each.blocks] |= {node for part in parts for node in _cabled_to(facts, part)}.intersection(each.affects)
        elif not (is_capacity and _is_of_switches(facts, each.subject)):
            held[each.blocks].update(each.affects)
    finding = finding._replace(obscures=held[Status.UNKNOWN] if symptoms else ())
    if held[own.blocks] or not is_capacity:
        return raised._replace(finding=finding._replace(affects=held[own.blocks]) if own.blocks else finding)
    status = Status.WARN if finding.status is Status.FAIL else finding.status
    return raised._replace(finding=finding._replace(status=status, blocks=None), vital=False)


def _is_capacity(facts: Facts, finding: Finding) -> bool:
    return bool(finding.lost) and all(_is_of_switches(facts, part) for loss in finding.lost for part in loss.at)


def _is_of_switches(facts: Facts, part: Subject) -> bool:
    """Whether it is a switch, or a port of one that leads to no node. One without planned cables is neither."""
    switch = facts.site.switches.get((part.device or "").partition("/")[0])
    if switch is None or part.port is None:
        return switch is not None and switch.name in facts.memo(cabled_switches)
    cable = facts.site.fabrics[switch.fabric].cable_at.get(End(part.device or "", part.port))
    return cable is None or cable.a.chassis in facts.site.switches


def cabled_switches(facts: Facts) -> set[str]:
    """Those of which intent says whom they serve. Call this through `facts.memo`."""
    return {end.chassis for fabric in facts.site.fabrics.values() for end in fabric.cable_at} - facts.site.nodes.keys()


def _cabled_to(facts: Facts, part: Subject) -> Collection[str]:
    return () if part.port else facts.memo(_nodes_by_switch).get(part.device or "", ())


def _nodes_by_switch(facts: Facts) -> dict[str, set[str]]:
    """A director's nodes are listed under their chip, and under the director."""
    found: dict[str, set[str]] = {}
    for fabric in facts.site.fabrics.values():
        for cable in fabric.cables_of(facts.site.nodes):
            if cable.a.device in facts.site.nodes:
                for name in {cable.b.device, cable.b.chassis}:
                    found.setdefault(name, set()).add(cable.a.device)
    return found


def _with_advice(facts: Facts, finding: Finding) -> Finding:
    end = End(finding.subject.device or "", finding.subject.port or "")
    switch = facts.site.switches.get(end.chassis)
    cabled = switch is not None and end in facts.site.fabrics[switch.fabric].cable_at
    if finding.status is Status.FAIL and finding.fix and cabled and _is_of_switches(facts, finding.subject):
        advice = (
            f"meanwhile, take the link out of service: list {end} under `out_of_service`, and run `fabricops apply`"
        )
        return finding._replace(fix=f"{finding.fix}; {advice}")
    return finding
