"""What a line of a log can mean: its kind, the words for it, and what to do next."""

from __future__ import annotations

from typing import NamedTuple

LINK, PATH, SETTING, SLOW = "link", "path", "setting", "slow"
NOT_NETWORK, HEALTHY, UNDECIDED = "not-network", "healthy", "undecided"
MORE_LOGGING = "run with NCCL_DEBUG=INFO, and give the output of every host"


class Cause(NamedTuple):
    kind: str
    said: str
    fix: str
    setting: str | None = None


# Where a log has several, the earlier in this table is the likelier origin of the rest.
CAUSES = {
    "gpu-fault": Cause(NOT_NETWORK, "a GPU reported an error", "look for an Xid in that host's kernel log"),
    "out-of-memory": Cause(NOT_NETWORK, "a process ran out of memory", "give it more memory, or make the job smaller"),
    "mismatched-collectives": Cause(
        NOT_NETWORK, "ranks called different collectives", "find where the program's ranks take different branches"
    ),
    "exception": Cause(NOT_NETWORK, "the program raised an exception", "read its traceback"),
    "adapter-failed": Cause(
        LINK, "an adapter reported a fatal error", "read that host's kernel log; reset or replace the card"
    ),
    "port-down": Cause(LINK, "a port lost its link", "reseat or replace its cable, and look at its counters"),
    "link-layers-mixed": Cause(
        SETTING, "InfiniBand and RoCE devices were mixed", "name the job's NICs in NCCL_IB_HCA", "NCCL_IB_HCA"
    ),
    "unequal-nics": Cause(
        SETTING, "hosts have different numbers of NICs", "run `fabricops preflight` on them", "NCCL_IB_HCA"
    ),
    "memory-registration": Cause(
        SETTING,
        "memory could not be registered for RDMA",
        "the usual cause is the memlock limit: see that `ulimit -l` is unlimited inside the job",
        "memlock",
    ),
    "gpudirect-blocked": Cause(
        SETTING,
        "a NIC was refused access to local memory",
        "the usual cause is PCIe ACS or the IOMMU; a run with NCCL_NET_GDR_LEVEL=0 confirms it",
        "PCIe ACS",
    ),
    "gid-index": Cause(
        SETTING,
        "a NIC refused the address of a connection",
        "the usual cause is a wrong NCCL_IB_GID_INDEX: unset it, or take the one that `fabricops preflight` prints",
        "NCCL_IB_GID_INDEX",
    ),
    "no-answer": Cause(
        PATH,
        "a NIC got no answer from its peer",
        "check that the peer's process was alive, then run `fabricops trace` between the two. If it fails on the first"
        " traffic every time, suspect the GID index, the partition, or rails that do not meet",
    ),
    "bootstrap": Cause(
        SETTING,
        "NCCL could not connect over TCP, which is not the RDMA fabric",
        "set NCCL_SOCKET_IFNAME to an interface that joins all hosts; check firewalls and the container's network",
        "NCCL_SOCKET_IFNAME",
    ),
    "queue-error": Cause(
        UNDECIDED, "an RDMA queue failed, and this log does not say why", "read the kernel logs of both hosts"
    ),
    "peer-gone": Cause(
        UNDECIDED, "a peer went away, and this log does not say why", "read the log of that peer, and its kernel log"
    ),
    "timeout-only": Cause(
        UNDECIDED,
        "ranks timed out in a collective, as they do after any stall",
        f"look first at the ranks that did not time out; {MORE_LOGGING}",
    ),
    "aborted": Cause(UNDECIDED, "the job was ended, and this log does not say why", MORE_LOGGING),
    "socket-fallback": Cause(
        SLOW,
        "NCCL used TCP sockets in place of RDMA",
        "give the job /dev/infiniband and libibverbs, and check NCCL_IB_DISABLE and NCCL_IB_HCA",
    ),
    "missing-nic": Cause(
        SLOW, "a host used fewer NICs than the others", "a port that is down is left out silently: check that host's"
    ),
    "gpudirect-off": Cause(
        SLOW,
        "GPUDirect RDMA was off, so data went through host memory",
        "load nvidia-peermem, or use a driver with DMA-BUF and an NCCL that recognises it",
        "nvidia-peermem",
    ),
    "no-error": Cause(
        UNDECIDED,
        "the log shows no fault, and too little to call the run healthy",
        f"if it was slow, run `fabricops bench pairs` on its nodes; if it failed, {MORE_LOGGING}",
    ),
    "none": Cause(HEALTHY, "the job started its communication, and the log shows no fault", "nothing"),
}
RANK = {name: number for number, name in enumerate(CAUSES)}
