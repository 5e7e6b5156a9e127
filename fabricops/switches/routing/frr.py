"""FRR over the Linux kernel, which is how Cumulus Linux and SONiC route."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from fabricops.model.evidence import Inapplicable
from fabricops.switches.readers import json_in
from fabricops.switches.routing.lines import AS_NUMBER, NEIGHBOURS, neighbours_in, printed, pruned
from fabricops.switches.routing.state import DEFAULT_VRF, TUNNEL, Peer, Route, as_number
from fabricops.switches.routing.support import Ask
from fabricops.switches.trees import indented

SUMMARY = "sudo -n vtysh -c 'show bgp vrf all summary json'"
_INSTANCE = rf"router bgp ({AS_NUMBER})(?: vrf (\S+))?"
_UNUSED = {"dead", "linkdown", "rt_offload_failed"}


def abridged(configuration: str) -> str:
    kept = {_INSTANCE: {**NEIGHBOURS, "address-family ipv[46] unicast": NEIGHBOURS}}
    return "\n".join(printed(pruned(indented(configuration), kept), " "))


def peers(configuration: str) -> list[Peer]:
    found = []
    for head, body in indented(configuration).items():
        if instance := re.fullmatch(_INSTANCE, head):
            like = Peer("", local_as=as_number(instance[1]), vrf=instance[2] or DEFAULT_VRF, across_as=False)
            found += neighbours_in(body, like)
    return found


def sessions(ask: Ask) -> dict[str, str]:
    """`peerState` reads OK for a dead session too, so only `state` tells."""
    vrfs = json_in(ask(SUMMARY)).values()
    families = (vrf[name] for vrf in vrfs for name in ("ipv4Unicast", "ipv6Unicast") if name in vrf)
    return {name: peer["state"] for family in families for name, peer in family.get("peers", {}).items()}


def routes(ask: Ask, vrf: str, prefix: str) -> Iterator[Route]:
    """From the kernel, since FRR may show next hops as installed that the kernel does not have."""
    version = 6 if ":" in prefix else 4
    table = "" if vrf == DEFAULT_VRF else f" vrf {shlex.quote(vrf)}"
    for selector in ("root", "match"):
        entries = json.loads(ask(f"ip -{version} -json route show{table} {selector} {prefix}").strip() or "[]")
        for entry in sorted(entries, key=lambda entry: entry.get("metric", 0)):
            to = {4: "0.0.0.0/0", 6: "::/0"}[version] if entry["dst"] == "default" else entry["dst"]
            forwards = entry.get("type", "unicast") == "unicast" and _UNUSED.isdisjoint(entry.get("flags", ()))
            hops = entry.get("nexthops", [entry]) if forwards else ()
            yield Route(to, tuple(_hop(hop, vrf) for hop in hops if _UNUSED.isdisjoint(hop.get("flags", ()))))


def _hop(hop: dict[str, Any], vrf: str) -> str:
    if "dev" not in hop and "nhid" in hop:
        raise Inapplicable("its routes use next hop objects that `ip route` does not spell out")
    is_port = re.match("swp|bond|Ethernet|PortChannel", hop["dev"])
    return TUNNEL if vrf != DEFAULT_VRF and "onlink" in hop.get("flags", ()) and not is_port else str(hop["dev"])
