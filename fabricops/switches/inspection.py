"""What `inspect` reads in a switch's configuration, or in one of its replies."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from fabricops.model.errors import InputError
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.inspection import Inspection
from fabricops.switches.platform import Platform, parsing, platform_named, platform_names
from fabricops.switches.qos.adoption import described_qos, recognised
from fabricops.switches.reading import Configuration, SwitchState
from fabricops.switches.routing.reading import setup_of
from fabricops.switches.saved import unwrapped
from fabricops.switches.state import PortQos

# No switch says more, and every platform's readers are tried on what no other kind of capture has claimed.
_LARGEST = 64 * 1024 * 1024


def inspect_text(text: str) -> Inspection | None:
    text = unwrapped(text.replace("\r\n", "\n")) if len(text) <= _LARGEST else ""
    try:
        if configuration := recognised(text):
            return _configuration(configuration)
        for platform in map(platform_named, platform_names()):
            with parsing(f"this reply of {platform.name}"):
                found = platform.read_output(text) or _list(platform, text)
            if found:
                sizes = {
                    key: len(value) if isinstance(value, dict | list) else value for key, value in found[1].items()
                }
                return Inspection("switch output", {"platform": platform.name, "shows": found[0], **sizes}, found[1])
    except Unreadable as error:
        raise InputError(str(error)) from None
    return None


def _configuration(configuration: Configuration) -> Inspection:
    with parsing("the configuration"):
        ports = {name: configuration.apparent(name) for name in configuration.platform.ports(configuration.tree)}
    summary = {
        "platform": configuration.platform.name,
        "ports": len(ports),
        "lossless_ports": sum(bool(port.pfc_priorities) for port in ports.values()),
        "load_balancing": setup_of(configuration).load_balancing,
    }
    details = {"qos": described_qos(configuration), "ports": {name: _port(port) for name, port in ports.items()}}
    return Inspection("switch configuration", summary, details)


def _port(port: PortQos) -> dict[str, Any]:
    return {
        "trusts_dscp": port.trusts_dscp,
        "pfc_priorities": sorted(port.pfc_priorities),
        "lossless_dscps": [dscp for dscp, each in enumerate(port.by_dscp) if each.pfc and port.trusts_dscp],
        "ecn": {str(priority): str(each.ecn) for priority, each in port.by_priority.items() if each.ecn},
        "mtu": port.mtu,
        "watchdog": port.watchdog and port.watchdog._asdict(),
        "cable_length_m": port.cable_length_m,
        "doubt": port.doubt,
    }


def _list(platform: Platform, text: str) -> tuple[str, dict[str, Any]] | None:
    """The text as the reply to each of the platform's commands."""
    commands = {command: [0, text, ""] for command in platform.status_commands(())}
    state, found = SwitchState(platform, Evidence("the file", {"commands": commands})), dict[str, Any]()
    with suppress(Unreadable, Inapplicable):
        found["ports"] = {port: link._asdict() for port, link in state.links.items()}
    with suppress(Unreadable, Inapplicable):
        found["neighbours"] = {port: [each._asdict() for each in heard] for port, heard in state.neighbours.items()}
    found = {key: value for key, value in found.items() if value}
    return (" and ".join(found), found) if found else None
