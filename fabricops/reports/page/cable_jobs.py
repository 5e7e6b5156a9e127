"""The findings that a technician mends at a cable, as one job for each cable or swap."""

from __future__ import annotations

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from fabricops.engine.causes import SEVERITY
from fabricops.model.finding import Finding, Status
from fabricops.model.hostlist import compress
from fabricops.reports import wording
from fabricops.reports.csv_report import cell
from fabricops.reports.page.wiring import Link, Wiring

COLUMNS = ("status", "from", "to", "job", "why", "affects")
AT_A_CABLE = frozenset(
    {
        "cable.peer",
        "link.ber",
        "link.errors",
        "link.flaps",
        "link.history",
        "link.optics",
        "link.rate",
        "link.state",
        "link.switch-errors",
        "link.switch-flaps",
        "link.switch-rate",
        "switch.errors",
        "switch.link",
    }
)


def csv_line(cells: Iterable[str]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(cell, cells))
    return text.getvalue()


def cable_jobs(findings: Sequence[Finding], wiring: Wiring) -> list[dict[str, Any]]:
    """The worst and widest first. Each job has its cells, those as a line of CSV, and the numbers of its findings."""
    numbers: dict[Link, list[int]] = defaultdict(list)
    swaps: dict[str, Link] = {}
    for number, finding in enumerate(findings):
        needs_hands = finding.check in AT_A_CABLE and finding.status in (Status.FAIL, Status.WARN, Status.WAIVED)
        if needs_hands and (link := wiring.link_of(finding.subject)):
            if finding.fix and "swap the cables in" in finding.fix:  # both cables of a swap carry this instruction
                link = swaps.setdefault(finding.fix, link)
            numbers[link].append(number)
    jobs = []
    for (a, b), own in numbers.items():
        found = [findings[number] for number in own]
        status = max((each.status for each in found), key=SEVERITY.__getitem__)
        affects = {node for each in found for node in each.affects}
        cells = (
            status.value,
            *(f"{end}{wiring.places.note(*end)}" if end else "" for end in (a, b)),
            wiring.places.annotated("; ".join(dict.fromkeys(each.fix for each in found if each.fix)), {str(a), str(b)}),
            "; ".join(f"{each.check}: {wording.values(each)}" for each in found),
            compress(affects),
        )
        jobs.append(((-SEVERITY[status], -len(affects)), {"cells": cells, "csv": csv_line(cells), "findings": own}))
    return [job for _, job in sorted(jobs, key=lambda pair: pair[0])]
