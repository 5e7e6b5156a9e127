"""Order, drains, failures, kills and races, on a cluster that is a file."""

import itertools
import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from fabricops.deploy.area import DevicesFailed, all_areas
from fabricops.deploy.hosts import BOOT_ID
from fabricops.deploy.plan_file import Proposal
from fabricops.deploy.queues import protected_hosts
from fabricops.intent.site import load_site
from fabricops.model.errors import FabricopsError, InputError
from fabricops.model.sections.rollout import Rollout
from fabricops.schedulers.base import CommandScheduler, Scheduler
from fabricops.system.resources import resource
from fabricops.workflows.changing import Applied
from tests.support.lab import wait_for
from tests.support.rollout import World, exit_of, forked, installed, kill_at_write


@pytest.fixture
def world(tmp_path):
    with installed(World(tmp_path)) as world:
        yield world


@pytest.fixture
def start():
    """Starts an apply in the background, and ends it if the test does not."""
    pids = []

    def begin(function):
        pids.append(forked(lambda: function().ended == "done"))
        return pids[-1]

    yield begin
    for pid in pids:
        try:
            if os.waitpid(pid, os.WNOHANG) == (0, 0):
                os.kill(pid, signal.SIGKILL)
                exit_of(pid)
        except ChildProcessError:
            continue


def waits_for(world, *nodes):
    wait_for("the run to wait", lambda: world.history.paths() and world.history.runs()[0].waiting == list(nodes))


def test_a_canary_then_batches_and_one_reboot_for_all_areas(world):
    world.want(firmware="2", setting="b")
    run = world.apply()
    assert world.logged("burn") == world.logged("set") == ["n1", "n2 n3", "n4 n5", "n6"]
    assert (run.ended, len(run.made), run.withheld) == ("done", 12, [])
    assert world.column("boots") == [1] * 6
    assert world.column("reason") == [""] * 6


def test_what_is_not_allowed_is_withheld(world):
    world.want(firmware="2", setting="b")
    run = world.apply(allow="brief")
    assert {held.reason for held in run.withheld} == {"it needs --allow disruptive"}
    assert (world.column("setting"), world.column("burns")) == (["b"] * 6, [0] * 6)


def test_busy_nodes_go_last_and_a_foreign_drain_stays(world, start):
    world.want(firmware="2")
    world.set("n1", job=True)
    world.set("n2", suspended=True)
    world.set("n3", reason="bad DIMM")
    pid = start(world.apply)
    waits_for(world, "n1", "n2")
    assert world.column("running") == ["1", "1", "2", "2", "2", "2"]
    assert world.logged("burn")[0] == "n4"
    assert world.column("reason")[0].startswith("fabricops apply")
    world.set("n1 n2", job=False, suspended=False)
    assert exit_of(pid) == 0
    assert world.column("running") == ["2"] * 6
    assert world.column("reason") == ["", "", "bad DIMM", "", "", ""]


def test_a_full_cluster_is_drained_one_batch_at_a_time(world, start):
    world.want(firmware="2")
    world.set(" ".join(world.names), job=True)
    start(world.apply)
    waits_for(world, *world.names)
    assert [bool(reason) for reason in world.column("reason")] == [True, True, False, False, False, False]


def test_a_job_that_lands_as_its_node_is_drained_is_waited_for(world, start):
    world.want(firmware="2")
    world.breaks(job_lands="n1")
    start(world.apply)
    waits_for(world, "n1")
    assert world.column("burns") == [0, 1, 1, 1, 1, 1]


def test_a_drain_that_an_administrator_takes_over_is_not_resumed(world, start):
    world.want(firmware="2")
    world.set("n1", job=True)
    pid = start(world.apply)
    waits_for(world, "n1")
    world.set("n1", reason="smells of smoke", job=False)
    assert exit_of(pid) == 0
    assert world.column("reason")[0] == "smells of smoke"


def test_the_checkers_drain_is_handed_back_to_it(world):
    world.want(firmware="2")
    world.set("n2", reason="fabricops:rail0 DOWN")
    assert world.apply().ended == "done"
    assert (world.column("reason")[1], world.column("running")[1]) == ("fabricops:rail0 DOWN", "2")


def test_a_failed_precheck_changes_nothing(world):
    world.want(firmware="2", setting="b")
    world.breaks(psid="n6")
    with pytest.raises(FabricopsError, match=r"nothing was changed\.\nn6: the image is for another board"):
        world.apply()
    assert (world.state["log"], world.column("reason")) == ([], [""] * 6)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("reboot", "n1: it has not come back"), ("link", "link.state passed on rail0 before"), ("setting", "reads a")],
)
def test_a_failed_canary_stops_the_run_and_stays_drained(world, fault, message):
    world.want(firmware="2", setting="b")
    world.breaks(**{fault: "n1"})
    run = world.apply()
    assert (run.ended, list(run.drained)) == ("failed", ["n1"])
    assert message in run.error
    assert world.column("burns") == [1, 0, 0, 0, 0, 0]
    assert world.column("setting") == ["a"] * 6
    assert [bool(reason) for reason in world.column("reason")] == [True] + [False] * 5


def test_a_held_node_returns_only_once_it_is_well(world):
    world.want(firmware="2")
    world.breaks(link="n1")
    world.apply()
    world.breaks()
    assert world.apply().ended == "done"
    assert world.column("reason")[0]
    world.set("n1", link=True)
    world.runs().free_held()
    assert (world.column("reason"), world.history.unsettled()) == ([""] * 6, [])


def test_a_node_that_was_faulty_before_does_not_stop_the_run(world):
    world.want(firmware="2")
    world.set("n1", link=False)
    assert world.apply().ended == "done"


def test_the_control_host_is_never_rebooted(world):
    world.want(firmware="2")
    world.set("n2", boot_id=Path(BOOT_ID).read_text().strip())
    run = world.apply()
    assert (run.ended, world.column("boots"), list(run.drained)) == ("done", [1, 0, 1, 1, 1, 1], ["n2"])
    assert ["control host" in held.reason for held in run.withheld] == [True]


def test_standby_managers_go_down_before_masters():
    site = load_site(resource("inventory", "infiniband"))
    for controller, after in ((None, []), ("sm2", []), ("gpu001", ["gpu001"])):
        assert protected_hosts(replace(site, rollout=Rollout(controller=controller))) == ["sm2", "sm1", *after]


def test_without_a_scheduler_it_takes_assume_idle_and_no_queue_pairs(world):
    world.want(firmware="2")
    assert all("--assume-idle" in held.reason for held in world.apply(scheduler=Scheduler()).withheld)
    assert world.column("burns") == [0] * 6
    world.set("n3", job=True)
    run = world.apply(scheduler=Scheduler(), assume_idle=True)
    assert [held.reason for held in run.withheld] == ["n3: queue pairs are open for python"]
    assert world.column("burns") == [1, 1, 0, 1, 1, 1]


DRAIN = """
import pathlib, sys, time
node = sys.argv[1]
pathlib.Path(f"drained-{node}").touch()
while pathlib.Path(f"job-{node}").exists():
    time.sleep(0.05)
sys.exit({"n3": 3, "n9": 1}.get(node, 0))
"""


def test_the_sites_own_commands(world, start, monkeypatch):
    monkeypatch.setattr("fabricops.schedulers.base._GRACE_S", 0.5)
    (world.folder / "drain.py").write_text(DRAIN)
    (world.folder / "job-n1").touch()
    world.want(firmware="2")
    commands = CommandScheduler(f"{sys.executable} -IS drain.py", "rm drained-{node}", str(world.folder))
    pid = start(lambda: world.apply(scheduler=commands))
    wait_for("the idle nodes", lambda: world.column("running") == ["1"] + ["2"] * 5)
    (world.folder / "job-n1").unlink()
    assert exit_of(pid) == 0
    assert world.column("running") == ["2"] * 6
    assert [path.name for path in world.folder.glob("drained-*")] == ["drained-n3"]


def test_a_drain_command_that_fails_changes_nothing(world):
    world.want(firmware="2")
    run = world.apply(scheduler=CommandScheduler("sh -c 'echo no such queue; exit 1'", "true", str(world.folder)))
    assert (run.ended, run.error) == ("failed", "n1: the drain command exited with 1: no such queue")
    assert world.column("burns") == [0] * 6


def test_a_disruptive_wave_drains_its_nodes_before_the_standby_changes(world, start):
    world.want(partitions="fewer")
    world.set("n2", job=True)
    pid = start(world.apply)
    waits_for(world, "n2")
    assert world.logged("manage") == []
    world.set("n2", job=False)
    assert exit_of(pid) == 0
    assert (world.logged("manage"), world.column("reason")) == (["standby", "master"], [""] * 6)


def test_a_partition_is_added_while_a_rollout_waits_for_a_drain(world, start):
    world.want(firmware="2")
    world.set("n1", job=True)
    pid = start(world.apply)
    waits_for(world, "n1")
    world.want(partitions="p2")
    second = world.apply()
    assert [change.area for change in second.made] == ["manager", "manager"]
    assert ["is making this change" in held.reason for held in second.withheld] == [True]
    world.set("n1", job=False)
    assert exit_of(pid) == 0
    assert (world.column("burns"), set(world.state["managers"].values())) == ([1] * 6, {"p2"})


def test_a_waiting_run_makes_no_change_that_intent_has_dropped(world, start):
    world.want(firmware="2")
    world.set("n1", job=True)
    pid = start(world.apply)
    waits_for(world, "n1")
    world.want(firmware="3")
    world.set("n1", job=False)
    assert exit_of(pid) == 0
    assert (world.column("burns")[0], world.column("reason")[0]) == (0, "")
    assert "intent has changed" in world.history.runs()[0].withheld[0].reason


def test_two_applies_never_change_devices_at_once(world, start):
    world.want(firmware="2", setting="b", partitions="p2")
    world.breaks(slow=0.05)
    pids = [start(lambda only=only: world.apply(only=only)) for only in (["firmware"], ["setting"], ["manager"], [])]
    assert [exit_of(pid) for pid in pids] == [0] * 4
    assert (world.column("burns"), world.column("reason")) == ([1] * 6, [""] * 6)
    assert world.read(world.names, ()).plan.changes == ()


@pytest.mark.slow
@pytest.mark.parametrize("after", [False, True], ids=["before the write", "after the write"])
def test_killed_at_each_journal_write_it_resumes_to_the_same_end(tmp_path, after):
    def prepared(name):
        world = World(tmp_path / name, count=3)
        world.want(firmware="2", setting="b", partitions="fewer")
        world.set("n3", reason="bad DIMM")
        return world

    def end_of(world):
        return {key: value for key, value in world.state.items() if key != "log"}

    with installed(prepared("whole")) as world:
        world.apply()
        expected = end_of(world)
    for number in itertools.count(1):
        with installed(prepared(str(number))) as world:
            status = exit_of(forked(lambda: kill_at_write(number, after) or world.apply()))  # noqa: B023
            if status == 0:
                break
            assert status == -signal.SIGKILL
            assert world.apply().ended == "done"
            assert end_of(world) == expected, f"killed at write {number}"
            assert world.history.unsettled() == []
    assert number > 30


def killed_in_its_first_reboot(world):
    world.want(firmware="2")
    assert exit_of(forked(lambda: kill_at_write(2, True, ["step"]) or world.apply())) == -signal.SIGKILL
    assert world.history.runs()[0].open_batch.step == "reboot"


def test_a_killed_run_is_resumed_only_by_an_apply_that_allows_as_much(world):
    killed_in_its_first_reboot(world)
    world.want(partitions="p2")
    world.apply(allow="none")
    assert (world.history.runs()[0].state, world.column("boots")) == ("interrupted", [0] * 6)


def test_a_resumed_batch_waits_again_if_its_node_was_given_a_job(world, start):
    killed_in_its_first_reboot(world)
    world.set("n1", reason="", job=True)
    start(world.apply)
    waits_for(world, "n1")
    assert world.column("boots") == [0] * 6


def test_a_last_line_that_was_cut_short_is_dropped_and_other_damage_is_named(world):
    killed_in_its_first_reboot(world)
    path = world.history.paths()[0]
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b'"event": "drain"', b'"event" "drain"'))
    with pytest.raises(InputError, match="line 2 of the journal"):
        world.apply()
    path.write_bytes(whole + b'{"event": "st')
    assert (world.apply().ended, world.column("burns")) == ("done", [1] * 6)


def test_rollback_undoes_what_can_be_undone_once(world):
    world.want(firmware="2", setting="b", partitions="p2")
    world.apply()
    run = world.roll_back()
    assert (world.column("setting"), set(world.state["managers"].values())) == (["a"] * 6, {"p1"})
    assert world.logged("unmanage") == ["standby", "master"]
    assert {held.change.area for held in run.withheld} == {"firmware"}
    assert world.runs().to_take_back()[1].plan.changes == ()


def test_a_rollback_that_takes_access_away_needs_consent_and_waits_for_the_jobs(world, start):
    world.want(partitions="more")
    world.apply(allow="none")
    assert world.runs(allow="none").to_take_back()[1].plan.changes == ()
    world.set("n2", job=True)
    pid = start(world.roll_back)
    wait_for("the rollback to wait", lambda: world.history.runs()[-1].waiting == ["n2"])
    assert world.logged("unmanage") == []
    world.set("n2", job=False)
    assert (exit_of(pid), world.logged("unmanage"), world.column("reason")) == (0, ["standby", "master"], [""] * 6)


def test_a_rollback_leaves_alone_what_a_killed_run_never_began(world):
    world.want(setting="b")
    assert exit_of(forked(lambda: kill_at_write(1, True, ["batch"]) or world.apply())) == -signal.SIGKILL
    assert world.runs().to_take_back()[1].plan.changes == ()


def test_a_resumed_run_gives_back_a_finished_node_before_it_waits_for_others(world, start):
    killed_in_its_first_reboot(world)
    world.set("n2 n3 n4 n5 n6", job=True)
    start(world.apply)
    waits_for(world, "n2", "n3", "n4", "n5", "n6")
    assert (world.column("running")[0], world.column("reason")[0]) == ("2", "")


def test_a_node_that_the_declared_scheduler_does_not_know_is_no_reason_to_assume_it_idle(world, monkeypatch):
    known = {name: node for name, node in world.nodes().items() if name not in ("n1", "n2")}
    monkeypatch.setattr(world, "nodes", lambda: known)
    world.want(firmware="2")
    reading = world.read(world.names, ())
    runs = replace(world.runs(), services=["n2"])
    compute, manager = runs.permitted(Proposal(reading.plan, reading.facts.scope)).plan.withheld
    assert "the scheduler does not know the node" in compute.reason
    assert ("--assume-idle" in compute.reason, "--assume-idle" in manager.reason) == (False, True)


@pytest.mark.parametrize("undo_works", [True, False])
def test_a_failed_run_says_what_is_live_and_what_to_do(world, monkeypatch, undo_works):
    def hang(batch):
        raise DevicesFailed(dict.fromkeys(batch.devices, "no answer"))

    if not undo_works:
        monkeypatch.setattr(all_areas()["setting"], "undo", hang)
    world.want(setting="b")
    world.breaks(setting="n3")
    run = world.apply()
    applied = Applied(run.proposal.plan, run)
    doubtful = [change["subject"] for change in applied.document()["in_doubt"]]
    text = applied.text(False)
    assert doubtful == ([] if undo_works else ["n2", "n3"])
    assert text.endswith(f"1 change made in run {run.id}" + ("" if undo_works else ", 2 more may be live"))
    assert f"Not made: {'5 changes, on n[2-6]' if undo_works else '3 changes, on n[4-6]'}." in text
    assert "go back with `fabricops apply --rollback`" in text
