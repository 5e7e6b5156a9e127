"""Captures and cable sheets as graphs."""

from __future__ import annotations

from collections.abc import Collection

from fabricops.infiniband.subnet.naming import NamedSubnet
from fabricops.model.sections.cabling import Cable
from fabricops.netbox.plans import plans_in
from fabricops.netbox.records import Records
from fabricops.topology.names import ETHERNET_PORT
from fabricops.topology.network import Network


def captured_network(name: str, subnet: NamedSubnet) -> Network:
    guids = {switch: chip.guid for switch, chip in subnet.chips.items()}
    guids |= {str(end): port.node_guid for end, port in subnet.ports.items()}
    return Network(name, subnet.chips, list(subnet.links), guids=guids)


def is_ethernet(cables: Collection[Cable]) -> bool:
    return any(ETHERNET_PORT.fullmatch(end.port) for cable in cables for end in (cable.a, cable.b))


def sheet_network(name: str, cables: Collection[Cable]) -> Network:
    """A sheet does not say which devices are switches, but their ports do: they are numbers, or named like swp1."""
    ends = [end for cable in cables for end in (cable.a, cable.b)]
    if is_ethernet(cables):
        switches = {end.device for end in ends if ETHERNET_PORT.fullmatch(end.port)}
    else:
        switches = {end.device for end in ends if end.port.isdecimal()}
    turned = [
        cable._replace(a=cable.b, b=cable.a) if cable.a.device in switches and cable.b.device not in switches else cable
        for cable in cables
    ]
    return Network(name, switches, turned)


def netbox_network(name: str, records: Records) -> Network:
    """The connected cables of all its fabrics."""
    plans, _ = plans_in(records)
    cables = [cable for plan in plans for cable in plan.connected]
    switches = {end.device for cable in cables for end in cable[:2]} & {name for plan in plans for name in plan.ports}
    return Network(name, switches, cables)
