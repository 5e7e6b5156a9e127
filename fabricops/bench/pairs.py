"""`bench pairs`: the rounds of the search, run with perftest, and what they show of each part."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from fabricops.bench.judging.pair_checks import traffic_bandwidth, traffic_latency
from fabricops.bench.latency import measure_latency
from fabricops.bench.layout import Floats, Flow, Layout, Round
from fabricops.bench.ledger import Ledger, Slow
from fabricops.bench.observations import Cleared, Culprit, LineRate, Mtu, Untested, gbps
from fabricops.bench.results import Results
from fabricops.bench.rounds import search
from fabricops.bench.session import BANDWIDTH, PATIENT, Endpoint, Result, Session, Transfer
from fabricops.model.finding import Status, Subject
from fabricops.model.sections.cabling import Cable
from fabricops.model.site import Fabric
from fabricops.topology.reach import Reach

MTUS = (256, 512, 1024, 2048, 4096)
# What the kernel takes from an interface's MTU for the headers of RoCE.
_ROCE_HEADER_BYTES = 96
# ECMP gives each queue pair a path of its own; elsewhere two fill any NIC.
_QUEUE_PAIRS, _HASHED_QUEUE_PAIRS = 2, 16
_FLOWS_SHOWN = 3


def bandwidth_test(layout: Layout | None, seconds: int) -> list[str]:
    """perftest leaves out the first and the last quarter of its time, so flows that start apart still overlap."""
    queue_pairs = _HASHED_QUEUE_PAIRS if layout and layout.hides_paths else _QUEUE_PAIRS
    return [BANDWIDTH, "-D", str(seconds), "-q", str(queue_pairs), "--report_gbits", *PATIENT]


class _Accused(NamedTuple):
    kind: str
    parts: Sequence[int]
    flows: Sequence[Slow]
    confirmed: bool = True
    name: str | None = None


class Pairs:
    def __init__(self, session: Session, fabric: Fabric, endpoints: Sequence[Endpoint], layout: Layout) -> None:
        self.session, self.fabric, self.endpoints, self.layout = session, fabric, endpoints, layout
        settings = session.settings(traffic_bandwidth)
        self.seconds = max(int(settings["seconds"]), 1)
        self.ledger = Ledger(layout, settings["min_percent"] / 100)
        self.last: dict[Flow, Result] = {}
        self.mtus: dict[int, int] = {}
        self.reach = Reach(session.traffic, fabric.name)

    def run(self, results: Results, *, all_pairs: bool) -> None:
        for _ in search(self.ledger, self._measure, all_pairs=all_pairs):
            pass
        accused = list(self._accused())
        self._report_culprits(accused)
        self._report_others({part for each in accused for part in each.parts})
        self._keep(results)
        if self.session.enabled(traffic_latency):
            carried = self.ledger.best_gbps[0 : 2 * len(self.endpoints)].reshape(-1, 2).min(axis=1) > 0
            measure_latency(self.session, self.fabric, self.endpoints, self.layout, carried.tolist(), results)

    def _measure(self, round: Round) -> Floats:
        self.session.progress.say(
            f"{self.fabric.name}, round {len(self.ledger.rounds) + 1}: {len(round.flows):,} at once"
        )
        argv = bandwidth_test(self.layout, self.seconds)
        transfers = [Transfer(self.endpoints[a], self.endpoints[b], argv) for a, b in round.flows]
        results = self.session.run(transfers, self.seconds)
        for flow, result in zip(round.flows, results, strict=True):
            self.last[flow] = result
            self.mtus |= {nic: max(result.mtu, self.mtus.get(nic, 0)) for nic in flow if result.mtu}
        return np.array([np.nan if each.value is None else each.value for each in results])

    def _accused(self) -> Iterator[_Accused]:
        ledger, ports, verdict = self.ledger, self.layout.ports, self.ledger.verdict()
        if ledger.slow and not ledger.best_gbps.any():
            tried = sorted({nic for slow in ledger.slow for nic in slow.flow})
            yield _Accused(
                "fabric", tried, ledger.slow, len({slow.round for slow in ledger.slow}) > 1, self.fabric.name
            )
            return
        for part, flows in verdict.blamed.items():
            yield _Accused(self._kind(part), [part], flows)
        for leaf, flows in verdict.leaves.items():
            yield _Accused("leaf", [nic for nic, port in enumerate(ports) if port.leaf == leaf], flows, name=leaf)
        for flow, flows in verdict.pairs.items():
            yield _Accused("pair", flow, flows)
        for confirmed, sets in ((True, verdict.sets), (False, verdict.unconfirmed)):
            for parts, flows in sets.items():
                yield _Accused("set" if len(parts) > 1 else self._kind(min(parts)), sorted(parts), flows, confirmed)

    def _report_culprits(self, accused: Sequence[_Accused]) -> None:
        typical = [_typical(each.flows) for each in accused]
        dead = [slow.flow for slow in typical if not slow.gbps]
        largest = self._largest_mtus(list(dict.fromkeys(dead)))
        for each, slow in zip(accused, typical, strict=True):
            subjects, affects = zip(*map(self._place, each.parts), strict=True)
            names = [each.name] if each.name else [self._name(part) for part in each.parts]
            latest = [flow for flow in each.flows if flow != slow][1 - _FLOWS_SHOWN :]
            shown = [self._describe(flow) for flow in sorted([slow, *latest])]
            mtus = (self.last[slow.flow].mtu, largest.get(slow.flow))
            culprit = Culprit(each.kind, names, slow.gbps, slow.expected_gbps, shown, each.confirmed, *mtus)
            subject = (
                Subject(self.fabric.name, each.name if each.kind == "leaf" else None) if each.name else subjects[0]
            )
            self.session.traffic.add(subject, set().union(*affects), culprit)

    def _largest_mtus(self, flows: Sequence[Flow]) -> dict[Flow, int]:
        """For flows that carried nothing, the largest MTU with which they do, if that is not the one that they had."""
        trials = [(flow, mtu) for flow in flows for mtu in MTUS if mtu <= (self.last[flow].mtu or 0)]
        argv = [BANDWIDTH, "-n", "5", "-s", str(MTUS[-1]), "--report_gbits", "-u", "17", "-m"]
        transfers = [Transfer(self.endpoints[a], self.endpoints[b], [*argv, str(mtu)]) for (a, b), mtu in trials]
        results = dict(zip(trials, self.session.run(transfers, self.seconds), strict=True))
        largest = {flow: mtu for (flow, mtu), result in results.items() if result.value}
        return {flow: mtu for flow, mtu in largest.items() if results.get((flow, 2 * mtu), Result(None)).value == 0}

    def _report_others(self, accused: Collection[int]) -> None:
        traffic, ledger, fabric = self.session.traffic, self.ledger, self.fabric
        best, proven, nics = ledger.best_gbps.tolist(), ledger.proven, len(self.endpoints)
        slow = {(each.round, each.flow) for each in ledger.slow}
        sound = {
            channel
            for number, (round, rates) in enumerate(ledger.rounds, start=1)
            for (a, b), rate in zip(round.flows, rates.tolist(), strict=True)
            if rate > 0 and (number, (a, b)) not in slow
            for channel in (2 * a, 2 * b + 1)
        }
        tried: dict[int, list[Result]] = defaultdict(list)
        for flow, result in self.last.items():
            for nic in flow:
                tried[nic].append(result)
        expected_mtu = self._expected_mtu()
        for nic, at in enumerate(self.endpoints):
            if nic in self.mtus:
                traffic.add_for_nic(fabric.name, at.end, Mtu(self.mtus[nic], at.mtu, expected_mtu))
            if nic not in accused and at.end.device not in self.session.fleet.lost:
                cleared = {2 * nic, 2 * nic + 1} <= sound
                seen = Cleared(min(best[2 * nic : 2 * nic + 2])) if cleared else self._untested(at, tried[nic])
                traffic.add_for_nic(fabric.name, at.end, seen)
        if any(best):
            rate = float(np.median([at.rate_gbps for at in self.endpoints]))
            traffic.add(
                Subject(fabric.name), {at.end.device for at in self.endpoints}, LineRate(ledger.efficiency, rate)
            )
        trunks = [part for part in range(nics, nics + len(self.layout.trunks)) if part not in accused]
        loaded = [part for part in trunks if proven[2 * part] and proven[2 * part + 1]]
        for part in loaded:
            traffic.add(self._place(part)[0], (), Cleared(min(best[2 * part : 2 * part + 2])))
        if len(loaded) < len(trunks):
            what = "leaves' uplinks" if self.layout.hides_paths else "cables between switches"
            why = f"flows between these nodes could not fill {len(trunks) - len(loaded):,} of {len(trunks):,} {what}"
            traffic.add(Subject(fabric.name), (), Untested(why, Status.SKIPPED, "uplinks"))

    def _untested(self, at: Endpoint, results: Sequence[Result]) -> Untested:
        if errors := [result.error for result in results if result.value is None]:
            return Untested(errors[0])
        if results:
            return Untested("it had no sound partner")
        alone = len(self.session.scope.nodes) == 1 or at.nic.rail is None
        return Untested("no other node has a NIC that it reaches", Status.SKIPPED if alone else Status.UNKNOWN)

    def _expected_mtu(self) -> int:
        if self.fabric.kind == "roce" and self.fabric.mtu:
            return max((mtu for mtu in MTUS if mtu + _ROCE_HEADER_BYTES <= self.fabric.mtu), default=MTUS[0])
        return max([*self.mtus.values(), *(at.mtu or 0 for at in self.endpoints)])

    def _kind(self, part: int) -> str:
        return "nic" if part < len(self.endpoints) else "uplinks" if self.layout.hides_paths else "cable"

    def _cables(self, part: int) -> list[Cable]:
        """A trunk's cables, each with its lower end first."""
        cables, tier = self.layout.trunks[part - len(self.endpoints)].cables, self.reach.tier
        return [
            c if self.layout.hides_paths or tier(c.a.chassis) <= tier(c.b.chassis) else Cable(c.b, c.a) for c in cables
        ]

    def _name(self, part: int) -> str:
        if self._kind(part) == "nic":
            return str(self.endpoints[part].end)
        first, *others = self._cables(part)
        if others:
            return f"the uplinks of {first.a.device} ({', '.join(cable.a.port for cable in (first, *others))})"
        return f"{first.a} to {first.b}"

    def _place(self, part: int) -> tuple[Subject, Collection[str]]:
        """A part as a finding's subject, and the nodes that it serves."""
        if self._kind(part) == "nic":
            end = self.endpoints[part].end
            return Subject(self.fabric.name, *end), (end.device,)
        first, *others = self._cables(part)
        served = self.reach.affected_by(first) or {p.end.device for p in self.layout.ports if p.leaf in _ends(first)}
        return Subject(self.fabric.name, first.a.device, None if others else first.a.port), served

    def _describe(self, slow: Slow) -> str:
        sender, receiver = (self.endpoints[nic].end for nic in slow.flow)
        said = "" if slow.gbps else self.last[slow.flow].error
        return f"{sender} to {receiver} {gbps(slow.gbps)} in round {slow.round}{said and f' ({said})'}"

    def _keep(self, results: Results) -> None:
        ends, best = [str(at.end) for at in self.endpoints], self.ledger.best_gbps.tolist()
        measured = {nic for flow, result in self.last.items() if result.value is not None for nic in flow}
        for nic in sorted(measured):
            results.add(
                "bandwidth", "Gb/s", self.endpoints[nic].rail, min(best[2 * nic : 2 * nic + 2]), self.fabric.name
            )
        for number, (round, rates) in enumerate(self.ledger.rounds, start=1):
            for (a, b), rate in zip(round.flows, rates.tolist(), strict=True):
                flow: dict[str, Any] = {"round": number, "from": ends[a], "to": ends[b]}
                results.flows.append(flow | {"gbps": None if np.isnan(rate) else rate})


def _typical(flows: Sequence[Slow]) -> Slow:
    """The median flow, not the worst: one that stalls once does not make a slow part a dead one."""
    shares = [slow.gbps / slow.expected_gbps for slow in flows]
    return flows[shares.index(median_low(shares))]


def _ends(cable: Cable) -> tuple[str, str]:
    return cable.a.device, cable.b.device
