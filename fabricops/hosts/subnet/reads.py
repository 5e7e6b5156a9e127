"""Whether IPoIB interfaces have joined their group, and the kernel's tables of neighbours."""

from __future__ import annotations

from fabricops.hosts.nics.locate import INTERFACES
from fabricops.hosts.reading import by_node_type, located, selectors
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.sections.nodes import Nic, NodeType
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

# By IP version.
NEIGHBOUR_LIMITS = {version: f"/proc/sys/net/ipv{version}/neigh/default/gc_thresh3" for version in (4, 6)}
NEIGHBOUR_STATISTICS = {4: "/proc/net/stat/arp_cache", 6: "/proc/net/stat/ndisc_cache"}


def uses_ipoib(site: Site, kind: NodeType, nic: Nic) -> bool:
    return site.fabrics[nic.fabric].kind == "infiniband" and bool(nic.subnet or (kind.driver and kind.driver.ipoib))


def has_neighbours(site: Site, kind: NodeType) -> bool:
    """Not in the site of the on-node checker, which has one node."""
    by_ip = (site.fabrics[nic.fabric].kind == "roce" or uses_ipoib(site, kind, nic) for nic in kind.nics.values())
    return len(site.nodes) > 1 and any(by_ip)


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    def parameters(kind: NodeType) -> dict[str, Any]:
        ipoib = [nic for nic in selectors(site, scope, kind) if uses_ipoib(site, kind, kind.nics[nic["name"]])]
        neighbours = has_neighbours(site, kind)
        return {"ipoib": ipoib, "neighbours": neighbours} if ipoib or neighbours else {}

    return by_node_type(site, scope, parameters)


def read(host: Recorder, parameters: dict[str, Any]) -> None:
    for _, at in located(host, parameters["ipoib"]):
        with attempt():
            if at.netdev:
                host.keep(f"{INTERFACES}/{at.netdev}", ["flags", "carrier"])
    if parameters["neighbours"]:
        host.keep("", [path[1:] for path in NEIGHBOUR_LIMITS.values()])
        for path in NEIGHBOUR_STATISTICS.values():
            host.keep_filtered(path, _last_column)


def _last_column(text: str) -> str:
    """The title `table_fulls`, and the count of each processor that has one."""
    cells = (line.split()[-1] for line in text.splitlines() if line.strip())
    return " ".join(cell for cell in cells if cell.strip("0"))
