"""NetBox's fabrics in a survey. Their cables stay NetBox's, so intent gets a copy of them and no rules."""

from __future__ import annotations

import ipaddress
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from fabricops.adopt.port_names import completed
from fabricops.adopt.routing import Held, address_rules
from fabricops.adopt.subnets import add_switch
from fabricops.adopt.survey import GivenPlan, SeenFabric, Survey
from fabricops.hosts.ip.parse import parse_prefix
from fabricops.intent.netbox_sheet import copy_name, copy_text
from fabricops.model.errors import InputError
from fabricops.model.hostlist import compress, natural_key
from fabricops.model.sections.cabling import Cable
from fabricops.model.sections.nodes import Nic
from fabricops.model.sections.switch import Switch
from fabricops.netbox.plans import Plan, plans_in, port_guids
from fabricops.netbox.records import CONNECTED, Port, Records, listed, omissions

_RDMA_DEVICE = re.compile(r"(?:mlx\d|hfi1|ionic)_\w+|bnxt_re\d+|roce\w+|HCA-\d+")
_INTERFACE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}")


def netbox_plans(survey: Survey, records: Records) -> list[GivenPlan]:
    """A device without a connected cable is absent."""
    plans, others = plans_in(records)
    if not plans:
        why = "".join(f"; {each}" for each in omissions(records.left_out))
        raise InputError(
            "NetBox shows no fabric: no cable is on a switch whose ports are called as InfiniBand's (7, IB1/7) or as a"
            f" known platform's (swp7, Ethernet7/1, et-0/0/7){why}"
        )
    if others:
        survey.remarks.append(f"{compress(others)} is left out: it serves management, or has ports of no known kind")
    survey.absent = {end.device for plan in plans for link in plan.links for end in link.cable[:2]}
    survey.absent -= {end.device for plan in plans for cable in plan.connected for end in cable[:2]}
    if survey.absent:
        survey.remarks.append(f"{compress(survey.absent)} has no connected cable in NetBox, and is declared absent")
    survey.identities |= {name: guid for plan in plans for name, guid in port_guids(records, plan).items()}
    return [
        GivenPlan(plan.kind, _declared_cables(plan, survey.absent), partial(_add_plan, survey, records, plan))
        for plan in plans
    ]


def _declared_cables(plan: Plan, idle: set[str]) -> list[Cable]:
    """A node that runs does not get a NIC whose cable is still to come, since that NIC would fail its checks."""

    def is_reserved(cable: Cable) -> bool:
        return cable.a.device in idle or (cable.a not in plan.nics and cable.b.device in idle)

    return [link.cable for link in plan.links if link.status == CONNECTED or is_reserved(link.cable)]


def _add_plan(survey: Survey, records: Records, plan: Plan, fabric: SeenFabric) -> None:
    fabric.sheet = _declared_cables(plan, survey.absent)
    fabric.rule = {"netbox": records.url} if records.url else {"file": copy_name(fabric.name)}
    survey.files[copy_name(fabric.name)] = copy_text(records, plan)
    for end in (cable.a for cable in fabric.sheet if cable.a in plan.nics):
        survey.nics.setdefault(end, _nic(end.port, fabric.name, plan.nics[end].port))
    for name, ports in plan.ports.items():
        if ports and plan.kind == "infiniband":
            add_switch(fabric, name, max(map(int, ports)))
        elif ports:
            names = tuple(sorted(ports, key=natural_key)) if records.ports else completed(ports)
            fabric.switches[name] = Switch(name, fabric.name, "leaf", names, records.devices[name].platform)
            fabric.chips.add(name)
    fabric.addresses = list(_addresses(records, plan, fabric.sheet))
    survey.remarks += omissions(plan.left_out)
    chosen = (nic.interface for nic in survey.nics.values() if nic.fabric == fabric.name)
    if odd := {name for name in chosen if name and not name.startswith(("en", "eth", "ib"))}:
        survey.remarks.append(f"NICs are looked for by the interface {listed(odd)}: if hosts have none, add `pci`")
    if idle := [link.cable.a for link in plan.links if link.status != CONNECTED]:
        survey.remarks.append(f"no cable is expected at {listed(idle)} until NetBox has it as connected")


def _nic(name: str, fabric: str, written: str) -> Nic:
    """NetBox's name for a NIC is that of its interface, unless it is one that only an RDMA device has."""
    nic = Nic(name, fabric)
    if _RDMA_DEVICE.fullmatch(name) or not _INTERFACE.fullmatch(name):
        return replace(nic, description=(name if _RDMA_DEVICE.fullmatch(name) else written,))
    return replace(nic, interface=name)


def _addresses(records: Records, plan: Plan, cables: list[Cable]) -> Iterator[dict[str, Any]]:
    """A NIC's gateway is the address that its leaf has in the same network."""
    of_leaves = {}
    for end, port in records.ports.items():
        for address in map(ipaddress.ip_interface, port.addresses if end.device in plan.ports else ()):
            of_leaves[end.device, address.network] = str(address.ip)
    by_nic = defaultdict(list)
    for cable in sorted(cables, key=lambda cable: natural_key(cable.a.device)):
        if cable.a in plan.nics and (held := records.ports.get(plan.nics[cable.a], Port()).addresses):
            own = min(map(ipaddress.ip_interface, held), key=lambda address: address.version)
            gateway = of_leaves.get((cable.b.device, own.network)) if own.network.num_addresses > 2 else None
            by_nic[cable.a.port].append(Held(cable.a.device, parse_prefix(str(own)), gateway))
    for nic in sorted(by_nic, key=natural_key):
        yield from address_rules(nic, by_nic[nic])
