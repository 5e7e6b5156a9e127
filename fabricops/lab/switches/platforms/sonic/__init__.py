"""Community SONiC: `config` and `show` in a shell, with checkpoints. Switches differ in SKU and release."""

from __future__ import annotations

import copy
import json
import shlex
from collections.abc import Iterable, Sequence

from fabricops.lab.switches.emulator import SECRET, Refused, State, command
from fabricops.lab.switches.platforms.sonic import agents, database, updater
from fabricops.lab.switches.shell import Shell

_CHECKPOINTS = "/etc/sonic/checkpoints"


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, left: bool = False) -> str:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max([len(head) + 2, *(len(row[n]) for row in cells)]) for n, head in enumerate(headings)]
    lines = [headings, ["-" * width for width in widths], *cells]
    return "\n".join("  ".join(map(str.ljust if left else str.rjust, line, widths)).rstrip() for line in lines)


class Sonic(Shell):
    unknown = "Error: Data Loading Failed"
    hand_changes = ("trust", "priority", "pfc", "ecn", "cnp", "scheduling", "watchdog", "mtu", "cable-length")

    @classmethod
    def factory(cls, name: str, ports: Sequence[str], number: int) -> State:
        release, sku = divmod(number, len(agents.SKUS))
        state: State = {"running": database.stock(name, ports, agents.SKUS[sku])}
        for port in ports:
            agents.give_headroom(state, port)
        return state | {"release": agents.RELEASES[release % len(agents.RELEASES)]}

    @classmethod
    def lldp_words(cls, ports: Sequence[str], port: str) -> tuple[str, str]:
        return (f"etp{ports.index(port) + 1}", "") if port in ports else (port, port)

    @classmethod
    def is_shut(cls, running: State, port: str) -> bool:
        return bool(running["PORT"].get(port, {}).get("admin_status") == "down")

    def prompt(self) -> str:
        return f"admin@{self.name}:~$ "

    def text(self) -> str:
        tables = sorted(self.state["running"].items())
        return "\n".join(
            f"{table}|{key} {field} {value}"
            for table, entries in tables
            for key, entry in sorted(entries.items())
            for field, value in sorted(entry.items()) or [("", "")]
        )

    def dispatch(self, line: str) -> str:
        if line.startswith("config ") and not self.is_root:
            raise Refused("Root privileges are required for this operation")
        return super().dispatch(line)

    @command(r"config checkpoint (\S+)")
    def checkpoint(self, name: str) -> str:
        self.state.setdefault("checkpoints", {})[name] = copy.deepcopy(self.state["running"])
        return "Checkpoint created successfully."

    @command(r"config (rollback|delete-checkpoint) (\S+)")
    def use_checkpoint(self, verb: str, name: str) -> str:
        if name not in self.state.get("checkpoints", {}):
            what = "rollback config" if verb == "rollback" else "delete config checkpoint"
            raise Refused(f"Failed to {what}\nError: Checkpoint '{name}' does not exist", 2)
        if verb == "rollback":
            self._update(copy.deepcopy(self.state["checkpoints"][name]))
            return "Config rolled back successfully."
        del self.state["checkpoints"][name]
        return "Checkpoint deleted successfully."

    @command(rf"ls -1 {_CHECKPOINTS}")
    def list_checkpoints(self) -> str:
        if "checkpoints" not in self.state:
            raise Refused(f"ls: cannot access '{_CHECKPOINTS}': No such file or directory", 2)
        return "\n".join(f"{name}.cp.json" for name in sorted(self.state["checkpoints"]))

    @command(r"config apply-patch (\S+)")
    def apply_patch(self, path: str) -> str:
        try:
            result = copy.deepcopy(self.state["running"])
            for operation in json.loads(self.cat(path)):
                updater.operate(result, operation)
            self._update(result)
        except (Refused, KeyError, ValueError) as error:
            raise Refused(f"Failed to apply patch due to: {error.args[0]}", 2) from None
        return "Patch applied successfully."

    def _update(self, result: State) -> None:
        for table in updater.illegal_tables(self.state, result):
            raise Refused(f"Modification of {table} table is illegal- validating function returned False", 2)
        for fault in database.faults(result):
            raise Refused(f"Given patch will produce invalid config. {self.unknown}\n{fault}", 2)
        self.flap(updater.ports_shut(self.state["running"], result))
        for table, key in list(updater.changed_rows(self.state["running"], result)):
            self._write(table, key, result.get(table, {}).get(key, {}))

    def _write(self, table: str, key: str, row: State) -> None:
        """A row without fields, and a table without rows, do not exist."""
        rows = self.state["running"].setdefault(table, {})
        earlier, rows[key] = rows.get(key, {}), row
        if not row:
            del rows[key]
        if not rows:
            del self.state["running"][table]
        agents.react(self.state, table, key, earlier)

    @command(r"sonic-db-cli CONFIG_DB (HSET|HDEL|DEL) (.+)")
    def write_row(self, verb: str, rest: str) -> str:
        """Nothing validates it."""
        self.vet(f"{verb} {rest}")
        name, *words = shlex.split(rest)
        table, _, key = name.partition("|")
        row = self.state["running"].get(table, {}).get(key, {})
        if (verb == "DEL") == bool(words) or (verb == "HSET" and len(words) % 2):
            raise Refused(f"ERR wrong number of arguments for '{verb.lower()}' command")
        if verb == "HSET":
            new = row | dict(zip(words[::2], words[1::2], strict=True))
        else:
            new = {field: value for field, value in row.items() if verb == "HDEL" and field not in words}
        self._write(table, key, new)
        return str(int(bool(row)) if verb == "DEL" else abs(len(new) - len(row)))

    @command(r"sh -c (.+)")
    def script(self, word: str) -> str:
        return "\n".join(self.dispatch(line) for line in shlex.split(word)[0].split(" && "))

    @command(r"cat (/usr/share/sonic/device/\S+)")
    def show_table(self, path: str) -> str:
        sku = agents.sku_of(self.state)
        return sku.table if path == sku.table_path else self.cat(path)

    @command(r"config load -y (\S+)")
    def load(self, path: str) -> None:
        for table, entries in json.loads(self.cat(path)).items():
            for key, entry in entries.items():
                self._write(table, key, self.state["running"].get(table, {}).get(key, {}) | entry)

    @command(r"config save -y")
    def save(self) -> None:
        self.state["startup"] = copy.deepcopy(self.state["running"])

    @command(r"show runningconfiguration all")
    def show_running(self) -> str:
        bgp = f"router bgp 65001\n neighbor SPINES password {SECRET}\n"
        return json.dumps(self.state["running"] | {"bgpraw": bgp}, indent=4, sort_keys=True)

    @command(r"cat /etc/sonic/config_db\.json")
    def show_startup(self) -> str:
        return json.dumps(self.state["startup"], indent=4, sort_keys=True)

    @command(r"show interfaces status")
    def show_status(self) -> str:
        rows = []
        for name, port in self.ports().items():
            entry, fec = self.state["running"]["PORT"][name], "none" if port.fec == "off" else port.fec
            states = ["up" if each else "down" for each in (port.up, port.enabled)]
            rows.append([name, "0", f"{port.rate_gbps:g}G", entry["mtu"], fec, entry["alias"], "routed", *states])
        headings = ("Interface", "Lanes", "Speed", "MTU", "FEC", "Alias", "Vlan", "Oper", "Admin", "Type", "Asym PFC")
        return _table(headings, ([*row, "QSFP28 or later", "off"] for row in rows))

    @command(r"show lldp table")
    def show_lldp(self) -> str:
        rows = [[name, p.peer, p.peer_port, "BR", p.peer_description] for name, p in self.ports().items() if p.peer]
        table = _table(("LocalPort", "RemoteDevice", "RemotePortID", "Capability", "RemotePortDescr"), rows, left=True)
        codes = "Capability codes: (R) Router, (B) Bridge, (O) Other"
        return "\n".join([codes, table, "-" * 50, f"Total entries displayed:  {len(rows)}"])

    @command(r"show pfc counters")
    def show_pauses(self) -> str:
        ports = self.ports().items()
        return "\n\n".join(
            _table(
                [heading, *(f"PFC{n}" for n in range(8))],
                (
                    [name, *(f"{port.count(what) * (n == self.job.priority):,}" for n in range(8))]
                    for name, port in ports
                ),
            )
            for heading, what in (("Port Rx", "pause_received"), ("Port Tx", "pause_sent"))
        )

    @command(r"show pfcwd stats")
    def show_storms(self) -> str:
        rows = []
        for name, port in self.ports().items():
            if storms := port.count("watchdog_storms"):
                status = "stormed" if port.count("stormed") else "operational"
                rows.append([f"{name}:{self.job.priority}", status, f"{storms}/{storms - port.count('stormed')}"])
        headings = ("QUEUE", "STATUS", "STORM DETECTED/RESTORED", "TX OK/DROP", "RX OK/DROP")
        return _table(headings, ([*row, "0/0", "0/0"] for row in rows))

    @command(r"show queue (wred)?counters --json")
    def show_queues(self, wred: str | None) -> str:
        if wred and self.state.get("release", agents.RELEASES[0]) < "202505":
            raise Refused('Error: No such command "wredcounters".', 2)
        names = {"ecnmarkedpacket": "ecn_marked"} if wred else {"droppacket": "discards", "totalpacket": "packets_sent"}
        shown = {
            name: {
                f"UC{n}": {key: f"{port.count(what) * (n == self.job.priority):,}" for key, what in names.items()}
                for n in range(8)
            }
            for name, port in self.ports().items()
        }
        return json.dumps(shown, indent=2)

    def by_hand(self, setting: str, port: str) -> list[str]:
        job, tables = self.job, self.state["running"]
        classes, queue = tables["PORT_QOS_MAP"][port].get("dscp_to_tc_map"), f"'QUEUE|{port}|{job.priority}'"
        writes = {
            "trust": [f"HDEL 'PORT_QOS_MAP|{port}' dscp_to_tc_map"],
            "priority": [f"HSET 'DSCP_TO_TC_MAP|{classes}' {job.dscp} {job.other_priority}"],
            "pfc": [f"HSET 'PORT_QOS_MAP|{port}' pfc_enable ''"],
            "ecn": [f"HDEL {queue} wred_profile"],
            "cnp": [f"HSET 'QUEUE|{port}|{job.cnp_priority}' scheduler scheduler.0"],
            "scheduling": [f"HDEL {queue} scheduler"],
            "watchdog": [f"DEL 'PFC_WD|{port}'"],
            "mtu": [f"HSET 'PORT|{port}' mtu 1500"],
            "cable-length": [f"HSET 'CABLE_LENGTH|AZURE' {port} 1000m", f"HSET 'PORT|{port}' admin_status up"],
        }[setting]
        if setting == "priority" and classes is None:
            raise KeyError(setting)
        return [*(f"sudo sonic-db-cli CONFIG_DB {write}" for write in writes), *self.save_by_hand()]

    def save_by_hand(self) -> list[str]:
        return ["sudo config save -y"]


EMULATOR = Sonic
