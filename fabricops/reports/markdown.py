"""A report as Markdown, for a CI job's summary."""

from __future__ import annotations

import re
from itertools import islice

from fabricops.model.finding import Finding, Report
from fabricops.model.hostlist import compress
from fabricops.model.site import Site
from fabricops.reports import wording
from fabricops.reports.grouping import grouped
from fabricops.reports.places import Places

# GitHub drops a summary of more than 1 MiB.
_MOST_ROWS = 300
_LONGEST_CELL = 400
_MARKUP = re.compile(r"[\\`*_\[\]|~$!#{}]")


def render(report: Report, command: str, site: Site | None = None) -> str:
    lines = [f"## fabricops {command}: {report.status.value.upper()}", ""]
    lines += [f"{wording.tally(report).capitalize()}. {wording.coverage(report)}".rstrip(), ""]
    if hostlists := [f"- **{key}:** {_text(nodes)}" for key, nodes in wording.hostlists(report)]:
        lines += [*hostlists, ""]
    groups, places = grouped(report.findings, site), Places(site)
    if switches := [f"- {_text(group.title)}" for group in groups if group.switch]:
        lines += ["By switch:", "", *switches[:_MOST_ROWS], ""]
    if report.findings:
        findings = islice((finding for group in groups for finding in group.findings), _MOST_ROWS)
        lines += ["| Status | Check | Subject | Finding | Affects | Next step |", "|---|---|---|---|---|---|"]
        lines += [*(_row(finding, places) for finding in findings), "", *_rest(len(report.findings))]
    if "changed" in report.extra:
        changes = [f"- {_text(line)}" for line in islice(wording.changes(report), _MOST_ROWS)]
        lines += [f"### Changed since {report.extra['since']}", "", *(changes or ["Nothing."]), ""]
        lines += _rest(len(report.extra["changed"]))
    return "\n".join(lines)


def _rest(count: int) -> list[str]:
    return [f"And {count - _MOST_ROWS:,} more: `--format json` has them all.", ""] if count > _MOST_ROWS else []


def _row(finding: Finding, places: Places) -> str:
    said = "; ".join(dict.fromkeys(filter(None, (wording.values(finding), finding.evidence))))
    title = wording.title(finding) + places.note(finding.subject.device or "", finding.subject.port)
    fix = places.annotated(finding.fix or "", {str(finding.subject)})
    cells = (finding.status, finding.check, title, said, compress(finding.affects), fix)
    return "| " + " | ".join(_text(str(cell)) for cell in cells) + " |"


def _text(text: str) -> str:
    text = " ".join(wording.printable(text).split())
    text = text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "..."
    return _MARKUP.sub(r"\\\g<0>", text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
