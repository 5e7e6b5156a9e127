"""Unicast forwarding tables: who reaches whom, credit loops, and the load on each link.

A channel is a switch's output port. Work is done per switch and destination, never per pair of hosts, so it grows
with the size of the tables.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabricops.model.errors import FabricopsError
from fabricops.model.sections.cabling import Cable, End

NO_PORT = 255
_BATCH_ENTRIES = 1 << 16  # small enough to stay in the processor's cache

Table = NDArray[np.uint8]
_Indexes = NDArray[np.intp]


class NoRoute(FabricopsError):
    """The tables do not lead from one port to another."""


class Hole(NamedTuple):
    """Destinations whose packets end at one switch: it has no usable entry for them, or they circle through it."""

    switch: str
    circling: bool
    destinations: list[End]
    pairs: int


class Load(NamedTuple):
    """One direction of a cable between switches, when every port sends one flow to every LID of every other."""

    cable: Cable
    flows: int
    destinations: int


class Analysis(NamedTuple):
    """`cycle` holds the channels of one credit loop, in order. `loads` has the worst for its rate first."""

    pairs: int
    unreachable_pairs: int
    holes: list[Hole]
    cycle: list[Cable]
    loads: list[Load]
    hops: dict[int, int]


class Routes:
    """`tables` gives each switch's output port by LID. `lids` lists the LIDs of each host port, the base one first."""

    def __init__(self, cables: Iterable[Cable], tables: Mapping[str, Table], lids: Mapping[End, Sequence[int]]) -> None:
        self.tables = tables
        self.lids = lids
        self.leaving = {
            near: Cable(near, far, cable.rate_gbps) for cable in cables for near, far in (cable[:2], cable[1::-1])
        }

    def port(self, switch: str, lid: int) -> int:
        table = self.tables[switch]
        return int(table[lid]) if lid < len(table) else NO_PORT

    def path(self, source: End, destination: End) -> list[Cable]:
        """The cables that a flow crosses, each with `a` as its sending end. Raises NoRoute with the reason."""
        for end in (source, destination):
            if end not in self.leaving or not self.lids.get(end):
                raise NoRoute(f"{end} is not in the subnet, or has no LID")
        path = [] if source == destination else [self.leaving[source]]
        while path and path[-1].b != destination:
            here = path[-1].b.device
            if here not in self.tables:
                raise NoRoute(f"the route from {source} to {destination} ends at {path[-1].b}")
            hop = self.leaving.get(End(here, str(self.port(here, self.lids[destination][0]))))
            if hop is None or hop in path:
                raise NoRoute(f"{here} {'sends in a circle' if hop else 'has no route for'} packets to {destination}")
            path.append(hop)
        return path

    def analyse(self) -> Analysis:
        return _Walk(self).analysis()


class _Walk:
    """Follows every destination's tree at once, a batch of destinations at a time."""

    def __init__(self, routes: Routes) -> None:
        self.routes = routes
        self.names = list(routes.tables)
        index = {name: number for number, name in enumerate(self.names)}
        self.count = len(index)
        outputs = [cable for near, cable in routes.leaving.items() if near.device in index]
        # The last port of each switch stands for every entry that names no cable.
        self.width = max((int(cable.a.port) for cable in outputs), default=0) + 2
        self.channels = {index[cable.a.device] * self.width + int(cable.a.port): cable for cable in outputs}
        # Where a channel leads: to a switch, or to the state `count + s`, which means lost at switch s.
        self.leads_to = np.repeat(np.arange(self.count) + self.count, self.width)
        delivering = {}
        for channel, cable in self.channels.items():
            if cable.b.device in index:
                self.leads_to[channel] = index[cable.b.device]
            else:
                delivering[cable.b] = channel
        self.ports = [end for end in routes.lids if end in delivering]
        columns = [(port, lid) for port, end in enumerate(self.ports) for lid in routes.lids[end] or [0]]
        self.owner, self.lid = np.array(columns, np.intp).reshape(-1, 2).T
        self.exit = np.array([delivering[end] for end in self.ports], np.intp)
        self.senders = np.bincount(self.exit // self.width, minlength=self.count)
        self.leaves = np.flatnonzero(self.senders)
        self.flows = np.zeros(self.count * self.width)
        self.destinations = np.zeros(self.count * self.width, np.intp)
        self.depends = np.zeros(self.count * self.width * self.width, np.bool_)
        self.cut_off = np.zeros((len(self.ports), len(self.leaves)), np.bool_)
        self.lost: dict[tuple[int, bool], dict[int, int]] = defaultdict(dict)
        self.hops: dict[int, int] = defaultdict(int)

    def analysis(self) -> Analysis:
        entries = np.full((self.count, int(self.lid.max(initial=0)) + 1), NO_PORT, np.uint8)
        for row, table in zip(entries, self.routes.tables.values()):
            row[1 : len(table)] = table[1 : len(row)]
        step = max(1, _BATCH_ENTRIES // max(1, self.count))
        for start in range(0, len(self.lid), step):
            self._follow(entries[:, self.lid[start : start + step]].T, self.owner[start : start + step])
        holes = [
            Hole(self.names[switch], circling, [self.ports[port] for port in sorted(lost)], sum(lost.values()))
            for (switch, circling), lost in sorted(self.lost.items())
        ]
        loads = [
            Load(cable, int(self.flows[channel]), int(self.destinations[channel]))
            for channel, cable in self.channels.items()
            if cable.b.device in self.routes.tables
        ]
        loads.sort(key=lambda load: (-load.flows / (load.cable.rate_gbps or 1), load.cable.a))
        port, leaf = np.nonzero(self.cut_off)
        unreachable = int(
            (self.senders[self.leaves[leaf]] - (self.leaves[leaf] == self.exit[port] // self.width)).sum()
        )
        cycle = [self.channels[channel] for channel in self._cycle()]
        return Analysis(len(self.ports) * (len(self.ports) - 1), unreachable, holes, cycle, loads, dict(self.hops))

    def _follow(self, entries: Table, owner: _Indexes) -> None:
        """`entries` has a row for each destination, and a column for each switch."""
        channel = np.minimum(entries, min(self.width - 1, NO_PORT)) + np.arange(self.count) * self.width
        delivered = 2 * self.count
        following = np.where(channel == self.exit[owner, None], delivered, self.leads_to[channel])
        states = np.hstack([following, np.tile(np.arange(self.count, delivered + 1), (len(owner), 1))])
        for _ in range(self.count.bit_length()):  # each round doubles the number of hops taken
            if (states[:, : self.count] >= self.count).all():
                break
            states[:, : self.count] = np.take_along_axis(states, states[:, : self.count], axis=1)
        fate = states[:, self.leaves]
        weight = self.senders[self.leaves] - (self.leaves == self.exit[owner, None] // self.width)
        row, leaf = np.nonzero((fate != delivered) & (weight > 0))
        if len(row):
            self._record_lost(owner[row], leaf, fate[row, leaf], weight[row, leaf])
        row, leaf = np.nonzero((fate == delivered) & (weight > 0))
        self._carry(channel.ravel(), following.ravel(), row * self.count, self.leaves[leaf], weight[row, leaf])

    def _record_lost(self, port: _Indexes, leaf: _Indexes, fate: _Indexes, weight: _Indexes) -> None:
        self.cut_off[port, leaf] = True
        keys, inverse = np.unique(fate * len(self.ports) + port, return_inverse=True)
        for key, pairs in zip(keys.tolist(), np.bincount(inverse, weight).tolist()):
            state, destination = divmod(key, len(self.ports))
            lost = self.lost[state % self.count, state < self.count]
            lost[destination] = max(lost.get(destination, 0), int(pairs))

    def _carry(self, channel: _Indexes, following: _Indexes, row: _Indexes, at: _Indexes, weight: _Indexes) -> None:
        """Move the flows that will arrive, hop by hop."""
        used = np.zeros(len(channel), np.bool_)
        previous, hops = None, 0
        while len(at):
            hops += 1
            entry = row + at
            used[entry] = True
            taken, at = channel[entry], following[entry]
            np.add.at(self.flows, taken, weight.astype(np.float64))
            onward = at < self.count
            if arrived := int(weight[~onward].sum()):
                self.hops[hops] += arrived
            row, at, weight, taken = row[onward], at[onward], weight[onward], taken[onward]
            if previous is not None:
                self.depends[previous[onward] * self.width + taken % self.width] = True
            previous = taken
        np.add.at(self.destinations, channel[used], 1)

    def _cycle(self) -> list[int]:
        """A cycle of channels, each of which waits for credit from the next; empty when there is none."""
        waiting, port = np.divmod(np.flatnonzero(self.depends), self.width)
        awaited = self.leads_to[waiting] * self.width + port
        while True:  # a channel that waits for none is in no cycle
            waits = np.zeros(self.count * self.width, np.bool_)
            waits[waiting] = True
            kept = waits[awaited]
            if kept.all():
                break
            waiting, awaited = waiting[kept], awaited[kept]
        onward: dict[int, list[int]] = defaultdict(list)
        for first, second in zip(waiting.tolist(), awaited.tolist()):
            onward[first].append(second)
        return _short_cycle(onward) if onward else []


def _short_cycle(onward: Mapping[int, list[int]]) -> list[int]:
    """The shortest cycle through one channel, in a graph where every channel has a successor."""
    start, visited = min(onward), set()
    while start not in visited:
        visited.add(start)
        start = onward[start][0]
    paths = {start: [start]}
    queue = [start]
    while start not in onward[channel := queue.pop(0)]:
        for after in onward[channel]:
            if after not in paths:
                paths[after] = [*paths[channel], after]
                queue.append(after)
    return paths[channel]
