"""Juniper Junos: one shared candidate, an exclusive lock, and commits that roll back unless they are confirmed."""

from __future__ import annotations

import copy
import re
import time
from collections.abc import Callable, Sequence

from fabricops.lab.switches.emulator import SECRET, Emulator, Refused, State, command
from fabricops.lab.switches.platforms.junos import configuration, status
from fabricops.lab.switches.platforms.junos.configuration import statements

_COS = "class-of-service"
_HISTORY = 5
_PIPE = r"(?: \| no-more)?"
_KINDS = {
    "scheduler-map": "scheduler-maps",
    "congestion-notification-profile": "congestion-notification-profile",
    "unit * classifiers dscp": "classifiers dscp",
}
# What an operator leaves out of a copy of the port's schedulers, or of its PFC profile.
_IN_SCHEDULERS = {"ecn": "explicit-congestion|drop-profile", "cnp": "priority", "scheduling": "transmit-rate"}
_IN_PROFILE = {"watchdog": "pfc-watchdog", "cable-length": "input cable-length"}


def _mtus(config: State) -> set[str]:
    return {line for line in statements(config, "interfaces ") if " mtu " in line}


class Junos(Emulator):
    unknown = "                ^\nsyntax error."
    hand_changes = ("trust", "priority", "pfc", "mtu", *_IN_SCHEDULERS, *_IN_PROFILE)
    _mode: str | None = None
    _asking = False

    @classmethod
    def factory(cls, name: str, ports: Sequence[str], number: int) -> State:
        running: State = {}
        lines = [f"system host-name {name}", f'system root-authentication encrypted-password "$6${SECRET}"']
        lines += [f'protocols bgp group fabric authentication-key "$9${SECRET}"', "protocols lldp interface all"]
        for line in (
            *lines,
            *(f"interfaces {port} {each}" for port in ports for each in ("mtu 9216", "unit 0 family inet")),
        ):
            configuration.set_statement(running, line)
        history = ["2024-01-01 00:00:00 UTC by root via other"]
        return {"running": running, "candidate": dict(running), "previous": dict(running), "history": history}

    @classmethod
    def is_shut(cls, running: State, port: str) -> bool:
        return f"interfaces / {port} / disable" in running

    def prompt(self) -> str:
        if self._asking:
            return "Exit with uncommitted changes? [yes,no] (yes) "
        timer = "# commit confirmed will be rolled back in 5 minutes\n" if "deadline" in self.state else ""
        place, mark = ("[edit]", "#") if self._mode else ("", ">")
        return f"\n{timer}{{master:0}}{place}\n{self.user}@{self.name}{mark} "

    def text(self) -> str:
        return "\n".join(f"set {line}" for line in statements(self.state["running"]))

    def tick(self) -> None:
        if self.state.get("deadline", float("inf")) < self.now():
            self._activate(self.state["previous"], "root via other")

    def hang_up(self) -> None:
        if self._mode == "exclusive":
            self.state.pop("locked", None)
            self.state["candidate"] = dict(self.state["running"])
        self._mode, self._asking = None, False

    def reboot(self) -> None:
        super().reboot()
        self.state["candidate"] = dict(self.state["running"])
        self.state.pop("locked", None)

    def by_hand(self, setting: str, port: str) -> list[str]:
        here, name = f"{_COS} interfaces {port}", f"HAND_{len(self.text())}"
        if setting == "mtu":
            lines = [f"delete interfaces {port} mtu"]
        elif setting == "pfc":
            lines = [f"delete {here} congestion-notification-profile"]
        elif setting == "trust":
            lines = [f"delete {here} unit *", f"set {here} unit * classifiers ieee-802.1 default"]
        elif setting == "priority":
            job = f"{self.job.dscp:06b}"
            plain = f"forwarding-class best-effort loss-priority low code-points {job}"
            lines = self._copy(port, "unit * classifiers dscp", name, lambda line: plain if job in line else line)
        elif setting in _IN_PROFILE:
            slot, left_out = "congestion-notification-profile", _IN_PROFILE[setting]
            lines = self._copy(port, slot, name, lambda line: "" if line.startswith(left_out) else line)
        else:
            lines = self._schedulers_by_hand(port, name, _IN_SCHEDULERS[setting])
        return ["configure exclusive", *lines, "commit", "exit"]

    def pending_by_hand(self) -> list[str]:
        return ["configure", f"set interfaces {self.state['ports'][0]} description mine", "exit", "yes"]

    def save_by_hand(self) -> list[str]:
        return []

    def dispatch(self, line: str) -> str:
        if not self._asking:
            return super().dispatch(line)
        self._asking = False
        return self._left() if line == "yes" else ""

    @command(r"set cli (screen-width|screen-length|complete-on-space) (\S+)")
    def _terminal(self, setting: str, value: str) -> str:
        words = setting.capitalize().replace("-", " ")
        return "Disabling complete-on-space" if value == "off" else f"{words} set to {value}"

    @command("configure( exclusive)?")
    def _configure(self, exclusive: str | None) -> str:
        self._require(configuring=False)
        holder = f"  {self.user} terminal pts/0\n      exclusive [edit]"
        if exclusive and self.state.get("locked"):
            raise Refused(f"error: configuration database locked by:\n{holder}")
        if exclusive and self._modified:
            raise Refused("error: configuration database modified")
        self._mode = "exclusive" if exclusive else "shared"
        if exclusive:
            self.state["locked"] = True
            return "warning: uncommitted changes will be discarded on exit\nEntering configuration mode"
        others = f"\nUsers currently editing the configuration:\n{holder}" if self.state.get("locked") else ""
        staged = "\nThe configuration has been changed but not committed" if self._modified else ""
        return f"Entering configuration mode{others}{staged}"

    @command("(?:exit|quit)(?: configuration-mode)?")
    def _leave(self) -> str:
        self._require(configuring=True)
        self._asking = self._modified
        return "The configuration has been changed but not committed" if self._asking else self._left()

    @command("(set|delete) (.+)")
    def _edit(self, verb: str, words: str) -> str:
        self._require_lock()
        self.vet(f"{verb} {words}")
        if verb == "delete":
            return "" if configuration.delete(self.state["candidate"], words) else "warning: statement not found"
        if not configuration.set_statement(self.state["candidate"], words):
            raise Refused(self.unknown)
        return ""

    @command("rollback(?: ([01]))?")
    def _roll_back(self, number: str | None) -> str:
        self._require_lock()
        self.state["candidate"] = dict(self.state["previous" if number == "1" else "running"])
        return "load complete"

    @command(r'commit(?: (check)| confirmed (\d+))?(?: comment "([^"]*)")?')
    def _commit(self, check: str | None, minutes: str | None, comment: str | None) -> str:
        self._require_lock()
        if fault := next(configuration.faults(self.state["candidate"]), None):
            raise Refused(f"error: {fault}\nerror: configuration check-out failed")
        if check:
            self.state.pop("deadline", None)
            return "configuration check succeeds"
        note = f" commit confirmed, rollback in {minutes}mins" if minutes else ""
        self._activate(self.state["candidate"], f"{self.user} via cli{note}" + (f"\n    {comment}" if comment else ""))
        if not minutes:
            return "commit complete"
        self.state["deadline"] = self.now() + 60 * int(minutes)
        return (
            f"commit confirmed will be automatically rolled back in {minutes} minutes unless confirmed\ncommit complete"
        )

    @command(rf"show configuration(?: \| display (set|inheritance))?{_PIPE}")
    def _show_configuration(self, form: str | None) -> str:
        self._require(configuring=False)
        heading = f"## Last commit: {self.state['history'][0].partition(' via')[0]}\nversion 23.4R2.13-EVO;\n"
        return self.text() if form == "set" else heading + configuration.in_braces(self.state["running"])

    @command(f"show system commit{_PIPE}")
    def _show_history(self) -> str:
        self._require(configuring=False)
        return "\n".join(f"{number:<4}{entry}" for number, entry in enumerate(self.state["history"]))

    @command(f"show system uptime{_PIPE}")
    def _show_uptime(self) -> str:
        self._require(configuring=False)
        return f"Current time: {self._clock()}"

    def _clock(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(self.now()))

    @command(rf"show (interfaces|lldp neighbors detail) \| display json{_PIPE}")
    def _show_json(self, what: str) -> str:
        self._require(configuring=False)
        ports = self.ports()
        return status.interfaces(self.state["running"], ports) if what == "interfaces" else status.neighbours(ports)

    @command(rf"show interfaces queue (\S+){_PIPE}")
    def _show_queues(self, port: str) -> str:
        self._require(configuring=False)
        if port not in self.state["ports"]:
            raise Refused(f"error: device {port} not found")
        classes = statements(self.state["running"], f"{_COS} forwarding-classes class ")
        lossless = [line for line in classes if line.endswith(f"pfc-priority {self.job.priority}")]
        return status.queues(port, self.ports()[port], int(lossless[0].split()[2]) if lossless else self.job.priority)

    @property
    def _modified(self) -> bool:
        return bool(self.state["candidate"] != self.state["running"])

    def _require(self, *, configuring: bool) -> None:
        if configuring != bool(self._mode):
            raise Refused(self.unknown)

    def _require_lock(self) -> None:
        self._require(configuring=True)
        if self.state.get("locked") and self._mode != "exclusive":
            raise Refused(f"error: configuration database locked by:\n  {self.user} terminal pts/0")

    def _left(self) -> str:
        self.hang_up()
        return "Exiting configuration mode"

    def _activate(self, new: State, by: str) -> None:
        state, when = self.state, self._clock()
        # An interface whose MTU changes is deleted and added again.
        resized = {line.split()[0] for line in _mtus(state["running"]) ^ _mtus(new)}
        self.flap(resized.intersection(state["ports"]))
        state["previous"] = state["running"]
        state |= {key: copy.copy(new) for key in ("running", "startup", "candidate")}
        state["history"] = [f"{when} by {by}", *state["history"]][:_HISTORY]
        state.pop("deadline", None)

    def _bound(self, port: str, slot: str) -> list[str]:
        """The statements of the object that a port names in a slot."""
        entry = statements(self.state["running"], f"{_COS} interfaces {port} ")
        name = dict(line.rsplit(" ", 1) for line in entry)[slot]
        return statements(self.state["running"], f"{_COS} {_KINDS[slot]} {name} ")

    def _copy(self, port: str, slot: str, name: str, changed: Callable[[str], str]) -> list[str]:
        lines = [f"set {_COS} {_KINDS[slot]} {name} {line}" for line in map(changed, self._bound(port, slot)) if line]
        return [*lines, f"set {_COS} interfaces {port} {slot} {name}"]

    def _schedulers_by_hand(self, port: str, name: str, left_out: str) -> list[str]:
        lines = []
        for number, entry in enumerate(self._bound(port, "scheduler-map")):
            head, _, scheduler = entry.rpartition(" ")
            body = statements(self.state["running"], f"{_COS} schedulers {scheduler} ")
            kept = [line for line in body if not re.match(left_out, line)] or ["priority low"]
            lines += [f"set {_COS} schedulers {name}_{number} {line}" for line in kept]
            lines.append(f"set {_COS} scheduler-maps {name} {head} {name}_{number}")
        return [*lines, f"set {_COS} interfaces {port} scheduler-map {name}"]


EMULATOR = Junos
