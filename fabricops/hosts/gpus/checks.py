"""What GPUs need to use the fabric, and the GPU faults that get blamed on it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from functools import lru_cache

from fabricops.hosts.gpus import reads as read
from fabricops.hosts.pcie.checks import is_off_the_bus
from fabricops.hosts.pcie.tree import ACCELERATORS, NVIDIA
from fabricops.hosts.releases import never_read, require_read
from fabricops.model.check import check
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.facts import Facts, NodeTarget, each_node
from fabricops.model.finding import Explains, Outcome, failed, passed, skipped, warned

_DMABUF_KERNEL = (5, 12)
_VERSION = re.compile(r"(?<![\w.])\d{3}\.\d+(?:\.\d+)?(?![\w.])")
_BUS_ID = re.compile(r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7]")
_NO_ANSWER = ("[N/A]", "N/A", "[Not Supported]")


def gpu_driver_of(evidence: Evidence) -> str | None:
    """`nvidia` or `amdgpu`, where one of them has a GPU."""
    drivers = {gpu["driver"] for gpu in evidence.note(ACCELERATORS)["gpus"]}
    return next((name for name in ("nvidia", "amdgpu") if name in drivers), None)


def each_gpu_node(facts: Facts) -> list[NodeTarget]:
    """The nodes on which a driver has a GPU. Where intent needs one, `gpu.present` speaks for the others."""
    hosts = []
    for host in facts.memo(each_node):
        with contextlib.suppress(Unreadable, Inapplicable):
            if gpu_driver_of(host.evidence):
                hosts.append(host)
    return hosts


def each_nvidia_node(facts: Facts) -> list[NodeTarget]:
    return [host for host in facts.memo(each_gpu_node) if gpu_driver_of(host.evidence) == "nvidia"]


def _with_gpus(facts: Facts) -> set[NodeTarget]:
    return set(facts.memo(each_gpu_node))


@check("gpu.present", over=each_node, vital=True)
def gpu_present(host: NodeTarget) -> Outcome | None:
    """A node has the `gpus` of its type, or at least one if the type has `gpudirect`, and each has a driver.

    Reads: /sys/bus/pci/devices. A GPU that fell off the bus (Xid 79) stays listed there, with a link of width 63: that
    fails also where the type names no GPUs.

    Why: a GPU that left the bus, or a driver that was not built for a new kernel, fails a job as the network would.

    Next: look for NVRM or amdgpu in the kernel's log; power cycle the host, or build the driver for this kernel.
    """
    kind = host.node.type
    if not kind.needs_gpus and (kind.gpus == 0 or host not in host.facts.memo(_with_gpus)):
        return None
    gpus = host.evidence.note(ACCELERATORS)["gpus"]
    expected = f"{kind.gpus} GPUs" if kind.gpus else "a GPU"
    symptoms = Explains(("gpu.*",), (host.node.name,))
    fix = "look for NVRM or amdgpu in the kernel's log, and power cycle the host"
    if lost := [at for at in (gpu["path"].rpartition("/")[2] for gpu in gpus) if is_off_the_bus(host.evidence, at)]:
        return failed(expected, f"{', '.join(lost)} fell off the bus", fix, explains=symptoms)
    if not kind.needs_gpus:
        return None
    if len(gpus) < (kind.gpus or 1):
        host.evidence.require_live("every GPU")
        return failed(expected, f"{len(gpus)} on the PCI bus", fix, explains=symptoms)
    wrong = [gpu for gpu in gpus if not gpu["driver"] or (gpu["vendor"] == NVIDIA and gpu["driver"] == "nouveau")]
    if len(gpus) - len(wrong) < (kind.gpus or len(gpus)):
        host.evidence.require_live("the GPUs' driver")
        fix = "load the vendor's GPU driver; after a kernel upgrade, build it for this kernel"
        addresses = ", ".join(gpu["path"].rpartition("/")[2] for gpu in wrong)
        symptoms = symptoms._replace(checks=("gpu.*", "driver.modules module nvidia*"))
        return failed(expected, f"{len(wrong)} without their driver", fix, evidence=addresses, explains=symptoms)
    return passed(f"{len(gpus)} GPUs", expected=expected)


def _driver_line(evidence: Evidence) -> str:
    line = evidence.text(read.GPU_DRIVER).partition("\n")[0]
    if not line.startswith("NVRM version:") or not _VERSION.search(line):
        raise Unreadable(f"{line[:60]!r} is not the version of a GPU driver")
    return line


def driver_version(evidence: Evidence) -> str:
    version: str = _VERSION.findall(_driver_line(evidence))[0]
    return version


def has_peer_memory(evidence: Evidence) -> bool:
    """As NCCL and RCCL decide it."""
    if gpu_driver_of(evidence) == "nvidia":
        return any(evidence.maybe_text(path) is not None for path in read.PEER_MEMORY)
    require_read(evidence, "files", read.AMD_PEER_MEMORY[0])
    registered = any(evidence.maybe_text(path) is not None for path in read.AMD_PEER_MEMORY)
    return registered or bool(evidence.note(read.PEER_MEMORY_SYMBOL))


def against_dmabuf(evidence: Evidence) -> str | None:
    """Why DMA-BUF cannot be used."""
    amd = gpu_driver_of(evidence) == "amdgpu"
    if not amd and "Open Kernel Module" not in _driver_line(evidence):
        return "the GPU driver is the proprietary one"
    release = evidence.text(read.KERNEL_RELEASE)
    match = re.match(r"(\d{1,3})\.(\d{1,3})", release)
    if not match:
        raise Unreadable(f"{release[:60]!r} is not a kernel release")
    if (int(match[1]), int(match[2])) < _DMABUF_KERNEL:
        return f"kernel {release} is older than 5.12"
    if not amd:
        return None
    path = read.kernel_configuration(release)
    options = evidence.maybe_text(path)
    if options is None:
        raise Inapplicable(f"there is no {path} to tell whether the kernel can do DMA-BUF")
    lacking = [name for name in read.DMABUF_OPTIONS if f"{name}=y" not in options.splitlines()]
    return f"kernel {release} was built without {' and '.join(lacking)}" if lacking else None


@check("gpu.direct", over=each_gpu_node)
def gpu_direct(host: NodeTarget) -> Outcome | None:
    """GPUDirect RDMA is available the way that the type's `gpudirect` names. Without that key, lacking both warns.

    Reads: for peermem, whether NVIDIA's module is loaded, and if not the kernel's log; with AMD's GPUs, whether the
    RDMA stack takes peer memory. For dmabuf, that the kernel is 5.12 or later, and that NVIDIA's driver is the open
    one; with AMD's GPUs, that the kernel has the two options that RCCL looks for in /boot.

    Why: without it every byte is copied through the host's memory, and nothing says so.

    Next: `modprobe nvidia_peermem`, and list it in /etc/modules-load.d; or install the open GPU driver. With AMD's
    GPUs, install the NIC vendor's peer memory module, or a kernel with those options.
    """
    wanted, evidence = host.node.type.gpudirect, host.evidence
    if wanted == "none" or not any(nic.rail is not None for nic in host.node.type.nics.values()):
        return None
    peermem, amd = has_peer_memory(evidence), gpu_driver_of(evidence) == "amdgpu"
    if peermem and wanted != "dmabuf":
        return passed("peermem", expected=wanted)
    if wanted == "peermem":
        evidence.require_live("the peer memory module")
        if amd:
            fix = "load the NIC vendor's peer memory module, such as ib_peer_mem, before amdgpu; or use dmabuf"
            return failed("peermem", "the RDMA stack takes no peer memory", fix)
        return _without_peermem(host)._replace(
            explains=Explains(("driver.modules module nvidia_peermem",), (host.node.name,))
        )
    obstacle = against_dmabuf(evidence)
    if obstacle is None:
        return passed("dmabuf", expected=wanted)
    remedy = "boot a kernel that has it" if amd else "install the open GPU driver on kernel 5.12 or later"
    fix = f"{remedy}, or use {'peer memory' if amd else 'nvidia_peermem'} and say so in intent"
    if peermem:
        return warned("dmabuf", "peermem", fix, evidence=obstacle)
    return (failed if wanted else warned)(wanted or "peermem or dmabuf", "no GPUDirect", fix, evidence=obstacle)


def _is_managed(host: NodeTarget) -> bool:
    return bool(host.node.type.driver and host.node.type.driver.managed)


def _without_peermem(host: NodeTarget) -> Outcome:
    said = ""
    with contextlib.suppress(Unreadable, Inapplicable):
        said = host.evidence.stdout(read.KERNEL_LOG).strip().rpartition("\n")[2]
    if said:
        fix = "it was built for another RDMA stack: install that stack first, then build the GPU driver again"
        return failed("peermem", "nvidia_peermem cannot be loaded", fix, evidence=said[:200])
    fix = (
        "run `fabricops apply --only driver`"
        if _is_managed(host)
        else "modprobe it, and list it in /etc/modules-load.d"
    )
    return failed("peermem", "nvidia_peermem is not loaded", fix)


@check("gpu.ibgda", over=each_nvidia_node)
def gpu_ibgda(host: NodeTarget) -> Outcome | None:
    """Where the type has `ibgda`, the GPU driver lets GPUs map the NICs' doorbells.

    Reads: /proc/driver/nvidia/params.

    Why: NCCL works, and NVSHMEM or DeepEP fails or takes a slower way.

    Next: set the module's options, rebuild the initramfs and reboot.
    """
    if not host.node.type.ibgda:
        return None
    text = host.evidence.text(read.GPU_DRIVER_OPTIONS)
    if "RegistryDwords:" not in text:
        raise Unreadable(f"{read.GPU_DRIVER_OPTIONS} has no RegistryDwords")
    patterns = {
        "EnableStreamMemOPs=1": r"EnableStreamMemOPs: 1\b",
        "PeerMappingOverride=1": r"PeerMappingOverride=(0x)?1\b",
    }
    lacking = [option for option, pattern in patterns.items() if not re.search(pattern, text)]
    if not lacking:
        return passed(", ".join(patterns))
    options = 'options nvidia NVreg_EnableStreamMemOPs=1 NVreg_RegistryDwords="PeerMappingOverride=1;"'
    fix = f"put `{options}` in /etc/modprobe.d, rebuild the initramfs and reboot"
    if _is_managed(host):
        fix = "run `fabricops apply --only driver --allow disruptive`"
    items = (f"driver.modules option nvidia.NVreg_{name}" for name in ("EnableStreamMemOPs", "RegistryDwords"))
    symptoms = Explains(tuple(items), (host.node.name,))
    return failed(", ".join(patterns), f"lacks {', '.join(lacking)}", fix, explains=symptoms)


@check("gpu.fabric-manager", over=each_nvidia_node)
def gpu_fabric_manager(host: NodeTarget) -> Outcome | None:
    """On a node with NVSwitches, the GPU fabric manager runs.

    Reads: the processes; if it is not among them, its version and the driver's. It exits when those differ. The
    NVSwitches of B200 and B300 are not on the PCI bus: the GPUs' model shows them, or a ConnectX function with SW_MNG
    in its product data.

    Why: CUDA fails with error 802, which gets blamed on the network.

    Next: install the version that matches the driver, hold the two together, and start nvidia-fabricmanager.
    """
    evidence = host.evidence
    on_the_bus = evidence.note(ACCELERATORS)["nvswitches"]
    if not on_the_bus and (
        never_read(evidence, "notes", read.NVSWITCH_BRIDGE) or not evidence.note(read.NVSWITCH_BRIDGE)
    ):
        return None
    if evidence.note(read.FABRIC_MANAGER):
        return passed("running")
    evidence.require_live("the list of processes")
    observed, fix = "not running", "start nvidia-fabricmanager, and read its log"
    fix += "" if on_the_bus else "; on this board it needs nvlsm and the module ib_umad"
    with contextlib.suppress(Unreadable, Inapplicable):
        driver = driver_version(evidence)
        output = evidence.maybe_run(read.FABRIC_MANAGER_VERSION)
        own = _VERSION.findall(output.stdout) if output else []
        if output is None or (own and own[0] != driver):
            observed = f"not running: it is {own[0]}, and the driver {driver}" if own else "not installed"
            fix = f"install version {driver} of nvidia-fabricmanager, hold it with the driver, and start it"
    return failed("running", observed, fix)


@lru_cache(maxsize=64)
def parse_slowdowns(text: str) -> dict[str, list[str] | None]:
    """The active reasons of each GPU, by PCI address; None for one that does not tell."""
    gpus: dict[str, list[str] | None] = {}
    for line in text.strip().splitlines() or [""]:
        bus_id, *cells = (cell.strip() for cell in line.split(","))
        known = all(cell in ("Active", "Not Active", *_NO_ANSWER) for cell in cells)
        if not _BUS_ID.fullmatch(bus_id) or len(cells) != len(read.SLOWDOWNS) or not known:
            raise Unreadable(f"{line[:80]!r} is not a line of nvidia-smi's throttle reasons")
        domain, _, rest = bus_id.lower().partition(":")
        active = [name for name, cell in zip(read.SLOWDOWNS, cells) if cell == "Active"]
        gpus[f"{int(domain, 16):04x}:{rest}"] = None if set(cells) <= set(_NO_ANSWER) else active
    return gpus


@check("gpu.throttling", over=each_nvidia_node)
def gpu_throttling(host: NodeTarget) -> Iterator[Outcome]:
    """No GPU is slowed by its hardware for heat or power. Slowing by the driver for heat warns; a power cap is normal.

    Reads: the throttle reasons of `nvidia-smi`, where it is installed.

    Why: every other rank waits for that GPU, so collectives look slow.

    Next: mend the cooling or the power supply before looking at the fabric.
    """
    fix = "mend the cooling or the power supply before looking at the fabric"
    for gpu, reasons in parse_slowdowns(host.evidence.optional_stdout(read.THROTTLING)).items():
        if reasons:
            verdict = failed if any(reason.startswith("hw_") for reason in reasons) else warned
            yield verdict("no slowdown", ", ".join(reasons), fix, item=gpu)
        else:
            yield skipped("the GPU does not tell", item=gpu) if reasons is None else passed("no slowdown", item=gpu)
