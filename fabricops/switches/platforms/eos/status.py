"""Links, neighbours and counters, from EOS's JSON."""

from __future__ import annotations

from collections.abc import Mapping

from fabricops.model.evidence import Evidence
from fabricops.switches.platform import Tree
from fabricops.switches.readers import count, json_in, json_of, reply, total
from fabricops.switches.state import Link, Neighbour, PortCounters
from fabricops.switches.trees import at

COMMANDS = INTERFACES, LLDP, PAUSES, MARKS, DROPS = (
    "show interfaces | json",
    "show lldp neighbors detail | json",
    "show priority-flow-control counters | json",
    "show qos interfaces ecn counters queue | json",
    "show interfaces counters queue drops | json",
)


def links(evidence: Evidence) -> dict[str, Link]:
    return {
        name: Link(
            body["lineProtocolStatus"] == "up", body["interfaceStatus"] != "disabled", body["bandwidth"] / 1e9 or None
        )
        for name, body in json_of(evidence, INTERFACES)["interfaces"].items()
        if name.startswith("Ethernet")
    }


def neighbours(evidence: Evidence) -> dict[str, list[Neighbour]]:
    heard = {name: body["lldpNeighborInfo"] for name, body in json_of(evidence, LLDP)["lldpNeighbors"].items()}
    return {name: [_neighbour(each) for each in found] for name, found in heard.items() if found}


def _neighbour(body: Tree) -> Neighbour:
    port = body["neighborInterfaceInfo"]
    system = body.get("systemName") or body["chassisId"]
    return Neighbour(system, port["interfaceId"].strip('"'), port.get("interfaceDescription", ""))


def sources(port: str) -> dict[str, str]:
    return {"pause_received": PAUSES, "discards": DROPS}


def counters(evidence: Evidence, classes: Mapping[str, tuple[int, int]]) -> dict[str, PortCounters]:
    """Pauses are counted for all priorities together."""
    interfaces = at(json_in(reply(evidence, INTERFACES) or "{}"), "interfaces")
    pauses, marks, drops = (json_in(reply(evidence, command) or "{}") for command in (PAUSES, MARKS, DROPS))
    found = {}
    for port, (priority, queue) in classes.items():
        own, paused = at(interfaces, port, "interfaceCounters"), at(pauses, "interfaceCounters", port)
        dropped = at(drops, "egressQueueCounters", "interfaces", port, "ucastQueues", "trafficClasses", f"TC{priority}")
        changes = count(own.get("linkStatusChanges"))
        found[port] = PortCounters(
            pause_received=count(paused.get("rxFrames")),
            pause_sent=count(paused.get("txFrames")),
            ecn_marked=count(at(marks, "intfQueueCounters", port, "queueCounters").get(str(queue))),
            discards=total(each["droppedPackets"] for each in at(dropped, "dropPrecedences").values()),
            receive_errors=count(own.get("totalInErrors")),
            link_downs=None if changes is None else changes // 2,
        )
    return found
