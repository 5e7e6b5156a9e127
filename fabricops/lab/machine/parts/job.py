"""The processes of a job, in the /proc of a host that is a folder.

`job` has its `id`, the `environment` of its ranks, and each rank's `cpus`; their limits `memlock` and `open_files`;
and of their container the `shm_kib`, the version of `nccl`, whether it has `verbs`, and other `files` by path.
"""

from __future__ import annotations

from fabricops.lab.machine.state import State
from fabricops.lab.machine.tree import Tree

ORDER = 30
_FIRST_PID = 5001
_LIBRARIES = "/usr/lib/x86_64-linux-gnu"


def boot(state: State) -> None:
    state.pop("job", None)


def write(state: State, tree: Tree) -> None:
    job = state.get("job")
    if not job or state["booted"]:
        return
    tree.file("/proc/sys/net/ipv4/ip_local_port_range", "32768\t60999")
    for pid, cpus in enumerate(job["cpus"], start=_FIRST_PID):
        _write_rank(state, pid, cpus, tree)


def _limit(name: str, value: object, unit: str) -> str:
    return f"{name:<26}{value:<21}{value:<21}{unit:<10}"


def _write_rank(state: State, pid: int, cpus: str, tree: Tree) -> None:
    job, folder, devices = state["job"], f"/proc/{pid}", len(state["ports"])
    rank = state["index"] * len(job["cpus"]) + pid - _FIRST_PID
    environment = {"HOME": "/home/user", "SLURM_JOB_ID": job["id"], "SLURM_PROCID": rank, **job["environment"]}
    tree.binary(f"{folder}/environ", "".join(f"{name}={value}\0" for name, value in environment.items()).encode())
    libraries = ["libcuda.so.570.124.06", f"libnccl.so.{job['nccl']}"]
    if state["gpu_model"] == "mi300x":
        libraries = ["libamdhip64.so.6.4.60401", "librccl.so.1.0.60401"]
    libraries += ["libibverbs.so.1.14.44.0"] * job["verbs"]
    maps = (f"7f1c2a000000-7f1c2a200000 r-xp 00000000 08:01 {9000:<26} {_LIBRARIES}/{name}" for name in libraries)
    limit = f"{_limit('Max open files', job['open_files'], 'files')}\n"
    limit += _limit("Max locked memory", job["memlock"], "bytes")
    tree.files(
        folder,
        {
            "comm": "python",
            "maps": "\n".join(maps),
            "limits": f"{'Limit':<26}{'Soft Limit':<21}{'Hard Limit':<21}Units     \n{limit}",
            "status": f"Name:\tpython\nCapEff:\t0000000000000000\nCpus_allowed_list:\t{cpus}",
            "mounts": f"shm /dev/shm tmpfs rw,nosuid,nodev,noexec,relatime,size={job['shm_kib']}k 0 0",
        },
    )
    tree.files(f"{folder}/root/dev/infiniband", {f"uverbs{number}": "" for number in range(devices)})
    for path, text in job["files"].items():
        tree.file(f"{folder}/root{path}", text)
