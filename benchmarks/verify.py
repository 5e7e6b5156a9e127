"""`verify` of hosts behind real sshd, beside their pre-flight."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import FABRICOPS, Row, at_most, cost, tenfold
from benchmarks.sites import write_site
from fabricops.lab import lifecycle
from fabricops.lab.handle import LIGHT

HOSTS = 64


def rows(scratch: Path) -> Iterator[Row]:
    site = write_site(scratch / "site", HOSTS, "roce", switches=False)
    lab = lifecycle.up(site, LIGHT, scratch / "lab", ssh=True, owned=True)
    every = ["--site", lab.folder, "--timeout", "900"]  # the hosts share this machine's cores
    few = [*every, "--nodes", f"gpu[00001-{HOSTS // 10:05}]"]
    try:
        cost([FABRICOPS, "preflight", *few])  # caches the inventory
        # A host of the light lab has neither a package manager nor systemd, so the two tests that ask them fail.
        small, ours = (cost([FABRICOPS, "verify", *nodes], statuses=(1,)) for nodes in (few, every))
        preflight = cost([FABRICOPS, "preflight", *every])
    finally:
        lifecycle.down(lab.folder)
    yield at_most(f"`verify` of {HOSTS} SSH hosts, controller CPU", ours.cpu_s, preflight.cpu_s, "`preflight`", 20)
    yield tenfold(f"The same, {HOSTS // 10} to {HOSTS} hosts", ours, small)
