"""A new host's disk: the root tree, changed so that it boots safely in namespaces and reaches the simulator."""

from __future__ import annotations

import secrets
import shutil
from pathlib import Path

import ClusterShell

from fabricops.lab.full.network import address
from fabricops.lab.handle import Lab
from fabricops.lab.machine import machine
from fabricops.lab.machine.tree import Tree
from fabricops.lab.roottree import RootTree
from fabricops.lab.supervision import KEY_EXCHANGE
from fabricops.model.hostnames import short_name

IN_HOST = "/usr/lib/fabricops-lab"
# ibstat reads sysfs alone, and the tools that are scripts call these.
_ON_FABRIC = (
    *("dump_fts", "ibaddr", "iblinkinfo", "ibnetdiscover", "ibportstate", "ibqueryerrors", "ibroute", "ibtracert"),
    *("perfquery", "saquery", "sminfo", "smpdump", "smpquery"),
)
_UNITS = "/etc/systemd/system"
_STARTED = {
    "sysinit": ("systemd-journald.service", "systemd-sysctl.service"),
    "sockets": ("dbus.socket", "systemd-journald.socket", "systemd-journald-dev-log.socket"),
    "multi-user": ("ssh.service", "network-online.target"),
}
_MASKED = (
    *("systemd-udevd.service", "systemd-udev-trigger.service", "systemd-udev-settle.service"),
    *("systemd-udevd-kernel.socket", "systemd-udevd-control.socket", "systemd-journald-audit.socket"),
    *("systemd-logind.service", "systemd-modules-load.service", "systemd-remount-fs.service"),
)
_SYSCTL_OF_OWN_NETWORK = """[Unit]
ConditionPathIsReadWrite=
[Service]
ExecStart=
ExecStart=/lib/systemd/systemd-sysctl --prefix=/net/ipv4 --prefix=/net/ipv6
"""
_AFTER_DPKG = f"""#!/bin/sh
# Follows what is installed: OpenSM's stand-in, and the emulated tools.
if [ -x {IN_HOST}/real/opensm ]; then ln -sf {IN_HOST}/on-fabric /usr/sbin/opensm; else rm -f /usr/sbin/opensm; fi
PYTHONPATH={machine.PYTHON_PATH_IN_HOST} exec /usr/bin/python3 -S -P -m fabricops.lab.machine {machine.FOLDER_IN_HOST}
"""


def provision(lab: Lab, tree: RootTree, host: str, disk: Path) -> None:
    files = Tree()
    _trim_boot(disk, files)
    _allow_logins(lab, host, disk, files)
    _reach_simulator(tree, lab.booted.index(host) + 1, disk, files)
    names = "".join(f"{address(seat)} {name} {short_name(name)}\n" for seat, name in enumerate(lab.booted, start=1))
    files.files("/etc", {"hosts": f"127.0.0.1 localhost\n{names}", "machine-id": secrets.token_hex(16), "fstab": ""})
    if (lab.shared / "packages" / "Packages").exists():
        files.file("/etc/apt/sources.list.d/lab.list", "deb [trusted=yes] file:/srv/lab/packages ./")
    files.write(disk, {})
    for secret in ("etc/ssh/ssh_host_ed25519_key", "root/.ssh/id_ed25519"):
        (disk / secret).chmod(0o600)
    lab.machine(host).install(disk)


def client_files(lab: Lab, files: Tree, *options: str) -> None:
    """What lets the controller log in to a host, and the host to the others, as a gateway does."""
    keys = lab.private / "ssh"
    files.file("/etc/ssh/ssh_known_hosts", (keys / "known_hosts").read_text())
    files.file("/root/.ssh/authorized_keys", (keys / "key.pub").read_text())
    files.file("/root/.ssh/id_ed25519", (keys / "key").read_text())
    files.file("/root/.ssh/config", "\n".join([KEY_EXCHANGE, *options]))


def carried_packages() -> dict[Path, str]:
    """Where hosts see the Python packages of this machine that they need: the emulators, and a gateway's."""
    return {
        Path(machine.__file__).parent: f"{machine.PYTHON_PATH_IN_HOST}/fabricops/lab/machine",
        Path(ClusterShell.__file__).parent: "/usr/lib/python3/dist-packages/ClusterShell",
    }


def _trim_boot(disk: Path, files: Tree) -> None:
    """Start only what a host needs; much of the stock boot would act on the shared kernel."""
    for folder in ("etc/systemd/system", "usr/lib/systemd/system"):
        for wants in (disk / folder).glob("*.target.wants"):
            for link in wants.iterdir():
                if not link.name.startswith("fabricops-"):  # those of a tree that the roles have run against
                    link.unlink()
    shutil.rmtree(disk / "usr/lib/systemd/system-generators")
    for target, units in _STARTED.items():
        for unit in units:
            files.link(f"{_UNITS}/{target}.target.wants/{unit}", f"/lib/systemd/system/{unit}")
    for unit in _MASKED:
        (disk / _UNITS.lstrip("/") / unit).symlink_to("/dev/null")
    files.file(f"{_UNITS}/systemd-sysctl.service.d/lab.conf", _SYSCTL_OF_OWN_NETWORK)
    files.file("/etc/systemd/journald.conf.d/lab.conf", "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=")
    files.file("/etc/systemd/system.conf.d/lab.conf", "[Manager]\nDefaultTimeoutStopSec=15s")


def _allow_logins(lab: Lab, host: str, disk: Path, files: Tree) -> None:
    keys = lab.private / "ssh"
    settings = ["Port 22", f"Port {lab.load('ports')[host]}", "PasswordAuthentication no", "MaxStartups 100"]
    files.file("/etc/ssh/sshd_config.d/lab.conf", "\n".join([*settings, "HostKey /etc/ssh/ssh_host_ed25519_key"]))
    files.file("/etc/ssh/ssh_host_ed25519_key", (keys / f"host-{host}").read_text())
    client_files(lab, files)
    # A limit above this machine's own cannot be granted, and must not bar the login.
    pam = ["@include common-auth", "@include common-account", "session optional pam_limits.so"]
    files.file("/etc/pam.d/sshd", "\n".join([*pam, "session required pam_env.so"]))
    sudo = disk / "etc/pam.d/sudo"
    sudo.write_text(sudo.read_text().replace("required   pam_limits", "optional   pam_limits"))


def _reach_simulator(tree: RootTree, seat: int, disk: Path, files: Tree) -> None:
    """Divert the real programs, as dpkg-divert would, so that they also stay aside when a role installs them."""
    own = disk / IN_HOST.lstrip("/")
    (own / "real").mkdir(parents=True)
    shutil.copyfile(tree.preload, own / "umad-shim.so")
    with (disk / "var/lib/dpkg/diversions").open("a") as diversions:
        diversions.writelines(f"/usr/sbin/{name}\n{IN_HOST}/real/{name}\n:\n" for name in ("opensm", *_ON_FABRIC))
    for name in _ON_FABRIC:
        (disk / "usr/sbin" / name).rename(own / "real" / name)
        files.link(f"/usr/sbin/{name}", f"{IN_HOST}/on-fabric")
    files.program(f"{IN_HOST}/on-fabric", Path(__file__).with_name("on-fabric.sh").read_text())
    preload = f"{tree.umad2sim}:{IN_HOST}/umad-shim.so"
    files.file(f"{IN_HOST}/environment", f"lab={IN_HOST}\nFABRICOPS_LAB_SEAT={seat}\npreload={preload}")
    files.program(f"{IN_HOST}/after-dpkg", _AFTER_DPKG)
    files.file("/etc/dpkg/dpkg.cfg.d/lab", f"post-invoke={IN_HOST}/after-dpkg")
