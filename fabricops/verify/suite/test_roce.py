"""systemd will run the service that sets a host's RoCE ports at its next boot."""

from __future__ import annotations

import pytest
from testinfra.host import Host

from fabricops.hosts.roce.settings import is_managed
from fabricops.verify.verdicts import confirm


@pytest.mark.area("roce")
@pytest.mark.check("roce.persistence")
@pytest.mark.applies.with_args(lambda site, node: any(is_managed(site, nic) for nic in node.type.nics.values()))
def test_service(host: Host) -> None:
    state = host.run("systemctl is-enabled fabricops-roce.service").stdout.strip()
    confirm("enabled", state or "no unit", "run `fabricops plan --only roce`, then `apply`")
