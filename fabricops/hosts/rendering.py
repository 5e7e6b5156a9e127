"""What `render` writes for the roles of a host: driver, firmware and RoCE."""

from __future__ import annotations

from typing import Any

from fabricops.hosts.driver.variables import driver_variables
from fabricops.hosts.firmware.variables import firmware_variables
from fabricops.hosts.roce.settings import roce_variables
from fabricops.model.site import Site


def files(site: Site) -> dict[str, str]:
    """The roles' variables hold all that they write."""
    return {}


def variables(site: Site) -> dict[str, dict[str, Any]]:
    by_type = {
        name: {**driver_variables(site, kind), **firmware_variables(site, kind), **roce_variables(site, kind)}
        for name, kind in site.node_types.items()
    }
    return {name: by_type[node.type.name] for name, node in site.nodes.items()}
