"""The drill's results, as a table and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fabricops.lab.drills.run import LAB_FAILED, Result
from fabricops.lab.table import aligned
from fabricops.model.errors import ExitStatus
from fabricops.model.finding import Finding, Status

_SHOWN = 3


def exit_status(results: Sequence[Result]) -> ExitStatus:
    drilled = [result for result in results if not result.not_run]
    if not all(result.right for result in drilled):
        return ExitStatus.FAILED
    whole = drilled and all(result.not_run != LAB_FAILED for result in results)
    return ExitStatus.GOOD if whole else ExitStatus.UNKNOWN


def text(results: Sequence[Result]) -> str:
    faults = [("FAULT", "SITE", "AT", "DETECTED", "BLAMED", "FINDINGS")]
    alarms = [("FALSE ALARM", "SITE", "AT", "QUIET", "", "FINDINGS")]
    for result in results:
        verdict = (_yes(result.right), "") if result.false_alarm else (_yes(result.detected), _yes(result.blamed))
        cells = (
            ("-", "-", "-", result.not_run) if result.not_run else (result.target, *verdict, _raised(result.findings))
        )
        (alarms if result.false_alarm else faults).append((result.row.id, result.where or "-", *cells))
    disputes = "\n".join(f"{result.row.id}: {verdict}" for result in results for verdict in result.disputed)
    tables = (aligned(rows) for rows in (faults, alarms) if rows[1:])
    return "\n\n".join(filter(None, [*tables, disputes, _tally(results)]))


def document(results: Sequence[Result]) -> dict[str, Any]:
    status = {ExitStatus.GOOD: Status.PASS, ExitStatus.FAILED: Status.FAIL}.get(exit_status(results), Status.UNKNOWN)
    return {"status": status.value, "rows": [_row(result) for result in results]}


def _row(result: Result) -> dict[str, Any]:
    drilled = not result.not_run
    return {
        "fault": result.row.id,
        "false_alarm": result.false_alarm,
        "status": (Status.SKIPPED if not drilled else Status.PASS if result.right else Status.FAIL).value,
        "site": result.where or None,
        "target": result.target or None,
        "detected": result.detected if drilled else None,
        "blamed": result.blamed if drilled and not result.false_alarm else None,
        "disputed": list(result.disputed),
        "reason": result.not_run,
        "findings": [
            {"check": each.check, "status": each.status.value, "subject": str(each.subject), "item": each.item}
            for each in result.findings
        ],
    }


def _yes(value: bool) -> str:
    return "yes" if value else "NO"


def _raised(findings: Sequence[Finding]) -> str:
    names = Counter(
        f"{each.check} {each.subject}" + ("" if each.status is Status.FAIL else f" ({each.status})")
        for each in findings
    )
    shown = [name if count == 1 else f"{name} x{count}" for name, count in names.items()]
    return f"{len(findings)}: {', '.join(shown[:_SHOWN])}{', ...' * (len(shown) > _SHOWN)}" if findings else "0"


def _tally(results: Sequence[Result]) -> str:
    """A fault with several rows counts once, and is right when all of them are."""
    drilled = [result for result in results if not result.not_run]
    wrong = {result.row.id for result in drilled if not result.right}
    parts = []
    for false_alarm, what in ((False, "faults found and rightly blamed"), (True, "false alarms raised no failure")):
        if ids := {result.row.id for result in drilled if result.false_alarm is false_alarm}:
            parts.append(f"{len(ids - wrong)} of {len(ids)} {what}")
    if left_out := {result.row.id for result in results} - {result.row.id for result in drilled}:
        parts.append(f"{len(left_out)} not drilled")
    return "; ".join(parts)
