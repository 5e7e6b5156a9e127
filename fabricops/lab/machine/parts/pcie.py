"""PCIe links, error counts, ACS and the IOMMU.

A device in `pci` may have `best` (the `speed` that it can do, where that is not the usual one), `link` (the `speed` and
`width` that it trained to, where that is not its best), `silent` (it has fallen off the bus, and the kernel still lists
it), `errors` (by the name of the AER file), `acs` (its control register) and `iommu_group`. `iommu` is the type of the
machine's IOMMU groups, and `iommu_unit` the folder of an IOMMU that is not Intel's.
"""

from __future__ import annotations

import struct
from typing import Any

from fabricops.lab.machine.state import State, on_bus, pci_chain, pci_folder
from fabricops.lab.machine.tree import Tree

ORDER = 14
SPEED_GTS, WIDTH = 32, 16
# Source validation, request and completion redirection, upstream forwarding: what Linux turns on for an IOMMU.
ACS_ON = 0x001D
_BRIDGE = 0x0604
_TOTALS = {"aer_dev_correctable": ("BadTLP", "COR"), "aer_dev_nonfatal": ("CmpltTO", "NONFATAL")}
_TOTALS["aer_dev_fatal"] = ("DLP", "FATAL")
_UNIT = "/sys/devices/virtual/iommu/dmar0"


def equip(state: State, site: Any, node: Any) -> None:
    """A card of 800 Gb/s has the next generation of PCIe, and so has the port above it."""
    for nic in node.type.nics.values():
        if (site.rate_gbps(node.name, nic) or 0) > 400:
            for address in pci_chain(state, state["ports"][nic.name]["pci"])[-2:]:
                state["pci"][address]["best"] = {"speed": 2 * SPEED_GTS}


def boot(state: State) -> None:
    for device in state["pci"].values():
        device.pop("errors", None)


def write(state: State, tree: Tree) -> None:
    unit = state.get("iommu_unit", _UNIT)
    tree.folder(unit)
    for number, (address, device) in enumerate(state["pci"].items()):
        if not on_bus(state, address):
            continue
        folder, group = pci_folder(state, address), device.get("iommu_group", number)
        tree.files(folder, _link(device))
        if device["class"] >> 8 == _BRIDGE:
            tree.binary(f"{folder}/config", _configuration(device))
            continue
        tree.file(f"{folder}/local_cpulist", f"{device['numa_node'] * 32}-{device['numa_node'] * 32 + 31}")
        for name, (kind, total) in _TOTALS.items():
            count = device.get("errors", {}).get(name, 0)
            tree.file(f"{folder}/{name}", f"{kind} {count}\nTOTAL_ERR_{total} {count}")
        tree.file(f"/sys/kernel/iommu_groups/{group}/type", state.get("iommu", "identity"))
        tree.link(f"{folder}/iommu_group", f"/sys/kernel/iommu_groups/{group}")
        tree.link(f"{folder}/iommu", unit)
    if state.get("iommu", "identity") != "identity" and unit == _UNIT:
        tree.file("/proc/cmdline", f"BOOT_IMAGE=/boot/vmlinuz-{state['kernel']} root=/dev/sda1 ro intel_iommu=on")


def _link(device: State) -> State:
    best, link = device.get("best", {}).get("speed", SPEED_GTS), device.get("link", {})
    files = {"max_link_speed": f"{best:.1f} GT/s PCIe", "max_link_width": WIDTH}
    if device.get("silent"):  # the link's status register reads as all ones
        return files | {"current_link_speed": "Unknown", "current_link_width": 0x3F, "power/runtime_status": "active"}
    speed = f"{link.get('speed', best):.1f} GT/s PCIe"
    return files | {"current_link_speed": speed, "current_link_width": link.get("width", WIDTH)}


def _configuration(bridge: State) -> bytes:
    """Its ids, and two extended capabilities: error reporting at 0x100 and ACS at 0x148. The rest is left off."""
    space = bytearray(0x150)
    struct.pack_into("<HH", space, 0, bridge["vendor"], bridge["device"])
    struct.pack_into("<I", space, 0x100, 0x148 << 20 | 1 << 16 | 0x0001)
    struct.pack_into("<IHH", space, 0x148, 1 << 16 | 0x000D, 0x005F, bridge.get("acs", 0))
    return bytes(space)
