"""The variables of the driver role."""

from __future__ import annotations

from typing import Any

from fabricops.hosts.nics.locate import chosen_by
from fabricops.model.sections.host_config import DOCA
from fabricops.model.sections.nodes import NodeType
from fabricops.model.site import Site


def driver_variables(site: Site, kind: NodeType) -> dict[str, Any]:
    driver = kind.driver
    if driver is None or not driver.managed:
        return {}
    values: dict[str, Any] = {"stack": driver.stack, "version": driver.version, "kernels": list(driver.kernels)}
    if driver.stack == DOCA:
        values |= {"repository": driver.repository, "signing_key": driver.signing_key, "profile": driver.profile}
    values |= {"modules": kind.modules, "open_files": driver.open_files}
    values["nics"] = [chosen_by(nic) for nic in kind.nics.values() if site.fabrics[nic.fabric].kind == "infiniband"]
    if driver.ipoib:
        values["ipoib"] = {"mode": driver.ipoib.mode} | ({"mtu": driver.ipoib.mtu} if driver.ipoib.mtu else {})
    return {f"driver_{name}": value for name, value in values.items() if value}
