"""Links, neighbours and counters, from SONiC's `show`."""

from __future__ import annotations

from collections.abc import Mapping

from fabricops.model.evidence import Evidence
from fabricops.switches.platform import Tree
from fabricops.switches.readers import count, fec_named, gbps, json_in, reply, table_rows
from fabricops.switches.state import Link, Neighbour, PortCounters
from fabricops.switches.trees import at

COMMANDS = INTERFACES, LLDP, PAUSES, STORMS, QUEUES, MARKS = (
    "show interfaces status",
    "show lldp table",
    "show pfc counters",
    "show pfcwd stats",
    "show queue counters --json",
    "show queue wredcounters --json",
)


def links(evidence: Evidence) -> dict[str, Link]:
    return {
        row["Interface"]: Link(
            row["Oper"] == "up",
            row["Admin"] != "down",
            gbps(row["Speed"]),
            fec_named(row.get("FEC")),
            alias=row.get("Alias"),
        )
        for row in table_rows(evidence.stdout([INTERFACES]))
        if row["Interface"].startswith("Ethernet")
    }


def neighbours(evidence: Evidence) -> dict[str, list[Neighbour]]:
    found: dict[str, list[Neighbour]] = {}
    for row in table_rows(evidence.stdout([LLDP])):
        neighbour = Neighbour(row["RemoteDevice"], row["RemotePortID"], row["RemotePortDescr"])
        found.setdefault(row["LocalPort"], []).append(neighbour)
    return found


def sources(port: str) -> dict[str, str]:
    return {"pause_received": PAUSES, "discards": QUEUES, "watchdog_storms": STORMS}


def counters(evidence: Evidence, classes: Mapping[str, tuple[int, int]]) -> dict[str, PortCounters]:
    """The watchdog's table lists only the queues that have had a storm."""
    paused, watched = reply(evidence, PAUSES), reply(evidence, STORMS)
    pauses = {next(iter(row.items())): row for row in table_rows(paused)} if paused else {}
    storms = {row["QUEUE"]: row for row in table_rows(watched)} if watched else {}
    queues, marks = (_json(reply(evidence, command)) for command in (QUEUES, MARKS))
    found = {}
    for port, (priority, queue) in classes.items():
        sent, marked, storm = (
            at(queues, port, f"UC{queue}"),
            at(marks, port, f"UC{queue}"),
            storms.get(f"{port}:{queue}"),
        )
        found[port] = PortCounters(
            pause_received=count(pauses.get(("Port Rx", port), {}).get(f"PFC{priority}")),
            pause_sent=count(pauses.get(("Port Tx", port), {}).get(f"PFC{priority}")),
            ecn_marked=count(marked.get("ecnmarkedpacket")),
            discards=count(sent.get("droppacket")),
            packets_sent=count(sent.get("totalpacket")),
            watchdog_storms=count(
                storm["STORM DETECTED/RESTORED"].partition("/")[0] if storm else 0 if watched else None
            ),
            stormed=bool(storm and storm["STATUS"] == "stormed") if watched else None,
        )
    return found


def _json(text: str | None) -> Tree:
    """Without the counters' poll, the reply is a notice."""
    found: Tree = json_in(text) if text and "{" in text else {}
    return found
