"""Whether the cards on a fabric with adaptive routing take packets out of order. A pre-flight does without it."""

from __future__ import annotations

from functools import partial

from fabricops.hosts.firmware.reads import MLXCONFIG, query
from fabricops.hosts.reading import by_node_type, located, selectors, side_by_side
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.sections.nodes import NodeType
    from fabricops.model.site import Fabric, Site
    from fabricops.probe.recorder import Recorder

SETTING = "ROCE_ADAPTIVE_ROUTING_EN"


def is_adaptive(fabric: Fabric) -> bool:
    return fabric.routing is not None and fabric.routing.load_balancing == "adaptive"


def setting_query(program: str, pci: str) -> list[str]:
    return [*query(MLXCONFIG, program, pci), SETTING]


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    def parameters(kind: NodeType) -> list[dict[str, Any]]:
        return [nic for nic in selectors(site, scope, kind) if is_adaptive(site.fabrics[kind.nics[nic["name"]].fabric])]

    return by_node_type(site, scope, parameters) if scope.purpose == "drift" else {}


def read(host: Recorder, nics: list[dict[str, Any]]) -> None:
    host.keep_note(SETTING, lambda: True)
    cards: dict[str, list[str]] = {}
    for _, at in located(host, nics):
        with attempt():
            if at.pci:
                cards.setdefault(at.pci.rpartition(".")[0], []).append(at.pci)
    side_by_side(partial(_read_card, host), cards.values())


def _read_card(host: Recorder, functions: list[str]) -> None:
    """A card has one semaphore for its tools."""
    for pci in functions:
        with attempt():
            any(host.maybe_run(setting_query(program, pci)) for program in MLXCONFIG)
