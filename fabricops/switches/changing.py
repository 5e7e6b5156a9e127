"""Changing one switch in a transaction. Each step may have a login of its own, and may be repeated."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from fabricops.switches.platform import LABEL_PREFIX, Memory, Platform, Session, SwitchError, Transaction, Tree
from fabricops.switches.reading import Configuration
from fabricops.switches.recording import configuration_now, state_now
from fabricops.switches.trees import undo_of, undone

TIMER_S = 300

Differences = Mapping[str, Mapping[str, tuple[str, str]]]
"""For each port or other part of a switch, the settings that differ, each with what is intended and what is there."""


class Goal(Protocol):
    """What one feature wants of one switch's configuration."""

    def edited(self, running: Configuration) -> Tree:
        """A copy of the tree that meets the goal. Raises SwitchError where no edit gets there."""

    def differences(self, configuration: Configuration) -> Differences:
        """Empty once the goal is met."""


def described(left: Differences) -> str:
    part, values = next(iter(left.items()))
    setting, (intended, there) = next(iter(values.items()))
    more = sum(map(len, left.values())) - 1
    return f"{part}: {setting} reads {there}, not {intended}" + (f" (and {more} more)" if more else "")


@dataclass
class SwitchChange:
    """What a step is about to do is in `memory` before it does it, so that another process can take it back."""

    session: Session
    platform: Platform
    name: str
    goal: Goal
    memory: Memory

    def require_quiet(self) -> None:
        if obstacle := self._transaction(LABEL_PREFIX).obstacle():
            raise SwitchError(obstacle)

    def start(self) -> None:
        """Make the change take effect, unconfirmed and unsaved."""
        if self.platform.transaction.timed:
            self._abort()
        self.require_quiet()
        running = configuration_now(self.session, self.platform)
        target = self.goal.edited(running)
        if self.platform.commands(running.tree, target):
            self.memory.note("undo", [*undo_of(running.tree, target), *(self.memory.recall("undo") or ())])
            self._begin(running.tree, target)

    def read_back(self, were_up: Collection[str]) -> None:
        state = state_now(self.session, self.platform, self.name)
        self._require_met(state.running, "")
        if lost := [port for port in were_up if port not in state.links or not state.links[port].up]:
            raise SwitchError(f"the change took down the link on {', '.join(lost)}")

    def finish(self) -> None:
        """Confirm, read again, and save only then: a timer may have run out just before."""
        self._confirm()
        self._require_met(configuration_now(self.session, self.platform), "once confirmed, ")
        self.memory.note("saved", True)
        self._transaction(LABEL_PREFIX).save()
        self._require_met(configuration_now(self.session, self.platform, startup=True), "in the saved configuration, ")
        for label in state_now(self.session, self.platform, self.name).checkpoints if self._untimed else ():
            self._transaction(label).confirm()

    def undo(self, *, at_once: bool) -> None:
        """Put back what `start` replaced. A checkpoint is used only `at_once`: later it would undo others' work too."""
        labels, undo = self._labels, self.memory.recall("undo") or ()
        if at_once or not self._untimed:
            self._abort()
        running = configuration_now(self.session, self.platform).tree
        if self.platform.commands(running, undone(running, undo)):
            self.require_quiet()
            self._take_back(running, undone(running, undo))
        if undo and self.memory.recall("saved"):
            self._transaction(LABEL_PREFIX).save()
        for label in dict.fromkeys([*labels, *self._labels]) if self._untimed else ():
            self._transaction(label).confirm()

    def _take_back(self, running: Tree, earlier: Tree) -> None:
        try:
            self._begin(running, earlier)
            if left := self.platform.commands(configuration_now(self.session, self.platform).tree, earlier):
                raise SwitchError(f"its earlier configuration did not come back: `{left[-1].strip()[:200]}` is left")
        except SwitchError:
            self._abort()
            raise
        self._confirm()

    def _begin(self, running: Tree, target: Tree) -> None:
        label = f"{LABEL_PREFIX}{secrets.token_hex(4)}"
        self.memory.note("labels", [*self._labels, label])
        self._transaction(label).start(self.platform.commands(running, target), TIMER_S)

    def _abort(self) -> None:
        for label in self._labels[-1:]:
            self._transaction(label).abort()

    def _confirm(self) -> None:
        for label in () if self._untimed else self._labels[-1:]:
            self._transaction(label).confirm()

    def _require_met(self, configuration: Configuration, when: str) -> None:
        if left := self.goal.differences(configuration):
            raise SwitchError(when + described(left))

    def _transaction(self, label: str) -> Transaction:
        return self.platform.transaction(self.session, label, self.memory)

    @property
    def _labels(self) -> list[str]:
        return list(self.memory.recall("labels") or ())

    @property
    def _untimed(self) -> bool:
        return not self.platform.transaction.timed
