"""The lines that turn one NX-OS configuration into another. Each takes effect at once, so their order matters."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.nxos import routing_lines
from fabricops.switches.platforms.nxos.text import CLASS_MAP, POLICY_KINDS, attached, definition, heading
from fabricops.switches.trees import at

Named = tuple[str, str]
_KINDS = (CLASS_MAP, *POLICY_KINDS)


def commands(before: Tree, after: Tree) -> list[str]:
    """New policies are made before the old ones go. One that keeps its name and changes is detached and made anew."""
    old, new = ([(kind, name) for kind in _KINDS for name in at(tree, kind)] for tree in (before, after))
    changed = {(kind, name) for kind, name in old if at(after, kind).get(name) not in (None, before[kind][name])}
    changed |= {
        ("qos", name)
        for name, policy in at(before, "qos").items()
        if any((CLASS_MAP, member.split()[-1]) in changed for member, _ in policy)
    }
    held, wanted = _holders(before), _holders(after)
    bare = {
        holder: {slot: line for slot, line in slots.items() if (slot, attached(line)) not in changed}
        for holder, slots in held.items()
    }
    # First, since under an interface the same words would set that port's watchdog.
    lines = list(_slots(at(before, "global"), at(after, "global")))
    lines += [*_blocks(held, bare), *_removals(before, [each for each in old if each in changed])]
    for kind, name in new:
        if (kind, name) not in old or (kind, name) in changed:
            lines += definition(kind, name, after[kind][name])
    gone = [each for each in old if each not in new and each not in changed]
    return [*lines, *_blocks(bare, wanted), *_removals(before, gone), *routing_lines.changes(before, after)]


def _holders(tree: Tree) -> dict[str, dict[str, str]]:
    return {"system qos": at(tree, "system")} | {f"interface {n}": each for n, each in at(tree, "interface").items()}


def _blocks(before: dict[str, dict[str, str]], after: dict[str, dict[str, str]]) -> Iterator[str]:
    for holder in {**before, **after}:
        if lines := list(_slots(before.get(holder, {}), after.get(holder, {}), replaces=holder == "system qos")):
            yield from (holder, *(f"  {line}" for line in lines))


def _slots(before: dict[str, str], after: dict[str, str], *, replaces: bool = False) -> Iterator[str]:
    """A port takes no second policy of one kind, where the system's new one replaces the old."""
    for slot in {**before, **after}:
        old, new = before.get(slot), after.get(slot)
        if old and old != new and (not new or (slot in POLICY_KINDS and not replaces)):
            yield f"no {old.removesuffix(' no-stats').removesuffix(' send-tlv')}"
        if new and old != new:
            yield new


def _removals(tree: Tree, named: Collection[Named]) -> list[str]:
    in_order = sorted(named, key=lambda each: each[0] == CLASS_MAP)
    return [f"no {heading(kind, name, tree[kind][name])}" for kind, name in in_order]
