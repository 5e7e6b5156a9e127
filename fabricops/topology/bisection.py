"""Bisection bandwidth: the least that can flow one way between two halves of the host ports.

Finding the worst split is NP-hard. Small graphs are searched whole. For the others, a few likely splits give an upper
bound and an oblivious routing gives a lower one; on a regular fat tree the two meet, and on one that lacks a few
cables they differ by about the bandwidth of those.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fabricops.topology.graph import tiers

Capacity = Mapping[str, Mapping[str, float]]

_SEARCHED_VERTICES = 18
_SPECTRAL_VERTICES = 1500
_ROUTING_STEPS = 6_000_000
_SOURCE, _SINK = " source", " sink"
_EPSILON = 1e-6


class Bisection(NamedTuple):
    """`full` is what the host ports themselves allow."""

    at_most: float
    at_least: float
    full: float

    @property
    def exact(self) -> bool:
        return self.at_most - self.at_least < _EPSILON * max(1, self.full)


def bisect(capacity: Capacity, ports: Mapping[str, Sequence[float]], tier: Mapping[str, int]) -> Bisection:
    """`ports` has the rates of each switch's host ports, and `tier` is 1 for a leaf."""
    supply = {name: sum(rates) for name, rates in ports.items()}
    total, half = sum(supply.values()), 0.0
    for rate in sorted((rate for rates in ports.values() for rate in rates), reverse=True):
        half += rate if half + rate <= total / 2 + _EPSILON else 0
    if len(capacity) <= _SEARCHED_VERTICES:
        least = _search(capacity, supply, half)
        return Bisection(least, least, half)
    at_least, at_most = _guaranteed_by_climbing(capacity, supply, tier, half), half
    if not Bisection(at_most, at_least, half).exact:
        highest = max(tier.get(name, 0) for name in capacity)
        top = [name for name in capacity if tier.get(name, 0) == highest]
        at_least = max(at_least, half * _guaranteed_share(capacity, supply, top))
    for order in _orders(capacity, supply):
        if Bisection(at_most, at_least, half).exact:
            break
        at_most = min(at_most, _flow_between_halves(capacity, supply, order, half))
    return Bisection(at_most, min(at_least, at_most), half)


def _search(capacity: Capacity, supply: Mapping[str, float], half: float) -> float:
    """Try every set of switches. Host ports that must change sides to even the halves are cut too."""
    subsets = np.arange(1 << len(capacity))
    side = {name: (subsets >> bit & 1).astype(np.bool_) for bit, name in enumerate(capacity)}
    cut = np.abs(sum((side[name] * rate for name, rate in supply.items()), np.zeros(len(subsets))) - half)
    for name, peers in capacity.items():
        for peer, rate in peers.items():
            if name < peer:
                cut += (side[name] ^ side[peer]) * rate
    return float(cut.min())


def _guaranteed_by_climbing(
    capacity: Capacity, supply: Mapping[str, float], tier: Mapping[str, int], half: float
) -> float:
    """What passes between any two halves when every port spreads its traffic over the roots of the tree.

    Each root hands on to one half what it gets from the other. Whatever cannot climb to its root, or would overload a
    link, is given up: so a lost cable costs its own bandwidth, and does not set the pace of every port.
    """
    order = sorted(capacity, key=lambda name: tier.get(name, 0))
    above = {name: [peer for peer in capacity[name] if tier.get(peer, 0) > tier.get(name, 0)] for name in order}
    roots = [name for name in order if not above[name]]
    reaches = dict(zip(roots, np.eye(len(roots), dtype=np.bool_), strict=True))
    for name in reversed(order):
        if above[name]:
            reaches[name] = np.logical_or.reduce([reaches[peer] for peer in above[name]])
    total = sum(supply.values())
    served = sum((reaches[name] * rate for name, rate in supply.items()), np.zeros(len(roots)))
    useful = served > 0.75 * total
    if not useful.any():
        return 0
    widths = np.array([sum(capacity[root].values()) or 1 for root in roots])
    best = 0.0
    for weights in (useful / useful.sum(), useful * widths / (useful * widths).sum()):
        carried = {name: supply.get(name, 0) * weights * reaches[name] for name in order}
        links: list[tuple[float, float]] = []
        for name in (name for name in order if above[name]):
            rates = np.array([reaches[peer] * capacity[name][peer] for peer in above[name]])
            flows = rates * carried[name] / np.maximum(rates.sum(axis=0), _EPSILON)
            for peer, flow in zip(above[name], flows, strict=True):
                carried[peer] = carried[peer] + flow
                links.append((capacity[name][peer], float(flow.sum())))
        best = max(best, _at_the_best_pace(half - float(weights @ (total - served)), links))
    return best


def _at_the_best_pace(gain: float, links: Collection[tuple[float, float]]) -> float:
    """The most that `pace * gain` less the overload of every link comes to. A link is its rate and its full load."""
    pace, slope = 1.0, gain
    for full_at, load in sorted((rate / load, load) for rate, load in links if load > rate):
        if (slope := slope - load) <= 0:
            pace = full_at
            break
    return max(0, pace * gain - sum(max(0, pace * load - rate) for rate, load in links))


def _guaranteed_share(capacity: Capacity, supply: Mapping[str, float], top: Collection[str]) -> float:
    """The share of line rate that every port keeps when all traffic detours evenly over the top switches."""
    edges = sum(map(len, capacity.values()))
    if not top or len(top) * edges > _ROUTING_STEPS:
        return 0
    load: dict[tuple[str, str], float] = defaultdict(float)
    for root in top:
        distance = tiers(capacity, [root])
        if not supply.keys() <= distance.keys():
            return 0
        carried = defaultdict(float, supply)
        for name in reversed(distance):
            if carried[name]:
                nearer = {peer: rate for peer, rate in capacity[name].items() if distance[peer] < distance[name]}
                width = sum(nearer.values())
                for peer, rate in nearer.items():
                    carried[peer] += carried[name] * rate / width
                    load[min(name, peer), max(name, peer)] += carried[name] * rate / width
    return min([1, *(capacity[a][b] * len(top) / carried for (a, b), carried in load.items())])


def _orders(capacity: Capacity, supply: Mapping[str, float]) -> Iterator[list[str]]:
    """Orders of the switches that have hosts, in which the first half is likely to be badly joined to the second."""
    yield list(supply)
    yield sorted(supply, key=lambda name: sum(capacity[name].values()) / supply[name])
    distance = tiers(capacity, list(supply)[:1])
    yield sorted(supply, key=lambda name: distance.get(name, math.inf))
    if len(capacity) <= _SPECTRAL_VERTICES:
        index = {name: number for number, name in enumerate(capacity)}
        weights = np.zeros((len(index), len(index)))
        for name, peers in capacity.items():
            weights[index[name], [index[peer] for peer in peers]] = list(peers.values())
        fiedler = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights)[1][:, 1]
        yield sorted(supply, key=lambda name: fiedler[index[name]])


def _flow_between_halves(capacity: Capacity, supply: Mapping[str, float], order: Sequence[str], half: float) -> float:
    room: dict[str, dict[str, float]] = {name: dict(peers) for name, peers in capacity.items()}
    room[_SOURCE], room[_SINK] = {}, {}
    for name in order:
        sending = min(half, supply[name])
        half -= sending
        room[_SOURCE][name], room[name][_SOURCE] = sending, 0
        room[name][_SINK], room[_SINK][name] = supply[name] - sending, 0
    flow = 0.0
    while True:  # Dinic's algorithm
        open_edges = {name: [peer for peer, left in peers.items() if left > _EPSILON] for name, peers in room.items()}
        level = tiers(open_edges, [_SOURCE])
        if _SINK not in level:
            return flow
        onward = {name: [peer for peer in open_edges[name] if level[peer] > level[name]] for name in level}
        flow += _blocking_flow(room, onward)


def _blocking_flow(room: dict[str, dict[str, float]], onward: Mapping[str, list[str]]) -> float:
    flow, path = 0.0, [_SOURCE]
    while path:
        here = path[-1]
        if here == _SINK:
            amount = min(room[a][b] for a, b in zip(path, path[1:]))
            for a, b in zip(path, path[1:]):
                room[a][b] -= amount
                room[b][a] += amount
            flow, path = flow + amount, [_SOURCE]
        elif not onward[here]:
            path.pop()
            if path:
                onward[path[-1]].pop()
        elif room[here][onward[here][-1]] > _EPSILON:
            path.append(onward[here][-1])
        else:
            onward[here].pop()
    return flow
