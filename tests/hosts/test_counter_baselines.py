"""Counters through the stored baseline, as hosts reboot, counters are reset or fill up, and cards are swapped."""

import pytest

from fabricops.history.store import SnapshotStore
from fabricops.lab import injection
from fabricops.model.snapshot import Snapshot
from tests.support.hosts import read_lab_host, verdicts

HOUR = 3600


class Watch:
    """Runs over ib1, at times of the test's choosing."""

    def __init__(self, lab, folder):
        self.lab, self.store, self.time = lab, SnapshotStore(folder), 1_798_000_000

    def run(self, later_s=600, **counters):
        """The verdict and the words of `link.errors` and of `link.flaps` on rail0."""
        with self.lab.edit("ib1") as state:
            state["ports"]["rail0"]["counters"].update(counters)
        self.time += later_s
        now = Snapshot(self.time, {"ib1": {**read_lab_host(self.lab, "ib1", purpose="preflight"), "time": self.time}})
        baseline = self.store.baseline(now)
        findings = verdicts(self.lab.site, now.devices, baseline=baseline and baseline.devices, purpose="preflight")
        self.store.keep(now, good=True, complete=["ib1"])
        own = {each.check: each for each in findings if str(each.subject) == "ib1:rail0"}
        self.said = " ".join(f"{own[name].observed} {own[name].evidence}" for name in ("link.errors", "link.flaps"))
        return own["link.errors"].status, own["link.flaps"].status


@pytest.fixture
def watch(mixed_lab, tmp_path):
    mixed_lab.reboot("ib1")
    yield Watch(mixed_lab, tmp_path)
    injection.heal(mixed_lab)


def test_old_counts_are_only_a_baseline_and_a_flap_ages_out(watch):
    assert watch.run(symbol_error=30_000, link_downed=12) == ("skipped", "skipped")
    assert watch.run() == ("pass", "pass")
    assert watch.run(link_downed=13) == ("pass", "warn")
    assert watch.run(link_downed=17, symbol_error=31_000) == ("fail", "fail")
    assert "symbol_error +1000 in 30 min" in watch.said
    assert watch.run() == ("fail", "fail"), "a second look does not clear it"
    assert watch.run(HOUR) == ("fail", "fail")
    assert watch.run(HOUR) == ("pass", "pass")


def test_a_reboot_starts_a_new_baseline(watch):
    watch.run(symbol_error=30_000, link_downed=12)
    watch.lab.reboot("ib1")
    assert watch.run(symbol_error=900, link_downed=3) == ("skipped", "skipped")
    assert "rebooted" in watch.said
    assert watch.run() == ("pass", "pass")
    assert watch.run(link_downed=9) == ("pass", "fail")


def test_counters_that_were_cleared_fail_nothing(watch):
    watch.run(symbol_error=30_000, link_downed=12)
    assert watch.run(symbol_error=0, link_downed=0) == ("pass", "pass")
    assert watch.run(symbol_error=800) == ("warn", "pass")
    assert "at least +800" in watch.said


def test_a_counter_fails_on_its_way_to_the_maximum_and_then_cannot_be_measured(watch):
    watch.run(link_downed=200)
    assert watch.run(link_downed=255) == ("pass", "fail")
    watch.run(HOUR)
    assert watch.run(HOUR) == ("pass", "warn")
    assert "link_downed stopped at the maximum" in watch.said


def test_a_swapped_card_is_not_blamed_for_its_past(watch):
    watch.run()
    injection.inject(watch.lab, "hca-swapped", "ib1:rail0")
    assert watch.run() == ("skipped", "skipped")
    assert "swapped" in watch.said
    watch.run(HOUR)
    assert watch.run(HOUR, link_downed=50) == ("pass", "fail")


def test_a_renamed_card_keeps_its_baseline(watch):
    watch.run(symbol_error=100)
    injection.inject(watch.lab, "fa-device-renamed", "ib1:rail0")
    assert watch.run(symbol_error=5000) == ("fail", "pass")


def test_reading_a_host_clears_no_counter(watch):
    """auto-probe-clears-counters: it writes no file, and gives no tool a flag that resets."""
    watch.run(symbol_error=30_000, link_downed=12)
    for host in ("ib1", "roce1"):
        machine = watch.lab.machine(host)

        def on_disk(machine=machine):
            return machine.read(), {path: path.lstat().st_mtime_ns for path in machine.root.rglob("*")}

        before, record = on_disk(), read_lab_host(watch.lab, host, job="1")
        assert on_disk() == before
        words = {word for command in record["commands"] for word in command.split()}
        assert {"mstlink", "dmesg", "devlink"} <= words
        assert not words & {"--pc", "-pc", "--clear", "--read-clear", "clear", "reset", "-R", "-r", "-k", "-K"}
