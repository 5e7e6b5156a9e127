"""Which nodes and NICs took part."""

from __future__ import annotations

from fabricops.bench.observations import BENCH, Busy, Seen, Unusable, each
from fabricops.model.check import check
from fabricops.model.finding import Outcome, Status, failed

# Neither an allocation nor a drain helps with these.
_FIXES = {
    "nothing shows that it is idle": "make `rdma resource show qp` work on it; `rdma` is part of iproute2",
    "queue pairs are open": "test it when these programs have ended",
}


@check("traffic.idle", over=each(Busy), purposes=[BENCH])
def traffic_idle(node: Seen[Busy]) -> Outcome:
    """Traffic runs only on nodes that are idle, or inside your own allocation.

    Reads: `squeue` and `scontrol show node` on a site with Slurm, and `rdma resource show qp` on each node; again
    before every round.

    Why: a test at line rate slows whoever shares the NIC, and their traffic would make a sound NIC look slow. A busy
    node is skipped in a run of the whole site, and unknown if it was asked for. Switching this off only hides it.

    Next: take the nodes with `salloc` and run the test inside, or drain them.
    """
    why, status = node.value
    fix = next(
        (fix for words, fix in _FIXES.items() if words in why), "test it inside your own allocation, or drain it"
    )
    return Outcome(status, evidence=why, fix=fix)


@check("traffic.ready", over=each(Unusable), purposes=[BENCH], vital=True)
def traffic_ready(nic: Seen[Unusable]) -> Outcome:
    """Every node under test answers, and each of its NICs is active and has the job's GID or P_Key.

    Reads: the port's state, and its GID and P_Key tables, in sysfs.

    Why: a NIC that cannot take part is named here, so that its partners are not blamed for it.

    Next: `fabricops preflight` of that node names the cause.
    """
    why, status = nic.value
    fix = "`fabricops preflight` of this node names the cause"
    return failed("ready for traffic", why, fix) if status is Status.FAIL else Outcome(status, evidence=why)
