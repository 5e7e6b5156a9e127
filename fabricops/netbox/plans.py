"""The part of NetBox's records that is one fabric, in the names that intent uses."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from fabricops.model.sections.cabling import Cable, End
from fabricops.netbox.ports import is_numbered, leg_name, port_numbers
from fabricops.netbox.records import CONNECTED, Link, Port, Records
from fabricops.topology.graph import components
from fabricops.topology.names import ETHERNET_PORT, legal_name

_SWITCH_ROLE = re.compile(r"leaf|spine|switch|\b(?:core|tor)\b")
_HOST_ROLE = re.compile(r"server|node|host|gpu|compute|storage")
_SLOWEST_GBPS = 25
_NO_NUMBER = "its name does not tell the port's number; call it as in 7, IB1/7 or IB1/7/2"
_NO_LEG = "NetBox does not tell what the legs of its breakout are called; give the port a child interface for each"


class Plan(NamedTuple):
    """`links` start at the host, if they have one. `ports` has all of each switch, and `nics` NetBox's end of each."""

    kind: str
    links: list[Link]
    ports: dict[str, set[str]]
    nics: dict[End, End]
    left_out: dict[str, set[End]]

    @property
    def connected(self) -> list[Cable]:
        return [link.cable for link in self.links if link.status == CONNECTED]


def plan_of(records: Records, kind: str, switches: Mapping[str, str | None]) -> Plan:
    """The links that touch these switches, which are given with their platforms."""

    def is_data(end: End) -> bool:
        return not records.is_management(end) and not (end.device in switches and re.fullmatch(r"eth\d", end.port))

    links = [link for link in records.links if link.cable.a.device in switches or link.cable.b.device in switches]
    links = [link for link in links if is_data(link.cable.a) and is_data(link.cable.b)]
    cabled = {end for link in links for end in link.cable[:2]}
    split = {leg.trunk for leg in records.legs.values()}
    free = {end for end, port in records.ports.items() if _is_physical(port) and end not in split and is_data(end)}
    own = defaultdict(list)
    for end in (end for end in cabled | free if end.device in switches):
        own[end.device].append(end)
    names: dict[End, str] = {}
    for switch, ends in own.items():
        names |= _switch_ports(records, kind, switches[switch], ends)
    nics = {end for end in cabled if end.device not in switches}
    names |= {end: name for end in nics if (name := _nic_name(records, end))}
    left_out = {reason: {end for end in ends if end.device in switches} for reason, ends in records.left_out.items()}
    named = []
    for link in links:
        a, b = sorted(link.cable[:2], key=lambda end: end.device in switches)
        if a in names and b in names:
            cable = link.cable._replace(a=End(a.device, names[a]), b=End(b.device, names[b]))
            named.append(link._replace(cable=cable))
        for end in (end for end in (a, b) if end not in names and link.status == CONNECTED):
            reason = _NO_NUMBER if kind == "infiniband" and end.device in switches else _NO_LEG
            left_out.setdefault(reason, set()).add(records.whole(end))
    ports = {
        switch: {names[end] for end in ends if end in names and (end in cabled or _may_be_data(kind, names[end]))}
        for switch, ends in own.items()
    }
    return Plan(kind, named, ports, {End(end.device, names[end]): end for end in nics if end in names}, left_out)


def port_guids(records: Records, plan: Plan) -> dict[str, int]:
    """Keyed like a site's identities. NetBox keeps a NIC's port GUID as its interface's WWN."""
    found = {str(end): records.ports.get(theirs) for end, theirs in plan.nics.items() if plan.kind == "infiniband"}
    return {name: port.guid for name, port in found.items() if port and port.guid}


def _is_physical(port: Port) -> bool:
    return port.type not in ("virtual", "bridge", "lag") and not port.children


def _may_be_data(kind: str, name: str) -> bool:
    return kind == "infiniband" or bool(ETHERNET_PORT.fullmatch(name))


def _switch_ports(records: Records, kind: str, platform: str | None, ends: Collection[End]) -> dict[End, str]:
    legs = {end: records.legs[end] for end in ends if end in records.legs}
    written = {end: end.port for end in ends if end not in legs}
    if kind != "infiniband":
        platform = platform or records.devices[next(iter(ends)).device].platform
        return written | {end: name for end in legs if (name := leg_name(legs[end], records.port(end), platform))}
    written |= {end: f"{leg.trunk.port}/{leg.number + 1}" for end, leg in legs.items()}
    numbers = port_numbers(written.values())
    return {end: numbers[name] for end, name in written.items() if name in numbers}


def _nic_name(records: Records, end: End) -> str | None:
    """A bare number would pass for a switch's port."""
    name = end.port
    if leg := records.legs.get(end):
        if len(records.port(end).children) != leg.of:
            return None
        name = records.port(end).children[leg.number]
    return f"port{name}" if name.isdecimal() else legal_name(name)


def plans_in(records: Records) -> tuple[list[Plan], set[str]]:
    """The fabrics that NetBox shows, fastest first, and the switches that belong to none.

    Each InfiniBand subnet is one. Ethernet switches are one if they are joined, or serve their hosts at one rate.
    """
    ends: dict[str, list[tuple[End, End, Cable]]] = defaultdict(list)
    for cable, *_ in records.links:
        for near, far in ((cable.a, cable.b), (cable.b, cable.a)):
            ends[near.device] += [] if records.is_management(near) else [(records.whole(near), far, cable)]
    data = {name: [near for near, far, _ in own if not records.is_management(far)] for name, own in ends.items()}
    switches = {name for name, own in data.items() if own and _is_switch(records, name, own)}
    kinds = {name: kind for name in sorted(switches) if (kind := _kind(records, ends[name], switches))}
    neighbours = {
        name: {far.device: 1.0 for _, far, _ in ends[name] if kinds.get(far.device) == kind}
        for name, kind in kinds.items()
    }
    groups: dict[tuple[str, object], list[str]] = defaultdict(list)
    for part in components(neighbours):
        rates = Counter(c.rate_gbps for name in part for _, far, c in ends[name] if far.device not in switches)
        kind = kinds[min(part)]
        groups[kind, rates.most_common(1)[0][0] if rates and kind == "roce" else min(part)] += sorted(part)
    plans = []
    for (kind, _), members in groups.items():
        plan = plan_of(records, kind, dict.fromkeys(members))
        others = switches - set(members)
        links = [link for link in plan.links if link.cable.a.device not in others]
        nics = {end: theirs for end, theirs in plan.nics.items() if end.device not in others}
        plans += [plan._replace(links=links, nics=nics)] if links else []
    plans = [plan for plan in plans if plan.nics] or plans
    plans.sort(key=lambda plan: -sum(link.cable.rate_gbps or 1 for link in plan.links))
    return plans, switches.difference(*(plan.ports for plan in plans))


def _is_switch(records: Records, name: str, ends: Iterable[End]) -> bool:
    device = records.devices[name]
    if device.platform or _SWITCH_ROLE.search(device.role):
        return True
    return not _HOST_ROLE.search(device.role) and any(
        ETHERNET_PORT.fullmatch(end.port) or is_numbered(end.port) for end in ends
    )


def _kind(records: Records, ends: Collection[tuple[End, End, Cable]], switches: Collection[str]) -> str | None:
    """None for a switch of the management network, and for one whose ports are named in no known way."""
    managing = sum(records.is_management(far) or (far.device in switches and far.port == "eth0") for _, far, _ in ends)
    slow = sum((cable.rate_gbps or _SLOWEST_GBPS) < _SLOWEST_GBPS for near, _, cable in ends if near.port != "eth0")
    if 4 * managing > len(ends) or 2 * slow > len(ends):
        return None
    types = [records.port(end).type for near, far, _ in ends for end in (near, far)]
    if any(kind.startswith("infiniband") for kind in types):
        return "infiniband"
    if any(ETHERNET_PORT.fullmatch(near.port) for near, *_ in ends):
        return "roce"
    numbered = [near.port.lower() for near, *_ in ends if is_numbered(near.port)]
    return "infiniband" if numbered and (not any(types) or numbered[0].startswith("ib")) else None
