"""`diagnose --job` for a job that only the accounting remembers. tests/bench/test_under_slurm.py asks a real Slurm."""

import os

import pytest

from fabricops.model.errors import InputError
from fabricops.workflows.diagnose import diagnose
from fabricops.workflows.workspace import Workspace
from tests.support.job_logs import watchdog

FORGOTTEN = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1"
ROW = {"JobID": "77", "JobIDRaw": "77", "State": "FAILED", "Start": "1798000000", "End": "1798000600"}
ROW |= {"NodeList": "gpu[1-2]", "User": "root", "JobName": "train", "SubmitLine": "sbatch job.sh"}


@pytest.fixture
def accounted(tmp_path, monkeypatch):
    """Stand-ins for scontrol and sacct, which knows the columns that it is given."""

    def summary(**columns):
        row = ROW | {"WorkDir": str(tmp_path)} | columns
        order = ["JobID", "JobIDRaw", "State", "Start", "End", "NodeList", "User", "JobName", "WorkDir", "SubmitLine"]
        line = "\x1f".join(row[name] for name in (*order, "StdOut", "StdErr") if name in row)
        sacct = f"case $1 in --helpformat) echo {' '.join(row)};; *) echo '{line}';; esac"
        for name, script in {"scontrol": FORGOTTEN, "sacct": sacct}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        return diagnose(Workspace(), [], "77").extra["summary"]

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return summary


@pytest.mark.parametrize(
    ("columns", "name"),
    [
        ({}, "slurm-77.out"),
        ({"JobID": "70_3"}, "slurm-70_3.out"),
        ({"SubmitLine": "sbatch --output=%x-%j.log job.sh"}, "train-77.log"),
        ({"StdOut": "%u.%5j.%N", "StdErr": "", "State": "CANCELLED by 0"}, "root.00077.gpu1"),
    ],
)
def test_the_log_is_found(accounted, tmp_path, columns, name):
    (tmp_path / name).write_text(watchdog(1))
    found = accounted(**columns)
    assert found["cause"] == "timeout-only"
    assert [found["job"][key] for key in ("nodes", "end", "logs")] == ["gpu[1-2]", 1798000600, [str(tmp_path / name)]]


def test_slurms_own_word_counts_where_the_log_is_silent(accounted, tmp_path):
    (tmp_path / "slurm-77.out").touch()
    assert accounted(State="OUT_OF_MEMORY")["kind"] == "not-network"


def test_a_log_that_is_gone_is_named(accounted):
    with pytest.raises(InputError, match=r"slurm-77\.out, the log of job 77, cannot be read"):
        accounted()
