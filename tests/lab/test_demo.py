"""The demo where it cannot have the full level."""

import os
import subprocess
import sys

import pytest

from tests.support.lab import require_level

pytestmark = pytest.mark.slow

NOT_ROOT = ["unshare", "--user"]
NO_NAMESPACES = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]


def run(wrapper, tmp_path, *arguments):
    command = [*wrapper, sys.executable, "-m", "fabricops", *arguments]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=850)


@pytest.mark.slow
def test_without_root_it_says_what_it_left_out_and_succeeds(tmp_path):
    done = run(NOT_ROOT if os.geteuid() == 0 else [], tmp_path, "demo")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("Light level only, without OpenSM, Ansible roles and Slurm: it needs root\n")
    assert "$ fabricops lab fault rail-port-down gpu002:rail0" in done.stdout
    assert list(tmp_path.iterdir()) == []


@pytest.mark.lab
def test_without_namespaces_the_level_is_light_unless_full_is_demanded(tmp_path):
    require_level("full")
    up = run(NO_NAMESPACES, tmp_path, "lab", "up", "--output", "lab")
    assert up.returncode == 0, up.stderr
    assert "Slurm: it needs namespaces, which are not allowed here\n" in up.stderr
    assert run(NO_NAMESPACES, tmp_path, "lab", "down", "--site", "lab").returncode == 0
    demanded = run(NO_NAMESPACES, tmp_path, "demo", "--level", "full")
    assert demanded.returncode != 0
    assert "cannot run the lab's full level: it needs namespaces" in demanded.stdout
    assert list(tmp_path.iterdir()) == []
