"""`config apply-patch` and `config rollback`: what each release refuses, and which ports it shuts on the way."""

from __future__ import annotations

from collections.abc import Iterator

from fabricops.lab.switches.emulator import State
from fabricops.lab.switches.platforms.sonic.agents import RELEASES, sku_of

_NEED_THE_PORT_DOWN = ("BUFFER_PG", "BUFFER_QUEUE", "PORT_QOS_MAP", "QUEUE")
TUNABLE = ("green_min_threshold", "green_max_threshold", "green_drop_probability")


def operate(tables: State, operation: State) -> None:
    """Raises KeyError for a path that is not there."""
    *keys, last = (key.replace("~1", "/").replace("~0", "~") for key in operation["path"].split("/")[1:])
    for key in keys:
        tables = tables[key]
    if operation["op"] != "add":
        del tables[last]
    if operation["op"] != "remove":
        tables[last] = operation["value"]


def changed_rows(old: State, new: State) -> Iterator[tuple[str, str]]:
    for table in {**old, **new}:
        before, after = old.get(table, {}), new.get(table, {})
        yield from ((table, key) for key in {**before, **after} if before.get(key) != after.get(key))


def illegal_tables(state: State, new: State) -> Iterator[str]:
    old, release = state["running"], state.get("release", RELEASES[0])
    for table, key in changed_rows(old, new):
        before, after = (tables.get(table, {}).get(key, {}) for tables in (old, new))
        fields = {field for field in {**before, **after} if before.get(field) != after.get(field)}
        replaces = before.keys() == after.keys() and sku_of(state).is_listed
        if table == "PFC_WD":
            is_legal = sku_of(state).is_listed and table in old
        elif table == "WRED_PROFILE" and release <= "202505":
            is_legal = replaces and fields <= set(TUNABLE) and (release > "202411" or key == "AZURE_LOSSLESS")
        elif table == "BUFFER_PROFILE" and (release <= "202505" or (before and after)):
            is_legal = replaces and fields <= {"dynamic_th", "xoff"}
        else:
            is_legal = True
        if not is_legal:
            yield table


def ports_shut(old: State, new: State) -> set[str]:
    ports = {key.partition("|")[0] for table, key in changed_rows(old, new) if table in _NEED_THE_PORT_DOWN}
    return {port for port in ports if old["PORT"].get(port, {}).get("admin_status") == "up"}
