"""The NCCL or RCCL, UCX and NVSHMEM settings with which a job uses the fabric as intent means it to."""

from __future__ import annotations

import contextlib
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping

from fabricops.hosts.gpus.checks import gpu_driver_of, has_peer_memory
from fabricops.hosts.nics.locate import locate, selector
from fabricops.infiniband.subnet.pkeys import pkey_index
from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.scope import Scope
from fabricops.model.sections.cabling import End
from fabricops.model.sections.nodes import Nic, Node
from fabricops.model.sections.subnet import DEFAULT_PKEY, Partition
from fabricops.model.site import Fabric, Site

QUEUE_PAIRS = "NCCL_IB_QPS_PER_CONNECTION"
AS_WRITTEN = "use the settings that `fabricops preflight --env-dir` writes"


def job_nics(node: Node, fabrics: tuple[str, ...]) -> list[Nic]:
    """The NICs that a job uses, in rail order: those with a rail, else all, of the first fabric that has any."""
    nics = [nic for nic in node.type.nics.values() if nic.fabric in fabrics]
    nics = [nic for nic in nics if nic.rail is not None] or nics
    return sorted((nic for nic in nics if nic.fabric == nics[0].fabric), key=lambda nic: nic.rail or 0)


def uses_verbs(site: Site, nics: list[Nic]) -> bool:
    """Jobs on Omni-Path and EFA go through libfabric, which NCCL's and UCX's settings for verbs do not reach."""
    return bool(nics) and site.fabrics[nics[0].fabric].kind in ("infiniband", "roce")


def job_nodes(site: Site, scope: Scope, nodes: Iterable[str]) -> list[str]:
    """Those that may run a job. A subnet manager's host without a rail runs none, unless the user has named it."""
    managers = site.manager_hosts if scope.whole else ()
    return [
        name
        for name in nodes
        if name not in managers or any(nic.rail is not None for nic in site.nodes[name].type.nics.values())
    ]


def require_job(site: Site, scope: Scope) -> None:
    """Refuse a partition or traffic class that no fabric in scope has."""
    fabrics = [site.fabrics[name] for name in scope.fabrics]
    for kind, name, known in (
        ("partition", scope.partition, [name for fabric in fabrics for name in fabric.partitions or ()]),
        ("traffic class", scope.traffic_class, [name for fabric in fabrics for name in fabric.traffic_classes or ()]),
    ):
        if name is not None and name not in known:
            raise InputError(f"intent has no {kind} '{name}' for these nodes: {did_you_mean(name, known)}")


def job_partition(fabric: Fabric, end: End, asked: str | None) -> Partition | None:
    """The partition asked for; else the default if the port is a full member of it, else its only other one."""
    partitions = fabric.partitions or {}
    if asked is not None:
        return partitions.get(asked)
    own = [each for each in partitions.values() if _is_full(each, end)]
    default = [each for each in own if each.pkey == DEFAULT_PKEY]
    return default[0] if default else own[0] if len(own) == 1 else None


def _is_full(partition: Partition, end: End) -> bool:
    return "full" in (partition.everyone, partition.members.get(end))


def job_groups(site: Site, scope: Scope, nodes: Iterable[str]) -> dict[tuple[str, str | None], list[str]]:
    """The nodes that can talk to each other, by fabric and partition. A node may be in several groups.

    Where the fabric has partitions, None holds the nodes that are full members of none.
    """
    groups: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for name in nodes:
        if nics := job_nics(site.nodes[name], scope.fabrics):
            fabric = site.fabrics[nics[0].fabric]
            own: list[str | None] = [
                each.name
                for each in (fabric.partitions or {}).values()
                if scope.partition in (None, each.name) and all(_is_full(each, End(name, nic.name)) for nic in nics)
            ]
            for partition in own or [None]:
                groups[fabric.name, partition].append(name)
    return dict(groups)


def shared_partitions(site: Site, scope: Scope, nodes: Iterable[str]) -> list[str] | None:
    """Those of which all the nodes are full members; None unless they are on one fabric, which has partitions."""
    groups = job_groups(site, scope, nodes)
    fabrics, everyone = {fabric for fabric, _ in groups}, set().union(*groups.values())
    if len(fabrics) != 1 or not site.fabrics[fabrics.pop()].partitions:
        return None
    return [name for (_, name), members in groups.items() if name and len(members) == len(everyone)]


def _asked_or_shared(facts: Facts) -> str | None:
    """A node may be in several partitions, of which only one holds the rest of its job."""
    shared = shared_partitions(facts.site, facts.scope, facts.scope.nodes) or []
    return facts.scope.partition or (shared[0] if len(shared) == 1 else None)


def intended_settings(site: Site, scope: Scope, node: Node, devices: Mapping[str, str] | None = None) -> dict[str, str]:
    """What follows from intent alone. `devices` names the RDMA device of each NIC, where the host has told."""
    nics = job_nics(node, scope.fabrics)
    if not uses_verbs(site, nics):
        return {}
    fabric = site.fabrics[nics[0].fabric]
    settings: dict[str, str] = {}
    names = [devices[nic.name] if devices else nic.device for nic in nics]
    if all(names):
        ports = ",".join(dict.fromkeys(f"{name}:{nic.port}" for name, nic in zip(names, nics)))
        settings |= {"NCCL_IB_HCA": f"={ports}", "UCX_NET_DEVICES": ports}  # without "=", mlx5_1 selects mlx5_10 too
    if fabric.qos:
        settings |= dict.fromkeys(
            ("NCCL_IB_TC", "UCX_IB_TRAFFIC_CLASS", "NVSHMEM_IB_TRAFFIC_CLASS"), str(fabric.qos.tos)
        )
    if classes := fabric.traffic_classes:
        chosen = classes.get(scope.traffic_class or "") or next(iter(classes.values()))
        settings |= dict.fromkeys(("NCCL_IB_SL", "UCX_IB_SL", "NVSHMEM_IB_SL"), str(chosen.sl))
    if partition := job_partition(fabric, End(node.name, nics[0].name), scope.partition):
        settings["UCX_IB_PKEY"] = f"{partition.pkey:#06x}"
    if members := bond_size(node, nics):
        settings[QUEUE_PAIRS] = str(members)
    if node.type.ibgda:
        settings["NVSHMEM_IB_ENABLE_IBGDA"] = "1"
    return settings | (_rccl_settings(node) if node.type.gpu_vendor == "amd" else {})


def bond_size(node: Node, nics: Iterable[Nic]) -> int:
    """The members of the largest bond among these NICs; 0 without one. A queue pair keeps to one member."""
    names = {nic.name for nic in nics}
    return max((len(each) for each in node.type.bonds.values() if len(each) > 1 and names & set(each)), default=0)


def _rccl_settings(node: Node) -> dict[str, str]:
    """RCCL reads NCCL's variables, but uses DMA-BUF only when told to. The other is in AMD's own test settings."""
    return {"HSA_NO_SCRATCH_RECLAIM": "1"} | ({"NCCL_DMABUF_ENABLE": "1"} if node.type.gpudirect == "dmabuf" else {})


def job_settings(facts: Facts, name: str) -> dict[str, str]:
    """A node's settings, with its present device names and, where it can be read, its partition's index."""
    node, evidence = facts.site.nodes[name], facts.snapshot.evidence(name)
    devices = {}
    for nic in job_nics(node, facts.scope.fabrics):
        at = locate(evidence, selector(nic))
        if at is None:
            raise Unreadable(f"{name} has no RDMA device for {nic.name}")
        devices[nic.name] = at.device
    scope = facts.scope._replace(partition=facts.memo(_asked_or_shared))
    settings = intended_settings(facts.site, scope, node, devices)
    with contextlib.suppress(Unreadable, Inapplicable):
        if gpu_driver_of(evidence) == "amdgpu":
            settings |= _rccl_settings(node)
            if node.type.gpudirect is None and not has_peer_memory(evidence):
                settings["NCCL_DMABUF_ENABLE"] = "1"
    with contextlib.suppress(Inapplicable):
        indexes = set(partition_indexes(facts, node).values())
        if len(indexes) == 1 and None not in indexes:
            settings["NCCL_IB_PKEY"] = str(indexes.pop())
    return settings


def partition_indexes(facts: Facts, node: Node) -> dict[str, int | None]:
    """Where the job's P_Key is in each of its NICs' tables; empty when the job has no partition."""
    nics = job_nics(node, facts.scope.fabrics)
    ends = [End(node.name, nic.name) for nic in nics]
    asked = facts.memo(_asked_or_shared)
    partition = job_partition(facts.site.fabrics[nics[0].fabric], ends[0], asked) if nics else None
    return {end.port: pkey_index(facts, end, partition.name) for end in ends} if partition else {}


def as_script(settings: Mapping[str, str]) -> str:
    """A file for a job script to source."""
    return "".join(f"export {assignment(name, value)}\n" for name, value in settings.items())


def assignment(name: str, value: str) -> str:
    quoted = shlex.quote(value)
    return f"{name}='{value}'" if quoted.startswith("=") else f"{name}={quoted}"  # zsh expands =word
