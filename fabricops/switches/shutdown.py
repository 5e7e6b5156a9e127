"""Shutting a port down in a switch's configuration."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import NamedTuple

from fabricops.switches.changing import Differences
from fabricops.switches.platform import Tree
from fabricops.switches.reading import Configuration


class ShutdownGoal(NamedTuple):
    """`shut` says for each of some ports whether it is to be shut down."""

    shut: Mapping[str, bool]

    def edited(self, running: Configuration) -> Tree:
        tree = deepcopy(running.tree)
        for port in self.differences(running):
            running.platform.shutdown.put(tree, port, self.shut[port])
        return tree

    def differences(self, configuration: Configuration) -> Differences:
        words, holds = ("enabled", "disabled"), configuration.platform.shutdown.holds
        wrong = (port for port, shut in self.shut.items() if holds(configuration.tree, port) != shut)
        return {port: {"state": (words[self.shut[port]], words[not self.shut[port]])} for port in wrong}
