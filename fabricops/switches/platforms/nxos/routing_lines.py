"""The lines of NX-OS's configuration that concern routing. Only the profile under `balancing` is ever changed."""

from __future__ import annotations

from fabricops.model.hostlist import natural_key
from fabricops.switches.platform import Tree
from fabricops.switches.routing.lines import AS_NUMBER, INTERFACES, Kept, port_list, printed, pruned
from fabricops.switches.trees import at

PROFILE = "hardware profile dlb"
ALL = "all"
_PORTS = "dlb-interface "
_FAMILY = "address-family ipv[46] unicast"
_PEER: Kept = {
    rf"remote-as \S+|inherit peer \S+|shutdown|local-as {AS_NUMBER}(?: [a-z-]+)*": {},
    _FAMILY: {r"allowas-in(?: \d+)?|as-override|default-originate(?: .*)?": {}},
}
_INSTANCE = {
    r"neighbor \S+(?: remote-as .+)?|template peer \S+": _PEER,
    r"shutdown|bestpath as-path multipath-relax": {},
    _FAMILY: {r"maximum-paths \d+": {}},
}
_KEPT = {**INTERFACES, f"router bgp {AS_NUMBER}": {**_INSTANCE, r"vrf \S+": _INSTANCE}}


def kept(lines: Tree) -> Tree:
    found: Tree = {"routing": routing} if (routing := pruned(lines, _KEPT)) else {}
    if PROFILE in lines:
        lists = [line.removeprefix(_PORTS) for line in lines[PROFILE] if line.startswith(_PORTS)]
        ports = [ALL] if ALL in lists else sorted({port for each in lists for port in port_list(each)}, key=natural_key)
        found["balancing"] = {
            "ports": ports,
            "others": [line for line in lines[PROFILE] if not line.startswith(_PORTS)],
        }
    return found


def shown(tree: Tree) -> list[str]:
    return [*printed(at(tree, "routing")), *changes({}, tree)]


def changes(before: Tree, after: Tree) -> list[str]:
    """The profile is made anew, so that no port of the old list stays."""
    old, new = at(before, "balancing"), at(after, "balancing")
    if old == new:
        return []
    lines = [f"no {PROFILE}"] if old else []
    if new:
        ports = [_PORTS + ",".join(new["ports"]).replace("Ethernet", "Eth")] if new["ports"] else []
        lines += [PROFILE, *(f"  {line}" for line in (*ports, *new["others"]))]
    return lines
