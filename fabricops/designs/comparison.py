"""A site's design in figures, as schemas/topology-compare.json describes it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from fabricops.designs.failures import failures
from fabricops.designs.materials import materials
from fabricops.designs.prices import Price, PriceList
from fabricops.intent.site import load_site
from fabricops.model.errors import InputError, IntentError, did_you_mean
from fabricops.model.sections.nodes import NodeType
from fabricops.model.site import Fabric, Site
from fabricops.topology.capacity import describe
from fabricops.topology.network import planned_network


def compare(folders: Sequence[Path], fabric: str | None, prices: Path | None) -> list[dict[str, Any]]:
    price_list = PriceList(prices) if prices else None
    sites = [_site(folder, fabric) for folder in folders]
    return [_design(str(folder), *each, price_list) for folder, each in zip(folders, sites, strict=True)]


def _site(folder: Path, only: str | None) -> tuple[Site, list[Fabric]]:
    if folder.is_file():
        raise InputError(f"{folder} is not a site's folder: `fabricops import --from` makes one of such a file")
    try:
        site = load_site(folder)
    except IntentError as error:
        raise IntentError(each._replace(file=str(folder / each.file)) for each in error.problems) from None
    if only is not None and only not in site.fabrics:
        raise InputError(f"{folder} has no fabric {only}: {did_you_mean(only, site.fabrics)}")
    fabrics = [fabric for fabric in site.fabrics.values() if only in (None, fabric.name)]
    if not any(fabric.cables for fabric in fabrics):
        raise InputError(f"{folder} plans no cable{f' for {only}' if only else ''}: add `switches` and `cabling`")
    return site, fabrics


def _design(name: str, site: Site, fabrics: Collection[Fabric], prices: PriceList | None) -> dict[str, Any]:
    names = {fabric.name for fabric in fabrics}
    kinds = [node.type for node in site.nodes.values() if any(nic.fabric in names for nic in node.type.nics.values())]
    uncounted = sorted({kind.name for kind in kinds if kind.gpus is None and _seems_to_have_gpus(kind)})
    gpus = None if uncounted else sum(kind.gpus or 0 for kind in kinds)
    cabled = [fabric for fabric in fabrics if fabric.cables]
    bill = {part: (count, prices.of(part) if prices else Price()) for part, count in materials(site, fabrics).items()}
    return {
        "name": name,
        "nodes": len(kinds),
        "gpus": gpus,
        "types_without_gpu_count": uncounted,
        "fabrics": [_fabric(site, fabric) for fabric in sorted(cabled, key=lambda fabric: -len(fabric.cables))],
        "fabrics_without_cabling": [fabric.name for fabric in fabrics if not fabric.cables],
        "materials": [
            {"part": part, "count": count, "price": _number(each.price), "watts": _number(each.watts)}
            for part, (count, each) in bill.items()
        ],
        "cost": _total({part: (count, each.price) for part, (count, each) in bill.items()}, gpus),
        "watts": _total({part: (count, each.watts) for part, (count, each) in bill.items()}, gpus),
    }


def _seems_to_have_gpus(kind: NodeType) -> bool:
    return kind.needs_gpus or any(nic.rail is not None for nic in kind.nics.values())


def _fabric(site: Site, fabric: Fabric) -> dict[str, Any]:
    network = planned_network(site, fabric)
    shown = describe(network)
    return {
        "name": fabric.name,
        "kind": fabric.kind,
        "tiers": len(shown["tiers"]),
        **{key: shown[key] for key in ("shape", "oversubscription", "bisection")},
        "failures": list(failures(network, shown["single_points_of_failure"])),
    }


def _number(amount: Decimal | None) -> float | None:
    return None if amount is None else float(amount)


def _total(bill: Mapping[str, tuple[int, Decimal | None]], gpus: int | None) -> dict[str, Any]:
    """A sum that left parts out would favour the design whose list is less complete, so there is none."""
    missing = [part for part, (_, each) in bill.items() if each is None]
    total = None if missing else float(sum(count * (each or 0) for count, each in bill.values()))
    return {
        "total": total,
        "per_gpu": round(total / gpus, 2) if total is not None and gpus else None,
        "missing": missing,
    }
