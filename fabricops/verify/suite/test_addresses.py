"""The gateway of each NIC to which intent gives one answers it."""

from __future__ import annotations

import pytest
from testinfra.host import Host

from fabricops.model.sections.cabling import End
from fabricops.model.sections.nodes import Node
from fabricops.model.site import Site
from fabricops.verify.verdicts import confirm


def _gateways(site: Site, node: Node) -> dict[str, str]:
    """By the NIC's own address."""
    planned = (site.fabrics[nic.fabric].addresses.get(End(node.name, nic.name)) for nic in node.type.nics.values())
    return {each.address.partition("/")[0]: each.gateway for each in planned if each and each.managed and each.gateway}


@pytest.mark.area("addresses")
@pytest.mark.check("address.answered")
@pytest.mark.applies.with_args(lambda site, node: bool(_gateways(site, node)))
def test_gateways(host: Host, site: Site, node: Node) -> None:
    pings = {gateway: host.run("ping -c1 -w3 -I %s %s", own, gateway) for own, gateway in _gateways(site, node).items()}
    silent = ", ".join(gateway for gateway, ping in pings.items() if ping.rc != 0)
    confirm(
        "every gateway answers",
        f"no answer from {silent}" if silent else "every gateway answers",
        "run `fabricops drift`",
    )
