"""`apply` of QoS to emulated switches in factory state, of all five platforms, beside their `drift`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from benchmarks.measure import FABRICOPS, Row, at_most, cost, tenfold
from benchmarks.sites import write_site
from fabricops.lab import lifecycle
from fabricops.lab.handle import LIGHT, Lab
from fabricops.lab.switches import rack
from fabricops.model.hostlist import expand

NODES = 64  # on 16 leaves and 8 spines
_IN_PERCENT = {"ecn": {"min_percent": 55, "max_percent": 90}}
_PLATFORMS: list[dict[str, Any]] = [
    {"platform": "cumulus", "port_name": "swp{n}"},
    {"platform": "eos", "port_name": "Ethernet{n}/1"},
    {"platform": "sonic", "port_name": "Ethernet{n}", "port_start": 0, "port_step": 8},
    {"platform": "nxos", "port_name": "Ethernet1/{n}"},
    {"platform": "junos", "port_name": "et-0/0/{n}", "port_start": 0, "qos": _IN_PERCENT},
]


def _site(folder: Path) -> Path:
    path = write_site(folder, NODES, "roce") / "intent/site.yml"
    intent = yaml.safe_load(path.read_text())
    fabric = intent["fabrics"]["compute"]
    switches = [(name, each) for names, each in fabric["switches"].items() for name in expand(names)]
    fabric["switches"] = {name: each | _PLATFORMS[at % len(_PLATFORMS)] for at, (name, each) in enumerate(switches)}
    path.write_text(yaml.safe_dump(intent, sort_keys=False))
    return folder


def rows(scratch: Path) -> Iterator[Row]:
    lab = lifecycle.up(_site(scratch / "site"), LIGHT, scratch / "lab", owned=True)
    try:
        yield from _rows(lab)
    finally:
        lifecycle.down(lab.folder)


def _rows(lab: Lab) -> Iterator[Row]:
    factory = {name: lab.load(rack.document(name)) for name in rack.emulated(lab)}
    site = ["--site", lab.folder, "--timeout", "900"]  # the switches share this machine's cores
    few, every = (["--switches", names, *site] for names in ("leaf00001,spine00001", ",".join(factory)))
    apply = [FABRICOPS, "apply", "--only", "switch-qos", "--allow", "brief", "--yes"]
    cost([FABRICOPS, "drift", *few], statuses=(1,))  # caches the inventory
    small = cost([*apply, *few])
    for name, state in factory.items():
        lab.save(rack.document(name), state)
    ours, drift = cost([*apply, *every]), cost([FABRICOPS, "drift", *every])
    yield at_most(f"`apply` of QoS to {len(factory)} switches, controller CPU", ours.cpu_s, drift.cpu_s, "`drift`", 4)
    yield tenfold(f"The same, 2 to {len(factory)} switches", ours, small)
