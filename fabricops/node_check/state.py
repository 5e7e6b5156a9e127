"""What the checker keeps on its node, as schemas/node-state.json describes it.

A damaged file counts as absent. That of a later release is refused.
"""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

from fabricops.model.counters import HOUR_S
from fabricops.model.errors import InputError

VERSION = 1
STATE_DIR = "/var/lib/fabricops"

# The verdict that Slurm is yet to hear of; systemd watches for this file.
UNREPORTED = "unreported"
# The checks that Slurm takes to be failing. Where that is lost, as at the boot of a diskless node, any may be.
FLAGGED = "flagged"
# The fault for which the Prolog failed, until Slurm's drain has that reason.
REFUSED = "refused"
# The fault for which the controller keeps the node in service, because too many are drained.
EXCUSED = "excused"
# The reading that counters are judged against, and the one that takes its place an hour later.
BASELINE, NEXT_BASELINE = "baseline", "next-baseline"
# The episodes in which its links have failed. Unlike the rest, these cannot be made again.
EPISODES = "episodes"
NAMES = (UNREPORTED, FLAGGED, REFUSED, EXCUSED, BASELINE, NEXT_BASELINE)


def _is_sound(name: str, value: Any) -> bool:
    if name in (FLAGGED, EXCUSED):
        return isinstance(value, list) and all(isinstance(check, str) for check in value)
    if name == EPISODES:
        return isinstance(value, dict) and all(isinstance(each, list) for each in value.values())
    if name == REFUSED:
        return isinstance(value, str)
    if name == UNREPORTED:
        return value["fault"] is None or (isinstance(value["fault"], str) and _is_sound(FLAGGED, value["checks"]))
    return 0 <= value["time"] < 1e12 and isinstance(value["boot_id"], (str, type(None)))


class State:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def read(self, name: str) -> Any:
        return self._load(name, self._path(name))

    def refuse_newer(self) -> None:
        """Call this before the first change, so that nothing of a later release is overwritten."""
        for name in NAMES:
            self.read(name)

    def set_aside(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.replace(self._path(name), f"{self._path(name)}.set-aside")

    def write(self, name: str, value: Any) -> None:
        """A full or read-only disk must not fail a job."""
        part = f"{self._path(name)}.{os.getpid()}"
        try:
            os.makedirs(self._folder, exist_ok=True)
            with open(part, "w", encoding="ascii") as stream:
                stream.write(json.dumps({"version": VERSION, "value": value}))
            os.replace(part, self._path(name))
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(part)

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path(name))

    def take(self, name: str) -> Any:
        """Read a file and remove it, without losing one that is written meanwhile."""
        try:
            os.replace(self._path(name), self._path("taken"))
        except OSError:
            return None
        value = self._load(name, self._path("taken"))
        self.remove("taken")
        return value

    def baseline(self, record: dict[str, Any]) -> dict[str, Any] | None:
        """The reading to judge counters against: one to two hours old, once the node has been up that long."""
        baseline, waiting = self.read(BASELINE), self.read(NEXT_BASELINE)
        whole = "cut_short" not in record
        if waiting is None or waiting["boot_id"] != record["boot_id"]:
            baseline = None
            for name in (BASELINE, NEXT_BASELINE) if whole else ():
                self.write(name, record)
        elif whole and abs(record["time"] - waiting["time"]) >= HOUR_S:
            baseline = waiting
            self.write(BASELINE, waiting)
            self.write(NEXT_BASELINE, record)
        return dict(baseline) if baseline else None

    def _load(self, name: str, path: str) -> Any:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as stream:
            document = json.load(stream)
            version = document["version"]
            if type(version) is int and version > VERSION:
                raise InputError(f"{path} has version {version}, which needs a later fabricops: upgrade, or remove it")
            if version == VERSION and _is_sound(name, document["value"]):
                return document["value"]
        return None

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, f"{name}.json")
