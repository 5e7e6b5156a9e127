"""What tells a virtual machine from a server, and the flat PCI bus of a cloud's guests."""

from __future__ import annotations

from typing import Any

from fabricops.lab.machine.state import State, on_bus, pci_folder
from fabricops.lab.machine.tree import Tree

ORDER = 30
_BRIDGE = 0x0604


def equip(state: State, site: Any, node: Any) -> None:
    if state["model"] == "cloud-vm":
        state["platform"] = "vm"
        devices = {address: each for address, each in state["pci"].items() if each["class"] >> 8 != _BRIDGE}
        state["pci"] = {address: each | {"parent": None} for address, each in devices.items()}


def write(state: State, tree: Tree) -> None:
    features = "0000,0001,0002,009F" if state["platform"] == "vm" else "0000,0001,0002"
    tree.file("/sys/devices/system/cpu/modalias", f"cpu:type:x86,ven0000fam0006mod008F:feature:,{features}")
    for port in state["ports"].values() if state.get("model") == "cloud-vm" else ():
        if on_bus(state, port["pci"]):  # a virtual function has no link of its own
            tree.files(pci_folder(state, port["pci"]), {"current_link_speed": "Unknown", "current_link_width": 0})
