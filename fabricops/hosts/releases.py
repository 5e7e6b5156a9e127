"""Evidence that earlier releases did not collect, and that their snapshots therefore lack."""

from __future__ import annotations

from fabricops.model.evidence import Evidence, Inapplicable


def never_read(evidence: Evidence, section: str, key: str) -> bool:
    """The probe ran to its end, and did not ask for this."""
    return key not in evidence.record.get(section, ()) and "cut_short" not in evidence.record


def require_read(evidence: Evidence, section: str, key: str) -> None:
    if never_read(evidence, section, key):
        raise Inapplicable("the release that took this snapshot did not read this")
