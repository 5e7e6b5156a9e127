#!/usr/bin/python
"""Give NICs their addresses, and put everything back unless their gateways answer."""

from __future__ import annotations

import ipaddress
import json
import os
import shutil
import signal
import time
from typing import Any

from ansible.module_utils.address_managers import Failure, Netplan, NetworkManager, Rail, read, write
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.nic_location import locate_here

DOCUMENTATION = """
module: rail_addresses
short_description: Give NICs their addresses, routes and source rules
description: Writes one file for each NIC, configures those interfaces alone, and undoes that if a gateway is silent.
options:
  nics: {description: The role's `addresses_nics`., type: dict, default: {}}
  manager: {description: What keeps the addresses., type: str, choices: [auto, netplan, networkmanager], default: auto}
  now: {description: The NICs to configure at once., type: list, elements: str}
  interrupt: {description: Configure even a NIC that has an address., type: bool, default: false}
  patience_s: {description: How long a gateway has to answer., type: int, default: 15}
  run: {description: A name for this change., type: str, default: ""}
  restore: {description: Take back the change of that name., type: bool, default: false}
author: fabricops
"""

BEFORE = "/var/lib/fabricops/addresses-before.json"
VERSION = 1
MANAGERS = {"netplan": Netplan, "networkmanager": NetworkManager}


class Host:
    def __init__(self, module: AnsibleModule) -> None:
        self._module = module

    def run(self, *argv: str, check: bool = True) -> str:
        status, said, complaint = self._module.run_command(
            list(argv), environ_update={"LC_ALL": "C"}, handle_exceptions=False, expand_user_and_vars=False
        )
        if status and check:
            raise Failure(f"`{' '.join(argv)}` failed: {(complaint or said).strip()[-400:]}")
        return "" if status else str(said)

    def ip(self, *words: str) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = json.loads(self.run("ip", "-json", *words, check=False) or "[]")
        return entries

    def addresses(self) -> dict[str, list[Any]]:
        """All but the link-local ones, by interface."""
        found = {}
        for entry in self.ip("address", "show"):
            own = (ipaddress.ip_interface(f"{each['local']}/{each['prefixlen']}") for each in entry["addr_info"])
            found[entry["ifname"]] = [each for each in own if not each.ip.is_link_local]
        return found

    def has(self, rail: Rail) -> bool:
        """Whether the NIC has its address, its rule and its table now."""
        family, table = f"-{rail.address.version}", str(rail.table)
        rules = self.ip(family, "rule", "show", "from", str(rail.address.ip), "table", table)
        gateways = {
            each.get("gateway") for each in self.ip(family, "route", "show", "table", table, "dev", rail.interface)
        }
        return rail.address in self.addresses()[rail.interface] and bool(rules) and rail.gateway in gateways

    def manager_name(self, chosen: str) -> str:
        has_netplan, has_manager = Netplan(self.run).generator is not None, NetworkManager(self.run).is_running
        has_networkd = bool(self.run("systemctl", "is-active", "systemd-networkd", check=False))
        usable = {"netplan": has_netplan, "networkmanager": has_manager}
        if chosen == "auto":
            chosen = "networkmanager" if has_manager and not (has_netplan and has_networkd) else "netplan"
            if not usable[chosen]:
                raise Failure("netplan is not installed, and NetworkManager is not running")
        if not usable[chosen]:
            raise Failure("netplan is not installed" if chosen == "netplan" else "NetworkManager is not running")
        return chosen


def rail_of(name: str, wanted: dict[str, Any]) -> Rail:
    at = locate_here(wanted)
    if at is None or at.netdev is None:
        raise Failure(f"{name} has no interface on this host")
    if os.path.exists(f"/sys/class/net/{at.netdev}/master"):
        raise Failure(f"{name} is {at.netdev}, which is in a bond, a bridge or a VRF")
    ipoib = (read(f"/sys/class/net/{at.netdev}/mode") or "").strip() or None
    address = ipaddress.ip_interface(wanted["address"])
    return Rail(name, at.netdev, address, wanted.get("gateway"), wanted.get("subnet"), int(wanted["table"]), ipoib)


def guard(host: Host, rails: list[Rail], starting: list[Rail], interrupt: bool) -> None:
    """Refuse what could cut off the host, or break a job."""
    held, ours = host.addresses(), {rail.interface for rail in rails}
    login = [ipaddress.ip_address(each.partition("%")[0]) for each in os.environ.get("SSH_CONNECTION", "").split()[::2]]
    defaults = [each for family in ("-4", "-6") for each in host.ip(family, "route", "show", "default")]
    managing = {each.get("dev") for each in sorted(defaults, key=lambda each: each.get("metric", 0))[:1]}
    managing |= {name for name, own in held.items() if any(each.ip in login[1:] for each in own)}
    for rail in rails:
        if rail.interface in managing and rail in starting:
            raise Failure(f"{rail.name} is {rail.interface}, which carries the default route or this login")
        networks = [ipaddress.ip_network(route["to"]) for route in rail.routes if "table" not in route]
        used = [
            *map(ipaddress.ip_interface, login[:1]),
            *(each for name in managing - ours for each in held.get(name, ())),
        ]
        for network in (rail.address.network, *networks):
            if clash := next((each for each in used if each.network.overlaps(network)), None):
                raise Failure(f"{network}, which is for {rail.name}, overlaps {clash} of the management network")
    for rail in starting:
        if not interrupt and any(each.version == rail.address.version for each in held[rail.interface]):
            raise Failure(f"{rail.name} has an address, and may be in use: drain the node, and set addresses_interrupt")
        if rail.gateway and not shutil.which("ping"):
            raise Failure("ping is not installed, so nothing could tell whether the gateway answers")


def confirm(host: Host, rails: list[Rail], patience_s: int) -> None:
    """A switch answers ARP for any of its addresses on any port, so it takes a ping to show that the port fits."""
    deadline = time.monotonic() + patience_s
    for rail in rails:
        ping = ("ping", "-c1", "-W1", "-I", str(rail.address.ip), str(rail.gateway))
        while not ((given := host.has(rail)) and (rail.gateway is None or host.run(*ping, check=False))):
            if time.monotonic() > deadline:
                what = (
                    f"its gateway {rail.gateway} did not answer" if given else "its address and routes did not appear"
                )
                raise Failure(f"{rail.name} was given {rail.address}, and {what} within {patience_s} s")
            time.sleep(0.2)


def restore(host: Host, before: dict[str, Any]) -> None:
    """The manager goes first. What it leaves behind, and what had been set by hand, is put right with `ip`."""
    for path, text in before["files"].items():
        write(path, text)
    manager, interfaces = MANAGERS[before["manager"]](host.run), before["interfaces"]
    own = [path for path in before["files"] if os.path.dirname(path) == os.path.dirname(manager.path)]
    manager.return_to({name: each["active"] for name, each in interfaces.items()}, own)
    for name, each in interfaces.items():
        given = ipaddress.ip_interface(each["given"])
        family = f"-{given.version}"
        if each["given"] not in each["addresses"]:
            host.run("ip", "address", "delete", each["given"], "dev", name, check=False)
            host.run("ip", family, "rule", "delete", "from", str(given.ip), check=False)
        host.run("ip", "link", "set", name, "up", check=False)
        for words in () if each["active"] else each["by_hand"]:
            host.run("ip", *words, check=False)
    write(BEFORE, None)


def by_hand(host: Host, rail: Rail, addresses: list[Any]) -> list[list[str]]:
    """The arguments of `ip` that give an interface what it has now."""
    family, lines = (
        f"-{rail.address.version}",
        [["address", "add", str(each), "dev", rail.interface] for each in addresses],
    )
    for route in host.ip(family, "route", "show", "table", "all", "dev", rail.interface):
        if route.get("protocol") != "kernel" and "type" not in route:
            options = [
                str(word)
                for key in ("gateway", "table", "metric")
                if key in route
                for word in (key.replace("gateway", "via"), route[key])
            ]
            lines.append([family, "route", "replace", route["dst"], *options, "dev", rail.interface])
    for rule in host.ip(family, "rule", "show"):
        if any(rule["src"] == str(each.ip) for each in addresses) and "table" in rule:
            lines.append(
                [family, "rule", "add", "from", rule["src"], "table", rule["table"], "priority", str(rule["priority"])]
            )
    return lines


def remember(host: Host, name: str, run: str, files: list[str], starting: list[Rail]) -> dict[str, Any]:
    """A run that is repeated keeps what it found the first time."""
    manager, held = MANAGERS[name](host.run), host.addresses()
    before = last_change(run) if run else None
    before = before or {"version": VERSION, "run": run, "manager": name, "files": {}, "interfaces": {}}
    for path in files:
        before["files"].setdefault(path, read(path))
    for rail in starting:
        own = held[rail.interface]
        found = {"active": manager.active(rail.interface), "addresses": list(map(str, own)), "given": str(rail.address)}
        before["interfaces"].setdefault(rail.interface, {**found, "by_hand": by_hand(host, rail, own)})
    write(BEFORE, json.dumps(before))
    return before


def last_change(run: str) -> dict[str, Any] | None:
    before: dict[str, Any] = json.loads(read(BEFORE) or "{}")
    if before.get("version", VERSION) != VERSION:
        raise Failure(f"{BEFORE} is from a later release")
    return before if before.get("run") == run else None


def converge(module: AnsibleModule, host: Host) -> dict[str, Any]:
    options = module.params
    name = host.manager_name(options["manager"])
    manager, rails = MANAGERS[name](host.run), [rail_of(*each) for each in options["nics"].items()]
    wanted: dict[str, str | None] = {kind.path.format(rail.name): None for kind in MANAGERS.values() for rail in rails}
    own = {manager.path.format(rail.name): manager.text(rail) for rail in rails}
    files = {path: text for path, text in {**wanted, **own}.items() if read(path) != text}
    starting = [
        rail for rail in rails if (options["now"] is None or rail.name in options["now"]) and not host.has(rail)
    ]
    if not files and not starting:
        return {"changed": False}
    guard(host, rails, starting, options["interrupt"])
    manager.vet(rails, files)
    diff = [
        {"before_header": p, "after_header": p, "before": read(p) or "", "after": t or ""} for p, t in files.items()
    ]
    if not module.check_mode:
        before = remember(host, name, options["run"], list(files), starting)
        try:
            for path, text in files.items():
                write(path, text)
            manager.note(list(own))
            if starting:
                manager.activate(starting)
            confirm(host, starting, options["patience_s"])
        except (Failure, OSError) as error:
            restore(host, before)
            raise Failure(f"{error}; the host has its earlier addresses again") from None
    return {"changed": True, "diff": diff, "manager": name, "configured": [rail.name for rail in starting]}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "nics": {"type": "dict", "default": {}},
            "manager": {"type": "str", "choices": ["auto", *MANAGERS], "default": "auto"},
            "now": {"type": "list", "elements": "str"},
            "interrupt": {"type": "bool", "default": False},
            "patience_s": {"type": "int", "default": 15},
            "run": {"type": "str", "default": ""},
            "restore": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a login that drops must not stop the undoing
    host = Host(module)
    try:
        if not module.params["restore"]:
            module.exit_json(**converge(module, host))
        before = last_change(module.params["run"])
        if before and not module.check_mode:
            restore(host, before)
        module.exit_json(changed=before is not None)
    except (Failure, OSError, ValueError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
