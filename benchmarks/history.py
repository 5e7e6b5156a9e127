"""The history of 4,096 nodes: a month of hourly runs is simulated, and a year's size worked out from it.

In each run, 1% of the ports count errors, 100 move their light by half a decibel, and 20 verdicts change. The rows go
through the store's own tables and its daily thinning; the devices are not judged each hour.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import FABRICOPS, Cost, Row, at_most, cost, tenfold
from benchmarks.snapshots import snapshot_of, state_of
from fabricops.history import tables
from fabricops.history.store import SnapshotStore
from fabricops.intent.site import load_site

NODES, DAYS, HOUR_S = 4096, 30, 3600


def _month(store: SnapshotStore, ports: list[tuple[str, str]], start: float) -> None:
    chance = random.Random(1)
    noisy = chance.sample(ports, len(ports) // 50)
    for hour in range(1, DAYS * 24 + 1):
        now = start + hour * HOUR_S
        samples = [(now, *port, "errors", chance.randint(1, 99)) for port in chance.sample(noisy, len(noisy) // 2)]
        samples += [(now, *port, tables.LIGHT, chance.uniform(-3, 3)) for port in chance.sample(ports, 100)]
        with store.history() as db:
            db.execute("INSERT INTO runs VALUES (?)", (now,))
            db.executemany("REPLACE INTO samples VALUES (?, ?, ?, ?, ?)", samples)
            for port in chance.sample(ports, 20):
                tables.add_event(db, port, now, "link.errors", "symbol_error +5000 in 1.0 h", "fail")
            if hour % 24 == 0:
                tables.thin(db, now)


def _worst(nodes: int, scratch: Path) -> tuple[Cost, float]:
    """What `history --worst` costs after a month, and the bytes of the store after a year."""
    folder, state = snapshot_of(nodes, "roce")[0], state_of(nodes, scratch)
    [fabric] = load_site(folder).fabrics.values()
    store = SnapshotStore(state)
    first = store.path.stat().st_size
    with store.history() as db:
        [start] = db.execute("SELECT MAX(time) FROM runs").fetchone()
    _month(store, list(fabric.cable_at), start)
    # The store holds up to four readings of each device. Thinning makes later months smaller than the first.
    year = 4 * first + (store.path.stat().st_size - first) * 365 / DAYS
    return cost([FABRICOPS, "history", "--worst", "10", "--site", folder, "--state-dir", state]), year


def rows(scratch: Path) -> Iterator[Row]:
    (worst, year), (small, _) = _worst(NODES, scratch), _worst(NODES // 10 + 1, scratch)
    work = f"A year of hourly runs at {NODES:,} nodes, size of the store"
    yield Row(work, f"{year / 1e9:.2f} GB", "under 2 GB", year < 2e9)
    folder, snapshot = snapshot_of(NODES, "roce")
    drift = cost([FABRICOPS, "drift", "--snapshot", snapshot, "--site", folder, "--state-dir", scratch], (0, 1, 3))
    yield at_most("`history --worst` over a month, CPU", worst.cpu_s, drift.cpu_s, "one `drift` from a snapshot", 0.1)
    yield tenfold("The same, 410 to 4,096 nodes", worst, small)
