"""Drift and plan of the driver and of RoCE ports, from the real probe on a host that is a folder."""

import re
from types import SimpleNamespace

import pytest

from fabricops.deploy.areas import driver as driver_area
from fabricops.deploy.areas import roce as roce_area
from fabricops.deploy.storage import expect_mounts, note_mounts
from fabricops.engine.plan import plan
from fabricops.hosts.driver import reads as driver_files
from fabricops.hosts.roce import reads as roce_files
from fabricops.hosts.roce.settings import roce_variables
from fabricops.hosts.vendors.port import IPV4
from fabricops.intent.site import load_site
from fabricops.model.facts import Facts
from fabricops.model.failures import DevicesFailed
from fabricops.model.snapshot import Snapshot
from tests.support.host_site import INFINIBAND, ROCE, intent
from tests.support.hosts import read_host, read_lab_host, scope_of, verdicts
from tests.support.role_code import ROLES, set_roce_ports
from tests.support.sites import write_tree

DOCA = 'driver: {stack: doca-ofed, version: "3.2.0", repository: "file:/mirror"}\n'
INBOX = "driver: {stack: inbox, modules: {mlx5_core: {prof_sel: 2}}, ipoib: {mtu: 4092}}\n"
NETDEV = "enp24s0f0np0"


class Host:
    """A lab is built from one intent, and may then be judged by another."""

    def __init__(self, lab):
        self.lab, self.site = lab, lab.site

    def intend(self, *arguments):
        self.site = load_site(write_tree(self.lab.folder, {"intent/site.yml": intent(*arguments)}))

    def facts(self):
        machine = self.lab.machine("n1")
        record = read_host(self.site, "n1", machine.root, machine.tools)
        return Facts(self.site, scope_of(self.site, ["n1"]), Snapshot(0, {"n1": record}))

    def drift(self, status="fail"):
        found = verdicts(self.site, self.facts().snapshot.devices)
        own = (f for f in found if f.check.startswith(("roce.", "driver.")) and f.status == status)
        return {(str(f.subject), f.item): f.observed or f.evidence for f in own}

    def batch(self, area, prune=False):
        facts = self.facts()
        made = plan(facts, only=[area], prune=prune)
        return SimpleNamespace(site=self.site, facts=facts, changes_of=lambda _: made.changes, plan=made)

    def impacts(self, area):
        return {change.setting: str(change.impact) for change in self.batch(area).plan.changes}


@pytest.fixture
def build(start_lab, tmp_path):
    return lambda *arguments: Host(start_lab(write_tree(tmp_path / "site", {"intent/site.yml": intent(*arguments)})))


@pytest.mark.parametrize("node_type", ["", DOCA], ids=["dcb", "mlnx_qos"])
def test_a_port_in_factory_state_is_mended_by_the_roles_commands(build, node_type):
    host = build(ROCE, node_type)
    assert (host.drift(), host.drift("unknown")) == ({}, {})
    with host.lab.edit("n1") as state:
        state["ports"]["rail0"]["qos_at_boot"] = {"arp_ignore": 2, "arp_announce": 2, "tos": 106}
    host.lab.reboot("n1")
    assert host.drift() == {
        ("n1:rail0", "trust"): "pcp (dscp after reboot)",
        ("n1:rail0", "PFC"): "off (on for priority 3 after reboot)",
        ("n1:rail0", "ETS"): "priority 3 vendor, priority 6 vendor (priority 3 90%, priority 6 strict after reboot)",
    }
    forward, back = roce_area._variables(host.batch("roce"), "n1")
    assert (list(forward["roce_now"]), list(forward["roce_nics"])) == (["rail0"], ["rail0", "rail1"])
    before = host.lab.state("n1")["ports"]["rail0"]["qos"]
    assert set_roce_ports(host.lab, "n1", forward) == 0
    assert host.drift() == {}
    assert set_roce_ports(host.lab, "n1", back) == 0
    assert host.lab.state("n1")["ports"]["rail0"]["qos"] == before


def test_what_only_the_vendors_driver_shows(build):
    host = build(ROCE, DOCA)
    with host.lab.edit("n1") as state:
        state["ports"]["rail1"]["qos"].update(dcbx="fw", dcqcn=[0] * 8)
    assert {item for _, item in host.drift()} == {"DCBX", "DCQCN"}
    host.intend(ROCE.replace("lossless", "pfc-only, managed: false"), DOCA)
    assert host.drift() == {}
    host.intend(ROCE.replace("lossless", "lossy, managed: false"), DOCA)
    assert {item for _, item in host.drift()} == {"PFC", "DCQCN"}
    assert host.impacts("roce") == {}


def test_arp_flux_is_one_finding_and_no_fault_on_unmanaged_rails_with_subnets_of_their_own(build):
    host = build()
    for path in host.lab.path("n1", IPV4).glob("*/arp_*"):
        path.write_text("0\n")
    assert (len(host.drift()), len(host.batch("roce").plan.changes)) == (1, 4)
    host.intend(ROCE.replace("lossless", "lossless, managed: false"))
    assert host.drift() == {}


def test_what_would_end_a_job_needs_a_drain(build):
    host = build()
    host.intend(ROCE.replace("priority: 3", "priority: 4").replace("9000", "9100"))
    assert host.impacts("roce") == dict.fromkeys(("DSCP map", "PFC", "ETS", "MTU"), "brief")
    raised = next(change for change in host.batch("roce").plan.changes if change.setting == "MTU")
    assert roce_area.RoceArea().reverse(raised).impact == "disruptive"
    host.intend(ROCE.replace("lossless", "lossy").replace("9000", "4200"), "", "rollout: {scheduler: slurm}")
    assert host.impacts("roce") == {"PFC": "disruptive", "MTU": "disruptive"}


@pytest.mark.parametrize("path", [roce_files.SETTINGS_FILE, roce_files.UNIT_ENABLED, roce_files.DEVICE_RULE])
def test_settings_that_nothing_reapplies_are_one_finding(build, path):
    host = build()
    host.lab.write_file("n1", path, None)
    assert host.drift() == {("n1", "RoCE settings"): "the driver's defaults after reboot"}
    assert roce_area._variables(host.batch("roce"), "n1")[0]["roce_now"] == {}
    host.intend(ROCE.replace("lossless", "lossless, managed: false"))
    assert host.drift() == {}


def test_a_stored_value_that_differs_and_a_nic_that_left_intent(build):
    host = build()
    stored = host.lab.path("n1", roce_files.SETTINGS_FILE)
    stored.write_text(stored.read_text().replace("9000", "4200", 1).replace('"nics": {', '"nics": {"gone": {}, '))
    assert host.drift() == {("n1:rail0", "MTU"): "4200 after reboot", ("n1:gone", "RoCE settings"): "set at every boot"}
    kept, pruned = (roce_area._variables(host.batch("roce", prune), "n1")[0]["roce_nics"] for prune in (False, True))
    assert (list(kept), list(pruned), pruned["rail0"]["mtu"]) == (["gone", "rail0", "rail1"], ["rail0", "rail1"], 9000)


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("echo 'Attribute read: Operation not supported' >&2; exit 1", "unknown", "does not show the QoS"),
        ("echo 'Segmentation fault' >&2; exit 139", "unknown", "exited with 139"),
        (None, "unknown", "neither mlnx_qos nor dcb"),
    ],
)
def test_a_tool_that_cannot_tell_is_no_pass_and_no_failure(build, script, status, words):
    host = build()
    tool = host.lab.machine("n1").tools / "dcb"
    tool.write_text(f"#!/bin/sh\n{script}\n") if script else tool.unlink()
    assert host.drift() == {}
    assert any(words in said for said in host.drift(status).values())
    assert not {"trust", "PFC", "ETS"} & {item for _, item in host.drift("pass")}


@pytest.mark.parametrize(("batch", "processes"), [(":", 1), ("exit 1", 7), ("echo pfc-cap 8; exit", 7)])
def test_dcb_runs_once_and_leaves_the_same_evidence_as_when_it_cannot(build, tmp_path, batch, processes):
    host = build()
    tool, calls = host.lab.machine("n1").tools / "dcb", tmp_path / "calls"
    script, recorded = tool.read_text(), []
    for first in ("exit 1", batch):
        calls.write_text("")
        tool.write_text(script.replace("\n", f'\necho >> {calls}; [ "$2" != -b ] || {{ {first}; }}\n', 1))
        commands = read_lab_host(host.lab, "n1")["commands"]
        recorded.append({command: said for command, said in commands.items() if command.startswith("dcb")})
    assert (len(calls.read_text()), len(recorded[0]), recorded[0]) == (processes, 6, recorded[1])


@pytest.mark.parametrize(("priority", "cnp"), [(0, 1), (6, 7), (5, 1), (1, 6)])
def test_data_and_notifications_each_get_a_class_of_their_own(tmp_path, priority, cnp):
    fabric = ROCE.replace("priority: 3", f"priority: {priority}, cnp: {{dscp: 48, priority: {cnp}}}")
    site = load_site(write_tree(tmp_path, {"intent/site.yml": intent(fabric)}))
    classes, algorithms, shares = roce_variables(site, site.node_types["gpu"])["roce_nics"]["rail0"]["ets"].values()
    assert [classes.count(classes[each]) for each in (priority, cnp)] == [1, 1]
    assert (shares[classes[priority]], algorithms[classes[cnp]], sum(shares)) == (90, "strict", 100)


def test_a_modules_option_waits_for_a_drain_and_a_reboot(build):
    """auto-driver-restart-under-job"""
    host = build(INFINIBAND, INBOX)
    assert (host.drift(), host.drift("unknown")) == ({}, {})
    host.lab.write_file("n1", "/etc/modprobe.d/zzz-site.conf", "options mlx5-core prof_sel=1\noptions x key=secret\n")
    assert host.drift() == {("n1", "option mlx5_core.prof_sel"): "1 after reboot"}
    assert "secret" not in str(read_lab_host(host.lab, "n1"))
    host.intend(INFINIBAND, INBOX.replace("prof_sel: 2", "prof_sel: 3"))
    batch = host.batch("driver")
    [change] = batch.plan.changes
    assert (change.impact, driver_area._needs_boot(batch, change)) == ("disruptive", True)
    assert driver_area._variables(batch, "n1")["driver_parts"] == ["modules"]


def test_an_undeclared_module_stays_until_it_is_pruned(build):
    host = build(INFINIBAND, INBOX)
    host.intend(INFINIBAND, INBOX.replace("mlx5_core: {prof_sel: 2}", "ib_umad: {}, absent: {}"))
    assert "has no module absent" in host.batch("driver").plan.withheld[0].reason
    kept, pruned = (driver_area._variables(host.batch("driver", prune), "n1")["driver_modules"] for prune in (0, 1))
    assert kept == {"mlx5_core": {"prof_sel": "2"}, "ib_ipoib": {}, "ib_umad": {}}
    assert pruned == {"ib_ipoib": {}, "ib_umad": {}}


def test_a_kernel_that_would_lose_the_driver(build):
    """auto-package-drift"""
    host = build(INFINIBAND, DOCA)
    files = {
        "/boot/vmlinuz-6.1.0-28-amd64": "",
        "/boot/vmlinuz-6.1.0-101-amd64": "",
        driver_files.GRUB: "GRUB_DEFAULT=0",
    }
    write_tree(
        host.lab.machine("n1").root, {**files, "/lib/modules/6.1.0-101-amd64/modules.dep": "kernel/mlx5_core.ko:"}
    )
    assert host.drift() == {("n1", "mlx5_core"): "the kernel's after reboot"}
    host.intend(INFINIBAND, DOCA.replace("}", ', kernels: ["6.1.0-28-*"]}'))
    assert host.drift()["n1", None] == "6.1.0-101-amd64 after reboot"
    assert host.impacts("driver") == {}
    host.lab.write_file("n1", driver_files.GRUB, 'GRUB_DEFAULT="1>2"')
    assert host.drift() == {}


def test_packages_that_are_not_held_or_belong_to_another_stack(build):
    host = build(INFINIBAND, DOCA)
    status = host.lab.path("n1", driver_files.DPKG_STATUS)
    status.write_text(status.read_text().replace("hold", "install"))
    host.lab.write_file("n1", driver_files.VENDOR_SETTINGS, "RUN_FW_UPDATER_ONBOOT=yes\n")
    assert host.impacts("driver") == {"hold": "none", "firmware updater at boot": "none"}
    host.intend(INFINIBAND, "driver: {stack: inbox}\n")
    assert ["ofed_uninstall.sh" in held.reason for held in host.batch("driver").plan.withheld] == [True, True]


def test_a_host_that_returns_without_its_storage_fails_the_batch(build):
    """auto-storage-modules-unloaded"""
    host, notes = build(INFINIBAND, INBOX), {}
    host.lab.write_file("n1", "/proc/self/mounts", "10.0.0.1@o2ib:/fs /scratch lustre rw 0 0\n")
    batch = SimpleNamespace(devices=["n1"], facts=host.facts(), note=notes.__setitem__, recall=notes.get)
    note_mounts(batch)
    expect_mounts(batch, host.facts())
    host.lab.write_file("n1", "/proc/self/mounts", "/dev/sda1 / ext4 rw 0 0\n")
    with pytest.raises(DevicesFailed, match="/scratch is not mounted any more"):
        expect_mounts(batch, host.facts())


@pytest.mark.parametrize("role", ["driver", "firmware", "roce"])
def test_a_role_restarts_no_service_and_unloads_no_module(role):
    """auto-fabric-manager-restart, auto-networkd-drops-rules, auto-daemon-reload"""
    files = [path for path in (ROLES / role).rglob("*") if path.suffix in (".yml", ".py")]
    code = re.sub(r"(?m)#.*$|^ *(- name|description):.*$", "", "".join(path.read_text() for path in files))
    restarts = r'notify:|builtin\.(service|systemd)|daemon.reload|"(re)?start"|netplan|nmcli|networkctl'
    assert not re.search(rf'{restarts}|rmmod|"(-r|--remove)"', code)


def failures(host):
    found = verdicts(host.site, host.facts().snapshot.devices)
    return {(each.check, each.item): each.fix for each in found if each.status == "fail"}


def test_what_a_module_brings_and_the_module_itself_are_one_finding(build):
    gpus = "gpudirect: peermem\nibgda: true\n"
    host = build(INFINIBAND, gpus + INBOX)
    host.intend(INFINIBAND, gpus + INBOX.replace("prof_sel: 2", "prof_sel: 3"))
    with host.lab.edit("n1") as state:
        state["gpu_driver"].update(peermem=False, ibgda=False)
    assert failures(host) == {
        ("gpu.direct", None): "run `fabricops apply --only driver`",
        ("gpu.ibgda", None): "run `fabricops apply --only driver --allow disruptive`",
        ("driver.modules", "option mlx5_core.prof_sel"): "run `fabricops apply --only driver --allow disruptive`",
    }
    assert "module nvidia_peermem" in host.impacts("driver")


def test_ipoib_without_its_module_is_one_finding(build):
    host = build(INFINIBAND, "driver: {stack: inbox}\n")
    host.intend(INFINIBAND, "driver: {stack: inbox, ipoib: {mtu: 4092}}\n")
    assert list(failures(host)) == [("driver.modules", "module ib_ipoib")]


def test_any_option_of_the_gpu_driver_is_judged_as_it_runs(build):
    host = build(INFINIBAND, "gpus: 2\ndriver: {stack: inbox, modules: {nvidia: {NVreg_ModifyDeviceFiles: 0}}}\n")
    assert host.drift() == {("n1", "option nvidia.NVreg_ModifyDeviceFiles"): "1 (0 after reboot)"}


def test_another_vendors_statistics_leave_nothing_unknown(build):
    host = build()
    ice = "NIC statistics:\n     tx_priority_0_xon.nic: 0\n     tx_priority_0_xoff.nic: 0"
    (host.lab.machine("n1").tools / "ethtool").write_text(f"#!/bin/sh\necho '{ice}'\n")
    assert host.drift("unknown") == {}
    assert host.drift("skipped")["n1:rail0", None] == "this device has no such counters"


@pytest.mark.parametrize(("share", "commands"), [(", bandwidth_percent: 90", 6), ("", 4)])
def test_a_preflight_asks_dcb_only_for_what_it_judges(build, share, commands):
    host = build(ROCE.replace(", bandwidth_percent: 90", share))
    record = read_lab_host(host.lab, "n1", purpose="preflight")
    assert sum(command.startswith("dcb") for command in record["commands"]) == commands
    assert {each.status for each in verdicts(host.site, {"n1": record}, purpose="preflight")} == {"pass", "skipped"}
