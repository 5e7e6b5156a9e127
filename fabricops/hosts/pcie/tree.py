"""The PCI tree, as sysfs paths show it. The probe records these reads and the checks replay them."""

from __future__ import annotations

from functools import lru_cache

from fabricops.hosts.nics.locate import PCI_DEVICES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fabricops.hosts.nics.locate import Location
    from fabricops.model.evidence import Evidence

    # Addresses from a root port down to a device.
    Chain = tuple[str, ...]

ACCELERATORS = "accelerators"
NVIDIA, AMD = "0x10de", "0x1002"
# A device that has left the bus keeps its place in sysfs, and every register of it reads as all ones.
NO_ANSWER = "63"


# Nodes of one type have the same tree, so these are worked out once for thousands.
@lru_cache(maxsize=1024)
def chain_of(path: str) -> Chain:
    """The chain in a path such as /sys/devices/pci0000:15/0000:15:01.0/0000:16:00.0."""
    below_root = path[path.rfind("/pci") + 1 :].split("/")[1:]
    return tuple(name for name in below_root if name.count(":") == 2)


def nic_chain(at: Location) -> Chain:
    """Empty for a software device. A virtual function has the link of its physical one."""
    if at.pci is None:
        return ()
    link = at.evidence.maybe_link
    return chain_of(link(f"{at.folder}/device/physfn") or link(f"{PCI_DEVICES}/{at.pci}") or "") or (at.pci,)


@lru_cache(maxsize=1024)
def links_of(chain: Chain) -> list[tuple[str | None, str]]:
    """The (upper, lower) ends of each physical link, the device's own first. What lies between is inside a switch."""
    return [(chain[index - 1] if index else None, chain[index]) for index in range(len(chain) - 1, -1, -2)]


def gpu_chains(evidence: Evidence) -> tuple[Chain, ...]:
    return tuple(chain_of(gpu["path"]) for gpu in evidence.note(ACCELERATORS)["gpus"])


def shared_depth(one: Chain, other: Chain) -> int:
    """How many bridges two devices have in common. With two or more, they share a switch."""
    if one[:1] != other[:1]:
        return 0
    return next((depth for depth, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other)))


@lru_cache(maxsize=1024)
def bridges_to_nearest(nic: Chain, gpus: tuple[Chain, ...]) -> list[str]:
    """The bridges between a NIC and the GPUs closest to it; none when their traffic crosses the CPU anyway."""
    depths = {gpu: shared_depth(nic, gpu) for gpu in gpus}
    depth = max(depths.values(), default=0)
    ends = [nic, *(gpu for gpu, shared in depths.items() if shared == depth)] if depth >= 2 else []
    return sorted({bridge for chain in ends for bridge in chain[depth:-1]})


def direct_paths(evidence: Evidence) -> list[tuple[str, str, Chain]]:
    """Data Direct: each DMA function of a ConnectX card, and the GPU on its switch.

    With them come the three ports whose ACS counts: those above the function and above the GPU, and the root port.
    """
    paths: list[tuple[str, str, Chain]] = []
    for dma in map(chain_of, evidence.note(ACCELERATORS).get("dma", ())):
        depth, gpu = max(((shared_depth(dma, gpu), gpu) for gpu in gpu_chains(evidence)), default=(0, dma))
        if depth >= 2:
            paths.append((dma[-1], gpu[-1], (dma[depth], gpu[depth], dma[0])))
    return paths
