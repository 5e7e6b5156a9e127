"""A fabric's `routing` and `addresses`."""

from __future__ import annotations

import ipaddress
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from fabricops.hosts.ip.parse import Prefix, parse_prefix
from fabricops.intent.address_plan import expand_addresses
from fabricops.intent.source import KeyPath, Source
from fabricops.model.hostlist import compress
from fabricops.model.sections.cabling import End
from fabricops.model.sections.nodes import Node
from fabricops.model.sections.routing import Address, Routing
from fabricops.model.site import Fabric, Site

_Mistake = tuple[End, str, str]


def build_routing(source: Source, name: str, nodes: Mapping[str, Node]) -> dict[str, Any]:
    """Those fields of the Fabric. An absent node keeps its addresses from others, and gets none."""
    data, planned = source.data["fabrics"][name], expand_addresses(source, name, nodes)
    addresses = {end: address for end, (address, _) in planned.items()}
    told: set[tuple[KeyPath, str]] = set()
    for end, message, fix in (*_of_each(addresses, nodes), *_among(addresses, nodes)):
        # A pattern makes one mistake for many NICs.
        if (planned[end][1], fix) not in told:
            told.add((planned[end][1], fix))
            source.error(planned[end][1], f"gives {end} {addresses[end].address}, {message}", fix)
    return {
        "routing": Routing(**data["routing"]) if "routing" in data else None,
        "addresses": {end: address for end, address in addresses.items() if end.device not in source.absent},
    }


def _is_usable(address: Prefix) -> bool:
    size = 1 << address.bits - address.length
    return size <= 2 or 0 < address.value % size < size - (address.bits == 32)


def _of_each(addresses: Mapping[End, Address], nodes: Mapping[str, Node]) -> Iterator[_Mistake]:
    for end, planned in addresses.items():
        kind, own = nodes[end.device].type, parse_prefix(planned.address)
        nic, plain = kind.nics[end.port], ipaddress.ip_address(own.address)
        if not _is_usable(own) or plain.is_multicast or plain.is_loopback or plain.is_unspecified or own.link_local:
            yield end, "which no host can have", "choose another `first` or `step`, or a shorter prefix"
        if planned.gateway:
            gateway = parse_prefix(planned.gateway)
            if (
                not own.covers(gateway)
                or gateway.value == own.value
                or not _is_usable(own._replace(value=gateway.value))
            ):
                yield end, f"from which it cannot reach the gateway {planned.gateway}", "use a gateway in its network"
        if nic.subnet and (subnet := _subnet(nic.subnet)):
            length = nic.prefix_length or subnet.length
            if not subnet.covers(own) or own.length != length:
                fix = f"give the NIC `prefix_length: {own.length}`" if subnet.covers(own) else "correct one of the two"
                yield end, f"which is no /{length} in its `subnet` {nic.subnet}", fix
        if planned.managed and any(end.port in members for members in kind.bonds.values()):
            yield end, "but it is in a bond", "bonds are not configured: give the rule `managed: false`"


def _subnet(text: str) -> Prefix | None:
    """A wrong one is reported with its NIC."""
    try:
        return parse_prefix(str(ipaddress.ip_network(text)))
    except ValueError:
        return None


def _among(addresses: Mapping[End, Address], nodes: Mapping[str, Node]) -> Iterator[_Mistake]:
    """Two VRFs may use the same addresses."""
    holders: dict[tuple[str, int], End] = {}
    networks: dict[tuple[str, Prefix], End] = {}
    rails: dict[int | str, dict[Prefix, End]] = defaultdict(dict)
    nics = {end: nodes[end.device].type.nics[end.port] for end in addresses}
    for end, nic in nics.items():
        own = parse_prefix(addresses[end].address)
        if (other := holders.setdefault((nic.vrf or "", own.value), end)) != end:
            yield end, f"which {other} has too", "give each NIC an address of its own"
        networks.setdefault((nic.vrf or "", own.network), end)
        rails[nic.name if nic.rail is None else nic.rail].setdefault(own.network, end)
    for end, nic in nics.items():
        gateway, rail = addresses[end].gateway, rails[nic.name if nic.rail is None else nic.rail]
        if gateway and (owner := holders.get((nic.vrf or "", parse_prefix(gateway).value), end)) != end:
            yield end, f"whose gateway {gateway} is the address of {owner}", "leave the gateway's address free"
        if not gateway and nic.rail is not None and len(rail) > 1:
            own = parse_prefix(addresses[end].address).network
            far = next(other for network, other in rail.items() if network != own)
            yield end, f"and no gateway, so it cannot reach {far} on its rail", "add `gateway`"
    widest: tuple[str, Prefix] | None = None
    for key in sorted(networks, key=lambda key: (key[0], key[1].bits, key[1].value, key[1].length)):
        if widest and widest[0] == key[0] and widest[1].covers(key[1]):
            yield networks[key], f"whose network overlaps {widest[1]} of {networks[widest]}", "keep the networks apart"
        else:
            widest = key


def rules(site: Site, source: Source) -> None:
    for fabric in site.fabrics.values():
        if fabric.routing and fabric.cables and (unplaced := _without_subnet(site, fabric)):
            message = f"cannot be followed to {compress(unplaced)}, since nothing says which routes to ask for"
            source.warn(("fabrics", fabric.name, "routing"), message, "give those NICs a `subnet`, or add `addresses`")


def _without_subnet(site: Site, fabric: Fabric) -> set[str]:
    nics = ((end, site.nic(end)) for end in site.nics_on(fabric.name) if end not in fabric.addresses)
    return {end.port for end, nic in nics if nic and not nic.subnet}
