"""Every platform's transaction against its emulator, without SSH."""

import copy
import difflib
import json
import re

import pytest

from fabricops.lab.switches.emulator import SECRET
from fabricops.switches.platform import SwitchError
from fabricops.switches.recording import record_switch
from tests.support.switches import PLATFORMS, Bench, Direct, Notes

pytestmark = pytest.mark.parametrize("platform", PLATFORMS)
_ABOUT_QOS = re.compile(
    r"qos|pfc|queu|mtu|fabricops|ecn|dscp|sched|wred|buffer|cable|priority|class|bandwidth|policy|pause|random-detect"
    r"|^\W*(!|interface \S+)?\W*$",
    re.I,
)


def test_from_factory_to_nothing_left(platform):
    bench = Bench(platform)
    assert bench.left()
    bench.apply()
    assert bench.left() == bench.left("startup") == {}
    assert bench.read().checkpoints == []
    text = bench.text()
    bench.log_in().reboot()
    assert bench.text() == text


def test_a_switch_that_meets_intent_gets_no_transaction(platform):
    bench = Bench(platform)
    bench.apply()
    bench.apply()
    assert "labels" not in bench.notes


def test_unrelated_lines_stay_byte_for_byte(platform):
    bench = Bench(platform)
    before = bench.text()
    bench.apply()
    lines = list(difflib.ndiff(before.splitlines(), bench.text().splitlines()))
    changed = [line[2:] for line in lines if line[0] in "+-"]
    assert changed
    assert [line for line in changed if not _ABOUT_QOS.search(line)] == []
    assert [line for line in changed if SECRET in line or re.search(rf"{bench.ports[-1]}\b", line)] == []


def test_each_rejected_line_leaves_the_old_configuration(platform):
    rejected = 0
    while True:
        bench = Bench(platform)
        before, startup = bench.text(), copy.deepcopy(bench.state["startup"])
        bench.state["trouble"]["reject_after"] = rejected
        try:
            bench.apply()
        except SwitchError as error:
            message = str(error)
        else:
            break
        assert "refused" in message
        bench.change().undo(at_once=True)
        assert (bench.text(), bench.state["startup"]) == (before, startup)
        assert bench.read().checkpoints == []
        bench.change().require_quiet()
        rejected += 1
    assert rejected > 8


def _cuts(platform):
    """The old and the new text, then a switch for each line of the transaction at which the connection was cut."""
    whole = Bench(platform)
    old, steps = whole.text(), len(whole.apply())
    for step in range(steps):
        for after in (False, True):
            bench = Bench(platform)
            with pytest.raises(SwitchError, match="lost"):
                bench.apply(Direct(bench, step, after))
            yield old, whole.text(), bench


def test_a_cut_at_any_step_ends_old_or_new_or_is_reported(platform):
    endings = set()
    for old, new, bench in _cuts(platform):
        bench.let_timers_run_out()
        ending = {old: "old", new: "new"}.get(bench.text(), "partial")
        endings.add(ending)
        if bench.platform.transaction.timed:
            assert ending != "partial"
            assert ending == "new" or bench.left("startup")
        elif ending == "partial" or (ending == "new" and bench.left("startup")):
            assert bench.read().checkpoints
        bench.change().undo(at_once=False)
        assert bench.text() == old
        assert bench.read().checkpoints == []
        bench.log_in().reboot()
        assert bench.text() == old
    assert {"old", "new"} <= endings


def test_a_cut_change_can_be_finished(platform):
    for _, new, bench in _cuts(platform):
        change = bench.change()
        change.start()
        change.finish()
        assert bench.text() == new
        assert bench.left("startup") == {}
        assert bench.read().checkpoints == []


def test_a_timer_that_runs_out_before_the_confirmation_is_noticed(platform):
    bench = Bench(platform)
    if not bench.platform.transaction.timed:
        pytest.skip("it has no timer")
    old = bench.text()
    bench.change().start()
    bench.let_timers_run_out()
    with pytest.raises(SwitchError):
        bench.change().finish()
    assert bench.text() == old
    assert bench.left("startup")


def test_someone_elses_pending_change_stops_the_run_and_survives(platform):
    bench = Bench(platform)
    if not (lines := bench.log_in().pending_by_hand()):
        pytest.skip("its lines take effect at once")
    bench.type(*lines)
    before = bench.text()
    for _ in range(2):
        with pytest.raises(SwitchError, match="first"):
            bench.apply()
        bench.change().undo(at_once=True)
    assert bench.text() == before


def test_a_lost_link_fails_the_read_back(platform):
    bench = Bench(platform)
    bench.change().start()
    bench.links[bench.ports[1]] = bench.links[bench.ports[1]]._replace(up=False)
    with pytest.raises(SwitchError, match=f"took down the link on {bench.ports[1]}"):
        bench.change().read_back(bench.desired)


def test_a_later_rollback_takes_back_one_run_only(platform):
    bench = Bench(platform)
    bench.apply()
    bench.spoil("mtu")
    spoilt = bench.text()
    bench.apply()
    bench.notes = Notes(json.loads(json.dumps(bench.notes)))
    bench.change().undo(at_once=False)
    assert bench.text() == spoilt


def test_no_secret_is_recorded(platform):
    bench = Bench(platform)
    assert SECRET in bench.text()
    bench.apply()
    assert SECRET not in json.dumps([record_switch(Direct(bench), bench.platform, bench.ports), bench.notes])
