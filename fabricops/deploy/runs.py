"""Starting a run, resuming one that was killed, taking one back, and freeing the nodes that one left drained."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from fabricops.deploy.area import Batch, ChangeKey, Readback, Undoable, all_areas, device_of, expect_made, key_of
from fabricops.deploy.cluster import Cluster, regressions
from fabricops.deploy.drains import Drains
from fabricops.deploy.journal import DONE, BatchRecord, History, Journal, Run
from fabricops.deploy.plan_file import Proposal, plan_json
from fabricops.deploy.queues import NodeQueue, Pending, Queue, WaveQueue, wave_batches
from fabricops.deploy.rollout import Rollout, device_lock
from fabricops.deploy.selection import disrupted, permitted, unit_of, withhold
from fabricops.model.change import Change, Impact, Plan, Withheld
from fabricops.model.errors import FabricopsError, InputError
from fabricops.model.facts import Facts
from fabricops.model.failures import DevicesFailed
from fabricops.model.progress import SILENT, Progress
from fabricops.schedulers.base import Scheduler


@dataclass
class Runs:
    """A site's runs, for a user who allows this much."""

    cluster: Cluster
    scheduler: Scheduler
    history: History
    allow: Impact = Impact.NONE
    assume_idle: bool = False
    progress: Progress = SILENT
    services: Collection[str] = ()

    def permitted(self, proposal: Proposal) -> Proposal:
        """Without what the user has not allowed, and what belongs to another run."""
        plan = permitted(proposal.plan, self.allow, self.assume_idle, self.scheduler, self.services)
        return proposal._replace(plan=self._unclaimed(plan, self.resumable(proposal)))

    def resumable(self, proposal: Proposal) -> Run | None:
        """The killed run that an apply of this proposal takes up: one that asks no more than this one does."""
        devices = {*proposal.scope.nodes, *proposal.scope.switches}
        for run in self.interrupted():
            batch = run.open_batch
            changes = (*run.proposal.plan.changes, *(batch.changes if batch else ()))
            if (
                not run.undoes
                and not any(change.impact.exceeds(self.allow) for change in changes)
                and not any(proposal.only and change.area not in proposal.only for change in changes)
                and (batch is None or proposal.scope.whole or devices.intersection(batch.devices))
                and (batch is None or proposal.prune or not any(change.after is None for change in batch.changes))
            ):
                return run
        return None

    def interrupted(self) -> list[Run]:
        return [run for run in self.history.unsettled() if run.state == "interrupted"]

    def begun(self, saved: Plan) -> Callable[[Change], bool]:
        """Whether some run of this very plan has begun a change, which may therefore have moved."""
        runs = [
            run
            for run in self.history.runs()
            if any((one.plan.digest, one.plan.time) == (saved.digest, saved.time) for one in run.proposals)
        ]
        units = {unit_of(change) for run in runs for batch in run.batches for change in batch.changes}
        return lambda change: change.area in all_areas() and unit_of(change) in units

    def apply(self, proposal: Proposal, facts: Facts) -> Run:
        """Make a permitted proposal's changes. Nothing changes unless every area's precheck passes."""
        resumed = self.resumable(proposal)
        underway = {key_of(change) for change in resumed.open_batch.changes} if resumed and resumed.open_batch else ()
        fresh = [change for change in proposal.plan.changes if key_of(change) not in underway]
        try:
            for batch in self._by_area(fresh, proposal, facts, _Recollection(self.history)):
                all_areas()[batch.area].precheck(batch)
        except InputError:
            raise
        except FabricopsError as error:
            raise FabricopsError(f"nothing was changed.\n{error}") from None
        with ExitStack() as stack:
            with device_lock(self.history, self.progress.say):
                resumed = self.resumable(proposal)
                proposal = proposal._replace(plan=self._unclaimed(proposal.plan, resumed))
                if resumed:
                    journal = stack.enter_context(self.history.reopen(resumed.path))
                    journal.resume(**self._start(proposal))
                else:
                    journal = stack.enter_context(self.history.begin(**self._start(proposal)))
            Rollout(self.cluster, self.scheduler, journal, self.progress).carry_out(
                partial(self._queues, journal, facts)
            )
        return journal.run

    def to_take_back(self) -> tuple[Run, Proposal]:
        """The latest run that changed something, and the plan of undoing it."""
        runs = self.history.runs()
        run = next((run for run in reversed(runs) if run.batches and not run.undoes), None)
        if run is None:
            raise FabricopsError("no run has changed anything, so there is nothing to roll back")
        if run.state == "running":
            raise FabricopsError(f"run {run.id} is still going: stop it first")
        undone = {key_of(change) for later in runs if later.undoes == run.id for change in later.made}
        made = [_reversed(change) for batch in run.batches for change in batch.begun if key_of(change) not in undone]
        reason = "it cannot be undone: put the earlier value in intent, and apply that"
        plan = Plan(
            run.proposal.plan.digest,
            run.updated,
            tuple(change for change in made if isinstance(all_areas()[change.area], Undoable)),
            tuple(Withheld(change, reason) for change in made if not isinstance(all_areas()[change.area], Undoable)),
        )
        return run, run.proposal._replace(
            plan=permitted(plan, self.allow, self.assume_idle, self.scheduler, self.services)
        )

    def take_back(self, run: Run, proposal: Proposal) -> Run:
        wanted = {key_of(change) for change in proposal.plan.changes}
        with ExitStack() as stack:
            with device_lock(self.history, self.progress.say):
                for killed in (other for other in self.interrupted() if run.id in (other.id, other.undoes)):
                    with self.history.reopen(killed.path) as old:
                        old.end("stopped", "it was killed, and a rollback followed")
                journal = stack.enter_context(self.history.begin(**self._start(proposal, undoes=run.id)))
            queue = WaveQueue(pending for batch in run.batches for pending in _undo_batches(batch, wanted))
            Rollout(self.cluster, self.scheduler, journal, self.progress).carry_out(lambda: [queue])
        if journal.run.ended == DONE and not journal.run.withheld:
            self.free_held(lambda other: run.id in (other.id, other.undoes), undone=True)
        return journal.run

    def free_held(self, wanted: Callable[[Run], bool] = lambda run: True, undone: bool = False) -> None:
        """Resume the nodes that ended runs left drained, once their changes are made and they are as well as before."""
        for run in (run for run in self.history.unsettled() if run.ended and wanted(run)):
            with device_lock(self.history, self.progress.say), self.history.reopen(run.path) as journal:
                unwell: set[str] = set()
                for batch in journal.run.batches:
                    if nodes := set(journal.run.drained).intersection(batch.quiet):
                        unwell |= self._unwell(batch, nodes, undone)
                if well := [node for node in journal.run.drained if node not in unwell]:
                    Drains(self.scheduler, journal, self.progress.say).release(well)
                    journal.end(run.ended or DONE, run.error)

    def _unwell(self, batch: BatchRecord, nodes: Collection[str], undone: bool) -> set[str]:
        unmade: Collection[str] = ()
        try:
            if not undone:
                facts, plan = self.cluster.read(batch.devices, batch.areas)
                stranding = [each for each in batch.changes if all_areas()[each.area].strands(each)]
                unmade = disrupted(each for each in stranding if all_areas()[each.area].strands(each, facts.site))
                expect_made(batch.changes, plan)
        except DevicesFailed as error:
            unmade = error.reasons if all_areas()[batch.areas[0]].per_node else nodes
        worse = regressions(batch.healthy, self.cluster.health(nodes), nodes) if batch.healthy else {}
        return {*unmade, *worse}

    def _start(self, proposal: Proposal, undoes: str | None = None) -> dict[str, Any]:
        return {
            "plan": plan_json(proposal),
            "allow": self.allow.value,
            "assume_idle": self.assume_idle,
            "undoes": undoes,
        }

    def _unclaimed(self, plan: Plan, resumed: Run | None) -> Plan:
        claims: dict[ChangeKey, str] = {}
        for run in self.history.unsettled():
            if run.state == "running":
                left = set(run.proposal.plan.changes) - set(run.made) - {held.change for held in run.withheld}
                waiting = (change for change in left if change.impact is Impact.DISRUPTIVE)
                claims |= {key_of(change): f"run {run.id} is making this change" for change in waiting}
            elif run.ended is None and run.open_batch and (resumed is None or run.id != resumed.id):
                reason = f"run {run.id} was killed in the middle of this change: resume it first"
                claims |= {key_of(change): reason for change in run.open_batch.changes}
        return withhold(plan, lambda change: claims.get(key_of(change))) if claims else plan

    def _by_area(self, changes: Sequence[Change], proposal: Proposal, facts: Facts, notes: Any) -> list[Batch]:
        batches = []
        for name in all_areas():
            if own := tuple(change for change in changes if change.area == name):
                devices = tuple(dict.fromkeys(map(device_of, own)))
                again: Callable[[], Readback] = partial(self.cluster.read, devices, [name])
                common = (facts.site, self.cluster.inventory, devices, own, facts, again, notes)
                batches.append(Batch(name, *common, prune=proposal.prune, say=self.progress.say))
        return batches

    def _queues(self, journal: Journal, facts: Facts) -> list[Queue]:
        run, areas = journal.run, all_areas()
        done = [batch for batch in run.batches if batch.step == DONE]
        latest = {key_of(change) for batch in done[-1:] for change in batch.changes}
        changes = [change for change in run.proposal.plan.changes if key_of(change) not in latest]
        on_nodes = [change for change in changes if areas[change.area].per_node]
        queues: list[Queue] = [NodeQueue(facts.site, on_nodes, (name for batch in done for name in batch.areas))]
        for batch in self._by_area(changes, run.proposal, facts, journal):
            if not areas[batch.area].per_node:
                queues.append(WaveQueue(wave_batches(batch.area, list(areas[batch.area].waves(batch)))))
        return queues


class _Recollection:
    """The notes that a precheck sees, before there is a journal to write to."""

    def __init__(self, history: History) -> None:
        self._history = history

    def recall(self, area: str, key: str, ever: bool = False) -> Any:
        runs = reversed(self._history.runs()) if ever else ()
        return next((run.notes[area, key] for run in runs if (area, key) in run.notes), None)


def _reversed(change: Change) -> Change:
    return all_areas()[change.area].reverse(change)


def _undo_batches(batch: BatchRecord, wanted: Collection[object]) -> list[Pending]:
    """An area's `undo` is given the changes as they were made. Waves keep their order: the standby still goes first."""
    changes = tuple(change for change in batch.begun if key_of(change) in wanted)
    if not changes:
        return []
    areas = tuple(name for name in batch.areas if any(change.area == name for change in changes))
    quiet = (*(() if all_areas()[areas[0]].per_node else batch.quiet), *disrupted(map(_reversed, changes)))
    return [Pending(batch.devices, changes, areas, tuple(dict.fromkeys(quiet)))]
