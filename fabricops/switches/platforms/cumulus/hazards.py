"""What else on Cumulus would drop or demote a flow: pools, headroom set by hand, shapers, remarking and ACLs."""

from __future__ import annotations

from collections.abc import Iterator

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.cumulus import meaning
from fabricops.switches.platforms.cumulus.syntax import ON
from fabricops.switches.qos.code_points import DSCP_NAMES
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
    short_of_headroom,
)
from fabricops.switches.trees import at

_UNLIMITED_KBPS = 2**31 - 1


def hazards(tree: Tree) -> Hazards:
    bonds = {port: name for name, body in at(tree, "interface").items() for port in at(body, "bond", "member")}

    def profile(port: str, family: str) -> tuple[str, Tree]:
        places = (at(tree, "interface", each, "qos", family) for each in (port, bonds.get(port, port)))
        name = next((place["profile"] for place in places if "profile" in place), meaning.DEFAULT)
        return f"the {family} profile {name}", at(tree, "qos", family, name)

    def of(port: str, flow: Flow) -> Iterator[Hazard]:
        what, pfc = profile(port, meaning.PFC)
        yield from _pools(tree, flow, str(flow.priority) in at(pfc, "switch-priority"))
        if flow.lossless and "port-buffer" in pfc:
            yield from short_of_headroom(flow, what, int(pfc["port-buffer"]) - int(pfc.get("xoff-threshold", 0)))
        what, shaper = profile(port, "egress-shaper")
        for kbps in (shaper.get("port-max-rate"), at(shaper, "traffic-class", str(flow.queue)).get("max-rate")):
            yield from shaped(flow, what, int(kbps) * 1e3) if kbps and int(kbps) < _UNLIMITED_KBPS else ()
        what, remark = profile(port, "remark")
        if remark.get("rewrite") in ("l3", "both"):
            to = at(remark, "switch-priority", str(flow.priority)).get("dscp")
            yield from rewritten(flow, what, None if to is None else int(to))
        what, congestion = profile(port, meaning.ECN)
        if flow.pauses_only and at(congestion, "traffic-class", str(flow.queue)).get("red") in ON:
            yield Hazard("early-drop", f"{what} has RED on for its queue")
        for holder in {port, bonds.get(port, port)}:
            for name, directions in at(tree, "acl users", holder).items():
                if any("control-plane" not in each for each in directions.values()):
                    yield from _filter(name, at(tree, "acl", name), flow)

    return of


def _pools(tree: Tree, flow: Flow, is_paused: bool) -> Iterator[Hazard]:
    """Without the lossless preset, all memory is in the lossy pool until someone makes another."""
    pools, mode = at(tree, "qos", "traffic-pool"), meaning.preset(tree) or ""
    name = ("roce-lossless" if mode.startswith("lossless") else "default-lossless") if flow.lossless else "roce-lossy"
    if at(pools, name).get("memory-percent") == "0":
        yield Hazard("buffers", f"the traffic pool {name} has no memory")
    elif flow.lossless and is_paused and name == "default-lossless" and "memory-percent" not in at(pools, name):
        yield Hazard("buffers", "it has PFC, and no lossless traffic pool: `nv set qos roce mode lossless` makes one")


def _filter(name: str, acl: Tree, flow: Flow) -> Iterator[Hazard]:
    """What no rule matches is forwarded."""
    if "ipv6" not in at(acl, "type"):
        rules = (_rule(number, at(acl, "rule", number), flow) for number in sorted(at(acl, "rule"), key=int))
        yield from filtered(f"the ACL {name}", filter(None, rules), drops_rest=False)


def _rule(number: str, rule: Tree, flow: Flow) -> Rule | None:
    match, action = at(rule, "match"), at(rule, "action")
    ip = {key: values for key, values in at(match, "ip").items() if key != "udp"} | at(match, "ip", "udp")
    matches = all_of([*(_matches(key, list(values), flow) for key, values in ip.items()), "mac" not in match or None])
    kept = {("dscp", str(flow.dscp)), ("class", str(flow.priority))}
    changes = [f"set {key}" for key, value in at(action, "set").items() if (key, *value) not in kept and key != "cos"]
    if "deny" in action:
        return Rule(f"rule {number}", matches, "drops")
    if changes or "police" in action:
        return Rule(f"rule {number}", matches if changes else matches and None, f"does `{[*changes, 'police'][0]}` to")
    return Rule(f"rule {number}", matches, None) if "permit" in action else None


def _matches(key: str, values: list[str], flow: Flow) -> bool | None:
    if {"ANY", "0.0.0.0/0"} & set(values):
        return True
    if key == "protocol":
        return "udp" in values or str(UDP) in values
    if key == "dest-port":
        return listed(ROCE_PORT, " ".join(values).replace(":", "-"))
    if key == "dscp":
        return any(str(flow.dscp) == each or DSCP_NAMES.get(each) == flow.dscp for each in values)
    return False if key in ("tcp", "icmp-type", "fragment") else None
