"""`preflight --max-age`: a job reads its own hosts, and takes switches and subnets from the store."""

from __future__ import annotations

import time
from collections.abc import Collection

from fabricops.history.store import SnapshotStore
from fabricops.model.errors import InputError
from fabricops.model.facts import Facts
from fabricops.model.finding import Report
from fabricops.model.scope import Scope
from fabricops.model.snapshot import Snapshot
from fabricops.topology.paths import leaves_of
from fabricops.workflows.workspace import Workspace


def read_what_is_old(workspace: Workspace, scope: Scope, max_age_s: float) -> Snapshot:
    """The scope's evidence. Its `read_at` has the devices that were taken from the store, and no others."""
    site, now = workspace.site, time.time()
    wanted = {*scope.switches, *site.nodes} - {*scope.nodes}
    try:
        stored = SnapshotStore(workspace.state_dir).shared(site.digest, now - max_age_s, now, wanted.__contains__)
    except InputError as error:
        workspace.progress.say(f"warning: every device is read, in spite of --max-age: {error}")
        stored = None
    stored = stored or Snapshot(now, {})
    of_subnets = _holders_of_subnets(workspace, scope, stored)
    kept = {name: at for name, at in stored.read_at.items() if name in site.switches or name in of_subnets}
    live = workspace.read(_but(scope, kept), subnets=not of_subnets)
    return Snapshot(live.time, {**{name: stored.devices[name] for name in kept}, **live.devices}, kept)


def _holders_of_subnets(workspace: Workspace, scope: Scope, stored: Snapshot) -> set[str]:
    """The subnets' managers and readers; none unless all were stored, so also where one is a node of the job."""
    holders: set[str] = set()
    for fabric in (workspace.site.fabrics[name] for name in scope.fabrics):
        if fabric.kind == "infiniband":
            managers = {each.host for each in fabric.subnet_manager.managers} if fabric.subnet_manager else set()
            readers = stored.readers_of(fabric.name)
            if not readers or not managers <= stored.devices.keys():
                return set()
            holders |= {*managers, *readers}
    return holders


def read_what_is_doubted(workspace: Workspace, facts: Facts, report: Report) -> Snapshot | None:
    """A stored reading holds back no node: it may be of a time when the node was still booting, or before a repair.

    Returns the evidence with those that may be the cause read anew, or None where there are none.
    """
    site, scope, snapshot = facts.site, facts.scope, facts.snapshot
    blocking = [each for each in report.findings if each.blocks]
    held = {name for each in report.findings for name in (*(each.affects if each.blocks else ()), *each.obscures)}
    if not blocking and not held:
        return None
    named = {part.device for each in report.findings for part in (each.subject, *each.symptoms)}
    named.update(part.device for each in report.findings for loss in each.lost for part in loss.at)
    leaves = {leaf for name in scope.fabrics for leaf in leaves_of(site.fabrics[name], held)}
    switches = [name for name in scope.switches if name in snapshot.read_at and (name in named or name in leaves)]
    if not snapshot.read_at.keys() <= site.switches.keys():  # a subnet is read together with the job's hosts
        return _joined(snapshot, workspace.read(_but(scope, snapshot.read_at.keys() - {*switches})), site.switches)
    if switches:
        return _joined(snapshot, workspace.read(scope._replace(nodes=(), fabrics=(), switches=tuple(switches))))
    return None


def _but(scope: Scope, switches: Collection[str]) -> Scope:
    return scope._replace(switches=tuple(name for name in scope.switches if name not in switches))


def _joined(earlier: Snapshot, later: Snapshot, only: Collection[str] | None = None) -> Snapshot:
    """Of the earlier readings, all that are not replaced, or `only` these."""
    kept = {name: record for name, record in earlier.devices.items() if only is None or name in only}
    read_at = {name: at for name, at in earlier.read_at.items() if name in kept and name not in later.devices}
    return Snapshot(earlier.time, {**kept, **later.devices}, read_at)


def live_part(facts: Facts, report: Report) -> tuple[Facts, Report]:
    """What this run has read itself. The rest is in the store and in the history already, under its own time."""
    scope, snapshot = facts.scope, facts.snapshot
    devices = {name: record for name, record in snapshot.devices.items() if name not in snapshot.read_at}
    switches = tuple(name for name in scope.switches if name in devices)
    live = Facts(facts.site, scope._replace(switches=switches, whole=False), Snapshot(snapshot.time, devices))
    live.baseline, live.past = facts.baseline, facts.past
    return live, report._replace(findings=tuple(each for each in report.findings if each.subject.device in devices))
