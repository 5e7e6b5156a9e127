"""A job's settings are read as NCCL reads them, from real processes, and nothing else of theirs is kept."""

import json
import os
import subprocess
import sys

import pytest

from fabricops.jobs import reads as read
from fabricops.jobs.nccl import integer, selects
from fabricops.lab import injection
from fabricops.lab.drills.blame import JOB
from fabricops.probe.recorder import Recorder
from tests.support.cli import fabricops
from tests.support.hosts import having, read_lab_host, verdicts, with_entry

RANK = """
import mmap, os, resource, sys
resource.setrlimit(resource.RLIMIT_MEMLOCK, (32768, 32768))
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
with open(sys.argv[1], "rb") as library:
    mapped = mmap.mmap(library.fileno(), 0, prot=mmap.PROT_READ)
print(flush=True)
sys.stdin.read()
"""


def test_a_real_process_is_read_without_its_secrets(tmp_path):
    job = str(10**9 + os.getpid())
    (tmp_path / "libnccl.so.2").write_bytes(b"\x7fELF\0NCCL version 2.21.5+cuda12.4\0")
    (tmp_path / "other.so").write_bytes(b"\x7fELF")
    (tmp_path / ".nccl.conf").write_text("# tuned\nNCCL_IB_TC=106\nNCCL_IB_TIMEOUT=9\nTOKEN=hunter2\n")
    (tmp_path / "topo.xml").write_text('<!-- <pci busid="x"/> --><pci busid="0001:00:00.0" link_width="16"/>')
    own = {"SLURM_JOB_ID": job, "HOME": str(tmp_path), "HF_TOKEN": "hunter2", "NCCL_IB_TIMEOUT": "22"}
    own["NCCL_TOPO_FILE"] = "topo.xml"
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", RANK, tmp_path / library],
            env=env,
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for library, env in (("libnccl.so.2", own), ("other.so", own), ("libnccl.so.2", {"SLURM_JOB_ID": f"{job}0"}))
    ]
    try:
        for process in processes:
            process.stdout.readline()
        [rank] = read._ranks(Recorder("here", 60), job)
    finally:
        for process in processes:
            process.communicate(timeout=60)
    assert rank["pids"] == [str(processes[0].pid)]
    assert rank["settings"] == {"NCCL_IB_TC": "106", "NCCL_IB_TIMEOUT": "22", "NCCL_TOPO_FILE": "topo.xml"}
    assert (rank["nccl"], rank["memlock"].split(), rank["own_network"]) == (
        "2.21.5",
        ["32768", "32768", "bytes"],
        False,
    )
    assert (rank["cpus"], rank["topology"]) == (str(min(os.sched_getaffinity(0))), [["0001:00:00.0", "", "", "16"]])
    assert "hunter2" not in json.dumps(rank)


@pytest.mark.parametrize(
    ("selection", "chosen"),
    [
        ("", "mlx5_1:1 mlx5_1:2 mlx5_10:1 mlx5_2:1"),
        ("mlx5_1", "mlx5_1:1 mlx5_1:2 mlx5_10:1"),
        ("=mlx5_1", "mlx5_1:1 mlx5_1:2"),
        ("=mlx5_1:2,,mlx5_2:1:0:3", "mlx5_1:2 mlx5_2:1"),
        ("^mlx5_1", "mlx5_2:1"),
        ("^=mlx5_1", "mlx5_10:1 mlx5_2:1"),
        ("=^mlx5_1", ""),
        ("mlx5_2, mlx5_1", "mlx5_2:1"),
    ],
)
def test_lists_of_devices(selection, chosen):
    ports = (("mlx5_1", 1), ("mlx5_1", 2), ("mlx5_10", 1), ("mlx5_2", 1))
    assert " ".join(f"{name}:{port}" for name, port in ports if selects(selection, name, port)) == chosen


@pytest.mark.parametrize(
    ("text", "value"), [("106", 106), ("0x6a", 106), ("010", 8), ("-1", -1), ("3 ", 3), ("true", 0)]
)
def test_numbers(text, value):
    assert integer({"N": text}, "N") == value


@pytest.fixture(scope="module")
def job(mixed_lab):
    """Judges the healthy job, with other settings or surroundings on roce2."""
    injection.inject(mixed_lab, "fa-healthy-job")
    records = {host: read_lab_host(mixed_lab, host, purpose="preflight", job=JOB) for host in ("roce1", "roce2")}
    injection.heal(mixed_lab)

    def judged(settings, pods=(), hosts=("roce1", "roce2"), **seen):
        key = read.RANKS.format(JOB)
        ranks = [
            {**rank, **seen, "settings": {k: v for k, v in {**rank["settings"], **settings}.items() if v is not None}}
            for rank in records["roce2"]["notes"][key]["value"]
        ]
        changed = {**records, "roce2": with_entry(records["roce2"], "notes", key, {"value": ranks})}
        chosen = {host: changed[host] for host in hosts}
        findings = verdicts(mixed_lab.site, chosen, purpose="preflight", job=JOB, pods=pods)
        return {f"{each.status} {each.check}" for each in findings if each.status not in ("pass", "skipped")}

    return judged


@pytest.mark.parametrize(
    ("settings", "seen", "raised"),
    [
        ({}, {}, None),
        ({"NCCL_NET": "Socket", "NCCL_IB_TC": "0"}, {}, "fail job.transport"),
        ({"NCCL_IB_DISABLE": "0"}, {}, None),
        ({"NCCL_IB_DISABLE": "1", "NCCL_SOCKET_IFNAME": "lo", "SLURM_JOB_NUM_NODES": "1"}, {}, None),
        ({"NCCL_IB_TC": "104"}, {}, None),
        ({"NCCL_IB_TC": None}, {}, "warn job.traffic-class"),
        ({"NCCL_IB_HCA": None}, {}, None),
        ({"NCCL_IB_HCA": "mlx5_0"}, {}, "warn job.devices"),
        ({"NCCL_IB_HCA": "mlx4"}, {}, "fail job.devices"),
        ({"NCCL_IB_GID_INDEX": "-1"}, {}, None),
        ({"NCCL_IB_GID_INDEX": "2"}, {}, "fail job.gid-index"),
        ({"NCCL_IB_GID_INDEX": "77"}, {}, "fail job.gid-index"),
        ({"NCCL_IB_GID_INDEX": "7", "NCCL_SOCKET_IFNAME": "eth0"}, {"own_network": True}, None),
        ({"NCCL_IB_GID_INDEX": None, "NCCL_IB_ROCE_VERSION_NUM": "1"}, {}, "fail job.gid-index"),
        ({"NCCL_IB_TIMEOUT": "0"}, {}, None),
        ({"NCCL_IB_RETRY_CNT": "0"}, {}, "warn job.timeout"),
        ({"NCCL_SOCKET_IFNAME": None}, {}, None),
        ({"NCCL_SOCKET_IFNAME": "^lo,docker"}, {}, None),
        ({"NCCL_SOCKET_IFNAME": "docker"}, {}, "fail job.bootstrap"),
        ({"NCCL_SOCKET_IFNAME": "=mgmt"}, {}, "fail job.bootstrap"),
        ({"NCCL_TOPO_FILE": "/gone.xml"}, {"topology": None}, "fail job.topology-file"),
        (
            {"NCCL_TOPO_FILE": "/other.xml"},
            {"topology": [["0101:00:00.0", "0x020700", "", ""]]},
            "warn job.topology-file",
        ),
        ({}, {"memlock": "65536 65536 bytes", "capabilities": "0000000000004000"}, None),
        ({}, {"memlock": ""}, "unknown job.memlock"),
        ({}, {"cpus": "5"}, "warn job.cpu-binding"),
        ({}, {"cpus": "0-"}, "unknown job.cpu-binding"),
        ({}, {"verbs_devices": []}, "fail job.verbs"),
        ({}, {"shm": {"size": 1 << 36, "free": 1 << 20}}, "warn job.shm"),
        ({}, {"nccl": None}, None),
    ],
)
def test_verdicts_on_a_job(job, settings, seen, raised):
    assert job(settings, **seen) == ({raised} if raised else set())


def test_a_pod_may_name_virtual_functions_and_needs_no_network_on_one_node(job):
    on_functions, by_socket = {"NCCL_IB_HCA": "=mlx5_20"}, {"NCCL_NET": "Socket"}
    assert job(on_functions, pods=("id",)) == {"fail job.devices"}
    assert job(on_functions, pods=("id",), own_network=True) == set()
    assert job(by_socket, pods=("id",), own_network=True) == {"fail job.transport"}
    assert job(by_socket, pods=("id",), hosts=["roce2"]) == set()


def test_a_job_that_has_not_started_its_ranks_fails_nothing(mixed_lab):
    records = {"ib1": read_lab_host(mixed_lab, "ib1", purpose="preflight", job="7")}
    findings = verdicts(mixed_lab.site, records, purpose="preflight", job="7")
    assert [(each.check, each.status) for each in findings if each.check.startswith("job.")] == [
        ("job.ranks", "skipped")
    ]


def test_the_functions_that_manage_an_nvswitch_are_never_read(mixed_lab):
    injection.inject(mixed_lab, "fa-nvswitch-functions", "ib2:rail0")
    record = read_lab_host(mixed_lab, "ib2", purpose="preflight", job=JOB)
    injection.heal(mixed_lab)
    assert len(record["notes"][read.ACTIVE_PORTS]["value"]) == 3
    assert not [
        key for part in ("files", "commands") for key in record[part] if "mlx5_2" + "0" in key or ":05:00" in key
    ]


def test_without_a_job_the_defaults_of_a_node_only_warn(mixed_lab):
    mixed_lab.write_file("ib1", "/etc/nccl.conf", "NCCL_IB_HCA=mlx5\r\nNCCL_SOCKET_IFNAME=^docker0\n#NCCL_NET=Socket\n")
    records = {"ib1": read_lab_host(mixed_lab, "ib1", purpose="preflight")}
    result = fabricops("preflight", "--site", mixed_lab.folder, "--nodes", "ib1", "--format", "json")
    mixed_lab.write_file("ib1", "/etc/nccl.conf", None)
    expected = [("job.bootstrap", "ib1"), ("job.devices", "ib1")]
    assert having(verdicts(mixed_lab.site, records, purpose="preflight"), "warn", "fail", "unknown") == expected
    assert (result.status, result.findings(), result.json["fit"]) == (0, expected, "ib1")
