"""The parser of ibdiagnet's database, `ibdiagnet2.db_csv`.

The file holds the subnet's M_Key and SM_Key. Only the columns that are named here are read, and no error quotes a row.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from fabricops.infiniband.subnet.discovery import HCA, ROUTER, SWITCH, Chip, Discovery, Listing, Port, view_from
from fabricops.model.evidence import Unreadable

_KINDS = {1: HCA, 2: SWITCH, 3: ROUTER}
_WIDTHS = {1: "1", 2: "4", 4: "8", 8: "12", 16: "2"}
_SPEEDS = {1: "SDR", 2: "DDR", 4: "QDR"}
_EXTENDED_SPEEDS = {1: "FDR", 2: "EDR", 4: "HDR", 8: "NDR"}
_PORT_STATES = {1: "Down", 2: "Initialize", 3: "Armed", 4: "Active"}
_MANAGER_STATES = {0: "not active", 1: "discovering", 2: "standby", 3: "master"}
_COUNTERS = (
    *("SymbolErrorCounter", "PortRcvErrors", "LocalLinkIntegrityErrors", "ExcessiveBufferOverrunErrors"),
    *("LinkDownedCounter", "LinkErrorRecoveryCounter"),
)
_NOT_AVAILABLE = 0xFFFFFFFFFFFFFFFE

PortKey = tuple[int, int]
"""The GUID and number of a `Port`."""


class Board(NamedTuple):
    """What a switch or a card says of itself. `device` is its PCI device id."""

    device: int
    psid: str
    firmware: str
    uptime_s: int | None


class Diagnosis(NamedTuple):
    """What ibdiagnet knows beyond the topology. A part that its run left out is empty.

    `totals` has each port's counters since they were last cleared, and `deltas` their growth while it ran. `boards` is
    keyed by node GUID. `managers` has the port GUID, priority and state of each.
    """

    totals: dict[PortKey, dict[str, int]]
    deltas: dict[PortKey, dict[str, int]]
    boards: dict[int, Board]
    managers: list[tuple[int, int, str]] | None


class _Row:
    def __init__(self, section: str, line: int, cells: dict[str, str]) -> None:
        self._section, self.line, self._cells = section, line, cells

    def text(self, column: str) -> str:
        if column.lower() not in self._cells:
            raise Unreadable(f"the database is damaged: its section {self._section} has no column {column}")
        return self._cells[column.lower()]

    def maybe(self, column: str) -> int | None:
        """None for a column that this version lacks, and for a value that was not available."""
        cell = self._cells.get(column.lower(), "").strip()
        if not re.fullmatch(r"0x[0-9a-f]{1,16}|[0-9]{1,20}", cell, re.I):
            return None
        return int(cell, 16 if cell[1:2] in ("x", "X") else 10)

    def number(self, column: str) -> int:
        self.text(column)
        if (value := self.maybe(column)) is None:
            raise Unreadable(f"the database is damaged: {column} on line {self.line} is no number")
        return value


class _Sections:
    """The rows of each section, once the file is known to be whole."""

    def __init__(self, text: str) -> None:
        self._lines: dict[str, list[tuple[int, str]]] = {}
        name = None
        for number, line in enumerate(text.split("\n"), 1):
            mark = re.fullmatch(r"\s*(START|END)_(\w+)[\s,]*", line) if len(line) < 2000 else None
            if mark is None:
                if name and line.strip(", \t"):
                    self._lines[name].append((number, line))
            elif name and (mark[1], mark[2]) != ("END", name):
                raise Unreadable(f"the database is damaged: its section {name} has no end before line {number}")
            elif mark[1] == "START" and mark[2] in ("NODES", "LINKS") and mark[2] in self._lines:
                raise Unreadable(f"line {number} starts a second section {mark[2]}: the file holds more than one run")
            else:
                name = mark[2] if mark[1] == "START" else None
                self._lines |= {name: []} if name else {}
        if name:
            raise Unreadable(f"the database is cut short: it ends inside its section {name}")
        if "INDEX_TABLE" not in self and "# INDEX_TABLE" in text:
            raise Unreadable("the database is cut short: it lacks the INDEX_TABLE that ends it")
        for row in self.rows("INDEX_TABLE"):
            listed, rows = row.text("Name").strip(), row.number("Rows")
            if listed in _USED and (found := max(len(self._lines.get(listed, ())) - 1, 0)) != rows:
                raise Unreadable(f"the database is cut short or damaged: {listed} has {found:,} of its {rows:,} rows")
        for needed in ("NODES", "PORTS", "LINKS"):
            if needed not in self:
                raise Unreadable(f"the database is cut short or damaged: it has no section {needed}")

    def __contains__(self, name: str) -> bool:
        return name in self._lines

    def rows(self, name: str) -> Iterator[_Row]:
        header: list[str] = []
        for number, line in self._lines.get(name, ()):
            try:
                cells = next(csv.reader([line], skipinitialspace=True))
            except csv.Error:
                cells = []
            if not header:
                header = [cell.strip().lower() for cell in cells]
            elif len(cells) != len(header):
                raise Unreadable(f"the database is damaged: line {number} does not have the columns of {name}")
            else:
                yield _Row(name, number, dict(zip(header, cells, strict=True)))


_USED = ("NODES", "PORTS", "LINKS", "PORT_HIERARCHY_INFO", "PM_INFO", "PM_DELTA", "NODES_INFO", "SM_INFO")


def is_database(text: str) -> bool:
    return bool(re.search(r"^(?:\s*START_(?:RUN_INFO|NODES|LINKS)[\s,]*$|# INDEX_TABLE offset)", text, re.M))


def parse_database(text: str) -> tuple[Discovery, Diagnosis]:
    """Raises Unreadable, with the cause, for anything but a whole database."""
    sections = _Sections(text)
    discovery = _discovery(sections)
    keys = {(port.node_guid, port.number): (port.guid, port.number) for link in discovery.links for port in link[:2]}
    for row in sections.rows("PORT_HIERARCHY_INFO"):
        node, number, label = row.number("NodeGUID"), row.number("PortNum"), row.text("Label").strip()
        if node in discovery.switches and re.fullmatch(r"[\w/]{1,32}", label) and label != "N/A":
            discovery.labels[node, number] = label
    totals, deltas = (_counters(sections.rows(name), keys) for name in ("PM_INFO", "PM_DELTA"))
    managers = [
        (row.number("PortGUID"), row.number("Priority"), _MANAGER_STATES.get(row.number("SmState"), "not active"))
        for row in sections.rows("SM_INFO")
    ]
    boards = dict(_boards(sections.rows("NODES_INFO")))
    return discovery, Diagnosis(totals, deltas, boards, managers if "SM_INFO" in sections else None)


def _discovery(sections: _Sections) -> Discovery:
    nodes = {row.number("NodeGUID"): row for row in sections.rows("NODES")}
    ports = {(row.number("NodeGuid"), row.number("PortNum")): row for row in sections.rows("PORTS")}
    listing = Listing()
    for guid, node in nodes.items():
        if _KINDS.get(node.number("NodeType")) == SWITCH:
            lid = ports[guid, 0].maybe("LID") if (guid, 0) in ports else None
            description = " ".join(node.text("NodeDesc").split())
            listing.switches[guid] = Chip(guid, description, node.number("NumPorts"), lid or 0)

    def port_at(link: _Row, side: int) -> tuple[Port, _Row]:
        guid, number = link.number(f"NodeGuid{side}"), link.number(f"PortNum{side}")
        if guid not in nodes or (guid, number) not in ports:
            raise Unreadable(f"the database is damaged: line {link.line} links a port that NODES or PORTS lacks")
        row, description = ports[guid, number], nodes[guid].text("NodeDesc")
        if guid in listing.switches:
            return Port(SWITCH, guid, number, guid, listing.switches[guid].lid, description), row
        kind = _KINDS.get(nodes[guid].number("NodeType"), HCA)
        return Port(kind, guid, number, row.number("PortGuid"), row.maybe("LID") or 0, description), row

    for link in sections.rows("LINKS"):
        ends = port_at(link, 1), port_at(link, 2)
        for (near, row), (far, _) in (ends, ends[::-1]):
            code = row.maybe("LinkSpeedActv") or 0
            # A switch sets the old speed's bits too, so the extended speed in the high byte wins.
            speed = _EXTENDED_SPEEDS.get(code >> 8) if code >> 8 else _SPEEDS.get(code)
            width, state = _WIDTHS.get(row.maybe("LinkWidthActv") or 0), _PORT_STATES.get(row.maybe("PortState") or 0)
            listing.add(view_from(near, width, speed, state), far.guid, far.number, link.line)
    return listing.finish()


def _counters(rows: Iterator[_Row], keys: dict[PortKey, PortKey]) -> dict[PortKey, dict[str, int]]:
    found = {}
    for row in rows:
        key = keys.get((row.number("NodeGUID"), row.number("PortNumber")))
        counts = {name: count for name in _COUNTERS if (count := _count(row, name)) is not None}
        if key and counts:
            found[key] = counts
    return found


def _count(row: _Row, name: str) -> int | None:
    """A card may count in either column of a pair, and the plain one stops at its ceiling: the larger is the count."""
    values = [value for value in (row.maybe(name), row.maybe(f"{name}Ext")) if value is not None]
    count = max((value for value in values if value < _NOT_AVAILABLE), default=None)
    # A wide counter has been seen just below zero. It is no count, and neither is the plain one that it has filled.
    return None if count is None or count >= 1 << 63 else count


def _boards(rows: Iterator[_Row]) -> Iterator[tuple[int, Board]]:
    for row in rows:
        parts = ("Major", "Minor", "SubMinor")
        versions = ([row.maybe(f"FWInfo_{form}{part}") or 0 for part in parts] for form in ("Extended_", ""))
        if version := next(filter(any, versions), None):
            firmware = "{}.{}.{:04}".format(*version)
            device, psid = row.maybe("HWInfo_DeviceID") or 0, row.text("FWInfo_PSID").strip()
            yield row.number("NodeGUID"), Board(device, psid, firmware, row.maybe("HWInfo_UpTime"))
