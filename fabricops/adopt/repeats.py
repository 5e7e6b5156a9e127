"""Patterns as intent writes them. Those that differ only in their devices and first ports are one rule, repeated."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from fabricops.adopt.patterns import HOSTS, RAILS, UPLINKS, Grade, Pattern
from fabricops.adopt.rules import EVENLY_SPACED, spacing
from fabricops.model.hostlist import compress

Slots = list[str | None]


class Repeated(list[str | None]):
    """A rule's list of devices, which is best written with each of its `parts` on lines of its own."""

    def __init__(self, parts: Sequence[Slots]) -> None:
        super().__init__(item for part in parts for item in part)
        self.parts = parts


def written(patterns: Sequence[Pattern], usual: Grade) -> list[dict[str, Any]]:
    """The entries of `cabling`. `usual` is the fabric's rate and length."""
    order = {id(pattern): at for at, pattern in enumerate(patterns)}
    above = {column.switch for pattern in patterns if pattern.kind == UPLINKS for column in pattern.columns}
    alike: dict[object, list[list[Pattern]]] = defaultdict(list)
    for pattern in sorted(patterns, key=lambda each: -len(each.rows)):
        ports = [column.port for column in pattern.columns]
        own = (ports[0], above.isdisjoint(pattern.rows.values())) if pattern.kind == UPLINKS else tuple(ports)
        groups = alike[pattern.kind, pattern.links, pattern.mirrored, pattern.grade, own]
        group = next((group for group in groups if _joins(pattern, group[0])), None)
        if group is None:
            groups.append([pattern])
        else:
            group.append(pattern)
    rules = [(group[0], sorted(group, key=lambda each: order[id(each)])) for same in alike.values() for group in same]
    return [_rule(model, group, usual) for model, group in sorted(rules, key=lambda rule: order[id(rule[1][0])])]


def _uppers(pattern: Pattern) -> dict[int, str]:
    return {int(column.port): column.switch for column in pattern.columns[:: pattern.links]}


def _step(ports: Mapping[int, str], links: int) -> int:
    return spacing(ports) if len(ports) >= EVENLY_SPACED else links


def _joins(pattern: Pattern, model: Pattern) -> bool:
    """Whether it fits the model's steps, without more than half of its slots being empty for that."""
    sides = [(pattern.rows, model.rows, model.stride)]
    if pattern.kind == UPLINKS:
        sides.append((_uppers(pattern), _uppers(model), _step(_uppers(model), model.links)))
    for own, theirs, step in sides:
        sparser = len(own) > EVENLY_SPACED and spacing(own) != step
        if spacing(own) % step or sparser or 2 * min(len(own), len(theirs)) < max(len(own), len(theirs)):
            return False
    return True


def _rule(model: Pattern, group: Sequence[Pattern], usual: Grade) -> dict[str, Any]:
    stride = -model.stride if model.mirrored else model.stride
    # Counting down, a row starts at its highest port.
    rows = [{first + model.columns[0].offset: name for first, name in each.rows.items()} for each in group]
    firsts = _firsts(rows, stride)
    devices = _listed([_slots(own, first, stride) for own, first in zip(rows, firsts, strict=True)])
    first_port = firsts[0] if len(set(firsts)) == 1 else firsts
    nics = [column.port for column in model.columns]
    rule: dict[str, Any]
    if model.kind == UPLINKS:
        lowest, step = min(_uppers(model)), _step(_uppers(model), model.links)
        uppers = _listed([_slots(_uppers(each), lowest, step) for each in group])
        rule = {"lower": devices, "upper": uppers, "links": model.links}
        rule |= {"lower_first_port": lowest, "upper_first_port": first_port}
        strides = {"lower_stride": step, "upper_stride": stride}
    else:
        leaves = _listed([list(dict.fromkeys(column.switch for column in each.columns)) for each in group])
        rule = {"nodes": devices, "nics": nics, {RAILS: "leaves", HOSTS: "leaf"}[model.kind]: leaves}
        rule["first_port"] = first_port
        strides = {"stride": stride}
    rule |= {key: value for key, value in strides.items() if value != model.links}
    rule |= {"repeat": len(group)} if len(group) > 1 else {}
    grades = zip(("rate_gbps", "cable_length_m"), model.grade, usual, strict=True)
    return {model.kind: rule | {key: value for key, value, default in grades if value and value != default}}


def _firsts(rows: Sequence[Mapping[int, str]], stride: int) -> list[int]:
    """Each group's first port. One that only lacks its first few rows starts where the others do."""
    start = min if stride > 0 else max
    own = [start(each) for each in rows]
    common, longest = start(own), max(map(len, rows))
    return [common if not (at - common) % stride and 2 * (at - common) // stride < longest else at for at in own]


def _slots(names: Mapping[int, str], first: int, stride: int) -> Slots:
    return [names.get(at) for at in range(first, max(names) + 1 if stride > 0 else min(names) - 1, stride)]


def _listed(groups: Sequence[Slots]) -> str | Repeated:
    """One hostlist, where no slot is empty. The groups are made equally long."""
    longest = max(map(len, groups))
    padded = [[*group, *[None] * (longest - len(group))] for group in groups]
    if all(map(all, padded)):
        return compress((str(name) for group in padded for name in group), keep_order=True)
    return Repeated([_folded(group) for group in padded])


def _folded(slots: Slots) -> Slots:
    parts: Slots = []
    for empty, run in groupby(slots, key=lambda name: name is None):
        own = list(run)
        parts += own if empty else [compress(map(str, own), keep_order=True)]
    return parts
