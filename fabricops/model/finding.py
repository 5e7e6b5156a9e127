"""Verdicts: what a check says of one subject, and the report of a whole run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from enum import Enum
from typing import Any, NamedTuple

from fabricops.model.errors import ExitStatus
from fabricops.model.scope import Scope


class Status(str, Enum):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    WAIVED = "waived"
    UNKNOWN = "unknown"
    SKIPPED = "skipped"

    def __str__(self) -> str:
        return str(self.value)


class Subject(NamedTuple):
    """The part that a finding or a change is about: a fabric, a device or a port."""

    fabric: str | None = None
    device: str | None = None
    port: str | None = None

    def __str__(self) -> str:
        if self.device is None:
            return self.fabric or "site"
        return self.device if self.port is None else f"{self.device}:{self.port}"


class Explains(NamedTuple):
    """The symptoms of a cause: findings of these checks (shell patterns) on these subjects are folded into it.

    After a space, a pattern may go on to name the items that it means.
    """

    checks: tuple[str, ...]
    subjects: Collection[str]


class Loss(NamedTuple):
    """Lost capacity: `failed(..., lost=Loss())` says that the subject, a switch or a port of one, carries nothing.

    Drift fails such an outcome, and pre-flight warns and counts it towards `path.capacity`; it does so for a pass
    too, as of a link that is disabled on purpose. A NIC's own cable or leaf is never mere capacity, and still fails.
    `share` is how much of the planned rate is gone, and `at` names the parts where they are not the subject. The
    engine fills in the nodes `beneath` it, and takes an `unknown` on a switch or an uplink for an `unread` loss.
    """

    share: float = 1.0
    at: Collection[Subject] = ()
    unread: bool = False
    beneath: Collection[str] = ()

    @classmethod
    def of_rate(cls, planned: float, seen: float) -> Loss | None:
        """That of a link which runs at another rate than planned. A faster one has lost nothing."""
        return None if seen == planned else cls(max(0.0, 1 - seen / planned))


class Outcome(NamedTuple):
    """What a check returns. `subject` and `affects` default to those of the check's target."""

    status: Status
    expected: str | None = None
    observed: str | None = None
    fix: str | None = None
    evidence: str | None = None
    item: str | None = None
    subject: Subject | None = None
    affects: Collection[str] | None = None
    explains: Explains | None = None
    lost: Loss | None = None


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def passed(observed: object = None, **more: Any) -> Outcome:
    return Outcome(Status.PASS, observed=_text(observed), **more)


def failed(expected: object, observed: object, fix: str, **more: Any) -> Outcome:
    return Outcome(Status.FAIL, _text(expected), _text(observed), fix, **more)


def warned(expected: object, observed: object, fix: str, **more: Any) -> Outcome:
    return Outcome(Status.WARN, _text(expected), _text(observed), fix, **more)


def unknown(reason: str, **more: Any) -> Outcome:
    return Outcome(Status.UNKNOWN, evidence=reason, **more)


def skipped(reason: str, **more: Any) -> Outcome:
    return Outcome(Status.SKIPPED, evidence=reason, **more)


def expect(expected: object, observed: object, fix: str, **more: Any) -> Outcome:
    """Pass when the two values are equal, else fail."""
    if expected == observed:
        text = _text(observed)
        return Outcome(Status.PASS, text, text, **more)
    return failed(expected, observed, fix, **more)


class Finding(NamedTuple):
    """One verdict. `(check, subject, item)` is unique in a report and stable between runs.

    `blocks` is what it makes of the nodes that it affects: unfit (FAIL) or unknown, even under a waiver. `obscures`
    has the nodes that are unknown through the symptoms that were folded into it, and `symptoms` their subjects.
    `lost` is the capacity that it and they take from the fabric.
    """

    check: str
    status: Status
    subject: Subject
    item: str | None = None
    expected: str | None = None
    observed: str | None = None
    evidence: str | None = None
    fix: str | None = None
    affects: Collection[str] = ()
    blocks: Status | None = None
    obscures: Collection[str] = ()
    symptoms: Collection[Subject] = ()
    lost: tuple[Loss, ...] = ()

    @property
    def key(self) -> tuple[str, str, str]:
        return self.check, str(self.subject), self.item or ""


class Report(NamedTuple):
    """`counts` covers every verdict; `findings` has passes and skips only when they were asked for.

    `extra` holds the JSON keys that a command adds, such as pre-flight's hostlists. `verdict` is set by a command
    whose answer does not follow from the counts alone. `passed` has every subject on which some check passed.
    `time` is when the oldest evidence was read, and `not_checked` names the layers that were not looked at.
    `on_demand` works out what only some formats show: `links` for Prometheus, and `history` for the page.
    """

    findings: tuple[Finding, ...]
    counts: Mapping[Status, int]
    time: float = 0.0
    extra: Mapping[str, Any] = {}
    verdict: Status | None = None
    scope: Scope | None = None
    passed: Collection[Subject] = ()
    not_checked: tuple[str, ...] = ()
    on_demand: Mapping[str, Callable[[], Any]] = {}

    @classmethod
    def of(cls, findings: Collection[Finding], time: float = 0.0, **extra: Any) -> Report:
        """A report that lists and counts exactly these findings."""
        counts = dict.fromkeys(Status, 0)
        for finding in findings:
            counts[finding.status] += 1
        return cls(tuple(findings), counts, time, extra)

    def without_passes(self) -> Report:
        """Passes and skips stay counted."""
        quiet = (Status.PASS, Status.SKIPPED)
        return self._replace(findings=tuple(each for each in self.findings if each.status not in quiet))

    @property
    def status(self) -> Status:
        """The overall verdict. A run that checked nothing is unknown."""
        if self.verdict:
            return self.verdict
        for status in (Status.FAIL, Status.UNKNOWN, Status.WARN):
            if self.counts[status]:
                return status
        return Status.PASS if self.counts[Status.PASS] or self.counts[Status.WAIVED] else Status.UNKNOWN

    @property
    def exit_status(self) -> ExitStatus:
        return {Status.FAIL: ExitStatus.FAILED, Status.UNKNOWN: ExitStatus.UNKNOWN}.get(self.status, ExitStatus.GOOD)
