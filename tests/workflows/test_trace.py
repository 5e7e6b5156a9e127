"""`trace`, and the same proof for all pairs in `preflight`, on the five-platform example site."""

import pytest

from tests.support.cli import fabricops
from tests.support.lab import faulted, running_lab
from tests.support.schemas import conforms
from tests.support.sites import EXAMPLES
from tests.support.switches import PLATFORMS, only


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
