"""Raw evidence of one device: file contents and command output, as they were read.

Missing evidence is never a pass and never a failure, so every accessor raises for what it cannot answer, and the
engine turns that into a verdict: `Unreadable` into `unknown`, `Inapplicable` into `skipped`.
"""

from __future__ import annotations

import zlib
from collections import namedtuple

# The probe imports this module on every host, and `typing` alone would add a third to its start-up.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NamedTuple

    class Output(NamedTuple):
        status: int
        stdout: str
        stderr: str

else:
    Output = namedtuple("Output", "status stdout stderr")

ABSENT = "absent"
NOT_RUN = "not run"
NOT_IN_FILES = "the files do not show this"


class Unreadable(Exception):
    """We tried to read something and could not, or could not understand it."""


class Inapplicable(Exception):
    """A reading cannot apply here; the text says why."""


class Evidence:
    """A view of one device's record in a snapshot.

    The record has `time`, `boot_id`, and perhaps `error` (the device was not reached) and `rooted`. Its sections
    `files`, `links`, `listings`, `commands` and `notes` map what was asked to the answer, or to `{"error": why}`.
    In memory, a command's standard output may be bytes, packed with zlib.
    """

    def __init__(self, name: str, record: dict[str, Any]) -> None:
        self.name = name
        self.record = record

    @property
    def error(self) -> str | None:
        """Why the device as a whole could not be read."""
        return self.record.get("error")

    @property
    def time(self) -> float:
        """When it was read, in seconds since the epoch."""
        return float(self.record.get("time", 0))

    @property
    def boot_id(self) -> str | None:
        return self.record.get("boot_id")

    @property
    def rooted(self) -> bool:
        """Its files come from a folder that may hold only some of them, so an absent file proves nothing."""
        return bool(self.record.get("rooted"))

    @property
    def from_files(self) -> bool:
        """It was made of files that the user saved, so what it lacks was never asked for."""
        return bool(self.record.get("from_files"))

    def require_live(self, what: str) -> None:
        """Call this before judging that something is missing."""
        if self.rooted:
            raise Inapplicable(f"{what} is not under the root folder")

    def text(self, path: str) -> str:
        """A file's content, without its final newline."""
        found: str = self._require("files", path)
        return found

    def maybe_text(self, path: str) -> str | None:
        """As `text`, but None for a file that does not exist."""
        found: str | None = self._lookup("files", path)
        return found

    def integer(self, path: str) -> int:
        """A file that holds one number, decimal or with 0x."""
        text = self.text(path).strip()
        try:
            return int(text, 16 if text.startswith("0x") else 10)
        except ValueError:
            raise Unreadable(f"{path} holds {text[:60]!r}, not a number") from None

    def maybe_link(self, path: str) -> str | None:
        """A path with every symbolic link resolved; None when nothing is there."""
        found: str | None = self._lookup("links", path)
        return found

    def listing(self, path: str) -> list[str]:
        """The sorted names in a folder."""
        found: list[str] = self._require("listings", path)
        return found

    def maybe_listing(self, path: str) -> list[str] | None:
        found: list[str] | None = self._lookup("listings", path)
        return found

    def hint(self, section: str, key: str, lenient: bool = False) -> Any:
        """One of the `files`, `links` or `listings`, which older releases did not read: None where none was recorded.

        With `lenient` it is also None where it could not be read, for a file that drivers refuse to show.
        """
        try:
            return self._lookup(section, key)
        except Unreadable:
            if key in self.record.get(section, ()) and not lenient:
                raise
            return None

    def maybe_run(self, argv: Sequence[str]) -> Output | None:
        """A command's exit status and output; None when the program is not installed."""
        found = self._lookup("commands", " ".join(argv))
        if found is None:
            return None
        status, stdout, stderr = found
        return Output(status, zlib.decompress(stdout).decode() if type(stdout) is bytes else stdout, stderr)

    def run(self, argv: Sequence[str]) -> Output:
        """As `maybe_run`, for a program that intent depends on."""
        output = self.maybe_run(argv)
        if output is None:
            raise Unreadable(f"{argv[0]} is not installed on {self.name}")
        return output

    def stdout(self, argv: Sequence[str]) -> str:
        """The output of a command that has to succeed."""
        output = self.run(argv)
        if output.status != 0:
            said = (output.stderr.strip() or output.stdout.strip()).rpartition("\n")[2]
            raise Unreadable(f"`{' '.join(argv)}` exited with {output.status}: {said[:200]}")
        return output.stdout

    def optional_stdout(self, argv: Sequence[str]) -> str:
        """As `stdout`, for a program without which the check is skipped."""
        if self.maybe_run(argv) is None:
            raise Inapplicable(f"{argv[0]} is not installed")
        return self.stdout(argv)

    def note(self, key: str) -> Any:
        """What the probe worked out on the host, where the raw evidence is secret or is no file or command."""
        return self._require("notes", key)["value"]

    def _require(self, section: str, key: str) -> Any:
        found = self._lookup(section, key)
        if found is None:
            self.require_live(key)
            raise Unreadable(f"{key} does not exist")
        return found

    def _lookup(self, section: str, key: str) -> Any:
        try:
            found = self.record[section][key]
        except KeyError:
            if self.from_files:
                raise Inapplicable(NOT_IN_FILES) from None
            raise Unreadable(self.error or f"{key} was not read{self.record.get('cut_short', '')}") from None
        if type(found) is not dict or "error" not in found:
            return found
        if found["error"] == ABSENT:
            return None
        if found["error"] == NOT_RUN:
            raise Inapplicable(f"`{key}` is not run on a host that is read from a folder")
        raise Unreadable(f"{key}: {found['error']}")
