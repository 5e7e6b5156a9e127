"""Bandwidth, latency and MTU between pairs of NICs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fabricops.bench.observations import BENCH, Cleared, Culprit, Latency, LineRate, Mtu, Seen, Untested, each, gbps
from fabricops.model.check import check
from fabricops.model.facts import Facts
from fabricops.model.finding import Explains, Outcome, failed, passed, skipped, unknown, warned

_FIXES = {
    "nic": "if `fabricops preflight` finds nothing on its node: cold-boot it, then replace the cable, then the NIC",
    "cable": "clean and reseat this cable; replace it if it stays slow",
    "uplinks": "paths are hidden here: compare these ports' counters, or disable them in turn and test again",
    "leaf": "look at this switch: every NIC on it is affected",
    "fabric": "look at what the NICs share: routes, VLANs, firewalls, the partition and the traffic class",
    "pair": "look at the path between the two: each does better with other partners",
    "set": "no flow between these nodes tells the suspects apart: test again with more nodes",
}


def _us(value: float) -> str:
    return f"{value:,.0f} us" if value >= 100 else f"{value:.3g} us"


def _parts(facts: Facts) -> Iterator[Seen[Any]]:
    for kind in (Culprit, Cleared, Untested):
        yield from each(kind)(facts)


def _evidence(culprit: Culprit) -> str:
    lead = {"set": "at least one of ", "pair": "the path between "}.get(culprit.kind, "")
    named = f"{lead}{' and '.join(culprit.parts) if culprit.kind == 'pair' else ', '.join(culprit.parts)}: "
    return f"{named if culprit.kind not in ('nic', 'leaf', 'fabric') else ''}{'; '.join(culprit.flows)}"


@check("traffic.bandwidth", over=_parts, purposes=[BENCH])
def traffic_bandwidth(part: Seen[Any], *, min_percent: float = 85, seconds: int = 4) -> Outcome | None:
    """Each NIC, and each cable between switches, carries at least `min_percent` of what its peers do.

    Reads: `ib_write_bw` for `seconds`, in rounds that are chosen from the topology and the results so far. The
    peers' figure is the median of the sound flows, relative to each flow's rated speed.

    Why: a collective runs at the pace of its slowest link, and a part can be slow with every setting in order. A part
    is blamed when it is the only suspect of a slow flow, and is so again in a later round; if only once, it warns.

    Next: the finding names the part, or else the smallest set of suspects.
    """
    seen = part.value
    if isinstance(seen, Cleared):
        return passed(gbps(seen.gbps))
    if isinstance(seen, Untested):
        return Outcome(seen.status, evidence=seen.why, item=seen.item)
    if seen.largest_mtu:
        return None
    expected, observed = f"at least {gbps(seen.expected_gbps * min_percent / 100)}", gbps(seen.gbps)
    fix = _FIXES[seen.kind] if seen.confirmed else "it was slow once, and could not be tried again: repeat the test"
    return (failed if seen.confirmed else warned)(expected, observed, fix, evidence=_evidence(seen), item=seen.item)


@check("traffic.frame-size", over=each(Culprit), purposes=[BENCH])
def traffic_frame_size(part: Seen[Culprit]) -> Outcome | None:
    """No path drops the large frames that its NICs agree on.

    Reads: a flow that carried nothing is tried again with each smaller MTU.

    Why: a switch port with a small MTU passes pings and connection set-up, and then hangs the first large message.

    Next: raise the MTU of the named port's switch port, or of the switches on the named path.
    """
    seen = part.value
    if not seen.largest_mtu:
        return None
    where = "its switch port" if seen.kind == "nic" else "the switch ports on this path"
    observed = f"large frames are dropped: only an MTU of {seen.largest_mtu} passes"
    fix = f"raise the MTU of {where}"
    return failed(f"an MTU of {seen.mtu} passes", observed, fix, evidence=_evidence(seen), item=seen.item)


@check("traffic.line-rate", over=each(LineRate), purposes=[BENCH])
def traffic_line_rate(fabric: Seen[LineRate], *, min_percent: float = 85) -> Outcome:
    """The median of the sound flows is at least `min_percent` of their line rate.

    Reads: the flows of `traffic.bandwidth`, against the rates in intent, or else the ports' own.

    Why: when every NIC is slow, none is slower than its peers.

    Next: look at what the nodes share: PCIe speed and width, the IOMMU, BIOS settings, and the MTU.
    """
    share, rate = fabric.value
    observed = f"{gbps(share * rate)}, {100 * share:.3g}% of {gbps(rate)}"
    if 100 * share >= min_percent:
        return passed(observed)
    fix = "look at what the nodes share: PCIe speed and width, the IOMMU, BIOS settings, and the MTU"
    return failed(f"at least {min_percent:g}% of the line rate", observed, fix)


@check("traffic.mtu", over=each(Mtu), purposes=[BENCH])
def traffic_mtu(nic: Seen[Mtu]) -> Outcome:
    """Each NIC really uses the RDMA MTU that intent allows; where intent gives none, the largest among its peers.

    Reads: the MTU that perftest's two ends agree on, and `ibv_devinfo` to tell which end holds it down.

    Why: two ends silently settle on the smaller MTU, and everything works, only more slowly.

    Next: set the interface's MTU; on InfiniBand, look at the MTU of its switch port and partition.
    """
    used, own, expected = nic.value
    if used >= expected:
        return passed(used)
    if own and own >= expected:
        return skipped(f"its own MTU is {own}, and every partner had a smaller one")
    fix = "set the interface's MTU; on InfiniBand, look at the MTU of its switch port and partition"
    return failed(expected, used, fix, explains=Explains(("traffic.bandwidth",), (str(nic.subject),)))


@check("traffic.latency", over=each(Latency), purposes=[BENCH])
def traffic_latency(nic: Seen[Latency], *, max_times: float = 2, max_us: float = 0) -> Outcome:
    """A NIC's latency is at most `max_times` its peers' median, and at most `max_us` if that is set.

    Reads: `ib_write_lat` between neighbours, with no other traffic. A slow NIC is tried twice more with a sound one.

    Why: small collectives wait for the slowest rank, and a wrong NUMA node or power state shows here first.

    Next: compare the node's BIOS power settings and PCIe path with those of its peers.
    """
    seen = nic.value
    if not seen.partners:
        return unknown(seen.error)
    limit, observed = min(max_times * seen.usual_us, max_us or float("inf")), _us(seen.microseconds)
    if seen.microseconds <= limit:
        return passed(observed)
    evidence = f"its peers take {_us(seen.usual_us)}; tried with {', '.join(seen.partners)}"
    fix = "compare the node's BIOS power settings and PCIe path with those of its peers"
    return (failed if len(seen.partners) > 1 else warned)(f"at most {_us(limit)}", observed, fix, evidence=evidence)
