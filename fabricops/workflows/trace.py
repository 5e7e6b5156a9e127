"""`trace`: one class of traffic, hop by hop."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from fabricops.crosschecks.lossless import passage
from fabricops.crosschecks.trace import Crossing, Route, route
from fabricops.engine.catalogue import built_in_checks
from fabricops.engine.causes import SEVERITY
from fabricops.engine.judge import judge
from fabricops.engine.scope import select
from fabricops.history.store import LATEST, SnapshotStore
from fabricops.jobs.partition_checks import partition_shared
from fabricops.jobs.settings import intended_settings, require_job
from fabricops.model.check import check
from fabricops.model.errors import InputError
from fabricops.model.facts import FabricTarget, Facts, each_fabric
from fabricops.model.finding import Outcome, Report, Status, Subject, passed
from fabricops.model.scope import PREFLIGHT
from fabricops.model.snapshot import Snapshot
from fabricops.switches.routing.tracing import Followed, follow
from fabricops.workflows.workspace import Workspace

# What decides whether the cabled path is there, and on InfiniBand what it does with the class.
_OF_THE_PATH = [
    *("device.reachable", "nic.present", "link.*state", "link.*rate", "cable.*"),
    *("switch.present", "switch.alive", "switch.link"),
]
# What says that a port on it harms traffic.
_OF_ITS_COUNTERS = [
    *("link.errors", "link.flaps", "link.switch-*", "subnet.counters", "roce.pause-storm", "roce.lossy-traffic"),
    *("switch.discards", "switch.watchdog", "switch.pauses", "switch.errors"),
]
_OF_A_SUBNET = ("subnet.readable", "sm.master", "sm.sl2vl", "sm.vl-arbitration", "partition.job", "partition.keys")
_OF_ADDRESSES = ("address.gateway", "address.planned", "route.source")
# What may explain why the next hops lead nowhere.
_OF_BGP = ("bgp.session", "bgp.as-number")
_VALUES = ("trust", "priority", "queue", "pfc", "ecn", "mtu")


def trace(
    workspace: Workspace, sender: str, receiver: str, *, tos: int | None, traffic_class: str | None, keep_all: bool
) -> Report:
    site = workspace.site
    path = route(site, sender, receiver, workspace.fabric)
    fabric = path.fabric
    if fabric.kind == "roce" and fabric.qos is None:
        raise InputError(f"trace needs the class to follow: give the fabric {fabric.name} a `qos` section")
    if fabric.kind != "roce" and tos is not None:
        raise InputError(f"--tos is for RoCE, and {fabric.name} is InfiniBand: use --class")
    switches = {each.end.chassis for each in path.crossings} & fabric.switches.keys()
    scope = select(site, PREFLIGHT, nodes=[path.sender, path.receiver], switches=switches, fabric=fabric.name)
    scope = scope._replace(traffic_class=traffic_class)
    require_job(site, scope)
    snapshot = workspace.collect(scope)
    facts = Facts(site, scope, snapshot, _baseline(workspace, snapshot))
    tos = fabric.qos.tos if tos is None and fabric.qos else tos
    dscp = None if tos is None else tos >> 2
    nics = ([each.end for each in path.crossings if each.end.device == node] for node in (path.sender, path.receiver))
    followed = follow(facts, fabric, *nics)
    if followed and followed.whole and not followed.faults:
        path = path._replace(crossings=[each for each in path.crossings if _is_taken(path, each, followed)])
    report = _judge(facts, path, dscp, keep_all, followed)
    hops = [_hop(facts, path, crossing, dscp, report) for crossing in path.crossings]
    level = intended_settings(site, scope, site.nodes[path.sender]).get("NCCL_IB_SL", "0")
    about = {
        "from": sender,
        "to": receiver,
        "fabric": fabric.name,
        "tos": tos,
        "dscp": dscp,
        "sl": int(level) if tos is None else None,
        "paths": path.paths,
        "routing_checked": followed is not None,
        "routed_paths": followed.paths if followed and followed.whole else None,
        "next_hops": followed.next_hops if followed else [],
        "first_break": next((hop for hop in hops if hop["status"] == Status.FAIL), None),
        "hops": hops,
    }
    return report._replace(extra={"trace": about})


def _is_taken(path: Route, crossing: Crossing, followed: Followed) -> bool:
    cable = path.fabric.cable_at[crossing.end]
    leaving = crossing.end if crossing.direction == "out" else cable.other(crossing.end)
    return leaving.device == path.sender or leaving in followed.exits


def _baseline(workspace: Workspace, snapshot: Snapshot) -> Snapshot | None:
    """The one that `drift` and `preflight` keep. A live trace leaves one for the devices that have none."""
    if workspace.snapshot not in (None, LATEST):
        return None
    store = SnapshotStore(workspace.state_dir)
    try:
        baseline = store.baseline(snapshot)
        if workspace.snapshot is None:
            store.keep(snapshot, good=False, complete=())
    except InputError as error:
        workspace.progress.say(f"warning: counters have no baseline: {error}")
        return None
    return baseline


def _judge(facts: Facts, path: Route, dscp: int | None, keep_all: bool, followed: Followed | None) -> Report:
    ends = list(dict.fromkeys(each.end for each in path.crossings))

    @check("path.lossless", over=lambda facts: [FabricTarget(facts, path.fabric)])
    def at_each_port(target: FabricTarget) -> Iterator[Outcome]:
        for end in ends if dscp is not None else ():
            if not _unreached(facts, end.device):
                for outcome in passage(facts, path.fabric, end, dscp or 0).faults or (passed(),):
                    yield outcome._replace(subject=Subject(path.fabric.name, *end))

    patterns = [*_OF_THE_PATH, *_OF_ITS_COUNTERS, *(_OF_A_SUBNET if dscp is None else ())]
    patterns += [*_OF_ADDRESSES, *(_OF_BGP if followed and followed.faults else ())] if followed else []
    checks = [each for each in built_in_checks() if any(fnmatchcase(each.id, pattern) for pattern in patterns)]
    if followed:
        faults = followed.faults or [passed()]
        checks.append(check("route.reach", over=at_each_port.over)(lambda target: faults))
    report = judge(facts, keep_all=True, checks=[*checks, at_each_port, partition_shared._replace(over=each_fabric)])
    on_path = {(None, None), *ends, *((end.device, None) for end in ends)}
    kept = Report.of([each for each in report.findings if each.subject[1:] in on_path], report.time)
    listed = [each for each in kept.findings if keep_all or SEVERITY[each.status]]
    return kept._replace(findings=tuple(listed), passed=report.passed, not_checked=report.not_checked)


def _unreached(facts: Facts, device: str) -> bool:
    """`device.reachable` has the one finding for such a device."""
    logged_in = device in facts.site.nodes or facts.site.switches[device].platform is not None
    return logged_in and facts.snapshot.evidence(device).error is not None


def _hop(facts: Facts, path: Route, crossing: Crossing, dscp: int | None, report: Report) -> dict[str, Any]:
    end = crossing.end
    places = (end, (end.device, None))
    faults = [each for each in report.findings if SEVERITY[each.status] and each.subject[1:] in places]
    seen = None if dscp is None else passage(facts, path.fabric, end, dscp)
    cable = path.fabric.cable_at[end]
    checked = any(Subject(path.fabric.name, *each) in report.passed for each in (cable.a, cable.b))
    status = seen.status if seen else Status.PASS if checked else Status.SKIPPED
    status = max((each.status for each in faults), key=SEVERITY.__getitem__, default=status)
    return {
        "hop": crossing.hop,
        "device": end.device,
        "port": end.port,
        "direction": crossing.direction,
        "status": status.value,
        "dscp": dscp,
        **{name: seen.values.get(name) if seen else None for name in _VALUES},
        "faults": [f"{each.check} {each.item}" if each.item else each.check for each in faults],
    }
