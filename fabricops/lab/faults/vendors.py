"""Faults of bonds, device nodes and congestion control, and the common faults again on each vendor's cards."""

from __future__ import annotations

from collections.abc import Callable

from fabricops.lab.choices import MIXED, RAIL, RAIL_NODE, edit_port, nic_where
from fabricops.lab.drills.blame import Row, its_device
from fabricops.lab.handle import LIGHT, Lab
from fabricops.lab.injection import NIC, fault
from fabricops.lab.machine.state import port_folder
from fabricops.model.finding import Status

VENDORS = "vendors"
_BOND_MEMBER = nic_where(lambda kind, nic: any(nic.name == members[-1] for members in kind.bonds.values()))


@fault("bond-aggregator-split", _BOND_MEMBER, levels=[LIGHT], kinds=["roce"])
def bond_aggregator_split(lab: Lab, target: str) -> None:
    """A bond's member has a link, and its switch port is not in the port channel."""
    with edit_port(lab, target) as (_, port):
        port["aggregator"] = 2


@fault("nic-dcqcn-off", NIC, levels=[LIGHT], kinds=["roce"])
def nic_dcqcn_off(lab: Lab, target: str) -> None:
    """A NIC does not slow down for congestion notifications, as a Pollara after a reboot."""
    with edit_port(lab, target) as (_, port):
        port["qos"]["dcqcn"] = [0] * 8


@fault("rdma-cm-missing", RAIL_NODE, levels=[LIGHT])
def rdma_cm_missing(lab: Lab, target: str) -> None:
    """rdma_ucm is not loaded, so programs cannot connect by IP address."""
    lab.write_file(target, "/dev/infiniband/rdma_cm", None)


@fault("fa-unknown-link-mode", RAIL, levels=[LIGHT], kinds=["roce"])
def unknown_link_mode(lab: Lab, target: str) -> None:
    """A RoCE port has a link mode that the kernel does not know, so its RDMA device says 40 Gb/s."""
    host, _, nic = target.rpartition(":")
    state = lab.state(host)
    lab.write_file(host, f"{port_folder(state, state['ports'][nic])}/rate", "40 Gb/sec (4X QDR)\n")


def _on(model: str, nic: str = "rail1") -> Callable[[Lab], list[str]]:
    def targets(lab: Lab) -> list[str]:
        nodes = lab.site.nodes.values()
        return [f"{node.name}:{nic}" for node in nodes if node.type.lab_model == model and nic in node.type.nics]

    return targets


_AMD = ("mi300x-broadcom", "mi300x-pollara")
ROWS = (
    *(Row("rail-port-down", "link.state", site=VENDORS, targets=_on(each)) for each in ("h100", *_AMD, "cloud-vm")),
    *(Row("pfc-off-on-a-hop", "roce.qos", fault="nic-pfc-off", site=VENDORS, targets=_on(each)) for each in _AMD),
    *(Row("nic-dcqcn-off", "roce.qos", site=VENDORS, targets=_on(each)) for each in _AMD),
    *(Row("pfc-pause-storm", "roce.pause-storm", site=VENDORS, targets=_on(each)) for each in _AMD),
    Row("link-bit-errors", "link.errors", site=VENDORS, targets=_on("mi300x-pollara")),
    Row("bond-member-down", "link.state", fault="rail-port-down", site=VENDORS, targets=_on(_AMD[0], "storage1")),
    Row("bond-aggregator-split", "host.bond", its_device, site=VENDORS),
    Row("rdma-cm-missing", "host.devices", status=Status.WARN, site=MIXED),
    Row("fa-unknown-link-mode", None, site=MIXED),
)
