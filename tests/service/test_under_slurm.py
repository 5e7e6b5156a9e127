"""A node's link out of service, under real OpenSM and Slurm. The demo has the story of an uplink."""

import pytest

from tests.support.cli import fabricops
from tests.support.lab import running_lab
from tests.support.sites import write_tree
from tests.support.slurm import job_state, slurm_states, submit, wait_for_slurm

pytestmark = [pytest.mark.slow, pytest.mark.lab]

SITE = """version: 1
fabrics:
  compute:
    kind: infiniband
    rate_gbps: 200
    switches: {"leaf[01-02]": {role: leaf, ports: 40}}
    cabling: [rails: {nodes: gpu001, leaves: "leaf[01-02]", first_port: 1}, cable: {a: "leaf01:40", b: "leaf02:40"}]
node_types:
  gpu:
    nics:
      rail0: {pci: "0000:18:00.0", fabric: compute, rail: 0}
      rail1: {pci: "0000:40:00.0", fabric: compute, rail: 1}
nodes: {gpu001: {type: gpu}}
rollout: {scheduler: slurm, controller: ctl}
checks: {out-of-service.disabled: {watch_s: 0}}
"""


def test_a_nodes_link_waits_for_its_job_and_keeps_it_drained_until_it_is_back(tmp_path):
    with running_lab(write_tree(tmp_path, {"intent/site.yml": SITE}), "full") as lab:

        def run(*words):
            return fabricops(*words, "--site", lab.folder, "--format", "json")

        def apply(entries):
            write_tree(lab.folder, {"intent/service.yml": f"version: 1\nout_of_service: [{entries}]\n"})
            done = run("apply", "--only", "links", "--allow", "disruptive", "--yes")
            assert done.status == 0, done.stdout + done.stderr
            return done.json["drained"], slurm_states(lab)["gpu001"][0]

        job = submit(lab, "sleep 15; grep -q ACTIVE /sys/class/infiniband/mlx5_1/ports/1/state")
        wait_for_slurm(lab, "the job to start", lambda: job_state(lab, job)["JobState"] == "RUNNING", 120)
        for _ in range(2):
            assert apply('{link: "gpu001:rail1", reason: errors}') == ("gpu001", "drained")
        assert job_state(lab, job)["JobState"] == "COMPLETED"
        assert (run("drift").status, run("preflight").json["unfit"]) == (0, "gpu001")
        assert apply("")[0] == ""
        assert run("preflight").json["fit"] == "gpu001"
