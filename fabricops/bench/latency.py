"""Latency between neighbours on a quiet fabric. A NIC that is slow with both is tried again with a sound one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from fabricops.bench.judging.pair_checks import traffic_latency
from fabricops.bench.layout import Flow, Layout
from fabricops.bench.observations import Latency
from fabricops.bench.results import Results
from fabricops.bench.rounds import ring_round
from fabricops.bench.session import LATENCY, PATIENT, Endpoint, Session, Transfer
from fabricops.model.site import Fabric

_RETESTS = 2
_SECONDS = 4


def measure_latency(
    session: Session, fabric: Fabric, ends: Sequence[Endpoint], layout: Layout, alive: Sequence[bool], results: Results
) -> None:
    """`alive` says which NICs have carried traffic. Paths within a leaf and across leaves are compared apart."""
    times: dict[int, list[tuple[float, bool, int]]] = defaultdict(list)
    errors: dict[int, str] = {}

    def run(flows: Sequence[Flow]) -> None:
        if flows:
            session.progress.say(f"{fabric.name}, latency: {len(flows):,} at once")
        argv = [LATENCY, "-D", str(_SECONDS), *PATIENT]
        transfers = [Transfer(ends[a], ends[b], argv) for a, b in flows]
        for (a, b), result in zip(flows, session.run(transfers, _SECONDS), strict=True):
            for nic, partner in ((a, b), (b, a)):
                errors[nic] = result.error or "no message was answered"
                if result.value:
                    times[nic].append((result.value, layout.ports[a].leaf == layout.ports[b].leaf, partner))

    run([(a, b) for a, b in ring_round(layout).flows if alive[a] and alive[b]])
    most, usual = session.settings(traffic_latency)["max_times"], {}
    for near in (True, False):
        if values := sorted(time for own in times.values() for time, within, _ in own if within is near):
            # In a small cluster most flows may touch the one slow NIC.
            usual[near] = median(time for time in values if time <= max(most, 1) * values[len(values) // 10])

    def best(nic: int) -> tuple[float, float]:
        return min(((time, usual.get(near, time)) for time, near, _ in times[nic]), key=lambda each: each[0] / each[1])

    def sound(nic: int) -> bool:
        return bool(times[nic]) and best(nic)[0] <= most * best(nic)[1]

    for _ in range(_RETESTS):
        run(_retests(layout, [nic for nic in range(len(ends)) if alive[nic]], set(filter(sound, list(times))), times))
    for nic in errors:
        if ends[nic].end.device not in session.fleet.lost:
            partners = [str(ends[partner].end) for *_, partner in times[nic]]
            seen = Latency(*best(nic), partners) if times[nic] else Latency(0, 0, (), errors[nic])
            session.traffic.add_for_nic(fabric.name, ends[nic].end, seen)
            if times[nic]:
                results.add("latency", "us", ends[nic].rail, best(nic)[0], fabric.name)


def _retests(
    layout: Layout, nics: Sequence[int], sound: set[int], times: dict[int, list[tuple[float, bool, int]]]
) -> list[Flow]:
    """Each doubted NIC with a partner that is free: a sound one, on its own leaf, and the least tried."""
    flows, taken = list[Flow](), set[int]()
    for nic in (nic for nic in nics if nic not in sound):
        port, tried = layout.ports[nic], [partner for *_, partner in times[nic]]
        group = layout.groups[layout.group_of[nic]]
        pool = set(group if len(group) > 1 else layout.rails[port.rail]) - taken
        others = [each for each in pool & (sound or set(nics)) if layout.ports[each].end.device != port.end.device]
        if others:
            flows.append((nic, min(others, key=lambda partner: (tried.count(partner), partner))))
            taken.add(flows[-1][1])
    return flows
