"""Configurations as nested mappings: editing them, and taking an edit back."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fabricops.switches.platform import OWN_PREFIX, Tree


def at(tree: Mapping[str, Any], *keys: str) -> Tree:
    """The mapping under these keys, or an empty one."""
    found: Any = tree
    for key in keys:
        found = found.get(key, {})
    if not isinstance(found, dict):
        raise TypeError(f"{' '.join(keys)} is no mapping")
    return found


def made(tree: Tree, *keys: str) -> Tree:
    """The mapping under these keys, which is added if need be."""
    for key in keys:
        tree = tree.setdefault(key, {})
    return tree


def drop(tree: Tree, *keys: str, keep: int = 0) -> None:
    """Remove a value, and the mappings that this leaves empty, but for the `keep` outermost."""
    if keys[-1] not in at(tree, *keys[:-1]):
        return
    del at(tree, *keys[:-1])[keys[-1]]
    if len(keys) > keep + 1 and not at(tree, *keys[:-1]):
        drop(tree, *keys[:-1], keep=keep)


def undo_of(before: Tree, after: Tree, keys: Sequence[str] = ()) -> Iterator[list[Any]]:
    """[keys, old value] for each value that an edit changed or removed, and [keys] for each that it added."""
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if isinstance(new, dict) and (isinstance(old, dict) or key not in before):
            yield from undo_of(old or {}, new, [*keys, key])
            if key not in before:
                yield [[*keys, key]]
        elif key not in before:
            yield [[*keys, key]]
        elif key not in after or old != new:
            yield [[*keys, key], old]


def undone(tree: Tree, undo: Iterable[Sequence[Any]]) -> Tree:
    """A copy with one edit taken back. What someone has added since stays, and so does the mapping that holds it."""
    tree = copy.deepcopy(tree)
    for keys, *old in undo:
        if old:
            made(tree, *keys[:-1])[keys[-1]] = copy.deepcopy(old[0])
        elif not (isinstance(value := at(tree, *keys[:-1]).get(keys[-1]), dict) and value):
            at(tree, *keys[:-1]).pop(keys[-1], None)
    return tree


def is_own(name: str) -> bool:
    return name.startswith(OWN_PREFIX)


def own_name(base: str | None, limit: int = 32) -> str:
    """The name of our variant of someone else's policy, which is never edited itself."""
    return f"{OWN_PREFIX}_{base}"[:limit] if base else OWN_PREFIX


def base_of(name: str | None, policies: Iterable[str], limit: int = 32) -> str | None:
    """Someone else's policy that this name is, or is our variant of."""
    return next((each for each in policies if not is_own(each) and name in (each, own_name(each, limit))), None)


def indented(text: str) -> Tree:
    """A configuration whose indentation nests its lines, each mapped to the lines under it. Comments are left out."""
    tree: Tree = {}
    stack = [(-1, tree)]
    for line in text.splitlines():
        words = line.split()
        if words and not words[0].startswith("!"):
            depth = len(line) - len(line.lstrip())
            while stack[-1][0] >= depth:
                stack.pop()
            stack.append((depth, stack[-1][1].setdefault(" ".join(words), {})))
    return tree
