"""How a switch routes, in terms that no vendor owns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from fabricops.hosts.ip.parse import Prefix, parse_prefix

DEFAULT_VRF = "default"
ECMP, DYNAMIC, ADAPTIVE = "ecmp", "dynamic", "adaptive"
ESTABLISHED = "established"
ANY_NUMBER = 1024
"""The limit on paths where a configuration sets none."""
TUNNEL = "tunnel"
"""Stands for the next hops of a route that leaves in VXLAN."""


class Interface(NamedTuple):
    """An interface that routes. Its `addresses` include those that it shares with other switches as a gateway."""

    name: str
    addresses: tuple[Prefix, ...] = ()
    vrf: str = DEFAULT_VRF
    vlan: int | None = None

    def faces(self, address: Prefix) -> bool:
        return any(own.length < own.bits and own.covers(address) for own in self.addresses)


class Peer(NamedTuple):
    """A BGP neighbour. `name` is an address, a range of addresses, or the interface of an unnumbered one.

    `remote_as` is None where any will do. `paths` is the most that BGP installs, and `across_as` says whether they
    may lead to different AS numbers. `tolerates_loops` is set by whatever lets two leaves share one AS number.
    """

    name: str
    remote_as: int | None = None
    local_as: int | None = None
    shut: bool = False
    vrf: str = DEFAULT_VRF
    paths: int = ANY_NUMBER
    across_as: bool = True
    tolerates_loops: bool = False

    @property
    def address(self) -> Prefix | None:
        return parse_prefix(self.name) if is_address(self.name) else None


class Balancing(NamedTuple):
    """What a switch does beyond hashing: DYNAMIC or ADAPTIVE, on all ports or only on `ports`."""

    mode: str
    ports: Collection[str] | None = None


@dataclass(frozen=True)
class Setup:
    """What a configuration says of routing.

    `bundles` has the link aggregate of each member, and `vlans` the VLANs of each bridged port or aggregate. `doubt`
    says why there may be BGP that the configuration does not show. Without `installs_all`, only one of a route's next
    hops reaches the forwarding table.
    """

    interfaces: Mapping[str, Interface] = field(default_factory=dict)
    peers: Sequence[Peer] = ()
    bundles: Mapping[str, str] = field(default_factory=dict)
    vlans: Mapping[str, Collection[int]] = field(default_factory=dict)
    balancing: Balancing | None = None
    installs_all: bool = True
    doubt: str | None = None

    def above(self, port: str) -> list[Interface]:
        """The interfaces that route for a port: its own or its aggregate's, and those of its VLANs."""
        name = self.bundles.get(port, port)
        vlans = self.vlans.get(name, ())
        return [*self._units.get(name, ()), *(each for each in self._of_vlans if each.vlan in vlans)]

    def peers_on(self, port: str) -> list[Peer]:
        """Those on the port's own link."""
        above = self.above(port)
        own = [address for interface in above for address in interface.addresses]
        names = {self.bundles.get(port, port), *(_base(interface.name) for interface in above)}
        found = [peer for peer, address in self._peers if address is None and _base(peer.name) in names]
        for peer, address in self._peers if own else ():
            if address and any(
                address.covers(each)
                if address.length < address.bits
                else each.length < each.bits and each.covers(address)
                for each in own
            ):
                found.append(peer)
        return found

    def ports_of(self, hop: str) -> list[str]:
        """The ports by which a next hop or a neighbour is reached. It is an interface, or an address on one."""
        if is_address(hop):
            address = parse_prefix(hop)
            hop = next((each.name for each in self.interfaces.values() if each.faces(address)), "")
        vlan = self.interfaces[hop].vlan if hop in self.interfaces else None
        names = [_base(hop)] if vlan is None else [name for name, vlans in self.vlans.items() if vlan in vlans]
        return [port for name in names if name for port in self._members.get(name, [name])]

    @property
    def load_balancing(self) -> str | None:
        """None where it shows neither BGP with several paths nor anything more."""
        if self.balancing:
            return self.balancing.mode
        return ECMP if self.installs_all and any(peer.paths > 1 for peer in self.peers) else None

    @cached_property
    def _peers(self) -> list[tuple[Peer, Prefix | None]]:
        return [(peer, peer.address) for peer in self.peers]

    @cached_property
    def _units(self) -> dict[str, list[Interface]]:
        units = defaultdict(list)
        for interface in self.interfaces.values():
            if interface.vlan is None:
                units[_base(interface.name)].append(interface)
        return units

    @cached_property
    def _of_vlans(self) -> list[Interface]:
        return [each for each in self.interfaces.values() if each.vlan is not None]

    @cached_property
    def _members(self) -> dict[str, list[str]]:
        members = defaultdict(list)
        for port, bundle in self.bundles.items():
            members[bundle].append(port)
        return members


class Route(NamedTuple):
    """An entry of a forwarding table. A hop is an interface, an address or TUNNEL. One that drops has none."""

    to: str
    hops: tuple[str, ...]


def is_address(name: str) -> bool:
    return name[:1].isdigit() or (":" in name and "-" not in name)


def as_number(text: object) -> int | None:
    """`65001` or `1.10`; None for a word such as `external`."""
    high, dot, low = str(text).partition(".")
    if not high.isdecimal():
        return None
    return int(high) * 65536 + int(low) if dot else int(high)


def _base(name: str) -> str:
    return name.partition(".")[0]
