"""Faults of the real subnet managers that `apply` has set up."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from fabricops.lab.drills.blame import Row, Subjects
from fabricops.lab.handle import FULL, Lab
from fabricops.lab.injection import NIC, Target, fault, nics
from fabricops.lab.machine.state import FULL_MEMBER
from fabricops.lab.managers import (
    Service,
    end_of,
    hang_up,
    managers_of,
    port_at,
    running,
    service_of,
    settle,
    text_of,
    wait_for_master,
)
from fabricops.lab.netlist import manager_hosts, switch_guids
from fabricops.lab.programs import wait_for
from fabricops.lab.wiring import device_of
from fabricops.model.errors import InputError
from fabricops.model.finding import Status
from fabricops.model.scope import DRIFT
from fabricops.model.sections.subnet import DEFAULT_PKEY, Manager

_ON_REAL_SUBNETS: dict[str, Any] = {"levels": [FULL], "kinds": ["infiniband"]}
_ROGUE = "/run/rogue-opensm"
_OPEN = [0xFFFF]
_WRONG_ROOTS = "/etc/opensm/wrong-roots.conf"


def _fabrics(managers: int = 1, *, partitioned: bool = False, rooted: bool = False) -> Target:
    def choices(lab: Lab, kinds: Sequence[str]) -> list[str]:
        return [
            name
            for name, fabric in lab.site.fabrics.items()
            if fabric.subnet_manager
            and len(fabric.subnet_manager.managers) >= managers
            and (not partitioned or _partition_members(lab, name))
            and (not rooted or fabric.subnet_manager.routing[:2] == ("ftree", "updn"))
        ]

    return Target("FABRIC", choices)


def _ordinary_nics(lab: Lab, kinds: Sequence[str]) -> list[str]:
    hosts = set(lab.booted) - set(manager_hosts(lab.site))
    return [end for end in nics(lab, kinds) if device_of(end) in hosts]


def _partition_members(lab: Lab, fabric: str) -> list[str]:
    partitions = (lab.site.fabrics[fabric].partitions or {}).values() if managers_of(lab, fabric) else ()
    return list(dict.fromkeys(str(end) for each in partitions if each.pkey != DEFAULT_PKEY for end in each.full))[::-1]


_MEMBER = Target("NODE:NIC", lambda lab, _: [end for name in lab.site.fabrics for end in _partition_members(lab, name)])


def _master(lab: Lab, fabric: str) -> Service:
    return service_of(lab, managers_of(lab, fabric)[0])


def _stop(lab: Lab, fault_name: str, fabric: str, managers: Sequence[Manager]) -> None:
    units = [service_of(lab, manager)[:2] for manager in managers]
    lab.save(f"{fault_name}-{fabric}", units)
    for host, unit in reversed(units):
        lab.must(host, ["systemctl", "stop", unit])


def _start(lab: Lab, fault_name: str, fabric: str) -> None:
    for host, unit in lab.load(f"{fault_name}-{fabric}"):
        lab.must(host, ["systemctl", "start", unit])
        wait_for_master(lab, end_of(managers_of(lab, fabric)[0]))
    settle(lab, fabric)


def _restart_master(lab: Lab, fabric: str) -> None:
    first = managers_of(lab, fabric)[0]
    if service := running(lab, first):
        lab.must(service.host, ["systemctl", "restart", service.unit])
        wait_for_master(lab, end_of(first))
        settle(lab, fabric)


@fault("sm-master-killed", _fabrics(), **_ON_REAL_SUBNETS)
def sm_master_killed(lab: Lab, target: str) -> None:
    """The master subnet manager is stopped, and the standby takes over."""
    managers = managers_of(lab, target)
    _stop(lab, "sm-master-killed", target, managers[:1])
    for standby in managers[1:2]:
        if running(lab, standby):
            wait_for_master(lab, end_of(standby))


@sm_master_killed.healer
def _start_master(lab: Lab, target: str) -> None:
    _start(lab, "sm-master-killed", target)


@fault("sm-absent", _fabrics(), **_ON_REAL_SUBNETS)
def sm_absent(lab: Lab, target: str) -> None:
    """Every subnet manager of a fabric is stopped. Ports stay active."""
    _stop(lab, "sm-absent", target, managers_of(lab, target))


@sm_absent.healer
def _start_all(lab: Lab, target: str) -> None:
    _start(lab, "sm-absent", target)


@fault("sm-wrong-port", _fabrics(), **_ON_REAL_SUBNETS)
def sm_wrong_port(lab: Lab, target: str) -> None:
    """The master's opensm.conf loses its `guid`, so that its next start takes whichever port comes first."""
    master = _master(lab, target)
    lab.write_file(master.host, master.config, re.sub(r"(?m)^guid\s.*\n", "", text_of(lab, master.host, master.config)))


@fault("sm-standby-differs", _fabrics(2, partitioned=True), **_ON_REAL_SUBNETS)
def sm_standby_differs(lab: Lab, target: str) -> None:
    """The standby's partitions.conf has a full member as a limited one, which shows only at a failover."""
    _demote(lab, service_of(lab, managers_of(lab, target)[1]), _partition_members(lab, target)[0])


@fault("routing-fallback", _fabrics(rooted=True), **_ON_REAL_SUBNETS)
def routing_fallback(lab: Lab, target: str) -> None:
    """The master's root GUID file names a leaf, so that ftree rejects the tree and the next engine routes it."""
    master = _master(lab, target)
    leaf = device_of(lab.links()[end_of(managers_of(lab, target)[0])].peer)
    lab.write_file(master.host, _WRONG_ROOTS, f"{switch_guids(lab.site)[leaf]:#018x}\n")
    options = text_of(lab, master.host, master.config)
    lab.write_file(master.host, master.config, f"{options}root_guid_file {_WRONG_ROOTS}\n")
    _restart_master(lab, target)


routing_fallback.healer(_restart_master)


@fault("sm-rogue-master", Target("NODE:NIC", _ordinary_nics), **_ON_REAL_SUBNETS)
def sm_rogue_master(lab: Lab, target: str) -> None:
    """A node runs OpenSM with its defaults and the highest priority, and takes the fabric over."""
    host, guid = device_of(target), port_at(lab, target)["guid"]
    lab.must(host, f"mkdir -p {_ROGUE} && dpkg-deb --extract /srv/packages/opensm_*.deb {_ROGUE}")
    lab.must(host, ["ln", "-sf", "/usr/lib/fabricops-lab/on-fabric", f"{_ROGUE}/opensm"])
    unit = ["systemd-run", "--collect", f"--unit=rogue-opensm-{guid:x}", f"--working-directory={_ROGUE}"]
    unit += [f"--setenv=OSM_CACHE_DIR={_ROGUE}", f"--setenv=FABRICOPS_LAB_PROGRAM={_ROGUE}/usr/sbin/opensm"]
    lab.must(host, [*unit, f"{_ROGUE}/opensm", "--guid", f"{guid:#018x}", "--priority", "15"])
    wait_for_master(lab, target)


@sm_rogue_master.healer
def _stop_rogue(lab: Lab, target: str) -> None:
    port = port_at(lab, target)
    lab.run(device_of(target), ["systemctl", "stop", f"rogue-opensm-{port['guid']:x}"])
    for first in managers_of(lab, port["fabric"])[:1]:
        if running(lab, first):
            wait_for_master(lab, end_of(first))
    settle(lab, port["fabric"])


def _demote(lab: Lab, service: Service, end: str) -> None:
    before = text_of(lab, service.host, service.partitions)
    edited = re.sub(rf"(0x0*{port_at(lab, end)['guid']:x})\b(?:\s*=\s*\w+)?", r"\1=limited", before)
    if edited == before:
        raise InputError(f"{service.partitions} on {service.host} does not list {end}: `fabricops apply` writes it")
    lab.write_file(service.host, service.partitions, edited)


def _is_full_member(lab: Lab, end: str) -> bool:
    return any(pkey & FULL_MEMBER and pkey not in _OPEN for pkey in port_at(lab, end)["link"]["pkeys"])


@fault("partition-edited", _MEMBER, **_ON_REAL_SUBNETS)
def partition_edited(lab: Lab, target: str) -> None:
    """Someone edits partitions.conf on the master and reloads it: a full member is now a limited one."""
    master = _master(lab, port_at(lab, target)["fabric"])
    _demote(lab, master, target)
    hang_up(lab, master)
    wait_for(f"{target} to lose its membership", lambda: not _is_full_member(lab, target))


@partition_edited.healer
def _reload(lab: Lab, target: str) -> None:
    if master := running(lab, managers_of(lab, port_at(lab, target)["fabric"])[0]):
        hang_up(lab, master)
        if lab.links()[target].up:
            wait_for(f"{target} to regain its membership", lambda: _is_full_member(lab, target))


@fault("partition-file-fail-open", _fabrics(partitioned=True), **_ON_REAL_SUBNETS)
def partition_file_fail_open(lab: Lab, target: str) -> None:
    """The master's partitions.conf loses a colon and is reloaded, and every port can reach every other."""
    master, links = _master(lab, target), lab.links()
    lab.write_file(master.host, master.partitions, text_of(lab, master.host, master.partitions) + "late=0x0070 ALL;\n")
    hang_up(lab, master)
    members = [end for end in _partition_members(lab, target) if links[end].up]
    wait_for("the partitions to vanish", lambda: not any(_is_full_member(lab, end) for end in members))


@partition_file_fail_open.healer
def _close(lab: Lab, target: str) -> None:
    _reload(lab, _partition_members(lab, target)[0])


@fault("sm-no-virtualization", NIC, kinds=["infiniband"])
def sm_no_virtualization(lab: Lab, target: str) -> None:
    """A node's NIC is a virtual function, which upstream OpenSM leaves down on a good cable."""
    host, _, nic = target.rpartition(":")
    with lab.edit(host) as state:
        port = state["ports"][nic]
        card = state["cards"][port["card"]]
        card["model"] = f"MT{card['pci_id'] + 1}"
        port["forced"].update(state="DOWN", physical_state="LinkUp")


def _manager(rank: int) -> Subjects:
    return lambda lab, fabric: [managers_of(lab, fabric)[rank].host, end_of(managers_of(lab, fabric)[rank])]


ROWS = (
    Row("sm-absent", "sm.master"),
    Row("sm-master-killed", "sm.master", _manager(0), purpose=DRIFT),
    Row("sm-wrong-port", "sm.options", _manager(0), purpose=DRIFT),
    Row("sm-rogue-master", "sm.stray"),
    Row("sm-standby-differs", "sm.partitions", _manager(1), purpose=DRIFT),
    Row("routing-fallback", "sm.routing", status=Status.WARN),
    Row("partition-file-fail-open", "sm.partition-file", _manager(0), purpose=DRIFT),
    Row("pkey-missing-or-limited", "partition.keys", fault="partition-edited"),
    Row("sm-no-virtualization", "sm.virtualization"),
)
