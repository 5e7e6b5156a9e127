"""Nodes, their types and their NICs, as intent describes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from fabricops.model.sections.host_config import Driver, Firmware


@dataclass(frozen=True)
class Nic:
    """One port of a card. It is found by `pci`, else by `device`, else by `interface`, else by a node description."""

    name: str
    fabric: str
    pci: str | None = None
    device: str | None = None
    description: tuple[str, ...] = ()
    port: int = 1
    rail: int | None = None
    rate_gbps: float | None = None
    subnet: str | None = None
    prefix_length: int | None = None
    vfs: int | None = None
    interface: str | None = None
    plane: int = 0  # its number among the NICs that share its rail
    vrf: str | None = None
    address_in_pods: bool = False


@dataclass(frozen=True)
class NodeType:
    name: str
    nics: Mapping[str, Nic]
    platform: str = "bare-metal"
    gpudirect: str | None = None
    driver: Driver | None = None
    firmware: Firmware | None = None
    bonds: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    gpus: int | None = None
    ibgda: bool = False
    network_manager: str | None = None
    lab_model: str | None = None
    gpu_vendor: str = "nvidia"
    image: str | None = None

    @property
    def modules(self) -> dict[str, dict[str, str]]:
        """The kernel modules of a type with a `driver`, with their options: those it names, and those it implies."""
        if self.driver is None:
            return {}
        implied: dict[str, dict[str, str]] = {"ib_ipoib": {}} if self.driver.ipoib else {}
        if self.ibgda:
            implied["nvidia"] = {"NVreg_EnableStreamMemOPs": "1", "NVreg_RegistryDwords": "PeerMappingOverride=1;"}
        if self.gpudirect == "peermem" and self.gpu_vendor == "nvidia":
            implied["nvidia_peermem"] = {}
        named = self.driver.modules
        return {name: {**implied.get(name, {}), **named.get(name, {})} for name in {**named, **implied}}

    @property
    def needs_gpus(self) -> bool:
        """Intent depends on its having a GPU."""
        return bool(self.gpus) or self.ibgda or self.gpudirect not in (None, "none")


@dataclass(frozen=True)
class Node:
    name: str
    type: NodeType
