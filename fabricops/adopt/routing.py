"""A routed fabric's `routing`, as most of its switches run it, and its hosts' addresses as patterns."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from fabricops.adopt.host_ports import HostPort, known
from fabricops.adopt.survey import Outlier, SeenFabric, Survey, commonest
from fabricops.hosts.ip.parse import Prefix, parse_interfaces, stacked_on
from fabricops.hosts.ip.reads import INTERFACES
from fabricops.model.hostlist import compress, natural_key
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site
from fabricops.switches.reading import Configuration
from fabricops.switches.routing.reading import setup_of
from fabricops.switches.routing.state import Setup


class Held(NamedTuple):
    """`gateway` is as a rule says it; None where that goes without saying, or is not known."""

    node: str
    address: Prefix
    gateway: str | None


def _setups(running: Mapping[str, Configuration]) -> dict[str, Setup]:
    return {name: setup for name, each in running.items() if (setup := known(partial(setup_of, each)))}


def usual_routing(survey: Survey, fabric: SeenFabric, running: Mapping[str, Configuration]) -> dict[str, Any]:
    """Nothing unless a switch has a BGP neighbour on a link to another, or without cables on any port."""
    setups, cables = _setups(running), fabric.seen or fabric.sheet
    ends = [end for cable in cables if {cable.a.device, cable.b.device} <= fabric.switches.keys() for end in cable[:2]]
    ends += [] if cables else [End(name, port) for name, each in fabric.switches.items() for port in each.port_names]
    if not any(end.device in setups and setups[end.device].peers_on(end.port) for end in ends):
        return {}
    modes = {name: setup.load_balancing for name, setup in setups.items()}
    usual = commonest(filter(None, modes.values())) if any(modes.values()) else None
    for name in (name for name, mode in modes.items() if mode != usual):
        message = f"balances by {modes[name] or 'nothing'}, not {usual}" if setups[name].peers else "runs no BGP"
        survey.outliers.append(Outlier("routing", name, message, fabric.name))
    return {"routing": {"protocol": "bgp", **({"load_balancing": usual, "managed": False} if usual else {})}}


def drafted_addresses(
    fabric: SeenFabric, running: Mapping[str, Configuration], ports: Mapping[End, HostPort], site: Site
) -> tuple[dict[str, Any], list[str]]:
    """The section, with remarks. An address that its leaf port does not face, or that is held twice, is left out."""
    setups, leaf_port = _setups(running), {cable.a: cable.b for cable in fabric.seen or ()}
    by_nic, odd = defaultdict(list), []
    held = {
        end: address for end, port in ports.items() if site.nic(end) and (address := known(partial(_address, port)))
    }
    holders = Counter(address.value for address in held.values())
    for end in sorted(held, key=lambda end: natural_key(end.device)):
        address, port = held[end], leaf_port.get(end)
        above = setups[port.device].above(port.port) if port and port.device in setups else []
        own = [each for interface in above for each in interface.addresses if address.covers(each)]
        if holders[address.value] == 1 and own and own[0].length == address.length and own[-1].value not in holders:
            by_nic[end.port].append(
                Held(end.device, address, None if address.bits - address.length == 1 else own[-1].address)
            )
        else:
            odd.append(str(end))
    rules = [rule for nic in sorted(by_nic, key=natural_key) for rule in address_rules(nic, by_nic[nic])]
    remarks = [f"`addresses` leaves out {compress(odd)}: not seen to fit a leaf port, or held twice"] if odd else []
    return {"addresses": rules} if rules else {}, remarks


def _address(port: HostPort) -> Prefix | None:
    interfaces, name = parse_interfaces(port.at.evidence.stdout(INTERFACES)), port.at.netdev
    stack = stacked_on(interfaces, name) if name and name in interfaces else []
    own = [address for each in stack for address in each.addresses if not address.link_local]
    return min(own, key=lambda address: address.bits, default=None)


def address_rules(nic: str, held: list[Held]) -> Iterator[dict[str, Any]]:
    """One for each run of nodes whose addresses rise in equal steps."""
    runs: list[list[Held]] = []
    for each in held:
        run = runs[-1] if runs else []
        step = run and each.address.value - run[-1].address.value
        fits = run and (each.gateway, each.address[1:]) == (run[0].gateway, run[0].address[1:])
        if fits and step and step > 0 and (len(run) == 1 or step == run[1].address.value - run[0].address.value):
            run.append(each)
        else:
            runs.append([each])
    for run in runs:
        rule: dict[str, Any] = {
            "nodes": compress(each.node for each in run),
            "nics": [nic],
            "first": str(run[0].address),
        }
        rule |= {"step": run[1].address.value - run[0].address.value} if run[1:] else {}
        yield rule | ({"gateway": run[0].gateway} if run[0].gateway else {}) | {"managed": False}
