"""The driver role on a booted host, with real apt, systemd, slurmd and reboots. The tests run in order."""

import pytest

from tests.support.cli import fabricops
from tests.support.doca import build_repository
from tests.support.host_site import INFINIBAND, intent
from tests.support.lab import running_lab
from tests.support.sites import write_tree
from tests.support.tools import require

pytestmark = [pytest.mark.slow, pytest.mark.lab]
HOST = "n1"
REST = "modules: {mlx5_core: {prof_sel: 2}}, open_files: 262144, ipoib: {mtu: 4092}"
SLURM = "rollout: {scheduler: slurm, controller: n1}"


def site_text(driver):
    return intent(INFINIBAND, f"gpudirect: peermem\ndriver: {{{driver}, {REST}}}\n", SLURM)


def doca(version, more=""):
    return f'stack: doca-ofed, version: "{version}", repository: "file:/srv/lab/doca"{more}'


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    require("gpg")
    site = write_tree(tmp_path_factory.mktemp("site"), {"intent/site.yml": site_text('stack: inbox, version: "44.0"')})
    with running_lab(site, "full") as lab:
        build_repository(lab.shared / "doca", {"3.2.0": "Recommends", "3.2.1": "Recommends", "3.3.0": "Depends"})
        yield lab


def run(lab, command, *more, driver=None):
    if driver:
        (lab.folder / "intent/site.yml").write_text(site_text(driver))
    return fabricops(command, "--site", lab.folder, "--format", "json", "--only", "driver", *more)


def apply(lab, driver=None):
    return run(lab, "apply", "--yes", "--allow", "disruptive", driver=driver)


def drift(lab):
    found = fabricops("drift", "--site", lab.folder, "--format", "json").json["findings"]
    return {(f["check"], f["item"]): f["observed"] for f in found if f["check"].startswith("driver.")}


def test_the_distributions_stack_with_all_that_goes_with_it(lab):
    lab.must(HOST, "echo 'MT4123 ConnectX6   Mellanox Technologies' > /sys/class/infiniband/mlx5_0/node_desc")
    found = drift(lab)
    assert found["driver.packages", "packages"] == "not set"
    assert found["driver.limits", "open files of slurmd"] == "131072"
    assert found["driver.modules", "module nvidia_peermem"] == "not loaded after reboot"
    assert found["driver.description", "node description"].startswith("MT4123")
    assert run(lab, "verify").status == 1
    boot = lab.state(HOST)["boot_id"]

    applied = apply(lab)
    assert applied.status == 0, applied.stdout + applied.stderr
    assert lab.state(HOST)["boot_id"] != boot
    assert drift(lab) == {}
    assert {"rdma-core", "libibverbs1", "infiniband-diags"} <= set(lab.must(HOST, "apt-mark showhold").split())
    assert lab.must(HOST, "cat /sys/module/mlx5_core/parameters/prof_sel /sys/class/net/ibp24s0f0/mtu") == "2\n4092\n"


@pytest.mark.parametrize(
    ("driver", "reason"),
    [
        (doca("3.2.1", ', kernels: ["4.18.*"]'), "is not among the driver's `kernels`"),
        (doca("3.3.0"), "would also change mlnx-fw-updater"),
        (doca("3.2.1", ', signing_key: "file:/usr/share/keyrings/debian-archive-keyring.gpg"'), "is not signed"),
    ],
    ids=["unsupported kernel", "firmware updater", "wrong key"],
)
def test_a_refused_stack_changes_nothing(lab, driver, reason):
    """auto-installer-flashes-firmware, auto-package-drift: the kernel and a dry run are checked first."""
    everything = (
        "cat /var/lib/dpkg/status /proc/sys/kernel/random/boot_id; ls /etc/apt/sources.list.d /etc/apt/keyrings"
    )
    before = lab.must(HOST, everything)
    refused = apply(lab, driver)
    assert refused.status == 1
    assert reason in refused.stdout + refused.stderr
    assert lab.must(HOST, everything) == before


def test_doca_starts_by_a_reboot_and_flashes_nothing(lab):
    """auto-driver-restart-under-job, auto-installer-flashes-firmware. The lab refuses to unload a module."""
    applied = apply(lab, doca("3.2.1"))
    assert applied.status == 0, applied.stdout + applied.stderr
    assert lab.state(HOST)["driver"]["vendor"] == "BUILD3.2.1"
    assert lab.run(HOST, "test -e /flashed || pgrep opensm || systemctl is-enabled opensm").status == 1
    assert "RUN_FW_UPDATER_ONBOOT=no" in lab.must(HOST, "cat /etc/infiniband/openib.conf")
    assert "build --force nvidia/570.124.06" in lab.must(HOST, "cat /var/log/dkms-calls")
    assert {"doca-ofed", "mlnx-ofed-kernel-dkms"} <= set(lab.must(HOST, "apt-mark showhold").split())


def test_a_new_kernel_gets_its_modules_before_it_boots(lab):
    lab.must(
        HOST, "touch /etc/default/grub /boot/vmlinuz-$(uname -r) /boot/vmlinuz-99.1; mkdir -p /lib/modules/99.1/build"
    )
    lab.write_file(HOST, "/usr/lib/modules/99.1/modules.dep", "kernel/drivers/net/mlx5_core.ko:\n")
    assert drift(lab) == {("driver.build", "mlx5_core"): "the kernel's after reboot"}
    boot = lab.state(HOST)["boot_id"]
    applied = run(lab, "apply", "--yes")
    assert (applied.status, lab.state(HOST)["boot_id"]) == (0, boot), applied.stdout + applied.stderr
    lab.must(HOST, "rm /boot/vmlinuz-99.1")


def test_an_earlier_version_takes_all_its_packages_along(lab):
    applied = apply(lab, doca("3.2.0"))
    assert applied.status == 0, applied.stdout + applied.stderr
    assert lab.state(HOST)["driver"]["vendor"] == "BUILD3.2.0"
    assert run(lab, "plan").json["changes"] == []
