"""Firmware over six nodes, with real Slurm, OpenSM, Ansible and reboots. The cards are emulated."""

import itertools
import json
import re
import signal
import subprocess
import sys
import tempfile

import pytest

from fabricops.deploy.journal import History
from fabricops.lab.firmware import burns, set_firmware, write_image
from tests.support.cli import fabricops
from tests.support.dying import DYING_APPLY
from tests.support.lab import faulted, wait_for
from tests.support.sites import REPOSITORY
from tests.support.slurm import job_state, slurm_lab, slurm_states, submit

pytestmark = [pytest.mark.slow, pytest.mark.lab]

NODES = [f"gpu{number:03d}" for number in range(1, 7)]
PSID, OLD, NEW = "MT_0000000223", "20.39.1002", "20.43.1014"
IN_SERVICE = dict.fromkeys(NODES, ("idle", "none"))
ROLL = ("--yes", "--only", "firmware", "--allow", "disruptive", "--format", "json")
PATIENCE_S = 600
MANAGER = """version: 1
fabrics:
  compute:
    cabling: [{cable: {a: "ctl:ib0", b: "leaf02:1"}}]
    subnet_manager: {hosts: {ctl: {nic: ib0, priority: 14}}}
    partitions: {default: {membership: full}}
node_types: {manager: {nics: {ib0: {pci: "0000:3b:00.0", fabric: compute}}}}
nodes: {ctl: {type: manager}}
"""
PARTITION = 'version: 1\nfabrics: {compute: {partitions: {new: {pkey: "0x0030", full: "gpu[001-006]"}}}}\n'


def firmware_intent(board, **rollout):
    kinds = {"gpu": {"firmware": {"boards": {PSID: board}}}}
    return json.dumps({"version": 1, "node_types": kinds, "rollout": rollout})


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    files = {"intent/manager.yml": MANAGER, "intent/firmware.yml": firmware_intent({"version": OLD})}
    with slurm_lab(tmp_path_factory.mktemp("site"), len(NODES), "canary: 1, batch: 3", files) as lab:
        applied = fabricops("apply", "--site", lab.folder, "--yes", "--allow", "disruptive", "--only", "subnet-manager")
        assert applied.status == 0, applied.stdout + applied.stderr
        yield lab


@pytest.fixture
def lab(shared_lab):
    """Every node in service, on the old firmware and never burned, and no run so far."""
    lab = shared_lab
    for path in history(lab).paths():
        path.unlink()
    for node in NODES:
        set_firmware(lab, node, OLD)
        with lab.edit(node) as state:
            for card in state["cards"].values():
                card["burns"] = []
    lab.run("ctl", "scontrol update nodename=gpu[001-006] state=resume")
    wait_for("every node to be in service", lambda: slurm_states(lab) == IN_SERVICE, PATIENCE_S)
    return lab


@pytest.fixture
def start(lab):
    """Starts an apply in the background, and returns a function that waits for its exit status and its output."""
    processes = []

    def begin(*arguments):
        said = tempfile.TemporaryFile("w+")  # noqa: SIM115 - closed with the fixture
        command = [sys.executable, "-m", "fabricops", "apply", "--site", lab.folder, *arguments]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=said, stderr=said)
        processes.append((process, said))

        def finish():
            process.wait(PATIENCE_S)
            said.seek(0)
            assert process.returncode == 0, said.read()
            return said.read()

        return finish

    yield begin
    for process, said in processes:
        with said:
            process.kill()
            process.wait()


def want(lab, *, image_for=PSID, checksum=None, **rollout):
    real = write_image(lab.folder / "images/new.bin", image_for, NEW)
    board = {"version": NEW, "image": "images/new.bin", "sha256": checksum or real, "also_accept": [OLD]}
    (lab.folder / "intent/firmware.yml").write_text(firmware_intent(board, **rollout))


def history(lab):
    return History(lab.folder / ".fabricops")


def burned(lab):
    return [len(versions) for node in NODES for versions in burns(lab, node).values()]


def running(lab):
    return [card["firmware"]["running"] for node in NODES for card in lab.state(node)["cards"].values()]


def boots(lab):
    return [lab.state(node)["boot_id"] for node in NODES]


def test_firmware_rolls_around_a_running_job_and_a_partition_is_added_meanwhile(lab, start):
    want(lab)
    lab.must("ctl", "scontrol update nodename=gpu003 state=drain reason='bad DIMM'")
    job = submit(lab, "srun sh -c 'until [ -e /srv/lab/finish ]; do sleep 0.5; done'", "-N2", "-w", "gpu[001-002]")
    wait_for("the job to start", lambda: job_state(lab, job)["JobState"] == "RUNNING")
    before = boots(lab)
    finish = start(*ROLL)
    wait_for("the run to wait", lambda: any(run.waiting for run in history(lab).runs()), PATIENCE_S)

    assert running(lab) == [OLD, OLD, NEW, NEW, NEW, NEW]
    assert (burned(lab)[:2], boots(lab)[:2]) == ([0, 0], before[:2])
    assert [state for state, _ in slurm_states(lab).values()] == ["draining"] * 2 + ["drained"] + ["idle"] * 3
    assert "waiting for the jobs on gpu[001-002]" in fabricops("apply", "--site", lab.folder, "--status").stdout

    (lab.folder / "intent/partition.yml").write_text(PARTITION)
    added = fabricops("apply", "--site", lab.folder, "--yes", "--only", "subnet-manager")
    assert added.status == 0, added.stdout + added.stderr
    assert "0x8030" in lab.must("gpu001", "cat /sys/class/infiniband/*/ports/1/pkeys/*")
    assert (job_state(lab, job)["JobState"], history(lab).runs()[0].state) == ("RUNNING", "running")

    (lab.shared / "finish").touch()
    assert re.search(rf"on gpu\[001-002\] to end: job {job} of \w+, (by 2|with no known end)", finish())
    assert [job_state(lab, job)[key] for key in ("JobState", "ExitCode", "Restarts")] == ["COMPLETED", "0:0", "0"]
    batches = [" ".join(sorted(batch.devices)) for batch in history(lab).runs()[0].batches]
    assert batches == ["gpu004", "gpu003 gpu005 gpu006", "gpu001 gpu002"]
    assert (running(lab), burned(lab)) == ([NEW] * 6, [1] * 6)
    expected = IN_SERVICE | {"gpu003": ("drained", "bad DIMM")}
    wait_for("the others to be in service", lambda: slurm_states(lab) == expected)
    assert fabricops("plan", "--site", lab.folder, "--only", "firmware", "--format", "json").json["changes"] == []


def test_a_wrong_checksum_burns_nothing_and_drains_nothing(lab):
    want(lab, checksum="ab" * 32)
    result = fabricops("apply", "--site", lab.folder, *ROLL)
    assert result.status == 1
    assert f"not {'ab' * 32}; nothing was burned" in result.stderr
    assert (burned(lab), slurm_states(lab), history(lab).paths()) == ([0] * 6, IN_SERVICE, [])


def stopped_at_the_canary(lab, message, canary_burns):
    before = boots(lab)
    result = fabricops("apply", "--site", lab.folder, *ROLL)
    assert (result.status, result.json["changes"], result.json["drained"]) == (1, [], "gpu001")
    assert message in result.json["error"]
    assert (burned(lab), boots(lab)[1:]) == ([canary_burns, 0, 0, 0, 0, 0], before[1:])
    states = slurm_states(lab)
    assert states.pop("gpu001")[1] == f"fabricops apply {result.json['run']}"
    assert set(states.values()) == {("idle", "none")}


def test_an_image_for_another_board_burns_nothing(lab):
    want(lab, image_for="MT_0000000222")
    stopped_at_the_canary(lab, f"is for PSID MT_0000000222, and the card at 0000:18:00.0 has PSID {PSID}", 0)


def test_a_canary_that_fails_a_sites_own_test_stops_the_run(lab):
    want(lab, settle_s=0)
    own = lab.folder / "checks/test_site.py"
    own.parent.mkdir(exist_ok=True)
    own.write_text(
        "def test_storage_likes_the_firmware(host, rdma_device):\n"
        f"    assert host.file(f'/sys/class/infiniband/{{rdma_device}}/fw_ver').content_string.strip() != '{NEW}'\n"
    )
    try:
        stopped_at_the_canary(lab, "site.site.storage-likes-the-firmware passed on rail0 before the change", 1)
    finally:
        own.unlink()


def test_a_canary_that_never_returns_stops_the_run_and_is_resumed_once_it_is_well(lab):
    want(lab, reboot_timeout_s=5)
    with faulted(lab, "host-unbootable", "gpu001"):
        stopped_at_the_canary(lab, "5 s after its reboot", 1)

    def freed():
        return fabricops("apply", "--site", lab.folder, *ROLL, "--nodes", "gpu001").json["drained"] == ""

    wait_for("apply to resume the canary", freed, PATIENCE_S)
    wait_for("the canary to be in service", lambda: slurm_states(lab) == IN_SERVICE)
    assert burned(lab) == [1, 0, 0, 0, 0, 0]


def test_a_master_is_not_rebooted_while_no_standby_is_alive(lab):
    board = {"version": NEW, "image": "new.bin", "sha256": write_image(lab.folder / "new.bin", PSID, NEW)}
    never_set_up = {"compute": {"subnet_manager": {"hosts": {"gpu006": {"nic": "rail0", "priority": 13}}}}}
    kinds = {"manager": {"firmware": {"boards": {PSID: board}}}}
    more = lab.folder / "intent/standby.yml"
    more.write_text(json.dumps({"version": 1, "fabrics": never_set_up, "node_types": kinds}))
    result = fabricops("apply", "--site", lab.folder, *ROLL, "--nodes", "ctl", "--assume-idle")
    more.unlink()
    assert (result.status, result.json["changes"], list(burns(lab, "ctl").values())) == (1, [], [[]])
    assert "it is the master of compute, and no standby is alive" in result.json["withheld"][-1]["reason"]


def test_killed_at_each_journal_step_it_resumes_and_burns_no_card_twice(lab, tmp_path):
    want(lab)
    plan, deaths = tmp_path / "plan.json", tmp_path / "deaths"
    deaths.touch()
    assert fabricops("plan", "--site", lab.folder, "--only=firmware", "--nodes=gpu002", "--save", plan).status == 0
    command = [sys.executable, "-c", DYING_APPLY, deaths, "apply", plan, "--site", lab.folder]
    command += ["--yes", "--allow", "disruptive"]
    seen = set(boots(lab))
    while (done := subprocess.run(command, capture_output=True, text=True, cwd=REPOSITORY)).returncode:
        assert done.returncode == -signal.SIGKILL, deaths.read_text() + done.stdout + done.stderr
        assert slurm_states(lab)["gpu002"][1] != "none" or not history(lab).runs()[0].open_batch
        seen.update(boots(lab))

    steps = ("apply firmware", "reboot", "read-back", "confirm firmware", "done")
    entries = ("drain", "batch", "reboot", *(f"step {step}" for step in steps), "release")
    moments = {f"{when} {entry}" for when in ("before", "after") for entry in entries}
    assert set(deaths.read_text().splitlines()) >= {*moments, "before end"}
    assert (burned(lab), running(lab)[1], len(seen)) == ([0, 1, 0, 0, 0, 0], NEW, len(NODES) + 1)
    assert [(run.ended, len(run.batches), run.drained) for run in history(lab).runs()] == [("done", 1, {})]
    wait_for("the node to be in service", lambda: slurm_states(lab) == IN_SERVICE)


def test_two_applies_never_change_devices_at_once(lab, start):
    want(lab)
    finishes = [start(*ROLL, "--nodes", node) for node in NODES[:2]]
    seen = set()

    def both_done():
        cards = [card["firmware"] for node in NODES[:2] for card in lab.state(node)["cards"].values()]
        seen.add(sum(card["flashed"] != card["running"] for card in cards))
        return [run.ended for run in history(lab).runs()] == ["done", "done"]

    wait_for("both runs to end", both_done, PATIENCE_S)
    for finish in finishes:
        finish()
    assert (max(seen), burned(lab)) == (1, [1, 1, 0, 0, 0, 0])
    entries = [(json.loads(line), path) for path in history(lab).paths() for line in path.read_text().splitlines()]
    steps = sorted((entry["time"], path) for entry, path in entries if entry["event"] in ("batch", "step"))
    assert len(list(itertools.groupby(path for _, path in steps))) == 2
