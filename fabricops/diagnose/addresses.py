"""Finding a site's nodes and NICs by what a log calls them: names, addresses, GIDs, LIDs and RDMA devices."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from fabricops.diagnose.log import Log, plain_address
from fabricops.diagnose.pairs import Side
from fabricops.hosts.ip.addressing import addresses_of, gids_of, interfaces_of
from fabricops.hosts.nics.targets import NicTarget, each_nic
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts, each_node
from fabricops.model.hostnames import HostNames
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site


def _unread() -> contextlib.suppress:
    return contextlib.suppress(Unreadable, Inapplicable)


class AddressBook:
    """From intent and a snapshot, which may be lacking. What two nodes or NICs share leads to neither."""

    def __init__(self, site: Site, facts: Facts | None = None) -> None:
        self.site = site
        self.nodes_at: dict[str, set[str]] = defaultdict(set)
        self.nics_at: dict[str, set[End]] = defaultdict(set)
        self.device_of = {
            End(node.name, nic.name): (nic.device, nic.port)
            for node in site.nodes.values()
            for nic in node.type.nics.values()
            if nic.device
        }
        self._names = HostNames(site.nodes)
        if facts:
            for host in facts.memo(each_node):
                with _unread():
                    for interface in facts.memo(interfaces_of, host).values():
                        for each in interface.addresses:
                            self.nodes_at[each.address].add(host.node.name)
            for target in facts.memo(each_nic):
                self.device_of[target.end] = (target.at.device, target.at.port)
                for address in _own_addresses(facts, target):
                    self.nics_at[address].add(target.end)

    def node(self, name: str | None, log: Log) -> str | None:
        """A container has a name of its own, but may have told its host's address."""
        if not name or (found := self._names.find(name)):
            return found if name else None
        own = (address for address, hosts in log.hosts_at.items() if hosts == {name})
        nodes = {node for address in own for node in self.nodes_at.get(address, ())}
        return nodes.pop() if len(nodes) == 1 else None

    def placed(self, side: Side, log: Log, fabrics: set[str]) -> tuple[Side, list[End]]:
        """A side under the site's name for its node, and the NICs that it may be. `fabrics` tell whose LID it is."""
        keys = [side.gid or "", *(f"{fabric} {side.lid}" for fabric in fabrics)]
        by_address = {end for key in keys for end in self.nics_at.get(key, ())}
        at = self.nodes_at.get(side.address or "", set())
        owners = {end.device for end in by_address}
        node = next(iter(owners)) if len(owners) == 1 else self.node(side.host, log)
        node = node or (next(iter(at)) if len(at) == 1 else None)
        if node is None:
            return side, []
        every = [End(node, nic) for nic in self.site.nodes[node].type.nics]
        ends = [end for end in every if end in by_address] or [end for end in every if self._is(end, side)]
        if not ends and side.device and all(end in self.device_of for end in every):
            return side._replace(host=node), []  # a device that intent does not have
        device = self.device_of[ends[0]][0] if len(ends) == 1 and ends[0] in self.device_of else side.device
        return side._replace(host=node, device=device), ends or every

    def _is(self, end: End, side: Side) -> bool:
        device, port = self.device_of.get(end, (None, None))
        return device is not None and device == side.device and side.port in (None, str(port))


def _own_addresses(facts: Facts, target: NicTarget) -> Iterator[str]:
    with _unread():
        yield plain_address(target.port_text("gids/0"))
    if target.fabric.kind == "roce":
        with _unread():
            yield from (each.address.address for each in facts.memo(addresses_of, target))
        with _unread():
            yield from (gid.address.address for gid in gids_of(target).values())
    else:
        with _unread(), contextlib.suppress(ValueError):
            yield f"{target.fabric.name} {int(target.port_text('lid'), 16)}"
