"""The identity and link state of each declared NIC, and the driver under them.

Undeclared devices are left alone: reading those that manage an NVSwitch fills the kernel's log with errors.
"""

from __future__ import annotations

import os
import time

from fabricops.hosts.nics.locate import INTERFACES, PCI_DEVICES, RDMA_DEVICES, locate
from fabricops.hosts.reading import by_node_type, selectors
from fabricops.hosts.vendors.table import NVIDIA, vendor_of
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.hosts.nics.locate import Location
    from fabricops.model.scope import Scope
    from fabricops.model.sections.nodes import NodeType
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

DRIVER_STATES = ("/sys/module/mlx5_core/initstate", "/sys/module/mlx5_ib/initstate")
OTHER_DRIVER_STATES = tuple(f"/sys/module/{name}/initstate" for name in ("bnxt_en", "bnxt_re", "ionic", "ionic_rdma"))
DEVICE_NODES = "/dev/infiniband"
DRIVER_TAINT = "/sys/module/mlx5_core/taint"
VENDOR_STACK = "/usr/bin/ofed_info"
DEVICES_LATER = "RDMA devices a moment later"
_MOMENT_S = 0.5


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    def parameters(kind: NodeType) -> dict[str, Any]:
        nics = selectors(site, scope, kind)
        return {"nics": [{**nic, "vfs": kind.nics[nic["name"]].vfs} for nic in nics], "bonds": dict(kind.bonds)}

    return by_node_type(site, scope, parameters)


def read(host: Recorder, parameters: dict[str, Any]) -> None:
    host.keep("/proc", ["uptime"])
    members = {name for names in parameters["bonds"].values() for name in names}
    missing = False
    for nic in parameters["nics"]:
        with attempt():
            at = locate(host, nic)
            if at is not None:
                _read_nic(host, nic, at, nic["name"] in members)
                continue
            missing = True
            if nic["pci"]:
                host.maybe_link(f"{PCI_DEVICES}/{nic['pci']}")
                host.maybe_link(f"{PCI_DEVICES}/{nic['pci']}/driver")
    for bond in parameters["bonds"]:
        host.keep(f"{INTERFACES}/{bond}", ["bonding/slaves", "bonding/mode", "bonding/ad_aggregator"])
    with attempt():
        host.maybe_listing(DEVICE_NODES)
    with attempt():
        if host.maybe_link(VENDOR_STACK):
            host.maybe_text(DRIVER_TAINT)
    if missing:
        _look_again(host)


def _read_nic(host: Recorder, nic: dict[str, Any], at: Location, in_bond: bool) -> None:
    host.keep(at.folder, ["fw_ver", "board_id", "hca_type", "node_guid", "node_desc"])
    host.keep(at.port_folder, ["state", "phys_state", "rate", "link_layer", "lid", "sm_lid", "gids/0"])
    if nic["vfs"] is not None:
        host.keep(f"{PCI_DEVICES}/{at.pci}", ["sriov_numvfs"])
    with attempt():
        for name in (at.pci and host.maybe_listing(f"{at.folder}/device/infiniband_verbs")) or ():
            host.maybe_link(f"/dev/infiniband/{name}")
    with attempt():
        host.maybe_link(f"{at.folder}/device/physfn")
    with attempt():
        _read_vendors_own(host, at, nic["roce"])
    if at.netdev and (at.bonded or in_bond):
        names = ["operstate", "speed", "master/speed", "bonding_slave/mii_status", "bonding_slave/ad_aggregator_id"]
        host.keep(f"{INTERFACES}/{at.netdev}", names)
    elif at.netdev and nic["roce"]:
        host.keep(f"{INTERFACES}/{at.netdev}", ["speed"])


def _read_vendors_own(host: Recorder, at: Location, roce: bool) -> None:
    vendor = vendor_of(at)
    if vendor is not NVIDIA:
        host.keep(at.folder, ["node_type", "device/vendor", "device/device"])
    if vendor.fabric == "omni-path":
        host.maybe_listing("/dev")
    elif not roce:
        host.maybe_listing(f"{at.folder}/device/infiniband_mad")


def _look_again(host: Recorder) -> None:
    """Devices vanish for a moment while their driver reloads or their firmware resets."""

    def later() -> list[str]:
        time.sleep(0 if host.rooted else min(_MOMENT_S, max(host.seconds_left / 2, 0)))
        folder = host.local_path(RDMA_DEVICES)
        return sorted(os.listdir(folder)) if os.path.isdir(folder) else []

    host.keep("", [path[1:] for path in (*DRIVER_STATES, *OTHER_DRIVER_STATES)])
    host.maybe_listing(RDMA_DEVICES)
    host.keep_note(DEVICES_LATER, later)
