"""The episodes in the store: which of them count against a link, and which are excused."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from fabricops.history.episodes import BY_ANY_SIGN, QUIET_S, cable_at, continues, signs
from fabricops.history.on_node import reported_by
from fabricops.history.tables import add_event
from fabricops.model.evidence import Unreadable
from fabricops.model.facts import Facts, each_node
from fabricops.model.finding import Report
from fabricops.model.past import Episode, Past
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site

# What a change has done to the counters stays in view for as long as their baseline may be old.
_AFTER_APPLY_S = 2 * QUIET_S
APPLY, REPAIR, SERVICE = "apply", "repair", "service"


def past_before(db: sqlite3.Connection, time: float) -> Past:
    episodes: dict[End, list[Episode]] = defaultdict(list)
    query = "SELECT device, port, start, last, what, open FROM episodes WHERE cleared IS NULL AND start <= ?"
    for device, port, *episode in db.execute(f"{query} ORDER BY start", (time,)):
        episodes[End(device, port)].append(Episode(*episode))
    service = {End(device, port): counts for device, port, counts in db.execute("SELECT * FROM service")}
    disabled = {end for end, counts in service.items() if counts is None}
    returned = {end: json.loads(counts) for end, counts in service.items() if counts}
    return Past(dict(episodes), {end: parts_at(db, end) for end in episodes}, disabled, returned)


def parts_at(db: sqlite3.Connection, end: End) -> dict[str, str]:
    row = db.execute("SELECT reading FROM ports WHERE device = ? AND port = ?", end).fetchone()
    return dict(json.loads(row[0]).get("parts", {})) if row else {}


def take_from_nodes(db: sqlite3.Connection, facts: Facts) -> None:
    """Add the episodes that the nodes' own checkers have seen between the controller's runs."""
    new = []
    for node in facts.memo(each_node):
        with suppress(Unreadable):  # link.history says so
            for nic, kept in reported_by(node.evidence).items():
                link = End(node.node.name, nic)
                new += [(link, each) for each in kept.episodes if add(db, facts.site, link, each._replace(open=False))]
    _excuse_outages(db, facts, new)


def take_from_report(
    db: sqlite3.Connection, facts: Facts, report: Report, judged: Callable[[End], bool], rebooted: Collection[str]
) -> None:
    site, time = facts.site, facts.snapshot.time
    seen, new = signs(site, report.findings, BY_ANY_SIGN), []
    for link in [End(*row) for row in db.execute("SELECT device, port FROM episodes WHERE open")]:
        if link not in seen and judged(link):
            db.execute("UPDATE episodes SET open = 0 WHERE device = ? AND port = ?", link)
    for link, what in seen.items():
        episode = Episode(time, time, what or "")
        if what and add(db, site, link, episode, "its node had rebooted" if link.device in rebooted else None):
            new.append((link, episode))
    _excuse_outages(db, facts, new)


def add(db: sqlite3.Connection, site: Site, link: End, episode: Episode, cleared: str | None = None) -> bool:
    """Join an episode to the one that it continues; or else store it, and say that it is new."""
    where = "device = ? AND port = ?"
    for row in db.execute(f"SELECT start, last, what, open FROM episodes WHERE {where}", link).fetchall():
        if continues(Episode(*row), episode.start, episode.last):
            update = f"UPDATE episodes SET last = MAX(last, ?), open = open OR ? WHERE {where} AND start = ?"
            db.execute(update, (episode.last, episode.open, *link, row[0]))
            return False
    cable = cable_at(site, link)
    for device in {link.device, *((cable.a.chassis, cable.b.chassis) if cable else ())}:
        if _follows_apply(db, device, episode.start):
            cleared = f"`apply` had changed {device}"
    if db.execute(
        f"SELECT 1 FROM events WHERE {where} AND name = ? AND time >= ?", (*link, REPAIR, episode.last + QUIET_S)
    ).fetchone():
        cleared = "mended"
    db.execute("INSERT INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?)", (*link, *episode, cleared))
    return True


def _follows_apply(db: sqlite3.Connection, device: str, time: float) -> bool:
    """Whether this is the first look at a device since `apply` disturbed it."""
    [run] = db.execute("SELECT MAX(time) FROM runs WHERE time < ?", (time,)).fetchone()
    query = "SELECT 1 FROM events WHERE device = ? AND port = '' AND name = ? AND time BETWEEN ? AND ?"
    return bool(db.execute(query, (device, APPLY, max(run or 0, time - _AFTER_APPLY_S), time)).fetchone())


def clear(db: sqlite3.Connection, link: End, why: str) -> int:
    """Count none of a link's episodes against it any more. Returns how many did."""
    return db.execute(
        "UPDATE episodes SET cleared = ? WHERE device = ? AND port = ? AND cleared IS NULL", (why, *link)
    ).rowcount


def note_apply(db: sqlite3.Connection, devices: Iterable[str], time: float, text: str) -> None:
    for device in devices:
        add_event(db, (device, ""), time, APPLY, text)


def note_service(db: sqlite3.Connection, port: End, time: float, text: str, counts: object = None) -> None:
    """A port is out of service now or, with the `counts` that its link showed then, back in it."""
    add_event(db, port, time, SERVICE, text)
    db.execute("REPLACE INTO service VALUES (?, ?, ?)", (*port, None if counts is None else json.dumps(counts)))


def _excuse_outages(db: sqlite3.Connection, facts: Facts, new: Collection[tuple[End, Episode]]) -> None:
    """When most of a switch's links to nodes, or to switches, fail together, the switch was out."""
    site, in_scope = facts.site, set(facts.scope.nodes)
    times: dict[tuple[str, bool], set[float]] = defaultdict(set)
    for link, episode in new:
        cable = cable_at(site, link)
        for end in (cable.a, cable.b) if cable else ():
            if end.chassis in site.switches:
                times[end.chassis, link.device in site.nodes].add(episode.start // QUIET_S * QUIET_S)
    links: dict[tuple[str, bool], set[End]] = defaultdict(set)
    for cable in (cable for fabric in site.fabrics.values() for cable in fabric.cables) if times else ():
        to_node = cable.a.device in site.nodes
        for group in ((cable.a.chassis, to_node), (cable.b.chassis, to_node)):
            if group in times and (not to_node or cable.a.device in in_scope):
                links[group].add(cable.a if to_node else min(cable.a, cable.b))
    around = "device = ? AND port = ? AND start BETWEEN ? AND ?"
    for group, hours in times.items():
        for span in ((hour - QUIET_S, hour + 2 * QUIET_S) for hour in hours):
            hit = [
                each
                for each in links[group]
                if db.execute(f"SELECT 1 FROM episodes WHERE {around}", (*each, *span)).fetchone()
            ]
            if len(hit) > max(1, len(links[group]) / 2):
                why = f"most links of {group[0]} failed together"
                db.executemany(f"UPDATE episodes SET cleared = ? WHERE {around}", [(why, *each, *span) for each in hit])
