"""`fabrics`: each one put together from its sections, and the rules on its shape."""

from __future__ import annotations

import math
from collections.abc import Mapping

from fabricops.intent.cabling import expand_cabling
from fabricops.intent.sections import ethernet, routing, subnet
from fabricops.intent.source import Source
from fabricops.model.hostlist import compress
from fabricops.model.sections.nodes import Node
from fabricops.model.site import Fabric, Site
from fabricops.topology.network import oversubscription, planned_network

_ONLY_FOR = {
    "infiniband": ("subnet_manager", "partitions", "traffic_classes"),
    "roce": ("qos", "mtu", "routing"),
}


def build_fabric(source: Source, name: str, nodes: Mapping[str, Node]) -> Fabric:
    data = source.data["fabrics"][name]
    for kind, keys in _ONLY_FOR.items():
        for key in keys:
            if kind != data["kind"] and key in data:
                source.error(("fabrics", name, key), f"applies only to `kind: {kind}`", "remove it")
                del data[key]
    for key in ("switches", "cabling", "out_of_service") if data["kind"] not in _ONLY_FOR else ():
        if data.pop(key, None) is not None:
            source.error(("fabrics", name, key), f"is not checked on `kind: {data['kind']}`", "remove it")
    switches = ethernet.build_switches(source, name)
    cables = expand_cabling(source, name, nodes, switches)
    absent = source.absent
    reserved = {each for each in (cables if absent else ()) if each.a.chassis in absent or each.b.chassis in absent}
    return Fabric(
        name=name,
        kind=data["kind"],
        rate_gbps=data.get("rate_gbps"),
        mtu=data.get("mtu"),
        max_oversubscription=data.get("max_oversubscription"),
        min_capacity_percent=data.get("min_capacity_percent", Fabric.min_capacity_percent),
        switches={key: switch for key, switch in switches.items() if key not in source.absent},
        cables=tuple(cable for cable in cables if not reserved or cable not in reserved),
        reserved_cables=tuple(cable for cable in cables if reserved and cable in reserved),
        qos=ethernet.build_qos(data["qos"]) if "qos" in data else None,
        **subnet.build_subnet(source, name, nodes),
        **routing.build_routing(source, name, nodes),
    )


def rules(site: Site, source: Source) -> None:
    if source.partial or source.incomplete:  # both rules need every cable
        return
    for fabric in site.fabrics.values():
        if fabric.cables:
            _check_every_nic_is_cabled(site, source, fabric)
        if fabric.max_oversubscription:
            _check_oversubscription(site, source, fabric, fabric.max_oversubscription)


def _check_every_nic_is_cabled(site: Site, source: Source, fabric: Fabric) -> None:
    reserved = {cable.a for cable in fabric.reserved_cables}
    loose = [end for end in site.nics_on(fabric.name) if end not in fabric.cable_at and end not in reserved]
    for nic in dict.fromkeys(end.port for end in loose):
        message = f"gives no cable to {nic} of {compress(end.device for end in loose if end.port == nic)}"
        source.warn(("fabrics", fabric.name, "cabling"), message, "add a rule; until then its cabling is not checked")


def _check_oversubscription(site: Site, source: Source, fabric: Fabric, limit: float) -> None:
    if len(fabric.switches) < 2:
        return
    leaves = {name for name, switch in fabric.switches.items() if switch.role == "leaf"}
    every = oversubscription(planned_network(site, fabric).cables, fabric.switches, leaves)
    ratios = {leaf: ratio for leaf, ratio in every.items() if limit * 1.000001 < ratio < math.inf}
    path = ("fabrics", fabric.name, "max_oversubscription")
    if ratios:
        message = f"{compress(ratios)} is oversubscribed by up to {max(ratios.values()):.3g} to 1, above {limit:g}"
        source.error(path, message, "add uplinks, move nodes to another leaf, or raise the limit")
    if cut_off := [leaf for leaf, ratio in every.items() if ratio == math.inf]:
        source.error(path, f"{compress(cut_off)} has nodes and no uplink", "add uplinks, or remove the limit")
