"""The on-node checker as Slurm runs it, on a host with eight NICs and GPUs.

It runs no command here: neither a vendor's, nor `ip`, `ethtool` and `devlink`, which the lab emulates in Python.
"""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, at_most, side_by_side
from benchmarks.sites import write_site
from fabricops.lab import lifecycle
from fabricops.node_check.build import Expectations, program

# Nodes have the distribution's Python, which starts sooner than one in a virtual environment.
PYTHON = shutil.which("python3", path="/usr/bin") or sys.executable


def rows(scratch: Path) -> Iterator[Row]:
    for kind, name in (("infiniband", "InfiniBand"), ("roce", "RoCE")):
        site = write_site(scratch / kind, 1, kind, switches=kind == "infiniband")
        (site / "intent" / "rollout.yml").write_text("version: 1\nrollout: {node_check: {}}\n")
        lab = lifecycle.up(site, "light", scratch / f"{kind}-lab", owned=True)
        try:
            [host] = lab.site.nodes
            checker = scratch / f"{kind}-check"
            checker.write_bytes(f"#!{PYTHON} -IS\n{Expectations(lab.site).of(host)}\n".encode() + program())
            checker.chmod(0o755)
            # As `nagios`, it exits with 0 only when it has judged the host healthy.
            command = [checker, "nagios", "--root", lab.machine(host).root, "--state-dir", scratch / f"{kind}-state"]
            ours, python = side_by_side(command, [PYTHON, "-c", "pass"], runs=30)
        finally:
            lifecycle.down(lab.folder)
        work = f"The on-node checker, 8 {name} NICs, from files alone"
        yield at_most(work, ours.wall_s, python.wall_s, "`python3 -c pass`", 8)
        yield Row(f"{work}: memory", f"{ours.peak_mb:.0f} MB", "under 40 MB", ours.peak_mb < 40)
