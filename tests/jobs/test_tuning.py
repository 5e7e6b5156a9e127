"""What slows a job without failing it: its libraries' settings, its limits and what its container shows it."""

import json

import pytest

from fabricops.engine.scope import select
from fabricops.jobs import reads as read
from fabricops.jobs.settings import intended_settings, job_settings
from fabricops.model.facts import Facts
from fabricops.model.snapshot import Snapshot
from tests.support.hosts import with_entry
from tests.support.servers import NODE, Server, raised

CHECKS = "job.gpudirect job.tuning job.alike job.bond job.other-libraries job.open-files job.verbs job.nccl-version"
RANKS = read.RANKS.format("7")
ROCE = {"compute": {"kind": "roce", "rate_gbps": 200, "qos": {"mode": "lossless", "dscp": 26, "priority": 3}}}
BONDED = {f"p{n}": {"pci": f"0000:18:00.{n}", "fabric": "compute"} for n in range(2)}
TYPES = {
    "dmabuf": {"gpus": 2, "gpudirect": "dmabuf", "fabrics": ROCE},
    "peermem": {"gpus": 2, "gpudirect": "peermem", "ibgda": True, "driver": {"stack": "inbox", "open_files": 65536}},
    "gb300": {"gpus": 2, "gpudirect": "dmabuf", "lab_model": "gb300"},
    "amd": {"gpus": 2, "gpudirect": "dmabuf", "gpu_vendor": "amd", "fabrics": ROCE},
    "bond": {"nics": BONDED, "bonds": {"bond0": {"members": list(BONDED)}}, "fabrics": ROCE},
}


def running(host, **more):
    job = {"id": "7", "environment": {}, "files": {}, "cpus": ["0-3", "32-35"], "memlock": "unlimited"}
    job |= {"shm_kib": 1 << 26, "nccl": "2.27.5", "verbs": True, "open_files": 131072}
    return host.read(job | more, purpose="preflight")


def judged(host, record):
    return host.judged(CHECKS, record, purpose="preflight", job="7")


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    built = {name: Server(tmp_path_factory.mktemp(name), **kind) for name, kind in TYPES.items()}
    built["peermem"].state["gpu_driver"]["registered"] = False
    return {name: (host, running(host)) for name, host in built.items()}


def with_ranks(record, settings, seen=None, first=0):
    ranks = record["notes"][RANKS]["value"]
    changed = [{**rank, "settings": settings, **(seen or {})} for rank in ranks[first:]]
    return with_entry(record, "notes", RANKS, {"value": ranks[:first] + changed})


@pytest.mark.parametrize(
    ("kind", "settings", "seen", "verdict"),
    [
        ("dmabuf", "", {}, None),
        ("dmabuf", "NCCL_NET_GDR_LEVEL=LOC", {}, "warn job.gpudirect"),
        ("dmabuf", "NCCL_NET_GDR_LEVEL=0", {}, "warn job.gpudirect"),
        ("dmabuf", "NCCL_NET_GDR_LEVEL=PHB", {}, None),
        ("dmabuf", "NCCL_DMABUF_ENABLE=0", {}, "warn job.gpudirect"),
        ("dmabuf", "", {"nccl": "2.12.12"}, "warn job.gpudirect"),
        ("dmabuf", "", {"nccl": "2.21.5"}, None),
        ("peermem", "NCCL_DMABUF_ENABLE=0", {}, None),
        ("peermem", "", {"nccl": "2.21.5"}, "warn job.gpudirect"),
        ("peermem", "", {"nccl": "2.23.4"}, None),
        ("gb300", "", {}, None),
        ("gb300", "NCCL_IB_DATA_DIRECT=0", {}, "warn job.gpudirect"),
        ("gb300", "", {"nccl": "2.26.2"}, "warn job.gpudirect"),
        ("amd", "", {}, "warn job.gpudirect"),
        ("amd", "NCCL_DMABUF_ENABLE=1", {}, None),
        ("bond", "", {}, "warn job.bond"),
        ("bond", "NCCL_IB_QPS_PER_CONNECTION=1", {}, "warn job.bond"),
        ("bond", "NCCL_IB_QPS_PER_CONNECTION=4", {}, None),
        ("dmabuf", "NCCL_PROTO=LL", {}, "warn job.tuning"),
        ("dmabuf", "NCCL_PROTO=^simple", {}, "warn job.tuning"),
        ("dmabuf", "NCCL_PROTO=^LL128 NCCL_ALGO=allreduce:tree NCCL_MAX_NCHANNELS=16 NCCL_P2P_DISABLE=0", {}, None),
        ("dmabuf", "NCCL_ALGO=Tree", {}, "warn job.tuning"),
        ("dmabuf", "NCCL_MAX_NCHANNELS=2", {}, "warn job.tuning"),
        ("dmabuf", "NCCL_BUFFSIZE=65536", {}, "warn job.tuning"),
        ("dmabuf", "NCCL_P2P_LEVEL=LOC", {}, "warn job.tuning"),
        ("dmabuf", "CUDA_LAUNCH_BLOCKING=1", {}, "warn job.tuning"),
        ("dmabuf", "UCX_IB_TRAFFIC_CLASS=104 NVSHMEM_IB_TRAFFIC_CLASS=106 UCX_NET_DEVICES=eth0,mlx5_1:1", {}, None),
        ("dmabuf", "UCX_IB_TRAFFIC_CLASS=26", {}, "warn job.other-libraries"),
        ("peermem", "NVSHMEM_IB_ENABLE_IBGDA=0", {}, "warn job.other-libraries"),
        ("dmabuf", "", {"open_files": "1024 524288 files"}, None),
        ("dmabuf", "", {"open_files": "1024 1024 files"}, "warn job.open-files"),
        ("peermem", "", {"open_files": "8192 8192 files"}, "fail job.open-files"),
        ("dmabuf", "", {"open_files": ""}, "unknown job.open-files"),
        ("dmabuf", "", {"providers": ["mlx5", "rxe"]}, None),
        ("dmabuf", "", {"providers": ["rxe"]}, "fail job.verbs"),
        ("dmabuf", "", {"verbs_devices": ["uverbs0"]}, "warn job.verbs"),
        ("dmabuf", "", {"verbs_devices": ["uverbs9"]}, "fail job.verbs"),
        ("dmabuf", "", {"verbs_devices": ["uverbs9"], "own_network": True}, None),
    ],
)
def test_verdicts(hosts, kind, settings, seen, verdict):
    host, record = hosts[kind]
    given = dict(pair.split("=") for pair in settings.split())
    assert set(given) <= set(read.VARIABLES)
    assert raised(judged(host, with_ranks(record, given, seen))) == ([verdict] if verdict else [])


def test_the_rank_that_differs_is_named(hosts):
    host, record = hosts["dmabuf"]
    findings = judged(host, with_ranks(record, {"NCCL_PROTO": "Simple"}, first=1))
    assert [(each.check, each.evidence) for each in findings if each.status == "warn"] == [
        ("job.alike", "in rank 1, process 5002")
    ]


def test_builds_of_rccl_are_told_apart(hosts):
    host, record = hosts["amd"]
    record = with_ranks(record, {"NCCL_DMABUF_ENABLE": "1"})
    mixed = with_ranks(record, {"NCCL_DMABUF_ENABLE": "1"}, {"rccl": "1.0.60300"}, first=1)
    assert raised(judged(host, mixed)) == ["fail job.nccl-version"]


def test_a_bond_with_one_active_member_needs_one_queue_pair(hosts):
    host, record = hosts["bond"]
    path = "/sys/class/net/bond0/bonding/mode"
    assert raised(judged(host, with_entry(record, "files", path, "active-backup 1"))) == []
    assert raised(judged(host, with_entry(record, "files", path, {"error": "I/O error"}))) == ["unknown job.bond"]


def test_an_images_stale_file_is_read_and_no_secret_beside_it(tmp_path):
    host = Server(tmp_path, **TYPES["dmabuf"])
    files = {"/etc/nccl.conf": "NCCL_NET_GDR_LEVEL=LOC\nNCCL_PROTO=LL\nNCCL_MAX_NCHANNELS=2\nNCCL_LICENCE=hunter2"}
    files["/etc/libibverbs.d/mlx5.driver"] = "driver mlx5"
    record = running(host, files=files, environment={"NCCL_PLUGIN_TOKEN": "hunter2", "RANK": "hunter2"})
    assert "hunter2" not in json.dumps(record)
    assert [(each.check, each.observed) for each in judged(host, record) if each.status == "warn"] == [
        ("job.gpudirect", "NCCL_NET_GDR_LEVEL=LOC"),
        ("job.tuning", "NCCL_PROTO=LL, NCCL_MAX_NCHANNELS=2"),
    ]


@pytest.mark.parametrize("kind", ["bond", "amd"])
def test_a_snapshot_that_kept_fewer_variables_is_skipped_and_one_cut_short_is_unknown(hosts, kind):
    host, record = hosts[kind]
    old = {**record, "notes": {key: note for key, note in record["notes"].items() if key != read.VERBS_NODES}}
    assert raised(judged(host, old)) == []
    unknown = raised(judged(host, {**old, "cut_short": " within 1 s"}))
    assert {f"unknown job.{name}" for name in ("tuning", "alike", "gpudirect", "other-libraries")} <= set(unknown)


@pytest.mark.parametrize(
    ("kind", "implied"),
    [
        ("bond", {"NCCL_IB_QPS_PER_CONNECTION": "2"}),
        ("amd", {"NCCL_DMABUF_ENABLE": "1", "HSA_NO_SCRATCH_RECLAIM": "1"}),
        ("peermem", {"NVSHMEM_IB_ENABLE_IBGDA": "1"}),
    ],
)
def test_the_settings_that_are_written_are_those_that_pass(hosts, kind, implied):
    host, record = hosts[kind]
    scope = select(host.site, "preflight", local=True, nodes=[NODE])
    assert implied.items() <= intended_settings(host.site, scope, host.site.nodes[NODE]).items()
    written = job_settings(Facts(host.site, scope, Snapshot(0, {NODE: record})), NODE)
    assert raised(judged(host, with_ranks(record, written))) == []


def test_the_planes_of_a_port_are_no_devices_of_nccls(hosts):
    host, record = hosts["gb300"]
    assert (host.machine.root / "sys/class/infiniband/smi0/ports/4").exists()
    assert record["notes"][read.ACTIVE_PORTS]["value"] == [["mlx5_0", 1], ["mlx5_1", 1]]
