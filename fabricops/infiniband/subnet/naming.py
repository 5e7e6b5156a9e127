"""Calling what a subnet shows by the names of a plan.

A GUID decides first, then the node description. No name is ever guessed from where a cable ends, since that would
make every cable right. What cannot be named keeps the name that it gives itself, or its GUID.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from fabricops.infiniband.subnet.discovery import AGGREGATION, SWITCH, Chip, Discovery, Link, Port, rate_gbps
from fabricops.infiniband.subnet.planes import Planes
from fabricops.model.hostnames import HostNames
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.sections.nodes import Nic
from fabricops.model.site import Fabric, Site
from fabricops.topology.cabling import Sighting

_MANAGED = re.compile(r"MF\d+;([^:]+):[^/]*((?:/\w+)*)")
# What firmware answers until a host or an administrator sets a description.
_FACTORY = re.compile(r"mellanox technologies|^MT\d+ |^nvidia |^localhost\b|^\(none\)|^$", re.I)
_PCI = re.compile(r"([0-9a-f]+):([0-9a-f]+):([0-9a-f]+)\.([0-7])", re.I)


def switch_name(description: str) -> str | None:
    """`MF0;leaf1:MQM8700/U1` gives `leaf1`, and `MF0;core1:MCS8500/L16/U2` gives `core1/L16/U2`."""
    managed = _MANAGED.fullmatch(description)
    if managed:
        return managed[1] + ("" if managed[2] == "/U1" else managed[2])
    return None if _FACTORY.search(description) else description.replace("/", "-")


def host_and_nic(description: str) -> tuple[str, str] | None:
    """`gpu001 mlx5_0` in its two parts; None for a description that names no host."""
    if _FACTORY.search(description):
        return None
    host, _, nic = description.partition(" ")
    return host, nic


def aliases(nic: Nic) -> set[str]:
    """What a node description may call this NIC: its names in intent, and udev's name for its PCI address."""
    names = {nic.name, *nic.description, *filter(None, (nic.device, nic.interface))}
    address = _PCI.fullmatch(nic.pci or "")
    if address:
        domain, bus, slot, function = (int(part, 16) for part in address.groups())
        stem = f"ib{f'P{domain}' if domain else ''}p{bus}s{slot}"
        names |= {f"{stem}f{function}", *([] if function else [stem])}
    return names


class KnownNic(NamedTuple):
    """`port` is None where a plan does not say which port of the card is meant."""

    end: End
    aliases: Collection[str]
    port: int | None = None


class NamedSubnet:
    """A Discovery in a plan's names.

    `chips` has every switch chip that was seen and `ports` every HCA port; `strangers` holds those among them that
    the plan does not know, as device names and as Ends. `guids` maps `node:nic` and switch names to GUIDs.
    XDR's `planes` are put together, so that a switch is one chip here and a cable one link.
    """

    def __init__(
        self,
        discovery: Discovery,
        switches: Iterable[str] = (),
        nics: Iterable[KnownNic] = (),
        guids: Mapping[str, int] | None = None,
    ) -> None:
        self.discovery = discovery
        self.guids = guids or {}
        self.planes = Planes(discovery, set(self.guids.values()))
        self.chips: dict[str, Chip] = {}
        self.ports: dict[End, Port] = {}
        self.strangers: set[str | End] = set()
        self.nameless_switches: set[str] = set()
        self._anonymous: set[str] = set()
        self._switches = {name.lower(): name for name in switches}
        self._switch_names = HostNames(self._switches.values())
        self._nics = {nic.end: nic for nic in nics}
        self._name_chips()
        self._name_ports()
        self._chip_names = {chip.guid: name for name, chip in self.chips.items()}
        self._port_names = {port.guid: end for end, port in self.ports.items()}
        self.links: dict[Cable, Link] = {
            Cable(self.end_of(link.a), self.end_of(link.b), rate_gbps(link)): link for link in self.planes.cables
        }
        self.link_at = {end: link for cable, link in self.links.items() for end in (cable.a, cable.b)}
        self._nic_names_seen = {end.port.lower() for end in self.ports}

    def end_of(self, port: Port) -> End:
        guid = self.planes.standing_for.get(port.guid, port.guid)
        return End(self._chip_names[guid], str(port.number)) if port.kind == SWITCH else self._port_names[guid]

    @property
    def sighting(self) -> Sighting:
        return Sighting(list(self.links), self.is_read, self.could_be)

    def is_read(self, end: End) -> bool:
        """Whether a cable here would have been seen: not on a switch that may be one of those without a name."""
        if end in self._nics:
            return False
        return end.device in self.chips or end.device in self.guids or not self.nameless_switches

    def could_be(self, seen: End, planned: End) -> bool:
        """Whether something that could not be named might be a planned port that was not found."""
        if seen.device in self.chips:
            unseen = planned.chassis.lower() in self._switches and planned.device not in self.chips
            alike = seen.device in self.strangers and seen.port == planned.port
            return unseen and alike and planned.device not in self.guids
        if seen not in self.strangers or planned not in self._nics or str(planned) in self.guids:
            return False
        if seen.device in self._anonymous:
            return True
        # The right host, but the plan and the capture have different words for its NICs.
        words = {alias.lower() for alias in self._nics[planned].aliases}
        same_words = words & self._nic_names_seen or seen.port.lower() in self._nic_words
        return seen.device == planned.device and not same_words

    def _name_chips(self) -> None:
        chips = self.planes.switches
        recorded = {guid: name for name, guid in self.guids.items() if name.partition("/")[0].lower() in self._switches}
        self.chips = {recorded[guid]: chip for guid, chip in chips.items() if guid in recorded}
        spelling = {name.lower(): name for name in recorded.values()}
        own = {guid: switch_name(chip.description) for guid, chip in chips.items() if guid not in recorded}
        claims = Counter(name.lower() for name in (*own.values(), *self.chips) if name)
        hosts = {port.description.partition(" ")[0] for port in self.discovery.endports.values()}
        for guid, name in own.items():
            if name is None or claims[name.lower()] > 1 or (name in hosts and name.lower() not in self._switches):
                name = f"{guid:#018x}"
            chassis, slash, chip = name.partition("/")
            known = self._switch_names.find(chassis)
            name = (known or chassis) + slash + chip.upper()
            name = spelling.get(name.lower(), name)
            if name in self.chips:
                name, known = f"{guid:#018x}", None
            self.chips[name] = chips[guid]
            if not known:
                self.strangers.add(name)
            if name == f"{guid:#018x}":
                self.nameless_switches.add(name)

    def _name_ports(self) -> None:
        seen = {guid: port for guid, port in self.planes.endports.items() if port.kind != AGGREGATION}
        recorded = {self.guids[str(end)]: end for end in self._nics if str(end) in self.guids}
        self.ports = {recorded[guid]: port for guid, port in seen.items() if guid in recorded}
        self._nic_words = {alias.lower() for nic in self._nics.values() for alias in nic.aliases}
        if len(self.ports) == len(seen):
            return
        hosts = HostNames(end.device for end in self._nics)
        by_host: dict[str, list[KnownNic]] = defaultdict(list)
        for nic in self._nics.values():
            by_host[nic.end.device].append(nic)
        claims: dict[End | None, list[Port]] = defaultdict(list)
        for guid, port in seen.items():
            if guid not in recorded:
                claims[_claim(port, hosts, by_host)].append(port)
        for end, claimants in claims.items():
            for port in claimants:
                sole = end is not None and len(claimants) == 1 and end not in self.ports
                name = end if end and sole else End(f"{port.guid:#018x}", str(port.number))
                self.ports[name] = port
                if not sole:
                    self._anonymous.add(name.device)
                if name not in self._nics:
                    self.strangers.add(name)


def own_nic_name(word: str, port: int) -> str:
    """A NIC's name where only its description is known: `mlx5_0`, or `mlx5_0-p2` for a card's second port."""
    return (word or "ib") + (f"-p{port}" if port > 1 else "")


def _claim(port: Port, hosts: HostNames, nics: Mapping[str, list[KnownNic]]) -> End | None:
    """The port that a description claims to be."""
    said = host_and_nic(port.description)
    if said is None:
        return None
    host = hosts.find(said[0]) or said[0]
    own = own_nic_name(said[1], port.number)
    matching = [
        nic.end
        for nic in nics.get(host, ())
        if (own if nic.port is None else said[1]).lower() in {alias.lower() for alias in nic.aliases}
        and nic.port in (None, port.number)
    ]
    return matching[0] if len(matching) == 1 else End(host, own)


def name_subnet(site: Site, fabric: Fabric, discovery: Discovery, live: Mapping[str, int] | None = None) -> NamedSubnet:
    """Name a subnet by intent. `live` holds the port GUIDs that hosts have just told, which outrank recorded ones."""
    told = set((live or {}).values())
    guids = {name: guid for name, guid in site.identities.items() if guid not in told} | dict(live or {})
    nics = [
        KnownNic(End(node.name, nic.name), words, nic.port)
        for node_type in site.node_types.values()
        for nic in node_type.nics.values()
        if nic.fabric == fabric.name and (words := aliases(nic))
        for node in site.nodes.values()
        if node.type.name == node_type.name
    ]
    return NamedSubnet(discovery, fabric.switches, nics, guids)
