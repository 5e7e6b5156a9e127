"""Which nodes are fit for a job, and which of them lie closest together."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fabricops.jobs.settings import job_groups, job_nodes
from fabricops.model.finding import Finding, Report, Status
from fabricops.model.scope import Scope
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site
from fabricops.topology.paths import distances, switch_graph

_APART = 99


class Fitness(NamedTuple):
    fit: list[str]
    unfit: list[str]
    unknown: list[str]
    degraded: list[str]


def fitness(report: Report, nodes: Sequence[str]) -> Fitness:
    """A failure makes the nodes that it affects unfit, and missing evidence unknown. Warnings do neither."""
    blocked: dict[Status | None, set[str]] = defaultdict(set)
    for finding in report.findings:
        if finding.blocks:
            blocked[finding.blocks].update(finding.affects)
        blocked[Status.UNKNOWN].update(finding.obscures)
    unfit = blocked[Status.FAIL]
    unchecked = set(nodes) - {subject.device for subject in report.passed}
    unknown = (blocked[Status.UNKNOWN] | unchecked) - unfit
    fit = [name for name in nodes if name not in unfit and name not in unknown]
    losses = losses_above(report.findings)
    return Fitness(
        fit,
        [name for name in nodes if name in unfit],
        [name for name in nodes if name in unknown],
        [name for name in fit if losses[name]],
    )


def losses_above(findings: Iterable[Finding]) -> Counter[str]:
    """For each node, how many findings have taken capacity from it."""
    losses = (each for each in findings if each.lost)
    return Counter(name for each in losses for name in set(each.affects).union(*(loss.beneath for loss in each.lost)))


def pick(
    site: Site, scope: Scope, nodes: Sequence[str], count: int, losses: Mapping[str, int] = {}
) -> tuple[str | None, list[str]]:
    """A partition and `count` of its nodes; no nodes if none has that many.

    They come from the leaves that have lost least, and among those they lie closest together.
    """
    for most in sorted({losses.get(name, 0) for name in nodes}):
        partition, picked = _pick_from(site, scope, [name for name in nodes if losses.get(name, 0) <= most], count)
        if picked:
            return partition, picked
    return None, []


def _pick_from(site: Site, scope: Scope, nodes: Sequence[str], count: int) -> tuple[str | None, list[str]]:
    choices = [
        (*_closest(site, members, count), partition)
        for (fabric, partition), members in job_groups(site, scope, job_nodes(site, scope, nodes)).items()
        if len(members) >= count and (partition or count == 1 or not site.fabrics[fabric].partitions)
    ]
    _, picked, partition = min(choices, key=lambda choice: choice[0], default=(None, [], None))
    return partition, picked


def _closest(site: Site, nodes: Sequence[str], count: int) -> tuple[tuple[int, int, int], list[str]]:
    """`count` of the nodes: within the fewest hops of one group of leaves, then on the fewest groups.

    A node's place is the switch of its first rail. Of the groups that are large enough by themselves the smallest
    is taken, which leaves the larger ones for larger jobs.
    """
    groups = _by_first_leaf(site, nodes)
    graphs = {name: switch_graph(fabric) for name, fabric in site.fabrics.items()}
    best: tuple[tuple[int, int, int], list[str]] | None = None
    for centre in groups:
        hops = distances(graphs[site.switches[centre].fabric], centre) if centre else {}
        taken: list[str] = []
        cost = (0, 0, 0)
        for leaf in sorted(groups, key=lambda leaf: (hops.get(leaf, _APART), -len(groups[leaf]))):
            if len(taken) < count:
                taken += groups[leaf]
                cost = (hops.get(leaf, _APART), cost[1] + 1, len(taken))
        if best is None or cost < best[0]:
            best = (cost, taken[:count])
    assert best
    return best


def _by_first_leaf(site: Site, nodes: Sequence[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in nodes:
        nics = sorted(site.nodes[name].type.nics.values(), key=lambda nic: (nic.rail is None, nic.rail))
        cable = site.fabrics[nics[0].fabric].cable_at.get(End(name, nics[0].name)) if nics else None
        groups[cable.b.chassis if cable and cable.b.chassis in site.switches else ""].append(name)
    return groups
