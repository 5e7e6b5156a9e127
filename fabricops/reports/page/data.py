"""What the HTML page shows: the verdict, the findings, the wiring that they mark, and the cable jobs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fabricops.model.finding import Finding, Report
from fabricops.model.site import Site
from fabricops.reports import history_view, wording
from fabricops.reports.grouping import grouped
from fabricops.reports.json_report import finding_document
from fabricops.reports.page.cable_jobs import COLUMNS, cable_jobs, csv_line
from fabricops.reports.page.wiring import Wiring


def page_data(report: Report, command: str, site: Site | None) -> dict[str, Any]:
    wiring = Wiring(report, site)
    ordered = [
        (each, group.switch and group.title) for group in grouped(report.findings, site) for each in group.findings
    ]
    return {
        "command": command,
        "site": Path(site.folder).resolve().name if site else "",
        "status": report.status.value,
        "covers": wording.coverage(report),
        "tally": wording.tally(report),
        "hostlists": list(wording.hostlists(report)),
        "since": report.extra.get("since"),
        "changed": list(wording.changes(report)),
        "findings": [_finding(each, group, wiring) for each, group in ordered],
        "jobs": cable_jobs([each for each, _ in ordered], wiring),
        "history": _history(report),
        "jobs_header": csv_line(COLUMNS),
        **wiring.document(),
    }


def _history(report: Report) -> list[dict[str, Any]] | None:
    """The worst links, each with its plots and its timeline."""
    document = report.on_demand["history"]() if "history" in report.on_demand else None
    if document is None:
        return None
    links = []
    for each in document["worst"]:
        figures = {name: each[name] for name in ("link", "peer", "episodes", "drops", "errors")}
        links.append(
            figures | {"plots": history_view.plot_rows(document | each), "events": history_view.event_rows(each)}
        )
    return links


def _finding(finding: Finding, group: str | None, wiring: Wiring) -> dict[str, Any]:
    _, device, port = finding.subject
    place = wiring.places.note(device, port).strip(" ()") if device else None
    fix = finding.fix and wiring.places.annotated(finding.fix, {str(finding.subject)})
    document = finding_document(finding) | wiring.marks(finding) | {"group": group, "place": place, "fix": fix}
    return {key: value for key, value in document.items() if value}
