"""The parser of `iblinkinfo`, with or without `--line`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from fabricops.infiniband.subnet.discovery import HCA, SWITCH, Chip, Discovery, Listing, Port, view_from
from fabricops.model.evidence import Unreadable

# Signalling rates of one lane, as libibmad prints them.
_SPEEDS = {2.5: "SDR", 5: "DDR", 10: "QDR", 14.0625: "FDR", 25.78125: "EDR", 53.125: "HDR", 106.25: "NDR", 212.5: "XDR"}
_SWITCH_SIZES = (8, 12, 18, 24, 32, 36, 37, 40, 41, 64, 65, 72, 73, 80, 81, 128, 129, 144, 145)
_ROW_START = re.compile(r"\s*(?:0x[0-9a-f]{16}|\d{1,5}\s+\d{1,3}\[)", re.I)
_HEAD = re.compile(r"\b(?:Switch:? 0x([0-9a-f]{16})|CA:) ?(.*):\s*$", re.I)
_ROW = re.compile(
    r'(?:0x(?P<guid>[0-9a-f]{16})\s+)?(?:"(?P<name>.*)"\s+)?\b(?P<lid>\d{1,5})\s+(?P<port>\d{1,3})\[[ \d]*\]\s*==\('
    r"\s*(?:(?P<width>\d{1,2})X\s+(?:(?P<lane>\d+\.\d+) Gbps)?)?(?P<note>[^/]*?)(?P<state>[a-z]+)/"
    r"\s*(?P<physical>\w+)[^>]*\)==>\s*"
    r'(?:0x(?P<far_guid>[0-9a-f]{16})\s+)?(?:(?P<far_lid>\d{1,5})\s+(?P<far_port>\d{1,3}))?\[[ \d]*\]\s*"(?P<far>.*)"',
    re.I,
)


class _Row(NamedTuple):
    line: int
    port: Port
    fields: dict[str, str]


def is_iblinkinfo(text: str) -> bool:
    return ")==>" in text


def _rows(text: str, *, strict: bool = False) -> Iterator[_Row]:
    switch, description = None, ""
    for number, line in enumerate(text.split("\n"), 1):
        row = _ROW.search(line) if ")==>" in line else None
        if row:
            guid = int(row["guid"], 16) if row["guid"] else switch
            if guid is None:
                raise Unreadable(f"the capture is cut short or damaged: line {number} belongs to no switch")
            name = description if row["name"] is None else row["name"]
            port = Port(HCA if row["guid"] else SWITCH, guid, int(row["port"]), guid, int(row["lid"]), name)
            yield _Row(number, port, row.groupdict(""))
        elif strict and _ROW_START.match(line):
            raise Unreadable(f"the capture is cut short or damaged: line {number} is not whole")
        elif ":" in line and (head := _HEAD.search(line)):
            switch, description = int(head[1], 16) if head[1] else None, head[2]


def port_states(text: str) -> dict[tuple[int, int], str]:
    """The logical state of every listed port, or `Disabled`, by GUID and port number."""
    states = {
        (row.port.guid, row.port.number): "Disabled"
        if row.fields["physical"] == "Disabled"
        else row.fields["state"].capitalize()
        for row in _rows(text)
    }
    if not states:
        raise Unreadable("iblinkinfo listed no port")
    return states


def parse_iblinkinfo(text: str) -> Discovery:
    """Read a whole fabric. Raises Unreadable, with the cause, for anything less."""
    rows = list(_rows(text, strict=True))
    # With --line nothing says what a device is, but only a switch has one GUID on several ports.
    numbers: dict[int, set[int]] = {}
    by_address: dict[tuple[int, int, str], set[int]] = {}
    for _, port, _ in rows:
        numbers.setdefault(port.guid, set()).add(port.number)
        by_address.setdefault((port.lid, port.number, " ".join(port.description.split())), set()).add(port.guid)
    listing = Listing()
    for line, port, fields in rows:
        if len(numbers[port.guid]) > 1 or port.kind == SWITCH:
            port = port._replace(kind=SWITCH)
            description = " ".join(port.description.split())
            listing.switches[port.guid] = Chip(port.guid, description, max(numbers[port.guid]), port.lid)
        if not fields["far_port"]:
            continue
        address = (int(fields["far_lid"]), int(fields["far_port"]), " ".join(fields["far"].split()))
        far = {int(fields["far_guid"], 16)} if fields["far_guid"] else by_address.get(address, {0})
        if len(far) > 1:
            raise Unreadable(
                f"line {line}: several ports have LID {address[0]} and the description '{address[2][:64]}', so the far"
                " end cannot be told: capture `iblinkinfo --line` or `ibnetdiscover` instead"
            )
        speed = "FDR10" if "FDR10" in fields["note"].upper() else _SPEEDS.get(float(fields["lane"] or 0))
        listing.add(view_from(port, fields["width"], speed, fields["state"].capitalize()), min(far), address[1], line)
    # Links between what is listed late are lost from both ends, so the last switch must be of a size that exists.
    if rows and (last := listing.switches.get(rows[-1].port.guid)):
        sizes = {*_SWITCH_SIZES, *(chip.ports for chip in listing.switches.values() if chip is not last)}
        if last.ports not in sizes:
            raise Unreadable(f"the capture is cut short: it ends at port {last.ports} of '{last.description[:64]}'")
    return listing.finish()
