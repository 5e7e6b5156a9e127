"""The difference of two trees as writes to CONFIG_DB, one line for each row.

SONiC's own `ecnconfig`, `pfcwd` and `config load` write there directly too, and its agents then change the chip
without touching a link. `config apply-patch` would shut each port whose rows it edits.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.sonic import headroom
from fabricops.switches.platforms.sonic.tables import spread
from fabricops.switches.trees import at, made

# The buffer manager answers a new length, MTU or PFC mask with rows of its own, so the mask follows our rows. The
# watchdog reads the mask as it starts.
_USERS = ("CABLE_LENGTH", "PORT", "PORTCHANNEL", "QUEUE", "BUFFER_QUEUE", "BUFFER_PG", "PORT_QOS_MAP", "PFC_WD")
_SPLIT = ("QUEUE", "BUFFER_QUEUE", "BUFFER_PG", "PORT_QOS_MAP")
# A terminal takes lines of up to 4,096 characters.
_FIELDS_IN_A_LINE, _WRITES_IN_A_LINE = 100, 9
_CLI = "sonic-db-cli CONFIG_DB"


def commands(before: Tree, after: Tree) -> list[str]:
    """Maps and profiles are made before ports take them, and removed after ports have let go."""
    after = _with_the_managers_rows(before, after)
    policies = [name for name in {**before, **after} if name.isupper() and name not in _USERS]
    steps = [[write] for table in policies for key in at(after, table) for write in _row(before, after, table, key)]
    steps += [step for table in _USERS for step in _table(before, after, table)]
    steps += [[_call("DEL", table, key)] for table in policies for key in _gone(before, after, table)]
    return [f"sudo -n {step[0]}" if len(step) == 1 else f"sudo -n sh -c {_together(step)}" for step in steps]


def _with_the_managers_rows(before: Tree, after: Tree) -> Tree:
    """A row stays if the buffer manager has made it for just the settings that are to be."""
    rows, profiles = dict(at(after, "BUFFER_PG")), dict(at(after, "BUFFER_PROFILE"))
    for key, row in at(before, "BUFFER_PG").items():
        if rows.get(key) != row and headroom.due_rows(after, key.partition("|")[0]).get(key) == row:
            rows[key] = row
            profiles.setdefault(row["profile"], at(before, "BUFFER_PROFILE", row["profile"]))
    return after | {"BUFFER_PG": rows, "BUFFER_PROFILE": profiles}


def _gone(before: Tree, after: Tree, table: str) -> list[str]:
    return [key for key in at(before, table) if key not in at(after, table)]


def _table(before: Tree, after: Tree, table: str) -> Iterator[list[str]]:
    """Deleting a row resets all that it covers. So it goes first, in one line with the rows that take its place."""
    added = [key for key in at(after, table) if key not in at(before, table)]
    clusters: list[tuple[set[str], list[str]]] = []
    for key in _gone(before, after, table):
        clusters.append((set(spread(key)), [_call("DEL", table, key)]))
    moved = set()
    for key in added if table in _SPLIT else ():
        covers = set(spread(key))
        if met := [cluster for cluster in clusters if cluster[0] & covers]:
            clusters = [cluster for cluster in clusters if not cluster[0] & covers]
            writes = [write for _, earlier in met for write in earlier] + list(_row(before, after, table, key))
            clusters.append((covers.union(*(covered for covered, _ in met)), writes))
            moved.add(key)
    for _, writes in clusters:
        yield from (writes[start:][:_WRITES_IN_A_LINE] for start in range(0, len(writes), _WRITES_IN_A_LINE))
    for key in sorted(at(after, table), key=lambda key: key != "GLOBAL"):
        if table == "PFC_WD" and _restarts_watchdog(before, after, key):
            yield [_call("DEL", table, key), *_row({}, after, table, key)]
        elif key not in moved:
            yield from ([write] for write in _row(before, after, table, key))


def _restarts_watchdog(before: Tree, after: Tree, port: str) -> bool:
    """It takes new times as it runs, but its action and its queues only when it starts."""
    old, new = (
        (at(tree, "PFC_WD", port).get("action"), at(tree, "PORT_QOS_MAP", port).get("pfcwd_sw_enable"))
        for tree in (before, after)
    )
    return port in at(before, "PFC_WD") and old != new


def _row(before: Tree, after: Tree, table: str, key: str) -> Iterator[str]:
    old, new = at(before, table, key), at(after, table, key)
    changed = [(field, str(value)) for field, value in new.items() if old.get(field) != value]
    for start in range(0, len(changed), _FIELDS_IN_A_LINE):
        yield _call("HSET", table, key, *(word for pair in changed[start:][:_FIELDS_IN_A_LINE] for word in pair))
    if removed := [field for field in old if field not in new]:
        yield _call("HDEL", table, key, *removed)


def _call(verb: str, table: str, key: str, *words: str) -> str:
    return f"{_CLI} {verb} {shlex.join([f'{table}|{key}', *words])}"


def _together(writes: list[str]) -> str:
    """One word for `sh -c`, in double quotes where that reads better and means the same."""
    script = " && ".join(writes)
    return shlex.quote(script) if re.search(r'["$`\\!]', script) else f'"{script}"'


def as_tables(lines: list[str]) -> str:
    """For `config load`, which merges: what the lines would add to an empty switch."""
    tables: Tree = {}
    for words in map(shlex.split, lines):
        key, *pairs = words[words.index("HSET") + 1 :]
        made(tables, *key.split("|", 1)).update(zip(pairs[::2], pairs[1::2], strict=True))
    return json.dumps(tables, indent=4, sort_keys=True)
