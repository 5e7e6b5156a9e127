"""The lossless chain between every pair of a job's nodes, proved by one look at each port."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from fabricops.crosschecks.lossless import passage
from fabricops.hosts.nics.targets import each_roce_nic
from fabricops.model.check import check
from fabricops.model.facts import FabricTarget, Facts, each_fabric
from fabricops.model.finding import Outcome, Subject, passed
from fabricops.model.scope import PREFLIGHT
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Fabric
from fabricops.topology.paths import Crossings, leaves_of, switch_graph
from fabricops.topology.reach import Reach


class _Paths:
    """The cables that traffic among the nodes in scope may cross."""

    def __init__(self, facts: Facts, fabric: Fabric) -> None:
        self._facts, self._fabric = facts, fabric
        self._nodes = set(facts.scope.nodes)
        self._leaves = leaves_of(fabric, self._nodes)
        ends = self._leaves if len(self._nodes) > 1 else {}
        self._crossings = Crossings(switch_graph(fabric), ends, ends)

    def ports_by_switch(self) -> dict[str, list[End]]:
        ports = defaultdict(list)
        for cable in self._fabric.cables_of({*self._nodes, *(here for here, _ in self._crossings.depth)}):
            if cable.a.device in self._nodes or (cable.a.device, cable.b.device) in self._crossings.depth:
                for end in (cable.a, cable.b):
                    if end.device in self._fabric.switches:
                        ports[end.device].append(end)
        return ports

    def nodes_of(self, cable: Cable) -> Collection[str]:
        """Those that a job has to do without in order to avoid the cable."""
        below = self._facts.memo(Reach, self._fabric.name).affected_by(cable)
        senders = () if below else self._crossings.senders(cable.a.device, cable.b.device)
        return below.union(*(self._leaves[leaf] for leaf in senders))


def _each_lossless_fabric(facts: Facts) -> list[FabricTarget]:
    return [target for target in facts.memo(each_fabric) if target.fabric.qos]


@check("path.lossless", over=_each_lossless_fabric, purposes=(PREFLIGHT,))
def path_lossless(target: FabricTarget) -> Iterator[Outcome]:
    """On every cabled shortest path between the nodes, each port keeps the job's traffic in its class.

    Reads: the running QoS of each NIC and of each switch port on the way: trust, the priority and queue of the
    fabric's DSCP, PFC, ECN and the MTU. Paths come from the cabling in intent; `route.reach` follows the routes.

    Why: one port that ignores the DSCP, lacks PFC or has a small MTU drops packets under load, and a collective runs
    at the pace of its slowest flow. A NIC or switch that is not managed is judged too.

    Next: `fabricops trace A B` shows the hops. `fabricops apply` mends what is managed.
    """
    facts, fabric = target.facts, target.fabric
    assert fabric.qos
    for nic in facts.memo(each_roce_nic):
        if nic.fabric is fabric:
            for outcome in passage(facts, fabric, nic.end, fabric.qos.dscp).faults or (passed(),):
                yield outcome._replace(subject=nic.subject, affects=nic.affects)
    paths = _Paths(facts, fabric)
    in_scope = set(facts.scope.switches)
    for name, ends in paths.ports_by_switch().items():
        if name in in_scope and not (fabric.switches[name].platform and facts.snapshot.evidence(name).error):
            yield from _at_switch(facts, fabric, paths, Subject(fabric.name, name), ends)


def _at_switch(facts: Facts, fabric: Fabric, paths: _Paths, switch: Subject, ends: list[End]) -> Iterator[Outcome]:
    """A fault that all its ports share is the switch's."""
    assert fabric.qos
    found: dict[Outcome, list[End]] = defaultdict(list)
    for end in ends:
        for fault in passage(facts, fabric, end, fabric.qos.dscp).faults:
            found[fault].append(end)
    if not found:
        yield passed(subject=switch)
    for fault, at in found.items():
        for group in [at] if len(at) == len(ends) else ([end] for end in at):
            subject = switch if len(group) > 1 else switch._replace(port=group[0].port)
            affects: set[str] = set().union(*(paths.nodes_of(fabric.cable_at[end]) for end in group))
            yield fault._replace(subject=subject, affects=affects)
