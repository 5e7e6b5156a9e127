"""Writing a set of files into a folder that may also hold the user's, none of which is ever replaced or removed."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path

from fabricops.model.errors import InputError
from fabricops.system.documents import read_document
from fabricops.system.files import read_bytes, write_atomically

VERSION = 1
_MOST_NAMED = 5


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class OwnFiles:
    """The `record` in the folder has the checksums of what was written there. A file that was edited is the user's."""

    def __init__(self, record: Path) -> None:
        self._record, self._folder = record, record.parent
        found = read_document(record, VERSION, "list of rendered files").get("files") if record.exists() else {}
        if not isinstance(found, dict) or not all(isinstance(sums, list) for sums in found.values()):
            raise InputError(f"{record} is damaged: remove it")
        self._sums: dict[str, list[str]] = found

    def is_own(self, name: str) -> bool:
        path = self._folder / name
        inside = not Path(name).is_absolute() and ".." not in Path(name).parts
        return inside and path.is_file() and _digest(read_bytes(path)) in self._sums.get(name, ())

    def replace(self, files: Mapping[str, bytes], also_own: Callable[[str], bool], advice: str) -> None:
        """Write all of these or none, and remove the earlier ones that are not among them."""
        theirs = [
            name
            for name, content in files.items()
            if (path := self._folder / name).exists()
            and not (self.is_own(name) or also_own(name) or read_bytes(path) == content)
        ]
        if theirs:
            named = ", ".join(theirs[:_MOST_NAMED]) + f" and {len(theirs) - _MOST_NAMED} more" * (
                len(theirs) > _MOST_NAMED
            )
            raise InputError(
                f"{self._folder} has {named}, written or edited by someone else. Nothing was written: {advice}"
            )
        new = {name: [_digest(content)] for name, content in files.items()}
        # Both first, so that a run which is killed half-way leaves no file of ours unlisted.
        self._write({name: [*self._sums.get(name, ()), *new.get(name, ())] for name in self._sums | new})
        for name, content in files.items():
            write_atomically(self._folder / name, content)
        for name in filter(self.is_own, self._sums.keys() - new.keys()):
            with contextlib.suppress(OSError):
                (self._folder / name).unlink()
                (self._folder / name).parent.rmdir()
        self._write(new)

    def _write(self, sums: Mapping[str, list[str]]) -> None:
        write_atomically(self._record, json.dumps({"version": VERSION, "files": sums}, indent=0, sort_keys=True) + "\n")
