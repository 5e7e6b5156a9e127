"""A node can take pods. Kubernetes would accept an uncordon without this, and a rollout would go on."""

from __future__ import annotations

import pytest
from testinfra.host import Host

from fabricops.verify.verdicts import confirm


@pytest.mark.applies.with_args(lambda site, node: site.rollout.scheduler == "kubernetes")
def test_kubelet(host: Host) -> None:
    state = host.run("systemctl is-active kubelet").stdout.strip()
    if state != "active" and host.run("systemctl is-enabled kubelet").stdout.strip() != "enabled":
        pytest.skip("systemd is not meant to run a kubelet here")
    confirm("active", state, "see `journalctl -u kubelet`")
