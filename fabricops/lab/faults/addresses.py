"""Faults of RoCE rails' addresses and routes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fabricops.lab.choices import MIXED, RAIL, edit_port, nic_where, node_where, rails
from fabricops.lab.drills.blame import Row
from fabricops.lab.handle import LIGHT, Lab
from fabricops.lab.injection import Target, fault
from fabricops.lab.wiring import device_of
from fabricops.model.sections.nodes import Nic, NodeType

_IN_FOLDERS: dict[str, Any] = {"levels": [LIGHT], "kinds": ["roce"]}


def _follows_in_its_subnet(kind: NodeType, nic: Nic) -> bool:
    earlier = [each for each in rails(kind) if (each.rail or 0) < (nic.rail or 0)]
    return bool(nic.subnet) and not nic.prefix_length and any(each.subnet == nic.subnet for each in earlier)


def _rail_mate(lab: Lab, target: str) -> str:
    """The same NIC on another node of the type."""
    host, _, nic = target.rpartition(":")
    nodes = lab.site.nodes
    return next(f"{name}:{nic}" for name in nodes if name != host and nodes[name].type is nodes[host].type)


def _rails_with_mates(lab: Lab, kinds: Sequence[str]) -> list[str]:
    nodes = lab.site.nodes
    alike = Counter(node.type.name for node in nodes.values())
    return [end for end in RAIL.choices(lab, kinds) if alike[nodes[device_of(end)].type.name] > 1]


@fault("rail-address-missing", nic_where(lambda _, nic: nic.subnet), **_IN_FOLDERS)
def rail_address_missing(lab: Lab, target: str) -> None:
    """A rail came up without its address."""
    with edit_port(lab, target) as (_, port):
        port["addresses"] = []


@fault("rail-address-duplicate", Target("NODE:NIC", _rails_with_mates), **_IN_FOLDERS)
def rail_address_duplicate(lab: Lab, target: str) -> None:
    """A node was rebuilt with another node's address on one rail."""
    host, _, nic = _rail_mate(lab, target).rpartition(":")
    with edit_port(lab, target) as (_, port):
        port["addresses"] = lab.state(host)["ports"][nic]["addresses"]


@fault("gid-missing", RAIL, **_IN_FOLDERS)
def gid_missing(lab: Lab, target: str) -> None:
    """A rail has its address, and no RoCE v2 GID for it."""
    host, _, nic = target.rpartition(":")
    folder = f"/sys/class/infiniband/{lab.state(host)['ports'][nic]['device']}/ports/1"
    lab.write_file(host, f"{folder}/gids/3", ":".join(["0000"] * 8) + "\n")


@fault("source-routing-missing", nic_where(_follows_in_its_subnet), **_IN_FOLDERS)
def source_routing_missing(lab: Lab, target: str) -> None:
    """A rail that shares its subnet has lost its rule, so its packets leave by another rail."""
    host, _, nic = target.rpartition(":")
    with lab.edit(host) as state:
        del state["rules"][nic]


@fault("cross-rail-unroutable", node_where(lambda kind: len({nic.subnet for nic in rails(kind)}) > 1), **_IN_FOLDERS)
def cross_rail_unroutable(lab: Lab, target: str) -> None:
    """A node's first rail has no route beyond its own subnet."""
    with lab.edit(target) as state:
        first = next(iter(state["routes"]))
        state["routes"][first] = [route for route in state["routes"][first] if route[0] != "default"]


ROWS = (
    Row("rail-address-missing", "address.subnet", site=MIXED),
    Row("rail-address-duplicate", "address.duplicate", lambda lab, end: [end, _rail_mate(lab, end)], site=MIXED),
    Row("gid-missing", "roce.gid", site=MIXED),
    Row("source-routing-missing", "route.source", site=MIXED),
    Row("cross-rail-unroutable", "route.cross-rail", site=MIXED),
)
