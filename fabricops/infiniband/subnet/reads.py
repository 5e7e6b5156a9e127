"""An InfiniBand subnet, from one attached host: its links, its managers, its tables and its switches' counters.

The stages run in that order, so that a deadline costs the least important first.
"""

from __future__ import annotations

import re
import time

from fabricops.hosts.nics.locate import locate, selector
from fabricops.hosts.nics.ports import port_guid
from fabricops.infiniband.opensm.reads import keys_for_tools, service_name
from fabricops.infiniband.subnet.discovery import HCA, SWITCH, parse_ibnetdiscover
from fabricops.infiniband.subnet.sources.diags import (
    Commands,
    directed_routes,
    parse_manager_lids,
    parse_sminfo,
    without_sm_key,
)
from fabricops.infiniband.subnet.sources.port_counters import read_counters
from fabricops.infiniband.subnet.sources.scratch import scratch, write_keys
from fabricops.infiniband.subnet.sources.walk import Walk, used_lines
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from fabricops.infiniband.subnet.discovery import Discovery
    from fabricops.infiniband.subnet.sources.view import SubnetView
    from fabricops.model.scope import Scope
    from fabricops.model.sections.cabling import End
    from fabricops.model.site import Fabric, Site
    from fabricops.model.snapshot import Snapshot
    from fabricops.probe.recorder import Recorder

READERS = 3
# Each table costs a process. Beyond these, P_Keys come from the hosts' sysfs alone, and lanes from a sample.
PKEY_PORTS = 256
# A switch's lanes cost as many packets as its share of a discovery, so the sample is an eighth, within these bounds.
LANE_SWITCHES = (4, 48)
_NO_LID = (0, 0xFFFF)
_QUERY_TIMEOUT_S = 10.0
# A walk gives up after the first round that has a silent peer, and so waits for few timeouts.
_QUERIES_A_ROUND = 16


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    from fabricops.infiniband.subnet.sources.job_part import part_to_read

    asked = _ask(site, scope, [next(_candidates(site, scope, fabric), None) for fabric in _subnets(site, scope)])
    for wanted in (wanted for subnets in asked.values() for wanted in subnets):
        wanted["part"] = part_to_read(site, scope, site.fabrics[wanted["fabric"]])
    return asked


def fallback(site: Site, scope: Scope, snapshot: Snapshot) -> dict[str, Any]:
    """Ask another host where the first is dead, has no link or no tools, or sees only a corner of its subnet.

    Where it has walked a job's part, and that does not decide, ask it for a discovery.
    """
    return _ask(site, scope, [_next_reader(site, scope, fabric, snapshot) for fabric in _subnets(site, scope)])


def _subnets(site: Site, scope: Scope) -> list[Fabric]:
    fabrics = [] if scope.local else [site.fabrics[name] for name in scope.fabrics]
    return [fabric for fabric in fabrics if fabric.kind == "infiniband"]


def _candidates(site: Site, scope: Scope, fabric: Fabric) -> Iterator[End]:
    """Managers first: they run no jobs, and as full members of the default partition may read any counter."""
    from fabricops.model.sections.cabling import End

    for manager in fabric.subnet_manager.managers if fabric.subnet_manager else ():
        yield End(manager.host, manager.nic)
    for name in scope.nodes or site.nodes:
        yield from (End(name, nic.name) for nic in site.nodes[name].type.nics.values() if nic.fabric == fabric.name)


def _next_reader(site: Site, scope: Scope, fabric: Fabric, snapshot: Snapshot) -> End | None:
    from fabricops.infiniband.subnet.sources.view import attempts

    tried = attempts(snapshot, fabric.name)
    for view in tried.values():
        if view.is_partial:
            return None if _decides(site, scope, fabric, snapshot, view) else view.end
    switches = [view.output.count("\nSwitch") for view in tried.values() if view.output]
    if len(tried) >= READERS or any(2 * count >= len(fabric.switches) for count in switches):
        return None
    cables, dead = fabric.cable_at, 0
    untried = [end for end in _candidates(site, scope, fabric) if end.device not in tried]
    cut_off = {cables[end].b.device for end in (view.end for view in tried.values()) if end in cables}
    for end in sorted(untried, key=lambda end: end in cables and cables[end].b.device in cut_off):
        if end.device not in snapshot.devices:
            return end if dead < READERS else None
        if snapshot.evidence(end.device).error:
            dead += 1
        elif _has_link(site, snapshot, end):
            return end
    return None


def _decides(site: Site, scope: Scope, fabric: Fabric, snapshot: Snapshot, view: SubnetView) -> bool:
    """Whether a routing engine that intent does not list stops a job depends on links anywhere in the subnet."""
    from fabricops.infiniband.opensm.managers import manager_hosts
    from fabricops.infiniband.subnet.sources.job_part import is_enough
    from fabricops.model.facts import Facts

    facts = Facts(site, scope, snapshot)
    for manager in manager_hosts(facts, fabric.name):
        with attempt():
            if manager.section.routing and manager.engine()[0] not in manager.section.routing:
                return False
    return is_enough(facts, fabric.name, view)


def _has_link(site: Site, snapshot: Snapshot, end: End) -> bool:
    evidence = snapshot.evidence(end.device)
    try:
        at = locate(evidence, selector(site.nodes[end.device].type.nics[end.port]))
        return at is not None and "DOWN" not in evidence.text(f"{at.port_folder}/state")
    except (Unreadable, Inapplicable):
        return "cut_short" not in evidence.record and not evidence.rooted


def _ask(site: Site, scope: Scope, readers: list[End | None]) -> dict[str, Any]:
    asked: dict[str, Any] = {}
    for end in filter(None, readers):
        nic = site.nodes[end.device].type.nics[end.port]
        fabric, known = site.fabrics[nic.fabric], site.identities
        managers = fabric.subnet_manager.managers if fabric.subnet_manager else ()
        nics = [
            known.get(f"{name}:{other.name}")
            for name in (scope.nodes if fabric.partitions is not None else ())
            for other in site.nodes[name].type.nics.values()
            if other.fabric == fabric.name
        ]
        switches = {name: known.get(name) for name in scope.switches if name in fabric.switches}
        is_manager = any(manager.host == end.device for manager in managers)
        asked.setdefault(end.device, []).append(
            {
                "fabric": fabric.name,
                "nic": selector(nic),
                "managers": [known.get(f"{manager.host}:{manager.nic}") for manager in managers],
                "pkeys": nics if len(nics) <= PKEY_PORTS else [],
                "switches": None if scope.whole and switches else switches,
                "between": bool(scope.nodes) and not scope.whole,
                "lanes": bool(fabric.traffic_classes),
                "service": service_name(site, fabric.name, end.device) if is_manager else None,
            }
        )
    return asked


def read(host: Recorder, subnets: list[dict[str, Any]]) -> None:
    with scratch(host) as folder:
        stages = []
        for index, wanted in enumerate(subnets):
            with attempt():
                _note(host, "subnet", wanted, {"nic": wanted["nic"]["name"]})
                at = locate(host, wanted["nic"])
                if at is None:
                    continue
                port = {"nic": wanted["nic"]["name"], "device": at.device, "port": at.port}
                _note(host, "subnet", wanted, port)
                keys = _keys(host, wanted, at.port_folder)
                config = write_keys(folder, f"{index}.conf", keys) if folder and keys else None
                commands, cache = Commands(at.device, at.port, config), folder and f"{folder}/{index}.cache"
                if discovery := wanted.get("part") and _walk(host, commands, wanted["part"]):
                    _note(host, "subnet", wanted, {**port, "walked": wanted["part"]["ports"]})
                else:
                    discovery, cache = _discover(host, commands, cache)
                _read_managers(host, commands, wanted, discovery, at.port_folder)
                if discovery:
                    stages.append((commands, wanted, discovery, cache))
        for stage in stages:
            _read_switches(host, *stage)


def _keys(host: Recorder, wanted: dict[str, Any], port_folder: str) -> dict[str, str]:
    """A manager's host has the subnet's keys already. No other host is told them."""
    with attempt():
        return keys_for_tools(host, wanted["service"], port_guid(host, port_folder)) if wanted.get("service") else {}
    return {}


def _note(host: Recorder, kind: str, wanted: dict[str, Any], value: Any) -> None:
    host.keep_note(f"{kind} {wanted['fabric']}", lambda: value)


def _walk(host: Recorder, commands: Commands, part: dict[str, Any]) -> Discovery | None:
    """A job's part of the subnet. None, with half of the time still left, once a switch is gone or a peer is silent."""
    reserve_s, recorded = host.seconds_left / 2, dict(host.record["commands"])

    def ask(queries: list[list[str]]) -> None:
        for start in range(0, len(queries), _QUERIES_A_ROUND):
            some = queries[start : start + _QUERIES_A_ROUND]
            _ask_twice(host, some, used_lines)
            if host.seconds_left < reserve_s or not all(_succeeded(host, argv) for argv in some):
                raise Unreadable("a query was not answered in time")

    with attempt():
        found = Walk(host, commands, dict(part["ports"]), ask).discovery
        if found.switches.keys() >= set(part["needed"]):
            return found
    host.record["commands"] = recorded
    return None


def _discover(host: Recorder, commands: Commands, cache: str | None) -> tuple[Discovery | None, str | None]:
    """The subnet, and its cache if that holds it. A lost packet looks like a lost link, so it is asked for again."""
    started = time.monotonic()
    first, complaints = _sweep(host, commands.discover(cache))
    if (first and not complaints) or 3 * (time.monotonic() - started) > host.seconds_left:
        return first, cache
    recorded = host.record["commands"]
    earlier = recorded.pop(" ".join(commands.discover(cache)))
    second, _ = _sweep(host, commands.discover())
    if first and (second is None or len(second.links) <= len(first.links)):
        recorded[" ".join(commands.discover())] = earlier
        return first, cache
    return second, None


def _sweep(host: Recorder, argv: list[str]) -> tuple[Discovery | None, bool]:
    """What was found, and whether some query went unanswered."""
    host.keep_output(argv, host.seconds_left * 0.8)
    with attempt():
        return parse_ibnetdiscover(host.stdout(argv)), "DR path" in host.run(argv).stderr
    return None, True


def _sminfo(host: Recorder, argv: list[str]) -> bool:
    """Asked twice: management packets may be dropped, and a lost manager is a grave thing to report."""
    for pause_s in (0, 0.3):
        time.sleep(pause_s)
        host.keep_output(argv, _QUERY_TIMEOUT_S)
        if parse_sminfo(host.run(argv)):
            return True
    return False


def _read_managers(
    host: Recorder, commands: Commands, wanted: dict[str, Any], discovery: Discovery | None, port_folder: str
) -> None:
    """Managers are asked by directed route wherever one is known.

    That reaches one before it has a LID, while routes change, and on fabrics that do not route these packets by LID.
    """
    routes = directed_routes(discovery) if discovery else {}
    parts: list[Any] = [*discovery.endports.values(), *discovery.switches.values()] if discovery else []
    route_of = {part.lid: routes[part.guid] for part in parts if part.guid in routes and part.lid not in _NO_LID}
    addresses: list[int | str] = [routes[guid] for guid in wanted.get("managers", ()) if guid in routes]
    lids, answered = set(), False
    with attempt():
        answered = _sminfo(host, commands.sminfo())
    if not answered:
        with attempt():
            lids.update({host.integer(f"{port_folder}/sm_lid")} & route_of.keys())
    for lid in lids:
        with attempt():
            answered = _sminfo(host, commands.sminfo(route_of[lid]))
    for argv in commands.manager_lists() if answered else ():
        with attempt():
            _ask_twice(host, [argv])
            lids.update(parse_manager_lids(host.stdout(argv)))
    addresses = list(dict.fromkeys([*addresses, *(route_of.get(lid, lid) for lid in sorted(lids))]))
    _note(host, "managers", wanted, addresses)
    for address in addresses:
        if " ".join(commands.sminfo(address)) not in host.record["commands"]:
            with attempt():
                _sminfo(host, commands.sminfo(address))


def _ask_twice(host: Recorder, queries: list[list[str]], wanted: Callable[[str], str] = without_sm_key) -> None:
    for _ in range(2):
        host.keep_outputs(queries, timeout_s=_QUERY_TIMEOUT_S, wanted=wanted)
        queries = [argv for argv in queries if not _succeeded(host, argv)]


def _succeeded(host: Recorder, argv: list[str]) -> bool:
    with attempt():
        return host.run(argv).status == 0
    return False


def _read_switches(
    host: Recorder, commands: Commands, wanted: dict[str, Any], discovery: Discovery, cache: str | None
) -> None:
    routes = directed_routes(discovery)
    switches = [guid for guid in _switches_in_scope(discovery, wanted.get("switches", {})) if guid in routes]
    ports = [discovery.endports[guid] for guid in wanted.get("pkeys", ()) if guid in discovery.endports]
    pkeys = [(port.guid, port.number, routes[port.guid]) for port in ports if port.guid in routes]
    between = wanted.get("between", False)
    sample = _lane_sample(discovery, switches, between) if wanted.get("lanes") else []
    lanes = [(guid, port, routes[guid]) for guid, port in sample]
    if len(discovery.switches) > 1 and not discovery.partial:
        host.keep_output(commands.link_info(cache), host.seconds_left / 2)
        if not _succeeded(host, commands.link_info(cache)):  # as when a silent peer has spoilt the cache
            del host.record["commands"][" ".join(commands.link_info(cache))]
            host.keep_output(commands.link_info(), host.seconds_left / 2)
    queries = [commands.table("pkeys", route, port) for _, port, route in pkeys]
    queries += [commands.table(name, route, port) for _, port, route in lanes for name in ("sl2vl", "vlarb")]
    _ask_twice(host, queries)
    counters = read_counters(host, commands, _counted_ports(discovery, switches, between))
    _note(host, "tables", wanted, {"pkeys": pkeys, "lanes": lanes, "port counters": counters})


def _counted_ports(discovery: Discovery, switches: list[int], between: bool) -> dict[int, tuple[int, list[int]]]:
    """Each switch's LID, and its ports that have a link. With `between`, not those that lead to other switches."""
    chips = (discovery.switches[guid] for guid in switches)
    found: dict[int, tuple[int, list[int]]] = {chip.guid: (chip.lid, []) for chip in chips if chip.lid not in _NO_LID}
    for link in discovery.cables:
        for near, far in ((link.a, link.b), (link.b, link.a)):
            if (
                near.kind == SWITCH
                and near.guid in found
                and not (between and far.kind == SWITCH and far.guid not in found)
            ):
                found[near.guid][1].append(near.number)
    return {guid: (lid, sorted(ports)) for guid, (lid, ports) in found.items()}


def _switches_in_scope(discovery: Discovery, wanted: dict[str, int | None] | None) -> list[int]:
    """Those that are known by GUID or by description; all of them when one can only be known by its cables."""
    if wanted is None:
        return sorted(discovery.switches)
    described: dict[str, list[int]] = {}
    for chip in discovery.switches.values():
        for word in re.split(r"[;:\s]", chip.description.lower()):
            described.setdefault(word, []).append(chip.guid)
    found = set()
    for name, guid in wanted.items():
        if guid is None and name.lower() not in described:
            return sorted(discovery.switches)
        found.update([guid, *described.get(name.lower(), ())])
    return sorted(guid for guid in discovery.switches if guid in found)


def _lane_sample(discovery: Discovery, switches: list[int], between: bool) -> list[tuple[int, int]]:
    """OpenSM sets lanes by kind of port, so take one of each: an uplink, a host's cable, and the NIC at its end.

    With `between`, the uplink is one that leads to another of these switches.
    """
    peers = set(switches if between else discovery.switches)
    count = min(max(len(switches) // 8, LANE_SWITCHES[0]), LANE_SWITCHES[1])
    chosen = set(switches[:: -(-len(switches) // count) or 1])
    kinds: dict[tuple[int, str], list[tuple[int, int]]] = {}
    for link in sorted(discovery.links, key=lambda link: (link.a, link.b)):
        for near, far in ((link.a, link.b), (link.b, link.a)):
            if near.guid in chosen and (far.kind == HCA or far.guid in peers):
                ends = [near, far] if far.kind == HCA else [near]
                kinds.setdefault((near.guid, far.kind), [(end.guid, end.number) for end in ends])
    return [end for ends in kinds.values() for end in ends]
