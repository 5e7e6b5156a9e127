"""The cables and switches that all the failed connections may have crossed, and how likely each is to be on all."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property

from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Site
from fabricops.topology.paths import distances

# A link, by the `a` end of its cable, which for a host's link is its NIC; or a switch, by its name.
Part = End | str
# The pairs of NICs that one connection may have joined.
Connection = Sequence[tuple[End, End]]


class Crossed:
    """Routes are not known, so a connection is taken to use any of its shortest paths with equal chance."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.cable, self.leaf = cache(self._cable), cache(self._leaf)
        self._ways: dict[str, dict[str, tuple[int, int]]] = {}

    def _cable(self, end: End) -> Cable | None:
        owner = self._site.nic(end) or self._site.switches.get(end.chassis)
        return self._site.fabrics[owner.fabric].cable_at.get(end) if owner else None

    def _leaf(self, nic: End) -> str | None:
        cable = self.cable(nic)
        return cable.b.chassis if cable and cable.b.chassis in self._site.switches else None

    def common(self, connections: Iterable[Connection]) -> dict[Part, float]:
        """For each part that every connection may cross, the chance that they all do."""
        chances: dict[Part, float] | None = None
        for connection in connections:
            parts: Collection[Part] = self._everything(connection) if chances is None else chances
            shares = ((part, sum(self._share(part, *pair) for pair in connection) / len(connection)) for part in parts)
            chances = {part: share * (1 if chances is None else chances[part]) for part, share in shares if share}
        return chances or {}

    def _everything(self, connection: Connection) -> list[Part]:
        nics = dict.fromkeys(end for pair in connection for end in pair)
        return [*nics, *self._site.switches, *(cable.a for cable in self._between)]

    @cached_property
    def _between(self) -> list[Cable]:
        switches = self._site.switches
        cables = (cable for fabric in self._site.fabrics.values() for cable in fabric.cables)
        return [each for each in cables if each.a.chassis in switches and each.a.chassis != each.b.chassis]

    @cached_property
    def _parallel(self) -> dict[str, Counter[str]]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for a, b in ((cable.a.chassis, cable.b.chassis) for cable in self._between):
            counts[a][b] += 1
            counts[b][a] += 1
        return counts

    def _from(self, start: str) -> dict[str, tuple[int, int]]:
        """The hops to each switch, and the number of shortest paths."""
        if start not in self._ways:
            hops, ways = distances(self._parallel, start), Counter({start: 1})
            for name, distance in hops.items():
                for peer, cables in self._parallel[name].items():
                    if hops[peer] == distance + 1:
                        ways[peer] += ways[name] * cables
            self._ways[start] = {name: (distance, ways[name]) for name, distance in hops.items()}
        return self._ways[start]

    def _share(self, part: Part, near: End, far: End) -> float:
        if isinstance(part, End) and part.device in self._site.nodes:
            return float(part in (near, far))
        source, sink = self.leaf(near), self.leaf(far)
        if not source or not sink or sink not in self._from(source):
            return float(part in (source, sink))
        out, back = self._from(source), self._from(sink)
        length, paths = out[sink]
        cable = self.cable(part) if isinstance(part, End) else None
        a, b = (cable.a.chassis, cable.b.chassis) if cable else (str(part), str(part))
        for here, there in ((a, b), (b, a)):
            if here in out and there in back and out[here][0] + bool(cable) + back[there][0] == length:
                return out[here][1] * back[there][1] / paths
        return 0.0
