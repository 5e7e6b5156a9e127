"""`dcb` and `mlnx_qos` on an mlx5 port, where both act on the same state; and `dcb` on other vendors' ports."""

from __future__ import annotations

import copy
import getopt
import os
import sys
from collections.abc import Collection

from fabricops.lab.machine.machine import Machine
from fabricops.lab.machine.parts import broadcom
from fabricops.lab.machine.parts.roce import dcb_text, has_vendor_driver, mlnx_qos_text, reported_bandwidth, roce_ports
from fabricops.lab.machine.state import State, driver_of

PROGRAMS = ("dcb", "mlnx_qos")
_ALGORITHMS = ("strict", "ets", "vendor")
_CHOICES = {"pfc": ("0", "1"), "prio_tc": tuple("01234567"), "tsa": _ALGORITHMS}
_CHOICES["bandwidth"] = tuple(map(str, range(101)))
_DCB_KEYS = {"pfc": {"prio-pfc": "pfc"}, "ets": {"prio-tc": "prio_tc", "tc-tsa": "tsa", "tc-bw": "bandwidth"}}
_MLNX_KEYS = {"--pfc": "pfc", "--prio_tc": "prio_tc", "--tsa": "tsa", "--tcbw": "bandwidth"}


class Failure(Exception):
    pass


def present(machine: Machine, program: str) -> bool:
    return program == "dcb" or has_vendor_driver(machine.read())


def main(machine: Machine, program: str, arguments: list[str]) -> int:
    try:
        with machine.edit() as state:
            text, status = (_dcb if program == "dcb" else _mlnx_qos)(machine, state, arguments)
    except (Failure, getopt.GetoptError, broadcom.Refused) as error:
        text, status = f"{error}\n", 1
    (sys.stderr if status and program == "dcb" else sys.stdout).write(text)
    return status


def _port(machine: Machine, state: State, netdev: str, writes: bool, refusal: str) -> State:
    port: State | None = next((port for port in roce_ports(state) if port["netdev"] == netdev), None)
    if port is None or driver_of(state, port) == "ionic" or state.get("nic_model") == "connectx-vf":
        raise Failure(refusal)
    if writes and machine.inside and os.geteuid():
        raise Failure("Attribute write: Operation not permitted")
    return port


def _value(word: str, choices: Collection[str]) -> int | str:
    if word not in choices:
        raise Failure(f"Bad value: {word}")
    return int(word) if word.isdigit() else word


def _entry(dscp: str, priority: str) -> tuple[str, int | str]:
    return str(_value(dscp, list(map(str, range(64))))), _value(priority, _CHOICES["prio_tc"])


def _require_whole_bandwidth(qos: State) -> None:
    total = sum(qos["bandwidth"])
    if total != 100 and (total or "ets" in qos["tsa"]):
        raise Failure(f"Bandwidth percentages in tc-bw sum to {total}%, expected {100 if 'ets' in qos['tsa'] else 0}%")


def _dcb(machine: Machine, state: State, arguments: list[str]) -> tuple[str, int]:
    words = getopt.getopt(arguments, "N")[1]
    if len(words) < 4 or words[0] not in ("app", "pfc", "ets", "dcbx") or words[2] != "dev":
        raise Failure(f"dcb: the lab does not emulate `dcb {' '.join(arguments)}`")
    table, verb, _, netdev, *rest = words
    port = _port(machine, state, netdev, verb != "show", "Attribute read: Operation not supported")
    qos = port["qos"]
    if driver_of(state, port) == "bnxt_en":
        return _dcb_on_broadcom(state["cards"][port["card"]], port, table, verb, rest), 0
    if verb == "show":
        return dcb_text(qos, table), 0
    if table == "app" and rest[:1] == ["dscp-prio"]:
        return _dcb_app(qos, verb, rest[1:])
    if verb != "set" or table == "app" or not rest:
        raise Failure(f'What is "{verb}"?')
    if table == "ets":  # dcb starts from what the driver reports
        qos["bandwidth"] = reported_bandwidth(qos)
    _set_arrays(qos, table, rest)
    return "", 0


def _dcb_on_broadcom(card: State, port: State, table: str, verb: str, words: list[str]) -> str:
    if verb == "show":
        return broadcom.dcb_text(card, port["qos"], table)
    if table == "app" and verb in ("add", "del") and words[1:] and words[0] in broadcom.APP_TABLES:
        for protocol, _, priority in (word.partition(":") for word in words[1:]):
            broadcom.change_app(card, port, verb, broadcom.APP_TABLES[words[0]], protocol, int(priority))
    elif table in _DCB_KEYS and verb == "set":
        asked = copy.deepcopy(port["qos"])
        _set_arrays(asked, table, words)
        (broadcom.set_ets if table == "ets" else broadcom.set_pfc)(card, port, asked)
    else:
        raise Failure(f"dcb: the lab does not emulate `{table} {verb}` on this card")
    return ""


def _set_arrays(qos: State, table: str, rest: list[str]) -> None:
    key = None
    for word in rest:
        index, _, value = word.partition(":")
        if word in _DCB_KEYS[table]:
            key = _DCB_KEYS[table][word]
        elif key and value:
            value = {"off": "0", "on": "1"}.get(value, "") if key == "pfc" else value
            for place in range(8) if index == "all" else [_value(index, _CHOICES["prio_tc"])]:
                qos[key][place] = _value(value, _CHOICES[key])
        else:
            raise Failure(f'What is "{word}"?')
    if table == "ets":
        _require_whole_bandwidth(qos)


def _dcb_app(qos: State, verb: str, words: list[str]) -> tuple[str, int]:
    entries = dict(_entry(*word.partition(":")[::2]) for word in words)
    replaced = [dscp for dscp, priority in entries.items() if qos["apps"].get(dscp, priority) != priority]
    if verb == "flush":
        qos["apps"] = {}
    elif verb == "del" and not replaced:
        qos["apps"] = {dscp: priority for dscp, priority in qos["apps"].items() if dscp not in entries}
    elif verb in ("add", "replace") and entries:
        qos["apps"].update(entries)
        if verb == "replace" and replaced:  # mlx5 drops the earlier entry itself, so dcb fails to
            return "Attribute write: No such file or directory\nCould not remove replaced APP entries\n", 1
    else:
        raise Failure("Attribute write: No such file or directory")
    return "", 0


def _mlnx_qos(machine: Machine, state: State, arguments: list[str]) -> tuple[str, int]:
    names = [f"{name}=" for name in ("interface", "dcbx", "trust", "dscp2prio", "pfc", "prio_tc", "tsa", "tcbw")]
    pairs, words = getopt.gnu_getopt(arguments, "i:", names)
    options = dict(pairs)
    netdev = options.pop("-i", None) or options.pop("--interface", None)
    if words or not netdev:
        raise Failure("Bad arguments" if words else "Interface name is required")
    qos = _port(machine, state, netdev, bool(options), "ETS features are not supported on your system")["qos"]
    if "--trust" in options and "--dscp2prio" in options:
        raise Failure("trust and dscp2prio commands cannot be used at the same time.")
    qos["dcbx"] = _value(options.get("--dcbx") or qos["dcbx"], ("os", "fw"))
    if "--trust" in options:
        trusted = _value(options["--trust"], ("pcp", "dscp")) == "dscp"
        qos["apps"] = (qos["apps"] or {str(dscp): dscp >> 3 for dscp in range(64)}) if trusted else {}
    for action, *entry in (value.split(",") for name, value in pairs if name == "--dscp2prio"):
        if action != "set" or len(entry) != 2:
            raise Failure("Invalid dscp2prio command. Refer to the help.")
        qos["apps"].update([_entry(*entry)])
    for option in options.keys() & _MLNX_KEYS.keys():
        key = _MLNX_KEYS[option]
        qos[key] = [_value(word, _CHOICES[key]) for word in options[option].split(",")]
        if len(qos[key]) != 8:
            raise Failure(f"{option[2:]} list must have 8 items")
    if any(share and tsa != "ets" for tsa, share in zip(qos["tsa"], qos["bandwidth"], strict=True)):
        raise Failure("ETS BW for a strict/vendor TC must be 0")
    _require_whole_bandwidth(qos)
    return mlnx_qos_text(qos), 0
