"""The addresses and routes of the NICs to which intent gives one, and what a reboot would make of them."""

from __future__ import annotations

import os
from functools import partial

from fabricops.hosts.ip.reads import INTERFACES, ip_version, keep_interfaces, keep_routes, routes_command
from fabricops.hosts.reading import located, peek, selectors
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

WAS_READ, PROFILES, NETPLAN_READABLE = "rail addresses", "NetworkManager's profiles", "netplan's files"
NETPLAN = ("netplan", "get", "ethernets")
_PROFILES = "/etc/NetworkManager/system-connections"
_AT_BOOT = "/etc/systemd/system/multi-user.target.wants/NetworkManager.service"
_KEYS = ("[", "interface-name=", "autoconnect", "method=", "address", "gateway=", "route", "routing-rule")


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    found = {}
    for name in scope.nodes if any(fabric.addresses for fabric in site.fabrics.values()) else ():
        kind, nics = site.nodes[name].type, []
        for nic in selectors(site, scope, kind):
            addresses: Any = site.fabrics[kind.nics[nic["name"]].fabric].addresses
            if planned := addresses.get((name, nic["name"])):
                nics.append({**nic, "version": ip_version(planned.address)})
        if nics:
            found[name] = {"nics": nics, "stored": scope.purpose == "drift"}
    return found


def read(host: Recorder, wanted: dict[str, Any]) -> None:
    host.keep_note(WAS_READ, lambda: True)
    if " ".join(INTERFACES) not in host.record["commands"]:
        keep_interfaces(host)
    for version in sorted({nic["version"] for nic in wanted["nics"]}):
        if " ".join(routes_command(version)) not in host.record["commands"]:
            keep_routes(host, version)
    names = []
    for _, at in located(host, wanted["nics"]):
        with attempt():
            names.append(at.netdev)
    if wanted["stored"]:
        host.keep_note(PROFILES, partial(_profiles, host, names))
        host.keep_note(NETPLAN_READABLE, partial(_netplan, host))


def _listing(host: Recorder, folder: str) -> list[str]:
    path = host.local_path(folder)
    return [f"{folder}/{name}" for name in sorted(os.listdir(path))] if os.path.isdir(path) else []


def _profiles(host: Recorder, interfaces: list[str | None]) -> list[str]:
    """Those of these interfaces, with only the keys of addressing, if NetworkManager starts at boot."""
    paths = _listing(host, _PROFILES) if os.path.islink(host.local_path(_AT_BOOT)) else []
    profiles = ([line for line in peek(host, path).splitlines() if line.startswith(_KEYS)] for path in paths)
    return ["\n".join(lines) for lines in profiles if any(f"interface-name={name}" in lines for name in interfaces)]


def _netplan(host: Recorder) -> bool:
    """Whether it has files. They are opened first, since only root may read them."""
    paths = [path for path in _listing(host, "/etc/netplan") if path.endswith(".yaml")]
    for path in paths:
        peek(host, path)
    if paths:
        host.keep_output(NETPLAN, wanted=_without_credentials)
    return bool(paths)


def _without_credentials(text: str) -> str:
    """They are under `auth`, and under `networkmanager`, which passes anything through."""
    kept, depth = [], None
    for line in text.splitlines():
        indent = len(line) - len(line.lstrip())
        if depth is None or indent <= depth:
            depth = indent if line.strip().startswith(("auth:", "networkmanager:")) else None
            kept += [line] * (depth is None)
    return "\n".join(kept)
