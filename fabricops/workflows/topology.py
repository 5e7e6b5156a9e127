"""`topology show`, `topology diff` and `topology export`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fabricops.adopt.inputs import read_dated_capture, read_inputs, read_sources
from fabricops.adopt.networks import captured_network, is_ethernet, netbox_network, sheet_network
from fabricops.engine.coverage import layers_of_a_subnet_but
from fabricops.engine.scope import select
from fabricops.infiniband.subnet.discovery import Discovery
from fabricops.infiniband.subnet.naming import KnownNic, NamedSubnet, name_subnet
from fabricops.intent.cable_sheet import Row, distinct_cables
from fabricops.intent.site import load_site
from fabricops.jobs.settings import job_nodes
from fabricops.model import hostlist
from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.finding import Finding, Outcome, Report, Status, Subject, skipped, warned
from fabricops.model.sections.cabling import End
from fabricops.model.site import Fabric, Site
from fabricops.netbox.client import is_url
from fabricops.netbox.plans import plans_in, port_guids
from fabricops.netbox.records import CONNECTED, Records, omissions
from fabricops.topology import drawing, node_labels, sheets, slurm
from fabricops.topology.cabling import CablingComparison, Kind, is_internal, unplanned_outcome
from fabricops.topology.network import Network, planned_network
from fabricops.workflows.workspace import Workspace

_EXPORTS: dict[str, Callable[[Network], str]] = {
    "slurm": slurm.topology_conf,
    "slurm-yaml": slurm.topology_yaml,
    "csv": lambda network: sheets.cable_sheet(cable for cable in network.cables if not is_internal(cable)),
    "name-map": sheets.name_map,
    "dot": drawing.graphviz,
    "svg": drawing.svg,
}
# These place the nodes that run jobs in the whole fabric, so a rack's labels are the same when it is exported alone.
_FOR_JOBS = {"slurm-block": slurm.block_conf, "node-labels": node_labels.label_script}


def _cabled_fabrics(site: Site, name: str | None) -> list[Fabric]:
    if name is not None and name not in site.fabrics:
        raise InputError(f"intent has no fabric {name}: {did_you_mean(name, site.fabrics)}")
    fabrics = [fabric for fabric in site.fabrics.values() if fabric.cables and name in (None, fabric.name)]
    if not fabrics:
        raise InputError(f"intent plans no cable{f' for {name}' if name else ''}: add `cabling`, or name a capture")
    return fabrics


def _networks(workspace: Workspace, source: Path | None, name_map: Path | None) -> list[Network]:
    if source is None or source.is_dir():
        site = load_site(source) if source else workspace.site
        return [planned_network(site, fabric) for fabric in _cabled_fabrics(site, workspace.fabric)]
    return [_file_network(source, name_map, workspace.fabric or "fabric")]


def _file_network(path: Path, name_map: Path | None, name: str, spelling: Collection[str] = ()) -> Network:
    inputs = read_inputs([path, *([name_map] if name_map else [])], spelling)
    if inputs.netbox:
        return netbox_network(name, inputs.netbox)
    if inputs.cables:
        return sheet_network(name, inputs.cables)
    if str(path) not in inputs.captures:
        raise InputError(f"{path} has no cables: give a site's folder, a topology capture or a cable sheet")
    return captured_network(name, NamedSubnet(inputs.captures[str(path)].discovery))


def show(workspace: Workspace, source: Path | None, name_map: Path | None, without: Sequence[str]) -> list[Any]:
    """The figures of each fabric; with `without`, of those that have such parts."""
    from fabricops.topology.capacity import describe

    networks = _networks(workspace, source, name_map)
    parts = [part for text in without for part in hostlist.expand(text)]
    if not parts:
        return [describe(network) for network in networks]
    homes = {part: next((each for each in networks if part in each.parts), networks[0]) for part in parts}
    lost = [(network, [part for part in parts if homes[part] is network]) for network in networks]
    return [describe(network, own) for network, own in lost if own]


def export(workspace: Workspace, source: Path | None, name_map: Path | None, form: str) -> str:
    networks = _networks(workspace, source, name_map)
    if form.startswith(("slurm", "node-labels")):  # jobs are placed by the fabric that joins most NICs
        networks = [max(networks, key=lambda network: len(network.host_cables))]
    network = networks[0]
    if len(networks) > 1:
        switches, leaves = (
            {name for each in networks for name in getattr(each, key)} for key in ("switches", "leaves")
        )
        cables = [cable for each in networks for cable in each.cables]
        network = Network("site", switches, cables, leaves, guids=network.guids)
    part, narrowed = network, workspace.nodes is not None or workspace.switches is not None
    if narrowed:
        part = network.around(hostlist.expand(workspace.nodes or ""), hostlist.expand(workspace.switches or ""))
    if form in _EXPORTS:
        return _EXPORTS[form](part)
    nodes: Collection[str] = {cable.a.device for cable in part.host_cables}
    if not narrowed and (source is None or source.is_dir()):
        site = load_site(source) if source else workspace.site
        nodes = job_nodes(site, select(site), nodes)
    return _FOR_JOBS[form](slurm.leaf_groups(network, nodes))


def diff(workspace: Workspace, expected: Path | str, capture: Path, name_map: Path | None) -> Report:
    """A capture against a site's intent, NetBox, a cable sheet or an earlier capture."""
    if capture.is_dir():
        raise InputError(
            f"{capture} is a folder: the plan comes first, and then a capture of the fabric. To compare two sites,"
            " compare the cable sheets that `topology export` writes"
        )
    discovery, time, *_ = read_dated_capture(capture, name_map)
    reserved: set[End] = set()
    name: str | None
    idle: dict[End, str] = {}
    if not is_url(expected) and Path(expected).is_dir():
        site = load_site(expected)
        fabric, subnet = closest_fabric(site, workspace.fabric, discovery)
        plan, name = planned_network(site, fabric), fabric.name
        reserved = {end for cable in fabric.reserved_cables for end in (cable.a, cable.b)}
    elif records := read_sources([expected], (), workspace.timeout_s).netbox:
        (plan, subnet, idle), name = _netbox_plan(records, discovery, workspace), workspace.fabric
    else:
        plan, name = _file_network(Path(expected), name_map, "fabric"), workspace.fabric
        subnet = _named_by(plan, Path(expected), discovery, workspace)
    findings = list(_differences(plan, subnet, name, reserved, idle))
    summary = {"planned_cables": len(findings) - sum(each.check != "cable.peer" for each in findings)}
    summary["live_cables"] = sum(not is_internal(each) for each in subnet.links)
    report = Report.of(findings, time, summary=summary)
    return report._replace(not_checked=layers_of_a_subnet_but("cabling", "infiniband switches"))


def closest_fabric(site: Site, name: str | None, discovery: Discovery) -> tuple[Fabric, NamedSubnet]:
    """The InfiniBand fabric that a capture is of: the one in which most of it has a name."""
    fabrics = [fabric for fabric in _cabled_fabrics(site, name) if fabric.kind == "infiniband"]
    if not fabrics:
        raise InputError("the capture is of InfiniBand, and intent plans no such cables; `drift` checks those of RoCE")
    named = [(fabric, name_subnet(site, fabric, discovery)) for fabric in fabrics]
    return min(named, key=lambda pair: len(pair[1].strangers))


def _netbox_plan(
    records: Records, discovery: Discovery, workspace: Workspace
) -> tuple[Network, NamedSubnet, dict[End, str]]:
    """The subnet in NetBox that a capture is of, and the status of each of its cables that is not connected."""
    recorded = workspace.site.identities if (workspace.folder / "intent").is_dir() else {}
    named = []
    for plan in (plan for plan in plans_in(records)[0] if plan.kind == "infiniband"):
        nics = [KnownNic(end, [end.port]) for end in plan.nics]
        named.append((plan, NamedSubnet(discovery, plan.ports, nics, {**port_guids(records, plan), **recorded})))
    if not named:
        raise InputError("the capture is of InfiniBand, and NetBox shows no such cables; `drift` checks those of RoCE")
    plan, subnet = min(named, key=lambda pair: len(pair[1].strangers))
    for omission in omissions(plan.left_out):
        workspace.progress.say(f"warning: {omission}")
    idle = {link.cable.a: link.status for link in plan.links if link.status != CONNECTED}
    cables = distinct_cables([Row(link.line, link.cable) for link in plan.links], "NetBox")
    return Network("fabric", plan.ports, cables), subnet, idle


def _named_by(plan: Network, origin: Path, discovery: Discovery, workspace: Workspace) -> NamedSubnet:
    """Name a capture by a sheet or another capture. A sheet in intent's names is helped by the site's GUIDs."""
    if is_ethernet(plan.cables) or not plan.switches:
        raise InputError(f"{origin} is no plan for InfiniBand: none of its devices has numbered ports, as switches do")
    guids = dict(plan.guids)
    if not guids and (workspace.folder / "intent").is_dir():
        guids = dict(workspace.site.identities)
    ends = [end for cable in plan.cables for end in (cable.a, cable.b) if end.device not in plan.vertex]
    # A capture records node GUIDs, which do not tell a card's ports apart.
    guids = {name: guid for name, guid in guids.items() if not plan.guids or name in plan.vertex}
    chassis = {name.partition("/")[0] for name in plan.switches}
    return NamedSubnet(discovery, chassis, [KnownNic(end, [end.port]) for end in ends], guids)


def _differences(
    plan: Network, subnet: NamedSubnet, fabric: str | None, reserved: set[End], idle: Mapping[End, str]
) -> Iterator[Finding]:
    def finding(check: str, outcome: Outcome, end: End | None = None) -> Finding:
        subject = Subject(fabric, *end) if end else Subject(fabric or "fabric")
        affects = (end.device,) if end and end.device not in plan.vertex else ()
        said = (outcome.expected, outcome.observed, outcome.evidence, outcome.fix)
        return Finding(check, outcome.status, subject, None, *said, affects)

    cables = [cable for cable in plan.cables if not is_internal(cable)]
    comparison = CablingComparison(
        cables, subnet.sighting, lambda end: end.device in plan.vertex or end.device in subnet.chips
    )
    rates = {end: cable.rate_gbps for cable in subnet.links for end in (cable.a, cable.b)}
    for cable in cables:
        verdict = comparison.judge(cable)
        outcome = verdict.outcome()
        absent = [
            end.device for end in (cable.a, cable.b) if end.device in plan.vertex and end.device not in subnet.chips
        ]
        if absent and verdict.kind is Kind.MISSING:
            outcome = outcome._replace(evidence=f"the switch {absent[0]} is not in the capture")
        if cable.a in idle and cable.a not in comparison.seen and cable.b not in comparison.seen:
            outcome = skipped(f"no link, and {idle[cable.a]} in NetBox", expected=outcome.expected)
        elif cable.a in idle and outcome.status is Status.FAIL:
            outcome = outcome._replace(status=Status.WARN, evidence=f"it is {idle[cable.a]} in NetBox")
        yield finding("cable.peer", outcome, cable.a)
        seen = rates.get(cable.a)
        if verdict.kind is Kind.RIGHT and seen and cable.rate_gbps and seen < cable.rate_gbps:
            slow = warned(f"{cable.rate_gbps:g} Gb/s", f"{seen:g} Gb/s", f"reseat or replace the cable to {cable.b}")
            yield finding("link.switch-rate" if cable.a.device in plan.vertex else "link.rate", slow, cable.a)
    yield finding("cable.unplanned", unplanned_outcome(comparison.unplanned(reserved)))
