"""Pre-flight of a large site from its snapshot. The InfiniBand one needs the lab's full level."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import FABRICOPS, Argv, Row, at_most, cost, seconds, tenfold, with_all_memory
from benchmarks.snapshots import snapshot_of

_DECODE = "import gzip, json, sys; json.loads(gzip.open(sys.argv[1]).read())"


def _preflight(nodes: int, kind: str, scratch: Path) -> Argv:
    site, snapshot = snapshot_of(nodes, kind)
    return [FABRICOPS, "preflight", "--site", site, "--snapshot", snapshot, "--state-dir", scratch]


def rows(scratch: Path) -> Iterator[Row]:
    for kind, name, times in (("roce", "RoCE", 2), ("infiniband", "InfiniBand", 4)):
        small = cost(_preflight(410, kind, scratch))
        ours, mib = with_all_memory(_preflight(4096, kind, scratch))
        decoding = cost([sys.executable, "-c", _DECODE, snapshot_of(4096, kind)[1]])
        work = f"Pre-flight of 4,096 nodes and 2,560 {name} switches from a snapshot, wall time"
        yield at_most(work, ours.wall_s, decoding.wall_s, "decompressing and decoding it", times)
        yield Row("The same, memory of all processes", f"{mib:,.0f} MiB", "at most 700 MiB", mib <= 700)
        yield tenfold("The same, 410 to 4,096 nodes", ours, small)
        if kind == "roce":
            largest, most = with_all_memory(_preflight(16384, kind, scratch))
            growth = max(largest.wall_s / ours.wall_s, most / mib)
            measured = f"{seconds(largest.wall_s)} and {most:,.0f} MiB: at most {growth:.1f} times as much"
            yield Row("The same, 16,384 nodes and 10,240 switches", measured, "at most 4.8 times", growth <= 4.8)
