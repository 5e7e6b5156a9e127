"""QoS on Ethernet switches: a canary of each platform, the other leaves in batches, then one spine at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from fabricops.deploy.area import Area, Batch, DevicesFailed, Undoable, Wave
from fabricops.model.evidence import Unreadable
from fabricops.model.sections.rollout import share_of
from fabricops.switches.changing import SwitchChange
from fabricops.switches.platform import Session, platform_named
from fabricops.switches.qos.checks import AREA
from fabricops.switches.qos.editing import edited
from fabricops.switches.targets import SwitchTarget

_LOGIN_S = 60
# SONiC sorts and validates a patch for minutes.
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


def _on_each(batch: Batch, step: Callable[[SwitchChange], None], *, undoing: bool = False) -> None:
    from fabricops.collect.switches import on_switches  # Netmiko is slow to import

    names = [name for name in batch.devices if not undoing or _Memory(batch, name).recall("labels")]
    if gone := [name for name in names if name not in batch.site.switches]:
        raise DevicesFailed(dict.fromkeys(gone, "it is no longer in intent"))
    platforms = {name: platform_named(str(batch.site.switches[name].platform)) for name in names}

    def work(name: str, session: Session) -> None:
        desired = {} if undoing else _target(batch, name).comparable_desired()
        step(SwitchChange(session, platforms[name], batch.site.switches[name], desired, _Memory(batch, name)))

    if errors := on_switches(batch.inventory, platforms, work, _LOGIN_S, _REPLY_S)[1]:
        raise DevicesFailed(errors)


class SwitchQosArea(Area, Undoable):
    name = AREA
    order = 60
    per_node = False
    settle_s = 20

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
            edited(_target(everything, change.switch.name).state.running, change.switch, change.desired)
            change.require_quiet()

        _on_each(everything, look)

    def apply(self, batch: Batch) -> None:
        _on_each(batch, SwitchChange.start)

    def read_back(self, batch: Batch) -> None:
        """Over a new login, which also shows that the switch can still be reached."""

        def read(change: SwitchChange) -> None:
            were_up = []
            with suppress(Unreadable):
                links = _target(batch, change.switch.name).state.links
                were_up = [port for port in change.desired if links[port].up]
            change.read_back(were_up)

        _on_each(batch, read)

    def confirm(self, batch: Batch) -> None:
        _on_each(batch, SwitchChange.finish)

    def undo(self, batch: Batch) -> None:
        _on_each(batch, lambda change: change.undo(at_once=not batch.confirmed), undoing=True)
