"""The figures of each planned link that a run has looked at, for monitoring."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fabricops.crosschecks.capacity_checks import lost_shares
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding
from fabricops.model.sections.cabling import Cable
from fabricops.service.ports import carries, counts_of
from fabricops.topology.reach import Reach


class LinkFigures(NamedTuple):
    """`left` is the share of its planned rate that it carries; None if it was not read. `counts` are by end."""

    fabric: str
    cable: Cable
    left: float | None
    out_of_service: bool
    counts: dict[str, list[int]]


def link_figures(facts: Facts, findings: Iterable[Finding]) -> Iterator[LinkFigures]:
    losses = [loss for finding in findings for loss in finding.lost if not loss.unread]
    listed = facts.site.out_of_service
    for fabric in (facts.site.fabrics[name] for name in facts.scope.fabrics):
        cables = list(filter(facts.memo(Reach, fabric.name).has_cable, fabric.cables))
        lost = lost_shares(cables, losses)
        for cable in cables:
            up = carries(facts, cable)
            left = None if up is None and cable not in lost else bool(up) * (1 - lost.get(cable, 0))
            yield LinkFigures(fabric.name, cable, left, cable.a in listed or cable.b in listed, counts_of(facts, cable))
