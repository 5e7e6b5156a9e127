"""What goes next. Each queue goes by itself, so one that waits for a drain holds up no other."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from fabricops.deploy.area import all_areas, device_of
from fabricops.deploy.drains import EMPTY, IN_SERVICE, Drains
from fabricops.deploy.selection import disrupted, unit_of
from fabricops.model.change import Change
from fabricops.model.sections.rollout import share_of
from fabricops.model.site import Site
from fabricops.schedulers.base import NodeState


class Pending(NamedTuple):
    """A batch that has not begun. `quiet` are the nodes that must be empty for it."""

    devices: tuple[str, ...]
    changes: tuple[Change, ...]
    areas: tuple[str, ...]
    quiet: tuple[str, ...]
    canary: bool = False


class Queue(Protocol):
    def __bool__(self) -> bool:
        """Something is left to do."""

    def next(self, drains: Drains) -> Pending | None:
        """A job whose nodes are empty, once it has drained what it needs; None while it has to wait."""

    def finish(self, pending: Pending, made: Collection[Change]) -> None: ...

    def needs(self) -> Collection[str]:
        """The nodes that must not be resumed yet."""


def protected_hosts(site: Site) -> list[str]:
    """The hosts that others depend on, in the order in which they may go down: standby managers before masters."""
    sections = (fabric.subnet_manager for fabric in site.fabrics.values() if fabric.subnet_manager)
    ranked = [(-rank, manager.host) for section in sections for rank, manager in enumerate(section.managers)]
    managers = list(dict.fromkeys(host for _, host in sorted(ranked, reverse=True)))[::-1]
    return list(dict.fromkeys([*managers, *filter(None, [site.rollout.controller])]))


class NodeQueue:
    """Nodes in batches, the idle ones first. An area's first nodes are a canary."""

    def __init__(self, site: Site, changes: Iterable[Change], proven: Iterable[str] = ()) -> None:
        by_node: dict[str, list[Change]] = {}
        for change in changes:
            by_node.setdefault(device_of(change), []).append(change)
        self._protected = protected_hosts(site)
        order = [node for node in (*site.nodes, *by_node) if node not in self._protected] + self._protected
        self._pending = {node: by_node[node] for node in order if node in by_node}
        self._quiet = {node: disrupted(changes) for node, changes in self._pending.items()}
        self._proven = set(proven)
        self._canary = site.rollout.canary
        self._size = max(1, share_of(site.rollout.batch, len(site.nodes)))

    def __bool__(self) -> bool:
        return bool(self._pending)

    def needs(self) -> Collection[str]:
        return self._all_quiet(self._pending)

    def finish(self, pending: Pending, made: Collection[Change]) -> None:
        self._proven.update(change.area for change in made)
        for node in pending.devices:
            del self._pending[node]

    def next(self, drains: Drains) -> Pending | None:
        while True:
            states = drains.look(self.needs())
            draining = [node for node in drains.ours if states.get(node) is NodeState.DRAINING]
            # Where only a drain shows who is busy, the search for idle nodes must not drain the cluster.
            room = self._size if drains.scheduler.knows_jobs else 2 * self._size - len(draining)
            chosen, canary = self._choose(states, drains.ours, room)
            if not chosen:
                busy = [node for node in self._all_quiet(self._eligible()) if states[node] is NodeState.BUSY]
                drains.drain(busy[: max(0, self._size - len(draining))])
                drains.evict(self.needs())
                return None
            if fresh := [node for node in self._all_quiet(chosen) if states[node] in IN_SERVICE]:
                drains.drain(fresh)
                states = drains.look(self._all_quiet(chosen))
            if ready := [node for node in chosen if self._is(node, states, EMPTY)]:
                changes = tuple(change for node in ready for change in self._pending[node])
                present = {change.area for change in changes}
                areas = tuple(name for name in all_areas() if name in present)
                return Pending(tuple(ready), changes, areas, self._all_quiet(ready), canary)
            if any(states[node] in IN_SERVICE for node in fresh):
                return None

    def _eligible(self) -> list[str]:
        """Of the protected hosts that would go down, only the first."""
        later = [node for node in self._protected if node in self._pending and self._quiet[node]][1:]
        return [node for node in self._pending if node not in later]

    def _choose(self, states: Mapping[str, NodeState], ours: Collection[str], room: int) -> tuple[list[str], bool]:
        free = [node for node in self._eligible() if self._is(node, states, (*EMPTY, NodeState.IDLE))]
        idle = [node for node in free if not self._is(node, states, EMPTY)]
        beyond_room = set(idle[max(0, room) :])

        def turn(node: str) -> tuple[bool, bool, bool]:
            """A node that someone else drained may be faulty, which makes it a poor canary."""
            return node in self._protected, node not in ours, states.get(node) is NodeState.DRAINED

        free = sorted((node for node in free if node not in beyond_room), key=turn)
        untried = [node for node in free if any(change.area not in self._proven for change in self._pending[node])]
        if untried and self._canary:
            return untried[: self._canary], True
        return free[: self._size], False

    def _is(self, node: str, states: Mapping[str, NodeState], wanted: Collection[NodeState]) -> bool:
        return all(states[name] in wanted for name in self._quiet[node])

    def _all_quiet(self, nodes: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for node in nodes for name in self._quiet[node]))


class WaveQueue:
    """Jobs in a fixed order."""

    def __init__(self, batches: Iterable[Pending]) -> None:
        self._batches = list(batches)

    def __bool__(self) -> bool:
        return bool(self._batches)

    def needs(self) -> Collection[str]:
        return self._batches[0].quiet if self._batches else ()

    def finish(self, pending: Pending, made: Collection[Change]) -> None:
        del self._batches[0]

    def next(self, drains: Drains) -> Pending | None:
        pending = self._batches[0]
        states = drains.look(pending.quiet)
        if fresh := [node for node in pending.quiet if states[node] in IN_SERVICE]:
            drains.drain(fresh)
            states = drains.look(pending.quiet)
        if all(state in EMPTY for state in states.values()):
            return pending
        drains.evict(pending.quiet)
        return None


def wave_batches(area: str, waves: Sequence[tuple[tuple[str, ...], tuple[Change, ...]]]) -> list[Pending]:
    """A unit that spans waves has its nodes drained for all of them, so that it is never left half changed."""
    everything = [change for _, changes in waves for change in changes]
    by_unit: dict[object, list[Change]] = {}
    for change in everything:
        by_unit.setdefault(unit_of(change), []).append(change)
    batches = []
    for devices, changes in waves:
        related = [other for unit in {unit_of(change) for change in changes} for other in by_unit[unit]]
        batches.append(Pending(tuple(devices), tuple(changes), (area,), disrupted(related if changes else everything)))
    return batches
