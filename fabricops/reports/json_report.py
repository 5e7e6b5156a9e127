"""A report as JSON, in the form of schemas/report.json."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from fabricops.model.finding import Finding, Report
from fabricops.model.hostlist import compress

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


def render(report: Report) -> str:
    counts = {status.value: count for status, count in report.counts.items()}
    findings = [finding_document(finding) for finding in report.findings]
    covers = {"time": report.time or None, "not_checked": list(report.not_checked)}
    return dumps({"status": report.status.value, **covers, "counts": counts, **report.extra, "findings": findings})
