"""A discovered subnet, and the parser of `ibnetdiscover`, with or without `--ports`.

The tools list every link from both of its ends. That is how a capture that is cut short or damaged is told from a
smaller fabric, and why banners, prompts and progress lines can simply be passed over.
"""

from __future__ import annotations

import re
from collections import namedtuple

from fabricops.model.evidence import Unreadable

# The probe carries this module, and keeps `typing` out of its start-up.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NamedTuple

    class Port(NamedTuple):
        kind: str
        node_guid: int
        number: int
        guid: int
        lid: int
        description: str

    class Chip(NamedTuple):
        guid: int
        description: str
        ports: int
        lid: int

    class Link(NamedTuple):
        a: Port
        b: Port
        width: int | None
        speed: str | None
        state: str | None

else:
    # A port that has a link. On a switch, `guid` and `lid` are the switch's. Where a capture gives no node GUID for
    # an HCA, `node_guid` is the port's. LIDs mean nothing (0 or 65535) until a subnet manager has run.
    Port = namedtuple("Port", "kind node_guid number guid lid description")
    # One switch ASIC. `ports` counts the inner port of a SHARP aggregation node too.
    Chip = namedtuple("Chip", "guid description ports lid")
    # An HCA's end is `a`. Only iblinkinfo gives `state`. What a capture does not tell is None.
    Link = namedtuple("Link", "a b width speed state")

SWITCH, HCA, ROUTER, AGGREGATION = "switch", "hca", "router", "aggregation"
LANE_GBPS = {"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10, "FDR": 14, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}

_KINDS = {"S": SWITCH, "SW": SWITCH, "H": HCA, "CA": HCA, "R": ROUTER, "RT": ROUTER}
_ID = r'"([SHR])-([0-9a-f]{16})"'
_PORT = r"\[(\d{1,3})\](?:\[ext \d+\])?\s*(?:\(([0-9a-f]{1,16})\))?\s*"
_ORIGIN = r"Initiated from node [0-9a-f]{16} port ([0-9a-f]{16})"
_NODE = rf'(?:Switch|Ca|Rt)\s*(\d{{1,3}})\s+{_ID}\s*#\s*"(.*)"(?:.* lid (\d{{1,5}}))?'
_LINK = rf'{_PORT}{_ID}{_PORT}#\s*(?:lid (\d{{1,5}}) lmc \d+\s*)?".*"\s*lid \d+\s*(?:(\d{{1,2}})x(\w+))?'
_ROW_END = r"\b(SW|CA|RT)\s+(\d{1,5})\s+(\d{1,3})\s+0x([0-9a-f]{16})\s+"
_ROW = rf"{_ROW_END}(?:(\d{{1,2}})x|\?+)\s+(\S+)\s+(?:-\s+{_ROW_END}\(\s*'(.*)'\s+-\s+'.*'\s*\)|'(.*)')"


def rate_gbps(link: Link) -> float | None:
    """A link's rate as sysfs counts it: 56 for 4x FDR."""
    return link.width * LANE_GBPS[link.speed] if link.width and link.speed else None


class Discovery:
    """`switches` is keyed by node GUID and `endports` (HCAs, routers, aggregation nodes) by port GUID.

    `origin` is the GUID of the port that the subnet was read from, where the capture says. `labels` has what is
    printed on a switch's panel, such as 1/18/2, by GUID and port number; only ibdiagnet's files give them. One that
    is `partial` has only the switches around a job.
    """

    def __init__(self, switches: dict[int, Chip], links: list[Link], origin: int | None = None) -> None:
        self.switches = switches
        self.links = links
        self.origin = origin
        self.partial = False
        self.labels: dict[tuple[int, int], str] = {}
        self.endports = {port.guid: port for link in links for port in (link.a, link.b) if port.kind != SWITCH}

    @property
    def hca_ports(self) -> list[Port]:
        return [port for port in self.endports.values() if port.kind == HCA]

    @property
    def cables(self) -> list[Link]:
        """The links, without those inside a switch to its SHARP aggregation node."""
        return [link for link in self.links if link.a.kind != AGGREGATION]


class Listing:
    """Gathers each link as seen from either end, and makes a Discovery once the two views agree."""

    def __init__(self) -> None:
        self.switches: dict[int, Chip] = {}
        self.origin: int | None = None
        self._views: dict[tuple[int, int], tuple[Link, tuple[int, int], int]] = {}

    def add(self, view: Link, far_guid: int, far_port: int, line: int) -> None:
        """Record what one end, `view.a`, tells of its link. Ends are known by `guid` and number."""
        near, far = (view.a.guid, view.a.number), (far_guid, far_port)
        earlier = self._views.setdefault(near, (view, far, line))
        if earlier[1] != far:
            raise Unreadable(
                f"lines {earlier[2]} and {line} give {_named(view.a)} different peers: the capture is damaged or"
                " holds more than one run, or two devices share a GUID"
            )

    def finish(self) -> Discovery:
        if not self._views:
            raise Unreadable("the capture lists no link: it is cut short, or the port that it was read from is down")
        links, lonely = [], []
        for near, (view, far, line) in self._views.items():
            back = self._views.get(far)
            if back is None or back[1] != near:
                lonely.append((line, view.a))
            elif (view.a.kind == SWITCH, near) < (back[0].a.kind == SWITCH, far):
                links.append(_joined(view, back[0]))
        if lonely:
            line, port = lonely[0]
            count = "1 link is" if len(lonely) == 1 else f"{len(lonely):,} links are"
            raise Unreadable(
                f"the capture is cut short or damaged: {count} listed from one end only, first that of {_named(port)}"
                f" on line {line}"
            )
        return Discovery(self.switches, links, self.origin)


def _named(port: Port) -> str:
    return f"'{port.description[:64]}' ({port.guid:#018x}) port {port.number}"


def _joined(near: Link, far: Link) -> Link:
    slower = min(near, far, key=lambda view: rate_gbps(view) or float("inf"))
    state = far.state if near.state == "Active" else near.state
    return Link(near.a, far.a, slower.width, slower.speed, state)


def view_from(port: Port, width: str | None, speed: str | None, state: str | None = None) -> Link:
    """One end's view of its link, for `Listing.add`."""
    description = " ".join(port.description.split())
    kind = AGGREGATION if port.kind == HCA and "aggregation node" in description.lower() else port.kind
    port = Port(kind, port.node_guid, port.number, port.guid, port.lid, description)
    speed = (speed or "").upper()
    return Link(port, port, int(width or 0) or None, speed if speed in LANE_GBPS else None, state)


def without_colours(text: str) -> str:
    """A terminal's log without its escape sequences."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text) if "\x1b" in text else text


def is_ibnetdiscover(text: str) -> bool:
    return any(re.search(pattern, text, re.I) for pattern in (_ORIGIN, _NODE, _ROW, r"# Topology file: generated"))


def parse_ibnetdiscover(text: str) -> Discovery:
    """Read either form. Raises Unreadable, with the cause, for anything less than a whole capture."""
    text = without_colours(text)
    listing = Listing()
    if re.search(_ID, text, re.I):
        _read_blocks(text, listing)
    else:
        _read_rows(text, listing)
    return listing.finish()


def _read_blocks(text: str, listing: Listing) -> None:
    origin = re.search(_ORIGIN, text, re.I)
    listing.origin = int(origin[1], 16) if origin else None
    find_node, find_link = re.compile(_NODE, re.I).search, re.compile(_LINK, re.I).search
    node = None
    guids: dict[int, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if '"' not in line:
            continue
        link = find_link(line)
        if link and node:
            port, guid, _, far_node, far_port, far_guid, lid, width, speed = link.groups()
            own = node._replace(number=int(port))
            if node.kind != SWITCH:
                own = own._replace(guid=int(guid, 16) if guid else node.guid, lid=int(lid or 0))
            if guids.setdefault(own.number, own.guid) != own.guid:
                raise Unreadable(f"the capture is damaged: line {number} is a second port {port} of {node.guid:#018x}")
            listing.add(view_from(own, width, speed), int(far_guid or far_node, 16), int(far_port), number)
            continue
        if re.match(rf'\s*{_PORT}"', line):
            raise Unreadable(f"the capture is cut short or damaged: line {number} is not a whole link of a node")
        head = find_node(line)
        if head:
            guids = {}
            node = Port(_KINDS[head[2].upper()], int(head[3], 16), 0, int(head[3], 16), int(head[5] or 0), head[4])
            if node.kind == SWITCH:
                listing.switches[node.guid] = Chip(node.guid, " ".join(head[4].split()), int(head[1]), node.lid)


def _read_rows(text: str, listing: Listing) -> None:
    find_row, find_start = re.compile(_ROW, re.I).search, re.compile(_ROW_END, re.I).match
    lowest: dict[int, int] = {}
    own = None
    for number, line in enumerate(text.split("\n"), 1):
        row = find_row(line)
        if not row:
            if find_start(line):
                raise Unreadable(f"the capture is cut short or damaged: line {number} is not whole")
            continue
        kind, lid, port, guid, width, speed, _, _, far_port, far_guid, linked, alone = row.groups()
        own = Port(_KINDS[kind.upper()], int(guid, 16), int(port), int(guid, 16), int(lid), linked or alone or "")
        view = view_from(own, width, speed)
        if own.kind == SWITCH:
            lowest[own.guid] = min(own.number, lowest.get(own.guid, 255))
            known = listing.switches.get(own.guid)
            ports = max(own.number, known.ports if known else 0)
            listing.switches[own.guid] = Chip(own.guid, view.a.description, ports, own.lid)
        if far_guid:
            listing.add(view, int(far_guid, 16), int(far_port), number)
    # A switch's ports are listed from the highest down, also those without a link.
    if own and lowest.pop(own.guid, 1) > 1 and all(port == 1 for port in lowest.values()):
        raise Unreadable(f"the capture is cut short: it ends at {_named(own)}, without the ports below")
