"""QoS on Ethernet switches."""

from __future__ import annotations

from collections.abc import Collection

from fabricops.deploy.switches import SwitchArea
from fabricops.model.change import Change
from fabricops.switches.qos.checks import AREA
from fabricops.switches.qos.editing import QosGoal
from fabricops.switches.targets import SwitchTarget


class SwitchQosArea(SwitchArea):
    name = AREA
    order = 60

    def goal(self, target: SwitchTarget, changes: Collection[Change]) -> QosGoal:
        return QosGoal(target.switch, target.comparable_desired())

    def ports_kept_up(self, target: SwitchTarget) -> Collection[str]:
        return target.comparable_desired()
