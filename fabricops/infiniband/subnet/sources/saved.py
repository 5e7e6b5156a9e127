"""A subnet as a saved file shows it. Its record holds parsed values alone, so that no key of the file is kept."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from fabricops.infiniband.subnet.captures import Capture
from fabricops.infiniband.subnet.discovery import SWITCH, Chip, Discovery, Link, Port
from fabricops.infiniband.subnet.sources.diags import Answer
from fabricops.infiniband.subnet.sources.ibdiagnet import Board, Diagnosis
from fabricops.model.evidence import Inapplicable
from fabricops.model.facts import Facts
from fabricops.model.snapshot import FILES, Snapshot


def subnet_note(fabric: str, origin: str, capture: Capture) -> dict[str, Any]:
    """The entry among the notes of a snapshot's record of files. JSON can hold it."""
    discovery, diagnosis = capture.discovery, capture.diagnosis
    value = {
        "origin": origin,
        "time": capture.time,
        "switches": list(discovery.switches.values()),
        "links": discovery.links,
        "diagnosis": diagnosis and [*(list(part.items()) for part in diagnosis[:3]), diagnosis.managers],
    }
    return {f"saved subnet {fabric}": {"value": value}}


class SavedSubnet:
    """A `SubnetSource`. Of ibdiagnet's database it also has the `diagnosis`."""

    def __init__(self, note: Mapping[str, Any]) -> None:
        self._note = note
        self.origin: str = note["origin"]
        self.time: float = note["time"]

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

    def managers(self) -> list[Answer]:
        if self.diagnosis.managers is None:
            raise Inapplicable(f"{self.origin} does not list the subnet managers")
        return [Answer(*each) for each in self.diagnosis.managers]

    @cached_property
    def diagnosis(self) -> Diagnosis:
        if not self._note["diagnosis"]:
            raise Inapplicable(f"{self.origin} shows the topology alone; ibdiagnet's db_csv has more")
        *counters, boards, managers = self._note["diagnosis"]
        totals, deltas = ({tuple(key): counts for key, counts in part} for part in counters)
        return Diagnosis(totals, deltas, {guid: Board(*board) for guid, board in boards}, managers)


def saved_subnet_in(snapshot: Snapshot, fabric: str) -> SavedSubnet:
    notes = snapshot.devices.get(FILES, {}).get("notes", {})
    if f"saved subnet {fabric}" not in notes:
        raise Inapplicable(f"the files have no capture of {fabric}")
    return SavedSubnet(notes[f"saved subnet {fabric}"]["value"])


def saved_subnet(facts: Facts, fabric: str) -> SavedSubnet:
    """Call this through `facts.memo`."""
    return saved_subnet_in(facts.snapshot, fabric)
