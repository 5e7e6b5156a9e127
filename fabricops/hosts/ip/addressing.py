"""The address, the GIDs and the routing of each NIC."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from typing import NamedTuple

from fabricops.hosts.ip import reads as read
from fabricops.hosts.ip.parse import Gid, Interface, Prefix, parse_gids, parse_interfaces, parse_prefix, stacked_on
from fabricops.hosts.ip.routing import Route, Rule, Sender, parse_routes, parse_rules
from fabricops.hosts.nics.targets import NicTarget, each_nic
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts, NodeTarget


class Addressed(NamedTuple):
    """The address that RDMA uses on a NIC, and the interface that has it: its own, or a bond or VLAN above it."""

    nic: NicTarget
    address: Prefix
    interface: Interface


def interfaces_of(facts: Facts, host: NodeTarget) -> dict[str, Interface]:
    return parse_interfaces(host.evidence.stdout(read.INTERFACES))


def needs_address(target: NicTarget) -> bool:
    nic = target.nic
    return nic.subnet is not None or (target.fabric.kind == "roce" and nic.rail is not None and not nic.address_in_pods)


def addresses_of(facts: Facts, target: NicTarget) -> list[Addressed]:
    """All but link-local ones; first those in the NIC's subnet, or without one those of IPv4."""
    interfaces, name = facts.memo(interfaces_of, target.host), target.at.netdev
    if name is None:
        return []
    if name not in interfaces:
        raise Unreadable(f"`ip address` does not list {name}")
    stack = stacked_on(interfaces, name)
    found = [Addressed(target, each, upper) for upper in stack for each in upper.addresses if not each.link_local]
    return sorted(found, key=lambda each: (not is_in_subnet(each), each.address.bits)) if found[1:] else found


def is_in_subnet(addressed: Addressed) -> bool:
    subnet = addressed.nic.nic.subnet
    return subnet is None or parse_prefix(subnet).covers(addressed.address)


def addressed_nics(facts: Facts) -> dict[NicTarget, Addressed]:
    """The NICs that have the address that they should. For the others, `address.subnet` has the finding."""
    found = {}
    for target in filter(needs_address, facts.memo(each_nic)):
        with contextlib.suppress(Unreadable, Inapplicable):
            own = facts.memo(addresses_of, target)
            if own and is_in_subnet(own[0]):
                found[target] = own[0]
    return found


def gids_of(target: NicTarget) -> dict[int, Gid]:
    return parse_gids(target.evidence.note(f"{target.at.port_folder}/gids"))


def _routing(facts: Facts, host: NodeTarget, version: int) -> tuple[list[Rule], dict[str, list[Route]]]:
    rules = parse_rules(host.evidence.stdout(read.rules_command(version)), version)
    return rules, parse_routes(host.evidence.stdout(read.routes_command(version)), version)


def sender_of(facts: Facts, target: NicTarget) -> Sender:
    _, address, interface = facts.memo(addressed_nics)[target]
    if (address.bits == 128) != (read.ip_version(target.nic.subnet) == 6):
        raise Inapplicable("IPv6 routes are read only where the NIC's `subnet` is one of IPv6")
    return sender_for(facts, target.host, address, interface)


def sender_for(facts: Facts, host: NodeTarget, address: Prefix, interface: Interface) -> Sender:
    master = facts.memo(interfaces_of, host).get(interface.master or "")
    vrf_table = master.table if master else None
    rules, tables = facts.memo(_routing, host, 6 if address.bits == 128 else 4)
    if (
        vrf_table is not None
        and vrf_table not in tables
        and any(name[0].isalpha() for name in tables.keys() - {"main"})
    ):
        raise Inapplicable("`ip route` gives a name in place of the number of its VRF's table")
    return Sender(rules, tables, address, interface.name, vrf_table)


def _rail_mates(facts: Facts) -> dict[tuple[str, int | None, int], list[Addressed]]:
    """The first and the last NIC of each rail and plane, which are likely to be on different leaves."""
    mates: dict[tuple[str, int | None, int], list[Addressed]] = defaultdict(list)
    for target, addressed in facts.memo(addressed_nics).items():
        mates[target.nic.fabric, target.nic.rail, target.nic.plane][1:] = [addressed]
    return mates


def peers_of(facts: Facts, target: NicTarget) -> list[Prefix]:
    """Addresses on a NIC's rail: those of other nodes, or else the neighbour of its own."""
    own = facts.memo(addressed_nics)[target].address
    mates = facts.memo(_rail_mates)[target.nic.fabric, target.nic.rail, target.nic.plane]
    peers = [each.address for each in mates if each.address.value != own.value and each.address.bits == own.bits]
    return peers or ([own._replace(value=own.value ^ 1)] if own.length < own.bits else [])


def gateway_of(facts: Facts, target: NicTarget) -> str | None:
    """By which a NIC reaches others of its fabric outside its own network: those of its rail, or else of another."""
    sender, address = facts.memo(sender_of, target), facts.memo(addressed_nics)[target].address
    rails = facts.memo(_rail_mates)
    others = (each.address for (fabric, *_), mates in rails.items() if fabric == target.nic.fabric for each in mates)
    for peers in (facts.memo(peers_of, target), others):
        for peer in peers:
            route = sender.route(peer, bound=True) if peer.bits == address.bits and not address.covers(peer) else None
            if route:
                return dict(route.hops).get(facts.memo(addressed_nics)[target].interface.name)
    return None
