"""Links, neighbours and counters, from `nv show`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence

from fabricops.model.evidence import Evidence
from fabricops.switches.platform import Tree
from fabricops.switches.readers import count, fec_named, gbps, json_in, json_of, reply, total
from fabricops.switches.state import Link, Neighbour, PortCounters
from fabricops.switches.trees import at

INTERFACES = "nv show interface -o json"
COUNTERS = "nv show interface {} counters -o json"
WATCHDOG = "nv show interface {} qos pfc-watchdog"


def commands(ports: Sequence[str]) -> list[str]:
    return [INTERFACES, *(each.format(shlex.quote(port)) for each in (WATCHDOG, COUNTERS) for port in ports)]


def _ports(evidence: Evidence) -> Tree:
    found = {name: body for name, body in json_of(evidence, INTERFACES).items() if name.startswith("swp")}
    if not found:
        raise ValueError("it lists no swp port")
    return found


def links(evidence: Evidence) -> dict[str, Link]:
    return {name: _link(body["link"]) for name, body in _ports(evidence).items() if at(body, "link")}


def _link(link: Tree) -> Link:
    up = link["oper-status"] == "up" if "oper-status" in link else "up" in link["state"]
    # A port without a link shows `none` for its FEC, whatever is configured.
    fec = None if link.get("fec") == "none" else fec_named(link.get("fec"))
    return Link(up, link.get("admin-status") != "down", gbps(link.get("speed") or ""), fec)


def neighbours(evidence: Evidence) -> dict[str, list[Neighbour]]:
    heard = {name: at(body, "lldp", "neighbor") for name, body in _ports(evidence).items()}
    return {name: [_neighbour(*each) for each in found.items()] for name, found in heard.items() if found}


def _neighbour(name: str, body: Tree) -> Neighbour:
    port = at(body, "port")
    return Neighbour(at(body, "chassis").get("system-name") or name, port["name"], port.get("description", ""))


def sources(port: str) -> dict[str, str]:
    shown = dict.fromkeys(("pause_received", "discards", "receive_errors"), COUNTERS.format(shlex.quote(port)))
    return shown | {"watchdog_storms": WATCHDOG.format(shlex.quote(port))}


def counters(evidence: Evidence, classes: Mapping[str, tuple[int, int]]) -> dict[str, PortCounters]:
    ports, found = json_in(reply(evidence, INTERFACES) or "{}"), {}
    for port, (priority, queue) in classes.items():
        shown, watched = (reply(evidence, each.format(shlex.quote(port))) for each in (COUNTERS, WATCHDOG))
        body = json_in(shown) if shown else {}
        pauses, sent = at(body, "qos", "pfc-stats", str(priority)), at(body, "qos", "egress-queue-stats", str(queue))
        storms = re.search(rf"^\s*{queue}\s+(OK|DEADLOCK)\s+(\d+)", watched or "", re.M)
        found[port] = PortCounters(
            pause_received=count(pauses.get("rx-pause-frames")),
            pause_sent=count(pauses.get("tx-pause-frames")),
            ecn_marked=count(sent.get("ecn-marked-frames")),
            discards=total(sent.get(name) for name in ("tx-uc-buffer-discards", "wred-discards")),
            packets_sent=count(sent.get("tx-frames")),
            watchdog_storms=int(storms[2]) if storms else None,
            stormed=storms[1] == "DEADLOCK" if storms else None,
            receive_errors=count(body.get("in-errors")),
            link_downs=count(at(ports, port, "counters", "link").get("carrier-down-count")),
        )
    return found
