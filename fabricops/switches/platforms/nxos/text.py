"""The QoS part of an NX-OS configuration, as a Tree.

class-map                    by name: `match-any` or `match-all`, then its lines
qos, queuing, network-qos    policy maps by name: [a class's line, its lines] for each class, in order
global, system               lines by slot, at the top and under `system qos`
interface                    by name: lines by slot
LISTS                        the access lists that ports have, as nested lines that are read and never edited
"""

from __future__ import annotations

import re
from typing import Any

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.nxos import routing_lines
from fabricops.switches.qos import access_lists
from fabricops.switches.readers import numbers
from fabricops.switches.routing.lines import printed
from fabricops.switches.trees import at, indented, made

CLASS_MAP, LISTS = "class-map", "access lists"
POLICY_KINDS = ("qos", "queuing", "network-qos")
# A slot holds at most one line. Those that attach a policy are named for its kind.
_SLOTS = {
    "pfc": r"priority-flow-control mode \w+.*",
    "watchdog": r"priority-flow-control watch-dog-interval\b.*",
    "mtu": r"mtu \S+",
    "qos": r"service-policy (?:type qos )?input \S+.*",
    "queuing": r"service-policy type queuing output \S+.*",
    "network-qos": r"service-policy type network-qos \S+",
    "qos output": r"service-policy (?:type qos )?output \S+.*",
    "queuing input": r"service-policy type queuing input \S+.*",
    "filter in": r"ip (?:port )?access-group \S+ in",
    "filter out": r"ip (?:port )?access-group \S+ out",
    "mac filter": r"mac port access-group \S+",
    "routing policy": r"ip policy route-map \S+",
    "channel": r"channel-group \d+.*",
    "profile": r"inherit port-profile \S+",
}
_BANNER = re.compile(r"^banner \w+ (\S).*?\1", re.M | re.S)
_SIGNS = re.compile(
    r"^(?:version \S+ Bios:|boot nxos |vdc \S+ id \d|feature (?:lldp|lacp|bgp)\s*$|policy-map type network-qos )", re.M
)
# Dell's OS10 has policy maps of the same types.
_OS10 = re.compile(r"^(?:trust (?:dot1p|dscp)-map |qos-map traffic-class |interface ethernet ?\d+/\d+/\d)", re.M)


def recognises(text: str) -> bool:
    return bool(_SIGNS.search(text)) and not _OS10.search(text)


def parse(text: str) -> Tree:
    tree: Tree = {}
    lines = indented(_BANNER.sub("", text))
    if not any(line.startswith(("version ", "interface ", "policy-map ")) for line in lines):
        raise ValueError("it has neither a version nor an interface")
    for line, below in lines.items():
        if found := re.fullmatch(r"class-map (?:type qos )?(?:(match-any|match-all) )?(\S+)", line):
            made(tree, CLASS_MAP)[found[2]] = [found[1] or "match-all", *_statements(below)]
        elif found := re.fullmatch(r"policy-map (?:type (qos|queuing|network-qos) )?(?:match-first )?(\S+)", line):
            classes = [[name, _statements(actions)] for name, actions in below.items() if name.startswith("class ")]
            made(tree, found[1] or "qos")[found[2]] = classes
        elif found := re.fullmatch(r"interface (ethernet|port-channel) ?((?:\d+/)*)([\d-]+)", line, re.I):
            kind = "Ethernet" if found[1].lower() == "ethernet" else "port-channel"
            for number in numbers(found[3]):
                made(tree, "interface", f"{kind}{found[2]}{number}").update(_slots(below) | _shutdown(lines, below))
        elif line == "system qos" and (slots := _slots(below)):
            tree["system"] = slots
        elif re.fullmatch(_SLOTS["watchdog"], line):
            tree["global"] = {"watchdog": line}
    if lists := access_lists.bound_lists(
        lines, (line for slots in at(tree, "interface").values() for line in slots.values())
    ):
        tree[LISTS] = lists
    return tree | routing_lines.kept(lines)


def unparse(tree: Tree) -> str:
    lines = ["version unknown Bios:", *at(tree, "global").values(), *printed(at(tree, LISTS), "  ")]
    for kind in (CLASS_MAP, *POLICY_KINDS):
        for name, body in at(tree, kind).items():
            lines += definition(kind, name, body)
    blocks = {"system qos": at(tree, "system")} | {f"interface {n}": each for n, each in at(tree, "interface").items()}
    for heading, slots in blocks.items():
        lines += [heading, *(f"  {line}" for line in slots.values())]
    return "\n".join([*lines, *routing_lines.shown(tree)]) + "\n"


def heading(kind: str, name: str, body: list[str]) -> str:
    return f"class-map type qos {body[0]} {name}" if kind == CLASS_MAP else f"policy-map type {kind} {name}"


def definition(kind: str, name: str, body: list[Any]) -> list[str]:
    if kind == CLASS_MAP:
        return [heading(kind, name, body), *(f"  {line}" for line in body[1:])]
    lines = [heading(kind, name, body)]
    for member, actions in body:
        lines += [f"  {member}", *(f"    {action}" for action in actions)]
    return lines


def attached(line: str | None) -> str | None:
    """The policy that a `service-policy` line names."""
    return line.removesuffix(" no-stats").split()[-1] if line else None


def _statements(lines: Tree) -> list[str]:
    return [line for line in lines if not line.startswith("description ")]


def _shutdown(everything: Tree, port: Tree) -> dict[str, str]:
    """Only what is not the default is shown, and by default a routed port is shut down."""
    routed = "no switchport" in port or ("no system default switchport" in everything and "switchport" not in port)
    by_default = routed or "system default switchport shutdown" in everything
    return {"shutdown": "shutdown"} if "shutdown" in port or (by_default and "no shutdown" not in port) else {}


def _slots(lines: Tree) -> dict[str, str]:
    return {slot: line for line in lines for slot, form in _SLOTS.items() if re.fullmatch(form, line)}
