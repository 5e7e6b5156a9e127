"""Where a technician finds a port: the label on its faceplate, and the rack and height of its device."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from fabricops.model.finding import Finding
from fabricops.model.sections.location import Location
from fabricops.model.sections.switch import Switch
from fabricops.model.site import Site

# How many ports share a cage, and how many parts each is split into, by the number of ports that a subnet shows.
# Quantum-2 has 32 cages of two ports, and Quantum 40 cages of one. Either can split every port in two.
_LAYOUTS = {64: (2, 1), 128: (2, 2), 80: (1, 2)}
_PART = re.compile(r"(?<![\w/.-])(\w[\w./-]*):(\w(?:[\w./:-]*\w)?)")


def faceplate(switch: Switch, port: str) -> str | None:
    """What is printed beside an InfiniBand port, where that is not its number: port 36 of a Quantum-2 is 1/18/2."""
    count = len(switch.port_names)
    count -= count - 1 in _LAYOUTS  # the inner port of the SHARP aggregation node
    layout = _LAYOUTS.get(count)
    if not layout or not port.isdecimal() or not 0 < int(port) <= count:
        return None
    whole, part = divmod(int(port) - 1, layout[1])
    cage, side = divmod(whole, layout[0])
    numbers = (1, cage + 1, *([side + 1] * (layout[0] > 1)), *([part + 1] * (layout[1] > 1)))
    return "/".join(map(str, numbers))


class Places:
    """Without a site, it knows of no place."""

    def __init__(self, site: Site | None) -> None:
        self._site = site

    def label(self, device: str, port: str | None) -> str | None:
        switch = self._site.switches.get(device) if self._site and port else None
        is_numbered = self._site and switch and self._site.fabrics[switch.fabric].kind == "infiniband"
        return faceplate(switch, port) if switch and port and is_numbered else None

    def location(self, device: str) -> Location:
        """A director's chip that has none of its own has the director's."""
        known = self._site.locations if self._site else {}
        return known.get(device) or known.get(device.partition("/")[0]) or Location()

    def note(self, device: str, port: str | None = None) -> str:
        """Such as ` (1/18/2, rack A09 U41)`, to follow a name; empty where nothing is known."""
        said = ", ".join(filter(None, (self.label(device, port), str(self.location(device)))))
        return f" ({said})" if said else ""

    def annotated(self, text: str, seen: set[str]) -> str:
        """The text with a note after each port that is not among those `seen`, which it then joins."""

        def noted(match: re.Match[str]) -> str:
            fresh = match[0] not in seen
            seen.add(match[0])
            return match[0] + (self.note(match[1], match[2]) if fresh else "")

        return _PART.sub(noted, text)

    def documents(self, finding: Finding) -> list[dict[str, Any]]:
        """For JSON: each part that a finding names and whose place is known, its subject first."""
        places = ((device, port, self.label(device, port), self.location(device)) for device, port in _parts(finding))
        return [
            {"device": device, "port": port, "label": label, **location._asdict()}
            for device, port, label, location in dict.fromkeys(places)
            if label or any(location)
        ]


def _parts(finding: Finding) -> Iterator[tuple[str, str | None]]:
    if finding.subject.device:
        yield finding.subject.device, finding.subject.port
    for text in (finding.expected, finding.observed, finding.evidence, finding.fix):
        yield from _PART.findall(text or "")
