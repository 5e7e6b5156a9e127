"""What the history keeps, and which failures count against a link. Snapshots of a real lab are set days apart."""

import copy
import csv
import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from fabricops.history import offences, tables, timeline
from fabricops.history.reads import FILE, FOLDER
from fabricops.history.snapshot_file import write_snapshot
from fabricops.history.store import LATEST, SnapshotStore
from fabricops.model.errors import InputError
from fabricops.model.sections.cabling import End
from fabricops.model.snapshot import Snapshot
from fabricops.reports import repairs_view
from fabricops.workflows import history
from fabricops.workflows.judging import run_checks
from fabricops.workflows.workspace import Workspace
from tests.formats.test_site_and_snapshots import SITE
from tests.support.cli import fabricops
from tests.support.lab import running_lab
from tests.support.schemas import conforms

START, HOUR, DAY = 1_790_000_000, 3600, 86400
LINK = "gpu001:rail0"


@pytest.fixture(scope="module")
def lab():
    with running_lab("infiniband") as lab:
        yield lab


@pytest.fixture(scope="module")
def healthy(lab):
    workspace = Workspace(lab.folder, nodes="gpu[001-004]")
    return workspace.collect(workspace.scope()).devices


class Days:
    """A site whose counters the test sets, and whose runs it records at times of its choice."""

    def __init__(self, lab, healthy, folder):
        self.folder, self.devices = folder, copy.deepcopy(healthy)
        self.workspace = Workspace(lab.folder, state=folder / "state")
        self.store = SnapshotStore(folder / "state")

    def _path(self, link, name):
        node, rail = link.split(":rail")
        files = self.devices[node]["files"]
        return files, sorted(path for path in files if re.search(rf"/infiniband/[^/]*/(ports/1/)?{name}$", path))[
            int(rail)
        ]

    def grow(self, link, name, count):
        files, path = self._path(link, f"counters/{name}")
        files[path] = str(int(files[path]) + count)

    def put(self, link, name, text):
        files, path = self._path(link, name)
        files[path] = text

    def saved(self, at):
        file = self.folder / f"{at}.json"
        write_snapshot(
            Snapshot(START + at, {name: each | {"time": START + at} for name, each in self.devices.items()}), file
        )
        return file

    def run(self, *times):
        history.add_snapshots(self.workspace, [self.saved(at) for at in times])

    def episode(self, at, links=(LINK,), spoil=lambda: None):
        self.run(at - 1.5 * HOUR, at - 600)
        for link in links:
            self.grow(link, "link_downed", 5)
        spoil()
        self.run(at, at + 2 * HOUR, at + 4 * HOUR)

    def raised(self):
        workspace = Workspace(self.workspace.folder, state=self.workspace.state, snapshot=LATEST, nodes="gpu[001-004]")
        _, report = run_checks(workspace, workspace.scope("preflight"), since=None, keep_all=False)
        return [(each.status.value, each.check, str(each.subject)) for each in report.findings if "link" in each.check]

    def command(self, *words):
        return fabricops(*words, "--site", self.workspace.folder, "--state-dir", self.workspace.state)


@pytest.fixture
def days(lab, healthy, tmp_path):
    return Days(lab, healthy, tmp_path)


HELD = [("fail", "link.history", LINK)]


def test_one_episode_ages_out_and_a_second_holds_the_link_until_it_is_mended(days):
    days.episode(0)
    assert days.raised() == []
    days.episode(3 * DAY)
    days.run(30 * DAY)
    assert days.raised() == HELD
    assert days.command("repairs", "--done", "leaf01:1").status == 0
    assert days.raised() == []
    days.episode(31 * DAY)
    assert days.raised() == []


def test_repairs_lists_the_held_link_with_what_was_tried_and_keeps_text_as_text(days):
    days.command("repairs", "--done", LINK, "--note", "=<b>cleaned")
    with days.store.history() as db:
        db.execute("UPDATE events SET time = ?", (START - DAY,))
    days.episode(0)
    days.episode(DAY)
    days.put("gpu002:rail1", "rate", "100 Gb/sec (2X HDR)")
    days.run(2 * DAY)
    document = conforms(days.command("repairs", "--format", "json").json, "repairs")
    held, slow = document["repairs"]
    assert [[end["port"] for end in each["ends"]] for each in (held, slow)] == [
        [LINK, "leaf01:1"],
        ["gpu002:rail1", "leaf02:2"],
    ]
    assert (len(held["evidence"]), held["tried"][0][-11:], bool(held["ends"][0]["card"])) == (3, "=<b>cleaned", True)
    assert "=&lt;b&gt;cleaned" in repairs_view.html(document)
    assert [row["b_port"] for row in csv.DictReader(repairs_view.csv(document).splitlines())] == [
        "leaf01:1",
        "leaf02:2",
    ]
    assert "   to: leaf02:2" in repairs_view.text(document)


def test_episodes_more_than_a_week_apart_hold_nothing(days):
    days.episode(0)
    days.episode(8 * DAY)
    assert days.raised() == []


def test_a_link_that_stays_down_for_days_is_one_episode(days):
    days.put(LINK, "state", "1: DOWN")
    days.run(0, DAY, 2 * DAY)
    days.put(LINK, "state", "4: ACTIVE")
    days.run(3 * DAY)
    assert days.raised() == []
    days.episode(4 * DAY)
    assert days.raised() == HELD


def test_a_new_card_ends_the_hold(days):
    days.episode(0)
    days.episode(DAY)
    days.put(LINK, "node_guid", "0002:c903:0bad:cafe")
    days.run(2 * DAY)
    assert days.raised() == []
    assert "was replaced by 0002:c903:0bad:cafe" in days.command("history", LINK).stdout


def test_a_whole_leafs_outage_counts_against_no_cable(days):
    for day in (0, DAY):
        days.episode(day, [f"gpu00{number}:rail0" for number in range(1, 5)])
    assert days.raised() == []


def test_a_reboot_counts_against_no_cable(days):
    for day in (0, DAY):
        days.run(day - 600)
        days.devices["gpu001"]["boot_id"] = f"boot {day}"
        days.put(LINK, "state", "1: DOWN")
        days.run(day)
        days.put(LINK, "state", "4: ACTIVE")
        days.run(day + 2 * HOUR)
    assert days.raised() == []


@pytest.mark.parametrize(("before_s", "raised"), [(60, []), (900, HELD)], ids=["unseen since", "seen well since"])
def test_a_planned_change_excuses_only_what_it_may_have_caused(days, before_s, raised):
    days.episode(0)
    with days.store.history() as db:
        offences.note_apply(db, ["leaf01"], START + DAY - before_s, "changed")
    days.episode(DAY)
    assert days.raised() == raised


def test_the_episodes_of_a_nodes_own_checker_count_once_and_a_damaged_file_is_unknown(days):
    days.episode(0)
    own = [[START + 60, START + 90, "flaps", False]]
    files, path = days.devices["gpu001"]["files"], f"{FOLDER}/{FILE}"
    for episodes, raised in ((own, []), ([*own, [START + DAY, START + DAY, "flaps", False]], HELD)):
        files[path] = json.dumps({"version": 1, "value": {"rail0": [{}, episodes]}})
        days.run(2 * DAY + len(episodes))
        assert days.raised() == raised
    files[path] = "{"
    days.run(3 * DAY)
    assert ("unknown", "link.history", "gpu001") in days.raised()


def test_older_snapshots_join_the_history_and_the_newest_stays_latest(days):
    older = [days.saved(0)]
    days.grow(LINK, "link_downed", 5)
    older += [days.saved(600), days.saved(3 * HOUR)]
    days.episode(DAY)
    added = history.add_snapshots(days.workspace, [*reversed(older), days.saved(DAY)])
    assert (added["added"], len(added["known"])) == (list(map(str, older)), 1)
    assert days.store.load(LATEST).time == START + DAY + 4 * HOUR
    assert days.raised() == HELD


def test_the_timeline_and_the_worst_links(days):
    days.episode(0)
    days.grow("gpu002:rail1", "symbol_error", 7)
    days.run(DAY)
    told = conforms(days.command("history", "leaf01:1", "--format", "json").json, "history")
    assert [(each["name"], each["status"]) for each in told["events"] if each["subject"] == LINK] == [
        ("episode", None),
        ("link.flaps", "fail"),
        ("link.flaps", "pass"),
    ]
    assert [(each["name"], each["value"]) for each in told["samples"] if each["name"] != "light"] == [("drops", 5)]
    worst = conforms(days.command("history", "--worst", "5", "--format", "json").json, "history")["worst"]
    assert [(each["link"], each["episodes"], each["drops"], each["errors"]) for each in worst] == [
        (LINK, 1, 5, 0),
        ("gpu002:rail1", 0, 0, 7),
    ]
    assert re.search(r"gpu002:rail1 +leaf02:2 +0 +0 +7 +·+█$", days.command("history").stdout, re.M)
    assert history.worst_links(days.workspace, "1h", 5)["worst"][0]["link"] == "gpu002:rail1"


@pytest.mark.parametrize(
    ("subject", "since", "said"),
    [
        ("gpu01", "1d", "gpu001"),
        ("gpu001:rail9", "1d", "no link at"),
        (LINK, "month", "as in 30d"),
        (LINK, "1d", "no history yet"),
    ],
)
def test_bad_input_is_named(days, subject, since, said):
    if "history" not in said:
        days.run(0)
    with pytest.raises(InputError, match=said):
        history.of_subject(days.workspace, subject, since)


def test_thinning_keeps_the_sums_and_the_size(days, monkeypatch):
    with days.store.history() as db:
        hours = [(START + at * HOUR, "gpu001", "rail0", "errors", 2) for at in range(24 * 100)]
        db.executemany("INSERT INTO samples VALUES (?, ?, ?, ?, ?)", hours)
        for day in (50, 100, 100):
            tables.thin(db, START + day * DAY)
        kept = timeline.samples(db, [End("gpu001", "rail0")], 0, START + 100 * DAY)
        assert (sum(each.value for each in kept), len(kept) < 150) == (2 * len(hours), True)
        monkeypatch.setattr(tables, "MAX_ROWS", 10)
        tables.thin(db, START + 100 * DAY)
        assert timeline.samples(db, [End("gpu001", "rail0")], 0, START + 100 * DAY) == kept[-10:]


def test_a_store_of_the_last_release_gets_a_history_and_keeps_its_readings(tmp_path):
    store = SnapshotStore(shutil.copytree(SITE / "state", tmp_path / "state"))

    def content():
        with closing(sqlite3.connect(store.path)) as db:
            return [db.execute(f"SELECT * FROM {table}").fetchall() for table in ("readings", "slots")]

    before = content()
    assert history.worst_links(Workspace(SITE, state=tmp_path / "state"), "30d", 5)["worst"] == []
    assert content() == before
    assert all(before)
