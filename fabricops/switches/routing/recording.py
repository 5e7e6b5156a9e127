"""Asking a switch for its sessions and for its routes to the NICs. The rest of its routes are never asked for."""

from __future__ import annotations

import ipaddress
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from fabricops.hosts.ip.parse import parse_prefix
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.site import Fabric, Site
from fabricops.switches.platform import Platform, Refusal, Session, must, parsing
from fabricops.switches.reading import SwitchState
from fabricops.switches.routing.state import DEFAULT_VRF, Route
from fabricops.switches.routing.support import Ask, RoutingSupport, support_of

ASKED, SESSIONS, ROUTES, RELOAD = "routing", "bgp sessions", "routes {}", "awaits reload"
"""The notes of a switch's record. One that lacks ASKED was made by a release that kept nothing of routing."""
_MOST_PREFIXES = 4


class Question(NamedTuple):
    """`prefixes` hold the addresses of a fabric's NICs. A switch of a fabric that `is_routed` is asked in any case."""

    prefixes: Sequence[str] = ()
    is_routed: bool = False


def question_of(site: Site, fabric: Fabric) -> Question:
    nics = (nic for kind in site.node_types.values() for nic in kind.nics.values() if nic.fabric == fabric.name)
    networks = {nic.subnet for nic in nics if nic.subnet} | {each.address for each in fabric.addresses.values()}
    return Question(few_prefixes(networks), fabric.routing is not None)


def few_prefixes(networks: Collection[str]) -> list[str]:
    """Prefixes that cover these networks, each widened no more than it takes to leave a few."""
    found: list[str] = []
    for bits, kind in ((32, ipaddress.IPv4Network), (128, ipaddress.IPv6Network)):
        own = [prefix for prefix in map(parse_prefix, networks) if prefix.bits == bits]
        starts = {(prefix.value, bits - prefix.length) for prefix in own}
        for spare in range(bits + 1) if own else ():
            starts = {(value >> max(low, spare) << max(low, spare), max(low, spare)) for value, low in starts}
            if len(starts) <= 256 * _MOST_PREFIXES:
                listed: list[Any] = [kind((value, bits - low)) for value, low in starts]
                merged = list(ipaddress.collapse_addresses(listed))
                if len(merged) <= _MOST_PREFIXES:
                    found += map(str, merged)
                    break
    return found


def record_routing(
    session: Session, platform: Platform, record: dict[str, Any], ports: Sequence[str], question: Question
) -> None:
    """Add to a record that has the switch's configuration. It runs BGP if it has a neighbour on one of `ports`."""
    support, ask, notes = support_of(platform), partial(must, session), record.setdefault("notes", {})
    prefixes = [each for each in question.prefixes if support.runs_frr or ":" not in each]
    notes[ASKED] = {"value": prefixes}
    try:
        with parsing("the configuration"):
            setup = support.setup(SwitchState(platform, Evidence("", record)).running.tree)
    except Unreadable:
        return
    runs_bgp = any(setup.peers_on(port) for port in ports)
    if runs_bgp or (question.is_routed and setup.peers):
        notes[SESSIONS] = _noted("the list of BGP sessions", lambda: support.sessions(ask))
    vrfs = {DEFAULT_VRF, *(interface.vrf for port in ports for interface in setup.above(port))}
    for vrf in sorted(vrfs) if prefixes and (runs_bgp or question.is_routed) else ():
        notes[ROUTES.format(vrf)] = _noted("the list of routes", partial(_routes, support, ask, vrf, prefixes))
    if support.awaits_reload and setup.balancing:
        notes[RELOAD] = _noted("the reply", partial(support.awaits_reload, ask))


def _noted(what: str, read: Callable[[], Any]) -> dict[str, Any]:
    try:
        with parsing(what):
            return {"value": read()}
    except (Refusal, Unreadable) as error:
        return {"error": str(error)}
    except Inapplicable as error:
        return {"value": str(error)}


def _routes(support: RoutingSupport, ask: Ask, vrf: str, prefixes: Iterable[str]) -> list[list[list[str]]]:
    """Each set of next hops once, with its destinations."""
    if not re.fullmatch(r"\w[\w.:-]*", vrf):
        raise Inapplicable(f"the name of the VRF {vrf[:40]!r} cannot be put into a command")
    routes: dict[str, Route] = {}
    for prefix in prefixes:
        for route in support.routes(ask, vrf, prefix):
            routes.setdefault(str(parse_prefix(route.to)), route)
    by_hops = defaultdict(list)
    for to, route in routes.items():
        by_hops[route.hops].append(to)
    return [[list(hops), destinations] for hops, destinations in by_hops.items()]
