"""The bill of materials: how many switches, NICs and cables of each kind a site's intent has."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

from fabricops.model.hostlist import natural_key
from fabricops.model.sections.nodes import Nic
from fabricops.model.site import Fabric, Site
from fabricops.topology.network import planned_network

KINDS = {"infiniband": "InfiniBand", "roce": "Ethernet"}
_ORDER = ("director", "switch", "NIC", "cable")


def in_order(parts: Iterable[str]) -> list[str]:
    return sorted(parts, key=lambda part: (_ORDER.index(part.split()[1]), natural_key(part)))


def materials(site: Site, fabrics: Collection[Fabric]) -> dict[str, int]:
    """By the names under which a price list has them, such as `InfiniBand switch 64x400G`."""
    counts = Counter(_cards(site, {fabric.name for fabric in fabrics}))
    for fabric in fabrics:
        counts.update(_switches_and_cables(site, fabric))
    return {part: counts[part] for part in in_order(counts)}


def _name(*words: str | None) -> str:
    return " ".join(filter(None, words))


def _ports(count: int, rate_gbps: float | None) -> str:
    return f"{count}x{rate_gbps:g}G" if rate_gbps else f"{count}-port"


def _switches_and_cables(site: Site, fabric: Fabric) -> Iterator[str]:
    kind = KINDS[fabric.kind]
    fastest: dict[str, float] = defaultdict(float)
    for cable in planned_network(site, fabric).cables:
        rate, length = cable.rate_gbps, cable.length_m
        yield _name(kind, "cable", f"{rate:g}G" if rate else None, f"{length:g}m" if length else None)
        for end in (cable.a, cable.b):
            fastest[end.chassis] = max(fastest[end.chassis], rate or 0)
    for name, switch in fabric.switches.items():
        rate = fastest[name] or fabric.rate_gbps
        if switch.director:
            yield _name(kind, "director", f"{rate:g}G" if rate else None)
        else:
            yield _name(kind, "switch", _ports(len(switch.port_names), rate), switch.platform)


def _card(nic: Nic) -> str:
    """Ports are one card's when they are functions of one PCI device, or ports of one RDMA device."""
    return nic.pci.rpartition(".")[0] if nic.pci else nic.device or f"port {nic.name}"


def _cards(site: Site, fabrics: Collection[str]) -> Iterator[str]:
    for node in site.nodes.values():
        cards = defaultdict(list)
        for nic in (nic for nic in node.type.nics.values() if nic.fabric in fabrics):
            cards[_card(nic)].append(nic)
        for ports in cards.values():
            kind = "/".join(sorted({KINDS[site.fabrics[nic.fabric].kind] for nic in ports}))
            yield _name(kind, "NIC", _ports(len(ports), max(site.rate_gbps(node.name, nic) or 0 for nic in ports)))
