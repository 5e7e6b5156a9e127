"""Intent, identities, a snapshot and the store of baselines, as version 1 wrote them, still open and mean the same."""

import shutil
from pathlib import Path

import pytest

from fabricops.history.store import LAST_GOOD, LATEST, SnapshotStore
from fabricops.intent.site import load_site
from tests.support.cli import fabricops

SITE = Path(__file__).with_name("samples") / "site-1"


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(SITE, tmp_path / "site")


def test_intent_and_identities():
    site = load_site(SITE)
    [fabric] = site.fabrics.values()
    assert (len(site.nodes), len(fabric.cables), fabric.partitions["team-a"].pkey) == (6, 18, 0x10)
    assert site.identities["gpu001:rail0"] == 0x0002C9030A000001


@pytest.mark.parametrize(("kind", "counts"), [("roce", (4, 5, 24)), ("irregular", (6, 5, 23))])
def test_other_intent(kind, counts):
    site = load_site(SITE.with_name(f"intent-{kind}-1"))
    assert (len(site.nodes), len(site.switches), sum(len(each.cables) for each in site.fabrics.values())) == counts


def failures(site, snapshot):
    where = ("--site", site, "--state-dir", site / "state", "--nodes", "gpu001", "--snapshot", snapshot)
    return fabricops("preflight", *where, "--format", "json").findings("fail")


def test_a_snapshot(site):
    assert failures(site, site / "snapshot.json.gz") == [("link.rate", "gpu001:rail1")]


def test_the_store_with_its_baseline(site):
    store = SnapshotStore(site / "state")
    assert store.load(LAST_GOOD).time < store.load(LATEST).time
    assert failures(site, LAST_GOOD) == []
    assert failures(site, LATEST) == [("link.flaps", "gpu001:rail0")]


def test_a_newer_intent_is_refused_by_name(site):
    path = site / "intent/nodes.yml"
    path.write_text(path.read_text().replace("version: 1", "version: 2\nlater: true", 1))
    result = fabricops("validate", "--site", site)
    assert result.status == 2
    assert "version 2" in result.stderr
