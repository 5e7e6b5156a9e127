"""What looks like a fault of a host, and is none."""

from __future__ import annotations

from fabricops.lab.choices import GPU_NODE, MIXED, RAIL, add_function, edit_port, node_where
from fabricops.lab.drills.blame import Row
from fabricops.lab.faults.gpus import turn_acs_on
from fabricops.lab.handle import LIGHT, Lab
from fabricops.lab.injection import fault
from fabricops.lab.machine.state import add_pci, link_of, pci_folder
from fabricops.model.finding import Status
from fabricops.model.scope import DRIFT

_UP = {"state": "ACTIVE", "physical_state": "LinkUp", "width": 4}
_VFS = 6


@fault("fa-unused-port-down", RAIL, levels=[LIGHT])
def unused_port_down(lab: Lab, target: str) -> None:
    """A card's second port has no cable."""
    with edit_port(lab, target) as (state, port):
        add_function(state, port, f"{port['card']}.1", "mlx5_20")


@fault("fa-management-nic", RAIL, levels=[LIGHT])
def management_nic(lab: Lab, target: str) -> None:
    """A NIC that intent does not declare is slower than the rails, and has errors."""
    with edit_port(lab, target) as (state, port):
        other = add_function(state, port, "0000:0b:00.0", "mlx5_20", **_UP, rate_gbps=100)
        other["counters"].update(symbol_error=5000, link_downed=9)


@fault("fa-vf-down", RAIL, levels=[LIGHT])
def vf_down(lab: Lab, target: str) -> None:
    """A card has virtual functions that nobody has been given: they are down, and have no GUID."""
    with edit_port(lab, target) as (state, port):
        for number in range(1, _VFS + 1):
            function = add_function(state, port, f"{port['card']}.{number}", f"mlx5_{20 + number}")
            function.update(guid=0, node_guid=0)
            state["pci"][function["pci"]]["links"] = {"physfn": pci_folder(state, port["pci"])}


@fault("fa-bond-rate", RAIL, levels=[LIGHT], kinds=["roce"])
def bond_rate(lab: Lab, target: str) -> None:
    """A rail is a bond of a card's two ports, whose RDMA device shows the rate of one."""
    with edit_port(lab, target) as (state, port):
        half = link_of(port)["rate_gbps"] / 2
        add_function(state, port, f"{port['card']}.1", None, **_UP, rate_gbps=half)
        port["forced"]["rate_gbps"], port["device"] = half, "mlx5_bond_0"
        state["bonds"]["rail-bond"] = [target.rpartition(":")[2], list(state["ports"])[-1]]


@fault("fa-old-counters", RAIL)
def old_counters(lab: Lab, target: str) -> None:
    """A link had errors weeks ago."""
    with edit_port(lab, target) as (_, port):
        port["counters"].update(symbol_error=31_000, port_rcv_errors=420, link_downed=17, link_error_recovery=6)


@fault("fa-saturated-counter", RAIL, kinds=["infiniband"])
def saturated_counter(lab: Lab, target: str) -> None:
    """A port's counters stopped at their maximum long ago."""
    with edit_port(lab, target) as (_, port):
        port["counters"].update(link_downed=255, port_xmit_discards=65535, excessive_buffer_overrun_errors=15)
        port["counters"].update(port_xmit_wait=4294967295)


@fault("fa-device-renamed", RAIL, levels=[LIGHT])
def device_renamed(lab: Lab, target: str) -> None:
    """A naming rule has given an RDMA device another name."""
    with edit_port(lab, target) as (_, port):
        port["device"] = f"ibp{int(port['pci'][5:7], 16)}s0"


@fault("fa-count-from-gpu-model", node_where(lambda kind: kind.needs_gpus and not kind.gpus), levels=[LIGHT])
def count_from_gpu_model(lab: Lab, target: str) -> None:
    """A node has eight H100s, and by design fewer than eight rails."""
    with lab.edit(target) as state:
        model = state["pci"][state["gpus"][0]]
        ids = (model["vendor"], model["device"], model["class"])
        more = [add_pci(state, "0000:e1:00.0", None, ids, model["driver"]) for _ in range(8 - len(state["gpus"]))]
        state["gpus"] = [*state["gpus"], *more]


@fault("fa-nvswitch-functions", RAIL, levels=[LIGHT], kinds=["infiniband"])
def nvswitch_functions(lab: Lab, target: str) -> None:
    """A board has ConnectX functions that manage its NVSwitches, and look like slow InfiniBand ports."""
    with edit_port(lab, target) as (state, port):
        for number in range(4):
            function = add_function(state, port, f"0000:05:00.{number}", f"mlx5_{20 + number}", **_UP, rate_gbps=100)
            state["pci"][function["pci"]]["files"]["vpd"] = "VA SMDL=SW_MNG"
        state["fabric_manager_runs"] = True


@fault("fa-dmabuf-no-peermem", node_where(lambda kind: kind.gpudirect == "dmabuf"))
def dmabuf_no_peermem(lab: Lab, target: str) -> None:
    """GPUDirect works by DMA-BUF, and an attempt to load nvidia_peermem has failed."""
    with lab.edit(target) as state:
        state["gpu_driver"].update(open=True, peermem=False)
        state["kernel_log"].append([21, "nvidia_peermem: Unknown symbol ib_register_peer_memory_client (err -2)"])


@fault("fa-acs-in-vm", node_where(lambda kind: kind.platform == "vm"))
def acs_in_vm(lab: Lab, target: str) -> None:
    """A virtual machine has ACS on and a translating IOMMU, as passthrough needs."""
    with lab.edit(target) as state:
        turn_acs_on(state)
        state["iommu"] = "DMA"


@fault("fa-idle-gpu-link", GPU_NODE)
def idle_gpu_link(lab: Lab, target: str) -> None:
    """Idle GPUs have lowered the speed of their PCIe links to save power."""
    with lab.edit(target) as state:
        for gpu in state["gpus"]:
            state["pci"][gpu]["link"] = {"speed": 2.5}


@fault("fa-transient-read", GPU_NODE, levels=[LIGHT])
def transient_read(lab: Lab, target: str) -> None:
    """A node is read while its RDMA driver is being loaded again."""
    with lab.edit(target) as state:
        for port in state["ports"].values():
            state["pci"][port["pci"]]["driver"] = None
    lab.write_file(target, "/sys/module/mlx5_core/initstate", "coming\n")


@fault("fa-link-still-training", RAIL, levels=[LIGHT], kinds=["infiniband"])
def link_still_training(lab: Lab, target: str) -> None:
    """A node booted 20 seconds ago, and a port is not active yet."""
    with edit_port(lab, target) as (state, port):
        state["uptime_s"] = 20
        port["forced"].update(state="DOWN", physical_state="Polling")


ROWS = (
    *(
        Row(name, None, purpose=DRIFT, site=MIXED)
        for name in (
            *("fa-unused-port-down", "fa-management-nic", "fa-vf-down", "fa-bond-rate", "fa-device-renamed"),
            *("fa-count-from-gpu-model", "fa-nvswitch-functions", "fa-dmabuf-no-peermem", "fa-acs-in-vm"),
            "fa-idle-gpu-link",
        )
    ),
    Row("fa-old-counters", None, old=True, site=MIXED),
    Row("fa-saturated-counter", None, old=True, site=MIXED),
    Row("fa-transient-read", None, status=Status.UNKNOWN, site=MIXED),
    Row("fa-link-still-training", None, status=Status.UNKNOWN, site=MIXED),
)
