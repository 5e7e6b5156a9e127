"""The variables of the host roles for an image, which has no cards and runs nothing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fabricops.hosts.driver.variables import driver_variables
from fabricops.hosts.firmware.variables import firmware_variables
from fabricops.hosts.roce.settings import roce_variables
from fabricops.model.sections.nodes import NodeType
from fabricops.model.site import Site


def types_by_image(site: Site) -> dict[str, list[NodeType]]:
    images: dict[str, list[NodeType]] = {}
    for kind in site.node_types.values():
        if kind.image:
            images.setdefault(kind.image, []).append(kind)
    return images


def _alike(site: Site, kind: NodeType) -> dict[str, Any]:
    """What all node types of an image must agree on."""
    values = {**driver_variables(site, kind), **roce_variables(site, kind)}
    return {name: value for name, value in values.items() if name != "driver_nics"}


def disagreements(site: Site) -> Iterator[tuple[str, str, str]]:
    """Each node type that cannot share its image with an earlier one, that one, and what they differ in."""
    for first, *others in types_by_image(site).values():
        for kind in others:
            ours, theirs = _alike(site, kind), _alike(site, first)
            if differing := [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]:
                yield kind.name, first.name, "driver" if differing[0].startswith("driver") else "set of RoCE ports"


def image_variables(site: Site, kinds: list[NodeType]) -> dict[str, Any]:
    qos = [site.fabrics[nic.fabric].qos for kind in kinds for nic in kind.nics.values()]
    return _alike(site, kinds[0]) | {
        "driver_in_image": True,
        "driver_nics": [nic for kind in kinds for nic in driver_variables(site, kind).get("driver_nics", ())],
        "firmware_install_tools": any("firmware_cards" in firmware_variables(site, kind) for kind in kinds),
        "roce_now": {},
        "roce_prune": all(each.managed for each in qos if each),
    }
