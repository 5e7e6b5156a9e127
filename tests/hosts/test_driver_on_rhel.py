"""The driver role for the RHEL family, with Debian's build of dnf and rpm, in a folder that stands for a host."""

import os
import re
import subprocess
from types import SimpleNamespace

import pytest

from fabricops.hosts.driver.parse import parse_rpm_query
from fabricops.hosts.driver.reads import VERSION_LOCKS, rpm_query
from tests.support.role_code import ROLES, Module, load
from tests.support.sites import write_tree
from tests.support.tools import require, unavailable

stack = load("driver", "library/rdma_stack.py")
KERNEL = "5.14.0-427.el9.x86_64"
ROCKY = {"ID": "rocky", "ID_LIKE": "rhel centos fedora", "VERSION_ID": "9.4"}
SPEC = "Name: {}\nVersion: {}\nRelease: 1.el9\nSummary: x\nLicense: x\nBuildArch: noarch\n{}\n%description\n%files\n"


@pytest.mark.parametrize(
    ("release", "version", "machine", "folder"),
    [
        (ROCKY, "3.2.0", "x86_64", "rhel9/x86_64"),
        (ROCKY, "2.9.2", "x86_64", "rhel9.4/x86_64"),
        ({"ID": "rhel", "ID_LIKE": "fedora", "VERSION_ID": "8.10"}, "3.10.0", "x86_64", "rhel8/x86_64"),
        ({"ID": "ubuntu", "ID_LIKE": "debian", "VERSION_ID": "24.04"}, "3.2.1", "aarch64", "ubuntu24.04/arm64-sbsa"),
        ({"ID": "debian", "VERSION_ID": "12.5"}, "3.2.2", "x86_64", "debian12/x86_64"),
    ],
)
def test_the_repositorys_folder(release, version, machine, folder):
    assert stack.repository_folder(release, version, machine) == folder


def test_the_rendered_repository():
    assert stack.Dnf(None).repository_files("https://mirror.example.org/doca/3.2.0/rhel9/x86_64/", b"key") == {
        "/etc/pki/rpm-gpg/RPM-GPG-KEY-fabricops-doca": b"key",
        "/etc/yum.repos.d/fabricops-doca.repo": "# Managed by fabricops.\n[fabricops-doca]\nname=NVIDIA DOCA\n"
        "baseurl=https://mirror.example.org/doca/3.2.0/rhel9/x86_64/\nenabled=1\nexcludepkgs=mlnx-fw-updater*\n"
        "skip_if_unavailable=0\ngpgcheck=1\ngpgkey=file:///etc/pki/rpm-gpg/RPM-GPG-KEY-fabricops-doca\n",
    }


@pytest.mark.parametrize(
    ("manager", "current"), [(stack.Apt, "doca_keyring.gpg"), (stack.Dnf, "RPM-GPG-KEY-doca"), (stack.Apt, None)]
)
def test_docas_current_key_goes_before_the_retired_ones(tmp_path, manager, current):
    files = {f"{folder}GPG-KEY-Mellanox.pub": "retired" for folder in ("", "3.2.1/os/x86_64/")}
    write_tree(tmp_path, files | ({f"3.2.1/os/x86_64/{current}": "current"} if current else {}))
    wanted = {"repository": f"file://{tmp_path}", "version": "3.2.1", "folder": "os/x86_64", "signing_key": ""}
    own = SimpleNamespace(wanted=wanted, manager=manager, host=stack.Host(None, str(tmp_path)))
    assert stack.Stack._repository(own)[1] == (b"current" if current else b"retired")


def test_no_role_needs_a_module_that_rhel_8_cannot_run():
    """Each of these moves to the system's Python, which is 3.6 there."""
    tasks = "".join(path.read_text() for path in ROLES.glob("*/tasks/*.yml"))
    assert "[dnf, install" in tasks
    assert not re.findall(r"ansible\.builtin\.(?:dnf|yum|package|package_facts):", tasks)


def publish(folder, *packages):
    folder.mkdir(parents=True)
    for package in packages:
        (folder / "spec").write_text(SPEC.format(*package))
        places = [f"--define={name} {folder}" for name in ("_topdir", "_rpmdir", "_dbpath")]
        subprocess.run([require("rpmbuild"), "--quiet", "-bb", *places, folder / "spec"], check=True)
    subprocess.run([require("createrepo_c"), "--quiet", folder], check=True)


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    base = tmp_path_factory.mktemp("mirror")
    for version, needs in (("3.2.0", "mlnx-ofa_kernel"), ("3.2.1", "mlnx-ofa_kernel"), ("3.3.0", "mlnx-fw-updater")):
        parts = [("doca-ofed", version, f"Requires: {needs}"), (needs, f"25.{version}", "")]
        publish(base / version / "rhel9" / "x86_64", *parts)
    publish(base / "os", (stack.Dnf.lock_plugin, "4.3", ""))
    return base


class Rocky:
    def __init__(self, folder, mirror):
        self.root, self.mirror = folder / "root", mirror
        plugins = f"--setopt=pluginconfpath={self.root}/etc/dnf/plugins"
        scripts = {
            "dnf": f'{require("dnf")} --installroot={self.root} --releasever=9 {plugins} "$@"',
            "rpm": f'{require("rpm")} --root={self.root} "$@"',
        }
        self.tools = write_tree(folder / "tools", {name: f"#!/bin/sh\nexec {line}\n" for name, line in scripts.items()})
        for name in scripts:
            (self.tools / name).chmod(0o755)
        files = {
            "/etc/os-release": "".join(f'{key}="{value}"\n' for key, value in ROCKY.items()),
            "/etc/yum.repos.d/os.repo": f"[os]\nname=os\nbaseurl=file://{mirror}/os\ngpgcheck=0\n",
            "/etc/dnf/plugins/versionlock.conf": f"[main]\nenabled=1\nlocklist={self.root}{VERSION_LOCKS}\n",
            VERSION_LOCKS: "bash-0:5.1-1.el9.*\n",
            "/proc/sys/kernel/osrelease": KERNEL,
            f"/lib/modules/{KERNEL}/modules.dep": "extra/mlnx-ofa_kernel/mlx5_core.ko.xz:\n",
            f"/lib/modules/{KERNEL}/build/Makefile": "",
        }
        write_tree(self.root, files)

    def step(self, name, version):
        wanted = {"stack": "doca-ofed", "version": version, "repository": f"file:{self.mirror}", "kernels": []}
        module = Module(self.tools, **wanted, folder="rhel9/x86_64", signing_key="none", profile="doca-ofed")
        return getattr(stack.Stack(stack.Host(module, str(self.root))), name)()

    def run(self, program, *words):
        return subprocess.run([self.tools / program, *words], capture_output=True, text=True)

    def converge(self, version):
        resolved = self.step("resolve", version)
        packages = resolved["packages"]
        installed = self.run("dnf", "install", "--assumeyes", *resolved["dnf_options"], *packages)
        assert installed.returncode == 0, installed
        self.step("finish", version)
        return packages

    def as_the_probe_sees_it(self):
        return parse_rpm_query(self.run(*rpm_query("doca-ofed")).stdout, (self.root / VERSION_LOCKS[1:]).read_text())


@pytest.mark.slow
def test_install_hold_refuse_and_go_back(tmp_path, mirror):
    if os.geteuid():
        unavailable("dnf installs into a folder only as root")
    host = Rocky(tmp_path, mirror)
    assert host.converge("3.2.1") == ["doca-ofed-3.2.1-1.el9", "python3-dnf-plugin-versionlock"]
    assert host.as_the_probe_sees_it() == {"doca-ofed": ("3.2.1-1.el9", True)}
    assert host.step("resolve", "3.2.1")["packages"] == []

    newer = f"--repofrompath=newer,{mirror}/3.3.0/rhel9/x86_64"
    assert host.run("dnf", "check-update", newer, "--disableplugin=versionlock").returncode == 100
    assert host.run("dnf", "check-update", newer).returncode == 0

    with pytest.raises(stack.Refusal, match="mlnx-fw-updater"):
        host.step("resolve", "3.3.0")
    assert "/3.2.1/" in (host.root / stack.Dnf.source[1:]).read_text()

    assert host.converge("3.2.0") == ["doca-ofed-3.2.0-1.el9", "mlnx-ofa_kernel-25.3.2.0-1.el9"]
    locks = ["bash-0:5.1-1.el9.*", "doca-ofed-0:3.2.0-1.el9.*", "mlnx-ofa_kernel-0:25.3.2.0-1.el9.*"]
    assert (host.root / VERSION_LOCKS[1:]).read_text().split() == locks
