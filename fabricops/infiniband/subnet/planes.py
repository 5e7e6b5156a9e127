"""XDR's planes, put together again.

A Quantum-3 switch such as the Q3400 is four chips, U1 to U4. An 800 Gb/s cable is four links of one lane, one to the
same port of each chip, and a card has a port for each. The subnet shows all these apart, or only the plane that it was
read from, while intent, findings and technicians know switches and cables.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from fabricops.infiniband.subnet.discovery import AGGREGATION, LANE_GBPS, ROUTER, SWITCH, Chip, Discovery, Link, Port

PLANES = 4
# As the switch describes a chip, or as a node name map has renamed it. A director's chips have a module before that.
_CHIP = re.compile(r"(?P<switch>MF\d+;[^:]+:(?P<model>[^/]*)|[^/]+)/U(?P<plane>[1-4])")
_MODEL = re.compile(r"Q34\d\d")


class Planes:
    """A Discovery with one chip for each switch, one link for each cable, and one port for each NIC.

    Of the planes of one part, the one whose GUID is `known` stands for the rest, and otherwise the first.
    `standing_for` leads from the GUID of each of the rest to that one, and `plane_of` from a chip to its plane.
    `cables` maps each cable to the links that it is made of. A cable is as wide as the planes that it has, and those
    that the discovery shows nowhere are taken to be there: they are `unseen`. `lacking` has the planes that a switch
    lacks and others show.
    """

    def __init__(self, discovery: Discovery, known: Collection[int] = ()) -> None:
        self._known = known
        self.switches, self.endports = discovery.switches, discovery.endports
        self.standing_for: dict[int, int] = {}
        self.lacking: dict[int, list[int]] = {}
        self.plane_of = _planes_of_chips(discovery)
        seen = set(self.plane_of.values())
        self.unseen = [plane for plane in range(1, PLANES + 1) if seen and plane not in seen]
        if not seen:
            self.cables = {link: [link] for link in discovery.cables}
            return
        self.switches = {guid: chip for guid, chip in discovery.switches.items() if guid not in self.plane_of}
        for chips in _chips_by_switch(discovery, self.plane_of):
            first = self._choose([chip.guid for chip in chips])
            self.switches[first] = _whole(discovery.switches[first])
            if lacking := seen.difference(self.plane_of[chip.guid] for chip in chips):
                self.lacking[first] = sorted(lacking)
        self.cables = {self._cable(links): links for links in self._by_cable(discovery.cables)}
        self.endports = {port.guid: port for link in self.cables for port in link[:2] if port.kind != SWITCH}

    def _choose(self, guids: list[int]) -> int:
        first = next((guid for guid in guids if guid in self._known), guids[0])
        self.standing_for.update((guid, first) for guid in guids if guid != first)
        return first

    def _place(self, port: Port) -> tuple[int, int]:
        return self.standing_for.get(port.guid, port.guid), port.number

    def _by_cable(self, links: Iterable[Link]) -> list[list[Link]]:
        """Without the links between the chips of one switch, and to the routers inside it. A card's end is `a`."""
        cables: dict[object, list[Link]] = defaultdict(list)
        for link in links:
            if link.b.guid not in self.plane_of and link.a.guid not in self.plane_of:
                cables[link].append(link)
            elif link.a.kind == SWITCH:
                a, b = sorted(link[:2], key=self._place)
                if a.guid == b.guid or self._place(a)[0] != self._place(b)[0]:
                    cables[self._place(a), self._place(b)].append(link._replace(a=a, b=b))
            elif link.a.kind != ROUTER or not link.a.description.endswith("/RT"):
                cables[self._place(link.b)].append(link)
        return [sorted(own, key=lambda link: self.plane_of.get(link.b.guid, 0)) for own in cables.values()]

    def _cable(self, links: list[Link]) -> Link:
        a, b = links[0][:2]
        if a.guid not in self.plane_of and b.guid not in self.plane_of:
            return links[0]
        width, speeds = sum(link.width or 0 for link in links), [link.speed for link in links]
        in_planes = all(link.width == 1 for link in links)  # a management port has lanes of its own, on one chip
        if a.kind != SWITCH:
            number = (a.number - 1) // PLANES + 1 if in_planes else a.number
            a = a._replace(guid=self._choose([link.a.guid for link in links]), number=number)
        speed = None if None in speeds else min(filter(None, speeds), key=LANE_GBPS.__getitem__)
        state = next((link.state for link in links if link.state != "Active"), "Active")
        a, b = (self._whole_port(port) for port in (a, b))
        return Link(a, b, width + len(self.unseen) * in_planes or None, speed, state)

    def _whole_port(self, port: Port) -> Port:
        if port.kind != SWITCH:
            return port
        chip = self.switches[self._place(port)[0]]
        return Port(SWITCH, chip.guid, port.number, chip.guid, chip.lid, chip.description)


def _whole(chip: Chip) -> Chip:
    """Described as a switch of one chip is."""
    switch = chip.description.rpartition("/")[0]
    return chip._replace(description=f"{switch}/U1" if ";" in switch else switch)


def _planes_of_chips(discovery: Discovery) -> dict[int, int]:
    """The chips that are planes: by their model, or where a name map hides that, by links that are mostly 1x XDR."""
    named = {guid: found for guid, chip in discovery.switches.items() if (found := _CHIP.fullmatch(chip.description))}
    votes: Counter[int] = Counter()
    if any(found["model"] is None for found in named.values()):
        for link in (link for link in discovery.links if link.a.kind != AGGREGATION):
            for port in link[:2]:
                votes[port.guid] += 1 if (link.width, link.speed) == (1, "XDR") else -1
    return {
        guid: int(found["plane"])
        for guid, found in named.items()
        if (votes[guid] > 0 if found["model"] is None else _MODEL.match(found["model"]))
    }


def _chips_by_switch(discovery: Discovery, plane_of: dict[int, int]) -> list[list[Chip]]:
    """Chips of one name. Where switches share a name, as from the factory, only those that links join across planes."""
    names = {guid: discovery.switches[guid].description.rpartition("/")[0] for guid in plane_of}
    shared = {
        name for (name, _), count in Counter((names[guid], plane_of[guid]) for guid in names).items() if count > 1
    }
    together = {guid: {guid} for guid, name in names.items() if name in shared}
    for a, b in ((link.a.guid, link.b.guid) for link in discovery.links):
        if a in together and b in together and plane_of[a] != plane_of[b] and names[a] == names[b]:
            joined = together[a] | together[b]
            together.update(dict.fromkeys(joined, joined))
    switches: dict[object, list[Chip]] = defaultdict(list)
    for guid in sorted(names, key=lambda guid: (plane_of[guid], guid)):
        switches[min(together[guid]) if guid in together else names[guid]].append(discovery.switches[guid])
    return list(switches.values())
