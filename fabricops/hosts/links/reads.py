"""The counters of each declared NIC, and its firmware's health. Nothing is cleared."""

from __future__ import annotations

from fabricops.hosts.nics.locate import INTERFACES, PCI_DEVICES
from fabricops.hosts.reading import by_node_type, lines_with, located, selectors
from fabricops.hosts.vendors.table import vendor_of
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

# Under the port's folder. Errors that a packet brought along from another link are left out.
ERRORS = (
    "counters/symbol_error",
    "counters/port_rcv_errors",
    "counters/local_link_integrity_errors",
    "counters/excessive_buffer_overrun_errors",
)
FLAPS = ("counters/link_downed", "counters/link_error_recovery")
# Under an Ethernet interface's folder.
INTERFACE_ERRORS = ("statistics/rx_crc_errors",)
INTERFACE_FLAPS = ("carrier_down_count",)
# Under the PCI device's folder.
PCIE_ERRORS = ("aer_dev_correctable", "aer_dev_nonfatal", "aer_dev_fatal")
HEALTH = ("devlink", "health", "show")
_TOOL_TIMEOUT_S = 10


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    return by_node_type(site, scope, lambda kind: selectors(site, scope, kind))


def statistics_command(interface: str) -> tuple[str, ...]:
    return ("ethtool", "-S", interface)


def read(host: Recorder, nics: list[dict[str, Any]]) -> None:
    found = located(host, nics)
    cards = []
    interfaces: dict[str, tuple[str, ...]] = {}
    for nic, at in found:
        host.keep(at.port_folder, (*ERRORS, *FLAPS))
        with attempt():
            vendor = vendor_of(at)
            host.keep(at.port_folder, (*vendor.timeouts, *vendor.resends))
            if at.pci:
                cards.append(at.pci)
                for name in PCIE_ERRORS:
                    host.keep_filtered(f"{PCI_DEVICES}/{at.pci}/{name}", lambda text: text.rpartition("\n")[2])
            if nic["roce"] and at.netdev:
                host.keep(f"{INTERFACES}/{at.netdev}", (*INTERFACE_ERRORS, *INTERFACE_FLAPS))
                interfaces |= {at.netdev: vendor.statistics} if at.pci and vendor.statistics else {}
    if cards:
        host.keep_output(HEALTH, _TOOL_TIMEOUT_S, lambda text: _about(cards, text))
    for interface, words in interfaces.items():
        host.keep_output(statistics_command(interface), _TOOL_TIMEOUT_S, lines_with("NIC statistics", *words))


def _about(cards: list[str], text: str) -> str:
    """Leaves out the blocks of other devices, of which a host with virtual functions has hundreds."""
    own, kept, wanted = {f"pci/{card}:" for card in cards}, [], True
    for line in text.splitlines():
        if line.endswith(":") and "/" in line and not line.startswith(" "):
            wanted = line in own
        if wanted:
            kept.append(line)
    return "\n".join(kept)
