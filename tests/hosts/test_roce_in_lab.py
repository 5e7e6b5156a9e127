"""The RoCE role on a booted host, with real systemd and reboots. The tests run in order and share the host."""

import pytest

from tests.support.cli import fabricops
from tests.support.host_site import intent
from tests.support.lab import running_lab, wait_for
from tests.support.sites import write_tree

pytestmark = [pytest.mark.slow, pytest.mark.lab]
HOST = "n1"
BY_HAND = """
for device in /sys/class/infiniband/*; do
    netdev=$(ls $device/device/net)
    dcb app add dev $netdev dscp-prio 26:3 48:6
    dcb pfc set dev $netdev prio-pfc all:off 3:on
    dcb ets set dev $netdev prio-tc all:0 3:1 6:2 tc-tsa all:strict 0:ets 1:ets tc-bw all:0 0:10 1:90
    echo 106 > /sys/kernel/config/rdma_cm/${device##*/}/ports/1/default_roce_tos
    ip link set $netdev mtu 9000
    sysctl -qw net.ipv4.conf.$netdev.arp_ignore=2 net.ipv4.conf.$netdev.arp_announce=2
done
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(write_tree(tmp_path_factory.mktemp("site"), {"intent/site.yml": intent()}), "full") as lab:
        yield lab


def run(lab, command, *more):
    only = () if command == "drift" else ("--only", "roce")
    return fabricops(command, "--site", lab.folder, "--nodes", HOST, "--format", "json", *only, *more)


def drift(lab):
    found = run(lab, "drift").json["findings"]
    return [(f["check"], f["subject"], f["observed"]) for f in found if f["check"].startswith("roce.")]


def pfc(lab, nic="rail0"):
    return [priority for priority, on in enumerate(lab.state(HOST)["ports"][nic]["qos"]["pfc"]) if on]


def test_qos_set_by_hand_is_drift_after_reboot_until_applied(lab):
    """auto-daemon-reload, auto-networkd-drops-rules: systemd is not reloaded, and policy rules stay."""
    lab.must(HOST, ["sh", "-ec", BY_HAND])
    lab.must(HOST, "ip rule add from 198.18.0.1 table 100")
    assert drift(lab) == [("roce.persistence", HOST, "the driver's defaults after reboot")]
    assert [change["impact"] for change in run(lab, "plan").json["changes"]] == ["none"]
    applied = run(lab, "apply", "--yes")
    assert applied.status == 0, applied
    assert "lookup 100" in lab.must(HOST, "ip rule")
    reloads = "journalctl --sync; journalctl --boot --output=cat | grep -c '^Reloading'; true"
    assert lab.must(HOST, f"{reloads}; systemctl daemon-reload; {reloads}").split() == ["0", "1"]

    lab.reboot(HOST)
    lab.run(HOST, "systemctl is-system-running --wait")
    assert drift(lab) == []
    assert run(lab, "plan").json["changes"] == []
    verified = run(lab, "verify")
    assert (verified.status, verified.json["counts"]["pass"] >= 7) == (0, True), verified


def test_a_card_that_is_reset_gets_its_settings_again(lab):
    lab.must(HOST, "apt-get install -y --no-install-recommends mstflint")
    lab.must(HOST, "mv /etc/udev/rules.d/90-fabricops-roce.rules /tmp")
    lab.must(HOST, "mstfwreset -d 18:00.0 -y reset")
    assert pfc(lab) == []
    lab.must(HOST, "mv /tmp/90-fabricops-roce.rules /etc/udev/rules.d")
    lab.must(HOST, "mstfwreset -d 18:00.0 -y reset")
    wait_for(
        "the unit",
        lambda: pfc(lab) == [3] and lab.run(HOST, "systemctl is-active fabricops-roce").stdout == "inactive\n",
    )
    assert drift(lab) == []


def test_pfc_is_not_changed_under_a_job_and_can_be_rolled_back(lab):
    lab.must(HOST, "dcb pfc set dev enp24s0f0np0 prio-pfc all:off 4:on; dcb app add dev enp24s0f0np0 dscp-prio 26:4")
    assert set(run(lab, "verify").findings("fail")) == {("roce.qos", f"{HOST}:rail0")}
    lab.must(HOST, ["systemd-run", "--unit=job", "sh", "-c", "exec sleep 600 </dev/infiniband/uverbs0"])
    refused = run(lab, "apply", "--yes", "--allow", "brief")
    assert (refused.status, pfc(lab)) == (1, [4])
    assert "would interrupt sleep" in refused.stdout + refused.stderr

    lab.must(HOST, "systemctl stop job")
    applied = run(lab, "apply", "--yes", "--allow", "brief")
    assert (applied.status, pfc(lab)) == (0, [3]), applied
    undone = fabricops("apply", "--site", lab.folder, "--rollback", "--yes", "--allow", "brief")
    assert (undone.status, pfc(lab)) == (0, [4]), undone
    assert lab.state(HOST)["ports"]["rail0"]["qos"]["apps"]["26"] == 4


def test_real_udev_starts_the_unit_for_a_card_and_not_for_a_virtual_function(lab):
    """`udevadm test` runs no program. It needs two files that the lab's sysfs does not have."""
    asked = []
    for folder, subsystem in (("infiniband/mlx5_0", "infiniband"), ("net/enp24s0f0np0", "net")):
        device = f"/sys/class/{folder}"
        lab.must(HOST, f"touch {device}/uevent; ln -s /sys/class/{subsystem} {device}/subsystem")
        for mark in ("touch", "rm"):
            test = f"SYSTEMD_DEVICE_VERIFY_SYSFS=0 udevadm test --action=add $(realpath {device}) 2>&1"
            said = lab.must(HOST, f"{mark} {device}/device/physfn; {test}")
            asked.append("run: '/bin/systemctl --no-block restart fabricops-roce.service'" in said)
    assert asked == [False, True, False, True]
