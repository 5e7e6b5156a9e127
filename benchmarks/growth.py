"""`import` and the page, at one size and at ten times that."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import FABRICOPS, Cost, Row, cost, tenfold
from benchmarks.snapshots import snapshot_of


def _import(nodes: int, scratch: Path) -> Cost:
    snapshot = snapshot_of(nodes, "roce")[1]
    return cost([FABRICOPS, "import", "--snapshot", snapshot, "--site", scratch / f"draft-{nodes}"])


def _page(nodes: int, scratch: Path) -> Cost:
    site, snapshot = snapshot_of(nodes, "roce")
    where = ("--site", site, "--snapshot", snapshot, "--state-dir", scratch)
    return cost([FABRICOPS, "preflight", *where, "--report", scratch / "page.html"])


def rows(scratch: Path) -> Iterator[Row]:
    for work, run in (("`import` of a RoCE snapshot", _import), ("Pre-flight with the page", _page)):
        yield tenfold(f"{work}, 410 to 4,096 nodes", run(4096, scratch), run(410, scratch))
