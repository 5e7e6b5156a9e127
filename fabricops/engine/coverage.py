"""What a verdict covers: when its evidence was read, and which layers it did not look at."""

from __future__ import annotations

from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import NamedTuple

from fabricops.model.facts import Facts
from fabricops.model.snapshot import FILES


class Layer(NamedTuple):
    """A layer was looked at when one of its `checks` (shell patterns) gave a verdict. `kind` is the fabric it needs."""

    name: str
    checks: tuple[str, ...]
    kind: str | None = None


LAYERS = (
    Layer("hosts", ("nic.present", "link.state", "host.*", "pcie.*", "driver.*")),
    Layer("cabling", ("cable.peer",)),
    Layer("subnet manager", ("sm.master",), "infiniband"),
    Layer("infiniband switches", ("switch.present",), "infiniband"),
    Layer("ethernet switches", ("switch.qos", "switch.link"), "roce"),
    Layer("host counters", ("link.errors", "link.error-totals")),
    Layer("switch counters", ("link.switch-errors", "link.error-totals", "switch.errors", "switch.discards")),
    Layer("routing", ("sm.routing", "route.next-hops", "route.reach", "bgp.*")),
    Layer("traffic", ("traffic.*",)),
)


def not_checked(facts: Facts, judged: Collection[str]) -> tuple[str, ...]:
    """The layers of the fabrics in scope of which none of the `judged` checks speaks."""
    kinds = {None, *(facts.site.fabrics[name].kind for name in facts.scope.fabrics)}
    return tuple(
        layer.name
        for layer in LAYERS
        if layer.kind in kinds and not any(fnmatchcase(id, pattern) for pattern in layer.checks for id in judged)
    )


def layers_of_a_subnet_but(*names: str) -> tuple[str, ...]:
    """For a command that looks at these layers alone, and runs no checks."""
    return tuple(layer.name for layer in LAYERS if layer.kind != "roce" and layer.name not in names)


def oldest_evidence(facts: Facts) -> float:
    """A snapshot from the store joins readings of several runs. Devices outside the scope do not count."""
    site, scope, snapshot = facts.site, facts.scope, facts.snapshot
    readers = (name for fabric in scope.fabrics for name in snapshot.readers_of(fabric))
    others = (site.nodes.keys() | site.switches.keys()) - {*scope.nodes, *scope.switches, *site.manager_hosts, *readers}
    if snapshot.from_files:
        return snapshot.evidence(FILES).time
    return min((time for name, time in snapshot.read_at.items() if name not in others), default=snapshot.time)
