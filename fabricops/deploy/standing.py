"""Where a run stands, in the words that a user reads while it goes."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

from fabricops.deploy.area import ChangeKey, device_of, key_of
from fabricops.deploy.journal import DONE, Run
from fabricops.model.change import Change
from fabricops.model.hostlist import compress
from fabricops.model.progress import Progress
from fabricops.reports.wording import counted, when
from fabricops.schedulers.base import Job

_JOBS_NAMED = 5


class Standing:
    """A device is done once none of its changes is left. Those of a resumed run's earlier batches count too."""

    def __init__(self, run: Run, progress: Progress) -> None:
        self._progress = progress
        self._left: dict[str, set[ChangeKey]] = {}
        for change in (*run.proposal.plan.changes, *(change for batch in run.batches for change in batch.changes)):
            self._left.setdefault(device_of(change), set()).add(key_of(change))
        self._all = len(self._left)
        self.settle(change for batch in run.batches if batch.step == DONE for change in batch.changes)

    def settle(self, changes: Iterable[Change]) -> None:
        """These changes are made, or no longer needed."""
        for change in changes:
            left = self._left.get(device_of(change), set())
            left.discard(key_of(change))
            if not left:
                self._left.pop(device_of(change), None)

    def show(self, text: str, *, stays: bool = False) -> None:
        line = f"{text} ({self._all - len(self._left):,} of {counted(self._all, 'device')} done)"
        self._progress.doing(line)
        if stays:
            self._progress.say(line)


def waiting_for(nodes: Collection[str], jobs: Collection[Job]) -> str:
    """The jobs that end soonest come first, and the last end is always told."""
    in_order = sorted(jobs, key=lambda job: job.ends or math.inf)
    named = [f"{job.name} of {job.owner}, {_end(job)}" for job in in_order[:_JOBS_NAMED]]
    if more := in_order[_JOBS_NAMED:]:
        named.append(f"and {len(more):,} more, the last {_end(more[-1])}")
    return f"waiting for the jobs on {compress(nodes)} to end" + (f": {'; '.join(named)}" if named else "")


def _end(job: Job) -> str:
    return f"by {when(job.ends)}" if job.ends else "with no known end"
