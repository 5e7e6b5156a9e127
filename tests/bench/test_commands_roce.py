"""The commands on a RoCE site of folders, through the real agents, with stand-ins for perftest and nccl-tests."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fabricops.lab import injection
from fabricops.lab.processes import identity
from tests.support.cli import fabricops
from tests.support.lab import faulted, running_lab, wait_for
from tests.support.schemas import conforms
from tests.support.sites import write_tree
from tests.support.traffic import StandIns, alarms, interruptible, only_alarm

pytestmark = pytest.mark.slow

SITE = """version: 1
node_types:
  gpu:
    gpus: 2
    nics:
      rail0: {device: mlx5_0, fabric: compute, rail: 0, subnet: "198.18.0.0/24"}
nodes: {"gpu[1-4]": {type: gpu}}
fabrics:
  compute:
    kind: roce
    rate_gbps: 400
    mtu: 9000
    qos: {mode: lossless, dscp: 26, priority: 3, ecn: {min_bytes: 153600, max_bytes: 1536000}}
checks: {traffic.scaling: {min_percent: 80}, traffic.congestion: {seconds: 1}}
"""
NODES = ("gpu1", "gpu2", "gpu3", "gpu4")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_lab(write_tree(tmp_path_factory.mktemp("site"), {"intent/site.yml": SITE})) as lab:
        yield StandIns(lab, 390)


def test_a_sound_fabric_takes_one_round_with_the_jobs_gid_class_and_processors(site):
    cpu = max(os.sched_getaffinity(0))
    site.lab.write_file("gpu2", "/sys/class/infiniband/mlx5_0/device/local_cpulist", f"{cpu}\n")
    result = site.bench("pairs")
    assert (result.status, alarms(result)) == (0, [])
    saved = conforms(json.loads(Path(conforms(result.json, "report")["saved"]).read_text()), "bench-results")
    assert [(flow["round"], flow["gbps"]) for flow in saved["flows"]] == [(1, 390)] * 4
    assert [(row["name"], row["median"]) for row in result.json["results"]] == [("bandwidth", 390), ("latency", 1.6)]
    # Slots 0 and 1 are link-local, and slot 2 is the address under RoCE v1.
    assert {(call["options"]["x"], call["options"]["tclass"]) for call in site.calls} == {("3", "106")}
    assert {tuple(call["cpus"]) for call in site.calls if call["host"] == "gpu2"} == {(cpu,)}


@pytest.mark.parametrize(
    ("fabric", "check", "subject", "words"),
    [
        ({"gbps": {"gpu3:mlx5_0": 200}}, "traffic.bandwidth", "gpu3:rail0", "200 Gb/s"),
        ({"usual_gbps": 200}, "traffic.line-rate", "compute", "50% of 400 Gb/s"),
        ({"mtu": {"gpu2:mlx5_0": 1024}, "gbps": {"gpu2:mlx5_0": 300}}, "traffic.mtu", "gpu2:rail0", "1024"),
        ({"largest_mtu": {"gpu4:mlx5_0": 1024}}, "traffic.frame-size", "gpu4:rail0", "MTU of 1024 passes"),
        ({"largest_mtu": {f"{n}:mlx5_0": 1024 for n in NODES}}, "traffic.frame-size", "compute", "MTU of 1024"),
        ({"largest_mtu": {"gpu4:mlx5_0": 0}}, "traffic.bandwidth", "gpu4:rail0", "0 Gb/s"),
        ({"us": {"gpu1:mlx5_0": 9}}, "traffic.latency", "gpu1:rail0", "9 us"),
    ],
)
def test_one_fault_is_one_failure(site, fabric, check, subject, words):
    result = site.bench("pairs", **fabric)
    finding = only_alarm(result)
    assert (result.status, finding["check"], finding["subject"]) == (1, check, subject)
    assert words in finding["observed"]


def test_the_evidence_has_the_flow_whose_figure_is_observed(site):
    """Of flows that are equally slow, that is the first."""
    assert "200 Gb/s in round 1" in only_alarm(site.bench("pairs", gbps={"gpu3:mlx5_0": 200}))["evidence"]


def test_a_slow_nic_that_stalls_once_is_not_reported_as_dead(site):
    result = site.bench("pairs", gbps={"gpu3:mlx5_0": 200}, stalls_once="gpu3:mlx5_0")
    assert 0 in [flow["gbps"] for flow in json.loads(Path(result.json["saved"]).read_text())["flows"]]
    assert (only_alarm(result)["subject"], only_alarm(result)["observed"]) == ("gpu3:rail0", "200 Gb/s")


def test_a_test_that_cannot_start_is_unknown_and_blames_no_partner(site):
    result = site.bench("pairs", memlock=["gpu2"])
    finding = only_alarm(result)
    assert (result.status, finding["subject"]) == (3, "gpu2:rail0")
    assert "Couldn't allocate MR" in finding["evidence"]


def test_a_port_that_is_down_is_named_and_left_out(site):
    with faulted(site.lab, "rail-port-down", "gpu1:rail0"):
        assert alarms(site.bench("pairs")) == [("traffic.ready", "gpu1:rail0")]
    assert "gpu1" not in {call["host"] for call in site.calls}


def test_all_pairs_are_all_the_pairs(site, tmp_path):
    assert site.bench("pairs", "--all-pairs", "--save", tmp_path / "all.json").status == 0
    flows = json.loads((tmp_path / "all.json").read_text())["flows"]
    assert len({(flow["from"], flow["to"]) for flow in flows}) == len(flows) == 12


def test_a_node_in_use_gets_no_traffic(site):
    """auto-probe-disturbs-job"""
    assert site.bench("pairs", users=["gpu3"]).status == 0
    assert {call["host"] for call in site.calls} == {"gpu1", "gpu2", "gpu4"}
    result = site.bench("pairs", "--nodes", "gpu[1-3]", users=["gpu3"])
    assert (result.status, alarms(result)) == (3, [("traffic.idle", "gpu3")])
    assert "programs have ended" in only_alarm(result)["fix"]


def test_a_node_without_the_rdma_program_is_told_where_to_get_it(site):
    program = site.lab.machine("gpu3").tools / "rdma"
    aside = program.rename(program.with_name("aside"))
    try:
        result = site.bench("pairs")
    finally:
        aside.rename(program)
    assert (result.status, "iproute2" in only_alarm(result)["fix"]) == (3, True)


def test_traffic_stops_when_someone_starts_to_use_a_node(site):
    result = site.bench("pairs", "--duration", "1h", users=["gpu3"], users_after_calls=1)
    assert (result.status, len(site.calls)) == (3, 8)
    assert "python3 (pid 4242)" in only_alarm(result)["evidence"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_an_interrupted_run(site, ending):
    site.behave(held=str(site.folder / "never"))
    argv = [sys.executable, "-m", "fabricops", "bench", "pairs", "--site", site.lab.folder, "--timeout", "900"]
    with interruptible(argv, stderr=subprocess.PIPE, text=True) as run:
        wait_for("the flows to start", lambda: len(site.calls) == 8)
        started = [identity(call["pid"]) for call in site.calls]
        assert all(started)
        os.killpg(run.pid, ending)
        assert "Traceback" not in run.communicate()[1]

    def gone():
        return not any(identity(int(each.split()[0])) == each for each in started)

    assert gone() if ending == signal.SIGINT else wait_for("the flows to end", gone, 60)


def test_a_flow_that_hangs_ends_at_its_deadline(site):
    site.behave(held=str(site.folder / "never"))
    result = fabricops("bench", "incast", "--site", site.lab.folder, "--timeout", 24, "--nodes", "gpu[1-3]")
    assert (result.status, len(site.calls)) == (3, 4)
    assert "did not finish in time" in result.stdout
    assert not any(identity(call["pid"]) for call in site.calls)


def test_a_soak_reports_the_counters_that_grew(site):
    errors = {site.counter("gpu2:rail0", "counters/symbol_error"): 500}
    result = site.bench("pairs", "--duration", "1", grows={"gpu2:mlx5_0": errors})
    assert alarms(result) == [("traffic.soak", "gpu2:rail0")]
    assert list(result.json["counters"]) == ["gpu2:rail0"]
    assert result.json["counters"]["gpu2:rail0"]["symbol_error"] % 500 == 0


def incast(site, **counters):
    grows = {site.counter("gpu2:rail0", f"hw_counters/{name}"): growth for name, growth in counters.items()}
    return site.bench("incast", "--target", "gpu2", "--all", usual_gbps=130, grows={"gpu1:mlx5_0": grows})


def test_incast_passes_with_marks_and_no_loss(site):
    result = incast(site, np_ecn_marked_roce_packets=70)
    assert (result.status, alarms(result)) == (0, [])
    assert ("traffic.lossless", "compute") in result.findings("pass")
    assert {call["host"] for call in site.calls if not call["options"]["server"]} == {"gpu2"}


def test_incast_names_loss_and_missing_marks(site):
    result = incast(site, out_of_sequence=3)
    assert result.findings("fail") == [("traffic.lossless", "gpu2:rail0")]
    assert result.findings("warn") == [("traffic.congestion", "gpu2:rail0")]


def test_incast_names_the_switch_port_that_discards(start_lab, tmp_path):
    site = StandIns(start_lab("roce"), 130)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(site.bench, "incast", held=str(tmp_path / "go"))
        wait_for("the flows to start", lambda: site.calls or running.done(), 400)
        injection.inject(site.lab, "pfc-watchdog-dropping", "leaf01:swp1")
        (tmp_path / "go").touch()
    result = running.result()
    assert result.findings("fail", "unknown") == [("traffic.lossless", "leaf01:swp1")]
    assert result.json["counters"]["leaf01:swp1"]["discards"] > 0


def over_rdma(site, nodes=NODES):
    return {site.counter(f"{node}:rail0", "counters/port_xmit_data"): 2**35 for node in nodes}


def test_a_collective_has_the_jobs_settings_and_the_stated_sizes_figure(site):
    result = site.bench("collective", busbw={"4": 45.5}, job_grows=over_rdma(site))
    assert (result.status, alarms(result)) == (0, [])
    assert [(row["name"], row["median"]) for row in result.json["results"]] == [("bus bandwidth at 1 GiB", 45.5)]
    [call] = site.calls
    assert {"gpu1:2,gpu2:2,gpu3:2,gpu4:2", "NCCL_IB_TC=106", "NCCL_IB_HCA==mlx5_0:1"} <= set(call["arguments"])
    assert call["arguments"][-1].startswith("exec all_reduce_perf -b 1073741824 -e 1073741824 -g 1")


def test_a_collective_fails_on_tcp_and_on_wrong_sums_and_is_unknown_without_mpi(site):
    result = site.bench("collective", busbw={"4": 4}, job_grows=over_rdma(site, NODES[:3]))
    assert alarms(result) == [("traffic.transport", "gpu4")]
    result = site.bench("collective", busbw={"4": 45}, wrong=7)
    assert (result.status, only_alarm(result)["observed"]) == (1, "7 wrong results")
    result = site.bench("collective", busbw={"4": 450}, ranks=1)
    assert (result.status, result.json["results"]) == (3, [])


def test_scale_repeats_on_more_and_more_nodes(site):
    result = site.bench("scale", "--repeat", 2, busbw={"2": 48, "4": 36}, job_grows=over_rdma(site))
    rows = [(row["unit"], row["at"], row["median"], row["count"]) for row in result.json["results"]]
    assert rows == [
        ("GB/s", "2 nodes", 48, 2),
        ("GB/s", "4 nodes", 36, 2),
        ("%", "2 nodes", 100, 1),
        ("%", "4 nodes", 75, 1),
    ]
    assert alarms(result) == [("traffic.scaling", "compute")]
    assert alarms(site.bench("scale", busbw={"2": 48, "4": 46}, job_grows=over_rdma(site))) == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["pairs", "--duration", "soon"], "such as 90s"),
        (["pairs", "--partition", "a"], "no partition 'a'"),
        (["pairs", "--save", "/no/such/folder.json/x"], "a folder that exists"),
        (["incast", "--target", "gpu9"], "not among the nodes"),
        (["collective", "--size", "1.5G"], "--size takes"),
        (["scale", "--counts", "2,8"], "only 4 can be used"),
        (["scale", "--metric", "[0-9]+", "--", "true"], "one group"),
        (["isolation"], "no InfiniBand `partitions`"),
    ],
)
def test_bad_usage_sends_nothing(site, arguments, words):
    result = site.bench(*arguments)
    assert (result.status, site.calls) == (2, [])
    assert words in result.stderr


def test_what_cannot_be_read_of_a_nic_fails_no_traffic_test(site):
    counter, rate = (Path(site.counter("gpu4:rail0", name)) for name in ("counters/port_xmit_data", "rate"))
    before = {file: file.read_text() for file in (counter, rate)}
    try:
        counter.unlink()
        collective = site.bench("collective", busbw={"4": 45}, job_grows=over_rdma(site, NODES[:3]))
        rate.write_text("garbled")
        pairs = site.bench("pairs")
    finally:
        for file, text in before.items():
            file.write_text(text)
    assert (collective.status, alarms(collective)) == (3, [("traffic.transport", "compute")])
    assert (pairs.status, alarms(pairs)) == (3, [("traffic.ready", "gpu4:rail0")])
