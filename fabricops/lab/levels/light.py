"""Hosts as folders, built as intent wants them, with ports that follow the cables. It needs nothing but Python."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from fabricops.lab.handle import Lab
from fabricops.lab.machine.state import FULL_MEMBER
from fabricops.lab.wiring import DOWN_LINK, Link
from fabricops.model.evidence import Output
from fabricops.model.sections.cabling import End
from fabricops.model.sections.subnet import DEFAULT_PKEY, DEFAULT_SUBNET_PREFIX
from fabricops.model.site import Fabric, Site
from fabricops.system import process


def missing(say: Callable[[str], None]) -> str | None:
    return None


def booted(site: Site, hosts: Sequence[str], wanted: Collection[str] | None) -> list[str]:
    return []


def start(lab: Lab, say: Callable[[str], None]) -> dict[str, dict[str, Any]]:
    for fabric in lab.site.fabrics.values():
        if fabric.kind == "infiniband":
            _manage_subnet(lab, fabric)
    return {}


def sync(lab: Lab) -> None:
    links = lab.links()
    for host in lab.hosts:
        with lab.machine(host).edit() as state:
            for name, port in state["ports"].items():
                port["link"].update(cable_state(links, f"{host}:{name}"))


def cable_state(links: Mapping[str, Link], end: str) -> dict[str, Any]:
    """The part of a port's `link` that follows from its cable."""
    link = links.get(end)
    if link is None or not link.up:
        return dict(DOWN_LINK)
    speed = {"rate_gbps": link.rate_gbps, "width": link.width}
    return {"state": "ACTIVE", "physical_state": "LinkUp", "peer": link.peer, **speed}


def run(lab: Lab, host: str, argv: Sequence[str], timeout_s: float, stdin: str) -> Output:
    machine = lab.machine(host)
    path = f"{machine.tools}{os.pathsep}{os.defpath}"
    return process.run(argv, timeout_s=timeout_s, stdin=stdin, env={"PATH": path}, cwd=machine.root)


def reboot(lab: Lab, host: str) -> None:
    lab.machine(host).boot()


def stop(lab: Lab) -> None:
    """Folders need no stopping."""


def _manage_subnet(lab: Lab, fabric: Fabric) -> None:
    """Give each port what a subnet manager that follows intent would: a LID and its P_Keys."""
    lids = {end: lid for lid, end in enumerate(lab.site.nics_on(fabric.name), start=1)}
    managers = [End(each.host, each.nic) for each in fabric.subnet_manager.managers] if fabric.subnet_manager else []
    master_lid = lids.get(managers[0], 0) if managers else len(lids) + 1
    tables = _pkey_tables(fabric, lids, managers[:1])
    section = fabric.subnet_manager
    prefix = section.subnet_prefix if section else DEFAULT_SUBNET_PREFIX + list(lab.site.fabrics).index(fabric.name)
    for host, ends in itertools.groupby(lids, lambda end: end.device):
        with lab.machine(host).edit() as state:
            for end in ends:
                link = state["ports"][end.port]["link"]
                link.update(lid=lids[end], sm_lid=master_lid, prefix=prefix, pkeys=list(tables[end].values()))


def _pkey_tables(fabric: Fabric, ends: Collection[End], master: Sequence[End]) -> dict[End, dict[int, int]]:
    default = DEFAULT_PKEY if fabric.partitions else DEFAULT_PKEY | FULL_MEMBER
    tables = {end: {DEFAULT_PKEY: default} for end in ends}
    for partition in (fabric.partitions or {}).values():
        everyone = dict.fromkeys(ends, partition.everyone == "full") if partition.everyone else {}
        members = everyone | dict.fromkeys(partition.limited, False) | dict.fromkeys(partition.full, True)
        for end in members.keys() & tables.keys():
            tables[end][partition.pkey] = partition.pkey | (FULL_MEMBER if members[end] else 0)
    for end in master:
        tables[end][DEFAULT_PKEY] |= FULL_MEMBER
    return tables
