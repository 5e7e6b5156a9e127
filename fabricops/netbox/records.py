"""What NetBox holds, from its API or from its CSV. Ports still have NetBox's names."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from fabricops.model.hostlist import natural_key
from fabricops.model.hostnames import HostNames
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.sections.location import Location
from fabricops.topology.names import legal_name

CONNECTED = "connected"
# A cable's own statuses, those of a device that is not running, and that of an interface that is not enabled.
IDLE = ("planned", "decommissioning", "offline", "inventory", "disabled")
METRES = {"km": 1000, "m": 1, "cm": 0.01, "mi": 1609.344, "ft": 0.3048, "in": 0.0254}

_MANAGEMENT = re.compile(
    r"mgmt|management|bmc|ipmi|idrac|\bilo|\boob|console|serial|power|outlet|^(?:psu?|con|fxp|me|ma)[ _-]?\d", re.I
)
_EXAMPLES = 5


class Device(NamedTuple):
    role: str = ""
    platform: str | None = None
    status: str = "active"
    location: Location = Location()


class Port(NamedTuple):
    """`type` is NetBox's, such as `400gbase-x-osfp`. `children` are the interfaces that have it as their parent."""

    type: str = ""
    rate_gbps: float | None = None
    management: bool = False
    guid: int | None = None
    addresses: tuple[str, ...] = ()
    children: tuple[str, ...] = ()


class Leg(NamedTuple):
    """A part of a port that NetBox shows as one interface with a breakout cable. `number` counts from 0."""

    trunk: End
    number: int
    of: int


class Link(NamedTuple):
    """From one interface to another, whatever lies between them."""

    cable: Cable
    status: str = CONNECTED
    line: int = 0


@dataclass
class Records:
    """A CSV gives no `url` and no `ports`. `left_out` has the cabled ports that gave no link, by the reason."""

    url: str | None = None
    devices: dict[str, Device] = field(default_factory=lambda: defaultdict(Device))
    ports: dict[End, Port] = field(default_factory=dict)
    legs: dict[End, Leg] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    left_out: dict[str, set[End]] = field(default_factory=lambda: defaultdict(set))

    def whole(self, end: End) -> End:
        """The interface that an end is, or is a leg of."""
        return self.legs[end].trunk if end in self.legs else end

    def port(self, end: End) -> Port:
        return self.ports.get(self.whole(end), Port())

    def is_management(self, end: End) -> bool:
        return self.port(end).management or bool(_MANAGEMENT.search(end.port))

    def paired(self, a: Sequence[End | None], b: Sequence[End | None], profile: str) -> list[tuple[End, End]]:
        """The pairs that one cable joins, given each side in the order of its connectors. None is a free connector."""
        few, many = sorted((a, b), key=len)
        width = re.search(r"1c(\d+)p.\d+c1p", profile, re.I)
        if len(few) == 1 and few[0] and (width or len(many) > 1):
            trunk, count = few[0], int(width[1]) if width else len(many)
            legs = {End(trunk.device, f"{trunk.port} leg {at + 1}"): Leg(trunk, at, count) for at in range(len(many))}
            self.legs |= legs
            few = list(legs)
        elif len(few) != len(many) or "shuffle" in profile.lower():
            reason = "its cable has several ends on each side; in NetBox, give the port a channel for each link"
            self.left_out[reason] |= {end for end in (*a, *b) if end}
            return []
        return [(near, far) for near, far in zip(few, many, strict=True) if near and far]


def speller(known: Iterable[str]) -> Callable[[str], str]:
    """A device's name in intent: one of these if it is the same host, and otherwise the first spelling that was met."""
    hosts = HostNames(known)
    met: dict[str, str] = {}

    @cache
    def spelt(name: str) -> str:
        own = legal_name(name)
        return hosts.find(own) or met.setdefault(own.lower(), own)

    return spelt


def listed(ends: Iterable[object]) -> str:
    names = sorted(map(str, ends), key=natural_key)
    return ", ".join(names[:_EXAMPLES]) + (f" and {len(names) - _EXAMPLES:,} more" if names[_EXAMPLES:] else "")


def omissions(left_out: dict[str, set[End]]) -> Iterator[str]:
    return (f"no cable is planned for {listed(ends)}: {reason}" for reason, ends in left_out.items() if ends)
