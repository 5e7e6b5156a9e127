"""An imported fabric, built in the lab and routed by real OpenSM."""

import pytest

from tests.support.cli import fabricops
from tests.support.lab import running_lab

pytestmark = [pytest.mark.slow, pytest.mark.lab]


def test_a_real_capture_replays_under_opensm(corpus, tmp_path):
    capture = corpus / "infiniband/ibnetdiscover/ports-qdr-plafrim.txt"
    assert fabricops("import", "--from", capture, "--site", tmp_path).status == 0
    with running_lab(tmp_path, "full", boot=["dancharia"]) as lab:
        result = fabricops("topology", "routes", "--site", lab.folder, "--timeout", 300, "--format", "json")
        assert (result.json["summary"]["pairs"], result.json["summary"]["unreachable_pairs"]) == (125 * 124, 0)
