"""Declaring a site's own checks, and what they are handed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable, Literal

from fabricops.engine.own_reads import OWN, filled
from fabricops.hosts.nics.targets import NicTarget, each_nic
from fabricops.model.check import Check
from fabricops.model.errors import InputError
from fabricops.model.evidence import Evidence
from fabricops.model.facts import Facts, NodeTarget, Target, each_node
from fabricops.model.scope import DRIFT, PREFLIGHT


class Part(Target):
    """A node, or one of its NICs. What cannot be read makes the check `unknown`."""

    def __init__(self, target: NodeTarget | NicTarget) -> None:
        super().__init__(target.facts, target.subject, target.affects)
        self.node = target.node.name
        self.node_type = target.node.type.name
        self.nic = target.subject.port
        self._host = target.evidence
        self._at = target.at if isinstance(target, NicTarget) else None

    @property
    def _evidence(self) -> Evidence:
        return Evidence(self.node, {**self._host.record, **self._host.note(OWN)})

    def text(self, path: str) -> str:
        """One of the check's `files`, without its final newline."""
        return self._evidence.text(filled(path, self._at))

    def exists(self, path: str) -> bool:
        """Whether one of the check's `files` is there."""
        if self._evidence.maybe_text(filled(path, self._at)) is None:
            self._evidence.require_live(path)
            return False
        return True

    def output(self, argv: Sequence[str]) -> str:
        """The standard output of one of the check's `commands`, which has to exit with 0."""
        return self._evidence.stdout([filled(word, self._at) for word in argv])


def _each_node(facts: Facts) -> list[Part]:
    return [Part(target) for target in facts.memo(each_node)]


def _each_nic(facts: Facts) -> list[Part]:
    return [Part(target) for target in facts.memo(each_nic)]


def check(
    id: str, *, per: Literal["node", "nic"] = "node", files: Sequence[str] = (), commands: Sequence[Sequence[str]] = ()
) -> Callable[[Callable[..., Any]], Check]:
    """Declare a site's own check, in `checks/check_*.py`, with what the probe is to read for it."""
    if per not in ("node", "nic"):
        raise InputError(f"{id}: per is 'node' or 'nic', not {per!r}")
    if isinstance(files, str) or not all(path.startswith("/") for path in files):
        raise InputError(f"{id}: files is a list of absolute paths")
    if not all(argv and not isinstance(argv, str) for argv in commands):
        raise InputError(f"{id}: each of commands is a list of words, such as ['uname', '-r']")
    reads = {"per_nic": per == "nic", "files": list(files), "commands": [list(argv) for argv in commands]}
    over = _each_nic if per == "nic" else _each_node
    return lambda function: Check(id, over, function, (DRIFT, PREFLIGHT), reads=reads)
