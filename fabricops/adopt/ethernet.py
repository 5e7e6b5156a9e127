"""A RoCE fabric in a snapshot: its switches, the cables that LLDP shows, and the QoS that most of it runs."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from fabricops.adopt.host_ports import HostPort, known
from fabricops.adopt.port_names import completed
from fabricops.adopt.routing import drafted_addresses, usual_routing
from fabricops.adopt.survey import Outlier, SeenFabric, Survey, commonest
from fabricops.crosschecks.lldp import Neighbourhood
from fabricops.hosts.vendors.port import RocePort
from fabricops.hosts.vendors.ports import port_at
from fabricops.intent.sections.ethernet import build_qos
from fabricops.model.hostlist import compress, natural_key
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.sections.switch import Switch
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot
from fabricops.switches.platform import platform_named, platform_names
from fabricops.switches.qos.adoption import described_qos
from fabricops.switches.qos.desired import Desired, Values, differences
from fabricops.switches.reading import Configuration, SwitchState
from fabricops.topology.names import ETHERNET_PORT, legal_name

_USUAL_DSCP = 26
_CLASS = ("mode", "dscp", "priority")
_MOST_OPTIONS = 4


def add_ethernet(
    survey: Survey, name: str, snapshot: Snapshot, ports: Mapping[End, HostPort], hosts: Collection[str]
) -> set[End]:
    """Add the fabric, if there is one, and return the host ports that are on it."""
    states = dict(_switch_states(snapshot))
    linked = {end: port for end, port in ports.items() if port.ethernet and port.rate_gbps}
    fabric = SeenFabric(name, "roce")
    for switch, state in states.items():
        names = [port for port in known(partial(getattr, state, "links")) or () if ETHERNET_PORT.fullmatch(port)]
        if names:
            names.sort(key=natural_key)
            fabric.switches[switch] = Switch(switch, name, "leaf", tuple(names), state.platform.name)
        else:
            survey.outliers.append(Outlier("unread", switch, "its list of ports could not be read", name))
    states = {switch: states[switch] for switch in fabric.switches}
    members = set() if states else _fastest(linked, {end.device for end in survey.nics})
    heard = Neighbourhood(
        {switch: each.port_names for switch, each in fabric.switches.items()},
        states,
        {end: port.at for end, port in linked.items() if states or end in members},
        {*hosts, *snapshot.devices} - states.keys(),
    )
    cables = list(_cables(survey, fabric, heard, linked))
    members |= {cable.a for cable in cables if cable.a in linked}
    if states and not members:
        members = _fastest(linked, {end.device for end in survey.nics})
        survey.remarks.append("the switches hear no LLDP from hosts, so their cables are not planned: run lldpd there")
    # A host that sends no LLDP has the NICs that its like have.
    slots = {linked[end].slot for end in members}
    members |= {end for end, port in linked.items() if port.slot in slots}
    if left_out := linked.keys() - members:
        nics, nodes = compress({end.port for end in left_out}), compress({end.device for end in left_out})
        survey.remarks.append(
            f"{nics} of {nodes} has an Ethernet link, but seems to serve another network than the jobs', so intent"
            " leaves it out and nothing checks it: add it to its node type if it matters"
        )
    if not members and not states:
        return members
    fabric.seen, fabric.chips = cables, set(fabric.switches)
    fabric.unobservable = {end for end, link in heard.links.items() if link.up}
    running = {name: found for name, state in states.items() if (found := known(partial(getattr, state, "running")))}
    sections = usual_settings(survey, fabric, running, {end: linked[end] for end in sorted(members)})

    def with_addresses(site: Site) -> tuple[dict[str, Any], list[str]]:
        own = {end: linked[end] for end in members}
        addresses, remarks = drafted_addresses(fabric, running, own, site) if "routing" in sections else ({}, [])
        return sections | addresses, remarks

    fabric.sections = with_addresses
    survey.fabrics.append(fabric)
    return members


def _switch_states(snapshot: Snapshot) -> Iterator[tuple[str, SwitchState]]:
    """A switch's platform shows in the commands that it was sent."""
    records = {name: record for name, record in snapshot.devices.items() if "files" not in record}
    for platform in map(platform_named, platform_names()) if records else ():
        asked = {platform.dialect.running, *platform.status_commands(())}
        for name in (name for name, record in records.items() if asked <= record.get("commands", {}).keys()):
            yield name, SwitchState(platform, snapshot.evidence(name))


def _fastest(linked: Mapping[End, HostPort], on_infiniband: Collection[str]) -> set[End]:
    """Without a switch's word: each host's fastest ports, unless it has InfiniBand, and so Ethernet for other uses."""
    top: dict[str, float] = defaultdict(float)
    for end, port in linked.items():
        top[end.device] = max(top[end.device], port.rate_gbps or 0)
    usual = commonest(top.values()) if top else 0
    return {
        end
        for end, port in linked.items()
        if end.device not in on_infiniband and 2 * (port.rate_gbps or 0) > min(usual, top[end.device])
    }


def _cables(
    survey: Survey, fabric: SeenFabric, heard: Neighbourhood, linked: Mapping[End, HostPort]
) -> Iterator[Cable]:
    """A neighbour that names a switch's port is a switch that was not read. Other strangers are left out."""
    unread: dict[str, set[str]] = defaultdict(set)
    hosts = {end.device for end in linked}
    for cable in heard.cables:
        rate = linked[cable.a].rate_gbps if cable.a in linked and not cable.rate_gbps else cable.rate_gbps
        near, far = sorted(cable[:2], key=lambda end: end in heard.vague)
        if far not in heard.vague:
            yield cable._replace(rate_gbps=rate)
        elif ETHERNET_PORT.fullmatch(far.port) and far.device not in fabric.switches and far.device not in hosts:
            unread[legal_name(far.device)].add(far.port)
            yield Cable(near, End(legal_name(far.device), far.port), rate)
        else:
            message = f"is cabled to {far}, which is no port that was read"
            survey.outliers.append(Outlier("unplanned-cable", str(near), message, fabric.name))
    for name, used in unread.items():
        fabric.switches[name] = Switch(name, fabric.name, "leaf", completed(used))
    if unread:
        survey.remarks.append(f"{compress(unread)} is known by LLDP alone: give it a `platform` to have it checked")


def usual_settings(
    survey: Survey, fabric: SeenFabric, running: Mapping[str, Configuration], ports: Mapping[End, HostPort]
) -> dict[str, Any]:
    """The fabric's `routing`, `mtu` and `qos`, as most of it runs them. What departs from them becomes an outlier."""
    nics = {end: port_at(port.at) for end, port in ports.items()}
    sections = usual_routing(survey, fabric, running)
    if mtus := {end: mtu for end, nic in nics.items() if (mtu := known(partial(getattr, nic, "mtu")))}:
        usual = sections["mtu"] = commonest(sorted(mtus.values(), reverse=True))
        odd = (end for end in mtus if mtus[end] != usual)
        survey.outliers += [Outlier("mtu", str(end), f"has {mtus[end]}, not {usual}", fabric.name) for end in odd]
    marks = [tos >> 2 for nic in nics.values() if (tos := known(partial(getattr, nic, "tos")))]
    dscp = commonest(marks) if marks else None
    cabled = defaultdict(list)
    for end in (end for cable in fabric.seen or fabric.sheet for end in cable[:2]):
        cabled[end.device].append(end.port)
    if fabric.seen is None and not fabric.sheet:  # every port will be judged
        cabled.update({name: list(switch.port_names) for name, switch in fabric.switches.items()})
    switches = [_Switch(name, configuration, cabled[name]) for name, configuration in running.items()]
    blocks = [block for each in switches if (block := described_qos(each.configuration, each.ports or None, dscp))]
    blocks = blocks or [block for nic in nics.values() if (block := _of_nic(nic, dscp))]
    qos = _usual_qos(blocks, switches) if blocks else None
    if qos is None:
        survey.remarks.append(f"nothing on {fabric.name} runs PFC or ECN, so intent has no `qos` for it")
        return sections
    for switch in switches:
        ports_by_fault = defaultdict(list)
        for port, values in switch.departures(qos, sections.get("mtu")).items():
            fault = "; ".join(f"{key}: {there} (usual: {usual})" for key, (usual, there) in values.items())
            ports_by_fault[fault].append(port)
        for fault, own in ports_by_fault.items():
            survey.outliers.append(Outlier("qos", f"{switch.name}:{compress(own)}", fault, fabric.name))
    return sections | {"qos": {"managed": False, **qos}}


class _Switch(NamedTuple):
    name: str
    configuration: Configuration
    ports: list[str]

    def departures(self, qos: Mapping[str, Any], mtu: int | None = None) -> Mapping[str, Values]:
        desired = dict.fromkeys(self.ports, Desired(build_qos(qos), mtu))
        return known(partial(differences, self.configuration, desired)) or {}


def _by_frequency(values: Iterable[Any]) -> list[Any]:
    return [json.loads(text) for text, _ in Counter(map(json.dumps, values)).most_common()]


def _usual_qos(blocks: Sequence[dict[str, Any]], switches: Sequence[_Switch]) -> dict[str, Any]:
    """The commonest class. Platforms round and omit settings, so each gets the value that fewest ports depart from."""
    qos: dict[str, Any] = _by_frequency({key: block[key] for key in _CLASS} for block in blocks)[0]
    alike = [block for block in blocks if qos.items() <= block.items()]

    def faults(more: dict[str, Any]) -> int:
        return sum(len(values) for switch in switches for values in switch.departures(qos | more).values())

    for key in ("bandwidth_percent", "cnp", "ecn", "watchdog"):
        options = _by_frequency(block[key] for block in alike if key in block)[:_MOST_OPTIONS]
        if key == "ecn":  # thresholds in bytes and in percent stand side by side
            units = [[each for each in options if unit in each] or [{}] for unit in ("min_bytes", "min_percent")]
            options = [percent | size for size in units[0] for percent in units[1] if size or percent]
        scores = [faults({key: value}) for value in options]
        if scores and 2 * (min(scores) - faults({})) <= sum(len(switch.ports) for switch in switches):
            qos[key] = options[scores.index(min(scores))]
    return qos


def _of_nic(nic: RocePort, dscp: int | None) -> dict[str, Any] | None:
    """A NIC cannot show whether switches mark, so PFC is taken to go with ECN, as it nearly always does."""
    dscp = dscp or _USUAL_DSCP
    priority = known(partial(nic.priority_of, dscp))
    if not priority:
        return None
    paused = priority in (known(lambda: nic.pfc) or ())
    return {"mode": "lossless" if paused else "lossy", "dscp": dscp, "priority": priority}
