"""A NIC swap and a firmware burn can be rehearsed."""

import subprocess

import pytest
import yaml

from fabricops.lab import injection
from fabricops.lab.firmware import burns
from tests.support.cli import fabricops
from tests.support.lab import faulted
from tests.support.sites import REPOSITORY


def test_a_swapped_roce_card_has_another_mac_until_it_is_healed(mixed_lab):
    before = mixed_lab.state("roce1")
    with faulted(mixed_lab, "hca-swapped", "roce1:rail0"):
        ports = mixed_lab.state("roce1")["ports"]
    assert [name for name, port in ports.items() if port["mac"] != before["ports"][name]["mac"]] == ["rail0"]
    assert mixed_lab.state("roce1") == before


def test_an_image_is_printed_as_intent_names_it_and_a_card_takes_it(start_lab):
    lab = start_lab("infiniband")
    printed = fabricops("lab", "image", "MT_0000000223", "20.41.1000", "--site", lab.folder).stdout
    image = lab.folder / yaml.safe_load(printed)["MT_0000000223"]["image"]
    lab.must("gpu001", ["mstflint", "-d", "18:00.0", "-i", str(image), "-y", "burn"])
    assert burns(lab, "gpu001")["0000:18:00"] == ["20.41.1000"]
    assert fabricops("lab", "image", "20.41.1000", "MT_0000000223", "--site", lab.folder).status == 2


@pytest.mark.lab
@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_manuals_rehearsal_ends_with_a_fit_node(start_lab):
    section = (REPOSITORY / "docs/lab.md").read_text().partition("### Rehearsing a firmware burn")[2]
    commands = section.partition("```sh\n")[2].partition("```")[0]
    lab = start_lab("infiniband", "full")
    assert fabricops("apply", "--site", lab.folder, "--yes", "--allow", "disruptive", "--assume-idle").status == 0
    first_card = lab.state("gpu002")["ports"]["rail0"]["guid"]
    done = subprocess.run(["sh", "-c", commands], cwd=lab.folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert burns(lab, "gpu002") == {"0000:18:00": ["20.39.1002"], "0000:9a:00": []}
    assert f"{first_card:x}" not in lab.must("sm1", "ibnetdiscover")
    injection.heal(lab)
    assert f"{first_card:x}" in lab.must("sm1", "ibnetdiscover")
