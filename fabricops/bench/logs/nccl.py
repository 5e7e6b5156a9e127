"""Reading what the programs of nccl-tests print, such as `all_reduce_perf`."""

from __future__ import annotations

import re
from typing import NamedTuple

from fabricops.jobs.log_prefixes import plain_lines
from fabricops.model.errors import InputError

_HEADER = re.compile(r"#\s+size\s+count\s+(?:(?:type|redop|root)\s+){0,3}(?:cpu)?time\s+algbw\s+busbw\s")
_NUMBER = re.compile(r"[0-9]{1,20}(?:\.[0-9]{1,20})?(?:e[-+][0-9]{1,2})?")
_ROW = re.compile(r"\s*[0-9]{1,20}\s+[0-9]{1,20}\s+[a-z]")
_RANK = re.compile(r"#\s+Rank\s+([0-9]{1,9}) .*? on\s+(\S+) device")
_PROGRAM = re.compile(r"Collective test starting: (\S+)")
_OUT_OF_BOUNDS = re.compile(r"Out of bounds values\s*: ([0-9]{1,20})")
_NCCL_LINE = re.compile(r"(?<!N/)[A-Za-z][\w.-]{0,253}:[0-9]+:[0-9]+ \[[0-9]+\] .*")
_NETWORK = re.compile(r"NCCL INFO Using network (\S+)")


class Row(NamedTuple):
    """The out-of-place figures of one size. `wrong` counts bad results, in place too; None if none was checked."""

    size: int
    time_us: float
    algbw_gbytes_s: float
    busbw_gbytes_s: float
    wrong: int | None


class Log(NamedTuple):
    """`out_of_bounds` is None without the closing lines. `network` is known where NCCL_DEBUG=INFO was set."""

    program: str | None
    hosts: dict[int, str]
    network: str | None
    out_of_bounds: int | None
    rows: list[Row]

    @property
    def wrong(self) -> int:
        return max(self.out_of_bounds or 0, sum(row.wrong or 0 for row in self.rows))


def is_nccl_tests(text: str) -> bool:
    return "busbw" in text and any(_HEADER.search(line) for line in plain_lines(text) if "busbw" in line)


def parse_nccl_tests(text: str) -> Log:
    """Columns are taken from the table's header. A broken row is an InputError, and so is a mix of unlike runs."""
    rows, hosts = [], {}
    runs: list[tuple[int, set[str]]] = []
    ranks: set[int] = set()
    columns: list[str] = []
    unfinished = ""
    for number, line in enumerate(plain_lines(text), start=1):
        if " NCCL " in line:  # NCCL's own messages can fall in the middle of a row
            begun = unfinished + _NCCL_LINE.sub("", line)
            unfinished = begun if _ROW.match(begun) else ""
            continue
        line, unfinished = unfinished + line, ""
        if rank := _RANK.search(line):
            hosts[int(rank[1])] = rank[2]
            ranks.add(int(rank[1]))
        elif header := _HEADER.search(line):
            columns = line[header.start() + 1 :].split()
            runs.append((len(ranks), set()))
            ranks = set()
        elif columns and _ROW.match(line):
            try:
                rows.append(_row(columns, line.split()))
            except ValueError as error:
                raise InputError(f"line {number}, {' '.join(line.split())[:80]!r}, {error}") from None
            runs[-1][1].add(" ".join(word for word in line.split()[2:4] if word[0].isalpha()))
    _require_one_kind(_PROGRAM.findall(text), runs)
    program, network, counts = _PROGRAM.search(text), _NETWORK.search(text), _OUT_OF_BOUNDS.findall(text)
    out_of_bounds = sum(map(int, counts)) if counts else None
    return Log(program and program[1], hosts, network and network[1], out_of_bounds, rows)


def _require_one_kind(programs: list[str], runs: list[tuple[int, set[str]]]) -> None:
    """Repeats of one run are samples of one figure. Older releases name no program, but their operations differ."""
    kinds = {
        "collectives": set(programs),
        "operations": {min(operations) for _, operations in runs if operations},
        "numbers of ranks": {str(ranks) for ranks, operations in runs if ranks and operations},
    }
    for what, found in kinds.items():
        if len(found) > 1:
            listed = ", ".join(sorted(found))
            raise InputError(f"this log has runs of different {what} ({listed}): save each in a file of its own")


def _row(columns: list[str], words: list[str]) -> Row:
    """Counted from the right, because the columns that describe the operation may be blank."""
    if columns[-1] == "timestamp":
        columns, words = columns[:-1], words[:-2]
    first = columns.index("algbw") - 1
    names, values = columns[first:], words[first - len(columns) :]
    described = words[2 : len(words) - len(names)]
    has_root = "root" in columns
    whole = len(described) == first - 2 or (described and not has_root and len(described) == first - 3)
    numbers = all(_NUMBER.fullmatch(value) or value == "N/A" for value in values)
    if not whole or not numbers or names[1:3] != ["algbw", "busbw"] or "N/A" in values[:3]:
        raise ValueError("is cut short, or does not fit the table's header")
    wrong = [
        int(float(value)) for name, value in zip(names, values, strict=True) if name == "#wrong" and value != "N/A"
    ]
    return Row(int(words[0]), float(values[0]), float(values[1]), float(values[2]), sum(wrong) if wrong else None)
