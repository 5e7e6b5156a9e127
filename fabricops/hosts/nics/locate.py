"""Finding a declared NIC on a host. The probe records these reads and the checks replay them."""

from __future__ import annotations

from functools import cached_property

from fabricops.model.evidence import Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from fabricops.model.evidence import Evidence
    from fabricops.model.sections.nodes import Nic

RDMA_DEVICES = "/sys/class/infiniband"
PCI_DEVICES = "/sys/bus/pci/devices"
INTERFACES = "/sys/class/net"


class Location:
    """Where the kernel has put a NIC."""

    def __init__(self, evidence: Evidence, device: str, port: int, pci: str | None) -> None:
        self.evidence = evidence
        self.device = device
        self.port = port
        self.folder = f"{RDMA_DEVICES}/{device}"
        self.port_folder = f"{self.folder}/ports/{port}"
        self._pci = pci

    @cached_property
    def pci(self) -> str | None:
        """Its PCI address; None for a software device."""
        if self._pci is None:
            name = (self.evidence.maybe_link(f"{self.folder}/device") or "").rpartition("/")[2]
            return name if name.count(":") == 2 else None
        return self._pci

    @property
    def bonded(self) -> bool:
        """One RDMA device stands for all the members of a bond."""
        return "_bond_" in self.device

    @cached_property
    def netdev(self) -> str | None:
        """Its network interface; None when it has none, as without IPoIB."""
        if self.pci is None:
            return self.evidence.maybe_text(f"{self.folder}/parent")
        folder = f"{PCI_DEVICES}/{self.pci}/net"
        names = self.evidence.maybe_listing(folder) or []
        if len(names) > 1:
            # Two-port cards, IPoIB children and switchdev representors share a function with the uplink.
            own = [name for name in names if self._is_own_interface(f"{folder}/{name}")]
            names = own or names
        return names[0] if names else None

    def _is_own_interface(self, folder: str) -> bool:
        text = self.evidence.maybe_text
        if text(f"{folder}/dev_port") not in (None, str(self.port - 1)):
            return False
        return text(f"{folder}/iflink") == text(f"{folder}/ifindex")


def selector(nic: Nic) -> dict[str, Any]:
    """How to find a NIC, as JSON for the probe."""
    return {"name": nic.name, "pci": nic.pci, "device": nic.device, "description": nic.description, "port": nic.port}


def chosen_by(nic: Nic) -> dict[str, Any]:
    """How a role finds a NIC on its host."""
    if nic.pci:
        return {"pci": nic.pci}
    return {"device": nic.device} if nic.device else {"description": list(nic.description)}


def locate(evidence: Evidence, wanted: Mapping[str, Any]) -> Location | None:
    """The RDMA device that a selector names; None when the host has no such device."""
    device = _by_pci(evidence, wanted["pci"]) if wanted["pci"] else _by_name(evidence, wanted)
    return None if device is None else Location(evidence, device, wanted["port"], wanted["pci"])


def _devices(evidence: Evidence) -> list[str]:
    devices = evidence.maybe_listing(RDMA_DEVICES)
    if devices is None:
        evidence.require_live(RDMA_DEVICES)
    return devices or []


def _by_pci(evidence: Evidence, pci: str) -> str | None:
    names = evidence.maybe_listing(f"{PCI_DEVICES}/{pci}/infiniband")
    if names:
        return names[0]
    addresses = {name: Location(evidence, name, 1, None).pci for name in _devices(evidence)}
    found = next((name for name, address in addresses.items() if address == pci), None)
    if found is None and not any(addresses.values()) and evidence.maybe_listing(PCI_DEVICES) is None:
        evidence.require_live(PCI_DEVICES)
    return found or _bonded(evidence, pci, addresses)


def _bonded(evidence: Evidence, pci: str, addresses: Mapping[str, str | None]) -> str | None:
    """Under RoCE LAG, a card's functions share one RDMA device, which sits on the first of them."""
    if evidence.maybe_listing(f"{PCI_DEVICES}/{pci}/net"):
        for name, address in addresses.items():
            if "_bond_" in name and address and address.rpartition(".")[0] == pci.rpartition(".")[0]:
                return name
    return None


def _by_name(evidence: Evidence, wanted: Mapping[str, Any]) -> str | None:
    devices = _devices(evidence)
    for name in [wanted["device"]] if wanted["device"] else wanted["description"]:
        if name in devices:
            return str(name)
    unread = None
    for name in () if wanted["device"] else devices:
        try:
            words = evidence.text(f"{RDMA_DEVICES}/{name}/node_desc").split()
        except Unreadable as error:
            unread = error
            continue
        if " ".join(words[1:]) in wanted["description"]:
            return name
    if unread:
        raise unread
    return None
