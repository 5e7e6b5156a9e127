"""Junos's links, neighbours and queue counters."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fabricops.model.evidence import Evidence
from fabricops.switches.readers import gbps, json_of, reply, total
from fabricops.switches.state import Link, Neighbour, PortCounters

INTERFACES = "show interfaces | display json | no-more"
NEIGHBOURS = "show lldp neighbors detail | display json | no-more"
QUEUES = "show interfaces queue {} | no-more"
# The values of `enabled_fec_mode` in Juniper's YANG model. Each number is a clause of IEEE 802.3.
_FEC = {"FEC74": "baser", "FEC91": "rs", "FEC108": "rs", "FEC161": "rs", "NONE": "off"}


def commands(ports: Sequence[str]) -> list[str]:
    return [INTERFACES, NEIGHBOURS, *map(QUEUES.format, ports)]


def links(evidence: Evidence) -> dict[str, Link]:
    found = {}
    for port in json_of(evidence, INTERFACES)["interface-information"][0]["physical-interface"]:
        if re.fullmatch(r"(?:et|xe|ge|mge)-[\d/:]+", name := _leaf(port, "name")):
            up, enabled = (port[key][0]["data"] == "up" for key in ("oper-status", "admin-status"))
            fec = _FEC.get(_leaf(port.get("ethernet-fec-mode", [{}])[0], "enabled_fec_mode").upper())
            found[name] = Link(up, enabled, gbps(_leaf(port, "speed")), fec) if up else Link(up, enabled)
    return found


def neighbours(evidence: Evidence) -> dict[str, list[Neighbour]]:
    """Junos itself gives a number as its port's id, and the port's name as the description unless it has one."""
    found: dict[str, list[Neighbour]] = {}
    for far in json_of(evidence, NEIGHBOURS)["lldp-neighbors-information"][0].get("lldp-neighbor-information", []):
        port, description = (_leaf(far, f"lldp-remote-port-{key}") for key in ("id", "description"))
        if port.isdecimal() and re.fullmatch(r"[a-z]+-[\d/:]+", description):
            port = description
        system = _leaf(far, "lldp-remote-system-name") or _leaf(far, "lldp-remote-chassis-id")
        found.setdefault(far["lldp-local-interface"][0]["data"], []).append(Neighbour(system, port, description))
    return found


def sources(port: str) -> dict[str, str]:
    return {"discards": QUEUES.format(port)}


def counters(evidence: Evidence, classes: Mapping[str, tuple[int, int]]) -> dict[str, PortCounters]:
    found = {}
    for port, (_, queue) in classes.items():
        text = reply(evidence, QUEUES.format(port)) or ""
        if block := re.search(rf"Queue: {queue},.*?Transmitted:(.*?)(?:Queue: |\Z)", text, re.S):
            drops = re.findall(r"(?:Tail|RED)-dropped packets *: *(\d+) ", block[1])
            sent = re.findall(r"^\s*Packets *: *(\d+) ", block[1], re.M)
            found[port] = PortCounters(discards=total(drops), packets_sent=total(sent))
    return found


def _leaf(node: Any, key: str) -> str:
    return str(node.get(key, [{}])[0].get("data", ""))
