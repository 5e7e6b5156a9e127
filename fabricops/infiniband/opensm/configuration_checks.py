"""Each declared manager's service, options and partitions against intent: what `apply` can change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from fabricops.infiniband.opensm import settings
from fabricops.infiniband.opensm.access import Ports
from fabricops.infiniband.opensm.managers import (
    ManagerHost,
    acting_manager,
    carries_traffic,
    each_manager,
    manager_hosts,
)
from fabricops.infiniband.opensm.opensm_conf import DEFAULTS, KEYS, UNSET, is_default, needs_restart
from fabricops.infiniband.opensm.partitions_conf import FULL, Table, tables
from fabricops.infiniband.subnet.lanes import sample
from fabricops.infiniband.subnet.pkeys import active_nics, is_recorded, wrong_keys
from fabricops.model.change import Change, Comparison, Impact
from fabricops.model.check import compares
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.finding import Explains, Outcome, unknown
from fabricops.model.scope import DRIFT
from fabricops.model.sections.subnet import DEFAULT_PKEY

AREA = "subnet-manager"
SERVICE, ROOTS, TABLES, PARTITION_FILE = "service", "root GUIDs", "fabric tables", "partitions.conf"

_RESTARTS, _RESTARTS_MASTER, _RELOADS = "apply restarts OpenSM", "apply restarts the master", "apply reloads OpenSM"
_PARTITION = "partition "
_SUPERVISED = "running, supervised"
_DISRUPTIVE = ("routing_engine", "subnet_prefix", "lmc", "reassign_lids", "max_op_vls", "allow_both_pkeys")
_BRIEF = (*KEYS, ROOTS, "m_key_protection_level", "part_enforce", "no_partition_enforcement", "disable_multicast")
_BRIEF_PREFIXES = ("qos", "force_link", "fdr10", "connect_roots", "port_shifting", "scatter_ports", "ignore_other_sm")
_SYMPTOMS = {"routing_engine": ("sm.routing",), ROOTS: ("sm.routing",), "subnet_prefix": ("sm.subnet-prefix",)}


def restarts_opensm(change: Change) -> bool:
    """Saved plans and journals record this as one clause of the change's detail."""
    return not {_RESTARTS, _RESTARTS_MASTER}.isdisjoint((change.detail or "").split("; "))


def undeclared_pkeys(host: ManagerHost, changes: Iterable[Change]) -> list[int]:
    """The keys of the partitions that these changes remove from a manager's file."""
    removed = {change.setting for change in changes if change.after is None}
    if not any(setting.startswith(_PARTITION) for setting in removed):
        return []
    return [pkey for pkey in host.partitions if _PARTITION + _nameless(pkey) in removed]


def _nameless(pkey: int) -> str:
    return f"{pkey:#06x}"


def _obstacle(host: ManagerHost) -> str | None:
    """Why the role must not touch this manager at all."""
    site, state = host.site, host.state
    lacking = [name for name, guid in settings.root_guids(site, host.section).items() if not guid]
    if str(host.end) not in site.identities:
        lacking.append(host.name)
    if host.fabric.partitions is not None and host.partition_fault:  # there is no rule to keep in their place
        lacking += [node for each in settings.partitions_of(host.fabric) for node in settings.unidentified(site, each)]
    if lacking:
        return settings.lacking_identities(lacking)
    if state["guid"] not in (None, site.identities[str(host.end)]):
        return f"{host.end} has a new GUID: run `fabricops import --identities --nodes {host.name}`"
    if host.fabric.partitions is None and host.partition_fault not in (None, "missing"):
        return f"{state['paths']['partition_config_file']} is {host.partition_fault}: mend it, or declare `partitions`"
    return None if host.supervised else _takeover_obstacle(host)


def _takeover_obstacle(host: ManagerHost) -> str | None:
    """A manager that somebody else started is replaced only when nothing is lost by it."""
    process, paths = host.state["process"], host.state["paths"]
    declared = {guid for name, guid in host.site.identities.items() if name.startswith(f"{host.name}:")}
    duties = [other for name in host.site.fabrics for other in host.facts.memo(manager_hosts, name)]
    declared &= {guid for other in duties for guid in other.guids}
    for other in host.state["others"]:
        if other["guid"] not in declared:
            return f"{host.name} also runs OpenSM on port {other['guid']:#018x}: stop it, or declare it in intent"
    if not process:
        return None
    if not (process["service"] or "").startswith("opensm"):
        return f"OpenSM on {host.name} was not started by its package's service: stop it first"
    flags = [*process["flags"], *(set(process["options"]) - {"guid", "sm_priority", "subnet_prefix", "log_file"})]
    if flags or paths["config"] != paths["usual_config"]:
        return (
            f"OpenSM on {host.name} runs with {', '.join(flags or ['--config'])}: move that to {paths['usual_config']}"
        )
    return None


def _compared(host: ManagerHost, setting: str, intended: str | None, running: str | None, **more: Any) -> Comparison:
    managed = host.section.managed
    blocked = (_obstacle(host) if managed else None) or more.pop("blocked", None)
    more = {"after_reboot": running, "affects": (), **more, "managed": managed, "blocked": blocked}
    return Comparison(setting, intended, running, **more)


@compares("sm.service", area=AREA, over=each_manager, purposes=(DRIFT,))
def service(host: ManagerHost) -> Iterator[Comparison]:
    """OpenSM, of the declared build, runs on every declared host under a service that restarts it.

    Reads: the host's processes, the unit in /etc/systemd/system, and the version in OpenSM's log.

    Why: the packages' own units stay "active" when OpenSM has died, and Debian's starts one on every port.

    Next: run `fabricops apply`. Install NVIDIA's build from its repository; `apply` never swaps one build for another.
    """
    state, acting = host.state, host.facts.memo(acting_manager, host.fabric.name)
    idle = "stopped" if state["installed"] else "not installed"
    if not host.section.managed:
        yield _compared(host, SERVICE, "running", "running" if state["process"] else idle)
    else:
        running = _SUPERVISED if host.supervised else "running, not supervised" if state["process"] else idle
        outranks = acting is not None and host.manager.priority >= acting.manager.priority
        upset = _RESTARTS_MASTER if acting is host else "it would take over as master"
        yield _compared(
            host,
            SERVICE,
            _SUPERVISED,
            running,
            after_reboot=_SUPERVISED if state["enabled"] and host.has_our_unit else "not started, or not supervised",
            impact=Impact.BRIEF if outranks else Impact.NONE,
            detail=upset if outranks else None,
        )
    if state["process"] and host.build:
        blocked = f"install the {host.section.build} build of OpenSM, or set `build: {host.build}` in intent"
        yield _compared(host, "build", host.section.build, host.build, blocked=blocked)


def _value(host: ManagerHost, options: dict[str, str], name: str) -> str | None:
    # NVIDIA's defaults are not upstream's, so an option that intent names has to be written out.
    unsure = host.section.build != "upstream" and name in host.section.options
    value = options.get(name, None if unsure else DEFAULTS.get(name))
    return None if value == UNSET else value


def _impact(host: ManagerHost, name: str, intended: str | None) -> Impact:
    """A standby's change counts as the master's does, unless the master has that value already."""
    fabric, acting = host.fabric.name, host.facts.memo(acting_manager, host.fabric.name)
    if not host.facts.memo(carries_traffic, fabric):
        return Impact.NONE
    if name == "sm_priority":
        return Impact.NONE if acting and acting.manager == host.section.managers[0] else Impact.BRIEF
    with suppress(Unreadable, Inapplicable):
        other = acting is not None and acting is not host and name not in (*KEYS, ROOTS)
        if acting and other and (name == "guid" or _value(host, acting.running_options, name) == intended):
            return Impact.NONE
    if name in _DISRUPTIVE:
        return Impact.DISRUPTIVE
    return Impact.BRIEF if needs_restart(name) or name in _BRIEF or name.startswith(_BRIEF_PREFIXES) else Impact.NONE


def _option(host: ManagerHost, name: str, intended: str | None, running: str | None, saved: str | None) -> Comparison:
    impact = Impact.NONE
    if intended != running:
        default = DEFAULTS.get(name, UNSET)
        impact = _impact(host, name, default if intended is None and default != UNSET else intended)
    everybody = {end.device for end in host.site.nics_on(host.fabric.name)} if impact is Impact.DISRUPTIVE else ()
    restarts = needs_restart(name) and name != ROOTS and intended != running
    symptoms = ("sm.sl2vl", "sm.vl-arbitration") if name.startswith("qos") else _SYMPTOMS.get(name, ())
    return _compared(
        host,
        name,
        intended,
        running,
        after_reboot=saved,
        impact=impact,
        affects=everybody,
        detail=(_RESTARTS if restarts else _RELOADS) if host.state["process"] else None,
        explains=Explains(symptoms, [host.fabric.name]) if symptoms and _is_acting(host) else None,
    )


@compares("sm.options", area=AREA, over=each_manager, purposes=(DRIFT,))
def options(host: ManagerHost) -> Iterator[Comparison | Outcome]:
    """Every manager runs with the options, root switches and keys in intent, and would after a restart.

    Reads: opensm.conf, OpenSM's command line, the file as it was when the service started, and the root GUID file.
    Keys are compared on the host.

    Why: a manager with no `guid` takes the first port, which may be another fabric's. A changed `routing_engine`,
    `lmc` or `subnet_prefix` is ignored until some later restart. A standby that differs shows only at failover.

    Next: run `fabricops apply`. An option that intent does not declare goes back to its default with `--prune`.
    """
    for name, wanted in host.owned_options.items():
        values = [_value(host, found, name) for found in (host.running_options, host.saved_options)]
        if wanted is None:
            values = [None if value is None or is_default(name, value) else value for value in values]
        elif wanted == UNSET:
            values = [value or UNSET for value in values]
        yield _option(host, name, wanted, *values)
    roots = settings.root_guids(host.site, host.section)
    if host.section.routing and (roots or host.roots is not None):
        names = {guid: name for name, guid in roots.items()}
        found = host.roots and ",".join(sorted(names.get(guid, f"{guid:#018x}") for guid in host.roots))
        seen = None if found is None else found or "none"
        yield _option(host, ROOTS, ",".join(sorted(roots)) or None, seen, seen)
    for key, variable in host.section.keys.items():
        same, intended = host.state["keys"].get(key), f"the value of {variable}"
        if same is not None:
            seen = intended if same else "another value"
            yield _option(host, key, intended, seen, seen)
        elif not host.facts.scope.local:
            yield unknown(f"the inventory variable {variable} holds no 64-bit number", item=key)


def _partition(host: ManagerHost, name: str, before: Table | None, after: Table | None, **more: Any) -> Comparison:
    ports = host.facts.memo(Ports, host.fabric.name)
    intended, running = (ports.describe(table) if table else None for table in (after, before))
    either = after or before
    if intended != running and either and not more.get("blocked"):
        impact, hurt = ports.harm(either.pkey, after)
        restart = _RESTARTS if before and before.regroups(after) and not host.partition_fault else None
        more = {
            "impact": Impact.BRIEF if restart and impact is Impact.NONE and _is_acting(host) else impact,
            "affects": hurt,
            "detail": "; ".join(filter(None, [ports.who(before, after), restart])),
        }
        if _is_acting(host):
            members = [guid for table in (before, after) if table for guid in table.listed if guid in ports.ends]
            moved = {*map(str, ports.moves(before, after)), *(str(ports.ends[guid]) for guid in members)}
            more["explains"] = Explains(("partition.keys", "partition.index0"), moved)
    return _compared(host, _PARTITION + name, intended, running, **more)


def _is_acting(host: ManagerHost) -> bool:
    return host.facts.memo(acting_manager, host.fabric.name) is host


@compares("sm.partition-file", area=AREA, over=each_manager, purposes=(DRIFT,))
def partition_file(host: ManagerHost) -> Iterator[Comparison]:
    """Every manager has a partition file that OpenSM can parse.

    Reads: the partition file that opensm.conf names, by OpenSM's own grammar.

    Why: with a file that is missing or does not parse, OpenSM keeps running and makes every port a full member of the
    default partition. It reads the file again at every heavy sweep, so a slip takes effect without a reload.

    Next: run `fabricops apply`, or mend the line that is named.
    """
    fabric, fault = host.fabric, host.partition_fault
    if fabric.partitions is None and fault == "missing":
        return
    everybody = [fabric.name, *map(str, host.site.nics_on(fabric.name))] if fault and _is_acting(host) else []
    yield _compared(
        host,
        PARTITION_FILE,
        "valid",
        fault or "valid",
        detail="without it, every port is a full member of the default partition",
        explains=Explains(("partition.*", "sm.partitions"), {*everybody, str(host.subject)}),
    )


@compares("sm.partitions", area=AREA, over=each_manager, purposes=(DRIFT,))
def partitions(host: ManagerHost) -> Iterator[Comparison | Outcome]:
    """Every manager's partition file makes exactly the partitions in intent.

    Reads: the partition file that opensm.conf names, and intent/identities.yml.

    Why: OpenSM reads `fulll` as limited, passes over a GUID that it cannot find, and merges two rules that share a
    key, all without a word. A standby that differs takes access away at the next failover.

    Next: run `fabricops plan` to see who gains and who loses access, then `apply`. A partition that intent does not
    declare is removed with `--prune`.
    """
    site, fabric = host.site, host.fabric
    if fabric.partitions is None:
        return
    declared, fault = settings.partitions_of(fabric), host.partition_fault
    wanted = tables(settings.rule_of(site, fabric, each) for each in declared)
    # Before any manager has run, nobody has access to lose.
    present = host.partitions if not fault or host.facts.memo(carries_traffic, fabric.name) else {}
    for each in declared:
        if not (lacking := settings.unidentified(site, each)):
            yield _partition(host, each.name, present.get(each.pkey), wanted[each.pkey])
        elif host.section.managed:
            ports = host.facts.memo(Ports, fabric.name)
            members = ports.named(each.members)
            seen = ports.describe(present[each.pkey]) if each.pkey in present else None
            blocked = settings.lacking_identities(lacking)
            yield _compared(host, _PARTITION + each.name, f"{each.pkey:#06x} with {members}", seen, blocked=blocked)
        else:
            yield unknown(settings.lacking_identities(lacking), item=_PARTITION + each.name)
    for pkey, table in present.items():
        if pkey not in wanted and pkey != DEFAULT_PKEY and (table.listed or table.hosts or table.switches):
            yield _partition(host, _nameless(pkey), table, None)


@compares("sm.programmed", area=AREA, over=each_manager, purposes=(DRIFT,))
def programmed(host: ManagerHost) -> Iterator[Comparison]:
    """The master has programmed the subnet from the files that it has now.

    Reads: the P_Key, SL2VL and VL arbitration tables that the other checks read.

    Why: a file that was put right without a reload leaves the subnet as it was.

    Next: run `fabricops apply`, which reloads the master.
    """
    facts, fabric = host.facts, host.fabric
    if not host.section.managed or not _is_acting(host):
        return
    files = [*options.function(host), *partition_file.function(host), *partitions.function(host)]
    if any(isinstance(each, Comparison) and each.intended != each.running for each in files):
        return
    stale, lanes = [], False
    for nic in active_nics(facts, fabric.name) if fabric.partitions is not None else ():
        with suppress(Unreadable, Inapplicable):
            wrong = wrong_keys(facts, fabric.name, nic.end)
            if wrong and is_recorded(nic):
                stale.append((nic.end, any(seen == FULL or wanted is None for wanted, seen in wrong.values())))
    with suppress(Unreadable, Inapplicable):
        lanes = bool(fabric.traffic_classes) and any(
            facts.memo(sample, fabric.name, t).wrong for t in ("sl2vl", "vlarb")
        )
    hurt = {end.device for end, loses in stale if loses}
    seen = [f"other P_Keys on {facts.memo(Ports, fabric.name).named([end for end, _ in stale])}"] * bool(stale)
    yield _compared(
        host,
        TABLES,
        "as in its files",
        "; ".join(seen + ["other virtual lanes"] * lanes) or "as in its files",
        after_reboot="as in its files",
        impact=Impact.DISRUPTIVE if hurt else Impact.BRIEF if lanes else Impact.NONE,
        affects=hurt,
        detail=_RELOADS,
    )
