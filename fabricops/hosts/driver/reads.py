"""The RDMA stack: its packages, the modules that run, and those that the next boot will load."""

from __future__ import annotations

from fabricops.hosts.gpus.reads import GPU_DRIVER_OPTIONS, KERNEL_RELEASE
from fabricops.hosts.nics.locate import INTERFACES
from fabricops.hosts.nics.reads import DRIVER_TAINT, VENDOR_STACK
from fabricops.hosts.reading import by_node_type, config_files, lines_with, located, selectors
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.sections.nodes import NodeType
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

DPKG_STATUS = "/var/lib/dpkg/status"
VERSION_LOCKS = "/etc/dnf/plugins/versionlock.list"
HOSTNAME = "/proc/sys/kernel/hostname"
GRUB = "/etc/default/grub"
DEFAULT_KERNEL = ["grubby", "--default-kernel"]
BUILD_LOADED = "/sys/module/mlx5_core/srcversion"
BUILD_ON_DISK = ["modinfo", "-F", "srcversion", "mlx5_core"]
VENDOR_SETTINGS = "/etc/infiniband/openib.conf"
OPTION_FOLDERS = ("/etc/modprobe.d", "/run/modprobe.d", "/usr/local/lib/modprobe.d", "/lib/modprobe.d")
LOAD_FOLDERS = ("/etc/modules-load.d", "/run/modules-load.d", "/usr/lib/modules-load.d")
OWN_OPTIONS, OWN_MODULES = "/etc/modprobe.d/zz-fabricops.conf", "/etc/modules-load.d/fabricops.conf"
IPOIB_RULE = "/etc/udev/rules.d/90-fabricops-ipoib.rules"
PACKAGES = ("rdma-core", "ibverbs-providers", "libibverbs", "doca-ofed", "doca-roce", "doca-networking", "doca-all")


def rpm_query(profile: str) -> list[str]:
    return ["rpm", "--query", "--queryformat", r"%{NAME} %{VERSION}-%{RELEASE}\n", *dict.fromkeys((*PACKAGES, profile))]


def module_index(kernel: str) -> str:
    return f"/lib/modules/{kernel}/modules.dep"


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    def parameters(kind: NodeType) -> dict[str, Any]:
        if kind.driver is None:
            return {}
        modules = {name: list(options) for name, options in kind.modules.items()}
        wanted = {"modules": modules, "profile": kind.driver.profile, "drift": scope.purpose == "drift"}
        return {**wanted, "nics": [nic for nic in selectors(site, scope, kind) if not nic["roce"]]}

    return by_node_type(site, scope, parameters)


def read(host: Recorder, wanted: dict[str, Any]) -> None:
    host.keep("", [path[1:] for path in (KERNEL_RELEASE, HOSTNAME, DRIVER_TAINT, BUILD_LOADED)])
    if wanted["drift"]:
        for step in (_read_packages, _read_kernels, _read_modules, _read_interfaces):
            with attempt():
                step(host, wanted)


def _read_packages(host: Recorder, wanted: dict[str, Any]) -> None:
    starts = tuple(f"Package: {name}\n" for name in (*PACKAGES, wanted["profile"]))

    def own_packages(text: str) -> str:
        blocks = (block.splitlines() for block in text.split("\n\n") if block.startswith(starts))
        fields = ("Package:", "Status:", "Version:")
        return "\n\n".join("\n".join(line for line in block if line.startswith(fields)) for block in blocks)

    host.keep_filtered(DPKG_STATUS, own_packages)
    host.keep_filtered(VENDOR_SETTINGS, lines_with("RUN_FW_UPDATER_ONBOOT"))
    host.maybe_link(VENDOR_STACK)
    if host.maybe_text(DPKG_STATUS) is None:
        host.keep_filtered(VERSION_LOCKS, lines_with("rdma-core", "doca-"))
        host.maybe_run(rpm_query(wanted["profile"]))


def _read_kernels(host: Recorder, wanted: dict[str, Any]) -> None:
    names = {"mlx5_core", "mlx5_ib", *wanted["modules"]}

    def own_modules(text: str) -> str:
        paths = (line.partition(":")[0] for line in text.splitlines())
        return "\n".join(p for p in paths if p.rpartition("/")[2].partition(".")[0].replace("-", "_") in names)

    host.keep_filtered(GRUB, lines_with("GRUB_DEFAULT"))
    host.keep_outputs([BUILD_ON_DISK, DEFAULT_KERNEL])
    host.keep_filtered(module_index(host.text(KERNEL_RELEASE)), own_modules)
    for name in host.maybe_listing("/boot") or ():
        if name.startswith("vmlinuz-"):
            host.keep_filtered(module_index(name.removeprefix("vmlinuz-")), own_modules)


def _read_modules(host: Recorder, wanted: dict[str, Any]) -> None:
    def own_options(text: str) -> str:
        lines = (line.split() for line in text.replace("\\\n", " ").splitlines())
        own = (words for words in lines if words[:1] == ["options"] and len(words) > 2)
        return "\n".join(" ".join(words) for words in own if words[1].replace("-", "_") in wanted["modules"])

    for name, options in wanted["modules"].items():
        host.maybe_link(f"/sys/module/{name}")
        host.keep(f"/sys/module/{name}/parameters", options)
    host.keep("", [path[1:] for path in (GPU_DRIVER_OPTIONS, OWN_OPTIONS, OWN_MODULES, IPOIB_RULE)])
    for path in config_files(host, LOAD_FOLDERS):
        host.keep_filtered(path, str)
    for path in config_files(host, OPTION_FOLDERS):  # other modules' options may hold secrets
        host.keep_filtered(path, str if path == OWN_OPTIONS else own_options)


def _read_interfaces(host: Recorder, wanted: dict[str, Any]) -> None:
    for _, at in located(host, wanted["nics"]):
        with attempt():
            if at.netdev:
                host.keep(f"{INTERFACES}/{at.netdev}", ["mode", "mtu"])
