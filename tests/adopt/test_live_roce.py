"""`import` and the cabling checks on a RoCE lab, whose switches are emulated."""

import pytest

from tests.support.cli import fabricops
from tests.support.importing import Imported, cables_by_address
from tests.support.lab import faulted, running_lab
from tests.support.switches import PLATFORMS, only

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab():
    with running_lab("roce", files=None if len(PLATFORMS) == 5 else only("cumulus")) as lab:
        done = fabricops("apply", "--site", lab.folder, "--yes", "--allow", "brief", "--only", "switch-qos")
        assert done.status == 0, done.stdout + done.stderr
        yield lab


def cabling(lab):
    report = fabricops("drift", "--site", lab.folder, "--timeout", 300, "--format", "json", "--all").json
    return [each for each in report["findings"] if each["check"].startswith("cable.")]


def test_a_converged_site_imports_to_an_empty_plan(lab, tmp_path):
    imported = Imported(lab, tmp_path)
    ours, theirs = imported.site.fabrics["compute"], lab.site.fabrics["compute"]
    assert (imported.outliers, imported.result.json["summary"]["rules"]) == ([], 2)
    assert cables_by_address(imported.site) == cables_by_address(lab.site)
    assert (ours.rate_gbps, ours.mtu) == (theirs.rate_gbps, theirs.mtu)
    assert (ours.qos.managed, ours.qos.tos, ours.qos.priority, ours.qos.bandwidth_percent) == (False, 106, 3, 90)
    assert (ours.qos.ecn.min_bytes, ours.qos.watchdog.detect_ms) == (153600, 200)
    assert {name: (each.role, each.platform, each.port_names) for name, each in ours.switches.items()} == {
        name: (each.role, each.platform, each.port_names) for name, each in theirs.switches.items()
    }
    assert imported.run("plan").json["changes"] == []
    drift = imported.run("drift")
    assert (drift.status, drift.findings("fail", "unknown")) == (0, [])
    imported.manage()
    # Nothing that runs would change. Hosts would only store their settings again, under the NICs' new names.
    assert {change["setting"] for change in imported.run("plan").json["changes"]} == {"RoCE settings"}


def test_a_snapshot_imports_like_the_cluster(lab, tmp_path):
    assert fabricops("collect", "--site", lab.folder, "--timeout", 300, "--output", tmp_path / "saved").status == 0
    imported = Imported(lab, tmp_path / "site", "--snapshot", tmp_path / "saved")
    assert (imported.outliers, cables_by_address(imported.site)) == ([], cables_by_address(lab.site))
    assert imported.site.fabrics["compute"].qos.ecn.max_bytes == 1536000


def test_faults_are_listed_and_not_copied(lab, tmp_path):
    with (
        faulted(lab, "rail-miscabled", "gpu002:rail0,gpu002:rail1"),
        faulted(lab, "uplink-down", "leaf01:swp33"),
        faulted(lab, "rail-port-down", "gpu004:rail2"),
        faulted(lab, "pfc-off-on-a-hop", "leaf01:swp3"),
    ):
        imported = Imported(lab, tmp_path)
    assert imported.outliers == [
        ("miscabled", "gpu002:mlx5_0"),
        ("miscabled", "gpu002:mlx5_1"),
        ("missing-cable", "gpu004:mlx5_2"),
        ("missing-uplink", "leaf01:swp33"),
        ("qos", "leaf01:swp3"),
    ]
    assert cables_by_address(imported.site) == cables_by_address(lab.site)


def test_lldp_confirms_every_cable(lab):
    assert [each["status"] for each in cabling(lab)] == ["pass"] * (len(lab.site.fabrics["compute"].cables) + 1)


def test_drift_tells_which_cables_to_swap_or_connect(lab):
    with faulted(lab, "rail-miscabled", "gpu001:rail0,gpu002:rail0"), faulted(lab, "uplink-down", "leaf01:swp33"):
        found = {each["subject"]: each["fix"] for each in cabling(lab) if each["status"] != "pass"}
    assert found.pop("leaf01:swp33").startswith("connect leaf01:swp33 to spine01:")
    assert set(found.values()) == {"swap the cables in leaf01:swp1 and leaf01:swp2"}
