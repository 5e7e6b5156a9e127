"""The ports between two nodes, in the order in which traffic meets them, on every cabled shortest path."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fabricops.jobs.settings import job_nics
from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.hostlist import natural_key
from fabricops.model.sections.cabling import End
from fabricops.model.site import Fabric, Site
from fabricops.topology.paths import Crossings, distances, switch_graph


class Crossing(NamedTuple):
    """Traffic going `in` to a port or `out` of it. `hop` counts devices from the sender, which is 0."""

    hop: int
    direction: str
    end: End


class Route(NamedTuple):
    fabric: Fabric
    sender: str
    receiver: str
    crossings: Sequence[Crossing]
    paths: int


def route(site: Site, sender: str, receiver: str, fabric_name: str | None) -> Route:
    """Each end is `node`, for all the NICs that a job uses, or `node:nic`. A job may cross from rail to rail."""
    named = [_named(site, text) for text in (sender, receiver)]
    if named[0][0] == named[1][0]:
        raise InputError("trace takes two different nodes")
    chosen = {site.nodes[node].type.nics[nic].fabric for node, nic in named if nic} | ({fabric_name} - {None})
    shared = set.intersection(*({nic.fabric for nic in site.nodes[node].type.nics.values()} for node, _ in named))
    if not shared or len(chosen) > 1 or not chosen <= shared:
        raise InputError(f"{sender} and {receiver} are not both on {fabric_name or 'one fabric'}")
    fabric = site.fabrics[job_nics(site.nodes[named[0][0]], tuple(filter(None, chosen or shared)))[0].fabric]
    starts, ends = (_cabled(site, fabric, node, nic) for node, nic in named)
    crossings, paths = _between(fabric, starts, ends)
    if not paths:
        raise InputError(f"the cabling of {fabric.name} has no path from {sender} to {receiver}")
    crossings.sort(key=lambda each: (each.hop, each.direction, natural_key(str(each.end))))
    return Route(fabric, named[0][0], named[1][0], crossings, paths)


def _named(site: Site, text: str) -> tuple[str, str]:
    node, _, nic = text.partition(":")
    if node not in site.nodes:
        raise InputError(f"intent has no node {node}: {did_you_mean(node, site.nodes)}")
    if nic and nic not in site.nodes[node].type.nics:
        raise InputError(f"{node} has no NIC '{nic}': {did_you_mean(nic, site.nodes[node].type.nics)}")
    return node, nic


def _cabled(site: Site, fabric: Fabric, node: str, nic: str) -> dict[End, End]:
    """The far end of each of the NICs."""
    ends = [
        End(node, name) for name in ([nic] if nic else [n.name for n in job_nics(site.nodes[node], (fabric.name,))])
    ]
    cabled = {end: fabric.cable_at[end].other(end) for end in ends if end in fabric.cable_at}
    if not cabled:
        raise InputError(f"trace follows the cabling in intent, which has no cable for {ends[0]}")
    return cabled


def _between(fabric: Fabric, starts: dict[End, End], ends: dict[End, End]) -> tuple[list[Crossing], int]:
    direct = [(nic, far) for nic, far in starts.items() if far in ends]
    if direct:  # back to back
        return [each for a, b in direct for each in (Crossing(0, "out", a), Crossing(1, "in", b))], len(direct)
    graph = switch_graph(fabric)
    sources, sinks = (Counter(far.chassis for far in side.values() if far.chassis in graph) for side in (starts, ends))
    crossings = Crossings(graph, sources, sinks)
    found = []
    parallel: Counter[tuple[str, str]] = Counter()
    for cable in fabric.cables:
        for here, there in ((cable.a, cable.b), (cable.b, cable.a)):
            if (depth := crossings.depth.get((here.chassis, there.chassis))) is not None:
                found += [Crossing(depth + 1, "out", here), Crossing(depth + 2, "in", there)]
                parallel[here.chassis, there.chassis] += 1
    last = max((each.hop for each in found), default=1)
    useful = {source for sink in sinks for source in crossings.reaching(sink)}
    for nic, far in starts.items():
        found += [Crossing(0, "out", nic), Crossing(1, "in", far)] if far.chassis in useful else []
    for nic, far in ends.items():
        found += [Crossing(last, "out", far), Crossing(last + 1, "in", nic)] if crossings.reaching(far.chassis) else []
    paths = 0
    for source, nics in sources.items():
        hops = distances(graph, source)
        ways = Counter({source: nics})
        for name in hops:
            for peer in (peer for peer in graph[name] if hops[peer] == hops[name] + 1):
                ways[peer] += ways[name] * parallel[name, peer]
        paths += sum(ways[sink] * count for sink, count in sinks.items())
    return found, paths
