"""The next hops that packets really take from some NICs to others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from fabricops.model.facts import Facts
from fabricops.model.finding import Outcome, Subject, failed
from fabricops.model.sections.cabling import End
from fabricops.model.site import Fabric
from fabricops.switches.routing.endpoints import Endpoint
from fabricops.switches.routing.forwarding import Forwarding, Step, TableName
from fabricops.switches.routing.links import is_routed


class Followed(NamedTuple):
    """`exits` are the ports by which packets leave a switch. `whole` says that every path was followed to its end."""

    next_hops: list[dict[str, Any]]
    exits: set[End]
    paths: int
    faults: list[Outcome]
    whole: bool


def follow(facts: Facts, fabric: Fabric, senders: Collection[End], receivers: Collection[End]) -> Followed | None:
    """None where no routes were read. Rails in different VRFs need not meet, unless they alone are asked for."""
    if fabric.kind != "roce" or not facts.memo(is_routed, fabric.name):
        return None
    forwarding = facts.memo(Forwarding, fabric.name)
    starts = [each for each in forwarding.endpoints if each.nic in senders and each.table in forwarding.tables]
    ends = [(1 << index, each) for index, each in enumerate(forwarding.endpoints) if each.nic in receivers]
    pairs = [(start, nic, end) for start in starts for nic, end in ends]
    pairs = [pair for pair in pairs if _meant_to_meet(pair[0], pair[2])] or pairs
    steps: dict[tuple[TableName, End], Step] = {}
    paths, faults = 0, []
    for start, nic, end in pairs:
        walked = forwarding.walk(start.table, nic)
        paths += _paths(fabric, walked)
        for step in walked:
            if steps.setdefault((step.table, end.nic), step) is step and step.fault:
                faults.append(_fault(fabric, start, end, step))
    listed = [
        {
            "hop": step.depth,
            "device": switch,
            "vrf": vrf,
            "to": str(nic),
            "route": step.route,
            "ports": list(step.ports),
            "remark": step.fault or step.remark,
        }
        for ((switch, vrf), nic), step in sorted(
            steps.items(), key=lambda each: (each[0][1], each[1].depth, each[0][0])
        )
    ]
    exits = {End(step.table[0], port) for step in steps.values() for port in step.ports}
    whole = not any(step.remark for step in steps.values())
    return Followed(listed, exits, paths, faults, whole) if pairs else None


def _meant_to_meet(start: Endpoint, end: Endpoint) -> bool:
    return start.interface.vrf == end.interface.vrf or start.nic.port == end.nic.port


def _paths(fabric: Fabric, steps: list[Step]) -> int:
    ways, arrived = Counter({steps[0].table[0]: 1}), 0
    for step in (step for step in steps if not step.fault):
        for end in (End(step.table[0], port) for port in step.ports):
            far = fabric.cable_at[end].other(end).device
            ways[far] += ways[end.device]
            arrived += ways[end.device] * (far not in fabric.switches)
    return arrived


def _fault(fabric: Fabric, start: Endpoint, end: Endpoint, step: Step) -> Outcome:
    vrfs = start.interface.vrf, end.interface.vrf
    apart = f"{start.nic} is in the VRF {vrfs[0]}, and {end.nic} in {vrfs[1]}" if vrfs[0] != vrfs[1] else None
    fix = "choose NICs of one tenant" if apart else f"mend the routes on {step.table[0]}"
    subject = Subject(fabric.name, step.table[0])
    return failed(f"a way to {end.nic}", f"it {step.fault}", fix, evidence=apart, item=str(end.nic), subject=subject)
