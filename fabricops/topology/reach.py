"""Which nodes a planned switch or cable serves, and which of them a run looks at."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fabricops.model.facts import Facts
from fabricops.model.sections.cabling import Cable
from fabricops.topology.graph import tiers


class Reach:
    """One fabric's plan as a tree of chassis, within a run's scope. Build it through `facts.memo`."""

    def __init__(self, facts: Facts, fabric: str) -> None:
        self._scope = facts.scope
        self._nodes, self._switches = set(facts.scope.nodes), set(facts.scope.switches)
        planned = self._planned = facts.site.fabrics[fabric]
        self.neighbours = planned.neighbours
        self.attached: dict[str, list[Cable]] = defaultdict(list)
        for cable in planned.cables_of(facts.site.nodes):
            if (leaf := cable.b.chassis) in self.neighbours:
                self.attached[leaf].append(cable)
        leaves = [name for name, switch in planned.switches.items() if switch.role == "leaf"]
        self._tier = tiers(self.neighbours, leaves or self.attached)
        self._below: dict[str, frozenset[str]] = {}
        level = {name: self.tier(name) for name in self.neighbours}
        for name in sorted(level, key=level.__getitem__):
            lower = {self._below[peer] for peer in self.neighbours[name] if level[peer] < level[name]}
            own = frozenset(cable.a.device for cable in self.attached.get(name, ())) & self._nodes
            self._below[name] = own.union(*lower)

    def tier(self, switch: str) -> int:
        return self._tier.get(switch, 0)

    def below(self, switch: str) -> frozenset[str]:
        """The nodes in scope that are cabled to this switch, or to one under it."""
        return self._below.get(switch, frozenset())

    def above(self, switches: Iterable[str]) -> set[str]:
        """These switches, and all that their uplinks lead to."""
        found = set(switches)
        waiting = list(found)
        for name in waiting:
            higher = [peer for peer in self.neighbours[name] - found if self.tier(peer) > self.tier(name)]
            found.update(higher)
            waiting += higher
        return found

    def has_switch(self, switch: str) -> bool:
        own = (cable.a.device for cable in self.attached.get(switch, ()))
        return self._scope.whole or switch in self._switches or not self._nodes.isdisjoint(own)

    def affected_by(self, cable: Cable) -> frozenset[str]:
        """The nodes in scope on a cable, or under its lower end."""
        a, b = cable.a.chassis, cable.b.chassis
        if a not in self.neighbours:
            return frozenset({a, b} & self._nodes)
        if self.tier(a) == self.tier(b):
            return self.below(a) | self.below(b)
        return self.below(min(a, b, key=self.tier))

    def left_out(self, cable: Cable) -> str | None:
        """The device at one of a cable's ends that a narrowed run does not read."""
        devices = () if self._scope.whole else (cable.a.chassis, cable.b.chassis)
        return next((name for name in devices if name not in self._nodes and name not in self._switches), None)

    def cables(self) -> Sequence[Cable]:
        """Those that this run judges, in the plan's order."""
        if self._scope.whole:
            return self._planned.cables
        return list(filter(self.has_cable, self._planned.cables_of(self._nodes | self._switches)))

    def has_cable(self, cable: Cable) -> bool:
        """A run narrowed to nodes judges the cables between them; one narrowed to switches, all of theirs."""
        if self._scope.whole or cable.a.device in self._nodes:
            return True
        ends = {cable.a.chassis, cable.b.chassis}
        return ends <= self._switches if self._nodes else bool(ends & self._switches)
