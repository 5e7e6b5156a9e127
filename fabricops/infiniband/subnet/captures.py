"""Topology captures of any kind, and the node name maps that go with them."""

from __future__ import annotations

import re
from collections.abc import Mapping

from fabricops.infiniband.subnet.discovery import (
    HCA,
    ROUTER,
    SWITCH,
    Chip,
    Discovery,
    Listing,
    Port,
    is_ibnetdiscover,
    parse_ibnetdiscover,
    view_from,
    without_colours,
)
from fabricops.infiniband.subnet.link_info import is_iblinkinfo, parse_iblinkinfo
from fabricops.model.evidence import Unreadable

_LISTED_END = (
    r"\{\s*(SW|CA|RT)\S*\s+Ports:([0-9a-f]{2})\s.*?NodeGUID:([0-9a-f]{16})\s+PortGUID:([0-9a-f]{16})\s[^{]*"
    r"\{(.*?)\}\s+LID:([0-9a-f]{4})\s+PN:([0-9a-f]{2})\s*\}\s*"
)
_LISTED_LINK = re.compile(rf"{_LISTED_END}{_LISTED_END}PHY=(?:(\d{{1,2}})x|\S+)\s+LOG=\S+\s+SPD=(\S+)", re.I)
_LISTED_SPEEDS = {"2.5": "SDR", "5": "DDR", "10": "QDR", "14": "FDR", "25": "EDR", "50": "HDR", "100": "NDR"}
_MAPPED_NAME = re.compile(r'(0x[0-9a-f]{1,16})\s+(?:"([^"]*)"|([^\s"#][^"#]*?))\s*(?:#.*)?', re.I)


def capture_format(text: str) -> str | None:
    """The program or file that a topology capture comes from; None for any other text."""
    head = text[:4_000_000]
    if is_iblinkinfo(head):
        return "iblinkinfo"
    if "SystemGUID:" in head and "PN:" in head:
        return "opensm-subnet.lst"
    return "ibnetdiscover" if is_ibnetdiscover(head) else None


def parse_capture(text: str) -> Discovery:
    """Raises Unreadable, with the cause, for anything but a whole capture."""
    parsers = {"iblinkinfo": parse_iblinkinfo, "opensm-subnet.lst": _parse_list, "ibnetdiscover": parse_ibnetdiscover}
    kind = capture_format(text)
    if kind is None:
        raise Unreadable("this is not the output of ibnetdiscover or iblinkinfo, nor an opensm-subnet.lst")
    return parsers[kind](without_colours(text))


def _parse_list(text: str) -> Discovery:
    listing = Listing()
    for number, line in enumerate(text.split("\n"), 1):
        if row := _LISTED_LINK.search(line[:1000]):
            kind = {"SW": SWITCH, "CA": HCA, "RT": ROUTER}[row[1].upper()]
            ports, node, guid, lid, own, far_port = (int(row[group], 16) for group in (2, 3, 4, 6, 7, 14))
            port = Port(kind, node, own, node if kind == SWITCH else guid, lid, row[5])
            view = view_from(port, row[15], _LISTED_SPEEDS.get(row[16], row[16]))
            if kind == SWITCH:
                listing.switches[node] = Chip(node, view.a.description, ports, lid)
            listing.add(view, int(row[10 if row[8].upper() == "SW" else 11], 16), far_port, number)
        elif "GUID:" in line:
            raise Unreadable(f"the capture is cut short or damaged: line {number} is not whole")
    return listing.finish()


def is_name_map(text: str) -> bool:
    lines = (line.strip() for line in text[:100_000].split("\n"))
    first = next((line for line in lines if line and not line.startswith("#")), "")
    return bool(re.match(r"0x[0-9a-f]{9,16}\s+\S", first, re.I))


def parse_name_map(text: str) -> dict[int, str]:
    """The lines `GUID "name"` of a node name map."""
    names: dict[int, str] = {}
    for number, line in enumerate((line.strip() for line in text.split("\n")), 1):
        if line and not line.startswith("#"):
            entry = _MAPPED_NAME.fullmatch(line[:1000])
            name = " ".join((entry[2] or entry[3] or "").split()) if entry else ""
            if not entry or not name:
                raise Unreadable(f'line {number} is not of the form 0xGUID "name": {line[:60]!r}')
            if names.setdefault(int(entry[1], 16), name) != name:
                raise Unreadable(f"line {number} gives {entry[1]} a second name")
    return names


def renamed(discovery: Discovery, names: Mapping[int, str]) -> Discovery:
    """A subnet as the tools show it under a node name map."""

    def port(old: Port) -> Port:
        return old._replace(description=names.get(old.node_guid) or names.get(old.guid) or old.description)

    chips = {
        guid: chip._replace(description=names.get(guid, chip.description)) for guid, chip in discovery.switches.items()
    }
    links = [link._replace(a=port(link.a), b=port(link.b)) for link in discovery.links]
    return Discovery(chips, links, discovery.origin)
