"""The routed level's root tree: hard links to the usual one, with FRR and the two network managers unpacked over it."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from fabricops.lab.programs import must
from fabricops.lab.roottree import RootTree, apt_sources, cached_tree
from fabricops.system.locks import locked

PACKAGES = ("frr", "frr-pythontools", "netplan.io", "network-manager")
_RECIPE = 2
_TIMEOUT_S = 1800
# What the packages' own scripts would have added.
_ACCOUNTS = {"passwd": "frr:x:950:950::/nonexistent:/usr/sbin/nologin\n", "group": "frr:x:950:\nfrrvty:x:951:frr\n"}


def routed_tree(say: Callable[[str], None] = lambda _: None) -> RootTree:
    """Built on first use, from a usual tree that is built already."""
    usual = cached_tree()
    tree = RootTree(usual.folder.with_name(f"routed{_RECIPE}-{usual.folder.name}"))
    with locked(tree.folder.with_suffix(".lock")):
        if not tree.folder.exists():
            say(f"Adding {', '.join(PACKAGES)} to a copy of the lab's root tree; this happens once")
            with tempfile.TemporaryDirectory(dir=usual.folder.parent, suffix=".part") as scratch:
                _build(usual, Path(scratch)).rename(tree.folder)
        if not tree.preload.exists():
            shutil.copyfile(usual.preload, tree.preload)
    return tree


def _build(usual: RootTree, scratch: Path) -> Path:
    tree, archives = RootTree(scratch / "tree"), scratch / "archives"
    (archives / "partial").mkdir(parents=True)
    must(["cp", "--archive", "--link", usual.folder, tree.folder], timeout_s=_TIMEOUT_S)
    if not apt_sources():
        must(["apt-get", "update"], timeout_s=_TIMEOUT_S)
    options = {
        "Dir::State::status": usual.root / "var/lib/dpkg/status",
        "Dir::State::extended_states": scratch / "states",
        "Dir::Cache": scratch,
        "Dir::Cache::Archives": archives,
        "Debug::NoLocking": "true",
    }
    download = ["apt-get", "install", "--yes", "--download-only", "--no-install-recommends"]
    must([*download, *(f"-o{key}={value}" for key, value in options.items()), *PACKAGES], timeout_s=_TIMEOUT_S)
    for package in archives.glob("*.deb"):
        # tar unlinks a file before it writes one, so the usual tree keeps its own.
        unpack = 'set -o pipefail; dpkg-deb --fsys-tarfile "$0" | tar --extract --keep-directory-symlink -C "$1"'
        must(["bash", "-c", unpack, package, tree.root], timeout_s=_TIMEOUT_S)
    must(["ldconfig", "-r", tree.root])
    for name, lines in _ACCOUNTS.items():
        path = tree.root / "etc" / name
        text = path.read_text()
        path.unlink()
        path.write_text(text + lines)
        path.chmod(0o644)
    return tree.folder
