"""A lab that is up: a site folder, with the lab's own state in its `.lab`."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from fabricops.lab import wiring
from fabricops.lab.machine.machine import Machine
from fabricops.lab.machine.state import State
from fabricops.lab.processes import Processes
from fabricops.lab.programs import LabError
from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.evidence import Output
from fabricops.model.site import Site
from fabricops.system.discovery import modules_in
from fabricops.system.documents import read_document
from fabricops.system.files import write_atomically

FORMAT_VERSION = 1
LIGHT, FULL, ROUTED = "light", "full", "routed"


def level_modules() -> dict[str, ModuleType]:
    return {module.__name__.rpartition(".")[2]: module for module in modules_in("fabricops.lab.levels")}


class Lab:
    """Any process may open a lab by its folder. While a fault is injected, `undo` gathers what heals it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.private = self.folder / ".lab"
        # Booted hosts see this folder as /srv/lab.
        self.shared = self.private / "shared"
        self.processes = Processes(self.private / "processes")
        self.undo: list[dict[str, Any]] | None = None
        if not (self.private / "lab.json").is_file():
            raise InputError(f"{folder} is not a lab: give --site the folder that `fabricops lab up` printed")
        self.record = read_document(self.private / "lab.json", FORMAT_VERSION, "lab record")
        self.level: str = self.record["level"]
        self.hosts: list[str] = self.record["hosts"]
        self.booted: list[str] = self.record["booted"]
        self.over_ssh: bool = self.record.get("ssh", False)

    @cached_property
    def site(self) -> Site:
        """The intent in the lab's folder, as it was when first asked for."""
        from fabricops.intent.site import load_site

        return load_site(self.folder)

    @cached_property
    def laid(self) -> dict[str, Any]:
        cables: dict[str, Any] = self.load("cables")
        return cables

    def load(self, name: str, otherwise: Any = None) -> Any:
        """One of the lab's own JSON files."""
        path = self.private / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else otherwise

    def save(self, name: str, document: Any) -> None:
        write_atomically(self.private / f"{name}.json", json.dumps(document))

    def links(self) -> dict[str, wiring.Link]:
        """The link at every cabled `device:port`, as it is now."""
        return wiring.links(self.laid, self.load("damage"))

    def machine(self, host: str) -> Machine:
        if host not in self.hosts:
            raise InputError(f"the lab has no host {host}: {did_you_mean(host, self.hosts)}")
        return Machine(self.private / "hosts" / host)

    def state(self, host: str) -> State:
        return self.machine(host).read()

    @contextmanager
    def edit(self, host: str) -> Iterator[State]:
        """Change a host's hardware state; its files follow."""
        with self.machine(host).edit() as state, self._noting({"host": host}, state):
            yield state

    @contextmanager
    def edit_document(self, name: str) -> Iterator[dict[str, Any]]:
        """Change one of the lab's own JSON files, such as `damage`."""
        document = self.load(name, {})
        with self._noting({"document": name}, document):
            yield document
        self.save(name, document)

    def path(self, host: str, path: str) -> Path:
        """Where one of a host's files is for this process. In a booted host, absolute links lead astray."""
        root: Path = self._level.root(self, host) if host in self.booted else self.machine(host).root
        return root / path.lstrip("/")

    def write_file(self, host: str, path: str, text: str | None) -> None:
        """Write one of a host's files, or with None remove it."""
        place = self.path(host, path)
        if self.undo is not None:
            self.undo.append({"host": host, "file": path, "text": place.read_text() if place.is_file() else None})
        if text is None:
            place.unlink(missing_ok=True)
        else:
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_text(text)

    def run(self, host: str, command: str | Sequence[str], timeout_s: float = 120, stdin: str = "") -> Output:
        """Run a shell line or an argument list as root in a host. One that is a folder has only emulated tools."""
        self.machine(host)
        argv = ["sh", "-c", command] if isinstance(command, str) else list(command)
        level = self._level if host in self.booted else level_modules()[LIGHT]
        output: Output = level.run(self, host, argv, timeout_s, stdin)
        return output

    def must(self, host: str, command: str | Sequence[str], timeout_s: float = 300) -> str:
        """The output of a command that has to succeed."""
        output = self.run(host, command, timeout_s)
        if output.status != 0:
            said = (output.stderr.strip() or output.stdout.strip())[-600:]
            raise LabError(f"on {host}, {command!r} exited with {output.status}: {said}")
        return output.stdout

    def reboot(self, host: str) -> None:
        """Reboot a host, and wait until it is back."""
        self.machine(host)
        (self._level if host in self.booted else level_modules()[LIGHT]).reboot(self, host)

    def sync(self) -> None:
        """Make hosts, switches and the simulator follow the cables, and return when they do."""
        self._level.sync(self)
        self.call_services("sync")

    def call_services(self, hook: str) -> list[Any]:
        services = modules_in("fabricops.lab.services")
        return [getattr(service, hook)(self) for service in services if hasattr(service, hook)]

    def revert(self, undo: Sequence[dict[str, Any]]) -> None:
        for step in reversed(undo):
            if "file" in step:
                self.write_file(step["host"], step["file"], step["text"])
                continue
            with self.edit(step["host"]) if "host" in step else self.edit_document(step["document"]) as document:
                for keys, *old in step["changes"]:
                    _restore(document, keys, old)

    @cached_property
    def _level(self) -> ModuleType:
        return level_modules()[self.level]

    @contextmanager
    def _noting(self, subject: dict[str, str], document: dict[str, Any]) -> Iterator[None]:
        before = copy.deepcopy(document)
        yield
        if self.undo is not None:
            self.undo.append({**subject, "changes": list(_differences(before, document, []))})


def _differences(before: dict[str, Any], after: dict[str, Any], keys: list[str]) -> Iterator[list[Any]]:
    """[keys, old value] for each changed value, and [keys] for each new one."""
    for key in {**before, **after}:
        if key not in before:
            yield [[*keys, key]]
        elif isinstance(before[key], dict) and isinstance(after.get(key), dict):
            yield from _differences(before[key], after[key], [*keys, key])
        elif key not in after or before[key] != after[key]:
            yield [[*keys, key], before[key]]


def _restore(document: dict[str, Any], keys: list[str], old: list[Any]) -> None:
    for key in keys[:-1]:
        document = document.get(key, {})
    if old:
        document[keys[-1]] = old[0]
    else:
        document.pop(keys[-1], None)
