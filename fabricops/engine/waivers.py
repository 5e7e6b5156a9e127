"""Waivers: known faults stay listed, and fail no run until they expire."""

from __future__ import annotations

import time
from fnmatch import fnmatchcase

from fabricops.engine.causes import Raised
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding, Status, Subject
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site, Waiver


def is_expired(waiver: Waiver, facts: Facts) -> bool:
    return waiver.expires < time.strftime("%Y-%m-%d", time.gmtime(facts.snapshot.time))


def apply_waivers(facts: Facts, raised: list[Raised]) -> list[Finding]:
    in_force = [waiver for waiver in facts.site.waivers if not is_expired(waiver, facts)]
    findings = []
    for finding, vital, *_ in raised:
        waiver = next((waiver for waiver in in_force if _matches(facts.site, waiver, finding)), None)
        if waiver:
            note = f"waived until {waiver.expires}: {waiver.reason}"
            evidence = f"{note}; {finding.evidence}" if finding.evidence else note
            blocks = finding.blocks if vital or waiver.keep_unfit else None
            finding = finding._replace(status=Status.WAIVED, evidence=evidence, blocks=blocks)
        findings.append(finding)
    return findings


def _matches(site: Site, waiver: Waiver, finding: Finding) -> bool:
    return (
        fnmatchcase(finding.check, waiver.check)
        and waiver.observed in (None, finding.observed)
        and (waiver.item is None or fnmatchcase(finding.item or "", waiver.item))
        and any(fnmatchcase(name, waiver.subject) for name in _names(site, finding.subject))
    )


def _names(site: Site, subject: Subject) -> list[str]:
    """A cable goes by either end."""
    names = [str(subject)]
    if subject.device and subject.port:
        end = End(subject.device, subject.port)
        names += [str(fabric.cable_at[end].other(end)) for fabric in site.fabrics.values() if end in fabric.cable_at]
    return names
