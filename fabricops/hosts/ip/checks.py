"""The addresses, GIDs and routes that RoCE depends on."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from itertools import islice

from fabricops.hosts.ip.addressing import (
    Addressed,
    addressed_nics,
    addresses_of,
    gids_of,
    is_in_subnet,
    needs_address,
    peers_of,
    sender_of,
)
from fabricops.hosts.ip.parse import ROCE_V2, parse_prefix
from fabricops.hosts.ip.reads import INTERFACES
from fabricops.hosts.nics.targets import NicTarget, each_nic, each_roce_nic, rails_of
from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts, NodeTarget, each_node
from fabricops.model.finding import Explains, Outcome, failed, passed, skipped, warned
from fabricops.model.hostlist import compress


def _each_addressed(facts: Facts) -> list[NicTarget]:
    return list(facts.memo(addressed_nics))


def _is_routed_rail(target: NicTarget) -> bool:
    """A link that is down may have lost its routes with it."""
    return target.fabric.kind == "roce" and target.nic.rail is not None and target.active


def _each_routed_rail(facts: Facts) -> list[NicTarget]:
    return list(filter(_is_routed_rail, facts.memo(addressed_nics)))


@check("address.subnet", over=each_nic)
def address_subnet(target: NicTarget) -> Outcome | None:
    """A NIC has an address in its `subnet`, of the intended length. A RoCE rail without that key warns if it has none.

    Reads: `ip address`, for the NIC's interface and the bonds and VLANs above it.

    Why: RoCE v2 is addressed by IP, and a rail with no address, or with another rail's, reaches no peer.

    Next: correct the host's network configuration.
    """
    if not needs_address(target) or not target.active:
        return None
    nic = target.nic
    if nic.subnet is None and target.evidence.maybe_run(INTERFACES) is None:
        return skipped("ip is not installed")
    own = target.facts.memo(addresses_of, target)
    length = nic.subnet and (nic.prefix_length or parse_prefix(nic.subnet).length)
    if own and is_in_subnet(own[0]) and length in (None, own[0].address.length):
        return passed(own[0].address)
    observed = ", ".join(str(each.address) for each in own) or "no address"
    fix = f"correct the network configuration of {target.at.netdev or 'its interface, which is missing'}"
    symptoms = Explains(("roce.gid", "route.*"), (str(target.subject),))
    if nic.subnet is None:
        return warned("an address", observed, fix, explains=symptoms)
    return failed(f"a /{length} in {nic.subnet}", observed, fix, explains=symptoms)


def _holders(facts: Facts) -> dict[tuple[str, str | None, int], list[Addressed]]:
    holders = defaultdict(list)
    for target, addressed in facts.memo(addressed_nics).items():
        holders[target.nic.fabric, target.nic.vrf, addressed.address.value].append(addressed)
    return holders


@check("address.duplicate", over=_each_addressed)
def address_duplicate(target: NicTarget) -> Outcome:
    """No two NICs of a fabric and `vrf` have the same address, among the nodes that were read.

    Reads: `ip address` on every node.

    Why: the two take turns to receive each other's packets, so either may seem to be at fault.

    Next: give the node that was rebuilt last an address of its own.
    """
    _, address, interface = target.facts.memo(addressed_nics)[target]
    holders = target.facts.memo(_holders)[target.nic.fabric, target.nic.vrf, address.value]
    rivals = (each.nic for each in holders if each.nic.node is not target.node or each.interface is not interface)
    others = list(islice(rivals, 4))
    fix = "give each of them an address of its own"
    if others:
        named = ", ".join(str(other.subject) for other in others[:3])
        observed = f"{address.address} is also on {named}{' and others' * (len(others) > 3)}"
        subjects = [str(each.nic.subject) for each in holders] if holders[0].nic is target else []
        return failed("an address of its own", observed, fix, explains=Explains(("address.duplicate",), subjects))
    if address in interface.clashing:
        return failed("an address of its own", f"the kernel found {address.address} in use", fix)
    return passed("unique")


@check("roce.gid", over=each_roce_nic)
def roce_gid(target: NicTarget) -> Outcome | None:
    """A RoCE NIC's address is in its GID table, as RoCE v2. Its index may differ between NICs.

    Reads: the port's `gids` and `gid_attrs` in sysfs.

    Why: RoCE v1 and link-local GIDs cannot be routed, so jobs fail with error 12 as soon as they leave their leaf.

    Next: see that RoCE is enabled (`devlink dev param show`), and take the interface down and up again.
    """
    if not needs_address(target) or not target.active:
        return None
    gids, addressed = gids_of(target), target.facts.memo(addressed_nics).get(target)
    for index, gid in gids.items():
        fits = gid.address.value == addressed.address.value if addressed else not gid.address.link_local
        if fits and gid.type == ROCE_V2:
            return passed(f"index {index}")
    verdict = failed if addressed or target.nic.subnet else warned
    expected = f"{ROCE_V2} {addressed.address.address}" if addressed else f"a routable {ROCE_V2} GID"
    fix = "see that RoCE is enabled (`devlink dev param show`), and take the interface down and up again"
    return verdict(expected, "not in the table", fix, evidence=", ".join(map(str, gids.values()))[:200] or None)


@check("route.source", over=_each_routed_rail)
def route_source(target: NicTarget) -> Outcome:
    """What a rail sends to its peers on that rail leaves by its own interface.

    Reads: `ip rule` and `ip route`, which are followed as the kernel follows them, towards other nodes' addresses.

    Why: where rails share a subnet, Linux sends everything by the first, and some pairs of NICs time out.

    Next: give each rail a routing table and a rule `from` its address, in the host's network configuration.
    """
    facts = target.facts
    sender, (_, address, interface) = facts.memo(sender_of, target), facts.memo(addressed_nics)[target]
    peers = facts.memo(peers_of, target)
    for peer in peers:
        route = sender.route(peer, bound=not address.covers(peer))
        if route is None or interface.name not in dict(route.hops):
            fix = f"give {interface.name} a routing table that reaches its rail, and a rule `from {address.address}`"
            observed = f"by {route.hops[0][0]}" if route else "no route"
            evidence = f"from {address.address} to {peer.address}" + (f": {route}" if route else "")
            symptoms = Explains(("route.cross-rail",), (target.node.name,))
            return failed(f"by {interface.name}", observed, fix, evidence=evidence, explains=symptoms)
    return passed(f"by {interface.name}") if peers else skipped("no peer's address is known")


def _crossings(facts: Facts, host: NodeTarget) -> dict[tuple[str, str], bool]:
    """Whether each rail has a route to each other rail that lies outside its own subnet."""
    addressed = facts.memo(addressed_nics)
    rails = [addressed[target] for target in rails_of(host) if target in addressed and _is_routed_rail(target)]
    peers = [(other.nic, peer) for other, _, _ in rails for peer in facts.memo(peers_of, other)[-1:]]
    found = {}
    for target, address, _ in rails:
        route, nic = facts.memo(sender_of, target).route, target.nic
        for other, peer in peers:
            if other is not nic and (other.fabric, other.plane) == (nic.fabric, nic.plane) and not address.covers(peer):
                found[nic.name, other.name] = route(peer, bound=True) is not None
    return found


def _crossing_nodes(facts: Facts) -> dict[str, list[str]]:
    """By node type, the nodes on which every rail reaches the others, where they are the greater part."""
    routed, cut = defaultdict(list), Counter[str]()
    for host in facts.memo(each_node):
        with contextlib.suppress(Unreadable, Inapplicable):
            if not all(facts.memo(_crossings, host).values()):
                cut[host.node.type.name] += 1
            elif facts.memo(_crossings, host):
                routed[host.node.type.name].append(host.node.name)
    return {kind: nodes for kind, nodes in routed.items() if len(nodes) >= cut[kind]}


@check("route.cross-rail", over=each_node)
def route_cross_rail(host: NodeTarget) -> Outcome | None:
    """Every RoCE rail has a route to the other rails. It fails where most nodes of its type have, and else warns.

    Reads: `ip rule` and `ip route`.

    Why: all-reduce stays on its rails and passes, while all-to-all and jobs on parts of nodes time out.

    Next: add a route to the other rails by each rail's gateway. Switch this check off if rails are isolated by design.
    """
    crossings = host.facts.memo(_crossings, host)
    cut = [pair for pair, routed in crossings.items() if not routed]
    if not cut:
        return passed("routed") if crossings else None
    observed = f"no route from {', '.join(dict.fromkeys(source for source, _ in cut))}"
    fix = "add a route to the other rails by each rail's gateway; if they are isolated by design, switch this check off"
    evidence = f"{cut[0][0]} does not reach {cut[0][1]}"
    if others := host.facts.memo(_crossing_nodes).get(host.node.type.name):
        return failed(
            "routes between rails", observed, fix, evidence=f"{evidence}, as it does on {compress(others[:8])}"
        )
    return warned("routes between rails", observed, fix, evidence=evidence)
