"""The variables of the role `addresses`."""

from __future__ import annotations

from typing import Any

from fabricops.hosts.nics.locate import chosen_by
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site

_FIRST_TABLE = 1000


def files(site: Site) -> dict[str, str]:
    """Only the host knows what its interfaces are called."""
    return {}


def variables(site: Site) -> dict[str, dict[str, Any]]:
    return {name: own for name in site.nodes if (own := address_variables(site, name))}


def address_variables(site: Site, node: str) -> dict[str, Any]:
    """Each NIC has a routing table of its own, numbered by its place in its node type."""
    kind, nics = site.nodes[node].type, {}
    for table, nic in enumerate(kind.nics.values(), start=_FIRST_TABLE):
        planned = site.fabrics[nic.fabric].addresses.get(End(node, nic.name))
        if planned and planned.managed:
            routes = {"gateway": planned.gateway, "subnet": nic.subnet, "table": table}
            nics[nic.name] = {**chosen_by(nic), "port": nic.port, "address": planned.address, **routes}
    return {"addresses_nics": nics, "addresses_manager": kind.network_manager or "auto"} if nics else {}
