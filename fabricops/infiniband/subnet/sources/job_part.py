"""The part of a subnet that a job's verdict rests on: when to read only that, and when such a reading is enough.

It is enough while every cable of the job is where intent has it or is dark at both ends, and the declared managers
are the only ones. Anything else may involve the rest of the subnet, which then has to be discovered.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from fabricops.hosts.nics.ports import port_guid
from fabricops.hosts.nics.targets import nics_by_end
from fabricops.infiniband.opensm.settings import managers_of, root_guids
from fabricops.infiniband.subnet.planes import Planes
from fabricops.infiniband.subnet.sources.diags import MASTER, parse_sminfo
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.scope import PREFLIGHT, Scope
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Fabric, Site
from fabricops.topology.graph import tiers

if TYPE_CHECKING:
    from fabricops.infiniband.subnet.sources.view import SubnetView

# Each query is a process on the reading host, which takes far longer than one packet of a discovery.
_WORTH = 5
_MOST_QUERIES = 7000
_PACKETS_A_CABLE = 4
_FASTEST_GBPS = 400


class _Part(NamedTuple):
    """`in_full` are the switches of which every port is read: all but the topmost, unless those have hosts."""

    switches: set[str]
    in_full: set[str]
    cables: set[Cable]


def _cables_of(fabric: Fabric, switch: str) -> list[Cable]:
    found = (fabric.cable_at.get(End(switch, port)) for port in fabric.switches[switch].port_names)
    return [cable for cable in found if cable]


def _part(site: Site, scope: Scope, fabric: Fabric) -> _Part | None:
    """None where intent does not say enough: the cable of each NIC, a GUID for each end, and who the managers are."""
    managers = [End(each.host, each.nic) for each in managers_of(fabric)]
    if scope.whole or not scope.nodes or not managers or any(end.device in scope.nodes for end in managers):
        return None
    owned = ((name, nic) for name in scope.nodes for nic in site.nodes[name].type.nics.values())
    nics = [End(name, nic.name) for name, nic in owned if nic.fabric == fabric.name]
    if not all(end in fabric.cable_at for end in (*nics, *managers)):
        return None
    cables = {fabric.cable_at[end] for end in (*nics, *managers)}
    leaves = {fabric.cable_at[end].b.device for end in nics}
    named = fabric.switches.keys() & scope.switches
    switches = leaves | named
    if not all(name in fabric.switches and not fabric.switches[name].director for name in switches):
        return None
    own = {name: _cables_of(fabric, name) for name in switches}
    cables.update(cable for name in named for cable in own[name] if {cable.a.device, cable.b.device} <= named)
    if any(_name(fabric, end) not in site.identities for cable in cables for end in cable[:2]):
        return None
    tier = tiers({name: {end.device for cable in own[name] for end in cable[:2]} & switches for name in own}, leaves)
    height = max(tier.values(), default=0)
    top = {name for name in tier if tier[name] == height and all(c.a.chassis in fabric.switches for c in own[name])}
    return _Part(switches, switches - top, cables)


def _name(fabric: Fabric, end: End) -> str:
    """As `identities` has it."""
    return end.device if end.chassis in fabric.switches else str(end)


def _ways(site: Site, fabric: Fabric, start: str, goals: set[str]) -> set[Cable]:
    """The cables of one shortest way from a switch to each of the others."""
    entered: dict[str, tuple[str, Cable] | None] = {start: None}
    queue, left = [start], goals - {start}
    for name in queue:
        for cable in _cables_of(fabric, name) if left and name in fabric.switches else ():
            peer = cable.b.device if cable.a.device == name else cable.a.device
            if peer in fabric.switches and peer not in entered and site.out_of_service.keys().isdisjoint(cable[:2]):
                entered[peer] = name, cable
                queue.append(peer)
                left.discard(peer)
    ways = set()
    for name in goals:
        while step := entered.get(name):
            name = step[0]
            ways.add(step[1])
    return ways


def part_to_read(site: Site, scope: Scope, fabric: Fabric) -> dict[str, Any] | None:
    """The request for a walk from the first manager's port, where that costs far less than a discovery."""
    part = _part(site, scope, fabric) if scope.purpose == PREFLIGHT else None
    if part is None or any((cable.rate_gbps or 0) > _FASTEST_GBPS for cable in part.cables):
        return None
    if fabric.subnet_manager and not root_guids(site, fabric.subnet_manager).keys() <= fabric.switches.keys():
        return None
    homes = [fabric.cable_at[End(each.host, each.nic)].b.device for each in managers_of(fabric)]
    ports: dict[str, set[int]] = {}
    for cable in part.cables | _ways(site, fabric, homes[0], {*part.switches, *homes}):
        for end in cable[:2]:
            if end.chassis in fabric.switches and end.device not in part.in_full:
                ports.setdefault(end.device, set()).add(int(end.port))
    every_port = sum(len(fabric.switches[name].port_names) for name in part.in_full)
    queries = 3 * every_port + 2 * sum(map(len, ports.values()))
    cheap = queries <= min(_MOST_QUERIES, _PACKETS_A_CABLE * len(fabric.cables) / _WORTH)
    known = site.identities
    if not cheap or not all(name in known for name in (*ports, *part.switches)):
        return None
    listed = [[known[name], sorted(numbers)] for name, numbers in sorted(ports.items())]
    return {
        "ports": [*([known[name], None] for name in sorted(part.in_full)), *listed],
        "needed": sorted(known[name] for name in part.switches),
    }


def is_enough(facts: Facts, fabric: str, view: SubnetView) -> bool:
    """Whether a walk gives this run the verdicts that a discovery would."""
    part = _part(facts.site, facts.scope, facts.site.fabrics[fabric])
    with suppress(Unreadable, Inapplicable):
        return part is not None and _as_planned(facts, fabric, part, view) and _managed_as_declared(view)
    return False


def _as_planned(facts: Facts, name: str, part: _Part, view: SubnetView) -> bool:
    walk, known, fabric = view.walk, facts.site.identities, facts.site.fabrics[name]
    seen, states = walk.discovery, walk.states
    if Planes(seen).plane_of or not all(known.get(switch) in seen.switches for switch in part.switches):
        return False
    if any(walk.wanted[known[switch]] is not None for switch in part.in_full):
        return False
    nics = facts.memo(nics_by_end)
    for cable in part.cables:
        a, b = known[_name(fabric, cable.a)], (known[_name(fabric, cable.b)], int(cable.b.port))
        peer = walk.peers.get(b)
        if cable.a.chassis in fabric.switches:
            near = a, int(cable.a.port)
            is_dark = all(place in states and place not in walk.peers for place in (near, b))
            if peer != near and not is_dark:
                return False
        elif peer is None or peer[0] != a:
            return False
        elif nic := nics.get(cable.a):
            with suppress(Unreadable, Inapplicable):
                if port_guid(nic.evidence, nic.at.port_folder) != a:  # two cards have changed places, with their cables
                    return False
    return True


def _managed_as_declared(view: SubnetView) -> bool:
    """A manager that is known only by its LID is outside the part, where nothing would name it."""
    master = parse_sminfo(view.evidence.run(view.commands.sminfo()))
    is_inside = master is not None and master.state == MASTER and master.guid in view.walk.discovery.endports
    return is_inside and all(isinstance(address, str) for address in view.note("managers"))
