"""Faults of a node's links and cards, as its own kernel shows them."""

from __future__ import annotations

from fabricops.lab.choices import MIXED, RAIL, edit_port, nic_where, node_where, rails
from fabricops.lab.drills.blame import Row, Unseen, either_end, its_device
from fabricops.lab.handle import LIGHT, Lab
from fabricops.lab.injection import fault, nics
from fabricops.model.finding import Status
from fabricops.model.scope import DRIFT

_ROCE = ["roce"]
_GIB = 1 << 30


@fault("port-wrong-link-type", RAIL, levels=[LIGHT])
def port_wrong_link_type(lab: Lab, target: str) -> None:
    """A port that can do both is in the other protocol's mode, and stays down."""
    with edit_port(lab, target) as (_, port):
        other = {"link_layer": "Ethernet", "mac": "02:c9:03:00:00:01"} if port["link_layer"] != "Ethernet" else {}
        port.update(other or {"link_layer": "InfiniBand"})
        port["forced"].update(state="DOWN", physical_state="Disabled")


@fault("hca-missing", RAIL)
def hca_missing(lab: Lab, target: str) -> None:
    """A card leaves the PCI bus."""
    with edit_port(lab, target) as (state, port):
        state["pci"][port["pci"]]["present"] = False


@fault("hca-unbound", RAIL)
def hca_unbound(lab: Lab, target: str) -> None:
    """A card is on the bus, and its driver's probe has failed."""
    with edit_port(lab, target) as (state, port):
        state["pci"][port["pci"]]["driver"] = None


@fault("hca-fatal-event", RAIL)
def hca_fatal_event(lab: Lab, target: str) -> None:
    """A card's firmware hits a fatal error, and recovers."""
    with edit_port(lab, target) as (_, port):
        port["health"]["fw_fatal"] = ["healthy", port["health"].get("fw_fatal", ["healthy", 0])[1] + 1]


@fault("hca-order-differs", node_where(lambda kind: rails(kind) and len(kind.nics) > 1), levels=[LIGHT])
def hca_order_differs(lab: Lab, target: str) -> None:
    """The first and the last of a node's NICs have each other's device names."""
    with lab.edit(target) as state:
        first, *_, last = state["ports"].values()
        first["device"], last["device"] = last["device"], first["device"]


@fault("vf-guid-zero", nic_where(lambda kind, _: kind.platform == "vm"), levels=[LIGHT], kinds=["infiniband"])
def vf_guid_zero(lab: Lab, target: str) -> None:
    """A guest's virtual function was given no GUID."""
    with edit_port(lab, target) as (_, port):
        port.update(guid=0, node_guid=0)


@fault("verbs-missing", node_where(rails), levels=[LIGHT])
def verbs_missing(lab: Lab, target: str) -> None:
    """ib_uverbs is not loaded, so programs can open no NIC."""
    for device in sorted(lab.path(target, "/dev/infiniband").glob("uverbs*")):
        lab.write_file(target, f"/dev/infiniband/{device.name}", None)


@fault("driver-kernel-mismatch", node_where(lambda kind: not kind.driver), levels=[LIGHT])
def driver_kernel_mismatch(lab: Lab, target: str) -> None:
    """A node has NVIDIA's RDMA stack, and has booted a kernel for which its modules were not built."""
    lab.write_file(target, "/usr/bin/ofed_info", "#!/bin/sh\necho OFED-internal-25.10-1.2.8:\n")
    lab.write_file(target, "/sys/module/mlx5_core/taint", "\n")


@fault("bond-member-lost", node_where(lambda kind: kind.bonds), levels=[LIGHT], kinds=_ROCE)
def bond_member_lost(lab: Lab, target: str) -> None:
    """A NIC has a link, and is no longer in its bond."""
    with lab.edit(target) as state:
        state["bonds"] = {bond: members[:-1] for bond, members in state["bonds"].items()}


@fault("optic-dim", RAIL)
def optic_dim(lab: Lab, target: str) -> None:
    """One lane of a transceiver receives too little light, and errors get past FEC."""
    with edit_port(lab, target) as (_, port):
        port["module"] = {"Rx Power Current [dBm]": "1.804,-12.302,1.920,1.377 [-9.914..6.999]"}
        port["ber"] = {"Effective Physical BER": "4E-10", "Raw Physical BER": "2E-4"}


@fault("optic-overheated", RAIL)
def optic_overheated(lab: Lab, target: str) -> None:
    """A transceiver overheated a minute ago, and has cooled down since."""
    with edit_port(lab, target) as (state, port):
        message = "port_module:252:(pid 0): Port module event[error]: module 0, Cable error, High Temperature"
        state["kernel_log"].append([state["uptime_s"] - 60, f"mlx5_core {port['pci']}: {message}"])


@fault("pfc-pause-storm", RAIL, kinds=_ROCE)
def pfc_pause_storm(lab: Lab, target: str) -> None:
    """A NIC is stuck, and has paused its switch port for an hour."""
    with edit_port(lab, target) as (_, port):
        qos = lab.site.fabrics[port["fabric"]].qos
        port["statistics"][f"tx_prio{qos.priority if qos else 3}_pause_duration"] = 3600 * 10**6
        port["statistics"]["tx_pause_storm_error_events"] = 1


@fault("traffic-in-lossy-class", RAIL, kinds=_ROCE)
def traffic_in_lossy_class(lab: Lab, target: str) -> None:
    """A NIC has sent a job's packets unmarked, in priority 0."""
    with edit_port(lab, target) as (_, port):
        port["statistics"].update(tx_vport_rdma_unicast_bytes=500 * _GIB, tx_prio0_bytes=501 * _GIB)


def _its_rails(lab: Lab, target: str) -> list[str]:
    return [f"{target}:*"]


def _roce_rails(lab: Lab) -> list[str]:
    return RAIL.choices(lab, _ROCE) or nics(lab, _ROCE)


ROWS = (
    Row("rail-port-down", "link.state", either_end),
    Row("link-flap", "link.flaps", either_end),
    Row("link-speed-low", "link.rate", either_end),
    Row("link-width-low", "link.rate", either_end),
    Row("link-bit-errors", "link.errors", either_end),
    Row("rail-port-down", "link.state", site=MIXED, targets=_roce_rails),
    Row("link-flap", "link.flaps", site=MIXED, targets=_roce_rails),
    Row("link-bit-errors", "link.errors", site=MIXED, targets=_roce_rails),
    Row("port-wrong-link-type", "link.layer", site=MIXED),
    Row("hca-missing", "nic.present", site=MIXED),
    Row("hca-unbound", "nic.present", site=MIXED),
    Row("hca-fatal-event", "nic.health", site=MIXED),
    Row("hca-order-differs", "nic.name", _its_rails, Status.WARN, site=MIXED),
    Row("vf-guid-zero", "nic.guid", site=MIXED),
    Row("verbs-missing", "host.verbs", site=MIXED),
    Row("driver-kernel-mismatch", "host.kernel-modules", site=MIXED),
    Row("bond-member-lost", "host.bond", its_device, site=MIXED),
    Row("optic-dim", "link.optics", status=Status.WARN, purpose=DRIFT, site=MIXED),
    Row("optic-overheated", "host.kernel-log", status=Status.WARN, purpose=DRIFT, site=MIXED),
    Row("pfc-pause-storm", "roce.pause-storm", site=MIXED),
    Row("traffic-in-lossy-class", "roce.lossy-traffic", status=Status.WARN, site=MIXED),
    Unseen("slow-node-clean-state", "needs traffic: `bench pairs`, or `preflight --traffic`"),
)
