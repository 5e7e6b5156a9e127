"""Routing in configurations whose indentation nests their lines, as those of EOS, NX-OS and FRR do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from fabricops.hosts.ip.parse import parse_prefix
from fabricops.switches.platform import Tree
from fabricops.switches.readers import numbers
from fabricops.switches.routing.state import DEFAULT_VRF, Interface, Peer, Setup, as_number

Kept = Mapping[str, Any]
"""Patterns of the lines to keep, each with those to keep under it. None of them matches a line with a secret."""

ADDRESS = r"[0-9a-fA-F.:]+"
AS_NUMBER = r"[\d.]+"
_EVERY_VLAN = range(1, 4095)
_ADDRESS_LINE = (
    rf"ip(?:v6)? (?:virtual-router )?(?:address )?(?:virtual )?({ADDRESS}(?:/\d+)?)(?: secondary)?(?: tag \d+)?"
)
INTERFACES: Kept = {
    r"interface (?i:ethernet|port-channel|vlan) ?[\d/.,-]+": {
        r"vrf (?:member |forwarding )?\S+": {},
        _ADDRESS_LINE: {},
        r"channel-group \d+(?: force)?(?: mode \w+)?": {},
        r"switchport(?: mode trunk| access vlan \d+| trunk allowed vlan (?:add )?[\d,-]+)?": {},
        r"hsrp \d+(?: ipv[46])?": {_ADDRESS_LINE: {}},
    }
}


def pruned(lines: Tree, kept: Kept) -> Tree:
    found, patterns = {}, tuple(kept)
    for line, below in lines.items():
        if pattern := _last_match(patterns, line):
            inner = pruned(below, kept[pattern]) if below else {}
            if inner or not line.startswith("interface "):
                found[line] = inner
    return found


@lru_cache(maxsize=8192)
def _last_match(patterns: tuple[str, ...], line: str) -> str | None:
    return next((pattern for pattern in reversed(patterns) if re.fullmatch(pattern, line)), None)


def printed(lines: Tree, indent: str = "  ", depth: int = 0) -> Iterator[str]:
    for line, below in lines.items():
        yield indent * depth + line
        yield from printed(below, indent, depth + 1)


def flattened(lines: Tree) -> Iterator[str]:
    return (line.strip() for line in printed(lines))


def first(lines: Iterable[str], pattern: str) -> str | None:
    """The group of the first line that matches, or the whole line where the pattern has none."""
    found = next(filter(None, map(re.compile(pattern).fullmatch, lines)), None)
    return found[found.re.groups] if found else None


def port_list(text: str, bundle: str = "port-channel") -> list[str]:
    """`Et1/1-3,Po7` as whole names."""
    kinds, names, kind = {"et": "Ethernet", "po": bundle, "vl": "Vlan"}, [], ""
    for part in text.replace(" ", "").split(","):
        if found := re.fullmatch(r"([a-zA-Z][a-zA-Z-]*)?((?:\d+/)*)(\d+(?:-\d+)?)(/\d+)?(\.\d+)?", part):
            kind = kinds.get(found[1][:2].lower(), found[1]) if found[1] else kind
            names += [f"{kind}{found[2]}{n}{found[4] or ''}{found[5] or ''}" for n in numbers(found[3])]
        else:
            raise ValueError(f"{part[:40]!r} is no list of ports")
    return names


def interfaces_in(lines: Tree, bundle: str) -> Setup:
    """`bundle` is the platform's word for a link aggregate."""
    interfaces, bundles, vlans = {}, {}, {}
    for head, body in lines.items():
        for name in port_list(head.removeprefix("interface "), bundle) if head.startswith("interface ") else ():
            found = (re.fullmatch(_ADDRESS_LINE, line) for line in flattened(body))
            addresses = tuple(parse_prefix(each[1]) for each in found if each)
            vrf = first(body, r"vrf (?:member |forwarding )?(\S+)")
            if addresses or vrf:
                vlan = int(name[4:]) if name.startswith("Vlan") else None
                interfaces[name] = Interface(name, addresses, vrf or DEFAULT_VRF, vlan)
            elif any(line.startswith("switchport") for line in body):
                vlans[name] = _vlans(body)
            if group := first(body, r"channel-group (\d+).*"):
                bundles[name] = f"{bundle}{group}"
    return Setup(interfaces, (), bundles, vlans)


def _vlans(body: Tree) -> range | set[int]:
    if "switchport mode trunk" not in body:
        return {int(first(body, r"switchport access vlan (\d+)") or 1)}
    allowed = [line.split()[-1] for line in body if line.startswith("switchport trunk allowed")]
    return set(numbers(",".join(allowed))) if allowed else _EVERY_VLAN


NEIGHBOURS: Kept = {
    rf"neighbor \S+ (?:remote-as \S+|local-as {AS_NUMBER}(?: [a-z-]+)*|peer[ -]group \S+|allowas-in(?: \w+)?)": {},
    r"neighbor \S+ (?:shutdown(?: .*)?|as-override|default-originate(?: .*)?)": {},
    r"neighbor \S+ interface(?: v6only)?(?: (?:peer-group|remote-as) \S+)?": {},
    r"neighbor interface \S+ peer-group \S+(?: (?:remote-as|peer-filter) \S+)?": {},
    r"bgp listen range \S+ peer-group \S+(?: (?:remote-as|peer-filter) \S+)?": {},
    r"maximum-paths \d+(?: ecmp \d+)?|(?:no )?bgp bestpath as-path multipath-relax(?: [a-z-]+)?": {},
    r"(?:bgp )?shutdown|bgp allowas-in(?: \d+)?": {},
}
"""A `router bgp` of EOS or FRR, which both name the neighbour on each of its lines."""


def neighbours_in(body: Tree, like: Peer) -> list[Peer]:
    """The peers that one instance of BGP has. `like` has its AS number, its VRF and the platform's defaults."""
    lines = [*body, *(line for head, inner in body.items() if head.startswith("address-family") for line in inner)]
    said: dict[str, list[str]] = {}
    for line in lines:
        if found := re.fullmatch(r"(?:neighbor interface|bgp listen range|neighbor) (\S+) (.+)", line):
            for name in port_list(found[1], "Port-Channel") if line.startswith("neighbor interface") else [found[1]]:
                said.setdefault(name, []).append(found[2])
    groups = {name: first(own, r"(?:.* )?peer[ -]group (\S+)(?: .*)?") for name, own in said.items()}
    if relax := first(lines, ".*multipath-relax.*"):
        like = like._replace(across_as=not relax.startswith("no "))
    like = like._replace(paths=int(first(lines, r"maximum-paths (\d+).*") or like.paths))
    peers = []
    for name in said.keys() - groups.values():
        own = [*said[name], *said.get(groups[name] or "", ()), *(line for line in body if "neighbor" not in line)]
        if remote := first(own, r"(?:.* )?(?:remote-as|peer-filter) (\S+)"):
            peer = like._replace(
                name=name,
                remote_as=as_number(remote),
                local_as=as_number(first(own, r"local-as (\S+).*")) or like.local_as,
                shut=bool(first(own, "(?:bgp )?shutdown.*")),
                tolerates_loops=bool(first(own, "(?:bgp )?allowas-in.*|as-override|default-originate.*")),
            )
            peers.append(peer)
    return sorted(peers, key=lambda peer: peer.name)
