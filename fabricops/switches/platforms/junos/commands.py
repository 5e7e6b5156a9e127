"""The lines that turn one Junos configuration into another, in one commit."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.junos import routing_lines
from fabricops.switches.platforms.junos.text import HOLDERS, KINDS, definition
from fabricops.switches.trees import at


def commands(before: Tree, after: Tree) -> list[str]:
    """An object that changes is deleted and set anew, since `set` adds to a list."""
    lines = []
    for kind in KINDS:
        old, new = at(before, kind), at(after, kind)
        for name in {**old, **new}:
            if _meaning(old.get(name)) != _meaning(new.get(name)):
                lines += [f"delete class-of-service {kind} {name}"] if name in old else []
                lines += [f"set {line}" for line in definition(kind, name, new[name])] if name in new else []
    for holder, path in HOLDERS.items():
        for name in {**at(before, holder), **at(after, holder)}:
            old, new = at(before, holder, name), at(after, holder, name)
            gone = _emptied(old, new) if holder == "bindings" else (slot for slot in old if slot not in new)
            lines += [f"delete {path} {name} {slot}".rstrip() for slot in dict.fromkeys(gone)]
            lines += [
                f"set {path} {name} {slot} {value}".rstrip() for slot, value in new.items() if old.get(slot) != value
            ]
    return [*lines, *routing_lines.changes(before, after)]


def _meaning(body: list[str] | None) -> list[str] | None:
    """Junos shows statements in an order of its own."""
    return body and sorted(body)


def _emptied(old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    """What to delete, so that neither an empty unit nor an empty entry stays."""
    for slot in old:
        if slot not in new:
            unit = re.match(r"unit \S+ ", slot)
            yield "" if not new else unit[0] if unit and not any(each.startswith(unit[0]) for each in new) else slot
