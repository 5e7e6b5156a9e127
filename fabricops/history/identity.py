"""Which card and cable are at a NIC. A link's past ends when either is replaced."""

from __future__ import annotations

import re
from contextlib import suppress

from fabricops.hosts.nics.targets import NicTarget
from fabricops.model.evidence import Inapplicable, Unreadable

_SERIAL = re.compile(r'"Vendor Serial Number":"([^"\\]+)"')


def parts_of(nic: NicTarget) -> dict[str, str]:
    """The card's GUID, and the cable's serial number where the run has read the optics."""
    parts = {}
    with suppress(Unreadable, Inapplicable):
        parts["card"] = nic.device_text("node_guid")
        asked = f" -d {nic.at.pci} -p {nic.nic.port} "
        for command in (each for each in nic.evidence.record.get("commands", ()) if asked in each):
            output = nic.evidence.maybe_run(command.split())
            if output and (found := _SERIAL.search(output.stdout)) and found[1] != "N/A":
                parts["cable"] = found[1].strip()
    return parts


def replaced(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return [part for part in now if before.get(part, now[part]) != now[part]]
