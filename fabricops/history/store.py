"""The snapshots that a site keeps between runs: the latest, the last good one, and the counters' baseline.

They are kept device by device in one SQLite file, so that a run over a few nodes reads and writes only those, and a
run that is killed leaves the old state whole.
"""

from __future__ import annotations

import json
import os
import sqlite3
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from fabricops.history import tables
from fabricops.model.errors import InputError
from fabricops.model.snapshot import Snapshot
from fabricops.system.documents import require_version

VERSION = 1
LATEST = "latest"
LAST_GOOD = "last-good"

# A baseline is replaced by a reading that is at least this old, so a flap stays in view for one to two of these.
BASELINE_AGE_S = 3600

_BASELINE = "baseline"
_NEXT_BASELINE = "next-baseline"
# With the digest of the intent that they were read for: whole readings of switches and subnets, for `--max-age`.
_SHARED = "shared "
_TABLES = (
    "CREATE TABLE readings (id INTEGER PRIMARY KEY, time REAL, boot_id TEXT, record BLOB)",
    "CREATE TABLE slots (slot TEXT, device TEXT, reading INTEGER, PRIMARY KEY (slot, device))",
    f"PRAGMA user_version = {VERSION}",
)

_Held = dict[str, tuple[int, float, str | None]]

# SQLITE_ERROR is what a missing table or column gives. A store that is locked, full or read-only is sound.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class StoreDamaged(InputError):
    """The store could not be read. It has been set aside, and the next use starts an empty one."""


class Shared(NamedTuple):
    """The readings of a run that later jobs may use. A run over the whole site `replaces_all` earlier ones."""

    digest: str
    devices: Collection[str]
    replaces_all: bool


class SnapshotStore:
    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / "snapshots.sqlite"

    def load(self, slot: str, devices: Collection[str] | None = None) -> Snapshot | None:
        """LATEST or LAST_GOOD, of these devices or of all; None before there is one."""
        if not self.path.exists():
            return None
        with self._open() as db:
            held = self._held(db, slot)
            return self._snapshot(db, held, held if devices is None else devices)

    def load_part(self, slot: str, devices: Collection[str], hosts: Collection[str]) -> Snapshot | None:
        """These devices, and those of `hosts` that have read a subnet or may be the same machine as one of them."""
        if not self.path.exists():
            return None
        with self._open() as db:
            held, wanted = self._held(db, slot), set(devices)
            boots = {held[name][2] for name in held.keys() & wanted} - {None}
            shared = db.execute("SELECT device FROM slots WHERE slot GLOB ?", (f"{_SHARED}*",))
            wanted.update(name for [name] in shared if name in hosts)
            part = self._snapshot(db, held, (name for name in held if name in wanted or held[name][2] in boots))
        if part is None:
            return None
        read_at = {name: held[name][1] for name in part.devices}
        return Snapshot(max(time for _, time, _ in held.values()), part.devices, read_at)

    def shared(self, digest: str, since: float, until: float, wanted: Callable[[str], bool]) -> Snapshot | None:
        """The wanted readings of switches and subnets that were taken for this intent between these times."""
        if not self.path.exists():
            return None
        with self._open() as db:
            held = self._held(db, _SHARED + digest)
            recent = (name for name, (_, time, _) in held.items() if since <= time <= until)
            found = self._snapshot(db, held, filter(wanted, recent))
        return found and found._replace(read_at={name: held[name][1] for name in found.devices})

    def forget_shared(self) -> None:
        with self._open() as db:
            db.execute("DELETE FROM slots WHERE slot GLOB ?", (f"{_SHARED}*",))

    def baseline(self, now: Snapshot) -> Snapshot | None:
        """The readings that the counters in `now` are judged against."""
        if not self.path.exists():
            return None
        with self._open() as db:
            waiting = self._held(db, _NEXT_BASELINE).items()
            aged = {name: held for name, held in waiting if _aged(held[1], now.read_at.get(name, now.time))}
            earlier = self._snapshot(db, self._held(db, _BASELINE) | aged, now.devices)
        # When a stored reading is judged again, it is no baseline for itself.
        records = {name: each for name, each in earlier.devices.items() if each != now.devices[name]} if earlier else {}
        return earlier._replace(devices=records) if earlier and records else None

    def keep(
        self,
        snapshot: Snapshot,
        *,
        good: bool,
        complete: Collection[str],
        afresh: Collection[str] = (),
        shared: Shared | None = None,
    ) -> None:
        """Store a run's readings. Those of devices that were read in part, or not `complete`, only fill gaps.

        The readings of the devices in `afresh` become their baseline at once, as after a reboot.
        """
        with self._open() as db:
            latest, waiting = self._held(db, LATEST), self._held(db, _NEXT_BASELINE)
            if shared and shared.replaces_all:
                db.execute("DELETE FROM slots WHERE slot GLOB ?", (f"{_SHARED}*",))
            for name, record in snapshot.devices.items():
                if name not in complete and name in latest:
                    continue
                blob = zlib.compress(json.dumps(record, separators=(",", ":")).encode(), 1)
                values = (snapshot.time, record.get("boot_id"), blob)
                reading = db.execute("INSERT INTO readings VALUES (NULL, ?, ?, ?)", values).lastrowid
                slots = dict.fromkeys([LATEST, LAST_GOOD] if good else [LATEST], reading)
                if shared and name in shared.devices:
                    slots |= dict.fromkeys([_SHARED + shared.digest], reading)
                if "error" in record or "cut_short" in record:
                    pass
                elif name in afresh or name not in waiting or waiting[name][2] != record.get("boot_id"):
                    slots |= {_BASELINE: reading, _NEXT_BASELINE: reading}
                elif _aged(waiting[name][1], snapshot.time):
                    slots |= {_BASELINE: waiting[name][0], _NEXT_BASELINE: reading}
                db.executemany("REPLACE INTO slots VALUES (?, ?, ?)", [(slot, name, id) for slot, id in slots.items()])
            db.execute("DELETE FROM readings WHERE id NOT IN (SELECT reading FROM slots)")

    @contextmanager
    def history(self) -> Iterator[sqlite3.Connection]:
        """One transaction on the history. A store from before there was one gets its tables now, and loses nothing."""
        with self._open() as db:
            if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchone():
                for statement in tables.TABLES:
                    db.execute(statement)
            yield db

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        inode = None
        try:
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            inode = self.path.stat().st_ino
            with closing(sqlite3.connect(self.path, timeout=120)) as db, db:
                db.execute("BEGIN IMMEDIATE")
                [version] = db.execute("PRAGMA user_version").fetchone()
                for statement in () if version else _TABLES:
                    db.execute(statement)
                require_version({"version": version or VERSION}, VERSION, "snapshot store", self.path)
                yield db
        except (OSError, sqlite3.Error, zlib.error, ValueError) as error:
            if _is_damage(error) and (aside := self._set_aside(inode)):
                raise StoreDamaged(f"{self.path} is damaged ({error}), and was set aside as {aside.name}") from None
            raise InputError(f"cannot use {self.path}: {error}. Mend that, or name another --state-dir") from None

    def _set_aside(self, inode: int | None) -> Path | None:
        """Move the file out of the way, unless a run beside this one has done so and begun a new one."""
        with suppress(OSError):
            if self.path.stat().st_ino == inode:
                descriptor, name = tempfile.mkstemp(dir=self.path.parent, prefix=f"{self.path.name}.damaged-")
                os.close(descriptor)
                return self.path.replace(name)
        return None

    @staticmethod
    def _held(db: sqlite3.Connection, slot: str) -> _Held:
        query = "SELECT device, id, time, boot_id FROM slots JOIN readings ON id = reading WHERE slot = ?"
        return {device: (id, time, boot_id) for device, id, time, boot_id in db.execute(query, (slot,))}

    @staticmethod
    def _snapshot(db: sqlite3.Connection, held: _Held, devices: Iterable[str]) -> Snapshot | None:
        records = {}
        for name in filter(held.__contains__, devices):
            [blob] = db.execute("SELECT record FROM readings WHERE id = ?", (held[name][0],)).fetchone()
            records[name] = json.loads(zlib.decompress(blob))
        read_at = {name: held[name][1] for name in records}
        times = set(read_at.values())
        return Snapshot(max(times), records, read_at if len(times) > 1 else {}) if records else None


def _is_damage(error: Exception) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
    return isinstance(error, (zlib.error, json.JSONDecodeError, UnicodeDecodeError))


def _aged(time: float, now: float) -> bool:
    return abs(now - time) >= BASELINE_AGE_S
