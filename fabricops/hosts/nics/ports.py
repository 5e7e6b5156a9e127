"""Parsers of an RDMA port's sysfs files."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from fabricops.hosts.nics.locate import INTERFACES, Location
from fabricops.model.evidence import Evidence, Unreadable

_STATE = re.compile(r"\d+: (\S.*)")
_RATE = re.compile(r"(\d+(?:\.\d+)?) Gb/sec \((\d+)X(?: (\w+))?\)")
_GID = re.compile(r"[0-9a-f]{4}(?::[0-9a-f]{4}){7}")
_STATES = ("NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER")


class Rate(NamedTuple):
    gbps: float
    width: int
    speed: str


@lru_cache(maxsize=64)
def parse_state(text: str) -> str:
    """`4: ACTIVE` gives `ACTIVE`."""
    match = _STATE.fullmatch(text.strip())
    if not match or match[1] not in _STATES:
        raise Unreadable(f"{text[:60]!r} is not a port state")
    return match[1]


def parse_physical_state(text: str) -> str:
    """`5: LinkUp` gives `LinkUp`."""
    match = _STATE.fullmatch(text.strip())
    if not match:
        raise Unreadable(f"{text[:60]!r} is not a physical port state")
    return match[1]


@lru_cache(maxsize=64)
def parse_rate(text: str) -> Rate:
    """`400 Gb/sec (4X NDR)`; SDR ports name no speed."""
    match = _RATE.fullmatch(text.strip())
    if not match:
        raise Unreadable(f"{text[:60]!r} is not a port rate")
    return Rate(float(match[1]), int(match[2]), match[3] or "SDR")


def interface_gbps(at: Location) -> float | None:
    """The speed of a card's Ethernet interface; None without a link, or where it was not read."""
    speed = at.evidence.hint("files", f"{INTERFACES}/{at.netdev}/speed") if at.pci and at.netdev else None
    if speed is None or speed.strip() == "-1":
        return None
    if not re.fullmatch("[0-9]{1,9}", speed.strip()):
        raise Unreadable(f"{speed[:60]!r} is not the speed of an interface")
    return int(speed) / 1000 or None


def port_guid(evidence: Evidence, port_folder: str) -> int:
    """An InfiniBand port's GUID: the lower half of its first GID."""
    text = evidence.text(f"{port_folder}/gids/0").strip()
    guid = int(text.replace(":", "")[16:], 16) if _GID.fullmatch(text) else 0
    if not guid:
        raise Unreadable(f"{port_folder}/gids/0 holds {text[:60]!r}, which has no port GUID")
    return guid
