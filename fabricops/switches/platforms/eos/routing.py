"""How EOS routes: its configuration, its sessions and its routes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from fabricops.model.change import Impact
from fabricops.switches.platform import Tree
from fabricops.switches.platforms.eos.routing_lines import CLUSTER_LINE, DYNAMIC_LINE
from fabricops.switches.readers import json_in
from fabricops.switches.routing.lines import interfaces_in, neighbours_in, port_list
from fabricops.switches.routing.state import DYNAMIC, TUNNEL, Balancing, Peer, Route, Setup, as_number
from fabricops.switches.routing.support import Ask, RoutingSupport
from fabricops.switches.trees import at

_BUNDLE = "Port-Channel"


def setup(tree: Tree) -> Setup:
    lines, peers = at(tree, "routing"), []
    for head, body in lines.items():
        if head.startswith("router bgp "):
            like = Peer("", local_as=as_number(head.split()[-1]), paths=1)
            peers += neighbours_in(body, like)
            shared: Tree = {line: {} for line in body if _is_shared(line)}
            for line in (line for line in body if line.startswith("vrf ")):
                peers += neighbours_in({**body[line], **shared}, like._replace(vrf=line.split()[1]))
    balancing = Balancing(DYNAMIC) if at(tree, "balancing") or CLUSTER_LINE in lines else None
    return dataclasses.replace(interfaces_in(lines, _BUNDLE), peers=peers, balancing=balancing)


def _is_shared(line: str) -> bool:
    """What the VRFs take from the top of `router bgp`: its peer groups, and its limit on paths."""
    words = line.split()
    is_group = words[0] == "neighbor" and words[1] != "interface" and not words[1][0].isdigit() and ":" not in words[1]
    return is_group or words[0] == "maximum-paths"


def sessions(ask: Ask) -> dict[str, str]:
    found = {}
    for vrf in json_in(ask("show ip bgp summary vrf all | json"))["vrfs"].values():
        for name, peer in vrf["peers"].items():
            interface = name.partition("%")[2]
            found[port_list(interface, _BUNDLE)[0] if interface else name] = peer["peerState"]
    return found


def routes(ask: Ask, vrf: str, prefix: str) -> Iterator[Route]:
    for which in (f"{prefix} longer-prefixes", prefix, "0.0.0.0/0"):
        table = json_in(ask(f"show ip route vrf {vrf} {which} | json"))["vrfs"][vrf]
        for to, route in table["routes"].items():
            if route.get("hardwareProgrammed", True):
                vias = route["vias"] if route["routeAction"] == "forward" else ()
                yield Route(to, tuple(TUNNEL if "vtepAddr" in via else via["interface"] for via in vias))


def balance(tree: Tree, mode: str, ports: Sequence[str]) -> None:
    tree["balancing"] = (at(tree, "balancing") or {DYNAMIC_LINE: {}}) if mode == DYNAMIC else {}


SUPPORT = RoutingSupport(setup, sessions, routes, balance, (DYNAMIC,), lambda tree: (Impact.BRIEF, "flows are moved"))
