"""A part of a subnet, port by port with `smpquery`, in place of a discovery of all of it.

`iblinkinfo -D` cannot do this: it also reads every port of each neighbour, so a few leaves cost a whole discovery.
The same code runs the queries on the host, and replays their answers on the controller.
"""

from __future__ import annotations

import re

from fabricops.infiniband.subnet.discovery import HCA, ROUTER, SWITCH, Chip, Discovery, Listing, Port, view_from
from fabricops.model.evidence import Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

    from fabricops.infiniband.subnet.discovery import Link
    from fabricops.infiniband.subnet.sources.diags import Commands
    from fabricops.model.evidence import Evidence

    # A port, by the GUID of its switch or its own, and its number.
    Place = tuple[int, int]

_KINDS = {"Switch": SWITCH, "Channel Adapter": HCA, "Router": ROUTER}
# Slower links need a vendor's query to be told apart, and faster ones have planes. Both are left to a discovery.
_SPEEDS = {"14.0625 Gbps": "FDR", "25.78125 Gbps": "EDR", "53.125 Gbps": "HDR", "106.25 Gbps": "NDR"}
_USED = "Node Description|NodeType|NumPorts|Guid|PortGuid|LocalPort|Lid|(?:Phys)?LinkState|Link\\w+Active2?"
_FIELD = rf"(?m)^({_USED}):\.*(.*)\n"


def used_lines(text: str) -> str:
    """What a snapshot keeps of an answer."""
    return "".join(f"{name}:.{value}\n" for name, value in re.findall(_FIELD, text))


class Walk:
    """`wanted` has the switches to visit, by GUID, each with its ports to follow, or None for all of them.

    `ask` is given each round of queries before their answers are looked up. Anything unanswered raises Unreadable.
    `peers` has every link that was found, from both ends; `discovery` lacks those to switches that were not visited.
    """

    def __init__(
        self,
        evidence: Evidence,
        commands: Commands,
        wanted: Mapping[int, list[int] | None],
        ask: Callable[[list[list[str]]], None] = lambda queries: None,
    ) -> None:
        self._evidence, self._commands, self._ask = evidence, commands, ask
        self.wanted = wanted
        self.peers: dict[Place, Place] = {}
        self._nodes: dict[int, dict[str, str]] = {}
        self._routes: dict[int, str] = {}
        self._ports: dict[Place, dict[str, str]] = {}
        try:
            self.discovery = self._walk()
        except (KeyError, ValueError) as error:
            raise Unreadable(f"smpquery's answer lacks a value that we know: {error}") from None

    @property
    def states(self) -> dict[Place, str]:
        """Of the switch ports that were read, in iblinkinfo's words."""
        return {
            (guid, number): "Disabled" if port.get("PhysLinkState") == "Disabled" else port.get("LinkState", "")
            for (guid, number), port in self._ports.items()
            if number and guid in self.discovery.switches
        }

    def _walk(self) -> Discovery:
        [first] = self._answers([("nodeinfo", "0")])
        origin = self._reach(first, "0")
        places = [origin]
        while places:
            self._read_ports(places)
            known = len(self._routes)
            self._follow([place for place in places if place[1] and place not in self.peers])
            places = [place for guid in list(self._routes)[known:] for place in self._to_read(guid)]
        self._read_ports([place for place in self.peers if place[0] in self._routes])
        for guid, said in zip(self._routes, self._answers(("nodedesc", route) for route in self._routes.values())):
            self._nodes[guid].update(said)
        return self._listed(origin[0])

    def _answers(self, questions: Iterable[tuple[str, ...]]) -> list[dict[str, str]]:
        queries = [self._commands.query(*question) for question in questions]
        self._ask(queries)
        return [dict(re.findall(_FIELD, self._evidence.stdout(argv))) for argv in queries]

    def _read_ports(self, places: list[Place]) -> None:
        new = [place for place in places if place not in self._ports]
        self._ports.update(zip(new, self._answers(("portinfo", self._routes[guid], str(n)) for guid, n in new)))

    def _follow(self, places: list[Place]) -> None:
        """No packet goes through a port without a link: it would only time out."""
        linked = [place for place in places if self._ports[place]["PhysLinkState"] == "LinkUp"]
        routes = [f"{self._routes[guid]},{number}" for guid, number in linked]
        for near, route, node in zip(linked, routes, self._answers(("nodeinfo", route) for route in routes)):
            far = self._reach(node, route)
            if self.peers.setdefault(near, far) != far or self.peers.setdefault(far, near) != near:
                raise Unreadable("a cable was moved while the subnet was read, or two devices share a GUID")

    def _reach(self, node: dict[str, str], route: str) -> Place:
        is_switch = _KINDS[node["NodeType"]] == SWITCH
        guid = int(node["Guid" if is_switch else "PortGuid"], 16)
        if guid not in self._routes and (guid in self.wanted or not is_switch):
            self._routes[guid], self._nodes[guid] = route, node
        return guid, int(node["LocalPort"])

    def _to_read(self, guid: int) -> list[Place]:
        """A switch's port 0 has its LID. The port of a NIC is read later, with every other far end."""
        if _KINDS[self._nodes[guid]["NodeType"]] != SWITCH:
            return []
        every, listed = range(1, int(self._nodes[guid]["NumPorts"]) + 1), self.wanted[guid]
        return [(guid, number) for number in (0, *every) if not number or listed is None or number in listed]

    def _listed(self, origin: int) -> Discovery:
        listing = Listing()
        listing.origin = origin
        for near, far in self.peers.items():
            if near[0] in self._routes and far[0] in self._routes:
                view = self._view(near)
                listing.add(view, *far, 0)
                if view.a.kind == SWITCH:
                    size = int(self._nodes[near[0]]["NumPorts"])
                    listing.switches[near[0]] = Chip(near[0], view.a.description, size, view.a.lid)
        found = listing.finish()
        found.partial = True
        return found

    def _view(self, place: Place) -> Link:
        (guid, number), node, port = place, self._nodes[place[0]], self._ports[place]
        if "Gbps" in port.get("LinkSpeedExtActive2", ""):
            raise Unreadable("a link is faster than NDR")
        kind = _KINDS[node["NodeType"]]
        lid = int(self._ports[guid, 0 if kind == SWITCH else number]["Lid"])
        end = Port(kind, int(node["Guid"], 16), number, guid, lid, node["Node Description"])
        return view_from(end, port["LinkWidthActive"].removesuffix("X"), _SPEEDS[port["LinkSpeedExtActive"]])
