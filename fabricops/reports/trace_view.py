"""A trace as a table for the terminal. Ports of one hop that are alike share a row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from fabricops.model.finding import Status
from fabricops.model.hostlist import compress
from fabricops.reports import wording

_ROCE_COLUMNS = {
    "dscp": "DSCP",
    "trust": "Trust",
    "priority": "Priority",
    "queue": "Queue",
    "pfc": "PFC",
    "ecn": "ECN",
    "mtu": "MTU",
}
_WIDEST_PORTS = 30
_MOST_ROWS_ALIKE = 4

Hop = Mapping[str, Any]


def trace_lines(trace: Mapping[str, Any], colour: bool) -> Iterator[str]:
    carried = f"SL {trace['sl']}" if trace["tos"] is None else f"NCCL_IB_TC={trace['tos']}, DSCP {trace['dscp']}"
    yield f"{trace['from']} to {trace['to']} on {trace['fabric']}: {carried}"
    cabled = f"{wording.counted(trace['paths'], 'shortest path')} in the cabling."
    if trace["routing_checked"]:
        routed = trace["routed_paths"]
        yield f"{cabled} The routes {'were followed in part' if routed is None else f'take {routed} to the end'}."
        yield from ("", *map(str.rstrip, wording.aligned(list(_next_hops(trace["next_hops"])))))
    else:
        yield f"{cabled} Routing is not checked."
    yield ""
    columns = {} if trace["tos"] is None else _ROCE_COLUMNS
    rows = list(_rows(trace["hops"], columns))
    table = [["Hop", "Device", "Way", "Ports", *columns.values()], *(cells for cells, _ in rows)]
    lines = wording.aligned(table)
    yield lines[0].rstrip()
    for line, (_, hop) in zip(lines[1:], rows, strict=True):
        yield f"{line}  {wording.label(Status(hop['status']), colour, 0)} {', '.join(hop['faults'])}".rstrip()
    yield ""
    if first := trace["first_break"]:
        yield f"The chain first breaks at hop {first['hop']}, {first['device']}:{first['port']}."
        yield ""


def _next_hops(steps: list[Hop]) -> Iterator[list[str]]:
    """Switches of one hop that do the same share a row."""
    alike = defaultdict(list)
    for step in steps:
        onward = step["remark"] or compress(step["ports"])
        alike[step["to"], str(step["hop"]), step["vrf"], step["route"] or "-", onward].append(step["device"])
    yield ["To", "Hop", "Device", "VRF", "Route", "Next hops"]
    for (to, hop, *rest), devices in alike.items():
        yield [to, hop, compress(devices), *rest]


def _rows(hops: list[Hop], columns: Mapping[str, str]) -> Iterator[tuple[list[str], Hop]]:
    alike: dict[tuple[Any, ...], dict[str, list[Hop]]] = defaultdict(lambda: defaultdict(list))
    for hop in hops:
        shared = (hop["hop"], hop["direction"], hop["status"], *hop["faults"], *(hop[name] for name in columns))
        alike[shared][hop["device"]].append(hop)
    for by_device in alike.values():
        groups = list(by_device.values())
        if len(groups) > _MOST_ROWS_ALIKE:
            groups = [[hop for group in groups for hop in group]]
        for group in groups:
            first, devices = group[0], {hop["device"] for hop in group}
            ports = compress(hop["port"] for hop in group)
            if len(devices) > 1 or (len(group) > 1 and len(ports) > _WIDEST_PORTS):
                ports = f"{len(group)} ports"
            values = [_shown(first[name]) for name in columns]
            yield [str(first["hop"]), compress(devices), first["direction"], ports, *values], first


def _shown(value: object) -> str:
    return "-" if value is None else ("on" if value else "off") if isinstance(value, bool) else str(value)
