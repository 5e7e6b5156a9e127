"""Broadcom's `niccli qos`, in the syntax of releases after 233. It reaches the same driver as `dcb`."""

from __future__ import annotations

import getopt

from fabricops.lab.machine.machine import Machine
from fabricops.lab.machine.parts import broadcom
from fabricops.lab.machine.state import State

PROGRAMS = ("niccli",)
_OPTIONS = ("dev=", "ets", "show", "tsa=", "up2tc=", "tcbw=", "pfc", "enable=", "apptlv", "add", "del", "app=")


def present(machine: Machine, program: str) -> bool:
    return machine.read().get("nic_model") == "thor2"


def main(machine: Machine, program: str, arguments: list[str]) -> int:
    try:
        pairs, words = getopt.gnu_getopt(arguments, "", _OPTIONS)
        options = dict(pairs)
        with machine.edit() as state:
            [port] = (port for port in broadcom.own_ports(state) if [port["pci"], "qos"] == [options["--dev"], *words])
            print(_qos(state["cards"][port["card"]], port, options), end="")
    except (getopt.GetoptError, broadcom.Refused, KeyError, ValueError):
        print(f"niccli: the lab's card refuses `{' '.join(arguments)}`")
        return 1
    return 0


def _qos(card: State, port: State, options: dict[str, str]) -> str:
    if options.keys() >= {"--ets", "--show"}:
        return broadcom.niccli_text(card, port["qos"])
    if "--ets" in options:
        tsa, classes = (dict(pair.split(":") for pair in options[name].split(",")) for name in ("--tsa", "--up2tc"))
        algorithms, shares = [tsa.get(str(number), "strict") for number in range(8)], options["--tcbw"].split(",")
        bandwidth = [int(shares.pop(0)) if algorithm == "ets" else 0 for algorithm in algorithms]
        asked = {"tsa": algorithms, "bandwidth": bandwidth, "prio_tc": [int(classes[str(each)]) for each in range(8)]}
        broadcom.set_ets(card, port, asked)
    elif "--pfc" in options:
        broadcom.set_pfc(card, port, {"pfc": [int(str(each) in options["--enable"].split(",")) for each in range(8)]})
    else:
        priority, selector, protocol = options["--app"].split(",")
        [verb] = (name[2:] for name in ("--add", "--del") if {name, "--apptlv"} <= options.keys())
        broadcom.change_app(card, port, verb, {"5": "apps", "3": "udp"}[selector], protocol, int(priority))
    return ""
