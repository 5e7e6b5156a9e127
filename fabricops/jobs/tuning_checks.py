"""Settings that let a job run, and slowly: those that intent implies for its speed, and tuning that is known to hurt.

All of these only warn, since the job's owner may have measured otherwise.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from fabricops.hosts.gpus.checks import against_dmabuf, gpu_driver_of, has_peer_memory
from fabricops.hosts.gpus.reads import REGISTERED_PEER_MEMORY
from fabricops.hosts.nics.locate import INTERFACES
from fabricops.hosts.pcie.tree import direct_paths
from fabricops.jobs import reads as read
from fabricops.jobs.nccl import integer, permits
from fabricops.jobs.ranks import JobOnNode, Rank, each_networked_node, each_running_networked_node
from fabricops.jobs.settings import AS_WRITTEN, QUEUE_PAIRS, bond_size, intended_settings
from fabricops.model.check import check
from fabricops.model.facts import Facts
from fabricops.model.finding import Outcome, passed, warned
from fabricops.model.scope import PREFLIGHT

_BEFORE_A_JOB = (PREFLIGHT,)
# The releases of NCCL that brought these.
_DMABUF, _PEERMEM_BY_MODULE, _DATA_DIRECT = (2, 13), (2, 23), (2, 27)
_SWITCHES = {
    ("NCCL_P2P_DISABLE", 1): "GPUs of one node talk through the host's memory",
    ("NCCL_SHM_DISABLE", 1): "GPUs without a direct link talk through the NICs",
    ("NCCL_NET_GDR_READ", 0): "what is sent is first copied to the host's memory",
    ("NCCL_IB_PCI_RELAXED_ORDERING", 0): "the NICs' PCIe writes wait for each other",
    ("NCCL_CHECK_POINTERS", 1): "each call checks its buffers",
    ("CUDA_LAUNCH_BLOCKING", 1): "computing and communicating no longer overlap",
    ("HIP_LAUNCH_BLOCKING", 1): "computing and communicating no longer overlap",
}
# Ranks work out their protocol and their channels from these, each by itself.
_SHARED = (
    *("NCCL_ALGO", "NCCL_PROTO", "NCCL_BUFFSIZE", "NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_CROSS_NIC"),
    QUEUE_PAIRS,
)
_ONE_MEMBER_AT_A_TIME = "active-backup"


def _release(rank: Rank) -> tuple[int, ...]:
    """One that is not known counts as recent."""
    return tuple(map(int, (rank.seen.get("nccl") or "99").split(".")))


def _is_local_only(rank: Rank, name: str) -> bool:
    return rank.settings.get(name, "").strip() in ("LOC", "0")


def _without_gpudirect(job: JobOnNode, rank: Rank) -> tuple[str, str] | None:
    """Why a rank does without GPUDirect on a host that has it, and what to do."""
    evidence, amd = job.evidence, gpu_driver_of(job.evidence) == "amdgpu"
    if _is_local_only(rank, "NCCL_NET_GDR_LEVEL"):
        return rank.said("NCCL_NET_GDR_LEVEL"), "unset NCCL_NET_GDR_LEVEL"
    peermem, old = has_peer_memory(evidence), f"NCCL {rank.seen.get('nccl')}"
    unseen = peermem and not amd and _release(rank) < _PEERMEM_BY_MODULE
    unseen = unseen and all(evidence.maybe_text(path) is None for path in REGISTERED_PEER_MEMORY)
    if peermem and not unseen:
        return None
    given = integer(rank.settings, "NCCL_DMABUF_ENABLE")
    switched_off = given == 0 or (given is None and amd and bool(rank.seen))
    obstacle = against_dmabuf(evidence)
    if unseen and (obstacle or switched_off or _release(rank) < _DMABUF):
        return f"{old} does not find nvidia_peermem on this kernel", "use NCCL 2.23 or later"
    if obstacle:  # `gpu.direct` has the cause
        return None
    if switched_off:
        return f"{rank.said('NCCL_DMABUF_ENABLE')}, and the host has only DMA-BUF", "set NCCL_DMABUF_ENABLE=1"
    return (f"{old} cannot use DMA-BUF", "use NCCL 2.13 or later") if _release(rank) < _DMABUF else None


def _without_data_direct(rank: Rank) -> tuple[str, str] | None:
    for name in ("NCCL_IB_DATA_DIRECT", "NCCL_DMABUF_ENABLE"):
        if integer(rank.settings, name) == 0:
            return rank.said(name), f"unset {name}"
    old = _release(rank) < _DATA_DIRECT
    return (f"NCCL {rank.seen['nccl']} does not know it", "use NCCL 2.27 or later") if old else None


@check("job.gpudirect", over=each_networked_node, purposes=_BEFORE_A_JOB)
def job_gpudirect(job: JobOnNode) -> Outcome | None:
    """The job uses the GPUDirect that its host has, and Data Direct where the host has that. It warns.

    Reads: NCCL_NET_GDR_LEVEL, NCCL_DMABUF_ENABLE, NCCL_IB_DATA_DIRECT and NCCL's version. Before 2.23, NCCL finds
    nvidia_peermem only under /sys/kernel/mm/memory_peers, which newer kernels lack. RCCL uses DMA-BUF only when told.

    Why: every byte is copied through the host's memory, while `gpu.direct` passes.

    Next: remove the variable, or use a newer NCCL; for RCCL, use the settings that `preflight --env-dir` writes.
    """
    job.require_all_settings()
    if job.node.type.gpudirect == "none" or not gpu_driver_of(job.evidence):
        return None

    def judge(rank: Rank) -> Outcome:
        if lack := _without_gpudirect(job, rank):
            return warned("GPUDirect", *lack)
        if direct_paths(job.evidence) and (lack := _without_data_direct(rank)):
            return warned("Data Direct", *lack)
        return passed("nothing stands in its way")

    return job.worst(judge)


@check("job.bond", over=each_networked_node, purposes=_BEFORE_A_JOB)
def job_bond(job: JobOnNode) -> Outcome | None:
    """On a bond, each of NCCL's connections has a queue pair for each member. It warns.

    Reads: NCCL_IB_QPS_PER_CONNECTION, which is 1 by default, and the bond's mode.

    Why: a queue pair keeps to one member, so a connection gets one port's rate of the bond's.

    Next: use the settings that `preflight --env-dir` writes.
    """
    members = bond_size(job.node, job.declared)
    if not members:
        return None
    job.require_all_settings()
    modes = [job.evidence.maybe_text(f"{INTERFACES}/{each.at.bond}/bonding/mode") for each in job.rails if each.at.bond]
    if all((mode or "").startswith(_ONE_MEMBER_AT_A_TIME) for mode in modes):
        return None

    def judge(rank: Rank) -> Outcome | None:
        given = integer(rank.settings, QUEUE_PAIRS)
        if given is None and not rank.seen:
            return None
        if (given or 1) >= members:
            return passed(rank.said(QUEUE_PAIRS))
        return warned(f"{QUEUE_PAIRS}={members} or more", rank.said(QUEUE_PAIRS), AS_WRITTEN)

    return job.worst(judge)


def _harmful(rank: Rank, least_channels: int, least_buffer: int) -> Iterator[tuple[str, str]]:
    """Variables, each with what it does."""
    settings = rank.settings
    yield from ((name, effect) for (name, value), effect in _SWITCHES.items() if integer(settings, name) == value)
    if _is_local_only(rank, "NCCL_P2P_LEVEL"):
        yield "NCCL_P2P_LEVEL", _SWITCHES["NCCL_P2P_DISABLE", 1]
    if not permits(settings.get("NCCL_PROTO", ""), "Simple"):
        yield "NCCL_PROTO", "large messages go by a protocol that was made for small ones"
    if not permits(settings.get("NCCL_ALGO", ""), "Ring"):
        yield "NCCL_ALGO", "collectives that need the ring cannot use it"
    for name in ("NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS", "NCCL_MAX_CTAS"):
        if 0 < (integer(settings, name) or 0) < least_channels:
            yield name, f"fewer than {least_channels} channels cannot fill the rails"
    if 0 < (integer(settings, "NCCL_BUFFSIZE") or 0) < least_buffer:
        yield "NCCL_BUFFSIZE", "too little is in flight to fill a link"


@check("job.tuning", over=each_networked_node, purposes=_BEFORE_A_JOB)
def job_tuning(job: JobOnNode, *, min_channels: int = 4, min_buffer_kib: int = 1024) -> Outcome | None:
    """The job has no tuning that is known to hurt. It warns.

    Reads: the variables that take away NCCL's Simple protocol, its ring, peer-to-peer, shared memory, direct reads or
    relaxed ordering; that allow fewer channels than rails or `min_channels`, or a buffer under `min_buffer_kib`; and
    the debugging aids CUDA_LAUNCH_BLOCKING, HIP_LAUNCH_BLOCKING and NCCL_CHECK_POINTERS.

    Why: a workaround for another cluster lives on in an image's /etc/nccl.conf, and the fabric gets the blame.

    Next: remove them, and measure again.
    """
    job.require_all_settings()
    channels = max(min_channels, len({nic.rail for nic in job.declared}))

    def judge(rank: Rank) -> Outcome:
        harmful = dict(_harmful(rank, channels, min_buffer_kib * 1024))
        if not harmful:
            return passed("none that is known to hurt")
        fix = f"remove {', '.join(harmful)} from the job and from its nccl.conf, and measure again"
        return warned("NCCL's defaults", ", ".join(map(rank.said, harmful)), fix, evidence="; ".join(harmful.values()))

    return job.worst(judge)


def _usual_settings(facts: Facts) -> dict[str, str]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for rank in (rank for job in facts.memo(each_running_networked_node) for rank in job.ranks):
        for name in _SHARED:
            counts[name][rank.said(name)] += len(rank.seen["pids"])
    return {name: each.most_common(1)[0][0] for name, each in counts.items()}


@check("job.alike", over=each_running_networked_node, purposes=_BEFORE_A_JOB)
def job_alike(job: JobOnNode) -> Outcome | None:
    """With `--job`, all ranks agree on the settings from which each chooses its protocol and channels. It warns.

    Reads: NCCL_ALGO, NCCL_PROTO, NCCL_BUFFSIZE, NCCL_CROSS_NIC, and the numbers of channels and of queue pairs.

    Why: one node with an old /etc/nccl.conf expects other messages than the rest send, and the job hangs.

    Next: give all ranks the same settings, and look for a file that only some nodes have.
    """
    job.require_all_settings()
    usual = job.facts.memo(_usual_settings)

    def judge(rank: Rank) -> Outcome:
        if odd := [name for name in _SHARED if rank.said(name) != usual[name]]:
            expected = f"{', '.join(usual[name] for name in odd)}, as in most ranks"
            return warned(expected, ", ".join(map(rank.said, odd)), "give all ranks the same settings")
        return passed()

    return job.worst(judge)


def _other_differences(job: JobOnNode, rank: Rank, wanted: dict[str, str]) -> Iterator[str]:
    classes = job.fabric.traffic_classes or {}
    levels = {each.sl for name, each in classes.items() if job.facts.scope.traffic_class in (None, name)}
    for name in (name for name in wanted if name in rank.settings and name.startswith(("UCX_", "NVSHMEM_"))):
        text, value = rank.settings[name], integer(rank.settings, name) or 0
        if name == "UCX_NET_DEVICES":
            ports = {f"{device}:{port}" for device, port in job.evidence.note(read.ACTIVE_PORTS)}
            right = ports.intersection(text.split(",")) <= set(wanted[name].split(","))
        elif name.endswith("_TRAFFIC_CLASS"):
            right = value >> 2 == int(wanted[name]) >> 2
        elif name.endswith("_SL"):
            right = value in levels
        elif name.endswith("_PKEY"):
            right = value & 0x7FFF == int(wanted[name], 16)
        else:
            right = text.lower() not in ("0", "n", "no", "f", "false")
        if not right and text != "auto":
            yield name


@check("job.other-libraries", over=each_networked_node, purposes=_BEFORE_A_JOB)
def job_other_libraries(job: JobOnNode) -> Outcome | None:
    """What the job tells UCX and NVSHMEM agrees with intent. It warns, since the job may use neither.

    Reads: their variables for the devices, the traffic class, the service level, the P_Key and IBGDA, where set.

    Why: MPI and expert-parallel traffic do not go through NCCL, and may use another NIC, or a lossy class.

    Next: use the settings that `preflight --env-dir` writes.
    """
    job.require_all_settings()
    if len(job.rails) < len(job.declared):
        return None
    devices = {rail.nic.name: rail.at.device for rail in job.rails}
    wanted = intended_settings(job.site, job.facts.scope, job.node, devices)

    def judge(rank: Rank) -> Outcome:
        if odd := list(_other_differences(job, rank, wanted)):
            return warned(
                ", ".join(f"{name}={wanted[name]}" for name in odd), ", ".join(map(rank.said, odd)), AS_WRITTEN
            )
        return passed()

    return job.worst(judge)
