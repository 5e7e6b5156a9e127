"""The episodes of a node's own links, as JSON: its checker writes them, and the controller reads them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from fabricops.history.episodes import BY_COUNTERS, after_a_run, signs
from fabricops.history.identity import parts_of, replaced
from fabricops.history.reads import FILE, FOLDER
from fabricops.hosts.nics.targets import each_nic
from fabricops.model.evidence import Evidence, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Report
from fabricops.model.past import Episode, Past
from fabricops.model.sections.cabling import End

_KEPT = 20


class Kept(NamedTuple):
    parts: dict[str, str]
    episodes: list[Episode]


def kept_in(value: Any) -> dict[str, Kept]:
    """By NIC. Raises ValueError, TypeError or AttributeError for what is not in this form."""
    return {
        nic: Kept(
            {str(part): str(name) for part, name in parts.items()},
            [Episode(float(start), float(last), str(what), bool(open)) for start, last, what, open in episodes],
        )
        for nic, (parts, episodes) in value.items()
    }


def past_of(node: str, kept: Mapping[str, Kept]) -> Past:
    ends = {End(node, nic): each for nic, each in kept.items()}
    return Past({end: each.episodes for end, each in ends.items()}, {end: each.parts for end, each in ends.items()})


def kept_after(kept: Mapping[str, Kept], facts: Facts, report: Report) -> dict[str, Kept]:
    """What a node keeps after judging itself."""
    seen, after = signs(facts.site, report.findings, BY_COUNTERS), dict(kept)
    for nic in facts.memo(each_nic):
        name = nic.nic.name
        if seen.get(nic.end) or (name in kept and nic.end not in seen):
            parts = parts_of(nic)
            earlier = kept[name].episodes if name in kept and not replaced(kept[name].parts, parts) else []
            after[name] = Kept(parts, after_a_run(earlier, facts.snapshot.time, seen.get(nic.end))[-_KEPT:])
    return {name: each for name, each in after.items() if each.episodes}


def reported_by(node: Evidence) -> dict[str, Kept]:
    """What a run has read of a node's file. A snapshot that lacks the file has nothing to report."""
    path = f"{FOLDER}/{FILE}"
    text = node.maybe_text(path) if path in node.record.get("files", ()) else None
    try:
        return kept_in(json.loads(text)["value"]) if text else {}
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise Unreadable(f"{path} is damaged, or of a later release") from None
