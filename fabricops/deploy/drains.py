"""One run's drains: each is in the journal before it is made, and only those are ever resumed."""

from __future__ import annotations

from collections.abc import Callable, Collection

from fabricops.deploy.area import all_areas
from fabricops.deploy.journal import Journal
from fabricops.deploy.selection import disrupted
from fabricops.model.hostlist import compress
from fabricops.schedulers.base import Claims, NodeState, Scheduler

EMPTY = (NodeState.DRAINED, NodeState.OUTSIDE)
IN_SERVICE = (NodeState.IDLE, NodeState.BUSY)


class Drains:
    def __init__(self, scheduler: Scheduler, journal: Journal, say: Callable[[str], None]) -> None:
        self.scheduler = scheduler
        self._journal = journal
        self._say = say
        self._claimed_before = set(journal.run.drained)
        self._expect_reboots()

    @property
    def ours(self) -> Collection[str]:
        return self._journal.run.drained

    def look(self, nodes: Collection[str]) -> dict[str, NodeState]:
        standings = self.scheduler.look(nodes)
        # After a kill, the site's command finds the drain that this very run made.
        others = [node for node in self.scheduler.disowned() if node not in self._claimed_before]
        if others:
            self._journal.write("release", nodes=compress(others))
        return standings

    def drain(self, nodes: Collection[str]) -> None:
        if nodes:
            self._say(f"draining {compress(nodes)}")
            self.scheduler.drain(nodes, self._journal.run.id, self._claim)

    def evict(self, nodes: Collection[str]) -> None:
        """Call this whenever a queue has to wait for these nodes: what may not leave now may do so later."""
        for what in self.scheduler.evict([node for node in nodes if node in self.ours], self._journal.run.id):
            self._say(f"evicting {what}")

    def _claim(self, claims: Claims) -> None:
        runs = (run for run in self._journal.history.unsettled() if run.id != self._journal.run.id)
        elsewhere = set() if self.scheduler.knows_jobs else {node for run in runs for node in run.drained}
        if ours := {node: earlier for node, earlier in claims.items() if node not in elsewhere}:
            self._journal.write("drain", nodes=ours)

    def release(self, nodes: Collection[str]) -> None:
        """Resume those of these nodes that this run drained. The caller holds the device lock."""
        run = self._journal.run
        if claims := {node: run.drained[node] for node in nodes if node in run.drained}:
            self._say(f"resuming {compress(claims)}")
            self.scheduler.resume(claims, run.id)
            self._journal.write("release", nodes=compress(claims))
        self._expect_reboots()

    def _expect_reboots(self) -> None:
        """Those that are still to come."""
        run = self._journal.run
        left = {*run.proposal.plan.changes} - {*run.made} | {*(run.open_batch.changes if run.open_batch else ())}
        self.scheduler.expect_reboots(set(disrupted(each for each in left if all_areas()[each.area].may_reboot)))
