"""A report as CSV: a row for each finding, with the keys of the JSON as columns."""

from __future__ import annotations

import csv
import io

from fabricops.model.finding import Finding, Report, Status, Subject
from fabricops.reports.json_report import finding_document
from fabricops.reports.wording import printable


def render(report: Report) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(finding_document(Finding("", Status.PASS, Subject())))
    writer.writerows(map(cell, finding_document(finding).values()) for finding in report.findings)
    return text.getvalue()


def cell(value: str | None) -> str:
    """A spreadsheet would run a cell that starts like a formula; an apostrophe keeps it text."""
    text = printable(value or "")
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
