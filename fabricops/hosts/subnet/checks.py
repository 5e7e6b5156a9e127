"""Faults of an InfiniBand subnet that show on a node. They only warn: draining the node would mend nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from fabricops.hosts.nics.locate import INTERFACES
from fabricops.hosts.nics.targets import NicTarget, each_nic, nics_by_node
from fabricops.hosts.releases import require_read
from fabricops.hosts.subnet.reads import uses_ipoib
from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable
from fabricops.model.facts import Facts, NodeTarget, each_node
from fabricops.model.finding import Outcome, passed, skipped, warned

_UP = 0x1


def active_infiniband(host: NodeTarget) -> dict[str, list[NicTarget]]:
    """A node's active InfiniBand NICs, by fabric."""
    by_fabric = defaultdict(list)
    for target in host.facts.memo(nics_by_node)[host.node.name]:
        if target.fabric.kind == "infiniband" and target.active:
            by_fabric[target.nic.fabric].append(target)
    return by_fabric


@check("host.one-master", over=each_node)
def host_one_master(host: NodeTarget) -> Iterator[Outcome]:
    """A node's ports on one subnet all name the same subnet manager. It warns, as it may during a failover.

    Reads: `sm_lid` of each active port, in sysfs. This is all that the on-node checker can see of two masters.

    Why: two masters hand out the same LIDs and overwrite each other's routes, while every port stays active.

    Next: run `fabricops drift`, where `sm.master` names them. If the ports are on separate subnets, give each its own
    fabric in intent.
    """
    for fabric, targets in active_infiniband(host).items():
        if len(targets) < 2:
            continue
        by_lid = defaultdict(list)
        for target in targets:
            if (lid := target.port_text("sm_lid")).startswith("0x") and lid != "0x0":
                by_lid[host.evidence.integer(f"{target.at.port_folder}/sm_lid")].append(target.nic.name)
        if len(by_lid) < 2:
            yield passed("one manager", item=fabric) if by_lid else skipped("no port names a manager", item=fabric)
            continue
        observed = "; ".join(f"LID {lid} for {', '.join(names)}" for lid, names in by_lid.items())
        fix = "look for a second master with `fabricops drift`; separate subnets need separate fabrics in intent"
        yield warned("one subnet manager", observed, fix, item=fabric)


def _each_ipoib_nic(facts: Facts) -> list[NicTarget]:
    return [each for each in facts.memo(each_nic) if uses_ipoib(facts.site, each.node.type, each.nic) and each.active]


@check("ipoib.joined", over=_each_ipoib_nic)
def ipoib_joined(target: NicTarget) -> Outcome | None:
    """Where intent has IPoIB, an interface that is up on an active port has joined its broadcast group. It warns.

    Reads: the interface's `flags` and `carrier` in sysfs, for NICs with a `subnet`, or whose type has `driver.ipoib`.

    Why: without the group nothing passes over IP, such as storage, rdma_cm and NCCL's bootstrap, while verbs work.

    Next: see that the port's partition has `ipoib: true`, and no higher `mtu` or `rate` than the port has.
    """
    if target.at.netdev is None:  # `driver.ipoib` or `address.subnet` has the finding
        return None
    evidence, folder = target.evidence, f"{INTERFACES}/{target.at.netdev}"
    require_read(evidence, "files", f"{folder}/flags")
    if not evidence.integer(f"{folder}/flags") & _UP:
        raise Inapplicable(f"{target.at.netdev} has not been brought up")
    if evidence.integer(f"{folder}/carrier"):
        return passed("joined")
    fix = "see that the port's partition has `ipoib: true`, and no higher `mtu` or `rate` than the port has"
    said = f"{target.at.netdev} is up on an active port, and has no carrier"
    return warned("in its broadcast group", "not joined", fix, evidence=said)
