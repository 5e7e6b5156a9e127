"""A machine's folder: its state, the tree that follows from it, and its emulated tools."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import importlib
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from fabricops.lab.machine import answers
from fabricops.lab.machine.state import State
from fabricops.lab.machine.tree import Tree

# Where a booted host sees its own machine folder, and the folder that holds this package.
FOLDER_IN_HOST = "/var/lib/fabricops-lab"
PYTHON_PATH_IN_HOST = "/usr/lib/fabricops-lab/python"
_KERNEL_FOLDERS = ("sys", "proc", "dev")


@functools.cache
def discover(package: str) -> list[ModuleType]:
    """The modules of `parts` or `tools`, in their order."""
    names = sorted(path.stem for path in (Path(__file__).parent / package).glob("[a-z]*.py"))
    modules = [importlib.import_module(f"{__package__}.{package}.{name}") for name in names]
    return sorted(modules, key=lambda module: getattr(module, "ORDER", 50))


def call_parts(hook: str, *arguments: Any) -> None:
    for part in discover("parts"):
        if hasattr(part, hook):
            getattr(part, hook)(*arguments)


def launcher(program: str, folder: str = FOLDER_IN_HOST, path: str = PYTHON_PATH_IN_HOST, python: str = "") -> str:
    """The script that stands for an emulated program; by default, inside a booted host."""
    command = shlex.join([python or "/usr/bin/python3", "-S", "-P", "-m", str(__package__), folder, program])
    kept = shlex.quote(f"{folder}/root{answers.FOLDER}/{program}")
    quick = f'kept={kept}${{1+" $*"}}\n[ -f "$kept" ] && exec /bin/cat "$kept"\n'
    quick += answers.BATCHES.get(program, "")
    return f'#!/bin/sh\n{quick}PYTHONPATH={shlex.quote(path)} exec {command} "$@"\n'


class Machine:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / "root"
        self.tools = folder / "tools"
        self._state_file = folder / "hardware.json"
        self._written_file = folder / "written.json"

    @property
    def inside(self) -> bool:
        """This process runs in the booted host itself."""
        return str(self.folder) == FOLDER_IN_HOST

    def path(self, path: str) -> Path:
        """Where an emulated tool finds one of its host's files."""
        return Path(path) if self.inside else self.root / path.lstrip("/")

    def read(self) -> State:
        state: State = json.loads(self._state_file.read_text())
        return state

    def create(self, state: State) -> None:
        self.root.mkdir(parents=True)
        _save(self._state_file, state)

    @contextlib.contextmanager
    def edit(self) -> Iterator[State]:
        """The state, under a lock. When the block ends without an error, it is saved and the tree follows it."""
        with self._locked():
            state = self.read()
            before = json.dumps(state)
            yield state
            if json.dumps(state) != before:
                _save(self._state_file, state)
                if self._written_file.exists():  # else its first boot writes the tree
                    self._write_tree(state)

    def install(self, root: Path) -> None:
        """Put the parts' files on a new disk."""
        tree = Tree()
        call_parts("install", self.read(), tree)
        tree.write(root, {})

    def boot(self) -> None:
        """Start afresh: whatever was written under /sys and /proc is forgotten."""
        with self._locked():
            state = self.read()
            call_parts("boot", state)
            _save(self._state_file, state)
            self._written_file.unlink(missing_ok=True)
            for name in _KERNEL_FOLDERS:
                shutil.rmtree(self.root / name, ignore_errors=True)
            self._write_tree(state)

    def link_tools(self) -> None:
        """Give the host the emulated programs that it should have now, and take away the others."""
        if self.inside:
            folder, script = Path("/usr/local/sbin"), launcher
        else:
            python_path = str(self.folder.parent.parent / "python")
            folder = self.tools
            script = functools.partial(launcher, folder=str(self.folder), path=python_path, python=sys.executable)
        folder.mkdir(exist_ok=True)
        for tool in discover("tools"):
            for program in tool.PROGRAMS:
                path = folder / program
                if not hasattr(tool, "present") or tool.present(self, program):
                    if not path.exists() or not path.stat().st_size:
                        path.write_text(script(program))
                        path.chmod(0o755)
                elif path.exists() and path.read_bytes() == script(program).encode():
                    path.unlink()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _write_tree(self, state: State) -> None:
        tree = Tree()
        call_parts("write", state, tree)
        tree.write(self.root, json.loads(self._written_file.read_text()) if self._written_file.exists() else {})
        _save(self._written_file, tree.entries)


def _save(path: Path, document: object) -> None:
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(document))
    draft.replace(path)
