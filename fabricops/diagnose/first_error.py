"""Telling a log's first error from the cascade that follows it.

Hosts buffer their output and most lines have no time, so errors are ranked by their kind, and only then by time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fabricops.diagnose.causes import CAUSES, LINK, NOT_NETWORK, PATH, RANK, SETTING
from fabricops.diagnose.log import Event, Log
from fabricops.diagnose.messages import RECOVERED, UCX_SET_UP

# Clocks and buffers blur the order of lines that are closer together than this.
_BLUR_S = 20
# A job that ran for this long after an error has survived it.
_SURVIVED_S = 3600
# nccl-tests' average over all sizes, in GB/s, below which a run is too slow to call healthy.
_SLOW_GBYTES_S = 5


class Origin(NamedTuple):
    """`events` are the lines of the first error; `others` those that follow from it, or that the job survived."""

    cause: str
    events: Sequence[Event]
    others: Sequence[Event] = ()
    remark: str | None = None


def first_error(log: Log) -> Origin:
    events = log.events
    errors = [each for each in events if each.cause in CAUSES]
    set_up = [each._replace(cause="memory-registration") for each in events if each.cause == UCX_SET_UP]
    if not errors and (log.started or not set_up):
        return _without_error(log, set_up)
    if not log.started and not any(CAUSES[each.cause].kind in (LINK, PATH) for each in errors):
        errors += set_up
    context = _Context(log, errors, [each for each in events if each.cause == RECOVERED])
    likely = [each for each in errors if not context.is_beside_the_point(each)]
    if not likely:
        return _without_error(log, errors)
    cause = min((each.cause for each in likely), key=RANK.__getitem__)
    own = sorted((each for each in likely if each.cause == cause), key=lambda each: each.time or float("inf"))
    if cause == "no-answer" and (began := own[0].time):  # later ones are towards processes that the first has ended
        own = [each for each in own if (each.time or began) <= began + _BLUR_S]
    chosen = set(own)
    return Origin(cause, own, [*(each for each in errors if each not in chosen), *_slowness(log)])


class _Context:
    def __init__(self, log: Log, errors: Sequence[Event], recoveries: Sequence[Event]) -> None:
        self._log = log
        self._recovered = {(each.host, each.device) for each in recoveries}
        self._network = [each for each in errors if CAUSES[each.cause].kind in (LINK, PATH, SETTING)]
        stalls = [each for each in errors if each.cause in ("no-answer", "timeout-only")]
        self._stalled = min((each.time for each in stalls if each.time), default=None)
        self._ended = min((each.time for each in errors if each.time and CAUSES[each.cause].kind != LINK), default=None)
        self._first_stall: dict[tuple[str, object], int] = {}
        for each in sorted(stalls, key=lambda each: each.order):
            for writer in (None, *_writers(each)):
                self._first_stall.setdefault((each.source, writer), each.order)
        self._port_went_down = any(CAUSES[each.cause].kind == LINK and not self._is_stray(each) for each in errors)
        unanswered = [each for each in errors if each.cause == "no-answer"]
        peers = {log.host_at(each.peer) or (each.peer if each.peer in log.hosts else None) for each in unanswered}
        self._silent = peers if unanswered and None not in peers else None

    def is_beside_the_point(self, event: Event) -> bool:
        kind = CAUSES[event.cause].kind
        if kind == LINK:
            return self._is_stray(event)
        tests = (self._was_caught, self._follows_a_stall, self._cannot_explain_the_network)
        return kind == NOT_NETWORK and any(test(event) for test in tests)

    def _was_caught(self, event: Event) -> bool:
        """The job went on to start. That line may have waited in a buffer, so a job that just ended proves nothing."""
        started = self._log.started
        went_on = started is not None and started.source == event.source and started.order > event.order
        ended = self._log.counts["aborted"] and not self._first_stall
        ran = bool(self._network) or not (event.ranks or ended)
        return event.cause == "exception" and went_on and ran

    def _is_stray(self, event: Event) -> bool:
        """An event on a device that the job does not use, or a flap long before the end."""
        used = self._log.devices.get(event.host or "")
        if used and event.device and event.device not in used[0]:
            return True
        long_before = event.time and self._ended and event.time < self._ended - _SURVIVED_S
        return bool(long_before) and (event.host, event.device) in self._recovered

    def _follows_a_stall(self, event: Event) -> bool:
        if event.time and self._stalled and event.pid:
            return event.time > self._stalled + _BLUR_S
        writers = _writers(event) or ([None] if event.cause == "exception" and not event.host else [])
        return any(self._first_stall.get((event.source, writer), event.order) < event.order for writer in writers)

    def _cannot_explain_the_network(self, event: Event) -> bool:
        """A process that dies makes its peers' retries run out, but takes no port down and silences no other host."""
        if not self._network:
            return False
        if "unspecified launch failure" in event.text:  # also what a kernel gives when NCCL is aborted under it
            return True
        if event.time and self._stalled and event.time < self._stalled - _SURVIVED_S:
            return True
        if self._port_went_down:
            return event.cause != "gpu-fault" or all(each.host != event.host for each in self._network)
        return bool(self._silent and event.host in self._log.hosts and event.host not in self._silent)


def _writers(event: Event) -> list[object]:
    """What tells one process's lines, which are in order, from another's."""
    return [*event.ranks, *([(event.host, event.pid)] if event.pid else [])]


def _slowness(log: Log) -> list[Event]:
    """None of these matters to a job on one host."""
    if log.on_one_host:
        return []
    notes = [
        each for each in log.notes.values() if each.cause != "gpudirect-off" or each.host not in log.with_gpudirect
    ]
    for usual, hosts in Counter(len(using) for using, _ in log.devices.values()).most_common(1):
        usual = usual if 2 * hosts > len(log.devices) else max(len(using) for using, _ in log.devices.values())
        notes += [line._replace(cause="missing-nic") for using, line in log.devices.values() if len(using) < usual]
    return notes


def _without_error(log: Log, harmless: Sequence[Event]) -> Origin:
    if notes := _slowness(log):
        cause = min((each.cause for each in notes), key=RANK.__getitem__)
        rest = [*(each for each in notes if each.cause != cause), *harmless]
        return Origin(cause, [each for each in notes if each.cause == cause], rest)
    if log.average and log.average[0] < _SLOW_GBYTES_S:
        remark = (
            f"it averaged only {log.average[0]:g} GB/s; unless its messages were small, run `fabricops bench pairs`"
        )
        return Origin("no-error", [log.average[1]], harmless, remark)
    return Origin("none", [log.started], harmless) if log.started else Origin("no-error", [], harmless)
