"""How NX-OS routes: its configuration, its sessions and its routes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from fabricops.model.change import Impact
from fabricops.model.hostlist import natural_key
from fabricops.switches.platform import Tree
from fabricops.switches.platforms.nxos.routing_lines import ALL, PROFILE
from fabricops.switches.readers import json_in
from fabricops.switches.routing.lines import first, flattened, interfaces_in, port_list
from fabricops.switches.routing.state import DYNAMIC, TUNNEL, Balancing, Peer, Route, Setup, as_number, is_address
from fabricops.switches.routing.support import Ask, RoutingSupport
from fabricops.switches.trees import at


def setup(tree: Tree) -> Setup:
    lines, peers = at(tree, "routing"), list[Peer]()
    for head, body in lines.items():
        if head.startswith("router bgp "):
            like = Peer("", local_as=as_number(head.split()[-1]))
            peers += _peers(body, body, like)
            for line in (line for line in body if line.startswith("vrf ")):
                peers += _peers(body[line], body, like._replace(vrf=line.split()[1]))
    ports = at(tree, "balancing").get("ports")
    balancing = Balancing(DYNAMIC, None if ALL in ports else ports) if ports else None
    return dataclasses.replace(interfaces_in(lines, "port-channel"), peers=peers, balancing=balancing)


def _peers(instance: Tree, top: Tree, like: Peer) -> Iterator[Peer]:
    families = [line for head, inner in instance.items() if head.startswith("address-family") for line in inner]
    for head, body in instance.items():
        kind, _, rest = head.partition(" ")
        if kind == "neighbor":
            name, _, options = rest.partition(" ")
            template = first(body, r"inherit peer (\S+)")
            own = [options, *flattened(body), *flattened(at(top, f"template peer {template}"))]
            yield like._replace(
                name=name if is_address(name) else port_list(name)[0],
                remote_as=as_number(first(own, r"remote-as (\S+).*")),
                local_as=as_number(first(own, r"local-as (\S+).*")) or like.local_as,
                shut="shutdown" in own or "shutdown" in top,
                paths=int(first(families, r"maximum-paths (\d+)") or 1),
                across_as="bestpath as-path multipath-relax" in instance,
                tolerates_loops=bool(first(own, "allowas-in.*|as-override|default-originate.*")),
            )


def _rows(document: Any, *names: str) -> list[Any]:
    """The rows of nested tables. A table of one row holds an object, and an empty one is left out."""
    found = [document]
    for name in names:
        tables = [row[f"TABLE_{name}"][f"ROW_{name}"] for row in found if f"TABLE_{name}" in row]
        found = [row for rows in tables for row in (rows if isinstance(rows, list) else [rows])]
    return found


def sessions(ask: Ask) -> dict[str, str]:
    document, found = json_in(ask("show bgp all summary vrf all | json")), {}
    if "TABLE_vrf" not in document:
        raise LookupError("TABLE_vrf")
    for row in _rows(document, "vrf", "af", "saf", "neighbor"):
        interface = row["neighborid"].partition("%")[2]
        found[port_list(interface)[0] if interface else row["neighborid"]] = row["state"]
    return found


def routes(ask: Ask, vrf: str, prefix: str) -> Iterator[Route]:
    for which in (f"{prefix} longer-prefixes", prefix, "0.0.0.0/0"):
        document = json_in(ask(f"show ip route {which} vrf {vrf} | json").strip() or "{}")
        for row in _rows(document, "vrf", "addrf", "prefix"):
            paths = [path for path in _rows(row, "path") if str(path["ubest"]).lower() == "true"]
            yield Route(row["ipprefix"], tuple(_hop(path, vrf) for path in paths if path.get("ifname") != "Null0"))


def _hop(path: dict[str, Any], vrf: str) -> str:
    """A route from BGP names its gateway alone."""
    if path.get("nexthop-vrf-name", vrf) != vrf:
        return TUNNEL
    return str(port_list(path["ifname"])[0] if "ifname" in path else path["ipnexthop"])


def balance(tree: Tree, mode: str, ports: Sequence[str]) -> None:
    profile = at(tree, "balancing")
    if mode != DYNAMIC:
        tree.pop("balancing", None)
    elif ALL not in profile.get("ports", ()):
        listed = sorted({*profile.get("ports", ()), *ports}, key=natural_key)
        tree["balancing"] = {"ports": listed, "others": profile.get("others", [])}


def awaits_reload(ask: Ask) -> bool:
    return PROFILE in ask("show system config reload-pending")


SUPPORT = RoutingSupport(
    setup,
    sessions,
    routes,
    balance,
    (DYNAMIC,),
    lambda tree: (Impact.NONE, "it takes effect when you next reload the switch"),
    awaits_reload=awaits_reload,
)
