"""What a running job's own processes have been given, in their container if they have one. All need `--job`."""

from __future__ import annotations

import re
from collections import Counter

from fabricops.hosts.nics.locate import PCI_DEVICES
from fabricops.hosts.releases import never_read
from fabricops.jobs.ranks import JobOnNode, Rank, each_running_networked_node, each_running_node
from fabricops.jobs.reads import VERBS_NODES
from fabricops.model.check import check
from fabricops.model.evidence import Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Outcome, failed, passed, skipped, warned
from fabricops.model.scope import PREFLIGHT

_OF_A_JOB = (PREFLIGHT,)
_MIB = 1 << 20
_CAP_IPC_LOCK = 1 << 14
_CPU_LIST = re.compile(r"\d{1,5}(-\d{1,5})?(,\d{1,5}(-\d{1,5})?)*")
# By the kernel's driver of a card, the provider of libibverbs for it.
_PROVIDERS = {"mlx5_core": "mlx5", "bnxt_en": "bnxt_re", "ionic": "ionic", "efa": "efa", "ice": "irdma"}
_OPEN_FILES = re.compile(r"(?:unlimited|\d+) +(unlimited|\d+) +files")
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
    """The job's processes can load libibverbs, with the rails' provider, and see the rails in /dev/infiniband.

    Reads: what each process has mapped, and its own view of the file system. A process that sees none of the rails
    fails; a rail that no process sees warns.

    Why: in an image without them, NCCL falls back to TCP and the job runs many times slower.

    Next: install libibverbs and its providers in the image, and pass /dev/infiniband in. With NCCL_NET=IB it
    fails at once instead.
    """
    known = {} if never_read(job.evidence, "notes", VERBS_NODES) else job.evidence.note(VERBS_NODES)
    nodes = {rail.nic.name: set(known[rail.at.device]) for rail in job.rails if known.get(rail.at.device)}
    seen = {node for rank in job.ranks for node in rank.seen["verbs_devices"]}
    hidden = [name for name, own in nodes.items() if own.isdisjoint(seen)]
    passing = "pass /dev/infiniband into the container"

    def judge(rank: Rank) -> Outcome:
        if not rank.seen["verbs_devices"]:
            return failed("RDMA devices", "none in its /dev/infiniband", passing)
        if not rank.seen["verbs_library"]:
            return failed("libibverbs.so.1", "not in its image", "install libibverbs and its providers in the image")
        if (providers := rank.seen.get("providers")) is not None:
            needed = {_PROVIDERS[rail.at.driver] for rail in job.rails if rail.at.driver in _PROVIDERS}
            if lacking := sorted(needed.difference(providers)):
                fix = "install the NIC vendor's provider of libibverbs in the image, to match the host's driver"
                return failed(f"the provider {lacking[0]}", "not in its /etc/libibverbs.d", fix)
        if rank.seen["own_network"]:  # it may have virtual functions of its own
            return passed()
        if nodes and all(own.isdisjoint(rank.seen["verbs_devices"]) for own in nodes.values()):
            return failed("the rails' devices", f"only {', '.join(rank.seen['verbs_devices'][:8])}", passing)
        return warned("every rail's device", f"none for {', '.join(hidden)}", passing) if hidden else passed()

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


@check("job.open-files", over=each_running_networked_node, purposes=_OF_A_JOB)
def job_open_files(job: JobOnNode, *, min_files: int = 4096) -> Outcome | None:
    """The job's processes may open the driver's `open_files`; where intent names none, fewer than `min_files` warn.

    Reads: the hard limit in /proc/PID/limits, to which NCCL raises the soft one.

    Why: NCCL opens sockets for each peer, so a job that ran on a few nodes ends on many with `Too many open files`.

    Next: raise LimitNOFILE for slurmd, the limit of the shell that submits the job, and the container's ulimit.
    """
    job.require_all_settings()
    intended = job.node.type.driver and job.node.type.driver.open_files
    least = intended or min_files

    def judge(rank: Rank) -> Outcome:
        match = _OPEN_FILES.fullmatch(rank.seen["open_files"])
        if not match:
            if not rank.seen["open_files"]:
                job.evidence.require_live("the limit on open files")
            raise Unreadable(f"{rank.seen['open_files'][:60]!r} is not a limit on open files")
        if match[1] == "unlimited" or int(match[1]) >= least:
            return passed(match[1])
        fix = "raise LimitNOFILE for slurmd, the limit of the shell that submits the job, and the container's ulimit"
        return (failed if intended else warned)(f"at least {least}", match[1], fix)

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


def _version(rank: Rank) -> str | None:
    version: str | None = rank.seen["nccl"] or rank.seen.get("rccl")
    return version


def _usual_version(facts: Facts) -> str | None:
    versions = Counter(filter(None, (_version(rank) for job in facts.memo(each_running_node) for rank in job.ranks)))
    return versions.most_common(1)[0][0] if versions else None


@check("job.nccl-version", over=each_running_node, purposes=_OF_A_JOB)
def job_nccl_version(job: JobOnNode) -> Outcome | None:
    """All of the job's processes have loaded the same version of NCCL, or the same build of RCCL.

    Reads: the libnccl or librccl that each has mapped. One that is linked into a larger library cannot be told.

    Why: versions do not speak the same protocol, and connections are reset while they are set up.

    Next: run one image, named by its digest, on all nodes.
    """
    usual = job.facts.memo(_usual_version)

    def judge(rank: Rank) -> Outcome:
        version = _version(rank)
        if version is None:
            return skipped("it has no libnccl or librccl of a known version")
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
