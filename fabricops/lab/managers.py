"""The real subnet managers of a full lab: finding them, and waiting for them."""

from __future__ import annotations

import contextlib
import re
from typing import Any, NamedTuple

from fabricops.lab.handle import FULL, Lab
from fabricops.lab.programs import LabError, wait_for
from fabricops.lab.wiring import device_of
from fabricops.model.errors import InputError
from fabricops.model.sections.subnet import Manager

# A failover with OpenSM's default timers takes about a minute.
_TAKEOVER_S = 180
_ELECTION_S = 30


class Service(NamedTuple):
    """A running OpenSM."""

    host: str
    unit: str
    config: str
    partitions: str


def managers_of(lab: Lab, fabric: str) -> tuple[Manager, ...]:
    section = lab.site.fabrics[fabric].subnet_manager
    return section.managers if section else ()


def end_of(manager: Manager) -> str:
    return f"{manager.host}:{manager.nic}"


def port_at(lab: Lab, end: str) -> dict[str, Any]:
    host, _, nic = end.rpartition(":")
    port: dict[str, Any] = lab.state(host)["ports"][nic]
    return port


def running(lab: Lab, manager: Manager) -> Service | None:
    """The OpenSM on a manager's port."""
    node = port_at(lab, end_of(manager))["node_id"]
    for pid in lab.run(manager.host, ["pgrep", "-x", "opensm"]).stdout.split():
        process = {name: lab.path(manager.host, f"/proc/{pid}/{name}").read_text() for name in ("environ", "cmdline")}
        if f"SIM_HOST={node}" in process["environ"]:
            unit = lab.must(manager.host, ["ps", "-o", "unit:200=", "-p", pid]).strip()
            named = re.search(r"\0(?:--config|-F)[\0=]([^\0]+)", process["cmdline"])
            config = named[1] if named else "/etc/opensm/opensm.conf"
            found = re.search(r"^partition_config_file\s+(\S+)", text_of(lab, manager.host, config), re.M)
            return Service(manager.host, unit, config, found[1] if found else "/etc/opensm/partitions.conf")
    return None


def service_of(lab: Lab, manager: Manager) -> Service:
    if service := running(lab, manager):
        return service
    raise InputError(f"no subnet manager runs on {manager.host}: `fabricops apply` starts one")


def text_of(lab: Lab, host: str, path: str) -> str:
    return lab.path(host, path).read_text() if lab.path(host, path).exists() else ""


def hang_up(lab: Lab, service: Service) -> None:
    """Reload as a person would, past the unit's own check of the files."""
    lab.must(service.host, ["systemctl", "kill", "--signal=HUP", service.unit])


def ask(lab: Lab, end: str, tool: str, *arguments: str) -> str:
    """What a diagnostic tool prints at a NIC."""
    port = port_at(lab, end)
    return lab.run(device_of(end), [tool, "-C", port["device"], "-P", str(port["number"]), *arguments]).stdout


def _sminfo(lab: Lab, end: str, *address: str) -> tuple[int, str] | None:
    found = re.search(r"sm guid (0x[0-9a-f]+),.*SMINFO_(\w+)", ask(lab, end, "sminfo", *address))
    return (int(found[1], 16), found[2]) if found else None


def wait_for_master(lab: Lab, end: str) -> None:
    wanted = (port_at(lab, end)["guid"], "MASTER")
    wait_for(f"{end} to become master", lambda: _sminfo(lab, end) == wanted, _TAKEOVER_S)
    lab.sync()


def settle(lab: Lab, fabric: str) -> None:
    """Wait until the managers that run and have a link have held their election, unless another fault prevents it.

    In the simulator a port that is plugged in again forgets that it has a manager, until that restarts.
    """
    if lab.level != FULL:
        return
    lab.sync()
    links = lab.links()
    linked = [one for one in managers_of(lab, fabric) if end_of(one) in links and links[end_of(one)].up]
    services = {end_of(one): service for one in linked if (service := running(lab, one))}
    for end, service in services.items():
        if not re.search(r"\bIsSM\b", ask(lab, end, "smpquery", "-D", "portinfo", "0")):
            lab.must(service.host, ["systemctl", "restart", service.unit])

    def elected() -> bool:
        states = [(_sminfo(lab, end, "-D", "0") or (0, ""))[1] for end in services]
        return states == ["MASTER", *["STANDBY"] * (len(states) - 1)] and all(_sminfo(lab, end) for end in services)

    with contextlib.suppress(LabError):
        wait_for("the managers' election", lambda: not services or elected(), _ELECTION_S)
    lab.sync()
