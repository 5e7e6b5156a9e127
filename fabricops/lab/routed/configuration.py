"""A routed switch's BGP: as its emulator's configuration has it, and as FRR's that follows from that.

Every leaf has an AS number of its own, and each tier above them shares one. A link between two Cumulus switches is
unnumbered, and one that has SONiC at an end is a /31.
"""

from __future__ import annotations

import ipaddress
from collections import defaultdict
from typing import Any, NamedTuple

from fabricops.lab.switches.emulator import SECRET, State
from fabricops.model.site import Site

_LINKS = ipaddress.IPv4Network("198.19.0.0/16")
_FIRST_LEAF, _FIRST_TIER = 4200000101, 4200000001


class Plan(NamedTuple):
    """`addresses` and `peers` are by port. A peer is its address, or the port itself, with its AS number."""

    number: int
    addresses: dict[str, str]
    peers: dict[str, tuple[str, int]]


def plans(site: Site) -> dict[str, Plan]:
    switches = [switch for switch in site.switches.values() if switch.platform]
    roles = sorted({switch.role for switch in switches})
    numbers = {
        s.name: _FIRST_LEAF + n if s.role == "leaf" else _FIRST_TIER + roles.index(s.role)
        for n, s in enumerate(switches)
    }
    found, pairs = {name: Plan(number, {}, {}) for name, number in numbers.items()}, _LINKS.subnets(new_prefix=31)
    for fabric in (each for each in site.fabrics.values() if each.kind == "roce"):
        for a, b, *_ in fabric.cables:
            if planned := fabric.addresses.get(a):
                found[b.device].addresses[b.port] = f"{planned.gateway}/{planned.address.partition('/')[2]}"
            elif a.device in found:
                numbered = "sonic" in (site.switches[a.device].platform, site.switches[b.device].platform)
                pair = list(next(pairs))
                for side, (own, far) in enumerate(((a, b), (b, a))):
                    found[own.device].peers[own.port] = (
                        str(pair[1 - side]) if numbered else own.port,
                        numbers[far.device],
                    )
                    found[own.device].addresses.update({own.port: f"{pair[side]}/31"} if numbered else {})
    return found


def configure(state: State, plan: Plan) -> None:
    """Each session expects any AS number but its own, as is usual in data centres."""
    running, peers = state["running"], [name for name, _ in plan.peers.values()]
    state["peers"] = {port: name for port, (name, _) in plan.peers.items()}
    if state["platform"] == "sonic":
        running["INTERFACE"] = {key: {} for port, own in plan.addresses.items() for key in (port, f"{port}|{own}")}
        running["BGP_NEIGHBOR"] = {name: {"admin_status": "up"} for name in peers}
    else:
        for port, own in plan.addresses.items():
            running["interface"][port]["ip"] = {"address": {own: {}}}
        neighbours = {name: {"remote-as": "external"} for name in peers}
        bgp = {"enable": "on", "neighbor": neighbours, "peer-group": {"SPARE": {"password": SECRET}}}
        running["vrf"] = {"default": {"router": {"bgp": bgp}}}
    set_number(state, plan.number)


def _bgp(state: State) -> dict[str, Any]:
    bgp: dict[str, Any] = state["running"]["vrf"]["default"]["router"]["bgp"]
    return bgp


def number_of(state: State) -> int:
    if state["platform"] == "sonic":
        return int(state["running"]["DEVICE_METADATA"]["localhost"]["bgp_asn"])
    return int(state["running"]["router"]["bgp"]["autonomous-system"])


def set_number(state: State, number: int) -> None:
    if state["platform"] == "sonic":
        state["running"]["DEVICE_METADATA"]["localhost"]["bgp_asn"] = str(number)
    else:
        state["running"].setdefault("router", {})["bgp"] = {"autonomous-system": str(number), "enable": "on"}


def shut(state: State, port: str) -> None:
    if state["platform"] == "sonic":
        state["running"]["BGP_NEIGHBOR"][state["peers"][port]]["admin_status"] = "down"
    else:
        _bgp(state)["neighbor"][state["peers"][port]]["shutdown"] = "on"


def is_shut(state: State, port: str) -> bool:
    if state["platform"] == "sonic":
        return bool(state["running"]["BGP_NEIGHBOR"][state["peers"][port]]["admin_status"] == "down")
    return bool(_bgp(state)["neighbor"][state["peers"][port]].get("shutdown") == "on")


def limit_paths(state: State, paths: int) -> None:
    """CONFIG_DB has no field for it: on SONiC it is typed into vtysh."""
    if state["platform"] == "sonic":
        state["maximum_paths"] = paths
    else:
        _bgp(state)["address-family"] = {"ipv4-unicast": {"multipaths": {"ebgp": str(paths)}}}


def frr_text(state: State, seat: int) -> str:
    """With next hop objects, FRR 8.4 does not give a link back to the kernel's routes once it has flapped."""
    running, paths = state["running"], state.get("maximum_paths")
    lines: dict[str, list[str]] = defaultdict(list)
    if state["platform"] == "sonic":
        held = [key.split("|") for key in running["INTERFACE"] if "|" in key]
    else:
        ports = ((port, body) for port, body in running["interface"].items() if port in state["ports"])
        held = [[port, own] for port, body in ports for own in body.get("ip", {}).get("address", ())]
        paths = _bgp(state).get("address-family", {}).get("ipv4-unicast", {}).get("multipaths", {}).get("ebgp")
    for port, own in held:
        lines[f"interface {port}"].append(f"ip address {own}")
    bgp = [f"bgp router-id 192.0.2.{seat}", "bgp bestpath as-path multipath-relax", "coalesce-time 10"]
    bgp += ["neighbor SPARE peer-group", f"neighbor SPARE password {SECRET}"]
    for port, name in state["peers"].items():
        lines[f"interface {port}"] += ["ipv6 nd ra-interval 1"] * (name == port)
        bgp += [
            f"neighbor {name}{' interface' * (name == port)} remote-as external",
            f"neighbor {name} timers connect 1",
        ]
        bgp += [f"neighbor {name} timers 30 90", *[f"neighbor {name} shutdown"] * is_shut(state, port)]
    family = ["redistribute connected", *([f"maximum-paths {paths}"] if paths else [])]
    bgp += ["address-family ipv4 unicast", *(f" {line}" for line in family), "exit-address-family"]
    lines[f"router bgp {number_of(state)}"] = bgp
    blocks = ("\n ".join([head, *body]) + "\nexit" for head, body in lines.items() if body)
    head = ["frr defaults datacenter", f"hostname {state['name']}", "no zebra nexthop kernel enable"]
    return "\n".join([*head, "service integrated-vtysh-config", *blocks, ""])
