"""The output formats of a report."""

from __future__ import annotations

from fabricops.model.finding import Report
from fabricops.model.site import Site
from fabricops.reports import csv_report, json_report, junit, markdown, page, prometheus, text


def render(report: Report, format: str, *, command: str, site: Site | None = None, colour: bool = False) -> str:
    renderers = {
        "text": lambda: text.render(report, colour, site),
        "json": lambda: json_report.render(report, site),
        "junit": lambda: junit.render(report, command),
        "markdown": lambda: markdown.render(report, command, site),
        "prometheus": lambda: prometheus.render(report, command),
        "csv": lambda: csv_report.render(report),
        "html": lambda: page.render(report, command, site),
    }
    return renderers[format]()
