"""`history`."""

from __future__ import annotations

import sqlite3
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fabricops.engine.judge import judge
from fabricops.engine.scope import select
from fabricops.history import offences, timeline
from fabricops.history.snapshot_file import read_snapshot
from fabricops.history.store import SnapshotStore
from fabricops.model.errors import InputError
from fabricops.model.facts import Facts
from fabricops.model.past import Episode
from fabricops.model.scope import Scope
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot
from fabricops.system.durations import seconds_of
from fabricops.workflows.memory import keep_run, past_in
from fabricops.workflows.workspace import Workspace


@contextmanager
def opened(workspace: Workspace, *, must_exist: bool = True) -> Iterator[sqlite3.Connection]:
    store = SnapshotStore(workspace.state_dir)
    if must_exist and not store.path.exists():
        raise InputError(f"{workspace.state_dir} has no history yet: every live drift and preflight adds to it")
    with store.history() as db:
        yield db


def _span(db: sqlite3.Connection, since: str) -> tuple[float, float]:
    """It ends with the newest run, so that a history which nothing adds to any more can still be read."""
    [newest] = db.execute("SELECT MAX(time) FROM runs").fetchone()
    return (newest or time.time()) - seconds_of("--since", since), max(newest or 0, time.time())


def of_subject(workspace: Workspace, subject: str, since: str) -> dict[str, Any]:
    ports = timeline.ports_of(workspace.site, subject)
    with opened(workspace) as db:
        span = _span(db, since)
        events, samples = timeline.events(db, ports, *span), timeline.samples(db, ports, *span)
    return {
        "subject": subject,
        "since": span[0],
        "until": span[0] + seconds_of("--since", since),
        "events": [each._asdict() for each in events],
        "samples": [each._asdict() for each in samples],
    }


def worst_links(workspace: Workspace, since: str, count: int, subject: str | None = None) -> dict[str, Any]:
    """Of the site, or of one device. Each comes with its samples."""
    site = workspace.site
    own = set(timeline.ports_of(site, subject)) if subject else None
    with opened(workspace) as db:
        span = _span(db, since)
        worst = []
        for link, *figures in [each for each in timeline.records(db, site, *span) if own is None or each.link in own][
            :count
        ]:
            far = timeline.far_end(site, link)
            ends = [link, *([far] if far else [])]
            worst.append(
                {"link": str(link), "peer": far and str(far)}
                | dict(zip(("episodes", "drops", "errors"), figures, strict=True))
                | {"events": [each._asdict() for each in timeline.events(db, ends, *span)]}
                | {"samples": [each._asdict() for each in timeline.samples(db, ends, *span)]}
            )
    return {"since": span[0], "until": span[0] + seconds_of("--since", since), "worst": worst}


def add_snapshots(workspace: Workspace, files: Sequence[Path]) -> dict[str, Any]:
    """Record saved snapshots in the order of their own times. All are read before the first is recorded."""
    site, store = workspace.site, SnapshotStore(workspace.state_dir)
    times: dict[float, Path] = {}
    for file in files:
        snapshot = read_snapshot(file, compact=True)
        if not snapshot.devices.keys() & {*site.nodes, *site.switches}:
            raise InputError(f"{file} is the snapshot of another site: intent has none of its devices")
        times.setdefault(snapshot.time, file)
    with store.history() as db:
        known = {each for [each] in db.execute("SELECT time FROM runs")}
    new, newest = sorted(times.keys() - known), max(known, default=0)
    with tempfile.TemporaryDirectory(prefix="fabricops-") as scratch:
        # Those from before the newest run are judged against each other, and change nothing about the present.
        aside = SnapshotStore(Path(scratch))
        for each in new:
            _record(site, store if each > newest else aside, read_snapshot(times[each]))
        if aside.path.exists():
            with aside.history() as older, store.history() as db:
                _merge(site, older, db)
    added = [str(times[each]) for each in new]
    return {"added": added, "known": [str(file) for file in files if str(file) not in added]}


def _record(site: Site, store: SnapshotStore, snapshot: Snapshot) -> None:
    facts = Facts(site, _scope_of(site, snapshot), snapshot, store.baseline(snapshot))
    facts.past = past_in(store, facts, from_nodes=True)
    keep_run(store, facts, judge(facts))


def _scope_of(site: Site, snapshot: Snapshot) -> Scope:
    nodes = [name for name in site.nodes if name in snapshot.devices]
    logged_in = [name for name, switch in site.switches.items() if switch.platform]
    switches = [name for name in logged_in if name in snapshot.devices]
    if (len(nodes), len(switches)) == (len(site.nodes), len(logged_in)):
        return select(site)
    return select(site, nodes=nodes, switches=switches if logged_in else None)


def _merge(site: Site, older: sqlite3.Connection, db: sqlite3.Connection) -> None:
    for table in ("runs", "events", "samples"):
        for row in older.execute(f"SELECT * FROM {table}"):
            db.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    for device, port, start, last, what, _, cleared in older.execute("SELECT * FROM episodes"):
        offences.add(db, site, End(device, port), Episode(start, last, what, open=False), cleared)
