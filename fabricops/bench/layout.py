"""What the search for slow parts knows of a fabric: its parts, their rated speeds, and the parts that a flow crosses.

Parts are numbered, NICs first. Part p has the channels 2p and 2p + 1, one for each direction; a NIC sends on its first.
"""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabricops.model.hostlist import natural_key
from fabricops.model.sections.cabling import Cable, End
from fabricops.topology.routes import NoRoute, Routes

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Channels = tuple[int, ...]
Flow = tuple[int, int]

_ROUTES_PER_CHANNEL = 16
_ROUTES_SAMPLED = 300_000
# Hashing never fills a leaf's uplinks evenly, so no more than this share of them is asked for.
_HASHED_SHARE = 0.75


class Port(NamedTuple):
    """A NIC under test. `leaf` is empty where the cabling is not known. It reaches only those of its `partition`."""

    end: End
    leaf: str
    rail: str
    rate_gbps: float
    partition: str = ""


class Trunk(NamedTuple):
    """One cable between switches; or, where paths are hidden, all the uplinks of the leaf `bundle_of`."""

    cables: tuple[Cable, ...]
    rate_gbps: float
    bundle_of: str | None = None


class Route(NamedTuple):
    """The way from any NIC of one group to one NIC."""

    group: int
    receiver: int
    channels: Channels


class Round(NamedTuple):
    """Flows that run at once. `channels` has a row for each, and `expected_gbps` its fair share of a sound fabric."""

    flows: Sequence[Flow]
    channels: Indexes
    expected_gbps: Floats


def fair_shares(channels: Indexes, capacity: Floats) -> Floats:
    """Max-min fair rates: a channel that is the bottleneck of all its flows is split evenly, and the rest go on."""
    rates, left, waiting = np.zeros(len(channels)), capacity.copy(), np.arange(len(channels))
    while len(waiting):
        rows = channels[waiting]
        users = np.bincount(rows.ravel(), minlength=len(left))
        offered = (left / np.maximum(users, 1))[rows]
        least = offered.min(axis=1)
        limiting = offered <= least[:, None] * (1 + 1e-9)
        full = np.bincount(rows[limiting], minlength=len(left)) == users
        settled = (limiting & full[rows]).any(axis=1)
        rates[waiting[settled]] = least[settled]
        left -= loads(rows[settled], least[settled], len(left))
        waiting = waiting[~settled]
    return rates


def loads(channels: Indexes, rates: Floats, size: int) -> Floats:
    """What each channel carries."""
    return np.asarray(np.bincount(channels.ravel(), np.repeat(rates, channels.shape[1]), size), np.float64)


class Layout:
    """`between` gives the trunks' channels from one NIC to another, or None without a route."""

    def __init__(
        self,
        ports: Sequence[Port],
        trunks: Sequence[Trunk] = (),
        between: Callable[[int, int], Channels | None] = lambda sender, receiver: (),
        *,
        cross_rail: bool = False,
    ) -> None:
        self.ports, self.trunks, self.between, self.cross_rail = ports, trunks, between, cross_rail
        if len({port.partition for port in ports}) > 1:
            self.between = lambda a, b: between(a, b) if ports[a].partition == ports[b].partition else None
        rates = [*(port.rate_gbps for port in ports), *(trunk.rate_gbps for trunk in trunks)]
        # The last channel stands for none, and pads the rows of short paths.
        self.capacity: Floats = np.append(np.repeat(np.array(rates, np.float64), 2), np.inf)
        self.padding = len(self.capacity) - 1
        alike: dict[tuple[str, str, float], list[int]] = defaultdict(list)
        self.rails: dict[str, list[int]] = defaultdict(list)
        for index, port in enumerate(ports):
            alike[port.rail, port.leaf, port.rate_gbps].append(index)
            self.rails[port.rail].append(index)
        # NICs of one rail, leaf and speed can test each other without crossing anything else.
        self.groups = [alike[key] for key in sorted(alike, key=lambda key: (key[0], natural_key(key[1])))]
        self.group_of = {index: number for number, group in enumerate(self.groups) for index in group}

    @property
    def hides_paths(self) -> bool:
        return any(trunk.bundle_of for trunk in self.trunks)

    def round(self, flows: Sequence[Flow], paths: Iterable[Channels] | None = None) -> Round:
        middles = [self.between(*flow) or () for flow in flows] if paths is None else list(paths)
        width = max(map(len, middles), default=0)
        pads = [(self.padding,) * (width - length) for length in range(width + 1)]
        rows = [(2 * a, 2 * b + 1, *path, *pads[len(path)]) for (a, b), path in zip(flows, middles, strict=True)]
        channels = np.array(rows, np.intp).reshape(len(flows), width + 2)
        return Round(flows, channels, fair_shares(channels, self.capacity))

    @cached_property
    def routes_through(self) -> dict[int, list[Route]]:
        """Some routes that cross each trunk channel; the channels of the longest routes come first.

        Switches forward by destination, so one NIC stands for its group. A large fabric's routes are sampled.
        """
        found: dict[int, list[Route]] = defaultdict(list)
        slowest = min(port.rate_gbps for port in self.ports)
        room = [_ROUTES_PER_CHANNEL * math.ceil(rate / slowest) for rate in self.capacity[:-1].tolist()]
        for group, receiver in self._samples() if self.trunks else ():
            channels = self.between(self.groups[group][0], receiver) or ()
            route = Route(group, receiver, channels)
            for channel in channels:
                if len(found[channel]) < room[channel]:
                    found[channel].append(route)
        return dict(sorted(found.items(), key=lambda item: -len(item[1][0].channels)))

    def _samples(self) -> Iterable[tuple[int, int]]:
        """(sending group, receiver): from the neighbouring groups first, then from others in a fixed random order."""
        chance = random.Random(0)
        pools: dict[str, list[int]] = defaultdict(list)
        for number, group in enumerate(self.groups):
            pools["" if self.cross_rail else self.ports[group[0]].rail].append(number)
        count = max(_ROUTES_PER_CHANNEL, _ROUTES_SAMPLED // len(self.ports))
        for pool in pools.values():
            near = list(dict.fromkeys([1, len(pool) - 1]))[: len(pool) - 1]
            far = range(2, len(pool) - 1)
            receivers = [(place, each) for place, number in enumerate(pool) for each in self.groups[number]]
            steps = [[*near, *chance.sample(far, min(count, len(far)))] for _ in receivers]
            for turn in zip(*steps, strict=True):
                for (place, receiver), step in zip(receivers, turn, strict=True):
                    yield pool[place - step], receiver


def static_layout(ports: Sequence[Port], routes: Routes) -> Layout:
    """A subnet whose forwarding tables give every flow's path."""
    fastest = max(port.rate_gbps for port in ports)
    inner = [c for c in routes.leaving.values() if c.a < c.b and {c.a.device, c.b.device} <= routes.tables.keys()]
    channel_from = {end: 2 * n + side for n, c in enumerate(inner, len(ports)) for side, end in enumerate((c.a, c.b))}

    def between(sender: int, receiver: int) -> Channels | None:
        if ports[sender].leaf == ports[receiver].leaf:
            return ()
        try:
            return tuple([channel_from[cable.a] for cable in routes.path(ports[sender].end, ports[receiver].end)[1:-1]])
        except NoRoute:
            return None

    return Layout(ports, [Trunk((cable,), cable.rate_gbps or fastest) for cable in inner], between, cross_rail=True)


def hidden_layout(ports: Sequence[Port], inner: Iterable[Cable], *, cross_rail: bool) -> Layout:
    """A fabric that spreads flows by ECMP or adaptive routing: all that is known is the leaves that they cross."""
    fastest = max(port.rate_gbps for port in ports)
    uplinks: dict[str, list[Cable]] = {port.leaf: [] for port in ports}
    for cable in inner:
        for near, far in (cable[:2], cable[1::-1]):
            uplinks.get(near.device, []).append(Cable(near, far, cable.rate_gbps))
    trunks = []
    for leaf, cables in uplinks.items():
        if rates := [cable.rate_gbps or fastest for cable in cables]:
            trunks.append(Trunk(tuple(cables), max(_HASHED_SHARE * sum(rates), min(rates)), leaf))
    upward = {trunk.bundle_of: 2 * number for number, trunk in enumerate(trunks, len(ports))}

    def between(sender: int, receiver: int) -> Channels:
        start, end = ports[sender].leaf, ports[receiver].leaf
        return (upward[start], upward[end] + 1) if start != end and start in upward and end in upward else ()

    return Layout(ports, trunks, between, cross_rail=cross_rail)
