"""How much of its planned bandwidth each part of a job has left towards the job's other nodes.

The parts are the job's leaves, and above them its pods: the sets of switches that hang together below some tier. A
part's bandwidth is the maximum flow from its leaves to the job's other leaves, over the switches on the planned
shortest paths. There is one flow for each part, never one for each pair, and on a tree it touches little more than
the links that it fills.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from fabricops.model.sections.cabling import Cable
from fabricops.topology.graph import components, tiers
from fabricops.topology.paths import Crossings

Capacities = Mapping[str, Mapping[str, float]]
_NOTHING = 1e-9


class Part(NamedTuple):
    """A leaf or a pod: its switches, and those of them that the job's nodes are cabled to."""

    switches: frozenset[str]
    leaves: frozenset[str]


def capacities(cables: Iterable[Cable], lost: Mapping[Cable, float]) -> Capacities:
    """The Gb/s between neighbouring switches, less the `lost` share of each cable. A director is one switch."""
    found: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for cable in cables:
        a, b = cable.a.chassis, cable.b.chassis
        if a != b:
            found[a][b] = found[b][a] = found[a][b] + (cable.rate_gbps or 1) * (1 - lost.get(cable, 0))
    return found


class JobTree:
    """The planned switches between a job's leaves."""

    def __init__(self, planned: Capacities, leaves: Collection[str]) -> None:
        self._leaves = frozenset(leaves)
        self.switches = used = self._leaves.union(*Crossings(planned, self._leaves, self._leaves).depth)
        self._peers = {name: [peer for peer in planned[name] if peer in used] for name in sorted(used)}
        self._tier = tier = tiers(self._peers, self._leaves)
        for peers in self._peers.values():
            peers.sort(key=tier.__getitem__)
        self._above = {
            name: [peer for peer in peers if tier[peer] >= tier[name]] for name, peers in self._peers.items()
        }

    def parts(self) -> list[Part]:
        """Each leaf, then the pods, the smallest first. Each has some of the job's leaves outside it."""
        found = {frozenset([leaf]): frozenset([leaf]) for leaf in sorted(self._leaves)}
        for top in range(2, max(self._tier.values(), default=0)):
            below = {
                name: [peer for peer in peers if self._tier[peer] <= top]
                for name, peers in self._peers.items()
                if self._tier[name] <= top
            }
            for pod in components(below):
                found.setdefault(self._leaves & pod, frozenset(pod))
        return [Part(switches, leaves) for leaves, switches in found.items() if len(leaves) < len(self._leaves)]

    def flow(self, part: Part, capacity: Callable[[str, str], float]) -> float:
        """The maximum flow out of a part: first straight up and down, then by Dinic's method if that left room."""
        flow = _Flow(part.leaves, lambda name: name in self._leaves and name not in part.leaves, capacity)
        inside = part.switches

        def up_and_down(name: str) -> Iterator[str]:
            if name in inside:
                return iter(self._above[name])
            return (peer for peer in self._peers[name] if peer not in inside)

        def room(names: Collection[str]) -> float:
            return sum(capacity(name, peer) for name in names for peer in self._above[name] if peer not in names)

        most = min(room(part.leaves), room(inside)) - _NOTHING
        flow.push(up_and_down, most)
        while flow.total < most and (onward := flow.shortest_ways(self._peers)):
            flow.push(onward, most)
        return flow.total


class _Flow:
    """A flow from several sources to several sinks, over links that carry their capacity in each direction."""

    def __init__(
        self, sources: Collection[str], is_sink: Callable[[str], bool], capacity: Callable[[str, str], float]
    ) -> None:
        self._sources, self._is_sink, self._capacity = sources, is_sink, capacity
        self._sent: dict[tuple[str, str], float] = {}
        self.total = 0.0

    def _room(self, here: str, there: str) -> float:
        return self._capacity(here, there) - self._sent.get((here, there), 0)

    def push(self, onward: Callable[[str], Iterator[str]], most: float) -> None:
        """Fill the paths that `onward` offers. A neighbour that was full or led nowhere is not tried again."""
        untried: dict[str, Iterator[str]] = {}
        current: dict[str, str | None] = {}
        for source in sorted(self._sources):
            path = [source]
            while path and self.total < most:
                here = path[-1]
                if self._is_sink(here):
                    self._fill(path)
                    path = [source]
                    continue
                if here not in untried:
                    untried[here] = onward(here)
                    current[here] = next(untried[here], None)
                peer = current[here]
                while peer and (peer in path or current.get(peer, peer) is None or self._room(here, peer) < _NOTHING):
                    peer = current[here] = next(untried[here], None)
                path = [*path, peer] if peer else path[:-1]

    def _fill(self, path: list[str]) -> None:
        hops = list(zip(path, path[1:]))
        amount = min(self._room(*hop) for hop in hops)
        for here, there in hops:
            self._sent[here, there] = self._sent.get((here, there), 0) + amount
            self._sent[there, here] = -self._sent[here, there]
        self.total += amount

    def shortest_ways(self, peers: Mapping[str, Collection[str]]) -> Callable[[str], Iterator[str]] | None:
        """The next steps of the shortest paths that still have room; None when no sink can be reached."""
        depth = dict.fromkeys(self._sources, 0)
        queue = list(depth)
        for here in queue:
            if self._is_sink(here):
                return lambda name: (peer for peer in peers[name] if depth.get(peer) == depth[name] + 1)
            for peer in peers[here]:
                if peer not in depth and self._room(here, peer) >= _NOTHING:
                    depth[peer] = depth[here] + 1
                    queue.append(peer)
        return None
