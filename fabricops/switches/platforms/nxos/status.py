"""NX-OS's links, neighbours, counters and checkpoints."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fabricops.model.evidence import Evidence
from fabricops.switches.readers import count, gbps, json_in, json_of, reply, total
from fabricops.switches.state import Link, Neighbour, PortCounters

INTERFACES = "show interface | json"
NEIGHBOURS = "show lldp neighbors detail"
PAUSES = "show interface priority-flow-control detail | json"
CHECKPOINTS = "show checkpoint summary"


def commands(ports: Sequence[str]) -> list[str]:
    return [INTERFACES, CHECKPOINTS, NEIGHBOURS, *([PAUSES] if ports else [])]


def links(evidence: Evidence) -> dict[str, Link]:
    found = {}
    for name, row in _ports(evidence).items():
        up = row["state"] == "up"
        found[name] = Link(up, row.get("admin_state") != "down", gbps(row.get("eth_speed", "")) if up else None)
    return found


def neighbours(evidence: Evidence) -> dict[str, list[Neighbour]]:
    """From the detailed text, since the table cuts names short and lacks a host's name for its port."""
    text = evidence.stdout([NEIGHBOURS])
    found: dict[str, list[Neighbour]] = {}
    for entry in re.split(r"^(?=Chassis id:)", text, flags=re.M)[1:]:
        pairs = (line.partition(":") for line in entry.splitlines())
        told = {key: value.strip() for key, _, value in pairs if value.strip() not in ("null", "not advertised")}
        if "Time remaining" not in told:
            raise ValueError("its last entry is cut short")
        far = Neighbour(
            told.get("System Name") or told["Chassis id"], _long(told["Port id"]), told.get("Port Description", "")
        )
        found.setdefault(_long(told["Local Port id"]), []).append(far)
    return found


def neighbours_in_table(text: str) -> dict[str, list[Neighbour]]:
    """From a saved `show lldp neighbors | json`, with names as short as the switch gave them."""
    found: dict[str, list[Neighbour]] = {}
    for row in _rows(json_in(text), "nbor"):
        found.setdefault(_long(row["l_port_id"]), []).append(Neighbour(row["chassis_id"], _long(str(row["port_id"]))))
    return found


def sources(port: str) -> dict[str, str]:
    return {"pause_received": PAUSES}


def counters(evidence: Evidence, classes: Mapping[str, tuple[int, int]]) -> dict[str, PortCounters]:
    """Pauses are those of the class; the rest are the whole port's."""
    rows, text = _ports(evidence), reply(evidence, PAUSES)
    modules = _rows(json_in(text), "module") if text and text.strip() else []
    pauses = {row["if_name_str"]: row for module in modules for row in _rows(module, "pfc_interface")}
    return {
        port: PortCounters(
            pause_received=count(pauses.get(port, {}).get(f"rx_ppp_cos_{priority}")),
            pause_sent=count(pauses.get(port, {}).get(f"tx_ppp_cos_{priority}")),
            discards=total(rows[port].get(key) for key in ("eth_indiscard", "eth_outdiscard")),
            packets_sent=count(rows[port].get("eth_outpkts")),
            receive_errors=count(rows[port].get("eth_inerr")),
        )
        for port, (priority, _) in classes.items()
        if port in rows
    }


def checkpoints(evidence: Evidence) -> list[str]:
    return checkpoint_names(evidence.stdout([CHECKPOINTS]))


def checkpoint_names(summary: str) -> list[str]:
    return re.findall(r"^\s*\d+\) (\S+):\s*$", summary, re.M)


def _ports(evidence: Evidence) -> dict[str, Any]:
    rows = _rows(json_of(evidence, INTERFACES), "interface")
    return {row["interface"]: row for row in rows if re.fullmatch(r"Ethernet[\d/]+", row["interface"])}


def _rows(document: Any, name: str) -> list[Any]:
    """A table of one row holds an object, where any other holds a list."""
    rows = document[f"TABLE_{name}"][f"ROW_{name}"]
    return rows if isinstance(rows, list) else [rows]


def _long(port: str) -> str:
    return re.sub(r"^Eth(?=\d+/)", "Ethernet", port)
