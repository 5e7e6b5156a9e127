"""The host's package manager knows the RDMA stack."""

from __future__ import annotations

import pytest
from testinfra.host import Host

from fabricops.model.sections.host_config import DOCA
from fabricops.model.sections.nodes import Node
from fabricops.verify.verdicts import confirm


@pytest.mark.area("driver")
@pytest.mark.check("driver.packages")
@pytest.mark.applies.with_args(lambda site, node: node.type.driver)
def test_package(host: Host, node: Node) -> None:
    driver = node.type.driver
    assert driver
    if driver.stack == DOCA and not driver.version:
        name, installed = "a vendor's stack", host.exists("ofed_info")
    else:
        name = driver.profile if driver.stack == DOCA else "rdma-core"
        installed = host.package(name).is_installed
    confirm(name, name if installed else "not installed", "run `fabricops apply --only driver --allow disruptive`")
