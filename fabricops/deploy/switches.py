"""Changing Ethernet switches: a canary of each platform, the other leaves in batches, then one spine at a time."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any

from fabricops.deploy.area import Area, Batch, DevicesFailed, Undoable, Wave, all_areas
from fabricops.model.change import Change
from fabricops.model.evidence import Unreadable
from fabricops.model.facts import Facts
from fabricops.model.sections.rollout import share_of
from fabricops.switches.changing import Differences, Goal, SwitchChange
from fabricops.switches.platform import Session, SwitchError, Tree, platform_named
from fabricops.switches.reading import Configuration
from fabricops.switches.targets import SwitchTarget

_LOGIN_S = 60
# A commit, or the rollback of a checkpoint, may take minutes.
_REPLY_S = 900


class _Memory:
    def __init__(self, batch: Batch, name: str) -> None:
        self._batch, self._name = batch, name

    def note(self, key: str, value: Any) -> None:
        self._batch.note(f"{self._name} {key}", value)

    def recall(self, key: str, *, ever: bool = False) -> Any:
        return self._batch.recall(f"{self._name} {key}", ever=ever)


def _target(batch: Batch, name: str) -> SwitchTarget:
    return SwitchTarget(batch.facts, batch.site.switches[name])


class _Nothing:
    """The goal while undoing, which goes by the journal alone."""

    def edited(self, running: Configuration) -> Tree:
        return running.tree

    def differences(self, configuration: Configuration) -> Differences:
        return {}


class SwitchArea(Area, Undoable):
    """An area that brings each switch to a Goal, in a transaction that is read back before it is confirmed."""

    per_node = False
    settle_s = 20

    @abstractmethod
    def goal(self, target: SwitchTarget, changes: Collection[Change]) -> Goal: ...

    def ports_kept_up(self, target: SwitchTarget) -> Collection[str]:
        """The change is taken back if one of these was up before it, and is down afterwards."""
        return target.ports

    def waves(self, everything: Batch) -> Iterable[Wave]:
        site = everything.site
        leaves = [name for name in everything.devices if site.switches[name].role == "leaf"]
        first = {site.switches[name].platform: name for name in reversed(leaves)} if site.rollout.canary else {}
        rest = [name for name in leaves if name not in first.values()]
        size = max(1, share_of(site.rollout.batch, sum(switch.role == "leaf" for switch in site.switches.values())))
        groups = [[name] for name in leaves if name not in rest]
        groups += [rest[start : start + size] for start in range(0, len(rest), size)]
        groups += [[name] for name in everything.devices if name not in leaves]
        return [Wave(tuple(names), tuple(c for name in names for c in everything.changes_of(name))) for names in groups]

    def precheck(self, everything: Batch) -> None:
        def look(change: SwitchChange) -> None:
            change.goal.edited(_target(everything, change.name).state.running)
            change.require_quiet()

        self._on_each(everything, look)

    def apply(self, batch: Batch) -> None:
        self._on_each(batch, SwitchChange.start)

    def read_back(self, batch: Batch) -> None:
        """Over a new login, which also shows that the switch can still be reached."""

        def read(change: SwitchChange) -> None:
            were_up = []
            with suppress(Unreadable):
                target = _target(batch, change.name)
                links = target.state.links
                were_up = [port for port in self.ports_kept_up(target) if port in links and links[port].up]
            change.read_back(were_up)

        self._on_each(batch, read)

    def confirm(self, batch: Batch) -> None:
        self._on_each(batch, SwitchChange.finish)

    def undo(self, batch: Batch) -> None:
        self._on_each(batch, lambda change: change.undo(at_once=not batch.confirmed), undoing=True)

    def _on_each(self, batch: Batch, step: Callable[[SwitchChange], None], *, undoing: bool = False) -> None:
        from fabricops.collect.switches import on_switches  # Netmiko is slow to import

        names = [name for name in batch.devices if not undoing or _Memory(batch, name).recall("labels")]
        if gone := [name for name in names if name not in batch.site.switches]:
            raise DevicesFailed(dict.fromkeys(gone, "it is no longer in intent"))
        platforms = {name: platform_named(str(batch.site.switches[name].platform)) for name in names}

        def work(name: str, session: Session) -> None:
            goal = _Nothing() if undoing else self.goal(_target(batch, name), batch.changes_of(name))
            step(SwitchChange(session, platforms[name], name, goal, _Memory(batch, name)))

        if errors := on_switches(batch.inventory, platforms, work, _LOGIN_S, _REPLY_S)[1]:
            raise DevicesFailed(errors)


def commands_of(facts: Facts, changes: Iterable[Change]) -> dict[str, list[str]]:
    """For each switch that changes, the lines of its transactions, in the order of the areas."""
    changing: dict[tuple[str, str | None], list[Change]] = {}
    for change in (change for change in changes if not change.persist_only):
        changing.setdefault((change.area, change.subject.device), []).append(change)
    found: dict[str, list[str]] = {}
    for name in sorted({device for _, device in changing if device} & facts.site.switches.keys()):
        areas = [
            area for area in all_areas().values() if isinstance(area, SwitchArea) and (area.name, name) in changing
        ]
        if not areas or not facts.site.switches[name].platform:
            continue
        target = SwitchTarget(facts, facts.site.switches[name])
        running, found[name] = target.state.running, []
        try:
            for area in areas:
                tree = area.goal(target, changing[area.name, name]).edited(running)
                found[name] += running.platform.commands(running.tree, tree)
                running = Configuration(running.platform, tree)
        except (SwitchError, Unreadable) as error:
            found[name] = [f"# There are no lines for it: {error}"]
    return found
