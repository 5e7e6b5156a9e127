"""What NCCL or RCCL is told on a node: by /etc/nccl.conf, and with --job by what the job's own processes have.

Of a process's environment only the variables in `VARIABLES` are kept, since the others may be secrets.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
from functools import partial

from fabricops.hosts.ip.reads import keep_interfaces
from fabricops.hosts.nics.locate import INTERFACES, PCI_DEVICES, RDMA_DEVICES, Location
from fabricops.hosts.reading import by_node_type, located, manages_nvswitch, peek, process_ids, selectors
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

DEFAULTS, RANKS, ACTIVE_PORTS = "NCCL defaults", "ranks of job {}", "active RDMA ports"
VERBS_NODES = "device nodes of RDMA devices"
FIREWALL = ("nft", "--json", "list", "ruleset")
EPHEMERAL_PORTS = "/proc/sys/net/ipv4/ip_local_port_range"
VARIABLES = (
    *("NCCL_IB_DISABLE", "NCCL_NET", "NCCL_IB_HCA", "NCCL_IB_GID_INDEX", "NCCL_IB_ROCE_VERSION_NUM", "NCCL_IB_TC"),
    *("NCCL_IB_SL", "NCCL_IB_PKEY", "NCCL_IB_TIMEOUT", "NCCL_IB_RETRY_CNT", "NCCL_SOCKET_IFNAME", "NCCL_TOPO_FILE"),
    *("NCCL_SOCKET_FAMILY", "NCCL_COMM_ID", "SLURM_JOB_NUM_NODES"),
    *("UCX_NET_DEVICES", "UCX_IB_TRAFFIC_CLASS", "UCX_IB_SL", "UCX_IB_PKEY", "NVSHMEM_IB_TRAFFIC_CLASS"),
    *("NVSHMEM_IB_SL", "NVSHMEM_IB_ENABLE_IBGDA", "NCCL_IB_QPS_PER_CONNECTION", "NCCL_IB_PCI_RELAXED_ORDERING"),
    *("NCCL_NET_GDR_LEVEL", "NCCL_NET_GDR_READ", "NCCL_DMABUF_ENABLE", "NCCL_IB_DATA_DIRECT", "NCCL_PROTO"),
    *("NCCL_ALGO", "NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS", "NCCL_MAX_CTAS", "NCCL_BUFFSIZE"),
    *("NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL", "NCCL_SHM_DISABLE", "NCCL_CROSS_NIC", "NCCL_CHECK_POINTERS"),
    *("CUDA_LAUNCH_BLOCKING", "HIP_LAUNCH_BLOCKING"),
)
_LIBRARY_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib", "/lib64")
_VERBS = "libibverbs.so"
_MOST_RANKS, _MOST_BYTES = 256, 1 << 20
_TOOL_TIMEOUT_S = 10


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    """Also for `drift` and `collect`, since a pre-flight may be drawn from their snapshots."""
    job = {"job": scope.job, "pods": scope.pods}
    return by_node_type(site, scope, lambda kind: {**job, "nics": selectors(site, scope, kind)})


def read(host: Recorder, parameters: dict[str, Any]) -> None:
    job = parameters["job"]
    keep_interfaces(host)  # `diagnose` finds a log's peers by these addresses
    host.keep_note(DEFAULTS, lambda: _wanted(_conf(host, "/etc/nccl.conf")))
    if job is None:
        if not host.note(DEFAULTS):
            return
    else:
        host.keep_note(RANKS.format(job), partial(_ranks, host, job, parameters["pods"]))
        host.keep_output(FIREWALL, _TOOL_TIMEOUT_S)
        host.keep("", [EPHEMERAL_PORTS[1:]])
    nics = [at for _, at in located(host, parameters["nics"])]
    for at in nics:
        with attempt():
            host.keep(f"{PCI_DEVICES}/{at.pci}", ["local_cpulist"] if job else [])
            host.keep(f"{INTERFACES}/{at.bond}", ["bonding/mode"] if at.bond else [])
            _ = at.driver
    verbs = "device/infiniband_verbs"
    host.keep_note(VERBS_NODES, lambda: {at.device: _listed(host, f"{at.folder}/{verbs}") for at in nics})
    host.keep_note(ACTIVE_PORTS, partial(_active_ports, host))


def _maybe(host: Recorder, path: str) -> str | None:
    try:
        return peek(host, path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _listed(host: Recorder, folder: str) -> list[str]:
    try:
        return sorted(os.listdir(host.local_path(folder)))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _pairs(lines: list[str]) -> dict[str, str]:
    """The first value of a name counts."""
    return dict(line.split("=", 1) for line in reversed(lines) if "=" in line)


def _start_of(host: Recorder, path: str, most_bytes: int = _MOST_BYTES) -> str | None:
    """A job's owner chooses these files, so only an ordinary one is read, and only so far."""
    if not os.path.isfile(host.local_path(path)):
        return None
    with open(host.local_path(path), "rb") as stream:
        return stream.read(most_bytes).decode("latin-1")


def _conf(host: Recorder, path: str) -> dict[str, str]:
    return _pairs((_start_of(host, path) or "").splitlines())


def _wanted(variables: dict[str, str]) -> dict[str, str]:
    return {name: variables[name][:1024] for name in VARIABLES if variables.get(name)}


def _active_ports(host: Recorder) -> list[list[Any]]:
    """[device, port] of those that NCCL could use, as it cannot a port's planes. An NVSwitch's are left unread."""
    ports = []
    for device in _listed(host, RDMA_DEVICES):
        folder = f"{RDMA_DEVICES}/{device}"
        if manages_nvswitch(host, folder):
            continue
        for port in _listed(host, f"{folder}/ports"):
            at = Location(host, device, int(port), None)
            if (_maybe(host, f"{at.port_folder}/state") or "").startswith("4:") and (at.pci is None or at.is_cable):
                ports.append([device, int(port)])
    return ports


def _is_of_job(host: Recorder, process: str, variables: dict[str, str], job: str, pods: Sequence[str]) -> bool:
    """The kubelet mounts a file from its pod's folder into every container, whatever it does with control groups."""
    if pods:
        mounts = peek(host, f"{process}/mountinfo") if _has_own(host, process, "mnt") else ""
        return any(pod in pods for pod in re.findall(r"/pods/([\w-]+)/containers/", mounts))
    element = f"{variables.get('SLURM_ARRAY_JOB_ID')}_{variables.get('SLURM_ARRAY_TASK_ID')}"
    named = job in (variables.get("SLURM_JOB_ID"), element)
    return named or f"/job_{job}/" in (_maybe(host, f"{process}/cgroup") or "")


def _ranks(host: Recorder, job: str, pods: Sequence[str] = ()) -> list[dict[str, Any]]:
    """The job's processes that have loaded NCCL, CUDA or AMD's like of them.

    Those that are alike are kept once, with all their `pids`, and the rank `numbers` of those that tell theirs.
    """
    ranks: list[dict[str, Any]] = []
    ids: list[list[str]] = []
    versions: dict[tuple[str, int], str | None] = {}
    numbers: dict[str, int] = {}
    denied = False
    for pid in process_ids(host):
        try:
            variables = _pairs(peek(host, f"/proc/{pid}/environ").split("\0"))
            if not _is_of_job(host, f"/proc/{pid}", variables, job, pods):
                continue
            rank = _rank(host, f"/proc/{pid}", variables, versions)
        except (FileNotFoundError, ProcessLookupError):
            continue
        except PermissionError:
            denied = True
            continue
        if re.fullmatch(r"[0-9]{1,9}", number := variables.get("RANK") or variables.get("SLURM_PROCID") or ""):
            numbers[pid] = int(number)
        if rank in ranks:
            ids[ranks.index(rank)].append(pid)
        elif rank and len(ranks) < _MOST_RANKS:
            ranks.append(rank)
            ids.append([pid])
    if denied and not ranks:
        raise OSError(errno.EACCES, "only root or the job's owner may read its processes")
    return [
        {**rank, "pids": own, "numbers": {pid: numbers[pid] for pid in own if pid in numbers}}
        for rank, own in zip(ranks, ids)
    ]


def _rank(host: Recorder, process: str, variables: dict[str, str], versions: dict[Any, Any]) -> dict[str, Any] | None:
    maps = peek(host, f"{process}/maps")
    mapped = set(re.findall(r" (/\S*/lib(?:nccl|rccl|cuda|amdhip64|ibverbs)\.so\S*)", maps))
    if all(_VERBS in path for path in mapped):
        return None
    root, nccl = f"{process}/root", min((path for path in mapped if "/libnccl." in path), default=None)

    def own_file(path: str) -> str:
        return f"{root}{path}" if path.startswith("/") else f"{process}/cwd/{path}"

    users = variables.get("NCCL_CONF_FILE") or f"{variables.get('HOME', '')}/.nccl.conf"
    settings = _wanted({**_conf(host, f"{root}/etc/nccl.conf"), **_conf(host, own_file(users)), **variables})
    rccl = min((path for path in mapped if "/librccl." in path), default=None)
    limits = peek(host, f"{process}/limits")
    rank = {
        "settings": settings,
        "memlock": _line(limits, "Max locked memory"),
        "open_files": _line(limits, "Max open files"),
        "cpus": _line(peek(host, f"{process}/status"), "Cpus_allowed_list:"),
        # Root in a rootless container has capabilities that do not lift its limits.
        "capabilities": "0" if _has_own(host, process, "user") else _line(peek(host, f"{process}/status"), "CapEff:"),
        "nccl": nccl and _nccl_version(host, f"{root}{nccl}", versions),
        "rccl": rccl and _rccl_build(rccl),
        "providers": _providers(host, root, maps, variables),
        "verbs_library": any(_VERBS in path for path in mapped) or _has_verbs(host, root, variables),
        "verbs_devices": [name for name in _listed(host, f"{root}/dev/infiniband") if name.startswith("uverbs")],
        "shm": _shared_memory(host, process),
        "own_network": _has_own(host, process, "net"),
    }
    if "NCCL_TOPO_FILE" in settings:
        rank["topology"] = _topology(host, own_file(settings["NCCL_TOPO_FILE"]))
    return rank


def _line(text: str, start: str) -> str:
    return next((line[len(start) :].strip() for line in text.splitlines() if line.startswith(start)), "")


def _has_own(host: Recorder, process: str, namespace: str) -> bool:
    """Whether it is in another namespace than the one from which the host is read."""
    with contextlib.suppress(FileNotFoundError):
        theirs, ours = (os.readlink(host.local_path(f"{each}/ns/{namespace}")) for each in (process, "/proc/self"))
        return theirs != ours
    return False


def _nccl_version(host: Recorder, path: str, known: dict[tuple[str, int], str | None]) -> str | None:
    """From the library's name; pip's has no version there, and has it in its text, near the start."""
    if match := re.search(r"\.so\.(\d+\.\d+\.\d+)$", path):
        return match[1]
    place = host.local_path(path)
    if not os.path.isfile(place):
        return None
    key = (path.partition("/root")[2], os.path.getsize(place))
    if key not in known:
        found = re.search(r"NCCL version (\d+\.\d+\.\d+)", _start_of(host, path, 32 * _MOST_BYTES) or "")
        known[key] = found[1] if found else None
    return known[key]


def _rccl_build(path: str) -> str | None:
    """Its name ends in ROCm's release, as in librccl.so.1.0.60401. That of PyTorch's own copy does not."""
    match = re.search(r"\.so\.(\d+\.\d+\.\d+)$", path)
    return match[1] if match else None


def _providers(host: Recorder, root: str, maps: str, variables: dict[str, str]) -> list[str] | None:
    """The drivers that libibverbs has loaded or will load; None where its usual folder does not tell."""
    listed = [name.partition(".")[0] for name in _listed(host, f"{root}/etc/libibverbs.d")]
    if not listed or "RDMAV_DRIVERS" in variables or "IBV_DRIVERS" in variables:
        return None
    return sorted({*listed, *re.findall(r"/lib(mlx5|bnxt_re|ionic|efa|irdma)[-.]", maps)})


def _has_verbs(host: Recorder, root: str, variables: dict[str, str]) -> bool:
    folders = (*filter(None, variables.get("LD_LIBRARY_PATH", "").split(":")), *_LIBRARY_FOLDERS)
    if any(os.path.lexists(host.local_path(f"{root}/{folder}/{_VERBS}.1")) for folder in folders):
        return True
    return _VERBS in (_start_of(host, f"{root}/etc/ld.so.cache") or "")


def _shared_memory(host: Recorder, process: str) -> dict[str, int | None]:
    """Its size and its free bytes. Under a root folder there is only the size that the mount names."""
    sizes = re.findall(r"^\S+ /dev/shm \S+ \S*size=(\d+)k", peek(host, f"{process}/mounts"), re.MULTILINE)
    found: dict[str, int | None] = {"size": int(sizes[-1]) * 1024 if sizes else None, "free": None}
    with contextlib.suppress(FileNotFoundError):
        if host.local_path("/") == "/":
            space = os.statvfs(f"{process}/root/dev/shm")
            if space.f_blocks:
                found = {"size": space.f_blocks * space.f_frsize, "free": space.f_bavail * space.f_frsize >> 20 << 20}
    return found


def _topology(host: Recorder, path: str) -> list[list[str]] | None:
    """[bus id, class, link speed, link width] of each PCI device in a topology file; None when it is not there."""
    text = _start_of(host, path)
    if text is None:
        return None
    text = "".join(part.partition("<!--")[0] for part in text.split("-->"))
    devices = (dict(re.findall(r'(\w+)="([^"]{0,40})"', tag)) for tag in re.findall(r"<pci\s[^<>]*>", text))
    return [[device.get(key, "") for key in ("busid", "class", "link_speed", "link_width")] for device in devices]
