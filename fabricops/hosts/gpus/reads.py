"""The state of the GPUs' driver, NVIDIA's or AMD's, and of the fabric manager."""

from __future__ import annotations

import contextlib
import os

from fabricops.hosts.nics.locate import PCI_DEVICES
from fabricops.hosts.pcie.reads import keep_accelerators
from fabricops.hosts.pcie.tree import ACCELERATORS
from fabricops.hosts.reading import by_node_type, find_process, lines_with, located, peek, selectors
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

FABRIC_MANAGER = "nv-fabricmanager"
FABRIC_MANAGER_VERSION = (FABRIC_MANAGER, "--version")
NVSWITCH_BRIDGE = "NVSwitches behind a ConnectX function"
GPU_DRIVER = "/proc/driver/nvidia/version"
GPU_DRIVER_OPTIONS = "/proc/driver/nvidia/params"
KERNEL_RELEASE = "/proc/sys/kernel/osrelease"
KERNEL_LOG = ("dmesg",)
PEER_MEMORY = ("/sys/module/nvidia_peermem/version", "/sys/kernel/mm/memory_peers/nv_mem/version")
# All that NCCL looks for before version 2.23.
REGISTERED_PEER_MEMORY = (PEER_MEMORY[1], "/sys/kernel/mm/memory_peers/nv_mem_nc/version")
AMD_PEER_MEMORY = tuple(f"/sys{folder}/memory_peers/amdkfd/version" for folder in ("/kernel/mm", "/kernel", ""))
KERNEL_SYMBOLS, PEER_MEMORY_SYMBOL = "/proc/kallsyms", "ib_register_peer_memory_client"
DMABUF_OPTIONS = ("CONFIG_DMABUF_MOVE_NOTIFY", "CONFIG_PCI_P2PDMA")
SLOWDOWNS = ("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown", "sw_thermal_slowdown")
THROTTLING = (
    "nvidia-smi",
    f"--query-gpu=pci.bus_id,{','.join(f'clocks_throttle_reasons.{name}' for name in SLOWDOWNS)}",
    "--format=csv,noheader",
)

_HGX_BLACKWELL = ("0x2901", "0x3182")  # B200 and B300
_TOOL_TIMEOUT_S = 15


def kernel_configuration(release: str) -> str:
    return f"/boot/config-{release}"


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    return by_node_type(
        site,
        scope,
        lambda kind: {"nics": selectors(site, scope, kind), "vm": kind.platform == "vm", "gpudirect": kind.gpudirect},
    )


def read(host: Recorder, parameters: dict[str, Any]) -> None:
    keep_accelerators(host)
    found = host.note(ACCELERATORS)
    drivers = {gpu["driver"] for gpu in found["gpus"]}
    if "amdgpu" in drivers:
        with attempt():
            _read_amd_driver(host)
    if "nvidia" in drivers:
        _read_nvidia_driver(host, parameters["gpudirect"])
        if not found["nvswitches"]:
            host.keep_note(NVSWITCH_BRIDGE, lambda: _has_nvswitch_bridge(host, found, parameters))
        with attempt():
            if found["nvswitches"] or host.note(NVSWITCH_BRIDGE):
                _read_fabric_manager(host)
        host.keep_output(THROTTLING, _TOOL_TIMEOUT_S)


def _read_nvidia_driver(host: Recorder, gpudirect: str | None) -> None:
    paths = (KERNEL_RELEASE, GPU_DRIVER, GPU_DRIVER_OPTIONS, *PEER_MEMORY, *REGISTERED_PEER_MEMORY)
    host.keep("", [path[1:] for path in paths])
    with attempt():
        if gpudirect == "peermem" and not any(host.maybe_text(path) is not None for path in PEER_MEMORY):
            host.keep_output(KERNEL_LOG, _TOOL_TIMEOUT_S, lines_with("peer_memory_client"))


def _read_amd_driver(host: Recorder) -> None:
    host.keep("", [path[1:] for path in (KERNEL_RELEASE, *AMD_PEER_MEMORY)])
    host.keep_filtered(kernel_configuration(host.text(KERNEL_RELEASE)), lines_with(*DMABUF_OPTIONS))
    if all(host.maybe_text(path) is None for path in AMD_PEER_MEMORY):
        host.keep_note(PEER_MEMORY_SYMBOL, lambda: _kernel_has(host, PEER_MEMORY_SYMBOL))


def _kernel_has(host: Recorder, function: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        symbols = peek(host, KERNEL_SYMBOLS)
        return f" t {function}" in symbols or f" T {function}" in symbols
    return False


def _has_nvswitch_bridge(host: Recorder, found: dict[str, Any], parameters: dict[str, Any]) -> bool:
    """On bare metal the GPUs' model tells. Else a function's product data does, which is slow to read, and root's."""
    if not parameters["vm"] and any(gpu["device"] in _HGX_BLACKWELL for gpu in found["gpus"]):
        return True
    declared = {at.pci for _, at in located(host, parameters["nics"])} if found["infiniband"] else ()
    for address in found["infiniband"]:
        with contextlib.suppress(OSError):
            folder = f"{PCI_DEVICES}/{address}"
            physical = address not in declared and not os.path.exists(host.local_path(f"{folder}/physfn"))
            if physical and "SW_MNG" in peek(host, f"{folder}/vpd"):
                return True
    return False


def _read_fabric_manager(host: Recorder) -> None:
    host.keep_note(FABRIC_MANAGER, lambda: find_process(host, FABRIC_MANAGER))
    if not host.note(FABRIC_MANAGER):
        host.keep_output(FABRIC_MANAGER_VERSION, _TOOL_TIMEOUT_S)
