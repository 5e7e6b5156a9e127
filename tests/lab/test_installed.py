"""The demo and the README's commands from an installed package, in a clean environment, with no checkout in reach."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.lab import require_level, running_lab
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


def install(way, folder):
    """Returns the folder of the environment's programs."""
    require_level("full")
    source, programs = folder / "source", folder / "environment" / "bin"
    commit_working_files(source)
    run(sys.executable, "-m", "venv", programs.parent, cwd=folder)
    package = f"git+{source.as_uri()}"
    if way == "wheel":
        run(programs / "pip", "wheel", "-q", "--no-deps", source, cwd=folder)
        (package,) = folder.glob("fabricops-*.whl")
    run(programs / "pip", "install", "-q", "-c", source / "constraints.txt", package, cwd=folder)
    shutil.rmtree(source)
    return programs


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return install("wheel", tmp_path_factory.mktemp("installed"))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_full_demo_runs(way, request, tmp_path):
    programs = request.getfixturevalue("wheel") if way == "wheel" else install(way, tmp_path)

    shown = run(programs / "fabricops", "demo", cwd=tmp_path)

    print(shown)
    assert "--level full" in shown
    assert "priority 14 state 3 SMINFO_MASTER" in shown
    assert "swap the cables in leaf01:1 and leaf02:1" in shown


@pytest.mark.slow
def test_the_readmes_commands_for_an_own_cluster_run_as_printed(wheel, tmp_path):
    [commands] = re.findall(r"```sh\n(fabricops import [^\n]* -i .*?)```", (REPOSITORY / "README.md").read_text(), re.S)
    with running_lab("infiniband", "full") as lab:
        consent = ("--yes", "--allow", "disruptive", "--assume-idle")
        run(wheel / "fabricops", "apply", "--site", lab.folder, *consent, cwd=tmp_path)
        listed = json.loads(run(wheel / "ansible-inventory", "-i", "hosts.yml", "--list", cwd=lab.folder))
        hosts = (
            " ".join([name, *(f"{key}={shlex.quote(str(value))}" for key, value in variables.items())])
            for name, variables in listed["_meta"]["hostvars"].items()
        )
        (tmp_path / "hosts.ini").write_text("\n".join(hosts) + "\n")
        # Unlike a line with `&&`, a subshell stops the script when any of its commands fails.
        script = re.sub(r"(?m)^([^#\n]*&&[^#\n]*)", r"(\1)", commands)
        shown = run("sh", "-ec", f"PATH={wheel}:$PATH\n{script}", cwd=tmp_path)

    print(shown)
    assert all(said in shown for said in ("fit: ", "NCCL_IB_HCA", "Plan: no changes", "nothing was changed"))
    assert (tmp_path / "my-site/drift.html").exists()
