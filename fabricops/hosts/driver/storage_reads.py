"""The file systems that may be mounted over RDMA, which a change of driver or firmware must not cost a host."""

from __future__ import annotations

from fabricops.hosts.reading import by_node_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

MOUNTS = "/proc/self/mounts"
_KINDS = ("lustre", "beegfs", "gpfs", "wekafs")


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    return by_node_type(site, scope, lambda kind: scope.purpose == "drift" and bool(kind.driver or kind.firmware))


def mount_points(text: str) -> str:
    """One a line, and nothing else: options may hold secrets. What is mounted on demand may well be away."""
    rows = [words for words in map(str.split, text.splitlines()) if len(words) >= 4]
    on_demand = tuple(f"{row[1]}/" for row in rows if row[2] == "autofs")
    over_rdma = (row[1] for row in rows if row[2] in _KINDS or "proto=rdma" in row[3])
    return "\n".join(point for point in over_rdma if not f"{point}/".startswith(on_demand))


def read(host: Recorder, wanted: bool) -> None:
    host.keep_filtered(MOUNTS, mount_points)
