"""What intent asks of a subnet manager, in OpenSM's own terms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from fabricops.infiniband.opensm.opensm_conf import DEFAULTS, QOS_PREFIXES, canonical
from fabricops.infiniband.opensm.partitions_conf import FULL, LIMITED, Rule
from fabricops.model.hostlist import compress
from fabricops.model.sections.cabling import End
from fabricops.model.sections.subnet import DEFAULT_PKEY, Manager, Partition, SubnetManager, TrafficClass
from fabricops.model.site import Fabric, Site

MTU_CODES = {256: 1, 512: 2, 1024: 3, 2048: 4, 4096: 5}
QOS_OPTIONS = tuple(name for name in DEFAULTS if name.startswith("qos") and name != "qos_policy_file")
# These set one kind of port apart, and so would undo the traffic classes.
QOS_OVERRIDES = tuple(name for name in QOS_OPTIONS if name.startswith(QOS_PREFIXES[1:]))


def managers_of(fabric: Fabric) -> tuple[Manager, ...]:
    return fabric.subnet_manager.managers if fabric.subnet_manager else ()


def lanes_by_level(classes: Iterable[TrafficClass]) -> tuple[int, ...]:
    """The lane of each of the 16 service levels. One that no class names shares that of the lowest that is named."""
    lanes = {each.sl: each.vl for each in classes}
    return tuple(lanes.get(level, lanes[min(lanes)]) for level in range(16))


def lane_weights(classes: Iterable[TrafficClass]) -> dict[int, int]:
    return dict(sorted({each.vl: each.weight for each in classes}.items()))


def qos_options(classes: Mapping[str, TrafficClass]) -> dict[str, str]:
    """Every class is in the low priority table, where weights share the link and none starves another."""
    if not classes:
        return {"qos": "FALSE"}
    return {
        "qos": "TRUE",
        "qos_sl2vl": ",".join(map(str, lanes_by_level(classes.values()))),
        "qos_vlarb_low": ",".join(f"{lane}:{weight}" for lane, weight in lane_weights(classes.values()).items()),
        "qos_vlarb_high": "0:0",
        "qos_high_limit": "0",
    }


def wanted_options(site: Site, fabric: Fabric, section: SubnetManager, manager: Manager) -> dict[str, str]:
    """One manager's options, without its keys and paths. `guid` is left out until the port has an identity."""
    guid = site.identities.get(f"{manager.host}:{manager.nic}")
    options = {"guid": f"{guid:#018x}"} if guid else {}
    options.update(sm_priority=str(manager.priority), subnet_prefix=f"{section.subnet_prefix:#018x}")
    if section.routing:
        options["routing_engine"] = ",".join(section.routing)
    if section.managed:
        options["force_log_flush"] = "TRUE"  # only the log names the engine in use
    if section.managed and "m_key" in section.keys:
        options["m_key_protection_level"] = "1"  # at 0, a port tells its key to whoever asks
    if fabric.traffic_classes is not None:
        options.update(qos_options(fabric.traffic_classes))
    return {**options, **{name: canonical(name, value) or value for name, value in section.options.items()}}


def root_guids(site: Site, section: SubnetManager) -> dict[str, int | None]:
    return {name: int(name, 16) if name.startswith("0x") else site.identities.get(name) for name in section.roots}


def partitions_of(fabric: Fabric) -> list[Partition]:
    """The declared partitions. Every subnet has the default one, in which a port is limited unless intent says more."""
    declared = list((fabric.partitions or {}).values())
    if fabric.partitions is None or any(partition.pkey == DEFAULT_PKEY for partition in declared):
        return declared
    return [Partition("default", DEFAULT_PKEY), *declared]


def everyone_in(partition: Partition) -> str | None:
    return partition.everyone or (LIMITED if partition.pkey == DEFAULT_PKEY else None)


def unidentified(site: Site, partition: Partition) -> list[str]:
    """The nodes for whose lack of a GUID a partition cannot be written."""
    return sorted({end.device for end in partition.members if str(end) not in site.identities})


def lacking_identities(devices: Iterable[str]) -> str:
    return f"no GUID is known for {compress(devices)}: run `fabricops import --identities`"


def rule_of(site: Site, fabric: Fabric, partition: Partition) -> Rule:
    """A partition's rule, from all of intent whatever the scope. Members without an identity are left out."""
    everyone, default = everyone_in(partition), partition.pkey == DEFAULT_PKEY
    members: list[tuple[int | str, str]] = []
    if everyone:
        members.append(("ALL_CAS" if partition.switches == "none" else "ALL", everyone))
    if partition.switches not in (None, "none"):
        members.append(("ALL_SWITCHES", str(partition.switches)))
    ends = dict(partition.members)
    if default and everyone != FULL:
        # A limited port may read no switch's counters, and is told of no other limited port.
        ends.update((End(manager.host, manager.nic), FULL) for manager in managers_of(fabric))
    listed = {site.identities[str(end)]: how for end, how in ends.items() if str(end) in site.identities}
    members += sorted({**partition.guids, **listed}.items())
    if default:
        members.append(("SELF", FULL))
    flags = [("ipoib", 1)] * partition.ipoib + [("indx0", 1)] * partition.index0
    if partition.mtu != 2048:
        flags.append(("mtu", MTU_CODES[partition.mtu]))
    name = "Default" if partition.name == "default" else partition.name
    return Rule(name, partition.pkey, [*flags, *partition.flags.items()], list(partition.multicast_groups), members)


def writable_rules(site: Site, fabric: Fabric) -> list[Rule]:
    """The rules of the partitions whose members all have an identity."""
    return [rule_of(site, fabric, each) for each in partitions_of(fabric) if not unidentified(site, each)]
