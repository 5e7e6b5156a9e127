"""The episodes that a node's own checker has kept."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

FOLDER, FILE = "/var/lib/fabricops", "episodes.json"


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    return dict.fromkeys(scope.nodes, True) if site.rollout.node_check else {}


def read(host: Recorder, _: Any) -> None:
    host.keep(FOLDER, [FILE])
