"""GPUs and their driver. `gpu_model` says which, and so how they hang on the PCI bus.

h100, b200      each on the PCIe switch of a rail; B200's NVSwitches are behind ConnectX functions of their own
gb300           each in a PCI domain of its own, beside its card's DMA function and below two nested switches
mi300x          each on the PCIe switch of a rail, below the switch in its own package

`gpus` lists their addresses. `gpu_driver` has `version`, `open`, `peermem`, `registered` (peer memory shows under
/sys/kernel/mm) and `ibgda`; AMD's has `peermem` and `p2pdma`. `fabric_manager` is the installed version, and
`fabric_manager_runs` whether it runs. A GPU in `pci` may have `slowdowns`, the names of its active throttle reasons.
"""

from __future__ import annotations

import itertools
from typing import Any

from fabricops.lab.machine.answers import answer
from fabricops.lab.machine.state import State, add_pci, on_bus, pci_chain, pci_folder
from fabricops.lab.machine.tree import Tree

ORDER = 15
NVIDIA, _AMD, _MELLANOX = 0x10DE, 0x1002, 0x15B3
_BRIDGE = 0x060400
_GPUS = {
    "h100": (NVIDIA, 0x2330, 0x030200),
    "b200": (NVIDIA, 0x2901, 0x030200),
    "gb300": (NVIDIA, 0x31C2, 0x030200),
    "mi300x": (_AMD, 0x74A1, 0x120000),
}
_GRACE_PORT, _SWITCH = (NVIDIA, 0x22B1, _BRIDGE), (_MELLANOX, 0x197C, _BRIDGE)
_DMA_FUNCTION, _MANAGEMENT_FUNCTION = (_MELLANOX, 0x2100, 0x080100), (_MELLANOX, 0x1021, 0x020700)
_GEN6 = {"speed": 64}
_REASONS = ("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown", "sw_thermal_slowdown")
_MANAGER, _UNITS, _UNIT = "/usr/libexec/nv-fabricmanager", "/etc/systemd/system", "nvidia-fabricmanager.service"


def equip(state: State, site: Any, node: Any) -> None:
    kind = node.type
    state["gpus"] = []
    if kind.gpu_vendor == "amd":
        state["gpu_model"] = "mi300x"
    model = state["gpu_model"]
    if not kind.needs_gpus:
        return
    rails = [name for name, nic in kind.nics.items() if nic.rail is not None] or list(kind.nics)
    cards = list({state["ports"][name]["card"]: state["ports"][name]["pci"] for name in rails}.values())
    for number, card in enumerate(itertools.islice(itertools.cycle(cards), kind.gpus or len(cards))):
        before = set(state["pci"])
        gpu = _add_by_data_direct(state, card, number) if model == "gb300" else _add_beside(state, card)
        for address in state["pci"].keys() - before:
            state["pci"][address]["numa_node"] = state["pci"][card]["numa_node"]
        state["gpus"].append(gpu)
    peermem = kind.gpudirect == "peermem"
    if model == "mi300x":
        state["gpu_driver"] = {"peermem": peermem, "p2pdma": True}
        return
    state["gpu_driver"] = {"version": "570.124.06", "open": not peermem or model != "h100", "peermem": peermem}
    state["gpu_driver"] |= {"registered": True, "ibgda": kind.ibgda}
    if model == "b200":
        _add_nvswitches(state)
    elif model == "gb300":
        state |= {"iommu": "DMA-FQ", "iommu_unit": "/sys/devices/platform/arm-smmu-v3.0.auto/iommu/smmu3.0x05000000"}


def _add_beside(state: State, card: str) -> str:
    *_, upstream, downstream, _ = pci_chain(state, card)
    ids = tuple(state["pci"][downstream][key] for key in ("vendor", "device", "class"))
    port = add_pci(state, downstream, upstream, ids, "pcieport")
    amd = state["gpu_model"] == "mi300x"
    addresses = (f"{card[:5]}{min(int(card[5:7], 16) + step, 0xFF):02x}:00.0" for step in itertools.count(1))
    for device in (0x1500, 0x1501) if amd else ():
        port = add_pci(state, next(addresses), port, (0x1022, device, _BRIDGE), "pcieport")
    return add_pci(state, next(addresses), port, _GPUS[state["gpu_model"]], "amdgpu" if amd else "nvidia")


def _add_by_data_direct(state: State, card: str, number: int) -> str:
    """The tree and the ACS values that rdma-core's rdma_topo describes. Grace's own ports stop at 32 GT/s."""

    def add(place: str, parent: str | None, ids: tuple[int, int, int], driver: str = "pcieport", **more: object) -> str:
        address = add_pci(state, f"{0x80 + number:04x}:{place}.0", parent, ids, driver)
        state["pci"][address].update(more, **{"best": _GEN6} if parent and place != "01:00" else {})
        return address

    shared = add("01:00", add("00:00", None, _GRACE_PORT, acs=0x1C), _SWITCH)
    add("03:00", add("02:00", shared, _SWITCH, acs=0x19), _DMA_FUNCTION, "mlx5_ib", iommu_group=1000 + number)
    inner = add("04:00", add("02:01", shared, _SWITCH, acs=0x15), _SWITCH)
    return add("06:00", add("05:00", inner, _SWITCH, acs=0x1D), _GPUS["gb300"], "nvidia", iommu_group=1000 + number)


def _add_nvswitches(state: State) -> None:
    state["nvswitch_functions"] = [
        add_pci(state, f"0000:05:00.{number}", None, _MANAGEMENT_FUNCTION, "mlx5_core") for number in range(4)
    ]
    state |= {"fabric_manager": state["gpu_driver"]["version"], "fabric_manager_runs": True}


def install(state: State, tree: Tree) -> None:
    if not state["booted"]:
        return
    if state.get("fabric_manager_runs"):
        tree.program(_MANAGER, "#!/bin/sh\nwhile sleep 3600; do :; done\n")
        tree.file(f"{_UNITS}/{_UNIT}", f"[Service]\nExecStart={_MANAGER}")
        tree.link(f"{_UNITS}/multi-user.target.wants/{_UNIT}", f"{_UNITS}/{_UNIT}")
    if state.get("gpus") and state["gpu_model"] == "mi300x":
        _write_kernel_options(state, tree)


def write(state: State, tree: Tree) -> None:
    for number, address in enumerate(state.get("nvswitch_functions", ())):
        _write_management_function(state, address, f"mlx5_{20 + number}", tree)
    if state.get("fabric_manager_runs") and not state["booted"]:
        tree.file("/proc/2100/comm", "nv-fabricmanage")
    gpus = [gpu for gpu in state.get("gpus", ()) if on_bus(state, gpu) and state["pci"][gpu]["driver"]]
    if gpus and state["gpu_model"] == "mi300x":
        _write_amd_driver(state, tree)
    elif gpus:
        _write_nvidia_driver(state, gpus, tree)


def _write_management_function(state: State, address: str, device: str, tree: Tree) -> None:
    """It looks like a slow InfiniBand port, on a subnet that ends at the NVSwitches."""
    function = pci_folder(state, address)
    folder = f"{function}/infiniband/{device}"
    tree.file(f"{function}/vpd", "VA SMDL=SW_MNG")
    tree.link(f"/sys/class/infiniband/{device}", folder)
    tree.link(f"{folder}/device", function)
    tree.file(f"{folder}/node_desc", f"{state['name']} {device}")
    port = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "100 Gb/sec (2X HDR)", "link_layer": "InfiniBand"}
    tree.files(f"{folder}/ports/1", port)


def _write_kernel_options(state: State, tree: Tree) -> None:
    p2pdma = "CONFIG_PCI_P2PDMA=y" if state["gpu_driver"]["p2pdma"] else "# CONFIG_PCI_P2PDMA is not set"
    tree.file(f"/boot/config-{state['kernel']}", f"{p2pdma}\nCONFIG_DMABUF_MOVE_NOTIFY=y")


def _write_amd_driver(state: State, tree: Tree) -> None:
    tree.file("/sys/module/amdgpu/initstate", "live")
    if state["gpu_driver"]["peermem"]:
        tree.file("/sys/kernel/mm/memory_peers/amdkfd/version", "1.0")
    if not state["booted"]:
        _write_kernel_options(state, tree)


def _write_nvidia_driver(state: State, gpus: list[str], tree: Tree) -> None:
    driver = state["gpu_driver"]
    name = "Open Kernel Module for x86_64" if driver["open"] else "x86_64 Kernel Module"
    tree.file("/proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX {name}  {driver['version']}  Release Build")
    dwords = "PeerMappingOverride=1;" if driver["ibgda"] else ""
    options = f'ModifyDeviceFiles: 1\nEnableStreamMemOPs: {int(driver["ibgda"])}\nRegistryDwords: "{dwords}"'
    tree.file("/proc/driver/nvidia/params", options)
    for module in ("nvidia", "nvidia_peermem") if driver["peermem"] else ("nvidia",):
        tree.files(f"/sys/module/{module}", {"version": driver["version"], "initstate": "live"})
    if driver["peermem"] and driver["registered"]:
        tree.file("/sys/kernel/mm/memory_peers/nv_mem/version", driver["version"])
    rows = []
    for gpu in gpus:
        active = state["pci"][gpu].get("slowdowns", ())
        rows.append([f"0000{gpu.upper()}", *("Active" if reason in active else "Not Active" for reason in _REASONS)])
    query = ",".join(["pci.bus_id", *(f"clocks_throttle_reasons.{reason}" for reason in _REASONS)])
    answer(tree, f"nvidia-smi --query-gpu={query} --format=csv,noheader", "".join(f"{', '.join(r)}\n" for r in rows))
    if manager := state.get("fabric_manager"):
        answer(tree, "nv-fabricmanager --version", f"Fabric Manager version is : {manager}\n")
