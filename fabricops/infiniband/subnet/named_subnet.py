"""The subnet of a snapshot, in intent's names."""

from __future__ import annotations

import contextlib
import re

from fabricops.infiniband.subnet.naming import NamedSubnet, name_subnet
from fabricops.infiniband.subnet.sources.view import discovered, each_subnet, subnet_source
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import FabricTarget, Facts
from fabricops.model.hostlist import natural_key
from fabricops.model.site import Fabric
from fabricops.topology.reach import Reach

_ROUTE = re.compile(r"DR path slid \d+; dlid \d+; ([\d,]+)")


def named_subnet(facts: Facts, fabric: str) -> NamedSubnet:
    """Call this through `facts.memo`. Raises Unreadable or Inapplicable as `subnet_view` does."""
    return name_subnet(facts.site, facts.site.fabrics[fabric], facts.memo(discovered, fabric))


def silent_ports(facts: Facts, fabric: str) -> dict[tuple[int, int], str]:
    """The switch ports, by GUID and number, whose link is up but whose peer did not answer; with the tool's words.

    ibnetdiscover leaves such a peer out and still exits 0. It only names the directed route on stderr.
    """
    discovery = facts.memo(named_subnet, fabric).discovery
    peer = {(near.guid, near.number): far for link in discovery.links for near, far in (link[:2], link[1::-1])}
    silent = {}
    for line in facts.memo(subnet_source, fabric).complaints().splitlines():
        route = _ROUTE.search(line)
        guid = discovery.origin or 0
        for hop in route[1].strip(",").split(",")[1:] if route else ():
            far = peer.get((guid, int(hop or 0)))
            if far is None:
                silent[guid, int(hop or 0)] = line.strip()[:200]
                break
            guid = far.guid
    return silent


def missing_switches(facts: Facts, fabric: str) -> list[str]:
    """The planned switches that were not found, and the missing chips of directors that were."""
    planned, chips = facts.site.fabrics[fabric], facts.memo(named_subnet, fabric).chips
    present = {name.partition("/")[0] for name in chips}
    cabled = {end.device for end in planned.cable_at if end.chassis in present}
    return sorted((planned.switches.keys() - present) | (cabled - chips.keys()), key=natural_key)


def lacks_links(facts: Facts, fabric: str) -> bool:
    """Whether a planned link between switches is not there, in the run's scope or outside, or at an absent switch."""
    planned = facts.site.fabrics[fabric]
    try:
        subnet = facts.memo(named_subnet, fabric)
    except (Unreadable, Inapplicable):
        return False
    if subnet.discovery.partial:
        raise Unreadable("only the part of the subnet around the job was read")
    seen = {frozenset(cable[:2]) for cable in subnet.links}
    between = (cable for cable in (*planned.cables, *planned.reserved_cables) if cable.a.chassis in planned.switches)
    return any(frozenset(cable[:2]) not in seen for cable in between)


class NamedTarget(FabricTarget):
    """An InfiniBand fabric whose subnet was read."""

    def __init__(self, facts: Facts, fabric: Fabric) -> None:
        super().__init__(facts, fabric)
        self.subnet = self.facts.memo(named_subnet, self.fabric.name)
        self.reach = self.facts.memo(Reach, self.fabric.name)


def each_named_subnet(facts: Facts) -> list[NamedTarget]:
    """The subnets in scope that have planned switches. One that could not be read has a single finding elsewhere."""
    targets = []
    for target in each_subnet(facts):
        with contextlib.suppress(Unreadable, Inapplicable):
            targets += [NamedTarget(facts, target.fabric)] if target.fabric.switches else []
    return targets
