"""Whether a switch's port is up, down or disabled, on either kind of fabric."""

from __future__ import annotations

from contextlib import suppress

from fabricops.history.readings import port_readings
from fabricops.infiniband.subnet.named_subnet import named_subnet
from fabricops.infiniband.subnet.sources.view import subnet_source
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Fabric, Site
from fabricops.switches.reading import switch_state

UP, DOWN, DISABLED = "up", "down", "disabled"


def fabric_of(site: Site, port: End) -> Fabric:
    return site.fabrics[site.switches[port.chassis].fabric]


def _infiniband_states(facts: Facts, fabric: str) -> dict[End, str]:
    names = {chip.guid: name for name, chip in facts.memo(named_subnet, fabric).chips.items()}
    words = {"Active": UP, "Disabled": DISABLED}
    states = facts.memo(subnet_source, fabric).port_states().items()
    return {End(names[guid], str(port)): words.get(state, DOWN) for (guid, port), state in states if guid in names}


def state_of(facts: Facts, port: End) -> str:
    """Raises Unreadable or Inapplicable where the run cannot tell."""
    fabric = fabric_of(facts.site, port)
    if fabric.kind == "infiniband":
        state = facts.memo(_infiniband_states, fabric.name).get(port)
        if state is None and facts.snapshot.from_files:
            raise Inapplicable("a capture does not tell a disabled port from one that is down")
    else:
        link = switch_state(facts, port.device).links.get(port.port)
        state = link and (DISABLED if not link.enabled else UP if link.up else DOWN)
    if not state:
        raise Unreadable(f"the port {port} was not found")
    return state


def carries(facts: Facts, cable: Cable) -> bool | None:
    """Whether a cable is up, by the word of either end; None if neither was read."""
    for end in (end for end in (cable.b, cable.a) if end.chassis in facts.site.switches):
        with suppress(Unreadable, Inapplicable):
            return state_of(facts, end) == UP
    return None


def counts_of(facts: Facts, cable: Cable) -> dict[str, list[int]]:
    """The errors and the drops that each end has counted, as far as the run has read them."""
    readings = facts.memo(_readings)
    ends = (end for end in (cable.a, cable.b) if "errors" in readings.get(end, ()))
    return {str(end): [readings[end]["errors"], readings[end].get("drops", 0)] for end in ends}


def _readings(facts: Facts) -> dict[End, dict[str, int]]:
    return dict(facts.memo(port_readings))
