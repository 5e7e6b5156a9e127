"""A survey from a snapshot: hosts, the subnets that they read, and Ethernet switches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from fabricops.adopt.ethernet import add_ethernet
from fabricops.adopt.gpus import add_gpus
from fabricops.adopt.host_ports import HostPort, host_ports, known
from fabricops.adopt.subnets import add_subnet
from fabricops.adopt.survey import Outlier, SeenFabric, Survey, commonest, stem
from fabricops.hosts.nics.guests import is_guest
from fabricops.hosts.nics.reads import VENDOR_STACK
from fabricops.hosts.vendors.table import NVIDIA, vendor_of
from fabricops.infiniband.opensm.adoption import Draft, sections_from_facts, with_managers
from fabricops.infiniband.subnet.discovery import Discovery, parse_ibnetdiscover
from fabricops.infiniband.subnet.sources.view import attempts
from fabricops.model.errors import InputError
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.hostlist import compress
from fabricops.model.scope import Scope
from fabricops.model.sections.cabling import End
from fabricops.model.sections.host_config import DOCA, INBOX
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot


def subnets_in(snapshot: Snapshot) -> dict[str, Discovery]:
    """Each subnet that was read whole, by the name that it was read under."""
    notes = (key for record in snapshot.devices.values() for key in record.get("notes", ()))
    found = {}
    for name in dict.fromkeys(key.removeprefix("subnet ") for key in notes if key.startswith("subnet ")):
        text = max((view.output for view in attempts(snapshot, name).values()), key=len)
        if discovery := known(partial(parse_ibnetdiscover, text)):
            found[name] = discovery
    return found


def survey_snapshot(snapshot: Snapshot, hosts: Collection[str] = (), ethernet_name: str | None = None) -> Survey:
    """`hosts` are the names in the inventory."""
    survey, ports, subnets = Survey(), host_ports(snapshot), subnets_in(snapshot)
    for name, discovery in subnets.items():
        own = _with_peers(ports, {end for end, port in ports.items() if port.guid in discovery.endports})
        _declare(survey, name, own)
        told = defaultdict(list)
        for end, port in own.items():
            told[port.word or end.port].append(end.port.removesuffix(f"-p{port.at.port}"))
        words = {word: commonest(names) for word, names in told.items()}
        fabric = add_subnet(survey, name, discovery, hosts={*hosts, *snapshot.devices}, words=words)
        fabric.sections = partial(_manager_sections, snapshot, name)
    _add_unread_subnet(survey, snapshot, ports, ethernet_name or "compute")
    taken = {fabric.name for fabric in survey.fabrics}
    name = next(name for name in (ethernet_name, "compute", "roce", "roce2") if name and name not in taken)
    _declare(survey, name, _with_peers(ports, add_ethernet(survey, name, snapshot, ports, hosts)))
    ports |= _add_other_fabrics(survey, snapshot, ethernet_name or "compute")
    _add_rates(survey, ports)
    _add_settings(survey, ports)
    add_gpus(survey, snapshot)
    causes = defaultdict(list)
    for device in snapshot.devices:
        causes[snapshot.evidence(device).error].append(device)
    survey.outliers += [Outlier("unread", compress(names), cause) for cause, names in causes.items() if cause]
    if not survey.fabrics:
        cause = next(
            (f": {each.subject}: {each.message}" for each in survey.outliers if each.kind in ("unread", "stray-port")),
            "",
        )
        raise InputError(f"no RDMA port with a link was found, and no switch{cause}")
    return survey


def _with_peers(ports: Mapping[End, HostPort], members: Collection[End]) -> dict[End, HostPort]:
    """These ports, and those without a link that most hosts of the same kind use."""
    votes: dict[object, int] = defaultdict(int)
    for end, port in ports.items():
        votes[stem(end.device), port.slot, port.ethernet] += 1 if end in members else -1
    return {
        end: port
        for end, port in ports.items()
        if end in members or (not port.rate_gbps and votes[stem(end.device), port.slot, port.ethernet] > 0)
    }


def _declare(survey: Survey, fabric: str, ports: Mapping[End, HostPort]) -> None:
    for end, port in ports.items():
        survey.nics[end] = port.nic(end.port, fabric)
        if port.guid:
            survey.identities[str(end)] = port.guid
        if board := port.board:
            survey.boards[end] = board


def _why_unread(snapshot: Snapshot) -> str:
    causes = []
    for host, record in snapshot.devices.items():
        for command in (command for command in record.get("commands", ()) if command.startswith("ibnetdiscover -C")):
            try:
                parse_ibnetdiscover(snapshot.evidence(host).stdout(command.split(" ")))
            except (Unreadable, Inapplicable) as error:
                causes.append(f"{host}: {error}")
    return f" ({'; '.join(causes[:3])})" if causes else ""


def _add_rates(survey: Survey, ports: Mapping[End, HostPort]) -> None:
    """Where no cable carries a rate: the fabric's commonest, and another for a NIC that most of its like share."""
    for fabric in (fabric for fabric in survey.fabrics if not fabric.seen):
        own = [end for end, nic in survey.nics.items() if nic.fabric == fabric.name and end in ports]
        rates = defaultdict(list)
        for end in (end for end in own if ports[end].rate_gbps):
            rates[stem(end.device), end.port].append(ports[end].rate_gbps)
        fabric.rate_gbps = commonest([rate for alike in rates.values() for rate in alike] or [None])
        usual = {key: commonest(sorted(filter(None, alike), reverse=True)) for key, alike in rates.items()}
        for end in own:
            if (rate := usual.get((stem(end.device), end.port))) not in (None, fabric.rate_gbps):
                survey.nics[end] = replace(survey.nics[end], rate_gbps=rate)


def _add_unread_subnet(survey: Survey, snapshot: Snapshot, ports: Mapping[End, HostPort], largest: str) -> None:
    """InfiniBand ports in no subnet that was read: the only subnet, or else strays. `largest` names the main fabric."""
    left = {end for end, port in ports.items() if port.rate_gbps and not port.ethernet and end not in survey.nics}
    if left and not survey.fabrics:
        lead = sum((port.rate_gbps or 0) * (-1 if port.ethernet else 1) for port in ports.values())
        name = largest if lead >= 0 else "infiniband"
        _declare(survey, name, _with_peers(ports, left))
        survey.fabrics.append(SeenFabric(name, "infiniband"))
        survey.remarks.append(f"{name} has no cabling, since its subnet was not read{_why_unread(snapshot)}")
        return
    for nic in sorted({end.port for end in left}):
        hosts = compress(end.device for end in left if end.port == nic)
        message = "has a link, but is in no subnet that joins several hosts and could be read; it is left out"
        survey.outliers.append(Outlier("stray-port", f"{hosts}:{nic}", message))


def _add_other_fabrics(survey: Survey, snapshot: Snapshot, largest: str) -> dict[End, HostPort]:
    """Omni-Path and EFA, of which only hosts are checked. Returns their ports. iWARP is no fabric of ours."""
    added: dict[End, HostPort] = {}
    for kind in ("omni-path", "efa"):
        ports = host_ports(snapshot, [kind])
        if linked := {end for end, port in ports.items() if port.rate_gbps}:
            name = kind if survey.fabrics else largest
            added |= _with_peers(ports, linked)
            _declare(survey, name, {end: port for end, port in added.items() if port.kind == kind})
            survey.fabrics.append(SeenFabric(name, kind))
            survey.remarks.append(f"{name} is of the kind {kind}: its hosts are checked, and nothing between them")
    iwarp = [end for end, port in host_ports(snapshot, ["iwarp"]).items() if port.rate_gbps]
    for nic in sorted({end.port for end in iwarp}):
        hosts = compress(end.device for end in iwarp if end.port == nic)
        survey.outliers.append(Outlier("stray-port", f"{hosts}:{nic}", "speaks iWARP, not RoCE; it is left out"))
    return added


def _add_settings(survey: Survey, ports: Mapping[End, HostPort]) -> None:
    for end in sorted(ports.keys() & survey.nics.keys()):
        settings = survey.settings.setdefault(end.device, {})
        evidence = ports[end].at.evidence
        if is_guest(evidence):
            settings["platform"] = "vm"
        on_nvidia = known(partial(vendor_of, ports[end].at)) is NVIDIA
        if on_nvidia and VENDOR_STACK in evidence.record.get("links", ()) and not evidence.rooted:
            stack = DOCA if known(partial(evidence.maybe_link, VENDOR_STACK)) else INBOX
            settings["driver"] = {"managed": False, "stack": stack}
        if bond := ports[end].bond:
            settings.setdefault("bonds", {}).setdefault(bond, {"members": []})["members"].append(end.port)


def managed_site(snapshot: Snapshot, site: Site) -> tuple[Facts, dict[int, End]]:
    """Facts for a site that has the managers that answered, and its NICs by GUID."""
    ends = {guid: End(*name.split(":", 1)) for name, guid in site.identities.items() if ":" in name}
    scope = Scope(tuple(site.nodes), (), tuple(site.fabrics))
    return Facts(with_managers(Facts(site, scope, snapshot), ends), scope, snapshot), ends


def _manager_sections(snapshot: Snapshot, fabric: str, site: Site) -> Draft:
    facts, ends = managed_site(snapshot, site)
    switches = {guid: name for name, guid in site.identities.items() if ":" not in name}
    return sections_from_facts(facts, fabric, ends, switches)
