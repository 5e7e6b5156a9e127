"""What the cabling offers: for each link between switches, the NICs to which it lies on a shortest path."""

from __future__ import annotations

from collections import defaultdict

from fabricops.model.facts import Facts
from fabricops.switches.routing.forwarding import Forwarding, union
from fabricops.switches.routing.links import uplinks


class Offers:
    """Build it through `facts.memo`. No path leads through a leaf."""

    def __init__(self, facts: Facts, fabric: str) -> None:
        switches = facts.site.fabrics[fabric].switches
        neighbours = {
            name: {far.device for far in ports.values()} for name, ports in facts.memo(uplinks, fabric).items()
        }
        self.towards: dict[tuple[str, str], int] = defaultdict(int)
        self.reachable: dict[str, int] = defaultdict(int)
        for (leaf, _), nics in facts.memo(Forwarding, fabric).members.items():
            self.reachable[leaf] |= nics
        ring = dict(self.reachable)
        while ring:
            reached = {}
            for name, peers in neighbours.items():
                if new := union(ring.get(peer, 0) for peer in peers) & ~self.reachable[name]:
                    self.reachable[name] |= new
                    for peer in peers:
                        self.towards[name, peer] |= new & ring.get(peer, 0)
                    if switches[name].role != "leaf":
                        reached[name] = new
            ring = reached
