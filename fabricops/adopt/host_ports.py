"""The RDMA ports in a snapshot, whatever intent it was read for."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from fabricops.adopt.survey import commonest, stem
from fabricops.hosts.firmware.parse import parse_version
from fabricops.hosts.nics.locate import PCI_DEVICES, RDMA_DEVICES, Location, locate
from fabricops.hosts.nics.ports import interface_gbps, parse_rate, parse_state, port_guid
from fabricops.hosts.vendors.table import board_of, is_iwarp, vendor_of
from fabricops.infiniband.subnet.naming import host_and_nic, own_nic_name
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.sections.cabling import End
from fabricops.model.sections.nodes import Nic
from fabricops.model.snapshot import Snapshot
from fabricops.topology.names import legal_name

T = TypeVar("T")
_PORT = re.compile(rf"{RDMA_DEVICES}/([^/]+)/ports/(\d+)/link_layer")
_FUNCTION = re.compile(rf"{PCI_DEVICES}/([^/]+)/(?:infiniband|net)")

Slot = tuple[str, int]


class HostPort(NamedTuple):
    """`rate_gbps` is None without a link. `slot` is the same on all hosts of a kind: PCI address, else device name.

    `kind` is that of the fabrics that it can join, or `iwarp`.
    """

    at: Location
    slot: Slot
    kind: str
    rate_gbps: float | None

    @property
    def ethernet(self) -> bool:
        return self.kind == "roce"

    def nic(self, name: str, fabric: str) -> Nic:
        if self.slot[0] == self.at.device:
            return Nic(name, fabric, device=self.at.device, port=self.at.port)
        return Nic(name, fabric, pci=self.slot[0], port=self.at.port)

    @property
    def guid(self) -> int | None:
        return None if self.kind != "infiniband" else known(lambda: port_guid(self.at.evidence, self.at.port_folder))

    @property
    def word(self) -> str | None:
        """What its node description calls it."""
        said = host_and_nic(self.text("node_desc") or "")
        return said[1] if said else None

    @property
    def bond(self) -> str | None:
        return known(lambda: self.at.bond)

    @property
    def board(self) -> tuple[str, str] | None:
        """Its kind of board, and a firmware version that intent can name. EFA's is the cloud's, and always reads 0."""
        name, version = known(lambda: board_of(self.at)), self.text("fw_ver") or ""
        return (name, version) if name and self.kind != "efa" and known(lambda: parse_version(version)) else None

    def text(self, name: str) -> str | None:
        return known(lambda: self.at.evidence.text(f"{self.at.folder}/{name}").strip())


def known(read: Callable[[], T]) -> T | None:
    """A value, or None where the evidence does not have it."""
    with suppress(Unreadable, Inapplicable):
        return read()
    return None


def host_ports(snapshot: Snapshot, kinds: Collection[str] = ("infiniband", "roce")) -> dict[End, HostPort]:
    """Each port under the name that its device has on most hosts of its kind, since a lost card renumbers the rest."""
    found = {
        host: {port.slot: port for port in _ports(snapshot.evidence(host)) if port.kind in kinds}
        for host in snapshot.devices
    }
    groups: dict[tuple[str, frozenset[Slot]], list[str]] = defaultdict(list)
    for host, own in found.items():
        groups[stem(host), frozenset(own)].append(host)
    names = {
        key: {slot: commonest(found[host][slot].at.device for host in hosts) for slot in key[1]}
        for key, hosts in groups.items()
    }
    ports: dict[End, HostPort] = {}
    for key, hosts in groups.items():
        fuller = [other for other in groups if other[0] == key[0] and other[1] >= key[1]]
        usual = names[max(fuller, key=lambda other: (len(groups[other]), len(other[1])))]
        uses = Counter((device, slot[1]) for slot, device in usual.items())
        for slot in sorted(key[1]):
            name = own_nic_name(usual[slot], slot[1])
            name += f"-{slot[0][-7:]}" if uses[usual[slot], slot[1]] > 1 else ""
            ports |= {End(host, legal_name(name)): found[host][slot] for host in hosts}
    return ports


def _ports(evidence: Evidence) -> Iterator[HostPort]:
    files, listings = (evidence.record.get(section, ()) for section in ("files", "listings"))
    numbered = sorted((match[1], int(match[2])) for path in files if (match := _PORT.fullmatch(path)))
    functions = defaultdict(list)
    for pci in sorted({match[1] for path in listings if (match := _FUNCTION.fullmatch(path))}):
        with suppress(Unreadable, Inapplicable):
            if at := locate(evidence, {"pci": pci, "port": 1}):
                functions[at.device].append(pci)
    for device, number in numbered:
        addresses: list[str | None] = [*functions[device]] or [None]
        for address in addresses:
            with suppress(Unreadable, Inapplicable):
                at = Location(evidence, device, number, address)
                yield from [_port(at)] if known(partial(getattr, at, "is_cable")) is not False else []


def _port(at: Location) -> HostPort:
    text = at.evidence.text
    up = parse_state(text(f"{at.port_folder}/state")) != "DOWN"
    rate = parse_rate(text(f"{at.port_folder}/rate")).gbps if up else None
    ethernet = text(f"{at.port_folder}/link_layer").strip() == "Ethernet"
    if ethernet and up:
        rate = known(lambda: interface_gbps(at)) or rate
    kind = vendor_of(at).fabric or ("iwarp" if is_iwarp(at) else "roce" if ethernet else "infiniband")
    pci = known(lambda: at.pci or "")
    return HostPort(at, (pci or at.device, at.port), kind, rate)
