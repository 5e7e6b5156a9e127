"""The PCIe links, ACS and IOMMU of the declared NICs and of the GPUs, and the state of the GPUs' driver."""

from __future__ import annotations

import contextlib
import errno
import os

from fabricops.hosts.nics.locate import PCI_DEVICES
from fabricops.hosts.pcie.tree import ACCELERATORS, NVIDIA, bridges_to_nearest, gpu_chains, links_of, nic_chain
from fabricops.hosts.reading import by_node_type, find_process, lines_with, located, peek, selectors
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.hosts.nics.locate import Location
    from fabricops.hosts.pcie.tree import Chain
    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

ACS_CONTROLS = "ACS controls"
FABRIC_MANAGER = "nv-fabricmanager"
FABRIC_MANAGER_VERSION = (FABRIC_MANAGER, "--version")
GPU_DRIVER = "/proc/driver/nvidia/version"
GPU_DRIVER_OPTIONS = "/proc/driver/nvidia/params"
KERNEL_RELEASE = "/proc/sys/kernel/osrelease"
KERNEL_LOG = ("dmesg",)
PEER_MEMORY = ("/sys/module/nvidia_peermem/version", "/sys/kernel/mm/memory_peers/nv_mem/version")
SLOWDOWNS = ("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown", "sw_thermal_slowdown")
THROTTLING = (
    "nvidia-smi",
    f"--query-gpu=pci.bus_id,{','.join(f'clocks_throttle_reasons.{name}' for name in SLOWDOWNS)}",
    "--format=csv,noheader",
)

# By vendor, the classes of its GPUs: 3D and VGA controllers; AMD's Instinct cards are accelerators or "other" displays.
_GPU_CLASSES = {NVIDIA: ("0x0302", "0x0300"), "0x1002": ("0x1200", "0x0380")}
_NVSWITCH_CLASS = "0x0680"
_EXTENDED_CAPABILITIES, _ACS_CAPABILITY, _MOST_CAPABILITIES = 0x100, 0x000D, 480
_TOOL_TIMEOUT_S = 15


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    return by_node_type(
        site,
        scope,
        lambda kind: {"nics": selectors(site, scope, kind), "vm": kind.platform == "vm", "gpudirect": kind.gpudirect},
    )


def read(host: Recorder, parameters: dict[str, Any]) -> None:
    host.keep_note(ACCELERATORS, lambda: _accelerators(host))
    gpus: tuple[Chain, ...] = ()
    with attempt():
        gpus = gpu_chains(host)
    if not parameters["vm"]:
        _read_tree(host, [at for _, at in located(host, parameters["nics"])], gpus)
    found = host.note(ACCELERATORS)
    if any(gpu["driver"] == "nvidia" for gpu in found["gpus"]):
        _read_gpu_driver(host, parameters["gpudirect"], bool(found["nvswitches"]))


def _accelerators(host: Recorder) -> dict[str, Any]:
    gpus, nvswitches = [], 0
    for address in sorted(os.listdir(host.local_path(PCI_DEVICES))):
        folder = f"{PCI_DEVICES}/{address}"
        with contextlib.suppress(FileNotFoundError):
            vendor = peek(host, f"{folder}/vendor")
            if vendor not in _GPU_CLASSES:
                continue
            kind, place = peek(host, f"{folder}/class")[:6], host.local_path(folder)
            nvswitches += vendor == NVIDIA and kind == _NVSWITCH_CLASS
            if kind in _GPU_CLASSES[vendor] and not os.path.exists(f"{place}/physfn"):
                driver = os.readlink(f"{place}/driver") if os.path.islink(f"{place}/driver") else ""
                path = os.path.realpath(place).removeprefix(host.local_path(""))
                gpus.append({"path": path, "vendor": vendor, "driver": driver.rpartition("/")[2]})
    return {"gpus": gpus, "nvswitches": nvswitches}


def _read_tree(host: Recorder, nics: list[Location], gpus: tuple[Chain, ...]) -> None:
    bridges: set[str] = set()
    for at in nics:
        with attempt():
            chain = nic_chain(at)
            _read_links(host, chain, ("speed", "width"))
            bridges.update(bridges_to_nearest(chain, gpus))
            if chain and gpus:
                host.keep(f"{PCI_DEVICES}/{at.pci}", ["numa_node", "iommu_group/type"])
                host.maybe_link(f"{PCI_DEVICES}/{at.pci}/iommu")
    for chain in gpus:
        _read_links(host, chain, ("width",))
        host.keep(f"{PCI_DEVICES}/{chain[-1]}", ["numa_node"])
    host.keep_note(ACS_CONTROLS, lambda: {bridge: _acs_control(host, bridge) for bridge in sorted(bridges)})


def _read_links(host: Recorder, chain: Chain, qualities: tuple[str, ...]) -> None:
    for upper, lower in links_of(chain):
        host.keep(f"{PCI_DEVICES}/{lower}", [f"{of}_link_{name}" for of in ("current", "max") for name in qualities])
        if upper:
            host.keep(f"{PCI_DEVICES}/{upper}", [f"max_link_{name}" for name in qualities])


def _acs_control(host: Recorder, bridge: str) -> int | None:
    """A bridge's ACS control register; None when it has no ACS. Reading all of its configuration would be slow."""
    with open(host.local_path(f"{PCI_DEVICES}/{bridge}/config"), "rb", buffering=0) as config:
        if os.fstat(config.fileno()).st_size == _EXTENDED_CAPABILITIES:  # conventional PCI
            return None
        offset = _EXTENDED_CAPABILITIES
        for _ in range(_MOST_CAPABILITIES):
            data = os.pread(config.fileno(), 8, offset)
            if len(data) < 8:
                raise OSError(errno.EACCES, "only root may read a bridge's configuration")
            header = int.from_bytes(data[:4], "little")
            if header & 0xFFFF == _ACS_CAPABILITY:
                return int.from_bytes(data[6:], "little")
            offset = header >> 20 & 0xFFC
            if not offset:
                return None
            if header == 0xFFFFFFFF or offset < _EXTENDED_CAPABILITIES:
                break
    raise OSError(errno.EIO, f"the configuration of {bridge} is garbled")


def _read_gpu_driver(host: Recorder, gpudirect: str | None, has_nvswitch: bool) -> None:
    host.keep("", [path[1:] for path in (KERNEL_RELEASE, GPU_DRIVER, GPU_DRIVER_OPTIONS, *PEER_MEMORY)])
    with attempt():
        if gpudirect == "peermem" and not any(host.maybe_text(path) is not None for path in PEER_MEMORY):
            host.keep_output(KERNEL_LOG, _TOOL_TIMEOUT_S, lines_with("peer_memory_client"))
    if has_nvswitch:
        host.keep_note(FABRIC_MANAGER, lambda: find_process(host, FABRIC_MANAGER))
        with attempt():
            if not host.note(FABRIC_MANAGER):
                host.keep_output(FABRIC_MANAGER_VERSION, _TOOL_TIMEOUT_S)
    host.keep_output(THROTTLING, _TOOL_TIMEOUT_S)
