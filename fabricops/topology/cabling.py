"""Planned cables against the cables that were seen, with instructions for a technician."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum
from functools import cached_property
from typing import Callable, NamedTuple

from fabricops.model.finding import Outcome, failed, passed, skipped, unknown, warned
from fabricops.model.hostlist import compress, natural_key
from fabricops.model.sections.cabling import Cable, End

_EXAMPLES = 5


class Sighting(NamedTuple):
    """The cables that were seen, in the plan's names where the devices could be told.

    `is_read` says whether a cable at that port would have been seen. `could_be(seen, planned)` says whether an end
    that could not be named might be the planned one. `unobservable` gives the reason why a planned cable can never
    be seen, as between two devices without LLDP. `naming` tells how to give a name to what has none.
    """

    cables: Sequence[Cable]
    is_read: Callable[[End], bool] = lambda end: True
    could_be: Callable[[End, End], bool] = lambda seen, planned: False
    unobservable: Callable[[Cable], str | None] = lambda cable: None
    naming: str = "record its GUID with `fabricops import --identities`, or give it a node description"


class Kind(Enum):
    RIGHT = "right"
    UNREAD = "unread"
    UNOBSERVABLE = "unobservable"
    UNNAMED = "unnamed"
    CROSSED = "crossed"
    SWAPPED = "swapped"
    MISPLACED = "misplaced"
    MISSING = "missing"


class Verdict(NamedTuple):
    """What became of one planned cable. Both cables of a swap carry the same instruction."""

    cable: Cable
    kind: Kind
    observed: str = ""
    instruction: str = ""

    def outcome(self) -> Outcome:
        expected = f"cabled to {self.cable.b}"
        if self.kind is Kind.RIGHT:
            return passed(expected, expected=expected)
        if self.kind is Kind.UNOBSERVABLE:
            return skipped(self.observed, expected=expected)
        if self.kind in (Kind.UNREAD, Kind.UNNAMED):
            return unknown(self.observed, expected=expected, fix=self.instruction or None)
        return (warned if self.kind is Kind.CROSSED else failed)(expected, self.observed, self.instruction)


class Unplanned(NamedTuple):
    """Live cables that a plan lacks, by whether it has any of their kind: to hosts, or between switches."""

    of_planned_kinds: list[Cable]
    of_other_kind: list[Cable]
    other_kind: str


def peers(cables: Iterable[Cable]) -> dict[End, End]:
    return {near: far for cable in cables for near, far in ((cable.a, cable.b), (cable.b, cable.a))}


class CablingComparison:
    """`is_switch` tells a switch's port from a NIC, for planned and seen ends alike."""

    def __init__(self, planned: Iterable[Cable], sighting: Sighting, is_switch: Callable[[End], bool]) -> None:
        self.sighting = sighting
        self.is_switch = is_switch
        self._plan = planned
        self.seen: Mapping[End, End] = peers(sighting.cables)

    @cached_property
    def planned(self) -> Mapping[End, End]:
        return peers(self._plan)

    def judge(self, cable: Cable) -> Verdict:
        a, b = cable.a, cable.b
        from_a, from_b = self.seen.get(a), self.seen.get(b)
        if from_a == b:
            return Verdict(cable, Kind.RIGHT)
        for near, far, other in ((a, from_a, b), (b, from_b, a)):
            if far and other not in self.seen and self.sighting.could_be(far, other):
                fix = self.sighting.naming
                return Verdict(cable, Kind.UNNAMED, f"{near} is cabled to {far}, which may or may not be {other}", fix)
        if from_a and from_b and self.planned.get(from_a) == from_b:
            return self._swapped(cable, from_a, from_b)
        if from_a and self._is_parallel(cable, from_a):
            return Verdict(cable, Kind.CROSSED, f"cabled to {from_a}", f"when convenient: {self._move(a, b)}")
        if from_a and not self._is_anchored(from_a, a):
            return Verdict(cable, Kind.MISPLACED, f"cabled to {from_a}", self._move(a, b))
        if from_b and not self._is_anchored(from_b, b):
            return Verdict(cable, Kind.MISPLACED, f"{b} is cabled to {from_b}", self._move(b, a))
        return self._missing(cable)

    def unplanned(self, reserved: Collection[End] = ()) -> Unplanned:
        """Seen cables that touch no planned or reserved port. Links between the chips of one director are no cables."""
        kinds = {self._kind(a, b) for a, b in self.planned.items()}
        usual, other = [], []
        for cable in self.sighting.cables:
            if is_internal(cable) or any(end in self.planned or end in reserved for end in (cable.a, cable.b)):
                continue
            if self._kind(cable.a, cable.b) in kinds:
                usual.append(cable)
            else:
                other.append(cable)
        return Unplanned(usual, other, self._kind(other[0].a, other[0].b) if other else "")

    def _kind(self, a: End, b: End) -> str:
        return "between switches" if self.is_switch(a) and self.is_switch(b) else "to hosts"

    def _is_anchored(self, holder: End, here: End) -> bool:
        """Whether the cable between the two ports is `holder`'s own, so that its end at `here` is the one astray.

        A cable belongs to its NIC if it has one. Between two planned switch ports, the order of their names decides,
        so that one wrong plug gives one move.
        """
        if holder not in self.planned:
            return False
        return (self.is_switch(holder), _order(holder)) < (self.is_switch(here), _order(here))

    def _is_parallel(self, cable: Cable, far: End) -> bool:
        """Whether `far` is the port of another planned cable between the same two switches."""
        twin = self.planned.get(far)
        between_switches = self.is_switch(cable.a) and self.is_switch(cable.b)
        return between_switches and twin is not None and (twin.device, far.device) == (cable.a.device, cable.b.device)

    def _swapped(self, cable: Cable, from_a: End, from_b: End) -> Verdict:
        # Either pair of ends mends it. Both cables must choose the same pair: at switches, on one device if possible.
        here, there = sorted(
            (sorted(pair, key=_order) for pair in ((cable.b, from_a), (cable.a, from_b))),
            key=lambda pair: (not all(map(self.is_switch, pair)), pair[0].device != pair[1].device, _order(pair[0])),
        )
        instruction = f"swap the cables in {here[0]} and {here[1]}"
        if there[0].device == there[1].device and here[0].device != here[1].device:
            instruction += f" (or their other ends, in {there[0]} and {there[1]})"
        if self._is_parallel(cable, from_a):
            return Verdict(cable, Kind.CROSSED, f"cabled to {from_a}", f"when convenient: {instruction}")
        return Verdict(cable, Kind.SWAPPED, f"cabled to {from_a}", instruction)

    def _move(self, fixed: End, wanted: End) -> str:
        return f"the cable from {fixed} is in {self.seen[fixed]}, belongs in {wanted}{self._in_the_way(wanted)}"

    def _in_the_way(self, *ends: End) -> str:
        return "".join(f"; first take the cable from {self.seen[end]} out of {end}" for end in ends if end in self.seen)

    def _missing(self, cable: Cable) -> Verdict:
        a, b = cable.a, cable.b
        taken = [f"{end} is cabled to {self.seen[end]}" for end in (a, b) if end in self.seen]
        if taken:
            return Verdict(cable, Kind.MISSING, ", and ".join(taken), f"connect {a} to {b}{self._in_the_way(a, b)}")
        if reason := self.sighting.unobservable(cable):
            return Verdict(cable, Kind.UNOBSERVABLE, reason)
        if self.sighting.is_read(a) or self.sighting.is_read(b):
            return Verdict(cable, Kind.MISSING, "no link", f"connect {a} to {b}, or reseat or replace that cable")
        return Verdict(cable, Kind.UNREAD, f"neither {a} nor {b} could be read")


def is_internal(cable: Cable) -> bool:
    """Whether a link joins two chips of one chassis."""
    return cable.a.device != cable.b.device and cable.a.chassis == cable.b.chassis


def unplanned_outcome(unplanned: Unplanned) -> Outcome:
    """One verdict for all the cables that a plan lacks.

    A whole kind is told apart: a sheet may leave it out on purpose, and it would bury the few cables that matter.
    """
    cables, others, kind = unplanned
    unchecked = f"the plan has no cable {kind}: {len(others):,} not checked"
    if not cables and not others:
        return passed("no cable beyond the plan")
    if not cables:
        return warned("only planned cables", unchecked, "add them to the plan, unless another plan has them")
    ordered = sorted(cables, key=lambda cable: (_order(cable.b), _order(cable.a)))
    listed = ", ".join(f"{cable.a} to {cable.b}" for cable in ordered[:_EXAMPLES])
    rest = ordered[_EXAMPLES:]
    more = f", and {len(rest):,} more at {compress(cable.b.chassis for cable in rest)}" if rest else ""
    observed = (
        "1 live cable that the plan lacks" if len(cables) == 1 else f"{len(cables)} live cables that the plan lacks"
    )
    evidence = listed + more + (f"; {unchecked}" if others else "")
    return warned("only planned cables", observed, "add them to the plan, or unplug them", evidence=evidence)


def _order(end: End) -> tuple[list[str], list[str]]:
    return natural_key(end.device), natural_key(end.port)
