"""One run: its queues, batch by batch, each under the lock that lets one apply change devices at a time."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from fabricops.deploy.area import Readback, all_areas, device_of, key_of, unread
from fabricops.deploy.cluster import Cluster, passing
from fabricops.deploy.drains import EMPTY, Drains
from fabricops.deploy.journal import DONE, History, Journal
from fabricops.deploy.plan_file import change_json, withheld_json
from fabricops.deploy.queues import Pending, Queue, WaveQueue
from fabricops.deploy.selection import beyond, disrupted, split, unit_of, why_undrainable
from fabricops.deploy.standing import Standing, waiting_for
from fabricops.deploy.steps import Steps
from fabricops.model.change import Change
from fabricops.model.errors import FabricopsError
from fabricops.model.failures import by_reason
from fabricops.model.hostlist import compress
from fabricops.model.progress import Progress
from fabricops.schedulers.base import NodeState, Scheduler
from fabricops.schedulers.errors import SchedulerError
from fabricops.system.locks import in_turn, locked

_LONGEST_PAUSE_S = 30
_SCHEDULER_PATIENCE_S = 900


@contextmanager
def device_lock(history: History, say: Callable[[str], None]) -> Iterator[None]:
    with in_turn(history.device_lock, lambda: say("waiting for another apply to finish its batch")):
        with locked(history.ansible_lock, lambda: say("waiting for the Ansible of a killed apply to end")):
            pass
        yield


class Rollout:
    def __init__(self, cluster: Cluster, scheduler: Scheduler, journal: Journal, progress: Progress) -> None:
        self._cluster = cluster
        self._journal = journal
        self._run = journal.run
        self._progress = progress
        self._say = progress.say
        self._standing = Standing(journal.run, progress)
        self._drains = Drains(scheduler, journal, progress.say)
        self._queues: Sequence[Queue] = ()
        self._barred: dict[object, str] = {}

    def carry_out(self, make_queues: Callable[[], Sequence[Queue]]) -> None:
        """Finish the batch that a killed run left open, then work through the queues. The journal says how it ended."""
        try:
            self._finish_open_batch()
            self._queues = make_queues()
            if self._drains.ours:  # a resumed run has nodes that are done, and may now wait days for others
                with device_lock(self._journal.history, self._say):
                    self._release()
            self._work(self._queues, self._begin)
            self._end(DONE)
        except FabricopsError as error:
            if self._journal.broken:
                raise
            self._end("failed", str(error))
        except KeyboardInterrupt:
            if self._run.open_batch is None and not self._journal.broken:
                self._end("stopped", "it was interrupted between two batches")
            raise
        finally:
            self._progress.doing("")
            self._drains.scheduler.close()

    def _end(self, state: str, error: str | None = None) -> None:
        self._queues = ()
        try:
            with device_lock(self._journal.history, self._say):
                self._release()
        except FabricopsError as second:
            state, error = "failed", error if error == str(second) else "\n".join(filter(None, [error, str(second)]))
        if self._run.open_batch is None:
            self._journal.end(state, error)
        else:  # still to be resumed
            raise FabricopsError(error)

    def _release(self) -> None:
        """Resume every node but those still needed, and those of a batch that did not end well."""
        kept = {node for queue in self._queues for node in queue.needs()}
        for batch in self._run.batches:
            kept.update(batch.spared if batch.step == DONE else batch.quiet)
            if not self._run.undoes:
                kept.update(disrupted(each for each in batch.changes if all_areas()[each.area].strands(each)))
        self._drains.release([node for node in self._drains.ours if node not in kept])

    def _finish_open_batch(self) -> None:
        def resume(pending: Pending) -> Collection[Change]:
            if faults := self._in_use(pending.quiet):
                raise FabricopsError("\n".join(["the interrupted batch cannot go on.", *by_reason(faults)]))
            self._standing.show(f"resuming the batch of {compress(pending.devices)}", stays=True)
            self._steps(self._cluster.read(pending.devices, pending.areas))
            return pending.changes

        if batch := self._run.open_batch:
            self._work(
                [WaveQueue([Pending(batch.devices, batch.changes, batch.areas, batch.quiet)])], resume, release=False
            )

    def _work(self, queues: Sequence[Queue], do: Callable[[Pending], Collection[Change]], release: bool = True) -> None:
        pause_s, heard = 0.5, time.monotonic()
        while any(queues):
            try:
                queue, pending = next(
                    ((queue, pending) for queue in queues if queue and (pending := queue.next(self._drains))),
                    (None, None),
                )
                heard = time.monotonic()
                if pending is None:
                    self._tell_waiting(queues)
            except SchedulerError as error:  # a controller restarts, or fails over, in a wait of days
                if not self._run.waiting or time.monotonic() - heard > _SCHEDULER_PATIENCE_S:
                    raise
                self._say(f"{error}; trying again")
                queue, pending = None, None
            if queue is None or pending is None:
                time.sleep(pause_s)
                pause_s = min(pause_s * 1.2, _LONGEST_PAUSE_S)
                continue
            with device_lock(self._journal.history, self._say):
                if all(state in EMPTY for state in self._drains.look(pending.quiet).values()):
                    queue.finish(pending, do(pending))
                    self._standing.settle(each for each in pending.changes if unit_of(each) not in self._barred)
                    self._standing.show("choosing the next batch")
                    if release:
                        self._release()
            pause_s = 0.5

    def _tell_waiting(self, queues: Sequence[Queue]) -> None:
        states = self._drains.look({node for queue in queues for node in queue.needs()})
        busy = {node for node, state in states.items() if state in (NodeState.BUSY, NodeState.DRAINING)}
        if not busy:
            return
        if is_news := busy != set(self._run.waiting):
            self._journal.write("wait", nodes=compress(busy))
        draining = [node for node in busy if states[node] is NodeState.DRAINING]
        self._standing.show(waiting_for(busy, self._drains.scheduler.jobs(draining or busy)), stays=is_news)

    def _in_use(self, nodes: Collection[str]) -> dict[str, str]:
        states = self._drains.look(nodes)
        outside = [node for node, state in states.items() if state is NodeState.OUTSIDE]
        taken = {node: f"by now it is {state.value}" for node, state in states.items() if state not in EMPTY}
        if not self._run.assume_idle:
            return taken | dict.fromkeys(outside, why_undrainable("it", not self._drains.scheduler.declared))
        return taken | dict(self._cluster.in_use(outside) if outside else {})

    def _begin(self, pending: Pending) -> Collection[Change]:
        number = len(self._run.batches) + 1
        self._standing.show(f"batch {number}, before its changes: {compress(pending.devices)}")
        self._cluster.reload()
        reading = self._cluster.read(pending.devices, pending.areas)
        changes = self._checked(pending, reading)
        per_node = all_areas()[pending.areas[0]].per_node
        goes_anyway = (
            not pending.changes and reading.plan.changes and not self._barred
        )  # a wave that prepares a later one
        if not changes and not goes_anyway:
            return ()
        devices = tuple(dict.fromkeys(map(device_of, changes))) if per_node else pending.devices
        areas = [name for name in pending.areas if not per_node or any(change.area == name for change in changes)]
        quiet = disrupted(changes) if per_node and not self._run.undoes else pending.quiet
        what = ", undoing" if self._run.undoes else ", the canary" if pending.canary else ""
        self._standing.show(f"batch {number}{what}: {', '.join(areas)} on {compress(devices)}", stays=True)
        self._journal.write(
            "batch",
            devices=devices,
            areas=areas,
            changes=[change_json(change) for change in changes],
            quiet=compress(quiet),
            healthy=passing(self._cluster.health(quiet), quiet) if per_node and quiet else [],
        )
        self._steps(reading)
        return changes

    def _steps(self, reading: Readback) -> None:
        steps = Steps(self._cluster, self._journal, reading, self._say, self._standing.show)
        (steps.take_back if self._run.undoes else steps.make)()

    def _checked(self, pending: Pending, reading: Readback) -> tuple[Change, ...]:
        """The job's changes as they are now, less those that are made already or may no longer be made."""
        objections: dict[Change, str] = {}
        changes = pending.changes if self._run.undoes else self._refreshed(pending, reading, objections)
        busy = self._in_use(pending.quiet) if changes else {}
        if changes and pending.quiet and all_areas()[pending.areas[0]].per_node:
            busy.update(self._cluster.depended_on(pending.quiet))

        def objection(change: Change) -> str | None:
            nodes = disrupted([change]) if all_areas()[change.area].per_node else pending.quiet
            used = next((f"{node}: {busy[node]}" for node in nodes if node in busy), None) if busy else None
            return objections.get(change) or self._barred.get(unit_of(change)) or used

        going, held = split(changes, objection)
        if held:
            self._barred.update({unit_of(entry.change): entry.reason for entry in held})
            self._journal.write("withhold", changes=[withheld_json(entry) for entry in held])
        return going

    def _refreshed(self, pending: Pending, reading: Readback, objections: dict[Change, str]) -> list[Change]:
        plan, shown = reading.plan, self._run.proposal.plan
        now = {key_of(change): change for change in plan.changes}
        barred = {key_of(held.change): held.reason for held in plan.withheld}
        unknown = unread(pending.changes, plan)
        unshown = self._unshown(pending, reading)
        changes = []
        for planned in pending.changes:
            change = now.get(key_of(planned))
            if change is None:
                reason = barred.get(key_of(planned))
                if planned in unknown:
                    reason = reason or f"it can no longer be read: {unknown[planned].evidence}"
                if reason is None:
                    continue
            elif change.after != planned.after and plan.digest != shown.digest:
                reason = "the intent has changed since the plan was made"
            elif not set(disrupted([change])) <= set(pending.quiet):
                reason = "it now disrupts more than the plan showed"
            else:
                reason = beyond(self._run.allow)(change) or unshown.get(unit_of(change))
            changes.append(change or planned)
            if reason:
                objections[change or planned] = reason
        return changes

    def _unshown(self, pending: Pending, reading: Readback) -> dict[object, str]:
        """The units that have gained a change which nobody has agreed to, and which would be made along with them."""
        shown = self._run.proposal.plan
        agreed = {key_of(change) for change in shown.changes}
        begun = {unit_of(change) for batch in self._run.batches for change in batch.changes}
        quiet = set(pending.quiet)
        return {
            unit_of(change): f"{change.setting} has come to differ too since the plan was made"
            for change in reading.plan.changes
            if key_of(change) not in agreed and unit_of(change) not in begun
            if reading.plan.digest != shown.digest
            or change.impact.exceeds(self._run.allow)
            or not quiet.issuperset(disrupted([change]))
        }
