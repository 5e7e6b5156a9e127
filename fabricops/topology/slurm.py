"""A fabric as Slurm's plugins topology/tree and topology/block want it."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from fabricops.model.errors import InputError
from fabricops.model.hostlist import compress, natural_key
from fabricops.topology.graph import components
from fabricops.topology.network import Network

LeafGroups = list[tuple[list[str], list[str]]]
"""The switches from each leaf up, and that leaf's nodes. Leaves under one switch follow each other."""

_NOTICE = "# Written by `fabricops topology export`. Switches that serve the same nodes stand as one.\n"
# Ports that have not told their host's name are no nodes of Slurm's.
_NAMELESS = re.compile(r"(?:0x|hca-)[0-9a-f]{16}")


class _Branch(NamedTuple):
    name: str
    children: list[str]
    holds_nodes: bool


def topology_conf(network: Network) -> str:
    return _NOTICE + "".join(
        f"SwitchName={name} {'Nodes' if holds_nodes else 'Switches'}={compress(children)}\n"
        for name, children, holds_nodes in _tree(network)
    )


def topology_yaml(network: Network) -> str:
    lines = [
        "---",
        f"- topology: {json.dumps(_safe(network.name))}",
        "  cluster_default: true",
        "  tree:",
        "    switches:",
    ]
    for name, children, holds_nodes in _tree(network):
        lines.append(f"      - switch: {json.dumps(name)}")
        lines.append(f"        {'nodes' if holds_nodes else 'children'}: {json.dumps(compress(children))}")
    return _NOTICE + "\n".join(lines) + "\n"


def block_conf(blocks: LeafGroups) -> str:
    """Slurm refuses a block with fewer nodes than the first size, and joins neighbours in the file by powers of two."""
    base = min(len(nodes) for _, nodes in blocks)
    families = Counter(path[1] for path, _ in blocks if path[1:])
    counts = {1, 1 << (len(blocks) - 1).bit_length()}
    *whole, last = families.values() or [1]
    if whole and len(set(whole)) == 1 and last <= whole[0] and whole[0] & (whole[0] - 1) == 0:
        counts.add(whole[0])
    lines = [f"BlockName={path[0]} Nodes={compress(nodes)}" for path, nodes in blocks]
    return _NOTICE + "\n".join([*lines, f"BlockSizes={','.join(str(base * count) for count in sorted(counts))}\n"])


def leaf_groups(network: Network, nodes: Collection[str]) -> LeafGroups:
    branches, wanted = _tree(network), set(map(_safe, nodes))
    parents = {child: each.name for each in branches if not each.holds_nodes for child in each.children}

    def path(name: str) -> list[str]:
        return [name, *(path(parents[name]) if name in parents else ())]

    leaves = (each for each in branches if each.holds_nodes and not wanted.isdisjoint(each.children))
    groups = [(path(each.name), [node for node in each.children if node in wanted]) for each in leaves]
    if not groups:
        raise InputError(f"of those chosen, no node that runs jobs is cabled to {network.name}")
    return sorted(groups, key=lambda group: [natural_key(name) for name in reversed(group[0])])


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name)


def _homes(network: Network) -> dict[str, list[str]]:
    """Each node under one switch: Slurm has no rails, so of a node's leaves the one with most nodes stands for all."""
    served = {name: {cable.a.device for cable in cables} for name, cables in network.attached.items()}
    homes: dict[str, list[str]] = {}
    placed = {node for nodes in served.values() for node in nodes if _NAMELESS.fullmatch(node)}
    for name in sorted(served, key=lambda name: (-len(served[name]), natural_key(name))):
        if served[name] - placed:
            homes[name] = sorted(map(_safe, served[name] - placed))
            placed |= served[name]
    return {name: homes[name] for name in served if name in homes}


def _tree(network: Network) -> list[_Branch]:
    homes, tier = _homes(network), network.tier
    if not homes:
        raise InputError(f"{network.name} has no named node that is cabled to a switch")
    taken: set[str] = set()

    def unique(name: str) -> str:
        name = _safe(name)
        while name in taken:
            name += "-up"
        taken.add(name)
        return name

    # Each root so far, with the switches that it stands for.
    roots = {unique(name): {name} for name in homes}
    branches = [_Branch(root, homes[min(own)], True) for root, own in roots.items()]
    for level in range(2, max(tier.values(), default=1) + 1):
        for children, parents in _families(network, roots, level) if len(roots) > 1 else ():
            if len(children) == 1:
                roots[children[0]] = parents
                continue
            branches.append(_Branch(unique(min(parents, key=natural_key)), children, False))
            roots = {root: own for root, own in roots.items() if root not in children} | {branches[-1].name: parents}
    # What is left is a mesh, or islands. Slurm would let a job span whatever has a common root.
    for island in _islands(network):
        children = [root for root, own in roots.items() if not island.isdisjoint(own)]
        if len(children) > 1:
            branches.append(_Branch(unique(network.name), children, False))
    return branches


def _islands(network: Network) -> list[set[str]]:
    """The switches that reach each other, also through nodes that have several NICs."""
    neighbours = {name: set(peers) for name, peers in network.capacity.items()}
    first_leaf: dict[str, str] = {}
    for cable in network.host_cables:
        leaf = network.vertex[cable.b.device]
        other = first_leaf.setdefault(cable.a.device, leaf)
        neighbours[leaf].add(other)
        neighbours[other].add(leaf)
    return components(neighbours)


def _families(network: Network, roots: dict[str, set[str]], level: int) -> list[tuple[list[str], set[str]]]:
    """The roots, grouped by the switches of one tier that they share."""
    families: list[tuple[list[str], set[str]]] = []
    for root, own in roots.items():
        near = own | {peer for name in own for peer in network.capacity[name]}
        children, parents = [root], {name for name in near if network.tier.get(name) == level}
        for family in [family for family in families if family[1] & parents]:
            families.remove(family)
            children, parents = family[0] + children, family[1] | parents
        if parents:
            families.append((children, parents))
    return families
