"""Junos on real captures, and on configurations that others wrote."""

import pytest

from fabricops.model.evidence import Evidence, Unreadable
from fabricops.model.sections.qos import Cnp, Ecn, Qos, Watchdog
from fabricops.switches.platform import SwitchError
from fabricops.switches.platforms.junos import PLATFORM, status
from fabricops.switches.qos.adoption import recognised
from fabricops.switches.qos.desired import Desired, differences
from fabricops.switches.reading import Configuration, SwitchState
from fabricops.switches.state import Link, Marking, Neighbour, PortCounters, Timers, Treatment
from tests.support.switches import QOS, Bench

THEIRS = "".join(
    f"set class-of-service {line}\n"
    for line in (
        "forwarding-classes class NOTIFY queue-num 3",
        "forwarding-classes class RDMA queue-num 4 no-loss pfc-priority 3",
        "classifiers dscp C forwarding-class NOTIFY loss-priority low code-points 110000",
        "classifiers dscp C forwarding-class RDMA loss-priority low code-points [ 011010 011000 ]",
        "drop-profiles D interpolate fill-level [ 55 90 ]",
        "drop-profiles D interpolate drop-probability [ 0 100 ]",
        "schedulers S1 drop-profile-map loss-priority any protocol any drop-profile D",
        "schedulers S1 explicit-congestion-notification",
        "schedulers S2 transmit-rate percent 5",
        "schedulers S2 priority strict-high",
        "scheduler-maps M forwarding-class RDMA scheduler S1",
        "scheduler-maps M forwarding-class NOTIFY scheduler S2",
        "congestion-notification-profile P pfc-watchdog",
        "congestion-notification-profile P input dscp code-point 011010 pfc",
        "congestion-notification-profile P output ieee-802.1 code-point 011 flow-control-queue 4",
        "interfaces et-* congestion-notification-profile P",
        "interfaces et-* scheduler-map M",
        "interfaces et-* unit * classifiers dscp C",
    )
)
THEIR_QOS = Qos("lossless", 26, 3, None, Cnp(), Ecn(min_percent=55, max_percent=90), Watchdog(200, 200))


@pytest.fixture
def capture(corpus):
    return lambda name: (corpus / "switches" / "junos" / name).read_text()


def port_with(old="", new="", more=""):
    assert old in THEIRS
    return Configuration.of(PLATFORM, THEIRS.replace(old, new) + more).port("et-0/0/1")


def theirs(qos, **options):
    bench = Bench("junos", qos, **options)
    bench.type("configure", *THEIRS.splitlines(), "commit", "exit")
    return bench


@pytest.mark.parametrize("name", ["qfx5240_leaf.conf", "qfx5240_spine.conf"])
def test_the_vendors_design_is_compliant(capture, name):
    configuration = recognised(capture(name))
    ports, port = PLATFORM.ports(configuration.tree), configuration.port("et-0/0/0:1")
    assert configuration.platform is PLATFORM
    assert "et-0/0/0:1" in ports
    assert "et-0/0/0" not in ports
    assert port.by_dscp[26] == Treatment(3, 4, True, Marking(55, 90, "percent", 100))
    assert (port.mtu, port.watchdog, port.cable_length_m) == (9170, Timers(200, 200), 100)
    assert differences(configuration, dict.fromkeys(ports, Desired(THEIR_QOS))) == {}
    kept = PLATFORM.unparse(configuration.tree)
    assert PLATFORM.parse(kept) == configuration.tree
    assert "secret" not in kept


def test_a_real_configuration_that_is_cut_short_is_refused(capture):
    text = capture("qfx5240_leaf.conf")
    with pytest.raises(Unreadable, match="cut short"):
        recognised(text[: text.index("scheduler-maps")])


def test_real_status(capture):
    outputs = {
        status.INTERFACES: capture("vqfx-19.4_show-interfaces.excerpt.json"),
        status.NEIGHBOURS: capture("vqfx-19.4_show-lldp-neighbors-detail.json"),
        status.QUEUES.format("ge-0/0/2"): capture("show-interfaces-queue.txt"),
    }
    read = SwitchState(PLATFORM, Evidence("sw1", {"commands": {key: [0, text, ""] for key, text in outputs.items()}}))
    assert read.links == dict.fromkeys(("xe-0/0/0", "xe-0/0/1"), Link(True, True, 10))
    assert read.neighbours["xe-0/0/0"] == [Neighbour("spine01", "xe-0/0/2", "xe-0/0/2")]
    for queue, sent in ((0, 1470816406), (1, 0)):
        counted = status.counters(read.evidence, {"ge-0/0/2": (3, queue), "ge-0/0/3": (3, queue)})
        assert counted == {"ge-0/0/2": PortCounters(discards=0, packets_sent=sent)}


def test_a_design_under_other_names_is_compliant():
    assert theirs(THEIR_QOS, mtu=1500, lengths=(100, 100)).left() == {}


@pytest.mark.parametrize("qos", [QOS, Qos("lossless", 24, 5, 100), Qos("pfc-only", 26, 3)])
def test_someone_elses_objects_and_wildcard_are_never_edited(qos):
    bench = theirs(qos)
    before, unplanned = bench.text(), bench.read().running.port(bench.ports[-1])
    bench.apply()
    assert bench.left() == {}
    assert set(before.splitlines()) < set(bench.text().splitlines())
    assert bench.read().running.port(bench.ports[-1]).by_dscp == unplanned.by_dscp
    bench.change().undo(at_once=False)
    assert bench.text() == before


def test_pfc_that_a_wildcard_gives_is_left_to_a_person():
    with pytest.raises(SwitchError, match="a wildcard gives et-0/0/1 a congestion-notification-profile"):
        theirs(Qos("lossy", 26, 3)).apply()


def test_what_leaves_a_port_lossy_or_small():
    assert port_with().by_dscp[26].pfc
    assert not port_with().by_dscp[24].pfc
    assert not port_with(" no-loss", "").by_dscp[26].pfc
    assert not port_with("flow-control-queue 4", "flow-control-queue 3").by_dscp[26].pfc
    assert (
        not port_with(more="deactivate class-of-service interfaces et-* congestion-notification-profile")
        .by_dscp[26]
        .pfc
    )
    assert port_with("S1 explicit-congestion-notification", "S1 priority low").by_dscp[26].ecn is None
    assert port_with(more="set interfaces et-0/0/1 mtu 9000").mtu == 8986
    assert port_with(more="set interfaces et-0/0/1 mtu 9000\nset interfaces et-0/0/1 vlan-tagging").mtu == 8982


def test_aliases_and_inactive_blocks():
    assert port_with("[ 011010 011000 ]", "af31").by_dscp[26].pfc
    text = 'interfaces {\n  et-0/0/1 {\n    /* } */\n    inactive: mtu 9216;\n    description "a { b";\n  }\n}\n'
    assert Configuration.of(PLATFORM, text).port("et-0/0/1").mtu == 1500


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ("set class-of-service interfaces et-0/0/1 scheduler-map M", "a wildcard"),
        ("set groups G class-of-service interfaces et-0/0/1 scheduler-map X", "display inheritance"),
        (
            "set interfaces et-0/0/1 unit 0 family inet filter input F\n"
            "set firewall family inet filter F term T then forwarding-class best-effort",
            "filter classifies",
        ),
    ],
)
def test_what_cannot_be_followed_is_unknown(more, why):
    with pytest.raises(Unreadable, match=why):
        port_with(more=more)


def test_someone_elses_confirmed_commit_is_neither_confirmed_nor_undone():
    bench = Bench("junos")
    before = bench.text()
    bench.type("configure", "set interfaces et-0/0/1 description theirs", "commit confirmed 5", "exit")
    with pytest.raises(SwitchError, match="someone's `commit confirmed`"):
        bench.apply()
    bench.change().undo(at_once=True)
    assert "theirs" in bench.text()
    bench.let_timers_run_out()
    assert bench.text() == before


@pytest.mark.parametrize(
    ("watchdog", "polling", "doubted"),
    [
        (Watchdog(200, 200), (100, 2), []),
        (Watchdog(1500, 1000), (150, 10), []),
        (Watchdog(250, 400), (125, 2), []),
        (Watchdog(100, 400), (10, 10), ["watchdog.detect_ms"]),
        (Watchdog(200, 2000), (100, 2), ["watchdog.restore_ms"]),
    ],
)
def test_the_watchdog_keeps_to_junipers_ranges_or_validate_warns(watchdog, polling, doubted):
    qos = Qos("lossless", 26, 3, watchdog=watchdog)
    assert [(each.key, each.only_warns) for each in PLATFORM.qos.objections(qos)] == [(key, True) for key in doubted]
    bench = Bench("junos", qos)
    sent = {line.partition(" pfc-watchdog ")[2] for line in bench.apply()}
    assert {f"poll-interval {polling[0]}", f"detection {polling[1]}"} <= sent
    assert bench.left() == {}


def test_someone_elses_lock_stops_the_run():
    bench = Bench("junos")
    bench.log_in().execute("configure exclusive")
    with pytest.raises(SwitchError, match="locked"):
        bench.apply()


def test_with_no_free_queue_the_job_is_not_put_on_a_lossy_one():
    bench = Bench("junos")
    classes = [f"set class-of-service forwarding-classes class C{queue} queue-num {queue}" for queue in range(1, 7)]
    bench.type("configure exclusive", *classes, "commit", "exit")
    with pytest.raises(SwitchError, match="each of its queues has a forwarding class"):
        bench.apply()


def test_a_class_is_not_added_beside_those_written_by_queue():
    bench = Bench("junos")
    kept = PLATFORM.unparse(PLATFORM.parse("set class-of-service forwarding-classes queue 1 bulk"))
    with pytest.raises(SwitchError, match="does not mix"):
        bench.change().goal.edited(Configuration.of(PLATFORM, kept))


def test_a_timer_that_commit_check_confirmed_blocks_only_until_it_would_have_run_out():
    bench = Bench("junos")
    bench.type("configure", "set interfaces et-0/0/1 description x", "commit confirmed 10", "commit check", "exit")
    with pytest.raises(SwitchError, match="is not confirmed"):
        bench.apply()
    bench.let_timers_run_out()
    bench.apply()
    assert bench.left() == {}
    assert "description x" in bench.text()
