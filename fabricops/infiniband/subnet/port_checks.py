"""The switch end of each link: its state, and the growth of its counters. Each end counts only what it receives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from fabricops.infiniband.subnet import counters as switch_counters
from fabricops.infiniband.subnet.counters import DISCARDS, ERRORS, FLAPS, WAITS, Interval
from fabricops.infiniband.subnet.discovery import SWITCH
from fabricops.infiniband.subnet.named_subnet import NamedTarget, each_named_subnet
from fabricops.infiniband.subnet.sources.view import subnet_source, subnet_view
from fabricops.model.check import check
from fabricops.model.counters import judge_growth
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Explains, Loss, Outcome, Status, Subject, failed, passed, skipped, unknown, warned
from fabricops.model.hostlist import compress
from fabricops.model.sections.cabling import Cable, End

_FEWEST_SIBLINGS = 3


class _Port(NamedTuple):
    """A switch port that has a link to `peer`."""

    end: End
    peer: End
    to_switch: bool

    @property
    def number(self) -> int:
        return int(self.end.port)

    @property
    def cable(self) -> Cable:
        return Cable(self.end, self.peer) if self.to_switch else Cable(self.peer, self.end)


def _ports(facts: Facts, fabric: str) -> dict[int, list[_Port]]:
    """The ports in scope of the planned switches, by GUID. One that leads to no device in intent is not judged."""
    target = next(each for each in facts.memo(each_named_subnet) if each.fabric.name == fabric)
    switches, found = target.fabric.switches, dict[int, list[_Port]]()
    in_planes = target.subnet.planes.cables
    for cable, link in ((cable, link) for cable, whole in target.subnet.links.items() for link in in_planes[whole]):
        for end, peer, near, far in ((cable.a, cable.b, link.a, link.b), (cable.b, cable.a, link.b, link.a)):
            known = peer.chassis in switches if far.kind == SWITCH else peer.device in facts.site.nodes
            if near.kind == SWITCH and end.chassis in switches and known:
                port = _Port(end, peer, far.kind == SWITCH)
                if target.reach.has_cable(port.cable):
                    found.setdefault(near.guid, []).append(port)
    # Of two findings on one cable the first stays, and its subject must not depend on the order of discovery.
    return dict(sorted(found.items(), key=lambda each: (target.reach.tier(each[1][0].end.chassis), each[1][0].end)))


def _at(target: NamedTarget, port: _Port, outcome: Outcome, *far_checks: str) -> Outcome:
    """Names the cable, and takes in the same finding at its other switch."""
    return outcome._replace(
        subject=Subject(target.fabric.name, *port.end),
        affects=target.reach.affected_by(port.cable),
        evidence=f"cabled to {port.peer}",
        explains=Explains(far_checks, (str(port.peer),)) if far_checks and port.to_switch else None,
    )


def _by_switch(target: NamedTarget, judge: Callable[[Interval, list[_Port]], Iterator[Outcome]]) -> Iterator[Outcome]:
    """A finding for each port that has one, and otherwise one verdict for the whole switch."""
    facts, fabric = target.facts, target.fabric.name
    try:
        read, intervals = facts.memo(switch_counters.readings, fabric), facts.memo(switch_counters.intervals, fabric)
    except Unreadable:
        return  # subnet.counters says why
    for guid, ports in facts.memo(_ports, fabric).items():
        subject = Subject(fabric, ports[0].end.device)
        if guid in intervals:
            raised = [each for each in judge(intervals[guid], ports) if each.status is not Status.PASS]
            yield from raised or [passed("within the limit", subject=subject)]
        elif guid in read.counters:
            yield skipped("there is no baseline yet", subject=subject)


def _peer_restarted(target: NamedTarget, interval: Interval, port: _Port) -> bool:
    """A link that a host takes down counts errors as it goes. If it flapped instead, the host's end says so."""
    if port.to_switch or not interval.grown(port.number, FLAPS)[FLAPS[0]].events:
        return False
    facts, host = target.facts, port.peer.device
    now = facts.snapshot.evidence(host).boot_id
    return not (now and facts.baseline and facts.baseline.evidence(host).boot_id == now)


def port_counts(facts: Facts) -> Iterator[tuple[End, int, int | None]]:
    """Each port's errors and drops since its counters began. A host's link drops at every reboot, so it has none."""
    for fabric in (target.fabric.name for target in facts.memo(each_named_subnet)):
        with suppress(Unreadable, Inapplicable):
            read = facts.memo(switch_counters.readings, fabric).counters
            totals: dict[_Port, tuple[int, int]] = {}  # over a cable's planes, which drop together
            unread: set[_Port] = set()
            for guid, ports in facts.memo(_ports, fabric).items():
                unread.update(port for port in ports if guid not in read or not read[guid].has(port.number))
                for port in ports if guid in read else ():
                    counts = read[guid].ports.get((guid, port.number), {})
                    errors, drops = totals.get(port, (0, 0))
                    errors += sum(counts.get(name, 0) for name in ERRORS)
                    totals[port] = errors, max(drops, counts.get(FLAPS[0], 0))
            for port, (errors, drops) in totals.items():
                if port not in unread:
                    yield port.end, errors, drops if port.to_switch else None


@check("subnet.counters", over=each_named_subnet)
def subnet_counters(target: NamedTarget) -> Iterator[Outcome]:
    """The counters of every switch port in scope can be read. Those that cannot hold no node back.

    Reads: `perfquery` of each switch, from the host that reads the subnet. What does not answer is asked once more.
    No counter is cleared.

    Why: errors on the way into a switch show at no host.

    Next: a switch tells its counters only to a port that shares a partition with it, and two limited members share
    none. Make the reading host a full member of the default partition, as `apply` makes the managers.
    """
    facts, fabric = target.facts, target.fabric.name
    read, ports = facts.memo(switch_counters.readings, fabric), facts.memo(_ports, fabric)
    unread = {ports[guid][0].end.device: why for guid, why in read.unread.items() if guid in ports}
    if unread:
        why, fix = next(iter(unread.values())), "run this again; if they stay unread, see what the tool says of them"
        if "classportinfo" in why and not read.counters:
            fix = f"see that {facts.memo(subnet_view, fabric).end} is a full member of the default partition"
        yield unknown(f"the counters of {compress(unread)} could not be read: {why}", fix=fix, affects=())
    for guid in ports.keys() & read.counters.keys():
        whys, judged = read.counters[guid].unread, {port.number for port in ports[guid]}
        if lost := [str(number) for number in sorted(whys) if facts.scope.whole or number in judged]:
            subject = Subject(fabric, ports[guid][0].end.device, None if lost[1:] else lost[0])
            which = f"the counters of ports {compress(lost)}" if lost[1:] else "its counters"
            reason = f"{which} could not be read: {whys[int(lost[0])]}"
            yield unknown(reason, fix="run this again", subject=subject, affects=())
    if read.counters and not unread:
        yield passed()


@check("link.switch-errors", over=each_named_subnet)
def link_switch_errors(target: NamedTarget, *, max_per_hour: float = 120) -> Iterator[Outcome]:
    """An InfiniBand switch port receives no more than `max_per_hour` errors of any kind.

    Reads: symbol, receive, integrity and overrun errors in `perfquery`, against the baseline. The port of a host
    that has rebooted since then is left out.

    Why: a fibre can be dirty in one direction only, and no host sees the links between switches.

    Next: clean both ends of the cable; replace it, or its optics, if the errors go on.
    """
    fix = "clean both ends of the cable; replace it, or its optics, if the errors go on"

    def judge(interval: Interval, ports: list[_Port]) -> Iterator[Outcome]:
        for port in ports:
            if interval.counts(port.number) and not _peer_restarted(target, interval, port):
                outcome = judge_growth(interval.grown(port.number, ERRORS), max_per_hour, fix)
                yield _at(target, port, outcome, "link.switch-errors")

    return _by_switch(target, judge)


@check("link.switch-flaps", over=each_named_subnet)
def link_switch_flaps(target: NamedTarget, *, max_per_hour: float = 1) -> Iterator[Outcome]:
    """A link between InfiniBand switches has stayed up. One drop warns; more than `max_per_hour` fail.

    Reads: LinkDownedCounter and LinkErrorRecoveryCounter in `perfquery`, against the baseline. A host's link is
    left to `link.flaps`, since a switch counts every reboot as a drop.

    Why: each drop loses the packets on that link and makes OpenSM route the subnet again.

    Next: clean or replace the cable. Until then, a link that is disabled does less harm than one that flaps.
    """
    fix = "clean or replace the cable; until then, disable the port"

    def judge(interval: Interval, ports: list[_Port]) -> Iterator[Outcome]:
        for port in ports:
            if port.to_switch and interval.counts(port.number):
                outcome = judge_growth(interval.grown(port.number, FLAPS), max_per_hour, fix, warn_below=True)
                yield _at(target, port, outcome, "link.switch-flaps")

    return _by_switch(target, judge)


@check("link.switch-discards", over=each_named_subnet)
def link_switch_discards(target: NamedTarget, *, max_per_hour: float = 1000) -> Iterator[Outcome]:
    """An InfiniBand switch port whose link has stayed up discards few packets. It only warns.

    Reads: PortXmitDiscards in `perfquery`, against the baseline.

    Why: a switch gives up on packets that wait too long, as for a stalled host or in a credit loop.

    Next: look at the device at the other end; `fabricops topology routes` finds credit loops.
    """
    fix = "look at the device at the other end; `fabricops topology routes` finds credit loops"

    def judge(interval: Interval, ports: list[_Port]) -> Iterator[Outcome]:
        for port in (port for port in ports if interval.counts(port.number)):
            grown = interval.grown(port.number, (DISCARDS, FLAPS[0]))
            if grown[DISCARDS].per_hour > max_per_hour and not grown[FLAPS[0]].events:
                yield _at(
                    target, port, warned(f"at most {max_per_hour:g} an hour", f"{DISCARDS} {grown[DISCARDS]}", fix)
                )

    return _by_switch(target, judge)


@check("link.switch-congestion", over=each_named_subnet)
def link_switch_congestion(
    target: NamedTarget, *, ratio: float = 10, min_per_hour: float = 1_000_000_000
) -> Iterator[Outcome]:
    """No uplink waits to send `ratio` times as long as its switch's others, and above `min_per_hour`. It only warns.

    Reads: PortXmitWait in `perfquery`, against the baseline. Waits that are spread evenly are ordinary
    congestion, and raise nothing.

    Why: static routes can put several busy flows on one uplink while the others idle.

    Next: `fabricops topology routes` shows the load on each link. Place jobs by topology, or use adaptive routing.
    """
    fix = "`fabricops topology routes` shows the load on each link; place jobs by topology, or use adaptive routing"
    tier = target.reach.tier

    def judge(interval: Interval, ports: list[_Port]) -> Iterator[Outcome]:
        uplinks = [port for port in ports if port.to_switch and tier(port.peer.chassis) > tier(port.end.chassis)]
        read = [port for port in uplinks if interval.before.has(port.number) and interval.after.has(port.number)]
        waits = {port: interval.grown(port.number, (WAITS,))[WAITS] for port in read}
        # A counter that has stopped at its ceiling would make its siblings look busy.
        rates = {port: each.per_hour for port, each in waits.items() if not each.saturated and not each.reset}
        usual = median(rates.values()) if len(rates) >= _FEWEST_SIBLINGS else None
        for port, rate in rates.items():
            if usual is not None and rate > max(min_per_hour, ratio * usual):
                expected = f"about {usual:.3g} an hour, as on the other uplinks"
                yield _at(target, port, warned(expected, f"{WAITS} {waits[port]}", fix))

    return _by_switch(target, judge)


@check("link.switch-state", over=each_named_subnet)
def link_switch_state(target: NamedTarget) -> Iterator[Outcome]:
    """Every link between InfiniBand switches that is up is also active.

    Reads: `iblinkinfo`.

    Why: discovery crosses a link that the manager has not set up, so it looks well cabled and carries no traffic.

    Next: look for the port in the master's log; reseat the cable if it stays so after a sweep.
    """
    facts, fabric = target.facts, target.fabric.name
    between = {guid: [each for each in ports if each.to_switch] for guid, ports in facts.memo(_ports, fabric).items()}
    if not any(between.values()):
        return
    states = facts.memo(subnet_source, fabric).port_states()
    seen = {port: states.get((guid, port.number)) for guid, ports in between.items() for port in ports}
    idle = {port: state for port, state in seen.items() if state not in ("Active", None)}
    for port, state in idle.items():
        outcome = failed("Active", state, "look for the port in the master's log; reseat the cable if it stays so")
        yield _at(target, port, outcome._replace(lost=Loss()), "link.switch-state")
    if unlisted := [port.end for port, state in seen.items() if state is None]:
        beneath = set().union(*(target.reach.affected_by(port.cable) for port, state in seen.items() if state is None))
        reason = f"iblinkinfo does not list {unlisted[0]}, nor {len(unlisted) - 1} other ports that have a link"
        yield unknown(reason, lost=Loss(at=[Subject(fabric, *end) for end in unlisted], unread=True), affects=beneath)
    elif not idle:
        yield passed(f"{len(seen)} ports are active")
