"""Whether what is left of a fabric is enough for a job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from fabricops.jobs.settings import job_nics, job_nodes
from fabricops.model.check import check
from fabricops.model.facts import FabricTarget, each_fabric
from fabricops.model.finding import Loss, Outcome, Status, Subject, failed, passed, unknown
from fabricops.model.hostlist import compress, natural_key
from fabricops.model.scope import PREFLIGHT
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Fabric
from fabricops.topology.paths import switches_between
from fabricops.topology.reach import Reach
from fabricops.topology.remaining import Capacities, JobTree, Part, capacities

_ROUNDING = 1e-6
# For each node, the leaf of each of its rails, by the rail and its plane.
Job = dict[str, dict[tuple[int, int], str]]


class _Short(NamedTuple):
    """A part that has too little left. Where no rail leaves it, it needs only some path, and `spans` is false."""

    part: Part
    nodes: set[str]
    percent: float
    spans: bool


@check("path.capacity", over=each_fabric, purposes=(PREFLIGHT,), last=True)
def path_capacity(target: FabricTarget) -> Iterator[Outcome]:
    """Each node keeps the fabric's `min_capacity_percent` of its planned bandwidth towards the job's other nodes.

    Reads: the cabling in intent, less the links and switches that the other checks found down, slow, misplaced or
    gone. What could not be read counts as lost too, but can make a node only unknown. Nodes that share their leaves
    on every rail need only some path.

    Why: a large fabric always lacks a few links, which cost a job little. A leaf or a pod that has lost many sets the
    pace of every collective that crosses it.

    Next: mend the links that the warnings name, or keep the job inside that leaf or pod, or away from it.
    """
    facts, fabric = target.facts, target.fabric
    job = {} if facts.scope.local or not any(fabric.neighbours.values()) else _job(target)
    if len(job) < 2:
        return
    losses = [loss for finding in facts.findings for loss in finding.lost]
    crossed = switches_between(fabric, job) if losses else set()
    between = [cable for cable in fabric.cables_of(crossed) if {cable.a.chassis, cable.b.chassis} <= crossed]
    known = [loss for loss in losses if not loss.unread]
    short = list(_short(target, job, between, known))
    expected = f"at least {fabric.min_capacity_percent:g}% of the planned bandwidth"
    for each in short:
        fix = f"mend the links above {compress(each.part.leaves)}, or leave its nodes out of the job"
        observed = f"{int(each.percent + _ROUNDING)}%" if each.percent else "no path"
        yield failed(expected if each.spans else "some path", observed, fix, **_place(fabric, each))
    held_back = {name for each in short for name in each.nodes}
    held_back.update(name for finding in facts.findings if finding.blocks for name in finding.affects)
    rest = {name: rails for name, rails in job.items() if name not in held_back}
    doubted = list(_short(target, rest, between, losses)) if len(known) < len(losses) else []
    for each in doubted:
        reason = f"only {int(each.percent + _ROUNDING)}% of the planned bandwidth is over parts that could be read"
        yield unknown(reason, expected=expected, fix="see why the others could not be read", **_place(fabric, each))
    if not short and not doubted:
        yield passed(expected, expected=expected)


def _place(fabric: Fabric, short: _Short) -> dict[str, Any]:
    """A pod goes by its first leaf."""
    first, pod = min(short.part.leaves, key=natural_key), len(short.part.leaves) > 1
    item = f"pod {compress(short.part.leaves)}" if pod else None
    return {"subject": Subject(fabric.name, first), "item": item, "affects": short.nodes}


def _job(target: FabricTarget) -> Job:
    """Nodes that are unfit already take no part, so a dead leaf is not reported again."""
    facts, fabric = target.facts, target.fabric
    unfit = {name for finding in facts.findings if finding.blocks is Status.FAIL for name in finding.affects}
    job: Job = {}
    for name in job_nodes(facts.site, facts.scope, target.affects):
        for index, nic in enumerate(() if name in unfit else job_nics(facts.site.nodes[name], (fabric.name,))):
            cable = fabric.cable_at.get(End(name, nic.name))
            if cable and cable.b.chassis in fabric.switches:
                job.setdefault(name, {})[index if nic.rail is None else nic.rail, nic.plane] = cable.b.chassis
    return job


def lost_shares(cables: Iterable[Cable], losses: Iterable[Loss]) -> dict[Cable, float]:
    """A cable is lost with either of its ports, chips or switches."""
    at: dict[tuple[str | None, str | None], float] = {}
    for loss in losses:
        for part in loss.at:
            at[part.device, part.port] = max(loss.share, at.get((part.device, part.port), 0))
    touched = {device for device, _ in at}
    shares = {
        cable: max(at.get(key, 0) for end in cable[:2] for key in (end, (end.device, None), (end.chassis, None)))
        for cable in cables
        if not touched.isdisjoint((cable.a.device, cable.b.device, cable.a.chassis, cable.b.chassis))
    }
    return {cable: share for cable, share in shares.items() if share}


def _short(target: FabricTarget, job: Job, cables: Collection[Cable], losses: Iterable[Loss]) -> Iterator[_Short]:
    """The parts to leave out, so that the rest of the job has enough.

    A part that is short only because of another's losses is judged again without that other.
    """
    lost = lost_shares(cables, losses)
    if not lost:
        return
    planned, left = capacities(cables, {}), capacities(cables, lost)
    reach = target.facts.memo(Reach, target.fabric.name)
    while len(job) > 1:
        nodes_at: dict[str, set[str]] = defaultdict(set)
        rails: dict[tuple[int, int], set[str]] = defaultdict(set)
        for name, leaves in job.items():
            for rail, leaf in leaves.items():
                nodes_at[leaf].add(name)
                rails[rail].add(leaf)
        tree, found = JobTree(planned, nodes_at), list[tuple[bool, _Short]]()
        for part in tree.parts():
            spans = any(not each.isdisjoint(part.leaves) and not each <= part.leaves for each in rails.values())
            least = max(target.fabric.min_capacity_percent * spans - _ROUNDING, _ROUNDING)
            whole = tree.flow(part, lambda a, b: planned[a][b])
            if whole and (percent := 100 * tree.flow(part, lambda a, b: left[a][b]) / whole) < least:
                nodes = set().union(*(nodes_at[leaf] for leaf in part.leaves))
                own = 100 * tree.flow(part, _own_losses(reach, part, planned, left)) / whole < least
                found.append((own, _Short(part, nodes, percent, spans)))
        if not found:
            return
        gone: set[str] = set()
        for each in [each for own, each in found if own] or [each for _, each in found]:
            if len(each.part.leaves) == 1 or not each.part.leaves <= gone:
                gone |= each.part.leaves
                yield each
        job = {name: leaves for name, leaves in job.items() if gone.isdisjoint(leaves.values())}


def _own_losses(reach: Reach, part: Part, planned: Capacities, left: Capacities) -> Callable[[str, str], float]:
    """The capacities if only the links above a part's leaves were as they are, and all others as planned."""
    above = reach.above(part.leaves)
    return lambda a, b: (left if a in above and b in above else planned)[a][b]
