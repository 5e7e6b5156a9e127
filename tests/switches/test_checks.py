"""Verdicts and plans for two leaves and a spine, from what their emulators show."""

import pytest

from fabricops.deploy.area import Batch
from fabricops.deploy.areas.switch_qos import SwitchQosArea
from fabricops.deploy.switches import commands_of
from fabricops.deploy.views import commands_text
from fabricops.engine.catalogue import built_in_checks
from fabricops.engine.judge import judge
from fabricops.engine.plan import plan
from fabricops.lab.switches.emulator import Port
from fabricops.switches.port_checks import switch_balance
from fabricops.switches.qos.desired import desired_of
from fabricops.switches.recording import record_switch
from tests.support.sites import facts_of, site_from
from tests.support.switches import Bench, Direct

INTENT = """
fabrics:
  compute:
    kind: roce
    rate_gbps: 400
    mtu: 9000
    qos: {mode: lossless, dscp: 26, priority: 3, watchdog: {detect_ms: 200, restore_ms: 400}}
    switches:
      leaf1: {role: leaf, platform: cumulus, ports: 4, port_name: "swp{n}"}
      leaf2: {role: leaf, platform: eos, ports: 4, port_name: "Ethernet{n}/1"}
      "spine[1-2]": {role: spine, platform: sonic, ports: 4, port_name: "Ethernet{n}"}
    cabling:
      - rails: {nodes: gpu1, leaves: "leaf[1-2]", first_port: 1}
      - uplinks: {lower: "leaf[1-2]", upper: "spine[1-2]", links: 1, lower_first_port: 2, upper_first_port: 1}
node_types:
  gpu:
    nics:
      rail0: {pci: "0000:18:00.0", fabric: compute, rail: 0}
      rail1: {pci: "0000:40:00.0", fabric: compute, rail: 1}
nodes:
  gpu1: {type: gpu}
"""
OURS = ("qos", "transaction", "link", "discards", "watchdog", "pauses", "errors")


class Fabric:
    def __init__(self, folder, intent=INTENT, configured=True):
        self.site, self.benches = site_from(folder, intent), {}
        for name, switch in self.site.switches.items():
            bench = self.benches[name] = Bench(switch.platform, switch.qos)
            bench.desired = desired_of(self.site.fabrics["compute"], switch)
            if configured:
                bench.apply()
        self.baseline = self.records(1)

    def records(self, time):
        read = {name: record_switch(Direct(each), each.platform, each.ports) for name, each in self.benches.items()}
        return {name: record | {"time": time} for name, record in read.items()}

    def facts(self, baseline=True):
        return facts_of(self.site, self.records(3601), baseline=self.baseline if baseline else None)

    def findings(self, **options):
        checks = [each for each in built_in_checks() if each.id.removeprefix("switch.") in OURS]
        return judge(self.facts(**options), checks=checks).findings

    def said(self, **options):
        return [(each.check, str(each.status), str(each.subject), each.item) for each in self.findings(**options)]

    def plan(self):
        return plan(self.facts(), only=["switch-qos"])

    def set_port(self, end, **fields):
        name, port = end.split(":")
        self.benches[name].links[port] = Port(True)._replace(**fields)


@pytest.fixture
def fabric(tmp_path):
    return Fabric(tmp_path)


def test_a_healthy_fabric_has_no_finding_and_no_change(fabric):
    assert fabric.said() == fabric.said(baseline=False) == []
    assert fabric.plan().changes == ()


def test_one_wrong_port_is_named_and_one_wrong_map_is_one_finding(fabric):
    fabric.benches["spine1"].spoil("pfc", "Ethernet2")
    fabric.benches["leaf1"].spoil("priority")
    assert fabric.said() == [
        ("switch.qos", "fail", "leaf1", "priority"),
        ("switch.qos", "fail", "spine1:Ethernet2", "pfc"),
    ]
    assert [set(each.affects) for each in fabric.findings()] == [{"gpu1"}] * 2


def test_an_unsaved_change_is_drift_that_saving_alone_mends(fabric):
    bench = fabric.benches["leaf2"]
    bench.state["startup"] = Bench("eos").state["startup"]
    assert {each.observed.endswith("after reboot") for each in fabric.findings()} == {True}
    assert {(each.persist_only, str(each.impact)) for each in fabric.plan().changes} == {(True, "none")}
    assert not any(line.startswith("configure") for line in bench.apply())
    assert fabric.said() == []


def test_an_unmanaged_switch_is_checked_and_never_changed(tmp_path):
    fabric = Fabric(tmp_path, INTENT.replace("platform: eos,", "platform: eos, managed: false,"))
    fabric.benches["leaf2"].spoil("mtu")
    assert fabric.said() == [("switch.qos", "fail", "leaf2:Ethernet1/1", "mtu")]
    assert fabric.plan().changes == ()


def test_a_port_that_the_switch_lacks_is_withheld(fabric):
    del fabric.benches["leaf1"].links["swp2"]
    assert fabric.said() == [("switch.qos", "fail", "leaf1:swp2", "port")]
    assert ["break out" in each.reason for each in fabric.plan().withheld] == [True]


def test_a_configuration_that_is_refused_is_unknown(fabric):
    records = fabric.records(2)
    records["leaf2"]["commands"]["show running-config"] = {"error": "it was refused: % Authorization denied"}
    made = plan(facts_of(fabric.site, records), only=["switch-qos"])
    assert made.changes == ()
    assert ["Authorization" in each.evidence for each in made.unknown if str(each.subject) == "leaf2"] == [True]


@pytest.mark.parametrize("end", ["leaf1:swp2", "leaf2:Ethernet2/1", "spine1:Ethernet1"])
def test_counters_are_judged_by_their_growth(fabric, end):
    fabric.set_port(end, counters={"discards": 5})
    assert fabric.said() == [("switch.discards", "fail", end, None)]
    assert fabric.said(baseline=False) == []
    fabric.baseline = fabric.records(1)
    assert fabric.said() == []


@pytest.mark.parametrize(
    ("end", "fields", "expected"),
    [
        ("leaf1:swp1", {"counters": {"stormed": 1, "watchdog_storms": 1, "discards": 9}}, ("switch.watchdog", "fail")),
        ("spine1:Ethernet1", {"counters": {"watchdog_storms": 1}}, ("switch.watchdog", "fail")),
        ("leaf1:swp1", {"counters": {"pause_received": 10**8}}, ("switch.pauses", "fail")),
        ("leaf1:swp1", {"counters": {"pause_received": 10**8, "packets_sent": 1}}, ("switch.pauses", "warn")),
        ("leaf1:swp1", {"counters": {"pause_received": 5000, "ecn_marked": 10**6}}, None),
        ("leaf2:Ethernet1/1", {"counters": {"receive_errors": 500}}, ("switch.errors", "fail")),
        ("leaf2:Ethernet2/1", {"counters": {"link_downs": 5}}, ("switch.errors", "fail")),
        ("leaf2:Ethernet1/1", {"counters": {"link_downs": 5}}, None),
        ("leaf1:swp2", {"rate_gbps": 200}, ("switch.link", "fail")),
        ("spine1:Ethernet1", {"up": False, "enabled": False}, ("switch.link", "fail")),
        ("leaf1:swp2", {"up": False, "fec": "off"}, ("switch.link", "fail")),
        ("leaf1:swp4", {"up": False, "enabled": False}, None),
    ],
)
def test_ports(fabric, end, fields, expected):
    fabric.set_port(end, **fields)
    assert [each[:3] for each in fabric.said()] == ([(*expected, end)] if expected else [])


def test_discards_of_a_whole_port_only_warn(tmp_path):
    nxos = 'platform: nxos, ports: 4, port_name: "Ethernet1/{n}"'
    fabric = Fabric(tmp_path, INTENT.replace('platform: sonic, ports: 4, port_name: "Ethernet{n}"', nxos))
    fabric.set_port("spine1:Ethernet1/1", counters={"discards": 5})
    assert fabric.said() == [("switch.discards", "warn", "spine1:Ethernet1/1", None)]


def test_leaves_go_first_and_never_two_spines_at_once(tmp_path):
    """auto-switch-qos-reload"""
    fabric = Fabric(tmp_path, INTENT + 'rollout: {batch: "100%"}\n', configured=False)
    changes = fabric.plan().changes
    everything = Batch("switch-qos", fabric.site, None, tuple(reversed(fabric.benches)), changes, None, None, None)
    waves = list(SwitchQosArea().waves(everything))
    assert [wave.devices for wave in waves] == [("leaf2",), ("leaf1",), ("spine2",), ("spine1",)]
    assert {change for wave in waves for change in wave.changes} == set(changes)


def _said_with(fabric, name, command, reply):
    records = fabric.records(3601)
    records[name]["commands"][command] = reply
    checks = [each for each in built_in_checks() if each.id.removeprefix("switch.") in OURS]
    findings = judge(facts_of(fabric.site, records, baseline=fabric.baseline), checks=checks).findings
    return [(each.check, str(each.status), str(each.subject)) for each in findings]


@pytest.mark.parametrize(
    ("name", "command", "reply", "expected"),
    [
        ("spine1", "show pfcwd stats", [1, "RuntimeError: Unable to connect", ""], [("watchdog", "spine1")]),
        ("leaf1", "nv show interface swp1 qos pfc-watchdog", [1, "Error: no nvued", ""], [("watchdog", "leaf1:swp1")]),
        ("leaf1", "nv show interface swp1 qos pfc-watchdog", [0, "", ""], [("watchdog", "leaf1:swp1")]),
        ("leaf1", "nv show interface swp2 qos pfc-watchdog", {"error": "no time"}, [("watchdog", "leaf1:swp2")]),
        ("spine1", "show pfc counters", [1, "Traceback", ""], [("pauses", "spine1")]),
        ("leaf2", "show interfaces counters queue drops | json", [1, "% Denied", ""], [("discards", "leaf2")]),
        ("leaf2", "show interfaces counters queue drops | json", [1, "% Invalid input", ""], []),
        ("spine1", "show queue wredcounters --json", [2, "No such command", ""], []),
    ],
)
def test_a_failed_read_is_unknown_and_a_command_that_the_release_lacks_is_not(fabric, name, command, reply, expected):
    assert _said_with(fabric, name, command, reply) == [(f"switch.{check}", "unknown", at) for check, at in expected]


def test_a_deadline_drops_counters_before_watchdogs():
    bench, turns = Bench("cumulus"), iter(range(100))
    record = record_switch(Direct(bench), bench.platform, bench.ports, lambda: next(turns) < len(bench.ports))
    dropped = [command for command, reply in record["commands"].items() if isinstance(reply, dict)]
    assert dropped == [f"nv show interface {port} counters -o json" for port in bench.ports]


def test_a_plan_has_the_very_lines_that_apply_sends(tmp_path):
    fabric = Fabric(tmp_path, configured=False)
    shown = commands_of(fabric.facts(), fabric.plan().changes)
    assert list(shown) == sorted(fabric.benches)
    assert "Commands for spine[1-2]:\n  sudo -n sonic-db-cli CONFIG_DB HSET" in commands_text(shown)
    for name, lines in shown.items():
        sent, lines = fabric.benches[name].apply(), [line.strip() for line in lines]
        assert sent[sent.index(lines[0]) :][: len(lines)] == lines
    assert commands_of(fabric.facts(), fabric.plan().changes) == {}


@pytest.mark.parametrize(("billions", "status"), [(2, "pass"), (9, "warn")])
def test_a_leafs_uplinks_share_its_traffic(fabric, billions, status):
    fabric.set_port("leaf1:swp2", counters={"packets_sent": 10**9})
    fabric.set_port("leaf1:swp3", counters={"packets_sent": billions * 10**9})
    findings = judge(fabric.facts(), keep_all=True, checks=[switch_balance]).findings
    assert [each.status for each in findings if each.subject.device == "leaf1"] == [status]
