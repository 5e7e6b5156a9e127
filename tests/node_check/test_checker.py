"""The checker as nodes run it: one file, under Python 3.9 without site packages, here on a light lab's host."""

import dataclasses
import json
import os
import shutil
import subprocess
import time

import pytest

from fabricops.intent.site import load_site
from fabricops.lab.injection import known_faults
from fabricops.node_check import records
from fabricops.node_check.build import Expectations, program
from fabricops.node_check.main import _judged, _line
from fabricops.node_check.state import BASELINE, EPISODES, EXCUSED, FLAGGED, NEXT_BASELINE, UNREPORTED, State
from tests.support.cli import fabricops
from tests.support.lab import faulted, running_lab
from tests.support.schemas import conforms
from tests.support.sites import write_tree
from tests.support.tools import oldest_python

PORT = "sys/class/infiniband/mlx5_0/ports/1"
WAIVER = "waivers: [{check: link.state, subject: 'gpu001:rail0', reason: cable on order, expires: '2999-01-01'}]"


@pytest.fixture(scope="module")
def lab():
    with running_lab("infiniband") as lab:
        yield lab


class Checker:
    def __init__(self, lab, folder):
        self.lab, self.folder, self.file = lab, folder, folder / "fabricops-check"
        self.root = lab.machine("gpu001").root
        self.state = State(str(folder / "state"))

    def install(self, deadline_s=40, more=""):
        shutil.copytree(self.lab.folder / "intent", self.folder / "site/intent", dirs_exist_ok=True)
        intent = f"version: 1\nrollout: {{node_check: {{deadline_s: {deadline_s}}}}}\n{more}"
        site = load_site(write_tree(self.folder / "site", {"intent/more.yml": intent}))
        self.file.write_bytes(f"#!{oldest_python()} -IS\n{Expectations(site).of('gpu001')}\n".encode() + program())
        self.file.chmod(0o755)
        return self

    def on_a_copy(self):
        self.root = shutil.copytree(self.root, self.folder / "root", symlinks=True)
        return self.root

    def run(self, mode, *more):
        """Its exit status and first line. Slurm gives it no PATH."""
        command = [self.file, mode, "--root", self.root, "--state-dir", self.folder / "state", *more]
        done = subprocess.run(command, capture_output=True, text=True, env={}, timeout=120)
        assert done.stderr == ""
        self.lines = done.stdout.splitlines()
        return done.returncode, self.lines[0]


@pytest.fixture
def checker(lab, tmp_path):
    return Checker(lab, tmp_path).install()


@pytest.mark.parametrize("site", ["infiniband", "roce", "irregular"])
def test_a_healthy_node_passes_with_its_tools_and_without(start_lab, tmp_path, site):
    lab = start_lab(site)
    host = next(iter(lab.site.nodes))
    file = tmp_path / "check"
    expectations = Expectations(lab.site)
    expectations.nodes.add(host)
    line = expectations.of(host).replace('"deadline_s":5', '"deadline_s":50')
    file.write_bytes(f"#!\n{line}\n".encode() + program())
    command = [oldest_python(), "-IS", file, "--root", lab.machine(host).root, "--state-dir", tmp_path]
    for tools in ([], ["--tools", lab.machine(host).tools]):
        done = subprocess.run([*command, *tools], capture_output=True, text=True)
        assert (done.returncode, done.stdout[:4]) == (0, "OK: "), done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("site", ["infiniband", "roce"])
def test_it_judges_every_fault_of_a_host_as_the_package_does(start_lab, tmp_path, site):
    """The one file lacks whatever is imported inside a function, and has a `dataclasses` of its own."""
    lab = start_lab(site)
    checker, failed = Checker(lab, tmp_path).install(), set()
    expected = json.loads(checker.file.read_bytes().split(b"\n")[1])
    where = {"--root": str(checker.root), "--tools": str(lab.machine("gpu001").tools)}
    for fault in known_faults().values():
        if "light" not in fault.levels or fault.target.count != 1 or site not in fault.kinds:
            continue
        for target in [each for each in fault.target.choices(lab, fault.kinds) if each.startswith("gpu001")][:1]:
            with faulted(lab, fault.name, target):
                checker.run("nagios", "--tools", where["--tools"], "--state-dir", os.devnull)
                findings = _judged(expected, where, State(os.devnull), in_pod=False).findings
            assert checker.lines[1:] == [_line(finding) for finding in findings], fault.name
            failed.update(finding.check for finding in findings)
    assert len(failed) >= 10


def test_its_records_behave_as_the_dataclasses_that_they_stand_for():
    def behaviour(module):
        @module.dataclass(frozen=True)
        class Card:
            name: str
            port: int = 1
            tags: tuple = module.field(default_factory=tuple)

        card = Card("a", tags=("x",))
        for wrong in (lambda: Card("a", name="b"), lambda: Card("a", slot=1), lambda: Card(1, 2, 3, 4)):
            with pytest.raises(TypeError):
                wrong()
        with pytest.raises(AttributeError):
            card.port = 2
        moved = module.replace(card, port=2)
        return vars(Card("a")), vars(moved), len({card, moved, Card("a", 1, ("x",))}), repr(card).partition("(")[2]

    assert behaviour(records) == behaviour(dataclasses)


def test_a_dead_rail_fails_the_prolog_and_no_health_check_as_preflight_sees_it(lab, checker):
    with faulted(lab, "rail-port-down", "gpu001:rail0"):
        assert checker.run("nagios") == (2, "CRITICAL: rail0 DOWN (link.state)")
        assert checker.state.read(UNREPORTED) is None
        assert [checker.run(mode)[0] for mode in ("health", "prolog")] == [0, 1]
        preflight = fabricops("preflight", "--site", lab.folder, "--nodes", "gpu001", "--format", "json")
    assert [tuple(line.split()[1:3]) for line in checker.lines[1:]] == [
        (check, f"{subject}:") for check, subject in preflight.findings("fail")
    ]
    assert checker.state.read(UNREPORTED)["fault"] == "rail0 DOWN (link.state)"
    assert checker.run("prolog")[0] == 0
    assert checker.state.read(UNREPORTED) == {"fault": None}


def test_a_second_episode_holds_the_node_until_it_is_told_of_the_repair(checker):
    drops = checker.on_a_copy() / PORT / "counters/link_downed"

    def age_out(hours):
        """The baseline moves on, and the episodes move into the past."""
        for name in (BASELINE, NEXT_BASELINE):
            checker.state.remove(name)
        status, said = checker.run("prolog")
        kept = checker.state.read(EPISODES)
        for episode in kept["rail0"][1]:
            episode[:2] = [each - hours * 3600 for each in episode[:2]]
        checker.state.write(EPISODES, kept)
        return status, said

    checker.run("health")
    for count, later in ((5, (0, "OK")), (10, (1, "CRITICAL: rail0 failed in 2 episodes (link.history)"))):
        drops.write_text(f"{count}\n")
        assert checker.run("prolog")[1].endswith("(link.flaps)")
        status, said = age_out(24)
        assert (status, said[: len(later[1])]) == later
    conforms(json.loads((checker.folder / "state/episodes.json").read_text()), "node-state")
    assert checker.state.read(UNREPORTED)["checks"] == ["link.history"]
    subprocess.run([checker.file, "mended", "--nic", "rail0", "--state-dir", checker.folder / "state"], check=True)
    assert checker.run("prolog")[0] == 0


def test_slurm_runs_it_by_the_name_of_a_link(lab, checker):
    (checker.folder / "prolog").symlink_to(checker.file)
    with faulted(lab, "rail-port-down", "gpu001:rail0"):
        command = [checker.folder / "prolog", "--root", checker.root, "--state-dir", os.devnull]
        assert subprocess.run(command, capture_output=True).returncode == 1


def test_a_waived_dead_rail_still_turns_jobs_away(lab, checker):
    with faulted(lab, "rail-port-down", "gpu001:rail0"):
        assert checker.install(more=WAIVER).run("prolog")[0] == 1


@pytest.mark.parametrize(("keep_unfit", "status"), [("false", 0), ("true", 1)])
def test_a_waiver_says_whether_a_slow_rail_turns_jobs_away(lab, checker, keep_unfit, status):
    waiver = WAIVER.replace("link.state", f"'link.*', keep_unfit: {keep_unfit}")
    with faulted(lab, "link-width-low", "gpu001:rail0"):
        assert checker.install(more=waiver).run("prolog")[0] == status


def test_beyond_the_cap_only_the_excused_fault_lets_a_job_start(lab, checker):
    checker.state.write(EXCUSED, ["link.state"])
    with faulted(lab, "rail-port-down", "gpu001:rail0"):
        assert checker.run("prolog")[0] == 0
        with faulted(lab, "link-width-low", "gpu001:rail1"):
            assert checker.run("prolog")[0] == 1


def test_a_warning_drains_nothing(checker):
    drops = checker.on_a_copy() / PORT / "counters/link_downed"
    assert checker.run("nagios")[0] == 0
    drops.write_text(f"{int(drops.read_text()) + 1}\n")
    assert [checker.run(mode)[0] for mode in ("nagios", "prolog")] == [1, 0]
    assert checker.state.read(UNREPORTED) == {"fault": None}


@pytest.mark.parametrize("flagged", [["link.state"], None], ids=["remembered", "forgotten"])
def test_an_unknown_neither_drains_a_node_nor_brings_one_back(checker, flagged):
    checker.state.write(FLAGGED, flagged)
    (checker.on_a_copy() / PORT / "state").write_text("\x00garbled")
    assert [checker.run(mode)[0] for mode in ("nagios", "prolog", "health")] == [3, 0, 0]
    assert checker.state.read(UNREPORTED) is None


def test_a_healthy_node_says_so_once_after_it_has_lost_its_state(checker):
    checker.run("health")
    assert checker.state.take(UNREPORTED) == {"fault": None}
    checker.state.write(FLAGGED, [])
    checker.run("health")
    assert checker.state.read(UNREPORTED) is None


def hang(path):
    path.unlink(missing_ok=True)
    os.mkfifo(path)


def test_a_read_that_hangs_ends_at_the_deadline_as_unknown(checker):
    hang(checker.on_a_copy() / PORT / "state")
    checker.install(deadline_s=1).run("--help")  # compiles it
    for mode, status in (("nagios", 3), ("prolog", 0)):
        started = time.monotonic()
        assert checker.run(mode)[0] == status
        assert checker.lines[0].startswith("UNKNOWN")
        assert 0.7 <= time.monotonic() - started < 15


def test_a_disk_that_hangs_ends_at_the_deadline_too(checker):
    (checker.folder / "state").mkdir()
    hang(checker.folder / "state/baseline.json")
    assert checker.install(deadline_s=0.5).run("prolog") == (0, "UNKNOWN: no verdict within 0.5 s")


def test_a_reading_that_hangs_hides_no_fault_that_another_finds(checker):
    hang(checker.on_a_copy() / PORT / "counters/symbol_error")
    (checker.root / PORT / "state").write_text("1: DOWN\n")
    assert checker.install(deadline_s=4).run("prolog")[0] == 1


def test_a_damaged_checker_fails_no_job(checker):
    checker.file.write_bytes(checker.file.read_bytes().replace(b'"shared"', b'"shred!"', 1))
    assert [checker.run(mode)[0] for mode in ("nagios", "prolog", "health")] == [3, 0, 0]
    assert checker.lines[0].startswith("UNKNOWN: the checker could not run")


def test_damaged_bytecode_and_state_are_made_again(checker):
    healthy = checker.run("health")
    for path in (checker.folder / ".fabricops-check.compiled", *(checker.folder / "state").iterdir()):
        path.write_bytes(path.read_bytes()[:20])
    assert checker.run("health") == healthy


def test_it_keeps_its_state_as_the_schema_says(lab, checker):
    with faulted(lab, "rail-port-down", "gpu001:rail0"):
        checker.run("prolog")
    kept = [conforms(json.loads(path.read_text()), "node-state") for path in (checker.folder / "state").iterdir()]
    assert len(kept) == 5


def test_the_state_of_a_later_release_is_named_and_kept_and_drains_nothing(lab, checker):
    folder = write_tree(checker.folder / "state", {"flagged.json": '{"version": 2}'})
    with faulted(lab, "rail-port-down", "gpu001:rail0"):
        assert [checker.run(mode)[0] for mode in ("nagios", "prolog", "health")] == [3, 0, 0]
    assert f"{folder}/flagged.json has version 2" in checker.lines[0]
    assert [path.read_text() for path in folder.iterdir()] == ['{"version": 2}']


def test_the_expectations_of_a_later_release_are_named_and_drain_nothing(checker):
    checker.file.write_bytes(checker.file.read_bytes().replace(b'{"version":1', b'{"version":2', 1))
    assert [checker.run(mode)[0] for mode in ("nagios", "prolog")] == [3, 0]
    assert "expectations have version 2" in checker.lines[0]


@pytest.mark.parametrize("log", [">/dev/full", ">&-"])
def test_a_log_that_cannot_be_written_fails_no_job(checker, log):
    command = [checker.file, "prolog", "--root", checker.root, "--state-dir", checker.folder / "state"]
    assert subprocess.run(["sh", "-c", f'"$@" {log}', "sh", *command]).returncode == 0


def test_no_slurm_command_is_run_for_a_verdict(lab, checker):
    tools = checker.folder / "tools"
    for name in ("scontrol", "sinfo", "squeue", "sacct"):
        write_tree(tools, {name: f"#!/bin/sh\n: > {checker.folder}/called\n"})
        (tools / name).chmod(0o755)
    command = [checker.file, "prolog", "--root", checker.root, "--state-dir", checker.folder / "state"]
    with faulted(lab, "rail-port-down", "gpu001:rail0"):
        assert subprocess.run([*command, "--tools", tools], capture_output=True, env={"PATH": tools}).returncode == 1
    assert not (checker.folder / "called").exists()
    subprocess.run([checker.file, "report", *command[2:]], capture_output=True, env={"PATH": f"{tools}:/usr/bin"})
    assert (checker.folder / "called").exists()


def test_a_devices_text_stays_one_plain_line(checker):
    (checker.on_a_copy() / PORT / "state").write_text('1: DOWN|x=1 "\x1b[2J\n')
    checker.run("nagios")
    assert not set("".join(checker.lines)) & set('|"\x1b[')


def test_a_root_that_is_not_there_is_no_fault_of_the_hardware(checker):
    checker.install().root = checker.folder / "nowhere"
    assert checker.run("nagios") == (3, f"UNKNOWN: the checker could not run: --root {checker.root} is not a folder")
    assert subprocess.run([checker.file, "--help"], capture_output=True).returncode == 0
