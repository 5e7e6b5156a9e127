"""Working out which devices a run looks at."""

from __future__ import annotations

from collections.abc import Collection

from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.hostlist import compress
from fabricops.model.scope import DRIFT, Scope
from fabricops.model.site import Site
from fabricops.topology.paths import switches_between


def select(
    site: Site,
    purpose: str = DRIFT,
    *,
    nodes: Collection[str] | None = None,
    switches: Collection[str] | None = None,
    fabric: str | None = None,
    local: bool = False,
) -> Scope:
    """The whole site, or part of it. Nodes alone bring the switches between them; switches alone bring no nodes."""
    _require("fabric", [] if fabric is None else [fabric], site.fabrics, ())
    _require("node", nodes, site.nodes, site.absent)
    _require("switch", switches, site.switches, site.absent)
    fabrics = [site.fabrics[name] for name in site.fabrics if fabric in (None, name)]
    whole = nodes is None and switches is None
    wanted = set(site.nodes if whole else nodes or ())
    types = {name for name, kind in site.node_types.items() if any(n.fabric == fabric for n in kind.nics.values())}
    chosen = [name for name, node in site.nodes.items() if name in wanted and (not fabric or node.type.name in types)]
    if local:
        reached: set[str] = set()
    elif whole:
        reached = set(site.switches)
    elif switches is None:
        reached = set().union(*(switches_between(each, set(chosen)) for each in fabrics))
    else:
        reached = set(switches)
    names = [name for each in fabrics for name in each.switches if name in reached]
    if not whole:
        kinds = {site.nodes[name].type.name for name in chosen}
        used = {nic.fabric for kind in kinds for nic in site.node_types[kind].nics.values()}
        fabrics = [each for each in fabrics if each.name in used or not reached.isdisjoint(each.switches)]
    return Scope(tuple(chosen), tuple(names), tuple(each.name for each in fabrics), purpose, whole, local)


def _require(kind: str, names: Collection[str] | None, known: Collection[str], absent: Collection[str]) -> None:
    if missing := [name for name in names or () if name not in known and name not in absent]:
        raise InputError(f"intent has no {kind} {compress(missing)}: {did_you_mean(missing[0], known)}")
