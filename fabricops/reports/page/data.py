"""What the HTML page shows: the verdict, the findings, the wiring that they mark, and the cable jobs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fabricops.model.finding import Report
from fabricops.model.site import Site
from fabricops.reports import wording
from fabricops.reports.json_report import finding_document
from fabricops.reports.page.cable_jobs import COLUMNS, cable_jobs, csv_line
from fabricops.reports.page.wiring import Wiring


def page_data(report: Report, command: str, site: Site | None) -> dict[str, Any]:
    wiring = Wiring(report, site)
    findings = [
        {key: value for key, value in (finding_document(finding) | wiring.marks(finding)).items() if value}
        for finding in report.findings
    ]
    return {
        "command": command,
        "site": Path(site.folder).resolve().name if site else "",
        "status": report.status.value,
        "time": wording.when(report.time) if report.time else None,
        "tally": wording.tally(report),
        "hostlists": list(wording.hostlists(report)),
        "since": report.extra.get("since"),
        "changed": list(wording.changes(report)),
        "findings": findings,
        "jobs": cable_jobs(report.findings, wiring),
        "jobs_header": csv_line(COLUMNS),
        **wiring.document(),
    }
