"""A report as JSON, in the form of schemas/report.json."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from fabricops.model.finding import Finding, Report, Status
from fabricops.model.hostlist import compress
from fabricops.model.site import Site
from fabricops.reports.places import Places

VERSION = 1


def finding_document(finding: Finding) -> dict[str, Any]:
    return {
        "check": finding.check,
        "status": finding.status.value,
        "subject": str(finding.subject),
        "fabric": finding.subject.fabric,
        "device": finding.subject.device,
        "port": finding.subject.port,
        "item": finding.item,
        "expected": finding.expected,
        "observed": finding.observed,
        "evidence": finding.evidence,
        "fix": finding.fix,
        "affects": compress(finding.affects),
    }


def dumps(document: Mapping[str, Any]) -> str:
    """Any command's JSON: one object, with `version` first."""
    return json.dumps({"version": VERSION, **document}, indent=2) + "\n"


def render(report: Report, site: Site | None = None) -> str:
    counts = {status.value: count for status, count in report.counts.items()}
    findings, places = [finding_document(finding) for finding in report.findings], Places(site)
    for finding, document in zip(report.findings, findings, strict=True):
        if finding.status not in (Status.PASS, Status.SKIPPED) and (known := places.documents(finding)):
            document["places"] = known
    covers = {"time": report.time or None, "not_checked": list(report.not_checked)}
    return dumps({"status": report.status.value, **covers, "counts": counts, **report.extra, "findings": findings})
