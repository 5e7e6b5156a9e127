"""A Broadcom and a Pollara host, booted in factory state. The tests run in order and share the hosts."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import fabricops
from tests.support.lab import running_lab
from tests.support.sites import REPOSITORY, write_tree

pytestmark = [pytest.mark.slow, pytest.mark.lab]
HOSTS = ("thor1", "pollara1")
INTENT = """version: 1
fabrics:
  compute: {kind: roce, mtu: 9000, qos: {mode: lossless, dscp: 26, priority: 3, bandwidth_percent: 90}}
node_types:
  thor: {lab_model: mi300x-broadcom, nics: {rail0: {pci: "0000:18:00.0", fabric: compute}}}
  pollara: {lab_model: mi300x-pollara, nics: {rail0: {interface: benic1p1, fabric: compute}}}
nodes: {thor1: {type: thor}, pollara1: {type: pollara}}
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(write_tree(tmp_path_factory.mktemp("site"), {"intent/site.yml": INTENT}), "full") as lab:
        assert fabricops("render", "--site", lab.folder, "--output", lab.folder).status == 0
        yield lab


def planned(lab):
    plan = fabricops("plan", "--site", lab.folder, "--only", "roce", "--format", "json").json
    return plan["changes"], plan["withheld"], plan["unknown"]


def checked(lab):
    """Each host's line in the recap of plain Ansible's --check."""
    argv = [Path(sys.executable).with_name("ansible-playbook"), "-i", "hosts.yml", REPOSITORY / "playbooks/hosts.yml"]
    argv += ["--check", "--tags", "roce"]
    done = subprocess.run(argv, cwd=lab.folder, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300)
    assert "PLAY RECAP" in done.stdout, done.stdout + done.stderr
    rows = (line.split() for line in done.stdout.partition("PLAY RECAP")[2].splitlines() if "changed=" in line)
    return {host: dict(word.split("=") for word in words) for host, _, *words in rows}


def qos(lab):
    return [lab.state(host)["ports"]["rail0"]["qos"] for host in HOSTS]


def test_a_check_of_new_hosts_reports_changes_and_makes_none(lab):
    before, recap = qos(lab), checked(lab)
    assert [(recap[host]["changed"] != "0", recap[host]["failed"]) for host in HOSTS] == [(True, "0")] * 2
    assert (qos(lab), lab.run("thor1", "ls /usr/local/sbin/fabricops-roce /etc/fabricops/roce.json").stdout) == (
        before,
        "",
    )


def test_they_go_to_an_empty_plan_and_stay_so_after_a_reboot(lab):
    applied = fabricops("apply", "--site", lab.folder, "--only", "roce", "--yes", "--allow", "brief")
    assert applied.status == 0, applied
    assert planned(lab) == ([], [], [])
    for host in HOSTS:
        lab.reboot(host)
        lab.run(host, "systemctl is-system-running --wait")
    assert planned(lab) == ([], [], [])
    assert [each["pfc"][3] for each in qos(lab)] == [1, 1]


def test_a_check_sees_the_one_port_that_differs(lab):
    lab.must("pollara1", "nicctl update qos pfc --priority 3 --no-drop disable")
    assert {host: each["changed"] for host, each in checked(lab).items()} == {"thor1": "0", "pollara1": "1"}
