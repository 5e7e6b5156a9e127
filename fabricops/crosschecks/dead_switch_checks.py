"""A switch that cannot be read is judged from the far ends of its cables."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from fabricops.hosts.nics.ports import parse_state
from fabricops.hosts.nics.targets import NicTarget, nics_by_end
from fabricops.infiniband.subnet.sources.view import subnet_view
from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import FabricTarget, Facts, each_fabric
from fabricops.model.finding import Explains, Loss, Outcome, Subject, failed
from fabricops.model.sections.cabling import End
from fabricops.model.site import Fabric
from fabricops.switches.reading import switch_state
from fabricops.topology.reach import Reach

_SYMPTOMS = ("device.reachable", "link.*", "cable.*", "path.*", "address.*", "route.*", "roce.gid")


def _unread(facts: Facts, fabric: Fabric) -> set[str]:
    if fabric.kind == "roce":
        return {
            name for name in facts.scope.switches if name in fabric.switches and facts.snapshot.evidence(name).error
        }
    with contextlib.suppress(Unreadable, Inapplicable):
        facts.memo(subnet_view, fabric.name)
        return set()  # `switch.present` judges them
    return fabric.switches.keys() & facts.scope.switches


def _is_up(facts: Facts, end: End, nics: dict[End, NicTarget]) -> bool | None:
    with contextlib.suppress(Unreadable, Inapplicable, KeyError):
        if end.device in facts.site.nodes:
            return parse_state(nics[end].port_text("state")) != "DOWN"
        return switch_state(facts, end.chassis).links[end.port].up
    return None


@check("switch.alive", over=each_fabric, vital=True)
def switch_alive(target: FabricTarget) -> Iterator[Outcome]:
    """A switch that cannot be read has a link on at least one of its cables.

    Reads: the far end of each of its cables: the NIC's state, or the neighbouring switch's list of ports.

    Why: a switch that does not answer may only have lost its management link. With every link down too it is dead,
    and the ports at the far ends need no technician.

    Next: check the switch's power. Its cables, and the ports of its nodes, are not reported separately.
    """
    facts, fabric = target.facts, target.fabric
    unread = _unread(facts, fabric)
    cables: dict[str, list[tuple[End, End]]] = defaultdict(list)
    for end, cable in fabric.cable_at.items() if unread else ():
        if end.chassis in unread and cable.other(end).chassis != end.chassis:
            cables[end.chassis].append((end, cable.other(end)))
    nics = facts.memo(nics_by_end) if cables else {}
    for name, pairs in cables.items():
        states = [state for _, far in pairs if (state := _is_up(facts, far, nics)) is not None]
        if len(states) > 1 and not any(states):
            yield failed(
                "a link on its cables",
                f"all {len(states)} that could be read from their far ends are down",
                "check its power",
                subject=Subject(fabric.name, name),
                affects=facts.memo(Reach, fabric.name).below(name),
                explains=Explains(_SYMPTOMS, {name, *(str(end) for pair in pairs for end in pair)}),
                lost=Loss(),
            )
