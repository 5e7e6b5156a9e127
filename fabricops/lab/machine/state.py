"""A machine's hardware state: JSON, to which every part may add keys of its own.

name, index     its name and its number in the lab
booted          true for a host that runs in namespaces, false for one that is a folder
factory         true when roles are to configure it; false when it is built as intent wants it
platform        bare-metal or vm
model, nic_model, gpu_model     the server that it is, as in lab/models.py
boot_id, kernel, uptime_s
pci             by address: parent (an address, or None), vendor, device, class, driver, numa_node, present, files
cards           by slot, such as 0000:18:00: model, psid, drivers, firmware {flashed, running}
ports           by the NIC's name in intent: fabric, card, pci, device, number, link_layer, guid, node_guid,
                description, netdev, mac, mtu, addresses, counters, hw_counters, link, forced, and node_id: its name
                in the simulator, which stays when its card is swapped
bonds           by name: the names of its ports

The lab keeps a port's `link` (state, physical_state, rate_gbps, width, peer, lid, sm_lid, prefix, pkeys) in step with
the cables and the simulator. A key in `forced` wins over it.
"""

from __future__ import annotations

from typing import Any

State = dict[str, Any]
# The bit of a P_Key that full members have.
FULL_MEMBER = 0x8000


def link_of(port: State) -> State:
    return {**port["link"], **port["forced"]}


def bond_by_port(state: State) -> dict[str, str]:
    return {member: bond for bond, members in state["bonds"].items() for member in members}


def pci_chain(state: State, address: str) -> list[str]:
    """The addresses from the root port down to a device."""
    parent = state["pci"][address]["parent"]
    return [*pci_chain(state, parent), address] if parent else [address]


def pci_folder(state: State, address: str) -> str:
    chain = pci_chain(state, address)
    return f"/sys/devices/pci{chain[0][:7]}/{'/'.join(chain)}"


def on_bus(state: State, address: str) -> bool:
    return all(state["pci"][step]["present"] for step in pci_chain(state, address))


def driven_ports(state: State) -> dict[str, State]:
    """The ports that the kernel shows: their card is on the bus and has its driver."""
    ports = state["ports"].items()
    return {name: port for name, port in ports if on_bus(state, port["pci"]) and state["pci"][port["pci"]]["driver"]}


def device_folder(state: State, port: State) -> str:
    return f"{pci_folder(state, port['pci'])}/infiniband/{port['device']}"


def port_folder(state: State, port: State) -> str:
    return f"{device_folder(state, port)}/ports/{port['number']}"


def netdev_folder(state: State, port: State) -> str:
    return f"{pci_folder(state, port['pci'])}/net/{port['netdev']}"


def add_pci(state: State, address: str, parent: str | None, ids: tuple[int, int, int], driver: str | None) -> str:
    """Add a device with (vendor, device, class) `ids`, at `address` or the next free one, and return where it is."""
    while address in state["pci"]:
        address = f"{address[:8]}{int(address[8:10], 16) + 1:02x}{address[10:]}"
    state["pci"][address] = {
        **dict(zip(("vendor", "device", "class"), ids, strict=True)),
        "parent": parent,
        "driver": driver,
        "numa_node": int(address[5:7], 16) // 0x80,
        "present": True,
        "files": {},
    }
    return address


def driver_of(state: State, port: State) -> str:
    """The driver of a port's card, also while it is not bound."""
    return str(state["cards"][port["card"]].get("drivers", ["mlx5_core"])[0])
