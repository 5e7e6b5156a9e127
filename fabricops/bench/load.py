"""Loads that are judged by the counters: many senders to one receiver, and every NIC for hours."""

from __future__ import annotations

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from fabricops.bench.counters import Watch
from fabricops.bench.idle import NodesTaken
from fabricops.bench.judging.load_checks import traffic_congestion
from fabricops.bench.layout import Layout
from fabricops.bench.observations import Counted, Incast, Soak
from fabricops.bench.pairs import bandwidth_test
from fabricops.bench.results import Results
from fabricops.bench.rounds import soak_round
from fabricops.bench.session import Endpoint, Session, Transfer
from fabricops.model.finding import Subject
from fabricops.model.sections.cabling import End
from fabricops.model.site import Fabric

# Short, so that a job that starts meanwhile soon has its nodes to itself.
SOAK_ROUND_S = 30
_SHORTEST_ROUND_S = 4


def soak(session: Session, fabric: Fabric, endpoints: Sequence[Endpoint], layout: Layout, seconds: float) -> None:
    """Load every NIC for `seconds`. If it is stopped early, the counters so far are still reported."""
    watch, broken = Watch(session, fabric, endpoints), Counter[tuple[End, End]]()
    started, loaded, errors = time.monotonic(), set[End](), dict[End, str]()
    taken = None
    session.progress.start(f"Loading {fabric.name}", max(1, round(seconds / SOAK_ROUND_S)))
    try:
        for number in itertools.count():
            length = int(max(min(SOAK_ROUND_S, started + seconds - time.monotonic()), _SHORTEST_ROUND_S))
            argv = bandwidth_test(layout, length)
            transfers = [Transfer(endpoints[a], endpoints[b], argv) for a, b in soak_round(layout, number).flows]
            results = session.run(transfers, length)
            for (sender, receiver, _), result in zip(transfers, results, strict=True):
                if result.value is None:
                    errors[sender.end] = errors[receiver.end] = result.error
                elif result.value:
                    loaded.update((sender.end, receiver.end))
                else:
                    broken[sender.end, receiver.end] += 1
            session.progress.advance()
            if time.monotonic() >= started + seconds or not any(result.value for result in results):
                break
    except NodesTaken as error:
        taken = error
    finally:
        session.progress.finish()
    lasted, counted = time.monotonic() - started, watch.counted(carried=bool(loaded))
    session.traffic.add(Subject(fabric.name), session.nodes, Soak(lasted, counted, loaded, broken, errors))
    session.traffic.add(Subject(fabric.name), session.nodes, counted)
    if taken:
        raise taken


def incast(
    session: Session, fabric: Fabric, endpoints: Sequence[Endpoint], target: str | None, most: int, results: Results
) -> None:
    """On every rail at once, up to `most` NICs send to that of `target`, or else of the first node."""
    rails = defaultdict(list)
    for each in endpoints:
        rails[each.partition, each.rail].append(each)
    seconds = max(int(session.settings(traffic_congestion)["seconds"]), 1)
    argv, groups = bandwidth_test(None, seconds), []
    for rail in rails.values():
        if receiver := next((each for each in rail if target in (None, each.end.device)), None):
            others = [each for each in rail if each.end.device != receiver.end.device]
            # Spread over the rail, so that the pauses have to cross switches.
            spread = sorted({place * len(others) // most for place in range(most)}) if others else []
            groups.append((receiver, [Transfer(others[place], receiver, argv) for place in spread]))
    transfers = [transfer for _, own in groups if len(own) > 1 for transfer in own]
    counted, sent = Counted({}, {}, (), False), {}
    if transfers:
        used = {at.end: at for transfer in transfers for at in transfer[:2]}
        watch = Watch(session, fabric, list(used.values()))
        session.progress.say(f"{fabric.name}: {len(transfers):,} senders at once")
        sent = {t.sender.end: result for t, result in zip(transfers, session.run(transfers, seconds), strict=True)}
        counted = watch.counted(carried=any(result.value for result in sent.values()))
        session.traffic.add(Subject(fabric.name), {end.device for end in used}, counted)
    for receiver, own in groups:
        outcomes = {t.sender.end: sent[t.sender.end] for t in own if t.sender.end in sent}
        rates = {end: result.value for end, result in outcomes.items() if result.value is not None}
        errors = [result.error for result in outcomes.values() if result.value is None]
        rate = min(receiver.rate_gbps, sum(t.sender.rate_gbps for t in own))
        session.traffic.add_for_nic(fabric.name, receiver.end, Incast(receiver.end, rates, rate, counted, errors))
        for value in rates.values():
            results.add("bandwidth of each sender", "Gb/s", receiver.rail, value, fabric.name)
