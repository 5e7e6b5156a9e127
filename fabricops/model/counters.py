"""Counters are cumulative, so they are judged by their growth since a baseline and never by their value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from fabricops.model.evidence import Evidence, Inapplicable
from fabricops.model.facts import Facts
from fabricops.model.finding import Outcome, failed, passed, skipped, warned

HOUR_S = 3600
# An average over a longer time would hide a burst: what took a month to count may all be from the last minute.
_LONGEST_AVERAGE_H = 24


class Baseline(NamedTuple):
    """A device's earlier reading, and how long ago it was taken."""

    evidence: Evidence
    seconds: float


class Growth(NamedTuple):
    """After a `reset`, or when `saturated`, the counter has grown by at least `events`."""

    events: int
    seconds: float
    reset: bool = False
    saturated: bool = False

    @property
    def per_hour(self) -> float:
        """Less than an hour counts as a whole one, so that one error between two quick runs is one an hour."""
        return self.events * HOUR_S / max(self.seconds, HOUR_S)

    def __str__(self) -> str:
        minutes = self.seconds / 60
        span = f"{minutes / 60:.1f} h" if minutes > 90 else f"{minutes:.0f} min" if minutes >= 1 else "under a minute"
        return f"{'at least ' if self.reset or self.saturated else ''}+{self.events} in {span}"


def baseline_of(facts: Facts, device: str) -> Baseline:
    """The reading that a device's counters are judged against. Raises Inapplicable when there is none to trust."""
    if facts.baseline is None or (before := facts.baseline.evidence(device)).error:
        raise Inapplicable("there is no baseline yet")
    now = facts.snapshot.evidence(device)
    if before.boot_id != now.boot_id:
        raise Inapplicable(f"{device} has rebooted since the baseline")
    between_runs = facts.snapshot.time - facts.baseline.time
    seconds = now.time - before.time if now.time and before.time else between_runs
    if seconds >= 0:
        return Baseline(before, seconds)
    # The device's clock was set back. A host that judges itself has no second clock to tell for how long it counted.
    if between_runs < 0 and not facts.scope.local:
        raise Inapplicable("the baseline is newer than this reading")
    return Baseline(before, max(between_runs, 0))


def growths(
    before: Mapping[str, int], after: Mapping[str, int], seconds: float, ceilings: Mapping[str, int] | None = None
) -> dict[str, Growth]:
    """The growth of each counter that both readings of one port have. `ceilings` are the values at which they stop.

    The caller makes sure that it is the same port: a swapped card has counted elsewhere.
    """
    grown = {}
    for name, value in after.items():
        if name in before:
            reset = value < before[name]
            saturated = ceilings is not None and value == ceilings.get(name)
            grown[name] = Growth(value if reset else value - before[name], seconds, reset, saturated)
    return grown


def judge_growth(
    grown: Mapping[str, Growth], max_per_hour: float, fix: str, *, warn_below: bool = False, **more: Any
) -> Outcome:
    """One verdict on the counters of a port. With `warn_below`, growth within the limit is a warning.

    What a counter shows after a reset may be the doing of the repair that reset it, and only warns. So does a
    counter that has stopped at its ceiling, since it would stay flat on a bad link.
    """
    if not grown:
        return skipped("the baseline lacks these counters", **more)
    moved = {name: each for name, each in grown.items() if each.events}
    expected = f"at most {max_per_hour:g} an hour"
    over = {name: each for name, each in moved.items() if each.per_hour > max_per_hour}
    if over or (moved and warn_below):
        observed = ", ".join(f"{name} {each}" for name, each in (over or moved).items())
        if any(not each.reset for each in over.values()):
            return failed(expected, observed, fix, **more)
        return warned(expected if over else "no growth", observed, fix, **more)
    if hidden := [f"{name} {each}" for name, each in moved.items() if each.events > max_per_hour * _LONGEST_AVERAGE_H]:
        observed = f"{', '.join(hidden)}; the baseline is too old to tell when"
        return warned(expected, observed, f"run this again in an hour. If it grows, {fix}", **more)
    if stuck := [name for name, each in grown.items() if each.saturated]:
        observed = f"{', '.join(stuck)} stopped at the maximum, and cannot be measured"
        return warned(expected, observed, "note the values, then clear this port's counters by hand", **more)
    return passed("within the limit", expected=expected, **more)
