"""What intent asks of a switch's load balancing, as the goal of a change."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import NamedTuple

from fabricops.model.hostlist import compress
from fabricops.switches.changing import Differences, described
from fabricops.switches.platform import SwitchError, Tree
from fabricops.switches.reading import Configuration
from fabricops.switches.routing.links import uplinks
from fabricops.switches.routing.reading import setup_of
from fabricops.switches.routing.state import ECMP
from fabricops.switches.routing.support import support_of
from fabricops.switches.targets import SwitchTarget

SETTING = "load-balancing"


class BalancingGoal(NamedTuple):
    """`ports` are those that lead to other switches."""

    mode: str
    ports: Sequence[str]

    @classmethod
    def of(cls, target: SwitchTarget) -> BalancingGoal | None:
        mode = target.fabric.routing and target.fabric.routing.load_balancing
        ports = target.facts.memo(uplinks, target.fabric.name)[target.switch.name] if mode else ()
        return cls(mode, [port for port in ports if not target.lacks(port)]) if mode and ports else None

    def found_in(self, configuration: Configuration) -> str:
        """Whether BGP offers several paths at all is another check's question."""
        balancing = setup_of(configuration).balancing
        if balancing is None:
            return ECMP
        without = [port for port in self.ports if balancing.ports is not None and port not in balancing.ports]
        return balancing.mode + (f", but not on {compress(without)}" if without and balancing.mode == self.mode else "")

    def edited(self, running: Configuration) -> Tree:
        tree, balance = copy.deepcopy(running.tree), support_of(running.platform).balance
        if balance and self.differences(running):
            balance(tree, self.mode, self.ports)
        if left := self.differences(Configuration(running.platform, tree)):
            raise SwitchError(f"fabricops cannot mend this, so change it by hand: {described(left)}")
        return tree

    def differences(self, configuration: Configuration) -> Differences:
        found = self.found_in(configuration)
        return {} if found == self.mode else {"the switch": {SETTING: (self.mode, found)}}
