"""`apply` of QoS to emulated switches beside their `drift`, and `verify` of SSH hosts beside their pre-flight."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import FABRICOPS, Cost, Row, at_most, cost
from benchmarks.sites import write_site
from fabricops.lab import lifecycle
from fabricops.lab.handle import LIGHT, Lab
from fabricops.lab.switches import rack

NODES = 64  # on 16 leaves and 8 spines
_TIMEOUT = ("--timeout", "900")  # the devices share this machine's cores


def _cost(lab: Lab, *words: str, statuses: tuple[int, ...] = (0,)) -> Cost:
    return cost([FABRICOPS, *words, "--site", lab.folder, *_TIMEOUT], statuses)


def _growth(work: str, small: Cost, large: Cost) -> Row:
    time, memory = large.cpu_s / small.cpu_s, large.peak_mb / small.peak_mb
    measured = f"{time:.1f} times the time, {memory:.1f} times the memory"
    return Row(work, measured, "at most 12 times", max(time, memory) <= 12)


def _switches(lab: Lab) -> Iterator[Row]:
    factory = {name: lab.load(rack.document(name)) for name in rack.emulated(lab)}
    few, every = ("--switches", "leaf00001,spine00001"), ("--switches", ",".join(factory))
    apply = ("apply", "--only", "switch-qos", "--allow", "brief", "--yes")
    _cost(lab, "drift", *few, statuses=(1,))  # caches the inventory
    small = _cost(lab, *apply, *few)
    for name, state in factory.items():
        lab.save(rack.document(name), state)
    ours, drift = _cost(lab, *apply, *every), _cost(lab, "drift", *every)
    yield at_most(f"`apply` of QoS to {len(factory)} switches, controller CPU", ours.cpu_s, drift.cpu_s, "`drift`", 4)
    yield _growth(f"The same, 2 to {len(factory)} switches", small, ours)


def _hosts(lab: Lab) -> Iterator[Row]:
    few = ("--nodes", f"gpu[00001-{NODES // 10:05}]")
    _cost(lab, "preflight", *few)  # caches the inventory
    # A host of the light lab has neither a package manager nor systemd, so the two tests that ask them fail.
    small, ours = (_cost(lab, "verify", *nodes, statuses=(1,)) for nodes in (few, ()))
    work = f"`verify` of {NODES} SSH hosts, controller CPU"
    yield at_most(work, ours.cpu_s, _cost(lab, "preflight").cpu_s, "their `preflight`", 20)
    yield _growth(f"The same, {NODES // 10} to {NODES} hosts", small, ours)


def rows(scratch: Path) -> Iterator[Row]:
    for measure, ssh in ((_switches, False), (_hosts, True)):
        site = write_site(scratch / measure.__name__, NODES, "roce", switches=not ssh)
        lab = lifecycle.up(site, LIGHT, scratch / f"lab{measure.__name__}", ssh=ssh, owned=True)
        try:
            yield from measure(lab)
        finally:
            lifecycle.down(lab.folder)
