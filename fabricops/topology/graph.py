"""Walks over a graph of switches."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

Neighbours = Mapping[str, Collection[str]]


def tiers(neighbours: Neighbours, leaves: Iterable[str]) -> dict[str, int]:
    """Each switch's distance from the nearest leaf, counting a leaf as 1. One that reaches no leaf is left out."""
    tier = dict.fromkeys(leaves, 1)
    queue = list(tier)
    for name in queue:
        for peer in neighbours[name]:
            if peer not in tier:
                tier[peer] = tier[name] + 1
                queue.append(peer)
    return tier


def components(neighbours: Neighbours) -> list[set[str]]:
    """The connected parts, largest first."""
    parts: list[set[str]] = []
    placed: set[str] = set()
    for name in neighbours:
        if name not in placed:
            parts.append(set(tiers(neighbours, [name])))
            placed |= parts[-1]
    return sorted(parts, key=len, reverse=True)


def weak_points(neighbours: Neighbours) -> tuple[set[str], set[tuple[str, str]]]:
    """The vertices, and the edges, whose loss splits the graph: Tarjan's search, without recursion."""
    depth: dict[str, int] = {}
    low: dict[str, int] = {}
    vertices, edges = set(), set()
    for root in neighbours:
        if root in depth:
            continue
        depth[root] = low[root] = branches = 0
        stack = [(root, iter(neighbours[root]))]
        while stack:
            name, peers = stack[-1]
            peer = next(peers, None)
            if peer is None:
                stack.pop()
                parent = stack[-1][0] if stack else name
                low[parent] = min(low[parent], low[name])
                branches += len(stack) == 1
                if len(stack) > 1 and low[name] >= depth[parent]:
                    vertices.add(parent)
                if low[name] > depth[parent]:
                    edges.add((parent, name))
            elif peer not in depth:
                depth[peer] = low[peer] = len(stack)
                stack.append((peer, iter(neighbours[peer])))
            elif depth[peer] != depth[name] - 1:
                low[name] = min(low[name], depth[peer])
        if branches > 1:
            vertices.add(root)
    return vertices, edges


def find_leaves(neighbours: Neighbours, hosts: Mapping[str, int]) -> list[str]:
    """The leaves that have hosts, from how many host ports each switch has. A spine with a stray host is no leaf."""

    def outweighed(name: str) -> bool:
        around = sorted(hosts.get(peer, 0) for peer in neighbours[name])
        return len(around) > 1 and 2 * hosts[name] <= around[(len(around) - 1) // 2]

    return [name for name in neighbours if hosts.get(name) and not outweighed(name)]


def settled_tiers(neighbours: Neighbours, leaves: Collection[str], upper: Collection[str] = ()) -> dict[str, int]:
    """As `tiers`, for a fabric whose roles are not given. Those in `upper` are known to be above their neighbours.

    By distance alone, a switch that has no host beneath it lies above the switches that it hangs from. One that is
    cabled like a switch beneath those is put beside that, and what hangs from it in turn goes further down.
    """
    distance = tiers(neighbours, leaves)
    tier = {name: level for name, level in distance.items() if level <= 2}
    sunk: set[str] = set()
    for level in range(3, max(distance.values(), default=0) + 1):
        lower = {name: [peer for peer in neighbours[name] if peer in tier] for name in tier}
        part = {name: number for number, names in enumerate(components(lower)) for name in names}
        models = {
            frozenset(peer for peer in lower[name] if distance[peer] > distance[name])
            for name in tier
            if distance[name] == level - 2
        }
        for name in (name for name in distance if distance[name] == level):
            held = {peer for peer in neighbours[name] if distance[peer] < level}
            height = min(tier[peer] for peer in held)
            joins_nothing = name not in upper and len({part[peer] for peer in held}) == 1
            if height > 1 and (held <= sunk or (joins_nothing and any(_is_like(held, model) for model in models))):
                sunk.add(name)
            tier[name] = height - 1 if name in sunk else max(tier[peer] for peer in held) + 1
    return dict(sorted(tier.items(), key=lambda each: each[1]))


def _is_like(peers: Collection[str], model: frozenset[str]) -> bool:
    """Whether a switch has the uplinks of another, of which a few may be out."""
    return 4 * len(model.intersection(peers)) >= 3 * len(peers) and (len(peers) > 1 or len(model) == 1)
