"""`ansible-playbook --check` of the roles: it changes nothing, and says whether a real run would."""

import json
import os
import re
import subprocess

import pytest

from fabricops.intent.site import load_site
from fabricops.lab.firmware import write_image
from fabricops.workflows.render import render_site
from tests.support.lab import running_lab
from tests.support.role_code import ROLES
from tests.support.sites import write_tree

pytestmark = [pytest.mark.slow, pytest.mark.lab]
NAMES = ["driver", "firmware", "opensm", "node_check"]
SITE = """version: 1
fabrics:
  compute:
    kind: infiniband
    switches: {leaf01: {role: leaf, ports: 40}}
    cabling: [{cable: {a: "n1:rail0", b: "leaf01:1"}}]
    subnet_manager: {hosts: {n1: {nic: rail0, priority: 15}}}
node_types:
  gpu:
    driver: {stack: inbox, version: "44.0", ipoib: {mode: connected, mtu: 65520}}
    nics: {rail0: {pci: "0000:18:00.0", fabric: compute}}
nodes: {n1: {type: gpu}}
rollout: {node_check: {nodes: n1}}
"""
CONTENTS = "find /etc /usr/local /var/lib/dpkg/status /var/lib/fabricops -type f -exec md5sum {} + 2>&1 | sort"


def changed_roles(lab, *flags):
    command = ["ansible-playbook", "-i", "hosts.yml", "play.yml", "-e", '{"firmware_reset": true}', *flags]
    environment = os.environ | {"ANSIBLE_ROLES_PATH": str(ROLES), "ANSIBLE_PIPELINING": "1", "ANSIBLE_NOCOLOR": "1"}
    done = subprocess.run(command, cwd=lab.folder, env=environment, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    tasks = re.findall(r"^TASK \[(\w+) :.*\n((?:.+\n)*)", done.stdout, re.MULTILINE)
    return list(dict.fromkeys(role for role, results in tasks if "changed: [" in results))


def test_it_tells_the_truth_before_and_after_a_real_run(tmp_path):
    with running_lab(write_tree(tmp_path, {"intent/site.yml": SITE}), "full") as lab:
        checksum = write_image(lab.folder / "new.bin", "MT_0000000223", "20.50.1000")
        boards = {"MT_0000000223": {"version": "20.50.1000", "image": "new.bin", "sha256": checksum}}
        firmware = {"version": 1, "node_types": {"gpu": {"firmware": {"boards": boards}}}}
        play = json.dumps([{"hosts": "n1", "gather_facts": False, "roles": [{"role": n, "tags": n} for n in NAMES]}])
        write_tree(lab.folder, {"play.yml": play, "intent/firmware.yml": json.dumps(firmware)})
        render_site(load_site(lab.folder), lab.folder)
        before = lab.must("n1", CONTENTS), lab.state("n1")["cards"]
        assert changed_roles(lab, "--check") == NAMES
        assert (lab.must("n1", CONTENTS), lab.state("n1")["cards"]) == before
        assert changed_roles(lab) == NAMES
        assert changed_roles(lab, "--check") == []
        lab.must("n1", "apt-mark unhold rdma-core")
        assert changed_roles(lab, "--check", "--tags", "driver") == ["driver"]
        assert "rdma-core" not in lab.must("n1", "apt-mark showhold").split()
