"""Start-up, and `validate` of a large site."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import FABRICOPS, Row, at_most, side_by_side, tenfold
from benchmarks.sites import write_site


def rows(scratch: Path) -> Iterator[Row]:
    ours, python = side_by_side([FABRICOPS, "--version"], [sys.executable, "-c", "pass"], runs=30)
    yield at_most("`--version`", ours.wall_s, python.wall_s, "`python3 -c pass`", 10)
    site, tenth = write_site(scratch / "large", 4096), write_site(scratch / "tenth", 410)
    listing = [Path(sys.executable).with_name("ansible-inventory"), "-i", site / "hosts.ini", "--list"]
    ours, small, ansible = side_by_side(*([FABRICOPS, "validate", "--site", each] for each in (site, tenth)), listing)
    work = "`validate`, 4,096 nodes and 98,304 cables, inventory cached"
    yield at_most(work, ours.wall_s, ansible.wall_s, "`ansible-inventory --list`", 1)
    yield tenfold("`validate`, 410 to 4,096 nodes", ours, small)
