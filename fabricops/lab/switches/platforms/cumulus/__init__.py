"""Cumulus Linux 5: `nv` in a shell, with revisions and the confirm timer. Switches run 5.14, 5.15 and 5.11."""

from __future__ import annotations

import copy
import json
import shlex
from collections.abc import Sequence

from fabricops.lab.switches.emulator import SECRET, Port, Refused, State, command
from fabricops.lab.switches.platforms.cumulus import model
from fabricops.lab.switches.shell import Shell

_SECONDS = {"s": 1, "m": 60, "h": 3600}


class Cumulus(Shell):
    user = "cumulus"
    unknown = "Error: Invalid Command"
    hand_changes = ("trust", "priority", "pfc", "ecn", "cnp", "scheduling", "watchdog", "mtu", "cable-length")

    @classmethod
    def factory(cls, name: str, ports: Sequence[str], number: int) -> State:
        interfaces: State = {port: {"type": "swp", "link": {"state": {"up": {}}}} for port in ports}
        interfaces["eth0"] = {"type": "eth", "ip": {"vrf": "mgmt", "address": {"dhcp": {}}}}
        user = {"cumulus": {"hashed-password": f"$6${SECRET}", "role": "system-admin"}}
        running = {
            "interface": interfaces,
            "service": {"snmp-server": {"readonly-community": {SECRET: {"access": {"any": {}}}}}},
            "system": {"aaa": {"user": user}, "hostname": name},
        }
        return {
            "running": running,
            "release": ("5.14.0", "5.15.0", "5.11.0")[number % 3],
            "revisions": {"1": "applied"},
        }

    @classmethod
    def is_shut(cls, running: State, port: str) -> bool:
        return "down" in running["interface"].get(port, {}).get("link", {}).get("state", ())

    def prompt(self) -> str:
        return f"\x1b[?2004hcumulus@{self.name}:mgmt:~$ "

    def text(self) -> str:
        return "\n".join(sorted(f"nv set {shlex.join(words)}" for words in model.leaves(self.state["running"])))

    def tick(self) -> None:
        if "timer" in self.state and self.now() > self.state["timer"]["until"]:
            self.settle(self.state["timer"]["revision"], "no")

    def reboot(self) -> None:
        if timer := self.state.pop("timer", None):
            self.state["revisions"][timer["revision"]] = "confirm_fail"
        self.detach()
        super().reboot()

    def otherwise(self, line: str) -> str:
        if line.startswith("nv "):
            raise Refused(f"{self.unknown}: {line}")
        return super().otherwise(line)

    @command(r"nv config attach applied(?: -y)?")
    def attach(self) -> str:
        if self.state["release"] < "5.12":
            raise Refused(f"{self.unknown}: nv config attach")
        return self._new_revision()

    def _new_revision(self) -> str:
        self.state["last_revision"] = self.state.get("last_revision", 1) + 1
        number = str(self.state["last_revision"])
        self.state["revisions"][number] = "pending"
        self.state["pending"] = {"revision": number, "config": copy.deepcopy(self.state["running"])}
        return f"attached [rev_id: {number}]"

    @command(r"nv config detach")
    def detach(self) -> None:
        self.state.pop("pending", None)

    @command(r"nv config delete (\d+)")
    def delete(self, number: str) -> None:
        self.state["revisions"].pop(number, None)

    @command(r"nv (set|unset) (.+)")
    def stage(self, verb: str, rest: str) -> str:
        self.vet(f"nv {verb} {rest}")
        said = "" if "pending" in self.state else self._new_revision().replace("attached", "created")
        for words in model.spread(shlex.split(rest)):
            if verb == "set":
                model.set_value(self.state, self.state["pending"]["config"], words)
            else:
                model.unset_value(self.state["pending"]["config"], words)
        return said

    @command(r"nv config diff")
    def diff(self) -> str:
        old = set(model.leaves(self.state["running"]))
        new = set(model.leaves(self.state["pending"]["config"])) if "pending" in self.state else old
        lines = []
        for verb, changes in (("unset", old - new), ("set", new - old)):
            lines += [f"- {verb}:"] * bool(changes)
            for words in sorted(changes):
                lines += [f"{'  ' * depth}{word}:" for depth, word in enumerate(words[:-1], start=2)]
                lines[-1] += f" {words[-1]}"
        return "\n".join(lines)

    @command(r"nv config apply(?: --confirm (\d+)([smh]))?(?: -y| --assume-yes| --assume-no)?")
    def apply(self, amount: str | None, unit: str) -> str:
        state = self.state
        if "timer" in state:
            raise Refused(f"Error: revision {state['timer']['revision']} waits to be confirmed")
        if "pending" not in state:
            return "config apply executed with no config diff"
        number, config = state["pending"]["revision"], state["pending"]["config"]
        if faults := [f"  Config invalid at {fault}" for fault in model.faults(state, config)]:
            state["revisions"][number] = "invalid"
            raise Refused("\n".join([f"Invalid config [rev_id: {number}]", *faults]))
        until = self.now() + int(amount or 0) * _SECONDS.get(unit, 0)
        state["timer"] = {"revision": number, "until": until, "earlier": state["running"]}
        state["running"], state["revisions"][number] = state.pop("pending")["config"], "confirm"
        return f"confirm [rev_id: {number}]" if amount else self.settle(number, "yes")

    @command(r"nv config apply (\d+) --confirm-(yes|no)")
    def settle(self, number: str, answer: str) -> str:
        state = self.state
        if state["revisions"].get(number) != "confirm":
            raise Refused(f"Error: revision {number} does not wait to be confirmed")
        timer = state.pop("timer")
        if answer == "no":
            state["running"], state["revisions"][number] = timer["earlier"], "confirm_fail"
            return f"confirm_fail [rev_id: {number}]"
        if state.get("auto_save", True):
            self.save()
        state["revisions"][number] = "applied_and_saved" if state.get("auto_save", True) else "applied"
        return f"{state['revisions'][number]} [rev_id: {number}]"

    @command(r"nv config save")
    def save(self) -> str:
        self.state["startup"] = copy.deepcopy(self.state["running"])
        return "saved"

    @command(r"nv config revision -o json")
    def revisions(self) -> str:
        return json.dumps({number: {"state": state} for number, state in self.state["revisions"].items()}, indent=2)

    @command(r"nv config show(?: -r (applied|startup))?")
    def show_config(self, revision: str | None) -> str:
        header = {"model": "SN5600", "nvue-api-version": "nvue_v1", "rev-id": "1.0"}
        header["version"] = f"Cumulus Linux {self.state['release']}"
        config = self.state["startup" if revision == "startup" else "running"]
        return "\n".join(["- header:", *model.as_yaml(header), "- set:", *model.as_yaml(config)])

    @command(r"nv config show -o commands")
    def show_commands(self) -> str:
        return self.text()

    @command(r"nv show interface -o json")
    def show_interfaces(self) -> str:
        return json.dumps({name: self._interface(name, port) for name, port in self.ports().items()}, indent=2)

    def _interface(self, name: str, port: Port) -> State:
        status = "up" if port.up else "down"
        mtu = int(self.state["running"]["interface"].get(name, {}).get("link", {}).get("mtu", 9216))
        link: State = {"admin-status": "up" if port.enabled else "down", "oper-status": status, "state": {status: {}}}
        link |= {"mtu": mtu, "fec": port.fec} | ({"speed": f"{port.rate_gbps:g}G"} if port.up else {})
        body = {"counters": {"link": {"carrier-down-count": port.count("link_downs")}}, "link": link, "type": "swp"}
        if port.peer:
            far = {"name": port.peer_port, "description": port.peer_description}
            body["lldp"] = {"neighbor": {port.peer: {"chassis": {"system-name": port.peer}, "port": far}}}
        return body

    def _port(self, name: str) -> Port:
        if (port := self.ports().get(name)) is None:
            raise Refused("Error: The requested item does not exist.")
        return port

    @command(r"nv show interface (\S+) counters -o json")
    def show_counters(self, name: str) -> str:
        port = self._port(name)
        queue = {"ecn-marked-frames": "ecn_marked", "tx-frames": "packets_sent", "tx-uc-buffer-discards": "discards"}
        pauses = {"rx-pause-frames": "pause_received", "tx-pause-frames": "pause_sent"}

        def table(names: dict[str, str], own: int) -> State:
            return {str(n): {key: port.count(what) * (n == own) for key, what in names.items()} for n in range(8)}

        qos = {"egress-queue-stats": table(queue, 3), "pfc-stats": table(pauses, self.job.priority)}
        return json.dumps({"in-errors": port.count("receive_errors"), "qos": qos}, indent=2)

    @command(r"nv show interface (\S+) qos pfc-watchdog")
    def show_watchdog(self, name: str) -> str:
        port, own = self._port(name), self.state["running"]["interface"].get(name, {}).get("qos", {})
        state = f"{own.get('pfc-watchdog', {}).get('state', 'disable')}d"
        lines = ["       operational  applied", "-----  -----------  -------", f"state  {state:11}  {state}"]
        if state == "enabled":
            lines += ["", "PFC WD Status", "=" * 27, "    traffic-class  status    deadlock-count"]
            lines += ["    -------------  --------  --------------"]
            for queue in range(8):
                status = "DEADLOCK" if queue == 3 and port.count("stormed") else "OK"
                lines.append(f"    {queue:<13}  {status:8}  {port.count('watchdog_storms') * (queue == 3)}")
        return "\n".join(lines)

    def by_hand(self, setting: str, port: str) -> list[str]:
        job, other = self.job, self.job.other_priority
        profile = self.state["running"]["interface"][port].get("qos", {}).get("pfc", {}).get("profile")
        own = f"interface {port} qos pfc profile hand-pfc"
        lines = {
            "trust": ["qos mapping default-global trust l2"],
            "priority": [f"qos mapping default-global dscp {job.dscp} switch-priority {other}"],
            "pfc": [f"qos pfc hand-pfc switch-priority {other}", own],
            "ecn": ["qos congestion-control default-global traffic-class 3 ecn disable"],
            "cnp": [f"qos mapping default-global dscp {job.cnp_dscp} switch-priority {other}"],
            "scheduling": ["qos egress-scheduler default-global traffic-class 3 mode strict"],
            "watchdog": [f"interface {port} qos pfc-watchdog state disable"],
            "mtu": [f"interface {port} link mtu 1500"],
            "cable-length": [f"qos pfc {profile or 'default-global'} cable-length 777"],
        }[setting]
        length = self.state["running"].get("qos", {}).get("pfc", {}).get(profile, {}).get("cable-length")
        lines += [f"qos pfc hand-pfc cable-length {length}"] if length and setting == "pfc" else []
        return [*(f"nv set {line}" for line in lines), "nv config apply -y"]

    def pending_by_hand(self) -> list[str]:
        return ["nv set system timezone Europe/Oslo"]

    def save_by_hand(self) -> list[str]:
        return ["nv config save"]


EMULATOR = Cumulus
