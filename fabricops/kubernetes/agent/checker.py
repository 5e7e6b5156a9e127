"""The checker inside a pod: put together from its ConfigMaps, and run on the node's /sys, /proc and /dev."""

from __future__ import annotations

import json
import lzma
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fabricops.node_check.own_node import expectations_of

FILES, STATE, HOST = "/fabricops", "/state", "/host"
PART = "checker-"
UNCHECKED = "intent does not ask for a node of this name to be checked"


class Verdict(NamedTuple):
    """`said` is one line, and `details` has a line for each finding. With nothing `passed`, nothing is known."""

    said: str
    failing: Sequence[str] = ()
    unread: Sequence[str] = ()
    passed: int = 0
    details: str = ""


class Checker:
    def __init__(self, node: str, files: str = FILES, state: str = STATE, host: str = HOST) -> None:
        self._files, self._node, self._packed = Path(files), node, b""
        self._program = Path(state, "fabricops-check")
        self._options = ["--node", node, "--state-dir", state, "--root", host]
        self._knows_node = False

    def verdict(self) -> Verdict | None:
        """None on a node that intent does not ask to have checked."""
        try:
            self._unpack()
        except (OSError, lzma.LZMAError) as error:
            return Verdict(f"the checker cannot be put together from its ConfigMaps: {error}")
        if not self._knows_node:
            return None
        command = [sys.executable, "-IS", str(self._program), "pod", *self._options]
        # Only its one line is waited for: a reading that hangs in a driver keeps it from ending.
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace")
        assert process.stdout
        with process.stdout as output:
            first = output.readline()
        try:
            return Verdict(**json.loads(first))
        except ValueError:
            return Verdict(first.strip().removeprefix("UNKNOWN: ") or "the checker ended without a verdict")

    def _unpack(self) -> None:
        """The kubelet brings new ConfigMaps while the pod runs, so that it keeps its state over a change of intent."""
        packed = b"".join(path.read_bytes() for path in sorted(self._files.glob(f"{PART}*")))
        if not packed or packed != self._packed:
            program = lzma.decompress(packed)
            self._program.write_bytes(program)
            self._knows_node = expectations_of(self._node, json.loads(program.split(b"\n", 2)[1])) is not None
            self._packed = packed
