"""Faults of a job. Each starts job 4242 on the nodes of the target's type and partition, and gets one thing wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fabricops.lab.choices import GPU_NODE, MIXED, RAIL_NODE, node_where, rails
from fabricops.lab.drills.blame import JOB, Row
from fabricops.lab.faults.gpus import has_amd_gpus
from fabricops.lab.faults.host_links import hca_order_differs
from fabricops.lab.handle import LIGHT, Lab
from fabricops.lab.injection import Target, fault
from fabricops.lab.machine.state import FULL_MEMBER, State
from fabricops.model.finding import Status

_ANY: dict[str, Any] = {"levels": [LIGHT]}
_ROCE: dict[str, Any] = {"levels": [LIGHT], "kinds": ["roce"]}
_WITH_OTHER_NICS = node_where(lambda kind: 0 < len(rails(kind)) < len(kind.nics))
_TOPOLOGY = """<system version="1">
  <cpu numaid="0">
    <pci busid="ffff:ff:01.0" class="0x060400" link_speed="2.5 GT/s PCIe" link_width="1">
      <pci busid="0001:00:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16"/>
    </pci>
  </cpu>
</system>"""


def _pkeys(lab: Lab, node: str) -> list[int]:
    pkeys: list[int] = lab.state(node)["ports"][rails(lab.site.nodes[node].type)[0].name]["link"]["pkeys"]
    return pkeys


@contextmanager
def _job(lab: Lab, target: str, **everywhere: str) -> Iterator[State]:
    """Start a job that is set up well, with some more variables. The block gets the state of the target."""
    kind = lab.site.nodes[target].type
    nodes = [name for name, node in lab.site.nodes.items() if node.type is kind]
    nodes = [name for name in nodes if _pkeys(lab, name) == _pkeys(lab, target)]
    slot = next((slot for slot, pkey in enumerate(_pkeys(lab, target)) if pkey & FULL_MEMBER), 0)
    qos = lab.site.fabrics[rails(kind)[0].fabric].qos
    for name in nodes:
        with lab.edit(name) as state:
            ports = [state["ports"][nic.name] for nic in rails(kind)]
            environment = {"NCCL_IB_HCA": "=" + ",".join(port["device"] for port in ports)}
            environment |= {"SLURM_JOB_NUM_NODES": str(max(len(nodes), 2)), "NCCL_SOCKET_IFNAME": "mgmt"}
            environment |= {"NCCL_IB_TC": str(qos.dscp * 4 + 2)} if qos else {"NCCL_IB_PKEY": str(slot)}
            environment |= {"NCCL_DMABUF_ENABLE": "1"} if has_amd_gpus(kind) else {}
            starts = [state["pci"][port["pci"]]["numa_node"] * 32 + 4 * rank for rank, port in enumerate(ports)]
            state["job"] = {"id": JOB, "environment": environment | everywhere, "files": {}}
            state["job"] |= {"cpus": [f"{start}-{start + 3}" for start in starts], "memlock": "unlimited"}
            state["job"] |= {"shm_kib": 64 << 20, "nccl": "2.27.5", "verbs": True, "open_files": 131072}
    with lab.edit(target) as state:
        yield state


def _with(lab: Lab, target: str, **variables: str) -> None:
    with _job(lab, target) as state:
        state["job"]["environment"].update(variables)


@fault("fa-healthy-job", RAIL_NODE, **_ROCE)
def healthy_job(lab: Lab, target: str) -> None:
    """A job pins the right GID index, on a node with a container bridge and a firewall that lets its peers in."""
    with _job(lab, target, NCCL_IB_GID_INDEX="3", NCCL_IB_TIMEOUT="22") as state:
        state["interfaces"] = {"docker0": {"kind": "bridge", "address": "172.17.0.1/16"}}
        state["firewall"] = _firewall({"meta": {"key": "iifname"}}, "mgmt*")


@fault("ib-disable-left-set", RAIL_NODE, **_ANY)
def ib_disable_left_set(lab: Lab, target: str) -> None:
    """A job has NCCL_IB_DISABLE=1."""
    _with(lab, target, NCCL_IB_DISABLE="1")


@fault("hca-list-includes-non-rail", _WITH_OTHER_NICS, **_ANY)
def hca_list_includes_non_rail(lab: Lab, target: str) -> None:
    """A job's NCCL_IB_HCA is a prefix that also selects the storage NIC."""
    _with(lab, target, NCCL_IB_HCA="mlx5")


@fault("hca-order-differs-in-job", _WITH_OTHER_NICS, **_ANY)
def hca_order_differs_in_job(lab: Lab, target: str) -> None:
    """A job has one NCCL_IB_HCA for all its nodes, and one of them names its NICs in another order."""
    _with(lab, target)
    hca_order_differs.inject(lab, target)


@fault("gid-index-wrong", RAIL_NODE, **_ROCE)
def gid_index_wrong(lab: Lab, target: str) -> None:
    """A job pins GID index 0, which is link-local and RoCE v1."""
    _with(lab, target, NCCL_IB_GID_INDEX="0")


@fault("gid-index-differs", node_where(lambda kind: any(nic.subnet for nic in rails(kind))), **_ROCE)
def gid_index_differs(lab: Lab, target: str) -> None:
    """A job pins GID index 3, and on one node an extra address has moved the rail's to index 5."""
    with _job(lab, target, NCCL_IB_GID_INDEX="3") as state:
        port = state["ports"][next(iter(state["rules"]))]
        port["extra_addresses"] = ["203.0.113.9/24"]


@fault("job-dscp-as-traffic-class", RAIL_NODE, **_ROCE)
def dscp_as_traffic_class(lab: Lab, target: str) -> None:
    """A job gives NCCL_IB_TC the DSCP, where the traffic class belongs."""
    _with(lab, target, NCCL_IB_TC="26")


def _tenants(lab: Lab, kinds: Sequence[str]) -> list[str]:
    nodes = RAIL_NODE.choices(lab, kinds)
    return [node for node in nodes if not _pkeys(lab, node)[0] & FULL_MEMBER and _pkeys(lab, node)[1:]]


@fault("job-pkey-index-unset", Target("NODE", _tenants), levels=[LIGHT], kinds=["infiniband"])
def pkey_index_unset(lab: Lab, target: str) -> None:
    """A job uses P_Key index 0, and its tenant's key is in another slot."""
    with _job(lab, target) as state:
        del state["job"]["environment"]["NCCL_IB_PKEY"]


@fault("ib-timeout-too-short", RAIL_NODE, **_ANY)
def ib_timeout_too_short(lab: Lab, target: str) -> None:
    """A job has NCCL_IB_TIMEOUT=12."""
    _with(lab, target, NCCL_IB_TIMEOUT="12")


@fault("bootstrap-interface-wrong", RAIL_NODE, **_ANY)
def bootstrap_interface_wrong(lab: Lab, target: str) -> None:
    """A job has NCCL_SOCKET_IFNAME=^docker0, which lets the loopback interface in."""
    _with(lab, target, NCCL_SOCKET_IFNAME="^docker0")


def _firewall(field: State, accepted: object) -> list[State]:
    def rule(*statements: State) -> State:
        return {"rule": {"family": "inet", "table": "filter", "chain": "input", "expr": list(statements)}}

    known = {"op": "in", "left": {"ct": {"key": "state"}}, "right": ["established", "related"]}
    chain = {"family": "inet", "table": "filter", "name": "input", "type": "filter", "hook": "input", "prio": 0}
    return [
        {"table": {"family": "inet", "name": "filter"}},
        {"chain": {**chain, "policy": "accept"}},
        rule({"match": known}, {"accept": None}),
        rule({"match": {"op": "==", "left": field, "right": accepted}}, {"accept": None}),
        rule({"reject": {"type": "icmpx", "expr": "admin-prohibited"}}),
    ]


@fault("bootstrap-filtered", RAIL_NODE, **_ANY)
def bootstrap_filtered(lab: Lab, target: str) -> None:
    """A job's node has a firewall that lets in nothing but SSH."""
    with _job(lab, target) as state:
        state["firewall"] = _firewall({"payload": {"protocol": "tcp", "field": "dport"}}, 22)


@fault("verbs-missing-in-container", RAIL_NODE, **_ANY)
def verbs_missing_in_container(lab: Lab, target: str) -> None:
    """A job's image has no libibverbs."""
    with _job(lab, target) as state:
        state["job"]["verbs"] = False


@fault("job-memlock-low", RAIL_NODE, **_ANY)
def job_memlock_low(lab: Lab, target: str) -> None:
    """A job has inherited a limit of 8 MiB of locked memory from where it was submitted."""
    with _job(lab, target) as state:
        state["job"]["memlock"] = 8 << 20


@fault("shm-too-small", RAIL_NODE, **_ANY)
def shm_too_small(lab: Lab, target: str) -> None:
    """A job's container has the default /dev/shm of 64 MB."""
    with _job(lab, target) as state:
        state["job"]["shm_kib"] = 65536


@fault("nccl-version-mixed", RAIL_NODE, **_ANY)
def nccl_version_mixed(lab: Lab, target: str) -> None:
    """One of a job's nodes runs an older image."""
    with _job(lab, target) as state:
        state["job"]["nccl"] = "2.18.3"


@fault("cpu-binding-wrong", RAIL_NODE, **_ANY)
def cpu_binding_wrong(lab: Lab, target: str) -> None:
    """A job's launcher has bound all ranks to the first NUMA node."""
    with _job(lab, target) as state:
        state["job"]["cpus"] = ["0-3" for _ in state["job"]["cpus"]]


@fault("topology-file-wrong", RAIL_NODE, **_ANY)
def topology_file_wrong(lab: Lab, target: str) -> None:
    """A job's topology file gives a bridge the link that a virtual machine shows."""
    with _job(lab, target) as state:
        state["job"]["environment"]["NCCL_TOPO_FILE"] = "/opt/topo.xml"
        state["job"]["files"]["/opt/topo.xml"] = _TOPOLOGY


@fault("pkey-wrong-index", Target("NODE", _tenants), levels=[LIGHT], kinds=["infiniband"])
def pkey_wrong_index(lab: Lab, target: str) -> None:
    """A tenant's job has NCCL_IB_PKEY=0, the slot of the default partition, whose limited members cannot talk."""
    _with(lab, target, NCCL_IB_PKEY="0")


@fault("job-gpudirect-off", GPU_NODE, **_ANY)
def gpudirect_off(lab: Lab, target: str) -> None:
    """A job has NCCL_NET_GDR_LEVEL=LOC."""
    _with(lab, target, NCCL_NET_GDR_LEVEL="LOC")


@fault("job-old-nccl", node_where(lambda kind: kind.gpudirect == "peermem" and not has_amd_gpus(kind)), **_ANY)
def old_nccl(lab: Lab, target: str) -> None:
    """A job has NCCL 2.21, which looks for nvidia_peermem where this kernel does not show it."""
    with _job(lab, target):
        pass
    for name in (name for name in lab.site.nodes if "job" in lab.state(name)):
        with lab.edit(name) as state:
            state["job"]["nccl"] = "2.21.5"
            state["gpu_driver"]["registered"] = name != target


@fault("job-stale-tuning", RAIL_NODE, **_ANY)
def stale_tuning(lab: Lab, target: str) -> None:
    """A job's image has an /etc/nccl.conf that turns peer-to-peer off."""
    with _job(lab, target) as state:
        state["job"]["files"]["/etc/nccl.conf"] = "NCCL_P2P_DISABLE=1"


@fault("job-settings-differ", RAIL_NODE, **_ANY)
def settings_differ(lab: Lab, target: str) -> None:
    """One of a job's nodes has another NCCL_BUFFSIZE than the rest."""
    _with(lab, target, NCCL_BUFFSIZE="8388608")


@fault("job-ucx-in-lossy-class", RAIL_NODE, **_ROCE)
def ucx_in_lossy_class(lab: Lab, target: str) -> None:
    """A job marks NCCL's traffic, and has UCX_IB_TRAFFIC_CLASS=0 for that of MPI."""
    _with(lab, target, UCX_IB_TRAFFIC_CLASS="0")


@fault("job-few-open-files", RAIL_NODE, **_ANY)
def few_open_files(lab: Lab, target: str) -> None:
    """A job's container may open 1,024 files."""
    with _job(lab, target) as state:
        state["job"]["open_files"] = 1024


@fault("provider-missing-in-container", RAIL_NODE, **_ANY)
def provider_missing_in_container(lab: Lab, target: str) -> None:
    """A job's image has libibverbs, and no provider for the node's NICs."""
    with _job(lab, target) as state:
        state["job"]["files"]["/etc/libibverbs.d/rxe.driver"] = "driver rxe"


@fault("rccl-without-dmabuf", node_where(lambda kind: has_amd_gpus(kind) and kind.gpudirect == "dmabuf"), **_ANY)
def rccl_without_dmabuf(lab: Lab, target: str) -> None:
    """A job does not tell RCCL to use DMA-BUF, on a host that has no peer memory module."""
    with _job(lab, target) as state:
        del state["job"]["environment"]["NCCL_DMABUF_ENABLE"]


def _row(name: str, check: str | None, status: Status = Status.FAIL, fault: str | None = None) -> Row:
    return Row(name, check, status=status, fault=fault, job=True, site=MIXED)


ROWS = (
    _row("fa-healthy-job", None),
    Row("pkey-wrong-index", "job.partition", job=True),
    _row("ib-disable-left-set", "job.transport"),
    _row("hca-list-includes-non-rail", "job.devices"),
    _row("hca-order-differs", "job.devices", fault="hca-order-differs-in-job"),
    _row("gid-index-wrong", "job.gid-index"),
    _row("gid-index-differs", "job.gid-index"),
    _row("traffic-in-lossy-class", "job.traffic-class", fault="job-dscp-as-traffic-class"),
    Row("pkey-wrong-index", "job.partition", status=Status.WARN, fault="job-pkey-index-unset", job=True),
    _row("ib-timeout-too-short", "job.timeout", Status.WARN),
    _row("bootstrap-interface-wrong", "job.bootstrap"),
    _row("bootstrap-filtered", "job.firewall"),
    _row("verbs-missing-in-container", "job.verbs"),
    _row("memlock-low", "job.memlock", fault="job-memlock-low"),
    _row("shm-too-small", "job.shm"),
    _row("nccl-version-mixed", "job.nccl-version"),
    _row("cpu-binding-wrong", "job.cpu-binding", Status.WARN),
    _row("topology-file-wrong", "job.topology-file"),
    _row("job-gpudirect-off", "job.gpudirect", Status.WARN),
    _row("job-old-nccl", "job.gpudirect", Status.WARN),
    _row("job-stale-tuning", "job.tuning", Status.WARN),
    _row("job-settings-differ", "job.alike", Status.WARN),
    _row("job-ucx-in-lossy-class", "job.other-libraries", Status.WARN),
    Row("rccl-without-dmabuf", "job.gpudirect", status=Status.WARN, job=True, site="vendors"),
    _row("job-few-open-files", "job.open-files", Status.WARN),
    _row("provider-missing-in-container", "job.verbs"),
)
