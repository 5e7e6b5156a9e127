"""A site: everything that its intent files say, expanded and resolved."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fabricops.model.errors import Problem
from fabricops.model.hostnames import HostNames
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.sections.location import Location
from fabricops.model.sections.nodes import Nic, Node, NodeType
from fabricops.model.sections.qos import Qos
from fabricops.model.sections.rollout import Rollout
from fabricops.model.sections.routing import Address, Routing
from fabricops.model.sections.subnet import Partition, SubnetManager, TrafficClass
from fabricops.model.sections.switch import Switch


@dataclass(frozen=True)
class Fabric:
    """One InfiniBand subnet or RoCE network. A section that intent leaves out is None, or empty.

    Absent switches are not in `switches`; their cables, and those of absent nodes, are in `reserved_cables`.
    """

    name: str
    kind: str
    rate_gbps: float | None = None
    mtu: int | None = None
    max_oversubscription: float | None = None
    switches: Mapping[str, Switch] = field(default_factory=dict)
    cables: tuple[Cable, ...] = ()
    reserved_cables: tuple[Cable, ...] = ()
    qos: Qos | None = None
    subnet_manager: SubnetManager | None = None
    partitions: Mapping[str, Partition] | None = None
    traffic_classes: Mapping[str, TrafficClass] | None = None
    min_capacity_percent: float = 75
    routing: Routing | None = None
    addresses: Mapping[End, Address] = field(default_factory=dict)

    @cached_property
    def cable_at(self) -> Mapping[End, Cable]:
        """The planned cable at each port."""
        return {end: cable for cable in self.cables for end in (cable.a, cable.b)}

    @cached_property
    def _ends(self) -> Mapping[str, list[tuple[int, str]]]:
        """For each node and chassis, its cables' places in the plan, with the chassis at their other ends."""
        found: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for index, ((a, _), (b, _), _, _) in enumerate(self.cables):
            if "/" in a or "/" in b:
                a, b = self.cables[index].a.chassis, self.cables[index].b.chassis
            found[a].append((index, b))
            found[b].append((index, a))
        return dict(found)

    def cables_of(self, devices: Iterable[str]) -> list[Cable]:
        """Those with an end at one of these nodes or switches, in the plan's order."""
        places = {index for name in devices for index, _ in self._ends.get(name, ())}
        return [self.cables[index] for index in sorted(places)]

    @cached_property
    def neighbours(self) -> Mapping[str, frozenset[str]]:
        """The switches that each switch is cabled to. A director counts as one switch."""
        switches, ends = self.switches, self._ends
        return {name: frozenset({far for _, far in ends.get(name, ()) if far in switches}) for name in switches}


@dataclass(frozen=True)
class Waiver:
    """`check` and `subject` are shell patterns; `expires` is the last day it holds, as YYYY-MM-DD in UTC."""

    check: str
    subject: str
    reason: str
    expires: str
    observed: str | None = None
    item: str | None = None
    keep_unfit: bool = False


@dataclass(frozen=True)
class Site:
    """`nodes` keeps the written order and leaves out absent nodes. `digest` changes when the intent's meaning does.

    `identities` maps `node:nic` to a port GUID and a switch's name to its node GUID. `gateways` maps a hostlist
    of gateways to the nodes behind them. `checks` maps a check's id to its settings. `out_of_service` maps the
    switch ports that are to be disabled to the reason.
    """

    folder: str
    digest: str
    fabrics: Mapping[str, Fabric]
    node_types: Mapping[str, NodeType]
    nodes: Mapping[str, Node]
    absent: frozenset[str] = frozenset()
    identities: Mapping[str, int] = field(default_factory=dict)
    gateways: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    checks: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    waivers: tuple[Waiver, ...] = ()
    rollout: Rollout = field(default_factory=Rollout)
    warnings: tuple[Problem, ...] = ()
    locations: Mapping[str, Location] = field(default_factory=dict)
    out_of_service: Mapping[End, str] = field(default_factory=dict)

    @cached_property
    def switches(self) -> Mapping[str, Switch]:
        """The switches of every fabric."""
        return {name: switch for fabric in self.fabrics.values() for name, switch in fabric.switches.items()}

    @cached_property
    def node_names(self) -> HostNames:
        """Finds a node, present or absent, by another spelling of its name."""
        return HostNames([*self.nodes, *self.absent])

    @property
    def manager_hosts(self) -> set[str]:
        """The hosts of every fabric's subnet managers."""
        sections = (fabric.subnet_manager for fabric in self.fabrics.values() if fabric.subnet_manager)
        return {manager.host for section in sections for manager in section.managers}

    def nic(self, end: End) -> Nic | None:
        """The NIC at a cable's end; None at a switch."""
        node = self.nodes.get(end.device)
        return node.type.nics.get(end.port) if node else None

    def nics_on(self, fabric: str) -> list[End]:
        """Every NIC of one fabric, node by node."""
        return [
            End(node.name, nic.name)
            for node in self.nodes.values()
            for nic in node.type.nics.values()
            if nic.fabric == fabric
        ]

    def rate_gbps(self, node: str, nic: Nic) -> float | None:
        """A NIC's intended rate. The most specific wins: the NIC's, then its cable's, then the fabric's."""
        fabric = self.fabrics[nic.fabric]
        cable = fabric.cable_at.get(End(node, nic.name))
        return nic.rate_gbps or (cable.rate_gbps if cable else fabric.rate_gbps)
