"""The settings of NVUE that concern routing, each as the words of its `nv set`. Only `balancing` is ever changed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from fabricops.switches.platform import Tree
from fabricops.switches.trees import at, made

SWITCH = "switch"
"""The key in `balancing` that stands for the whole switch, beside those of its ports."""
_ADAPTIVE = re.compile(r"(?:interface (\S+) )?router adaptive-routing (?:enable on|state enabled)")
_PEER = (
    r"remote-as \S+|peer-group \S+|local-as asn \S+|shutdown \w+|(?:enable|state) \w+"
    r"|address-family ipv[46]-unicast (?:aspath allow-my-asn|aspath replace-peer-as|default-route-origination)"
    r"(?: enable| state)? (?:on|enabled)"
)
_KEPT = re.compile(
    r"interface \S+ (?:ip(?:v[46])? (?:vrr )?address [0-9a-fA-F.:]+/\d+|(?:ip )?vrf \S+|vlan \d+"
    r"|bridge domain \S+(?: (?:access|untagged|vlan) [\d,-]+)?)"
    r"|(?:vrf \S+ )?router bgp (?:autonomous-system \S+|(?:enable|state) \w+"
    rf"|(?:neighbor|peer-group) \S+ (?:{_PEER})|dynamic-neighbor listen-range \S+ peer-group \S+"
    r"|address-family ipv[46]-unicast multipaths ebgp \d+)"
)


def kept(text: str, settings: Tree, port_names: Callable[[str], list[str]]) -> Tree:
    """From a configuration's `nv set` lines, or else from the `settings` of its YAML."""
    tree: Tree = {}
    for line in (line.strip() for line in re.findall("^nv set (.*)", text, re.M) or _leaves(settings)):
        if found := _ADAPTIVE.fullmatch(line):
            made(tree, "balancing").update(dict.fromkeys(port_names(found[1]) if found[1] else [SWITCH], "on"))
        elif _KEPT.fullmatch(line):
            made(tree, "routing")[line] = ""
    return tree


def _leaves(settings: Tree, above: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if value and isinstance(value, dict):
            yield from _leaves(value, f"{above}{key} ")
        else:
            yield f"{above}{key} {value or ''}"


def shown(tree: Tree) -> list[Tree]:
    """A further `set` section."""
    settings: Tree = {}
    for line in (*at(tree, "routing"), *(f"{_place([name])} enable on" for name in at(tree, "balancing"))):
        made(settings, *line.split())
    return [{"set": settings}] if settings else []


def _place(names: Iterable[str]) -> str:
    listed = ",".join(names)
    return ("" if listed == SWITCH else f"interface {listed} ") + "router adaptive-routing"


def changes(before: Tree, after: Tree, has_new_words: bool) -> list[str]:
    old, new, lines = at(before, "balancing"), at(after, "balancing"), []
    for names, word in (([n for n in new if n not in old], "on"), ([n for n in old if n not in new], "off")):
        value = {"on": "state enabled", "off": "state disabled"}[word] if has_new_words else f"enable {word}"
        groups = ([name for name in names if name == SWITCH], [name for name in names if name != SWITCH])
        lines += [f"nv set {_place(group)} {value}" for group in groups if group]
    return lines
