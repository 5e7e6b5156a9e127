"""The root tree: one Debian system in a cache folder, from which every lab host and the simulator run.

The lab's programs are installed there and never on this machine, where `opensm` would start a subnet manager on
whatever real fabric it is attached to.
"""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fabricops.lab.programs import LabError, must
from fabricops.system.locks import locked
from fabricops.system.process import run

INSTALLED = (
    *("systemd", "systemd-sysv", "dbus", "udev", "kmod", "procps", "openssh-server", "sudo", "netbase"),
    *("python3", "python3-apt", "python3-debian", "iproute2", "iputils-ping", "ethtool", "pciutils"),
    *("ibsim-utils", "libumad2sim0", "infiniband-diags", "ibutils"),
    *("slurmctld", "slurmd", "slurm-client", "munge"),
)
# What a host in factory state lacks, and can install from the tree's own apt repository.
INSTALLABLE = (
    *("opensm", "rdma-core", "ibverbs-providers", "ibverbs-utils", "rdmacm-utils", "perftest"),
    *("mstflint", "lldpd", "logrotate"),
)
REPOSITORY = "srv/packages"
RELEASE_VARIABLE = "FABRICOPS_LAB_RELEASE"
_RELEASES = ("bookworm", "trixie")
_RECIPE = 1
_BUILD_TIMEOUT_S = 3600
_CARRIED_APT_OPTION = re.compile(r"Acquire::(https?::|Check-Valid-Until |Check-Date |Retries )", re.IGNORECASE)
_PRELOAD_SOURCE = Path(__file__).with_name("umad_shim.c")


@dataclass(frozen=True)
class RootTree:
    folder: Path

    @property
    def root(self) -> Path:
        return self.folder / "root"

    @property
    def unpacked(self) -> Path:
        """The files of the installable packages, for running one of their programs without a host."""
        return self.folder / "unpacked"

    @property
    def libraries(self) -> str:
        """The folder of the tree's shared libraries, as its hosts see it."""
        return "/" + str(next(self.root.glob("usr/lib/*/umad2sim")).parent.relative_to(self.root))

    @property
    def preload(self) -> Path:
        """The library that is preloaded beside the simulator's own."""
        return self.folder / f"umad-shim-{_digest(_PRELOAD_SOURCE.read_text())}.so"

    @property
    def umad2sim(self) -> str:
        """The library that leads a program to the simulator, as hosts see it."""
        return f"{self.libraries}/umad2sim/libumad2sim.so"

    def command(self, program: str, preload: Sequence[Path] = ()) -> list[str]:
        """The command line that runs one of the tree's programs on this machine, with the tree's libraries."""
        trees = (self.root, self.unpacked)
        places = (tree / folder / program for tree in trees for folder in ("usr/sbin", "usr/bin"))
        path = next((place for place in places if place.is_file()), None)
        if path is None:
            raise LabError(f"the lab's root tree has no program {program}")
        libraries = [f"{tree}{self.libraries}" for tree in trees]
        loader = next(Path(libraries[0]).glob("ld-linux*.so.*"))
        preloading = ["--preload", ":".join(map(str, preload))] if preload else []
        return [str(loader), "--library-path", ":".join(libraries), *preloading, "--argv0", program, str(path)]


def cache_folder() -> Path:
    if chosen := os.environ.get("FABRICOPS_LAB_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "fabricops" / "lab"


def chosen_release() -> str:
    """The code name of the Debian release that lab hosts run: this machine's own, unless another is asked for."""
    release = os.environ.get(RELEASE_VARIABLE) or _codename()
    if release not in (_codename(), *_RELEASES):
        raise LabError(f"{RELEASE_VARIABLE} is '{release}', and the lab's hosts can run {' or '.join(_RELEASES)}")
    return release


def fastest_link_gbps() -> int:
    """ibsim has NDR from 0.12, which came with Debian 13."""
    return 400 if chosen_release() == "trixie" else 200


def cached_tree() -> RootTree:
    """Where the tree for the chosen release's packages is, whether or not it has been built."""
    key = _digest(repr((_RECIPE, INSTALLED, INSTALLABLE, chosen_release(), platform.machine())))
    return RootTree(cache_folder() / f"tree-{key}")


def root_tree(say: Callable[[str], None] = lambda _: None) -> RootTree:
    """The tree, built on first use. Labs that start meanwhile wait for that one build."""
    tree = cached_tree()
    if tree.preload.exists():
        return tree
    with locked(tree.folder.with_suffix(".lock")):
        if not tree.folder.exists():
            say(f"Building the lab's root tree in {tree.folder}; this happens once, and takes a few minutes")
            _build(tree)
        if not tree.preload.exists():
            partial = tree.preload.with_suffix(".part")
            must(["gcc", "-shared", "-fPIC", "-O2", "-pthread", "-o", partial, _PRELOAD_SOURCE, "-ldl"], timeout_s=300)
            partial.rename(tree.preload)
    return tree


def index_packages(folder: Path) -> None:
    """Make a folder of .deb files a flat apt repository."""
    records = []
    for package in sorted(folder.glob("*.deb")):
        content = package.read_bytes()
        control = must(["dpkg-deb", "--field", package]).rstrip("\n")
        checksum = hashlib.sha256(content).hexdigest()
        records.append(f"{control}\nFilename: ./{package.name}\nSize: {len(content)}\nSHA256: {checksum}\n")
    (folder / "Packages").write_text("\n".join(records))


def bootstrap(root: Path, packages: Sequence[str], extra: Sequence[str] = (), release: str | None = None) -> None:
    """Install a small system in `root`, by default of this machine's release. `extra` are options of mmdebstrap."""
    release = release or _codename()
    if not apt_sources():
        run(["apt-get", "update"], timeout_s=600)
    sources = [source.replace(f" {_codename()}", f" {release}") for source in apt_sources()]
    if not sources:
        raise LabError("this machine's apt sources have no Debian archive to build the lab from")
    options = [line for line in must(["apt-config", "dump"]).splitlines() if _CARRIED_APT_OPTION.match(line)]
    conf, listed = root.with_name("apt.conf"), root.with_name("sources.list")
    conf.write_text("\n".join(options) + "\n")
    listed.write_text("\n".join(sources) + "\n")
    must(
        [
            # In namespaces of its own, so that a build that is killed leaves no mount and no process.
            *("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"),
            *("mmdebstrap", "--mode=root", "--variant=apt", f"--include={','.join(packages)}"),
            *(f"--aptopt={conf}", "--dpkgopt=force-unsafe-io"),
            *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "man", "locale", "info")),
            *(*extra, release, str(root), str(listed)),
        ],
        timeout_s=_BUILD_TIMEOUT_S,
    )
    conf.unlink()
    listed.unlink()


def apt_sources() -> list[str]:
    """The distribution's own archives among this machine's apt sources."""
    fields = "$(ORIGIN)|$(REPO_URI)|$(RELEASE)|$(COMPONENT)"
    sources: dict[str, None] = {}
    for line in must(["apt-get", "indextargets", "--format", fields, "Created-By: Packages"]).splitlines():
        origin, uri, release, component = line.split("|")
        if origin in ("Debian", "Ubuntu") and component in ("main", "universe") and "backports" not in release:
            sources[f"deb {uri} {release} {component}"] = None
    return list(sources)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _codename() -> str:
    try:
        return platform.freedesktop_os_release().get("VERSION_CODENAME", "")
    except OSError:
        return ""


def _build(tree: RootTree) -> None:
    for abandoned in tree.folder.parent.glob(f"{tree.folder.name}.*.part"):
        shutil.rmtree(abandoned, ignore_errors=True)
    partial = RootTree(Path(tempfile.mkdtemp(dir=tree.folder.parent, prefix=f"{tree.folder.name}.", suffix=".part")))
    repository = partial.root / REPOSITORY
    download = ["apt-get", "install", "--yes", "--download-only", f"-oDir::Cache::Archives={repository}", *INSTALLABLE]
    hooks = [
        f"--customize-hook=mkdir -p {shlex.quote(str(repository / 'partial'))}",
        f'--customize-hook=APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" {shlex.join(download)}',
    ]
    bootstrap(partial.root, INSTALLED, hooks, chosen_release())
    _finish(partial)
    partial.folder.chmod(0o700)  # the tree has set-uid programs that get no security updates
    partial.folder.rename(tree.folder)


def _finish(tree: RootTree) -> None:
    """Point the tree's apt at its own repository, and remove what it took from this machine."""
    repository = tree.root / REPOSITORY
    shutil.rmtree(repository / "partial")
    index_packages(repository)
    for package in repository.glob("*.deb"):
        must(["dpkg-deb", "--extract", package, tree.unpacked])
    etc = tree.root / "etc"
    private = [etc / "apt/apt.conf.d/99mmdebstrap", etc / "resolv.conf"]
    for path in (*private, *etc.glob("apt/sources.list.d/*"), *etc.glob("ssh/ssh_host_*")):
        path.unlink(missing_ok=True)
    (etc / "apt/sources.list").write_text(f"deb [trusted=yes] file:/{REPOSITORY} ./\n")
    must(["chroot", tree.root, "apt-get", "update"], timeout_s=300)
