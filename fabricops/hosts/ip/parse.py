"""Addresses, and parsers of `ip -json address` and of a port's GID table."""

from __future__ import annotations

from _socket import AF_INET, AF_INET6, inet_ntop, inet_pton  # `socket` would cost the on-node checker 2 ms
from functools import lru_cache
from typing import NamedTuple

from fabricops.hosts.json_output import entries_of, named
from fabricops.model.evidence import Unreadable

ROCE_V2 = "RoCE v2"
_GID_TYPES = ("IB/RoCE v1", ROCE_V2)
_LINK_LOCAL = {32: (0xA9FE, 16), 128: (0xFE80 >> 6, 118)}


class Prefix(NamedTuple):
    """An address of `bits` 32 or 128, with its prefix length. `ipaddress` is too slow for thousands of hosts."""

    value: int
    length: int
    bits: int

    def covers(self, other: Prefix) -> bool:
        value, length, bits = self
        return not (value ^ other[0]) >> bits - length and bits == other[2]

    @property
    def network(self) -> Prefix:
        spare = self.bits - self.length
        return self._replace(value=self.value >> spare << spare)

    @property
    def link_local(self) -> bool:
        start, shift = _LINK_LOCAL[self.bits]
        return self.value >> shift == start

    @property
    def address(self) -> str:
        return inet_ntop(AF_INET if self.bits == 32 else AF_INET6, self.value.to_bytes(self.bits // 8, "big"))

    def __str__(self) -> str:
        return f"{self.address}/{self.length}"


@lru_cache(maxsize=4096)
def parse_prefix(text: str) -> Prefix:
    """`198.18.0.1/24`, or an address alone."""
    address, slash, length = text.partition("/")
    try:
        packed = inet_pton(AF_INET6 if ":" in address else AF_INET, address)
        bits = len(packed) * 8
        prefix = Prefix(int.from_bytes(packed, "big"), int(length) if slash else bits, bits)
    except (OSError, ValueError):
        raise Unreadable(f"{text[:60]!r} is not an IP address") from None
    if not 0 <= prefix.length <= bits:
        raise Unreadable(f"{text[:60]!r} has no valid prefix length")
    return prefix


class Interface(NamedTuple):
    """`lower` is what a VLAN or an IPoIB child sits on, and `table` that of a VRF."""

    name: str
    running: bool
    addresses: list[Prefix]
    clashing: list[Prefix]
    kind: str | None
    lower: str | None
    master: str | None
    table: str | None


def parse_interfaces(text: str) -> dict[str, Interface]:
    """In the kernel's order."""
    found = {}
    with entries_of(text, "ip address") as entries:
        for entry in entries:
            own = [(parse_prefix(f"{each['local']}/{each['prefixlen']}"), each) for each in entry["addr_info"]]
            info = entry.get("linkinfo", {})
            kind = info.get("info_kind")
            found[entry["ifname"]] = Interface(
                named(entry["ifname"]),
                named(entry["operstate"]) in ("UP", "UNKNOWN"),
                [address for address, _ in own],
                [address for address, each in own if each.get("dadfailed")],
                kind and named(kind),
                named(entry["link"]) if entry.get("link") and kind != "veth" else None,
                named(entry["master"]) if "master" in entry else None,
                str(info["info_data"]["table"]) if kind == "vrf" else None,
            )
        if "lo" not in found:
            raise LookupError("lo")
    return found


def stacked_on(interfaces: dict[str, Interface], name: str) -> list[Interface]:
    """An interface, and the bonds, bridges and VLANs above it."""
    stack = [interfaces[name]]
    for each in stack:
        for other in interfaces.values():
            above = other.lower == each.name or (other.name == each.master and other.kind != "vrf")
            if above and other not in stack:
                stack.append(other)
    return stack


class Gid(NamedTuple):
    """An IPv4 address is `address` itself, not its mapped form."""

    address: Prefix
    type: str
    interface: str

    def __str__(self) -> str:
        return f"{self.type} {self.address.address}"


def parse_gids(slots: list[list[str] | None]) -> dict[int, Gid]:
    """The slots in use, by index."""
    gids = {}
    for index, slot in enumerate(slots):
        if slot is not None:
            text, kind, interface = slot
            if len(text) != 39 or kind not in _GID_TYPES:
                raise Unreadable(f"{text[:45]!r} of type {kind[:20]!r} is not a GID")
            address = parse_prefix(text)
            mapped = address.value >> 32 == 0xFFFF
            gids[index] = Gid(Prefix(address.value & 0xFFFFFFFF, 32, 32) if mapped else address, kind, interface)
    return gids
