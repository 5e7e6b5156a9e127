"""The answer of `diagnose`, for the terminal."""

from __future__ import annotations

from fabricops.model.finding import Report
from fabricops.model.hostlist import compress
from fabricops.reports import wording

_HEADLINES = {"not-network": "not the network", "undecided": "cannot tell"}
_WIDTH = 160


def diagnosis_text(report: Report) -> str:
    summary, (cause, *others) = report.extra["summary"], report.findings
    lines = [f"{_HEADLINES.get(summary['kind'], summary['kind']).upper()}: {cause.observed}"]
    if job := summary.get("job"):
        times = " to ".join(wording.when(job[key]) for key in ("start", "end") if job[key])
        lines.append(f"Job {job['id']} on {job['nodes']}: {job['state']}, {times}")
    if cause.evidence:
        lines += ["", "Evidence:", *(f"  {line}" for line in cause.evidence.split("\n"))]
    if others:
        lines += ["", "Also in the log, but not taken for the cause:"]
    for each in others:
        lines += [f"  {each.observed}" + (f" on {compress(each.affects)}"[:_WIDTH] if each.affects else "")]
        lines += [f"    {(each.evidence or '')[:_WIDTH]}"]
    lines += ["", f"Next: {cause.fix}"] if cause.fix else [""]
    lines += [f"Not checked: {', '.join(report.not_checked)}."] if report.not_checked else []
    return wording.printable("\n".join(lines))
