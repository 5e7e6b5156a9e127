"""Making FRR follow the emulated switches' configurations, and waiting until its routes have settled."""

from __future__ import annotations

import json
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fabricops.lab.handle import Lab
from fabricops.lab.programs import wait_for
from fabricops.lab.routed import configuration, switch
from fabricops.lab.switches import rack
from fabricops.lab.switches.emulator import State

LOST_HOPS = "lost-next-hops"
"""The lab's document of the `switch:port` that faults have taken out of the kernel's routes."""
_LOADED = "frr"
_QUIET_S = 1.5


def follow(lab: Lab) -> None:
    states = {name: lab.load(rack.document(name)) for name in rack.emulated(lab)}
    loaded, lost = lab.load(_LOADED, {}), lab.load(LOST_HOPS, {})
    wanted = {name: configuration.frr_text(state, seat) for seat, (name, state) in enumerate(states.items(), start=1)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: _load(lab, name, wanted[name]), (n for n in states if wanted[n] != loaded.get(n))))
    for name in {end.partition(":")[0] for end in loaded.get(LOST_HOPS, ()) if end not in lost}:
        switch.must(lab.record["id"], name, ["vtysh", "-c", "clear bgp *"])
    lab.save(_LOADED, wanted | {LOST_HOPS: list(lost)})
    _settle(lab, states)
    for name, _, port in (end.partition(":") for end in lost):
        _drop_next_hop(lab, name, port)


def _load(lab: Lab, name: str, text: str) -> None:
    reload = "cat > /run/frr.conf && /usr/lib/frr/frr-reload.py --reload --stdout --log-level warning /run/frr.conf"
    switch.must(lab.record["id"], name, ["sh", "-c", reload], text)


def _routes(lab: Lab, name: str) -> list[dict[str, Any]]:
    routes: list[dict[str, Any]] = json.loads(switch.must(lab.record["id"], name, ["ip", "-json", "route"]))
    return routes


def _settle(lab: Lab, states: dict[str, State]) -> None:
    links = lab.links()

    def should_be_up(end: str) -> bool:
        ends = [each.partition(":")[::2] for each in (end, links[end].peer)]
        return links[end].up and not any(configuration.is_shut(states[name], port) for name, port in ends)

    def has_its_sessions(name: str) -> bool:
        summary = json.loads(switch.must(lab.record["id"], name, ["vtysh", "-c", "show bgp summary json"]))
        peers = summary.get("ipv4Unicast", {}).get("peers", {})
        seen = (
            (port, peers.get(peer, {}).get("state") == "Established") for port, peer in states[name]["peers"].items()
        )
        return all(is_up == should_be_up(f"{name}:{port}") for port, is_up in seen)

    last: list[Any] = [None]

    def has_settled() -> bool:
        time.sleep(_QUIET_S if last[0] else 0)
        before, last[0] = last[0], [_routes(lab, name) for name in states]
        return bool(before == last[0]) and all(map(has_its_sessions, states))

    wait_for("BGP's sessions", lambda: all(map(has_its_sessions, states)))
    wait_for("the routes to settle", has_settled)


def _drop_next_hop(lab: Lab, name: str, port: str) -> None:
    """Behind FRR's back, which goes on showing the next hop as installed."""
    lines = []
    for route in _routes(lab, name):
        hops = [hop for hop in route.get("nexthops", ()) if hop["dev"] != port]
        if hops and len(hops) < len(route["nexthops"]):
            gateways = (f"inet6 {hop['via']['host']}" if "via" in hop else hop["gateway"] for hop in hops)
            onlink = (" onlink" * ("onlink" in hop["flags"]) for hop in hops)
            kept = (
                f"nexthop via {via} dev {hop['dev']}{flag}"
                for hop, via, flag in zip(hops, gateways, onlink, strict=True)
            )
            lines.append(f"route replace {route['dst']} proto bgp metric {route['metric']} {' '.join(kept)}\n")
    switch.must(lab.record["id"], name, ["ip", "-batch", "-"], "".join(lines))
