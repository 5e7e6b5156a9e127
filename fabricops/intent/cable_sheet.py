"""Reading a cable sheet: ours, or NVIDIA's NDT or P2P, as text or as a workbook."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from fabricops.intent.sheet_cells import Table, read_tables
from fabricops.intent.sheet_locations import location_columns, location_in
from fabricops.model.errors import InputError
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.sections.location import Location
from fabricops.topology.sheets import COLUMNS

_ENDS = COLUMNS[:4]
_SIDES = {"a": ("a", "start", "source", "src", "from"), "b": ("b", "z", "end", "destination", "dest", "dst", "to")}
_TITLES = {
    **{
        side + word: f"{own}_{field}"
        for own, sides in _SIDES.items()
        for side in sides
        for field, words in (("device", ("device", "devicename", "node", "nodename", "name")), ("port", ("port",)))
        for word in words
    },
    "rategbps": "rate_gbps",
    "cablelengthm": "cable_length_m",
    "speed": "speed",
    "cablelength": "length",
    "protocol": "protocol",
}
_BLADE = re.compile(r"blade ?(\d{1,2})[_ ]port ?(\d)/(\d{1,3})", re.I)
_NUMBERED = re.compile(r"(?:port ?)?(\d{1,4})(?:[.,]0+)?", re.I)
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d{1,15})?e\+0[0-3]", re.I)
_NO_VALUE = re.compile(r"#(?:N/A|[A-Z/0]+[!?])", re.I)
_CAGED = re.compile(r"(?:port ?|sw)?(\d{1,3})[/p](\d{1,3})", re.I)
_AMOUNT = re.compile(r"(\d+(?:[.,]\d+)?(?:e[+-]\d{1,2})?) ?(?:m|g|gbps|gb/s)?", re.I)
_THOUSANDS = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_MOST_HCAS = 16
_PROMPTS = ("$", "#", ">", "%")


class Row(NamedTuple):
    """`locations` are those of the devices at the cable's two ends."""

    line: int
    cable: Cable
    locations: tuple[Location, Location] = (Location(), Location())


class _Header(NamedTuple):
    """`numbers_hcas` marks the P2P layout for InfiniBand, which calls a host's mlx5_0 port 1."""

    columns: Mapping[str, int]
    numbers_hcas: bool = False


def parse_cable_sheet(data: bytes, origin: str, spelling: Iterable[str] = ()) -> list[Row]:
    """Each cable once. A device or port that differs from a name in `spelling` by letter case alone gets that name."""
    tables = read_tables(data, origin, _likeness)
    sheets = [table for table in tables if any(_likeness(cells) == len(_ENDS) for _, cells in table.rows)]
    if not sheets:
        raise InputError(_no_header(origin, tables))
    exact = set(spelling)
    names = {name.lower(): name for name in sorted(exact)}

    def spelt(name: str) -> str:
        return name if name in exact else names.setdefault(name.lower(), name)

    rows: dict[frozenset[End], Row] = {}
    for row in (row for table in sheets for row in _rows(table)):
        cable = row.cable
        a, b = (End(spelt(end.chassis) + end.device[len(end.chassis) :].upper(), spelt(end.port)) for end in cable[:2])
        rows.setdefault(frozenset((a, b)), row._replace(cable=cable._replace(a=a, b=b)))
    return list(rows.values())


def is_cable_sheet(data: bytes) -> bool:
    """Whether a text file has most of a cable sheet's header."""
    try:
        [table] = read_tables(data[:65536], "", _likeness)
    except (InputError, ValueError):
        return False
    return any(_likeness(cells) >= 3 for _, cells in table.rows)


def distinct_cables(rows: Sequence[Row], origin: str) -> list[Cable]:
    """The cables of a sheet that stands alone, which must have some, and may use no port twice."""
    if not rows:
        raise InputError(f"{origin} has a header and no cable")
    used: dict[End, Row] = {}
    for row in rows:
        if row.cable.a == row.cable.b:
            raise InputError(f"{origin}:{row.line}: both ends are {row.cable.a}")
        for end in (row.cable.a, row.cable.b):
            earlier = used.setdefault(end, row)
            if earlier is not row:
                raise InputError(
                    f"{origin}:{row.line}: {end} is used twice: for {row.cable.other(end)} here, and for"
                    f" {earlier.cable.other(end)} on line {earlier.line}"
                )
    return [row.cable for row in rows]


def _title(cell: str) -> str:
    return re.sub(r"[^a-z0-9]", "", cell.lower()).removeprefix("fields")


def _fields(cells: Sequence[str]) -> list[str | None]:
    """The field that each cell would title. In the P2P layout, a port's device is the Name just before it."""
    if not any("port" in cell.lower() or "device" in cell.lower() for cell in cells):
        return []
    titles = [_title(cell) for cell in cells]
    fields = [_TITLES.get(title) for title in titles]
    pairs = [at for at in range(1, len(titles)) if titles[at] in ("port", "hcaport") and titles[at - 1] == "name"]
    for at, side in zip(pairs, "a" + "b" * len(pairs), strict=False):
        fields[at - 1 : at + 1] = f"{side}_device", f"{side}_port"
    return fields


def _likeness(cells: Sequence[str]) -> int:
    return len(set(_fields(cells)).intersection(_ENDS))


def _no_header(origin: str, tables: Sequence[Table]) -> str:
    nearest = max((cells for table in tables for _, cells in table.rows), key=_likeness, default=[])
    if _likeness(nearest):
        return f"{origin} lacks the column {', '.join(name for name in _ENDS if name not in _fields(nearest))}"
    return (
        f"{origin} is not a cable sheet: no row has the titles {','.join(_ENDS)}, or those of an NDT sheet"
        " (StartDevice,StartPort,EndDevice,EndPort) or a P2P sheet (A-Node Name,A-Port,Z-Node Name,Z-Port)"
    )


def _header(cells: Sequence[str], where: str) -> _Header:
    columns: dict[str, int] = {}
    for at, field in enumerate(_fields(cells)):
        if field and columns.setdefault(field, at) != at and field in COLUMNS:
            first = columns[field]
            raise InputError(
                f"{where}: the column {field} is ambiguous: it could be '{cells[first]}' (column {first + 1}) or"
                f" '{cells[at]}' (column {at + 1}); rename or remove one"
            )
    columns |= location_columns([_title(cell) for cell in cells], _SIDES)
    return _Header(columns, _title(cells[columns["a_port"]]) == "hcaport")


def _rows(table: Table) -> list[Row]:
    header = None
    rows: list[Row] = []
    widths: set[int] = set()
    for line, cells in table.rows:
        where = f"{table.name}:{line}"
        if _likeness(cells) == len(_ENDS):
            header = _header(cells, where)
        elif header and any(cells) and not cells[0].startswith("#"):
            is_last = table.open_ended and line == table.rows[-1][0] and not cells[-1].endswith(_PROMPTS)
            if is_last and len(cells) < min(widths, default=0):
                raise InputError(f"{where}: the sheet is cut short: its last row has only {len(cells)} of its columns")
            values = {field: cells[at] if at < len(cells) else "" for field, at in header.columns.items()}
            for cable in _cable(values, where):
                widths.add(len(cells))
                rows.append(Row(line, cable, (location_in(values, "a"), location_in(values, "b"))))
    _refuse_cables_above_the_header(table, rows)
    return _in_port_numbers(rows) if header and header.numbers_hcas else rows


def _refuse_cables_above_the_header(table: Table, rows: Sequence[Row]) -> None:
    """Sorting a sheet without marking its header puts that among the cables."""
    devices = {end.chassis for row in rows for end in (row.cable.a, row.cable.b)}
    above = list(takewhile(lambda row: _likeness(row[1]) < len(_ENDS), table.rows))
    columns = _header(table.rows[len(above)][1], table.name).columns
    for line, cells in above:
        a, a_port, b, b_port = (cells[columns[field]] if columns[field] < len(cells) else "" for field in _ENDS)
        if a and a_port and b and b_port and (not rows or {a, b} & devices) and not cells[0].startswith("#"):
            raise InputError(f"{table.name}:{line}: this cable stands above the header: move the header to the top")


def _cable(values: Mapping[str, str], where: str) -> Iterator[Cable]:
    empty = [field for field in _ENDS if not values[field]]
    if len(empty) >= len(_ENDS) - 1 or values.get("protocol", "").lower() == "nvlink":
        return  # a heading or a note between the cables
    if empty:
        raise InputError(f"{where}: this row has no {' and no '.join(empty)}; complete it or remove it")
    for field in _ENDS:
        if _NO_VALUE.fullmatch(values[field]):
            raise InputError(
                f"{where}: {field} is '{values[field]}', which names nothing; complete the row or remove it"
            )
    rate, length = (amount_in(values.get(field, ""), f"{where}: {field}") for field in COLUMNS[4:])
    speed, loose_length = (amount_in(values.get(field, "")) for field in ("speed", "length"))
    if speed and speed >= 2500:  # NDT sheets count in Mb/s
        speed /= 1000
    a, b = (_end(values[f"{side}_device"], values[f"{side}_port"]) for side in "ab")
    yield Cable(a, b, rate or speed, length or loose_length)


def amount_in(text: str, required_at: str | None = None) -> float | None:
    match = _AMOUNT.fullmatch(_THOUSANDS.sub("", text))
    amount = float(match[1].replace(",", ".")) if match else 0
    if 0 < amount < math.inf:
        return amount
    if text and required_at:
        raise InputError(f"{required_at} is '{text[:40]}', not a number above 0")
    return None


def _end(device: str, port: str) -> End:
    if blade := _BLADE.fullmatch(port):
        return End(f"{device}/L{int(blade[1]):02}/U{blade[2]}", str(int(blade[3])))
    own, _, nic = port.partition(" ")
    number = port_in(port)
    return End(device, nic if number == port and nic and own.lower() == device.lower() else number)


def port_in(cell: str) -> str:
    """A port's plain number, however a spreadsheet has formatted it; or else its name."""
    if _SCIENTIFIC.fullmatch(cell):
        cell = f"{float(cell.replace(',', '.')):g}"
    return str(int(numbered[1])) if (numbered := _NUMBERED.fullmatch(cell)) else cell


def _in_port_numbers(rows: Sequence[Row]) -> list[Row]:
    """The P2P layout's ports, as a subnet calls them: `1/3` or `sw2p1` is port 3, and a host's HCA 1 is mlx5_0."""
    ends = [end for row in rows for end in (row.cable.a, row.cable.b)]
    caged = {end: (int(match[1]), int(match[2])) for end in ends if (match := _CAGED.fullmatch(end.port))}
    # A switch that has a third port under one number counts module/port, and any other cage/half.
    modular = {end.device for end, (_, second) in caged.items() if second > 2}
    switches = {row.cable.b.device for row in rows}
    switches |= {end.device for end in ends if not end.port.isdecimal() or not 0 < int(end.port[:9]) <= _MOST_HCAS}

    def renamed(end: End) -> End:
        if end in caged and end.device not in modular:
            return End(end.device, str(2 * (caged[end][0] - 1) + caged[end][1]))
        if end in caged and caged[end][0] == 1:
            return End(end.device, str(caged[end][1]))
        return end if end.device in switches else End(end.device, f"mlx5_{int(end.port) - 1}")

    return [row._replace(cable=row.cable._replace(a=renamed(row.cable.a), b=renamed(row.cable.b))) for row in rows]
