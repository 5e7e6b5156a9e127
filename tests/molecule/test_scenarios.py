"""Each role's Molecule scenario: converge on lab hosts, change nothing the second time, and pass the suite."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from fabricops.lab import lifecycle
from tests.support.lab import require_level
from tests.support.tools import require

PROJECT = Path(__file__).parents[2]
SCENARIOS = sorted(path.parent.name for path in PROJECT.glob("molecule/*/molecule.yml"))
# A new test folder needs no `destroy` first, and the test takes the lab down itself.
ARGUMENTS = ("--base-config", ".config/molecule/config.yml", "test", "--destroy=never", "--scenario-name")


@pytest.mark.slow
@pytest.mark.lab
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(scenario, tmp_path):
    require_level("routed" if scenario == "addresses" else "full")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment |= {"MOLECULE_EPHEMERAL_DIRECTORY": str(tmp_path), "NO_COLOR": "1", "ANSIBLE_FORCE_COLOR": "0"}
    try:
        done = subprocess.run(
            [require("molecule"), *ARGUMENTS, scenario],
            cwd=PROJECT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    finally:
        if (tmp_path / "lab" / ".lab").exists():
            lifecycle.down(tmp_path / "lab")
    print(done.stdout)
    assert done.returncode == 0
    # Molecule also succeeds when a play matches no host, and when every test is skipped.
    assert re.search(r"^(?!localhost)\S+\s+: ok=\d+\s+changed=[1-9]", done.stdout, re.MULTILINE)
    assert re.search(r"=+ \d+ passed", done.stdout)
