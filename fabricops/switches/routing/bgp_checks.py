"""BGP between a fabric's switches. It is checked, and never written."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Explains, Loss, Outcome, failed, passed, skipped, unknown, warned
from fabricops.model.hostlist import compress, natural_key
from fabricops.model.sections.cabling import End
from fabricops.switches.routing.forwarding import Forwarding, union
from fabricops.switches.routing.links import (
    UNCONFIGURED,
    each_router,
    fault_of,
    is_down,
    peers_by_port,
    states_at,
    uplinks,
)
from fabricops.switches.routing.reading import Router, known_router
from fabricops.switches.routing.state import Peer
from fabricops.switches.targets import SwitchTarget

_SESSION = "an established BGP session"


def links_of(target: SwitchTarget) -> dict[str, End]:
    """The switch's links to other tiers that this run looks at. One that is down has its finding from the cabling."""
    every, facts = target.facts.memo(uplinks, target.fabric.name)[target.switch.name], target.facts
    return {
        port: every[port]
        for port in target.ports
        if port in every and not is_down(facts, target.end(port), every[port])
    }


def is_lower(target: SwitchTarget, far: End) -> bool:
    return target.reach.tier(target.switch.name) < target.reach.tier(far.device)


def lower_first(target: SwitchTarget, port: str, far: End) -> tuple[End, End]:
    return (target.end(port), far) if is_lower(target, far) else (far, target.end(port))


@check("bgp.session", over=each_router)
def bgp_session(target: SwitchTarget) -> Iterator[Outcome]:
    """Every cabled link between two tiers of a routed fabric has an established BGP session, numbered or not.

    Reads: the BGP neighbours in both configurations, and the state of the sessions. A fabric is routed if intent has
    `routing`, or if any of its switches has a neighbour on such a link. Saved configurations show no state.

    Why: a link without a session is up, passes every check of cables, and carries nothing. It is lost capacity.

    Next: mend the neighbour that the finding names. fabricops never writes BGP's configuration.
    """
    facts, name = target.facts, target.switch.name
    facts.memo(Router, name)
    links = links_of(target)
    faults = {port: facts.memo(fault_of, *lower_first(target, port, far)) for port, far in links.items()}
    own = {port: fault for port, fault in faults.items() if fault and fault.at.device == name}
    if own and not any(facts.memo(peers_by_port, name).values()) and len(own) > 1:
        symptoms = Explains(("route.reach",), (name,)) if target.switch.role == "leaf" else None
        fix = f"configure BGP on {name}"
        yield failed(f"BGP on its {len(links)} links", UNCONFIGURED, fix, explains=symptoms, lost=Loss())
        return
    for port, fault in own.items():
        where = {"subject": target.subject_at(port), "affects": target.affected_at(port)}
        yield failed(f"{_SESSION} with {links[port]}", fault.observed, fault.fix, lost=Loss(), **where)
    if sound := [port for port, fault in faults.items() if not fault]:
        yield _of_sound_links(target, sound)


def _of_sound_links(target: SwitchTarget, ports: Sequence[str]) -> Outcome:
    facts = target.facts
    try:
        for port in ports:
            states_at(facts, target.end(port))
    except Inapplicable as error:
        configured = all(facts.memo(peers_by_port, target.switch.name)[port] for port in ports)
        return passed(f"{len(ports)} configured", evidence=str(error)) if configured else skipped(str(error))
    except Unreadable as error:
        # Its forwarding table shows whether traffic flows.
        tables = facts.memo(Forwarding, target.fabric.name).tables
        return unknown(str(error), affects=() if any(name == target.switch.name for name, _ in tables) else None)
    return passed(f"{len(ports)} established")


@check("bgp.multipath", over=each_router)
def bgp_multipath(target: SwitchTarget) -> Outcome | None:
    """A switch's BGP may use all of its equal links at once: its uplinks, or its links to one switch beneath it.

    Reads: `maximum-paths` or `multipath`, whether paths through different AS numbers may be mixed, and on Junos the
    policy that lets more than one next hop into the forwarding table.

    Why: without ECMP every session is established, and all traffic takes one link. The others are lost capacity.

    Next: raise the limit in the switch's BGP configuration.
    """
    facts, name = target.facts, target.switch.name
    setup, peers = facts.memo(Router, name).setup, facts.memo(peers_by_port, name)
    groups: dict[str | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    links = links_of(target)
    for port, far in links.items():
        if peers[port]:
            groups[None if is_lower(target, far) else far.device][setup.bundles.get(port, port)].append(port)
    idle, worst = list[str](), (0, 0, "")
    for group in groups.values():
        paths = [(peers[ports[0]][0], _as_of(facts, links[ports[0]]), ports) for ports in group.values()]
        used, why = _used(paths) if setup.installs_all else (paths[:1], "no policy balances its forwarding table")
        idle += [port for path in paths if path not in used for port in path[2]]
        worst = max(worst, (len(paths) - len(used), len(paths), why))
    if not idle:
        return passed() if groups else None
    missing, wanted, why = worst
    fix = f"let BGP on {name} install {wanted} paths"
    lost, symptoms = Loss(at=[target.subject_at(port) for port in idle]), Explains(("route.next-hops",), (name,))
    tables = facts.memo(Forwarding, target.fabric.name).tables
    # Where the forwarding table was read, it says which of the links are idle.
    lost = lost._replace(share=0) if any(switch == name for switch, _ in tables) else lost
    return failed(
        f"ECMP over {wanted} links", f"{wanted - missing} at a time", fix, evidence=why, explains=symptoms, lost=lost
    )


_Path = tuple[Peer, int | None, list[str]]


def _as_of(facts: Facts, end: End) -> int | None:
    peers = facts.memo(peers_by_port, end.device)[end.port] if known_router(facts, end.device) else []
    return peers[0].local_as if peers else None


def _used(paths: list[_Path]) -> tuple[list[_Path], str]:
    limit = min(peer.paths for peer, _, _ in paths)
    numbers = [peer.remote_as or far for peer, far, _ in paths]
    if limit > 1 and None not in numbers and not all(peer.across_as for peer, _, _ in paths):
        most = Counter(numbers).most_common(1)[0][0]
        alike = [path for path, number in zip(paths, numbers, strict=True) if number == most]
        if len(alike) < limit:
            return alike, "it does not mix paths through different AS numbers"
    return paths[:limit], f"its BGP installs at most {limit} path{'s' * (limit > 1)}"


def _leaves_by_number(facts: Facts, fabric: str) -> dict[int, list[str]]:
    """The leaves that speak eBGP upwards, where neither they nor their neighbours make room for a shared number."""
    found = defaultdict(list)
    for name, links in facts.memo(uplinks, fabric).items():
        if facts.site.switches[name].role == "leaf" and known_router(facts, name):
            own = [peer for peers in facts.memo(peers_by_port, name).values() for peer in peers]
            ends = [far for far in links.values() if known_router(facts, far.device)]
            theirs = [peer for far in ends for peer in facts.memo(peers_by_port, far.device)[far.port]]
            external = own and own[0].local_as not in (None, own[0].remote_as)
            if external and not any(peer.tolerates_loops for peer in (*own, *theirs)):
                found[int(own[0].local_as or 0)].append(name)
    return found


@check("bgp.as-number", over=each_router)
def bgp_as_number(target: SwitchTarget) -> Outcome | None:
    """No two leaves share an AS number, unless BGP is told to allow it, or they reach each other all the same.

    Reads: each leaf's AS number, `allowas-in` and its relatives, and the routes. Saved configurations only warn.

    Why: each takes the other's routes for a loop, so all sessions are established and the two cannot talk.

    Next: give the leaf that was rebuilt last a number of its own.
    """
    facts, name = target.facts, target.switch.name
    facts.memo(Router, name)
    numbers = facts.memo(_leaves_by_number, target.fabric.name)
    number = next((number for number, leaves in numbers.items() if name in leaves), None)
    if number is None:
        return None
    forwarding, reach = facts.memo(Forwarding, target.fabric.name), target.reach
    others = [each for each in numbers[number] if each != name and each not in reach.neighbours[name]]
    tables = [table for table in forwarding.members if table[0] == name and table in forwarding.tables]
    cut = [
        other
        for other in others
        if union(forwarding.members.get((other, table[1]), 0) & ~forwarding.delivered(table) for table in tables)
    ]
    if not (cut if tables else others):
        return passed(number)
    twins = sorted(cut or others, key=natural_key)
    observed, fix = f"AS {number}, as on {compress(twins)}", "give each leaf an AS number of its own"
    symptoms = Explains(("route.reach", "bgp.as-number"), (name, *twins))
    if cut:  # `route.reach` says which nodes a job must do without
        return failed("an AS number of its own", observed, fix, affects=(), explains=symptoms)
    return warned("an AS number of its own", observed, fix, explains=symptoms)
