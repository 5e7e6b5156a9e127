"""`preflight`: can a job run on these nodes now, which of them are fit, and with what settings."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from fabricops.engine.causes import SEVERITY
from fabricops.engine.losses import cabled_switches
from fabricops.jobs.fitness import Fitness, fitness, losses_above, pick
from fabricops.jobs.settings import as_script, job_nodes, job_settings, require_job, shared_partitions
from fabricops.model.errors import InputError
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Report, Status
from fabricops.model.hostlist import compress
from fabricops.model.scope import PREFLIGHT, Scope
from fabricops.system.files import write_atomically
from fabricops.workflows.job_nodes import on_nodes_of_job
from fabricops.workflows.judging import run_checks
from fabricops.workflows.workspace import Workspace


class Job(NamedTuple):
    """What the pre-flight is for. `env_dir` gets a file of settings for each fit node."""

    id: str | None = None
    partition: str | None = None
    traffic_class: str | None = None
    need: int | None = None
    env_dir: Path | None = None
    traffic: bool = False
    max_age_s: float | None = None


def preflight(workspace: Workspace, job: Job, *, since: str | None = None, keep_all: bool = False) -> Report:
    if job.traffic and (workspace.local or workspace.snapshot or workspace.files):
        raise InputError(
            "--traffic runs between live nodes, so it cannot go with --local, --root, --snapshot or --from"
        )
    if workspace.files and (job.env_dir or job.id):
        raise InputError("--env-dir and --job need the hosts themselves, so they cannot go with --from")
    if job.max_age_s is not None and (workspace.local or workspace.snapshot or workspace.files):
        raise InputError("--max-age is for a live run, so it cannot go with --local, --root, --snapshot or --from")
    scope = _scope(workspace, job)
    facts, report = run_checks(workspace, scope, since=since, keep_all=keep_all, max_age_s=job.max_age_s)
    if job.traffic:
        report = _with_traffic(workspace, facts.scope, report, keep_all)
    nodes = fitness(report, facts.scope.nodes)
    extra: dict[str, Any] = {key: compress(names) for key, names in nodes._asdict().items()}
    chosen, verdict = job_nodes(facts.site, facts.scope, nodes.fit), _verdict(facts, report, nodes)
    if job.need is not None:
        partition, chosen = pick(facts.site, facts.scope, nodes.fit, job.need, losses_above(report.findings))
        extra["picked"] = compress(workspace.as_given(chosen))
        if chosen:  # spare nodes may be bad
            verdict = Status.PASS if report.status is Status.PASS else Status.WARN
            facts = Facts(facts.site, facts.scope._replace(partition=partition), facts.snapshot)
        else:
            workspace.progress.say(f"There are no {job.need} fit nodes that share a fabric and a partition.")
            _, hoped = pick(facts.site, facts.scope, [*nodes.fit, *nodes.unknown], job.need)
            verdict = Status.UNKNOWN if hoped else Status.FAIL
    extra["settings"] = {} if workspace.files else _settings(workspace, facts, chosen, job.env_dir)
    if job.env_dir or not facts.scope.whole:
        _warn_of_partitions(workspace, facts, extra["settings"], chosen)
    return report._replace(extra={**report.extra, **extra}, verdict=verdict)


def _with_traffic(workspace: Workspace, scope: Scope, report: Report, keep_all: bool) -> Report:
    """Only the nodes that are fit so far take part: the others would make their partners look slow."""
    from fabricops.workflows.bench import preflight_traffic

    fit = tuple(fitness(report, scope.nodes).fit)
    traffic = preflight_traffic(workspace, scope._replace(nodes=fit), keep_all=keep_all)
    return report._replace(
        findings=tuple(sorted(report.findings + traffic.findings, key=lambda each: -SEVERITY[each.status])),
        counts={status: count + traffic.counts[status] for status, count in report.counts.items()},
        extra={**report.extra, **traffic.extra},
        not_checked=tuple(layer for layer in report.not_checked if layer in traffic.not_checked),
    )


def _scope(workspace: Workspace, job: Job) -> Scope:
    pods: tuple[str, ...] = ()
    if job.id is not None and not workspace.local:
        workspace, pods = on_nodes_of_job(workspace, job.id)
    scope = workspace.scope(PREFLIGHT)._replace(
        job=job.id, pods=pods, partition=job.partition, traffic_class=job.traffic_class
    )
    require_job(workspace.site, scope)
    return scope


def _verdict(facts: Facts, report: Report, nodes: Fitness) -> Status | None:
    """The answer is whether the job can run, which it cannot on a waived dead rail.

    It can when what was not read holds back none of its nodes, which cannot be told of a switch without planned cables.
    """
    if nodes.unfit or report.status is Status.FAIL:
        return Status.FAIL
    unread = {
        each.subject.device for each in report.findings if each.status is Status.UNKNOWN
    } & facts.site.switches.keys()
    if nodes.unknown or (unread and not unread <= facts.memo(cabled_switches)):
        return Status.UNKNOWN
    return Status.WARN if nodes.fit and report.status is Status.UNKNOWN else None


def _warn_of_partitions(
    workspace: Workspace, facts: Facts, settings: dict[str, dict[str, str]], nodes: list[str]
) -> None:
    """Each node may be fit while their settings make no job. Under --job, `partition.shared` fails instead."""
    shared = shared_partitions(facts.site, facts.scope, nodes)
    keys = {each.get("UCX_IB_PKEY") for each in settings.values()}
    if shared and (None in keys or len(keys) > 1):
        advice = f"give --partition {' or '.join(shared)}"
        workspace.progress.say(f"warning: the job settings do not put {compress(nodes)} in one partition: {advice}")
    elif shared == [] and len(nodes) > 1 and not facts.scope.job:
        workspace.progress.say(f"warning: {compress(nodes)} share no partition, so no one job can use them all")


def _settings(workspace: Workspace, facts: Facts, nodes: list[str], env_dir: Path | None) -> dict[str, dict[str, str]]:
    """The settings by hostlist: most nodes share theirs."""
    alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name in nodes:
        try:
            settings = job_settings(facts, name)
        except (Unreadable, Inapplicable) as error:
            workspace.progress.say(f"warning: there are no job settings for {name}: {error}")
            continue
        alike.setdefault(tuple(settings.items()), []).append(name)
        if env_dir:
            for spelling in facts.site.node_names.spellings(name):
                write_atomically(env_dir / f"{spelling}.env", as_script(settings))
    return {compress(names): dict(settings) for settings, names in alike.items()}
