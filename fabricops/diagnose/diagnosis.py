"""A log's first error and the part that it points at, as a report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fabricops.diagnose.causes import CAUSES, HEALTHY, LINK, NOT_NETWORK, PATH, UNDECIDED
from fabricops.diagnose.first_error import Origin, first_error
from fabricops.diagnose.log import Event, Log, plain_address
from fabricops.diagnose.pairs import Blame, blame_pairs, blame_sides, failed_pairs, listed, writer
from fabricops.model.finding import Finding, Report, Status, Subject

if TYPE_CHECKING:
    from fabricops.diagnose.locating import Locator

_VERDICTS = {NOT_NETWORK: Status.PASS, HEALTHY: Status.PASS, UNDECIDED: Status.UNKNOWN}
_EVIDENCE_LINES = 6
_MOST_SUSPECTS = 200


def diagnosis(log: Log, locator: Callable[[float], Locator] | None = None, nodes: Collection[str] = ()) -> Report:
    """`locator` makes the site's Locator for the time of the failure. `nodes` are the job's, if the scheduler told."""
    origin = first_error(log)
    cause, events = CAUSES[origin.cause], origin.events
    failed_at = min((each.time for each in events if each.time), default=None)
    blame = _blame(log, origin, (lambda: locator(failed_at or log.written)) if locator else None, nodes)
    verdict = _VERDICTS.get(cause.kind, Status.FAIL)
    exceptions = listed(each.exception for each in events)
    said = "; ".join(
        filter(None, (cause.said + "".join(f" ({name})" for name in exceptions[:3]), blame.said, origin.remark))
    )
    device, _, port = blame.suspects[0].partition(":") if len(blame.suspects) == 1 else ("", "", "")
    main = Finding(
        "diagnose.cause",
        Status.WARN if cause.kind == NOT_NETWORK else verdict,
        Subject(None, device, port or None) if device and "::" not in blame.suspects[0] else Subject("job"),
        origin.cause,
        observed=said,
        evidence="\n".join([*_quoted(events), *blame.past[:_EVIDENCE_LINES]]) or None,
        fix=None if cause.kind == HEALTHY else blame.fix or cause.fix,
        affects=blame.hosts,
    )
    summary: dict[str, Any] = {
        "kind": cause.kind,
        "cause": origin.cause,
        "hosts": list(blame.hosts),
        "devices": list(blame.devices),
        "suspects": list(blame.suspects[:_MOST_SUSPECTS]),
        "ranks": sorted({rank for each in events for rank in each.ranks}),
        "peers": listed(each.peer and plain_address(each.peer) for each in events),
        "setting": cause.setting,
        "failed_at": failed_at,
    }
    return Report.of([main, *_others(origin.others)], failed_at or 0.0, summary=summary)._replace(verdict=verdict)


def _blame(log: Log, origin: Origin, locator: Callable[[], Locator] | None, nodes: Collection[str]) -> Blame:
    kind = CAUSES[origin.cause].kind
    each_rank = (writer(each)._replace(rank=rank) for each in origin.events for rank in each.ranks or [None])
    sides = list(dict.fromkeys(each_rank))
    if kind == PATH:
        # A NIC that has lost its link may fail its own sends at once, and so tell of one more connection.
        unsent = [each for each in origin.others if each.cause == "queue-error" and each.remote_gid and locator]
        pairs = failed_pairs(log, [*origin.events, *unsent])
        return locator().pairs(pairs) if locator else blame_pairs(pairs)
    if kind == LINK and locator:
        return locator().ports(sides)
    if origin.cause in ("none", "no-error"):
        return Blame("")
    plain = blame_sides(sides)
    if kind != UNDECIDED:
        return plain
    seen = plain._replace(suspects=())
    return (locator and (nodes or log.hosts) and locator().nodes(nodes or log.hosts)) or seen


def _quoted(events: Sequence[Event]) -> list[str]:
    """A line of each host before a second one of any."""
    first = list({each.host: each for each in reversed(events)}.values())[::-1]
    several = len({each.source for each in events}) > 1
    shown = list(dict.fromkeys([*first[:_EVIDENCE_LINES], *events[:_EVIDENCE_LINES]]))[:_EVIDENCE_LINES]
    more = [f"and {len(events) - len(shown):,} more"] * (len(events) > len(shown))
    return [f"{each.source}: {each.text}" if several else each.text for each in shown] + more


def _others(events: Sequence[Event]) -> Iterator[Finding]:
    by_cause = defaultdict(list)
    for event in events:
        by_cause[event.cause].append(event)
    for name, own in by_cause.items():
        said, hosts = CAUSES[name].said.partition(", ")[0], listed(each.host for each in own)
        yield Finding("diagnose.other", Status.WARN, Subject("job"), name, None, said, own[0].text, affects=hosts)
