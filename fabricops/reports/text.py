"""A report for the terminal. Its wording is not part of the public interface."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fabricops.jobs.settings import assignment
from fabricops.model.finding import Finding, Report, Status, Subject
from fabricops.model.hostlist import compress
from fabricops.model.site import Site
from fabricops.reports import wording
from fabricops.reports.bench_view import result_lines
from fabricops.reports.grouping import Group, grouped
from fabricops.reports.places import Places
from fabricops.reports.trace_view import trace_lines
from fabricops.reports.wording import label

_INDENT = " " * 9


def render(report: Report, colour: bool = False, site: Site | None = None) -> str:
    lines = list(trace_lines(report.extra["trace"], colour)) if "trace" in report.extra else []
    lines += result_lines(report.extra.get("results", ()), report.extra.get("counters", {}))
    lines += finding_lines(report.findings, colour, site)
    if "changed" in report.extra:
        changed = [f"  {wording.printable(line)}" for line in wording.changes(report)]
        lines += ["", f"Changed since {report.extra['since']}:", *(changed or ["  nothing"])]
    if hostlists := [f"{key + ':':<8} {nodes}" for key, nodes in wording.hostlists(report)]:
        lines += ["", *hostlists]
    for nodes, settings in report.extra.get("settings", {}).items():
        assignments = (wording.printable(f"  {assignment(*each)}") for each in settings.items())
        lines += ["", f"Job settings for {nodes}:", *assignments]
    lines += ["", wording.coverage(report), f"{label(report.status, colour, 0)}: {wording.tally(report)}"]
    return "\n".join(lines).replace("\n\n\n", "\n\n").lstrip("\n") + "\n"


def finding_lines(findings: Iterable[Finding], colour: bool, site: Site | None = None) -> Iterator[str]:
    places = Places(site)
    for group in grouped(findings, site):
        first = group.findings[0]
        head = f"{first.check}  {group.title}"
        if first.status in (Status.PASS, Status.SKIPPED):
            yield f"{label(first.status, colour)} {wording.printable(f'{head}  {wording.values(first)}')}".rstrip()
            continue
        seen: set[str] = set()
        devices = {each.subject.device for each in group.findings}
        if group.switch:
            head += places.note(group.switch)
        elif len(devices) == 1 and first.subject.device:
            head += places.note(first.subject.device, first.subject.port)
            seen.add(str(first.subject))
        yield f"{label(first.status, colour)} {wording.printable(head)}"
        affects = f"affects {compress(group.affects)}" if group.affects and group.affects != devices else None
        details = list(filter(None, _as_one(group, affects) if group.alike else _one_by_one(group, affects)))
        # Each port is placed once, in the last line that names it, which is the step to take.
        placed = [places.annotated(text, seen) for text in reversed(details)]
        yield from (_INDENT + line for text in reversed(placed) for line in wording.printable(text).split("\n"))


def _as_one(group: Group, affects: str | None) -> Iterator[str | None]:
    """Where the NICs of a host have the same fault in other words, the first stands for all."""
    first = group.findings[0]
    said = wording.values(first)
    varies = len({(each.evidence, each.fix) for each in group.findings}) > 1
    yield said
    yield first.evidence if first.evidence != said else None
    yield affects
    yield first.fix and f"next: {first.fix}" + f" (for {first.subject}; likewise for the others)" * varies


def _one_by_one(group: Group, affects: str | None) -> Iterator[str | None]:
    """A line for each port, or one for all ports of which the same is said. A step that all share comes once."""
    fixes = {each.fix for each in group.findings}
    alike: dict[tuple[str, str | None, str | None], list[Subject]] = defaultdict(list)
    for each in group.findings:
        if each.check == "cable.peer" and each.fix:  # its instruction names the ports
            yield f"{each.observed}: {each.fix}"
            fixes.discard(each.fix)
            continue
        said = "; ".join(dict.fromkeys(filter(None, (wording.values(each), each.evidence))))
        alike[said, each.fix, each.subject.device].append(each.subject)
    for (said, fix, device), subjects in alike.items():
        ports = compress(each.port or "" for each in subjects)
        yield f"{subjects[0] if len(subjects) == 1 else f'{device} ports {ports}'}: {said}"
        yield f"  next: {fix}" if fix and len(fixes) > 1 else None
    yield affects
    yield from (f"next: {fix}" for fix in fixes if fix and len(fixes) == 1)
