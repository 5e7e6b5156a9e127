"""The NICs of a routed fabric, each with the interface of its leaf that serves it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fabricops.hosts.ip.addressing import addressed_nics
from fabricops.hosts.ip.parse import Prefix, parse_prefix
from fabricops.hosts.nics.targets import nics_by_end
from fabricops.model.facts import Facts
from fabricops.model.sections.cabling import End
from fabricops.switches.routing.reading import known_router
from fabricops.switches.routing.state import Interface


class Endpoint(NamedTuple):
    """`address` is the NIC's own where that fits its leaf port, and otherwise one that would."""

    nic: End
    port: End
    interface: Interface
    address: Prefix

    @property
    def table(self) -> tuple[str, str]:
        return self.port.device, self.interface.vrf


def address_of(facts: Facts, fabric: str, nic: End) -> Prefix | None:
    """What the host has, or else what intent gives it."""
    target = facts.memo(nics_by_end).get(nic)
    if seen := target and facts.memo(addressed_nics).get(target):
        return seen.address
    planned = facts.site.fabrics[fabric].addresses.get(nic)
    return parse_prefix(planned.address) if planned else None


def serving(above: Sequence[Interface], address: Prefix | None) -> Interface | None:
    """Of the interfaces above a port, the one for this address; failing that, the only one."""
    addressed = [each for each in above if any(own.length < own.bits for own in each.addresses)]
    facing = (each for each in addressed if address and each.faces(address))
    return next(facing, addressed[0] if len(addressed) == 1 else None)


def endpoints_of(facts: Facts, fabric: str) -> list[Endpoint]:
    """Those of the nodes in scope, or of all where it has only switches. A NIC without a link is left out."""
    site, found = facts.site, []
    nodes = set(facts.scope.nodes or site.nodes)
    for nic, port, *_ in site.fabrics[fabric].cables_of(nodes):
        router = known_router(facts, port.device) if nic.device in nodes and port.device in site.switches else None
        if router and not router.is_down(port.port):
            address = address_of(facts, fabric, nic)
            if interface := serving(router.setup.above(port.port), address):
                if not (address and interface.faces(address)):
                    own = min((each for each in interface.addresses if each.length < each.bits), key=lambda a: a.bits)
                    address = own._replace(value=own.value ^ 1)
                found.append(Endpoint(nic, port, interface, address))
    return sorted(found, key=lambda each: (each.address.bits, each.address.value))
