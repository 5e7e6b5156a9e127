"""A snapshot: the raw evidence of many devices at one time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from fabricops.model.evidence import NOT_IN_FILES, Evidence

FILES = "(files)"
"""The record, in a snapshot that was made of files, of what belongs to no one device."""

_NOT_COLLECTED = {"error": "it is not in this snapshot"}
_NOT_SAVED = {"error": NOT_IN_FILES, "from_files": True}


class Snapshot(NamedTuple):
    """`time` is in seconds since the epoch, and is the clock of every verdict drawn from it.

    One that joins readings of several runs has the time of each in `read_at`, by the same clock: a host's may be wrong.
    """

    time: float
    devices: Mapping[str, dict[str, Any]]
    read_at: Mapping[str, float] = {}

    @property
    def from_files(self) -> bool:
        """It rests on files that the user saved. A device that they do not show is skipped, and is not unknown."""
        return FILES in self.devices

    def readers_of(self, fabric: str) -> list[str]:
        """The hosts that were asked to read a subnet, and answered."""
        return [name for name, record in self.devices.items() if f"subnet {fabric}" in record.get("notes", ())]

    def evidence(self, device: str) -> Evidence:
        return Evidence(device, self.devices.get(device, _NOT_SAVED if self.from_files else _NOT_COLLECTED))
