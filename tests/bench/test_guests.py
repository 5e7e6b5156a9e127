"""Real RDMA traffic between three QEMU guests: the kernel's Soft-RoCE, perftest and Open MPI."""

import json
import os
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.cli import fabricops
from tests.support.lab import faulted, running_lab, wait_for
from tests.support.traffic import alarms, interruptible, only_alarm

pytestmark = [pytest.mark.slow, pytest.mark.lab, pytest.mark.timeout(1800)]
NICS = ["node1:rail0", "node2:rail0", "node3:rail0"]
NO_LATENCY = "checks: {traffic.latency: {enabled: false}}"
# Two ranks keep sending to the third, so that each has a message under way whenever its link is cut.
MPI_JOB = """
import ctypes, pathlib, time
mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
world, byte = (ctypes.byref(ctypes.c_char.in_dll(mpi, name)) for name in ("ompi_mpi_comm_world", "ompi_mpi_byte"))
rank, data, arrived = ctypes.c_int(), ctypes.create_string_buffer(64), ctypes.c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(world, ctypes.byref(rank))
for step in range(10000):
    if rank.value == 1:
        for sender in (0, 2):
            mpi.MPI_Recv(data, 64, byte, sender, 0, world, None)
        if step == 10:
            pathlib.Path("/tmp/job-runs").touch()
    else:
        mpi.MPI_Send(data, 64, byte, 1, 0, world)
        for _ in range(20):
            mpi.MPI_Iprobe(1, 0, world, ctypes.byref(arrived), None)
            time.sleep(0.01)
"""


@pytest.fixture(scope="module")
def lab():
    with running_lab("soft-roce", "rdma") as lab:
        yield lab


def run(lab, *arguments):
    return fabricops(*arguments, "--site", lab.folder, "--format", "json", "--all", "--timeout", 150, timeout=1200)


@contextmanager
def more_intent(lab, text):
    path = lab.folder / "intent" / "test.yml"
    path.write_text(f"version: 1\n{text}\n")
    try:
        yield
    finally:
        path.unlink()


def passes(result, check):
    return [subject for name, subject in result.findings("pass") if name == check]


def test_the_host_checks_and_real_traffic_pass(lab):
    result = run(lab, "preflight", "--traffic")
    assert (result.status, alarms(result), result.json["fit"]) == (0, [], "node[1-3]")
    for check in ("nic.present", "link.state", "traffic.bandwidth", "traffic.latency", "traffic.mtu"):
        assert passes(result, check) == NICS, check


@pytest.mark.parametrize(
    ("fault", "nic", "check", "words"),
    [
        ("nic-throttled", "node2:rail0", "traffic.bandwidth", "Mb/s"),
        ("nic-mtu-small", "node3:rail0", "traffic.mtu", "1024"),
        ("path-drops-large-frames", "node1:rail0", "traffic.frame-size", "only an MTU of 1024 passes"),
    ],
)
def test_the_faulty_guest_is_the_only_one_blamed(lab, fault, nic, check, words):
    with faulted(lab, fault, nic), more_intent(lab, NO_LATENCY):
        result = run(lab, "bench", "pairs")
    finding = only_alarm(result)
    assert (result.status, finding["check"], finding["subject"]) == (1, check, nic)
    assert words in finding["observed"]


def test_an_all_reduce_goes_over_rdma_and_a_silent_fallback_to_tcp_is_named(lab):
    result = run(lab, "bench", "collective", "--size", "64K")
    assert (result.status, result.findings("pass")) == (
        0,
        [("traffic.collective", "compute"), ("traffic.transport", "compute")],
    )
    with faulted(lab, "mpi-over-tcp"):
        result = run(lab, "bench", "collective", "--size", "64K")
    finding = only_alarm(result)
    assert (finding["check"], finding["affects"], finding["observed"][:3]) == ("traffic.transport", "node[1-3]", "TCP")
    assert passes(result, "traffic.collective") == ["compute"]


def test_loss_under_incast_shows_in_the_real_counters(lab):
    lossless = "fabrics: {compute: {qos: {mode: pfc-only, dscp: 26, priority: 3, managed: false}}}"
    with more_intent(lab, f"{lossless}\nchecks: {{traffic.congestion: {{seconds: 4}}}}"):
        assert passes(run(lab, "bench", "incast"), "traffic.lossless") == ["compute"]
        with faulted(lab, "path-loses-packets", "node1:rail0"):
            result = run(lab, "bench", "incast")
    assert "traffic.lossless" in dict(result.findings("fail"))
    assert result.json["counters"]["node1:rail0"]["out_of_seq_request"] > 0


def test_the_log_of_a_job_whose_link_is_cut_leads_to_that_nic(lab, tmp_path):
    assert fabricops("collect", "--site", lab.folder, "-o", tmp_path / "before.json", "--timeout", 300).status == 0
    # Soft-RoCE takes UCX's usual 7 retries for "for ever". The sleep lets both senders report before mpirun ends them.
    mpirun = ["timeout", "900", "mpirun", "--allow-run-as-root", "--tag-output", "-H", "node1,node2,node3"]
    rank = f"python3 -c {shlex.quote(MPI_JOB)}; sleep 10; exit 1"
    with ThreadPoolExecutor() as pool:
        job = pool.submit(lab.run, "node1", [*mpirun, "-x", "UCX_RC_RETRY_COUNT=3", "sh", "-c", rank], 1000)
        lab.must("node2", "until rm /tmp/job-runs; do sleep 1; done 2>/dev/null", 800)
        with lab.edit_document("port-faults") as faults:
            faults["node2:rail0 down"] = True
        try:
            lab.sync()
            (tmp_path / "job.log").write_text(job.result().stderr)
        finally:
            with lab.edit_document("port-faults") as faults:
                del faults["node2:rail0 down"]
            lab.sync()
    arguments = ("--site", lab.folder, "--snapshot", tmp_path / "before.json", "--format", "json")
    result = fabricops("diagnose", tmp_path / "job.log", *arguments)
    found = [result.json["summary"][key] for key in ("kind", "suspects", "hosts", "devices")]
    assert (result.status, found) == (1, ["path", ["node2:rail0"], ["node2"], ["rxe0"]]), job.result().stderr


def test_a_guest_in_use_is_left_alone_and_ctrl_c_leaves_nothing(lab):
    def users(host):
        return [line for line in lab.must(host, "rdma resource show qp").splitlines() if " pid " in line]

    argv = [sys.executable, "-m", "fabricops", "bench", "pairs", "--site", lab.folder, "--timeout", "150"]
    with interruptible([*argv, "--duration", "1h", "--nodes", "node[1-2]"]) as soak:
        try:
            wait_for("the load to start", lambda: users("node1"), 300)
            again = [*argv, "--nodes", "node1", "--format", "json"]
            for _ in range(10):  # between two of the first run's rounds, the node is idle
                second = subprocess.run(again, capture_output=True, text=True)
                if json.loads(second.stdout)["findings"]:
                    break
        finally:
            os.killpg(soak.pid, signal.SIGINT)
    [finding] = json.loads(second.stdout)["findings"]
    assert (second.returncode, finding["check"], "ib_write_bw" in finding["evidence"]) == (3, "traffic.idle", True)
    for host in ("node1", "node2"):
        assert not {"ib_write_bw", "timeout", "python3"} & set(lab.must(host, "ps -e -o comm=").split())
