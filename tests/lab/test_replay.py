"""An imported fabric runs again under real OpenSM, where changes can be rehearsed."""

import re

import pytest

from tests.support.cli import fabricops
from tests.support.lab import running_lab

pytestmark = pytest.mark.lab
REHEARSAL = """\
version: 1
fabrics:
  compute:
    subnet_manager: {hosts: {sm1: {nic: %s, priority: 14}}, routing: [updn]}
    partitions:
      default: {membership: limited}
      trial: {pkey: "0x0042", full: gpu001}
"""


def imported(capture, folder):
    result = fabricops("import", "--from", capture, "--site", folder)
    assert result.status == 0, result.stderr
    return folder


def cables(capture):
    """Each link of ibnetdiscover's output as two ends: a switch's GUID and port, or a card's port GUID."""
    found, here = set(), None
    for line in capture.splitlines():
        if node := re.match(r'(?:Switch|Ca)\s+\d+ "(\S+)"', line):
            here = node[1]
        elif (link := re.match(r'\[(\d+)\]\s*"(\S+)"\[(\d+)\](?:\((\w+)\))?', line)) and "Aggregation" not in line:
            found.add(frozenset({(here, link[1]), link[4] or (link[2], link[3])}))
    return found


def test_a_real_fabric_comes_back_cable_for_cable(corpus, tmp_path):
    capture = corpus / "infiniband" / "ibnetdiscover" / "small-mixed-speeds.txt"
    with running_lab(imported(capture, tmp_path / "site"), "full", boot=["r-dcs96"]) as lab:
        replayed = cables(lab.must("r-dcs96", "ibnetdiscover"))
        routes = fabricops("topology", "routes", "--site", lab.folder, "--format", "json", "--timeout", 300)
    assert len(replayed) == 15
    assert replayed == cables(capture.read_text())
    assert (routes.status, routes.json["summary"]["unreachable_pairs"]) == (0, 0)


@pytest.mark.slow
def test_a_routing_and_a_partition_change_are_rehearsed(tmp_path):
    with running_lab("infiniband", "full", boot=[]) as original:
        (tmp_path / "capture").write_text(original.must("sm1", "ibnetdiscover"))
    site = imported(tmp_path / "capture", tmp_path / "site")
    nic = re.search(r"sm1:(\w+)", (site / "intent" / "identities.yml").read_text())[1]
    files = {"intent/rehearsal.yml": REHEARSAL % nic}
    with running_lab(site, "full", boot=[], files=files) as lab:
        assert cables(lab.must("sm1", "ibnetdiscover")) == cables((tmp_path / "capture").read_text())
        applied = fabricops("apply", "--site", lab.folder, "--yes", "--allow", "disruptive", "--assume-idle")
        assert applied.status == 0, applied.stdout + applied.stderr
        lab.sync()
        tables = {host: next(iter(lab.state(host)["ports"].values()))["link"]["pkeys"] for host in ("gpu001", "gpu002")}
        drift = fabricops("drift", "--site", lab.folder, "--format", "json", "--all")
    assert tables == {"gpu001": [0x7FFF, 0x8042], "gpu002": [0x7FFF]}
    assert drift.status == 0, drift.findings("fail", "unknown")
    assert "sm.routing" in {check for check, _ in drift.findings("pass")}
