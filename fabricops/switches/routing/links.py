"""The links between a fabric's switches, and what BGP makes of each."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.sections.cabling import End
from fabricops.switches.routing.reading import Router, known_router
from fabricops.switches.routing.state import ESTABLISHED, Peer
from fabricops.switches.targets import SwitchTarget, each_switch
from fabricops.topology.reach import Reach

UNCONFIGURED = "no neighbour is configured"


class Fault(NamedTuple):
    """Why a link has no session, as its end `at` shows it."""

    at: End
    observed: str
    fix: str


def uplinks(facts: Facts, fabric: str) -> dict[str, dict[str, End]]:
    """For each switch, its ports to other tiers with their far ends. A link within a tier need not route."""
    reach, planned = facts.memo(Reach, fabric), facts.site.fabrics[fabric]
    found: dict[str, dict[str, End]] = defaultdict(dict)
    for a, b, *_ in planned.cables:
        if a.device in planned.switches and reach.tier(a.device) != reach.tier(b.device):
            found[a.device][a.port], found[b.device][b.port] = b, a
    return found


def is_routed(facts: Facts, fabric: str) -> bool:
    """Whether intent says so, or any switch that was read has a BGP neighbour on such a link."""
    planned = facts.site.fabrics[fabric]
    routers = ((name, known_router(facts, name)) for name in planned.switches if name in facts.snapshot.devices)
    return planned.routing is not None or any(
        router.setup.peers_on(port)
        for name, router in routers
        if router and router.setup.peers
        for port in facts.memo(uplinks, fabric).get(name, ())
    )


def each_router(facts: Facts) -> list[SwitchTarget]:
    """The switches of routed fabrics that answered."""
    return [target for target in facts.memo(each_switch) if facts.memo(is_routed, target.fabric.name)]


def peers_by_port(facts: Facts, switch: str) -> dict[str, list[Peer]]:
    setup = facts.memo(Router, switch).setup
    return {port: setup.peers_on(port) for port in facts.memo(uplinks, facts.site.switches[switch].fabric)[switch]}


def _peers_at(facts: Facts, end: End) -> list[Peer] | None:
    """None where the configuration cannot tell."""
    router = known_router(facts, end.device)
    peers = facts.memo(peers_by_port, end.device)[end.port] if router else []
    return None if router is None or (not peers and router.setup.doubt) else peers


def is_down(facts: Facts, *ends: End) -> bool:
    return any((router := known_router(facts, end.device)) and router.is_down(end.port) for end in ends)


def fault_of(facts: Facts, one: End, other: End) -> Fault | None:
    """A cause in either configuration comes before the state that follows from it. Call this through `facts.memo`."""
    ends = {end: _peers_at(facts, end) for end in (one, other)}
    for end, peers in ends.items():
        if peers is not None and not peers:
            if _runs_elsewhere(facts, end, other if end == one else one):
                return None
            return Fault(end, UNCONFIGURED, f"configure BGP on {end}")
        if peers and all(peer.shut for peer in peers):
            return Fault(end, f"the neighbour {peers[0].name} is shut down", f"enable that neighbour on {end.device}")
    for end, far in ((one, other), (other, one)):
        if fault := _mismatch(facts, end, far, ends[end] or [], ends[far] or []):
            return fault
    for end in ends:
        with suppress(Unreadable, Inapplicable):
            states = states_at(facts, end)
            if ESTABLISHED not in states:
                fix = f"see why in the BGP logs of {one.device} and {other.device}"
                return Fault(end, f"the session is {states[0]}" if states else "there is no session", fix)
    return None


def _runs_elsewhere(facts: Facts, end: End, far: End) -> bool:
    """Its configuration has no BGP at all, and yet the far end has a session: on Cumulus Linux, from frr.conf."""
    with suppress(Unreadable, Inapplicable):
        return not facts.memo(Router, end.device).setup.peers and ESTABLISHED in states_at(facts, far)
    return False


def states_at(facts: Facts, end: End) -> list[str]:
    router, peers = facts.memo(Router, end.device), _peers_at(facts, end)
    if peers is None:
        raise Inapplicable(str(router.setup.doubt))
    states = list(router.sessions_on(end.port))
    if not states and not router.support.runs_frr and any(peer.address is None for peer in peers):
        raise Inapplicable(f"no sample is known of how {router.state.platform.name} lists an unnumbered session")
    if not states and any(peer.address and peer.address.bits == 128 for peer in peers) and not router.support.runs_frr:
        raise Inapplicable(f"no sample is known of how {router.state.platform.name} lists an IPv6 session")
    return states


def _mismatch(facts: Facts, end: End, far: End, peers: list[Peer], others: list[Peer]) -> Fault | None:
    """Whether one end looks for another AS number or address than the far end has."""
    if not peers or not others:
        return None
    there = {each.local_as for each in others}
    if None not in there and all(peer.remote_as not in (None, *there) for peer in peers):
        observed = f"it expects AS {peers[0].remote_as}, and {far.device} has {others[0].local_as}"
        return Fault(end, observed, f"correct the AS number on {end.device} or {far.device}")
    own = [address for each in facts.memo(Router, far.device).setup.above(far.port) for address in each.addresses]
    if own and all(peer.address and not any(map(peer.address.covers, own)) for peer in peers):
        observed = f"its neighbour is {peers[0].name}, and {far} has {own[0].address}"
        return Fault(end, observed, f"correct the addresses of {end} and {far}, or the cabling")
    return None
