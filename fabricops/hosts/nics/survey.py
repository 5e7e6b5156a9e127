"""The reading of a host that no intent describes yet: every RDMA port that it has."""

from __future__ import annotations

from fabricops.hosts.nics.guests import is_guest
from fabricops.hosts.nics.lldp_reads import LLDPCTL
from fabricops.hosts.nics.locate import INTERFACES, RDMA_DEVICES, Location, locate
from fabricops.hosts.nics.reads import VENDOR_STACK
from fabricops.hosts.reading import manages_nvswitch
from fabricops.hosts.vendors.table import NVIDIA, vendor_of
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.probe.recorder import Recorder

HAS_DIAGNOSTICS = ("ibnetdiscover", "--version")


def read(host: Recorder, parameters: dict[str, Any]) -> None:
    layers = set()
    is_guest(host)
    for device in host.maybe_listing(RDMA_DEVICES) or ():
        with attempt():
            folder = f"{RDMA_DEVICES}/{device}"
            if manages_nvswitch(host, folder) or host.maybe_link(f"{folder}/device/physfn"):
                continue
            for port in host.listing(f"{folder}/ports"):
                at = Location(host, device, int(port), None)
                if not at.is_cable:
                    continue
                vendor = vendor_of(at)
                host.keep(folder, ["fw_ver", "board_id", "node_desc"])
                host.keep(folder, [] if vendor is NVIDIA else ["node_type", "device/vendor", "device/device"])
                host.keep(at.port_folder, ["state", "rate", "link_layer", "gids/0"])
                layers.add(vendor.fabric or host.text(f"{at.port_folder}/link_layer"))
                _read_interfaces(host, at)
    with attempt():
        host.maybe_link(VENDOR_STACK)
    if "Ethernet" in layers:
        host.keep_output(LLDPCTL)
    if "InfiniBand" in layers:
        host.keep_output(HAS_DIAGNOSTICS)


def _read_interfaces(host: Recorder, at: Location) -> None:
    """Its interface, and under RoCE LAG those of the functions that share its device."""
    bond = at.netdev and host.maybe_link(f"{INTERFACES}/{at.netdev}/master")
    members = (host.maybe_text(f"{INTERFACES}/{bond.rpartition('/')[2]}/bonding/slaves") or "") if bond else ""
    for name in {at.netdev or "", *(members.split() if at.bonded else ())} - {""}:
        host.keep(f"{INTERFACES}/{name}", ["address", "mtu", "speed"])
        if host.maybe_link(f"{INTERFACES}/{name}/bonding_slave"):
            host.maybe_link(f"{INTERFACES}/{name}/master")
        pci = (host.maybe_link(f"{INTERFACES}/{name}/device") or "").rpartition("/")[2]
        member = locate(host, {"pci": pci, "port": at.port}) if pci.count(":") == 2 else None
        _ = member and member.netdev
