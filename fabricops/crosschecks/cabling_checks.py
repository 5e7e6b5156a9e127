"""Every cable against the plan, as the subnet shows it on InfiniBand and as LLDP does on Ethernet."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from fabricops.crosschecks.lldp import neighbourhood
from fabricops.hosts.nics.ports import port_guid
from fabricops.hosts.nics.targets import nics_by_end
from fabricops.infiniband.subnet.named_subnet import missing_switches, named_subnet, silent_ports
from fabricops.infiniband.subnet.naming import NamedSubnet, name_subnet
from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import FabricTarget, Facts, each_fabric
from fabricops.model.finding import Explains, Loss, Outcome, Status, Subject, failed, skipped
from fabricops.model.scope import DRIFT
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Fabric
from fabricops.topology.cabling import CablingComparison, Kind, Verdict, unplanned_outcome
from fabricops.topology.reach import Reach

_OF_TRAFFIC = ("switch.errors frames", "switch.discards", "switch.watchdog", "switch.pauses", "path.lossless")


def _subnet(facts: Facts, fabric: str) -> NamedSubnet:
    """The subnet, named by what hosts say of their own GUIDs where intent has none, or an outdated one."""
    recorded = facts.memo(named_subnet, fabric)
    live = {}
    for end, target in facts.memo(nics_by_end).items():
        if target.nic.fabric == fabric:
            with contextlib.suppress(Unreadable, Inapplicable):
                live[str(end)] = port_guid(target.evidence, target.at.port_folder)
    if live.items() <= facts.site.identities.items():
        return recorded
    return name_subnet(facts.site, facts.site.fabrics[fabric], recorded.discovery, live)


class CablingTarget(FabricTarget):
    """A fabric that has planned cables, and whose cables were seen."""

    def __init__(self, facts: Facts, fabric: Fabric) -> None:
        super().__init__(facts, fabric)
        self.subnet = facts.memo(_subnet, fabric.name) if fabric.kind == "infiniband" else None
        if self.subnet:
            sighting, self.missing = self.subnet.sighting, set(facts.memo(missing_switches, fabric.name))
        else:
            heard = facts.memo(neighbourhood, fabric.name)
            silent = {name for name in heard.unread if facts.snapshot.evidence(name).error}
            sighting, self.missing = heard.sighting, silent
        self.reach = facts.memo(Reach, fabric.name)
        self.comparison = CablingComparison(fabric.cables, sighting, self._is_switch)

    def _is_switch(self, end: End) -> bool:
        return end.chassis in self.fabric.switches or bool(self.subnet and end.device in self.subnet.chips)


def each_cabled_fabric(facts: Facts) -> list[CablingTarget]:
    """A fabric that could not be read at all has a single finding, from the check that reads it."""
    targets = []
    for target in [] if facts.scope.local else facts.memo(each_fabric):
        if target.fabric.cables and (target.fabric.kind == "infiniband" or not facts.snapshot.from_files):
            with contextlib.suppress(Unreadable, Inapplicable):
                targets.append(CablingTarget(facts, target.fabric))
    return targets


@check("cable.peer", over=each_cabled_fabric)
def cable_peer(target: CablingTarget) -> Iterator[Outcome]:
    """Every planned cable joins the two ports that intent gives it. Crossed parallel cables only warn.

    Reads: `ibnetdiscover`, or LLDP neighbours. A host's port without a link is left to `link.state`, and the cables
    of a missing switch to `switch.present`.

    Why: a NIC on another rail's leaf slows every job on its node, and one wrong uplink makes ftree reject the fabric.

    Next: follow the instruction. The two cables of a swap are one finding.
    """
    for cable in target.reach.cables():
        verdict = target.comparison.judge(cable)
        if outcome := _judged(target, verdict):
            subject = Subject(target.fabric.name, *cable.a)
            lost = Loss() if outcome.status is Status.FAIL else None
            yield _with_symptoms(target, verdict, outcome)._replace(
                subject=subject, affects=target.reach.affected_by(cable), lost=lost
            )


def _with_symptoms(target: CablingTarget, verdict: Verdict, outcome: Outcome) -> Outcome:
    """The other cable of a swap; and, between switches, a routing engine that rejects the tree as it is cabled.

    A link between switches that is down also explains what its ports counted as it went, but for flaps.
    """
    cable, subjects = verdict.cable, []
    if verdict.kind not in (Kind.SWAPPED, Kind.CROSSED, Kind.MISPLACED, Kind.MISSING) or outcome.explains:
        return outcome
    seen = target.comparison.seen
    other = target.fabric.cable_at.get(seen[cable.a]) if cable.a in seen else None
    if other and seen.get(cable.b) == other.other(seen[cable.a]):
        subjects.append(str(other.a))
        outcome = outcome._replace(evidence=f"swapped with {other.a}, which is cabled to {seen.get(other.a)}")
    if verdict.kind is not Kind.CROSSED and cable.a.chassis in target.fabric.switches:
        subjects.append(target.fabric.name)
    checks: tuple[str, ...] = ("cable.peer", "sm.routing")
    if subjects and verdict.kind is Kind.MISSING and seen.keys().isdisjoint(cable[:2]):
        checks, subjects = ("sm.routing", *_OF_TRAFFIC), [*subjects, str(cable.a), str(cable.b)]
    return outcome._replace(explains=Explains(checks, subjects) if subjects else None)


def _judged(target: CablingTarget, verdict: Verdict) -> Outcome | None:
    cable, seen = verdict.cable, target.comparison.seen
    if verdict.kind is Kind.RIGHT:
        return verdict.outcome()
    if verdict.kind in (Kind.UNNAMED, Kind.UNREAD) and (left_out := target.reach.left_out(cable)):
        return skipped(f"{left_out} is not part of this run, and only it can tell which of its ports this is")
    if any(end.chassis in target.missing or end.device in target.missing for end in (cable.a, cable.b)):
        # A NIC that was moved off its dead leaf is still in the wrong place.
        moved = verdict.kind is Kind.MISPLACED and cable.a in seen and seen[cable.a].chassis in target.fabric.switches
        return verdict.outcome() if moved else None
    if cable.a.device in target.site.nodes and cable.a not in seen and not target.facts.snapshot.from_files:
        if verdict.kind is Kind.MISPLACED and not _is_active(target.facts, cable.a):
            return verdict.outcome()._replace(explains=Explains(("link.state",), (str(cable.a),)))
        if verdict.kind is not Kind.UNNAMED and not _is_active(target.facts, cable.a):
            return None
    return (verdict.kind is Kind.MISSING and _unanswered(target, cable)) or verdict.outcome()


def _is_active(facts: Facts, end: End) -> bool:
    """False also for a host or a NIC that was not found, each of which has its own finding."""
    nic = facts.memo(nics_by_end).get(end)
    return nic is not None and nic.active


def _unanswered(target: CablingTarget, cable: Cable) -> Outcome | None:
    """The verdict on an InfiniBand cable that the subnet does not show although it has a link."""
    if target.subnet is None:
        return None
    silent = target.facts.memo(silent_ports, target.fabric.name)
    expected = f"cabled to {cable.b}"
    for end in (cable.b, cable.a):
        chip = target.subnet.chips.get(end.device)
        if said := chip and silent.get((chip.guid, int(end.port))):
            fix = f"reseat the cable in {end}; reset {cable.other(end).device} if it stays silent"
            return failed(expected, f"{end} has a link, but its peer does not answer", fix, evidence=said)
    if cable.a.device in target.site.nodes and not target.facts.snapshot.from_files:
        fix = f"find where the cable from {cable.a} ends, and move it to {cable.b}"
        return failed(expected, "active, but not in this subnet", fix)
    return None


@check("cable.unplanned", over=each_cabled_fabric, purposes=(DRIFT,))
def cable_unplanned(target: CablingTarget) -> Outcome | None:
    """No live cable is missing from the plan. All that are make one warning.

    Reads: `ibnetdiscover`, or LLDP neighbours. The ports of absent nodes and switches may have cables.

    Why: an unknown host shares the fabric, and an unknown link between switches changes its routes.

    Next: add the cables to intent, or unplug them.
    """
    if not target.facts.scope.whole:
        return None
    reserved = {end for cable in target.fabric.reserved_cables for end in (cable.a, cable.b)}
    return unplanned_outcome(target.comparison.unplanned(reserved))._replace(affects=())
