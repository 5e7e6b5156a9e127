"""Cisco NX-OS: lines take effect at once, checkpoints are lost at a reboot, and only `copy` saves."""

from __future__ import annotations

import copy
import re
import time
from collections.abc import Sequence

from fabricops.lab.switches.emulator import Emulator, Refused, State, command
from fabricops.lab.switches.platforms.nxos import configuration, status

_MOST_CHECKPOINTS = 10
_ON_PORT = {
    "pfc": "priority-flow-control mode off",
    "watchdog": "priority-flow-control watch-dog-interval off",
    "mtu": "mtu 1500",
}
# The lines that an operator leaves out of a copy of the queuing policy.
_IN_QUEUES = {"ecn": "random-detect .*", "cnp": "priority level 1", "scheduling": "bandwidth .*"}


class Nxos(Emulator):
    unknown = configuration.INVALID
    hand_changes = ("trust", "priority", *_ON_PORT, *_IN_QUEUES)
    _editor: configuration.Editor | None = None

    @classmethod
    def factory(cls, name: str, ports: Sequence[str], number: int) -> State:
        routed = {port: {"switchport": "no switchport", "shutdown": "no shutdown"} for port in ports}
        running = {"global": {}, "class-map": {}, "policy-map": {}, "system": {}, "interface": routed}
        return {"running": running, "checkpoints": {}}

    @classmethod
    def is_shut(cls, running: State, port: str) -> bool:
        return "shutdown" not in running["interface"][port]  # the slot of `no shutdown`

    def prompt(self) -> str:
        return f"{self.name}({self._editor.mode})# " if self._editor else f"{self.name}# "

    def text(self) -> str:
        return configuration.shown(self.name, self.state["running"])

    def reboot(self) -> None:
        super().reboot()
        self.state["checkpoints"] = {}
        self.state["dlb_at_boot"] = copy.deepcopy(self.state["running"].get("dlb", {}))

    def by_hand(self, setting: str, port: str) -> list[str]:
        slots, name = self.state["running"]["interface"][port], f"HAND_{len(self.text())}"
        if setting in _ON_PORT:
            return ["configure terminal", f"interface {port}", _ON_PORT[setting], "end"]
        if setting in _IN_QUEUES:
            kind, lines = "queuing", self._queues_by_hand(setting, port, name)
            attaching = [f"service-policy type queuing output {name}"]
        else:
            kind, lines = "qos", self._classes_by_hand(port, name) if setting == "priority" else []
            attaching = [f"service-policy type qos input {name}"] if lines else []
        detaching = [f"no {slots[kind]}"] if kind in slots else []
        return ["configure terminal", *lines, f"interface {port}", *detaching, *attaching, "end"]

    def save_by_hand(self) -> list[str]:
        return ["copy running-config startup-config"]

    def otherwise(self, line: str) -> str:
        if self._editor is None:
            raise Refused(self.unknown)
        self.vet(line)
        self._editor.take(self.state["running"], line)
        return ""

    @command(r"terminal (?:length \d+|width \d+|dont-ask)")
    def _terminal(self) -> None:
        """Nothing here is paged or wrapped."""

    @command(r"conf(?:igure)?(?: t(?:erminal)?)?")
    def _configure(self) -> str:
        self._editor = configuration.Editor()
        return "Enter configuration commands, one per line. End with CNTL/Z."

    @command("(end|exit)")
    def _leave(self, how: str) -> None:
        nested = how == "exit" and self._editor and self._editor.mode != "config"
        self._editor = configuration.Editor() if nested else None

    @command("show (running|startup)-config")
    def _show_configuration(self, which: str) -> str:
        heading = f"\n!Command: show {which}-config\n!Time: {time.ctime(self.now())}\n\n"
        return heading + configuration.shown(self.name, self.state[which])

    @command("show system config reload-pending")
    def _show_pending(self) -> str:
        profiles = self.state["running"].get("dlb", {})
        pending = profiles.items() if profiles != self.state.get("dlb_at_boot", {}) else ()
        lines = [f"0       {heading} ; {slots.get('ports', '')}" for heading, slots in pending]
        return "\n".join(["Following config commands require copy r s + reload :", "=" * 54, *lines, "=" * 54])

    @command("copy running-config startup-config")
    def _save(self) -> str:
        self.state["startup"] = copy.deepcopy(self.state["running"])
        return f"[{'#' * 40}] 100%\nCopy complete, now saving to disk (please wait)...\nCopy complete."

    @command(r"checkpoint ([\w-]{1,80})")
    def _checkpoint(self, name: str) -> str:
        if name in self.state["checkpoints"] or len(self.state["checkpoints"]) >= _MOST_CHECKPOINTS:
            raise Refused("ERROR: That checkpoint exists, or there are too many")
        self.state["checkpoints"][name] = copy.deepcopy(self.state["running"])
        return "Done"

    @command(r"no checkpoint (\S+)")
    def _forget(self, name: str) -> str:
        self._saved(name)
        del self.state["checkpoints"][name]
        return "Done"

    @command(r"rollback running-config checkpoint (\S+)")
    def _roll_back(self, name: str) -> str:
        self.state["running"] = copy.deepcopy(self._saved(name))
        steps = "Collecting Running-Config\n#Generating Rollback Patch\nExecuting Rollback Patch"
        return f"{steps}\n\nRollback completed successfully."

    @command("show checkpoint summary")
    def _show_checkpoints(self) -> str:
        rest = f"Created by {self.user}\nUser Checkpoint Summary\n{'-' * 53}\nDescription: None\n"
        return "\n".join(f"{number}) {name}:\n{rest}" for number, name in enumerate(self.state["checkpoints"], 1))

    @command(r"show interface \| json")
    def _show_interfaces(self) -> str:
        return status.interfaces(self.state["running"], self.ports())

    @command(r"show interface priority-flow-control detail \| json")
    def _show_pauses(self) -> str:
        return status.pauses(self.state["running"], self.ports(), self.job.priority)

    @command("show lldp neighbors detail")
    def _show_neighbours(self) -> str:
        return status.neighbours(self.ports())

    def _saved(self, name: str) -> State:
        if name not in self.state["checkpoints"]:
            raise Refused(f"ERROR: The checkpoint {name} does not exist")
        saved: State = self.state["checkpoints"][name]
        return saved

    def _policy_lines(self, kind: str, port: str) -> list[str]:
        running = self.state["running"]
        attaching = (running["system"] | running["interface"][port])[kind]
        classes = running["policy-map"][configuration.policy_heading(kind, attaching)]
        return [line for member, slots in classes.items() for line in (member, *slots.values())]

    def _queues_by_hand(self, setting: str, port: str, name: str) -> list[str]:
        kept = [line for line in self._policy_lines("queuing", port) if not re.fullmatch(_IN_QUEUES[setting], line)]
        return [f"policy-map type queuing {name}", *kept]

    def _classes_by_hand(self, port: str, name: str) -> list[str]:
        matching = [f"class-map type qos match-any {name}", f"match dscp {self.job.dscp}"]
        first = [f"policy-map type qos {name}", f"class {name}", "set qos-group 0"]
        return [*matching, *first, *self._policy_lines("qos", port)]


EMULATOR = Nxos
