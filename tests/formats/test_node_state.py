"""What the on-node checker keeps on its node. The frozen sample still opens, and means what it meant."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

from fabricops.model.errors import InputError
from fabricops.node_check.drains import report
from fabricops.node_check.state import EXCUSED, FLAGGED, NAMES, UNREPORTED, State
from fabricops.schedulers.slurm import SlurmNode
from tests.support.garbling import garbled_documents
from tests.support.schemas import conforms

SAMPLE = Path(__file__).with_name("samples") / "node-state-1"
DROPS = "/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed"
NOW = {"time": 1798200060.0, "boot_id": "5f1c0e52-7b0a-4c55-9a43-2d6f8e1b7c90"}
NEWER = '{"version": 2}'


@pytest.fixture
def state(tmp_path):
    return State(str(shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)))


@pytest.fixture
def slurm():
    node = SlurmNode("n1", frozenset(["IDLE", "DRAIN"]))._replace(reason="Prolog error")
    return Mock(nodes=lambda name: {name: node})


def test_the_sample_opens(state, slurm):
    for name in NAMES:
        conforms(json.loads((SAMPLE / f"{name}.json").read_text()), "node-state")
    assert state.read(FLAGGED) == state.read(EXCUSED) == ["link.state"]
    assert [state.baseline({**NOW, "time": NOW["time"] + later})["files"][DROPS] for later in (0, 3600)] == ["3", "4"]
    report(slurm, "n1", state)
    slurm.drain.assert_called_once_with(["n1"], "fabricops:rail0 DOWN (link.state)")


@pytest.mark.parametrize("name", NAMES)
def test_a_newer_version_is_refused_by_name_and_kept(state, slurm, tmp_path, name):
    (tmp_path / f"{name}.json").write_text(NEWER)
    before = sorted(path.read_text() for path in tmp_path.iterdir())
    with pytest.raises(InputError, match=f"/{name}.json has version 2"):
        report(slurm, "n1", state)
    assert slurm.mock_calls == []
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == before
    assert not (tmp_path / f"{UNREPORTED}.json").exists(), "systemd would start the report again and again"


@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_counts_as_absent(state, slurm, tmp_path, name):
    absent = 0
    for document in garbled_documents(json.loads((SAMPLE / f"{name}.json").read_text()), 60):
        if document.get("version") != 10**400:
            shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
            (tmp_path / f"{name}.json").write_text(json.dumps(document))
            absent += state.read(name) is None
            state.baseline(NOW)
            report(slurm, "n1", state)
    assert absent > 20
