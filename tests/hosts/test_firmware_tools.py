"""Debian's real mstflint: it takes the role's command lines, and its database has the settings that we name."""

import re
import sqlite3

import pytest

from fabricops.hosts.firmware import reads as reading
from fabricops.lab.machine.parts.firmware import SETTINGS
from fabricops.lab.roottree import root_tree
from tests.support.host_site import INFINIBAND, intent
from tests.support.lab import require_level, running_lab
from tests.support.role_code import load
from tests.support.sites import REPOSITORY, write_tree

pytestmark = [pytest.mark.slow, pytest.mark.lab]
COMMANDS = load("firmware", "library/nic_firmware.py").COMMANDS
NO_CARD = "0000:ee:00.0"
LINES = {line.format(pci=NO_CARD, image="/etc/hostname") for line in COMMANDS.values()}
LINES |= {" ".join(reading.query(tools, tools[0], NO_CARD)) for tools in (reading.FLINT, reading.MLXCONFIG)}
# What each says once its arguments are parsed.
PAST_THE_ARGUMENTS = re.compile(
    "Cannot open (Device|Image)|No valid image found|Failed to open the device|Failed to Identify Device"
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    site = write_tree(tmp_path_factory.mktemp("site"), {"intent/site.yml": intent(INFINIBAND)})
    with running_lab(site, "full") as lab:
        lab.must("n1", "apt-get install -y --no-install-recommends mstflint")
        yield lab


@pytest.mark.parametrize("line", sorted(LINES))
def test_the_real_program_parses_it(lab, line):
    line += " SRIOV_EN=True" if line.endswith(" set") else ""
    ours, wrong = (lab.run("n1", f"/usr/bin/{each} 2>&1") for each in (line, line.replace(" -", " --no-such -", 1)))
    assert PAST_THE_ARGUMENTS.search(ours.stdout), ours
    assert not PAST_THE_ARGUMENTS.search(wrong.stdout), wrong


def test_reset_level_3_does_not_reboot_the_host(lab):
    assert re.search(r"3: Driver restart and PCI reset\s+4: Warm Reboot", lab.must("n1", "/usr/bin/mstfwreset --help"))


def test_setting_names_and_values_are_those_of_mstflints_database():
    require_level("full")
    path = root_tree().unpacked / "usr/share/mstflint/mlxconfig_dbs/mlxconfig_host.db"
    with sqlite3.connect(f"file:{path}?mode=ro&immutable=1", uri=True) as database:
        query = "SELECT mlxconfig_name, type, textual_values, class FROM (SELECT * FROM params) "
        rows = database.execute(query + "JOIN (SELECT name AS tlv_name, class FROM tlvs) USING (tlv_name)").fetchall()
    known = {}
    for name, kind, values, of_class in rows:
        named = {word: int(number, 16) for word, number in re.findall(r"(\w+)=(0x\w+)", values or "")}
        for suffix in ("_P1", "_P2") if of_class == 1 else ("",):  # class 1 is per port
            known[f"{name}{suffix}"] = {"False": 0, "True": 1} if kind == "BOOL" else named
    assert {name: known.get(name) for name in SETTINGS} == {name: values for name, (_, values) in SETTINGS.items()}
    files = [*REPOSITORY.glob("inventory/*/intent/*.yml"), *REPOSITORY.glob("molecule/*/site/intent/*.yml")]
    sections = re.findall(r"settings: \{(.*)\}", "".join(path.read_text() for path in files))
    sources = "".join(path.read_text() for path in REPOSITORY.glob("fabricops/hosts/**/*.py"))
    named = {*re.findall(r"([A-Z]\w+):", " ".join(sections)), *re.findall(r"\b[A-Z_]+_P[12]\b", sources)}
    assert {"LINK_TYPE_P1", "NUM_OF_VFS"} <= named <= known.keys()
