"""Roles under plain Ansible, where `-e name=false` is text and a host may have no variables at all."""

import pytest

from fabricops.deploy.ansible import run_role
from fabricops.deploy.hosts import BOOT_ID
from fabricops.hosts.rendering import variables
from fabricops.model.failures import DevicesFailed
from fabricops.workflows.workspace import Workspace
from tests.support.host_site import intent
from tests.support.lab import running_lab
from tests.support.sites import write_tree

pytestmark = [pytest.mark.slow, pytest.mark.lab]
HOST = "n1"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(write_tree(tmp_path_factory.mktemp("site"), {"intent/site.yml": intent()}), "full") as lab:
        yield lab


def run(lab, role, **given):
    return run_role(Workspace(lab.folder).inventory, role, {HOST: given})[HOST]


def test_firmware_installs_nothing_without_cards_and_reboots_only_when_asked(lab):
    run(lab, "firmware")
    assert "install ok installed" not in lab.run(HOST, "dpkg --status mstflint").stdout

    boot_id = lab.must(HOST, f"cat {BOOT_ID}")
    cards = [{"pci": "0000:18:00.0", "settings": {"NUM_OF_VFS": 3}}]
    assert run(lab, "firmware", firmware_cards=cards, firmware_reboot="false")["firmware_reboot_required"]
    assert lab.must(HOST, f"cat {BOOT_ID}") == boot_id


def test_roce_spares_jobs_and_keeps_its_service_unless_asked(lab):
    nics = variables(lab.site)[HOST]["roce_nics"]
    lab.must(HOST, ["systemd-run", "--unit=job", "sh", "-c", "exec sleep 600 </dev/infiniband/uverbs0"])
    with pytest.raises(DevicesFailed, match="would interrupt sleep"):
        run(lab, "roce", roce_nics=nics, roce_interrupt="false")
    run(lab, "roce", roce_nics=nics, roce_interrupt="true")
    run(lab, "roce", roce_prune="false")
    lab.must(HOST, "test -e /etc/fabricops/roce.json")
