"""The programs of Kubernetes, and the one image that its nodes have."""

from __future__ import annotations

import hashlib
import io
import json
import os
import platform
import shutil
import tarfile
import tempfile
from pathlib import Path

from fabricops.lab.handle import Lab
from fabricops.lab.programs import LabError, must, system_path
from fabricops.lab.roottree import cache_folder
from fabricops.system.locks import locked

BIN, IN_HOST = "/usr/local/bin", "/srv/lab/kubernetes"
SANDBOX_IMAGE = "localhost/lab:1"

_OF_KUBERNETES = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl")
_OF_DEBIAN = {
    "etcd-server": ("usr/bin/etcd",),
    "containerd": ("usr/bin/containerd", "usr/bin/containerd-shim-runc-v2", "usr/bin/ctr"),
    "runc": ("usr/sbin/runc",),
    "containernetworking-plugins": ("usr/lib/cni/macvlan", "usr/lib/cni/host-local", "usr/lib/cni/loopback"),
}
# Python and a shell, with their libraries. Like a stock Python image, it has none of the network's tools.
_LAYER = f"""
programs="/usr/bin/python3 /bin/sh /bin/sleep /bin/cat"
library=$(python3 -c 'import os; print(os.path.dirname(os.__file__))')
needed=$(ldd $programs $library/lib-dynload/*.so | grep -o '/[^ ]* (' | tr -d '( ' | sort -u)
tar -chf {IN_HOST}/layer.tar --hard-dereference --exclude='config-3*' \\
    --exclude=sitecustomize.py $programs $library $needed
"""


def missing() -> str | None:
    if _kubernetes_folder() is None:
        return f"kube-apiserver is not on PATH, in a folder with {', '.join(_OF_KUBERNETES[1:])}"
    return None


def provide(lab: Lab) -> None:
    """Put the programs where every host sees them."""
    kubernetes = _kubernetes_folder()
    if kubernetes is None:
        raise LabError(f"the lab cannot run Kubernetes: {missing()}. conda-forge's package `kubernetes` has them")
    (lab.shared / "kubernetes").mkdir()
    paths = (*(kubernetes / name for name in _OF_KUBERNETES), *_unpacked().iterdir())
    lab.save("binds", {str(path): f"{BIN}/{path.name}" for path in paths})


def build_image(lab: Lab, host: str, name: str) -> None:
    """Write image.tar, as `docker save` would, from a host's own Python."""
    lab.must(host, _LAYER)
    folder = lab.shared / "kubernetes"
    layer = (folder / "layer.tar").read_bytes()
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Cmd": ["sleep", "infinity"], "Env": ["PATH=/usr/bin:/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [SANDBOX_IMAGE, name], "Layers": ["layer.tar"]}]
    files = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    with tarfile.open(folder / "image.tar", "w") as archive:
        for member, content in {**files, "layer.tar": layer}.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    (folder / "layer.tar").unlink()


def _kubernetes_folder() -> Path | None:
    found = shutil.which(_OF_KUBERNETES[0], path=system_path())
    folder = Path(found).resolve().parent if found else None
    return folder if folder and all((folder / name).exists() for name in _OF_KUBERNETES) else None


def _unpacked() -> Path:
    """Debian's programs, fetched on first use. They are not installed, which would start them on this machine."""
    folder = cache_folder() / "containers"
    with locked(folder.with_suffix(".lock")):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent, suffix=".part") as scratch:
                must(["env", f"--chdir={scratch}", "apt-get", "download", *_OF_DEBIAN], timeout_s=900)
                kept = Path(scratch, "kept")
                kept.mkdir()
                for package, paths in _OF_DEBIAN.items():
                    must(["dpkg-deb", "--extract", *Path(scratch).glob(f"{package}_*.deb"), scratch], timeout_s=600)
                    for path in paths:
                        os.rename(Path(scratch, path), kept / Path(path).name)
                kept.rename(folder)
    return folder
