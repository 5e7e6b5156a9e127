"""What one failure costs: that of a switch of each tier, of a cable between two tiers, or of a host's cable."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from fabricops.model.hostlist import expand
from fabricops.topology.capacity import after_losing
from fabricops.topology.network import Network

# The nodes and host ports that a loss cuts off, and the largest share that it takes of a neighbour's bandwidth.
_Harm = tuple[int, int, float]


def failures(network: Network, single_points: list[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """Each kind of part is shown by the one whose loss does most harm. Only its bisection is worked out."""
    cut_off = {
        point["part"].partition(" to ")[0]: (len(expand(point["nodes_cut_off"])), point["ports_lost"])
        for point in single_points
    }
    harms: dict[str, dict[str, _Harm]] = defaultdict(dict)
    for kind, part, (nodes, ports, share) in _parts(network):
        harms[kind][part] = (*cut_off.get(part, (nodes, ports)), share)
    for kind, parts in harms.items():
        worst = max(parts, key=parts.__getitem__)
        left = after_losing(network, [worst])
        del left["parts"], left["leaves"]
        yield {"kind": kind, "part": worst, **left}


def _parts(network: Network) -> Iterator[tuple[str, str, _Harm]]:
    tier, capacity = network.tier, network.capacity
    towards: dict[tuple[str, int], float] = defaultdict(float)
    for name in tier:
        for peer, rate in capacity[name].items():
            towards[name, tier[peer]] += rate
    for name, level in tier.items():
        shares = (rate / towards[peer, level] for peer, rate in capacity[name].items() if tier[peer] <= level)
        yield f"switch of tier {level}", name, (0, len(network.attached.get(name, ())), max(shares, default=0))
    for cable in network.switch_cables:
        ends = [network.vertex[end.device] for end in (cable.a, cable.b)]
        if ends[0] != ends[1] and ends[0] in tier:
            lower, upper = sorted(ends, key=tier.__getitem__)
            share = network.rate(cable) / towards[lower, tier[upper]]
            yield f"cable from tier {tier[lower]} to {tier[upper]}", str(cable.a), (0, 0, share)
    ports = Counter(cable.a.device for cable in network.host_cables)
    for cable in network.host_cables:
        yield "host's cable", str(cable.a), (int(ports[cable.a.device] == 1), 1, 1 / ports[cable.a.device])
