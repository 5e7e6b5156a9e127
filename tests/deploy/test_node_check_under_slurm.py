"""The on-node checker as Prolog and HealthCheckProgram of real Slurm, installed by `apply`."""

import shutil

import pytest

from tests.support.cli import fabricops
from tests.support.lab import faulted
from tests.support.sites import REPOSITORY, write_tree
from tests.support.slurm import job_state, slurm_lab, slurm_states, submit, wait_for_slurm

pytestmark = [pytest.mark.slow, pytest.mark.lab]

NODES = ("gpu001", "gpu002", "gpu003")

UNITS_LOADED = "systemctl show --value -p UnitsLoadTimestampMonotonic"


def from_the_manual(page, language):
    return (REPOSITORY / "docs" / page).read_text().partition(f"```{language}\n")[2].partition("```")[0]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    rollout = "canary: 0, batch: 100%, node_check: {interval_s: 2, max_drained: 1, deadline_s: 40}"
    with slurm_lab(tmp_path_factory.mktemp("site"), len(NODES), rollout) as lab:
        lab.units_loaded = [lab.must(node, UNITS_LOADED) for node in NODES]
        applied = fabricops("apply", "--site", lab.folder, "--yes", "--format", "json")
        assert applied.status == 0, applied.stdout + applied.stderr
        assert applied.json["verify"]["counts"]["pass"] >= 3 * len(NODES)
        # The lab has its own SchedulerParameters, which hold the manual's.
        settings = from_the_manual("slurm.md", "ini").partition("SchedulerParameters")[0].replace("=60", "=5")
        for host in ("ctl", *NODES):
            lab.run(host, "cat >> /etc/slurm/slurm.conf", stdin=settings)
            lab.must(host, ["systemctl", "restart", "slurmctld" if host == "ctl" else "slurmd"])
        back_in_service(lab)
        yield lab


def back_in_service(lab):
    def clean():
        shown = lab.must("ctl", "scontrol show node")
        return "fabricops" not in shown and set(slurm_states(lab).values()) == {("idle", "none")}

    wait_for_slurm(lab, "every node to be in service", clean, 180)


def test_installing_it_reloads_systemd_on_no_node(lab):
    assert [lab.must(node, UNITS_LOADED) for node in NODES] == lab.units_loaded
    lab.must("gpu003", "systemctl daemon-reload")
    assert lab.must("gpu003", UNITS_LOADED) != lab.units_loaded[2]


def test_a_second_plan_is_empty_and_a_stopped_unit_is_drift(lab):
    assert fabricops("plan", "--site", lab.folder, "--format", "json").json["changes"] == []
    lab.must("gpu002", "systemctl stop fabricops-report.path")
    changes = fabricops("plan", "--site", lab.folder, "--format", "json").json["changes"]
    lab.must("gpu002", "systemctl start fabricops-report.path")
    assert [(change["subject"], change["setting"]) for change in changes] == [("gpu002", "fabricops-report.path")]


@pytest.fixture
def without_the_timer(lab):
    """So that the Prolog is the first to act. The next test gets the timer back, however this one ends."""
    lab.must("ctl", "systemctl stop fabricops-drains.timer")
    yield
    lab.must("ctl", "systemctl start fabricops-drains.timer")


@pytest.mark.usefixtures("without_the_timer")
def test_a_job_sent_to_a_dead_rail_runs_elsewhere_and_the_node_returns(lab):
    def ran_again():
        state = job_state(lab, job)
        return state["JobState"] == "COMPLETED" and state["Restarts"] != "0"

    lab.must("ctl", "scontrol update nodename=gpu002 comment='rack 7'")
    with faulted(lab, "rail-port-down", "gpu002:rail0"):
        job = submit(lab, "echo $SLURM_JOB_NODELIST >> /srv/lab/started", "--nodes=2")
        # slurmd reports a Prolog's end before it asks for the requeue, and in between the script may start, and end.
        wait_for_slurm(lab, "the job to end after a requeue", ran_again, 240)
        ran_on = (lab.shared / "started").read_text().split()[-1]
        assert (job_state(lab, job)["Restarts"], ran_on) == ("1", "gpu[001,003]")
        wait_for_slurm(lab, "the reason", lambda: "fabricops:rail0 DOWN" in lab.must("ctl", "sinfo -R"), 60)
        lab.must("ctl", "systemctl start fabricops-drains.timer")
    back_in_service(lab)
    assert "Comment=rack 7\n" in lab.must("ctl", "scontrol show node gpu002")


def test_the_manuals_own_tests_run_and_a_stopped_slurmd_fails(lab):
    own = write_tree(lab.folder, {"checks/test_storage.py": from_the_manual("deploying.md", "python")}) / "checks"
    lab.must("gpu001", "mkdir /scratch && mount -t tmpfs tmpfs /scratch && systemctl stop slurmd")
    result = fabricops("verify", "--site", lab.folder, "--nodes", "gpu[001-002]", "--format", "json", "--all")
    lab.must("gpu001", "systemctl start slurmd")
    shutil.rmtree(own)
    assert result.findings("fail", "unknown") == [("site.storage.scratch", "gpu002"), ("verify.slurm.slurmd", "gpu001")]
    assert ("site.storage.card-is-named", "gpu001:rail0") in result.findings("pass")


def test_one_cause_drains_no_more_than_the_cap_and_a_foreign_drain_stays(lab):
    lab.must("ctl", "scontrol update nodename=gpu003 state=drain reason='bad DIMM'")
    with faulted(lab, "switch-or-uplink-lost", "leaf01"):
        shown = lambda: lab.must("ctl", "scontrol show node")  # noqa: E731
        wait_for_slurm(lab, "all to report", lambda: shown().count("Comment=") == 3 and "too many are" in shown(), 120)
        job = submit(lab, "true")
        wait_for_slurm(lab, "a job to run anyway", lambda: job_state(lab, job)["JobState"] == "COMPLETED", 240)
        reasons = [reason for _, reason in slurm_states(lab).values()]
        assert sorted(reasons) == ["bad DIMM", "fabricops:rail0 DOWN (link.state)", "none"]
    wait_for_slurm(lab, "all to be healthy", lambda: "DOWN (link.state)" not in shown(), 120)
    assert slurm_states(lab)["gpu003"] == ("drained", "bad DIMM")
    lab.must("ctl", "scontrol update nodename=gpu003 state=resume")
    back_in_service(lab)
