"""Real Slurm, SSH and OpenSM's own routes, with a stand-in for perftest."""

import itertools
import re

import pytest

from tests.support.cli import fabricops
from tests.support.lab import running_lab, wait_for
from tests.support.sites import write_tree
from tests.support.slurm import job_state, submit
from tests.support.traffic import StandIns, alarms, only_alarm

pytestmark = [pytest.mark.slow, pytest.mark.lab]

SITE = """version: 1
fabrics:
  compute:
    kind: infiniband
    rate_gbps: 200
    switches: {"leaf[1-2]": {role: leaf, ports: 40}}
    cabling:
      - rails: {nodes: "gpu[1-2]", leaves: leaf1, first_port: 1}
      - rails: {nodes: "gpu[3-4]", leaves: leaf2, first_port: 1}
      - cable: {a: "leaf1:39", b: "leaf2:39"}
      - cable: {a: "leaf1:40", b: "leaf2:40"}
node_types: {gpu: {nics: {rail0: {device: mlx5_0, fabric: compute, rail: 0}}}}
nodes: {"gpu[1-4]": {type: gpu}}
rollout: {scheduler: slurm, controller: ctl}
checks: {traffic.latency: {enabled: false}}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_lab(write_tree(tmp_path_factory.mktemp("site"), {"intent/site.yml": SITE}), "full") as lab:
        yield StandIns(lab, 195, ("ib_write_bw", "rdma"))


def lid(lab, host):
    return int(lab.must(host, "cat /sys/class/infiniband/mlx5_0/ports/1/lid"), 16)


def test_a_slow_cable_is_named_from_the_forwarding_tables(site):
    """`ibtracert` says which flows cross the cable."""
    lab, slow = site.lab, {}
    wait_for("LIDs", lambda: all(lid(lab, host) not in (0, 0xFFFF) for host in lab.site.nodes), 300)
    for a, b in itertools.permutations(lab.site.nodes, 2):
        if re.search(r"^\[40\] -> switch", lab.must("gpu1", f"ibtracert {lid(lab, a)} {lid(lab, b)}"), re.MULTILINE):
            slow[f"{a}:mlx5_0 {b}:mlx5_0"] = 100
    assert len(slow) == 4
    result = site.bench("pairs", "--all", gbps=slow)
    assert "leaf1:40 to leaf2:40" in only_alarm(result)["evidence"]
    assert result.findings("fail") == [("traffic.bandwidth", "leaf1:40")]
    assert ("traffic.bandwidth", "leaf1:39") in result.findings("pass")


def test_incast_reads_the_switches_counters(site):
    result = site.bench("incast", "--all", usual_gbps=65)
    [lossless] = [each for each in result.json["findings"] if each["check"] == "traffic.lossless"]
    assert (result.status, lossless["observed"][:19]) == (0, "no loss at 12 ports")


def test_a_jobs_nodes_are_used_only_by_its_owner(site):
    """auto-probe-disturbs-job"""
    lab = site.lab
    job = submit(lab, "sleep 900", "--nodelist=gpu[1-2]", "--nodes=2")
    foreign = submit(lab, "sleep 900", "--nodelist=gpu3", "--uid=nobody")
    try:
        wait_for("the jobs", lambda: all(job_state(lab, each)["JobState"] == "RUNNING" for each in (job, foreign)))
        result = site.bench("pairs", "--nodes", "gpu[1-3]")
        assert (alarms(result), site.calls) == ([("traffic.idle", f"gpu{n}") for n in (1, 2, 3)], [])
        result = site.bench("pairs", "--job", foreign)
        assert (result.status, "belongs to nobody" in result.stderr, site.calls) == (2, True, [])
        assert site.bench("pairs", env={"SLURM_JOB_ID": job}).status == 0
        assert {call["host"] for call in site.calls} == {"gpu1", "gpu2"}
        result = site.bench(
            "scale", "--job", job, "--repeat", 1, "--metric", r"job (\d+)", "--", "sh", "-c", "echo job $SLURM_JOB_ID"
        )
        assert result.json["results"][0]["median"] == int(job)
    finally:
        lab.must("ctl", ["scancel", job, foreign])
        wait_for("the jobs to end", lambda: not lab.must("ctl", "squeue -h").strip())


def test_srun_scales_your_own_command_and_leaves_no_process(site):
    script = 'test "$NCCL_IB_HCA" = =mlx5_0:1 && echo "$((SLURM_NNODES * 90 + 20)) samples/s"'
    script += "; setsid sleep 777 >/dev/null 2>&1 &"
    result = site.bench("scale", "--repeat", 1, "--metric", r"(\d+) samples/s", "--", "sh", "-c", script)
    assert [(row["at"], row["median"]) for row in result.json["results"]] == [
        *(("2 nodes", 200), ("4 nodes", 380)),
        *(("2 nodes", 100), ("4 nodes", 95)),
    ]
    assert alarms(result) == [("traffic.transport", "compute")] * 2
    assert not any("sleep 777" in site.lab.must(host, "ps -e -o args=") for host in site.lab.site.nodes)


def test_a_job_that_has_ended_is_diagnosed_by_its_id(site):
    lab = site.lab
    said = (
        "gpu2:71:72 [0] transport/net_ib.cc:253 NCCL WARN NET/IB : mlx5_0:1 Got non-fatal async event: port error(10)"
    )
    job = submit(
        lab, f"echo '{said}' >&2; exit 1", "--nodelist=gpu[1-2]", "--nodes=2", "--error=%x %j.err", "-J", "a'b"
    )
    wait_for("the job to fail", lambda: job_state(lab, job)["JobState"] == "FAILED")
    assert fabricops("collect", "--site", lab.folder, "-o", lab.folder / "now.json", "--timeout", 600).status == 0
    arguments = ("diagnose", "--site", lab.folder, "--snapshot", lab.folder / "now.json", "--format", "json", "--job")
    found = fabricops(*arguments, job).json["summary"]
    assert (found["kind"], found["suspects"]) == ("link", ["gpu2:rail0"])
    assert [found["job"][key] for key in ("nodes", "state", "logs")] == ["gpu[1-2]", "FAILED", [f"/tmp/a'b {job}.err"]]
    assert 0 <= found["job"]["end"] - found["job"]["start"] < 600
    unknown = fabricops(*arguments, 999999)
    assert (unknown.status, "accounting storage is disabled" in unknown.stderr) == (2, True)
