"""The on-node checker as Slurm runs it, on a host with eight NICs and GPUs.

Its commands are the lab's: each is a shell that prints a kept answer with `cat`. So they cost what starting a small
program costs, and nothing of the time that a real card or GPU takes to answer.
"""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, at_most, side_by_side
from benchmarks.sites import write_site
from fabricops.intent.site import load_site
from fabricops.lab import lifecycle
from fabricops.node_check.build import Expectations, program

# Nodes have the distribution's Python, which starts sooner than one in a virtual environment.
PYTHON = shutil.which("python3", path="/usr/bin") or sys.executable
_START = "`python3 -c pass`"


def _site(folder: Path, nodes: int, kind: str, *, switches: bool) -> Path:
    site = write_site(folder, nodes, kind, switches=switches)
    (site / "intent" / "rollout.yml").write_text("version: 1\nrollout: {node_check: {}}\n")
    return site


def _checker(path: Path, expectations: str | None, *flags: str | Path) -> list[str | Path]:
    """As `nagios`, it exits with 0 only when it has judged the host healthy."""
    path.write_bytes(f"#!{PYTHON} -IS\n{expectations}\n".encode() + program())
    path.chmod(0o755)
    return [path, "nagios", "--state-dir", f"{path}-state", *flags]


def rows(scratch: Path) -> Iterator[Row]:
    for kind, name in (("infiniband", "InfiniBand"), ("roce", "RoCE")):
        site = _site(scratch / kind, 1, kind, switches=kind == "infiniband")
        large = Expectations(load_site(_site(scratch / f"{kind}-large", 4096, kind, switches=True))).site_wide()
        lab = lifecycle.up(site, "light", scratch / f"{kind}-lab", owned=True)
        try:
            [host] = lab.site.nodes
            own, machine = Expectations(lab.site).of(host), lab.machine(host)
            files, tools = ("--root", machine.root), ("--tools", machine.tools)
            alone, whole, shared, python = side_by_side(
                _checker(scratch / f"{kind}-files", own, *files),
                _checker(scratch / f"{kind}-commands", own, *files, *tools),
                _checker(scratch / f"{kind}-shared", large, *files, *tools),
                [PYTHON, "-c", "pass"],
                runs=30,
            )
        finally:
            lifecycle.down(lab.folder)
        work = f"The on-node checker, 8 {name} NICs"
        yield at_most(f"{work}, from files alone", alone.wall_s, python.wall_s, _START, 8)
        yield at_most(f"{work}, with its commands", whole.wall_s, python.wall_s, _START, 6)
        yield at_most("The same, made for a site of 4,096 nodes", shared.wall_s, whole.wall_s, "a node's own", 1.1)
        yield Row("The same, memory", f"{shared.peak_mb:.0f} MB", "under 40 MB", shared.peak_mb < 40)
