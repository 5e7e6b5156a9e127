"""How SONiC routes: CONFIG_DB's interfaces, FRR's configuration and sessions, and the kernel's routes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from fabricops.hosts.ip.parse import parse_prefix
from fabricops.switches.platform import Tree
from fabricops.switches.platforms.sonic.routing_lines import FRR, INTERFACE_TABLES
from fabricops.switches.routing import frr
from fabricops.switches.routing.state import (
    ADAPTIVE,
    DEFAULT_VRF,
    DYNAMIC,
    Balancing,
    Interface,
    Peer,
    Setup,
    as_number,
)
from fabricops.switches.routing.support import RoutingSupport
from fabricops.switches.trees import at

_APART = "its BGP is not in CONFIG_DB: save `show runningconfiguration all`, which has FRR's configuration too"


def setup(tree: Tree) -> Setup:
    tables, interfaces, vlans = at(tree, "routing"), dict[str, Interface](), defaultdict(set)
    for key, entry in (each for name in INTERFACE_TABLES for each in at(tables, name).items()):
        name, _, address = key.partition("|")
        own = interfaces.get(name) or Interface(name, vlan=int(name[4:]) if name.startswith("Vlan") else None)
        addresses = (*own.addresses, parse_prefix(address)) if address else own.addresses
        interfaces[name] = own._replace(addresses=addresses, vrf=entry.get("vrf_name") or own.vrf)
    for vlan, port in (key.split("|") for key in at(tables, "VLAN_MEMBER")):
        vlans[port].add(int(vlan.removeprefix("Vlan")))
    modes = " ".join(entry.get("assign_mode", "") for entry in at(tables, "ARS_OBJECT").values())
    return Setup(
        interfaces,
        frr.peers(tables[FRR]) if FRR in tables else list(_peers(tables)),
        {port: bundle for bundle, port in (key.split("|") for key in at(tree, "PORTCHANNEL_MEMBER"))},
        vlans,
        Balancing(ADAPTIVE if "per_packet" in modes else DYNAMIC) if at(tables, "ARS_PROFILE") else None,
        doubt=None if FRR in tables or "BGP_NEIGHBOR" in tables else _APART,
    )


def _peers(tables: Tree) -> Iterator[Peer]:
    for key, entry in at(tables, "BGP_NEIGHBOR").items():
        vrf, _, name = key.rpartition("|")
        own = as_number(at(tables, "BGP_GLOBALS", vrf or DEFAULT_VRF).get("local_asn"))
        shut = entry.get("admin_status") in ("down", "false")
        yield Peer(name, as_number(entry.get("asn")), own, shut, vrf or DEFAULT_VRF)


SUPPORT = RoutingSupport(setup, frr.sessions, frr.routes, runs_frr=True)
