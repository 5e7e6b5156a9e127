"""`node_types` and `nodes`."""

from __future__ import annotations

import ipaddress
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from fabricops.intent.sections import host_config
from fabricops.intent.source import KeyPath, Source
from fabricops.model.sections.nodes import Nic, Node, NodeType
from fabricops.model.site import Site


def build_node_type(source: Source, name: str, data: Mapping[str, Any]) -> NodeType:
    path = ("node_types", name)
    has_pods = source.data.get("rollout", {}).get("scheduler") == "kubernetes"
    nics = {key: _nic(key, value, has_pods) for key, value in data["nics"].items()}
    fabrics = source.data.get("fabrics", {})
    nics |= _planes(nic for nic in nics.values() if fabrics.get(nic.fabric, {}).get("kind") == "roce")
    return NodeType(
        name=name,
        nics={
            key: nic
            for key, nic in nics.items()
            if source.known((*path, "nics", key, "fabric"), "fabric", [nic.fabric], fabrics)
        },
        platform=data.get("platform", "bare-metal"),
        gpudirect=data.get("gpudirect"),
        driver=host_config.build_driver(source, (*path, "driver"), data["driver"]) if "driver" in data else None,
        firmware=(
            host_config.build_firmware(source, (*path, "firmware"), data["firmware"]) if "firmware" in data else None
        ),
        bonds={key: tuple(bond["members"]) for key, bond in data.get("bonds", {}).items()},
        gpus=data.get("gpus"),
        ibgda=data.get("ibgda", False),
        network_manager=data.get("network_manager"),
        gpu_vendor=data.get("gpu_vendor", "nvidia"),
        lab_model=data.get("lab_model"),
        image=data.get("image"),
    )


def _planes(nics: Iterable[Nic]) -> dict[str, Nic]:
    """Ethernet ports of one card that share a rail are its planes, in the written order."""
    counts: Counter[tuple[object, ...]] = Counter()
    numbered = {}
    for nic in (nic for nic in nics if nic.rail is not None):
        key = (nic.fabric, nic.rail, nic.pci and nic.pci.rpartition(".")[0])
        numbered[nic.name] = replace(nic, plane=counts[key])
        counts[key] += 1
    return numbered


def _nic(name: str, data: Mapping[str, Any], has_pods: bool) -> Nic:
    values = {"address_in_pods": has_pods and bool(data.get("vfs")) and "subnet" not in data, **data}
    if pci := values.get("pci"):
        values["pci"] = pci.lower() if pci.count(":") == 2 else f"0000:{pci.lower()}"
    description = values.pop("description", ())
    return Nic(name, description=(description,) if isinstance(description, str) else tuple(description), **values)


def build_nodes(source: Source, types: Mapping[str, NodeType]) -> dict[str, Node]:
    """Every node, absent ones included."""
    nodes: dict[str, Node] = {}
    for pattern, data in source.data.get("nodes", {}).items():
        names = source.declare(("nodes", pattern), data)
        if source.known(("nodes", pattern, "type"), "node type", [data["type"]], types):
            nodes |= {name: Node(name, types[data["type"]]) for name in names}
    source.partial |= source.incomplete
    return nodes


def rules(site: Site, source: Source) -> None:
    if any(kind.image for kind in site.node_types.values()):
        _check_images(site, source)
    for kind in site.node_types.values():
        seen: dict[tuple[object, ...], str] = {}
        for nic in kind.nics.values():
            path = ("node_types", kind.name, "nics", nic.name)
            _check_nic(source, path, nic)
            claims = {
                "PCI address and port": nic.pci and (nic.pci, nic.port),
                "device and port": nic.device and (nic.device, nic.port),
                "interface": nic.interface,
                "rail": nic.rail is not None and (nic.fabric, nic.rail, nic.plane),
            }
            for what, claim in claims.items():
                if claim and seen.setdefault((what, claim), nic.name) != nic.name:
                    source.error(path, f"has the same {what} as {seen[what, claim]}", "correct one of the two")
        _check_bonds(source, kind)
        if kind.ibgda and kind.gpu_vendor != "nvidia":
            source.error(("node_types", kind.name, "ibgda"), "sets options of NVIDIA's GPU driver", "remove it")
        if kind.gpus == 0 and kind.needs_gpus:
            source.error(
                ("node_types", kind.name, "gpus"), "is 0, and `gpudirect` or `ibgda` needs a GPU", "correct it"
            )


def _check_images(site: Site, source: Source) -> None:
    from fabricops.hosts.images import disagreements

    for kind, other, what in disagreements(site):
        message = f"{other} boots it too, and needs another {what}"
        source.error(("node_types", kind, "image"), message, "give each its own image, or make the two agree")
    sections = (fabric.subnet_manager for fabric in site.fabrics.values())
    roles = {host.host: "a subnet manager" for each in sections if each and each.managed for host in each.managers}
    rollout = site.rollout
    if rollout.controller and rollout.installs_checker and rollout.node_check and rollout.node_check.managed:
        roles[rollout.controller] = "the checker's timer"
    for host, role in roles.items():
        if host in site.nodes and (own := site.nodes[host].type).image:
            message = f"{host} runs {role}, whose files it would lose at every boot"
            source.error(("node_types", own.name, "image"), message, f"give {host} a node type without `image`")


def _check_bonds(source: Source, kind: NodeType) -> None:
    owners: dict[str, str] = {}
    for bond, members in kind.bonds.items():
        path = ("node_types", kind.name, "bonds", bond, "members")
        source.known(path, "NIC", members, kind.nics)
        for member in members:
            if owners.setdefault(member, bond) != bond:
                source.error(path, f"{member} is already in {owners[member]}", "put each NIC in one bond")


def _check_nic(source: Source, path: KeyPath, nic: Nic) -> None:
    if not (nic.pci or nic.device or nic.interface or nic.description):
        source.error(path, "does not say which card it is", "add `pci`, or else `device`, `interface` or `description`")
    if nic.subnet is None:
        if nic.prefix_length:
            source.error((*path, "prefix_length"), "needs a subnet", "add `subnet`")
        return
    if nic.address_in_pods:
        source.error((*path, "subnet"), "is for the host's address, and the NIC has `address_in_pods`", "remove one")
    try:
        network = ipaddress.ip_network(nic.subnet)
    except ValueError as error:
        source.error((*path, "subnet"), str(error), 'write a network such as "198.18.0.0/24"')
        return
    if not network.prefixlen <= (nic.prefix_length or network.prefixlen) <= network.max_prefixlen:
        fix = f"use {network.prefixlen} to {network.max_prefixlen}"
        source.error((*path, "prefix_length"), f"does not fit in {network}", fix)
