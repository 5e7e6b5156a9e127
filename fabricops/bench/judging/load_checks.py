"""Congestion, long loads and partitions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fabricops.bench.observations import BENCH, Contact, Counted, Incast, Seen, Soak, each, gbps
from fabricops.model.check import check
from fabricops.model.finding import Outcome, Subject, failed, passed, skipped, unknown, warned
from fabricops.model.hostlist import compress
from fabricops.model.sections.cabling import End
from fabricops.model.site import Fabric
from fabricops.topology.reach import Reach

# Under the names that mlx5, Soft-RoCE, ibqueryerrors and our readers of Ethernet switches give them.
_DISCARDS = re.compile(r"discards|PortXmitDiscards|port_xmit_discards|rx_prio\d_discards|rx_discards_phy")
_RESENDS = re.compile(r"out_of_sequence|packet_seq_err|local_ack_timeout_err|out_of_seq_request|rcvd_seq_err")
_PAUSES = re.compile(r"pause_(sent|received)|[rt]x_(prio\d|global)_pause|port_xmit_wait|PortXmitWait")
_MARKS = re.compile(r"ecn_marked|np_ecn_marked_roce_packets")
_FLAPS = re.compile(r"link_down\w+|link_error_recovery|LinkDownedCounter|LinkErrorRecoveryCounter|watchdog_storms")
_ERRORS = re.compile(
    r"symbol_error|port_rcv_errors|local_link_integrity_errors|excessive_buffer_overrun_errors|rx_crc_errors_phy"
    r"|SymbolErrorCounter|PortRcvErrors|LocalLinkIntegrityErrors|ExcessiveBufferOverrunErrors|receive_errors"
)
_LEAST_OF_A_FAIR_SHARE = 0.25
_LOSS_FIX = "`fabricops trace` between a sender and the receiver shows the hop where the class is not lossless"


def _of(kind: re.Pattern[str], grown: Mapping[str, int]) -> dict[str, int]:
    return {name: growth for name, growth in grown.items() if kind.fullmatch(name)}


def _total(kind: re.Pattern[str], counted: Counted, ports: Iterable[End]) -> int:
    return sum(sum(_of(kind, counted.grown.get(end, {})).values()) for end in ports)


def _listed(grown: Mapping[str, int]) -> str:
    return ", ".join(f"{name} +{growth:,}" for name, growth in grown.items())


def _fabric(seen: Seen[Any]) -> Fabric:
    return seen.site.fabrics[seen.subject.fabric or ""]


def _at(seen: Seen[Any], end: End) -> dict[str, Any]:
    fabric = _fabric(seen)
    cable, reach = fabric.cable_at.get(end), seen.facts.memo(Reach, fabric.name)
    affects = {end.device} if end.device in seen.site.nodes else reach.affected_by(cable) if cable else ()
    return {"subject": Subject(fabric.name, *end), "affects": affects}


def _unread(load: Seen[Counted]) -> Iterator[Outcome]:
    for device, why in load.value.unread.items():
        where: dict[str, Any] = {"subject": Subject(load.subject.fabric, device), "affects": {device} & {*load.affects}}
        yield unknown(f"its counters could not be read: {why}", **where)


@check("traffic.lossless", over=each(Counted), purposes=[BENCH])
def traffic_lossless(load: Seen[Counted]) -> Iterator[Outcome]:
    """A lossless class loses nothing under load.

    Reads: before and after `bench incast` or a soak, the discards of NICs and of switch ports, and the NICs' counts
    of packets that came out of sequence or were sent again. Where no port owns up to a discard, the NIC with the
    most resends is named.

    Why: settings can be right at every hop, and a buffer still be too small for the cable's length.

    Next: `fabricops trace` shows each hop's settings; if they agree, look at the named port's headroom and buffers.
    """
    counted, fabric = load.value, _fabric(load)
    yield from _unread(load)
    if fabric.kind == "roce" and not (fabric.qos and fabric.qos.uses_pfc):
        lost = (_total(kind, counted, counted.grown) for kind in (_DISCARDS, _RESENDS))
        yield skipped("intent has no lossless class here; {:,} discards and {:,} resends".format(*lost))
        return
    dropping = {end: found for end, grown in counted.grown.items() if (found := _of(_DISCARDS, grown))}
    resending = {end: found for end, grown in counted.grown.items() if (found := _of(_RESENDS, grown))}
    evidence = f"resends on {compress(end.device for end in resending)}" if resending else None
    if resending and not dropping:
        worst = max(resending, key=lambda end: sum(resending[end].values()))
        dropping = {worst: resending[worst]}
    for end, grown in dropping.items():
        yield failed("no loss", _listed(grown), _LOSS_FIX, evidence=evidence, **_at(load, end))
    if dropping:
        return
    if not any(_DISCARDS.fullmatch(name) or _RESENDS.fullmatch(name) for name in counted.names):
        yield unknown("no port has a counter of discards or resends that fabricops knows")
    elif not counted.carried:
        yield unknown("no traffic flowed, so none could be lost")
    else:
        pauses, marks = (_total(kind, counted, counted.grown) for kind in (_PAUSES, _MARKS))
        yield passed(
            f"no loss at {len(counted.grown):,} ports, with {pauses:,} pauses or waits and {marks:,} ECN marks"
        )


@check("traffic.congestion", over=each(Incast), purposes=[BENCH])
def traffic_congestion(load: Seen[Incast], *, min_percent: float = 75, seconds: int = 12) -> Iterator[Outcome]:
    """Many senders fill one receiver to `min_percent` of its line rate, none starves, and ECN acts if it is intended.

    Reads: `ib_write_bw` from all senders at once for `seconds`, and the pause and ECN counters before and after. A
    sender starves below a quarter of its fair share, which only warns.

    Why: if switches never mark, pauses alone hold the senders back, and they stall unrelated flows too.

    Next: for missing marks, look at the ECN profile of the receiver's switch port, and at ECN on the NICs.
    """
    receiver, rates, rate_gbps, counted, errors = load.value
    if errors or len(rates) < 2:
        yield unknown(errors[0]) if errors else skipped("congestion takes two senders on its rail")
        return
    total, slowest = sum(rates.values()), min(rates, key=lambda end: rates[end])
    observed = f"{gbps(total)} from {len(rates)} senders"
    if not total or 100 * total < min_percent * rate_gbps:
        fix = "run `fabricops bench pairs`; if that passes, look at the ECN thresholds and the NICs' congestion control"
        yield failed(f"at least {gbps(rate_gbps * min_percent / 100)}" if total else "traffic", observed, fix)
    elif rates[slowest] < _LEAST_OF_A_FAIR_SHARE * total / len(rates):
        fix = "run `fabricops bench pairs` with that sender"
        yield warned(f"about {gbps(total / len(rates))} each", f"{gbps(rates[slowest])} from {slowest}", fix)
    else:
        yield passed(observed)
    fabric = _fabric(load)
    if total and fabric.qos and fabric.qos.uses_ecn:
        cable = fabric.cable_at.get(receiver)
        ports = [receiver, *([cable.other(receiver)] if cable else [])]
        marks, pauses = _total(_MARKS, counted, ports), _total(_PAUSES, counted, rates)
        fix = "look at the ECN profile of this NIC's switch port, and at ECN on the NICs"
        if marks:
            yield passed(f"{marks:,} ECN marks, {pauses:,} pauses", item="ecn")
        elif not any(map(_MARKS.fullmatch, counted.names)):
            yield skipped("no port here counts ECN marks", item="ecn")
        else:
            yield (failed if pauses else warned)("ECN marks", f"no marks, and {pauses:,} pauses", fix, item="ecn")


@check("traffic.soak", over=each(Soak), purposes=[BENCH])
def traffic_soak(load: Seen[Soak], *, max_per_hour: float = 120) -> Iterator[Outcome]:
    """Under a long load no link drops, no flow breaks, and no port counts more than `max_per_hour` errors.

    Reads: the counters of NICs and switch ports before and after `bench pairs --duration`. Errors within the limit
    warn. Less than an hour counts as one.

    Why: optics that are marginal fail when they are hot, hours into a job.

    Next: clean or replace the named cable, and load it again.
    """
    seconds, counted, loaded, broken, errors = load.value
    hours, fix = max(seconds / 3600, 1), "clean or replace this cable, and load it again"
    span = f"{seconds / 3600:.1f} h" if seconds > 5400 else f"{seconds:.0f} s"
    yield from (unknown(f"it missed part of the load: {why}", **_at(load, end)) for end, why in errors.items())
    for end, grown in counted.grown.items():
        flaps, bad = _of(_FLAPS, grown), _of(_ERRORS, grown)
        if flaps or bad:
            verdict = failed if flaps or max(bad.values()) > max_per_hour * hours else warned
            yield verdict("no errors", f"{_listed(flaps | bad)} in {span}", fix, **_at(load, end))
        elif end in loaded and end not in errors:
            yield passed(f"no errors in {span}", **_at(load, end))
    for (sender, receiver), rounds in broken.items():
        where = _at(load, sender) | {"affects": {sender.device, receiver.device}, "item": str(receiver)}
        observed = f"nothing reached {receiver} in {rounds} round{'s' * (rounds > 1)}"
        yield failed("an unbroken flow", observed, "see which of the two `traffic.bandwidth` blames", **where)


@check("traffic.isolation", over=each(Contact), purposes=[BENCH], vital=True)
def traffic_isolation(nic: Seen[Contact]) -> Outcome:
    """Members of an InfiniBand partition can talk, and outsiders cannot; nor can two limited members.

    Reads: a few RDMA writes with the partition's P_Key. Every member tries to reach a full member. So does every
    outsider that holds the key, and a sample of the others with a key of their own.

    Why: tables can be read wrongly, and only a packet shows what the fabric enforces.

    Next: `fabricops drift` shows the wrong P_Key tables, and `fabricops apply --prune` mends them.
    """
    partition, peer, allowed, reached, why = nic.value
    item = partition if allowed else f"{partition} barred"
    if reached is None:
        return unknown(why, item=item)
    words = {True: f"reaches {peer or 'its members'}", False: f"cannot reach {peer or 'its members'}"}
    if reached == allowed:
        return passed(words[reached], item=item)
    fix = "`fabricops drift` shows the wrong P_Key tables"
    return failed(words[allowed], words[reached], fix, evidence=why or None, item=item)
