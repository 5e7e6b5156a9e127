"""What `import` did, for the terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fabricops.reports.wording import counted, printable

_SHOWN = 5


def _some(lines: Sequence[str], limit: int | None) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:limit])
    if limit and len(lines) > limit:
        yield f"  and {len(lines) - limit:,} more"


def identities_text(result: Mapping[str, Any]) -> str:
    changes = result["changes"]
    new = sum(change["before"] is None for change in changes)
    lines = [f"{each['name']}: {each['before']} -> {each['after'] or 'dropped'}" for each in changes if each["before"]]
    unread = [f"{each['name']}: {each['reason']}{' (its GUID is kept)' * each['kept']}" for each in result["unread"]]
    if unread:
        lines += ["Not read:", *_some(unread, 4 * _SHOWN)]
    lines += [f"wrote {path}" for path in result["written"]]
    lines.append(f"{result['identities']:,} identities: {new:,} new, {len(changes) - new:,} changed or dropped.")
    if changes:
        lines.append("Run `fabricops plan` to see the partitions that follow.")
    return printable("\n".join(lines))


def netbox_text(result: Mapping[str, Any]) -> str:
    changes = [
        f"{each['port']}: {each['before'] or 'no cable'} -> {each['after'] or 'no cable'}" for each in result["changes"]
    ]
    lines = [
        *_some(changes, 4 * _SHOWN),
        *(f"note: {remark}" for remark in result["remarks"]),
        *(f"wrote {path}" for path in result["written"]),
        f"{counted(len(changes), 'cable')} changed in NetBox.",
    ]
    return printable("\n".join(lines))


def outlier_lines(outliers: Sequence[Mapping[str, Any]], limit: int | None = None) -> Iterator[str]:
    by_kind = defaultdict(list)
    for outlier in outliers:
        by_kind[outlier["kind"]].append(f"{outlier['subject']}: {outlier['message']}")
    for kind, lines in by_kind.items():
        yield printable(f"{kind.replace('-', ' ')} ({len(lines):,})")
        yield from map(printable, _some(lines, limit))


def import_text(result: Mapping[str, Any]) -> str:
    summary, outliers = result["summary"], result["outliers"]
    lines = [
        *outlier_lines(outliers, _SHOWN),
        *([""] if outliers else []),
        *(f"note: {remark}" for remark in result["remarks"]),
        *(f"wrote {path}" for path in result["written"]),
        f"{counted(summary['nodes'], 'node')} of {counted(summary['node_types'], 'type')}"
        f" and {counted(summary['switches'], 'switch', 'es')}."
        f" {counted(summary['rules'], 'rule')} give{'s' * (summary['rules'] == 1)} {summary['cables_from_rules']:,}"
        f" of the {counted(summary['cables'], 'cable')}. {counted(len(outliers), 'outlier')}.",
    ]
    return printable("\n".join(lines))
