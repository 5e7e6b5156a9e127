"""The drill has every known fault, finds them all, and says so when it does not."""

from contextlib import nullcontext

import pytest

from fabricops.lab import injection
from fabricops.lab.drills import run as drill
from fabricops.lab.drills import table as drill_table
from fabricops.lab.drills.blame import Row, Unseen, known_rows
from fabricops.lab.programs import LabError
from fabricops.model.finding import Report, Status
from tests.support.cli import fabricops
from tests.support.lab import faulted, require_level
from tests.support.schemas import conforms
from tests.support.sites import REPOSITORY, write_tree

pytestmark = pytest.mark.slow

FAULTS = """
rail-port-down link-flap link-speed-low link-bit-errors rail-miscabled uplink-miswired switch-or-uplink-lost
fec-mismatch port-wrong-link-type sm-absent sm-wrong-port sm-rogue-master sm-standby-differs routing-fallback
partition-file-fail-open pkey-missing-or-limited pkey-wrong-index sm-no-virtualization acs-enabled iommu-translated
peermem-not-loaded peermem-symbol-mismatch pcie-link-downgraded hca-missing hca-fatal-event firmware-outlier
firmware-change-pending memlock-low driver-kernel-mismatch fabric-manager-mismatch ibgda-options-missing
hca-order-differs vf-guid-zero gid-index-wrong gid-index-differs arp-flux source-routing-missing
cross-rail-unroutable mtu-differs-between-hosts mtu-left-at-1500 mtu-small-on-path rail-address-duplicate
pfc-off-on-a-hop traffic-in-lossy-class trust-mode-pcp host-qos-not-persistent switch-dscp-map-differs
ecn-not-marking cnp-in-wrong-queue pfc-pause-storm pfc-deadlock pfc-watchdog-dropping verbs-missing-in-container
ib-disable-left-set hca-list-includes-non-rail bootstrap-interface-wrong bootstrap-filtered shm-too-small
ib-timeout-too-short nccl-version-mixed ecmp-collision ib-route-collision slow-node-clean-state cpu-binding-wrong
gpu-throttled topology-file-wrong
"""
FALSE_ALARMS = """
fa-unused-port-down fa-management-nic fa-vf-down fa-bond-rate fa-old-counters fa-saturated-counter fa-xmit-wait
fa-device-renamed fa-count-from-gpu-model fa-nvswitch-functions fa-dmabuf-no-peermem fa-acs-in-vm fa-transient-read
fa-link-still-training fa-qos-by-design
"""


def test_every_known_fault_and_false_alarm_has_a_row():
    faults = {row.id for row in known_rows() if isinstance(row, Unseen) or row.check}
    alarms = {row.id for row in known_rows() if isinstance(row, Row) and not row.check}
    assert (len(set(FAULTS.split())), len(set(FALSE_ALARMS.split()))) == (66, 15)
    assert (set(FAULTS.split()) - faults, set(FALSE_ALARMS.split()) - alarms) == (set(), set())


def test_the_manual_names_the_faults_that_leave_no_evidence():
    manual = (REPOSITORY / "docs/faults.md").read_text()
    assert [row.id for row in known_rows() if isinstance(row, Unseen) and f"`{row.id}`" not in manual] == []


@pytest.mark.parametrize(
    ("row", "detected", "blamed"),
    [
        (Row("hca-missing", "link.rate"), False, False),
        (Row("hca-missing", "nic.present", lambda lab, end: ["ib1:*"]), True, False),
        (Row("hca-missing", "nic.present", status=Status.WARN), False, False),
        (Row("hca-missing", None), True, False),
        (Row("fa-transient-read", None), True, False),
        (Row("fa-vf-down", None, status=Status.UNKNOWN), True, False),
    ],
)
def test_a_miss_a_wrong_blame_and_a_false_alarm_all_fail_the_drill(mixed_drill, row, detected, blamed):
    result = mixed_drill.one(row)
    assert (result.detected, result.blamed, drill_table.exit_status([result])) == (detected, blamed, 1)
    assert " NO " in drill_table.text([result])


def test_a_verdict_that_verify_lacks_fails_the_drill(mixed_drill, monkeypatch):
    monkeypatch.setattr(drill, "verify", lambda *_: Report.of([]))
    result = mixed_drill.one(Row("hca-missing", "nic.present"))
    assert (result.detected, result.blamed, drill_table.exit_status([result])) == (True, True, 1)
    assert "hca-missing: only drift: fail nic.present ib" in drill_table.text([result])


@pytest.fixture(scope="module")
def mixed_drill(mixed_lab):
    return drill.Drill(mixed_lab, "mixed")


def test_a_lab_of_ones_own_is_drilled_and_left_as_it_was(mixed_lab):
    before = {host: mixed_lab.state(host) for host in mixed_lab.hosts}
    names = ("acs-enabled", "fa-vf-down", "slow-node-*", "sm-absent")
    result = fabricops("lab", "drill", *names, "--site", mixed_lab.folder, "--format", "json")
    rows = {row["fault"]: row for row in conforms(result.json, "drill")["rows"]}
    assert result.status == 0
    assert [rows[name]["status"] for name in sorted(rows)] == ["pass", "pass", "skipped", "skipped"]
    assert rows["acs-enabled"]["findings"] == [{"check": "host.acs", "status": "fail", "subject": "ib2", "item": None}]
    assert {host: mixed_lab.state(host) for host in mixed_lab.hosts} == before
    assert injection.active_faults(mixed_lab) == []


def test_a_lab_that_is_not_healthy_is_refused(mixed_lab):
    with faulted(mixed_lab, "rail-port-down"):
        assert "lab heal" in fabricops("lab", "drill", "--site", mixed_lab.folder).stderr
        with pytest.raises(LabError, match=r"not healthy before acs-enabled: fail link\.state ib1:rail0"):
            drill.Drill(mixed_lab, "mixed").one(Row("acs-enabled", "host.acs"))


def test_a_subnet_that_is_still_settling_is_waited_for(mixed_lab, monkeypatch):
    monkeypatch.setattr(drill, "FULL", mixed_lab.level)
    monkeypatch.setattr(drill, "settle", lambda lab, fabric: injection.heal(lab))
    injection.inject(mixed_lab, "rail-port-down")
    assert drill.Drill(mixed_lab, "mixed").require_health("at first").devices.keys() == mixed_lab.site.nodes.keys()
    assert injection.active_faults(mixed_lab) == []


def test_a_lab_that_fails_loses_no_other_row_and_is_no_success(mixed_lab, monkeypatch):
    def lab_of(site, *_):
        if site != "mixed":
            raise LabError("no room")
        return nullcontext(mixed_lab)

    monkeypatch.setattr(drill, "healthy_lab", lab_of)
    results = drill.run(["link-width-low", "pcie-errors"], None, "light")
    assert [(each.not_run, each.right) for each in results if each.row.level != "full"] == [
        ("its lab failed", False),
        (None, True),
    ]
    assert drill_table.exit_status(results) == 3


def test_a_fault_that_does_not_exist_gets_a_suggestion():
    result = fabricops("lab", "drill", "acs-enable")
    assert (result.status, "acs-enabled" in result.stderr) == (2, True)


@pytest.mark.lab
@pytest.mark.timeout(3600)
def test_every_fault_is_found_and_rightly_blamed_and_no_false_alarm_fails():
    require_level("full")
    result = fabricops("lab", "drill", "--format", "json", timeout=3600)
    assert result.stdout, result.stderr
    rows = conforms(result.json, "drill")["rows"]
    unseen = {row.id for row in known_rows() if isinstance(row, Unseen)}
    assert [row for row in rows if row["status"] != "pass" and row["fault"] not in unseen] == [], result.stderr
    assert result.status == 0


SMALLEST = """version: 1
fabrics:
  compute:
    kind: roce
    switches: {leaf01: {role: leaf, platform: junos, ports: 4, breakout: 2, port_name: "et-0/0/{n}:{lane}"}}
    cabling: [rails: {nodes: n1, leaves: leaf01, first_port: 1}]
node_types: {gpu: {nics: {rail0: {device: mlx5_0, fabric: compute, rail: 0}}}}
nodes: {n1: {type: gpu}}
"""


def test_a_site_of_one_node_and_split_ports_is_drilled_as_far_as_it_goes(start_lab, tmp_path):
    lab = start_lab(write_tree(tmp_path, {"intent/site.yml": SMALLEST}))
    names = ["ecn-not-marking", "rail-address-duplicate", "rail-port-down"]
    results = drill.run(names, lab.folder, None)
    assert {each.row.id: each.not_run or each.right for each in results} == {
        "ecn-not-marking": "does not apply to this lab",
        "rail-address-duplicate": "does not apply to this lab",
        "rail-port-down": True,
    }
    with faulted(lab, "switch-or-uplink-lost", "leaf01"):
        assert lab.links()["n1:rail0"][1:3] == ("leaf01:et-0/0/1:0", False)


def test_a_switch_in_factory_state_has_no_qos_to_spoil(start_lab):
    result = fabricops("lab", "fault", "ecn-not-marking", "spine02:et-0/0/0", "--site", start_lab("roce").folder)
    assert (result.status, "`fabricops apply`" in result.stderr) == (2, True)
