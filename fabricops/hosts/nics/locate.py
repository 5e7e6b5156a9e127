"""Which RDMA device, PCI function and interface a NIC is. Every check and every role asks here.

The probe records these reads and the checks replay them. Roles link to this file and pass `LiveFiles()` as the
evidence, so it imports the standard library alone.
"""

from __future__ import annotations

import os
from functools import cached_property

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from fabricops.model.evidence import Evidence
    from fabricops.model.sections.nodes import Nic

RDMA_DEVICES = "/sys/class/infiniband"
PCI_DEVICES = "/sys/bus/pci/devices"
INTERFACES = "/sys/class/net"


class LiveFiles:
    """As much of Evidence as this module needs, read from this host. A file that cannot be read is not there."""

    def __init__(self, root: str = "") -> None:
        self._root = root

    def hint(self, section: str, path: str, lenient: bool = False) -> Any:
        path = self._root + path
        try:
            if section == "listings":
                return sorted(os.listdir(path))
            if section == "links":
                return os.path.realpath(path).removeprefix(self._root) if os.path.exists(path) else None
            with open(path, errors="replace") as stream:
                return stream.read().removesuffix("\n")
        except OSError:
            return None

    def maybe_text(self, path: str) -> Any:
        return self.hint("files", path)

    def maybe_link(self, path: str) -> Any:
        return self.hint("links", path)

    def maybe_listing(self, path: str) -> Any:
        return self.hint("listings", path)

    def text(self, path: str) -> Any:
        return self.maybe_text(path) or ""

    def require_live(self, what: str) -> None:
        pass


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
        return self._pci or _address(self.evidence.maybe_link(f"{self.folder}/device"))

    @cached_property
    def driver(self) -> str | None:
        """The driver of its PCI function, such as `mlx5_core`; None where the evidence does not tell."""
        return _name(self.evidence.hint("links", f"{self.folder}/device/driver"))

    @cached_property
    def netdev(self) -> str | None:
        """Its own network interface, also inside a bond; None when it has none, as without IPoIB."""
        if self.pci is None:
            return self.evidence.maybe_text(f"{self.folder}/parent") or self.gid_interface
        hint, folder = self.evidence.hint, f"{PCI_DEVICES}/{self.pci}/net"
        names = self.evidence.maybe_listing(folder) or []
        # A second port, IPoIB's children and switchdev's representors share a function with the uplink.
        if len(names) > 1:
            names = [
                name for name in names if not _is_representor(hint("files", f"{folder}/{name}/phys_port_name", True))
            ]
        if len(names) == 1 and len(hint("listings", f"{self.folder}/ports") or ()) <= 1:
            return names[0]
        if self.gid_interface in names or not names:
            return self.gid_interface
        on_port = [name for name in names if hint("files", f"{folder}/{name}/dev_port") in (None, str(self.port - 1))]
        for name in on_port:
            if hint("files", f"{folder}/{name}/iflink") == hint("files", f"{folder}/{name}/ifindex"):
                return name
        return on_port[0] if on_port else None

    @property
    def gid_interface(self) -> str | None:
        """The interface that RoCE's first GID belongs to: the port's own, or its bond. InfiniBand has none."""
        return self.evidence.hint("files", f"{self.port_folder}/gid_attrs/ndevs/0", True) or None

    @property
    def is_cable(self) -> bool:
        """False for a device that only manages a port's planes, and for a port that only stands for a function."""
        hint, function = self.evidence.hint, f"{PCI_DEVICES}/{self.pci}"
        if self.pci is None:
            return ".sf." not in (_name(hint("links", f"{self.folder}/device")) or "")
        devices = hint("listings", f"{function}/infiniband") or [self.device]
        if self.device not in _carrying_data(self.evidence, self.pci, devices):
            return False
        ethernet = (hint("files", f"{self.port_folder}/link_layer") or "").strip() == "Ethernet"
        return not (self.port > 1 and ethernet and hint("listings", f"{function}/net") and self.netdev is None)

    @cached_property
    def bond(self) -> str | None:
        """The bond that its interface is a member of."""
        return _bond_of(self.evidence, self.netdev) if self.netdev else None

    @cached_property
    def bonded(self) -> bool:
        """One RDMA device stands for several members of a bond.

        mlx5's name for such a device stands in where the evidence lacks the bond.
        """
        functions = _members(self.evidence, self.bond, self.pci) if self.bond and self.pci else ()
        hint = self.evidence.hint
        shared = any(not hint("listings", f"{PCI_DEVICES}/{pci}/infiniband") for pci in functions)
        return shared or "_bond_" in self.device


def _name(path: str | None) -> str | None:
    return path.rpartition("/")[2] if path else None


def _address(path: str | None) -> str | None:
    name = _name(path)
    return name if name and name.count(":") == 2 else None


def _is_representor(port_name: str | None) -> bool:
    """devlink calls an uplink `p0`, and what stands for a function `pf0`, `pf0vf1`, `pf0sf1` or `c1pf0vf1`."""
    return any(word in (port_name or "") for word in ("pf", "vf", "sf"))


def _bond_of(evidence: Evidence, netdev: str) -> str | None:
    folder = f"{INTERFACES}/{netdev}"
    return _name(evidence.hint("links", f"{folder}/bonding_slave") and evidence.hint("links", f"{folder}/master"))


def _members(evidence: Evidence, bond: str, pci: str) -> list[str]:
    """The functions of this one's card whose interfaces are in a bond."""
    names = (evidence.hint("files", f"{INTERFACES}/{bond}/bonding/slaves") or "").split()
    addresses = (_address(evidence.hint("links", f"{INTERFACES}/{name}/device")) for name in names)
    return [address for address in addresses if address and address[:-1] == pci[:-1]]


def selector(nic: Nic) -> dict[str, Any]:
    """How to find a NIC, as JSON for the probe."""
    wanted = {"name": nic.name, "pci": nic.pci, "device": nic.device, "description": nic.description, "port": nic.port}
    return {**wanted, "interface": nic.interface} if nic.interface else wanted


def chosen_by(nic: Nic) -> dict[str, Any]:
    """How a role finds a NIC on its host."""
    for key in ("pci", "device", "interface"):
        if getattr(nic, key):
            return {key: getattr(nic, key)}
    return {"description": list(nic.description)}


def locate(evidence: Evidence, wanted: Mapping[str, Any]) -> Location | None:
    """The RDMA device that `selector` or `chosen_by` names; None when the host has no such device."""
    pci = wanted.get("pci")
    if not pci and not wanted.get("device") and wanted.get("interface"):
        return _by_interface(evidence, wanted["interface"])
    device = _by_pci(evidence, pci) if pci else _by_name(evidence, wanted)
    return None if device is None else Location(evidence, device, wanted.get("port", 1), pci)


def locate_here(wanted: Mapping[str, Any], root: str = "") -> Location | None:
    """`locate`, for a role on the host that it runs on."""
    files: Any = LiveFiles(root)
    return locate(files, wanted)


def _carrying_data(evidence: Evidence, pci: str, devices: list[str]) -> list[str]:
    """A function's devices, less those that only carry management packets to a port's planes and have no verbs."""
    if len(devices) < 2:
        return devices
    folder = f"{PCI_DEVICES}/{pci}/infiniband_verbs"
    served = {evidence.hint("files", f"{folder}/{name}/ibdev") for name in evidence.hint("listings", folder) or ()}
    with_verbs = [name for name in devices if name in served]
    return with_verbs or [name for name in devices if not name.startswith("smi")] or devices


def _devices(evidence: Evidence) -> list[str]:
    devices = evidence.maybe_listing(RDMA_DEVICES)
    if devices is None:
        evidence.require_live(RDMA_DEVICES)
    return devices or []


def _by_pci(evidence: Evidence, pci: str) -> str | None:
    names = evidence.maybe_listing(f"{PCI_DEVICES}/{pci}/infiniband")
    if names:
        return _carrying_data(evidence, pci, names)[0]
    addresses = {name: Location(evidence, name, 1, None).pci for name in _devices(evidence)}
    found = _carrying_data(evidence, pci, [name for name, address in addresses.items() if address == pci])
    if not found and not any(addresses.values()) and evidence.maybe_listing(PCI_DEVICES) is None:
        evidence.require_live(PCI_DEVICES)
    return found[0] if found else _shared(evidence, pci, addresses)


def _shared(evidence: Evidence, pci: str, addresses: Mapping[str, str | None]) -> str | None:
    """Under RoCE LAG, the bonded functions of a card share one RDMA device, which sits on the first of them."""
    netdevs = evidence.maybe_listing(f"{PCI_DEVICES}/{pci}/net")
    bonds = filter(None, (_bond_of(evidence, netdev) for netdev in netdevs or ()))
    members = [address for bond in bonds for address in _members(evidence, bond, pci)]
    on_card = {name: at for name, at in addresses.items() if netdevs and at and at[:-1] == pci[:-1]}
    by_state = (name for name, address in on_card.items() if address in members)
    return next(by_state, None) or next((name for name in on_card if "_bond_" in name), None)


def _by_interface(evidence: Evidence, interface: str) -> Location | None:
    """A port's own interface, or the one that a software device or a bond's device is made on."""
    pci = _address(evidence.maybe_link(f"{INTERFACES}/{interface}/device"))
    for device in filter(None, [_by_pci(evidence, pci)] if pci else _devices(evidence)):
        for port in evidence.maybe_listing(f"{RDMA_DEVICES}/{device}/ports") or ():
            at = Location(evidence, device, int(port), pci)
            if at.netdev == interface or (not pci and at.gid_interface == interface):
                return at
    return None


def _by_name(evidence: Evidence, wanted: Mapping[str, Any]) -> str | None:
    devices = _devices(evidence)
    if wanted.get("device"):
        return str(wanted["device"]) if wanted["device"] in devices else None
    described = wanted.get("description") or ()
    if found := next((str(name) for name in described if name in devices), None):
        return found
    for name in devices:
        words = (evidence.hint("files", f"{RDMA_DEVICES}/{name}/node_desc", True) or "").split()
        if " ".join(words[1:]) in described:
            return name
    for name in devices:  # raises for a description that could not be read, which may be the one
        evidence.text(f"{RDMA_DEVICES}/{name}/node_desc")
    return None
