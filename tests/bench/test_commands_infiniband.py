"""Partitions, `preflight --traffic` and `explain`, on the InfiniBand example with stand-ins for perftest."""

from contextlib import contextmanager

import pytest

from tests.support.cli import fabricops
from tests.support.lab import running_lab
from tests.support.sites import write_tree
from tests.support.traffic import StandIns, alarms, only_alarm

pytestmark = pytest.mark.slow

GPUS = ("--nodes", "gpu[001-004]")
PLAIN = """version: 1
node_types: {cpu: {nics: {rail0: {device: mlx5_0, fabric: compute, rail: 0}}}}
nodes: {"cpu[1-4]": {type: cpu}}
fabrics: {compute: {kind: infiniband, rate_gbps: 200}}
"""


@pytest.fixture(scope="module")
def site():
    with running_lab("infiniband") as lab:
        yield StandIns(lab, 195)


@contextmanager
def pkeys(lab, end, keys):
    host, nic = end.split(":")
    lab.undo = undo = []
    with lab.edit(host) as state:
        state["ports"][nic]["link"]["pkeys"] = keys
    lab.undo = None
    try:
        yield
    finally:
        lab.revert(undo)


def test_pairs_stay_in_their_partition_with_its_index_and_the_classs_level(site):
    with pkeys(site.lab, "gpu001:rail0", [0x7FFF, 0, 0x8010]):
        result = site.bench("pairs", *GPUS, "--class", "storage")
    assert result.status == 0
    assert alarms(result) == [("traffic.bandwidth", "compute")]
    assert "routes of compute could not be read" in only_alarm(result)["evidence"]
    used = {(call["nic"], call["options"]["pkey_index"], call["options"]["S"]) for call in site.calls}
    assert {each for each in used if each[1:] != ("1", "1")} == {("gpu001:mlx5_0", "2", "1")}
    assert len(used) == 8


def test_isolation_holds(site):
    result = site.bench("isolation", *GPUS, "--all")
    assert (result.status, alarms(result)) == (0, [])
    seen = {(each["subject"], each["item"]): each["observed"] for each in result.json["findings"]}
    assert seen["gpu001:rail0", "team-a"] == "reaches gpu002:rail0"
    assert seen["gpu003:rail1", "team-a barred"].startswith("cannot reach gpu00")
    assert seen["gpu003:rail1", "default barred"].startswith("cannot reach")


def test_an_outsider_with_the_key_and_a_member_without_it_are_named(site):
    with pkeys(site.lab, "gpu003:rail0", [0x7FFF, 0x8020, 0x10]), pkeys(site.lab, "gpu002:rail1", [0x7FFF]):
        result = site.bench("isolation", *GPUS)
    failures = [(each["subject"], each["item"]) for each in result.json["findings"]]
    assert (result.status, failures) == (1, [("gpu002:rail1", "team-a"), ("gpu003:rail0", "team-a barred")])


def test_silence_proves_nothing_when_nobody_can_talk(site):
    dead = {f"{node}:mlx5_{n}": 0 for node in site.lab.site.nodes for n in (0, 1)}
    result = site.bench("isolation", *GPUS, "--partition", "team-a", "--all", largest_mtu=dead)
    assert (result.status, result.findings("pass")) == (1, [])


def test_preflight_with_traffic_makes_the_slow_node_unfit_and_the_busy_one_unknown(start_lab, tmp_path):
    site = StandIns(start_lab(write_tree(tmp_path, {"intent/site.yml": PLAIN})), 195)
    assert site.run("preflight", gbps={"cpu2:mlx5_0": 90}).json["fit"] == "cpu[1-4]"
    assert site.calls == []
    result = site.run("preflight", "--traffic", gbps={"cpu2:mlx5_0": 90}, users=["cpu4"])
    assert [result.status, *map(result.json.get, ("fit", "unfit", "unknown"))] == [1, "cpu[1,3]", "cpu2", "cpu4"]
    assert site.run("preflight", "--traffic", "--snapshot", "latest").status == 2


def test_tcp_over_ipoib_is_not_taken_for_rdma(site):
    grows = {site.counter(f"{node}:rail0", "counters/port_xmit_data"): 2**33 for node in ("gpu001", "gpu002")}
    arguments = ("collective", "--nodes", "gpu[001-002]")
    assert site.bench(*arguments, busbw={"2": 20}, job_grows=grows).findings("fail") == []
    for node in ("gpu001", "gpu002"):
        sent = f"/sys/class/net/{site.lab.state(node)['ports']['rail0']['netdev']}/statistics/tx_bytes"
        site.lab.write_file(node, sent, "0\n")
        grows[str(site.lab.path(node, sent))] = 2**35 - 2**29
    assert alarms(site.bench(*arguments, busbw={"2": 2}, job_grows=grows)) == [("traffic.transport", "compute")]


@pytest.mark.parametrize("pattern", ["traffic.*", "traffic"])
def test_explain_knows_the_traffic_checks(tmp_path, pattern):
    checks = fabricops("explain", pattern, "--format", "json", cwd=tmp_path).json["checks"]
    assert {"traffic.bandwidth", "traffic.lossless", "traffic.transport"} <= {each["id"] for each in checks}
    assert all(each["reads"] and each["why"] and each["next"] for each in checks)
