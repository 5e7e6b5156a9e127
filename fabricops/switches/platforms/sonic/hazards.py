"""What else in CONFIG_DB would drop or demote a flow: buffers, shapers, WRED, rewriting and ACLs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.sonic import headroom
from fabricops.switches.platforms.sonic.tables import channel_of, named, rows_of
from fabricops.switches.qos.hazards import (
    ROCE_PORT,
    UDP,
    Flow,
    Hazard,
    Hazards,
    Rule,
    all_of,
    filtered,
    rewritten,
    shaped,
)
from fabricops.switches.trees import at

_OTHER_TRAFFIC = ("CTRLPLANE", "MIRROR", "MIRRORV6", "MIRROR_DSCP", "L3V6")
_ACTIONS = ("PACKET_ACTION", "REDIRECT_ACTION", "DSCP_ACTION", "POLICER_ACTION")
_IPV4 = 0x800


def hazards(tree: Tree) -> Hazards:
    maps, queues, groups, egress = (rows_of(tree, t) for t in ("PORT_QOS_MAP", "QUEUE", "BUFFER_PG", "BUFFER_QUEUE"))

    def of(port: str, flow: Flow) -> Iterator[Hazard]:
        own, queue = maps.get(port, {}), queues.get(f"{port}|{flow.queue}", {})
        if flow.lossless:
            yield from _ingress(tree, named(groups.get(f"{port}|{flow.priority}", {}), "profile"))
        yield from _egress(tree, named(egress.get(f"{port}|{flow.queue}", {}), "profile"))
        for name in (named(own, "scheduler"), named(queue, "scheduler")):
            scheduler = at(tree, "SCHEDULER", name)
            if rate := int(scheduler.get("pir", 0)):
                bits = None if scheduler.get("meter_type") == "packets" else rate * 8
                yield from shaped(flow, f"the scheduler {name}, with `pir {rate}`", bits)
        wred = at(tree, "WRED_PROFILE", named(queue, "wred_profile"))
        if (
            flow.pauses_only
            and wred.get("wred_green_enable") == "true"
            and not re.search("all|green", wred.get("ecn", ""))
        ):
            yield Hazard("early-drop", f"the WRED profile {named(queue, 'wred_profile')} drops, and does not mark")
        if name := named(own, "tc_to_dscp_map") or named(maps.get("global", {}), "tc_to_dscp_map"):
            to = at(tree, "TC_TO_DSCP_MAP", name).get(str(flow.priority))
            yield from rewritten(flow, f"TC_TO_DSCP_MAP {name}", None if to is None else int(to))
        yield from _filters(tree, port, flow)

    return of


def _empty(tree: Tree, pool: str) -> Iterator[Hazard]:
    """Older snapshots have neither the pools nor the SKU. A dynamic pool's size is left to the switch."""
    if pool and pool not in at(tree, "BUFFER_POOL") and "hwsku" in at(tree, "DEVICE_METADATA", "localhost"):
        yield Hazard("buffers", f"there is no buffer pool {pool}")
    elif at(tree, "BUFFER_POOL", pool).get("size") == "0":
        yield Hazard("buffers", f"the buffer pool {pool} has size 0")


def _ingress(tree: Tree, name: str) -> Iterator[Hazard]:
    profile = at(tree, "BUFFER_PROFILE", name)
    pool = named(profile, "pool") or headroom.POOL
    yield from _empty(tree, pool)
    shared = at(tree, "BUFFER_POOL", pool)
    needs_shared = int(profile.get("size", 0)) < int(profile.get("xoff", 0)) and not headroom.is_dynamic(tree)
    if shared and needs_shared and not int(shared.get("xoff", 0)):
        what = f"{name} reserves less than its `xoff`, and {pool} has no shared headroom"
        yield Hazard("headroom", what, certain="xoff" in shared)


def _egress(tree: Tree, name: str) -> Iterator[Hazard]:
    profile = at(tree, "BUFFER_PROFILE", name)
    if "_zero_" in name or profile.get("size") == profile.get("static_th") == "0":
        yield Hazard("buffers", f"its queue has the buffer profile {name}, which holds nothing")
    else:
        yield from _empty(tree, named(profile, "pool"))


def _filters(tree: Tree, port: str, flow: Flow) -> Iterator[Hazard]:
    """What no rule matches is forwarded."""
    if not (
        tables := {n: t for n, t in at(tree, "ACL_TABLE").items() if t.get("type", "").upper() not in _OTHER_TRAFFIC}
    ):
        return
    names = {port, channel_of(tree, port)}
    names |= {key.partition("|")[0] for key in at(tree, "VLAN_MEMBER") if key.partition("|")[2] in names}
    for name, table in tables.items():
        bound = table.get("ports", [])
        if not names.isdisjoint(bound.split(",") if isinstance(bound, str) else bound):
            rules = {
                key: {field.upper(): str(value) for field, value in rule.items()}
                for key, rule in at(tree, "ACL_RULE").items()
                if key.startswith(f"{name}|")
            }
            order = sorted(rules, key=lambda key: -int(rules[key].get("PRIORITY", 0)))
            yield from filtered(f"the ACL {name}", (_rule(key, rules[key], flow) for key in order), drops_rest=False)


def _rule(key: str, fields: dict[str, str], flow: Flow) -> Rule:
    actions = {field: value.upper() for field, value in fields.items() if field.endswith("_ACTION")}
    matches = all_of(_matches(field, value, flow) for field, value in fields.items() if field not in actions)
    if actions.get("PACKET_ACTION") == "DROP":
        return Rule(key.partition("|")[2], matches, "drops")
    alters = any(actions.get(field, "FORWARD") not in ("FORWARD", "ACCEPT") for field in _ACTIONS)
    return Rule(key.partition("|")[2], matches and None, "alters") if alters else Rule(key, matches, None)


def _matches(field: str, value: str, flow: Flow) -> bool | None:
    if field == "PRIORITY" or value == "0.0.0.0/0":
        return True
    if field in ("TCP_FLAGS", "SRC_IPV6", "DST_IPV6") or field.startswith("ICMP"):
        return False
    if field == "IP_TYPE":
        return value.upper() in ("ANY", "IP", "IPV4ANY", "NON_IPV6")
    if field == "L4_DST_PORT_RANGE":
        low, high = map(int, value.split("-"))
        return low <= ROCE_PORT <= high
    exact = {"ETHER_TYPE": _IPV4, "IP_PROTOCOL": UDP, "L4_DST_PORT": ROCE_PORT, "DSCP": flow.dscp}
    return (
        int(value, 16 if "x" in value.lower() else 10) == exact[field] if field in exact and "/" not in value else None
    )
