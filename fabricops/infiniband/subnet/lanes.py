"""SL2VL and VL arbitration tables, read back from a sample of ports."""

from __future__ import annotations

from typing import NamedTuple

from fabricops.infiniband.opensm.settings import lane_weights, lanes_by_level
from fabricops.infiniband.subnet.sources.diags import parse_sl2vl, parse_vlarb
from fabricops.infiniband.subnet.sources.view import subnet_view
from fabricops.model.evidence import Unreadable
from fabricops.model.facts import Facts


class Sample(NamedTuple):
    """`wrong` has what each port that differs from `expected` holds, by GUID and number."""

    expected: str
    read: int
    wrong: dict[tuple[int, int], str]
    unread: list[str]


def _levels(lanes: tuple[int, ...]) -> str:
    return ",".join(map(str, lanes))


def _weights(low: dict[int, int], high: dict[int, int]) -> str:
    texts = [",".join(f"{lane}:{weight}" for lane, weight in sorted(table.items())) for table in (low, high)]
    return (texts[0] or "none") + (f"; high priority {texts[1]}" if high else "")


def sample(facts: Facts, fabric: str, table: str) -> Sample:
    """`table` is `sl2vl` or `vlarb`."""
    classes = (facts.site.fabrics[fabric].traffic_classes or {}).values()
    expected = _levels(lanes_by_level(classes)) if table == "sl2vl" else _weights(lane_weights(classes), {})
    view = facts.memo(subnet_view, fabric)
    ports = view.note("tables")["lanes"]
    wrong, unread = {}, []
    for guid, port, route in ports:
        try:
            text = view.evidence.stdout(view.commands.table(table, route, port))
            if table == "sl2vl":
                # Port 0 is the switch's own, and has a table of another kind. On a NIC it is the only row.
                rows = parse_sl2vl(text)
                seen = {_levels(lanes) for entry, lanes in rows.items() if entry or len(rows) == 1}
            else:
                seen = {_weights(**parse_vlarb(text))}
        except Unreadable as error:
            unread.append(str(error))
            continue
        if seen != {expected}:
            wrong[guid, port] = min(seen - {expected})
    return Sample(expected, len(ports) - len(unread), wrong, unread)
