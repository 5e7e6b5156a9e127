"""The main scenario on each Debian release, with full host names in the inventory and short ones in Slurm."""

import json
import subprocess
import sys

import pytest
import yaml

from fabricops.deploy.journal import History
from fabricops.lab.firmware import write_image
from fabricops.lab.roottree import RELEASE_VARIABLE
from fabricops.model.hostlist import compress
from tests.support.cli import fabricops
from tests.support.lab import running_lab, wait_for
from tests.support.sites import write_tree
from tests.support.slurm import job_state, slurm_states, submit

pytestmark = [pytest.mark.slow, pytest.mark.lab]
DOMAIN = ".site.example"
SITE = """version: 1
fabrics:
  compute:
    kind: infiniband
    rate_gbps: {rate}
    switches: {{leaf01: {{role: leaf, ports: 40}}}}
    cabling:
      - rails: {{nodes: "gpu[1-2]{domain}", leaves: leaf01, first_port: 1}}
      - cable: {{a: "ctl{domain}:ib0", b: "leaf01:40"}}
    subnet_manager: {{hosts: {{ctl{domain}: {{nic: ib0, priority: 15}}}}}}
    partitions: {{default: {{membership: full}}}}
node_types:
  gpu: {{nics: {{rail0: {{pci: "0000:18:00.0", fabric: compute, rail: 0}}}}}}
  manager: {{nics: {{ib0: {{pci: "0000:3b:00.0", fabric: compute}}}}}}
nodes:
  "gpu[1-2]{domain}": {{type: gpu}}
  ctl{domain}: {{type: manager}}
rollout: {{scheduler: slurm, controller: ctl{domain}, canary: 1, batch: 1}}
"""


def with_full_names(inventory):
    groups = yaml.safe_load(inventory.read_text())
    for group in groups.values():
        hosts = group["hosts"].items()
        group["hosts"] = {
            name.removesuffix(DOMAIN) + DOMAIN: {"ansible_host": name, **values} for name, values in hosts
        }
    inventory.write_text(yaml.safe_dump(groups))


class Controller:
    """The lab, for helpers that know Slurm's controller as `ctl`."""

    def __init__(self, lab):
        self.must = lambda _, command: lab.must(lab.site.rollout.controller, command)


def succeeds(lab, *words):
    result = fabricops(*words, "--site", lab.folder, "--format", "json")
    assert result.status == 0, result.stdout + result.stderr
    return result.json


def cards(lab):
    return [card for node in list(lab.site.nodes)[:2] for card in lab.state(node)["cards"].values()]


@pytest.mark.parametrize(
    ("release", "domain", "rate", "lane", "slurm"),
    [("bookworm", "", 200, "53.125 Gbps", "22.05"), ("trixie", DOMAIN, 400, "106.25 Gbps", "24.11")],
    ids=["Debian 12, short names in intent", "Debian 13, full names in intent"],
)
def test_from_factory_state_to_a_green_preflight_and_new_firmware(
    tmp_path, monkeypatch, release, domain, rate, lane, slurm
):
    monkeypatch.setenv(RELEASE_VARIABLE, release)
    with running_lab(write_tree(tmp_path, {"intent/site.yml": SITE.format(rate=rate, domain=domain)}), "full") as lab:
        ctl = Controller(lab)
        with_full_names(lab.folder / "hosts.yml")
        succeeds(lab, "apply", "--yes", "--allow", "disruptive")
        assert slurm in ctl.must("ctl", "sinfo --version")
        assert lane in ctl.must("ctl", "iblinkinfo")

        job = submit(ctl, "until [ -e /srv/lab/finish ]; do sleep 0.5; done", "-w", "gpu1")
        wait_for("the job to start", lambda: job_state(ctl, job)["JobState"] == "RUNNING")
        verdict = succeeds(lab, "preflight", "--nodes", "gpu[1-2]", "--need", 2)
        assert (verdict["status"], verdict["fit"], verdict["picked"]) == (
            "pass",
            compress(list(lab.site.nodes)[:2]),
            "gpu[1-2]",
        )
        assert succeeds(lab, "preflight", "--job", job)["fit"] == f"gpu1{domain}"

        psid, old = cards(lab)[0]["psid"], cards(lab)[0]["firmware"]["running"]
        new = f"{old.partition('.')[0]}.50.1000"
        board = {"version": new, "image": "new.bin", "sha256": write_image(lab.folder / "new.bin", psid, new)}
        firmware = {"version": 1, "node_types": {"gpu": {"firmware": {"boards": {psid: board}}}}}
        (lab.folder / "intent/firmware.yml").write_text(json.dumps(firmware))
        words = ["apply", "--site", lab.folder, "--yes", "--only", "firmware", "--allow", "disruptive"]
        with (tmp_path / "said").open("w") as said:
            rolling = subprocess.Popen([sys.executable, "-m", "fabricops", *words], stdout=said, stderr=said)
        try:
            history = History(lab.folder / ".fabricops")
            wait_for("the run to wait", lambda: rolling.poll() is not None or history.runs()[-1].waiting, 600)
            assert [card["firmware"]["running"] for card in cards(lab)] == [old, new], (tmp_path / "said").read_text()
            assert (slurm_states(ctl)["gpu1"][0], job_state(ctl, job)["JobState"]) == ("draining", "RUNNING")
            (lab.shared / "finish").touch()
            assert rolling.wait(600) == 0, (tmp_path / "said").read_text()
        finally:
            rolling.kill()
            rolling.wait()
        assert [card["burns"] for card in cards(lab)] == [[new], [new]]
        assert job_state(ctl, job)["JobState"] == "COMPLETED"
        wait_for(
            "both nodes to be in service", lambda: ctl.must("ctl", "sinfo -h -N -o %T").split() == ["idle"] * 2, 120
        )
