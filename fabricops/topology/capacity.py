"""The figures of a fabric's design, as `topology show` gives them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from fabricops.model.hostlist import compress, natural_key
from fabricops.model.sections.cabling import Cable
from fabricops.topology.bisection import Bisection, bisect
from fabricops.topology.cabling import is_internal
from fabricops.topology.graph import Neighbours, components, weak_points
from fabricops.topology.network import Network


def describe(network: Network, without: Collection[str] = ()) -> dict[str, Any]:
    """JSON values. With `without`, the figures that are left after the loss of those parts stand beside them."""
    cables = [cable for cable in network.cables if not is_internal(cable)]
    by_tier = defaultdict(list)
    for name, tier in network.tier.items():
        by_tier[tier].append(name)
    described = {
        "name": network.name,
        "shape": _shape(network),
        "counts": {
            "nodes": len(_nodes(network.host_cables)),
            "switches": len({name.partition("/")[0] for name in network.switches}),
            "chips": len(network.switches),
            "cables": len(cables),
            "host_cables": len(network.host_cables),
            "switch_cables": sum(not is_internal(cable) for cable in network.switch_cables),
            "links_inside_directors": len(network.cables) - len(cables),
        },
        "tiers": [{"tier": tier, "count": len(names), "switches": compress(names)} for tier, names in by_tier.items()],
        **_capacity(network),
        "rails": _rails(network),
        "single_points_of_failure": list(_single_points(network)),
    }
    if without:
        described["without"] = after_losing(network, without)
    return described


def after_losing(network: Network, parts: Collection[str]) -> dict[str, Any]:
    """What these switches or cables take with them, and the figures of what is left."""
    rest = network.without(parts)
    lost = _cut_off(network, rest.capacity, {cable.a for cable in rest.host_cables})
    gone = {cable.a for cable in lost}
    rest = Network(rest.name, rest.switches, [cable for cable in rest.cables if cable.a not in gone], rest.leaves)
    return {"parts": list(parts), **_losses(network, lost), **_capacity(rest)}


def _nodes(cables: Collection[Cable]) -> set[str]:
    return {cable.a.device for cable in cables}


def _shape(network: Network) -> str:
    if len(network.capacity) < 2:
        return "single switch" if network.capacity else "no switch"
    tier = network.tier
    if any(tier.get(name) == tier.get(peer) for name, peers in network.capacity.items() for peer in peers):
        return "mesh"
    return "fat tree" if any(network.capacity.values()) else "separate switches"


def _capacity(network: Network) -> dict[str, Any]:
    def gbps(amount: float) -> float | None:
        return round(amount, 1) if network.usual_rate else None

    leaves = []
    for name, cables in network.attached.items():
        if network.tier.get(name) == 1:
            down, up = sum(map(network.rate, cables)), sum(network.capacity[name].values())
            ratio = round(down / up, 3) if up else None
            leaves.append({"name": name, "down_gbps": gbps(down), "up_gbps": gbps(up), "oversubscription": ratio})
    found = _bisection(network)
    return {
        "leaves": leaves,
        "oversubscription": max(filter(None, (leaf["oversubscription"] for leaf in leaves)), default=None),
        "bisection": {
            "gbps": gbps(found.at_most),
            "exact": found.exact,
            "at_least_gbps": gbps(found.at_least),
            "percent_of_full": round(100 * found.at_most / found.full, 1) if found.full else None,
        },
    }


def _planes(network: Network) -> list[set[str]]:
    """The parts with hosts. They are one, unless each serves the same nodes, as rails without a common spine do."""
    parts = [part for part in components(network.capacity) if not part.isdisjoint(network.attached)]
    served = {frozenset(cable.a.device for name in part for cable in network.attached.get(name, ())) for part in parts}
    return parts if len(served) <= 1 else [set().union(*parts)]


def _bisection(network: Network) -> Bisection:
    planes = []
    for plane in _planes(network):
        capacity = {name: peers for name, peers in network.capacity.items() if name in plane}
        ports = {name: list(map(network.rate, cables)) for name, cables in network.attached.items() if name in plane}
        planes.append(bisect(capacity, ports, network.tier))
    return Bisection(*(sum(plane[field] for plane in planes) for field in range(3)))


def _rails(network: Network) -> dict[str, Any]:
    """A NIC is on its rail when most NICs of its leaf have the same rail."""
    ports = Counter(cable.a.device for cable in network.host_cables)
    rails: Mapping[Any, object] = (
        {cable.a: cable.a.port for cable in network.host_cables if ports[cable.a.device] > 1}
        if network.rails is None
        else network.rails
    )
    on, off = 0, []
    for cables in network.attached.values():
        ends = [cable.a for cable in cables if cable.a in rails]
        for usual, count in Counter(rails[end] for end in ends).most_common(1):
            mostly = 2 * count > len(ends)
            on += count if mostly else 0
            off += [str(end) for end in ends if not mostly or rails[end] != usual]
    if not on + len(off):
        return {"alignment": "no rails", "percent": None, "off_rail": []}
    alignment = "aligned" if not off else "partly aligned" if on >= len(off) else "not aligned"
    listed = sorted(off, key=natural_key) if on >= len(off) else []
    return {"alignment": alignment, "percent": round(100 * on / (on + len(off)), 1), "off_rail": listed}


def _cut_off(network: Network, rest: Neighbours, linked: Collection[object] | None = None) -> list[Cable]:
    """The host cables outside the largest remaining piece of their part of the network."""
    pieces = components(rest)
    kept: set[str] = set()
    for part in components(network.capacity):
        inside = [piece for piece in pieces if piece <= part]
        kept |= max(inside, key=lambda piece: sum(len(network.attached.get(name, ())) for name in piece), default=set())
    return [
        cable
        for name, cables in network.attached.items()
        for cable in cables
        if name not in kept or (linked is not None and cable.a not in linked)
    ]


def _losses(network: Network, lost: Collection[Cable], ports: Counter[str] | None = None) -> dict[str, Any]:
    ports = ports or Counter(cable.a.device for cable in network.host_cables)
    gone = Counter(cable.a.device for cable in lost)
    return {
        "ports_lost": len(lost),
        "nodes_cut_off": compress(node for node in gone if gone[node] == ports[node]),
        "nodes_degraded": compress(node for node in gone if gone[node] < ports[node]),
    }


def _single_points(network: Network) -> Iterator[dict[str, Any]]:
    """Switches and cables between switches whose loss cuts a node off, or cuts off the hosts of another switch."""
    graph = network.capacity
    ports = Counter(cable.a.device for cable in network.host_cables)
    chips = defaultdict(set)
    for name in graph:
        chips[name.partition("/")[0]].add(name)
    joints, bridges = weak_points(graph)
    for chassis, own in chips.items():
        direct = lost = [cable for name in own for cable in network.attached.get(name, ())]
        if len(own) > 1 or own <= joints:
            lost = _cut_off(network, {name: peers.keys() - own for name, peers in graph.items() if name not in own})
        losses = _losses(network, lost, ports)
        if losses["nodes_cut_off"] or len(lost) > len(direct):
            yield {"kind": "switch", "part": chassis, **losses}
    between = defaultdict(list)
    for cable in network.switch_cables:
        between[frozenset(network.vertex[end.device] for end in (cable.a, cable.b))].append(cable)
    for pair in sorted(map(sorted, bridges)):
        cable, *parallel = between[frozenset(pair)]
        rest = {name: peers.keys() - pair if name in pair else peers for name, peers in graph.items()}
        if not parallel and (lost := _cut_off(network, rest)):
            yield {"kind": "cable", "part": f"{cable.a} to {cable.b}", **_losses(network, lost, ports)}
