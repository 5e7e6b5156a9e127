"""Finding a port's rows in CONFIG_DB, where one key may list several ports and a range of queues or groups."""

from __future__ import annotations

from collections.abc import Iterator

from fabricops.switches.platform import Tree
from fabricops.switches.readers import numbers
from fabricops.switches.trees import at, made


def named(entry: Tree, field: str) -> str:
    """The name that a field refers to. Older releases write it as `[TABLE|name]`."""
    return str(entry.get(field, "")).rstrip("]").rpartition("|")[2]


def key_of(table: Tree, port: str, index: int | None = None) -> str | None:
    exact = port if index is None else f"{port}|{index}"
    return exact if exact in table else next((key for key in table if port in key and exact in spread(key)), None)


def spread(key: str) -> Iterator[str]:
    names, bar, indexes = key.partition("|")
    for name in names.split(","):
        yield from (f"{name}|{index}" for index in numbers(indexes)) if bar else [name]


def rows_of(tree: Tree, table: str) -> dict[str, Tree]:
    """A whole table, with a key for each single port, queue or group."""
    return {each: entry for key, entry in at(tree, table).items() for each in spread(key)}


def entry_of(tree: Tree, table: str, port: str, index: int | None = None) -> Tree:
    return at(tree, table, key_of(at(tree, table), port, index) or "")


def own_entry(tree: Tree, table: str, port: str, index: int | None = None) -> Tree:
    """The port's entry, split off from one that it shares."""
    entries, exact = made(tree, table), port if index is None else f"{port}|{index}"
    key = key_of(entries, port, index)
    if key and key != exact:
        shared = entries.pop(key)
        entries |= {each: dict(shared) for each in spread(key)}
    return made(entries, exact)


def paused_on(tree: Tree, port: str) -> list[int]:
    return numbers(entry_of(tree, "PORT_QOS_MAP", port).get("pfc_enable", ""))


def channel_of(tree: Tree, port: str) -> str | None:
    return next((key.partition("|")[0] for key in at(tree, "PORTCHANNEL_MEMBER") if key.endswith(f"|{port}")), None)
