import random
from dataclasses import replace

import pytest

from fabricops.model.evidence import Unreadable
from fabricops.model.sections.qos import Ecn, Watchdog
from fabricops.switches.platform import SwitchError
from fabricops.switches.qos.adoption import recognised
from fabricops.switches.qos.desired import differences
from fabricops.switches.qos.editing import edited
from fabricops.switches.reading import Configuration
from fabricops.switches.trees import indented
from tests.support.switches import QOS, Bench, Direct

THEIRS = """\
qos profile RDMA
   priority-flow-control on
   priority-flow-control priority 3 no-drop
   priority-flow-control priority 4 no-drop
   tx-queue 3
      no priority
      bandwidth percent 90
      random-detect ecn minimum-threshold 153600 bytes maximum-threshold 1536000 bytes weight 0
   tx-queue 4
      bandwidth guaranteed percent 10
priority-flow-control pause watchdog default timeout 0.20
priority-flow-control pause watchdog default recovery-time 0.400
"""


def _under_other_names():
    bench = Bench("eos")
    ports = [line for port in bench.ports for line in (f"interface {port}", "mtu 9100", "service-profile RDMA")]
    bench.type("enable", "configure", *THEIRS.splitlines(), *ports, "end", "write memory")
    return bench


def test_other_names_units_and_hidden_defaults_are_no_drift():
    assert _under_other_names().left() == {}


def test_someone_elses_profile_is_never_edited_and_its_other_classes_stay():
    bench = _under_other_names()
    theirs = indented(bench.text())["qos profile RDMA"]
    bench.intend(replace(QOS, bandwidth_percent=70))
    bench.apply()
    now = indented(bench.text())
    assert now["qos profile RDMA"] == theirs
    assert "service-profile RDMA" in now[f"interface {bench.ports[-1]}"]
    assert now["qos profile FABRICOPS_RDMA"]["tx-queue 4"] == theirs["tx-queue 4"]
    assert bench.read().running.port(bench.ports[0]).pfc_priorities == {3, 4}


def test_their_thresholds_stand_where_intent_gives_none():
    bench = _under_other_names()
    line = "random-detect ecn minimum-threshold 2000 segments maximum-threshold 9000 segments"
    bench.type("enable", "configure", "qos profile RDMA", "tx-queue 3", line, "end")
    bench.intend(replace(QOS, ecn=None, bandwidth_percent=70))
    assert line in bench.apply()


def test_a_ports_own_wrong_line_is_all_that_changes():
    bench = _under_other_names()
    before = bench.text()
    bench.spoil("pfc")
    bench.apply()
    assert bench.text() == before


def _pyavd(bench, qos, keyword):
    import pyavd

    threshold = {"units": "kbytes", "min": qos.ecn.min_bytes // 1024, "max": qos.ecn.max_bytes // 1024}
    ecn = {"threshold": threshold | {"max_probability": qos.ecn.probability_percent}}
    data = {"id": qos.priority, "priority": "no priority", "bandwidth_percent": qos.bandwidth_percent}
    profile = {
        "name": "FABRICOPS",
        "trust": "dscp",
        "priority_flow_control": {"enabled": True, "priorities": [{"priority": qos.priority, "no_drop": True}]},
        keyword.replace("-", "_") + "s": [
            data | {"random_detect": {"ecn": ecn}},
            {"id": 6, "priority": "priority strict"},
        ],
    }
    timers = {"timeout": f"{qos.watchdog.detect_ms / 1000:g}", "recovery_time": f"{qos.watchdog.restore_ms / 1000:g}"}
    return pyavd.get_device_config(
        {
            "qos_profiles": [profile],
            "qos": {"map": {"dscp": [f"{qos.dscp} to traffic-class {qos.priority}"]}},
            "priority_flow_control": {"watchdog": timers | {"action": "drop"}},
            "ethernet_interfaces": [
                {"name": port, "mtu": 9214, "service_profile": "FABRICOPS"} for port in bench.desired
            ],
        }
    )


@pytest.mark.parametrize("keyword", ["tx-queue", "uc-tx-queue"])
@pytest.mark.parametrize("seed", range(4))
def test_aristas_own_generator_writes_the_same_text(keyword, seed):
    rng = random.Random(seed)
    low = 1024 * rng.randrange(1, 900)
    ecn, watchdog = Ecn(low, low * 4, probability_percent=rng.randint(1, 100)), Watchdog(10 * rng.randint(1, 300), 400)
    qos = replace(QOS, dscp=rng.randrange(1, 16), priority=rng.randint(2, 5), ecn=ecn, watchdog=watchdog)
    bench = Bench("eos", qos)
    platform, switch = bench.platform, replace(bench.switch, queue_keyword=keyword)
    factory = Configuration(platform, platform.factory(switch))
    ours = platform.commands(factory.tree, edited(factory, switch, bench.desired))
    theirs = _pyavd(bench, qos, keyword)
    # AVD has a key for this line on ports only.
    assert indented("\n".join(line for line in ours if "ecn count" not in line)) == indented(theirs)
    assert differences(recognised(theirs), bench.desired) == {}


def test_a_chip_with_unicast_queues_needs_their_keyword():
    bench = Bench("eos")
    bench.state["queue_keyword"] = "uc-tx-queue"
    with pytest.raises(SwitchError, match="refused `tx-queue 3`"):
        bench.apply()
    bench.switch = replace(bench.switch, queue_keyword="uc-tx-queue")
    bench.apply()
    bench.intend(replace(QOS, bandwidth_percent=70))
    assert "uc-tx-queue 3" in bench.apply()


@pytest.mark.parametrize("number", [0, 1])
def test_someone_elses_timer_is_seen_before_and_after_4_32(number):
    bench = Bench("eos", number=number)
    bench.type("enable", "configure session theirs", "ntp server 192.0.2.1", "commit timer 00:10:00")
    with pytest.raises(SwitchError, match="theirs waits to be confirmed"):
        bench.apply()


def test_sessions_that_were_cut_off_do_not_use_up_the_five():
    bench = Bench("eos")
    for _ in range(7):
        with pytest.raises(SwitchError, match="lost"):
            bench.apply(Direct(bench, cut=8))
    bench.apply()
    assert bench.left() == {}


@pytest.mark.parametrize(
    ("lines", "trusts", "mtu"),
    [
        ("", False, 9214),
        ("   mtu 1500\n", False, 9214),
        ("   l2 mtu 1518\n", False, 1500),
        ("   no switchport\n", True, 1500),
        ("   no switchport\n   no qos trust\ninterface defaults\n   mtu 9000\n", False, 9000),
        ("   channel-group 4 mode active\ninterface Port-Channel4\n   no switchport\n   mtu 4200\n", True, 4200),
    ],
)
def test_switched_and_routed_ports_have_different_defaults(lines, trusts, mtu):
    port = recognised(f"! Command: show running-config\ninterface Ethernet1\n{lines}").port("Ethernet1")
    assert (port.trusts_dscp, port.mtu) == (trusts, mtu)


def test_a_policy_map_that_classifies_is_unknown_and_never_a_pass():
    text = THEIRS + "interface Ethernet1\n   service-policy type qos input P\n"
    text += "policy-map type quality-of-service P\n   class class-default\n      set traffic-class 1\n"
    whole = recognised(text)
    with pytest.raises(Unreadable, match="policy map P"):
        recognised(whole.platform.unparse(whole.tree)).port("Ethernet1")
