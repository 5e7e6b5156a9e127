"""What routing needs of a switch's operating system. Each folder in `platforms` has `routing.SUPPORT`."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from fabricops.model.change import Impact
from fabricops.switches.platform import Platform, Tree
from fabricops.switches.routing.state import Route, Setup

Ask = Callable[[str], str]
"""Sends a command and returns the reply. Raises Refusal."""


@dataclass(frozen=True)
class RoutingSupport:
    setup: Callable[[Tree], Setup]
    sessions: Callable[[Ask], dict[str, str]]
    """The state of each BGP session, by the neighbour's address, or by the interface of an unnumbered one."""
    routes: Callable[[Ask, str, str], Iterable[Route]]
    """Those of a VRF that lie within a prefix or cover it. Of two with one destination, the first counts."""
    balance: Callable[[Tree, str, Sequence[str]], None] | None = None
    """Edits a tree so that these ports balance in this mode. It knows `modes`, and how to return to plain ECMP."""
    modes: tuple[str, ...] = ()
    impact: Callable[[Tree], tuple[Impact, str | None]] = lambda tree: (Impact.NONE, None)
    """What the switch does when its load balancing changes."""
    awaits_reload: Callable[[Ask], bool] | None = None
    """Whether the load balancing in its running configuration has yet to take effect."""
    runs_frr: bool = False
    """Of the others no reply is known that shows IPv6 routes, or an unnumbered session that is down."""


def support_of(platform: Platform) -> RoutingSupport:
    support: RoutingSupport = importlib.import_module(f"fabricops.switches.platforms.{platform.name}.routing").SUPPORT
    return support
