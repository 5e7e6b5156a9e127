"""The full demo from an installed package, in a clean environment, with no checkout in reach."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.lab import require_level
from tests.support.sites import REPOSITORY
from tests.support.tools import require

pytestmark = [pytest.mark.lab, pytest.mark.timeout(2400)]


def run(*command, cwd):
    env = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "VIRTUAL_ENV", "ANSIBLE"))}
    done = subprocess.run(command, cwd=cwd, env=env | {"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def commit_working_files(folder):
    git = require("git")
    for name in run(git, "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY).split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    run(git, "init", "-q", cwd=folder)
    run(git, "add", "-A", cwd=folder)
    run(git, "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "test", cwd=folder)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_full_demo_runs(way, tmp_path):
    require_level("full")
    source, programs = tmp_path / "source", tmp_path / "environment" / "bin"
    commit_working_files(source)
    run(sys.executable, "-m", "venv", programs.parent, cwd=tmp_path)
    package = f"git+{source.as_uri()}"
    if way == "wheel":
        run(programs / "pip", "wheel", "-q", "--no-deps", source, cwd=tmp_path)
        (package,) = tmp_path.glob("fabricops-*.whl")
    run(programs / "pip", "install", "-q", "-c", source / "constraints.txt", package, cwd=tmp_path)
    shutil.rmtree(source)

    shown = run(programs / "fabricops", "demo", cwd=tmp_path)

    print(shown)
    assert "--level full" in shown
    assert "priority 14 state 3 SMINFO_MASTER" in shown
    assert "swap the cables in leaf01:1 and leaf02:1" in shown
