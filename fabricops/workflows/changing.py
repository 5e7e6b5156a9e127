"""`plan` and `apply`."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fabricops.deploy.aftermath import aftermath_lines, in_doubt
from fabricops.deploy.journal import DONE, History, Run
from fabricops.deploy.plan_file import (
    Proposal,
    change_json,
    load_plan,
    require_same_intent,
    still_to_make,
    unknown_json,
    withheld_json,
)
from fabricops.deploy.runs import Runs
from fabricops.deploy.selection import unscheduled
from fabricops.deploy.views import effected, resume_advice, withheld_lines
from fabricops.engine.plan import plan
from fabricops.model.change import Impact, Plan, Withheld
from fabricops.model.errors import ExitStatus, InputError
from fabricops.model.facts import Facts
from fabricops.model.finding import Report, Status
from fabricops.model.hostlist import compress
from fabricops.model.scope import Scope
from fabricops.reports import json_report, text, wording
from fabricops.reports.wording import counted
from fabricops.schedulers.choice import scheduler_of
from fabricops.workflows.live_cluster import LiveCluster
from fabricops.workflows.memory import recall
from fabricops.workflows.noting import note_changes
from fabricops.workflows.verify import verify
from fabricops.workflows.workspace import Workspace

Agree = Callable[[Plan], None]
"""Shows what is about to be done, and raises unless the user agrees."""


class Applied(NamedTuple):
    """`run` is None when there was nothing to do. `held` are the nodes that ended runs have left drained."""

    plan: Plan
    run: Run | None = None
    report: Report | None = None
    held: Sequence[str] = ()
    unfinished: Sequence[Run] = ()

    @property
    def withheld(self) -> Sequence[Withheld]:
        return list(dict.fromkeys(self.run.withheld if self.run else self.plan.withheld))

    @property
    def status(self) -> Status:
        counts = self.report.counts if self.report else dict.fromkeys(Status, 0)
        if (self.run and self.run.ended != DONE) or self.withheld or counts[Status.FAIL]:
            return Status.FAIL
        return Status.UNKNOWN if self.plan.unknown or counts[Status.UNKNOWN] else Status.PASS

    @property
    def exit_status(self) -> ExitStatus:
        return {Status.FAIL: ExitStatus.FAILED, Status.UNKNOWN: ExitStatus.UNKNOWN}.get(self.status, ExitStatus.GOOD)

    def document(self) -> dict[str, Any]:
        return {
            "status": self.status.value,
            "run": self.run and self.run.id,
            "error": self.run and self.run.error,
            "changes": [change_json(change) for change in (effected(self.run) if self.run else ())],
            "in_doubt": [change_json(change) for change in (in_doubt(self.run) if self.run else ())],
            "withheld": [withheld_json(held) for held in self.withheld],
            "unknown": [unknown_json(finding) for finding in self.plan.unknown],
            "drained": compress(self.held),
            "verify": self.report and json.loads(json_report.render(self.report)),
        }

    def text(self, colour: bool) -> str:
        run, report = self.run, self.report
        lines = withheld_lines(self.withheld, colour)
        lines += text.finding_lines((*self.plan.unknown, *(report.findings if report else ())), colour)
        lines += [f"verify: {wording.tally(report)}"] if report and any(report.counts.values()) else []
        lines += [wording.printable(f"The run stopped: {run.error}")] if run and run.error else []
        lines += aftermath_lines(run, colour) if run and run.ended != DONE else []
        if self.held:
            lines.append(f"Still drained: {compress(self.held)}. Once they are mended, `apply` resumes them.")
        lines += [f"Run {other.id} was interrupted: {resume_advice(other)}." for other in self.unfinished]
        said = f"{counted(len(run.made), 'change')} made in run {run.id}" if run else "nothing was changed"
        said += f", {len(doubtful):,} more may be live" if run and (doubtful := in_doubt(run)) else ""
        said += f", {len(self.withheld):,} withheld" if self.withheld else ""
        return "\n".join([*lines, f"{wording.label(self.status, colour, 0)}: {said}"])


def propose(workspace: Workspace, scope: Scope, only: Sequence[str], prune: bool) -> tuple[Proposal, Facts]:
    facts = recall(workspace, Facts(workspace.site, scope, workspace.collect(scope)), live=False)
    return Proposal(plan(facts, only=only, prune=prune), scope, tuple(only), prune), facts


def _runs(workspace: Workspace, cluster: LiveCluster, allow: Impact, assume_idle: bool) -> Runs:
    scheduler = scheduler_of(workspace.site, workspace.inventory)
    history, services = History(workspace.state_dir), unscheduled(workspace.site)
    return Runs(cluster, scheduler, history, allow, assume_idle, workspace.progress, services)


def apply(
    workspace: Workspace,
    agree: Agree,
    *,
    file: Path | None = None,
    only: Sequence[str] = (),
    prune: bool = False,
    allow: Impact = Impact.NONE,
    assume_idle: bool = False,
) -> Applied:
    """Make the changes of a saved plan, or of a fresh one; then verify the devices that they touched."""
    saved = _saved(workspace, file) if file else None
    scope, only, prune = (saved.scope, saved.only, saved.prune) if saved else (workspace.scope(), only, prune)
    proposal, facts = propose(workspace, scope, only, prune)
    cluster = LiveCluster(workspace, scope, prune)
    runs = _runs(workspace, cluster, allow, assume_idle)
    if saved:
        changes = still_to_make(saved.plan, proposal.plan, runs.begun(saved.plan))
        proposal = saved._replace(plan=proposal.plan._replace(time=saved.plan.time, changes=changes))
    proposal = runs.permitted(proposal)
    resumed = runs.resumable(proposal)
    run = None
    if proposal.plan.changes or resumed:
        if resumed:
            workspace.progress.say(f"Run {resumed.id} was interrupted, and goes on where it stopped.")
        agree(proposal.plan)
        note_changes(workspace, proposal.plan.changes)
        run = runs.apply(proposal, facts)
        note_changes(workspace, run.made, run)
    if run is None or run.ended == DONE:
        runs.free_held(lambda other: run is None or other.id != run.id)
    report = _verify_touched(workspace, cluster, run) if run and run.ended == DONE and run.made else None
    return _applied(runs, proposal.plan, run, report)


def _saved(workspace: Workspace, file: Path) -> Proposal:
    saved = load_plan(file)
    require_same_intent(saved.plan, workspace.site.digest)
    site, scope = workspace.site, saved.scope
    known = ((scope.nodes, site.nodes), (scope.switches, site.switches), (scope.fabrics, site.fabrics))
    if strangers := [name for names, declared in known for name in names if name not in declared]:
        raise InputError(f"{file} names {compress(strangers)}, which intent does not have")
    if scope.local:
        workspace.local, workspace.nodes = True, compress(scope.nodes)
    return saved


def _verify_touched(workspace: Workspace, cluster: LiveCluster, run: Run) -> Report:
    scope = run.proposal.scope
    affected = set().union(*{change.affects for change in run.made}).intersection(scope.nodes)
    touched = cluster.narrowed({device for batch in run.batches for device in batch.devices} | affected)
    verifying = f"verifying {compress([*touched.nodes, *touched.switches])}"
    workspace.progress.say(verifying)
    workspace.progress.doing(verifying)
    report = verify(workspace.site, workspace.inventory, touched, run.proposal.only, workspace.timeout_s)
    workspace.progress.doing("")
    return report.without_passes()


def roll_back(workspace: Workspace, agree: Agree, *, allow: Impact, assume_idle: bool) -> Applied:
    """Undo the latest run that changed something, as far as its areas can."""
    runs = _runs(workspace, LiveCluster(workspace, workspace.scope(), False), allow, assume_idle)
    earlier, proposal = runs.to_take_back()
    if not proposal.plan.changes:
        return _applied(runs, proposal.plan, None, None)
    workspace.progress.say(f"Rolling back run {earlier.id}. Unless the intent goes back too, the next apply redoes it.")
    agree(proposal.plan)
    run = runs.take_back(earlier, proposal)
    note_changes(workspace, run.made, run)
    return _applied(runs, proposal.plan, run, None)


def _applied(runs: Runs, made_from: Plan, run: Run | None, report: Report | None) -> Applied:
    held = [node for other in runs.history.unsettled() if other.ended for node in other.drained]
    return Applied(made_from, run, report, held, runs.interrupted())
