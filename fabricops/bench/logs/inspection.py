"""What `inspect` reads in the log of a benchmark, or in the saved figures of one."""

from __future__ import annotations

import re
from typing import Any

from fabricops.bench.logs.nccl import is_nccl_tests, parse_nccl_tests
from fabricops.bench.logs.perftest import is_perftest, parse_perftest
from fabricops.bench.results import parse_results
from fabricops.model.errors import InputError
from fabricops.model.inspection import Inspection

_SAVED = re.compile(r'\s*\{(?=.*"command"\s*:)(?=.*"series"\s*:)', re.DOTALL)


def inspect_text(text: str) -> Inspection | None:
    if _SAVED.match(text):
        results = parse_results(text, "it")
        summary = {
            "command": results.command,
            "nodes": results.nodes,
            "figures": [each.name for each in results.series],
        }
        return Inspection("bench results", summary, {"results": results.summary()})
    if is_nccl_tests(text):
        return _nccl_tests(text)
    return _perftest(text) if is_perftest(text) else None


def _nccl_tests(text: str) -> Inspection:
    log = parse_nccl_tests(text)
    if not log.rows:
        raise InputError("this log of nccl-tests has no result: the run failed, or the log is cut short")
    largest = max(log.rows, key=lambda row: row.size)
    summary = {
        "size_bytes": largest.size,
        "busbw_gbytes_s": largest.busbw_gbytes_s,
        "algbw_gbytes_s": largest.algbw_gbytes_s,
        "program": log.program,
        "ranks": len(log.hosts) or None,
        "hosts": len(set(log.hosts.values())) or None,
        "network": log.network,
        "wrong": log.wrong,
        "finished": log.out_of_bounds is not None,
    }
    return Inspection("nccl-tests", summary, {"rows": [row._asdict() for row in log.rows]})


def _perftest(text: str) -> Inspection:
    log = parse_perftest(text)
    if not log.rows:
        raise InputError("this log of perftest has no result: the run failed, or the log is cut short")
    summary: dict[str, Any] = {}
    if rates := [row for row in log.rows if row.gbps is not None]:
        largest = max(rates, key=lambda row: row.size)
        summary |= {"size_bytes": largest.size, "bandwidth_gbps": round(largest.gbps or 0, 6)}
    if delays := [row for row in log.rows if row.gbps is None]:
        smallest = min(delays, key=lambda row: row.size)
        summary = {"size_bytes": smallest.size, **summary, "latency_us": smallest.latency_us}
    summary |= {"test": log.test, "device": log.device, "mtu": log.mtu}
    return Inspection("perftest", summary, {"rows": [row._asdict() for row in log.rows]})
