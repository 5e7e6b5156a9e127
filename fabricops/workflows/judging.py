"""Reading a site and judging it: `collect`, and what `drift` and `preflight` share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from fabricops.engine.judge import judge
from fabricops.history.snapshot_file import write_snapshot
from fabricops.history.store import LAST_GOOD, LATEST, SnapshotStore, StoreDamaged
from fabricops.model.errors import InputError
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding, Report, Status, Subject
from fabricops.model.hostlist import compress
from fabricops.model.scope import Scope
from fabricops.model.snapshot import FILES, Snapshot
from fabricops.reports.wording import when
from fabricops.service.figures import link_figures
from fabricops.system.collector import without_collector
from fabricops.workflows.memory import keep_run, recall
from fabricops.workflows.recent import live_part, read_what_is_doubted, read_what_is_old
from fabricops.workflows.workspace import Workspace

_LINKS_ON_THE_PAGE = 50
_TWO_CORES_FROM = 400  # nodes; for fewer, a fork costs about as much as it saves
_QUIET = (Status.PASS, Status.SKIPPED)


def collect_to_file(workspace: Workspace, path: Path) -> Report:
    """Save a snapshot, and say which devices are in it."""
    snapshot = workspace.collect(workspace.scope())
    write_snapshot(snapshot, path)
    findings = [
        Finding("device.reachable", Status.UNKNOWN if error else Status.PASS, Subject(device=name), evidence=error)
        for name, error in ((name, record.get("error")) for name, record in snapshot.devices.items())
    ]
    return Report.of(findings, snapshot.time).without_passes()


def run_checks(
    workspace: Workspace, scope: Scope, *, since: str | None, keep_all: bool, max_age_s: float | None = None
) -> tuple[Facts, Report]:
    """Read the scope and judge it. A live run is judged against the stored baseline, and is stored in its turn."""
    live = not (workspace.snapshot or workspace.root or workspace.files)
    store = SnapshotStore(workspace.state_dir)
    earlier = _earlier(workspace, store, since)
    stored = live or workspace.snapshot == LATEST
    from_store = stored and (since == LAST_GOOD or earlier is None)

    def judged(snapshot: Snapshot) -> tuple[Facts, Report]:
        baseline = _unless_damaged(workspace, lambda: store.baseline(snapshot)) if from_store else earlier
        facts = recall(workspace, Facts(workspace.site, scope, snapshot, baseline), live=live)
        with without_collector():
            two_cores = len(scope.nodes) >= _TWO_CORES_FROM
            return facts, judge(facts, keep_all=keep_all or earlier is not None, two_cores=two_cores)

    if max_age_s is None:
        facts, report = judged(workspace.collect(scope))
    else:
        facts, report = judged(read_what_is_old(workspace, scope, max_age_s))
        while again := read_what_is_doubted(workspace, facts, report):
            facts, report = judged(again)
    snapshot = facts.snapshot
    if earlier:
        before = judge(Facts(workspace.site, scope, earlier), keep_all=True)
        changed = list(_changed(before.findings, report.findings))
        report = report._replace(extra={"since": when(earlier.time), "changed": changed})
    if snapshot.from_files:
        report = _resting_on_files(facts, report)
    if live:
        reused = snapshot.read_at
        if reused:
            report = report._replace(extra={**report.extra, "stored": compress(reused)})
        try:
            own = live_part(facts, report) if reused else (facts, report)
            keep_run(store, *own, own_baseline=facts.baseline is not earlier)
        except InputError as error:
            workspace.progress.say(f"warning: this run leaves no baseline: {error}")
    report = report._replace(on_demand=_on_demand(workspace, facts, report, stored))
    return facts, report if keep_all else report.without_passes()


def _resting_on_files(facts: Facts, report: Report) -> Report:
    """Says so. No host was read, so a node counts as looked at when a switch that it is cabled to has passed."""
    switches = {subject.device for subject in report.passed} & facts.snapshot.devices.keys()
    cables = (cable for name in facts.scope.fabrics for cable in facts.site.fabrics[name].cables)
    passed = {*report.passed, *(Subject(device=cable.a.device) for cable in cables if cable.b.device in switches)}
    return report._replace(passed=passed, extra={**report.extra, "files": facts.snapshot.evidence(FILES).note("files")})


def _on_demand(workspace: Workspace, facts: Facts, report: Report, stored: bool) -> dict[str, Callable[[], Any]]:
    def history() -> dict[str, Any] | None:
        from fabricops.workflows.history import worst_links

        try:
            return worst_links(workspace, "30d", _LINKS_ON_THE_PAGE) if stored else None
        except InputError:  # the run has warned of that already
            return None

    return {"links": lambda: link_figures(facts, report.findings), "history": history}


def _unless_damaged(workspace: Workspace, load: Callable[[], Snapshot | None]) -> Snapshot | None:
    try:
        return load()
    except StoreDamaged as error:
        workspace.progress.say(f"warning: {error}. Counters have no baseline until the next run.")
        return None


def _earlier(workspace: Workspace, store: SnapshotStore, since: str | None) -> Snapshot | None:
    if since != LAST_GOOD:
        return workspace.saved_snapshot(since) if since else None
    earlier = _unless_damaged(workspace, lambda: store.load(LAST_GOOD))
    if earlier is None:  # as on a scheduled job's first run
        workspace.progress.say("There has been no good run yet, so there is nothing to compare with.")
    return earlier


def _changed(before: Iterable[Finding], after: Iterable[Finding]) -> Iterable[dict[str, Any]]:
    """Values and verdicts that differ. What the earlier snapshot cannot tell is a change only if it is a fault now."""
    old = {finding.key: finding for finding in before}
    for now in after:
        then = old.get(now.key)
        told = then is not None and then.status not in (Status.SKIPPED, Status.UNKNOWN)
        same = then is not None and (then.status, then.observed) == (now.status, now.observed)
        if not same and (now.status not in _QUIET or (told and now.status is Status.PASS)):
            yield {
                "check": now.check,
                "subject": str(now.subject),
                "item": now.item,
                "before": then and then.observed,
                "before_status": then and then.status.value,
                "after": now.observed,
                "after_status": now.status.value,
            }
