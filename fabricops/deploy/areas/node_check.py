"""Installing the on-node checker, and the controller's timer."""

from __future__ import annotations

import tempfile
from pathlib import Path

from fabricops.deploy.area import Area, Batch
from fabricops.node_check.build import Expectations, program
from fabricops.node_check.checks import AREA


class NodeCheckArea(Area):
    name = AREA
    order = 40
    settle_s = 2

    def apply(self, batch: Batch) -> None:
        expectations = Expectations(batch.site)
        with tempfile.TemporaryDirectory(prefix="fabricops-") as folder:
            path = Path(folder, "program.zip")
            path.write_bytes(program())
            common = {"node_check_program": str(path), "node_check_prune": batch.prune}
            batch.run_role("node_check", {host: expectations.role_variables(host) | common for host in batch.devices})
