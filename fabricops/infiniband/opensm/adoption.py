"""Intent's `subnet_manager`, `partitions` and `traffic_classes`, drafted from what a running OpenSM has.

Each function gives the sections as plain data, with remarks on whatever they leave out.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from fabricops.infiniband.opensm import nvidia, settings
from fabricops.infiniband.opensm.managers import ManagerHost, election, manager_hosts
from fabricops.infiniband.opensm.opensm_conf import (
    DEFAULTS,
    HIDDEN,
    KEYS,
    PATHS,
    UNSET,
    is_default,
    is_secret,
    objection,
    parse_options,
    without_secrets,
)
from fabricops.infiniband.opensm.partitions_conf import FULL, LIMITED, PartitionError, Table, parse_rules, tables
from fabricops.model.errors import InputError
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.hostlist import compress
from fabricops.model.sections.cabling import End
from fabricops.model.sections.subnet import DEFAULT_PKEY, Manager, SubnetManager, TrafficClass
from fabricops.model.site import Site

Draft = tuple[dict[str, Any], list[str]]

_ELSEWHERE = (*PATHS, "guid", "sm_priority", "routing_engine", "subnet_prefix", "daemon", "force_log_flush")


def with_managers(facts: Facts, ends: Mapping[int, End]) -> Site:
    """The site with the managers that answered on its subnets, so that the next collection reads their files."""
    fabrics = dict(facts.site.fabrics)
    for name, fabric in fabrics.items():
        with suppress(Unreadable, Inapplicable):
            answers = facts.memo(election, name).answers.values() if fabric.kind == "infiniband" else ()
            found = {
                ends[one.guid].device: Manager(*ends[one.guid], one.priority) for one in answers if one.guid in ends
            }
            ranked = sorted(
                (one for one in found.values() if one.host in facts.site.nodes), key=lambda one: -one.priority
            )
            if answers:
                fabrics[name] = dataclasses.replace(fabric, subnet_manager=SubnetManager(tuple(ranked), managed=False))
    return dataclasses.replace(facts.site, fabrics=fabrics)


def sections_from_facts(
    facts: Facts, fabric: str, ends: Mapping[int, End], switch_names: Mapping[int, str] | None = None
) -> Draft:
    """From the master's files. `facts` are those of a site from `with_managers`."""
    if facts.site.fabrics[fabric].subnet_manager is None:
        return {}, [f"no subnet manager answered on {fabric}"]
    hosts = facts.memo(manager_hosts, fabric)
    if not hosts:
        return {"subnet_manager": {"managed": False}}, [f"the manager of {fabric} runs on none of the nodes"]
    master, nics = hosts[0], facts.site.nics_on(fabric)
    try:
        sections, remarks = _from_options(master.running_options, master.build or "upstream")
        if master.partition_fault is None:
            sections["partitions"] = _partitions(master.partitions, ends, nics, [host.end for host in hosts])
        elif master.partition_fault != "missing":
            remarks.append(f"the partition file on {master.name} is {master.partition_fault}: the fabric is open")
        if master.roots and "routing" in sections["subnet_manager"]:
            roots = [(switch_names or {}).get(guid, f"{guid:#018x}") for guid in master.roots]
            sections["subnet_manager"]["roots"] = roots
    except (Unreadable, Inapplicable) as error:
        sections, remarks = {"subnet_manager": {"managed": False}}, [f"OpenSM's files were not read: {error}"]
    listed: dict[int, Manager] = {}
    for manager in sorted(map(_as_configured, hosts), key=lambda one: -one.priority):
        if listed.setdefault(manager.priority, manager) is not manager:
            remarks.append(f"{manager.host} has the priority of {listed[manager.priority].host}, and is left out")
    sections["subnet_manager"]["hosts"] = {
        one.host: {"nic": one.nic, "priority": one.priority} for one in listed.values()
    }
    return sections, remarks


def _as_configured(host: ManagerHost) -> Manager:
    """NVIDIA's master answers with a higher priority than it was given."""
    with suppress(Unreadable, Inapplicable):
        if host.build == "nvidia":
            return dataclasses.replace(host.manager, priority=int(host.running_options.get("sm_priority", "0")))
    return host.manager


def sections_from_files(
    options_text: str | None, partitions_text: str | None, ends: Mapping[int, End], nics: Collection[End]
) -> Draft:
    """From opensm.conf and partitions.conf. `ends` names port GUIDs, and `nics` are all those of the fabric."""
    sections: dict[str, Any] = {"subnet_manager": {"managed": False}}
    remarks: list[str] = []
    if options_text is not None:
        options = parse_options(options_text)
        sections, remarks = _from_options(options, "nvidia" if nvidia.OPTIONS.intersection(options) else None)
        end = ends.get(int(options.get("guid", "0"), 16))
        if end:
            priority = int(options.get("sm_priority", "0"))
            sections["subnet_manager"]["hosts"] = {end.device: {"nic": end.port, "priority": priority}}
        else:
            remarks.append("opensm.conf names no known port: add the managers to `subnet_manager.hosts`")
        if options.get("root_guid_file", UNSET) != UNSET:
            remarks.append(f"list the switches of {options['root_guid_file']} in `subnet_manager.roots`")
    if partitions_text is not None:
        try:
            sections["partitions"] = _partitions(tables(parse_rules(partitions_text)), ends, nics, [])
        except PartitionError as error:
            raise InputError(f"OpenSM would reject this partition file, and open the whole fabric: {error}") from None
    return sections, remarks


def remarks_on_bytes(partitions: bytes) -> list[str]:
    """Line ends and byte order marks do not keep us from reading a partition file, but they do keep OpenSM from it."""
    try:
        _ = partitions and parse_rules(partitions.decode("latin-1"))
    except PartitionError as error:
        harm = "if the manager's copy is the same, OpenSM rejects it and the whole fabric is open"
        return [f"the partition file was saved with Windows' line ends or encoding ({error}): {harm}"]
    return []


def _from_options(options: Mapping[str, str], build: str | None) -> Draft:
    section: dict[str, Any] = {"managed": False}
    engines = [name for name in options.get("routing_engine", UNSET).split(",") if name != UNSET]
    if build == "nvidia" or any(engine.startswith("ar_") for engine in engines):
        section["build"] = "nvidia"
    if engines:
        section["routing"] = engines
    if not is_default("subnet_prefix", options.get("subnet_prefix", DEFAULTS["subnet_prefix"])):
        section["subnet_prefix"] = options["subnet_prefix"]
    own = {name: value for name, value in options.items() if name in DEFAULTS and not is_default(name, value)}
    remarks = [f"{key} is set: put it in the vault, and name it in `subnet_manager.keys`" for key in KEYS if key in own]
    classes = _traffic_classes(options)
    skipped = (*_ELSEWHERE, *(settings.QOS_OPTIONS if classes else ()))
    kept = {name: value for name, value in own.items() if name not in skipped and not is_secret(name)}
    others = {name: value for name, value in options.items() if name not in DEFAULTS and value != UNSET}
    vendors = {name: value for name, value in others.items() if "build" in section and _is_plain(name, value)}
    kept |= vendors
    if left := [name for name in others if name not in vendors]:
        why = (
            "they may hold a key, or cannot be written" if "build" in section else "today's upstream OpenSM lacks them"
        )
        remarks.append(f"these options of opensm.conf are left out, as {why}: {', '.join(left)}")
    if kept:
        section["options"] = kept
    return {"subnet_manager": section, **({"traffic_classes": classes} if classes else {})}, remarks


def _is_plain(name: str, value: str) -> bool:
    """Snapshots hide whatever looks like a key, so such an option could never be compared."""
    return HIDDEN not in without_secrets(f"{name} {value}") and objection(name, value) is None


def _traffic_classes(options: Mapping[str, str]) -> dict[str, Any]:
    """Classes that give exactly these tables. Tables that no classes give stay among the options."""
    lanes, weights = options.get("qos_sl2vl", ""), options.get("qos_vlarb_low", "")
    if not re.fullmatch(r"\d\d?(,\d\d?){15}", lanes) or not re.fullmatch(r"\d\d?:\d{1,3}(,\d\d?:\d{1,3})*", weights):
        return {}
    weight_of = {int(lane): int(weight) for lane, weight in re.findall(r"(\d+):(\d+)", weights)}
    levels = [int(lane) for lane in lanes.split(",")]
    classes = {
        f"sl{level}": TrafficClass(f"sl{level}", level, lane, weight_of.get(lane, 0))
        for level, lane in enumerate(levels)
        if level == 0 or lane != levels[0]
    }
    wanted = {**{name: DEFAULTS[name] for name in settings.QOS_OPTIONS}, **settings.qos_options(classes)}
    if any(options.get(name, DEFAULTS[name]) != value for name, value in wanted.items()):
        return {}
    if not all(0 < each.weight < 256 and each.vl < 15 for each in classes.values()):
        return {}
    return {name: {"sl": each.sl, "vl": each.vl, "weight": each.weight} for name, each in classes.items()}


def _partitions(
    found: Mapping[int, Table], ends: Mapping[int, End], nics: Collection[End], managers: Collection[End]
) -> dict[str, Any]:
    drafted: dict[str, Any] = {}
    for pkey, table in found.items():
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", table.name).strip("-_")[:24]
        if not name[:1].isalpha() or name in drafted or name.lower() == "default":
            name = f"{name if name[:1].isalpha() else 'pkey'}-{pkey:04x}"
        entry = {} if pkey == DEFAULT_PKEY else {"pkey": f"{pkey:#06x}"}
        members = _members(table, ends, nics, managers if pkey == DEFAULT_PKEY else ())
        drafted["default" if pkey == DEFAULT_PKEY else name] = {**entry, **members, **_flags(table)}
    return drafted


def _members(table: Table, ends: Mapping[int, End], nics: Collection[End], left_out: Collection[End]) -> dict[str, Any]:
    entry: dict[str, Any] = {"membership": table.hosts} if table.hosts else {}
    if table.switches != table.hosts:
        entry["switches"] = table.switches or "none"
    own = {guid: how for guid, how in table.listed.items() if how != table.hosts and ends.get(guid) not in left_out}
    known = set(nics)
    for how in (FULL, LIMITED):
        chosen = {ends[guid] for guid in own if own[guid] == how and ends.get(guid) in known}
        partly = {end.device for end in known - chosen}
        whole = compress(end.device for end in chosen if end.device not in partly)
        single = [str(end) for end in sorted(chosen) if end.device in partly]
        if chosen:
            entry[how] = [*filter(None, [whole]), *single] if single else whole
    if strangers := {f"{guid:#018x}": how for guid, how in sorted(own.items()) if ends.get(guid) not in known}:
        entry["guids"] = strangers
    return entry


def _flags(table: Table) -> dict[str, Any]:
    flags = dict(table.flags)
    sizes = {code: size for size, code in settings.MTU_CODES.items()}
    entry = {
        "ipoib": bool(flags.pop("ipoib", 0)),
        "index0": bool(flags.pop("indx0", 0)),
        "mtu": sizes.get(flags.pop("mtu", 0)),
        "flags": flags,
        "multicast_groups": table.groups,
    }
    return {key: value for key, value in entry.items() if value}
