"""What a running job's own processes have been given, in their container if they have one. All need `--job`."""

from __future__ import annotations

import re
from collections import Counter

from fabricops.hosts.nics.locate import PCI_DEVICES
from fabricops.jobs.ranks import JobOnNode, Rank, each_running_networked_node, each_running_node
from fabricops.model.check import check
from fabricops.model.evidence import Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Outcome, failed, passed, skipped, warned
from fabricops.model.scope import PREFLIGHT

_OF_A_JOB = (PREFLIGHT,)
_MIB = 1 << 20
_CAP_IPC_LOCK = 1 << 14
_CPU_LIST = re.compile(r"\d{1,5}(-\d{1,5})?(,\d{1,5}(-\d{1,5})?)*")
_MEMLOCK = re.compile(r"(unlimited|\d+) +(?:unlimited|\d+) +bytes")


def _size(count: int) -> str:
    return f"{count / _MIB:.0f} MiB" if count >= _MIB else f"{count / 1024:.0f} KiB"


def parse_cpu_list(text: str) -> set[int]:
    if not _CPU_LIST.fullmatch(text.strip()):
        raise Unreadable(f"{text[:60]!r} is not a list of CPUs")
    spans = ([int(end) for end in span.split("-")] for span in text.split(","))
    return {cpu for span in spans for cpu in range(span[0], span[-1] + 1)}


@check("job.verbs", over=each_running_networked_node, purposes=_OF_A_JOB)
def job_verbs(job: JobOnNode) -> Outcome | None:
    """The job's processes can load libibverbs, and see devices in /dev/infiniband.

    Reads: what each process has mapped, and its own view of the file system.

    Why: in an image without them, NCCL falls back to TCP and the job runs many times slower.

    Next: install libibverbs and its providers in the image, and pass /dev/infiniband in. With NCCL_NET=IB it
    fails at once instead.
    """

    def judge(rank: Rank) -> Outcome:
        if not rank.seen["verbs_devices"]:
            return failed("RDMA devices", "none in its /dev/infiniband", "pass /dev/infiniband into the container")
        if not rank.seen["verbs_library"]:
            return failed("libibverbs.so.1", "not in its image", "install libibverbs and its providers in the image")
        return passed()

    return job.worst(judge)


@check("job.memlock", over=each_running_networked_node, purposes=_OF_A_JOB)
def job_memlock(job: JobOnNode, *, min_mib: int = 1024) -> Outcome | None:
    """The job's processes may lock at least `min_mib` of memory.

    Reads: /proc/PID/limits. A process with CAP_IPC_LOCK has no limit.

    Why: a job inherits the limit of slurmd, of the submit host or of its container, whatever SSH shows.

    Next: LimitMEMLOCK=infinity for slurmd, PropagateResourceLimitsExcept=MEMLOCK, and `--ulimit memlock=-1`.
    """

    def judge(rank: Rank) -> Outcome:
        match, capabilities = _MEMLOCK.fullmatch(rank.seen["memlock"]), rank.seen["capabilities"]
        if not match or not re.fullmatch(r"[0-9a-f]+", capabilities):
            raise Unreadable(f"{rank.seen['memlock'][:60]!r} is not a limit, or {capabilities[:20]!r} no capabilities")
        if match[1] == "unlimited" or int(capabilities, 16) & _CAP_IPC_LOCK:
            return passed("unlimited")
        if int(match[1]) >= min_mib * _MIB:
            return passed(_size(int(match[1])))
        fix = "set LimitMEMLOCK=infinity for slurmd, PropagateResourceLimitsExcept=MEMLOCK, and the container's ulimit"
        return failed("unlimited", _size(int(match[1])), fix)

    return job.worst(judge)


@check("job.shm", over=each_running_node, purposes=_OF_A_JOB)
def job_shm(job: JobOnNode, *, min_mib: int = 512) -> Outcome | None:
    """The job's /dev/shm holds at least `min_mib`. One that is nearly full warns.

    Reads: the size and the free space of /dev/shm, as each process sees it.

    Why: in a container's default of 64 MB, NCCL fails to start with `No space left on device`.

    Next: give the container `--shm-size` or `--ipc=host`, and clean /dev/shm between jobs.
    """

    def judge(rank: Rank) -> Outcome:
        size, free = rank.seen["shm"]["size"], rank.seen["shm"]["free"]
        if size is not None and size < min_mib * _MIB:
            return failed(f"at least {min_mib} MiB", _size(size), "give the container `--shm-size` or `--ipc=host`")
        if free is not None and free < min_mib * _MIB / 8:
            return warned("free space", f"{_size(free)} free", "clean /dev/shm between jobs")
        return skipped("its size is not known") if size is None else passed(_size(size))

    return job.worst(judge)


def _usual_version(facts: Facts) -> str | None:
    jobs = facts.memo(each_running_node)
    versions = Counter(rank.seen["nccl"] for job in jobs for rank in job.ranks if rank.seen["nccl"])
    return versions.most_common(1)[0][0] if versions else None


@check("job.nccl-version", over=each_running_node, purposes=_OF_A_JOB)
def job_nccl_version(job: JobOnNode) -> Outcome | None:
    """All of the job's processes have loaded the same version of NCCL.

    Reads: the libnccl that each has mapped. One that is linked into a larger library cannot be told.

    Why: versions do not speak the same protocol, and connections are reset while they are set up.

    Next: run one image, named by its digest, on all nodes.
    """
    usual = job.facts.memo(_usual_version)

    def judge(rank: Rank) -> Outcome:
        version = rank.seen["nccl"]
        if version is None:
            return skipped("it has no libnccl of a known version")
        fix = "run one image, named by its digest, on all nodes"
        return passed(version) if version == usual else failed(f"{usual}, as most ranks have", version, fix)

    return job.worst(judge)


@check("job.cpu-binding", over=each_running_networked_node, purposes=_OF_A_JOB)
def job_cpu_binding(job: JobOnNode, *, min_cpus: int = 2) -> Outcome | None:
    """Each process may run on `min_cpus` or more, and a job that has all rails has CPUs close to each. It warns.

    Reads: `Cpus_allowed_list` of each process, and each rail's `local_cpulist` in sysfs.

    Why: NCCL's proxy thread needs a core of its own, near its NIC.

    Next: ask for more `--cpus-per-task`, and look at the launcher's binding.
    """
    fix = "ask for more --cpus-per-task, and look at the launcher's binding"

    def judge(rank: Rank) -> Outcome:
        count = len(parse_cpu_list(rank.seen["cpus"]))
        return passed() if count >= min_cpus else warned(f"at least {min_cpus} CPUs", f"CPU {rank.seen['cpus']}", fix)

    outcome = job.worst(judge)
    if outcome != passed() or sum(len(rank.seen["pids"]) for rank in job.ranks) < len(job.declared):
        return outcome
    cpus = set().union(*(parse_cpu_list(rank.seen["cpus"]) for rank in job.ranks))
    near = {rail.nic.name: job.evidence.maybe_text(f"{PCI_DEVICES}/{rail.at.pci}/local_cpulist") for rail in job.rails}
    if far := [name for name, text in near.items() if text and cpus.isdisjoint(parse_cpu_list(text))]:
        allowed = ", ".join(sorted({rank.seen["cpus"] for rank in job.ranks}))
        return warned("CPUs close to each rail", f"none close to {', '.join(far)}", fix, evidence=f"it has {allowed}")
    return outcome


@check("job.topology-file", over=each_running_networked_node, purposes=_OF_A_JOB)
def job_topology_file(job: JobOnNode) -> Outcome | None:
    """A topology file that is named exists, lists the node's rails, and gives no link as 2.5 GT/s x1.

    Reads: the file in NCCL_TOPO_FILE, as the process sees it.

    Why: NCCL plans its rings by this file, which virtual machines need, and goes on without a word if it is missing.

    Next: ship the file of this node type with the job.
    """
    fix = f"give the job the topology file of {job.node.type.name} nodes"

    def judge(rank: Rank) -> Outcome | None:
        if "topology" not in rank.seen:
            return None
        devices, said = rank.seen["topology"], rank.said("NCCL_TOPO_FILE")
        if not devices:
            return failed("a topology", "no such file" if devices is None else "no PCI device", fix, evidence=said)
        if slow := [bus for bus, _, speed, width in devices if speed.startswith("2.5 ") and width == "1"]:
            return failed("the real PCIe links", f"2.5 GT/s x1 at {', '.join(slow[:4])}", fix, evidence=said)
        nics = {bus.lower()[:-2] for bus, kind, *_ in devices if kind.startswith("0x02")}
        if nics and (lacking := [each.nic.name for each in job.rails if each.at.pci and each.at.pci[:-2] not in nics]):
            return warned("every rail", f"it lacks {', '.join(lacking)}", fix, evidence=said)
        return passed(said)

    return job.worst(judge)
