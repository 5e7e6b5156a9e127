"""Cards: firmware belongs to a card, which may carry several of the NICs in intent."""

from __future__ import annotations

from collections.abc import Iterable

from fabricops.hosts.nics.targets import NicTarget, each_nic
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.sections.nodes import Nic, NodeType
from fabricops.model.site import Site

_LINK_TYPES = {"ib": "infiniband", "1": "infiniband", "eth": "roce", "2": "roce"}


def card_of(target: NicTarget) -> str:
    """The slot of a NIC's card, such as `0000:18:00`; the device's name where no PCI address is known."""
    try:
        return (target.at.pci or "").rpartition(".")[0] or target.at.device
    except (Unreadable, Inapplicable):
        return target.at.device


def each_card(facts: Facts) -> list[NicTarget]:
    """The first NIC of each card, on nodes whose type has a `firmware` section."""
    cards: dict[tuple[str, str], NicTarget] = {}
    for target in facts.memo(each_nic):
        if target.node.type.firmware:
            cards.setdefault((target.node.name, card_of(target)), target)
    return list(cards.values())


def suits(link_type: str, fabric_kind: str) -> bool:
    """A port with this LINK_TYPE can join a fabric of this kind."""
    return _LINK_TYPES.get(link_type.lower(), fabric_kind) == fabric_kind


def card_settings(site: Site, kind: NodeType, nic: Nic) -> dict[str, str]:
    """The node type's settings for a NIC's card, less a link type that would take a port off its own fabric."""
    settings = dict(kind.firmware.settings) if kind.firmware else {}
    for each in _on_same_card(kind, nic):
        for port in [int(each.pci[-1]) + each.port] if each.pci else (1, 2):
            if not suits(settings.get(f"LINK_TYPE_P{port}", ""), site.fabrics[each.fabric].kind):
                del settings[f"LINK_TYPE_P{port}"]
    return settings


def _on_same_card(kind: NodeType, nic: Nic) -> Iterable[Nic]:
    if nic.pci is None:
        return [nic]
    return [each for each in kind.nics.values() if each.pci and each.pci[:-1] == nic.pci[:-1]]
