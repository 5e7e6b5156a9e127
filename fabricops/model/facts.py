"""What a check sees: the site, a snapshot, its baseline and its past, and one target at a time."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any, Callable, TypeVar

from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.finding import Finding, Subject
from fabricops.model.past import Past
from fabricops.model.scope import Scope
from fabricops.model.sections.nodes import Node
from fabricops.model.site import Fabric, Site
from fabricops.model.snapshot import Snapshot

T = TypeVar("T")


class Facts:
    """Everything that verdicts may depend on. Evidence is parsed on first use, through `memo`."""

    def __init__(
        self, site: Site, scope: Scope, snapshot: Snapshot, baseline: Snapshot | None = None, past: Past | None = None
    ) -> None:
        self.site = site
        self.scope = scope
        self.snapshot = snapshot
        self.baseline = baseline
        self.past = past or Past()
        self.findings: Sequence[Finding] = ()  # for the checks that run last
        self._memo: dict[Hashable, Any] = {}

    def memo(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(facts, *arguments)`, worked out once; so is its `Unreadable` or `Inapplicable`."""
        key = (function, arguments)
        if key not in self._memo:
            try:
                result = function(self, *arguments)
                self._memo[key] = list(result) if isinstance(result, Iterator) else result
            except (Unreadable, Inapplicable) as error:
                self._memo[key] = error.with_traceback(None)
        found: T = self._memo[key]
        if isinstance(found, (Unreadable, Inapplicable)):
            raise type(found)(*found.args)
        return found


class Target:
    """One thing that a check judges, with the nodes that suffer when it is wrong."""

    def __init__(self, facts: Facts, subject: Subject, affects: Collection[str]) -> None:
        self.facts = facts
        self.site = facts.site
        self.subject = subject
        self.affects = affects


class NodeTarget(Target):
    """A node that answered."""

    def __init__(self, facts: Facts, node: Node, evidence: Evidence) -> None:
        super().__init__(facts, Subject(device=node.name), (node.name,))
        self.node = node
        self.evidence = evidence


class FabricTarget(Target):
    def __init__(self, facts: Facts, fabric: Fabric) -> None:
        nodes = facts.site.nodes
        attached = [
            name for name in facts.scope.nodes if any(n.fabric == fabric.name for n in nodes[name].type.nics.values())
        ]
        super().__init__(facts, Subject(fabric.name), attached)
        self.fabric = fabric


def each_node(facts: Facts) -> list[NodeTarget]:
    """The nodes in scope that answered. One that did not has a single finding, from `device.reachable`."""
    every = ((facts.site.nodes[name], facts.snapshot.evidence(name)) for name in facts.scope.nodes)
    return [NodeTarget(facts, node, evidence) for node, evidence in every if evidence.error is None]


def each_fabric(facts: Facts) -> list[FabricTarget]:
    return [FabricTarget(facts, facts.site.fabrics[name]) for name in facts.scope.fabrics]
