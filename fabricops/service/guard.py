"""The links that must not be taken out of service, because too little would be left."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from fabricops.infiniband.opensm.settings import managers_of
from fabricops.model.facts import Facts
from fabricops.model.hostlist import natural_key
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Fabric
from fabricops.service.ports import carries, fabric_of
from fabricops.topology.reach import Reach
from fabricops.topology.remaining import JobTree, capacities

_ROUNDING = 1e-6


def refusals(facts: Facts, name: str) -> Mapping[End, str]:
    """Of one fabric's listed ports. Each is weighed without the links that are down, and those listed before it."""
    fabric, refused = facts.site.fabrics[name], {}
    up = {cable: carries(facts, cable) for cable in fabric.cables}
    gone = {cable for cable in up if not up[cable]}
    for port in (port for port in facts.site.out_of_service if fabric_of(facts.site, port) is fabric):
        cable = fabric.cable_at[port]
        weigh = _harm_to_a_node if cable.a.device in facts.site.nodes else _harm_between_switches
        if up[cable] and (harm := weigh(facts, fabric, cable, gone | {cable})):
            unread = None in up.values() and not facts.scope.whole
            refused[port] = harm + ("; what this narrowed run has not read counts as lost" if unread else "")
        else:
            gone.add(cable)
    return refused


def _harm_to_a_node(facts: Facts, fabric: Fabric, cable: Cable, gone: Collection[Cable]) -> str | None:
    node = cable.a.device
    if any(cable.a == End(each.host, each.nic) for each in managers_of(fabric)):
        return f"it would cut off the subnet manager on {node}"
    if all(each in gone for each in fabric.cables if each.a.device == node):
        return f"it would cut off {node}, which has no other link to {fabric.name}"
    return None


def _harm_between_switches(facts: Facts, fabric: Fabric, cable: Cable, gone: Collection[Cable]) -> str | None:
    between = [each for each in fabric.cables if each.a.chassis in fabric.switches]
    planned, left = capacities(between, {}), capacities(between, dict.fromkeys(gone, 1.0))
    for switch in (cable.a.chassis, cable.b.chassis):
        if planned[switch] and not any(left[switch].values()):
            return f"it would cut off {switch}"
    reach = facts.memo(Reach, fabric.name)
    lower = min(cable.a.chassis, cable.b.chassis, key=reach.tier)
    tree = JobTree(planned, list(reach.attached))
    for part in tree.parts():
        whole = lower in reach.above(part.leaves) and tree.flow(part, lambda a, b: planned[a][b])
        percent = 100 * tree.flow(part, lambda a, b: left[a][b]) / whole if whole else 100
        if percent < max(fabric.min_capacity_percent - _ROUNDING, _ROUNDING):
            leaf = min(part.leaves, key=natural_key)
            who = f"the pod of {leaf}" if len(part.leaves) > 1 else leaf
            return (
                f"it would leave {who} with {int(percent + _ROUNDING)}% of its bandwidth,"
                f" and `min_capacity_percent` is {fabric.min_capacity_percent:g}"
            )
    return None
