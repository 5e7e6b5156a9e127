"""iproute2's `dcb`, which sets the QoS of any driver that has DCB: its command lines, and what it prints."""

from __future__ import annotations

import re
from collections import namedtuple
from functools import lru_cache

from fabricops.model.evidence import Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping, Sequence
    from typing import Any, NamedTuple

    class Ets(NamedTuple):
        """The traffic class of each priority; the algorithm of each class, and its percentage if that is `ets`."""

        classes: tuple[int, ...]
        algorithms: tuple[str, ...]
        percentages: tuple[int, ...]

else:  # the probe carries this module, and does without `typing`
    Ets = namedtuple("Ets", "classes algorithms percentages")

EIGHT = range(8)
ALGORITHMS = "strict|ets|vendor|cbs|unknown"
_APP_TABLE = "(ethtype|default|dscp|pcp|port|stream-port|dgram-port)-prio"
BATCH = ("dcb", "-N", "-b", "-")
_FIRST_WORDS = {"pfc-cap": "pfc", "willing": "ets"}
_ETS_TABLES = {"classes": "prio-tc", "algorithms": "tc-tsa", "percentages": "tc-bw"}
_DSCP_NAMES = {
    "default": 0,
    "EF": 46,
    **{f"CS{n}": n * 8 for n in EIGHT},
    **{f"AF{n}{drop}": n * 8 + drop * 2 for n in range(1, 5) for drop in range(1, 4)},
    **{str(dscp): dscp for dscp in range(64)},
}


def show(table: str, netdev: str) -> list[str]:
    return ["dcb", *(["-N"] if table == "app" else []), table, "show", "dev", netdev]


def for_one_batch(commands: Collection[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Those whose answers `split_batch` can tell apart: for each port PFC, which is never empty, and then the rest."""
    ports = [argv[-1] for argv in commands if list(argv) == show("pfc", argv[-1])]
    every = (tuple(show(table, netdev)) for netdev in ports for table in ("pfc", "ets", "app"))
    return [argv for argv in every if argv in commands]


def batch_input(commands: Iterable[Sequence[str]]) -> str:
    return "".join(f"{' '.join(argv[-4:])}\n" for argv in commands)


def split_batch(commands: Iterable[Sequence[str]], text: str) -> list[str] | None:
    """What each command would have printed by itself; None where the text does not have that shape."""
    blocks: list[list[str]] = []
    for line in text.splitlines(keepends=True):
        word = line.partition(" ")[0]
        table = "app" if word.endswith("-prio") else _FIRST_WORDS.get(word)
        if not blocks or (table and not table == blocks[-1][0] == "app"):
            blocks.append([table or "", ""])
        blocks[-1][1] += line
    answers = []
    for asked in (argv[-4] for argv in commands):
        if blocks and blocks[0][0] == asked:
            answers.append(blocks.pop(0)[1])
        elif asked == "app":
            answers.append("")
        else:
            return None
    return None if blocks else answers


def change_app(verb: str, netdev: str, *words: str) -> list[str]:
    return ["dcb", "app", verb, "dev", netdev, *words]


def set_pfc(netdev: str, priorities: Iterable[int]) -> list[str]:
    return ["dcb", "pfc", "set", "dev", netdev, "prio-pfc", "all:off", *(f"{priority}:on" for priority in priorities)]


def set_ets(netdev: str, ets: Mapping[str, Any]) -> list[str]:
    argv = ["dcb", "ets", "set", "dev", netdev]
    for key, table in _ETS_TABLES.items():
        argv += [table, *(f"{index}:{value}" for index, value in enumerate(ets[key]))]
    return argv


def lines_of(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _array(text: str, name: str, value: str) -> tuple[str, ...]:
    pattern = re.compile(name + "".join(f" {index}:({value})" for index in EIGHT))
    rows = [row.groups() for row in map(pattern.fullmatch, lines_of(text)) if row]
    if len(rows) != 1:
        raise Unreadable(f"dcb's answer does not have one whole row of {name}")
    return rows[0]


@lru_cache(64)
def parse_dcb_pfc(text: str) -> frozenset[int]:
    return frozenset(priority for priority, flag in enumerate(_array(text, "prio-pfc", "on|off")) if flag == "on")


@lru_cache(64)
def parse_dcb_ets(text: str) -> Ets:
    """mlx5 reports 100% for a class that is not shared, which means nothing."""
    algorithms = _array(text, "tc-tsa", ALGORITHMS)
    shares = zip(algorithms, _array(text, "tc-bw", "[0-9]{1,3}"))
    percentages = tuple(int(share) if algorithm == "ets" else 0 for algorithm, share in shares)
    return Ets(tuple(map(int, _array(text, "prio-tc", "[0-7]"))), algorithms, percentages)


@lru_cache(64)
def parse_dcb_app(text: str) -> dict[int, int]:
    """The priority of each listed DSCP. An empty table prints nothing; of two entries for a DSCP the higher holds."""
    priorities: dict[int, int] = {}
    for table, *entries in map(str.split, lines_of(text)):
        if not re.fullmatch(_APP_TABLE, table) or not entries:
            raise Unreadable(f"{table[:40]!r} is not one of dcb's APP tables with its entries")
        for entry in entries if table == "dscp-prio" else ():
            name, _, priority = entry.partition(":")
            if name not in _DSCP_NAMES or not re.fullmatch("[0-7]", priority):
                raise Unreadable(f"{entry[:40]!r} is not a DSCP with its priority")
            dscp = _DSCP_NAMES[name]
            priorities[dscp] = max(int(priority), priorities.get(dscp, 0))
    return priorities


def parse_dcb_classes(text: str) -> int:
    """How many traffic classes the card has."""
    found = re.search(r"\bets-cap ([0-8])\b", text)
    if not found:
        raise Unreadable("dcb's answer does not have the number of traffic classes")
    return int(found[1])


def parse_dcb_dcbx(text: str) -> str:
    """`host`, or `firmware` where the card takes its QoS from the switch and refuses the host's."""
    words = set(text.split())
    if not words or not words <= {"host", "lld-managed", "cee", "ieee", "static"}:
        raise Unreadable(f"{text[:60]!r} is not a DCBX mode")
    return "host" if "host" in words else "firmware"
