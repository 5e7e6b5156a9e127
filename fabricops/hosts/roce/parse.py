"""Parsers of what `mlnx_qos` and `dcb` print about a port."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from fabricops.model.evidence import Unreadable

_EIGHT = range(8)
_ALGORITHMS = "strict|ets|vendor|cbs|unknown"
_TRUST = re.compile(r"^Priority trust state: (pcp|dscp|none)$", re.MULTILINE)
_DCBX = re.compile(r"^DCBX mode: (OS|Firmware) controlled$", re.MULTILINE)
_PFC_ROW = re.compile(r"^enabled((?: [01]){8})$", re.MULTILINE)
_DSCP_ROW = re.compile(r"prio:([0-7]) dscp:((?:[0-9]{2},)+)")
_CLASS_ROW = re.compile(rf"tc: ([0-7]) ratelimit: [^,]+, tsa: ({_ALGORITHMS})(?:, bw: ([0-9]{{1,3}})%)?")
_MEMBER_ROW = re.compile(r"priority: ([0-7])")
_APP_TABLE = re.compile(r"(ethtype|default|dscp|pcp|port|stream-port|dgram-port)-prio")
_DSCP_NAMES = {
    "default": 0,
    "EF": 46,
    **{f"CS{n}": n * 8 for n in _EIGHT},
    **{f"AF{n}{drop}": n * 8 + drop * 2 for n in range(1, 5) for drop in range(1, 4)},
    **{str(dscp): dscp for dscp in range(64)},
}


class Ets(NamedTuple):
    """The traffic class of each priority; the algorithm of each class, and its percentage if that is `ets`."""

    classes: tuple[int, ...]
    algorithms: tuple[str, ...]
    percentages: tuple[int, ...]


class PortQos(NamedTuple):
    """`dcbx` is `host` or `firmware`; `ets` is None where `mlnx_qos` does not show every priority's class."""

    dcbx: str
    trust: str
    priorities: Mapping[int, int]
    pfc: frozenset[int]
    ets: Ets | None


def _lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def parse_mlnx_qos(text: str) -> PortQos:
    lines = _lines(text)
    dcbx, trust, pfc = (pattern.findall("\n".join(lines)) for pattern in (_DCBX, _TRUST, _PFC_ROW))
    if not len(dcbx) == len(trust) == len(pfc) == 1:
        raise Unreadable("mlnx_qos's answer does not have one DCBX mode, one trust state and one row of PFC")
    priorities: dict[int, int] = {}
    for line in (line for line in lines if "dscp:" in line):
        row = _DSCP_ROW.fullmatch(line)
        if not row:
            raise Unreadable(f"{line[:60]!r} is not a row of mlnx_qos's DSCP map")
        priorities.update(dict.fromkeys(map(int, row[2].rstrip(",").split(",")), int(row[1])))
    enabled = frozenset(priority for priority, flag in enumerate(pfc[0].split()) if flag == "1")
    return PortQos("host" if dcbx[0] == "OS" else "firmware", trust[0], priorities, enabled, _classes(lines))


def _classes(lines: list[str]) -> Ets | None:
    """A class without a priority is not printed, and carries nothing."""
    algorithms, percentages = ["strict"] * 8, [0] * 8
    classes: dict[int, int] = {}
    current = None
    for line in lines:
        if line.startswith("tc:"):
            row = _CLASS_ROW.fullmatch(line)
            if not row or (row[2] == "ets") != bool(row[3]):
                return None
            current = int(row[1])
            algorithms[current], percentages[current] = row[2], int(row[3] or 0)
        elif (member := _MEMBER_ROW.fullmatch(line)) and current is not None:
            classes[int(member[1])] = current
    return Ets(tuple(map(classes.__getitem__, _EIGHT)), (*algorithms,), (*percentages,)) if len(classes) == 8 else None


def _array(text: str, name: str, value: str) -> tuple[str, ...]:
    pattern = re.compile(name + "".join(f" {index}:({value})" for index in _EIGHT))
    rows = [row.groups() for row in map(pattern.fullmatch, _lines(text)) if row]
    if len(rows) != 1:
        raise Unreadable(f"dcb's answer does not have one whole row of {name}")
    return rows[0]


def parse_dcb_pfc(text: str) -> frozenset[int]:
    return frozenset(priority for priority, flag in enumerate(_array(text, "prio-pfc", "on|off")) if flag == "on")


def parse_dcb_ets(text: str) -> Ets:
    """mlx5 reports 100% for a class that is not shared, which means nothing."""
    algorithms = _array(text, "tc-tsa", _ALGORITHMS)
    shares = zip(algorithms, _array(text, "tc-bw", "[0-9]{1,3}"))
    percentages = tuple(int(share) if algorithm == "ets" else 0 for algorithm, share in shares)
    return Ets(tuple(map(int, _array(text, "prio-tc", "[0-7]"))), algorithms, percentages)


def parse_dcb_app(text: str) -> dict[int, int]:
    """The priority of each listed DSCP. An empty table prints nothing; of two entries for a DSCP the higher holds."""
    priorities: dict[int, int] = {}
    for table, *entries in map(str.split, _lines(text)):
        if not _APP_TABLE.fullmatch(table) or not entries:
            raise Unreadable(f"{table[:40]!r} is not one of dcb's APP tables with its entries")
        for entry in entries if table == "dscp-prio" else ():
            name, _, priority = entry.partition(":")
            if name not in _DSCP_NAMES or not re.fullmatch("[0-7]", priority):
                raise Unreadable(f"{entry[:40]!r} is not a DSCP with its priority")
            dscp = _DSCP_NAMES[name]
            priorities[dscp] = max(int(priority), priorities.get(dscp, 0))
    return priorities
