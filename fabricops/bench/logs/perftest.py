"""Reading what perftest's programs print, such as `ib_write_bw` and `ib_write_lat`."""

from __future__ import annotations

import re
from typing import NamedTuple

from fabricops.jobs.log_prefixes import plain_lines
from fabricops.model.errors import InputError

_HEADER = re.compile(r"#bytes\s+(?:#sl\s+)?#iterations\s")
_COLUMN = re.compile(r"#\w+|tps average|[^\s\[][^\[]*\[[^\]]*\]")
_NUMBER = re.compile(r"[0-9]{1,20}(?:\.[0-9]{1,20})?")
_TITLE = re.compile(r"(\w+) (?:Bidirectional |Post List )*(BW|Latency) Test")
_MTU = re.compile(r"Mtu\s*: ([0-9]{3,4})\s*\[B\]")
_DEVICE = re.compile(r"Device\s*: (\S+)")
# What older releases call MB is a MiB.
_GBPS_PER = {"Gb/sec": 1.0, "MiB/sec": 8 * 2**20 / 1e9, "MB/sec": 8 * 2**20 / 1e9}
_UNTIMED = ("inf", "nan", "-nan")


class Row(NamedTuple):
    """A bandwidth test has the average `gbps`; a latency test has the typical `latency_us`, or else the average."""

    size: int
    iterations: int
    gbps: float | None = None
    latency_us: float | None = None


class Log(NamedTuple):
    """`connected` says that the two ends exchanged their addresses, so that what failed afterwards was RDMA."""

    test: str | None
    device: str | None
    mtu: int | None
    connected: bool
    rows: list[Row]


def is_perftest(text: str) -> bool:
    return bool(_HEADER.search(text) or (_TITLE.search(text) and _MTU.search(text)))


def parse_perftest(text: str) -> Log:
    """A log may hold several tables, such as the client's and the server's. A broken row is an InputError."""
    rows: list[Row] = []
    columns: list[str] = []
    for number, line in enumerate(plain_lines(text), start=1):
        words = line.split()
        if header := _HEADER.search(line):
            columns = _COLUMN.findall(line[header.start() : header.start() + 400])
        elif columns and words and words[0].isdecimal():
            try:
                rows.append(_row(columns, words))
            except ValueError as error:
                raise InputError(f"line {number}, {' '.join(words)[:80]!r}, {error}") from None
        elif "-----" in line:
            columns = []
    if len(tests := sorted({match[0] for match in _TITLE.finditer(text)})) > 1:
        raise InputError(f"this log has runs of different tests ({', '.join(tests)}): save each in a file of its own")
    title, device, mtu = _TITLE.search(text), _DEVICE.search(text), _MTU.search(text)
    return Log(title and title[0], device and device[1], int(mtu[1]) if mtu else None, "remote address:" in text, rows)


def _row(columns: list[str], words: list[str]) -> Row:
    if len(words) != len(columns):
        raise ValueError(f"is cut short, or does not fit the table's {len(columns)} columns")
    values = dict(zip(columns, words, strict=True))

    def number(column: str) -> float:
        if not _NUMBER.fullmatch(values.get(column, "")):
            raise ValueError(f"has no number for {column}")
        return float(values[column])

    size, iterations = int(number("#bytes")), int(number("#iterations"))
    for unit, factor in _GBPS_PER.items():
        if f"BW average[{unit}]" in values:
            return Row(size, iterations, gbps=number(f"BW average[{unit}]") * factor if iterations else 0.0)
    for column in ("t_typical[usec]", "t_avg[usec]"):
        if column in values:
            return Row(size, iterations, latency_us=None if values[column] in _UNTIMED else number(column))
    raise ValueError("is in a table that has neither a bandwidth nor a latency in a known unit")
