"""The parser of `mlxlink -m -c --json`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from fabricops.hosts.json_output import entries_of, named
from fabricops.model.evidence import Unreadable

_NUMBER = r"-?\d+(?:\.\d+)?"
_MONITOR = re.compile(rf"({_NUMBER}(?:,{_NUMBER})*)(?: \[({_NUMBER})\.\.({_NUMBER})\])?")
_BER = re.compile(r"\d+(?:\.\d+)?E-?\d+|0")
_NO_VALUE = "N/A"


class Monitor(NamedTuple):
    """A value for each lane in use, and the module's own alarm thresholds."""

    values: list[float]
    low: float
    high: float


class LinkReport(NamedTuple):
    """`ber` counts the errors that got past FEC in the last `minutes`. A copper cable has no `monitors`."""

    monitors: dict[str, Monitor]
    ber: float | None
    minutes: float | None


def parse_link_report(text: str, names: Iterable[str]) -> LinkReport:
    with entries_of(text, "mlxlink") as report:
        if report["status"]["code"] != 0:
            raise Unreadable(f"mlxlink says: {str(report['status'].get('message'))[:200]}")
        output = report["result"]["output"]
        width = named(output["Operational Info"]["Width"])
        lanes = int(width[:-1]) if re.fullmatch(r"[1-9]\d?x", width) else None
        module, counters = output["Module Info"], output["Physical Counters and BER Info"]
        monitors = {name: _monitor(module[name], lanes) for name in names if module.get(name, _NO_VALUE) != _NO_VALUE}
        ber, minutes = counters["Effective Physical BER"], counters["Time Since Last Clear [Min]"]
        if ber != _NO_VALUE and not _BER.fullmatch(ber):
            raise Unreadable(f"{ber[:60]!r} is not a bit error rate")
        return LinkReport(
            {name: each for name, each in monitors.items() if each.low < each.high},
            None if ber == _NO_VALUE else float(ber),
            None if minutes == _NO_VALUE else float(minutes),
        )


def _monitor(text: str, lanes: int | None) -> Monitor:
    match = _MONITOR.fullmatch(text)
    if not match:
        raise Unreadable(f"{text[:60]!r} is not a reading of a module")
    return Monitor([float(value) for value in match[1].split(",")][:lanes], float(match[2] or 0), float(match[3] or 0))
