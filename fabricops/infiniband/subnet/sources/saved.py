"""A subnet as a saved file shows it. Its record holds parsed values alone, so that no key of the file is kept."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fabricops.infiniband.subnet.discovery import SWITCH, Chip, Discovery, Link, Port
from fabricops.model.evidence import Inapplicable
from fabricops.model.snapshot import FILES, Snapshot


def subnet_note(fabric: str, origin: str, discovery: Discovery) -> dict[str, Any]:
    """The entry among the notes of a snapshot's record of files."""
    value = {"origin": origin, "switches": list(discovery.switches.values()), "links": discovery.links}
    return {f"saved subnet {fabric}": {"value": value}}


class SavedSubnet:
    def __init__(self, note: Mapping[str, Any]) -> None:
        self._note = note
        self.origin: str = note["origin"]

    def topology(self) -> Discovery:
        links = [Link(Port(*a), Port(*b), *rest) for a, b, *rest in self._note["links"]]
        return Discovery({chip[0]: Chip(*chip) for chip in self._note["switches"]}, links)

    def complaints(self) -> str:
        return ""

    def port_states(self) -> Mapping[tuple[int, int], str]:
        ends = ((port, link.state) for link in self.topology().links for port in (link.a, link.b))
        states = {(port.guid, port.number): state for port, state in ends if state and port.kind == SWITCH}
        if not states:
            raise Inapplicable(f"{self.origin} does not give the state of links")
        return states


def saved_subnet(snapshot: Snapshot, fabric: str) -> SavedSubnet:
    try:
        return SavedSubnet(snapshot.evidence(FILES).note(f"saved subnet {fabric}"))
    except Inapplicable:
        raise Inapplicable(f"the files have no capture of {fabric}") from None
