"""Wait until OpenSM answers on its port as its files say, and, as master, has programmed the subnet by them."""

from __future__ import annotations

import os
import re
import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.opensm_host import Service, port_of, read, rules_in
from ansible.module_utils.opensm_options import DEFAULTS, build_of, parse_options
from ansible.module_utils.opensm_partitions import DEFAULT_PKEY, FULL, FULL_BIT, tables

ARGUMENTS = {
    "service": {"type": "str", "required": True},
    "config": {"type": "path", "required": True},
    "log_offset": {"type": "int", "required": True},
    "swept": {"type": "bool", "default": True},
    "new_routing": {"type": "bool", "default": False},
    "timeout_s": {"type": "int", "required": True},
}
STANDBY, MASTER = 2, 3
SAMPLED_PORTS = 16


class NotYet(Exception):
    """What is still wrong."""


class Failed(Exception):
    """What waiting will not mend."""


class ReadBack:
    def __init__(self, module: Any) -> None:
        self.module, self.given, self.service = module, module.params, Service(module)
        self.options = {**DEFAULTS, **parse_options(read(self.given["config"]) or "")}
        self.guid = int(self.options["guid"], 16)

    def ask(self, tool: str, *arguments: str) -> str:
        port = port_of(self.guid)
        if port is None:
            raise NotYet(f"this host has no port {self.guid:#018x}")
        return str(self.module.run_command(["timeout", "10", tool, *port, *arguments])[1])

    def sminfo(self, *arguments: str) -> tuple[int, int]:
        match = re.search(r"priority (\d+) state (\d)", self.ask("sminfo", *arguments))
        return (int(match[1]), int(match[2])) if match else (-1, 0)

    def log(self) -> str:
        """What was logged since the change. A log that is shorter now was started anew."""
        path, offset = self.options["log_file"], self.given["log_offset"]
        if not os.path.exists(path):
            return ""
        with open(path, encoding="latin-1") as stream:
            stream.seek(offset if os.path.getsize(path) >= offset and self.options["accum_log_file"] == "TRUE" else 0)
            return stream.read()

    def check(self) -> str:
        log, substate = self.log(), self.service.shown("SubState")
        if substate in ("auto-restart", "failed", "dead"):
            raise Failed(f"OpenSM has stopped: see `journalctl -u {self.service.name}` and {self.options['log_file']}")
        if fault := re.search(r"cannot find or setup routing engine \S+|Partition configuration in error", log):
            raise Failed(f"OpenSM logged: {fault[0]}")
        priority, state = self.sminfo("-D", "0")
        wanted = int(self.options["sm_priority"])
        if state not in (STANDBY, MASTER):
            raise NotYet(f"OpenSM is neither master nor standby on the port {self.guid:#018x}; has it a link?")
        # NVIDIA's build raises its priority once it is master.
        if priority != wanted and not (state == MASTER and build_of(self.version()) == "nvidia"):
            raise NotYet(f"OpenSM answers with the priority {priority}, not {wanted}")
        if state == STANDBY:
            if self.sminfo()[0] < wanted:
                raise NotYet("OpenSM outranks the master, and has not taken over")
            return "standby"
        if self.given["swept"]:
            self.check_routing(log)
        self.check_partitions()
        return "master"

    def version(self) -> str:
        queries = ["dpkg-query", "--show", "--showformat=${Version}"], ["rpm", "--query", "--queryformat=%{VERSION}"]
        query = queries[not os.path.exists("/usr/bin/dpkg-query")]
        return str(self.module.run_command([*query, "opensm"], expand_user_and_vars=False)[1])

    def check_routing(self, log: str) -> None:
        engines = re.findall(r"(\S+) tables configured on all switches", log)
        if (
            not (engines or "SUBNET UP" in log)
            or "Active"
            not in self.ask("smpquery", "-D", "portinfo", "0").partition("\nLinkState:")[2].partition("\n")[0]
        ):
            raise NotYet(f"OpenSM has not brought the subnet up: see {self.options['log_file']}")
        wanted = self.options["routing_engine"]
        if self.given["new_routing"] and engines and engines[-1] not in wanted.replace("(null)", "minhop").split(","):
            raise Failed(f"{wanted} rejects this subnet, and OpenSM fell back to {engines[-1]}")

    def check_partitions(self) -> None:
        """Of ports from every partition. One that is switched off, or was swapped, cannot be asked."""
        found = tables(rules_in(read(self.options["partition_config_file"])) or [])
        firsts = [guid for table in found.values() for guid in [*table.listed][:1] + [*table.listed][-1:]]
        for guid in [*dict.fromkeys(guid for guid in firsts if guid != self.guid)][:SAMPLED_PORTS]:
            table = self.ask("smpquery", "-G", "pkeys", f"{guid:#x}")
            seen = {int(key, 16) for key in re.findall(r"0x[0-9a-f]{4}\b", table)}
            seen = {key for key in seen if key & DEFAULT_PKEY and (key & FULL_BIT or key | FULL_BIT not in seen)}
            own = {pkey: each.membership(guid) for pkey, each in found.items()}
            wanted = {pkey | (FULL_BIT if how == FULL else 0) for pkey, how in own.items() if how}
            if (
                "capacity" in table
                and seen != wanted
                and "Channel Adapter" in self.ask("smpquery", "-G", "nodeinfo", f"{guid:#x}")
            ):
                has, should = (" ".join(f"{key:#06x}" for key in sorted(keys)) for keys in (seen, wanted))
                raise NotYet(f"the port {guid:#018x} holds the P_Keys {has}, not {should}")


def main() -> None:
    module = AnsibleModule(ARGUMENTS)
    read_back, deadline, pause_s = ReadBack(module), time.monotonic() + module.params["timeout_s"], 0.2
    while True:
        try:
            role = read_back.check()
            break
        except (NotYet, Failed) as fault:
            if isinstance(fault, Failed) or time.monotonic() > deadline:
                module.fail_json(msg=str(fault))
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 3)
    kept = read_back.service.kept()
    if kept.pop("pending", None):
        read_back.service.keep(kept)
    module.exit_json(changed=False, role=role)


if __name__ == "__main__":
    main()
