"""What a node shows of a network that was laid out badly. None of it changes from one job to the next."""

from __future__ import annotations

import ipaddress
from collections import Counter, defaultdict
from collections.abc import Iterator

from fabricops.hosts.nics.ports import port_guid
from fabricops.hosts.nics.targets import NicTarget
from fabricops.hosts.releases import never_read, require_read
from fabricops.hosts.subnet.checks import active_infiniband
from fabricops.hosts.subnet.reads import NEIGHBOUR_LIMITS, NEIGHBOUR_STATISTICS, has_neighbours
from fabricops.model.check import check
from fabricops.model.counters import baseline_of
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.facts import FabricTarget, Facts, NodeTarget, each_fabric, each_node
from fabricops.model.finding import Outcome, passed, skipped, warned
from fabricops.model.hostlist import compress
from fabricops.model.scope import DRIFT


def _prefix(target: NicTarget) -> str:
    port_guid(target.evidence, target.at.port_folder)  # raises for what is no GID
    return f"0x{target.port_text('gids/0').replace(':', '')[:16]}"


def _on_several_subnets(facts: Facts) -> list[dict[str, list[NicTarget]]]:
    return [own for own in map(active_infiniband, facts.memo(each_node)) if len(own) > 1]


@check("subnet.own-prefix", over=each_fabric, purposes=(DRIFT,))
def subnet_own_prefix(target: FabricTarget) -> Iterator[Outcome]:
    """Two InfiniBand subnets that meet in a node have different subnet prefixes. It warns, once for each pair.

    Reads: the first GID of an active port on each, in sysfs.

    Why: UCX and MPI take ports with one prefix to reach each other, and pair a compute port with a storage port.

    Next: give one of the two its own `subnet_prefix`, which is disruptive. Until then, name the rails in
    UCX_NET_DEVICES, as `preflight --env-dir` does.
    """
    name, order = target.fabric.name, list(target.site.fabrics)
    shared: dict[str, dict[str, str]] = {}
    for own in (own for own in target.facts.memo(_on_several_subnets) if name in own):
        for other in (other for other in own if order.index(other) < order.index(name)):
            nodes = shared.setdefault(other, {})
            if (prefix := _prefix(own[name][0])) == _prefix(own[other][0]):
                nodes[own[name][0].node.name] = prefix
    for other, nodes in shared.items():
        if not nodes:
            yield passed("its own", item=other)
            continue
        fix = "give one of the two its own `subnet_prefix`; until then, name the rails in UCX_NET_DEVICES"
        observed, where = f"{min(nodes.values())}, as {other} has", f"on {compress(nodes)}"
        yield warned("a prefix of its own", observed, fix, evidence=where, item=other, affects=list(nodes))


def _nics_by_network(facts: Facts) -> Counter[str]:
    kinds = Counter(node.type.name for node in facts.site.nodes.values())
    counts: Counter[str] = Counter()
    for name, nodes in kinds.items():
        for nic in facts.site.node_types[name].nics.values():
            counts[nic.subnet or ""] += nodes
    return counts


def _neighbours(facts: Facts, kind: str) -> dict[int, int]:
    """By IP version, the entries that a node of a type needs: one for each of its NICs and each other on its link."""
    needed: dict[int, int] = defaultdict(int)
    for nic in facts.site.node_types[kind].nics.values():
        if nic.subnet:
            network = ipaddress.ip_network(nic.subnet)
            room = 2 ** (network.max_prefixlen - (nic.prefix_length or network.prefixlen))
            needed[network.version] += min(facts.memo(_nics_by_network)[nic.subnet], room) - 1
    return needed


def _overflows(evidence: Evidence, path: str) -> int | None:
    """How often the table has been full since the boot; None where the kernel does not count that."""
    text = None if never_read(evidence, "files", path) else evidence.maybe_text(path)
    if text is None:
        return None
    title, *counts = text.split() or [""]
    if title != "table_fulls" or not all(set(count) <= set("0123456789abcdef") for count in counts):
        raise Unreadable(f"{path} has no column table_fulls")
    return sum(int(count, 16) for count in counts)


def _new_overflows(host: NodeTarget, path: str) -> int:
    now = _overflows(host.evidence, path)
    try:
        before = _overflows(host.facts.memo(baseline_of, host.node.name).evidence, path) if now else None
    except (Unreadable, Inapplicable):
        before = None
    return max((now or 0) - (before or 0), 0)


@check("host.neighbours", over=each_node, purposes=(DRIFT,))
def host_neighbours(host: NodeTarget) -> Iterator[Outcome]:
    """The kernel's table of neighbours has room for all on the node's links, and has not been full. It warns.

    Reads: `gc_thresh3`, against the NICs that intent puts in each `subnet`; and the count of overflows in
    /proc/net/stat, since the baseline or else since the boot.

    Why: the table holds 1,024 by default. Past that, a large job cannot resolve its peers, and small ones work.

    Next: raise `net.ipv4.neigh.default.gc_thresh3` and `gc_thresh2`, or those of IPv6, in /etc/sysctl.d.
    """
    if not has_neighbours(host.site, host.node.type):
        return
    require_read(host.evidence, "files", NEIGHBOUR_LIMITS[4])
    needed = host.facts.memo(_neighbours, host.node.type.name)
    for version, path in NEIGHBOUR_LIMITS.items():
        item, wanted = f"IPv{version}", needed.get(version, 0)
        overflows = _new_overflows(host, NEIGHBOUR_STATISTICS[version])
        if not wanted and not overflows:
            continue
        if host.evidence.maybe_text(path) is None:
            yield skipped("only the host's first network namespace shows the limit", item=item)
            continue
        limit = host.evidence.integer(path)
        fix = f"set net.ipv{version}.neigh.default.gc_thresh3 to {2 * max(wanted, limit)}, and gc_thresh2 to half that"
        if limit < wanted:
            yield warned(f"room for {wanted} neighbours", f"gc_thresh3 is {limit}", fix, item=item)
        elif overflows:
            yield warned("no overflow", f"full {overflows} times, at gc_thresh3 {limit}", fix, item=item)
        else:
            yield passed(f"gc_thresh3 is {limit}", item=item)
