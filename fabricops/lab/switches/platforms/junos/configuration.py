"""A Junos configuration: each statement's value by its place, which is its blocks and its own first words.

The texts with which a commit is refused are the lab's own.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from fabricops.lab.switches.emulator import State

LEVEL = " / "
_SYMBOLS = {"NAME": r"[\w-]{1,64}", "PORT": r"[a-z]+-[\d/:*]+", "PERCENT": r"(?:100|[1-9]?\d)", "N": r"\d+"}
_COS = "class-of-service / "
_PROFILE = f"{_COS}congestion-notification-profile / NAME / "
# `=` comes before a value that replaces the one before, and `+=` before items that are added to a list.
_STATEMENTS = (
    "system / host-name = NAME",
    r"system / root-authentication / encrypted-password = \S+",
    r"protocols / bgp / group NAME / authentication-key = \S+",
    "protocols / lldp / interface all",
    "forwarding-options / enhanced-hash-key / ecmp-dlb / (?:flowlet|ether-type ipv[46])",
    "interfaces / PORT / description = .+",
    "interfaces / PORT / disable",
    "interfaces / PORT / mtu = N",
    "interfaces / PORT / unit N / family inet",
    "interfaces / PORT / unit N / family inet / mtu = N",
    f"{_COS}forwarding-classes / class NAME = queue-num [0-7](?: no-loss(?: pfc-priority [0-7])?)?",
    f"{_COS}classifiers / dscp NAME / import = NAME",
    f"{_COS}classifiers / dscp NAME / forwarding-class NAME / loss-priority (?:low|high) code-points += [01]{{6}}",
    f"{_COS}drop-profiles / NAME / interpolate / (?:fill-level|drop-probability) += PERCENT",
    f"{_COS}schedulers / NAME / drop-profile-map loss-priority any protocol any drop-profile = NAME",
    f"{_COS}schedulers / NAME / explicit-congestion-notification",
    f"{_COS}schedulers / NAME / transmit-rate = percent PERCENT",
    f"{_COS}schedulers / NAME / priority = (?:low|strict-high)",
    f"{_COS}scheduler-maps / NAME / forwarding-class NAME scheduler = NAME",
    f"{_PROFILE}pfc-watchdog",
    f"{_PROFILE}pfc-watchdog / (?:poll-interval|detection|recovery) = N",
    f"{_PROFILE}input / cable-length = N",
    f"{_PROFILE}input / dscp / code-point [01]{{6}} / pfc",
    rf"{_PROFILE}input / ieee-802\.1 / code-point [01]{{3}} / pfc",
    rf"{_PROFILE}output / ieee-802\.1 / code-point [01]{{3}} / flow-control-queue += [0-7]",
    f"{_COS}interfaces / PORT / (?:congestion-notification-profile|scheduler-map) = NAME",
    rf"{_COS}interfaces / PORT / unit [\d*]+ / classifiers / (?:dscp|ieee-802\.1) = NAME",
)
_BUILT_IN = ("best-effort", "fcoe", "no-loss", "network-control", "default")
# Where a name is used, and what must then be defined.
_REFERENCES = {
    r"interfaces \S+ congestion-notification-profile (\S+)": "congestion-notification-profile",
    r"interfaces \S+ scheduler-map (\S+)": "scheduler-maps",
    r"interfaces .* classifiers dscp (\S+)": "classifiers dscp",
    r"(?:classifiers dscp|scheduler-maps) \S+ forwarding-class (\S+) .*": "forwarding-classes class",
    r"scheduler-maps .* scheduler (\S+)": "schedulers",
    r"schedulers .* drop-profile (\S+)": "drop-profiles",
}


def _compiled(statement: str) -> tuple[re.Pattern[str], bool]:
    statement = re.sub(rf"\b({'|'.join(_SYMBOLS)})\b", lambda symbol: _SYMBOLS[symbol[0]], statement)
    place, how, value = (*re.split(r" (\+?=) ", statement), "", "")[:3]
    value = rf"{value}|\[(?: {value})+ \]" if how == "+=" else value
    levels = " ".join(f"({level})" for level in place.split(LEVEL))
    return re.compile(f"{levels} ({value})" if how else f"{levels}()"), how == "+="


_GRAMMAR = [_compiled(statement) for statement in _STATEMENTS]


def set_statement(configuration: State, words: str) -> bool:
    """False for a statement that Junos does not know."""
    for pattern, adds in _GRAMMAR:
        if found := pattern.fullmatch(words):
            *levels, value = found.groups()
            place = LEVEL.join(levels)
            if adds:
                items = f"{configuration.get(place, '')} {value}".replace("[", "").replace("]", "").split()
                value = items[0] if len(items) == 1 else f"[ {' '.join(items)} ]"
            configuration[place] = value
            return True
    return False


def delete(configuration: State, words: str) -> bool:
    """False if there was no such statement."""
    places = [place for place in configuration if f"{_words(configuration, place)} ".startswith(f"{words} ")]
    for place in places:
        del configuration[place]
    return bool(places)


def statements(configuration: State, under: str = "") -> list[str]:
    """As `| display set` shows them, without the `set`; or what follows `under` in those that start with it."""
    every = (_words(configuration, place) for place in _in_order(configuration))
    return [words.removeprefix(under) for words in every if words.startswith(under)]


def in_braces(configuration: State) -> str:
    lines: list[str] = []
    opened: list[str] = []
    for place in _in_order(configuration):
        *blocks, leaf = place.split(LEVEL)
        while opened != blocks[: len(opened)]:
            opened.pop()
            lines.append("    " * len(opened) + "}")
        for block in blocks[len(opened) :]:
            lines.append("    " * len(opened) + f"{block} {{")
            opened.append(block)
        secret = " ## SECRET-DATA" if leaf.endswith(("password", "key")) else ""
        lines.append("    " * len(opened) + f"{leaf} {configuration[place]}".rstrip() + f";{secret}")
    return "\n".join([*lines, *("    " * depth + "}" for depth in reversed(range(len(opened))))])


def faults(configuration: State) -> Iterator[str]:
    """Why a commit would fail."""
    lines = statements(configuration, "class-of-service ")
    for pattern, kind in _REFERENCES.items():
        defined = {line.removeprefix(kind).split()[0] for line in lines if line.startswith(f"{kind} ")}
        used = {found[1] for line in lines if (found := re.fullmatch(pattern, line))}
        yield from (f"{kind} {name} is not defined" for name in used - defined - set(_BUILT_IN))
    text = "\n".join(lines)
    rates, totals = dict(re.findall(r"^schedulers (\S+) transmit-rate percent (\d+)", text, re.M)), Counter[str]()
    for name, scheduler in re.findall(r"^scheduler-maps (\S+) .* (\S+)$", text, re.M):
        totals[name] += int(rates.get(scheduler, 0))
    yield from (f"the rates of {name} exceed 100 percent" for name, total in totals.items() if total > 100)
    kinds = Counter(name for name, _ in set(re.findall(r"-profile (\S+) input (dscp|ieee)", text)))
    yield from (f"{name} has both DSCP and IEEE 802.1p PFC" for name, count in kinds.items() if count > 1)
    for line in statements(configuration, "interfaces "):
        if found := re.fullmatch(r"(\S+) (unit .* )?mtu (\d+)", line):
            most = frame_size(configuration, found[1]) - 14 if found[2] else 9216
            if int(found[3]) > most:
                yield f"the MTU of {found[1]} is above {most}"


def frame_size(configuration: State, port: str) -> int:
    return int(configuration.get(LEVEL.join(("interfaces", port, "mtu")), 1514))


def _words(configuration: State, place: str) -> str:
    return f"{place.replace(LEVEL, ' ')} {configuration[place]}".rstrip()


def _in_order(configuration: State) -> list[str]:
    """A statement that has others under it is shown as their block alone."""
    blocks = {place.rpartition(LEVEL)[0] for place in configuration}
    return sorted(configuration.keys() - blocks, key=lambda place: place.split(LEVEL))
