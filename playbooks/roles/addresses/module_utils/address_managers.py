"""netplan and NetworkManager: the file that each keeps for one NIC, and how to put it to work on that NIC alone."""

from __future__ import annotations

import glob
import ipaddress
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

NOTICE = "# Written by fabricops from intent. Changes made here are lost.\n"
_RULE_PRIORITY = 1000
_GENERATORS = ("/usr/libexec/netplan/generate", "/usr/lib/netplan/generate", "/lib/netplan/generate")
_GENERATED = "run/systemd/network/10-netplan-{}.network"

Run = Callable[..., str]
"""Runs its arguments, and raises Failure unless they succeed or `check` is false."""


class Failure(Exception):
    pass


class Rail(NamedTuple):
    """`ipoib` is the mode of an IPoIB interface."""

    name: str
    interface: str
    address: ipaddress.IPv4Interface | ipaddress.IPv6Interface
    gateway: str | None
    subnet: str | None
    table: int
    ipoib: str | None

    @property
    def routes(self) -> list[dict[str, Any]]:
        """Its own table has its network and a way out. The main one serves programs that choose no source."""
        routes: list[dict[str, Any]] = [{"to": str(self.address.network), "scope": "link", "table": self.table}]
        if self.gateway:
            anywhere = "0.0.0.0/0" if self.address.version == 4 else "::/0"
            routes.append({"to": anywhere, "via": self.gateway, "table": self.table})
        if self.gateway and self.subnet and ipaddress.ip_network(self.subnet) != self.address.network:
            routes.append({"to": self.subnet, "via": self.gateway, "metric": self.table})
        return routes


def write(path: str, text: str | None, mode: int = 0o600) -> None:
    """Atomically; with None, remove the file."""
    if text is None:
        if os.path.exists(path):
            os.remove(path)
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor, partial = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".fabricops-")
    with os.fdopen(descriptor, "w") as stream:
        stream.write(text)
        stream.flush()
        os.fchmod(descriptor, mode)
        os.fsync(descriptor)
    os.replace(partial, path)


def read(path: str) -> str | None:
    if not os.path.exists(path):
        return None
    with open(path) as stream:
        return stream.read()


class Netplan:
    """`netplan apply` would restart every interface, so only this NIC's generated file is handed to networkd."""

    path = "/etc/netplan/90-fabricops-{}.yaml"

    def __init__(self, run: Run) -> None:
        self._run = run
        self.generator = next(filter(os.path.exists, _GENERATORS), None)

    def text(self, rail: Rail) -> str:
        """A boot need not wait for a dead rail. But where all of its links are optional, networkd waits two minutes."""
        others = [*glob.glob("/etc/netplan/*.yaml"), *glob.glob("/etc/systemd/network/*.network")]
        optional = bool(set(others) - set(glob.glob(self.path.format("*"))))
        rule = {"from": str(rail.address.ip), "table": rail.table, "priority": _RULE_PRIORITY}
        body = {"renderer": "networkd", "optional": optional, "addresses": [str(rail.address)], "routes": rail.routes}
        network = {"version": 2, "ethernets": {rail.interface: {**body, "routing-policy": [rule]}}}
        return NOTICE + json.dumps({"network": network}, indent=2) + "\n"

    def vet(self, rails: list[Rail], files: Mapping[str, str | None]) -> None:
        """netplan merges every file that defines an interface, and ours cannot take away another's address."""
        generated = self._generated([rail.interface for rail in rails], files)
        for rail in rails:
            given = map(ipaddress.ip_interface, re.findall(r"^Address=(\S+)", generated[rail.interface] or "", re.M))
            if others := [each for each in given if each.version == rail.address.version and each != rail.address]:
                raise Failure(f"another file in /etc/netplan gives {rail.interface} {others[0]}: remove it there")

    def active(self, interface: str) -> str | None:
        return read("/" + _GENERATED.format(interface))

    def activate(self, rails: list[Rail]) -> None:
        self._hand_over(self._generated([rail.interface for rail in rails], {}))

    def note(self, paths: list[str]) -> None:
        """netplan reads its files at boot."""

    def return_to(self, active: Mapping[str, str | None], paths: list[str]) -> None:
        if active:
            self._hand_over(active)

    def _hand_over(self, generated: Mapping[str, str | None]) -> None:
        for interface, text in generated.items():
            write("/" + _GENERATED.format(interface), text, 0o644)
        self._run("systemctl", "start", "systemd-networkd")
        self._run("networkctl", "reload")
        if managed := [interface for interface, text in generated.items() if text]:
            self._run("networkctl", "reconfigure", *managed)

    def _generated(self, interfaces: list[str], files: Mapping[str, str | None]) -> dict[str, str | None]:
        """What netplan would make of its files, with these in place. `netplan generate` would also reload systemd."""
        with tempfile.TemporaryDirectory() as root:
            paths = [path for top in ("lib", "etc", "run") for path in glob.glob(f"/{top}/netplan/*.yaml")]
            for path, text in {**{path: read(path) for path in paths}, **files}.items():
                write(root + path, text)
            self._run(str(self.generator), "--root-dir", root)
            return {name: read(f"{root}/{_GENERATED.format(name)}") for name in interfaces}


class NetworkManager:
    path = "/etc/NetworkManager/system-connections/fabricops-{}.nmconnection"

    def __init__(self, run: Run) -> None:
        self._run = run

    @property
    def is_running(self) -> bool:
        return (
            bool(shutil.which("nmcli"))
            and self._run("nmcli", "-t", "-f", "RUNNING", "general", check=False) == "running\n"
        )

    def text(self, rail: Rail) -> str:
        """The link-local address stays that of the MAC, so that the GIDs keep their places."""
        kind = "infiniband" if rail.ipoib else "ethernet"
        lines = ["[connection]", f"id=fabricops-{rail.name}", f"uuid={_uuid(rail)}", f"type={kind}"]
        lines += [f"interface-name={rail.interface}", "autoconnect-priority=100", ""]
        lines += ["[infiniband]", f"transport-mode={rail.ipoib}", ""] if rail.ipoib else []
        own = ["method=manual", f"address1={rail.address}"]
        for number, route in enumerate(rail.routes, start=1):
            own.append(f"route{number}=" + ",".join(str(route[key]) for key in ("to", "via", "metric") if key in route))
            own += [f"route{number}_options=table={route['table']}"] if "table" in route else []
        own.append(f"routing-rule1=priority {_RULE_PRIORITY} from {rail.address.ip} table {rail.table}")
        four, six = (own, ["method=link-local"]) if rail.address.version == 4 else (["method=disabled"], own)
        return NOTICE + "\n".join([*lines, "[ipv4]", *four, "", "[ipv6]", "addr-gen-mode=eui64", *six, ""])

    def vet(self, rails: list[Rail], files: Mapping[str, str | None]) -> None:
        for rail in rails:
            if self._run("nmcli", "-g", "GENERAL.STATE", "device", "show", rail.interface).startswith("10 "):
                raise Failure(f"NetworkManager is told to leave {rail.interface} unmanaged")

    def active(self, interface: str) -> str | None:
        """The profile in use, unless NetworkManager only watches what something else has set."""
        state = self._run("nmcli", "-g", "GENERAL.STATE", "device", "show", interface)
        rows = (
            line.split(":")
            for line in self._run("nmcli", "-g", "UUID,DEVICE", "connection", "show", "--active").split()
        )
        return None if "externally" in state else next((row[0] for row in rows if row[-1] == interface), None)

    def activate(self, rails: list[Rail]) -> None:
        for rail in rails:
            self._up(_uuid(rail))

    def note(self, paths: list[str]) -> None:
        """Loading a file that is gone removes its profile."""
        for path in paths:
            self._run("nmcli", "connection", "load", path, check=os.path.exists(path))

    def return_to(self, active: Mapping[str, str | None], paths: list[str]) -> None:
        self.note(paths)
        for profile in filter(None, active.values()):
            self._up(profile, check=False)

    def _up(self, profile: str, check: bool = True) -> None:
        self._run("nmcli", "--wait", "30", "connection", "up", "uuid", profile, check=check)


def _uuid(rail: Rail) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"fabricops-{rail.name}"))
