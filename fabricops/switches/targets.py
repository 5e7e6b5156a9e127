"""What the checks of Ethernet switches judge."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts, Target
from fabricops.model.finding import Subject
from fabricops.model.sections.cabling import End
from fabricops.model.sections.switch import Switch
from fabricops.switches.qos.desired import Desired, desired_of, planned_ports
from fabricops.switches.reading import switch_state
from fabricops.topology.reach import Reach


class SwitchTarget(Target):
    """A switch that answered."""

    def __init__(self, facts: Facts, switch: Switch) -> None:
        self.reach = facts.memo(Reach, switch.fabric)
        super().__init__(facts, Subject(switch.fabric, switch.name), self.reach.below(switch.name))
        self.switch = switch
        self.fabric = facts.site.fabrics[switch.fabric]
        self.state = switch_state(facts, switch.name)

    @cached_property
    def ports(self) -> list[str]:
        """The planned ports that this run looks at."""
        cables = {port: self.fabric.cable_at.get(self.end(port)) for port in planned_ports(self.fabric, self.switch)}
        return [port for port, cable in cables.items() if cable is None or self.reach.has_cable(cable)]

    def end(self, port: str) -> End:
        return End(self.switch.name, port)

    def subject_at(self, port: str) -> Subject:
        return Subject(self.fabric.name, self.switch.name, port)

    def affected_at(self, port: str) -> Collection[str]:
        cable = self.fabric.cable_at.get(self.end(port))
        return self.reach.affected_by(cable) if cable else self.affects

    def lacks(self, port: str) -> bool:
        with suppress(Unreadable, Inapplicable):
            return port not in self.state.links
        return False

    def comparable_desired(self) -> dict[str, Desired]:
        """Those of the ports that the switch has, and whose configuration is understood."""
        running, desired = self.state.running, {}
        for port, want in desired_of(self.fabric, self.switch).items():
            with suppress(Unreadable):
                if not self.lacks(port) and running.port(port):
                    desired[port] = want
        return desired


def each_switch(facts: Facts) -> list[SwitchTarget]:
    """One that did not answer has a single finding, from `device.reachable`."""
    switches = (facts.site.switches[name] for name in facts.scope.switches)
    read = (switch for switch in switches if switch.platform and not facts.snapshot.evidence(switch.name).error)
    return [SwitchTarget(facts, switch) for switch in read]
