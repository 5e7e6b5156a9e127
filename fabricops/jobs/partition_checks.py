"""Nodes that are each healthy may still be unable to talk to each other."""

from __future__ import annotations

from fabricops.jobs.settings import job_groups
from fabricops.model.check import check
from fabricops.model.facts import FabricTarget, Facts, each_fabric
from fabricops.model.finding import Outcome, failed, passed
from fabricops.model.hostlist import compress
from fabricops.model.scope import PREFLIGHT


def _each_fabric_of_a_job(facts: Facts) -> list[FabricTarget]:
    return facts.memo(each_fabric) if facts.scope.job and not facts.scope.local else []


@check("partition.shared", over=_each_fabric_of_a_job, purposes=(PREFLIGHT,), vital=True)
def partition_shared(target: FabricTarget) -> Outcome | None:
    """With `--job`, and in `trace`, the nodes are all full members of one partition.

    Reads: the partitions in intent. `partition.keys` holds each NIC to them.

    Why: two nodes that share no partition, or are both limited members, have active ports and time out.

    Next: give the job the nodes of one partition: `preflight --need N` picks such nodes.
    """
    groups = job_groups(target.site, target.facts.scope, target.affects)
    ours = {name: nodes for (fabric, name), nodes in groups.items() if fabric == target.fabric.name}
    everyone = set().union(*ours.values())
    if not target.fabric.partitions or target.facts.scope.partition or len(everyone) < 2:
        return None
    if shared := [name for name, nodes in ours.items() if name and len(nodes) == len(everyone)]:
        return passed(shared[0])
    observed = "; ".join(f"{compress(nodes)} in {name or 'none'}" for name, nodes in ours.items())
    return failed("one partition for all the nodes", observed, "run the job within one partition", affects=everyone)
