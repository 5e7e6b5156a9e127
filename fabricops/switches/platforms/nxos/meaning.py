"""What an NX-OS configuration does to traffic. A QoS group is a queue; its priority is the CoS that pauses it."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.nxos.text import CLASS_MAP, POLICY_KINDS, attached
from fabricops.switches.qos.code_points import DSCP_NAMES
from fabricops.switches.readers import numbers, within
from fabricops.switches.state import BYTES, DSCPS, PRIORITIES, Marking, PortQos, Timers, Treatment
from fabricops.switches.trees import at

KBYTE = 1024
DEFAULT_MTU = 1500
STRICT_GROUP = 7
_UNITS = {"bytes": 1, "kbytes": KBYTE, "mbytes": KBYTE * KBYTE}
_BUILT_IN = {
    "qos": [],
    "network-qos": [],
    "queuing": [
        ["class type queuing c-out-8q-q7", ["priority level 1"]],
        *([f"class type queuing c-out-8q-q{group}", ["bandwidth remaining percent 0"]] for group in range(6, 0, -1)),
        ["class type queuing c-out-8q-q-default", ["bandwidth remaining percent 100"]],
    ],
}
_THRESHOLDS = r"random-detect minimum-threshold (\d+) (\w+) maximum-threshold (\d+) (\w+) drop-probability (\d+) .*ecn"


class _Doubt(Exception):
    """Something decides about traffic by what a configuration alone does not tell."""


def ports(tree: Tree) -> list[str]:
    return [name for name in at(tree, "interface") if name.startswith("Ethernet")]


def slots_of(tree: Tree, port: str) -> dict[str, str]:
    """The lines that hold for a port: its channel's over its own, and its own over the system's."""
    own = at(tree, "interface", port)
    channel = at(tree, "interface", f"port-channel{own['channel'].split()[1]}") if "channel" in own else {}
    return {**at(tree, "system"), **own, **channel}


def policy_of(tree: Tree, kind: str, line: str | None) -> list[Any]:
    name = attached(line)
    policies = at(tree, kind)
    if name not in policies and name is not None and not name.startswith("default-"):
        raise _Doubt(f"its {kind} policy {name} is not in the configuration")
    body: list[Any] = policies.get(name or "", _BUILT_IN[kind])
    return body


def group_of(member: str) -> int:
    """The QoS group of a system class, such as `class type queuing c-out-8q-q3`."""
    found = re.fullmatch(r"class type \S+ c-(?:out-)?(?:8q-)?n?q(?:([1-7])|-default)", member)
    if not found:
        raise _Doubt(f"`{member}` is none of the system's classes")
    return int(found[1] or 0)


def by_group(policy: list[Any]) -> dict[int, list[str]]:
    return {group_of(member): list(actions) for member, actions in policy}


def number_after(pattern: str, lines: list[str]) -> int | None:
    return next((int(found[1]) for line in lines if (found := re.fullmatch(rf"{pattern} (\d+)", line))), None)


def share_of(actions: list[str]) -> int | None:
    return number_after("bandwidth (?:remaining )?percent", actions)


def paused_priorities(actions: list[str]) -> list[int]:
    found = (re.fullmatch(r"pause .*?pfc-cos ([\d,-]+)", line) for line in actions)
    return [within(cos, PRIORITIES) for each in found if each for cos in numbers(each[1])]


def meaning(tree: Tree) -> Callable[[str], PortQos]:
    @cache
    def of_slots(lines: tuple[tuple[str, str], ...]) -> PortQos:
        try:
            return _port(tree, dict(lines))
        except _Doubt as doubt:
            return _doubted(str(doubt))

    def port(name: str) -> PortQos:
        if name not in at(tree, "interface"):
            return _doubted("the configuration has no such port")
        return of_slots(tuple(sorted(slots_of(tree, name).items())))

    return port


def _doubted(why: str) -> PortQos:
    return PortQos(False, [Treatment(0, 0)] * len(DSCPS), {}, DEFAULT_MTU, doubt=why)


def _port(tree: Tree, slots: dict[str, str]) -> PortQos:
    classifier, queuing, network = (policy_of(tree, kind, slots.get(kind)) for kind in POLICY_KINDS)
    queues, classes = by_group(queuing), by_group(network)
    # `auto`, the default, leaves it to DCBX, and may stay off.
    pfc = slots.get("pfc", "").split()[2:3] == ["on"]
    treatments = [_treatment(group, classes.get(group, []), queues.get(group, []), pfc) for group in PRIORITIES]
    paused = [group for group in PRIORITIES if paused_priorities(classes.get(group, []))]
    by_priority = {each.priority: each for each in (*treatments, *(treatments[group] for group in paused))}
    mtu = number_after("mtu", list(slots.values())) or DEFAULT_MTU
    if pfc and paused:
        mtu = min(mtu, max(number_after("mtu", classes[group]) or DEFAULT_MTU for group in paused))
    watched = all(_is_on(each.get("watchdog", "")) for each in (slots, at(tree, "global")))
    doubt = f"it has `{slots['profile']}`, which fabricops does not follow" if "profile" in slots else None
    try:
        groups, trusts = _classified(tree, classifier)
    except _Doubt as error:
        groups, trusts, doubt = [0] * len(DSCPS), False, str(error)
    by_dscp = [treatments[group] for group in groups]
    return PortQos(trusts, by_dscp, by_priority, mtu, Timers() if watched else None, doubt=doubt)


def _is_on(watchdog: str) -> bool:
    return bool(re.fullmatch(r".* watch-dog-interval(?: on)?", watchdog))


def _treatment(group: int, network: list[str], queue: list[str], pfc: bool) -> Treatment:
    paused = paused_priorities(network)
    priority = group if group in paused or not paused else paused[0]
    strict = any(line.split()[0] == "priority" for line in queue)
    return Treatment(priority, group, pfc and bool(paused), _marking(queue), strict, share_of(queue))


def _marking(queue: list[str]) -> Marking | None:
    line = next((line for line in queue if line.startswith(("random-detect ", "afd ")) and line.endswith(" ecn")), "")
    found = re.fullmatch(_THRESHOLDS, line)
    if not found:
        return Marking(0, 0, "thresholds of the switch's own") if line else None
    if found[2] in _UNITS and found[4] in _UNITS:
        return Marking(int(found[1]) * _UNITS[found[2]], int(found[3]) * _UNITS[found[4]], BYTES, int(found[5]))
    return Marking(int(found[1]), int(found[3]), found[2], int(found[5]))


def _classified(tree: Tree, policy: list[Any]) -> tuple[list[int], bool]:
    """The group of each DSCP, where the first class that matches decides; and whether any class looks at DSCP."""
    groups: dict[int, int] = {}
    trusts = False
    for member, actions in sorted(policy, key=lambda each: each[0].endswith(" class-default")):
        name = member.split()[-1]
        if len(groups) == len(DSCPS):
            break
        matched = set(DSCPS) if name == "class-default" else matched_by(tree, name)
        trusts |= bool(matched) and name != "class-default"
        if matched - groups.keys() and any(line.startswith(("set dscp", "set precedence")) for line in actions):
            raise _Doubt(f"its class {name} rewrites DSCP")
        groups = dict.fromkeys(matched, within(number_after("set qos-group", actions) or 0, PRIORITIES)) | groups
    return [groups.get(dscp, 0) for dscp in DSCPS], trusts


def matched_by(tree: Tree, name: str) -> set[int]:
    """The DSCPs that a class map takes whatever else is in the packet."""
    if name not in at(tree, CLASS_MAP):
        raise _Doubt(f"its class {name} is not in the configuration")
    mode, *lines = at(tree, CLASS_MAP)[name]
    sets = [_values(name, line) for line in lines]
    if mode == "match-any":
        return set().union(*sets)
    return set.intersection(*sets) if sets else set()


def _values(name: str, line: str) -> set[int]:
    found = re.fullmatch(r"match (not )?(dscp|precedence|cos) (.+)", line)
    if not found:
        raise _Doubt(f"its class {name} has `{line}`, which fabricops cannot evaluate")
    if found[2] == "cos":
        return set()
    names = {**DSCP_NAMES, "default": 0}
    listed = numbers(re.sub(r"[a-z]\w*", lambda word: str(names[word[0]]), found[3]))
    values = {within(each, DSCPS) for each in listed} if found[2] == "dscp" else {d for d in DSCPS if d >> 3 in listed}
    return set(DSCPS) - values if found[1] else values
