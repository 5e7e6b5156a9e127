"""How Junos routes: its configuration, its sessions and its routes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from fabricops.hosts.ip.parse import Prefix, parse_prefix
from fabricops.model.change import Impact
from fabricops.switches.platform import Tree
from fabricops.switches.platforms.junos.routing_lines import DLB
from fabricops.switches.readers import json_in, numbers
from fabricops.switches.routing.lines import first
from fabricops.switches.routing.state import (
    ANY_NUMBER,
    DEFAULT_VRF,
    DYNAMIC,
    TUNNEL,
    Balancing,
    Interface,
    Peer,
    Route,
    Setup,
    as_number,
)
from fabricops.switches.routing.support import Ask, RoutingSupport
from fabricops.switches.trees import at

_IN_INSTANCE = r"(?:routing-instances (\S+) )?"
_GROUPS = "BGP may come from a group: save the configuration with `| display inheritance`"


def setup(tree: Tree) -> Setup:
    lines = list(at(tree, "routing"))
    ids = {name: int(number) for _, name, number in _each(lines, rf"{_IN_INSTANCE}vlans (\S+) vlan-id (\d+)")}
    vlans: dict[str, set[int]] = defaultdict(set)
    for port, members in _each(lines, r"interfaces (\S+) .* vlan members (.+)"):
        for name in _items(members):
            vlans[port] |= {ids[name]} if name in ids else set(numbers(name)) if name[0].isdigit() else {*ids.values()}
    ports = at(tree, "interfaces").items()
    exported = {
        name for (names,) in _each(lines, "routing-options forwarding-table export (.+)") for name in _items(names)
    }
    spreading = {name for (name,) in _each(lines, r"policy-options policy-statement (\S+) .*load-balance")}
    grouped = any(line.startswith("groups ") for line in lines)
    return Setup(
        interfaces=_interfaces(lines, ids),
        peers=list(_peers(lines)),
        bundles={port: value for port, slots in ports for slot, value in slots.items() if slot.endswith("802.3ad")},
        vlans=vlans,
        balancing=Balancing(DYNAMIC)
        if first(at(tree, "balancing"), rf"{DLB} (?:flowlet|per-packet|assigned).*")
        else None,
        installs_all=grouped or bool(exported & spreading),
        doubt=_GROUPS if grouped else None,
    )


def _each(lines: Sequence[str], pattern: str) -> list[tuple[Any, ...]]:
    return [found.groups() for found in map(re.compile(pattern).fullmatch, lines) if found]


def _items(text: str) -> list[str]:
    return text.strip("[]").split()


def _interfaces(lines: Sequence[str], vlan_ids: dict[str, int]) -> dict[str, Interface]:
    addresses: dict[str, list[Prefix]] = defaultdict(list)
    pattern = r"interfaces (\S+) unit (\d+) (?:family inet6? |virtual-gateway-)address (\S+)(?: .* (\S+))?"
    for port, unit, *own in _each(lines, pattern):
        addresses[f"{port}.{unit}"] += map(parse_prefix, filter(None, own))
    vrfs = {name: vrf for vrf, name in _each(lines, r"routing-instances (\S+) interface (\S+)")}
    vlans = {irb: vlan_ids.get(name) for _, name, irb in _each(lines, rf"{_IN_INSTANCE}vlans (\S+) l3-interface (\S+)")}
    return {
        name: Interface(name, tuple(own), vrfs.get(name, DEFAULT_VRF), vlans.get(name))
        for name, own in addresses.items()
    }


def _peers(lines: Sequence[str]) -> Iterator[Peer]:
    """An option of a neighbour overrides its group's, which overrides the protocol's."""
    options: dict[tuple[str | None, ...], list[str]] = defaultdict(list)
    for vrf, group, name, option in _each(
        lines, rf"{_IN_INSTANCE}protocols bgp(?: group (\S+))?(?: neighbor (\S+))? ?(.*)"
    ):
        options[vrf, group, name].append(option)
        if found := re.fullmatch("allow (.+)|dynamic-neighbor .* interface (.+)", option):
            for each in _items(found[1] or found[2]):
                options.setdefault((vrf, group, "0.0.0.0/0" if each == "all" else each), [])
    systems = dict(_each(lines, rf"{_IN_INSTANCE}routing-options autonomous-system ([\d.]+).*"))
    loops = first(lines, ".*autonomous-system .*loops")
    for (vrf, group, name), own in options.items():
        if name:
            said = [*own, *options.get((vrf, group, None), ()), *options.get((vrf, None, None), ())]
            several = first(said, "multipath.*") not in (None, "multipath disable")
            yield Peer(
                name,
                remote_as=as_number(first(said, r"peer-as (\S+)")),
                local_as=as_number(first(said, r"local-as ([\d.]+)") or systems.get(vrf) or systems.get(None)),
                shut=bool(first(said, "disable|shutdown")),
                vrf=vrf or DEFAULT_VRF,
                paths=int(first(lines, r"chassis maximum-ecmp (\d+)") or ANY_NUMBER) if several else 1,
                across_as="multipath multiple-as" in said,
                tolerates_loops=bool(loops or first(said, "as-override|.* loops")),
            )


def _data(node: Any, key: str) -> str:
    return str(node.get(key, [{}])[0].get("data", ""))


def sessions(ask: Ask) -> dict[str, str]:
    peers = json_in(ask("show bgp summary | display json | no-more"))["bgp-information"][0].get("bgp-peer", [])
    return {peer["peer-address"][0]["data"].rpartition("%")[2]: peer["peer-state"][0]["data"] for peer in peers}


def routes(ask: Ask, vrf: str, prefix: str) -> Iterator[Route]:
    """The next hop that Junos has selected comes first: without a policy that balances, it alone forwards."""
    name = "inet.0" if vrf == DEFAULT_VRF else f"{vrf}.inet.0"
    for which in (f"{prefix} active-path", f"{prefix} best"):
        document = json_in(ask(f"show route table {name} {which} | display json | no-more"))
        tables = (each for each in document["route-information"][0].get("route-table", []))
        for route in (route for table in tables if _data(table, "table-name") == name for route in table.get("rt", [])):
            for entry in (entry for entry in route["rt-entry"] if _data(entry, "active-tag") in ("*", "#")):
                hops = sorted(entry.get("nh", []), key=lambda hop: "selected-next-hop" not in hop)
                names = [_data(hop, "via") for hop in hops if "via" in hop]
                is_overlay = names and _data(entry, "protocol-name") == "EVPN"
                yield Route(_data(route, "rt-destination"), (TUNNEL,) if is_overlay else tuple(names))


def balance(tree: Tree, mode: str, ports: Sequence[str]) -> None:
    wanted = (f"{DLB} flowlet", f"{DLB} ether-type ipv4", f"{DLB} ether-type ipv6")
    tree["balancing"] = at(tree, "balancing") | dict.fromkeys(wanted, "") if mode == DYNAMIC else {}


SUPPORT = RoutingSupport(setup, sessions, routes, balance, (DYNAMIC,), lambda tree: (Impact.BRIEF, "flows are moved"))
