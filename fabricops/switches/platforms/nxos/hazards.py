"""What else on NX-OS would drop or demote a flow: headroom, shapers, policers, WRED, rewriting and access lists."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.nxos.meaning import by_group, matched_by, policy_of, slots_of
from fabricops.switches.platforms.nxos.text import LISTS, attached
from fabricops.switches.qos import access_lists
from fabricops.switches.qos.hazards import (
    Flow,
    Hazard,
    Hazards,
    bits_per_s,
    shaped,
    shaped_to_percent,
    short_of_headroom,
)
from fabricops.switches.trees import at

# Cisco's QoS guide for the Nexus 9000 makes `pause buffer-size` mandatory for longer cables.
_LONGEST_PLAIN_M = 100


def hazards(tree: Tree) -> Hazards:
    def of(port: str, flow: Flow) -> Iterator[Hazard]:
        slots = slots_of(tree, port)
        for line in by_group(policy_of(tree, "queuing", slots.get("queuing"))).get(flow.queue, []):
            yield from _limit(line, flow)
            if line.startswith("random-detect") and not line.endswith(" ecn") and flow.pauses_only:
                yield Hazard("early-drop", f"its queue has `{line}`")
        for line in _actions(tree, slots, flow):
            yield from _limit(line, flow)
        if flow.lossless:
            yield from _headroom(tree, slots, flow)
        for line in slots.values():
            yield from access_lists.hazards_of(at(tree, LISTS), line, flow)
        if "routing policy" in slots:
            yield Hazard("policy", f"`{slots['routing policy']}` may send the job's packets elsewhere", certain=False)
        leaving = at(tree, "qos").get(attached(slots.get("qos output")) or "", [])
        if any(line.startswith(("set dscp", "set precedence", "police")) for _, lines in leaving for line in lines):
            yield Hazard("policy", f"`{slots['qos output']}` rewrites or polices some packets", certain=False)

    return of


def _actions(tree: Tree, slots: dict[str, str], flow: Flow) -> list[str]:
    """Those of the first class of the input policy that takes the flow."""
    policy = policy_of(tree, "qos", slots.get("qos"))
    for member, actions in sorted(policy, key=lambda each: each[0].endswith(" class-default")):
        name = member.split()[-1]
        if name == "class-default" or flow.dscp in matched_by(tree, name):
            return list(actions)
    return []


def _limit(line: str, flow: Flow) -> Iterator[Hazard]:
    if found := re.match(
        r"(?:shape(?: min \d+ \w+ max)?|police(?: cir)?) (percent )?(\d+)(?: (\w*[bp]ps|percent))?", line
    ):
        if found[1] or found[3] == "percent":
            yield from shaped_to_percent(f"`{line}`", int(found[2]))
        else:
            yield from shaped(flow, f"`{line}`", bits_per_s(found[2] + (found[3] or "")))
    elif line.startswith(("shape ", "police ")):
        yield from shaped(flow, f"`{line}`", None)


def _headroom(tree: Tree, slots: dict[str, str], flow: Flow) -> Iterator[Hazard]:
    entering = at(tree, "queuing").get(attached(slots.get("queuing input")) or "", [])
    lines = [line for member, actions in entering if member.endswith(f"q{flow.queue}") for line in actions]
    lines += by_group(policy_of(tree, "network-qos", slots.get("network-qos"))).get(flow.queue, [])
    sized = next(
        filter(None, (re.match(r"pause buffer-size (\d+) pause-threshold (\d+)", line) for line in lines)), None
    )
    if sized:
        yield from short_of_headroom(flow, f"`{sized[0]}`", int(sized[1]) - int(sized[2]))
    elif (flow.cable_length_m or 0) > _LONGEST_PLAIN_M:
        what = f"a cable above {_LONGEST_PLAIN_M} m needs `pause buffer-size` in an input queuing policy"
        yield Hazard("headroom", what)
