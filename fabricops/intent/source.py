"""The merged intent as plain data, with the place of every value and the problems found so far."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from fabricops.model import hostlist
from fabricops.model.errors import InputError, Problem, did_you_mean
from fabricops.model.limits import HOSTLIST_NAMES
from fabricops.model.sections.location import Location

KeyPath = tuple[str | int, ...]

DEVICE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


class Source:
    """Values that the schema refused are dropped from `data`, so that the later rules can still run.

    What may merely follow from a dropped value is then left unsaid: problems beside it, and, once a whole entry is
    gone (`partial`), unknown names. `incomplete` says that a wrong name or port has cost the site some of its parts.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.data: dict[str, Any] = {}
        self.places: dict[KeyPath, tuple[str, int]] = {}
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []
        self.unsound: list[Problem] = []
        self.damaged: set[KeyPath] = set()
        self.partial = False
        self.incomplete = False
        self.declared: dict[str, KeyPath] = {}
        self.absent: set[str] = set()
        self.sheet_locations: dict[str, Location] = {}
        self.unwritten: Mapping[str, bytes] = {}

    def place(self, path: KeyPath) -> tuple[str, int]:
        """The file and line of a key, or of the nearest key above it."""
        while path and path not in self.places:
            path = path[:-1]
        return self.places.get(path, ("intent", 0))

    def where(self, path: KeyPath) -> str:
        return "{}:{}".format(*self.place(path))

    def problem(self, path: KeyPath, message: str, suggestion: str) -> Problem:
        return Problem(*self.place(path), dotted(path), message, suggestion)

    def error(self, path: KeyPath, message: str, suggestion: str) -> None:
        if path not in self.damaged and path[:-1] not in self.damaged:
            self.errors.append(self.problem(path, message, suggestion))

    def warn(self, path: KeyPath, message: str, suggestion: str) -> None:
        self.warnings.append(self.problem(path, message, suggestion))

    def disapprove(self, path: KeyPath, message: str, suggestion: str) -> None:
        """An error to `validate` alone. An earlier release took such intent, so every other command still does."""
        self.unsound.append(self.problem(path, message, suggestion))

    def unknown(self, path: KeyPath, kind: str, name: str, choices: Iterable[str]) -> None:
        """Report a name that refers to nothing."""
        self.incomplete = True
        if not self.partial:
            self.errors.append(self.problem(path, f"there is no {kind} '{name}'", did_you_mean(name, choices)))

    def slots(self, path: KeyPath, value: str | list[str | None]) -> list[str | None]:
        """A hostlist, or a list of them, in its written order, with None for each skipped slot."""
        names: list[str | None] = []
        try:
            for part in [value] if isinstance(value, str) else value:
                names += [None] if part is None else hostlist.expand(part)
        except InputError as error:
            self.errors.append(self.problem(path, str(error), "write a hostlist such as gpu[001-004,007]"))
            self.partial = True
            return []
        return names

    def names(self, path: KeyPath, value: str | list[str | None]) -> list[str]:
        """As `slots`, where a skipped slot means nothing."""
        return [name for name in self.slots(path, value) if name is not None]

    def known(self, path: KeyPath, kind: str, names: Iterable[str | None], choices: Collection[str]) -> bool:
        """Report those of `names` that are not among `choices`, as one problem."""
        missing = [name for name in names if name is not None and name not in choices]
        if len(missing) == 1:
            self.unknown(path, kind, missing[0], choices)
        elif missing and not self.partial:
            message = f"there is no {kind} {hostlist.compress(missing)}"
            self.errors.append(self.problem(path, message, f"for {missing[0]}, {did_you_mean(missing[0], choices)}"))
        self.incomplete |= bool(missing)
        return not missing

    def declare(self, path: KeyPath, entry: Mapping[str, Any]) -> list[str]:
        """The devices that the hostlist at the end of `path` declares. They join `declared`, and perhaps `absent`."""
        declared = self.declared
        fresh: list[str] = []
        again: list[str] = []
        for name in self.names(path, str(path[-1])):
            if len(declared) >= HOSTLIST_NAMES:
                raise InputError(f"{self.where(path)}: more than the limit of {HOSTLIST_NAMES:,} nodes and switches")
            if not DEVICE_NAME.fullmatch(name):
                fix = "use letters, digits, dots, dashes and underscores"
                self.errors.append(self.problem(path, f"'{name}' cannot be a device's name", fix))
                self.partial = True
                break
            (again if name in declared else fresh).append(name)
            declared.setdefault(name, path)
        if again:
            message = f"{hostlist.compress(again)} is already declared at {self.where(declared[again[0]])}"
            self.errors.append(self.problem(path, message, "declare each node and switch once"))
        if entry.get("state") == "absent":
            self.absent.update(fresh)
        return fresh
