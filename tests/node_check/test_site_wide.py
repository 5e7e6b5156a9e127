"""One checker for the whole site finds its own node, and judges it as a checker made for that node would."""

import json
import os
import shutil
import subprocess

import pytest

from fabricops.intent.site import load_site
from fabricops.node_check.build import Expectations, program, site_checker
from fabricops.node_check.own_node import NAME_FILE, expectations_of
from tests.support.cli import fabricops
from tests.support.lab import faulted, running_lab
from tests.support.sites import write_tree
from tests.support.tools import oldest_python

INTENT = """version: 1
fabrics:
  compute:
    kind: infiniband
    rate_gbps: 200
    switches: {"leaf[1-8]": {role: leaf, ports: 64}}
    cabling: [{rails: {nodes: "gpu[001-040]", leaves: "leaf[1-1]"}}]
node_types:
  gpu: {nics: {rail0: {device: mlx5_0, fabric: compute, rail: 0}}}
  store: {nics: {data: {device: mlx5_1, fabric: compute, rate_gbps: 100}}}
nodes:
  "gpu[001-127],gpu128.east.example,gpu128.west.example,Head.example": {type: gpu}
  "store[1-70]": {type: store}
waivers: [{check: link.state, subject: "gpu007:*", reason: on order, expires: "2999-01-01"}]
rollout: {scheduler: slurm, controller: ctl, node_check: {}}
"""


@pytest.fixture(scope="module")
def expectations(tmp_path_factory):
    return Expectations(load_site(write_tree(tmp_path_factory.mktemp("site"), {"intent/site.yml": INTENT})))


def test_every_host_finds_what_its_own_checker_would_hold(expectations):
    site_wide = json.loads(expectations.site_wide())
    assert len(site_wide["hosts"]) > 2
    for host in [*expectations.nodes, "ctl"]:
        assert expectations_of(host, site_wide) == json.loads(expectations.of(host))
    assert len(expectations.site_wide()) * 20 < sum(len(expectations.of(host)) for host in expectations.nodes)


@pytest.mark.parametrize(
    ("name", "node"),
    [
        ("gpu064.cluster.example", "gpu064"),
        ("GPU001", "gpu001"),
        ("head", "Head.example"),
        ("gpu128.west", "gpu128.west.example"),
        ("gpu128", None),
        ("head.elsewhere", None),
        ("gpu1", None),
        ("a", None),
        ("", None),
    ],
)
def test_a_name_is_long_or_short_and_never_a_guess(expectations, name, node):
    found = expectations_of(name, json.loads(expectations.site_wide()))
    assert (found and found["node"]) == node


@pytest.fixture(scope="module")
def lab():
    with running_lab("infiniband") as lab:
        yield lab


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(lab.folder / "intent", folder / "intent")
    return write_tree(folder, {"intent/more.yml": "version: 1\nrollout: {node_check: {deadline_s: 40}}"})


@pytest.fixture(scope="module")
def checker(site):
    assert fabricops("render", "--site", site, "--output", site / "rendered").status == 0
    return site / "rendered/node-check/fabricops-check"


def run(checker, root, *arguments):
    command = [oldest_python(), "-IS", checker, *arguments, "--root", root, "--state-dir", os.devnull]
    done = subprocess.run(command, capture_output=True, text=True, env={})
    return done.returncode, done.stdout + done.stderr


def test_two_hosts_judge_themselves_with_the_same_file(lab, checker):
    with faulted(lab, "rail-port-down", "gpu002:rail0"):
        first, second = (run(checker, lab.machine(host).root) for host in ("gpu001", "gpu002"))
    assert (first[0], second[0]) == (0, 2)
    assert "fail link.state gpu002:rail0" in second[1]


def test_a_host_with_another_name_is_given_its_nodes(lab, checker, tmp_path):
    root = shutil.copytree(lab.machine("gpu002").root, tmp_path / "root", symlinks=True)
    write_tree(root, {"proc/sys/kernel/hostname": "ip-198-18-0-7\n"})
    status, said = run(checker, root)
    assert status == 3
    assert "'ip-198-18-0-7' does not name one of the nodes" in said
    assert run(checker, root, "prolog")[0] == 0
    assert run(checker, root, "--node", "gpu002.example")[0] == 0
    write_tree(root, {NAME_FILE[1:]: "\ufeffgpu002\r\n"})
    assert run(checker, root)[0] == 0
    assert run(checker, root, "--node", "stranger")[0] == 3


def test_one_nodes_checker_does_not_pass_for_anothers(lab, site, tmp_path):
    own = tmp_path / "check"
    own.write_bytes(f"#!\n{Expectations(load_site(site)).of('gpu001')}\n".encode() + program())
    root = lab.machine("gpu001").root
    assert [run(own, root, "--node", name)[0] for name in ("gpu001.example", "gpu002")] == [0, 3]


def test_bytecode_serves_a_copy_and_not_another_program(lab, site, tmp_path):
    (tmp_path / "image").mkdir()
    (tmp_path / "image/check").write_bytes(site_checker(load_site(site)))
    root = lab.machine("gpu001").root
    run(tmp_path / "image/check", root)
    node = shutil.copytree(tmp_path / "image", tmp_path / "node", copy_function=shutil.copy)
    kept = (node / ".check.compiled").stat().st_ino
    assert run(node / "check", root)[0] == 0
    assert (node / ".check.compiled").stat().st_ino == kept
    (node / "check").write_bytes((node / "check").read_bytes().replace(b"checks passed", b"checks PASSED"))
    assert run(node / "check", root)[0] == 3
