"""Each planned switch is in the subnet, and the links between switches are up at their rate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from fabricops.infiniband.opensm.managers import manager_hosts, masters_of, nics_by_state
from fabricops.infiniband.subnet.discovery import SWITCH, Link, rate_gbps
from fabricops.infiniband.subnet.named_subnet import NamedTarget, each_named_subnet, missing_switches, silent_ports
from fabricops.model.check import check
from fabricops.model.finding import Explains, Loss, Outcome, Status, Subject, expect, failed, passed, unknown
from fabricops.model.hostlist import compress
from fabricops.model.scope import DRIFT
from fabricops.model.sections.cabling import Cable


@check("switch.present", over=each_named_subnet)
def switch_present(target: NamedTarget) -> Iterator[Outcome]:
    """Every InfiniBand switch in intent, and every director chip that has a planned cable, is in the subnet.

    Reads: `ibnetdiscover`. A switch is known by its GUID in intent/identities.yml, else by its node description.

    Why: a dead leaf takes a rail from all its nodes; a dead spine slows large jobs while every host looks healthy.

    Next: check its power and its uplinks. Its cables, its nodes' ports, a manager that it has cut off and a fallback
    of the routing engine are not reported separately. A switch with `state: absent` fails only while nodes that are
    present lack their link to it.
    """
    missing = target.facts.memo(missing_switches, target.fabric.name)
    for name in target.fabric.switches:
        if name not in missing and target.reach.has_switch(name):
            yield passed("in the subnet", subject=Subject(target.fabric.name, name))
    for name in missing:
        if target.reach.has_switch(name.partition("/")[0]):
            yield _missing(target, name, missing)
    yield from _absent_leaves(target)


def _absent_leaves(target: NamedTarget) -> Iterator[Outcome]:
    fabric, seen = target.fabric, target.subnet
    if not fabric.reserved_cables:
        return
    down = {nic.end for nic in target.facts.memo(nics_by_state, fabric.name).get("DOWN", ())}
    if target.facts.snapshot.from_files:  # no host was read, but a capture lists every NIC that has a link
        nodes = set(target.facts.scope.nodes)
        down = {nic for nic, *_ in fabric.reserved_cables if nic.device in nodes and nic not in seen.link_at}
    stranded = defaultdict(list)
    for nic, port, *_ in fabric.reserved_cables:
        running = port.device in seen.chips or seen.guids.get(port.device) in seen.discovery.switches
        if nic in down and not running:
            stranded[port.chassis].append(nic)
    for name, nics in stranded.items():
        yield failed(
            "a link for every NIC of the nodes that are present",
            "declared absent",
            "put it back and remove its `state: absent`, or declare its nodes absent too",
            subject=Subject(fabric.name, name),
            affects={nic.device for nic in nics},
            explains=_symptoms(target, [str(nic) for nic in nics]),
        )


def _missing(target: NamedTarget, name: str, missing: Collection[str]) -> Outcome:
    seen, chassis = target.subnet, name.partition("/")[0]
    planned = [
        (near, far)
        for cable in target.fabric.cables_of([chassis])
        for near, far in ((cable.a, cable.b), (cable.b, cable.a))
        if name in (near.device, near.chassis)
    ]
    where: dict[str, Any] = {"subject": Subject(target.fabric.name, name), "affects": target.reach.below(chassis)}
    links = [seen.link_at[far] for _, far in planned if far in seen.link_at]
    stand_ins = {seen.end_of(port).device for link in links for port in (link.a, link.b)} & seen.strangers
    stand_ins &= set(seen.chips)
    if name not in seen.guids and (stand_ins or (seen.nameless_switches and not planned)):
        fix = f"give it the node description {name}, or run `fabricops import --identities --from NODE_NAME_MAP`"
        others = compress(stand_ins or seen.nameless_switches)
        return unknown(f"no switch calls itself {name}, but it may be {others}", fix=fix, **where)
    peers = target.reach.neighbours[chassis]
    if peers and peers <= set(missing):
        return unknown(f"it can only be reached through {compress(peers)}, which is missing", **where)
    where["lost"] = Loss()
    silent = target.facts.memo(silent_ports, target.fabric.name)
    ports = ((seen.chips[far.device].guid, int(far.port)) for _, far in planned if far.device in seen.chips)
    said = next((silent[port] for port in ports if port in silent), None)
    if said:
        observed, symptoms = "its links are up, but it does not answer", _symptoms(target, [])
        return failed("in the subnet", observed, "reset it", evidence=said, explains=symptoms, **where)
    nics = [str(far) for _, far in planned if far.device in target.site.nodes]
    fix = "check its power and its uplinks"
    if stand_ins:
        fix = f"if {compress(stand_ins)} has replaced it, run `fabricops import --identities --from NODE_NAME_MAP`"
    evidence = f"{len(planned)} planned cables end on it"
    return failed("in the subnet", "missing", fix, evidence=evidence, explains=_symptoms(target, nics), **where)


def _symptoms(target: NamedTarget, nics: Collection[str]) -> Explains:
    """Its nodes' links, a manager that it has cut off, and a routing engine that rejects what is left."""
    facts, fabric = target.facts, target.fabric.name
    # What is said of the master of the whole subnet is this switch's doing only if it has cut off every manager.
    hosts = facts.memo(manager_hosts, fabric)
    whole = len(masters_of(facts, fabric)) == 1 or (hosts and all(str(host.end) in nics for host in hosts))
    return Explains(("link.*", "sm.master", "sm.standby", "sm.routing"), [*nics, fabric] if whole else nics)


@check("switch.identity", over=each_named_subnet)
def switch_identity(target: NamedTarget) -> Iterator[Outcome]:
    """An InfiniBand switch has the GUID that intent/identities.yml records.

    Reads: `ibnetdiscover`.

    Why: routing engines find their root switches by GUID, so a replaced spine silently stops being one. Pre-flight
    only warns, and leaves the routes to `sm.routing`.

    Next: if the switch was replaced, run `fabricops import --identities`, then `plan` and `apply`.
    """
    fix = "if the switch was replaced, run `fabricops import --identities`, then `apply`"
    for name, chip in target.subnet.chips.items():
        known = target.site.identities.get(name)
        first_plane = target.subnet.planes.plane_of.get(chip.guid, 1) == 1  # each plane has a GUID of its own
        if (
            known is not None
            and (first_plane or known == chip.guid)
            and target.reach.has_switch(name.partition("/")[0])
        ):
            subject = Subject(target.fabric.name, name)
            outcome = expect(f"{known:#018x}", f"{chip.guid:#018x}", fix, subject=subject, affects=())
            harmless = outcome.status is Status.FAIL and target.facts.scope.purpose != DRIFT
            yield outcome._replace(status=Status.WARN) if harmless else outcome


def _between_switches(target: NamedTarget) -> Iterator[tuple[Cable, Link, dict[str, Any]]]:
    """The links in scope between known switches, each as planned where it is, with its subject and nodes."""
    switches = target.fabric.switches
    for seen, link in target.subnet.links.items():
        if link.a.kind == SWITCH and seen.a.chassis in switches and seen.b.chassis in switches:
            cable = target.fabric.cable_at.get(seen.a)
            if cable is None or cable.other(seen.a) != seen.b:
                a, b = sorted((seen.a, seen.b), key=lambda end: (target.reach.tier(end.chassis), end))
                rate = cable.rate_gbps if cable else target.fabric.rate_gbps
                cable = Cable(a, b, rate)
            if target.reach.has_cable(cable):
                subject = Subject(target.fabric.name, *cable.a)
                yield cable, link, {"subject": subject, "affects": target.reach.affected_by(cable)}


@check("link.switch-rate", over=each_named_subnet)
def link_switch_rate(target: NamedTarget) -> Iterator[Outcome]:
    """A link between InfiniBand switches runs at its intended rate; where intent gives none, on more than one lane.

    Reads: width and speed in `ibnetdiscover`, those inside directors included.

    Why: routes are spread evenly whatever a link's rate, so one slow uplink sets the pace of every job that crosses it.

    Next: reseat the cable at both ends; replace it if it trains low again.
    """
    for cable, link, where in _between_switches(target):
        seen = rate_gbps(link)
        fix = f"reseat the cable between {cable.a} and {cable.b}; replace it if it trains low again"
        if seen is None:
            yield unknown("ibnetdiscover does not know this link's speed: update infiniband-diags", **where)
        elif cable.rate_gbps:
            evidence = f"{link.width}x {link.speed} to {cable.b}"
            lost = Loss.of_rate(cable.rate_gbps, seen)
            yield expect(f"{cable.rate_gbps:g} Gb/s", f"{seen:g} Gb/s", fix, evidence=evidence, lost=lost, **where)
        elif link.width == 1:
            yield failed("more than one lane", f"1x {link.speed}", fix, lost=Loss.of_rate(4, 1), **where)
