"""Network interfaces in /sys/class/net. On a booted host, what `ip link` can change comes from the real kernel."""

from __future__ import annotations

from fabricops.lab.machine.state import FULL_MEMBER, State, driven_ports, link_of, netdev_folder, pci_folder
from fabricops.lab.machine.tree import Tree

ORDER = 13
MANAGEMENT = "mgmt0"
_VIRTUAL = "/sys/devices/virtual/net"
_FROM_KERNEL = ("mtu", "operstate", "carrier", "flags")
_ARPHRD = {"Ethernet": 1, "InfiniBand": 32}


def write(state: State, tree: Tree) -> None:
    for name, mtu in (("lo", 65536), (MANAGEMENT, 1500)):
        tree.link(f"/sys/class/net/{name}", f"{_VIRTUAL}/{name}")
        tree.files(f"{_VIRTUAL}/{name}", {"mtu": mtu, "operstate": "up", "carrier": 1})
    ports = driven_ports(state)
    for index, (name, port) in enumerate(state["ports"].items(), start=3):
        if name in ports and port["netdev"]:
            _write_interface(state, port, index, tree)
    for bond, members in state["bonds"].items():
        _write_bond(state, bond, [ports[name] for name in members if name in ports], tree)


def _write_interface(state: State, port: State, index: int, tree: Tree) -> None:
    folder, link = netdev_folder(state, port), link_of(port)
    up = link["state"] == "ACTIVE"
    tree.link(f"/sys/class/net/{port['netdev']}", folder)
    tree.link(f"{folder}/device", pci_folder(state, port["pci"]))
    tree.files(folder, {"ifindex": index, "iflink": index, "dev_port": port["number"] - 1, "address": port["mac"]})
    tree.files(folder, {"type": _ARPHRD[port["link_layer"]], "speed": int(link["rate_gbps"] * 1000) if up else -1})
    tree.files(folder, {"mtu": port["mtu"], "operstate": "up" if up else "down", "carrier": int(up), "flags": "0x1003"})
    if port["link_layer"] == "InfiniBand":
        tree.files(folder, {"mode": "datagram", "pkey": f"{link['pkeys'][0] | FULL_MEMBER:#06x}"})
    for name in _FROM_KERNEL if state["booted"] else ():
        tree.link(f"{folder}/{name}", f"{_VIRTUAL}/{port['netdev']}/{name}")


def _write_bond(state: State, bond: str, members: list[State], tree: Tree) -> None:
    folder = f"/sys/devices/virtual/bond/{bond}" if state["booted"] else f"{_VIRTUAL}/{bond}"
    used = [port for port in members if port.get("aggregator", 1) == 1]
    active = [link_of(port)["rate_gbps"] for port in used if link_of(port)["state"] == "ACTIVE"]
    tree.link(f"/sys/class/net/{bond}", folder)
    tree.files(folder, {"operstate": "up" if active else "down", "speed": int(sum(active) * 1000) or -1})
    tree.file(f"{folder}/mtu", min((port["mtu"] for port in members), default=1500))
    tree.files(f"{folder}/bonding", {"mode": "802.3ad 4", "slaves": " ".join(port["netdev"] for port in members)})
    tree.file(f"{folder}/bonding/ad_aggregator", 1)
    for port in members:
        own = netdev_folder(state, port)
        tree.link(f"{own}/master", folder)
        tree.file(f"{own}/bonding_slave/mii_status", "up" if link_of(port)["state"] == "ACTIVE" else "down")
        tree.file(f"{own}/bonding_slave/ad_aggregator_id", port.get("aggregator", 1))
