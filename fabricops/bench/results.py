"""The figures of one run, and the file that keeps them: schemas/bench-results.json."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from fabricops.bench.logs.nccl import is_nccl_tests, parse_nccl_tests
from fabricops.bench.logs.perftest import is_perftest, parse_perftest
from fabricops.model.errors import InputError
from fabricops.system.documents import require_version
from fabricops.system.files import read_text, write_atomically

VERSION = 1
_WHAT = "file of bench results"
_LOWER_IS_BETTER = ("us", "s")


def size_text(size: int) -> str:
    power = max(power for power in range(4) if size % 1024**power == 0) if size else 0
    return f"{size // 1024**power} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def spread(samples: list[float]) -> dict[str, Any]:
    return {"median": median(samples), "min": min(samples), "max": max(samples), "count": len(samples)}


@dataclass
class Series:
    """One quantity: its samples at each rail, size or number of nodes."""

    name: str
    unit: str
    fabric: str | None = None
    points: dict[str, list[float]] = field(default_factory=dict)

    @property
    def lower_is_better(self) -> bool:
        return self.unit in _LOWER_IS_BETTER


@dataclass
class Results:
    command: str
    time: float = 0.0
    nodes: str = ""
    series: list[Series] = field(default_factory=list)
    flows: list[dict[str, Any]] = field(default_factory=list)

    def add(self, name: str, unit: str, at: str, value: float, fabric: str | None = None) -> None:
        series = next((each for each in self.series if (each.name, each.fabric) == (name, fabric)), None)
        if series is None:
            self.series.append(series := Series(name, unit, fabric))
        series.points.setdefault(at, []).append(value)

    def summary(self) -> list[dict[str, Any]]:
        return [
            {"name": each.name, "unit": each.unit, "fabric": each.fabric, "at": at, **spread(samples)}
            for each in self.series
            for at, samples in each.points.items()
        ]


@dataclass
class Logged(Results):
    """The figures in a log. `setup` has what the log says of how they were measured."""

    setup: dict[str, str | int | None] = field(default_factory=dict)
    finished: bool = True

    def by_nodes(self) -> Results:
        """A collective's figures as `bench collective` saves them: a quantity for each size, at a number of nodes."""
        if not (hosts := self.setup.get("number of hosts")):
            return self
        results = Results(self.command)
        for series in self.series:
            for size, samples in series.points.items():
                results.series.append(
                    Series(f"{series.name} at {size}", series.unit, None, {f"{hosts} nodes": samples})
                )
        return results


def write_results(results: Results, path: Path) -> None:
    series = [
        {**vars(each), "points": [{"at": at, "samples": samples} for at, samples in each.points.items()]}
        for each in results.series
    ]
    write_atomically(path, json.dumps({"version": VERSION, **vars(results), "series": series}) + "\n")


def read_results(path: Path) -> Results:
    """A saved run, or the log of nccl-tests or of perftest."""
    text = read_text(path)
    if not text.lstrip().startswith("{"):
        try:
            return _from_log(text)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    return parse_results(text, path)


def parse_results(text: str, path: object) -> Results:
    """A saved run. `path` names it in errors."""
    try:
        document = require_version(json.loads(text), VERSION, _WHAT, path)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a fabricops {_WHAT}: it is cut short or is not JSON ({error})") from None
    try:
        results = Results(_of(str, document["command"]), _number(document["time"]), _of(str, document["nodes"]))
        for each in _of(list, document["series"]):
            name, unit, fabric = _of(str, each["name"]), _of(str, each["unit"]), each["fabric"]
            for point in _of(list, each["points"]):
                for sample in _of(list, point["samples"]):
                    results.add(name, unit, _of(str, point["at"]), _number(sample), _of(str, fabric or "") or None)
    except (KeyError, TypeError, OverflowError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a fabricops {_WHAT}: {why}") from None
    return results


def _of(kind: type, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"it has {json.dumps(value)[:40]} where a {'text' if kind is str else 'list'} belongs")
    return value


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= float(value) < math.inf:
        raise TypeError(f"it has {json.dumps(value)[:40]} where a measurement belongs")
    return float(value)


def _from_log(text: str) -> Results:
    if is_nccl_tests(text):
        log = parse_nccl_tests(text)
        if log.wrong:
            raise InputError(f"this run of nccl-tests had {log.wrong:,} wrong results, so its figures do not count")
        setup = {"program": log.program, "number of ranks": len(log.hosts) or None}
        setup["number of hosts"] = len(set(log.hosts.values())) or None
        results = Logged("nccl-tests", setup=setup, finished=log.out_of_bounds is not None)
        for row in log.rows:
            results.add("bus bandwidth", "GB/s", size_text(row.size), row.busbw_gbytes_s)
    elif is_perftest(text):
        test = parse_perftest(text)
        results = Logged("perftest", setup={"test": test.test})
        for size, _, gbps, latency_us in test.rows:
            if gbps is not None:
                results.add("bandwidth", "Gb/s", size_text(size), gbps)
            elif latency_us is not None:
                results.add("latency", "us", size_text(size), latency_us)
    else:
        raise InputError(f"this is neither a {_WHAT} nor a log of nccl-tests or perftest")
    if not results.series:
        raise InputError(f"this log of {results.command} has no result: the run failed, or the log is cut short")
    return results
