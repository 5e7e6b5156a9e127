"""Faults of a routed fabric, after which real packets take other ways or are lost."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from fabricops.lab.drills.blame import Row, its_device
from fabricops.lab.handle import ROUTED, Lab
from fabricops.lab.injection import NIC, Target, fault, switch_ports
from fabricops.lab.routed import configuration
from fabricops.lab.routed.following import LOST_HOPS
from fabricops.lab.switches import rack
from fabricops.lab.wiring import device_of
from fabricops.model.errors import InputError
from fabricops.model.scope import DRIFT

_ROUTED: dict[str, Any] = {"levels": [ROUTED], "kinds": ["roce"]}
_MENDING = "host-routes"


def _uplinks(lab: Lab, kinds: Sequence[str]) -> list[str]:
    links, switches = lab.links(), lab.site.switches
    ends = (end for end in switch_ports(lab, kinds) if device_of(links[end].peer) in switches)
    return [end for end in ends if switches[device_of(end)].role == "leaf"]


def _leaves(lab: Lab, kinds: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(map(device_of, _uplinks(lab, kinds))))


def _booted_nics(lab: Lab, kinds: Sequence[str]) -> list[str]:
    return [end for end in NIC.choices(lab, kinds) if device_of(end) in lab.booted]


UPLINK, RAIL = Target("LEAF:PORT", _uplinks), Target("NODE:NIC", _booted_nics)


@fault("bgp-session-shut", UPLINK, **_ROUTED)
def bgp_session_shut(lab: Lab, target: str) -> None:
    """The BGP neighbour on an uplink was shut down for maintenance, and forgotten."""
    with rack.editing(lab, device_of(target)) as state:
        configuration.shut(state, target.partition(":")[2])


@fault("bgp-as-duplicate", Target("LEAF,LEAF", _leaves, count=2), **_ROUTED)
def bgp_as_duplicate(lab: Lab, target: str) -> None:
    """A leaf was rebuilt from another's configuration, and kept its AS number."""
    rebuilt, model = target.split(",")
    with rack.editing(lab, rebuilt) as state:
        configuration.set_number(state, configuration.number_of(lab.load(rack.document(model))))


@fault("bgp-one-path", Target("LEAF", _leaves), **_ROUTED)
def bgp_one_path(lab: Lab, target: str) -> None:
    """A leaf has `maximum-paths 1`."""
    with rack.editing(lab, target) as state:
        configuration.limit_paths(state, 1)


@fault("next-hop-missing", UPLINK, **_ROUTED)
def next_hop_missing(lab: Lab, target: str) -> None:
    """An uplink is a next hop for BGP, and not in the kernel's routes."""
    with lab.edit_document(LOST_HOPS) as lost:
        lost[target] = True


def _rail(lab: Lab, target: str) -> tuple[str, str, dict[str, Any]]:
    """A NIC's host, its interface, and its source rule."""
    host, _, nic = target.rpartition(":")
    port = lab.state(host)["ports"][nic]
    rules = json.loads(lab.must(host, ["ip", "-json", "rule", "show", "from", port["addresses"][0].partition("/")[0]]))
    if not rules:
        raise InputError(f"{target} has no source rule: `fabricops apply` gives it one")
    return host, port["netdev"], rules[0]


def _spoil(lab: Lab, name: str, target: str, host: str, *, by: str, mended_by: str) -> None:
    lab.must(host, by)
    lab.save(_MENDING, lab.load(_MENDING, {}) | {f"{name} {target}": mended_by})


def _mend(lab: Lab, name: str, target: str) -> None:
    """A reboot or `apply` may have mended it already."""
    lab.run(device_of(target), lab.load(_MENDING)[f"{name} {target}"])


@fault("rail-gateway-wrong", RAIL, **_ROUTED)
def rail_gateway_wrong(lab: Lab, target: str) -> None:
    """A rail's routes lead to a gateway that is not its leaf's."""
    host, interface, rule = _rail(lab, target)
    [route] = json.loads(lab.must(host, ["ip", "-json", "route", "show", "default", "table", rule["table"]]))
    place = f"dev {interface} table {rule['table']} metric {route.get('metric', 0)}"
    replace = f"ip route replace default {place} proto static via"
    _spoil(lab, "gateway", target, host, by=f"{replace} 203.0.113.1 onlink", mended_by=f"{replace} {route['gateway']}")


@fault("rail-rule-missing", RAIL, **_ROUTED)
def rail_rule_missing(lab: Lab, target: str) -> None:
    """A rail has lost its source rule, and with it its way to the other rails."""
    host, _, rule = _rail(lab, target)
    words = f"from {rule['src']} table {rule['table']} priority {rule['priority']} protocol static"
    _spoil(lab, "rule", target, host, by=f"ip rule delete {words}", mended_by=f"ip rule add {words}")


rail_gateway_wrong.healer(lambda lab, target: _mend(lab, "gateway", target))
rail_rule_missing.healer(lambda lab, target: _mend(lab, "rule", target))

ROWS = (
    Row("bgp-session-shut", "bgp.session", site=ROUTED, purpose=DRIFT),
    Row("bgp-as-duplicate", "bgp.as-number", site=ROUTED),
    Row("bgp-one-path", "bgp.multipath", site=ROUTED, purpose=DRIFT),
    Row("next-hop-missing", "route.next-hops", its_device, site=ROUTED, purpose=DRIFT),
    Row("rail-gateway-wrong", "address.planned", site=ROUTED),
    Row("rail-rule-missing", "address.planned", site=ROUTED),
)
