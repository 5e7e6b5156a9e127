"""`trace`, and the same proof for all pairs in `preflight`, on the five-platform example site."""

import pytest

from tests.support.cli import fabricops
from tests.support.lab import faulted, running_lab
from tests.support.schemas import conforms
from tests.support.sites import EXAMPLES
from tests.support.switches import PLATFORMS, only

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab():
    with running_lab("roce", files=only(*PLATFORMS)) as lab:
        assert fabricops("apply", "--site", lab.folder, "--yes", "--allow", "brief", "--only", "switch-qos").status == 0
        yield lab


def run(lab, *arguments):
    result = fabricops(*arguments, "--site", lab.folder, "--format", "json")
    conforms(result.json, "report")
    return result


def port(lab, switch, number):
    return f"{switch}:{lab.site.switches[switch].port_names[number - 1]}"


def test_a_whole_chain_shows_the_class_at_every_hop(lab):
    result = run(lab, "trace", "gpu001:rail0", "gpu002:rail1")
    trace = result.json["trace"]
    assert (result.status, trace["first_break"], trace["routing_checked"]) == (0, None, False)
    assert (trace["tos"], trace["dscp"], trace["paths"]) == (106, 26, 8)
    devices = [(hop["hop"], hop["device"]) for hop in trace["hops"]]
    assert list(dict.fromkeys(devices)) == [
        *((0, "gpu001"), (1, "leaf01"), (2, "spine01"), (2, "spine02"), (3, "leaf02"), (4, "gpu002"))
    ]
    assert {(hop["status"], hop["priority"], hop["pfc"], hop["mtu"] >= 9000) for hop in trace["hops"]} == {
        ("pass", 3, True, True)
    }


def test_pfc_off_on_one_spine_port_breaks_only_the_paths_through_it(lab):
    broken = port(lab, "spine01", 3)  # it faces leaf02
    with faulted(lab, "pfc-off-on-a-hop", broken):
        through, around = (run(lab, "trace", "gpu001:rail0", f"gpu002:{rail}") for rail in ("rail1", "rail2"))
        text = fabricops("trace", "gpu001:rail0", "gpu002:rail1", "--site", lab.folder).stdout
        preflight, alone = run(lab, "preflight"), run(lab, "preflight", "--nodes", "gpu001")
    first = through.json["trace"]["first_break"]
    assert (through.status, f"{first['device']}:{first['port']}", first["hop"], first["pfc"]) == (1, broken, 2, False)
    assert f"The chain first breaks at hop 2, {broken}." in text
    assert "Routing is not checked" in text
    assert (around.status, alone.status) == (0, 0)
    assert through.findings() == preflight.findings() == [("path.lossless", broken)]


def test_a_break_at_a_leaf_port_makes_only_its_node_unfit_and_the_first_break_is_named(lab):
    near, far = port(lab, "leaf01", 3), port(lab, "leaf02", 4)
    with faulted(lab, "mtu-small-on-path", near), faulted(lab, "pfc-off-on-a-hop", far):
        preflight = run(lab, "preflight")
        there, back = run(lab, "trace", "gpu003", "gpu004"), run(lab, "trace", "gpu004", "gpu003")
    assert (preflight.json["fit"], preflight.json["unfit"]) == ("gpu[001-002]", "gpu[003-004]")
    assert [each.json["trace"]["first_break"]["device"] for each in (there, back)] == ["leaf01", "leaf02"]


def test_a_job_with_another_traffic_class_leaves_the_lossless_class_at_its_nic(lab):
    result = run(lab, "trace", "gpu001:rail0", "gpu002:rail0", "--tos", 0)
    first = result.json["trace"]["first_break"]
    assert (result.status, first["device"], first["priority"]) == (1, "gpu001", 0)
    assert {finding["fix"] for finding in result.json["findings"]} == {
        "give the job NCCL_IB_TC=106, which is DSCP 26 with ECN"
    }


def test_a_spine_that_cannot_be_read_is_lost_capacity(lab):
    with faulted(lab, "switch-hung", "spine02"):
        result = run(lab, "preflight", "--timeout", 20)
    assert (result.status, result.json["fit"], result.json["degraded"]) == (0, "gpu[001-004]", "gpu[001-004]")
    assert result.findings() == [("device.reachable", "spine02")]


def test_one_uplink_of_four_is_lost_capacity_and_drift(lab):
    uplink = port(lab, "leaf01", 33)
    with faulted(lab, "uplink-down", uplink):
        preflight, drift = run(lab, "preflight"), run(lab, "drift", "--switches", "leaf01")
    assert (preflight.status, preflight.json["degraded"], preflight.json["unfit"]) == (0, "gpu[001-004]", "")
    assert (drift.status, drift.findings()) == (1, preflight.findings("warn")) == (1, [("cable.peer", uplink)])


def test_a_dead_spine_is_one_warning(lab):
    with faulted(lab, "switch-or-uplink-lost", "spine01"):
        result = run(lab, "preflight", "--timeout", 20)
    assert (result.status, result.json["degraded"]) == (0, "gpu[001-004]")
    assert result.findings() == result.findings("warn") == [("switch.alive", "spine01")]


def test_a_deadlocked_uplink_stops_the_nodes_beneath_it_until_it_is_shut_down(lab, tmp_path):
    uplink, state = port(lab, "leaf01", 33), ("--state-dir", tmp_path)
    first = run(lab, "trace", "gpu001:rail0", "gpu002:rail1", *state)
    with faulted(lab, "pfc-deadlock", uplink):
        trace, preflight = run(lab, "trace", "gpu001:rail0", "gpu002:rail1", *state), run(lab, "preflight", *state)
        with faulted(lab, "switch-port-disabled", uplink):
            disabled = run(lab, "preflight", *state)
    assert ("switch counters" in first.json["not_checked"], "switch counters" in trace.json["not_checked"]) == (
        True,
        False,
    )
    assert (trace.status, trace.json["trace"]["first_break"]["faults"]) == (1, ["switch.pauses"])
    assert (preflight.json["unfit"], preflight.findings()) == ("gpu[001-004]", [("switch.pauses", uplink)])
    assert "out of service" in preflight.json["findings"][0]["fix"]
    assert (disabled.status, disabled.json["degraded"]) == (0, "gpu[001-004]")


def test_a_run_that_is_narrowed_to_a_switch_faults_no_device_that_it_left_out(lab):
    for switches in ("leaf02", "leaf03,spine02"):
        assert run(lab, "drift", "--switches", switches).json["findings"] == []


def test_a_pulled_cable_breaks_the_trace(lab):
    with faulted(lab, "rail-port-down", "gpu002:rail1"):
        result = run(lab, "trace", "gpu001:rail1", "gpu002:rail1")
    first = result.json["trace"]["first_break"]
    assert (result.status, first["device"], first["faults"]) == (1, "gpu002", ["link.state"])


def test_on_infiniband_two_tenants_cannot_talk(start_lab):
    lab = start_lab("infiniband")
    within, across = run(lab, "trace", "gpu001", "gpu002", "--class", "storage"), run(lab, "trace", "gpu001", "gpu003")
    assert (within.status, within.json["trace"]["sl"]) == (0, 1)
    assert (across.status, across.findings()) == (1, [("partition.shared", "compute")])


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        ("gpu001", "gpu001", "two different nodes"),
        ("gpu001:rail7", "gpu002", "no NIC 'rail7'"),
        ("gpu01", "gpu002", "gpu001"),
    ],
)
def test_bad_ends_are_refused(a, b, cause):
    result = fabricops("trace", a, b, "--site", EXAMPLES / "roce")
    assert result.status == 2
    assert cause in result.stderr
