"""Folding a fabric that is too wide to draw into pods, under the switches that join them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from fabricops.model.hostlist import natural_key
from fabricops.topology.graph import components

WIDEST_TIER = 48
_SMALL_POD, _PACKED_POD = 4, 16


class Pods(NamedTuple):
    """`above` has the switches that are in no pod. A fabric that can be drawn whole is a single pod."""

    pods: list[list[str]]
    above: list[str]


def fold(tier: Mapping[str, int], links: Iterable[tuple[str, str]], homes: Iterable[Collection[str]]) -> Pods:
    """Take off the upper tiers until what hangs together is narrow enough. `homes` has the switches of each node.

    Leaves that share nodes stay together, as the rails of one rack do, unless that chains too many of them.
    """
    ordered = sorted(tier, key=natural_key)
    if _is_narrow(tier, ordered):
        return Pods([ordered] if ordered else [], [])
    upward = {(a, b) for a, b in links if tier[a] != tier[b]}
    shared = {(min(switches), name) for switches in homes for name in switches}
    attempts = [(top, upward | shared) for top in range(max(tier.values()), 0, -1)]
    for top, joined in [*attempts, (min(tier.values()), set())]:
        neighbours: dict[str, set[str]] = {name: set() for name in ordered if tier[name] <= top}
        for a, b in joined:
            if a in neighbours and b in neighbours:
                neighbours[a].add(b)
                neighbours[b].add(a)
        parts = [sorted(part, key=lambda name: (tier[name], natural_key(name))) for part in components(neighbours)]
        if parts and all(_is_narrow(tier, part) for part in parts):
            break
    parts.sort(key=lambda part: natural_key(part[0]))
    return Pods(_packed(parts), [name for name in ordered if name not in neighbours])


def _is_narrow(tier: Mapping[str, int], switches: Iterable[str]) -> bool:
    return all(count <= WIDEST_TIER for count in Counter(tier[name] for name in switches).values())


def _packed(parts: list[list[str]]) -> list[list[str]]:
    """Switches that stand alone are put together in the order of their names, which is usually that of the racks."""
    packs: list[list[str]] = []
    for part in parts:
        if len(part) < _SMALL_POD:
            if not packs or len(packs[-1]) + len(part) > _PACKED_POD:
                packs.append([])
            packs[-1] += part
    return [part for part in parts if len(part) >= _SMALL_POD] + packs
