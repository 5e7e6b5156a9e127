"""The GPUs on the PCI bus, and the PCIe links, ACS and IOMMU of those and of the declared NICs."""

from __future__ import annotations

import contextlib
import errno
import os
import threading

from fabricops.hosts.nics.locate import PCI_DEVICES, RDMA_DEVICES
from fabricops.hosts.pcie.tree import (
    ACCELERATORS,
    AMD,
    NO_ANSWER,
    NVIDIA,
    bridges_to_nearest,
    chain_of,
    direct_paths,
    gpu_chains,
    links_of,
    nic_chain,
)
from fabricops.hosts.reading import by_node_type, located, peek, selectors
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.hosts.nics.locate import Location
    from fabricops.hosts.pcie.tree import Chain
    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

ACS_CONTROLS, FURTHER_LINKS = "ACS controls", "further PCIe links of cards"
POWER_STATUS = "power/runtime_status"

# By vendor, the classes of its GPUs: 3D and VGA controllers; AMD's Instinct cards are accelerators or "other" displays.
_GPU_CLASSES = {NVIDIA: ("0x0302", "0x0300"), AMD: ("0x1200", "0x0380")}
_NVSWITCH_CLASS, _INFINIBAND_CLASS, _NETWORK_CLASS = "0x0680", "0x0207", "0x02"
_MELLANOX, _DMA_FUNCTION = "0x15b3", "0x2100"
_EXTENDED_CAPABILITIES, _ACS_CAPABILITY, _MOST_CAPABILITIES = 0x100, 0x000D, 480
_SEARCHING = threading.Lock()


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    return by_node_type(site, scope, lambda kind: {"nics": selectors(site, scope, kind), "vm": kind.platform == "vm"})


def read(host: Recorder, parameters: dict[str, Any]) -> None:
    keep_accelerators(host)
    gpus: tuple[Chain, ...] = ()
    with attempt():
        gpus = gpu_chains(host)
    for *_, gpu in gpus:
        with attempt():
            if host.maybe_text(f"{PCI_DEVICES}/{gpu}/current_link_width") == NO_ANSWER:
                host.keep(f"{PCI_DEVICES}/{gpu}", [POWER_STATUS])
    if not parameters["vm"]:
        _read_tree(host, [at for _, at in located(host, parameters["nics"])], gpus)


def keep_accelerators(host: Recorder) -> None:
    """The bus is searched once, by whichever reading comes first."""
    with _SEARCHING:
        if ACCELERATORS not in host.record["notes"]:
            host.keep_note(ACCELERATORS, lambda: _accelerators(host))


def _path(host: Recorder, folder: str) -> str:
    return os.path.realpath(host.local_path(folder)).removeprefix(host.local_path(""))


def _device_id(host: Recorder, folder: str) -> str:
    with contextlib.suppress(FileNotFoundError):
        return peek(host, f"{folder}/device")
    return ""


def _accelerators(host: Recorder) -> dict[str, Any]:
    """The GPUs, the number of NVSwitches, and of ConnectX cards the InfiniBand functions and Data Direct's."""
    found: dict[str, Any] = {"gpus": [], "nvswitches": 0, "infiniband": [], "dma": []}
    for address in sorted(os.listdir(host.local_path(PCI_DEVICES))):
        folder = f"{PCI_DEVICES}/{address}"
        with contextlib.suppress(FileNotFoundError):
            vendor = peek(host, f"{folder}/vendor")
            if vendor not in (NVIDIA, AMD, _MELLANOX):
                continue
            kind, place = peek(host, f"{folder}/class")[:6], host.local_path(folder)
            if vendor == _MELLANOX:
                if kind == _INFINIBAND_CLASS:
                    found["infiniband"].append(address)
                elif not kind.startswith(_NETWORK_CLASS) and _device_id(host, folder) == _DMA_FUNCTION:
                    found["dma"].append(_path(host, folder))
            elif kind in _GPU_CLASSES[vendor] and not os.path.exists(f"{place}/physfn"):
                driver = os.readlink(f"{place}/driver") if os.path.islink(f"{place}/driver") else ""
                ids = {"vendor": vendor, "device": _device_id(host, folder)}
                found["gpus"].append({"path": _path(host, folder), **ids, "driver": driver.rpartition("/")[2]})
            else:
                found["nvswitches"] += vendor == NVIDIA and kind == _NVSWITCH_CLASS
    return found


def _read_tree(host: Recorder, nics: list[Location], gpus: tuple[Chain, ...]) -> None:
    bridges: set[str] = set()
    for at in nics:
        with attempt():
            chain = nic_chain(at)
            _read_links(host, chain)
            bridges.update(bridges_to_nearest(chain, gpus))
            if chain and gpus:
                host.keep(f"{PCI_DEVICES}/{at.pci}", ["numa_node", "iommu_group/type"])
                host.maybe_link(f"{PCI_DEVICES}/{at.pci}/iommu")
    for chain in gpus:
        _read_links(host, chain)
        host.keep(f"{PCI_DEVICES}/{chain[-1]}", ["numa_node"])
        if len(chain) == 2:
            host.keep(f"{PCI_DEVICES}/{chain[0]}", ["current_link_width"])
    with attempt():
        for dma, gpu, ports in direct_paths(host) if gpus else ():
            bridges.update(ports)
            host.maybe_link(f"{PCI_DEVICES}/{dma}/iommu_group")
            host.maybe_link(f"{PCI_DEVICES}/{gpu}/iommu_group")
    host.keep_note(ACS_CONTROLS, lambda: {bridge: _acs_control(host, bridge) for bridge in sorted(bridges)})
    host.keep_note(FURTHER_LINKS, lambda: _further_links(host))
    with attempt():
        for at in nics:
            for path in host.note(FURTHER_LINKS).get(at.device, ()):
                _read_links(host, chain_of(path))


def _read_links(host: Recorder, chain: Chain) -> None:
    for upper, lower in links_of(chain):
        host.keep(f"{PCI_DEVICES}/{lower}", ["current_link_speed", "current_link_width"])
        for end in (upper, lower) if upper else (lower,):
            host.keep(f"{PCI_DEVICES}/{end}", ["max_link_speed", "max_link_width"])


def _further_links(host: Recorder) -> dict[str, list[str]]:
    """For each RDMA device whose chip has several PCIe links, the path of a function on each of the others."""
    chips: dict[str, list[str]] = {}
    with contextlib.suppress(FileNotFoundError):
        for device in sorted(os.listdir(host.local_path(RDMA_DEVICES))):
            with contextlib.suppress(OSError):
                chips.setdefault(peek(host, f"{RDMA_DEVICES}/{device}/sys_image_guid"), []).append(device)
    further = {}
    for devices in (devices for guid, devices in chips.items() if len(devices) > 1 and guid.strip("0:")):
        paths = {device: _path(host, f"{RDMA_DEVICES}/{device}/device") for device in devices}
        by_port = {path.rpartition("/")[0]: path for path in reversed(paths.values()) if len(chain_of(path)) > 1}
        for device, own in paths.items() if len(by_port) > 1 else ():
            further[device] = sorted(path for port, path in by_port.items() if port != own.rpartition("/")[0])
    return further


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
