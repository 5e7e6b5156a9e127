"""The format of `--output`, when only its name tells."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.cli import fabricops
from tests.support.sites import REPOSITORY

SITE = ("--site", REPOSITORY / "inventory/infiniband")


@pytest.mark.parametrize(
    ("words", "name", "mark"),
    [
        ("topology show", "design.json", "{"),
        ("topology show", "DESIGN.JSON", "{"),
        ("topology show", "design.txt", "compute"),
        ("topology show --format text", "design.json", "compute"),
        ("topology show --format json", "design.html", "{"),
        ("topology export", "design.svg", "<svg"),
        ("topology export", "topology.conf", "(#.*\n)*SwitchName="),
        ("topology export --format svg", "design.conf", "<svg"),
        ("drift --nodes gpu001 --root {empty}", "drift.xml", r"<\?xml"),
    ],
)
def test_the_name_gives_the_format_unless_the_flag_does(tmp_path, words, name, mark):
    state = ("--state-dir", tmp_path / "state") * words.startswith("drift")
    result = fabricops(*words.format(empty=tmp_path).split(), *SITE, *state, "--output", tmp_path / name)
    assert result.stdout == ""
    assert re.match(mark, (tmp_path / name).read_text())


@pytest.mark.parametrize(("words", "name"), [("topology show", "design.html"), ("topology export", "cables.json")])
def test_a_name_that_promises_what_the_command_cannot_write_is_refused(tmp_path, words, name):
    result = fabricops(*words.split(), *SITE, "--output", tmp_path / name)
    assert (result.status, "give --format" in result.stderr) == (2, True)
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize(("stdout", "status"), [("closed", 3), ("a pipe without a reader", 3), ("full", 2)])
def test_the_report_is_written_whatever_becomes_of_standard_output(tmp_path, stdout, status):
    words = ["drift", "--nodes", "gpu001", "--root", tmp_path, *SITE, "--report", tmp_path / "report.json"]
    reader, writer = os.pipe()
    os.close(reader)
    redirection = {"closed": ">&-", "full": ">/dev/full"}.get(stdout, "")
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-m", "fabricops", *words]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, timeout=300)
    os.close(writer)
    assert (tmp_path / "report.json").exists()
    assert done.returncode == status, done.stderr
    assert ("No space left" in done.stderr) == (stdout == "full")
