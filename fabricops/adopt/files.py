"""A survey from files alone: captures, cable sheets, switch configurations and OpenSM's files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from fabricops.adopt.ethernet import usual_settings
from fabricops.adopt.inputs import Inputs, reading
from fabricops.adopt.netbox import netbox_plans
from fabricops.adopt.networks import is_ethernet, sheet_network
from fabricops.adopt.port_names import completed
from fabricops.adopt.subnets import add_subnet, add_switch
from fabricops.adopt.survey import GivenPlan, Outlier, SeenFabric, Survey
from fabricops.infiniband.opensm.adoption import Draft, remarks_on_bytes, sections_from_files
from fabricops.infiniband.subnet.discovery import Discovery
from fabricops.infiniband.subnet.naming import NamedSubnet
from fabricops.model.errors import InputError
from fabricops.model.hostlist import natural_key
from fabricops.model.hostnames import HostNames
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.sections.nodes import Nic
from fabricops.model.sections.switch import Switch
from fabricops.model.site import Site
from fabricops.switches.platform import parsing
from fabricops.switches.reading import Configuration
from fabricops.switches.saved import owner_of
from fabricops.topology.names import ETHERNET_PORT, legal_name

_MOST_PORTS = 4096
_KINDS = ("infiniband", "roce")


def fabric_names(first: str | None) -> Iterator[str]:
    yield first or "compute"
    yield from (name for number in count(2) if (name := f"fabric{number}") != first)


def survey_files(inputs: Inputs, first_fabric: str | None = None, hosts: Collection[str] = ()) -> Survey:
    """Each capture is a fabric. A sheet is the plan of the capture that has its switches, or else a fabric itself."""
    if not inputs.captures and not inputs.cables and not inputs.configurations and not inputs.netbox:
        why = "".join(f"; {reason}" for reason, _ in list(inputs.passed_over.values())[:1])
        raise InputError(f"these files have no cables: add a topology capture, or a cable sheet{why}")
    if inputs.netbox and inputs.cables:
        raise InputError("NetBox and a cable sheet are two plans: import one, and add the other as a cabling rule")
    survey, names = Survey(), fabric_names(first_fabric)
    plans = netbox_plans(survey, inputs.netbox) if inputs.netbox else _sheet_plans(survey, inputs.cables)
    owners: dict[int, str] = {}
    for origin, (capture, *_) in inputs.captures.items():
        for guid in (*capture.switches, *capture.endports):
            if owners.setdefault(guid, origin) != origin:
                raise InputError(f"{owners[guid]} and {origin} are captures of the same subnet: give only the newer")
        plan = next((plan for plan in plans if _is_of(plan, capture)), None)
        fabric = add_subnet(survey, next(names), capture, plan.cables if plan else (), hosts)
        if plan:
            plan.add_to(fabric)
            plans.remove(plan)
    for plan in plans:
        survey.fabrics.append(SeenFabric(next(names), plan.kind))
        plan.add_to(survey.fabrics[-1])
    ethernet = [fabric for fabric in survey.fabrics if fabric.kind == "roce"]
    if inputs.configurations and not ethernet:
        survey.fabrics.append(SeenFabric(next(names), "roce"))
        survey.remarks.append("configurations show no cables: add `cabling`, or import them with a cable sheet")
    if inputs.configurations:
        _add_configurations(survey, max(ethernet or survey.fabrics[-1:], key=partial(_configured, inputs)), inputs)
    if inputs.passed_over:
        reason, _ = next(iter(inputs.passed_over.values()))
        survey.remarks.append(f"{len(inputs.passed_over):,} of the folder's files were passed over, first: {reason}")
    if not all(switch.platform for fabric in ethernet for switch in fabric.switches.values()):
        source = "NetBox" if inputs.netbox else "a sheet"
        survey.remarks.append(f"{source} does not tell a switch's `platform`: add it, and the switch is checked too")
    if inputs.options is not None or inputs.partitions is not None:
        _add_manager_files(survey, inputs)
        survey.remarks += remarks_on_bytes(inputs.partitions_as_saved)
    return survey


def _sheet_plans(survey: Survey, cables: Sequence[Cable]) -> list[GivenPlan]:
    kinds = {kind: [cable for cable in cables if is_ethernet([cable]) == (kind == "roce")] for kind in _KINDS}
    return [GivenPlan(kind, own, partial(_add_sheet, survey, own)) for kind, own in kinds.items() if own]


def _is_of(plan: GivenPlan, capture: Discovery) -> bool:
    planned = {end.chassis.lower() for cable in plan.cables for end in cable[:2] if end.port.isdecimal()}
    return plan.kind != "roce" and any(name.partition("/")[0].lower() in planned for name in NamedSubnet(capture).chips)


def _configured(inputs: Inputs, fabric: SeenFabric) -> int:
    spelling = HostNames(fabric.switches)
    return sum(bool(owner_of(spelling, origin, saved.host_name)) for origin, saved in inputs.configurations.items())


def _add_sheet(survey: Survey, cables: Sequence[Cable], fabric: SeenFabric) -> None:
    network = sheet_network(fabric.name, cables)
    ports: dict[str, set[str]] = defaultdict(set)

    def declared(end: End) -> End:
        if end.device not in network.vertex:
            own = End(legal_name(end.device), legal_name(end.port))
            survey.nics.setdefault(own, Nic(own.port, fabric.name, description=(end.port,)))
            return own
        if fabric.kind == "infiniband" and not (end.port.isdecimal() and 0 < int(end.port[:9]) <= _MOST_PORTS):
            raise InputError(f"the sheet gives the switch {end.device} the port '{end.port}', which is no port number")
        own = End(legal_name(end.chassis) + end.device[len(end.chassis) :], end.port)
        ports[own.device].add(own.port)
        return own

    fabric.sheet = [cable._replace(a=declared(cable.a), b=declared(cable.b)) for cable in network.cables]
    for device, used in ports.items():
        if fabric.kind == "roce":
            fabric.switches[device] = Switch(device, fabric.name, "leaf", completed(used))
            fabric.chips.add(device)
        else:
            add_switch(fabric, device, max(map(int, used)))


def _add_configurations(survey: Survey, fabric: SeenFabric, inputs: Inputs) -> None:
    """Each gives a switch its platform and ports, and together they give the fabric its QoS."""
    spelling = HostNames(fabric.switches)
    running: dict[str, Configuration] = {}
    origins: dict[str, str] = {}
    for origin, (configuration, host_name) in inputs.configurations.items():
        name = owner_of(spelling, origin, host_name) or legal_name(host_name or Path(origin).stem)
        if origins.setdefault(name, origin) != origin:
            raise InputError(f"{origins[name]} and {origin} both show the configuration of {name}: give only the newer")
        if fabric.sheet and name not in fabric.switches:
            survey.remarks.append(f"{origin} is left out: the sheet has no cable of {name}")
            continue
        with reading(origin), parsing("the configuration"):
            ports = set(filter(ETHERNET_PORT.fullmatch, configuration.platform.ports(configuration.tree)))
        cabled = {end.port for cable in fabric.sheet for end in cable[:2] if end.device == name}
        if not ports | cabled:
            survey.outliers.append(Outlier("unread", name, f"{origin} names none of its ports", fabric.name))
            continue
        names = completed(ports | cabled) if fabric.sheet else tuple(sorted(ports, key=natural_key))
        fabric.switches[name] = Switch(name, fabric.name, "leaf", names, configuration.platform.name)
        fabric.chips.add(name)
        running[name] = configuration
    sections = usual_settings(survey, fabric, running, {})
    fabric.sections = lambda site: (sections, [])


def _add_manager_files(survey: Survey, inputs: Inputs) -> None:
    subnets = [fabric for fabric in survey.fabrics if fabric.kind == "infiniband"]
    if len(subnets) != 1:
        raise InputError(f"OpenSM's files belong to one InfiniBand subnet, and these files show {len(subnets)}")

    def sections(site: Site) -> Draft:
        nics = site.nics_on(subnets[0].name)
        ends = {site.identities[str(end)]: end for end in nics if str(end) in site.identities}
        return sections_from_files(inputs.options, inputs.partitions, ends, nics)

    subnets[0].sections = sections
