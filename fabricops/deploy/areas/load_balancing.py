"""Load balancing on Ethernet switches."""

from __future__ import annotations

from collections.abc import Collection

from fabricops.deploy.switches import SwitchArea
from fabricops.model.change import Change
from fabricops.model.errors import FabricopsError
from fabricops.switches.routing.balancing import BalancingGoal
from fabricops.switches.routing.balancing_checks import AREA
from fabricops.switches.targets import SwitchTarget


class LoadBalancingArea(SwitchArea):
    name = AREA
    order = 65

    def goal(self, target: SwitchTarget, changes: Collection[Change]) -> BalancingGoal:
        goal = BalancingGoal.of(target)
        if goal is None:
            raise FabricopsError(f"intent no longer asks for load balancing on {target.switch.name}")
        return goal
