"""What a run tells of itself while it goes."""

import pytest

from fabricops.deploy.standing import waiting_for
from fabricops.model.progress import Progress
from fabricops.schedulers.base import Job
from tests.support.rollout import World, exit_of, forked, installed, kill_at_write

NOON = 1798632000


class Heard(Progress):
    def __init__(self, on_wait=None):
        self.shown, self.said, self._on_wait = [], [], on_wait

    def doing(self, text):
        self.shown.append(text)
        if text.startswith("waiting"):
            self._on_wait()

    def say(self, text):
        self.said.append(text)


@pytest.fixture
def world(tmp_path):
    with installed(World(tmp_path, count=3)) as world:
        world.want(firmware="2")
        yield world


def test_each_step_is_shown_with_its_batch_and_the_devices_that_are_done(world):
    world.apply(progress=(heard := Heard()))
    assert [line for line in heard.said if line.startswith("batch")] == [
        "batch 1, the canary: firmware on n1 (0 of 3 devices done)",
        "batch 2: firmware on n[2-3] (1 of 3 devices done)",
    ]
    steps = ("apply firmware", "reboot", "read-back", "confirm firmware")
    assert heard.shown[-6:-2] == [f"batch 2, {step}: n[2-3] (1 of 3 devices done)" for step in steps]
    assert heard.shown[-2:] == ["choosing the next batch (3 of 3 devices done)", ""]


def test_a_resumed_run_counts_on(world):
    def killed():
        kill_at_write(2, after=True, events=["batch"])
        world.apply()

    assert exit_of(forked(killed)) < 0
    world.apply(progress=(heard := Heard()))
    assert heard.said[0] == "resuming the batch of n[2-3] (1 of 3 devices done)"


def test_a_device_whose_change_is_withheld_is_not_done(world, monkeypatch):
    monkeypatch.setattr(world, "depended_on", lambda nodes: {"n3": "it is the last manager"})
    world.apply(progress=(heard := Heard()))
    assert heard.shown[-2].endswith("(2 of 3 devices done)")


def test_a_wait_names_its_jobs_and_their_ends(world):
    world.set("n1", job=True)
    world.set("n2", job=NOON)
    world.apply(progress=(heard := Heard(lambda: world.set("n1 n2", job=False))))
    jobs = "job 2 of ada, by 2026-12-30 12:00:00 UTC; job 1 of ada, with no known end"
    assert f"waiting for the jobs on n[1-2] to end: {jobs} (1 of 3 devices done)" in heard.said


def test_of_many_jobs_the_first_five_are_named_and_the_last_end():
    said = waiting_for(["n1"], [Job(f"job {hour}", "ada", NOON + 3600 * hour) for hour in range(8, 0, -1)])
    assert said.endswith("job 5 of ada, by 2026-12-30 17:00:00 UTC; and 3 more, the last by 2026-12-30 20:00:00 UTC")
    assert waiting_for(["n1"], []) == "waiting for the jobs on n1 to end"
