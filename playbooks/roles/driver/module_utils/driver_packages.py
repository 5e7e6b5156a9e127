"""apt and dnf, as far as the RDMA stack needs them: DOCA's repository, exact versions, a dry run, and holds."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from ansible.module_utils.driver_host import Host, Refusal

FIRMWARE_UPDATER = "mlnx-fw-updater*"
# What a change of the RDMA stack must neither install, upgrade nor remove.
PROTECTED = (
    *(FIRMWARE_UPDATER, "linux-image-*", "kernel", "kernel-core", "kernel-modules", "kernel-modules-core"),
    *("nvidia-*", "libnvidia-*", "kmod-nvidia*", "cuda-*", "slurm*", "lustre-*", "kmod-lustre*"),
)
DNF_OPTIONS = ("--disableplugin=versionlock", "--setopt=install_weak_deps=False", f"--exclude={','.join(PROTECTED)}")


def is_version(found: str, wanted: str) -> bool:
    return any(each == wanted or each.startswith(f"{wanted}-") for each in (found, found.partition(":")[2]))


def is_protected(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in PROTECTED)


def repository_folder(release: dict[str, str], version: str, machine: str) -> str:
    """NVIDIA builds for each major release of a distribution from DOCA 3.2, and for each minor one before."""
    family = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    name = next((name for name in ("ubuntu", "debian", "rhel") if name in family), None)
    number = release.get("VERSION_ID")
    if name is None or number is None:
        raise Refusal(f"DOCA's folder for {release.get('ID')} is not known: set driver_repository_folder")
    by_major = [int(part) for part in re.findall("[0-9]+", version)[:2]] >= [3, 2]
    number = number.partition(".")[0] if by_major and name != "ubuntu" else number
    return f"{name}{number}/{'arm64-sbsa' if machine == 'aarch64' else machine}"


class Apt:
    name = "apt"
    inbox = ("rdma-core", "libibverbs1", "librdmacm1", "ibverbs-providers", "ibverbs-utils")
    headers = "linux-headers-{}"
    keys = ("doca_keyring.gpg", "nvidia-doca-debian-gpg-public-key.asc")
    source = "/etc/apt/sources.list.d/fabricops-doca.list"

    def __init__(self, host: Host) -> None:
        self.host = host

    def _query(self, field: str) -> dict[str, str]:
        text = self.host.run("dpkg-query", "--show", f"--showformat=${{db:Status-Status}} ${{Package}} ${{{field}}}\n")
        return {row[1]: row[2] for row in map(str.split, text.splitlines()) if row[0] == "installed"}

    def installed(self) -> dict[str, str]:
        return self._query("Version")

    def built_with_rdma_core(self) -> list[str]:
        return [name for name, source in self._query("source:Package").items() if source == "rdma-core"]

    def repository_files(self, address: str, key: bytes | None) -> dict[str, str | bytes]:
        if key is None:
            return {self.source: f"# Managed by fabricops.\ndeb [trusted=yes] {address} ./\n"}
        path = f"/etc/apt/keyrings/fabricops-doca.{'asc' if b'-----BEGIN PGP' in key else 'gpg'}"
        return {path: key, self.source: f"# Managed by fabricops.\ndeb [signed-by={path}] {address} ./\n"}

    def _only_doca(self) -> list[str]:
        return ["-o", f"Dir::Etc::SourceList={self.source}", "-o", "Dir::Etc::SourceParts=-"]

    def refresh(self, doca: bool) -> None:
        """Another repository that fails is no reason to stop."""
        self.host.ask("apt-get", "update")
        if doca:
            self.host.run("apt-get", "update", "--no-list-cleanup", "--error-on=any", *self._only_doca())

    def from_doca(self) -> dict[str, list[str]]:
        targets = ["indextargets", "--format", "$(FILENAME)", "Created-By: Packages", *self._only_doca()]
        offered: dict[str, list[str]] = {}
        for path in self.host.run("apt-get", *targets).split():
            for block in self.host.run("/usr/lib/apt/apt-helper", "cat-file", path).split("\n\n"):
                fields = dict(re.findall(r"^(Package|Version): (\S+)", block, re.MULTILINE))
                if len(fields) == 2:
                    offered.setdefault(fields["Package"], []).append(fields["Version"])
        return offered

    def versions_of(self, name: str) -> list[str]:
        rows = (line.split("|") for line in self.host.run("apt-cache", "madison", name).splitlines())
        return [row[1].strip() for row in rows if len(row) == 3 and row[2].endswith("Packages")]

    def exactly(self, name: str, version: str) -> str:
        return f"{name}={version}"

    def touched_by(self, packages: list[str]) -> list[str]:
        options = ["--simulate", "--no-install-recommends", "--allow-downgrades", "--allow-change-held-packages"]
        return re.findall(r"^(?:Inst|Remv) ([^\s:]+)", self.host.run("apt-get", "install", *options, *packages), re.M)

    def hold(self, names: list[str]) -> None:
        if free := sorted(set(names) - set(self.host.run("apt-mark", "showhold").split())):
            self.host.changed = True
            if not self.host.module.check_mode:
                self.host.run("apt-mark", "hold", *free)


class Dnf:
    name = "dnf"
    inbox = ("rdma-core", "libibverbs", "librdmacm", "libibverbs-utils")
    headers = "kernel-devel-{}"
    keys = ("RPM-GPG-KEY-doca",)
    source = "/etc/yum.repos.d/fabricops-doca.repo"
    locks = "/etc/dnf/plugins/versionlock.list"
    lock_plugin = "python3-dnf-plugin-versionlock"

    def __init__(self, host: Host) -> None:
        self.host = host

    def _query(self, fields: str) -> dict[str, str]:
        text = self.host.run("rpm", "--query", "--all", "--queryformat", f"%{{NAME}} {fields}\n")
        return dict(line.split(" ", 1) for line in text.splitlines())

    def installed(self) -> dict[str, str]:
        return self._query("%{VERSION}-%{RELEASE}")

    def built_with_rdma_core(self) -> list[str]:
        return [name for name, source in self._query("%{SOURCERPM}").items() if re.match("rdma-core-[0-9]", source)]

    def repository_files(self, address: str, key: bytes | None) -> dict[str, str | bytes]:
        path = "/etc/pki/rpm-gpg/RPM-GPG-KEY-fabricops-doca"
        address = re.sub("^file:/+", "file:///", address)
        lines = ["# Managed by fabricops.", "[fabricops-doca]", "name=NVIDIA DOCA", f"baseurl={address}", "enabled=1"]
        lines += [f"excludepkgs={FIRMWARE_UPDATER}", "skip_if_unavailable=0"]
        lines += ["gpgcheck=0"] if key is None else ["gpgcheck=1", f"gpgkey=file://{path}"]
        return {self.source: "\n".join(lines) + "\n"} | ({} if key is None else {path: key})

    def refresh(self, doca: bool) -> None:
        if doca:
            self.host.run("dnf", "makecache", "--refresh", "--repo=fabricops-doca")

    def _offers(self, *words: str) -> dict[str, list[str]]:
        query = [
            "repoquery",
            "--quiet",
            "--disableplugin=versionlock",
            "--queryformat",
            "%{name} %{version}-%{release}",
        ]
        offered: dict[str, list[str]] = {}
        for row in map(str.split, self.host.run("dnf", *query, *words).splitlines()):
            if len(row) == 2:
                offered.setdefault(row[0], []).append(row[1])
        return offered

    def from_doca(self) -> dict[str, list[str]]:
        return self._offers("--repo=fabricops-doca")

    def versions_of(self, name: str) -> list[str]:
        return self._offers(name).get(name, [])

    def exactly(self, name: str, version: str) -> str:
        return f"{name}-{version}"

    def touched_by(self, packages: list[str]) -> list[str]:
        """Protected packages are excluded, here and in the real run, so dnf itself refuses what needs one."""
        status, said = self.host.ask("dnf", "install", "--assumeno", *DNF_OPTIONS, *packages)
        if status and "Operation aborted" not in said:
            raise Refusal(f"dnf cannot install the stack without touching a protected package: {said.strip()[-600:]}")
        return []

    def hold(self, names: list[str]) -> None:
        """Lines as `dnf versionlock add` writes them. Those of other packages stay."""
        versions = self._query("%{EPOCHNUM}:%{VERSION}-%{RELEASE}")
        lines = self.host.text(self.locks).splitlines()
        others = [line for line in lines if re.sub(r"^[0-9]+:", "", line).rsplit("-", 2)[0] not in names]
        own = [f"{name}-{versions[name]}.*" for name in sorted(names)]
        if {*lines} != {*others, *own}:
            self.host.write(self.locks, "".join(f"{line}\n" for line in (*others, *own)))
