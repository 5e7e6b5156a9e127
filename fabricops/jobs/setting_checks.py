"""NCCL's settings against intent: with `--job` those of the job's processes, and else those in /etc/nccl.conf.

A variable that a program sets in itself cannot be seen from outside, so one that seems to be unset only warns.
"""

from __future__ import annotations

import contextlib

from fabricops.hosts.ip.addressing import addressed_nics, gids_of, interfaces_of, needs_address
from fabricops.hosts.ip.parse import ROCE_V2, Interface, Prefix
from fabricops.hosts.ip.reads import INTERFACES
from fabricops.jobs import firewall
from fabricops.jobs import reads as read
from fabricops.jobs.nccl import bootstrap_address, integer, selects
from fabricops.jobs.ranks import JobOnNode, Rank, each_networked_node, each_running_networked_node, ranks_of
from fabricops.jobs.settings import AS_WRITTEN, intended_settings, partition_indexes
from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts, NodeTarget, each_node
from fabricops.model.finding import Explains, Outcome, failed, passed, skipped, warned
from fabricops.model.scope import PREFLIGHT

_BEFORE_A_JOB = (PREFLIGHT,)
_HOST_ONLY = ("docker", "virbr", "veth", "cni", "podman", "lxcbr", "lxdbr", "kube-", "nodelocaldns")


@check("job.ranks", over=each_node, purposes=_BEFORE_A_JOB)
def job_ranks(host: NodeTarget) -> Outcome | None:
    """With `--job`, the job's processes can be read. Without it, /etc/nccl.conf can, if there is one.

    Reads: /proc, for processes of the job that have loaded NCCL, RCCL, CUDA or HIP.
    Other users' processes need root.

    Why: the other `job` checks judge what is read here, and say nothing without it.

    Next: connect as root, or with `ansible_become`.
    """
    ranks = ranks_of(host)
    if host.facts.scope.job is None:
        return None
    count = sum(len(rank.seen["pids"]) for rank in ranks)
    return passed(f"{count} found") if count else skipped("no process of the job has loaded NCCL or CUDA yet")


@check("job.transport", over=each_networked_node, purposes=_BEFORE_A_JOB)
def job_transport(job: JobOnNode) -> Outcome | None:
    """NCCL is not told to do without RDMA.

    Reads: NCCL_IB_DISABLE and NCCL_NET.

    Why: an old workaround in a job's template sends everything over TCP, on RoCE as well, and nothing says so.

    Next: remove the variable.
    """

    def judge(rank: Rank) -> Outcome:
        by_socket = rank.settings.get("NCCL_NET", "").lower() == "socket"
        if not by_socket and not integer(rank.settings, "NCCL_IB_DISABLE"):
            return passed("RDMA")
        name = "NCCL_NET" if by_socket else "NCCL_IB_DISABLE"
        symptoms = Explains(
            ("job.devices", "job.traffic-class", "job.gid-index", "job.verbs", "job.gpudirect", "job.bond"),
            (job.node.name,),
        )
        return failed("RDMA", rank.said(name), f"unset {name}", explains=symptoms)

    return job.worst(judge)


@check("job.devices", over=each_networked_node, purposes=_BEFORE_A_JOB)
def job_devices(job: JobOnNode) -> Outcome | None:
    """NCCL uses the node's rails and no other port. A list that leaves rails out warns.

    Reads: NCCL_IB_HCA, matched as NCCL matches it against the node's active ports.

    Why: a storage or management NIC among them is slow or reaches no peer. Without `=`, mlx5_1 also selects mlx5_10.

    Next: use the settings that `preflight --env-dir` writes for each node.
    """
    rails = {(target.at.device, target.at.port): target.nic.name for target in job.rails}
    ports = [tuple(port) for port in job.evidence.note(read.ACTIVE_PORTS)]
    if len(job.rails) < len(job.declared):  # `nic.present` or `link.state` has the cause
        return None
    used = {port for rank in job.ranks for port in ports if selects(rank.settings.get("NCCL_IB_HCA", ""), *port)}
    expected = ",".join(device for device, _ in rails)

    def judge(rank: Rank) -> Outcome | None:
        named, said = rank.settings.get("NCCL_IB_HCA", ""), rank.said("NCCL_IB_HCA")
        own = [port for port in ports if selects(named, *port)]
        if not named and not rank.seen:
            return None
        if others := [device for device, port in own if (device, port) not in rails]:
            return (failed if named else warned)(expected, f"also {','.join(others)}", AS_WRITTEN, evidence=said)
        if not own:
            return failed(expected, "no device", AS_WRITTEN, evidence=said)
        if unused := [name for port, name in rails.items() if port not in used]:
            return warned(expected, f"leaves out {', '.join(unused)}", AS_WRITTEN, evidence=said)
        return passed(expected)

    return job.worst(judge)


@check("job.gid-index", over=each_networked_node, purposes=_BEFORE_A_JOB)
def job_gid_index(job: JobOnNode) -> Outcome | None:
    """On RoCE, a GID index that is given holds the rail's address, as RoCE v2, on every rail that is used.

    Reads: NCCL_IB_GID_INDEX and NCCL_IB_ROCE_VERSION_NUM, and each rail's GID table.

    Why: an extra address shifts the table, so that one index is right on some nodes and gives error 12 on others.

    Next: unset it: from version 2.21 NCCL finds the right GID itself.
    """

    def judge(rank: Rank) -> Outcome | None:
        index = integer(rank.settings, "NCCL_IB_GID_INDEX")
        if index is None or index < 0:
            by_v1 = integer(rank.settings, "NCCL_IB_ROCE_VERSION_NUM") == 1
            return failed(ROCE_V2, rank.said("NCCL_IB_ROCE_VERSION_NUM"), "unset it") if by_v1 else None
        if rank.seen.get("own_network"):
            return skipped("the job has a network namespace of its own")
        selection = rank.settings.get("NCCL_IB_HCA", "")
        for rail in (each for each in job.rails if selects(selection, each.at.device, each.at.port)):
            gids, addressed = gids_of(rail), job.facts.memo(addressed_nics).get(rail)
            subnet = addressed.address if addressed and rail.nic.subnet else None
            right = [
                slot
                for slot, gid in gids.items()
                if gid.type == ROCE_V2 and not gid.address.link_local and (not subnet or subnet.covers(gid.address))
            ]
            if right and needs_address(rail) and index not in right:
                observed = f"index {index} of {rail.nic.name} is {gids.get(index, 'empty')}"
                fix = "unset NCCL_IB_GID_INDEX: from version 2.21 NCCL finds the right GID itself"
                return failed(f"index {right[0]}, {gids[right[0]]}", observed, fix)
        return passed(f"index {index}")

    return job.worst(judge) if job.fabric.kind == "roce" else None


@check("job.traffic-class", over=each_networked_node, purposes=_BEFORE_A_JOB)
def job_traffic_class(job: JobOnNode) -> Outcome | None:
    """NCCL marks its traffic as intent says: with the DSCP on RoCE, and with a declared service level on InfiniBand.

    Reads: NCCL_IB_TC, which is the DSCP times 4 plus the ECN bits, or NCCL_IB_SL. RCCL reads the same.

    Why: traffic in another class gets neither PFC nor ECN, or shares a lane that was meant for something else.

    Next: use the settings that `preflight --env-dir` writes.
    """
    qos, classes, scope = job.fabric.qos, job.fabric.traffic_classes, job.facts.scope
    name = "NCCL_IB_TC" if qos else "NCCL_IB_SL"
    wanted = intended_settings(job.site, scope, job.node).get(name)

    def judge(rank: Rank) -> Outcome | None:
        given = integer(rank.settings, name)
        value = max(given or 0, 0)
        if given is None and not rank.seen:
            return None
        if qos:
            right, meaning = value >> 2 == qos.dscp, f"which is DSCP {value >> 2}"
        else:
            levels = {each.sl for key, each in (classes or {}).items() if scope.traffic_class in (None, key)}
            right, meaning = value in levels, f"which is SL {value}"
        if right:
            return passed(rank.said(name))
        verdict = warned if given is None else failed
        return verdict(f"{name}={wanted}", f"{rank.said(name)}, {meaning}", AS_WRITTEN)

    return None if wanted is None else job.worst(judge)


@check("job.partition", over=each_running_networked_node, purposes=_BEFORE_A_JOB)
def job_partition(job: JobOnNode) -> Outcome | None:
    """With `--partition`, or where the job has only one to use, NCCL_IB_PKEY is the slot of that partition's key.

    Reads: NCCL_IB_PKEY, which is an index and by default 0, and each rail's P_Key table.

    Why: slot 0 usually holds the default partition, whose limited members cannot talk to each other.

    Next: use the settings that `preflight --env-dir` writes, or give the partition `index0: true`.
    """
    if len(job.rails) < len(job.declared):
        return None
    slots = set(partition_indexes(job.facts, job.node).values())
    if len(slots) != 1 or None in slots:  # the `partition` checks have the cause
        return None
    [slot] = slots

    def judge(rank: Rank) -> Outcome:
        given = integer(rank.settings, "NCCL_IB_PKEY")
        if (given or 0) == slot:
            return passed(f"slot {slot}")
        certain = given is not None and (job.facts.scope.partition or slot)
        return (failed if certain else warned)(f"NCCL_IB_PKEY={slot}", rank.said("NCCL_IB_PKEY"), AS_WRITTEN)

    return job.worst(judge)


@check("job.timeout", over=each_networked_node, purposes=_BEFORE_A_JOB)
def job_timeout(job: JobOnNode, *, min_timeout: int = 18, min_retries: int = 7) -> Outcome | None:
    """NCCL_IB_TIMEOUT is at least `min_timeout`, and NCCL_IB_RETRY_CNT `min_retries`. It warns.

    Reads: those two, where they are set. A timeout of 0, or of 32 and more, never expires.

    Why: a burst of congestion that outlasts the retries ends the job with error 12.

    Next: unset them, or raise them; and still find out where packets are lost.
    """

    def judge(rank: Rank) -> Outcome | None:
        timeout, retries = (integer(rank.settings, name) for name in ("NCCL_IB_TIMEOUT", "NCCL_IB_RETRY_CNT"))
        for name, value, least in (
            ("NCCL_IB_TIMEOUT", timeout or None, min_timeout),
            ("NCCL_IB_RETRY_CNT", retries, min_retries),
        ):
            if value is not None and value < least:
                return warned(f"at least {least}", rank.said(name), f"unset {name}, or raise it")
        return None if timeout is None and retries is None else passed("long enough")

    return job.worst(judge)


def _bootstrap(job: JobOnNode, rank: Rank) -> tuple[Interface, Prefix] | None:
    if rank.seen.get("own_network"):
        raise Inapplicable("the job has a network namespace of its own")
    if "NCCL_COMM_ID" in rank.settings and "NCCL_SOCKET_IFNAME" not in rank.settings:
        raise Inapplicable("the interface follows from NCCL_COMM_ID")
    if job.evidence.maybe_run(INTERFACES) is None:
        raise Inapplicable("ip is not installed")
    return bootstrap_address(rank.settings, job.facts.memo(interfaces_of, job.host).values())


def _is_host_only(interface: Interface, address: Prefix) -> bool:
    return (
        interface.name == "lo" or interface.name.startswith(_HOST_ONLY) or (address.bits == 32 and address.link_local)
    )


@check("job.bootstrap", over=each_networked_node, purposes=_BEFORE_A_JOB)
def job_bootstrap(job: JobOnNode) -> Outcome | None:
    """The interface over which NCCL's ranks first meet exists, and leads out of the node.

    Reads: NCCL_SOCKET_IFNAME and `ip address`, from which the interface is chosen as NCCL chooses it.

    Why: a rank that advertises a loopback or a container bridge hangs the job's start. `^docker0` lets `lo` back in.

    Next: name the control network's interface in NCCL_SOCKET_IFNAME, and in GLOO_SOCKET_IFNAME.
    """

    def judge(rank: Rank) -> Outcome | None:
        named = "NCCL_SOCKET_IFNAME" in rank.settings
        if not named and not rank.seen:
            return None
        chosen = _bootstrap(job, rank)
        observed = f"{chosen[0].name} {chosen[1].address}" if chosen else "no interface"
        if chosen and not _is_host_only(*chosen):
            return passed(observed)
        fix = "name the control network's interface in NCCL_SOCKET_IFNAME, and in GLOO_SOCKET_IFNAME"
        expected, said = "an interface that other nodes reach", rank.said("NCCL_SOCKET_IFNAME")
        return (failed if named else warned)(expected, observed, fix, evidence=said)

    return job.worst(judge)


def _advertised(facts: Facts) -> dict[str, tuple[Interface, Prefix]]:
    found = {}
    for job in facts.memo(each_running_networked_node):
        with contextlib.suppress(Unreadable, Inapplicable):
            if (chosen := _bootstrap(job, job.ranks[0])) and not _is_host_only(*chosen):
                found[job.node.name] = chosen
    return found


@check("job.firewall", over=each_running_networked_node, purposes=_BEFORE_A_JOB)
def job_firewall(job: JobOnNode) -> Outcome | None:
    """With `--job`, the node's firewall lets the job's other nodes connect to its ephemeral TCP ports.

    Reads: `nft list ruleset`, where nft is installed. Rules that cannot be followed, or legacy iptables, skip it.

    Why: NCCL listens on ports that the kernel picks, and fails with `No route to host` while SSH works.

    Next: accept TCP from the cluster's control network.
    """
    advertised = job.facts.memo(_advertised)
    if job.node.name not in advertised:
        return None
    interface, address = advertised[job.node.name]
    peers = (each for name, (_, each) in advertised.items() if name != job.node.name and each.bits == address.bits)
    peer = next(peers, None)
    if peer is None or job.evidence.maybe_run(read.FIREWALL) is None:
        return skipped("nft is not installed" if peer else "no other node's address is known")
    ports = job.evidence.text(read.EPHEMERAL_PORTS).split()
    if len(ports) != 2 or not all(map(str.isdecimal, ports)):
        raise Unreadable(f"{read.EPHEMERAL_PORTS} holds no range of ports")
    packet = firewall.Packet(interface.name, peer, address, sum(map(int, ports)) // 2)
    fates = firewall.fates(job.evidence.stdout(read.FIREWALL), packet)
    if firewall.ACCEPT in fates:
        return passed("accepted") if len(fates) == 1 else skipped("its rules depend on more than can be followed")
    evidence = f"TCP from {peer.address} to port {packet.port} on {interface.name}"
    return failed("accepted", f"refused by {min(fates)}", "accept TCP from the control network", evidence=evidence)
