"""The parser of saved forwarding tables: `dump_fts`, `ibroute`, and OpenSM's opensm-lfts.dump and opensm.fdbs.

A dump has a row for every switch and LID, millions in a large subnet, so rows in the tools' own layout are decoded
together with NumPy. Only the other lines are looked at one by one.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabricops.infiniband.subnet.discovery import HCA, Port
from fabricops.infiniband.subnet.naming import NamedSubnet
from fabricops.model.evidence import Unreadable
from fabricops.model.hostlist import compress
from fabricops.system.files import decode
from fabricops.topology.routes import NO_PORT, Routes, Table

_HEAD = re.compile(rb"(?:Unicast\s+lids\s.*?\sguid|(ucast_routes):\s+Switch)\s+0x([0-9a-f]{16})", re.I)
_FOOT = re.compile(rb"(\d{1,6})\s+(valid\s+)?lids\s+dumped", re.I)
_ROW = re.compile(rb"\s*0x([0-9a-f]{4})\s+(?::\s+)?(?:(\d{3})(?:\s|$)|UNREACHABLE)", re.I)
_OWNER = re.compile(rb"portguid\s+0x([0-9a-f]{16})(?::\s+'(.*)')?", re.I)
_FIRST_MULTICAST_LID = 0xC000
_BLOCK_BYTES = 1 << 20
_WINDOW = 13

_HEX = np.full(256, 1 << 20, np.int32)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_DECIMAL = np.where(_HEX < 10, _HEX, 1 << 20)


class Tables(NamedTuple):
    """`ports` is keyed by switch GUID. `owners` has the GUID and description of each LID, where the dump tells."""

    ports: dict[int, Table]
    owners: dict[int, tuple[int, str]]
    remarks: list[str]


class _Section(NamedTuple):
    guid: int
    first: int
    last: int
    promised: int | None


def is_forwarding_dump(text: str) -> bool:
    return bool(_HEAD.search(text[:1_000_000].encode("utf-8", "replace")))


def parse_tables(data: bytes) -> Tables:
    """Raises Unreadable, with the cause, for a dump that is cut short or damaged."""
    if b"\0" in data[:400] or (b"\r" in data[:4000] and b"\n" not in data[:4000]):
        data = decode(data).encode()
    if b"\xa0" in data:  # no-break spaces, from a web page or a mail
        data = data.replace("\u00a0".encode(), b" ")
    if b"\x1b" in data:
        data = re.sub(rb"\x1b\[[0-9;?]*[A-Za-z]", b"", data)
    text = np.frombuffer(data, np.uint8)
    breaks = [np.flatnonzero(text[at : at + _BLOCK_BYTES] == 10) + at for at in range(0, len(text), _BLOCK_BYTES)]
    starts = np.concatenate([[-1], *breaks, [len(text)]]).astype(np.intp) + 1
    lids, ports = _plain_rows(text, starts[:-1])
    sections = _sections(data, starts, lids, ports)
    tables: dict[int, Table] = {}
    remarks = []
    owner_line = np.full(1 << 16, -1, np.intp)
    for guid, first, last, promised in sections:
        lines = first + np.flatnonzero(lids[first:last] >= 0)
        table = np.full(int(lids[lines].max(initial=0)) + 1, NO_PORT, np.uint8)
        table[lids[lines]] = ports[lines]
        if guid in tables and not np.array_equal(tables[guid], table):
            raise Unreadable(f"line {first + 1} starts a second, different table of the switch {guid:#018x}")
        tables[guid] = table
        routed = lines[ports[lines] != NO_PORT]
        owner_line[lids[routed]] = routed
        if promised is not None and promised != len(lines):
            remarks.append(f"The table of {guid:#018x} has {len(lines)} rows and its last line says {promised}.")
    owners = {}
    for lid in np.flatnonzero(owner_line >= 0).tolist():
        if owner := _OWNER.search(data, starts[owner_line[lid]], starts[owner_line[lid] + 1]):
            owners[lid] = int(owner[1], 16), " ".join((owner[2] or b"").decode("utf-8", "replace").split())
    return Tables(tables, owners, remarks)


def _plain_rows(text: Table, starts: NDArray[np.intp]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The LID and port of each line that starts `0x0001 033` or `0x0001 : 033`; the LID is -1 for any other."""
    lids, ports = np.full(len(starts), -1, np.int32), np.zeros(len(starts), np.int32)
    whole = int(np.searchsorted(starts, len(text) - _WINDOW, side="right"))
    if whole:
        row = np.ascontiguousarray(np.lib.stride_tricks.sliding_window_view(text, _WINDOW)[starts[:whole]].T)
        colon = (row[7] == ord(":")) & (row[8] == ord(" "))
        tail = np.where(colon, row[9:13], row[7:11])
        digits = _HEX[row[2:6]]
        port = _DECIMAL[tail[0]] * 100 + _DECIMAL[tail[1]] * 10 + _DECIMAL[tail[2]]
        plain = (row[0] == ord("0")) & (row[1] == ord("x")) & (row[6] == ord(" ")) & (tail[3] <= ord(" "))
        plain &= (digits.max(axis=0) < 16) & (port <= NO_PORT)
        lids[:whole] = np.where(plain, digits[0] << 12 | digits[1] << 8 | digits[2] << 4 | digits[3], -1)
        ports[:whole] = port
    return lids, ports


def _sections(
    data: bytes, starts: NDArray[np.intp], lids: NDArray[np.int32], ports: NDArray[np.int32]
) -> list[_Section]:
    """Each table's lines. Rows in another layout are filled in on the way."""
    sections: list[_Section] = []
    opened, footless = None, False
    others = np.flatnonzero(lids < 0)
    for line, start, end in zip(others.tolist(), starts[others].tolist(), starts[others + 1].tolist()):
        if (row := _ROW.match(data, start, end)) and int(row[2] or 0) <= NO_PORT:
            lids[line], ports[line] = int(row[1], 16), int(row[2] or NO_PORT)
        elif head := _HEAD.search(data, start, end):
            if opened and not footless:
                break
            sections += [opened._replace(last=line)] if opened else []
            opened, footless = _Section(int(head[2], 16), line, len(lids), None), bool(head[1])
        elif opened and (foot := _FOOT.search(data, start, end)):
            sections.append(opened._replace(last=line, promised=int(foot[1]) if foot[2] else None))
            opened = None
        elif opened and data[start:end].lstrip()[:2].lower() in (b"0", b"0x"):
            raise Unreadable(f"line {line + 1} is cut short or damaged: {data[start:end].strip()[:60]!r}")
    if opened and not footless:
        raise Unreadable(f"the dump is cut short: the table that starts on line {opened.first + 1} has no last line")
    if opened:
        # opensm.fdbs has no footers, but lists the same LIDs for every switch.
        tops = [int(lids[each.first : each.last].max()) for each in (*sections, opened)]
        if tops[-1] < min(tops[:-1], default=0):
            raise Unreadable(f"the dump is cut short: the table that starts on line {opened.first + 1} lacks its end")
        sections.append(opened)
    if not sections:
        raise Unreadable("there is no forwarding table: save dump_fts or ibroute, opensm-lfts.dump or opensm.fdbs")
    return sections


def routes_of(subnet: NamedSubnet, tables: Tables) -> Routes:
    """A subnet's routes, in its names. Raises Unreadable unless the tables are whole, and of this subnet."""
    if not subnet.chips:
        raise Unreadable("the subnet has no switch, and so no forwarding tables")
    if lacking := [name for name, chip in subnet.chips.items() if chip.guid not in tables.ports]:
        cause = "they are of another subnet" if len(lacking) == len(subnet.chips) else "they are cut short"
        raise Unreadable(
            f"the tables lack {len(lacking)} of {len(subnet.chips)} switches, so {cause}: {compress(lacking)[:200]}"
        )
    if extra := tables.ports.keys() - subnet.discovery.switches.keys():
        raise Unreadable(f"the switch {min(extra):#018x} has a table but is not in the topology: capture both again")
    by_guid: dict[int, list[int]] = {}
    for lid, (guid, _) in sorted(tables.owners.items()):
        by_guid.setdefault(guid, []).append(lid)
    hosts = {end: port for end, port in subnet.ports.items() if port.kind == HCA}
    uses = Counter(port.lid for port in hosts.values())
    lids = {end: _lids(port, uses[port.lid] == 1, tables, by_guid) for end, port in hosts.items()}
    if not any(lids.values()):
        raise Unreadable("no host port has a LID: no subnet manager had run when the subnet was read")
    return Routes(subnet.links, {name: tables.ports[chip.guid] for name, chip in subnet.chips.items()}, lids)


def _lids(port: Port, unique: bool, tables: Tables, by_guid: dict[int, list[int]]) -> list[int]:
    if not (unique and 0 < port.lid < _FIRST_MULTICAST_LID):
        return by_guid.get(port.guid, [])
    if port.lid not in tables.owners:
        return [port.lid]
    guid, description = tables.owners[port.lid]
    if guid != port.guid and description != port.description:
        raise Unreadable(
            f"LID {port.lid} is '{port.description}' in the topology and '{description}' ({guid:#018x}) in the tables:"
            " capture both again, one right after the other"
        )
    return by_guid[guid]
