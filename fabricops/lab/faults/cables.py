"""Faults of cables and switches. They change the lab's wiring, which hosts, switches and the simulator follow."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from fabricops.lab.drills.blame import Row, either_end
from fabricops.lab.handle import FULL, Lab
from fabricops.lab.injection import NIC, PORT, SWITCH, Choices, Target, fault, nics, switch_ports
from fabricops.lab.managers import settle
from fabricops.lab.wiring import Link, device_of
from fabricops.model.errors import InputError
from fabricops.model.finding import Status

_SYMBOL_ERRORS = 5000
_WAITS = 3_000_000_000
_ON_INFINIBAND: dict[str, Any] = {"site": "infiniband", "level": FULL}


def _uplinks(lab: Lab, kinds: Sequence[str]) -> list[str]:
    """Ends of cables between switches. The first two lead to different switches from different switches."""
    hosts = set(lab.hosts)
    every = (cable for fabric in lab.laid.values() if fabric["kind"] in kinds for cable in fabric["cables"])
    cables = [(a, b) for a, b, _ in every if not hosts & {device_of(a), device_of(b)}]
    first = {device_of(end) for end in cables[0]} if cables else set()
    apart = [a for a, b in cables if not first & {device_of(a), device_of(b)}]
    return list(dict.fromkeys([*(a for a, _ in cables[:1]), *apart, *(end for cable in cables for end in cable)]))


_UPLINK = Target("SWITCH:PORT", _uplinks)


def _swappable(ends: Choices) -> Choices:
    """The same ends, led by two that are on different cables of one fabric; none if there are no such two."""

    def choices(lab: Lab, kinds: Sequence[str]) -> list[str]:
        every, links = ends(lab, kinds), lab.links()
        pair = next((pair for pair in itertools.combinations(every, 2) if _can_swap(links, *pair)), None)
        return list(dict.fromkeys([*pair, *every])) if pair else []

    return choices


def _can_swap(links: Mapping[str, Link], first: str, second: str) -> bool:
    return links[first].fabric == links[second].fabric and links[first].peer != second


def _mark(lab: Lab, how: str, where: str) -> None:
    with lab.edit_document("damage") as damage:
        damage[how][where] = True


def _settle(lab: Lab, target: str) -> None:
    """Cables that come and go can set off an election among a subnet's managers."""
    for fabric in lab.site.fabrics.values():
        if fabric.subnet_manager and fabric.subnet_manager.managers:
            settle(lab, fabric.name)


def _cut(lab: Lab, how: str, where: str) -> None:
    _mark(lab, how, where)
    _settle(lab, where)


def _swap(lab: Lab, target: str) -> None:
    first, second = target.split(",")
    if not _can_swap(lab.links(), first, second):
        raise InputError(f"{first} and {second} have to be on two cables of one fabric")
    with lab.edit_document("damage") as damage:
        damage["swaps"][target] = [first, second]
    _settle(lab, target)


def _add_to_counters(lab: Lab, end: str, growth: dict[str, int]) -> None:
    host, _, nic = end.partition(":")
    with lab.edit(host) if host in lab.hosts else lab.edit_document("damage") as document:
        counters = document["ports"][nic]["counters"] if host in lab.hosts else document["counters"].setdefault(end, {})
        counters.update({name: counters.get(name, 0) + more for name, more in growth.items()})


@fault("rail-port-down", NIC)
def rail_port_down(lab: Lab, target: str) -> None:
    """A node's cable is pulled."""
    _cut(lab, "unplugged", target)


@fault("uplink-down", _UPLINK)
def uplink_down(lab: Lab, target: str) -> None:
    """A cable between two switches is pulled."""
    _cut(lab, "unplugged", target)


@fault("rail-miscabled", Target("NODE:NIC,NODE:NIC", _swappable(nics), count=2))
def rail_miscabled(lab: Lab, target: str) -> None:
    """The cables of two NICs are swapped."""
    _swap(lab, target)


@fault("uplink-miswired", Target("SWITCH:PORT,SWITCH:PORT", _swappable(_uplinks), count=2))
def uplink_miswired(lab: Lab, target: str) -> None:
    """Two cables between switches are swapped."""
    _swap(lab, target)


@fault("switch-or-uplink-lost", SWITCH)
def switch_lost(lab: Lab, target: str) -> None:
    """A switch dies, and all its links with it."""
    _cut(lab, "dead", target)


for _recabling in (rail_port_down, uplink_down, rail_miscabled, uplink_miswired, switch_lost):
    _recabling.healer(_settle)


@fault("link-speed-low", PORT)
def link_speed_low(lab: Lab, target: str) -> None:
    """A link trains one generation lower."""
    _mark(lab, "slow", target)


@fault("link-width-low", PORT)
def link_width_low(lab: Lab, target: str) -> None:
    """A link trains on one lane."""
    _mark(lab, "narrow", target)


@fault("link-bit-errors", PORT)
def link_bit_errors(lab: Lab, target: str) -> None:
    """A port's counters of symbol and receive errors grow."""
    _add_to_counters(lab, target, {"symbol_error": _SYMBOL_ERRORS, "port_rcv_errors": _SYMBOL_ERRORS // 10})


@fault("uplink-corrupting", _UPLINK, levels=[FULL], kinds=["infiniband"])
def uplink_corrupting(lab: Lab, target: str) -> None:
    """An uplink corrupts packets, and goes on counting errors for as long as it is up."""
    _add_to_counters(lab, target, {"symbol_error": _SYMBOL_ERRORS})
    _mark(lab, "noisy", target)


@fault("link-flap", PORT)
def link_flap(lab: Lab, target: str) -> None:
    """A link has gone down and come back a few times."""
    for end in (target, lab.links()[target].peer):
        _add_to_counters(lab, end, {"link_downed": 5, "link_error_recovery": 5})


@fault("ib-route-collision", _UPLINK, levels=[FULL], kinds=["infiniband"])
def ib_route_collision(lab: Lab, target: str) -> None:
    """One uplink waits to send far longer than its switch's others."""
    _add_to_counters(lab, target, {"port_xmit_wait": _WAITS})


@fault("fa-xmit-wait", SWITCH, levels=[FULL], kinds=["infiniband"])
def even_congestion(lab: Lab, target: str) -> None:
    """Every port of a switch waits to send, as under any heavy job."""
    for number, end in enumerate(switch_ports(lab, ["infiniband"])):
        if device_of(end).partition("/")[0] == target:
            _add_to_counters(lab, end, {"port_xmit_wait": _WAITS // (2 + number % 3)})


def _infiniband_uplinks(lab: Lab) -> list[str]:
    return _uplinks(lab, ["infiniband"])


def _leaf_ports(lab: Lab) -> list[str]:
    links = lab.links()
    return [links[end].peer for end in nics(lab, ["infiniband"])]


ROWS = (
    Row("rail-miscabled", "cable.peer", either_end, **_ON_INFINIBAND),
    Row("uplink-miswired", "cable.peer", either_end, Status.WARN, **_ON_INFINIBAND),
    Row("rail-miscabled", "cable.peer", either_end, site="roce"),
    Row("uplink-miswired", "cable.peer", either_end, Status.WARN, site="roce"),
    Row("switch-or-uplink-lost", "switch.present", **_ON_INFINIBAND),
    Row("switch-or-uplink-lost", "cable.peer", either_end, Status.WARN, fault="uplink-down", **_ON_INFINIBAND),
    Row("link-speed-low", "link.switch-rate", either_end, Status.WARN, targets=_infiniband_uplinks, **_ON_INFINIBAND),
    Row("link-bit-errors", "link.switch-errors", either_end, targets=_leaf_ports, **_ON_INFINIBAND),
    Row("link-flap", "link.switch-flaps", either_end, targets=_infiniband_uplinks, **_ON_INFINIBAND),
    Row("ib-route-collision", "link.switch-congestion", status=Status.WARN),
    Row("fa-xmit-wait", None),
)
