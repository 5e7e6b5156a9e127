"""Switches, cables and the counters of switch ports, on the evidence of a simulated subnet."""

import re

import pytest

from fabricops.infiniband.subnet.counters import readers_without_baseline
from fabricops.infiniband.subnet.port_checks import port_counts
from tests.support.subnet import PORT


def query_of(subnet, switch, records=None):
    """The command that read a switch's counters, and its ports."""
    tables = (records or subnet.records)["sm1"]["notes"]["tables compute"]["value"]
    [(lid, ports)] = [(lid, ports) for guid, lid, _, ports in tables["port counters"] if guid == subnet.guids[switch]]
    return f"perfquery {PORT} {lid} {','.join(map(str, ports))}", ports


def count(subnet, switch, ports, records=None, lost=()):
    """What perfquery prints of a switch, given each port's counters."""
    command, asked = query_of(subnet, switch, records)
    text = ""
    for port in (port for port in asked if port not in lost):
        text += f"# Port counters: Lid 2 port {port} (CapMask: 0x1300)\n"
        text += "".join(f"{name}:....{n}\n" for name, n in {"PortXmitWait": 0, **ports.get(port, {})}.items())
    (records or subnet.records)["sm1"]["commands"][command] = [0, text, ""]


def fall_back(subnet):
    log = subnet.note("sm1", "log")
    log[-1] = log[-1].replace("ftree", "updn")


@pytest.mark.parametrize(
    ("before", "after", "verdicts"),
    [
        (0, 5000, ["fail link.switch-errors leaf01:2"]),
        (5000, 5000, []),
        (5000, 5100, []),
        (60000, 4000, ["warn link.switch-errors leaf01:2"]),
        (65535, 65535, ["warn link.switch-errors leaf01:2"]),
    ],
    ids=["grown", "old", "slowly", "reset", "saturated"],
)
def test_errors_are_judged_by_their_growth(subnet, before, after, verdicts):
    count(subnet, "leaf01", {2: {"SymbolErrorCounter": before}}, subnet.baseline)
    count(subnet, "leaf01", {2: {"SymbolErrorCounter": after}})
    assert subnet.verdicts() == verdicts
    assert all(set(finding.affects) == {"gpu002"} for finding in subnet.findings())


def test_a_first_reading_is_only_a_baseline(subnet):
    count(subnet, "leaf01", {2: {"SymbolErrorCounter": 5000}})
    subnet.baseline = None
    assert subnet.verdicts() == []


def test_a_baseline_from_before_the_subnet_was_up_is_to_be_replaced(subnet):
    assert readers_without_baseline(subnet.facts()) == set()
    subnet.baseline["sm1"]["notes"]["tables compute"]["value"]["port counters"] = []
    assert readers_without_baseline(subnet.facts()) == {"sm1"}


def test_the_errors_of_a_host_that_rebooted_are_not_its_cable_s(subnet):
    count(subnet, "leaf01", {2: {"SymbolErrorCounter": 5000, "LinkDownedCounter": 1}})
    assert subnet.verdicts() == ["fail link.switch-errors leaf01:2"]
    subnet.records["gpu002"]["boot_id"] = "another"
    assert subnet.verdicts() == []


@pytest.mark.parametrize(("drops", "status"), [(1, "warn"), (4, "fail")])
def test_an_uplink_that_flaps_is_one_finding_for_both_ends(subnet, drops, status):
    count(subnet, "leaf01", {21: {"LinkDownedCounter": drops, "PortXmitDiscards": 9000}})
    count(subnet, "spine01", {1: {"LinkDownedCounter": drops}})
    assert subnet.verdicts() == [f"{status} link.switch-flaps leaf01:21"]


def test_discards_on_a_link_that_stayed_up_warn(subnet):
    count(subnet, "leaf01", {3: {"PortXmitDiscards": 9000}})
    assert subnet.verdicts() == ["warn link.switch-discards leaf01:3"]


def test_waits_count_only_against_the_other_uplinks(subnet):
    count(subnet, "leaf01", {port: {"PortXmitWait": 2 * 10**9 + port} for port in range(21, 25)})
    assert subnet.verdicts() == []
    count(subnet, "leaf01", {21: {"PortXmitWait": 3 * 10**9}, 22: {"PortXmitWait": 10**7}})
    assert subnet.verdicts() == ["warn link.switch-congestion leaf01:21"]


def test_a_preflight_leaves_other_nodes_cables_out(subnet):
    count(subnet, "leaf01", {2: {"PortRcvErrors": 900}})
    assert subnet.verdicts("preflight", nodes=["gpu001", "gpu003"]) == []
    assert subnet.verdicts("preflight", nodes=["gpu001", "gpu002"]) == ["fail link.switch-errors leaf01:2"]


def test_an_uplink_that_the_manager_has_not_set_up_fails(subnet):
    subnet.answer("^iblinkinfo", lambda text: re.sub(r'("\s+\d+\s+22\[.*)Active', r"\1Initialize", text, count=1))
    [finding] = subnet.findings()
    assert (finding.check, finding.subject.port, finding.observed) == ("link.switch-state", "22", "Initialize")


def kill_leaf02(subnet):
    gone = [f"{subnet.guids[name]:x}" for name in subnet.guids if re.search("leaf02|rail1|sm2", name)]

    def without_leaf(text):
        blocks = [block for block in text.split("\n\n") if not re.search(rf"(?m)^\[1\]\(({'|'.join(gone)})\)", block)]
        blocks = [block for block in blocks if not re.search(r'(?m)^Switch.*"leaf02"', block)]
        return re.sub(r'(?m)^\[.*"leaf02".*\n?', "", "\n\n".join(blocks))

    subnet.answer("^ibnetdiscover", without_leaf)
    subnet.note("sm1", "managers").pop()
    for end in (name for name in subnet.guids if re.search("rail1|sm2", name)):
        subnet.port_file(end, "state", "1: DOWN")


def declare_leaf02_absent(subnet):
    subnet.intend('"leaf[01-02]": {', "leaf02: {role: leaf, ports: 40, state: absent}\n      leaf01: {")


@pytest.mark.parametrize("observed", ["missing", "declared absent"])
def test_a_dead_leaf_is_one_finding_with_its_nodes(subnet, observed):
    kill_leaf02(subnet)
    fall_back(subnet)
    if observed == "declared absent":
        declare_leaf02_absent(subnet)
    for purpose in ("drift", "preflight"):
        [finding] = subnet.findings(purpose)
        assert (finding.check, str(finding.subject), finding.observed) == ("switch.present", "leaf02", observed)
        assert sorted(finding.affects) == ["gpu001", "gpu002", "gpu003", "gpu004", "sm2"]
        assert "link.state, sm.routing, sm.standby" in finding.evidence


def test_an_absent_leaf_that_runs_is_no_excuse_for_a_dead_link(subnet):
    declare_leaf02_absent(subnet)
    assert subnet.verdicts() == []
    subnet.port_file("gpu003:rail1", "state", "1: DOWN")
    assert subnet.verdicts() == ["fail link.state gpu003:rail1"]


def test_a_swapped_pair_is_one_finding_with_both_nodes(subnet):
    subnet.intend('a: "sm1:ib0", b: "leaf01:20"', 'a: "sm1:ib0", b: "leaf02:20" ')
    subnet.intend('a: "sm2:ib0", b: "leaf02:20"', 'a: "sm2:ib0", b: "leaf01:20"')
    [finding] = subnet.findings()
    assert (finding.check, sorted(finding.affects)) == ("cable.peer", ["sm1", "sm2"])
    assert finding.fix == "swap the cables in leaf01:20 and leaf02:20"
    assert "sm2:ib0" in finding.evidence


@pytest.mark.parametrize(
    ("lost", "observed"),
    [
        ('- cable: {a: "sm2:ib0"', "1 live cable that the plan lacks"),
        ("- uplinks:", "the plan has no cable between switches: 8 not checked"),
    ],
)
def test_cables_that_intent_has_lost_are_drift(subnet, lost, observed):
    subnet.intend("max_oversubscription: 1.5", "")
    subnet.intend(lost, f"# {lost}")
    assert [(each.check, each.observed) for each in subnet.findings()] == [("cable.unplanned", observed)]


def test_a_host_s_cable_is_no_excuse_for_a_routing_fallback(subnet):
    subnet.intend('b: "leaf01:20"', 'b: "leaf01:19"')
    fall_back(subnet)
    assert subnet.verdicts() == ["fail cable.peer sm1:ib0", "fail sm.routing compute"]


def test_a_port_that_gave_no_counters_is_unknown_and_holds_nobody_back(subnet):
    count(subnet, "spine01", {1: {"SymbolErrorCounter": 5000}}, lost=[4])
    assert subnet.verdicts("preflight") == ["fail link.switch-errors spine01:1", "unknown subnet.counters spine01:4"]
    assert {end.port for end, *_ in port_counts(subnet.facts()) if end.device == "spine01"} == {"1", "2", "3"}
    harmful, unread = subnet.findings("preflight")
    assert ("list spine01:1 under `out_of_service`" in harmful.fix, unread.affects) == (True, ())


def test_a_port_that_the_baseline_lacks_has_not_grown(subnet):
    count(subnet, "spine01", {}, subnet.baseline, lost=[4])
    count(subnet, "spine01", {4: {"SymbolErrorCounter": 5000}})
    assert subnet.verdicts() == []
    assert readers_without_baseline(subnet.facts()) == {"sm1"}


def test_the_counters_of_an_earlier_release_are_a_baseline(subnet):
    guid, record = subnet.guids["leaf01"], subnet.baseline["sm1"]
    record["notes"]["tables compute"]["value"] = {"pkeys": [], "lanes": [], "counters": [[guid, "0,1"]]}
    text = f"   GUID {guid:#x} port 2: [SymbolErrorCounter == 5000]\n## Summary: 1 nodes checked, 1 bad nodes found\n"
    text += "##          41 ports checked, 1 ports have errors beyond threshold\n"
    record["commands"][f"ibqueryerrors {PORT} --skip-sl --threshold-file /dev/null -D 0,1"] = [1, text, ""]
    count(subnet, "leaf01", {2: {"SymbolErrorCounter": 5000}, 3: {"SymbolErrorCounter": 5000}})
    assert subnet.verdicts() == ["fail link.switch-errors leaf01:3"]


def test_a_routing_fallback_belongs_to_the_warning_of_the_cable_that_caused_it(subnet):
    ends = rf'(?m)^.*({subnet.guids["spine01"]:x}"\[1\]|{subnet.guids["leaf01"]:x}"\[21\]).*\n'
    subnet.answer("^ibnetdiscover", lambda text: re.sub(ends, "", text))
    log = subnet.note("sm1", "log")
    log[-1] = log[-1].replace("ftree", "minhop")
    assert subnet.verdicts("preflight") == ["warn cable.peer leaf01:21"]
    assert subnet.verdicts() == ["fail cable.peer leaf01:21"]
    assert subnet.verdicts("preflight", nodes=["gpu001"]) == ["warn sm.routing compute"]


def test_a_replaced_spine_is_drift_and_stops_no_job(subnet):
    subnet.intend(f"{subnet.guids['spine02']:#018x}", "0x00000000000000aa", "identities.yml")
    assert subnet.verdicts() == ["fail switch.identity spine02"]
    assert subnet.verdicts("preflight") == ["warn switch.identity spine02"]


def test_a_fallback_that_no_lost_link_explains_fails_a_job(subnet):
    log = subnet.note("sm1", "log")
    log[-1] = log[-1].replace("ftree", "minhop")
    assert subnet.verdicts("preflight", nodes=["gpu001"]) == ["fail sm.routing compute"]


def test_a_list_of_managers_that_is_refused_holds_nobody_back(subnet):
    subnet.answer("^saquery", [5, "", "ERROR: Query result returned 0x0700"])
    assert [(each.check, each.status, each.affects) for each in subnet.findings()] == [("sm.stray", "unknown", ())]


@pytest.mark.parametrize("switch", ["leaf01", "spine02"])
def test_a_run_that_is_narrowed_to_a_switch_faults_no_host(subnet, switch):
    subnet.records = {name: record for name, record in subnet.records.items() if name.startswith("sm")}
    assert subnet.verdicts(switches=[switch]) == []
