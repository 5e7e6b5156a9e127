"""What a saved capture tells in the hosts' stead, and what stands out in ibdiagnet's database.

One run of ibdiagnet has no baseline. Its counters and firmware are therefore judged against those of their peers.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from statistics import median
from typing import Any, NamedTuple

from fabricops.infiniband.subnet.counters import ERRORS, FLAPS
from fabricops.infiniband.subnet.discovery import SWITCH, Link, Port, rate_gbps
from fabricops.infiniband.subnet.named_subnet import NamedTarget, each_named_subnet
from fabricops.infiniband.subnet.sources.ibdiagnet import Board, Diagnosis
from fabricops.infiniband.subnet.sources.saved import saved_subnet, saved_subnet_in
from fabricops.model.check import check
from fabricops.model.counters import HOUR_S, Growth, growths, judge_growth
from fabricops.model.evidence import Inapplicable
from fabricops.model.facts import Facts
from fabricops.model.finding import Explains, Outcome, Status, Subject, expect, failed, passed, unknown, warned
from fabricops.model.hostlist import compress
from fabricops.model.sections.cabling import Cable, End

_CLEAN = "clean both ends of the cable; replace it, or its optics, if the errors go on"
_CEILINGS = dict.fromkeys(ERRORS[:2], 65535) | dict.fromkeys(ERRORS[2:], 15) | dict.fromkeys(FLAPS, 0xFF)
_LOST_PACKETS, _DOWNS = ERRORS[1], FLAPS[0]
_FEWEST_PEERS = 3


class _Side(NamedTuple):
    """One end of a link, with what it has counted."""

    end: End
    port: Port
    counts: Mapping[str, int]

    @property
    def key(self) -> tuple[int, int]:
        return self.port.guid, self.port.number


def each_saved_subnet(facts: Facts) -> list[NamedTarget]:
    return facts.memo(each_named_subnet) if facts.snapshot.from_files else []


def _diagnosis(target: NamedTarget) -> Diagnosis:
    return target.facts.memo(saved_subnet, target.fabric.name).diagnosis


def _links(target: NamedTarget) -> Iterator[tuple[Cable, Link]]:
    """Those in scope between devices that intent has, each with its NIC or its lower switch as `a`."""
    switches = target.fabric.switches
    for cable, link in target.subnet.links.items():
        if link.a.kind == SWITCH and target.reach.tier(cable.a.chassis) > target.reach.tier(cable.b.chassis):
            cable, link = cable._replace(a=cable.b, b=cable.a), link._replace(a=link.b, b=link.a)
        known = cable.a.chassis in switches if link.a.kind == SWITCH else cable.a.device in target.site.nodes
        if known and cable.b.chassis in switches and target.reach.has_cable(cable):
            yield cable, link


def _place(target: NamedTarget, cable: Cable) -> dict[str, Any]:
    return {"subject": Subject(target.fabric.name, *cable.a), "affects": target.reach.affected_by(cable)}


def _totals(target: NamedTarget) -> Mapping[tuple[int, int], Mapping[str, int]]:
    if not (totals := _diagnosis(target).totals):
        raise Inapplicable("this run of ibdiagnet read no counters")
    return totals


def _sides(target: NamedTarget, cable: Cable, link: Link) -> list[_Side]:
    """An end with several planes has the highest count of each."""
    totals, subnet, sides = _totals(target), target.subnet, []
    planes = [port for each in subnet.planes.cables[subnet.link_at[cable.a]] for port in each[:2]]
    for end, port in ((cable.a, link.a), (cable.b, link.b)):
        keys = [(each.guid, each.number) for each in planes if subnet.end_of(each) == end]
        if own := [totals[key] for key in keys if key in totals]:
            sides.append(_Side(end, port, {name: max(each.get(name, 0) for each in own) for name in own[0]}))
    return sides


def _uncounted(target: NamedTarget) -> Iterator[Outcome]:
    totals = _totals(target)
    ends = (pair for cable, link in _links(target) for pair in zip(cable[:2], link[:2], strict=True))
    yield from _unread("counters", [end.device for end, port in ends if (port.guid, port.number) not in totals])


def _unread(what: str, devices: Sequence[str]) -> Iterator[Outcome]:
    """One finding for all of them. It holds no node back: the topology shows that their links are up."""
    if devices:
        yield unknown(f"ibdiagnet did not get the {what} of {compress(devices)}", fix="run it again", affects=())


def _total(side: _Side, name: str) -> str:
    stopped = side.counts[name] == _CEILINGS[name]
    return f"{name} {'at least ' * stopped}{side.counts[name]:,} at {side.end}"


@check("link.host-port", over=each_saved_subnet)
def link_host_port(target: NamedTarget) -> Iterator[Outcome]:
    """In a saved capture, each host's link is active and runs at its intended rate.

    Reads: width, speed and state in the file given with `--from`. A live run asks the hosts instead, in `link.rate`
    and `link.state`.

    Why: one slow NIC sets the pace of a whole job, and one that the manager has not set up carries nothing.

    Next: reseat the cable at both ends; replace it if it trains low again.
    """
    for cable, link in _links(target):
        if not (nic := target.site.nic(cable.a)):
            continue
        where = _place(target, cable)
        if link.state not in (None, "Active"):
            fix = "see that a subnet manager runs, and look for the port in its log"
            yield failed("Active", link.state, fix, item="state", **where)
        seen, wanted = rate_gbps(link), target.site.rate_gbps(cable.a.device, nic)
        fix = f"reseat the cable between {cable.a} and {cable.b}; replace it if it trains low again"
        if seen and wanted:
            evidence = f"{link.width}x {link.speed} to {cable.b}"
            yield expect(f"{wanted:g} Gb/s", f"{seen:g} Gb/s", fix, item="rate", evidence=evidence, **where)
        elif link.width == 1:
            yield failed("more than one lane", f"1x {link.speed}", fix, item="rate", **where)
        elif wanted:
            yield unknown("the file does not give a speed that is known here", item="rate", **where)


def _grown(target: NamedTarget, side: _Side, names: Sequence[str]) -> dict[str, Growth] | None:
    """Since the earlier run that `--since` names; None if there is none, or it lacks the port."""
    facts, fabric = target.facts, target.fabric.name
    with suppress(Inapplicable):
        seconds, totals = facts.memo(_earlier_totals, fabric)
        if side.key in totals:
            now = {name: side.counts[name] for name in names if name in side.counts}
            return growths(totals[side.key], now, seconds, _CEILINGS)
    return None


def _earlier_totals(facts: Facts, fabric: str) -> tuple[float, Mapping[tuple[int, int], Mapping[str, int]]]:
    if facts.baseline is None:
        raise Inapplicable("there is no baseline")
    before = saved_subnet_in(facts.baseline, fabric)
    seconds = facts.memo(saved_subnet, fabric).time - before.time
    if seconds <= 0:
        raise Inapplicable("the baseline is no older than this reading")
    return seconds, before.diagnosis.totals


def _since_baseline(target: NamedTarget, sides: Sequence[_Side], names: Sequence[str], limit: float) -> Outcome | None:
    both: dict[str, Growth] = {}
    for side in sides:
        if (grown := _grown(target, side, names)) is None:
            return None
        both |= {f"{name} at {side.end}": each for name, each in grown.items()}
    return judge_growth(both, limit, _CLEAN)


@check("link.error-totals", over=each_saved_subnet)
def link_error_totals(
    target: NamedTarget, *, ratio: float = 10, min_count: float = 1000, max_per_hour: float = 120
) -> Iterator[Outcome]:
    """In ibdiagnet's database, no link has `ratio` times the errors of its peers, and `min_count` or more.

    Reads: symbol, receive, integrity and overrun errors at both ends, since they were last cleared. A total may be
    old, so it warns. It fails if it grew while ibdiagnet ran, or if the damaged packets come to more than
    `max_per_hour` over the device's whole uptime. With `--since` and an earlier run, growth is judged instead.

    Why: ibdiagnet itself reports only what grows in the second that it watches, and passes a link with millions of
    errors.

    Next: clean both ends of the cable; replace it, or its optics, if the errors go on. Clear the counters after that.
    """
    diagnosis, totals = _diagnosis(target), _totals(target)
    usual = {name: median(counts.get(name, 0) for counts in totals.values()) for name in ERRORS}
    # The narrow counters stop long before `min_count`.
    floor = {name: max(min(min_count, _CEILINGS[name]), ratio * usual[name]) for name in ERRORS}
    for cable, link in _links(target):
        if not (sides := _sides(target, cable, link)):
            continue
        outcome = _since_baseline(target, sides, ERRORS, max_per_hour)
        if outcome is None:
            outcome = _against_peers(diagnosis, sides, floor, usual, max_per_hour)
        if outcome.status is not Status.PASS:
            evidence = "; ".join(filter(None, (f"cabled to {cable.b}", outcome.evidence)))
            outcome = outcome._replace(evidence=evidence, explains=Explains(("link.flap-totals",), (str(cable.a),)))
        yield outcome._replace(**_place(target, cable))
    for outcome in _uncounted(target):
        yield outcome._replace(explains=Explains(("link.flap-totals",), (target.fabric.name,)))


def _against_peers(
    diagnosis: Diagnosis, sides: Sequence[_Side], floor: Mapping[str, float], usual: Mapping[str, float], limit: float
) -> Outcome:
    def growing(side: _Side, name: str) -> int:
        return diagnosis.deltas.get(side.key, {}).get(name, 0)

    def hourly(side: _Side) -> float:
        board = diagnosis.boards.get(side.port.node_guid)
        return side.counts[_LOST_PACKETS] * HOUR_S / max(board.uptime_s, HOUR_S) if board and board.uptime_s else 0

    counted = [(side, name) for side in sides for name in ERRORS if side.counts.get(name)]
    odd = [(side, name) for side, name in counted if side.counts[name] >= floor[name] or growing(side, name) > limit]
    if not odd:
        return passed("like its peers")
    odd.sort(key=lambda pair: -pair[0].counts[pair[1]])
    expected = f"about {usual[odd[0][1]]:,.0f}, as on most ports"
    observed = ", ".join(_total(side, name) for side, name in odd)
    downs = [_total(side, _DOWNS) for side in sides if side.counts.get(_DOWNS) and side.port.kind != SWITCH]
    fix = f"{_CLEAN}; then clear the port's counters"
    if grown := sum(growing(side, name) for side, name in odd):
        return failed(expected, observed, fix, evidence="; ".join([f"+{grown:,} while ibdiagnet ran", *downs]))
    worst = max((hourly(side) for side, name in odd if name == _LOST_PACKETS), default=0)
    if worst > limit:
        said = f"on average {worst:,.0f} damaged packets an hour since the device started"
        return failed(expected, observed, fix, evidence="; ".join([said, *downs]))
    return warned(expected, observed, fix, evidence="; ".join(["these are totals, and may be old", *downs]))


@check("link.flap-totals", over=each_saved_subnet)
def link_flap_totals(target: NamedTarget, *, ratio: float = 2, min_count: float = 10) -> Iterator[Outcome]:
    """In ibdiagnet's database, no link has gone down `ratio` times as often as its peers, and `min_count` times more.

    Reads: LinkDownedCounter at both ends. A switch counts every reboot of the far end, so a port must stand out both
    from the other links of the same host or switch, and from the other links of the switch above. It only warns.

    Why: each drop ends the jobs that use the link, and makes OpenSM route the subnet again.

    Next: clean or replace the cable.
    """
    totals = _totals(target)
    every = target.subnet.links.items()
    # A link is compared at its worse end: one of them forgets at each reboot.
    downs = {
        frozenset(cable[:2]): max(totals.get((port.guid, port.number), {}).get(_DOWNS, 0) for port in link[:2])
        for cable, link in every
    }
    around: dict[tuple[str, bool], list[int]] = defaultdict(list)
    for cable, link in every:
        for end in cable[:2]:
            around[end.device, link.a.kind == SWITCH].append(downs[frozenset(cable[:2])])
    for cable, link in _links(target):
        own, sides = downs[frozenset(cable[:2])], _sides(target, cable, link)
        groups = [_without_one(around[end.device, link.a.kind == SWITCH], own) for end in cable[:2]]
        if not sides or not any(groups):
            continue
        if link.a.kind != SWITCH and not groups[0]:  # a host's only link: the card's own count leaves out reboots
            own = sides[0].counts.get(_DOWNS, 0) if sides[0].end == cable.a else 0
        usual = max(peers[len(peers) * 3 // 4 if len(peers) < 8 else len(peers) // 2] for peers in groups if peers)
        if own >= ratio * usual and own - usual >= min_count:
            observed = ", ".join(_total(side, _DOWNS) for side in sides if side.counts.get(_DOWNS))
            evidence = f"cabled to {cable.b}; these are totals, and may be old"
            expected = f"about {usual:,}, as on the links beside it"
            yield warned(expected, observed, "clean or replace the cable", evidence=evidence, **_place(target, cable))
        else:
            yield passed("like its peers", **_place(target, cable))
    yield from _uncounted(target)


def _without_one(values: Sequence[int], own: int) -> list[int]:
    rest = sorted(values)
    rest.remove(own)
    return rest


@check("firmware.peers", over=each_saved_subnet)
def firmware_peers(target: NamedTarget) -> Iterator[Outcome]:
    """In ibdiagnet's database, each NIC and switch runs the firmware of its peers, or the one that intent gives it.

    Reads: device id, PSID and version of every node. Peers have the same PSID; a rare PSID is compared with the whole
    of its chip's family. A departure from peers warns, and one from a NIC's `firmware` in intent fails.

    Why: a part that was swapped in keeps the firmware that it came with. ibdiagnet takes the newest version for the
    right one, and so blames all the others.

    Next: bring it to its peers' version, or them to its own. fabricops does not change a switch's firmware.
    """
    boards = _diagnosis(target).boards
    if not boards:
        raise Inapplicable("this run of ibdiagnet read no firmware versions")
    versions: dict[object, Counter[str]] = defaultdict(Counter)
    for board in boards.values():
        for kind in (board.device, (board.device, board.psid)):
            versions[kind][board.firmware] += 1
    subnet, fabric, nodes = target.subnet, target.fabric, set(target.facts.scope.nodes)
    chassis = {name for name in fabric.switches if target.reach.has_switch(name)}
    parts = {(name, None): chip.guid for name, chip in subnet.chips.items() if name.partition("/")[0] in chassis}
    nics = {end: port.node_guid for end, port in subnet.ports.items() if end.device in nodes}
    for (device, nic), guid in (*parts.items(), *nics.items()):
        if guid in boards:
            board = boards[guid]
            outcome = (nic and _as_intended(target, device, board)) or _like_peers(board, versions)
            yield outcome._replace(subject=Subject(fabric.name, device, nic), affects=(device,) if nic else ())
    unread = [device for (device, _), guid in (*parts.items(), *nics.items()) if guid not in boards]
    yield from _unread("firmware version", unread)


def _as_intended(target: NamedTarget, node: str, board: Board) -> Outcome | None:
    firmware = target.site.nodes[node].type.firmware
    if not (wanted := firmware and firmware.boards.get(board.psid)):
        return None
    if board.firmware in (wanted.version, *wanted.also_accept):
        return passed(board.firmware, expected=wanted.version)
    return failed(wanted.version, board.firmware, "run `fabricops plan --only firmware`", evidence=f"PSID {board.psid}")


def _like_peers(board: Board, versions: Mapping[object, Counter[str]]) -> Outcome:
    peers, kin = versions[board.device, board.psid], "with its PSID"
    if peers.total() < _FEWEST_PEERS:
        peers, kin = versions[board.device], "with its chip, under any PSID"
    usual = max(peers, key=lambda version: (peers[version], [*map(int, version.split("."))]))
    if board.firmware == usual:
        return passed(board.firmware)
    evidence = f"PSID {board.psid}; {peers[usual]:,} of the {peers.total():,} devices {kin} run {usual}"
    return warned(usual, board.firmware, "bring it to its peers' version, or them to its own", evidence=evidence)
