"""A stand-in for DOCA's apt repository: real, signed Debian packages that leave an emulated driver on a lab host."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from fabricops.lab.roottree import index_packages
from tests.support.sites import write_tree

# What DKMS does: mlx5_core for one kernel, here a file that holds the name of its build.
DKMS = """#!/bin/sh -e
echo "$@" >> /var/log/dkms-calls
case $1 in
status) echo "nvidia/570.124.06, $(uname -r), x86_64: installed" ;;
autoinstall)
    test -d /lib/modules/$3/build
    mkdir -p /lib/modules/$3/updates/dkms
    cp /usr/src/mlnx-ofed-kernel/build /lib/modules/$3/updates/dkms/mlx5_core.ko
    sed -i 's|^.*/mlx5_core.ko:|updates/dkms/mlx5_core.ko:|' /lib/modules/$3/modules.dep ;;
esac
"""


def _package(folder, name, version, files=None, **fields):
    control = {"Package": name, "Version": version, "Architecture": "all", "Maintainer": "none", "Description": name}
    text = "".join(f"{key}: {value}\n" for key, value in {**control, **fields}.items())
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)
        for path in write_tree(scratch, {"DEBIAN/control": text, **(files or {})}).rglob("*"):
            path.chmod(0o755)
        subprocess.run(
            ["dpkg-deb", "-Znone", "--build", scratch, folder / f"{name}.deb"], check=True, capture_output=True
        )


def publish(base, version, keys, updater="Recommends"):
    """One version. `updater` is how its profile asks for the package that flashes firmware when it is installed."""
    folder = Path(base, version, "debian12", "arm64-sbsa" if os.uname().machine == "aarch64" else os.uname().machine)
    folder.mkdir(parents=True)
    kernel = {"usr/src/mlnx-ofed-kernel/build": f"BUILD{version}\n", "usr/sbin/dkms": DKMS}
    kernel |= {"DEBIAN/postinst": "#!/bin/sh\ndkms autoinstall -k $(uname -r)\n", "usr/bin/ofed_info": "#!/bin/sh\n"}
    kernel |= {"etc/infiniband/openib.conf": "ONBOOT=yes\nRUN_FW_UPDATER_ONBOOT=yes\n"}
    _package(folder, "mlnx-ofed-kernel-dkms", f"25.{version}", kernel)
    _package(folder, "mlnx-fw-updater", version, {"DEBIAN/postinst": "#!/bin/sh\ntouch /flashed\n"})
    relations = {"Depends": f"mlnx-ofed-kernel-dkms (>= 25.{version}), opensm"}
    relations[updater] = ", ".join(filter(None, [relations.get(updater), "mlnx-fw-updater"]))
    _package(folder, "doca-ofed", f"{version}-125000", **relations)
    index_packages(folder)
    index = (folder / "Packages").read_bytes()
    release = (
        f"Date: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} Packages\n"
    )
    (folder / "InRelease").write_bytes(gpg(keys, "--clearsign", stdin=release.encode()))


def gpg(keys, *arguments, stdin=b""):
    command = ["gpg", "--homedir", keys, "--batch", "--pinentry-mode", "loopback", "--passphrase", "", *arguments]
    return subprocess.run(command, input=stdin, check=True, capture_output=True).stdout


def build_repository(base, versions):
    """`versions` maps each to `publish`'s `updater`."""
    with tempfile.TemporaryDirectory() as keys:
        try:
            gpg(keys, "--quick-generate-key", "test repository", "ed25519", "sign", "never")
            for version, updater in versions.items():
                publish(base, version, keys, updater)
            for folder in Path(base).glob("*/*/*"):
                (folder / "doca_keyring.gpg").write_bytes(gpg(keys, "--export"))
            gpg(keys, "--quick-generate-key", "retired", "ed25519", "sign", "never")
            Path(base, "GPG-KEY-Mellanox.pub").write_bytes(gpg(keys, "--armor", "--export", "retired"))
        finally:
            subprocess.run(["gpgconf", "--homedir", keys, "--kill", "gpg-agent"], check=False)
