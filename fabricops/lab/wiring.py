"""The lab's cables: those that were laid from the site's plan, and what faults have done to them since.

`laid` has, by fabric, its `kind` and its `cables`, each as [end, end, rate]; an end is `device:port`. `damage` has
`swaps` (pairs of ports whose plugs were exchanged), the ports that are `unplugged`, `narrow` or `slow`, the devices
that are `dead`, the hosts that are `unbootable`, the error `counters` of switch ports, and the ports
that are `noisy`, whose errors keep growing.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from fabricops.model.site import Fabric, Site

DOWN_LINK = {"state": "DOWN", "physical_state": "Polling", "rate_gbps": 40, "width": 4, "peer": None}
_DEFAULT_RATE_GBPS = 200
_DIRECTOR_SPINES = 2
_DIRECTOR_OUTER_PORTS = 20
_UNNAMED_SWITCH_PORTS = 40
_SLOWER = {800: 400, 400: 200, 200: 100, 100: 56, 56: 40, 40: 20, 20: 10}


class Link(NamedTuple):
    """A cable as it is now, seen from one end."""

    fabric: str
    peer: str
    up: bool
    rate_gbps: float
    width: int


def device_of(end: str) -> str:
    """A device's name has no colon, but a port's may, as in Junos's et-0/0/1:2."""
    return end.partition(":")[0]


def no_damage() -> dict[str, Any]:
    return {key: {} for key in ("swaps", "unplugged", "narrow", "slow", "dead", "unbootable", "counters", "noisy")}


def lay_cables(site: Site) -> dict[str, Any]:
    return {name: {"kind": fabric.kind, "cables": _cables(site, fabric)} for name, fabric in site.fabrics.items()}


def links(laid: dict[str, Any], damage: dict[str, Any]) -> dict[str, Link]:
    """The link at every cabled port."""
    place: dict[str, str] = {}
    for first, second in damage["swaps"].values():
        plugs = {now: was for was, now in place.items()}
        place[plugs.get(first, first)], place[plugs.get(second, second)] = second, first
    found = {}
    for name, fabric in laid.items():
        for laid_a, laid_b, rate in fabric["cables"]:
            ends = a, b = place.get(laid_a, laid_a), place.get(laid_b, laid_b)
            up = not any(end in damage["unplugged"] or _is_dead(end, damage) for end in ends)
            if any(end in damage["slow"] for end in ends):
                rate = rate / 2 if fabric["kind"] == "roce" else _SLOWER.get(rate, rate)
            width = 1 if rate in (25, 50) else 4
            if any(end in damage["narrow"] for end in ends):
                rate, width = rate / width, 1
            found[a], found[b] = Link(name, b, up, rate, width), Link(name, a, up, rate, width)
    return found


def _is_dead(end: str, damage: dict[str, Any]) -> bool:
    device = device_of(end)
    return device in damage["dead"] or device.partition("/")[0] in damage["dead"]


def _cables(site: Site, fabric: Fabric) -> list[list[Any]]:
    default = fabric.rate_gbps or _DEFAULT_RATE_GBPS
    if not fabric.cables:
        return _unplanned_cables(site, fabric, default)
    cables = []
    for cable in fabric.cables:
        nic = site.nic(cable.a)
        cables.append([str(cable.a), str(cable.b), (nic and nic.rate_gbps) or cable.rate_gbps or default])
    for director in (switch.name for switch in fabric.switches.values() if switch.director):
        cables += _director_cables(fabric, director, default)
    return cables


def _unplanned_cables(site: Site, fabric: Fabric, default: float) -> list[list[Any]]:
    """A site that plans no cables still needs some: leaves of the lab's own, under one spine if there are several."""
    cables: list[list[Any]] = []
    for number, end in enumerate(site.nics_on(fabric.name)):
        leaf, port = divmod(number, _UNNAMED_SWITCH_PORTS)
        rate = site.rate_gbps(end.device, site.nodes[end.device].type.nics[end.port]) or default
        cables.append([str(end), f"{fabric.name}-leaf{leaf + 1}:{port + 1}", rate])
    leaves = list(dict.fromkeys(device_of(cable[1]) for cable in cables))
    for number, name in enumerate(leaves if len(leaves) > 1 else (), start=1):
        cables.append([f"{name}:{_UNNAMED_SWITCH_PORTS + 1}", f"{fabric.name}-spine:{number}", default])
    return cables


def _director_cables(fabric: Fabric, director: str, rate: float) -> list[list[Any]]:
    """The links inside a director, which no plan lists: each chip that has cables goes to each spine chip."""
    ends = [end for end in fabric.cable_at if end.chassis == director]
    chips = sorted({end.device for end in ends})
    if len(chips) < 2:
        return []
    first_inner = max(_DIRECTOR_OUTER_PORTS, *(int(end.port) for end in ends)) + 1
    spines = (name for number in itertools.count(1) if (name := f"{director}/S{number:02}/U1") not in chips)
    return [
        [f"{chip}:{first_inner + offset}", f"{spine}:{port}", rate]
        for offset, spine in enumerate(itertools.islice(spines, _DIRECTOR_SPINES))
        for port, chip in enumerate(chips, start=1)
    ]
