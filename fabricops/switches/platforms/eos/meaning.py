"""What EOS's configuration means. A port's own lines win over its profile's, and those over its port channel's."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import cache

from fabricops.model.evidence import Unreadable
from fabricops.switches.platform import Tree
from fabricops.switches.platforms.eos.syntax import default_class
from fabricops.switches.state import BYTES, DSCPS, PRIORITIES, Marking, PortQos, Timers, Treatment
from fabricops.switches.trees import at

MTU = 9214
KEYWORDS = ("tx-queue", "uc-tx-queue")
FRAME_LIMITS = ("l2 mtu", "l2 mru")
_ROUTED_MTU = 1500
_FRAMING = 18
_UNITS = {"bytes": 1, "kbytes": 1024, "mbytes": 1024 * 1024}
_ECN = re.compile(r"random-detect ecn minimum-threshold (\d+) (\w+) maximum-threshold (\d+) (\w+)(.*)")


def ports(tree: Tree) -> list[str]:
    return [name for name in at(tree, "ports") if name.startswith("Ethernet")]


def last_word(block: Tree, name: str) -> str | None:
    return str(block[name]).rpartition(" ")[2] if name in block else None


def carrier(tree: Tree, port: str) -> str:
    """The interface whose mode and MTU hold for a port."""
    channel = at(tree, "ports", port).get("channel")
    name = f"Port-Channel{channel.split()[1]}" if channel else port
    return name if name in at(tree, "ports") else port


def is_routed(tree: Tree, port: str) -> bool:
    mode = at(tree, "ports", carrier(tree, port)).get("switchport")
    return bool(mode == "no switchport" if mode else "routed" in at(tree, "global"))


def queue_of(tree: Tree, priority: int) -> int:
    return int(at(tree, "queues").get(str(priority), priority))


def merged(tree: Tree, port: str) -> Tree:
    """The lines that hold for a port."""
    lines: Tree = {}
    for name in dict.fromkeys((carrier(tree, port), port)):
        own = at(tree, "ports", name)
        for block in (at(tree, "profiles", last_word(own, "profile") or ""), own):
            for key, value in block.items():
                key = key.removeprefix("uc-")
                lines[key] = at(lines, key) | value if isinstance(value, dict) else value
    return lines


def _mtu(tree: Tree, port: str) -> int:
    """A switched port passes any frame unless `l2 mtu` or `l2 mru` limits it; `mtu` is for routing."""
    own = at(tree, "ports", carrier(tree, port))
    largest = min([MTU, *(int(str(last_word(own, name))) - _FRAMING for name in FRAME_LIMITS if name in own)])
    routed = last_word(own, "mtu") or last_word(at(tree, "ports", "defaults"), "mtu") or _ROUTED_MTU
    return min(largest, int(routed)) if is_routed(tree, port) else largest


def meaning(tree: Tree) -> Callable[[str], PortQos]:
    alike: dict[str, PortQos] = {}

    @cache
    def shared(lines: str, routed: bool, mtu: int) -> PortQos:
        block = json.loads(lines)
        treatments = {priority: _treatment(tree, block, priority) for priority in PRIORITIES}
        by_dscp = [treatments[int(at(tree, "dscp").get(str(dscp), default_class(dscp)))] for dscp in DSCPS]
        trusts = block["trust"] == "qos trust dscp" if "trust" in block else routed
        policy = last_word(block, "policy")
        doubt = (
            f"the policy map {policy} sets classes, polices or drops by its own rules"
            if policy in at(tree, "classifying")
            else None
        )
        return PortQos(trusts, by_dscp, treatments, mtu, _watchdog(at(tree, "global"), block), doubt=doubt)

    def of(port: str) -> PortQos:
        if port not in at(tree, "ports"):
            raise Unreadable(f"the configuration has no interface {port}")
        own = repr(at(tree, "ports", port))  # a port's name means nothing
        if own not in alike:
            alike[own] = shared(json.dumps(merged(tree, port)), is_routed(tree, port), _mtu(tree, port))
        return alike[own]

    return of


def _treatment(tree: Tree, block: Tree, priority: int) -> Treatment:
    queue = queue_of(tree, priority)
    own = at(block, f"tx-queue {queue}")
    no_drop = last_word(block, f"pfc {priority}") == "no-drop"
    paused = no_drop and "pfc" in block and "pfc off" not in at(tree, "global")
    # A weighted queue makes every queue below it weighted too.
    strict = all(at(block, f"tx-queue {each}").get("priority") != "no priority" for each in PRIORITIES[queue:])
    share = None if strict else last_word(own, "bandwidth")
    return Treatment(priority, queue, paused, _marking(own.get("ecn")), strict, int(share) if share else None)


def _marking(line: str | None) -> Marking | None:
    if line is None:
        return None
    found = _ECN.fullmatch(line)
    if not found:
        raise ValueError(line)
    low, low_unit, high, high_unit, rest = found.groups()
    probability = re.search(r"max-mark-probability (\d+)", rest)
    percent = int(probability[1]) if probability else 100
    if low_unit in _UNITS:
        return Marking(int(low) * _UNITS[low_unit], int(high) * _UNITS[high_unit], BYTES, percent)
    return Marking(int(low), int(high), low_unit, percent)


def _watchdog(defaults: Tree, block: Tree) -> Timers | None:
    own = dict(re.findall(r"(timeout|recovery-time) ([\d.]+)", block.get("port timer", "")))
    detect, restore = (own.get(name) or last_word(defaults, name) for name in ("timeout", "recovery-time"))
    action = last_word(block, "port action") or last_word(defaults, "action")
    if not detect or "unwatched" in block or action == "notify-only":
        return None
    return Timers(round(float(detect) * 1000), round(float(restore) * 1000) if restore else None)
