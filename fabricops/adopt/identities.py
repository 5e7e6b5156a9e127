"""intent/identities.yml: reading GUIDs anew, and keeping those that could not be read."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from fabricops.adopt.inputs import Inputs
from fabricops.hosts.nics.locate import locate, selector
from fabricops.hosts.nics.ports import port_guid
from fabricops.infiniband.subnet.discovery import Discovery, parse_ibnetdiscover
from fabricops.infiniband.subnet.naming import aliases, host_and_nic, name_subnet, switch_name
from fabricops.infiniband.subnet.sources.view import subnet_view_in
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.hostlist import natural_key
from fabricops.model.scope import Scope
from fabricops.model.sections.cabling import End
from fabricops.model.site import Fabric, Site
from fabricops.model.snapshot import Snapshot

FILE = "intent/identities.yml"


class Reading(NamedTuple):
    """GUIDs by name, and for each name that should have been read and was not, the reason."""

    guids: dict[str, int]
    unread: dict[str, str]


def identities_text(identities: Mapping[str, int]) -> str:
    lines = [f'  {json.dumps(name)}: "{identities[name]:#018x}"\n' for name in sorted(identities, key=natural_key)]
    head = "# Written by `fabricops import`: port GUIDs of NICs, node GUIDs of switches.\nversion: 1\n\n"
    return head + ("identities:\n" + "".join(lines) if lines else "identities: {}\n")


def _fabrics(site: Site, scope: Scope) -> list[Fabric]:
    return [site.fabrics[name] for name in scope.fabrics if site.fabrics[name].kind == "infiniband"]


def _nics(site: Site, scope: Scope) -> list[End]:
    nodes = set(scope.nodes)
    return [end for fabric in _fabrics(site, scope) for end in site.nics_on(fabric.name) if end.device in nodes]


def from_snapshot(site: Site, scope: Scope, snapshot: Snapshot) -> Reading:
    """Each host tells its own GUIDs, so this needs neither a link nor a subnet manager. Switches are discovered."""
    reading = Reading({}, {})
    for end in _nics(site, scope):
        try:
            reading.guids[str(end)] = _own_guid(site, snapshot, end)
        except (Unreadable, Inapplicable) as error:
            reading.unread[str(end)] = str(error)
    for fabric in _fabrics(site, scope):
        wanted = [name for name in scope.switches if name in fabric.switches]
        try:
            discovery = parse_ibnetdiscover(subnet_view_in(site, snapshot, fabric.name).discovery.stdout)
        except Inapplicable:
            continue
        except Unreadable as error:
            reading.unread.update(dict.fromkeys(wanted, str(error)))
            continue
        found = _switches(site, fabric, discovery, scope)
        reading.guids.update(found)
        reason = "no switch has its GUID or calls itself so; a node name map can name it (--from)"
        reading.unread.update(dict.fromkeys(set(wanted) - {name.partition("/")[0] for name in found}, reason))
    return reading


def _own_guid(site: Site, snapshot: Snapshot, end: End) -> int:
    evidence = snapshot.evidence(end.device)
    at = locate(evidence, selector(site.nodes[end.device].type.nics[end.port]))
    if at is None:
        raise Unreadable("the host has no such RDMA device")
    if evidence.maybe_text(f"{at.port_folder}/link_layer") == "Ethernet":
        raise Unreadable("the port is in Ethernet mode")
    return port_guid(evidence, at.port_folder)


def _switches(site: Site, fabric: Fabric, discovery: Discovery, scope: Scope) -> dict[str, int]:
    chips = name_subnet(site, fabric, discovery).chips
    return {name: chip.guid for name, chip in chips.items() if name.partition("/")[0] in scope.switches}


def from_files(site: Site, scope: Scope, inputs: Inputs) -> Reading:
    """What captures and node name maps tell. They need not cover the site."""
    guids: dict[str, int] = {}
    wanted = set(_nics(site, scope))
    for fabric in _fabrics(site, scope):
        for capture, *_ in inputs.captures.values():
            guids |= _switches(site, fabric, capture, scope)
            ports = name_subnet(site, fabric, capture).ports
            guids |= {str(end): port.guid for end, port in ports.items() if end in wanted}
    switches = {name.lower(): name for fabric in _fabrics(site, scope) for name in fabric.switches}
    nics = {(end.device, word): end for end in wanted if (nic := site.nic(end)) for word in aliases(nic)}
    for guid, description in inputs.names.items():
        name = description if "/" in description and ";" not in description else switch_name(description) or ""
        chassis, slash, chip = name.partition("/")
        if switches.get(chassis.lower()) in scope.switches:
            guids[switches[chassis.lower()] + slash + chip] = guid
        elif not inputs.captures and (end := nics.get(host_and_nic(description) or ("", ""))):
            guids[str(end)] = guid
    return Reading(guids, {})


def merged(site: Site, old: Mapping[str, int], reading: Reading, *, prune: bool) -> dict[str, int]:
    """The old identities under the new. One goes if its GUID has moved, or with `prune` if intent has lost its name."""

    def is_declared(name: str) -> bool:
        end = End(*name.partition(":")[::2])
        return end.chassis in site.absent or bool(site.nic(end) if end.port else end.chassis in site.switches)

    owners: dict[int, str] = {}
    for name, guid in list(reading.guids.items()):
        if owners.setdefault(guid, name) != name:
            for twin, other in ((name, owners[guid]), (owners[guid], name)):
                reading.guids.pop(twin, None)
                reading.unread[twin] = f"it has the same GUID as {other}: do both names lead to one host?"
    moved = set(reading.guids.values())
    kept = {name: guid for name, guid in old.items() if guid not in moved and (is_declared(name) or not prune)}
    return kept | reading.guids
