"""Words that several report formats share."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from fabricops.model.finding import Finding, Report, Status

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_COUNTED = {
    Status.FAIL: "failed",
    Status.UNKNOWN: "unknown",
    Status.WARN: "warned",
    Status.WAIVED: "waived",
    Status.PASS: "passed",
    Status.SKIPPED: "skipped",
}
_COLOURS = {
    Status.FAIL: 31,
    Status.UNKNOWN: 35,
    Status.WARN: 33,
    Status.WAIVED: 36,
    Status.PASS: 32,
    Status.SKIPPED: 90,
}
_HOSTLISTS = ("fit", "degraded", "unfit", "unknown", "picked")


def printable(text: str) -> str:
    """A device's text may hold terminal escapes, and characters that XML cannot carry."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def counted(number: int, noun: str, ending: str = "s") -> str:
    return f"{number:,} {noun}{ending * (number != 1)}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table, all of one width."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [printable("  ".join(map(str.ljust, row, widths))) for row in rows]


def label(status: Status, colour: bool, width: int = 8) -> str:
    text = status.value.upper().ljust(width)
    return f"\x1b[1;{_COLOURS[status]}m{text}\x1b[0m" if colour else text


def tally(report: Report) -> str:
    said = ", ".join(f"{report.counts[status]:,} {word}" for status, word in _COUNTED.items() if report.counts[status])
    checked = sum(report.counts.values()) - report.counts[Status.SKIPPED]
    return said if checked else ", ".join(filter(None, ["nothing was checked", said]))


def when(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def coverage(report: Report) -> str:
    """What the verdict rests on; empty for a report of files that tell no time."""
    read = f"Evidence read at {when(report.time)}." if report.time else ""
    if files := report.extra.get("files"):
        named = files[0] if len(files) == 1 else counted(len(files), "file")
        read = printable(f"This verdict rests on {named}, and no device was contacted. {read}")
    if stored := report.extra.get("stored"):
        read = f"{read} That is the oldest stored reading of {printable(stored)}; the hosts were read now."
    left_out = f"Not checked: {', '.join(report.not_checked)}." if report.not_checked else ""
    return f"{read} {left_out}".strip()


def title(finding: Finding) -> str:
    return f"{finding.subject} {finding.item}" if finding.item else str(finding.subject)


def values(finding: Finding) -> str:
    """What was expected and seen; failing that, the evidence."""
    if finding.expected is not None and finding.expected != finding.observed:
        return f"expected {finding.expected}, observed {finding.observed or 'nothing'}"
    return finding.observed or finding.evidence or ""


def hostlists(report: Report) -> Iterator[tuple[str, str]]:
    """Pre-flight's lists of nodes that are not empty."""
    return ((key, report.extra[key]) for key in _HOSTLISTS if report.extra.get(key))


def changes(report: Report) -> Iterator[str]:
    """A line for each thing that `--since` found changed."""
    for change in report.extra.get("changed", ()):
        before, after = (
            f"{change[side] or 'no value'} ({change[f'{side}_status'] or 'no finding'})" for side in ("before", "after")
        )
        name = " ".join(filter(None, (change["check"], change["subject"], change["item"])))
        yield f"{name}: {before} -> {after}"
