"""NetBox's cables as a sheet: what it exports, what it imports, and the copy that a `netbox` rule keeps."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from fabricops.intent.cable_sheet import amount_in, port_in
from fabricops.intent.sheet_cells import Table, is_workbook, read_tables
from fabricops.intent.sheet_locations import location_in
from fabricops.model.errors import InputError
from fabricops.model.hostlist import natural_key
from fabricops.model.sections.cabling import Cable, End
from fabricops.netbox.panels import trace
from fabricops.netbox.plans import Plan
from fabricops.netbox.records import CONNECTED, IDLE, METRES, Device, Link, Records, speller

_ENDS = ("a_device", "a_port", "b_device", "b_port")
_OF_A_SIDE = {"device{}": "device", "termination{}": "port", "rack{}": "rack", "position{}": "height"}
_OF_A_SIDE |= {
    "side{}device": "device",
    "side{}name": "port",
    "side{}type": "type",
    "site{}": "site",
    "side{}site": "site",
}
_TITLES = {title.format(side): f"{side}_{field}" for title, field in _OF_A_SIDE.items() for side in "ab"}
_TITLES |= {title: title for title in ("status", "type", "profile", "length", "lengthunit", "rategbps")}
_OF_PANELS = ("dcim.frontport", "dcim.rearport")
_UNITS = {"kilometers": "km", "meters": "m", "centimeters": "cm", "miles": "mi", "feet": "ft", "inches": "in"}


def copy_name(fabric: str) -> str:
    return f"netbox-{fabric}.csv"


def provenance(url: str | None) -> str:
    return f"# Copied from {url or 'an export of NetBox'} by `fabricops import`."


def copy_text(records: Records, plan: Plan) -> str:
    """A plan under the titles of NetBox's export, with one row for each link."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    titles = [f"{title} {side}" for side in "AB" for title in ("Device", "Termination", "Rack", "Position")]
    writer.writerow([*titles, "Status", "Rate Gbps", "Length"])
    rows: list[list[str]] = []
    for (*ends, rate, length), status, _ in plan.links:
        ends.sort(key=lambda end: (end not in plan.nics, natural_key(str(end))))
        cells = [str(cell or "") for end in ends for cell in (*end, *records.devices[end.device].location)]
        cells = [re.sub(r"^[=+@#-]", "_", cell) for cell in cells]  # a spreadsheet would run a formula
        rows.append([*cells, status, f"{rate:g}" if rate else "", f"{length:g} m" if length else ""])
    writer.writerows(sorted(rows, key=lambda row: (natural_key(row[0]), natural_key(row[1]))))
    return f"{provenance(records.url)}\n{text.getvalue()}"


def parse_netbox_sheet(data: bytes, origin: str, known: Collection[str] = ()) -> Records | None:
    """None for a file of another kind. A device that is among `known` gets that spelling."""
    try:
        head = read_tables(data if is_workbook(data) else data[:65536], origin, _likeness)
    except (InputError, ValueError):
        return None
    if not any(_is_header(cells) for table in head for _, cells in table.rows):
        return None
    records, spelt = Records(), speller(known)
    cables: dict[frozenset[object], Link] = {}
    panels: set[str] = set()
    sites: dict[str, str] = {}
    for table in head if is_workbook(data) else read_tables(data, origin, _likeness):
        for line, values in _rows(table):
            if values.get("type", "").lower() == "power":
                continue
            where = f"{table.name}:{line}"
            a, b = (_side(records, values, side, spelt, where) for side in "ab")
            for side, ends in zip("ab", (a, b), strict=True):
                panels |= {end.device for end in ends if values.get(f"{side}_type", "").lower() in _OF_PANELS}
                site = values.get(f"{side}_site", "").partition(",")[0].lower()
                if ends and site and sites.setdefault(ends[0].device, site) != site:
                    raise InputError(f"{where}: two sites have a device {ends[0].device}: export the cables of one")
            grade, status = _grade(values, where), _status(values, where)
            for pair in records.paired(a, b, values.get("profile", "")) if a and b else ():
                cables.setdefault(frozenset(pair), Link(Cable(*pair, *grade), status, line))
    trace(records, list(cables.values()), set(known), panels)
    return records


def _fields(cells: Sequence[str]) -> list[str | None]:
    if not any("termination" in cell.lower() or "side" in cell.lower() for cell in cells):
        return []
    return [_TITLES.get(re.sub("[^a-z]", "", cell.lower())) for cell in cells]


def _likeness(cells: Sequence[str]) -> int:
    return len(set(_ENDS).intersection(_fields(cells)))


def _is_header(cells: Sequence[str]) -> bool:
    return _likeness(cells) >= 2


def _rows(table: Table) -> Iterator[tuple[int, dict[str, str]]]:
    fields: list[str | None] = []
    above: list[tuple[int, list[str]]] = []
    for line, cells in table.rows:
        where = f"{table.name}:{line}"
        if _is_header(cells):
            fields = _fields(cells)
            if _likeness(cells) < len(_ENDS):
                raise InputError(
                    f"{where}: NetBox's cables need the columns Device A, Termination A, Device B and Termination B:"
                    " export them with All Data"
                )
            if twice := [cell for cell, field in zip(cells, fields, strict=True) if field and fields.count(field) > 1]:
                raise InputError(f"{where}: the columns '{twice[0]}' and '{twice[1]}' mean the same; remove one")
            ends = [at for at, field in enumerate(fields) if field in _ENDS]
            if stray := [n for n, row in above if len(row) == len(cells) and all(row[at] for at in ends)]:
                raise InputError(f"{table.name}:{stray[0]}: this cable stands above the header: move that to the top")
        elif not any(cells) or cells[0].startswith("# "):
            continue
        elif not fields:
            above.append((line, cells))
        elif sum(map(bool, cells)) > 1:
            if table.open_ended and line == table.rows[-1][0] and len(cells) < len(fields):
                raise InputError(f"{where}: the sheet is cut short: its last row has only {len(cells)} of its columns")
            yield line, {field: cell for field, cell in zip(fields, cells, strict=False) if field}


def _side(records: Records, values: Mapping[str, str], side: str, spelt: Callable[[str], str], where: str) -> list[End]:
    """Empty where the cable is loose, or ends at something that carries no traffic or is on no device."""
    devices, ports, racks = (values.get(f"{side}_{field}", "").split(",") for field in ("device", "port", "rack"))
    if len(devices) == 1 and _port(",".join(ports)).isdecimal():  # 7,00 is one port
        ports = [",".join(ports)]
    if not all((*devices, *ports)) or values.get(f"{side}_type", "").lower() not in ("", "dcim.interface", *_OF_PANELS):
        return []
    if len(devices) not in (1, len(ports)):
        raise InputError(f"{where}: {len(devices)} devices do not go with {len(ports)} ports: name the device of each")
    names = [spelt(device.strip()) for device in devices]
    for name, rack in zip(names, racks, strict=True) if len(racks) == len(names) else ():
        if any(location := location_in({**values, f"{side}_rack": rack.strip()}, side)):
            records.devices[name] = Device(location=location)
    return [End(names[at % len(names)], _port(port.strip())) for at, port in enumerate(ports)]


def _port(cell: str) -> str:
    """`Port 1` stays, since a host may have it."""
    return port_in(cell) if cell[:1].isdecimal() else cell


def _status(values: Mapping[str, str], where: str) -> str:
    status = values.get("status", "").lower() or CONNECTED
    if status not in (CONNECTED, *IDLE):
        raise InputError(f"{where}: the status is '{status[:40]}', not connected, planned or decommissioning")
    return status


def _grade(values: Mapping[str, str], where: str) -> tuple[float | None, float | None]:
    """The rate and the length. An export writes `5 m`, and a sheet for NetBox has the unit in a column of its own."""
    number, unit = re.split(r" ?(?=[a-z]*$)", values.get("length", "").lower(), maxsplit=1)
    unit = unit or values.get("lengthunit", "").lower()
    length, metres = amount_in(number), METRES.get(_UNITS.get(unit, unit))
    rate = amount_in(values.get("rategbps", ""), f"{where}: the rate")
    return rate, round(length * metres, 2) if length and metres else None
