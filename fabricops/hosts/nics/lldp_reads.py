"""What tells a RoCE NIC's cable: its MAC address, and the host's own LLDP table where a switch cannot be asked."""

from __future__ import annotations

from fabricops.hosts.nics.locate import INTERFACES
from fabricops.hosts.reading import by_node_type, located, selectors
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.sections.nodes import NodeType
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

LLDPCTL = ("lldpctl", "-f", "json")


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    cabled = {name: each for name, each in site.fabrics.items() if each.kind == "roce" and each.cables}
    blind = {name for name, each in cabled.items() if not all(switch.platform for switch in each.switches.values())}

    def parameters(kind: NodeType) -> dict[str, Any]:
        nics = [nic for nic in selectors(site, scope, kind) if kind.nics[nic["name"]].fabric in cabled]
        return {"nics": nics, "table": any(kind.nics[nic["name"]].fabric in blind for nic in nics)} if nics else {}

    return {} if scope.local else by_node_type(site, scope, parameters)


def read(host: Recorder, parameters: dict[str, Any]) -> None:
    for _, at in located(host, parameters["nics"]):
        with attempt():
            if at.netdev:
                host.keep(f"{INTERFACES}/{at.netdev}", ["address"])
    if parameters["table"]:
        host.keep_output(LLDPCTL)
