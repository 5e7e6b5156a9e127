"""How Cumulus Linux routes: NVUE's configuration, FRR's sessions and the kernel's routes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from fabricops.hosts.ip.parse import parse_prefix
from fabricops.model.change import Impact
from fabricops.switches.platform import Refusal, Tree
from fabricops.switches.platforms.cumulus.routing_lines import SWITCH
from fabricops.switches.platforms.cumulus.syntax import port_names, release_of
from fabricops.switches.readers import json_in, numbers
from fabricops.switches.routing import frr
from fabricops.switches.routing.lines import first
from fabricops.switches.routing.state import (
    ADAPTIVE,
    ANY_NUMBER,
    DEFAULT_VRF,
    Balancing,
    Interface,
    Peer,
    Setup,
    as_number,
)
from fabricops.switches.routing.support import Ask, RoutingSupport
from fabricops.switches.trees import at

_OFF = "enable off|state disabled"
_EVERY_VLAN = range(1, 4095)
# The manual of this release says that switchd is reloaded. What earlier ones do is not known here.
_RELOADS_SINCE = (5, 14)


def setup(tree: Tree) -> Setup:
    said: dict[str, list[str]] = defaultdict(list)
    for line in at(tree, "routing"):
        if found := re.fullmatch(r"interface (\S+) (.+)", line):
            for name in _names(found[1]):
                said[name].append(found[2])
    interfaces, vlans = {}, dict[str, Sequence[int]]()
    for name, own in said.items():
        if first(own, "bridge .*"):
            listed = [line.split()[-1] for line in own if re.search(r" (access|untagged|vlan) [\d,-]+$", line)]
            vlans[name] = numbers(",".join(listed)) or _EVERY_VLAN
        else:
            addresses = tuple(parse_prefix(line.split()[-1]) for line in own if " address " in line)
            vlan = first(own, r"vlan (\d+)") or name[4:] if re.fullmatch(r"vlan\d+", name) else None
            vrf = first(own, r"(?:ip )?vrf (\S+)") or DEFAULT_VRF
            interfaces[name] = Interface(name, addresses, vrf, int(vlan) if vlan else None)
    bundles = {port: name for name, body in at(tree, "interface").items() for port in at(body, "bond", "member")}
    adaptive = at(tree, "balancing")
    balancing = Balancing(ADAPTIVE, adaptive.keys() - {SWITCH}) if SWITCH in adaptive else None
    return Setup(interfaces, list(_peers(list(at(tree, "routing")))), bundles, vlans, balancing)


def _names(text: str) -> list[str]:
    """NVUE also folds the names of VLANs' interfaces into ranges."""
    names = port_names(text)
    ranges = [(name, re.fullmatch(r"vlan(\d+-\d+)", name)) for name in names]
    return [each for name, run in ranges for each in ([f"vlan{n}" for n in numbers(run[1])] if run else [name])]


def _peers(lines: Sequence[str]) -> Iterator[Peer]:
    said: dict[tuple[str | None, str | None, str], list[str]] = defaultdict(list)
    kinds = "neighbor|peer-group|dynamic-neighbor listen-range"
    for found in filter(
        None, (re.fullmatch(rf"(?:vrf (\S+) )?router bgp (?:({kinds}) (\S+) )?(.+)", n) for n in lines)
    ):
        for name in port_names(found[3] or ""):
            said[found[1], found[2], name].append(found[4])
    for (vrf, kind, name), own in said.items():
        if vrf and kind not in (None, "peer-group"):
            instance = [*said.get((vrf, None, ""), ()), *said.get((None, None, ""), ())]
            group = first(own, r"peer-group (\S+)") or ""
            own = [*own, *said.get((vrf, "peer-group", group), ())]
            yield Peer(
                name,
                remote_as=as_number(first(own, r"remote-as (\S+)")),
                local_as=as_number(first([*own, *instance], r"(?:local-as asn|autonomous-system) ([\d.]+)")),
                shut=bool(first([*own, *instance], f"shutdown (?:on|enabled)|{_OFF}")),
                vrf=vrf,
                paths=int(first(instance, r".* multipaths ebgp (\d+)") or ANY_NUMBER),
                tolerates_loops=bool(first(own, "address-family .*")),
            )


def sessions(ask: Ask) -> dict[str, str]:
    """`sudo` asks the stock user for a password. NVUE has the same from FRR, more slowly, and for one VRF."""
    try:
        return frr.sessions(ask)
    except Refusal:
        peers = json_in(ask("nv show vrf default router bgp neighbor -o json"))
        return {name: peer.get("session-state") or peer["state"] for name, peer in peers.items()}


def balance(tree: Tree, mode: str, ports: Sequence[str]) -> None:
    tree["balancing"] = at(tree, "balancing") | dict.fromkeys([SWITCH, *ports], "on") if mode == ADAPTIVE else {}


def impact(tree: Tree) -> tuple[Impact, str]:
    if release_of(tree) >= _RELOADS_SINCE:
        return Impact.BRIEF, "it reloads switchd"
    return Impact.DISRUPTIVE, "it reloads switchd, and this release may restart it"


SUPPORT = RoutingSupport(setup, sessions, frr.routes, balance, (ADAPTIVE,), impact, runs_frr=True)
