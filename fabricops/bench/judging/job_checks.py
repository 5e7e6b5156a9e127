"""Collectives, and the user's own command."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

from fabricops.bench.observations import BENCH, Carried, Launch, Scaling, Seen, each
from fabricops.model.check import check
from fabricops.model.finding import Outcome, Subject, failed, passed, unknown, warned
from fabricops.model.hostlist import compress

_FALLBACK_FIX = (
    "the library fell back to TCP. For NCCL, NCCL_DEBUG=INFO says why; for Open MPI, turn UCX on with `pml = ucx` in"
    " openmpi-mca-params.conf"
)


@check("traffic.collective", over=each(Launch), purposes=[BENCH])
def traffic_collective(launch: Seen[Launch], *, min_gbytes_s: float = 0) -> Outcome:
    """A collective finishes in time with right results, at a bus bandwidth of at least `min_gbytes_s`.

    Reads: the out-of-place figure of nccl-tests at the stated size, never its average over sizes; without GPUs, an MPI
    all-reduce. For your own command, its exit status. There is no pass mark until you set one.

    Why: only a collective uses the GPUs, the library, the launcher and the fabric together.

    Next: `fabricops bench pairs` on the same nodes tells the fabric from the rest.
    """
    nodes, values, unit, what, error, ran = launch.value
    item, fix = f"{nodes} nodes", "`fabricops bench pairs` on the same nodes tells the fabric from the rest"
    if error:
        return failed("a finished run", error, fix, item=item) if ran else unknown(error, item=item)
    observed = f"{what}: {median(values):.4g} {unit}"
    if unit == "GB/s" and median(values) < min_gbytes_s:
        return failed(f"at least {min_gbytes_s:g} GB/s", observed, fix, item=item)
    return passed(observed, item=item)


@check("traffic.transport", over=each(Carried), purposes=[BENCH])
def traffic_transport(job: Seen[Carried]) -> Iterator[Outcome]:
    """RDMA, and not TCP, carried the job.

    Reads: each NIC's count of data, before and after, less that of IPoIB. Each node has to have moved a good part
    of a collective's bytes, and 1 MiB for your own command. A rail that NCCL left unused warns.

    Why: NCCL and MPI fall back to TCP without a word, and give right results at a fraction of the speed.

    Next: for NCCL, NCCL_DEBUG=INFO says why; for Open MPI, see that UCX is installed and not switched off. Nodes
    that NVLink joins do not use the fabric either, unless NCCL_MNNVL_ENABLE=0.
    """
    moved, least, every_rail = job.value
    item = f"{len(moved)} nodes"
    totals = {node: sum(count or 0 for count in nics.values()) for node, nics in moved.items()}
    unread = [node for node, nics in moved.items() if totals[node] < least and None in nics.values()]
    silent = [node for node in moved if totals[node] < least and node not in unread]
    if silent:
        most = max(totals[node] for node in silent)
        observed = f"TCP: {compress(silent)} moved {'at most ' * bool(most)}{most:,} bytes by RDMA"
        subject = job.subject if silent[1:] else Subject(job.subject.fabric, silent[0])
        yield failed(
            f"RDMA: at least {least:,} bytes", observed, _FALLBACK_FIX, item=item, subject=subject, affects=silent
        )
    elif unread:
        yield unknown(f"{compress(unread)} gave no counter of the data moved by RDMA", item=item, affects=unread)
    else:
        yield passed(f"RDMA: each node moved at least {min(totals.values()):,} bytes", item=item)
    for node, nics in moved.items() if every_rail else ():
        for nic, count in nics.items():
            if totals[node] >= least and count is not None and count < max(n or 0 for n in nics.values()) / 100:
                subject, fix = Subject(job.subject.fabric, node, nic), "NCCL_DEBUG=INFO shows which NICs NCCL chose"
                yield warned(
                    "a share of the traffic", f"{count:,} bytes", fix, item=item, subject=subject, affects=[node]
                )


@check("traffic.scaling", over=each(Scaling), purposes=[BENCH])
def traffic_scaling(step: Seen[Scaling], *, min_percent: float = 0) -> Outcome:
    """Scaling efficiency is at least `min_percent` of the smallest run's. There is no pass mark until you set one.

    Reads: the medians of `bench scale`: bus bandwidth; or your command's throughput per node; or else its time, for
    which the work per node has to be constant.

    Why: a fabric that is sound between neighbours can still be short of bandwidth between leaves.

    Next: where it drops as the job outgrows a leaf, run `fabricops topology routes` and `fabricops bench pairs`.
    """
    nodes, base, percent = step.value
    observed, item = f"{percent:.0f}% of {base} nodes", f"{nodes} nodes"
    if percent >= min_percent:
        return passed(observed, item=item)
    return failed(f"at least {min_percent:g}%", observed, "run `fabricops bench pairs` on these nodes", item=item)
