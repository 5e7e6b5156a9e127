"""Small readers that several platforms' outputs share."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from fabricops.model.evidence import Evidence, Unreadable
from fabricops.switches.state import PRIORITIES, PortCounters

_LARGEST_RANGE = 4096
NO_TIME = "there was no time left for it: raise `--timeout`"
_NO_SUCH_COMMAND = re.compile(
    r"no such (command|option)|invalid (input|command)|(unavailable|unknown) command|not supported|is not one of"
    r"|syntax error",
    re.I,
)


def json_in(text: str) -> Any:
    """The JSON object in a reply, whatever notices stand before it."""
    start = re.search(r"^\s*\{", text, re.M)
    return json.loads(text[start.start() :] if start else text)


def json_of(evidence: Evidence, command: str) -> Any:
    return json_in(evidence.stdout([command]))


def reply(evidence: Evidence, command: str) -> str | None:
    """The output of a command that not every release or chip has; None if it was refused, or there was no time."""
    found = evidence.record.get("commands", {}).get(command)
    return evidence.stdout([command]) if isinstance(found, list) and found[0] == 0 else None


def failure(evidence: Evidence, command: str, *, needed: bool) -> str | None:
    """Why a command has no reply. One that the release lacks, or that found no time, fails only if it is `needed`."""
    found = evidence.record.get("commands", {}).get(command)
    if isinstance(found, dict):
        return f"`{command}` was not sent: {found['error']}" if needed else None
    try:
        if found and found[0] != 0 and (needed or not _NO_SUCH_COMMAND.search(evidence.run([command]).stdout)):
            evidence.stdout([command])
    except Unreadable as error:
        return str(error)
    return f"`{command}` does not show it" if found and needed else None


def count(value: object) -> int | None:
    """A counter, which may be text with commas, or a word such as N/A."""
    text = str(value).replace(",", "")
    return int(text) if text.isdecimal() else None


def total(values: Iterable[object]) -> int | None:
    counts = [each for each in map(count, values) if each is not None]
    return sum(counts) if counts else None


def within(value: Any, allowed: range) -> int:
    if int(value) not in allowed:
        raise ValueError(f"{value} is not from {allowed[0]} to {allowed[-1]}")
    return int(value)


def numbers(text: str) -> list[int]:
    """`0,3-5` as a list."""
    found: list[int] = []
    for part in text.replace(",", " ").split():
        first, dash, last = part.partition("-")
        found += range(int(first), within(last if dash else first, range(int(first), _LARGEST_RANGE)) + 1)
    return found


def gbps(text: str) -> float | None:
    """`400G` or `100M`."""
    found = re.fullmatch(r"([\d.]+) ?([GM])(?:bps|b/s)?", text, re.I)
    return float(found[1]) / (1 if found[2].upper() == "G" else 1000) if found else None


def fec_named(text: object) -> str | None:
    return {"rs": "rs", "baser": "baser", "fc": "baser", "off": "off", "none": "off"}.get(str(text).lower())


def table_rows(text: str) -> list[dict[str, str]]:
    """The rows of every table in which a line of dashes, one run for each column, follows the headings."""
    rows, lines = [], text.splitlines()
    spans: list[tuple[int, int | None]] = []
    names: list[str] = []
    for number, line in enumerate(lines):
        if re.fullmatch(r"\s*-+(\s+-+)+\s*", line) and number:
            starts = [run.start() for run in re.finditer("-+", line)]
            spans = list(zip([0, *starts[1:]], [*starts[1:], None], strict=True))
            names = [lines[number - 1][start:end].strip() for start, end in spans]
        elif not line.strip("- "):
            spans = []
        elif spans:
            rows.append({name: line[start:end].strip() for name, (start, end) in zip(names, spans, strict=True)})
    if not names:
        raise ValueError("it holds no table")
    return rows


def evidence_of(command: str, text: str) -> Evidence:
    """A saved reply, as if it alone had been collected."""
    return Evidence("the file", {"commands": {command: [0, text, ""]}})


def counters_in(
    read: Callable[[Evidence, Mapping[str, tuple[int, int]]], Mapping[str, PortCounters]],
    evidence: Evidence,
    ports: Collection[str],
) -> dict[str, Any]:
    """Whatever a platform's reader finds for each class of these ports."""
    found: dict[str, dict[str, Any]] = {port: {} for port in ports}
    for each in PRIORITIES:
        for port, counters in read(evidence, dict.fromkeys(ports, (each, each))).items():
            if values := {name: value for name, value in counters._asdict().items() if value is not None}:
                found[port][str(each)] = values
    if not any(found.values()):
        raise ValueError("it holds no counter")
    return {"ports": found}
