"""What else on EOS would drop or demote a flow: shapers, WRED, rewriting, access lists and traffic policies."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.eos.meaning import merged
from fabricops.switches.platforms.eos.syntax import ON_THE_PATH
from fabricops.switches.qos import access_lists
from fabricops.switches.qos.hazards import (
    ROCE_PORT,
    UDP,
    Flow,
    Hazard,
    Hazards,
    Rule,
    all_of,
    filtered,
    listed,
    rewritten,
    shaped,
    shaped_to_percent,
)
from fabricops.switches.trees import at

# How every line begins in which `_of_line` may find something. Most switches have none.
_SUSPECT = ("shape rate", "random-detect drop", "service-policy type pbr", "traffic-policy ", "ip ", "mac ")


def hazards(tree: Tree) -> Hazards:
    path = at(tree, ON_THE_PATH)
    policies = at(path, "traffic-policies")
    for_a_vrf = [line for head, lines in policies.items() if head.startswith("vrf ") for line in lines]
    blocks = [*at(tree, "ports").values(), *at(tree, "profiles").values()]
    blocks += [inner for block in blocks for inner in block.values() if isinstance(inner, dict)]
    suspect = any(line.startswith(_SUSPECT) for line in set().union(*blocks))

    def of(port: str, flow: Flow) -> Iterator[Hazard]:
        block = merged(tree, port) if suspect else {}
        for line in (*block, *at(block, f"tx-queue {flow.queue}")):
            yield from _of_line(path, line, flow)
        for line in for_a_vrf:
            yield from (each._replace(certain=False) for each in _of_line(path, line, flow))
        if "qos rewrite dscp" in path:
            maps = filter(None, (re.fullmatch(r"qos map traffic-class (.+) to dscp (\d+)", line) for line in path))
            to = next((int(found[2]) for found in maps if listed(flow.priority, found[1])), None)
            yield from rewritten(flow, "`qos rewrite dscp`", to)

    return of


def _of_line(path: Tree, line: str, flow: Flow) -> Iterator[Hazard]:
    if found := re.fullmatch(r"shape rate (\d+)(?: (\w+).*)?", line):
        if found[2] == "percent":
            yield from shaped_to_percent(f"`{line}`", int(found[1]))
        else:
            yield from shaped(flow, f"`{line}`", int(found[1]) * 1e3 if found[2] in (None, "kbps") else None)
    elif line.startswith("random-detect drop") and flow.lossless:
        yield Hazard("early-drop", f"its queue has `{line}`")
    elif line.startswith("service-policy type pbr"):
        yield Hazard("policy", f"`{line}` may send the job's packets elsewhere", certain=False)
    elif found := re.match(r"traffic-policy (?:in|out)put (\S+)", line):
        matches = at(path, "traffic-policies", f"traffic-policy {found[1]}")
        rules = (
            _rule(head, lines, flow) for head, lines in matches.items() if re.fullmatch(r"match \S+ (?!ipv6)\w+", head)
        )
        yield from filtered(f"the traffic policy {found[1]}", rules, drops_rest=False, kind="policy")
    else:
        yield from access_lists.hazards_of(path, line, flow)


def _rule(head: str, lines: Tree, flow: Flow) -> Rule:
    matches = all_of(_matches(line, flow) for line in lines if line != "actions")
    harmless = rf"count.*|log|set traffic class {flow.priority}|set dscp {flow.dscp}"
    action = next((line for line in at(lines, "actions") if not re.fullmatch(harmless, line)), None)
    if action is None or action == "drop":
        return Rule(f"`{head}`", matches, action and "drops")
    return Rule(f"`{head}`", matches if action.startswith("set ") else matches and None, f"does `{action}` to")


def _matches(line: str, flow: Flow) -> bool | None:
    if found := re.fullmatch(
        r"protocol (.+?)(?: destination port ([\d, -]+)|( (?:source|destination|flags|type) .*))?", line
    ):
        protocol = "udp" in re.split("[, ]", found[1]) or listed(UDP, found[1])
        return all_of([protocol, listed(ROCE_PORT, found[2]) if found[2] else None if found[3] else True])
    if found := re.fullmatch(r"dscp ([\d, -]+)", line):
        return listed(flow.dscp, found[1])
    return line.endswith(" prefix 0.0.0.0/0") or None
