"""NVUE's object model, as far as the lab knows it: what may be set, what is invalid, and how it is printed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from fabricops.lab.switches.emulator import Refused, State

_NAME, _CLASS, _SWITCH = r"[A-Za-z][\w-]{0,31}", "[0-7]", "(enable|disable)"
_PERCENT, _DSCP = r"(100|[1-9]?\d)", r"(6[0-3]|[1-5]?\d)"
_FAMILIES = ("mapping", "pfc", "congestion-control", "egress-scheduler", "link-pause")
_LEAVES = (
    "qos roce mode (lossless|lossy|lossless-single-ipool|lossy-multi-tc)",
    f"qos mapping {_NAME} (trust (l2|l3|both|port)|(dscp {_DSCP}|pcp {_CLASS}) switch-priority {_CLASS})",
    f"qos egress-queue-mapping default-global switch-priority {_CLASS} traffic-class {_CLASS}",
    rf"qos (pfc|link-pause) {_NAME} ([tr]x {_SWITCH}|(cable-length|port-buffer|xoff-threshold|xon-threshold) [1-9]\d*)",
    rf"qos congestion-control {_NAME} traffic-class {_CLASS} "
    rf"((ecn|red) {_SWITCH}|m(in|ax)-threshold \d+|probability {_PERCENT})",
    f"qos egress-scheduler {_NAME} traffic-class {_CLASS} (mode (dwrr|strict)|bw-percent {_PERCENT})",
    f"qos traffic-pool {_NAME} memory-percent {_PERCENT}",
    r"qos pfc-watchdog (polling-interval ([1-9]\d\d|[1-4]\d{3}|5000)|robustness ([1-9]\d{0,2}|1000))",
    rf"interface \S+ (qos ({'|'.join(_FAMILIES)}) profile {_NAME}|qos pfc-watchdog state {_SWITCH})",
    r"interface \S+ (link mtu \d{3,4}|description .+)",
    r"system (hostname|timezone) \S+",
)
_MEMBERS = (
    f"qos (pfc|traffic-pool) {_NAME} switch-priority {_CLASS}",
    r"interface \S+ (link state (up|down)|bond member \S+)",
)
_LISTING = ("interface", "traffic-class", "switch-priority", "dscp")
_INVALID = "Error: Invalid Command: nv set {}"


def has_new_words(state: State) -> bool:
    return tuple(map(int, state["release"].split(".")[:2])) >= (5, 15)


def spread(words: list[str]) -> Iterator[list[str]]:
    """One command for each of the ports or classes that a command lists."""
    for index, word in enumerate(words):
        if words[index - 1] in _LISTING and re.search(r",|\d-\d", word):
            for part in word.split(","):
                run = re.fullmatch(r"(.*?)(\d+)-(\d+)", part)
                for name in [f"{run[1]}{n}" for n in range(int(run[2]), int(run[3]) + 1)] if run else [part]:
                    yield from spread([*words[:index], name, *words[index + 1 :]])
            return
    yield words


def set_value(state: State, config: State, words: list[str]) -> None:
    line = " ".join(words)
    key, on, off = ("state", "enabled", "disabled") if has_new_words(state) else ("enable", "on", "off")
    if line == "qos roce" or re.fullmatch(r"interface \S+ qos pfc-watchdog", line):
        words = [*words, *([key, on] if line == "qos roce" else ["state", "enable"])]
    elif re.fullmatch(rf"(interface swp\S+ )?router adaptive-routing {key} ({on}|{off})", line):
        pass
    elif any(re.fullmatch(pattern, line) for pattern in _MEMBERS):
        if words[-3:-1] == ["link", "state"]:  # it is up or down, never both
            _made(config, words[:-1]).clear()
        _made(config, words)
        return
    elif not any(re.fullmatch(pattern, line) for pattern in (*_LEAVES, f"qos roce {key} ({on}|{off})")):
        raise Refused(_INVALID.format(line))
    _made(config, words[:-2])[words[-2]] = words[-1]
    if words[:3] == ["qos", "roce", "mode"]:
        config["qos"]["roce"].setdefault(key, on)


def unset_value(config: State, words: list[str]) -> None:
    inner = config.get(words[0])
    if len(words) > 1 and isinstance(inner, dict) and words[1] in inner:
        unset_value(inner, words[1:])
    if len(words) == 1 or inner == {}:
        config.pop(words[0], None)


def _made(config: State, words: list[str]) -> State:
    for word in words:
        config = config.setdefault(word, {})
    return config


def faults(state: State, config: State) -> Iterator[str]:
    """Why `nv config apply` would call it invalid."""
    qos = config.get("qos", {})
    roce = qos.get("roce", {})
    is_on = roce.get("enable") == "on" or roce.get("state") == "enabled"
    for name, profile in qos.get("egress-scheduler", {}).items():
        weights = {"0": 50, "3": 50} if is_on else {str(queue): 12 + queue % 2 for queue in range(8)}
        weights = weights if name == "default-global" else {}
        for queue, entry in profile["traffic-class"].items():
            weights[queue] = 0 if entry.get("mode") == "strict" else int(entry.get("bw-percent", weights.get(queue, 0)))
        if sum(weights.values()) > 100:
            yield f"qos.egress-scheduler.{name}: the sum of bw-percent is more than 100"
    for name, profile in qos.get("congestion-control", {}).items():
        for entry in profile["traffic-class"].values():
            if int(entry.get("min-threshold", 150000)) > int(entry.get("max-threshold", 1500000)):
                yield f"qos.congestion-control.{name}: min-threshold is more than max-threshold"
    pools = {name: set(pool.get("switch-priority", ())) for name, pool in qos.get("traffic-pool", {}).items()}
    if pools.get("roce-lossy", set()) & (pools.get("default-lossy") or set("0124567")):
        yield "qos.traffic-pool: a switch priority is in two pools"
    for port, body in config["interface"].items():
        if port.startswith("swp") and port not in state["ports"]:
            yield f"interface.{port}: no such port"
        yield from _port_faults(port, body, qos, is_on and roce.get("mode", "lossless").startswith("lossless"))


def _port_faults(port: str, body: State, qos: State, lossless: bool) -> Iterator[str]:
    own = body.get("qos", {})
    for family in _FAMILIES:
        if family in own and own[family]["profile"] not in {"default-global", *qos.get(family, {})}:
            yield f"interface.{port}.qos.{family}: profile {own[family]['profile']} does not exist"
    name = own.get("pfc", {}).get("profile", "default-global")
    pauses = qos.get("pfc", {}).get(name, {}).get("switch-priority") or (lossless and name == "default-global")
    if own.get("pfc-watchdog", {}).get("state") == "enable" and not pauses and "link-pause" not in own:
        yield f"interface.{port}.qos.pfc-watchdog: the port has neither PFC nor link pause"
    if int(body.get("link", {}).get("mtu", 9216)) > 9216:
        yield f"interface.{port}.link.mtu: it is more than 9216"


def leaves(config: State, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The words of one `nv set` for each value."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from leaves(value, (*keys, key)) if value else [(*keys, key)]
        else:
            yield (*keys, key, value)


def as_yaml(config: State, depth: int = 2) -> Iterator[str]:
    for key, value in sorted(config.items()):
        name = "  " * depth + (f"'{key}'" if key.isdigit() else key)
        if isinstance(value, dict) and value:
            yield f"{name}:"
            yield from as_yaml(_merged(value) if key == "interface" else value, depth + 1)
        else:
            yield f"{name}: {repr(value) if '*' in value or '$' in value else value}"


def _merged(ports: State) -> State:
    """Each value stands once, under the ranges of all the ports that have it."""
    holders: dict[tuple[Any, ...], list[str]] = {}

    def visit(port: str, body: State, keys: tuple[str, ...]) -> None:
        for key, value in body.items():
            if isinstance(value, dict) and value:
                visit(port, value, (*keys, key))
            else:
                holders.setdefault((*keys, key, value or None), []).append(port)

    for port in sorted(ports, key=lambda name: [part.zfill(4) for part in re.findall(r"\d+|\D+", name)]):
        visit(port, ports[port], ())
    merged: State = {}
    for (*keys, key, value), names in holders.items():
        _made(merged, [_ranges(names), *keys])[key] = value or {}
    return merged


def _ranges(names: list[str]) -> str:
    runs: list[list[Any]] = []
    for name in names:
        stem = name.rstrip("0123456789")
        number = name[len(stem) :]
        if number and runs and runs[-1][0] == stem and runs[-1][2] == str(int(number) - 1):
            runs[-1][2] = number
        else:
            runs.append([stem, number, number])
    return ",".join(stem + first + (f"-{last}" if last != first else "") for stem, first, last in runs)
