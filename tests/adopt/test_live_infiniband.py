"""`import` of a lab that runs real OpenSM, and the replay of what was imported."""

import pytest

from tests.support.cli import fabricops
from tests.support.importing import Imported, cables_by_address
from tests.support.lab import faulted, running_lab
from tests.support.schemas import conforms

pytestmark = [pytest.mark.slow, pytest.mark.lab]


@pytest.fixture(scope="module")
def lab():
    with running_lab("infiniband", "full", boot=["sm1", "sm2"]) as lab:
        done = fabricops("apply", "--site", lab.folder, "--yes", "--allow", "disruptive", "--assume-idle", timeout=850)
        assert done.status == 0, done.stdout + done.stderr
        yield lab


def test_a_converged_site_imports_to_an_empty_plan(lab, tmp_path):
    imported = Imported(lab, tmp_path)
    ours, theirs = imported.site.fabrics["compute"], lab.site.fabrics["compute"]
    assert (imported.outliers, cables_by_address(imported.site)) == ([], cables_by_address(lab.site))
    assert [(one.host, one.priority) for one in ours.subnet_manager.managers] == [("sm1", 14), ("sm2", 13)]
    assert ours.subnet_manager.routing == theirs.subnet_manager.routing
    assert {end.device for end in ours.partitions["team-a"].full} == {"gpu001", "gpu002"}
    assert [(each.vl, each.weight) for each in ours.traffic_classes.values()] == [(0, 192), (1, 64)]
    assert imported.run("plan").json["changes"] == []
    drift = imported.run("drift")
    assert (drift.status, drift.findings("fail", "unknown")) == (0, [])
    imported.manage()
    assert imported.run("plan").json["changes"] == []


def test_a_snapshot_imports_like_the_cluster(lab, tmp_path):
    assert fabricops("collect", "--site", lab.folder, "--timeout", 300, "--output", tmp_path / "saved").status == 0
    live, saved = Imported(lab, tmp_path / "live"), Imported(lab, tmp_path / "site", "--snapshot", tmp_path / "saved")
    assert (saved.site.digest, saved.outliers) == (live.site.digest, [])


def test_the_live_subnet_has_sound_routes(lab):
    result = fabricops("topology", "routes", "--site", lab.folder, "--timeout", 300, "--format", "json")
    summary = result.json["summary"]
    assert (result.status, summary["pairs"], summary["unreachable_pairs"], summary["credit_loop"]) == (0, 90, 0, False)


def test_a_swap_is_listed_and_not_copied(lab, tmp_path):
    with faulted(lab, "rail-miscabled", "gpu003:rail0,gpu003:rail1"):
        imported = Imported(lab, tmp_path)
    assert imported.outliers == [("miscabled", "gpu003:mlx5_0"), ("miscabled", "gpu003:mlx5_1")]
    assert cables_by_address(imported.site) == cables_by_address(lab.site)


def test_after_a_nic_swap_the_partition_follows_on_both_managers(lab):
    site = ("--site", lab.folder, "--timeout", 300, "--format", "json")
    identities = lab.folder / "intent/identities.yml"
    new = f"{lab.site.identities['gpu001:rail0']:#018x}"
    old = "0x0002c903ffff0001"
    # The cluster as it was with the card that has since been replaced.
    identities.write_text(identities.read_text().replace(new, old))
    for manager in ("sm1", "sm2"):
        lab.must(manager, ["sh", "-c", f"sed -i s/{new}/{old}/ /etc/opensm/partitions.conf"])
    refreshed = fabricops("import", "--identities", "--nodes", "gpu001", *site).json
    assert conforms(refreshed, "import-identities")["changes"] == [
        {"name": "gpu001:rail0", "before": old, "after": new}
    ]
    changes = fabricops("plan", *site).json["changes"]
    assert {change["subject"] for change in changes if "team-a" in change["setting"]} == {"sm1", "sm2"}
