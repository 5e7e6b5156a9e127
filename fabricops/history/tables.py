"""The tables of a site's history, and how they thin with age. They live in the store's SQLite file."""

from __future__ import annotations

import sqlite3

DAY_S = 86400
# Samples are summed by the day after the first of these ages, and by the week after the second.
_BY_DAY_AFTER_S, _BY_WEEK_AFTER_S, KEPT_S = 2 * DAY_S, 60 * DAY_S, 400 * DAY_S
# Of events, and of samples. Past it the oldest go, which keeps the history under 2 GB whatever the site does.
MAX_ROWS = 5_000_000

GROWING = ("errors", "drops")
LIGHT = "light"

TABLES = (
    "CREATE TABLE runs (time REAL PRIMARY KEY)",
    # What is wrong now. `purpose` is that of the command whose word it is.
    "CREATE TABLE verdicts (device TEXT, port TEXT, name TEXT, item TEXT, fabric TEXT, purpose TEXT, status TEXT,"
    " since REAL, seen REAL, expected TEXT, observed TEXT, evidence TEXT, fix TEXT, nodes INTEGER,"
    " PRIMARY KEY (device, port, name, item, fabric))",
    # `name` is a check's id, or one of `card`, `cable`, `repair`, `apply` and `service`.
    "CREATE TABLE events (device TEXT, port TEXT, time REAL, name TEXT, item TEXT, status TEXT, text TEXT,"
    " PRIMARY KEY (device, port, time, name, item)) WITHOUT ROWID",
    "CREATE INDEX events_by_time ON events (time)",
    # The last reading of each port, as JSON.
    "CREATE TABLE ports (device TEXT, port TEXT, reading TEXT, PRIMARY KEY (device, port)) WITHOUT ROWID",
    # A counter's growth since the run before, where it grew, or a level of light, where it moved.
    "CREATE TABLE samples (time REAL, device TEXT, port TEXT, name TEXT, value REAL,"
    " PRIMARY KEY (time, device, port, name)) WITHOUT ROWID",
    "CREATE INDEX samples_by_port ON samples (device, port, time)",
    # `cleared` says why an episode no longer counts against its link.
    "CREATE TABLE episodes (device TEXT, port TEXT, start REAL, last REAL, what TEXT, open INTEGER, cleared TEXT,"
    " PRIMARY KEY (device, port, start))",
    # The ports that are out of service, and those that are back, with the `counts` of their link when they returned.
    "CREATE TABLE service (device TEXT, port TEXT, counts TEXT, PRIMARY KEY (device, port))",
)


def add_event(
    db: sqlite3.Connection, place: tuple[str, str], time: float, name: str, text: str, status: str = "", item: str = ""
) -> None:
    db.execute("REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", (*place, time, name, item, status, text))


def thin(db: sqlite3.Connection, now: float) -> None:
    """Episodes that still count against a link are never dropped."""
    for age, step in ((_BY_DAY_AFTER_S, DAY_S), (_BY_WEEK_AFTER_S, 7 * DAY_S)):
        fine = f"FROM samples WHERE time < {(now - age) // step * step} AND time != CAST(time / {step} AS INT) * {step}"
        start = f"CAST(time / {step} AS INT) * {step}"
        db.execute(
            f"INSERT INTO samples SELECT {start}, device, port, name, IIF(name = '{LIGHT}', MIN(value), SUM(value))"
            f" {fine} GROUP BY 1, 2, 3, 4 ON CONFLICT DO UPDATE SET"
            f" value = IIF(name = '{LIGHT}', MIN(value, excluded.value), value + excluded.value)"
        )
        db.execute(f"DELETE {fine}")
    for table in ("runs", "events", "samples"):
        db.execute(f"DELETE FROM {table} WHERE time < ?", (now - KEPT_S,))
        newest_to_go = f"SELECT time FROM {table} ORDER BY time DESC LIMIT 1 OFFSET {MAX_ROWS}"
        db.execute(f"DELETE FROM {table} WHERE time <= ({newest_to_go})")
    db.execute("DELETE FROM episodes WHERE cleared IS NOT NULL AND NOT open AND last < ?", (now - KEPT_S,))
    db.execute("DELETE FROM verdicts WHERE seen < ?", (now - KEPT_S,))
