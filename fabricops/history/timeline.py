"""Asking the history: what happened to a part, and which links have been the worst."""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from fabricops.history.episodes import cable_at, link_of
from fabricops.history.tables import GROWING, LIGHT
from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.hostlist import natural_key
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site


class Event(NamedTuple):
    """`name` is a check's id, with a `status`; or `episode`, `card`, `cable`, `repair`, `apply` or `service`."""

    time: float
    subject: str
    name: str
    item: str | None
    status: str | None
    text: str


class Sample(NamedTuple):
    time: float
    subject: str
    name: str
    value: float


class Record(NamedTuple):
    """What a link has done, at both of its ends. `episodes` are those that were not excused."""

    link: End
    episodes: int
    drops: int
    errors: int


def ports_of(site: Site, subject: str) -> list[End]:
    """Both ends of a link; or a device itself, with an empty port, and the ends of all its links."""
    device, _, port = subject.partition(":")
    device = site.node_names.find(device) or device
    known = [*site.nodes, *site.absent, *site.switches, *site.fabrics]
    if device.partition("/")[0] not in known:
        raise InputError(f"intent has no node, switch or fabric '{device}': {did_you_mean(device, known)}")
    cables = [cable for each in site.fabrics.values() for cable in (*each.cables, *each.reserved_cables)]
    own = {end: cable for cable in cables for end in (cable.a, cable.b) if device in (end.device, end.chassis)}
    nics = [End(device, nic) for nic in site.nodes[device].type.nics] if device in site.nodes else []
    if port and End(device, port) not in (*own, *nics):
        ports = [end.port for end in (*own, *nics)]
        raise InputError(f"intent has no link at {device}:{port}: {did_you_mean(port, ports)}")
    near = [End(device, port)] if port else [End(device, ""), *nics, *own]
    return list(dict.fromkeys([*near, *(own[end].other(end) for end in near if end in own)]))


def _rows(db: sqlite3.Connection, query: str, ports: Collection[End], span: tuple[float, float]) -> Iterator[Any]:
    for end in ports:
        for time, *rest in db.execute(query, (*end, *span)):
            yield time, str(end).removesuffix(":"), *rest


def events(db: sqlite3.Connection, ports: Collection[End], since: float, until: float) -> list[Event]:
    where = "WHERE device = ? AND port = ? AND"
    changes = f"SELECT time, name, NULLIF(item, ''), NULLIF(status, ''), text FROM events {where} time BETWEEN ? AND ?"
    spells = (
        "SELECT start, 'episode', NULL, NULL, what || COALESCE('; it does not count: ' || cleared, '')"
        f" FROM episodes {where} last >= ? AND start <= ?"
    )
    found = (Event(*row) for query in (changes, spells) for row in _rows(db, query, ports, (since, until)))
    return sorted(found, key=lambda each: each[:3])


def samples(db: sqlite3.Connection, ports: Collection[End], since: float, until: float) -> list[Sample]:
    query = "SELECT time, name, value FROM samples WHERE device = ? AND port = ? AND time BETWEEN ? AND ?"
    return sorted(Sample(*row) for row in _rows(db, query, ports, (since, until)))


def records(db: sqlite3.Connection, site: Site, since: float, until: float) -> list[Record]:
    """Of every link that has failed or counted anything, the worst first: by episodes, then drops, then errors."""
    sums: dict[End, dict[str, int]] = defaultdict(lambda: dict.fromkeys(("episodes", *GROWING), 0))
    grown = f"SELECT device, port, name, SUM(value) FROM samples WHERE time BETWEEN ? AND ? AND name != '{LIGHT}'"
    spells = (
        "SELECT device, port, 'episodes', COUNT(*) FROM episodes WHERE last >= ? AND start <= ?"
        " AND COALESCE(cleared, 'mended') = 'mended'"
    )
    for query in (grown, spells):
        for device, port, name, total in db.execute(f"{query} GROUP BY +device, port, 3", (since, until)):
            of_link = sums[link_of(site, End(device, port))]
            # Both ends count the same drop, and each its own errors.
            of_link[name] = max(of_link[name], int(total)) if name == "drops" else of_link[name] + int(total)
    found = (Record(link, **each) for link, each in sums.items())
    return sorted(found, key=lambda each: (-each.episodes, -each.drops, -each.errors, natural_key(str(each.link))))


def far_end(site: Site, end: End) -> End | None:
    cable = cable_at(site, end)
    return cable.other(end) if cable else None
