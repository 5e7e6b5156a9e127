"""Snapshot files, and the store of earlier readings."""

import gzip
import json
import random
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from fabricops.history.snapshot_file import read_snapshot, write_snapshot
from fabricops.history.store import BASELINE_AGE_S, LAST_GOOD, LATEST, SnapshotStore, StoreDamaged
from fabricops.model.errors import InputError
from fabricops.model.snapshot import Snapshot
from tests.support.cli import fabricops

HOUR = BASELINE_AGE_S


def reading(time, boot="a", **others):
    return Snapshot(time, {"gpu1": {"time": time, "boot_id": boot, "files": {"/x": f"\xe9 {time}"}}, **others})


def keep(store, snapshot, good=True):
    store.keep(snapshot, good=good, complete=snapshot.devices)


@pytest.mark.parametrize("name", ["snapshot.json", "snapshot.json.gz"])
def test_a_snapshot_opens_as_it_was_saved(tmp_path, name):
    snapshot = reading(1.5, gpu2={"error": "no answer"})
    write_snapshot(snapshot, tmp_path / name)
    assert read_snapshot(tmp_path / name) == snapshot
    assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["snapshot.json", "snapshot.json.gz"])
def test_a_compact_snapshot_gives_the_same_evidence_and_holds_less(tmp_path, name):
    long = "r\xe9ponse\n" * 9999
    write_snapshot(reading(1.5, gpu2={"files": {"/x": "1"}, "commands": {"say": [0, long, "!"]}}), tmp_path / name)
    snapshot = read_snapshot(tmp_path / name, compact=True)
    assert (snapshot.time, snapshot.evidence("gpu1").text("/x")) == (1.5, "\xe9 1.5")
    assert snapshot.evidence("gpu2").run(["say"]) == (0, long, "!")
    assert len(snapshot.devices["gpu2"]["commands"]["say"][1]) < 2000


@pytest.mark.parametrize("name", ["snapshot.json", "snapshot.json.gz"])
def test_a_snapshot_cut_short_anywhere_is_refused(tmp_path, name):
    write_snapshot(reading(1), tmp_path / name)
    whole = (tmp_path / name).read_bytes().rstrip(b"\n")
    for size in range(len(whole)):
        (tmp_path / "cut").write_bytes(whole[:size])
        with pytest.raises(InputError, match="cut short"):
            read_snapshot(tmp_path / "cut", compact=True)


def test_a_flipped_bit_gives_the_same_snapshot_or_a_named_error(tmp_path):
    write_snapshot(reading(1), tmp_path / "whole")
    chance, refused = random.Random(3), 0
    for _ in range(200):
        data = bytearray((tmp_path / "whole").read_bytes())
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        (tmp_path / "flipped").write_bytes(data)
        try:
            assert read_snapshot(tmp_path / "flipped", compact=True) == reading(1)
        except InputError:
            refused += 1
    assert refused > 150


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"version": 2}, "snapshot of version 2, and this release reads up to version 1"),
        ([], "has no `version`"),
        ({"version": 1, "findings": []}, "lacks `time` or `devices`"),
        ({"version": 1, "time": 1, "devices": {"a": {"files": {"/x": 7}}}}, "the record of a"),
        ({"version": 1, "time": 1, "devices": {"b": {"commands": {"ls": [0]}}}}, "the record of b"),
    ],
)
def test_another_document_is_refused_by_name(tmp_path, document, cause):
    (tmp_path / "other").write_bytes(gzip.compress(json.dumps(document).encode()))
    with pytest.raises(InputError, match=cause):
        read_snapshot(tmp_path / "other")


def test_the_last_good_reading_outlives_bad_runs(tmp_path):
    store = SnapshotStore(tmp_path)
    assert store.load(LATEST) is None
    keep(store, reading(1))
    keep(store, reading(2), good=False)
    assert (store.load(LAST_GOOD), store.load(LATEST)) == (reading(1), reading(2))


def test_growth_stays_in_view_for_an_hour_however_often_checks_run(tmp_path):
    store = SnapshotStore(tmp_path)
    keep(store, reading(0))
    ages = []
    for time in range(600, 6 * HOUR, 600):
        ages.append(time - store.baseline(reading(time)).time)
        keep(store, reading(time))
    assert (min(ages[6:]), max(ages)) == (HOUR, 2 * HOUR - 600)


def test_a_reboot_starts_a_new_baseline_and_a_failed_read_does_not(tmp_path):
    store = SnapshotStore(tmp_path)
    keep(store, reading(0))
    keep(store, Snapshot(2 * HOUR, {"gpu1": {"error": "no answer"}}), good=False)
    assert store.baseline(reading(2 * HOUR + 1)) == reading(0)
    keep(store, reading(2 * HOUR + 2, boot="b"))
    assert store.baseline(reading(2 * HOUR + 3, boot="b")) == reading(2 * HOUR + 2, boot="b")


def test_a_baseline_can_be_started_afresh(tmp_path):
    store = SnapshotStore(tmp_path)
    keep(store, reading(0))
    store.keep(reading(1), good=True, complete=["gpu1"], afresh=["gpu1"])
    assert store.baseline(reading(2)) == store.baseline(reading(HOUR + 2)) == reading(1)


def test_a_run_over_some_nodes_leaves_the_others(tmp_path):
    store = SnapshotStore(tmp_path)
    keep(store, reading(1, gpu2={"time": 1}))
    keep(store, reading(2))
    assert store.load(LATEST).devices == {**reading(2).devices, "gpu2": {"time": 1}}


def test_a_newer_store_is_named_and_stays(tmp_path):
    store = SnapshotStore(tmp_path)
    keep(store, reading(1))
    with sqlite3.connect(store.path) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="version 2"):
        store.load(LATEST)
    assert list(tmp_path.iterdir()) == [store.path]


def execute(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(statement)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text("not a database, " * 100),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        execute("DROP TABLE slots"),
        execute("UPDATE readings SET record = x'0011'"),
    ],
    ids=["overwritten", "cut short", "a table lost", "a record garbled"],
)
def test_a_damaged_store_is_set_aside_whole_and_a_new_one_begins(tmp_path, damage):
    store = SnapshotStore(tmp_path)
    keep(store, reading(1))
    damage(store.path)
    damaged = store.path.read_bytes()
    with pytest.raises(StoreDamaged, match="was set aside"):
        store.baseline(reading(2))
    keep(store, reading(2))
    assert store.load(LATEST) == reading(2)
    assert [path.read_bytes() for path in tmp_path.glob("*.damaged-*")] == [damaged]


def test_preflight_answers_over_a_damaged_store(mixed_lab, tmp_path):
    (tmp_path / "snapshots.sqlite").write_text("not a database, " * 100)
    where = ("--site", mixed_lab.folder, "--state-dir", tmp_path)
    result = fabricops("preflight", *where, "--nodes", "ib1", "--format", "json")
    assert (result.status, result.json["fit"]) == (0, "ib1")
    assert "was set aside as snapshots.sqlite.damaged-" in result.stderr
    assert "ib1" in SnapshotStore(tmp_path).load(LATEST).devices


INTERRUPTED = """
import os, resource, signal, sys
from pathlib import Path
from fabricops.history.snapshot_file import write_snapshot
from fabricops.history.store import SnapshotStore
from fabricops.model.snapshot import Snapshot

what, how, folder = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])

class Devices(dict):
    def items(self):
        for number in range(400):
            yield f"gpu{number}", {"files": {"/x": os.urandom(8000).hex()}}
        os.kill(os.getpid(), how)

if how == signal.SIGXFSZ:
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
if what == "file":
    write_snapshot(Snapshot(9, Devices()), folder / "snapshot")
else:
    SnapshotStore(folder).keep(Snapshot(9, Devices()), good=True, complete=[f"gpu{n}" for n in range(400)])
"""


@pytest.mark.parametrize("what", ["file", "store"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGXFSZ], ids=["killed", "ctrl-c", "disk-full"])
def test_an_interrupted_write_leaves_the_old_state_whole(tmp_path, what, how):
    write_snapshot(reading(1), tmp_path / "snapshot")
    keep(SnapshotStore(tmp_path), reading(1))
    done = subprocess.run([sys.executable, "-c", INTERRUPTED, what, str(how.value), tmp_path], capture_output=True)
    assert {signal.SIGINT: b"KeyboardInterrupt", signal.SIGXFSZ: b"InputError"}.get(how, b"") in done.stderr
    assert done.returncode != 0
    assert read_snapshot(tmp_path / "snapshot") == reading(1)
    assert SnapshotStore(tmp_path).load(LAST_GOOD) == SnapshotStore(tmp_path).baseline(reading(9)) == reading(1)
