"""AMD's `nicctl`. Without `-p`, an update reaches every port, and the classification type always does."""

from __future__ import annotations

import getopt
import sys

from fabricops.lab.machine.machine import Machine
from fabricops.lab.machine.parts import pollara
from fabricops.lab.machine.state import State

PROGRAMS = ("nicctl",)
_OPTIONS = """
classification-type dscp priority no-drop dwrr rate-limit pause-type rx-pause tx-pause cnp-dscp token-bucket-size
ai-rate hai-rate alpha-update-interval alpha-update-g initial-alpha-value rate-increase-byte-count
rate-reduce-monitor-period rate-increase-threshold rate-increase-interval
"""
_SWITCH = {"enable": 1, "disable": 0}


def present(machine: Machine, program: str) -> bool:
    return machine.read().get("nic_model") == "pollara"


def main(machine: Machine, program: str, arguments: list[str]) -> int:
    try:
        pairs, (verb, *what) = getopt.gnu_getopt(arguments, "p:r:i:", [f"{name}=" for name in _OPTIONS.split()])
        with machine.edit() as state:
            if verb == "show":
                print(pollara.shown(state, " ".join(what)), end="")
            else:
                _update(pollara.own_ports(state), " ".join([verb, *what]), dict(pairs))
    except (getopt.GetoptError, LookupError, ValueError):
        print("Invalid input", file=sys.stderr)
        return 1
    return 0


def _update(ports: list[State], command: str, options: dict[str, str]) -> None:
    if command == "update qos":
        for qos in (port["qos"] for port in ports):
            qos["apps"] = {"dscp": qos["apps"] or {"0": 0}, "pcp": {}}[options["--classification-type"].lower()]
        return
    if "-p" in options or command == "update dcqcn":
        [port] = (
            port for port in ports if options.get("-p") == pollara.port_id(port) or options.get("-r") == port["device"]
        )
        ports = [port]
    for qos in (port["qos"] for port in ports):
        if command == "update qos dscp-to-priority" and qos["apps"]:
            qos["apps"][str(range(64)[int(options["--dscp"])])] = range(8)[int(options["--priority"])]
        elif command == "update qos pfc":
            qos["pfc"][int(options["--priority"])] = _SWITCH[options["--no-drop"]]
        elif command == "update qos scheduling":
            qos["schedule"] = _schedule(qos, options)
        elif command == "update port" and options["--pause-type"] == "pfc":
            qos["pauses"] = all(_SWITCH[options[name]] for name in ("--rx-pause", "--tx-pause"))
        elif command == "update dcqcn" and options["-i"] == "1":
            qos.update(dcqcn=[1] * 8, cnp_dscp=int(options.get("--cnp-dscp", qos["cnp_dscp"])))
        else:
            raise ValueError(command)


def _schedule(qos: State, options: dict[str, str]) -> dict[str, int | None]:
    """The firmware refuses a priority that has no DSCP, and one that has neither a share nor a limit."""
    columns = (map(int, options[name].split(",")) for name in ("--priority", "--dwrr", "--rate-limit"))
    rows = list(zip(*columns, strict=True))
    if any(priority not in pollara.priorities(qos) or not (share or limit) for priority, share, limit in rows):
        raise ValueError(rows)
    if sum(share for _, share, _ in rows) != 100:
        raise ValueError(rows)
    return {str(priority): share or None for priority, share, _ in rows}
