"""What the master has programmed into the ports: P_Keys, the subnet prefix and virtual lanes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from fabricops.hosts.nics.targets import NicTarget
from fabricops.infiniband.opensm.managers import acting_manager, carries_traffic
from fabricops.infiniband.opensm.partitions_conf import FULL
from fabricops.infiniband.opensm.settings import partitions_of
from fabricops.infiniband.subnet import pkeys
from fabricops.infiniband.subnet.lanes import sample
from fabricops.infiniband.subnet.named_subnet import named_subnet
from fabricops.infiniband.subnet.sources.view import each_subnet, subnet_view
from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import FabricTarget, Facts
from fabricops.model.finding import Explains, Outcome, expect, failed, passed, unknown, warned
from fabricops.model.hostlist import compress
from fabricops.model.scope import DRIFT, PREFLIGHT
from fabricops.model.sections.subnet import DEFAULT_PKEY


def each_partitioned_nic(facts: Facts) -> list[NicTarget]:
    """The active NICs of the fabrics whose partitions intent declares."""
    fabrics = [name for name in facts.scope.fabrics if facts.site.fabrics[name].partitions is not None]
    return [nic for fabric in fabrics for nic in pkeys.active_nics(facts, fabric)]


def _not_reloaded(facts: Facts, fabric: str) -> Explains | None:
    acting = facts.memo(acting_manager, fabric)
    return Explains(("sm.programmed",), [str(acting.subject)]) if acting else None


def _to_program(nic: NicTarget) -> str:
    """What gives a NIC the keys that intent has for it."""
    section = nic.fabric.subnet_manager
    fix = "run `fabricops apply`" if section and section.managed else "correct the subnet manager's partitions"
    return fix if pkeys.is_recorded(nic) else f"run `fabricops import --identities --nodes {nic.node.name}`, then {fix}"


def _job_key(nic: NicTarget) -> int | None:
    partition = (nic.fabric.partitions or {}).get(nic.facts.scope.partition or "")
    return partition.pkey if partition else None


@check("partition.keys", over=each_partitioned_nic)
def partition_keys(nic: NicTarget) -> Outcome:
    """Every active NIC holds exactly the P_Keys of its partitions, each as a full or a limited member as intended.

    Reads: `smpquery pkeys` for up to 256 ports, and each port's `pkeys` folder in sysfs.

    Why: a port without its key is active, and its traffic times out; two limited members cannot talk either. A key too
    many is access to another tenant, of which pre-flight only warns.

    Next: after a card was swapped, run `fabricops import --identities --nodes NODE`. Then run `fabricops apply`.
    """
    facts, fabric = nic.facts, nic.fabric
    wrong = pkeys.wrong_keys(facts, fabric.name, nic.end)
    wanted = pkeys.describe_keys(pkeys.intended_memberships(facts, fabric.name, nic.end), partitions_of(fabric))
    if not wrong:
        return passed(wanted, expected=wanted)
    seen = pkeys.describe_keys(pkeys.memberships(facts.memo(pkeys.slots_of, nic.end)), partitions_of(fabric))
    short = any(has is None or should == FULL for should, has in wrong.values())
    verdict = failed if short or facts.scope.purpose == DRIFT else warned
    symptoms = _not_reloaded(facts, fabric.name) or Explains((), ())
    if any(key == _job_key(nic) and should == FULL for key, (should, _) in wrong.items()):
        symptoms = Explains((*symptoms.checks, "partition.job"), (*symptoms.subjects, str(nic.subject)))
    return verdict(wanted, seen, _to_program(nic), explains=symptoms)


@check("partition.isolation", over=each_subnet)
def partition_isolation(target: FabricTarget) -> Outcome | None:
    """The subnet has not fallen back to one open partition.

    Reads: the P_Key tables of the active NICs.

    Why: when OpenSM cannot use its partition file, all partitions vanish and every node can reach every other.

    Next: mend the master's partition file, or run `fabricops apply`.
    """
    facts, fabric = target.facts, target.fabric.name
    live = facts.memo(pkeys.live_memberships, fabric) if target.fabric.partitions is not None else {}
    apart = [end for end in live if pkeys.intended_memberships(facts, fabric, end) != pkeys.OPEN]
    if len(apart) < 2:
        return None
    if any(keys != pkeys.OPEN for keys in live.values()):
        return passed("partitioned")
    acting = facts.memo(acting_manager, fabric)
    return failed(
        "partitioned",
        "every port is a full member of the default partition, and of no other",
        "mend the master's partition file, or run `fabricops apply`",
        affects={end.device for end in apart},
        explains=Explains(("partition.*", "sm.programmed"), {*map(str, live), str(acting and acting.subject)}),
    )


@check("partition.index0", over=each_partitioned_nic)
def partition_index0(nic: NicTarget) -> Outcome | None:
    """The members of a partition that has `index0` hold its key in the first slot.

    Reads: the P_Key table of each active NIC.

    Why: NCCL, NVSHMEM and IPoIB use slot 0 unless they are told another, and then hang on the wrong key.

    Next: run `fabricops apply`.
    """
    facts, fabric = nic.facts, nic.fabric
    own = pkeys.intended_memberships(facts, fabric.name, nic.end)
    first = next((each for each in partitions_of(fabric) if each.index0 and each.pkey in own), None)
    if first is None or first.pkey in pkeys.wrong_keys(facts, fabric.name, nic.end):
        return None
    seen = facts.memo(pkeys.slots_of, nic.end).get(0, 0) & DEFAULT_PKEY
    fix = f"give {first.name} the flag `indx0` on the subnet manager: `fabricops apply` does"
    return expect(f"{first.pkey:#06x}", f"{seen:#06x}", fix)


@check("partition.job", over=each_partitioned_nic, purposes=(PREFLIGHT,), vital=True)
def partition_job(nic: NicTarget) -> Outcome | None:
    """With `--partition`, every rail is a full member of it, and has its key in the same slot as the node's others.

    Reads: the P_Key table of each active NIC.

    Why: NCCL_IB_PKEY is a slot, not a key, and one value serves all the NICs of a process.

    Next: leave the node out, or add it to the partition. `index0: true` puts the key in slot 0 everywhere.
    """
    facts, name = nic.facts, nic.facts.scope.partition
    partition = pkeys.partition_named(facts, nic.fabric.name, name) if name else None
    rails = [each for each in nic.node.type.nics.values() if each.fabric == nic.fabric.name and each.rail is not None]
    if partition is None or (rails and nic.nic not in rails):
        return None
    has = pkeys.memberships(facts.memo(pkeys.slots_of, nic.end)).get(partition.pkey)
    if has != FULL:
        fix = f"leave {nic.node.name} out of the job, or make it a full member of {name}"
        if pkeys.intended_memberships(facts, nic.fabric.name, nic.end).get(partition.pkey) == FULL:
            fix = _to_program(nic)
        return failed(f"a full member of {name}", f"a {has} member" if has else "no member", fix)
    slot = pkeys.pkey_index(facts, nic.end, partition.name)
    for other in rails[:1]:
        with suppress(Unreadable):
            first = pkeys.pkey_index(facts, nic.end._replace(port=other.name), partition.name)
            if first not in (slot, None):
                return failed(f"slot {first}, as on {other.name}", f"slot {slot}", f"set `index0: true` on {name}")
    return passed(f"slot {slot}")


@check("sm.subnet-prefix", over=each_subnet)
def subnet_prefix(target: FabricTarget) -> Outcome | None:
    """Every active NIC has the declared subnet prefix.

    Reads: the first GID of each active NIC, in sysfs.

    Why: MPI and UCX take ports with different prefixes to be on different subnets. OpenSM changes it only at a restart.

    Next: run `fabricops apply --allow disruptive`.
    """
    section, seen = target.fabric.subnet_manager, {}
    if section is None or not section.managers:
        return None
    for nic in pkeys.active_nics(target.facts, target.fabric.name):
        with suppress(Unreadable, Inapplicable, ValueError):
            seen[nic.end] = int("".join(nic.port_text("gids/0").split(":")[:4]), 16)
    wanted = f"{section.subnet_prefix:#018x}"
    wrong = {end: prefix for end, prefix in seen.items() if prefix != section.subnet_prefix}
    if not wrong:
        return passed(wanted, expected=wanted) if seen else None
    nodes = {end.device for end in wrong}
    observed = ", ".join(f"{prefix:#018x}" for prefix in sorted(set(wrong.values())))
    return failed(wanted, observed, "restart OpenSM with the prefix", evidence=f"on {compress(nodes)}", affects=nodes)


def _lanes(target: FabricTarget, table: str) -> Iterator[Outcome]:
    facts, fabric = target.facts, target.fabric.name
    if not target.fabric.traffic_classes or not facts.memo(carries_traffic, fabric):
        return
    try:
        subnet = facts.memo(named_subnet, fabric)
    except Unreadable:
        return  # subnet.readable is unknown
    found = facts.memo(sample, fabric, table)
    ports = {(port.guid, port.number): port for link in subnet.discovery.links for port in (link.a, link.b)}
    if found.wrong:
        ends = [str(subnet.end_of(ports[key])) for key in found.wrong]
        evidence = f"{len(ends)} of {found.read} sampled ports differ: {', '.join(ends[:8])}"
        fix = "run `fabricops apply`; a port that has fewer lanes than intent uses folds the others onto them"
        seen = next(iter(found.wrong.values()))
        yield failed(found.expected, seen, fix, evidence=evidence, explains=_not_reloaded(facts, fabric))
    elif found.unread:
        yield unknown(f"{len(found.unread)} sampled ports could not be read: {found.unread[0]}")
    elif found.read:
        host = facts.memo(subnet_view, fabric).host
        yield passed(found.expected, expected=found.expected, evidence=f"{found.read} ports, read from {host}")


@check("sm.sl2vl", over=each_subnet)
def sl2vl(target: FabricTarget) -> Iterator[Outcome]:
    """Ports map each service level to the virtual lane of its traffic class.

    Reads: `smpquery sl2vl` of an uplink, a host's port and its NIC, on a sample of 4 to 48 switches in scope.

    Why: classes that share a lane share its buffers, so storage traffic stalls training. `qos true` in opensm.conf
    is read as FALSE.

    Next: run `fabricops apply`.
    """
    return _lanes(target, "sl2vl")


@check("sm.vl-arbitration", over=each_subnet)
def vl_arbitration(target: FabricTarget) -> Iterator[Outcome]:
    """Ports give each virtual lane the weight of its traffic class.

    Reads: `smpquery vlarb` of the ports that `sm.sl2vl` samples.

    Why: a lane without a weight is never served, and one in the high priority table starves the others.

    Next: run `fabricops apply`.
    """
    return _lanes(target, "vlarb")
