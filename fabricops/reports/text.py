"""A report for the terminal. Its wording is not part of the public interface."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from fabricops.jobs.settings import assignment
from fabricops.model.finding import Finding, Report, Status
from fabricops.model.hostlist import compress
from fabricops.reports import wording
from fabricops.reports.bench_view import result_lines
from fabricops.reports.trace_view import trace_lines
from fabricops.reports.wording import label

_INDENT = " " * 9


def render(report: Report, colour: bool = False) -> str:
    lines = list(trace_lines(report.extra["trace"], colour)) if "trace" in report.extra else []
    lines += result_lines(report.extra.get("results", ()), report.extra.get("counters", {}))
    lines += finding_lines(report.findings, colour)
    if "changed" in report.extra:
        changed = [f"  {wording.printable(line)}" for line in wording.changes(report)]
        lines += ["", f"Changed since {report.extra['since']}:", *(changed or ["  nothing"])]
    if hostlists := [f"{key + ':':<8} {nodes}" for key, nodes in wording.hostlists(report)]:
        lines += ["", *hostlists]
    for nodes, settings in report.extra.get("settings", {}).items():
        assignments = (wording.printable(f"  {assignment(*each)}") for each in settings.items())
        lines += ["", f"Job settings for {nodes}:", *assignments]
    lines += ["", wording.coverage(report), f"{label(report.status, colour, 0)}: {wording.tally(report)}"]
    return "\n".join(lines).replace("\n\n\n", "\n\n").lstrip("\n") + "\n"


def finding_lines(findings: tuple[Finding, ...], colour: bool) -> Iterator[str]:
    """Findings that differ only in their device are shown once, with a hostlist."""
    alike: dict[Finding, list[Finding]] = defaultdict(list)
    for finding in findings:
        subject = finding.subject._replace(device=finding.subject.device and "*")
        alike[finding._replace(subject=subject, affects=(), obscures=())].append(finding)
    for group in alike.values():
        devices = {each.subject.device for each in group if each.subject.device}
        finding = group[0]._replace(subject=group[0].subject._replace(device=compress(devices) or None))
        said = wording.values(finding)
        head = f"{finding.check}  {wording.title(finding)}"
        if finding.status in (Status.PASS, Status.SKIPPED):
            yield f"{label(finding.status, colour)} {wording.printable(f'{head}  {said}')}".rstrip()
            continue
        yield f"{label(finding.status, colour)} {wording.printable(head)}"
        affects = set().union(*(each.affects for each in group))
        details = (
            said,
            finding.evidence if finding.evidence != said else None,
            f"affects {compress(affects)}" if affects and affects != devices else None,
            finding.fix and f"next: {finding.fix}",
        )
        yield from (_INDENT + line for text in details if text for line in wording.printable(text).split("\n"))
