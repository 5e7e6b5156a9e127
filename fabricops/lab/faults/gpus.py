"""Faults of PCIe and of the GPUs."""

from __future__ import annotations

from fabricops.lab.choices import GPU_NODE, MIXED, RAIL, edit_port, node_where, rails
from fabricops.lab.drills.blame import Row
from fabricops.lab.handle import LIGHT, Lab
from fabricops.lab.injection import fault
from fabricops.lab.machine.parts.gpus import NVIDIA
from fabricops.lab.machine.parts.pcie import ACS_ON
from fabricops.lab.machine.state import State, add_pci, pci_chain
from fabricops.model.finding import Status
from fabricops.model.scope import DRIFT
from fabricops.model.sections.nodes import NodeType

# The example site with NVIDIA's newest servers.
BLACKWELL = "blackwell"
_WITH_PEERMEM = node_where(lambda kind: kind.gpudirect == "peermem" and not has_amd_gpus(kind))
_NVIDIA_NODE = node_where(lambda kind: kind.needs_gpus and kind.platform != "vm" and not has_amd_gpus(kind))
_B200 = node_where(lambda kind: kind.lab_model == "b200" and kind.needs_gpus)
_GB300 = node_where(lambda kind: kind.lab_model == "gb300" and kind.needs_gpus and rails(kind))
_NESTED = node_where(lambda kind: kind.needs_gpus and (kind.lab_model == "gb300" or has_amd_gpus(kind)))
_RAIL_FOR_EACH = node_where(lambda kind: 1 < (kind.gpus or 0) == len(rails(kind)) and kind.lab_model != "gb300")
_NVSWITCH = (NVIDIA, 0x22A3, 0x068000)


def has_amd_gpus(kind: NodeType) -> bool:
    return kind.gpu_vendor == "amd" or (kind.lab_model or "").startswith("mi300x")


def turn_acs_on(state: State) -> None:
    for device in state["pci"].values():
        device["acs"] = ACS_ON


@fault("acs-enabled", GPU_NODE)
def acs_enabled(lab: Lab, target: str) -> None:
    """The PCIe bridges redirect traffic between GPUs and NICs to the CPU."""
    with lab.edit(target) as state:
        turn_acs_on(state)


@fault("iommu-translated", GPU_NODE)
def iommu_translated(lab: Lab, target: str) -> None:
    """The IOMMU translates the NICs' DMA."""
    with lab.edit(target) as state:
        state["iommu"] = "DMA-FQ"


@fault("pcie-link-downgraded", RAIL)
def pcie_link_downgraded(lab: Lab, target: str) -> None:
    """A card's PCIe link trains on half its lanes."""
    with edit_port(lab, target) as (state, port):
        state["pci"][port["pci"]]["link"] = {"width": 8}


@fault("pcie-switch-downgraded", RAIL)
def pcie_switch_downgraded(lab: Lab, target: str) -> None:
    """The PCIe switch above a card trains a generation lower, while the card's own link is perfect."""
    with edit_port(lab, target) as (state, port):
        state["pci"][pci_chain(state, port["pci"])[1]]["link"] = {"speed": 16}


@fault("pcie-errors", RAIL)
def pcie_errors(lab: Lab, target: str) -> None:
    """A card sits badly in its slot, and replays many transfers."""
    with edit_port(lab, target) as (state, port):
        state["pci"][port["pci"]]["errors"] = {"aer_dev_correctable": 250_000}


@fault("nic-far-from-gpu", RAIL, levels=[LIGHT])
def nic_far_from_gpu(lab: Lab, target: str) -> None:
    """A card is in a slot of the CPU's own, away from its GPU's PCIe switch."""
    with edit_port(lab, target) as (state, port):
        root = state["pci"][pci_chain(state, port["pci"])[0]]
        ids = (root["vendor"], root["device"], root["class"])
        state["pci"][port["pci"]]["parent"] = add_pci(state, "0000:00:1c.0", None, ids, root["driver"])


@fault("peermem-not-loaded", _WITH_PEERMEM)
def peermem_not_loaded(lab: Lab, target: str) -> None:
    """nvidia_peermem was not loaded at the last boot."""
    with lab.edit(target) as state:
        state["gpu_driver"]["peermem"] = False


@fault("peermem-symbol-mismatch", _WITH_PEERMEM)
def peermem_symbol_mismatch(lab: Lab, target: str) -> None:
    """nvidia_peermem was built against another RDMA stack, and cannot be loaded."""
    with lab.edit(target) as state:
        state["gpu_driver"]["peermem"] = False
        state["kernel_log"].append([21, "nvidia_peermem: Unknown symbol ib_register_peer_memory_client (err -22)"])


@fault("ibgda-options-missing", node_where(lambda kind: kind.ibgda))
def ibgda_options_missing(lab: Lab, target: str) -> None:
    """The GPU driver was loaded without the options that IBGDA needs."""
    with lab.edit(target) as state:
        state["gpu_driver"]["ibgda"] = False


@fault("fabric-manager-mismatch", _NVIDIA_NODE)
def fabric_manager_mismatch(lab: Lab, target: str) -> None:
    """A node has an NVSwitch, and a fabric manager that exits because it is not the driver's version."""
    with lab.edit(target) as state:
        add_pci(state, "0000:05:00.0", None, _NVSWITCH, "nvidia-nvswitch")
        state.update(fabric_manager="550.144.03", fabric_manager_runs=False)


@fault("gpu-driver-differs", _NVIDIA_NODE)
def gpu_driver_differs(lab: Lab, target: str) -> None:
    """One node was left on an older GPU driver."""
    with lab.edit(target) as state:
        state["gpu_driver"]["version"] = "550.144.03"


@fault("gpu-throttled", _NVIDIA_NODE)
def gpu_throttled(lab: Lab, target: str) -> None:
    """A GPU is slowed by its hardware, for heat."""
    with lab.edit(target) as state:
        state["pci"][state["gpus"][0]]["slowdowns"] = ["hw_slowdown", "hw_thermal_slowdown"]


@fault("gpu-missing", node_where(lambda kind: kind.gpus))
def gpu_missing(lab: Lab, target: str) -> None:
    """A GPU is not found at boot."""
    with lab.edit(target) as state:
        state["pci"][state["gpus"][0]]["present"] = False


@fault("gpu-link-narrow", GPU_NODE)
def gpu_link_narrow(lab: Lab, target: str) -> None:
    """A GPU's PCIe link trains on half its lanes."""
    with lab.edit(target) as state:
        state["pci"][state["gpus"][0]]["link"] = {"width": 8}


@fault("gpu-xid", _NVIDIA_NODE)
def gpu_xid(lab: Lab, target: str) -> None:
    """A GPU logged an NVLink error a minute ago."""
    with lab.edit(target) as state:
        message = f"NVRM: Xid (PCI:{state['gpus'][0][:-2]}): 74, pid=1834, name=python, NVLink: fatal error detected"
        state["kernel_log"].append([state["uptime_s"] - 60, message])


@fault("gpu-off-the-bus", GPU_NODE)
def gpu_off_the_bus(lab: Lab, target: str) -> None:
    """A GPU falls off the bus, as with Xid 79, and the kernel goes on listing it."""
    with lab.edit(target) as state:
        state["pci"][state["gpus"][0]]["silent"] = True


@fault("fabric-manager-dead", _B200, levels=[LIGHT])
def fabric_manager_dead(lab: Lab, target: str) -> None:
    """The fabric manager of a B200 node has exited. Its NVSwitches are not on the PCI bus."""
    with lab.edit(target) as state:
        state["fabric_manager_runs"] = False


@fault("data-direct-acs-default", _GB300)
def data_direct_acs_default(lab: Lab, target: str) -> None:
    """A GB300 node has booted with the kernel's own ACS settings, which part each GPU from its DMA function."""
    with lab.edit(target) as state:
        turn_acs_on(state)
        for device in state["pci"].values():
            device.pop("iommu_group", None)


@fault("gpu-inner-link-narrow", _NESTED)
def gpu_inner_link_narrow(lab: Lab, target: str) -> None:
    """The link between two nested PCIe switches trains on two lanes, while the GPU's own link is perfect."""
    with lab.edit(target) as state:
        state["pci"][pci_chain(state, state["gpus"][0])[-3]]["link"] = {"width": 2}


@fault("gpus-share-a-rail", _RAIL_FOR_EACH, levels=[LIGHT])
def gpus_share_a_rail(lab: Lab, target: str) -> None:
    """A card sits beside its neighbour's GPU, which then has two rails while its own has none."""
    with lab.edit(target) as state:
        first, *_, last = (state["ports"][nic.name]["pci"] for nic in rails(lab.site.nodes[target].type))
        *_, switch, port, _ = pci_chain(state, first)
        ids = (state["pci"][port]["vendor"], state["pci"][port]["device"], state["pci"][port]["class"])
        state["pci"][last]["parent"] = add_pci(state, port, switch, ids, "pcieport")
        state["pci"][last]["numa_node"] = state["pci"][first]["numa_node"]


@fault("amd-gpudirect-missing", node_where(lambda kind: has_amd_gpus(kind) and kind.needs_gpus), levels=[LIGHT])
def amd_gpudirect_missing(lab: Lab, target: str) -> None:
    """A node with AMD's GPUs has booted a kernel without peer-to-peer DMA, and without a peer memory module."""
    with lab.edit(target) as state:
        state["gpu_driver"].update(peermem=False, p2pdma=False)


ROWS = (
    Row("acs-enabled", "host.acs", site=MIXED),
    Row("iommu-translated", "host.iommu", site=MIXED),
    Row("pcie-link-downgraded", "pcie.link", site=MIXED),
    Row("pcie-switch-downgraded", "pcie.link", site=MIXED),
    Row("pcie-errors", "pcie.errors", site=MIXED),
    Row("nic-far-from-gpu", "gpu.affinity", status=Status.WARN, site=MIXED),
    Row("peermem-not-loaded", "gpu.direct", site=MIXED),
    Row("peermem-symbol-mismatch", "gpu.direct", site=MIXED),
    Row("ibgda-options-missing", "gpu.ibgda", site=MIXED),
    Row("fabric-manager-mismatch", "gpu.fabric-manager", site=MIXED),
    Row("gpu-driver-differs", "gpu.driver", status=Status.WARN, site=MIXED),
    Row("gpu-throttled", "gpu.throttling", site=MIXED),
    Row("gpu-missing", "gpu.present", site=MIXED),
    Row("gpu-link-narrow", "gpu.pcie", site=MIXED),
    Row("gpu-off-the-bus", "gpu.present", site=MIXED),
    Row("gpus-share-a-rail", "gpu.affinity", status=Status.WARN, site=MIXED),
    Row("fabric-manager-dead", "gpu.fabric-manager", site=BLACKWELL),
    Row("data-direct-acs-default", "host.acs", site=BLACKWELL),
    Row("gpu-inner-link-narrow", "gpu.pcie", site=BLACKWELL),
    Row("amd-gpudirect-missing", "gpu.direct", site="vendors"),
    Row("gpu-xid", "host.kernel-log", status=Status.WARN, purpose=DRIFT, site=MIXED),
)
