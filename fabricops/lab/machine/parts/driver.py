"""The kernel's modules, and the driver's files on disk. A host shares this machine's kernel, and loads nothing into it.

driver          vendor: the build of the vendor's mlx5_core that runs, or None; modules: the options of each one loaded
driver_intent   on a host that is a folder: what the role would have left
slurmd          on a host that is a folder: the limits of a slurmd that it pretends to run
"""

from __future__ import annotations

import os
from typing import Any

from fabricops.lab.machine.answers import answer
from fabricops.lab.machine.machine import launcher
from fabricops.lab.machine.state import State, driven_ports, netdev_folder
from fabricops.lab.machine.tree import Tree

ORDER = 22
INBOX_BUILD = "5D1B0C6E7A0F4E3B9C2A718"
_IN_KERNEL = {
    "drivers/net/ethernet/mellanox/mlx5/core": ("mlx5_core",),
    "drivers/infiniband/hw/mlx5": ("mlx5_ib",),
    "drivers/infiniband/ulp/ipoib": ("ib_ipoib",),
    "drivers/infiniband/core": ("ib_core", "ib_uverbs", "ib_umad", "rdma_cm", "rdma_ucm"),
}
_UNITS = "/etc/systemd/system"
_BOOT_UNIT = """[Unit]
Description=What the kernel and udev would do at boot
DefaultDependencies=no
Before=sysinit.target
[Service]
Type=oneshot
ExecStart=/usr/local/sbin/lab-kernel boot
"""
# The kernel grants no host more than this machine has, so slurmd is shown with the limits that its unit asks for.
_SLURMD_LIMITS = "[Service]\nExecStartPost=-/usr/local/sbin/lab-kernel limits $MAINPID"
_IPOIB_RULE = 'PROGRAM="/bin/sh -c \'echo {mode} > %S%p/mode\'", ATTR{{mtu}}="{mtu}"'


def limits_text(memlock: object, open_files: object) -> str:
    rows = [("Limit", "Soft Limit", "Hard Limit", "Units"), ("Max open files", open_files, open_files, "files")]
    rows.append(("Max locked memory", memlock, memlock, "bytes"))
    return "".join(f"{name:<26}{soft!s:<21}{hard!s:<21}{unit:<10}\n" for name, soft, hard, unit in rows)


def kernel_of(state: State) -> str:
    return os.uname().release if state["booted"] else str(state["kernel"])


def equip(state: State, site: Any, node: Any) -> None:
    driver = node.type.driver
    state["offered_modules"] = list(node.type.modules)
    if driver and not state["factory"]:
        version = driver.version or ("44.0-2" if driver.stack == "inbox" else "3.2.0")
        package = "rdma-core" if driver.stack == "inbox" else driver.profile
        ipoib = {"mode": driver.ipoib.mode, "mtu": driver.ipoib.mtu or 2044} if driver.ipoib else {}
        state["driver_intent"] = {"package": package, "version": version, "modules": node.type.modules, "ipoib": ipoib}
        state["driver_intent"]["open_files"] = driver.open_files or 131072
        if driver.kernels:
            state["kernel"] = driver.kernels[0].replace("*", "0").replace("?", "0")
        for port in (port for port in state["ports"].values() if port["link_layer"] == "InfiniBand"):
            port.update(ipoib)


def boot(state: State) -> None:
    intent = state.get("driver_intent", {})
    vendor = intent["version"] if intent.get("package", "").startswith("doca-") else None
    state["driver"] = {"vendor": vendor, "modules": dict(intent.get("modules", {}))}


def install(state: State, tree: Tree) -> None:
    if not state["ports"]:
        return
    kernel, intent = kernel_of(state), state.get("driver_intent")
    top = "updates/dkms" if state["driver"]["vendor"] else "kernel"
    paths = {name: f"{top}/{folder}" for folder, names in _IN_KERNEL.items() for name in names}
    paths = dict.fromkeys(state.get("offered_modules", ()), "updates/dkms") | paths
    tree.file(f"/lib/modules/{kernel}/modules.dep", "\n".join(f"{at}/{name}.ko:" for name, at in paths.items()))
    if state["booted"]:
        tree.folder(f"/lib/modules/{kernel}/build")
        tree.program("/usr/local/sbin/lab-kernel", launcher("lab-kernel"))
        tree.files(_UNITS, {"lab-kernel.service": _BOOT_UNIT, "slurmd.service.d/lab.conf": _SLURMD_LIMITS})
        tree.link(f"{_UNITS}/sysinit.target.wants/lab-kernel.service", f"{_UNITS}/lab-kernel.service")
    elif intent:
        _install_as_intended(intent, tree)


def _install_as_intended(intent: State, tree: Tree) -> None:
    packages = (intent["package"], "ibverbs-providers")
    blocks = (f"Package: {name}\nStatus: hold ok installed\nVersion: {intent['version']}\n" for name in packages)
    tree.file("/var/lib/dpkg/status", "\n".join(blocks))
    tree.file("/etc/security/limits.conf", f"* - memlock unlimited\n* - nofile {intent['open_files']}")
    tree.file("/etc/modules-load.d/fabricops.conf", "\n".join(intent["modules"]))
    options = ((name, *option) for name, own in intent["modules"].items() for option in own.items())
    tree.file("/etc/modprobe.d/zz-fabricops.conf", "\n".join(f"options {m} {key}={value}" for m, key, value in options))
    if intent["ipoib"]:
        settings = _IPOIB_RULE.format_map(intent["ipoib"])
        tree.file("/etc/udev/rules.d/90-fabricops-ipoib.rules", f'ACTION=="add", ATTR{{type}}=="32", {settings}')


def write(state: State, tree: Tree) -> None:
    if not state["ports"]:
        return
    driver = state["driver"]
    build = driver["vendor"] or INBOX_BUILD
    tree.files("/sys/module/mlx5_core", {"taint": "OE" if driver["vendor"] else "", "srcversion": build})
    for name, options in driver["modules"].items():
        if not name.startswith("nvidia"):  # those follow `gpu_driver`
            tree.file(f"/sys/module/{name}/initstate", "live")
            tree.files(f"/sys/module/{name}/parameters", options)
    if not state["booted"]:
        answer(tree, "modinfo -F srcversion mlx5_core", f"{build}\n")
    for port in driven_ports(state).values():
        if port["netdev"] and "mode" in port:
            tree.file(f"{netdev_folder(state, port)}/mode", port["mode"])
    if limits := state.get("slurmd"):
        tree.files("/proc/977", {"comm": "slurmd", "limits": limits_text(limits["memlock"], limits["open_files"])})
