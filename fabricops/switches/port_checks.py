"""The links and the counters of a switch's ports."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from fabricops.model.check import check
from fabricops.model.counters import Growth, baseline_of, growths, judge_growth
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Explains, Loss, Outcome, Status, expect, failed, passed, skipped, unknown, warned
from fabricops.model.sections.cabling import Cable, End
from fabricops.switches.reading import SwitchState, switch_state
from fabricops.switches.state import Link, PortCounters
from fabricops.switches.targets import SwitchTarget, each_switch

_NOT_SHOWN = "the switch did not show them: its platform has no known form for them, or `--timeout` was too short"
_DEAD_LINK = ("link.*", "cable.*", "path.*", "address.*", "route.*", "roce.gid", "switch.link")


def _place(target: SwitchTarget, port: str) -> dict[str, Any]:
    return {"subject": target.subject_at(port), "affects": target.affected_at(port)}


def _link_at(facts: Facts, end: End) -> Link | None:
    with suppress(Unreadable, Inapplicable, KeyError):
        return switch_state(facts, end.device).links[end.port]
    return None


@check("switch.link", over=each_switch)
def switch_link(target: SwitchTarget) -> Iterator[Outcome]:
    """No cabled port is shut down, and cables between switches have their rate and the same FEC at both ends.

    Reads: the switch's list of ports. A link that is merely down is left to `link.state` and `cable.peer`.

    Why: one slow uplink slows every flow that is hashed onto it, and ends that disagree on FEC never link.

    Next: enable the port, or set its speed or FEC, by hand: fabricops configures none of these.
    """
    links = target.state.links
    for port in target.ports:
        cable, end = target.fabric.cable_at.get(target.end(port)), target.end(port)
        if cable is None or port not in links:
            continue
        symptoms = Explains(_DEAD_LINK, (str(cable.a), str(cable.b)))
        if not links[port].enabled:
            more = {"item": "state", "explains": symptoms, "lost": Loss(), **_place(target, port)}
            yield failed("enabled", "shut down", f"enable {end}", **more)
        elif cable.a.device in target.site.switches and (end == cable.a or not _link_at(target.facts, cable.a)):
            yield from _between_switches(target, cable, port, symptoms)


def _between_switches(target: SwitchTarget, cable: Cable, port: str, symptoms: Explains) -> Iterator[Outcome]:
    link, other = target.state.links[port], cable.other(target.end(port))
    far = _link_at(target.facts, other)
    if link.up and link.rate_gbps and cable.rate_gbps:
        rates = f"{cable.rate_gbps:g} Gb/s", f"{link.rate_gbps:g} Gb/s"
        fix, lost = "check both ports' speed, and the cable's rating", Loss.of_rate(cable.rate_gbps, link.rate_gbps)
        yield expect(*rates, fix, item="rate", lost=lost, **_place(target, port))
    # A link that is up has settled the matter, whatever each vendor calls it.
    if not link.up and far and far.enabled and link.fec and far.fec and link.fec != far.fec:
        observed, fix = f"{link.fec} here, {far.fec} at {other}", "set the same FEC on both ports"
        more = {"item": "fec", "explains": symptoms, "lost": Loss(), **_place(target, port)}
        yield failed("the same FEC at both ends", observed, fix, **more)


def _counters(facts: Facts, name: str, ports: tuple[str, ...], earlier: bool) -> Mapping[str, PortCounters]:
    state = switch_state(facts, name)
    state = SwitchState(state.platform, baseline_of(facts, name).evidence) if earlier else state
    try:
        return state.counters(list(ports), facts.site.switches[name].qos)
    except Unreadable:
        if earlier:
            raise Inapplicable("the baseline lacks these counters") from None
        raise


def _now(target: SwitchTarget) -> Mapping[str, PortCounters]:
    return target.facts.memo(_counters, target.switch.name, tuple(target.ports), False)


def switch_counts(facts: Facts) -> Iterator[tuple[End, int | None, int | None]]:
    """Each port's errors and drops since its counters began. A host's link drops at every reboot, so it has none."""
    for target in facts.memo(each_switch):
        with suppress(Unreadable, Inapplicable):
            for port, counters in _now(target).items():
                cable = target.fabric.cable_at.get(target.end(port))
                to_switch = cable is not None and cable.a.device in facts.site.switches
                yield target.end(port), counters.receive_errors, counters.link_downs if to_switch else None


def _grown(target: SwitchTarget, *names: str) -> dict[str, dict[str, Growth]]:
    """By port. Raises Inapplicable without a baseline, and where no port shows these counters."""

    def picked(counters: PortCounters) -> dict[str, int]:
        return {name.replace("_", " "): value for name in names if (value := getattr(counters, name)) is not None}

    now = {port: values for port, counters in _now(target).items() if (values := picked(counters))}
    if all(getattr(counters, names[0]) is None for counters in _now(target).values()):
        for why in filter(None, (target.state.why_unread(port, names[0]) for port in _now(target))):
            raise Unreadable(why)
    if not now:
        raise Inapplicable(_NOT_SHOWN)
    seconds = baseline_of(target.facts, target.switch.name).seconds
    before = target.facts.memo(_counters, target.switch.name, tuple(target.ports), True)
    return {port: growths(picked(before.get(port, PortCounters())), now[port], seconds) for port in now}


def _judged(target: SwitchTarget, names: tuple[str, ...], limit: float, fix: str, **more: Any) -> Iterator[Outcome]:
    grown = _grown(target, *names)
    for port in target.ports:
        place = _place(target, port)
        if port in grown:
            yield judge_growth(grown[port], limit, fix, **place, **more)
        elif not target.lacks(port) and (why := target.state.why_unread(port, names[0])):
            yield unknown(why, **place, **more)
        else:
            yield skipped(_NOT_SHOWN, **place)


def _is_lossless(target: SwitchTarget) -> bool:
    return bool(target.switch.qos and target.switch.qos.uses_pfc)


@check("switch.discards", over=each_switch)
def switch_discards(target: SwitchTarget, *, max_per_hour: float = 0) -> Iterator[Outcome]:
    """The lossless queue has dropped nothing since the baseline.

    Reads: the discard counters of the job's queue, on a fabric with PFC. NX-OS shows the whole port's, which only warn.

    Why: each drop makes a sender repeat a whole window, and enough of them end the job.

    Next: check PFC and the cable length on the ports that feed this one, and whether the watchdog has fired.
    """
    fix = "check PFC and the cable length on the ports that feed this one"
    for outcome in _judged(target, ("discards",), max_per_hour, fix) if _is_lossless(target) else ():
        doubtful = outcome.status is Status.FAIL and not target.state.platform.qos.discards_by_queue
        yield outcome._replace(status=Status.WARN, evidence="they may be of a lossy class") if doubtful else outcome


@check("switch.watchdog", over=each_switch)
def switch_watchdog(target: SwitchTarget, *, max_per_hour: float = 0) -> Iterator[Outcome]:
    """The PFC watchdog has no queue suspended, and has not fired since the baseline.

    Reads: the watchdog's state and its count of storms, on Cumulus and SONiC. Where it is on and could not be read,
    whether for an error or for `--timeout`, the verdict is unknown.

    Why: while it acts, the lossless queue drops everything. It fires when the far end pauses without end.

    Next: look at the device at the far end of the cable; if that is a switch, follow its pauses further.
    """
    if not _is_lossless(target):
        return
    grown: Mapping[str, Mapping[str, Growth]] = {}
    with suppress(Inapplicable, Unreadable):
        grown = _grown(target, "watchdog_storms")
    shown = {port: counters for port, counters in _now(target).items() if counters.stormed is not None}
    for port, counters in shown.items():
        cable, end = target.fabric.cable_at.get(target.end(port)), target.end(port)
        fix = f"find out why {cable.other(end) if cable else 'the far end'} keeps pausing this port"
        more = _place(target, port)
        more["explains"] = Explains(("switch.discards", "switch.pauses"), (str(end),))
        if counters.stormed:
            yield failed("PFC in force", "a storm: the watchdog is dropping the job's traffic", fix, **more)
        else:
            yield (
                judge_growth(grown[port], max_per_hour, fix, **more) if grown.get(port) else passed("no storm", **more)
            )
    watched = [port for port in _now(target) if port not in shown and target.state.running.apparent(port).watchdog]
    unread = {port: why for port in watched if (why := target.state.why_unread(port, "watchdog_storms", needed=True))}
    if unread and not shown:
        yield unknown(next(iter(unread.values())))
    elif not shown:
        yield skipped(_NOT_SHOWN)
    else:
        yield from (unknown(why, **_place(target, port)) for port, why in unread.items())


@check("switch.pauses", over=each_switch)
def switch_pauses(target: SwitchTarget, *, max_per_hour: float = 10_000_000) -> Iterator[Outcome]:
    """No port is paused all the time. Pauses alone only warn; a queue that has sent nothing meanwhile fails.

    Reads: the PFC frames that each port has received, and the packets that the job's queue has sent and marked.

    Why: some pauses are how a lossless fabric works. A flood of them stalls unrelated jobs, and may be a deadlock.

    Next: follow the pauses to their source. If no packet is marked, look at ECN first.
    """
    grown = _grown(target, "pause_received", "packets_sent", "ecn_marked") if _is_lossless(target) else {}
    for port in _now(target) if grown else ():
        if "pause received" not in grown.get(port, {}) and (why := target.state.why_unread(port, "pause_received")):
            yield unknown(why, **_place(target, port))
    for port, each in grown.items():
        if pauses := each.get("pause received"):
            cable = target.fabric.cable_at.get(target.end(port))
            fix = f"find out why {cable.other(target.end(port)) if cable else 'the far end'} keeps pausing this port"
            seen = ", ".join(f"{name} {growth}" for name, growth in each.items() if name != "pause received") or None
            outcome = judge_growth({"pauses": pauses}, max_per_hour, fix, evidence=seen, **_place(target, port))
            stuck = "packets sent" in each and not each["packets sent"].events
            yield outcome._replace(status=Status.WARN) if outcome.status is Status.FAIL and not stuck else outcome


@check("switch.errors", over=each_switch)
def switch_errors(target: SwitchTarget, *, max_per_hour: float = 10, flaps_per_hour: float = 2) -> Iterator[Outcome]:
    """Ports receive few damaged frames, and cables between switches keep their link.

    Reads: each port's receive errors and link-down count. A node's own flaps are judged on the node, where a reboot
    can be told from a fault.

    Why: each end of a cable counts only what it receives, so a node cannot see the errors that it causes.

    Next: clean the connectors, then replace the cable or its optics.
    """
    fix = "clean the connectors, then replace the cable"
    yield from _judged(target, ("receive_errors",), max_per_hour, fix, item="frames")
    with suppress(Inapplicable):
        for port, grown in _grown(target, "link_downs").items():
            cable = target.fabric.cable_at.get(target.end(port))
            if cable and cable.a.device in target.site.switches:
                twin = Explains(("switch.errors",), (str(cable.other(target.end(port))),))
                yield judge_growth(grown, flaps_per_hour, fix, item="flaps", explains=twin, **_place(target, port))


@check("switch.balance", over=each_switch)
def switch_balance(target: SwitchTarget, *, max_ratio: float = 3, min_per_hour: float = 100_000_000) -> Outcome | None:
    """No uplink of a leaf has sent more than `max_ratio` times the mean of its other uplinks. It warns.

    Reads: the packets that the job's queue has sent on each uplink that is up, against the baseline. Fewer than
    `min_per_hour` on the busiest say nothing.

    Why: a few large flows that hash to one uplink get half the bandwidth across spines, and the full one within a leaf.

    Next: raise NCCL_IB_QPS_PER_CONNECTION, have the hash take in the UDP source port, or turn on adaptive routing.
    """
    uplinks = [port for port in target.ports if _is_live_uplink(target, port)]
    if len(uplinks) < 2:
        return None
    grown = _grown(target, "packets_sent")
    sent = {port: each for port in uplinks if (each := grown.get(port, {}).get("packets sent")) and not each.reset}
    if len(sent) < len(uplinks):
        return skipped("there are no counts of packets to compare")
    busiest = max(sent, key=lambda port: sent[port].events)
    most, total = sent[busiest].events, sum(each.events for each in sent.values())
    if not most or sent[busiest].per_hour < min_per_hour:
        return skipped("its uplinks have sent too little since the baseline")
    if most <= max_ratio * (total - most) / (len(sent) - 1):
        return passed("even")
    fix = "raise NCCL_IB_QPS_PER_CONNECTION, have the hash take in the UDP source port, or turn on adaptive routing"
    return warned(f"about {1 / len(sent):.0%} on each uplink", f"{most / total:.0%} on {busiest}", fix)


def _is_live_uplink(target: SwitchTarget, port: str) -> bool:
    cable = target.fabric.cable_at.get(target.end(port)) if target.switch.role == "leaf" else None
    far = target.site.switches.get(cable.other(target.end(port)).device) if cable else None
    link = _link_at(target.facts, target.end(port)) if far and far.role != "leaf" else None
    return bool(link and link.up)
