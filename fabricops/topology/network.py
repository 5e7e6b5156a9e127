"""A fabric as a graph, whether it comes from intent, a capture or a cable sheet."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.hostlist import natural_key
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Fabric, Site
from fabricops.topology.cabling import is_internal
from fabricops.topology.graph import find_leaves, settled_tiers, tiers

_SPINE_CHIP = re.compile(r"/S\d+/")


@dataclass(frozen=True)
class Network:
    """`switches` are devices: a director's chips, each by itself. A host's end of a cable is `a`.

    `leaves` are inferred unless given. `rails` has the rail of each NIC that is on one; None where nobody has said,
    and NICs of the same name are then taken for one rail. `guids` is keyed like a site's identities.
    """

    name: str
    switches: Collection[str]
    cables: Collection[Cable]
    leaves: Collection[str] = ()
    rails: Mapping[End, int] | None = None
    guids: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def vertex(self) -> dict[str, str]:
        """The vertex of each switch. A director whose inner links are not known counts as one non-blocking switch."""
        opened = {cable.a.chassis for cable in self.cables if is_internal(cable)}
        chassis = {name: name.partition("/")[0] for name in sorted(self.switches, key=natural_key)}
        return {name: name if own in opened else own for name, own in chassis.items()}

    @cached_property
    def host_cables(self) -> list[Cable]:
        return [cable for cable in self.cables if cable.a.device not in self.vertex and cable.b.device in self.vertex]

    @cached_property
    def switch_cables(self) -> list[Cable]:
        return [cable for cable in self.cables if cable.a.device in self.vertex]

    @cached_property
    def usual_rate(self) -> float | None:
        rates = Counter(cable.rate_gbps for cable in self.cables if cable.rate_gbps)
        return rates.most_common(1)[0][0] if rates else None

    def rate(self, cable: Cable) -> float:
        """Where no rate is known at all, every cable counts as 1."""
        return cable.rate_gbps or self.usual_rate or 1

    @cached_property
    def capacity(self) -> dict[str, dict[str, float]]:
        """The summed rate of the cables between each two vertices."""
        capacity: dict[str, dict[str, float]] = {name: {} for name in self.vertex.values()}
        for cable in self.switch_cables:
            a, b = self.vertex[cable.a.device], self.vertex[cable.b.device]
            if a != b:
                capacity[a][b] = capacity[b][a] = capacity[a].get(b, 0) + self.rate(cable)
        return capacity

    @cached_property
    def attached(self) -> dict[str, list[Cable]]:
        """The host cables of each vertex that has some."""
        attached = defaultdict(list)
        for cable in self.host_cables:
            attached[self.vertex[cable.b.device]].append(cable)
        return {name: attached[name] for name in self.capacity if name in attached}

    @cached_property
    def tier(self) -> dict[str, int]:
        """1 for a leaf. A vertex that reaches no leaf is left out."""
        if leaves := [name for name in self.capacity if name in self.leaves]:
            return tiers(self.capacity, leaves)
        hosts = {name: len(cables) for name, cables in self.attached.items()}
        spine_chips = {name for name in self.capacity if _SPINE_CHIP.search(name)}
        return settled_tiers(self.capacity, find_leaves(self.capacity, hosts) or list(hosts), spine_chips)

    @cached_property
    def parts(self) -> set[str]:
        """The names of its devices, directors and cabled ports."""
        return {name for end in self._ends for name in (str(end), end.device, end.chassis)} | set(self.switches)

    def without(self, parts: Collection[str]) -> Network:
        """The network after the loss of these switches, directors, or cables (each named by either of its ports)."""
        for part in parts:
            if part not in self.parts:
                hint = did_you_mean(part, sorted(self.parts))
                raise InputError(f"{self.name} has no switch or cable '{part}': {hint}")
        lost = set(parts)
        gone = {end for end in self._ends if not lost.isdisjoint((str(end), end.device, end.chassis))}
        return replace(
            self,
            switches=[name for name in self.switches if lost.isdisjoint((name, name.partition("/")[0]))],
            cables=[cable for cable in self.cables if cable.a not in gone and cable.b not in gone],
            leaves=[name for name, tier in self.tier.items() if tier == 1],
        )

    def around(self, nodes: Collection[str], switches: Collection[str]) -> Network:
        """One rack: these nodes' cables and their leaves' uplinks, and every cable of these switches."""
        known = {end.chassis for end in self._ends}
        for name in (*nodes, *switches):
            if name not in known:
                raise InputError(f"no cable of {self.name} ends at '{name}': {did_you_mean(name, sorted(known))}")
        named = {*nodes, *switches}
        cables = [cable for cable in self.host_cables if cable.a.device in named or cable.b.chassis in named]
        named |= {cable.b.chassis for cable in cables}
        cables += [cable for cable in self.switch_cables if cable.a.chassis in named or cable.b.chassis in named]
        used = {end.device for cable in cables for end in (cable.a, cable.b)}
        leaves = [name for name, tier in self.tier.items() if tier == 1]
        return replace(self, switches=[name for name in self.switches if name in used], cables=cables, leaves=leaves)

    @property
    def _ends(self) -> list[End]:
        return [end for cable in self.cables for end in (cable.a, cable.b)]


def planned_network(site: Site, fabric: Fabric) -> Network:
    nics = {cable.a: nic for cable in fabric.cables if (nic := site.nic(cable.a))}
    cables = [
        cable._replace(rate_gbps=site.rate_gbps(cable.a.device, nics[cable.a])) if cable.a in nics else cable
        for cable in fabric.cables
    ]
    chips = {end.device for end in fabric.cable_at if end.chassis in fabric.switches}
    return Network(
        fabric.name,
        chips | {name for name, switch in fabric.switches.items() if not switch.director},
        cables,
        leaves={name for name, switch in fabric.switches.items() if switch.role == "leaf"},
        rails={end: nic.rail for end, nic in nics.items() if nic.rail is not None},
        guids=site.identities,
    )


def oversubscription(cables: Iterable[Cable], switches: Collection[str], leaves: Collection[str]) -> dict[str, float]:
    """Host bandwidth over uplink bandwidth, for each of the leaves that has hosts; infinite without an uplink."""
    down: dict[str, float] = defaultdict(float)
    up: dict[str, float] = defaultdict(float)
    for cable in cables:
        if cable.a.chassis not in switches:
            down[cable.b.chassis] += cable.rate_gbps or 1
        elif cable.a.chassis != cable.b.chassis:
            for end in (cable.a, cable.b):
                up[end.chassis] += cable.rate_gbps or 1
    return {leaf: rate / up[leaf] if up[leaf] else math.inf for leaf, rate in down.items() if leaf in leaves}
