"""The opensm role where managers run already, and with the files and units of RHEL's and NVIDIA's packages.

The hosts are Debian's and the program is upstream OpenSM throughout: only those packages' layouts are tried.
"""

import pytest

from fabricops.deploy.ansible import run_role, run_tasks
from fabricops.infiniband.opensm.rendering import variables
from fabricops.lab.managers import ask, wait_for_master
from fabricops.model.failures import DevicesFailed
from fabricops.workflows.workspace import Workspace
from tests.support.cli import fabricops
from tests.support.lab import running_lab, wait_for

pytestmark = [pytest.mark.lab, pytest.mark.slow]

OPENSMD = """[Service]
ExecStart=/usr/sbin/opensm
[Install]
WantedBy=multi-user.target
"""


def processes(lab, host):
    return [line.split(None, 1) for line in lab.run(host, "ps -C opensm -o unit:60=,args=").stdout.splitlines()]


def differences(lab):
    plan = fabricops("plan", "--only", "subnet-manager", "--format", "json", "--site", lab.folder)
    assert plan.status == 0, plan.stdout
    return plan.json["changes"] + plan.json["withheld"]


@pytest.fixture(scope="module")
def lab():
    """Debian's own units run the master, and a unit with the name of NVIDIA's runs the standby, until `apply`."""
    with running_lab("infiniband", "full", boot=[]) as lab:
        for host, priority in (("sm1", 9), ("sm2", 8)):
            lab.write_file(host, "/etc/opensm/opensm.conf", f"# kept by hand\nsm_priority {priority}\n")
            lab.must(host, "DEBIAN_FRONTEND=noninteractive apt-get -qq install opensm")
        lab.must("sm1", "systemctl start opensm")
        lab.write_file("sm2", "/etc/systemd/system/opensmd.service", OPENSMD)
        lab.must("sm2", "systemctl disable --now opensm; systemctl stop 'opensm@*'; systemctl enable --now opensmd")
        wait_for_master(lab, "sm1:ib0")
        wait_for("the standby", lambda: "STANDBY" in ask(lab, "sm2:ib0", "sminfo", "-D", "0"))
        assert [unit[:7] for host in ("sm1", "sm2") for unit, _ in processes(lab, host)] == ["opensm@", "opensmd"]
        flags = ("--only", "subnet-manager", "--allow", "disruptive", "--assume-idle", "--yes")
        done = fabricops("apply", *flags, "--site", lab.folder)
        assert done.status == 0, done.stdout + done.stderr
        yield lab


def test_the_packages_own_services_are_replaced_for_good(lab):
    lab.reboot("sm2")
    for host in ("sm1", "sm2"):
        assert [unit for unit, _ in wait_for("OpenSM", lambda host=host: processes(lab, host))] == ["opensm.service"]
        assert lab.path(host, "/etc/opensm/opensm.conf").read_text().startswith("# kept by hand\n")
    assert differences(lab) == []


def test_another_build_than_the_declared_one_stops_the_role(lab):
    workspace, before = Workspace(lab.folder), lab.must("sm1", "pgrep -x opensm")
    with pytest.raises(DevicesFailed, match="which is not the nvidia build"):
        run_role(workspace.inventory, "opensm", {"sm1": {**variables(workspace.site)["sm1"], "opensm_build": "nvidia"}})
    assert lab.must("sm1", "pgrep -x opensm") == before


@pytest.mark.parametrize(("build", "folder"), [("nvidia", "/etc/opensm"), ("upstream", "/etc/rdma")])
def test_on_the_rhel_family_each_build_keeps_its_own_folder(lab, build, folder):
    workspace = Workspace(lab.folder)
    [instance] = variables(workspace.site)["sm2"]["opensm_instances"]
    lab.write_file("sm2", "/etc/redhat-release", "Red Hat Enterprise Linux release 9.4 (Plow)\n")
    lab.write_file("sm2", "/usr/lib/os-release", 'NAME="Red Hat Enterprise Linux"\nID="rhel"\nVERSION_ID="9.4"\n')
    if build == "upstream":
        lab.write_file("sm2", "/usr/libexec/opensm-launch", "")
    without_dnf = [
        {"ansible.builtin.setup": {"gather_subset": ["!all", "!min", "distribution", "python"]}},
        {"ansible.builtin.assert": {"that": "ansible_facts.os_family == 'RedHat'"}},
        {"ansible.builtin.import_role": {"name": "opensm", "tasks_from": "instance"}},
    ]
    given = {"opensm_build": build, "__opensm_instance": instance}
    run_tasks(workspace.inventory, without_dnf, {"sm2": given}, timeout_s=600)
    [(_, command)] = processes(lab, "sm2")
    assert command.endswith(f"--config {folder}/opensm.conf")
    assert f"partition_config_file {folder}/partitions.conf\n" in lab.path("sm2", f"{folder}/opensm.conf").read_text()
    assert differences(lab) == []
