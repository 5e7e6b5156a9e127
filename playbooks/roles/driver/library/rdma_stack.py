"""An Ansible module for the steps before and after the RDMA stack is installed. It needs only Python 3.9."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.driver_host import Host, Refusal, answer
from ansible.module_utils.driver_packages import DNF_OPTIONS, Apt, Dnf, is_protected, is_version, repository_folder
from ansible.module_utils.urls import open_url

DOCUMENTATION = """
module: rdma_stack
short_description: Prepare and finish the installation of rdma-core or DOCA-OFED
description:
  - C(resolve) checks the kernels, adds DOCA's repository, and returns the exact C(packages) to install. It refuses
    a set that would touch the kernel, the GPU driver, Slurm, Lustre or NVIDIA's firmware updater.
  - C(finish) holds the packages, and makes sure that the kernel of the next boot has the stack's modules.
options:
  step: {description: Which step., type: str, choices: [resolve, finish], required: true}
  stack: {description: The role's driver_stack., type: str, choices: [inbox, doca-ofed], required: true}
  version: {description: The role's driver_version., type: str, default: ""}
  repository: {description: The role's driver_repository., type: str, default: ""}
  folder: {description: The role's driver_repository_folder., type: str, default: ""}
  signing_key: {description: The role's driver_signing_key., type: str, default: ""}
  profile: {description: The role's driver_profile., type: str, default: doca-ofed}
  kernels: {description: The role's driver_kernels., type: list, elements: str, default: []}
  in_image: {description: The role's driver_in_image., type: bool, default: false}
"""

VENDOR_SETTINGS = "/etc/infiniband/openib.conf"
KEY_BYTES = 1 << 20
# It has held only retired keys since January 2026, and serves mirrors that were made before.
RETIRED_KEYS = "GPG-KEY-Mellanox.pub"


def in_order(version: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdigit() else (-1, part) for part in re.findall(r"[0-9]+|[a-z]+", version)]


class Stack:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.wanted = host.module.params
        self.doca = self.wanted["stack"] != "inbox"
        if not host.has("apt-get") and not host.has("dnf"):
            raise Refusal("the host has neither apt nor dnf")
        self.manager = Apt(host) if host.has("apt-get") else Dnf(host)
        self.installed = self.manager.installed()
        self.running = self._image_kernel() if host.in_image else host.text("/proc/sys/kernel/osrelease").strip()
        self.next = self.running if host.in_image else self._next_kernel()

    def _image_kernel(self) -> str:
        """The kernel that runs is another machine's. The RHEL family also keeps each kernel beside its modules."""
        host = self.host
        kernels = [name.removeprefix("vmlinuz-") for name in host.names("/boot") if name.startswith("vmlinuz-")]
        kernels += [name for name in host.names("/lib/modules") if host.exists(f"/lib/modules/{name}/vmlinuz")]
        kernels = [name for name in kernels if host.exists(f"/lib/modules/{name}")]
        if not kernels and (self.doca or self.wanted["kernels"]):
            raise Refusal("the image has no kernel: install one first; nothing was changed")
        return max(kernels, key=in_order, default="")

    def _next_kernel(self) -> str:
        host = self.host
        kernels = [name.removeprefix("vmlinuz-") for name in host.names("/boot") if name.startswith("vmlinuz-")]
        chosen = host.ask("grubby", "--default-kernel")[1].strip().rpartition("/vmlinuz-")[2]
        defaults = re.findall(r"^GRUB_DEFAULT=(.*)", host.text("/etc/default/grub"), re.MULTILINE)
        newest = host.exists("/etc/default/grub") and ["0", *defaults][-1].strip("\"' ") == "0"
        if chosen in kernels:
            return chosen
        return max(kernels, key=in_order) if newest and self.running in kernels else self.running

    def module_path(self, kernel: str, name: str) -> str:
        """Where a kernel has a module, below its own folder."""
        index = self.host.text(f"/lib/modules/{kernel}/modules.dep")
        found = re.search(rf"^([^:\s]*/{name}\.ko[^:\s]*):", index, re.MULTILINE)
        return found[1] if found else ""

    def has_vendor_modules(self, kernel: str) -> bool:
        return self.module_path(kernel, "mlx5_core").startswith(("updates/", "extra/", "weak-updates/"))

    def resolve(self) -> dict[str, Any]:
        self._refuse_unsupported()
        packages = self._doca_packages() if self.doca else self._inbox_packages()
        if packages and self.doca:
            self.host.owe("gpu-modules")
            self.host.owe("initramfs")
            if "opensm" not in self.installed:
                self.host.owe("no-opensm")
        self.host.changed |= bool(packages)
        return {"manager": self.manager.name, "packages": packages, "dnf_options": list(DNF_OPTIONS)}

    def _refuse_unsupported(self) -> None:
        patterns = self.wanted["kernels"]
        for kernel in (self.running, self.next):
            if patterns and not any(fnmatchcase(kernel, pattern) for pattern in patterns):
                raise Refusal(f"kernel {kernel} is not among {', '.join(patterns)}; nothing was changed")
        packaged = any(name.startswith("doca-") for name in self.installed)
        if self.host.exists("/usr/bin/ofed_info") and not (self.doca and packaged) and not self.host.owes("initramfs"):
            raise Refusal("another of NVIDIA's stacks is installed: remove it with `ofed_uninstall.sh` first")
        if self.doca and not (self.wanted["version"] and self.wanted["repository"]):
            raise Refusal("doca-ofed needs driver_version and driver_repository")

    def _lock_plugin(self) -> list[str]:
        needed = isinstance(self.manager, Dnf) and self.wanted["version"] and Dnf.lock_plugin not in self.installed
        return [Dnf.lock_plugin] if needed else []

    def _inbox_packages(self) -> list[str]:
        wanted, manager = self.wanted["version"], self.manager
        packages = [name for name in manager.inbox if name not in self.installed]
        present = self.installed.get("rdma-core", "")
        right = bool(present) and (not wanted or is_version(present, wanted))
        if right and not packages:
            return self._lock_plugin()
        if not self.host.module.check_mode:
            manager.refresh(False)
        if wanted:
            version = present if right else self._choose("rdma-core", manager.versions_of("rdma-core"))
            names = dict.fromkeys((*manager.inbox, *manager.built_with_rdma_core()))
            packages = [manager.exactly(name, version) for name in names if self.installed.get(name) != version]
        return self._after_dry_run([*packages, *self._lock_plugin()])

    def _choose(self, name: str, offered: list[str]) -> str:
        fitting = [version for version in offered if is_version(version, self.wanted["version"])]
        if not fitting:
            there = ", ".join(dict.fromkeys(offered)) or "none"
            raise Refusal(f"no repository has {name} {self.wanted['version']}; they offer {there}")
        return max(fitting, key=in_order)

    def _doca_packages(self) -> list[str]:
        profile, manager, host = self.wanted["profile"], self.manager, self.host
        kernels = dict.fromkeys((self.running, self.next))
        headers = [manager.headers.format(k) for k in kernels if not host.exists(f"/lib/modules/{k}/build")]
        done = is_version(self.installed.get(profile, ""), self.wanted["version"])
        rest = ([] if done and self.has_vendor_modules(self.next) else headers) + self._lock_plugin()
        if done and not rest and f"/{self.wanted['version']}/" in host.text(manager.source):
            return []
        files = manager.repository_files(*self._repository())
        before = {path: host.content(path) for path in files}
        for path, content in files.items():
            host.write(path, content)
        if host.module.check_mode:
            return [] if done else [profile]
        try:
            manager.refresh(True)
            offered = manager.from_doca()
            if done:
                return self._after_dry_run(rest)
            exact = {name: max(offered[name], key=in_order) for name in offered.keys() & self.installed.keys()}
            exact[profile] = self._choose(profile, offered.get(profile, []))
            changing = (name for name in sorted(exact) if self.installed.get(name) != exact[name])
            packages = [manager.exactly(name, exact[name]) for name in changing if not is_protected(name)]
            return self._after_dry_run([*packages, *rest])
        except Refusal:
            for path, content in before.items():
                host.write(path, content)
            raise

    def _repository(self) -> tuple[str, bytes | None]:
        wanted = self.wanted
        release = dict(re.findall(r'^(\w+)="?([^"\n]*)', self.host.text("/etc/os-release"), re.MULTILINE))
        if release.get("ID") == "debian" and re.match(r"[0-9]+\.", self.host.text("/etc/debian_version")):
            release["VERSION_ID"] = self.host.text("/etc/debian_version").strip()
        base = wanted["repository"].rstrip("/")
        folder = wanted["folder"] or repository_folder(release, wanted["version"], os.uname().machine)
        address = f"{base}/{wanted['version']}/{folder}/"
        if wanted["signing_key"] == "none":
            return address, None
        usual = [*(address + name for name in (*self.manager.keys, RETIRED_KEYS)), f"{base}/{RETIRED_KEYS}"]
        failures = []
        for url in [wanted["signing_key"]] if wanted["signing_key"] else usual:
            try:
                return address, open_url(url, timeout=60).read(KEY_BYTES)
            except Exception as error:  # urllib's are of many kinds
                failures.append(f"{url}: {error}")
        raise Refusal(f"the repository's key cannot be read, so give its `signing_key`: {'; '.join(failures)}")

    def _after_dry_run(self, packages: list[str]) -> list[str]:
        touched = self.manager.touched_by(packages) if packages and not self.host.module.check_mode else []
        if protected := [name for name in touched if is_protected(name)]:
            raise Refusal(f"installing the stack would also change {', '.join(protected)}; nothing was installed")
        return packages

    def finish(self) -> dict[str, Any]:
        host = self.host
        if self.wanted["version"]:
            names = self.manager.from_doca() if self.doca else self.manager.built_with_rdma_core()
            names = {*names, self.wanted["profile"] if self.doca else "rdma-core"}
            self.manager.hold([name for name in self.installed if name in names and not is_protected(name)])
        settings = host.text(VENDOR_SETTINGS)
        if re.search(r"^RUN_FW_UPDATER_ONBOOT=(?!no$)", settings, re.MULTILINE):
            host.write(VENDOR_SETTINGS, re.sub(r"(?m)^(RUN_FW_UPDATER_ONBOOT=).*", r"\1no", settings))
        host.settle("no-opensm", self._disable_opensm)
        if not self.doca:
            if host.exists("/sys/module/mlx5_core") and self._lacks_driver(self.next):
                raise Refusal(f"kernel {self.next} has no mlx5_core: install its modules before the host reboots")
            return {"reboot_required": False}
        self._build_for_next_kernel()
        host.settle("gpu-modules", self._rebuild_gpu_modules)
        host.settle("initramfs", host.rebuild_initramfs)
        if host.in_image:
            return {"reboot_required": False}
        on_disk = host.ask("modinfo", "-F", "srcversion", "mlx5_core")[1].strip()
        loaded = "O" in host.text("/sys/module/mlx5_core/taint")
        return {"reboot_required": not loaded or on_disk != host.text("/sys/module/mlx5_core/srcversion").strip()}

    def _lacks_driver(self, kernel: str) -> bool:
        return self.host.exists(f"/lib/modules/{kernel}/modules.dep") and not self.module_path(kernel, "mlx5_core")

    def _disable_opensm(self) -> None:
        """DOCA's profiles bring OpenSM, which must not start on a node at the next boot."""
        for unit in ("opensm.service", "opensmd.service"):
            self.host.ask("systemctl", "disable", "--no-reload", unit)

    def _build_for_next_kernel(self) -> None:
        said = ""
        if not self.has_vendor_modules(self.next):
            self.host.owe("initramfs")
            if self.host.module.check_mode:
                return
            said = self.host.ask("dkms", "autoinstall", "-k", self.next)[1].strip()[-400:]
        if not self.has_vendor_modules(self.next):
            advice = "build them with DOCA's doca-kernel-support before the host reboots"
            raise Refusal(f"kernel {self.next} has none of DOCA's modules: {advice} ({said})")

    def _rebuild_gpu_modules(self) -> None:
        """nvidia_peermem loads only beside the RDMA stack that it was built against."""
        row = rf"^(nvidia[\w-]*)(?:/|, )([^,\s]+), {re.escape(self.next)}, [^:]+: installed"
        for name, version in re.findall(row, self.host.ask("dkms", "status")[1], re.MULTILINE):
            for action in ("build", "install"):
                self.host.run("dkms", action, "--force", f"{name}/{version}", "-k", self.next)


def main() -> None:
    texts = {name: {"type": "str", "default": ""} for name in ("version", "repository", "folder", "signing_key")}
    module = AnsibleModule(
        argument_spec={
            **texts,
            "step": {"type": "str", "choices": ["resolve", "finish"], "required": True},
            "stack": {"type": "str", "choices": ["inbox", "doca-ofed"], "required": True},
            "profile": {"type": "str", "default": "doca-ofed"},
            "kernels": {"type": "list", "elements": "str", "default": []},
            "in_image": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    answer(module, lambda host: getattr(Stack(host), module.params["step"])())


if __name__ == "__main__":
    main()
