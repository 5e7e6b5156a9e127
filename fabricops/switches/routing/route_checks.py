"""The forwarding tables of a routed fabric, followed from every NIC to every other."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable
from fabricops.model.facts import FabricTarget, Facts, each_fabric
from fabricops.model.finding import Loss, Outcome, Subject, failed, passed, warned
from fabricops.model.hostlist import compress, natural_key
from fabricops.model.scope import PREFLIGHT
from fabricops.switches.routing.bgp_checks import links_of, lower_first
from fabricops.switches.routing.forwarding import Forwarding, TableName, union
from fabricops.switches.routing.links import each_router, fault_of, is_routed
from fabricops.switches.routing.offers import Offers
from fabricops.switches.routing.reading import Router
from fabricops.switches.routing.state import DEFAULT_VRF
from fabricops.switches.targets import SwitchTarget


def _each_routed_fabric(facts: Facts) -> list[FabricTarget]:
    fabrics = [] if facts.scope.local else facts.memo(each_fabric)
    return [each for each in fabrics if each.fabric.kind == "roce" and facts.memo(is_routed, each.fabric.name)]


def _announced(facts: Facts, fabric: str) -> int:
    """The NICs that some switch above the leaves can reach. No link is to blame for the others."""
    forwarding, switches = facts.memo(Forwarding, fabric), facts.site.switches
    return union(forwarding.delivered(table) for table in forwarding.tables if switches[table[0]].role != "leaf")


def _forwarding(target: FabricTarget) -> Forwarding:
    """Raises where no NIC's leaf port is known, with the reason."""
    forwarding = target.facts.memo(Forwarding, target.fabric.name)
    if not forwarding.endpoints:
        for switch in target.facts.memo(each_router):
            target.facts.memo(Router, switch.switch.name)
        raise Inapplicable("no leaf port with an address was read")
    return forwarding


@check("route.next-hops", over=each_router)
def route_next_hops(target: SwitchTarget) -> Outcome | None:
    """A switch's routes to the other leaves' NICs have as many next hops as the cabling offers.

    Reads: the forwarding table, which on Cumulus Linux and SONiC is the kernel's, within the NICs' subnets alone.

    Why: BGP may know two paths while packets take one. A link that is no next hop is lost capacity.

    Next: compare the route in BGP and in the forwarding table. Clearing the link's session installs it again.
    """
    facts, name = target.facts, target.switch.name
    router, forwarding = facts.memo(Router, name), facts.memo(Forwarding, target.fabric.name)
    vrfs = {DEFAULT_VRF, *(vrf for switch, vrf in forwarding.members if switch == name)}
    for vrf in sorted(vrfs):
        router.routes(vrf)
    towards = facts.memo(Offers, target.fabric.name).towards
    links = {
        port: far for port, far in links_of(target).items() if not facts.memo(fault_of, *lower_first(target, port, far))
    }
    # Each prefix may lack other links. For NICs that are offered the same links, the worst route counts.
    worst: dict[frozenset[str], tuple[list[str], int]] = {}
    for vrf in vrfs:
        table = forwarding.tables[name, vrf]
        offered = {
            port: towards[name, far.device]
            & forwarding.in_vrf[vrf]
            & ~table.settled
            & forwarding.delivered((far.device, vrf))
            for port, far in links.items()
            if (far.device, vrf) in forwarding.tables
        }
        choices = [(choice.nics, choice.onward) for choice in table.choices]
        if target.switch.role != "leaf":  # the missing route of a leaf cuts off nodes, which `route.reach` tells
            choices.append((facts.memo(_announced, target.fabric.name) & ~union(nics for nics, _ in choices), {}))
        for nics, onward in choices:
            lacking = union(nics & each for port, each in offered.items() if port not in onward)
            while lacking and (onward or target.switch.role != "leaf"):
                nic = lacking & -lacking
                ports = frozenset(port for port, each in offered.items() if each & nic)
                idle = sorted(ports - onward.keys(), key=natural_key)
                worst[ports] = max(worst.get(ports, ([], 0)), (idle, nic), key=lambda each: len(each[0]))
                lacking &= union(each ^ -(port in ports) for port, each in offered.items())
    if not worst:
        return passed() if links else None
    ports, (idle, nic) = max(worst.items(), key=lambda each: len(each[1][0]))
    [to], lost = forwarding.listed(nic), sorted({port for each, _ in worst.values() for port in each}, key=natural_key)
    return failed(
        f"{len(ports)} next hop{'s' * (len(ports) > 1)} to {to.address.address}",
        f"none by {compress(idle)}",
        f"compare BGP's route to {to.address.address} on {name} with its forwarding table",
        evidence=f"that is {to.nic} on {to.port.device}; some routes lack {compress(lost)}",
        lost=Loss(at=[target.subject_at(port) for port in lost]),
    )


class _Group(NamedTuple):
    """NICs of one table that fare alike, the NICs that they cannot reach, and those that cannot reach them."""

    table: TableName
    nics: int
    unreached: int
    unreaching: int


def _groups(forwarding: Forwarding, offers: Offers) -> list[_Group]:
    members = forwarding.members
    lacking = {t: offers.reachable[t[0]] & forwarding.in_vrf[t[1]] & ~forwarding.delivered(t) for t in members}
    senders: dict[int, int] = defaultdict(int)
    for table, nics in lacking.items():
        senders[nics] |= members[table]
    groups = []
    for table in members:
        parts = [(members[table], 0)]
        for unreached, sending in senders.items():
            if members[table] & unreached:
                halves = (((nics & unreached, others | sending), (nics & ~unreached, others)) for nics, others in parts)
                parts = [half for pair in halves for half in pair if half[0]]
        groups += [_Group(table, nics, lacking[table], others) for nics, others in parts if others or lacking[table]]
    return groups


@check("route.reach", over=_each_routed_fabric)
def route_reach(target: FabricTarget) -> Iterator[Outcome]:
    """Packets from every NIC arrive at every other NIC of its VRF, whichever next hops they take.

    Reads: the forwarding tables of the leaves and of the switches above them, within the NICs' subnets alone. A route
    into a VXLAN tunnel counts as arriving. Where two sides cannot talk, the smaller side's nodes fail.

    Why: sessions may all be established while a filter, a shared AS number or a static route keeps two leaves apart.

    Next: `fabricops trace A B` shows the next hops. Look at the switch where they end.
    """
    facts, fabric = target.facts, target.fabric.name
    forwarding = _forwarding(target)
    if not any(table in forwarding.tables for table in forwarding.members):
        leaf, vrf = next(iter(forwarding.members))
        facts.memo(Router, leaf).routes(vrf)  # raises, with the reason
    several = len({each.nic.device for each in forwarding.endpoints}) > 1
    groups = _groups(forwarding, facts.memo(Offers, fabric)) if several else []
    nodes = {group: {each.nic.device for each in forwarding.listed(group.nics)} for group in groups}
    left, lost = forwarding.everyone, set[str]()

    def harm(group: _Group) -> tuple[bool, int, int, object]:
        apart = (group.unreached | group.unreaching) & left
        return nodes[group] <= lost, apart.bit_count(), -len(nodes[group] - lost), natural_key(group.table[0])

    if not groups:
        yield passed(f"{len(forwarding.endpoints)} NICs")
    blamed: dict[TableName, list[_Group]] = defaultdict(list)
    while groups := [group for group in groups if group.nics & left and (group.unreached | group.unreaching) & left]:
        group = max(groups, key=harm)
        blamed[group.table].append(group._replace(unreached=group.unreached & left, unreaching=group.unreaching & left))
        left &= ~group.nics
        lost |= nodes[group]
    for (leaf, vrf), own in blamed.items():
        yield _cut_off(forwarding, own)._replace(
            item=None if vrf == DEFAULT_VRF else vrf, subject=Subject(fabric, leaf)
        )


def _cut_off(forwarding: Forwarding, groups: list[_Group]) -> Outcome:
    table, nics, unreached, unreaching = groups[0]
    if unreached:
        start, nic = table, unreached & -unreached
    else:
        start, nic = next(forwarding.listed(unreaching)).table, nics & -nics
    [to], end = forwarding.listed(nic), next(step for step in forwarding.walk(start, nic) if step.fault)
    behind = [each.nic for each in forwarding.listed(union(group.nics for group in groups))]
    leaves = {each.port.device for each in forwarding.listed(union(g.unreached | g.unreaching for g in groups))}
    return failed(
        "routes to and from the other leaves",
        f"{behind[0] if len(behind) == 1 else f'{len(behind)} NICs'} cut off from {compress(leaves)}",
        f"mend the routes on {end.table[0]}, or what {to.port.device} announces",
        evidence=f"from {start[0]} to {to.nic}: {end.table[0]} {end.fault}",
        affects={nic.device for nic in behind},
    )


@check("path.vrf", over=_each_routed_fabric)
def path_vrf(target: FabricTarget) -> Iterator[Outcome]:
    """The NICs of one rail are in one VRF, or in VRFs that have routes to each other.

    Reads: the VRF of each leaf port. Pre-flight fails the nodes outside the rail's largest VRF. Drift warns, and only
    of NICs to which intent gives no `vrf`.

    Why: two tenants' ports have the same QoS and the same cables, and no packet passes between them.

    Next: move the port to the right VRF, or choose a job's nodes from one tenant.
    """
    facts, site = target.facts, target.site
    forwarding, for_a_job = _forwarding(target), facts.scope.purpose == PREFLIGHT
    rails = defaultdict(list)
    for index, each in enumerate(forwarding.endpoints):
        if (nic := site.nic(each.nic)) and nic.rail is not None and (for_a_job or nic.vrf is None):
            rails[f"{nic.rail}, plane {nic.plane}" if nic.plane else str(nic.rail)].append((1 << index, each))

    def reaches(table: TableName, nic: int) -> bool:
        return table in forwarding.tables and bool(
            forwarding.delivered(table) & nic & ~forwarding.tables[table].unasked
        )

    order = {name: index for index, name in enumerate(site.nodes)}
    for rail, members in rails.items():
        members.sort(key=lambda member: order[member[1].nic.device])
        vrf = Counter(each.interface.vrf for _, each in members).most_common(1)[0][0]
        bit, usual = next(member for member in members if member[1].interface.vrf == vrf)
        apart = [
            e
            for own, e in members
            if e.interface.vrf != vrf and not (reaches(e.table, bit) and reaches(usual.table, own))
        ]
        for each in apart:
            yield (failed if for_a_job else warned)(
                f"the VRF {vrf}, as for {usual.nic}",
                each.interface.vrf,
                f"move {each.port} to {vrf}; if it is another tenant's, give the NICs a `vrf` in intent",
                subject=Subject(target.fabric.name, *each.port),
                evidence=f"it leads to {each.nic}",
                affects=(each.nic.device,),
            )
        if not apart:
            yield passed(vrf, item=f"rail {rail}")
