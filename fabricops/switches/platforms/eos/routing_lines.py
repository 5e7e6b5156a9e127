"""The lines of EOS's configuration that concern routing. Only those under `balancing` are ever changed."""

from __future__ import annotations

from fabricops.switches.platform import Tree
from fabricops.switches.routing.lines import AS_NUMBER, INTERFACES, NEIGHBOURS, printed, pruned
from fabricops.switches.trees import at

DYNAMIC_LINE = "ip hardware fib load-balance distribution dynamic"
CLUSTER_LINE = "load-balance cluster"
_INSTANCE = {**NEIGHBOURS, "address-family ipv[46]": NEIGHBOURS}
_KEPT = {**INTERFACES, f"router bgp {AS_NUMBER}": {**_INSTANCE, r"vrf \S+": _INSTANCE}, CLUSTER_LINE: {}}


def kept(lines: Tree) -> Tree:
    found = {
        "routing": pruned(lines, _KEPT),
        "balancing": pruned(lines, {rf"{DYNAMIC_LINE}(?: flow-set-size \d+)?": {}}),
    }
    return {key: part for key, part in found.items() if part}


def shown(tree: Tree) -> list[str]:
    return list(printed(at(tree, "routing"), "   "))


def changes(before: Tree, after: Tree) -> list[str]:
    old, new = at(before, "balancing"), at(after, "balancing")
    return [] if old == new else list(new) or [f"no {DYNAMIC_LINE}"]
