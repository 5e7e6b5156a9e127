"""NX-OS's configuration modes. The texts of the refusals that start with ERROR are the lab's own.

`running` has `class-map` and `policy-map` by their headings, and lines by slot under `global`, `system` and each
`interface`. A policy has lines by slot for each of its classes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from fabricops.lab.switches.emulator import SECRET, Refused, State

INVALID = "% Invalid command at '^' marker."
DLB = "hardware profile dlb"
_GROUP = "(?:[1-7]|-default)"
_PERCENT = r"(?:100|[1-9]?\d)"
_DSCP = r"(?:6[0-3]|[1-5]?\d)"
_WATCHDOG = "priority-flow-control watch-dog-interval (?:on|off)"
_QUEUING = r"service-policy type queuing output \S+"
# By mode, the lines that it takes, in the order in which they are shown.
_LINES = {
    "config": {"watchdog": _WATCHDOG},
    "config-if": {
        "description": "description .+",
        "switchport": "no switchport",
        "pfc": "priority-flow-control mode (?:on|off|auto)(?: send-tlv)?",
        "watchdog": _WATCHDOG,
        "mtu": r"mtu \d+",
        "qos": r"service-policy type qos input \S+(?: no-stats)?",
        "queuing": _QUEUING,
        "shutdown": "no shutdown",
    },
    "config-dlb": {"ports": r"dlb-interface (?:all|Eth[\d/]+(?:,Eth[\d/]+)*)", "mode": "mode (?:flowlet|per-packet)"},
    "config-sys-qos": {"queuing": _QUEUING, "network-qos": r"service-policy type network-qos \S+"},
    "config-cmap-qos": {"dscp": rf"match dscp {_DSCP}(?:[,-]{_DSCP})*", "cos": "match cos [0-7]"},
    "config-pmap-c-qos": {"group": "set qos-group [0-7]"},
    "config-pmap-nqos-c": {"pause": "pause pfc-cos [0-7]", "mtu": r"mtu \d+"},
    "config-pmap-c-que": {
        "service": rf"bandwidth (?:remaining )?percent {_PERCENT}|priority level 1",
        "marking": rf"random-detect minimum-threshold \d+ kbytes maximum-threshold \d+ kbytes "
        rf"drop-probability {_PERCENT} weight 0(?: ecn)?",
    },
}
# By kind of policy: its classes, its mode and theirs.
_POLICIES = {
    "qos": (r"class \S+", "config-pmap-qos", "config-pmap-c-qos"),
    "network-qos": (f"class type network-qos c-8q-nq{_GROUP}", "config-pmap-nqos", "config-pmap-nqos-c"),
    "queuing": (f"class type queuing c-out-8q-q{_GROUP}", "config-pmap-que", "config-pmap-c-que"),
}
_DEFAULTS = ("mtu 1500", "priority-flow-control mode auto", "priority-flow-control watch-dog-interval off")
_POLICY = r"policy-map type (qos|queuing|network-qos) [\w-]{1,40}"
_CLASS_MAP = r"class-map type qos match-(?:any|all) ([\w-]{1,40})"


class Editor:
    """Where one login is in the configuration. A line that its mode does not know is tried at the top."""

    def __init__(self) -> None:
        self.mode = "config"
        self._path = ["global"]

    def take(self, running: State, line: str) -> None:
        if not (self._set(running, line) or self._enter_class(running, line)):
            mode, path = self.mode, self._path
            self.mode, self._path = "config", ["global"]
            if not (self._set(running, line) or self._at_top(running, line)):
                self.mode, self._path = mode, path
                raise Refused(INVALID)

    def _at_top(self, running: State, line: str) -> bool:
        removing, heading = line.startswith("no "), line.removeprefix("no ")
        if policy := re.fullmatch(_POLICY, heading):
            place, mode = ["policy-map", heading], _POLICIES[policy[1]][1]
        elif re.fullmatch(_CLASS_MAP, heading):
            place, mode = ["class-map", heading], "config-cmap-qos"
        elif heading == DLB:
            running.setdefault("dlb", {})
            place, mode = ["dlb", heading], "config-dlb"
        elif line == "system qos":
            place, mode = ["system"], "config-sys-qos"
        elif line.startswith("interface ") and line.removeprefix("interface ") in running["interface"]:
            place, mode = line.split(), "config-if"
        else:
            return False
        if removing:
            _remove(running, *place)
        else:
            _below(running, place)
            self.mode, self._path = mode, place
        return True

    def _enter_class(self, running: State, line: str) -> bool:
        if self._path[0] != "policy-map":
            return False
        form, _, mode = _POLICIES[self._path[1].split()[2]]
        if not re.fullmatch(form, line):
            return False
        known = {"class-default", *(heading.split()[-1] for heading in running["class-map"])}
        if mode == "config-pmap-c-qos" and line.split()[-1] not in known:
            raise Refused(f"ERROR: Class map {line.split()[-1]} does not exist")
        self.mode, self._path = mode, [*self._path[:2], line]
        _below(running, self._path)
        return True

    def _set(self, running: State, line: str) -> bool:
        if (self.mode, line) == ("config-if", "shutdown"):  # the default of a routed port, which is not shown
            _below(running, self._path).pop("shutdown", None)
            return True
        for slot, form in _LINES.get(self.mode, {}).items():
            if re.fullmatch(form, line):
                slots = _below(running, self._path)
                self._vet(running, slots, slot, line)
                slots[slot] = line
                if line in _DEFAULTS and self._path[0] != "policy-map":
                    del slots[slot]
                return True
            if line.startswith("no ") and re.fullmatch(form, line[3:]):
                slots = _below(running, self._path)
                if "service-policy" in line and slots.get(slot, "").removesuffix(" no-stats") != line[3:]:
                    raise Refused("ERROR: That policy is not attached here")
                slots.pop(slot, None)
                return True
        return False

    def _vet(self, running: State, slots: State, slot: str, line: str) -> None:
        figures = [int(word) for word in line.split() if word.isdecimal()]
        if slot == "mtu" and not 576 <= figures[0] <= 9216:
            raise Refused("% Invalid number, range is (576-9216) at '^' marker.")
        if slot == "marking" and figures[0] > figures[1]:
            raise Refused("ERROR: The minimum threshold is above the maximum")
        if line.startswith("service-policy"):
            if policy_heading(slot, line) not in running["policy-map"]:
                raise Refused("ERROR: That policy does not exist")
            if self.mode == "config-if" and slots.get(slot, line) != line:
                raise Refused("ERROR: A policy of this type is already attached")
        if slot == "service":
            others = [each for each in _below(running, self._path[:2]).values() if each is not slots]
            services = [line, *(each.get("service", "") for each in others)]
            if sum(int(each.split()[-1]) for each in services if "remaining" in each) > 100:
                raise Refused("ERROR: The remaining bandwidth adds up to more than 100 percent")
            if line.startswith("priority") and not self._path[2].endswith("q7"):
                raise Refused("ERROR: Priority level 1 belongs to the highest queue")


def policy_heading(kind: str, attaching: str) -> str:
    return f"policy-map type {kind} {attaching.removesuffix(' no-stats').split()[-1]}"


def shown(name: str, running: State) -> str:
    lines = ["version 10.4(5) Bios:version 01.11 ", f"hostname {name}", "", "feature bgp", "feature lldp", ""]
    lines += [f"username admin password 5 $5${SECRET}  role network-admin", "ip domain-lookup"]
    lines += [f"snmp-server user admin network-admin auth md5 {SECRET} priv aes-128 {SECRET} localizedV2key"]
    lines += running["global"].values()
    for heading, slots in sorted(running["class-map"].items()):
        lines += [heading, *_indented("config-cmap-qos", slots, 2)]
    for heading, classes in sorted(running["policy-map"].items()):
        lines.append(heading)
        for member, slots in classes.items():
            lines += [f"  {member}", *_indented(_POLICIES[heading.split()[2]][2], slots, 4)]
    for heading, slots in running.get("dlb", {}).items():
        lines += [heading, *_indented("config-dlb", slots, 2)]
    if running["system"]:
        lines += ["system qos", *_indented("config-sys-qos", running["system"], 2)]
    for port, slots in running["interface"].items():
        lines += ["", f"interface {port}", *_indented("config-if", slots, 2)]
    lines += ["", "interface mgmt0", "  vrf member management", "line console", "line vty"]
    lines += ["boot nxos bootflash:/nxos64-cs.10.4.5.M.bin ", "router bgp 65001", "  neighbor 198.18.255.1"]
    return "\n".join([*lines, f"    password 3 {SECRET}", ""])


def _indented(mode: str, slots: State, depth: int) -> Iterator[str]:
    return (" " * depth + slots[slot] for slot in _LINES[mode] if slot in slots)


def _below(running: State, path: list[str]) -> State:
    for key in path:
        running = running.setdefault(key, {})
    return running


def _remove(running: State, section: str, heading: str) -> None:
    holders = (running["system"], *running["interface"].values())
    used = {policy_heading(kind, slots[kind]) for slots in holders for kind in _POLICIES if kind in slots}
    members = {member for classes in running["policy-map"].values() for member in classes}
    if heading not in running[section]:
        raise Refused(f"ERROR: {heading.split()[-1]} does not exist")
    if heading in used or (section == "class-map" and f"class {heading.split()[-1]}" in members):
        raise Refused(f"ERROR: {heading.split()[-1]} is in use")
    del running[section][heading]
