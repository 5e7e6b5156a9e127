"""An InfiniBand fabric as ibsim reads it."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from fabricops.lab.machine.state import State
from fabricops.lab.roottree import fastest_link_gbps
from fabricops.lab.wiring import device_of
from fabricops.model.sections.subnet import DEFAULT_PKEY
from fabricops.model.site import Fabric, Site

_FIRST_SWITCH_GUID = 0x0002C902_0A000001
_FIRST_CHIP_GUID = 0x0002C902_0B000001
_LINK_TYPES = {
    400: "4xNDR",
    200: "4xHDR",
    100: "4xEDR",
    56: "4xFDR",
    50: "1xHDR",
    40: "4xQDR",
    25: "1xEDR",
    20: "4xDDR",
    10: "4xSDR",
}
_CHIP_PORTS = 40


def manager_hosts(site: Site) -> list[str]:
    sections = [fabric.subnet_manager for fabric in site.fabrics.values() if fabric.subnet_manager]
    return list(dict.fromkeys(manager.host for section in sections for manager in section.managers))


def switch_guids(site: Site) -> dict[str, int]:
    """The node GUID of each InfiniBand switch of one chip: the site's own, or one of the lab's."""
    taken = set(site.identities.values())
    free = (guid for guid in itertools.count(_FIRST_SWITCH_GUID) if guid not in taken)
    switches = [each for each in site.switches.values() if site.fabrics[each.fabric].kind == "infiniband"]
    return {each.name: site.identities.get(each.name) or next(free) for each in switches if not each.director}


def netlist(site: Site, cables: Sequence[Sequence[Any]], hosts: Mapping[str, State]) -> tuple[str, dict[str, Any]]:
    """The topology file, and for each `device:port` its node's id there and its port number.

    Ids are the lab's own, because ibsim cuts them short and reserves some characters. Each port of a card
    is a node of its own, because ibsim attaches programs to first ports only; its GUID is that node's plus one.
    """
    nodes: dict[str, tuple[str, str, int]] = {}
    places: dict[str, tuple[str, int]] = {}
    cabled = {end for cable in cables for end in cable[:2]}
    for host, state in hosts.items():
        for name, port in state["ports"].items():
            if f"{host}:{name}" in cabled:
                ids = f"devid={state['cards'][port['card']]['pci_id']:#x}\ncaguid={port['guid'] - 1:#018x}\nCa"
                nodes[port["node_id"]] = (ids, f'"{port["description"]}"', 1)
                places[f"{host}:{name}"] = (port["node_id"], 1)
    guids, spare = {**site.identities, **switch_guids(site)}, itertools.count(_FIRST_CHIP_GUID)
    for end in (end for cable in cables for end in cable[:2] if end not in places):
        device, number = device_of(end), int(end.rpartition(":")[2])
        guid = guids[device] = guids.get(device) or next(spare)
        node = f"S-{guid:016x}"
        planned = len(site.switches[device].port_names) if device in site.switches else _CHIP_PORTS
        ports = max(number, planned, nodes[node][2] if node in nodes else 1)
        remark = f'"{_description(device)}" enhanced port 0 lid 0 lmc 0'
        nodes[node] = (f"devid=0xd2f0\nswitchguid={guid:#018x}\nSwitch", remark, ports)
        places[end] = (node, number)
    lines: dict[str, dict[int, str]] = defaultdict(dict)
    fastest = fastest_link_gbps()
    for a, b, rate in cables:
        for (node, number), (peer, peer_number) in ((places[a], places[b]), (places[b], places[a])):
            lines[node][number] = (
                f'[{number}] "{peer}"[{peer_number}] # lid 0 lmc 0 "{peer}" lid 0 {_link_type(min(rate, fastest))}\n'
            )
    records = [
        f'vendid=0x2c9\n{ids} {ports} "{node}" # {remark}\n' + "".join(line for _, line in sorted(lines[node].items()))
        for node, (ids, remark, ports) in nodes.items()
    ]
    return "\n".join(records) + "\n", places


def partitions(fabric: Fabric, hosts: Mapping[str, State]) -> str:
    """The partitions.conf of a manager that the lab runs itself."""
    rules = []
    for partition in (fabric.partitions or {}).values():
        members = [f"ALL={partition.everyone}"] if partition.everyone else []
        for membership, ends in (("limited", partition.limited), ("full", partition.full)):
            members += [f"{hosts[end.device]['ports'][end.port]['guid']:#x}={membership}" for end in ends]
        members += ["SELF=full"] if partition.pkey == DEFAULT_PKEY else []
        rules.append(f"p{partition.pkey:x}={partition.pkey:#x}:\n" + ",\n".join(members) + ";\n")
    return "".join(rules)


def _description(device: str) -> str:
    director, _, chip = device.partition("/")
    return f"MF0;{director}:MCS8500/{chip}" if chip else device


def _link_type(rate_gbps: float) -> str:
    return next((name for rate, name in _LINK_TYPES.items() if rate <= rate_gbps), "1xSDR")
