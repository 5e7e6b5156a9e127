"""The NICs that checks judge."""

from __future__ import annotations

from functools import cached_property

from fabricops.hosts.nics.locate import Location, locate, selector
from fabricops.hosts.nics.ports import parse_state
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts, NodeTarget, Target, each_node
from fabricops.model.finding import Subject
from fabricops.model.sections.cabling import End
from fabricops.model.sections.nodes import Nic


class DeclaredNic(Target):
    """A NIC that intent declares, on a node that answered."""

    def __init__(self, host: NodeTarget, nic: Nic) -> None:
        super().__init__(host.facts, Subject(nic.fabric, host.node.name, nic.name), host.affects)
        self.node = host.node
        self.evidence = host.evidence
        self.nic = nic
        self.fabric = host.site.fabrics[nic.fabric]

    @property
    def end(self) -> End:
        return End(self.node.name, self.nic.name)


class NicTarget(DeclaredNic):
    """A declared NIC that the host has, at `at`."""

    def __init__(self, host: NodeTarget, nic: Nic, at: Location) -> None:
        super().__init__(host, nic)
        self.at = at
        self.host = host

    @cached_property
    def active(self) -> bool:
        """False also when the state cannot be read. Either way `link.state` has the finding."""
        try:
            return parse_state(self.port_text("state")) == "ACTIVE"
        except (Unreadable, Inapplicable):
            return False

    def port_text(self, name: str) -> str:
        """A file in the port's sysfs folder."""
        return self.evidence.text(f"{self.at.port_folder}/{name}").strip()

    def device_text(self, name: str) -> str:
        """A file in the RDMA device's sysfs folder."""
        return self.evidence.text(f"{self.at.folder}/{name}").strip()


def _declared(facts: Facts) -> list[tuple[NodeTarget, Nic]]:
    fabrics = facts.scope.fabrics
    hosts = facts.memo(each_node)
    return [(host, nic) for host in hosts for nic in host.node.type.nics.values() if nic.fabric in fabrics]


def each_declared_nic(facts: Facts) -> list[DeclaredNic]:
    return [DeclaredNic(host, nic) for host, nic in _declared(facts)]


def each_nic(facts: Facts) -> list[NicTarget]:
    """The declared NICs that are there. One that is not has a single finding, from `nic.present`."""
    targets = []
    for host, nic in _declared(facts):
        try:
            at = locate(host.evidence, selector(nic))
        except (Unreadable, Inapplicable):
            continue
        if at is not None:
            targets.append(NicTarget(host, nic, at))
    return targets


def each_roce_nic(facts: Facts) -> list[NicTarget]:
    return [target for target in facts.memo(each_nic) if target.fabric.kind == "roce"]


def nics_by_end(facts: Facts) -> dict[End, NicTarget]:
    return {target.end: target for target in facts.memo(each_nic)}


def nics_by_node(facts: Facts) -> dict[str, list[NicTarget]]:
    """What `each_nic` lists, for every node that answered."""
    by_node: dict[str, list[NicTarget]] = {host.node.name: [] for host in facts.memo(each_node)}
    for target in facts.memo(each_nic):
        by_node[target.node.name].append(target)
    return by_node


def rails_of(host: NodeTarget) -> list[NicTarget]:
    """The NICs of a node that jobs use: those with a rail."""
    return [target for target in host.facts.memo(nics_by_node)[host.node.name] if target.nic.rail is not None]
