"""`bench`, and the traffic of `preflight --traffic`."""

from __future__ import annotations

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fabricops.bench import isolation as partitions
from fabricops.bench import launchers, load
from fabricops.bench.fleet import Fleet
from fabricops.bench.idle import Guard, NodesTaken, PodGuard
from fabricops.bench.jobs import Jobs, Work
from fabricops.bench.mapping import layout_of
from fabricops.bench.observations import BENCH, Busy, Counted, Traffic, Unusable
from fabricops.bench.pairs import Pairs
from fabricops.bench.results import Results, write_results
from fabricops.bench.session import Endpoint, Session
from fabricops.collect.hosts import require_hosts
from fabricops.engine.catalogue import built_in_checks
from fabricops.engine.judge import judge
from fabricops.jobs.settings import job_nics, require_job
from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.finding import Report, Status, Subject
from fabricops.model.hostlist import compress
from fabricops.model.inventory import Connection
from fabricops.model.scope import DRIFT, Scope
from fabricops.model.site import Fabric
from fabricops.schedulers.slurm import Slurm
from fabricops.workflows.job_nodes import kubectl_of, on_labelled_nodes, on_nodes_of_job
from fabricops.workflows.workspace import Workspace

__all__ = ["Request", "Work", "collective", "incast", "isolation", "pairs", "preflight_traffic", "scale"]

Test = Callable[[Session, Results], None]
_THIS_MACHINE = Connection("this machine", "localhost", local=True)
_LONGEST_ROUND_S = 600


class Request(NamedTuple):
    """What every traffic test takes. `save` is the file for its figures, in place of one in the state folder."""

    job: str | None = None
    partition: str | None = None
    traffic_class: str | None = None
    save: Path | None = None
    keep_all: bool = False
    selector: str | None = None


def pairs(workspace: Workspace, request: Request, *, all_pairs: bool = False, soak_s: float = 0) -> Report:
    return _run(workspace, request, "pairs", _pairs(all_pairs, soak_s))


def _pairs(all_pairs: bool, soak_s: float) -> Test:
    def test(session: Session, results: Results) -> None:
        for fabric, endpoints in _each_fabric(session):
            layout = layout_of(session, fabric, endpoints)
            if soak_s:  # first, so that the search meets hot optics
                load.soak(session, fabric, endpoints, layout, soak_s)
            Pairs(session, fabric, endpoints, layout).run(results, all_pairs=all_pairs)

    return test


def preflight_traffic(workspace: Workspace, scope: Scope, *, keep_all: bool) -> Report:
    """The pairs of a pre-flight's nodes. A node that cannot be tested is unknown."""
    guard = _guard(workspace, scope.job)
    return _judged(workspace, scope, guard, _pairs(False, 0), Results("pairs"), strict=True, keep_all=keep_all)


def incast(workspace: Workspace, request: Request, target: str | None, senders: int) -> Report:
    def test(session: Session, results: Results) -> None:
        if target is not None and target not in session.scope.nodes:
            raise InputError(f"--target {target} is not among the nodes: {did_you_mean(target, session.scope.nodes)}")
        for fabric, endpoints in _each_fabric(session):
            load.incast(session, fabric, endpoints, target, senders, results)

    return _run(workspace, request, "incast", test)


def isolation(workspace: Workspace, request: Request) -> Report:
    fabrics = [
        each for each in workspace.site.fabrics.values() if each.partitions and workspace.fabric in (None, each.name)
    ]
    if not fabrics:
        raise InputError("intent declares no InfiniBand `partitions` here, so there is no isolation to test")

    def test(session: Session, results: Results) -> None:
        for fabric in fabrics:
            partitions.isolation(session, fabric, session.endpoints(fabric, in_partition=False))

    return _run(workspace, request, "isolation", test)


def collective(workspace: Workspace, request: Request, work: Work) -> Report:
    return _launch(workspace, request, "collective", work, lambda jobs, results: jobs.collective(results))


def scale(workspace: Workspace, request: Request, work: Work, counts: Sequence[int], repeat: int) -> Report:
    return _launch(workspace, request, "scale", work, lambda jobs, results: jobs.scale(counts, repeat, results))


def _launch(
    workspace: Workspace, request: Request, command: str, work: Work, run: Callable[[Jobs, Results], None]
) -> Report:
    def test(session: Session, results: Results) -> None:
        site, scope = session.site, session.scope
        used = Counter(nic.fabric for name in scope.nodes for nic in job_nics(site.nodes[name], scope.fabrics))
        if not used:
            raise InputError("these nodes have no NIC to run a job on")
        launcher = work.launcher or (launchers.SRUN if session.guard.slurm else launchers.MPIRUN)
        host = (site.rollout.controller or _THIS_MACHINE.name) if launcher == launchers.SRUN else None
        run(Jobs(session, site.fabrics[used.most_common(1)[0][0]], work._replace(launcher=launcher), host), results)

    return _run(workspace, request, command, test, work.deadline_s)


def _each_fabric(session: Session) -> Iterator[tuple[Fabric, list[Endpoint]]]:
    for fabric in (session.site.fabrics[name] for name in session.scope.fabrics):
        if endpoints := session.endpoints(fabric):
            yield fabric, endpoints


def _guard(workspace: Workspace, job: str | None) -> Guard:
    """Inside an allocation, that is the job."""
    rollout = workspace.site.rollout
    if rollout.kubernetes:
        return PodGuard(kubectl_of(workspace), job, rollout.resident_programs)
    if rollout.scheduler == "slurm":
        job = job or os.environ.get("SLURM_JOB_ID") or None
    slurm = Slurm.of(workspace.site, workspace.inventory) if job or rollout.scheduler == "slurm" else None
    return Guard(slurm, job, rollout.resident_programs)


def _run(workspace: Workspace, request: Request, command: str, test: Test, longest_s: float = 0) -> Report:
    workspace = on_labelled_nodes(workspace, request.selector, request.job)
    guard = _guard(workspace, request.job)
    if request.save and (request.save.is_dir() or not request.save.absolute().parent.is_dir()):
        raise InputError(f"--save {request.save} has to be a file in a folder that exists")
    if guard.job and (request.job or not workspace.nodes):
        workspace, _ = on_nodes_of_job(workspace, guard.job)
    scope = workspace.scope()._replace(job=guard.job, partition=request.partition, traffic_class=request.traffic_class)
    require_job(workspace.site, scope)
    results = Results(command, time.time())
    report = _judged(
        workspace, scope, guard, test, results, strict=not scope.whole, keep_all=request.keep_all, longest_s=longest_s
    )
    if not results.series:
        return report
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(results.time))
    path = request.save or workspace.state_dir / "bench" / f"{stamp}-{command}.json"
    try:
        write_results(results, path)
    except InputError as error:
        workspace.progress.say(f"warning: the figures are not saved: {error}")
        return report
    workspace.progress.say(f"The figures are saved in {path}")
    return report._replace(extra={**report.extra, "saved": str(path)})


def _judged(
    workspace: Workspace,
    scope: Scope,
    guard: Guard,
    test: Test,
    results: Results,
    *,
    strict: bool,
    keep_all: bool,
    longest_s: float = 0,
) -> Report:
    inventory, traffic = workspace.inventory, Traffic(workspace.site, scope, time.time())
    require_hosts(inventory, scope.nodes)
    connections = {**inventory.connections, _THIS_MACHINE.name: _THIS_MACHINE}
    with contextlib.closing(Fleet(connections, workspace.timeout_s, max(longest_s, _LONGEST_ROUND_S))) as fleet:
        reading = scope._replace(purpose=DRIFT, job=None)
        session = Session(
            traffic,
            inventory,
            fleet,
            guard,
            lambda: workspace.collect(reading),
            workspace.timeout_s,
            workspace.progress,
            strict,
        )
        try:
            session.claim()
            test(session, results)
        except NodesTaken as error:
            traffic.add(Subject(), session.nodes or scope.nodes, Busy(str(error), Status.UNKNOWN))
    for node in (node for node in scope.nodes if node in fleet.lost):
        traffic.add(Subject(device=node), (node,), Unusable(fleet.lost[node]))
    results.nodes = compress(session.nodes)
    report = judge(traffic, keep_all=keep_all, checks=[each for each in built_in_checks() if BENCH in each.purposes])
    return report._replace(extra={"results": results.summary(), **_counters(traffic)})


def _counters(traffic: Traffic) -> dict[str, Any]:
    readings = [seen.value for seen in traffic.seen if isinstance(seen.value, Counted)]
    grown = {str(end): dict(own) for each in readings for end, own in each.grown.items() if own}
    return {"counters": grown} if readings else {}
