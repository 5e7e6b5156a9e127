"""A fabric's `subnet_manager`, `partitions` and `traffic_classes`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from fabricops.infiniband.opensm import nvidia, settings
from fabricops.infiniband.opensm.opensm_conf import DEFAULTS, UPSTREAM_ENGINES, is_secret, number, objection
from fabricops.infiniband.opensm.partitions_conf import is_mgid
from fabricops.intent.source import KeyPath, Source
from fabricops.model.errors import did_you_mean
from fabricops.model.hostlist import compress
from fabricops.model.sections.cabling import End
from fabricops.model.sections.nodes import Node
from fabricops.model.sections.subnet import (
    DEFAULT_PKEY,
    DEFAULT_SUBNET_PREFIX,
    Manager,
    Partition,
    SubnetManager,
    TrafficClass,
)
from fabricops.model.site import Fabric, Site

_ENGINES = {"upstream": UPSTREAM_ENGINES, "nvidia": (*UPSTREAM_ENGINES, *nvidia.ENGINES)}
# Options that follow from other keys, or that the service depends on.
_RESERVED = {
    "guid": "it follows from `hosts` and intent/identities.yml",
    "sm_priority": "set `priority` under `hosts`",
    "routing_engine": "set `routing`",
    "root_guid_file": "set `roots`",
    "subnet_prefix": "set `subnet_prefix` beside `options`",
    "partition_config_file": "remove it: the file that opensm.conf already names is kept",
    "daemon": "remove it: systemd supervises OpenSM",
    "force_log_flush": "remove it: it is always on, since only the log names the routing engine in use",
}
# The partition table of a switch port is commonly this long.
_SWITCH_PKEYS = 32
_NDR_GBPS = 400


def build_subnet(source: Source, fabric: str, nodes: Mapping[str, Node]) -> dict[str, Any]:
    """The Fabric fields of these sections. `nodes` includes the absent ones."""
    data = source.data["fabrics"][fabric]
    fields: dict[str, Any] = {}
    if "subnet_manager" in data:
        fields["subnet_manager"] = _subnet_manager(
            source, ("fabrics", fabric, "subnet_manager"), data["subnet_manager"]
        )
    if "partitions" in data:
        fields["partitions"] = {name: _partition(source, fabric, name, nodes) for name in data["partitions"]}
    if "traffic_classes" in data:
        fields["traffic_classes"] = {name: TrafficClass(name, **each) for name, each in data["traffic_classes"].items()}
    return fields


def _subnet_manager(source: Source, path: KeyPath, data: Mapping[str, Any]) -> SubnetManager:
    managers = [Manager(host, **entry) for host, entry in data.get("hosts", {}).items() if host not in source.absent]
    return SubnetManager(
        managers=tuple(sorted(managers, key=lambda manager: -manager.priority)),
        routing=tuple(data.get("routing", ())),
        build=data.get("build", "upstream"),
        options={name: _option_text(value) for name, value in data.get("options", {}).items()},
        managed=data.get("managed", True),
        roots=tuple(
            f"{int(name, 16):#018x}" if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", name) else name
            for name in dict.fromkeys(source.names((*path, "roots"), data.get("roots", [])))
            if name.partition("/")[0] not in source.absent
        ),
        subnet_prefix=int(data["subnet_prefix"], 16) if "subnet_prefix" in data else DEFAULT_SUBNET_PREFIX,
        keys=data.get("keys", {}),
    )


def _option_text(value: object) -> str:
    """OpenSM reads `true` as false: it knows only TRUE."""
    return str(value).upper() if str(value).lower() in ("true", "false") else str(value)


def _members(source: Source, path: KeyPath, value: Any, nodes: Mapping[str, Node]) -> tuple[End, ...]:
    names = [name.partition(":")[::2] for name in source.names(path, value)]
    source.known(path, "node", [node for node, _ in names], nodes)
    ends: list[End] = []
    apart = []
    for node, only in names:
        if node in nodes and node not in source.absent:
            nics = [nic.name for nic in nodes[node].type.nics.values() if nic.fabric == path[1]]
            ends += [End(node, nic) for nic in nics if only in ("", nic)]
            if not nics or only not in ("", *nics):
                apart.append((node, only, nics))
    if apart and not source.partial:
        _, only, nics = apart[0]
        message = f"{compress(node for node, _, _ in apart)} has no NIC{f' {only}' if only else ''} on {path[1]}"
        source.error(path, message, did_you_mean(only, nics) if nics else "list only nodes that are on this fabric")
    return tuple(dict.fromkeys(ends))


def _partition(source: Source, fabric: str, name: str, nodes: Mapping[str, Node]) -> Partition:
    path = ("fabrics", fabric, "partitions", name)
    data = source.data["fabrics"][fabric]["partitions"][name]
    pkey = int(data["pkey"], 16) & DEFAULT_PKEY if "pkey" in data else DEFAULT_PKEY if name == "default" else 0
    if "pkey" not in data and not pkey:
        source.error(path, "lacks the key 'pkey'", 'add one, such as "0x0010"')
    elif not pkey:
        source.error((*path, "pkey"), "is zero in its lower 15 bits, which is no key", "use 0x0001 to 0x7ffe")
    elif name == "default" and pkey != DEFAULT_PKEY:
        source.error((*path, "pkey"), "is not 0x7fff, the default partition's key", "rename the partition")
    return Partition(
        name=name,
        pkey=pkey,
        full=_members(source, (*path, "full"), data.get("full", []), nodes),
        limited=_members(source, (*path, "limited"), data.get("limited", []), nodes),
        everyone=data.get("membership"),
        guids={int(guid, 16): membership for guid, membership in data.get("guids", {}).items()},
        multicast_groups=tuple(data.get("multicast_groups", ())),
        **{key: data[key] for key in ("ipoib", "mtu", "index0", "switches", "flags") if key in data},
    )


def rules(site: Site, source: Source) -> None:
    for fabric in site.fabrics.values():
        if fabric.subnet_manager:
            path = ("fabrics", fabric.name, "subnet_manager")
            _check_managers(site, source, path, fabric.subnet_manager)
            _check_build(site, source, path, fabric, fabric.subnet_manager)
            _check_routing(site, source, path, fabric.subnet_manager)
            _check_options(source, path, fabric, fabric.subnet_manager)
        _check_partitions(site, source, fabric)
        _check_slots(source, fabric)
        _check_classes(source, fabric)


def _check_managers(site: Site, source: Source, path: KeyPath, section: SubnetManager) -> None:
    if section.managed and not section.managers and not source.partial:
        source.error(path, "names no host to run on", "add `hosts`; or `managed: false`, if a switch or UFM runs it")
    priorities: dict[int, str] = {}
    for manager in section.managers:
        own = (*path, "hosts", manager.host)
        if source.known(own, "node", [manager.host], site.nodes):
            nics = [nic.name for nic in site.nodes[manager.host].type.nics.values() if nic.fabric == path[1]]
            source.known((*own, "nic"), f"NIC of {manager.host} on {path[1]} named", [manager.nic], nics)
        if priorities.setdefault(manager.priority, manager.host) != manager.host:
            message = f"equals that of {priorities[manager.priority]}, so the GUIDs would choose the master"
            source.error((*own, "priority"), message, "give the master the higher priority")


def _check_build(site: Site, source: Source, path: KeyPath, fabric: Fabric, section: SubnetManager) -> None:
    if (raised := nvidia.lasting_priority(section)) is not None:
        first = section.managers[0]
        message = f"is not above {raised}, to which NVIDIA's OpenSM raises a master: a standby may then never hand back"
        fix = f"give {first.host} the priority 15, or set the option master_sm_priority below {first.priority}"
        source.warn((*path, "hosts", first.host, "priority"), message, fix)
    nics = (nic for kind in site.node_types.values() for nic in kind.nics.values() if nic.fabric == fabric.name)
    rates = {fabric.rate_gbps, *(cable.rate_gbps for cable in fabric.cables), *(nic.rate_gbps for nic in nics)}
    fastest = max(rate or 0 for rate in rates)
    if section.managed and section.build == "upstream" and fastest >= _NDR_GBPS:
        lack = "no release of it knows XDR" if fastest > _NDR_GBPS else "Debian and Ubuntu ship 3.3.23, from before NDR"
        fix = "give the managers NVIDIA's repository, and set `build: nvidia`"
        source.warn(path, f"uses the distribution's OpenSM for links of {fastest:g} Gb/s: {lack}", fix)


def _check_routing(site: Site, source: Source, path: KeyPath, section: SubnetManager) -> None:
    for index, engine in enumerate(section.routing):
        if engine not in _ENGINES[section.build] and not (index and engine == "no_fallback"):
            fix = "set `build: nvidia`" if engine in _ENGINES["nvidia"] else did_you_mean(engine, UPSTREAM_ENGINES)
            source.error((*path, "routing", index), f"the {section.build} OpenSM has no engine '{engine}'", fix)
    if section.roots and not section.routing and (*path, "routing") not in source.damaged:
        source.error((*path, "roots"), "mean nothing without a routing engine", "add `routing`")
    named = [name for name in section.roots if not re.fullmatch(r"0x[0-9a-f]{16}", name)]
    chassis = [name.partition("/")[0] for name in named]
    if source.known((*path, "roots"), "switch", chassis, site.fabrics[str(path[1])].switches):
        fix = "run `fabricops import --identities`; a director's roots are its chips, such as core1/S01/U1"
        if unnamed := [name for name in named if name not in site.identities]:
            source.warn((*path, "roots"), f"no GUID is known for {compress(unnamed)}", fix)


def _check_options(source: Source, path: KeyPath, fabric: Fabric, section: SubnetManager) -> None:
    for name, value in section.options.items():
        own = (*path, "options", name)
        if is_secret(name):
            source.error(own, "is a secret", "put it in the vault, and name its variable under `keys`")
        elif name in _RESERVED:
            source.error(own, "cannot be set here", _RESERVED[name])
        elif name in settings.QOS_OPTIONS and fabric.traffic_classes is not None:
            source.error(own, "would undo `traffic_classes`", "remove the one or the other")
        elif name not in DEFAULTS and section.build == "upstream":
            fix = did_you_mean(name, DEFAULTS, "`opensm -c FILE` lists the options; NVIDIA's need `build: nvidia`")
            source.error(own, "is no option of upstream OpenSM, which would pass over it", fix)
        elif wanted := objection(name, value):
            source.error(own, "has a value that OpenSM would misread", f"write {wanted}")
        elif name not in DEFAULTS and name not in nvidia.OPTIONS:
            fix = did_you_mean(name, [*DEFAULTS, *nvidia.OPTIONS], "see that `opensm -c FILE` on a manager lists it")
            source.warn(own, "is no option that fabricops knows, and OpenSM passes over one that it lacks", fix)
        elif name == "log_flags" and section.managed and (number(value) or 0) & 3 != 3:
            source.error(own, "would hide the lines by which a change is read back", "keep the bits 0x03")
        elif name == "m_key_protection_level" and (number(value) or 0) > 1:
            fix = "fabricops reads from a manager, with its key; other tools need `m_key=` in their ibdiag.conf"
            source.warn(own, "makes ports refuse to be read without the M_Key", fix)


def _check_partitions(site: Site, source: Source, fabric: Fabric) -> None:
    keys: dict[int, str] = {}
    recorded = {guid: name for name, guid in site.identities.items() if ":" in name} if fabric.partitions else {}
    for partition in (fabric.partitions or {}).values():
        path = ("fabrics", fabric.name, "partitions", partition.name)
        if partition.pkey and keys.setdefault(partition.pkey, partition.name) != partition.name:
            message = f"is also the P_Key of {keys[partition.pkey]}, and OpenSM would merge the two"
            source.error((*path, "pkey"), message, "give each partition a key of its own; only 15 bits count")
        if twice := {end.device for end in set(partition.full) & set(partition.limited)}:
            source.error((*path, "limited"), f"{compress(twice)} is under `full` too", "list each member once")
        for guid in partition.guids:
            if not guid or guid in recorded:
                message = f"{guid:#018x} is {f'that of {recorded[guid]}' if guid else 'no GUID'}"
                source.error((*path, "guids"), message, "list a node under `full` or `limited`, by its name")
        for index, group in enumerate(partition.multicast_groups):
            if not is_mgid(group.partition(",")[0]):
                fix = "write all eight groups, or :: for those that are zero, as in ff12:401b::1"
                source.error((*path, "multicast_groups", index), "does not start with an MGID", fix)
        if partition.pkey == DEFAULT_PKEY and partition.switches == "none":
            source.error((*path, "switches"), "cannot be none in the default partition", "write full or limited")
        if unnamed := settings.unidentified(site, partition):
            fix = "run `fabricops import --identities`; until then this partition cannot be planned or rendered"
            source.warn(path, f"no GUID is known for {compress(unnamed)}", fix)
        memberships = {*partition.members.values(), *partition.guids.values(), partition.everyone}
        if partition.pkey != DEFAULT_PKEY and "full" not in memberships and "limited" in memberships:
            source.warn(path, "has only limited members, and no two of those can talk", "make some of them `full`")


def _check_slots(source: Source, fabric: Fabric) -> None:
    """A port has one slot 0, and the switch port that enforces its partitions has few slots."""
    partitions = settings.partitions_of(fabric)
    first = [each for each in partitions if each.index0]
    for index, later in enumerate(first):
        for earlier in first[:index]:
            shared = earlier.members.keys() & later.members.keys()
            if shared or settings.everyone_in(earlier) or settings.everyone_in(later):
                path = ("fabrics", fabric.name, "partitions", later.name, "index0")
                source.error(path, f"is set for {earlier.name} too, and they share members", "a port has one slot 0")
    room = _SWITCH_PKEYS - sum(bool(settings.everyone_in(each)) for each in partitions)
    counts: dict[End, int] = {}
    for each in partitions if len(partitions) > _SWITCH_PKEYS else ():
        for end in () if settings.everyone_in(each) else each.members:
            counts[end] = counts.get(end, 0) + 1
    if crowded := {end.device for end, count in counts.items() if count > room}:
        message = f"{compress(crowded)} is in more than {_SWITCH_PKEYS} partitions, which a switch port may not hold"
        source.warn(("fabrics", fabric.name, "partitions"), message, "see PartEnforceCap in `smpquery switchinfo`")


def _check_classes(source: Source, fabric: Fabric) -> None:
    levels: dict[int, TrafficClass] = {}
    lanes: dict[int, TrafficClass] = {}
    options = fabric.subnet_manager.options if fabric.subnet_manager else {}
    usable = 2 ** (max(number(options.get("max_op_vls", "5")) or 1, 1) - 1)
    for each in (fabric.traffic_classes or {}).values():
        path = ("fabrics", fabric.name, "traffic_classes", each.name)
        if (other := levels.setdefault(each.sl, each)) is not each:
            source.error((*path, "sl"), f"is also that of {other.name}", "give each class a service level of its own")
        if (other := lanes.setdefault(each.vl, each)).weight != each.weight:
            source.error((*path, "weight"), f"is not that of {other.name}, on the same lane", "a lane has one weight")
        if each.vl >= usable:
            source.error((*path, "vl"), f"is beyond the {usable} lanes that max_op_vls allows", "raise max_op_vls")
        elif each.vl > 7:
            source.warn((*path, "vl"), "is beyond the 8 lanes that most ports have", "see VLCap in `smpquery portinfo`")
