"""OpenSM: one manager at a time, the master last, and all of a subnet's back as they were if one fails."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

from fabricops.deploy.area import Area, Batch, DevicesFailed, Undoable, Wave
from fabricops.infiniband.opensm.access import gainers
from fabricops.infiniband.opensm.configuration_checks import (
    AREA,
    ROOTS,
    SERVICE,
    TABLES,
    restarts_opensm,
    undeclared_pkeys,
)
from fabricops.infiniband.opensm.managers import ManagerHost, acting_manager, election, manager_hosts
from fabricops.infiniband.opensm.opensm_conf import DEFAULTS
from fabricops.infiniband.opensm.rendering import instance
from fabricops.infiniband.subnet.sources.diags import STANDBY
from fabricops.model.change import Change, Impact
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.hostlist import compress

_ROLE = "opensm"


def _by_fabric(changes: Iterable[Change]) -> dict[str, list[Change]]:
    found: dict[str, list[Change]] = {}
    for change in changes:
        found.setdefault(str(change.subject.fabric), []).append(change)
    return found


def _in_order(batch: Batch, fabric: str) -> list[ManagerHost]:
    """The managers that change. Whoever is master now comes last; with none, the one that is meant to be."""
    acting = batch.facts.memo(acting_manager, fabric)
    changing = {change.subject.device for change in batch.changes if change.subject.fabric == fabric}
    hosts = [host for host in batch.facts.memo(manager_hosts, fabric) if host.name in changing]
    return sorted(hosts, key=lambda host: (host is acting, host.manager.priority))


def _variables(batch: Batch, host: ManagerHost) -> dict[str, Any]:
    entry = instance(batch.site, host.fabric, host.section, host.manager)
    own = [change for change in batch.changes_of(host.name) if change.subject.fabric == host.fabric.name]
    pruned = [change.setting for change in own if change.after is None]
    entry["reset_options"] = [*entry.get("reset_options", ()), *(name for name in pruned if name in DEFAULTS)]
    entry["remove_partitions"] = undeclared_pkeys(host, own)
    entry["reload"] = any(change.setting == TABLES for change in own)
    if ROOTS in pruned:
        entry["root_guids"] = []
    return {"opensm_build": host.section.build, "opensm_instances": [entry], "__opensm_run": batch.run_id}


def _run(batch: Batch, host: ManagerHost, tasks: str) -> None:
    variables = {
        "__opensm_instance": {"service": host.service},
        "__opensm_run": batch.run_id,
        "__opensm_rollback": batch.confirmed,
    }
    batch.run_role(_ROLE, {host.name: variables}, tasks_from=tasks)


def _rekeyed(batch: Batch, fabric: str) -> list[ManagerHost]:
    """The running standbys that wait while the master gets a new SM_Key.

    Managers with different keys ignore each other, so a standby would make itself a second master.
    """
    acting = batch.facts.memo(acting_manager, fabric)
    rekeyed = {change.subject.device for change in _by_fabric(batch.changes)[fabric] if change.setting == "sm_key"}
    if acting is None or acting.name not in rekeyed:
        return []
    return [host for host in _in_order(batch, fabric) if host is not acting and host.name in rekeyed]


class SubnetManagerArea(Area, Undoable):
    name = AREA
    order = 50
    per_node = False
    settle_s = 60

    def unit(self, change: Change) -> Hashable:
        return change.subject.fabric

    def reverse(self, change: Change) -> Change:
        """Whoever gained access loses it again, perhaps under a job."""
        back = super().reverse(change)
        if losers := gainers(change.detail):
            detail = f"would lose what they gained: {compress(losers)}"
            return back._replace(
                impact=Impact.DISRUPTIVE, affects=tuple(sorted({*back.affects, *losers})), detail=detail
            )
        return back

    def waves(self, everything: Batch) -> Iterable[Wave]:
        """A wave for each subnet: a standby proves little, so its change stands or falls with the master's."""
        return [
            Wave(tuple(host.name for host in _in_order(everything, fabric)), tuple(changes))
            for fabric, changes in _by_fabric(everything.changes).items()
        ]

    def precheck(self, everything: Batch) -> None:
        for fabric, changes in _by_fabric(everything.changes).items():
            hosts = everything.facts.memo(manager_hosts, fabric)
            acting = everything.facts.memo(acting_manager, fabric)
            if acting is None or len(hosts) < 2:
                continue
            own = [change for change in changes if change.subject.device == acting.name and not change.persist_only]
            others = [change for change in changes if change.subject.device != acting.name]
            standing = any(change.setting == SERVICE for change in others)
            with suppress(Unreadable, Inapplicable):
                answers = everything.facts.memo(election, fabric).answers.values()
                standing |= any(one.state == STANDBY and one.guid in host.guids for one in answers for host in hosts)
            if not standing and any(map(restarts_opensm, own)):
                why = f"it is the master of {fabric} and would restart with no standby alive: bring one back first"
                raise DevicesFailed({acting.name: f"{why}, or mark it `state: absent`"})
            rekeyed = {change.subject.device for change in changes if change.setting == "sm_key"}
            if acting.name in rekeyed and any(host.evidence.error for host in hosts):
                raise DevicesFailed({acting.name: "a new sm_key has to reach every manager, and one cannot be read"})

    def apply(self, batch: Batch) -> None:
        for fabric in _by_fabric(batch.changes):
            waiting = _rekeyed(batch, fabric)
            for host in waiting:
                batch.say(f"{host.name}: stopping OpenSM while the master gets its new key")
                batch.note(f"stopped {fabric} {host.name}")
                _run(batch, host, "stop")
            for host in [*(host for host in _in_order(batch, fabric) if host not in waiting), *waiting]:
                batch.say(f"{host.name}: OpenSM for {fabric}")
                touched = batch.recall(f"touched {fabric}") or []
                batch.note(f"touched {fabric}", [*dict.fromkeys([*touched, host.name])])
                batch.run_role(_ROLE, {host.name: _variables(batch, host)})

    def undo(self, batch: Batch) -> None:
        faults: dict[str, str] = {}
        for fabric in _by_fabric(batch.changes):
            hosts = {host.name: host for host in batch.facts.memo(manager_hosts, fabric)}
            stopped = [name for name in hosts if batch.recall(f"stopped {fabric} {name}")]
            touched = batch.recall(f"touched {fabric}") or []
            steps = [(name, "stop") for name in stopped] + [(name, "restore") for name in touched]
            for name, tasks in steps + [(name, "start") for name in stopped]:
                try:
                    _run(batch, hosts[name], tasks)
                except DevicesFailed as error:
                    faults.setdefault(name, str(error))
        if faults:
            raise DevicesFailed(faults)
