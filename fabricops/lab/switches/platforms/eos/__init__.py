"""EOS: modes, configuration sessions and the commit timer. Every other switch runs 4.32, which shows timers anew."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Sequence

from fabricops.lab.switches.emulator import SECRET, Emulator, Port, Refused, State, command
from fabricops.lab.switches.platforms.eos import config

_OPEN_SESSIONS = 5
_TERMINAL = ""


class Eos(Emulator):
    unknown = "% Invalid input"
    hand_changes = ("trust", "priority", "pfc", "ecn", "cnp", "scheduling", "watchdog", "mtu")
    enabled = False
    session: str | None = None
    place: tuple[str, ...] = ()

    @classmethod
    def factory(cls, name: str, ports: Sequence[str], number: int) -> State:
        head = [f"hostname {name}", "!", f"snmp-server community {SECRET} ro", "!"]
        head += [f"username admin privilege 15 secret sha512 $6${SECRET}", "!"]
        head += ["banner login", "% Authorised use only #", "EOF", "!"]
        tail = ["!", "router bgp 65001", f"   neighbor SPINES password 7 {SECRET}", "!", "end"]
        running = {"head": head, "tail": tail, "profiles": {}, "dscp": {}, "queues": {}, "global": {}}
        running["interfaces"] = {port: {"switchport": "no switchport"} for port in ports}
        return {"running": running, "release": ("4.31.2F", "4.32.2F")[number % 2], "sessions": {}}

    @classmethod
    def is_shut(cls, running: State, port: str) -> bool:
        return "shutdown" in running["interfaces"].get(port, {})

    def prompt(self) -> str:
        if self.session is None:
            return self.name + ("#" if self.enabled else ">")
        parts = ["config", *([f"s-{self.session[:6]}"] if self.session else [])]
        if self.place:
            kind = "if" if self.place[0] == "interfaces" else "qos-profile"
            parts += [kind, self.place[1].replace("Ethernet", "Et"), *(f"txq-{each[-1]}" for each in self.place[2:])]
        return f"{self.name}({'-'.join(parts)})#"

    def text(self) -> str:
        return "\n".join(config.printed(self.state["running"]))

    def tick(self) -> None:
        if "timer" in self.state and self.now() > self.state["timer"]["until"]:
            self._abort(self.state["timer"]["session"])

    def reboot(self) -> None:
        self.state["sessions"] = {}
        self.state.pop("timer", None)
        super().reboot()

    def _require_enable(self) -> None:
        if not self.enabled:
            raise Refused(f"{self.unknown} (privileged mode required)")

    @command(r"terminal (width|length) (\d+)")
    def terminal(self, what: str, size: str) -> str:
        return f"Width set to {size} columns." if what == "width" else "Pagination disabled."

    @command(r"enable")
    def enable(self) -> None:
        self.enabled = True

    @command(r"configure(?: terminal| session (\S+))?")
    def configure(self, name: str | None) -> None:
        self._require_enable()
        sessions = self.state["sessions"]
        if name and name not in sessions:
            if sum(each["state"] == "pending" for each in sessions.values()) >= _OPEN_SESSIONS:
                raise Refused("Maximum number of pending sessions has been reached")
            sessions[name] = {"state": "pending", "config": copy.deepcopy(self.state["running"])}
        if name and sessions[name]["state"] != "pending":
            raise Refused(f"% Error: the session {name} is not pending")
        self.session, self.place = name or _TERMINAL, ()

    @command(r"(end|exit)")
    def leave(self, word: str) -> None:
        if self.session is None:
            raise Refused(self.unknown)
        self.session = self.session if self.place and word == "exit" else None
        self.place = self.place[:2] if len(self.place) > 2 and word == "exit" else ()

    @command(r"(?:configure session (\S+) )?(commit|abort)(?: timer (\d\d):(\d\d):(\d\d))?")
    def close(self, name: str | None, verb: str, *timer: str | None) -> None:
        self._require_enable()
        name, state = name or self.session or "", self.state
        waiting = state.get("timer", {}).get("session")
        if name != waiting and state["sessions"].get(name, {}).get("state") != "pending":
            raise Refused(f"% Error: there is no pending session {name}")
        self.session, self.place = None, ()
        if verb == "abort":
            self._abort(name)
        elif name == waiting:
            del state["timer"]
        elif waiting:
            raise Refused(f"% Error: the session {waiting} is pending its commit timer")
        else:
            if timer[0]:
                seconds = sum(int(part or 0) * size for part, size in zip(timer, (3600, 60, 1), strict=True))
                state["timer"] = {"session": name, "until": self.now() + seconds, "earlier": state["running"]}
            state["running"] = state["sessions"][name]["config"]
            state["sessions"] = {key: each for key, each in state["sessions"].items() if each["state"] == "pending"}
            state["sessions"][name] = {"state": "completed"}

    def _abort(self, name: str) -> None:
        if self.state.get("timer", {}).get("session") == name:
            self.state["running"] = self.state.pop("timer")["earlier"]
        self.state["sessions"][name] = {"state": "aborted"}

    def otherwise(self, line: str) -> str:
        """A line that its mode does not know is tried in the modes around it."""
        if self.session is None:
            raise Refused(self.unknown)
        if line.startswith("!"):
            return ""
        self.vet(line)
        running = self.state["sessions"][self.session]["config"] if self.session else self.state["running"]
        if self.place:
            block = running[self.place[0]][self.place[1]]
            if self.place[2:] and config.take(block["queues"][self.place[2]], config.QUEUE, line):
                return ""
            if self._in_block(running, block, line):
                return ""
        self._at_top(running, line)
        return ""

    def _in_block(self, running: State, block: State, line: str) -> bool:
        if re.fullmatch(rf"{self.state.get('queue_keyword') or 'tx-queue'} [0-7]", line):
            block.setdefault("queues", {}).setdefault(line, {})
            self.place = (*self.place[:2], line)
            return True
        if line.startswith("service-profile ") and line.split()[1] not in running["profiles"]:
            raise Refused(f"% Error: there is no profile {line.split()[1]}")
        known = config.take(block, config.INTERFACE if self.place[0] == "interfaces" else config.PROFILE, line)
        self.place = self.place[:2] if known else self.place
        return known

    def _at_top(self, running: State, line: str) -> None:
        place: tuple[str, ...] = ()
        if (found := re.fullmatch(r"interface (\S+)", line)) and found[1] in running["interfaces"]:
            place = ("interfaces", found[1])
        elif found := re.fullmatch(r"qos profile (\S+)", line):
            running["profiles"].setdefault(found[1], {})
            place = ("profiles", found[1])
        elif found := re.fullmatch(r"no qos profile (\S+)", line):
            running["profiles"].pop(found[1], None)
        elif found := re.fullmatch(r"qos map dscp ((?:(?:6[0-3]|[1-5]?\d) )+)to traffic-class ([0-7])", line):
            running["dscp"] |= dict.fromkeys(found[1].split(), int(found[2]))
        elif found := re.fullmatch(r"qos map traffic-class ((?:[0-7] )+)to tx-queue ([0-7])", line):
            running["queues"] |= dict.fromkeys(found[1].split(), int(found[2]))
        elif not config.take(running["global"], config.GLOBAL, line):
            raise Refused(self.unknown)
        self.place = place

    @command(r"write(?: memory)?|copy running-config startup-config")
    def save(self) -> str:
        self._require_enable()
        self.state["startup"] = copy.deepcopy(self.state["running"])
        return "Copy completed successfully."

    @command(r"show (running|startup)-config")
    def show_config(self, which: str) -> str:
        self._require_enable()
        head = [
            f"! Command: show {which}-config",
            f"! device: {self.name} (DCS-7060DX5-64S, EOS-{self.state['release']})",
        ]
        return "\n".join([*head, "!", *config.printed(self.state[which])])

    @command(r"show configuration sessions detail \| json")
    def show_sessions(self) -> str:
        shown: State = {"sessions": {name: {"state": each["state"]} for name, each in self.state["sessions"].items()}}
        if name := self.state.get("timer", {}).get("session"):
            is_new = self.state["release"] >= "4.32"
            shown["sessions"][name]["state"] = "committed" if is_new else "pendingCommitTimer"
            shown |= {"commitTimerSessionName": name} if is_new else {}
        return json.dumps(shown | {"maxOpenSessions": _OPEN_SESSIONS}, indent=4)

    @command(r"show (interfaces|lldp neighbors detail|priority-flow-control counters) \| json")
    def show_ports(self, what: str) -> str:
        key, entry = {
            "i": ("interfaces", _interface),
            "l": ("lldpNeighbors", _lldp),
            "p": ("interfaceCounters", _pauses),
        }[what[0]]
        return json.dumps({key: {name: entry(port) for name, port in self.ports().items()}}, indent=4)

    @command(r"show qos interfaces ecn counters queue \| json")
    def show_marks(self) -> str:
        def queues(port: Port) -> State:
            return {str(n): str(port.count("ecn_marked")) if n == self.job.priority else "-" for n in range(8)}

        ports = {name: {"queueCounters": queues(port)} for name, port in self.ports().items()}
        return json.dumps({"intfQueueCounters": ports}, indent=4)

    @command(r"show interfaces counters queue drops \| json")
    def show_drops(self) -> str:
        def classes(port: Port) -> State:
            drops = {n: port.count("discards") * (n == self.job.priority) for n in range(8)}
            return {f"TC{n}": {"dropPrecedences": {"DP0": {"droppedPackets": count}}} for n, count in drops.items()}

        ports = {name: {"ucastQueues": {"trafficClasses": classes(port)}} for name, port in self.ports().items()}
        return json.dumps({"egressQueueCounters": {"interfaces": ports}}, indent=4)

    def by_hand(self, setting: str, port: str) -> list[str]:
        job, keyword = self.job, self.state.get("queue_keyword") or "tx-queue"
        profile = self.state["running"]["interfaces"][port].get("profile", "none").split()[-1]
        queue = f"{keyword} {job.priority}"
        lines = {
            "trust": [f"interface {port}", "qos trust cos"],
            "priority": [f"qos map dscp {job.dscp} to traffic-class {job.other_priority}"],
            "pfc": [f"interface {port}", f"priority-flow-control priority {job.priority} drop"],
            "ecn": [f"qos profile {profile}", queue, "no random-detect ecn minimum-threshold"],
            "cnp": [f"interface {port}", f"{keyword} {job.cnp_priority}", "no priority"],
            "scheduling": [f"interface {port}", queue, "priority strict"],
            "watchdog": [f"interface {port}", "no priority-flow-control pause watchdog"],
            "mtu": [f"interface {port}", "mtu 1500"],
        }[setting]
        return ["enable", "configure", *lines, "end", "write memory"]

    def pending_by_hand(self) -> list[str]:
        return ["enable", "configure session change-4711", "ntp server 192.0.2.1", "end"]

    def save_by_hand(self) -> list[str]:
        return ["enable", "write memory"]


def _interface(port: Port) -> State:
    return {
        "bandwidth": int(port.rate_gbps * 1e9),
        "interfaceStatus": "connected" if port.up else "notconnect" if port.enabled else "disabled",
        "lineProtocolStatus": "up" if port.up else "down",
        "interfaceCounters": {
            "totalInErrors": port.count("receive_errors"),
            "linkStatusChanges": 2 + 2 * port.count("link_downs"),
        },
    }


def _lldp(port: Port) -> State:
    name = port.dotted_peer_port if port.peer_is_mac else f'"{port.peer_port}"'
    far = {"interfaceIdType": "macAddress" if port.peer_is_mac else "interfaceName", "interfaceId": name}
    info = {"systemName": port.peer, "neighborInterfaceInfo": far | {"interfaceDescription": port.peer_description}}
    return {"lldpNeighborInfo": [info] if port.peer else []}


def _pauses(port: Port) -> State:
    return {"rxFrames": port.count("pause_received"), "txFrames": port.count("pause_sent")}


EMULATOR = Eos
