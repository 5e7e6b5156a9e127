"""The statements of Junos that concern routing. Only those under `balancing` are ever changed."""

from __future__ import annotations

import re

from fabricops.switches.platform import Tree
from fabricops.switches.trees import at, made

DLB = "forwarding-options enhanced-hash-key ecmp-dlb"
_LIST = r"(?:\[[^\]]*\]|\S+)"
_OPTION = (
    rf"peer-as \S+|local-as \S+|multipath(?: multiple-as| disable)?|disable|shutdown|as-override|allow {_LIST}"
    r"|family inet6? unicast loops|dynamic-neighbor \S+ peer-auto-discovery interface \S+"
)
# Only what matches is kept of a statement, so that one which goes on to a key leaves its neighbour's name alone.
_KEPT = re.compile(
    r"(?:routing-instances \S+ )?(?:"
    rf"protocols bgp (?:group \S+ )?(?:neighbor \S+(?: (?:{_OPTION}))?|{_OPTION})"
    r"|routing-options autonomous-system (?:[\d.]+(?: loops)?|loops)"
    rf"|vlans \S+ (?:vlan-id \d+|l3-interface \S+)"
    r")(?= |$)"
    rf"|routing-options forwarding-table export {_LIST}|chassis maximum-ecmp \d+"
    r"|policy-options policy-statement \S+ (?:term \S+ )?then load-balance"
    r"|routing-instances \S+ interface \S+"
    r"|interfaces \S+ unit \d+ family inet6? address \S+(?: vrrp-group \d+ virtual-address [\d.]+)?"
    r"|interfaces irb unit \d+ virtual-gateway-address \S+"
    rf"|interfaces \S+ unit \d+ family ethernet-switching vlan members {_LIST}"
    r"|groups \S+ (?:protocols bgp|routing-options forwarding-table|forwarding-options enhanced-hash-key)"
)


def keep(tree: Tree, statement: str) -> None:
    if f"{statement} ".startswith(f"{DLB} "):
        made(tree, "balancing")[statement] = ""
    elif found := _KEPT.match(statement):
        made(tree, "routing")[found[0]] = ""


def shown(tree: Tree) -> list[str]:
    return [*at(tree, "routing"), *at(tree, "balancing")]


def changes(before: Tree, after: Tree) -> list[str]:
    old, new = at(before, "balancing"), at(after, "balancing")
    return [] if old == new else [*([f"delete {DLB}"] if old else []), *(f"set {line}" for line in new)]
