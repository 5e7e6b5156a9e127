"""What a Junos configuration does to traffic. A forwarding class's priority is its `pfc-priority`, else its queue."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.junos import text
from fabricops.switches.qos.code_points import DSCP_NAMES
from fabricops.switches.readers import within
from fabricops.switches.state import DSCPS, PERCENT, PRIORITIES, Marking, PortQos, Timers, Treatment
from fabricops.switches.trees import at

HEADER, TAG = 14, 4
MAP_SLOT, PROFILE_SLOT = "scheduler-map", "congestion-notification-profile"
BEST_EFFORT = "best-effort"
WATCHDOG_DEFAULTS = {"poll-interval": 100, "detection": 2, "recovery": 200}
DEFAULT_CLASSIFIER = {48: "network-control", 56: "network-control"}
_DEFAULT_FRAME, _DEFAULT_CABLE_M = 1514, 100
_ALIASES = {**DSCP_NAMES, "be": 0, "nc1": 48, "nc2": 56}
_IMPORTS = 8


class ForwardingClass(NamedTuple):
    queue: int
    no_loss: bool = False
    pfc_priority: int | None = None

    @property
    def priority(self) -> int:
        return self.queue if self.pfc_priority is None else self.pfc_priority


_BUILT_IN = {
    BEST_EFFORT: ForwardingClass(0),
    "fcoe": ForwardingClass(3, True),
    "no-loss": ForwardingClass(4, True),
    "network-control": ForwardingClass(7),
}


class _Doubt(Exception):
    """Something decides about traffic that fabricops does not follow."""


def ports(tree: Tree) -> list[str]:
    """Without the cages that are broken out, and the bundles."""
    named = {**at(tree, "bindings"), **at(tree, "interfaces")}
    return [n for n in named if re.fullmatch(r"[a-z]+-[\d/:]+", n) and "number-of-sub-ports" not in named[n]]


def values_after(pattern: str, lines: list[str]) -> list[str]:
    """The word after a pattern in each line that has it, or each item of a list there."""
    found = (re.search(rf"(?:^| ){pattern} (?:\[ ?(.*?) ?\]|(\S+))", line) for line in lines)
    return [item for each in found if each for item in (each[1] or each[2] or "").split()]


def number_after(pattern: str, lines: list[str]) -> int | None:
    return next(map(int, values_after(pattern, lines)), None)


def forwarding_classes(tree: Tree) -> dict[str, ForwardingClass]:
    classes = dict(_BUILT_IN)
    for name, lines in at(tree, text.CLASSES).items():
        queue, priority = number_after("queue-num", lines), number_after("pfc-priority", lines)
        if queue is None:
            raise ValueError(f"the forwarding class {name} has no queue")
        no_loss = any("no-loss" in line.split() for line in lines)
        classes[name] = ForwardingClass(queue, no_loss, None if priority is None else within(priority, PRIORITIES))
    return classes


def code_point(tree: Tree, word: str) -> int:
    word = next(iter(at(tree, text.ALIASES).get(word, [])), word)
    return int(word, 2) if re.fullmatch("[01]{6}", word) else _ALIASES[word]


def body(tree: Tree, kind: str, name: str | None) -> list[str]:
    """A copy of an object's statements; without a name, none."""
    if name is not None and name not in at(tree, kind):
        raise _Doubt(f"`{kind} {name}` is not in the configuration")
    return list(at(tree, kind).get(name or "", []))


def classified(tree: Tree, name: str | None, depth: int = 0) -> dict[int, str]:
    """The forwarding class of each DSCP that a classifier names."""
    if name in (None, "default"):
        return dict(DEFAULT_CLASSIFIER)
    lines = body(tree, text.CLASSIFIERS, name)
    found: dict[int, str] = {}
    for imported in values_after("import", lines):
        found |= classified(tree, imported, within(depth + 1, range(_IMPORTS)))
    for line in lines:
        found |= {code_point(tree, word): line.split()[1] for word in values_after("code-points", [line])}
    return found


def bundle_of(tree: Tree, port: str) -> str | None:
    return next((value for slot, value in at(tree, "interfaces", port).items() if slot.endswith("802.3ad")), None)


def matching_bindings(tree: Tree, port: str) -> list[dict[str, str]]:
    """The entries of `class-of-service interfaces` that match a port, the most specific first."""
    bindings = at(tree, "bindings")
    names = [name for name in bindings if fnmatchcase(port, name.replace("[", "[[]"))]
    return [bindings[name] for name in sorted(names, key=lambda name: ("*" in name, -len(name)))]


def classifier_slots(binding: Mapping[str, str]) -> list[str]:
    """The most specific first."""
    slots = [slot for slot in binding if re.fullmatch(r"(?:unit \S+ )?classifiers dscp", slot)]
    return sorted(slots, key=lambda slot: (not slot.startswith("unit"), "*" in slot))


def schedulers_of(tree: Tree, name: str | None) -> dict[str, str]:
    return {words[1]: words[3] for words in map(str.split, body(tree, text.MAPS, name))}


def is_strict(scheduler: list[str]) -> bool:
    return "priority strict-high" in scheduler


def meaning(tree: Tree) -> Callable[[str], PortQos]:
    classes = forwarding_classes(tree)

    @cache
    def shared(binding: tuple[tuple[str, str], ...], mtu: int, bridged: bool, doubt: str | None) -> PortQos:
        try:
            return _port(tree, classes, dict(binding), mtu, bridged, doubt)
        except _Doubt as error:
            return PortQos(False, [Treatment(0, 0)] * len(DSCPS), {}, mtu, doubt=str(error))

    def port(name: str) -> PortQos:
        holder = bundle_of(tree, name) or name
        slots, bindings = at(tree, "interfaces", holder), matching_bindings(tree, holder)
        bridged = any(slot.endswith("ethernet-switching") for slot in slots)
        binding = tuple(bindings[0].items()) if bindings else ()
        return shared(binding, _mtu(slots), bridged, _doubt(tree, slots, bindings))

    return port


def overhead(slots: Mapping[str, str]) -> int:
    """What `mtu` counts beyond the IP packet."""
    return HEADER + TAG * any(slot.endswith("vlan-tagging") for slot in slots)


def _mtu(slots: Mapping[str, str]) -> int:
    limits = [int(value) for slot, value in slots.items() if slot.endswith("inet mtu")]
    return min([int(slots["mtu"]) - overhead(slots) if "mtu" in slots else _DEFAULT_FRAME - HEADER, *limits])


def _doubt(tree: Tree, slots: Mapping[str, str], bindings: list[dict[str, str]]) -> str | None:
    filters = [f" filter {value} term " for slot, value in slots.items() if slot.endswith("filter input")]
    for sign in at(tree, "elsewhere"):
        if not sign.startswith("firewall"):
            return f"`{sign}` may apply to it: save the configuration with `| display inheritance`"
        if any(name in sign for name in filters):
            return f"its input filter classifies traffic: `{sign}`"
    for wider in bindings[1:]:
        lacking = [slot for slot in (MAP_SLOT, PROFILE_SLOT) if slot in wider and slot not in bindings[0]]
        if lacking or (classifier_slots(wider) and not classifier_slots(bindings[0])):
            what = lacking[0] if lacking else "classifier"
            return f"a wildcard under `class-of-service interfaces` gives it a {what}, and its own entry does not"
    units = (
        {bindings[0][slot] for slot in classifier_slots(bindings[0]) if re.match(r"unit \d", slot)} if bindings else ()
    )
    return "its units have different classifiers" if len(units) > 1 else None


def _port(
    tree: Tree, classes: dict[str, ForwardingClass], binding: dict[str, str], mtu: int, bridged: bool, doubt: str | None
) -> PortQos:
    classifier = next((binding[slot] for slot in classifier_slots(binding)), None)
    by_default = not bridged and not any("classifiers " in slot for slot in binding)
    trusts = (bool(classifier) or by_default) and not any(slot.endswith("forwarding-class") for slot in binding)
    profile = body(tree, text.PROFILES, binding.get(PROFILE_SLOT))
    schedulers = schedulers_of(tree, binding.get(MAP_SLOT))
    paused = {code_point(tree, word) for word in _paused("dscp", profile)}
    tagged = {int(word, 2) for word in _paused(r"ieee-802\.1", profile)}
    named = classified(tree, classifier)
    if unknown := set(named.values()) - classes.keys():
        raise _Doubt(f"its classifier names the forwarding class {min(unknown)}, which is not in the configuration")

    @cache
    def treatment(name: str, asked: bool) -> Treatment:
        kind, scheduler = classes[name], body(tree, text.SCHEDULERS, schedulers.get(name))
        queues = values_after(rf"code-point {kind.priority:03b} flow-control-queue", profile)
        pfc = asked and kind.no_loss and (not queues or str(kind.queue) in queues)
        share = number_after("transmit-rate percent", scheduler)
        return Treatment(kind.priority, kind.queue, pfc, _marking(tree, scheduler), is_strict(scheduler), share)

    names = [named.get(dscp, BEST_EFFORT) for dscp in DSCPS]
    by_dscp = [
        treatment(name, dscp in paused or (bridged and classes[name].priority in tagged))
        for dscp, name in enumerate(names)
    ]
    every = [treatment(name, kind.priority in tagged) for name, kind in classes.items() if kind.queue in PRIORITIES]
    by_priority = {each.priority: each for each in sorted([*every, *by_dscp], key=lambda each: each.pfc)}
    length = (number_after("input cable-length", profile) or _DEFAULT_CABLE_M) if profile else None
    return PortQos(trusts, by_dscp, by_priority, mtu, _watchdog(profile), length, doubt)


def _paused(kind: str, profile: list[str]) -> list[str]:
    return values_after(f"input {kind} code-point", [line for line in profile if "pfc" in line.split()])


def _watchdog(profile: list[str]) -> Timers | None:
    """It watches only queues that are named as a `flow-control-queue`."""
    lines = [line for line in profile if line.startswith("pfc-watchdog")]
    if not lines or not values_after("flow-control-queue", profile):
        return None
    poll_ms, polls, recovery_ms = (number_after(key, lines) or usual for key, usual in WATCHDOG_DEFAULTS.items())
    return Timers(poll_ms * polls, recovery_ms)


def _marking(tree: Tree, scheduler: list[str]) -> Marking | None:
    profiles = values_after(r"loss-priority (?:any|low) protocol \S+ drop-profile", scheduler)
    if "explicit-congestion-notification" not in scheduler or not profiles:
        return None
    lines = body(tree, text.DROP_PROFILES, profiles[0])
    fills, chances = (sorted(map(int, values_after(key, lines))) for key in ("fill-level", "drop-probability"))
    return Marking(fills[0], fills[-1], PERCENT, chances[-1]) if fills and chances else None
