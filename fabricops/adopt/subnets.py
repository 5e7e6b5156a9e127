"""A discovered InfiniBand subnet, added to a survey."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from fabricops.adopt.networks import sheet_network
from fabricops.adopt.survey import SeenFabric, Survey
from fabricops.infiniband.subnet.discovery import Discovery, Port
from fabricops.infiniband.subnet.naming import KnownNic, NamedSubnet, host_and_nic, own_nic_name
from fabricops.model.hostnames import HostNames
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.sections.nodes import Nic
from fabricops.model.sections.switch import Switch
from fabricops.topology.names import legal_name


def add_subnet(
    survey: Survey,
    name: str,
    discovery: Discovery,
    sheet: Sequence[Cable] = (),
    hosts: Collection[str] = (),
    words: Mapping[str, str] | None = None,
) -> SeenFabric:
    """Ports are called as the survey's GUIDs and the sheet call them, and otherwise as they describe themselves.

    `hosts` are names to prefer, whatever the case or domain. `words` gives the NIC that a description stands for.
    """
    plan = sheet_network(name, sheet)
    known = [KnownNic(end, ()) for end, nic in survey.nics.items() if nic.fabric == name]
    known += [KnownNic(end, [end.port]) for cable in sheet for end in cable[:2] if end.device not in plan.vertex]
    subnet = NamedSubnet(discovery, {each.partition("/")[0] for each in plan.switches}, known, survey.identities)
    fabric = SeenFabric(name, "infiniband")
    survey.fabrics.append(fabric)
    ends = _add_ports(survey, name, subnet, hosts, words)
    chips = _add_switches(survey, fabric, subnet)

    def renamed(end: End) -> End:
        return End(chips[end.device], end.port) if end.device in chips else ends[end]

    fabric.seen = [cable._replace(a=renamed(cable.a), b=renamed(cable.b)) for cable in subnet.links]
    for cable, link in subnet.links.items():
        if link.width == 1 and cable.rate_gbps:
            fabric.narrow[renamed(cable.a)] = 4 * cable.rate_gbps
    return fabric


def _add_ports(
    survey: Survey, fabric: str, subnet: NamedSubnet, hosts: Collection[str], words: Mapping[str, str] | None
) -> dict[End, End]:
    spelling = HostNames(hosts)
    told = {end: said[1] for end, port in subnet.ports.items() if (said := host_and_nic(port.description))}
    words = _synonyms(told) if words is None else words
    ends = {}
    for end, port in subnet.ports.items():
        own, word = end, told.get(end, "")
        if end in subnet.strangers:
            host = spelling.find(end.device)
            own = End(host or legal_name(end.device), legal_name(own_nic_name(words.get(word, word), port.number)))
            if end.device == f"{port.guid:#018x}" or own in survey.nics:
                own, word = End(f"hca-{port.node_guid:016x}", f"ib{port.number - 1}"), ""
                survey.unnamed.add(own.device)
        ends[end] = own = End(legal_name(own.device), legal_name(own.port))
        survey.nics.setdefault(own, _described(own.port, fabric, word, port, words))
        survey.identities[str(own)] = port.guid
    return ends


def _synonyms(told: Mapping[End, str]) -> dict[str, str]:
    """NVIDIA's start script calls mlx5_0 HCA-1, and hosts of one kind may differ in whether it has run."""
    by_host = defaultdict(set)
    for end, word in told.items():
        by_host[end.device].add(word)
    used = set(told.values())
    numbered = {word: f"mlx5_{int(found[1]) - 1}" for word in used if (found := re.fullmatch(r"HCA-(\d{1,3})", word))}
    mixed = any(not own.isdisjoint(numbered) and not own.isdisjoint(numbered.values()) for own in by_host.values())
    return numbered if numbered and not mixed and used.issuperset(numbered.values()) else {}


def _described(name: str, fabric: str, word: str, port: Port, words: Mapping[str, str]) -> Nic:
    own = words.get(word, word) or name
    return Nic(name, fabric, description=(*sorted(w for w in words if words[w] == own != w), own), port=port.number)


def _add_switches(survey: Survey, fabric: SeenFabric, subnet: NamedSubnet) -> dict[str, str]:
    taken = {end.device.lower() for end in survey.nics}
    taken |= {name.lower() for other in survey.fabrics for name in other.switches}
    chassis_names: dict[str, str] = {}
    highest: dict[str, int] = defaultdict(int)
    for end in subnet.link_at:
        highest[end.device] = max(highest[end.device], int(end.port) if end.device in subnet.chips else 0)
    chips = {}
    for seen, chip in subnet.chips.items():
        chassis, slash, part = seen.partition("/")
        if chassis not in chassis_names:
            own = legal_name(chassis)
            if seen in subnet.nameless_switches or own.lower() in taken:
                own = f"switch-{chip.guid:016x}"
            taken.add(own.lower())
            chassis_names[chassis] = own
        name = chassis_names[chassis]
        chips[seen] = name + slash + part
        survey.identities[chips[seen]] = chip.guid
        # An odd last port is the one inside, to the SHARP aggregation node.
        add_switch(fabric, chips[seen], max(chip.ports - chip.ports % 2, highest[seen]))
    return chips


def add_switch(fabric: SeenFabric, device: str, ports: int) -> None:
    """Declare a switch or a director's chip, or raise its number of ports."""
    name, slash, _ = device.partition("/")
    switch = fabric.switches.get(name) or Switch(name, fabric.name, "leaf", director=bool(slash))
    if not slash and ports > len(switch.port_names):
        switch = replace(switch, port_names=tuple(str(number) for number in range(1, ports + 1)))
    fabric.switches[name] = switch
    fabric.chips.add(device)
