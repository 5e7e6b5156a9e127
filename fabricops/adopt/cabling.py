"""A fabric's cabling as it was meant: rules, a sheet for the rest, and where the cables that were seen depart."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

from fabricops.adopt import repeats, rules
from fabricops.adopt.patterns import Board, Grade
from fabricops.adopt.survey import Outlier, SeenFabric, commonest
from fabricops.model.hostlist import compress, natural_key
from fabricops.model.sections.cabling import Cable, End
from fabricops.topology.cabling import CablingComparison, Kind, Sighting, Verdict, is_internal
from fabricops.topology.graph import components, tiers
from fabricops.topology.network import Network

_ROLES = {1: "leaf", 2: "spine"}
_FEW = 2


class Cabling:
    """`planned` is every cable that intent will have: those of `patterns`, of `overrides` and of `sheet`."""

    def __init__(
        self, fabric: SeenFabric, unnamed: Collection[str], names: Collection[str], idle: Collection[str] = ()
    ) -> None:
        self.fabric = fabric
        self.idle = frozenset(idle)
        self._unnamed = unnamed
        self._seen = [cable for cable in fabric.seen or () if not is_internal(cable)]
        self._as_given = CablingComparison(fabric.sheet, Sighting(self._seen), self._is_switch)
        fixed = self._as_given.planned
        self._beyond = self._as_given.unplanned().of_planned_kinds
        beyond = set(self._beyond)
        free = [cable for cable in self._seen if cable.a not in fixed and cable.b not in fixed and cable not in beyond]
        rates = {end: cable.rate_gbps for cable in self._meant(self._seen) for end in (cable.a, cable.b)}
        known = [cable._replace(rate_gbps=cable.rate_gbps or rates.get(cable.a)) for cable in (*fabric.sheet, *free)]
        known = [cable if cable.a in fixed else cable._replace(rate_gbps=rates[cable.a]) for cable in known]
        cables = [self._numbered(self._upward(cable)) for cable in known]
        if fabric.rule:  # patterns then only tell which NICs are rails, whatever their cables' lengths
            cables = [cable._replace(length_m=None) for cable in cables]
        board = Board(cables, {self._number(end) for end in fixed}, unnamed)
        self.patterns = rules.infer(board, fabric.chips)
        if repeated := rules.repeated_departures(board, self.patterns):
            board = Board(cables, {*board.fixed, *repeated}, unnamed)
            self.patterns = rules.infer(board, fabric.chips)
        self.gaps = [] if fabric.seen is None else rules.fill_gaps(board, self.patterns, names)
        self.absent = {gap.name: gap.before for gap in self.gaps if gap.name}
        self.sheet = [self._named(cable) for cable in rules.unexplained(board, cables)]
        ruled = [cable for pattern in self.patterns for cable in pattern.cables]
        self.overrides = [self._named(cable) for cable in rules.overriding(board, cables, ruled, fabric.chips)]
        taken = {cable.b for cable in self.overrides}
        self.ruled = [cable for cable in map(self._named, ruled) if cable.a not in taken and cable.b not in taken]
        if fabric.rule:
            self.gaps, self.absent, self.overrides = [], {}, []
            self.ruled = [self._upward(cable) for cable in known if cable.a in fixed]
            self.sheet = [self._upward(cable) for cable in known if cable.a not in fixed]
        self.planned = [*self.ruled, *self.overrides, *self.sheet]

    @cached_property
    def grade(self) -> Grade:
        """The fabric's rate and length: the commonest, provided that every cable has one."""
        fields = ([cable.rate_gbps for cable in self.planned], [cable.length_m for cable in self.planned])
        rate, length = (commonest(values) if values and all(values) else None for values in fields)
        return rate or self.fabric.rate_gbps, length

    @cached_property
    def explained(self) -> int:
        """How many of the cables that were seen, or else given, come from rules."""
        ruled = {frozenset(cable[:2]) for cable in self.ruled}
        return sum(frozenset(cable[:2]) in ruled for cable in self.found)

    @cached_property
    def entries(self) -> list[dict[str, Any]]:
        """The rules and overrides, as intent writes them."""
        if self.fabric.rule:
            return [self.fabric.rule]
        entries = repeats.written(self.patterns, self.grade)
        for cable in self.overrides:
            grades = zip(("rate_gbps", "cable_length_m"), cable[2:], self.grade, strict=True)
            own = {key: value for key, value, usual in grades if value and value != usual}
            entries.append({"cable": {"a": str(cable.a), "b": str(cable.b), "override": True, **own}})
        return entries

    @property
    def found(self) -> list[Cable]:
        return self.fabric.sheet if self.fabric.seen is None else self._seen

    @cached_property
    def _tier(self) -> dict[str, int]:
        """The tier of each chassis. Without a host cable, the more numerous side of the graph is taken for leaves."""
        cables = {frozenset(cable[:2]): cable for cable in (*self.fabric.sheet, *self._seen)}
        network = Network(self.fabric.name, self.fabric.chips, list(cables.values()))
        tier = dict(network.tier)
        for part in components(network.capacity):
            if part.isdisjoint(tier):
                steps = tiers(network.capacity, [min(part, key=natural_key)])
                sides = [[name for name in steps if steps[name] % 2 == side] for side in (1, 0)]
                tier |= tiers(network.capacity, sides[len(sides[1]) > len(sides[0])])
        highest_first = sorted(tier, key=lambda name: -tier[name])  # a director has the tier of its line chips
        return {name.partition("/")[0]: tier[name] for name in highest_first}

    def role(self, switch: str) -> str:
        return _ROLES.get(self._tier.get(self.absent.get(switch, switch), 1), "core")

    def _is_switch(self, end: End) -> bool:
        return end.chassis in self.fabric.switches

    def _upward(self, cable: Cable) -> Cable:
        a, b = sorted(cable[:2], key=lambda end: (self._tier.get(end.chassis, 0), natural_key(end.device)))
        return cable._replace(a=a, b=b)

    def _meant(self, cables: Collection[Cable]) -> Iterator[Cable]:
        """Cables at the rates that they should have: a few slow ones among many like them are faults."""

        def peers(cable: Cable) -> tuple[str, bool]:
            lower, upper = self._upward(cable)[:2]
            return (lower.device, True) if self._is_switch(lower) else (upper.device, False)

        rates: dict[tuple[str, bool], Counter[float]] = defaultdict(Counter)
        by_host: dict[str, list[float]] = defaultdict(list)
        full = [cable._replace(rate_gbps=self.fabric.narrow.get(cable.a, cable.rate_gbps)) for cable in cables]
        for cable in full:
            rates[peers(cable)][cable.rate_gbps or 0] += 1
            by_host[cable.a.device].append(cable.rate_gbps or 0)
        for cable in full:
            around, rate = rates[peers(cable)], cable.rate_gbps or 0
            usual = max(around, key=lambda each: (around[each], each))
            own = by_host[cable.a.device]
            older_host = not self._is_switch(cable.a) and len(own) > 1 and max(own) == rate
            is_slow = rate < usual and around[rate] <= _FEW and around[usual] >= 3 * around[rate] and not older_host
            yield cable._replace(rate_gbps=usual) if is_slow or (usual and not rate) else cable

    @cached_property
    def _numbers(self) -> dict[str, Mapping[str, int]]:
        alike = {each.port_names for each in self.fabric.switches.values()} if self.fabric.kind == "roce" else set()
        tables = {names: {name: number for number, name in enumerate(names, 1)} for names in alike}
        return {name: tables[each.port_names] for name, each in self.fabric.switches.items() if tables}

    def _number(self, end: End) -> End:
        return End(end.device, str(self._numbers[end.device][end.port])) if end.device in self._numbers else end

    def _numbered(self, cable: Cable) -> Cable:
        return cable._replace(a=self._number(cable.a), b=self._number(cable.b))

    def _name(self, end: End) -> End:
        like = self.absent.get(end.device, end.device)
        names = self.fabric.switches[like].port_names if like in self._numbers else ()
        return End(end.device, names[int(end.port) - 1]) if names and int(end.port) <= len(names) else end

    def _named(self, cable: Cable) -> Cable:
        return cable._replace(a=self._name(cable.a), b=self._name(cable.b))

    def outliers(self) -> Iterator[Outlier]:
        if self.fabric.seen is not None:
            for kind, subject, message in (*self._absences(), *self._departures()):
                yield Outlier(kind, subject, message, self.fabric.name)

    def _absences(self) -> Iterator[tuple[str, str, str]]:
        for name, before, after, ports in self.gaps:
            where = f"{len(ports)} ports of {compress(end.device for end in ports)} are free"
            if name:
                nodes = {cable.a.device for cable in self.ruled if cable.b.device == name} - self.fabric.chips
                lack = f"; {compress(nodes)} lack a rail" if nodes else ""
                guess = f"may be missing between {before} and {after}"
                yield "absent-switch", name, f"{guess}: {where}{lack}. Declared absent"
            else:
                yield "absent-switch", f"after {before}", f"{where}, as if for a switch between it and {after}"

    def _departures(self) -> Iterator[tuple[str, str, str]]:
        away = self.idle | self.absent.keys()
        present = [cable for cable in self.planned if away.isdisjoint((cable.a.device, cable.b.device))]
        sighting = Sighting(
            self._seen,
            could_be=lambda seen, planned: seen.device in self._unnamed and not self._is_switch(planned),
            unobservable=lambda cable: "no LLDP" if not self.fabric.unobservable.isdisjoint(cable[:2]) else None,
        )
        comparison = CablingComparison(present, sighting, self._is_switch)
        rates = {end: cable.rate_gbps for cable in self._seen for end in (cable.a, cable.b)}
        for cable in present:
            verdict = comparison.judge(cable)
            if verdict.kind is not Kind.RIGHT:
                yield from self._astray(verdict)
                continue
            if (rate := rates[cable.a]) and cable.rate_gbps and rate < cable.rate_gbps:
                yield "slow-link", str(cable.a), f"runs at {rate:g} Gb/s, not {cable.rate_gbps:g}, to {cable.b}"
            if cable.a.device == cable.b.device:
                yield "loopback", str(cable.a), f"is cabled to {cable.b}, on the same device"
            if cable.a.device in self._unnamed:
                yield "unnamed-port", str(cable.a), f"is cabled to {cable.b}, and its description names no single host"
        for cable in self._beyond:
            yield "unplanned-cable", str(cable.a), f"is cabled to {cable.b}, and the sheet lacks that cable"

    def _astray(self, verdict: Verdict) -> Iterator[tuple[str, str, str]]:
        cable = verdict.cable
        if verdict.kind is Kind.UNNAMED:
            yield "unnamed-port", str(cable.a), verdict.observed
        elif verdict.kind is Kind.MISSING:
            kind = "missing-uplink" if self._is_switch(cable.a) else "missing-cable"
            yield kind, str(cable.a), self._worded(verdict)
        elif verdict.kind is not Kind.UNOBSERVABLE:
            kind = "crossed-cable" if verdict.kind is Kind.CROSSED else "miscabled"
            yield kind, str(cable.a), self._worded(verdict)

    def _worded(self, verdict: Verdict) -> str:
        """A sheet gives orders. A rule is only our guess at the design."""
        missing = verdict.kind is Kind.MISSING
        if verdict.cable.a in self._as_given.planned:
            return f"{verdict.observed}: {verdict.instruction}" if missing else verdict.instruction
        guess = f"the cables around it suggest {verdict.cable.b}"
        return f"{verdict.observed}, but {guess}. If that is the design, {verdict.instruction}"
