"""Shortest paths between switches, as the cabling plan gives them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

from fabricops.model.site import Fabric

Graph = Mapping[str, Collection[str]]


def switch_graph(fabric: Fabric) -> Graph:
    """Each switch's neighbours. A director counts as one switch."""
    return {name: peers - {name} if name in peers else peers for name, peers in fabric.neighbours.items()}


def leaves_of(fabric: Fabric, nodes: Collection[str]) -> dict[str, set[str]]:
    """The switches that these nodes are cabled to, each with its nodes."""
    leaves = defaultdict(set)
    for cable in fabric.cables_of(nodes):
        if cable.a.device in nodes and cable.b.chassis in fabric.switches:
            leaves[cable.b.chassis].add(cable.a.device)
    return dict(leaves)


def distances(graph: Graph, start: str) -> dict[str, int]:
    """The hops from `start` to each switch that it can reach, nearest first."""
    found = {start: 0}
    frontier = {start}
    hops = 0
    while frontier:
        hops += 1
        frontier = set().union(*(graph[name] for name in frontier)).difference(found)
        found.update(dict.fromkeys(sorted(frontier), hops))
    return found


class Crossings:
    """Which hops between switches lie on a shortest path from one of `sources` to one of `sinks`.

    One breadth-first search runs for all sources at once, each being a bit of an integer, and one pass back from the
    sinks keeps what leads somewhere. The work is the number of hops times the diameter, whatever the number of pairs.
    """

    def __init__(self, graph: Graph, sources: Collection[str], sinks: Collection[str]) -> None:
        self._sources = list(sources)
        self._hops: dict[tuple[str, str], int] = defaultdict(int)
        self.depth: dict[tuple[str, str], int] = {}
        rings = self._spread(graph)
        onward: dict[str, int] = {}
        for depth, ring in reversed(list(enumerate(rings))):
            useful = {}
            for name, arrived in ring.items():
                leading = arrived if name in sinks else 0
                for peer in graph[name]:
                    if shared := arrived & onward.get(peer, 0):
                        self._hops[name, peer] |= shared
                        self.depth[name, peer] = depth
                        leading |= shared
                useful[name] = leading
            onward = useful

    def _spread(self, graph: Graph) -> list[dict[str, int]]:
        """For each distance, the sources that are exactly that far from each switch."""
        ring = {name: 1 << index for index, name in enumerate(self._sources)}
        self._seen = dict(ring)
        rings = []
        while ring:
            rings.append(ring)
            reached: dict[str, int] = defaultdict(int)
            for name, arrived in ring.items():
                for peer in graph[name]:
                    reached[peer] |= arrived
            ring = {name: new for name, arrived in reached.items() if (new := arrived & ~self._seen.get(name, 0))}
            for name, arrived in ring.items():
                self._seen[name] = self._seen.get(name, 0) | arrived
        return rings

    def senders(self, here: str, there: str) -> list[str]:
        """The sources whose traffic may go from one switch to its neighbour."""
        return self._named(self._hops.get((here, there), 0))

    def reaching(self, switch: str) -> list[str]:
        """The sources that have any path to a switch."""
        return self._named(self._seen.get(switch, 0))

    def _named(self, bits: int) -> list[str]:
        return [name for index, name in enumerate(self._sources) if bits >> index & 1]


def switches_between(fabric: Fabric, nodes: Collection[str]) -> set[str]:
    """Every switch that traffic among these nodes may cross."""
    leaves = leaves_of(fabric, nodes)
    hops = Crossings(switch_graph(fabric), leaves, leaves).depth if len(nodes) > 1 else {}
    return set(leaves).union(*hops)
