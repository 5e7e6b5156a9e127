"""RoCE settings on hosts. What they replace is in the journal first, so that a batch can be undone."""

from __future__ import annotations

import contextlib
from typing import Any

from fabricops.deploy.area import Area, Batch, DevicesFailed, Undoable
from fabricops.hosts.nics.targets import nics_by_node
from fabricops.hosts.roce import settings
from fabricops.hosts.roce.checks import AREA, NAMES, PERSISTENCE, stored_settings
from fabricops.hosts.roce.state import running_roce
from fabricops.model.change import Change, Impact
from fabricops.model.evidence import Inapplicable, Unreadable

_KEYS = {name: key for key, name in NAMES.items()}


class RoceArea(Area, Undoable):
    name = AREA
    order = 30
    settle_s = 20

    def apply(self, batch: Batch) -> None:
        forward, back = {}, {}
        for host in batch.devices:
            try:
                forward[host], back[host] = _variables(batch, host)
            except (Unreadable, Inapplicable) as error:
                raise DevicesFailed({host: f"its RoCE settings cannot be read any more: {error}"}) from None
        for host in batch.devices:
            if batch.recall(host) is None:
                batch.note(host, back[host])
        batch.run_role("roce", forward)

    def undo(self, batch: Batch) -> None:
        noted = {host: before for host in batch.devices if (before := batch.recall(host))}
        batch.run_role("roce", {host: before | _leave_to_interrupt(batch, host) for host, before in noted.items()})

    def reverse(self, change: Change) -> Change:
        back = super().reverse(change)
        lowers_mtu = change.setting == NAMES["mtu"] and change.impact is Impact.BRIEF
        return back._replace(impact=Impact.DISRUPTIVE) if lowers_mtu else back


def _leave_to_interrupt(batch: Batch, host: str) -> dict[str, bool]:
    """A host with a disruptive change has been drained."""
    return {"roce_interrupt": any(change.impact is Impact.DISRUPTIVE for change in batch.changes_of(host))}


def _variables(batch: Batch, host: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The role's variables that make the changes, and those that take them back."""
    kind, changes = batch.site.nodes[host].type, batch.changes_of(host)
    stored = stored_settings(batch.facts, host)
    nics = dict(stored)
    for change in changes:
        port = change.subject.port
        if change.after is None:
            nics.pop(port or "", None)
        else:
            wanted = settings.roce_variables(batch.site, kind)["roce_nics"]
            nics |= {port: wanted[port]} if port else _in_scope(batch, host, wanted)
    now, before = {}, {}
    for target in batch.facts.memo(nics_by_node).get(host, ()):
        name = target.nic.name
        own = [c for c in changes if c.subject.port == name and not c.persist_only and c.setting != PERSISTENCE]
        if keys := [_KEYS[change.setting] for change in own]:
            # `dcb` has no switch for trust, which follows from the map.
            keys += ["dscp"] if "trust" in keys else []
            now[name] = settings.place(target.nic) | {key: nics[name][key] for key in keys}
            before[name] = settings.place(target.nic)
            for key in keys:
                with contextlib.suppress(Inapplicable):
                    before[name][key] = running_roce(target).running(key, nics[name])
    common = {"roce_prune": True, **settings.resident_variables(batch.site), **_leave_to_interrupt(batch, host)}
    in_force = stored if settings.is_started(batch.facts.snapshot.evidence(host)) else {}
    return {**common, "roce_nics": nics, "roce_now": now}, {**common, "roce_nics": in_force, "roce_now": before}


def _in_scope(batch: Batch, host: str, wanted: dict[str, Any]) -> dict[str, Any]:
    nics = batch.site.nodes[host].type.nics
    return {name: values for name, values in wanted.items() if nics[name].fabric in batch.facts.scope.fabrics}
