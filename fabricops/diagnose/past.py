"""What the site's history has of the hours around a failure."""

from __future__ import annotations

import sqlite3
from datetime import UTC, datetime

from fabricops.model.counters import HOUR_S
from fabricops.model.sections.cabling import End

# Fewer errors than this between two runs are what a healthy link shows too.
_ERRORS = 100
_FAULTS = (
    "SELECT device, port, time, name || ': ' || text FROM events WHERE time BETWEEN :since AND :until"
    " AND status IN ('fail', 'warn') AND name IN ('link.state', 'link.flaps', 'link.errors', 'link.ber', 'cable.peer',"
    " 'link.switch-state', 'link.switch-flaps', 'link.switch-errors', 'switch.link', 'switch.errors',"
    " 'switch.watchdog', 'switch.present', 'switch.alive')"
)
_EPISODES = "SELECT device, port, start, what FROM episodes WHERE start BETWEEN :since AND :until"
_GROWTH = (
    "SELECT device, port, time, name || ' grew by ' || CAST(value AS INT) FROM samples"
    f" WHERE time BETWEEN :since AND :until AND (name = 'drops' OR name = 'errors' AND value >= {_ERRORS})"
)


def trouble_around(db: sqlite3.Connection, failed_at: float) -> dict[End, str]:
    """A line for each port, and for each switch under an empty port, that began to fail or counted errors then.

    A fault is recorded by the first run after it, so the hour after counts too. A link that had long been down was
    routed around, and is left out; so is all that the site's first run found, which may have been so for months.
    """
    [first_run] = db.execute("SELECT MIN(time) FROM runs").fetchone()
    span = {"since": failed_at - HOUR_S, "until": failed_at + HOUR_S}
    found: dict[End, str] = {}
    for query in (_FAULTS, _EPISODES, _GROWTH):
        for device, port, time, text in db.execute(query, span):
            if time != first_run:
                end, when = End(device, port), datetime.fromtimestamp(time, UTC)
                found.setdefault(end, f"history, {when:%Y-%m-%d %H:%M} UTC: {str(end).removesuffix(':')} {text}")
    return found
