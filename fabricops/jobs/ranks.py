"""The processes of a job on each node, or without a job the settings that its processes would start from."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fabricops.hosts.nics.targets import NicTarget, nics_by_node
from fabricops.hosts.releases import require_read
from fabricops.jobs import reads as read
from fabricops.jobs.settings import job_nics, uses_verbs
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts, NodeTarget, Target, each_node
from fabricops.model.finding import Outcome, Status

_WORST_FIRST = (Status.FAIL, Status.UNKNOWN, Status.WARN, Status.PASS, Status.SKIPPED)


class Rank:
    """Processes that are alike. `seen` is what was read of them, and is empty for the node's defaults."""

    def __init__(self, settings: Mapping[str, str], seen: Mapping[str, Any]) -> None:
        self.settings = settings
        self.seen = seen

    @property
    def where(self) -> str:
        if not self.seen:
            return "in /etc/nccl.conf"
        pid = self.seen["pids"][0]
        number = self.seen.get("numbers", {}).get(pid)
        return f"in process {pid}" if number is None else f"in rank {number}, process {pid}"

    def said(self, name: str) -> str:
        return f"{name}={self.settings[name]}" if name in self.settings else f"{name} is not set"


class JobOnNode(Target):
    def __init__(self, host: NodeTarget, ranks: list[Rank]) -> None:
        super().__init__(host.facts, host.subject, host.affects)
        self.host, self.node, self.evidence, self.ranks = host, host.node, host.evidence, ranks
        self.declared = job_nics(host.node, host.facts.scope.fabrics)
        self.fabric = host.site.fabrics[self.declared[0].fabric]

    @property
    def rails(self) -> list[NicTarget]:
        """The NICs that the job is to use, as far as they are there and active.

        A pod with a network of its own may have virtual functions in their place, with other names and tables.
        """
        if self.facts.scope.pods and any(rank.seen.get("own_network") for rank in self.ranks):
            return []
        present = self.facts.memo(nics_by_node)[self.node.name]
        return [target for target in present if target.nic in self.declared and target.active]

    def require_all_settings(self) -> None:
        """Earlier releases kept fewer variables, so in their snapshots one that is missing may have been set."""
        require_read(self.evidence, "notes", read.VERBS_NODES)
        self.evidence.note(read.VERBS_NODES)

    def worst(self, judge: Callable[[Rank], Outcome | None]) -> Outcome | None:
        """One verdict for the node. A default only warns, since a job's own environment may overrule it."""
        judged = [(outcome, rank) for rank in self.ranks if (outcome := judge(rank))]
        if not judged:
            return None
        outcome, rank = min(judged, key=lambda pair: _WORST_FIRST.index(pair[0].status))
        if outcome.status not in (Status.FAIL, Status.WARN):
            return outcome
        alike = sum(len(each.seen.get("pids", ())) for other, each in judged if other.status is outcome.status)
        where = rank.where + (f", and {alike - 1} more" if alike > 1 else "")
        evidence = f"{outcome.evidence}; {where}" if outcome.evidence else where
        return outcome._replace(status=outcome.status if rank.seen else Status.WARN, evidence=evidence)


def ranks_of(host: NodeTarget) -> list[Rank]:
    job = host.facts.scope.job
    if job is not None:
        return [Rank(seen["settings"], seen) for seen in host.evidence.note(read.RANKS.format(job))]
    defaults = host.evidence.note(read.DEFAULTS)
    return [Rank(defaults, {})] if defaults else []


def each_job_node(facts: Facts) -> Iterator[JobOnNode]:
    """The nodes with ranks or defaults to judge. Where they could not be read, `job.ranks` has the finding."""
    for host in facts.memo(each_node):
        with contextlib.suppress(Unreadable, Inapplicable):
            if (ranks := ranks_of(host)) and uses_verbs(facts.site, job_nics(host.node, facts.scope.fabrics)):
                yield JobOnNode(host, ranks)


def each_networked_node(facts: Facts) -> list[JobOnNode]:
    """A job on one node does not use the network."""
    jobs = () if facts.scope.pods and len(facts.scope.nodes) == 1 else facts.memo(each_job_node)
    return [job for job in jobs if any(rank.settings.get("SLURM_JOB_NUM_NODES") != "1" for rank in job.ranks)]


def each_running_node(facts: Facts) -> list[JobOnNode]:
    return list(facts.memo(each_job_node)) if facts.scope.job else []


def each_running_networked_node(facts: Facts) -> list[JobOnNode]:
    return facts.memo(each_networked_node) if facts.scope.job else []
