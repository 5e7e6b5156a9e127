"""Each NIC's address and gateway against the leaf port that it is cabled to."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress

from fabricops.hosts.ip.addressing import addressed_nics, gateway_of
from fabricops.hosts.ip.parse import Prefix, parse_prefix
from fabricops.hosts.nics.targets import nics_by_end
from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Explains, Outcome, Subject, failed, passed, warned
from fabricops.model.sections.cabling import End
from fabricops.switches.routing.endpoints import address_of, serving
from fabricops.switches.routing.links import is_routed
from fabricops.switches.routing.reading import Router
from fabricops.switches.routing.state import Interface, Setup
from fabricops.switches.targets import SwitchTarget, each_switch


def _each_leaf(facts: Facts) -> list[SwitchTarget]:
    return [target for target in facts.memo(each_switch) if target.reach.attached.get(target.switch.name)]


@check("address.gateway", over=_each_leaf)
def address_gateway(target: SwitchTarget) -> Iterator[Outcome]:
    """A NIC's address, gateway and `vrf` fit its leaf port, or on a bridged leaf that port's VLAN.

    Reads: the leaf's interfaces, and the host's addresses and routes. For a host that was not read, intent's
    `addresses` stand in.

    Why: a NIC on its neighbour's /31 has a valid address, a GID and a route, and nothing comes back to it.

    Next: correct the side that the finding names. `fabricops apply` writes the addresses that intent gives.
    """
    facts, fabric = target.facts, target.fabric
    setup = facts.memo(Router, target.switch.name).setup
    cables = [cable for cable in target.reach.attached[target.switch.name] if target.reach.has_cable(cable)]
    addresses = {cable.a: address_of(facts, fabric.name, cable.a) for cable in cables}
    vlans = {cable.a: setup.vlans.get(setup.bundles.get(cable.b.port, cable.b.port), ()) for cable in cables}
    usual = _usual_vlans(addresses, vlans)
    for nic, port, *_ in cables:
        address, above = addresses[nic], [each for each in setup.above(port.port) if each.addresses]
        at_port = {"subject": target.subject_at(port.port), "affects": (nic.device,)}
        if above:
            yield _against(target, nic, port, address, above)._replace(affects=(nic.device,))
        elif vlans[nic] and address and (vlan := usual.get(address.network)) is not None:
            expected, observed = f"VLAN {vlan}, as for the others of {address.network}", f"VLAN {min(vlans[nic])}"
            fits = vlan in vlans[nic]
            yield (
                passed(f"VLAN {vlan}", **at_port) if fits else failed(expected, observed, "correct its VLAN", **at_port)
            )
        elif not vlans[nic] and _should_route(target, setup, port.port):
            yield failed(f"an address or a VLAN for {nic}", "neither", f"configure {port} as its gateway", **at_port)


def _should_route(target: SwitchTarget, setup: Setup, port: str) -> bool:
    """A host that speaks BGP itself needs no gateway. A leaf without any BGP has that finding."""
    routes = bool(setup.peers) and target.facts.memo(is_routed, target.fabric.name)
    return routes and not setup.peers_on(port) and not target.lacks(port)


def _usual_vlans(addresses: dict[End, Prefix | None], vlans: dict[End, Collection[int]]) -> dict[Prefix, int]:
    """For each network of the hosts, the VLAN that most of its access ports are in."""
    seen: dict[Prefix, Counter[int]] = defaultdict(Counter)
    for nic, address in addresses.items():
        if address and len(vlans[nic]) == 1:
            seen[address.network].update(vlans[nic])
    return {network: counts.most_common(1)[0][0] for network, counts in seen.items()}


def _against(target: SwitchTarget, nic: End, port: End, address: Prefix | None, above: list[Interface]) -> Outcome:
    """The host is blamed, unless it has what intent gives it."""
    on_host, at_port = Subject(target.fabric.name, *nic), target.subject_at(port.port)
    interface, declared = serving(above, address) or above[0], target.site.nic(nic)
    if declared and declared.vrf not in (None, interface.vrf):
        symptoms = Explains(("path.vrf",), (str(port),))
        fix = f"move {port} to that VRF"
        return failed(f"the VRF {declared.vrf}", interface.vrf, fix, subject=at_port, explains=symptoms)
    if address is None:
        return passed(interface.addresses[0], subject=at_port)
    planned = target.fabric.addresses.get(nic)
    own = [each for each in interface.addresses if each.bits == address.bits] or list(interface.addresses)
    has = f"{port if interface.vlan is None else f'{port.device}:{interface.name}'} has {own[0]}"
    fits = any(each.network == address.network for each in own) and all(each.value != address.value for each in own)
    gateway = _gateway(target, nic)
    if fits and (gateway is None or gateway.link_local or any(each.value == gateway.value for each in own)):
        return passed(address, subject=on_host)
    as_planned = planned and parse_prefix(planned.address) == address
    as_planned = as_planned and planned and (not fits or (gateway and gateway.address) == planned.gateway)
    subject, whose = (at_port, port) if as_planned else (on_host, nic)
    if not fits:
        expected, observed = f"a free address in {own[0].network}", f"{nic} has {address}"
        return failed(expected, observed, f"correct the address of {whose}", subject=subject, evidence=has)
    # In a VLAN, the gateway may be another switch.
    verdict = failed if interface.vlan is None else warned
    expected, observed = f"the gateway {own[-1].address}", f"{nic} uses {gateway and gateway.address}"
    return verdict(expected, observed, f"correct {whose}", subject=subject, evidence=has)


def _gateway(target: SwitchTarget, nic: End) -> Prefix | None:
    """The one that the host uses; where its routes were not read, intent's."""
    seen, planned = target.facts.memo(nics_by_end).get(nic), target.fabric.addresses.get(nic)
    gateway = planned and planned.gateway
    with suppress(Unreadable, Inapplicable):
        if seen in target.facts.memo(addressed_nics) and seen and seen.nic.rail is not None:
            gateway = gateway_of(target.facts, seen)
    return parse_prefix(gateway) if gateway else None
