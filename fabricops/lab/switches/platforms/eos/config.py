"""EOS's configuration in the lab: the lines that each mode takes, and how `show running-config` prints them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from fabricops.lab.switches.emulator import State

_PFC = "priority-flow-control"
_WATCHDOG = f"{_PFC} pause watchdog"
_DLB = "ip hardware fib load-balance distribution dynamic"
_SIZE = r"\d+ (?:segments|bytes|kbytes|mbytes|milliseconds)"
_PERCENT = r"(?:100|[1-9]\d?)"
Grammar = Sequence[tuple[str, str, str]]
"""In printing order: a setting's name, the lines that set it, and those that reset it."""

QUEUE: Grammar = (
    ("priority", "no priority|priority strict", "default priority"),
    ("percent", f"bandwidth percent {_PERCENT}", "(no|default) bandwidth percent"),
    ("guaranteed", f"bandwidth guaranteed percent {_PERCENT}", "(no|default) bandwidth guaranteed.*"),
    (
        "ecn",
        rf"random-detect ecn minimum-threshold {_SIZE} maximum-threshold {_SIZE}"
        rf"( max-mark-probability {_PERCENT})?( weight \d+)?",
        "(no|default) random-detect ecn minimum-threshold",
    ),
    ("count", "random-detect ecn count", "(no|default) random-detect ecn count"),
)
PROFILE: Grammar = (
    ("trust", "qos trust (cos|dscp)|no qos trust", "default qos trust"),
    ("cos", "qos cos [0-7]", "(no|default) qos cos.*"),
    ("pfc", f"{_PFC} on", f"(no|default) {_PFC}( on)?"),
    *((f"pfc{n}", f"{_PFC} priority {n} (no-)?drop", f"(no|default) {_PFC} priority {n}.*") for n in range(8)),
    ("watchdog", f"no {_WATCHDOG}", f"(default )?{_WATCHDOG}"),
    ("action", f"{_WATCHDOG} port action (drop|notify-only)", f"(no|default) {_WATCHDOG} port action"),
    (
        "timer",
        rf"{_WATCHDOG} port timer timeout [\d.]+ polling-interval \S+ recovery-time [\d.]+( forced)?",
        f"(no|default) {_WATCHDOG} port timer",
    ),
)
INTERFACE: Grammar = (
    ("description", "description .+", "no description"),
    ("shutdown", "shutdown", "(no|default) shutdown"),
    ("mtu", r"mtu (6[89]|[7-9]\d|\d{3}|[1-8]\d{3}|9[01]\d\d|920\d|921[0-4])", "(no|default) mtu"),
    ("l2mtu", r"l2 mtu \d{3,4}", "(no|default) l2 mtu"),
    ("l2mru", r"l2 mru \d{3,4}", "(no|default) l2 mru"),
    ("switchport", "no switchport", "(default )?switchport"),
    ("address", r"ip address \S+", "no ip address"),
    ("profile", r"service-profile \S+", r"no service-profile \S+"),
    *PROFILE,
)
GLOBAL: Grammar = (
    ("off", f"{_PFC} all off", f"no {_PFC} all off"),
    *(
        (name, rf"{_WATCHDOG} default {name} \d{{1,2}}(\.\d{{1,3}})?", f"(no|default) {_WATCHDOG} default {name}")
        for name in ("timeout", "recovery-time", "polling-interval")
    ),
    ("action", f"{_WATCHDOG} action (drop|errdisable|notify-only)", f"(no|default) {_WATCHDOG} action"),
    ("dlb", _DLB, f"no {_DLB}"),
    ("ntp", r"ntp server \S+", r"no ntp server \S+"),
)
_DEFAULT_CLASSES = (1, 0, 2, 3, 4, 5, 6, 7)


def take(lines: State, grammar: Grammar, line: str) -> bool:
    """Whether this mode knows the line."""
    for name, sets, resets in grammar:
        if re.fullmatch(sets, line):
            lines[name] = line
            return True
        if re.fullmatch(resets, line):
            lines.pop(name, None)
            return True
    return False


def printed(config: State) -> Iterator[str]:
    yield from config["head"]
    for kind, grammar, blocks in (("qos profile", PROFILE, "profiles"), ("interface", INTERFACE, "interfaces")):
        for name in sorted(config[blocks]) if blocks == "profiles" else config[blocks]:
            yield f"{kind} {name}"
            yield from _lines(config[blocks][name], grammar, "   ")
            for queue, lines in sorted(config[blocks][name].get("queues", {}).items()):
                yield from ("   !", f"   {queue}", *_lines(lines, QUEUE, "      ")) if lines else ()
            yield "!"
    for to in range(8):
        moved = [n for n in range(64) if config["dscp"].get(str(n)) == to != _DEFAULT_CLASSES[n // 8]]
        yield from [f"qos map dscp {' '.join(map(str, moved))} to traffic-class {to}"] * bool(moved)
        moved = [n for n in range(8) if config["queues"].get(str(n)) == to != n]
        yield from [f"qos map traffic-class {' '.join(map(str, moved))} to tx-queue {to}"] * bool(moved)
    yield from _lines(config["global"], GLOBAL, "")
    yield from config["tail"]


def _lines(lines: State, grammar: Grammar, indent: str) -> list[str]:
    return [indent + lines[name] for name, _, _ in grammar if name in lines]
