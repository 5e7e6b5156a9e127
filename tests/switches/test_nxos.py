"""NX-OS on real captures, and on configurations that others wrote."""

import pytest

from fabricops.model.evidence import Evidence, Unreadable
from fabricops.model.sections.qos import Cnp, Ecn, Qos, Watchdog
from fabricops.switches.platform import SwitchError
from fabricops.switches.platforms.nxos import PLATFORM, status
from fabricops.switches.qos.adoption import described_qos, recognised
from fabricops.switches.reading import Configuration, SwitchState
from fabricops.switches.state import Link, Marking, Neighbour, PortCounters
from tests.support.switches import Bench

THEIRS = """\
priority-flow-control watch-dog-interval on
class-map type qos match-any ROCE
  match dscp 24-31
class-map type qos match-any CNP
  match dscp 48
policy-map type qos IN
  class ROCE
    set qos-group 3
  class CNP
    set qos-group 7
  class class-default
    set qos-group 0
policy-map type network-qos NQ
  class type network-qos c-8q-nq3
    mtu 9216
    pause pfc-cos 3
policy-map type queuing OUT
  class type queuing c-out-8q-q3
    bandwidth remaining percent 50
    random-detect minimum-threshold 950 kbytes maximum-threshold 3000 kbytes drop-probability 7 weight 0 ecn
  class type queuing c-out-8q-q-default
    bandwidth remaining percent 50
  class type queuing c-out-8q-q7
    priority level 1
system qos
  service-policy type queuing output OUT
  service-policy type network-qos NQ
interface Ethernet1/1
  priority-flow-control mode on send-tlv
  priority-flow-control watch-dog-interval on
  mtu 9216
  service-policy type qos input IN no-stats
"""
THEIR_QOS = Qos("lossless", 26, 3, 50, Cnp(), Ecn(950 * 1024, 3000 * 1024, probability_percent=7), Watchdog(200, 400))


@pytest.fixture
def capture(corpus):
    return lambda name: (corpus / "switches" / "nxos" / name).read_text()


def state(outputs):
    return SwitchState(PLATFORM, Evidence("sw1", {"commands": {key: [0, text, ""] for key, text in outputs.items()}}))


def port_with(old, new):
    assert old in THEIRS
    return Configuration.of(PLATFORM, THEIRS.replace(old, new)).port("Ethernet1/1")


def theirs(qos):
    bench = Bench("nxos", qos, lengths=(5,))
    bench.type("configure terminal", *THEIRS.splitlines(), "end", "copy running-config startup-config")
    return bench


def test_a_vendors_design_by_cos_is_lossless_and_does_not_trust_dscp(capture):
    configuration = recognised(capture("93180yc-fx3_azure-local.cfg"))
    port = configuration.port("Ethernet1/1")
    assert configuration.platform is PLATFORM
    assert len(PLATFORM.ports(configuration.tree)) == 54
    assert (port.trusts_dscp, port.pfc_priorities, port.mtu) == (False, {3}, 9216)
    assert port.by_priority[3][3:6] == (Marking(300 * 1024, 300 * 1024), False, 50)
    assert configuration.port("Ethernet1/49").pfc_priorities == {3}
    again = PLATFORM.parse(PLATFORM.unparse(configuration.tree))
    # Routing keeps a range of ports as it is written, and gets each port again from the lines about QoS.
    assert again | {"routing": None} == configuration.tree | {"routing": None}


@pytest.mark.parametrize(
    ("name", "mtu"), [("n9kv-9.3.4_show-running-config.txt", 9216), ("7.0.3_show-running-config-all.excerpt.txt", 1500)]
)
def test_real_configurations_without_qos(capture, name, mtu):
    configuration = recognised(capture(name))
    port = configuration.port("Ethernet1/2")
    assert (configuration.platform.name, port.mtu, port.pfc_priorities, port.watchdog) == ("nxos", mtu, set(), None)


def test_real_status(capture):
    read = state(
        {
            status.INTERFACES: capture("show-interface.json"),
            status.NEIGHBOURS: capture("show-lldp-neighbors-detail.txt"),
            status.CHECKPOINTS: capture("show-checkpoint-summary.txt"),
        }
    )
    assert read.links == {"Ethernet1/1": Link(False, True), "Ethernet1/2": Link(False, False)}
    assert read.neighbours["Ethernet2/2"] == [Neighbour("nxos2.madeupdomain.com", "Ethernet2/2", "Ethernet2/2")]
    assert status.checkpoints(read.evidence) == ["bgp-Wed_May_31_12_56_56_2017", "system-fm-bfd"]
    assert read.checkpoints == []
    assert status.counters(read.evidence, {"Ethernet1/1": (3, 3)}) == {"Ethernet1/1": PortCounters()}


def test_a_table_of_one_row():
    row = '{"interface": "Ethernet1/1/2", "state": "up", "admin_state": "up", "eth_speed": "400 Gb/s"}'
    read = state({status.INTERFACES: f'{{"TABLE_interface": {{"ROW_interface": {row}}}}}'})
    assert read.links == {"Ethernet1/1/2": Link(True, True, 400)}


def test_the_reference_design_under_other_names_is_compliant():
    bench = theirs(THEIR_QOS)
    assert bench.left() == {}
    assert described_qos(bench.read().running)["ecn"]["min_bytes"] == 950 * 1024


def test_someone_elses_policies_are_copied_and_never_edited():
    bench = theirs(Qos("lossless", 40, 5, 80))
    before = bench.read().running.tree
    bench.apply()
    after = bench.read().running
    for kind in ("class-map", "qos", "queuing", "network-qos"):
        assert {name: after.tree[kind][name] for name in before[kind]} == before[kind]
    assert after.port("Ethernet1/1").by_dscp[26][:3] == (3, 3, True)
    assert bench.left() == {}


def test_a_policy_of_ours_that_was_edited_in_place_is_mended():
    bench = Bench("nxos")
    bench.apply()
    good = bench.text()
    name = next(name for name, body in bench.read().running.tree["class-map"].items() if "match dscp 26" in body)
    bench.type("configure terminal", f"class-map type qos match-any {name}", "match dscp 27", "end")
    assert "priority" in bench.left()["Ethernet1/1"]
    bench.apply()
    assert bench.text() == good


@pytest.mark.parametrize("spelling", ["af31", "cs3,af31", "10 26", "0-30"])
def test_spellings_of_a_dscp(spelling):
    port = port_with("dscp 24-31", f"dscp {spelling}")
    assert (port.by_dscp[26].pfc, port.by_dscp[40].pfc) == (True, False)


def test_what_leaves_a_port_lossy_or_small():
    assert not port_with("mode on send-tlv", "mode auto").by_dscp[26].pfc
    assert port_with("    mtu 9216\n", "").mtu == 1500
    assert port_with(" weight 0 ecn", " weight 0").by_dscp[26].ecn is None
    assert port_with("priority-flow-control watch-dog-interval on\nclass-map", "class-map").watchdog is None
    assert port_with("pfc-cos 3", "pfc-cos 4").by_dscp[26][:2] == (4, 3)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("match dscp 24-31", "match access-group name RDMA", "cannot evaluate"),
        ("input IN", "input GONE", "GONE is not in the configuration"),
        ("    set qos-group 3", "    set dscp 0", "rewrites DSCP"),
        ("  mtu 9216\n  service", "  inherit port-profile GPU\n  service", "port-profile"),
    ],
)
def test_what_cannot_be_followed_is_unknown(old, new, why):
    with pytest.raises(Unreadable, match=why):
        port_with(old, new)


def test_a_banner_is_no_configuration():
    assert port_with("system qos", "banner motd ^\ninterface Ethernet1/1\n  inherit port-profile X\n^\nsystem qos").mtu


def test_a_switch_without_room_for_a_checkpoint_is_not_changed():
    bench = Bench("nxos")
    bench.type(*(f"checkpoint mine{number}" for number in range(10)))
    before = bench.text()
    with pytest.raises(SwitchError, match="checkpoint"):
        bench.apply()
    assert bench.text() == before
