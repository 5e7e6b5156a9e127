"""Addresses and routes, as `ip` prints them. A booted host has the real program, and gets them at its boot.

`rules` has, by the name of a port, the table for packets from its address. `routes` has that table's entries, each as
[destination, gateway]. `interfaces` has those that are no port's, by name: their `kind` and `address`.
A port may have `extra_addresses`, which it got before its own. `planned` names the ports whose address intent gives.
"""

from __future__ import annotations

import ipaddress
import json
from typing import Any

from fabricops.lab.machine.answers import answer
from fabricops.lab.machine.parts.net import MANAGEMENT
from fabricops.lab.machine.state import State, bond_by_port, driven_ports, link_of
from fabricops.lab.machine.tree import Tree

ORDER = 17
_FIRST_TABLE = 100
_MANAGER = "NetworkManager.service"
_MANAGEMENT_NETWORK = ipaddress.ip_network("172.20.0.0/16")


def equip(state: State, site: Any, node: Any) -> None:
    """Each RoCE rail gets an address if intent names no subnet, and a table of its own that leads to its gateway."""
    state["rules"], state["routes"], state["planned"] = {}, {}, []
    for table, (name, port) in enumerate(state["ports"].items(), start=_FIRST_TABLE):
        rail = node.type.nics[name].rail
        if planned := site.fabrics[node.type.nics[name].fabric].addresses.get((node.name, name)):
            state["planned"].append(name)
            port["addresses"], state["rules"][name] = [planned.address], table
            own = [str(ipaddress.ip_interface(planned.address).network), None]
            state["routes"][name] = [own, ["default", planned.gateway]] if planned.gateway else [own]
        if planned or port["link_layer"] != "Ethernet" or rail is None:
            continue
        port["addresses"] = port["addresses"] or [
            f"100.{64 + rail % 64}.{state['index'] >> 8}.{state['index'] & 255}/16"
        ]
        network = ipaddress.ip_interface(port["addresses"][0]).network
        gateway = network[0] if network.num_addresses <= 2 else network[-2]
        state["rules"][name] = table
        state["routes"][name] = [[str(network), None], ["default", str(gateway)]]


def batch(state: State) -> list[str]:
    """The lines for `ip -batch` that give a booted host its IPv4 rules and routes."""
    lines = []
    for name, port in driven_ports(state).items():
        if (table := state.get("rules", {}).get(name)) and _version(port) == 4:
            lines.append(f"rule add from {port['addresses'][0].partition('/')[0]} table {table}")
            for to, gateway in state["routes"][name]:
                lines.append(f"route add {to} {f'via {gateway} ' if gateway else ''}dev {port['netdev']} table {table}")
    return lines


def write(state: State, tree: Tree) -> None:
    if state["booted"]:
        return
    ports = {name: port for name, port in driven_ports(state).items() if port["netdev"]}
    answer(tree, "ip -details -json address show", json.dumps(_interfaces(state, ports)))
    for name in (name for name in state.get("planned", ()) if name in ports and ports[name]["addresses"]):
        tree.file(f"/etc/NetworkManager/system-connections/{name}.nmconnection", _keyfile(state, name))
        tree.link(f"/etc/systemd/system/multi-user.target.wants/{_MANAGER}", f"/lib/systemd/system/{_MANAGER}")
    for version in (4, 6):
        own = {name: port for name, port in ports.items() if _version(port) == version}
        answer(tree, f"ip -{version} -json rule show", json.dumps(_rules(state, own)))
        answer(tree, f"ip -{version} -json route show table all", json.dumps(_routes(state, own, version)))


def _keyfile(state: State, name: str) -> str:
    """What gives a port its address and its routes again after a reboot."""
    port, table = state["ports"][name], state["rules"].get(name)
    lines = ["[connection]", f"id={name}", f"interface-name={port['netdev']}", f"[ipv{_version(port)}]"]
    lines += ["method=manual", f"address1={port['addresses'][0]}", f"route-table={table}"]
    lines += [f"gateway={gateway}" for _, gateway in state["routes"][name] if gateway]
    return "\n".join(
        [*lines, f"routing-rule1=priority 1000 from {port['addresses'][0].partition('/')[0]} table {table}"]
    )


def _version(port: State) -> int | None:
    return ipaddress.ip_interface(port["addresses"][0]).version if port["addresses"] else None


def _interfaces(state: State, ports: dict[str, State]) -> list[State]:
    entries = [
        _interface("lo", "UNKNOWN", ["127.0.0.1/8"]),
        _interface(MANAGEMENT, "UP", [f"{_MANAGEMENT_NETWORK[state['index']]}/{_MANAGEMENT_NETWORK.prefixlen}"]),
    ]
    bond_of = bond_by_port(state)
    for name, port in ports.items():
        up = "UP" if link_of(port)["state"] == "ACTIVE" else "DOWN"
        more = {"master": bond_of[name]} if name in bond_of else {}
        addresses = [] if more else [*port.get("extra_addresses", ()), *port["addresses"]]
        entries.append(_interface(port["netdev"], up, addresses) | more)
    for bond, members in state["bonds"].items():
        addresses = [address for name in members for address in state["ports"][name]["addresses"]]
        entries.append(_interface(bond, "UP", addresses) | {"linkinfo": {"info_kind": "bond"}})
    for name, other in state.get("interfaces", {}).items():
        entries.append(_interface(name, "UP", [other["address"]]) | {"linkinfo": {"info_kind": other["kind"]}})
    return [{"ifindex": index, **entry} for index, entry in enumerate(entries, start=1)]


def _interface(name: str, operstate: str, addresses: list[str]) -> State:
    parsed = [ipaddress.ip_interface(text) for text in addresses]
    listed = [
        {"family": "inet" if each.version == 4 else "inet6", "local": str(each.ip), "prefixlen": each.network.prefixlen}
        for each in parsed
    ]
    return {"ifname": name, "operstate": operstate, "group": "default", "addr_info": listed}


def _rules(state: State, ports: dict[str, State]) -> list[State]:
    tables = [(ports[name]["addresses"][0], table) for name, table in state.get("rules", {}).items() if name in ports]
    own = [
        {"priority": 32765 - number, "src": address.partition("/")[0], "table": str(table)}
        for number, (address, table) in enumerate(tables)
    ]
    return [
        {"priority": 0, "src": "all", "table": "local"},
        *own[::-1],
        {"priority": 32766, "src": "all", "table": "main"},
    ]


def _routes(state: State, ports: dict[str, State], version: int) -> list[State]:
    routes: list[State] = []
    if version == 4:
        routes.append({"dst": "default", "gateway": str(_MANAGEMENT_NETWORK[-2]), "dev": MANAGEMENT})
        routes.append({"dst": str(_MANAGEMENT_NETWORK), "dev": MANAGEMENT, "protocol": "kernel", "scope": "link"})
    bond_of = bond_by_port(state)
    for name, port in ports.items():
        device = bond_of.get(name, port["netdev"])
        for address in (each for each in map(ipaddress.ip_interface, port["addresses"]) if each.version == version):
            routes.append({"dst": str(address.network), "dev": device, "protocol": "kernel", "scope": "link"})
        for to, gateway in state["routes"][name] if name in state.get("rules", {}) else ():
            via = {"gateway": gateway} if gateway else {"scope": "link"}
            routes.append({"dst": to, **via, "dev": device, "table": str(state["rules"][name])})
    return [{**route, "flags": []} for route in routes]
