"""Verdicts and plans on the evidence of real managers, edited to show one fault at a time."""

import re

import pytest

from fabricops.engine.judge import judge
from fabricops.infiniband.opensm.adoption import sections_from_facts
from fabricops.infiniband.subnet.table_checks import partition_index0
from fabricops.jobs.partition_checks import partition_shared
from tests.support.subnet import PORT

OPTIONS, STARTED, PARTITIONS = "/etc/opensm/opensm.conf", "/run/opensm/started.conf", "/etc/opensm/partitions.conf"
SILENCE = [255, "sminfo: iberror: failed: query\n", ""]
AT_SM1, AT_SM2 = r"^sminfo .* -D 0$", r"^sminfo .* -D 0,"


def answer_of(guid, priority, state):
    number = {"DISCOVER": 1, "STANDBY": 2, "MASTER": 3}[state]
    said = f"sminfo: sm lid 1 sm guid {guid:#x}, activity count 9 priority {priority} state {number} SMINFO_{state}\n"
    return [0, said, ""]


def lose_master(subnet):
    subnet.answer(r"^sminfo", answer_of(subnet.guids["sm2:ib0"], 13, "MASTER"))
    subnet.answer(AT_SM1, SILENCE)
    subnet.note("sm2", "log")[:] = subnet.note("sm1", "log")


def changes(subnet, host="sm1", **options):
    return {each.setting: each for each in subnet.plan(**options).changes if each.subject.device == host}


def test_a_healthy_subnet_has_no_finding_and_no_change(subnet):
    assert subnet.verdicts() == subnet.verdicts("preflight") == []
    assert subnet.plan()[2:] == ((), (), ())


def test_a_stopped_master_is_one_finding_that_holds_no_job_back(subnet):
    lose_master(subnet)
    subnet.note("sm1", "manager")["process"] = None
    assert subnet.verdicts() == ["fail sm.master sm1"]
    [finding] = subnet.findings("preflight")
    assert (finding.status, finding.affects, finding.evidence) == ("warn", (), "OpenSM is not running on sm1")
    assert changes(subnet)["service"].impact == "brief"


def test_a_manager_without_a_link_is_blamed_on_its_port(subnet):
    subnet.answer(AT_SM2, SILENCE)
    subnet.port_file("sm2:ib0", "state", "1: DOWN")
    [finding] = subnet.findings()
    assert (finding.check, str(finding.subject), finding.fix) == (
        "sm.standby",
        "sm2:ib0",
        "reseat or replace its cable",
    )


def test_a_dead_standby_host_is_one_finding_and_is_never_fit(subnet):
    subnet.answer(AT_SM2, SILENCE)
    subnet.records["sm2"] = {"error": "Connection refused"}
    [finding] = subnet.findings()
    assert (finding.check, list(finding.affects)) == ("sm.standby", ["sm2"])
    assert "Connection refused" in finding.evidence
    assert "unknown device.reachable sm2" in subnet.verdicts("preflight")


def test_no_manager_fails_although_every_port_is_active(subnet):
    subnet.answer(r"^sminfo", SILENCE)
    for host in ("sm1", "sm2"):
        subnet.note(host, "manager")["process"] = None
    for purpose in ("drift", "preflight"):
        [finding] = subnet.findings(purpose)
        assert (finding.status, finding.observed, len(finding.affects)) == ("fail", "no subnet manager", 6)


def test_a_failover_under_way_is_told_as_one(subnet):
    subnet.answer(rf"{AT_SM1}|^sminfo {PORT}$", SILENCE)
    [finding] = subnet.findings()
    assert re.fullmatch(r"no master: sm2:ib0 \(0x\w+\) is standby", finding.observed)


def test_two_masters_fail(subnet):
    subnet.answer(AT_SM2, answer_of(subnet.guids["sm2:ib0"], 13, "MASTER"))
    assert subnet.verdicts("preflight") == ["fail sm.master compute"]


@pytest.mark.parametrize(("state", "status"), [("STANDBY", "warn"), ("MASTER", "fail")])
def test_a_stray_manager_is_named_by_its_port(subnet, state, status):
    stray = answer_of(subnet.guids["gpu003:rail1"], 15, state)
    subnet.note("sm1", "managers").append(77)
    subnet.records["sm1"]["commands"][f"sminfo {PORT} 77"] = stray
    if state == "MASTER":
        subnet.answer(rf"^sminfo {PORT}$", stray)
        subnet.answer(AT_SM1, answer_of(subnet.guids["sm1:ib0"], 14, "STANDBY"))
    assert subnet.verdicts("preflight") == [f"{status} sm.stray gpu003:rail1"]


@pytest.mark.parametrize(("engine", "status"), [("updn", "warn"), ("minhop", "fail")])
def test_the_engine_in_use_comes_from_the_log(subnet, engine, status):
    log = subnet.note("sm1", "log")
    log[-1] = log[-1].replace("ftree", engine)
    assert subnet.verdicts("preflight") == [f"{status} sm.routing compute"]
    assert subnet.verdicts() == ["fail sm.routing compute"]


def test_routing_from_before_the_last_election_is_no_evidence(subnet):
    subnet.note("sm1", "log").append("Dec 25 08:34:06 374058 [D110D6C0] 0x80 -> Entering MASTER state")
    assert subnet.verdicts() == ["unknown sm.routing compute"]


@pytest.mark.parametrize(
    "trouble", [{"error": "absent"}, {"error": "timed out"}, [0, "\x00garbage", ""], [255, "", "can't open UMAD port"]]
)
@pytest.mark.parametrize("tool", ["ibnetdiscover", "sminfo", "sl2vl", "vlarb", "perfquery", "iblinkinfo", "saquery"])
def test_a_tool_that_is_missing_denied_late_or_garbled_is_unknown(subnet, tool, trouble):
    subnet.answer(rf"\b{tool} ", trouble)
    assert {finding.status for finding in subnet.findings()} == {"unknown"}


@pytest.mark.parametrize(
    ("old", "new", "setting", "impact", "how"),
    [
        ("polling_retry_number: 2", "polling_retry_number: 3", "polling_retry_number", "none", "reloads"),
        ("options: {", "options: {transaction_timeout: 400, ", "transaction_timeout", "brief", "restarts"),
        ("weight: 64", "weight: 32", "qos_vlarb_low", "brief", "reloads"),
        ("[ftree, updn]", "[updn]", "routing_engine", "disruptive", "restarts"),
        ("options: {", "options: {lmc: 1, ", "lmc", "disruptive", "restarts"),
    ],
)
def test_the_plan_tells_a_reload_from_a_restart(subnet, old, new, setting, impact, how):
    subnet.intend(old, new)
    [change] = changes(subnet).values()
    assert (change.setting, change.impact, change.detail) == (setting, impact, f"apply {how} OpenSM")
    assert len(change.affects) == (6 if impact == "disruptive" else 0)


def test_an_option_that_waits_for_a_restart_is_drift_before_it_bites(subnet):
    subnet.rewrite("sm1", OPTIONS, "routing_engine ftree,updn", "routing_engine minhop")
    [finding] = subnet.findings()
    assert (finding.item, finding.observed) == ("routing_engine", "minhop after reboot")
    change = changes(subnet)["routing_engine"]
    assert (change.persist_only, change.impact) == (True, "none")


def test_a_file_that_was_mended_without_a_restart_is_still_drift(subnet):
    subnet.rewrite("sm2", STARTED, "routing_engine ftree,updn", "routing_engine minhop")
    change = changes(subnet, "sm2")["routing_engine"]
    assert (change.before, change.impact) == ("minhop", "none")  # the master routes as intended already


@pytest.mark.parametrize(
    ("new", "detail", "impact", "affects"),
    [
        ('full: "gpu[002-004]"', "would gain full access: gpu002", "none", ()),
        ('full: "gpu003,gpu004:rail0"', "would lose access: gpu004:rail1", "disruptive", ("gpu004",)),
        ("full: gpu003, limited: gpu004", "would lose full access: gpu004", "disruptive", ("gpu004",)),
        ('full: "gpu[003-004]", membership: limited', "would gain limited access: gpu[001-002],sm[1-2]", "none", ()),
        ('full: "gpu[003-004]", index0: true', "", "disruptive", ("gpu003", "gpu004")),
    ],
)
def test_the_plan_says_who_gains_and_who_loses_access(subnet, new, detail, impact, affects):
    subnet.intend('full: "gpu[003-004]"', new)
    for host in ("sm1", "sm2"):
        [change] = changes(subnet, host).values()
        assert (change.detail or "", change.impact, change.affects) == (detail, impact, affects)


def test_a_changed_ipoib_group_needs_a_restart(subnet):
    subnet.intend("ipoib: true", "ipoib: true, mtu: 4096")
    change = changes(subnet)["partition team-a"]
    assert (change.detail, change.affects) == ("apply restarts OpenSM", ("gpu001", "gpu002"))


def test_a_member_that_does_not_answer_stays_in_its_partition(subnet):
    """The hazard auto-partition-members-lost."""
    subnet.records["gpu004"] = {"error": "timed out"}
    assert subnet.plan().changes == ()
    subnet.intend('full: "gpu[003-004]"', "full: gpu003")
    assert changes(subnet)["partition team-b"].affects == ("gpu004",)


def test_an_undeclared_partition_goes_only_with_prune(subnet):
    subnet.intend('      team-b: {pkey: "0x0020", full: "gpu[003-004]"}\n', "")
    assert (subnet.plan().changes, len(subnet.plan().withheld)) == ((), 2)
    change = changes(subnet, prune=True)["partition 0x0020"]
    assert (change.after, change.detail) == (None, "would lose access: gpu[003-004]")


def test_a_member_without_a_guid_blocks_its_partition_alone(subnet):
    subnet.intend("gpu004:rail1:", "#", "identities.yml")
    subnet.intend('full: "gpu[001-002]"', 'full: "gpu[001-003]"')
    plan = subnet.plan()
    assert {each.setting for each in plan.changes} == {"partition team-a"}
    assert {(each.change.setting, each.reason.partition(":")[0]) for each in plan.withheld} == {
        ("partition team-b", "no GUID is known for gpu004")
    }


def test_an_unmanaged_section_is_checked_and_never_changed(subnet):
    subnet.intend("      routing: [ftree, updn]", "      managed: false\n      routing: [updn]")
    assert subnet.plan()[2:] == ((), (), ())
    assert subnet.verdicts() == ["fail sm.options sm1", "fail sm.options sm2"]


def test_a_build_other_than_the_declared_one_is_never_swapped(subnet):
    subnet.intend("      routing:", "      build: nvidia\n      routing:")
    plan = subnet.plan()
    assert plan.changes == ()
    assert {each.reason for each in plan.withheld} == {
        "install the nvidia build of OpenSM, or set `build: upstream` in intent"
    }


def test_managers_have_to_agree_in_what_intent_leaves_open(subnet):
    text = (subnet.folder / "intent/fabric.yml").read_text()
    subnet.intend(text[text.index("    partitions:") : text.index("    traffic_classes:")], "")
    assert subnet.verdicts() == []
    subnet.rewrite("sm2", PARTITIONS, "0x0020", "0x0021")
    assert subnet.verdicts() == ["fail sm.agreement sm2"]


def test_a_subnet_that_has_failed_open_is_one_finding(subnet):
    subnet.answer(" pkeys ", lambda text: re.sub(r"0x80\w\w", "0x0000", text).replace("0x7fff", "0xffff"))
    assert subnet.verdicts("preflight") == ["fail partition.isolation compute"]
    subnet.rewrite("sm1", PARTITIONS, "SELF=full;", "SELF=full")
    assert subnet.verdicts() == ["fail sm.partition-file sm1"]


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [("0x8020", "0x0020", "fail"), ("0x8020", "0x0000", "fail"), ("0x8020 0x0000", "0x8020 0x8010", "warn")],
)
def test_a_port_s_keys_are_read_back_from_the_subnet(subnet, old, new, status):
    subnet.answer(" pkeys 0,1,4 ", lambda text: text.replace(old, new))
    assert subnet.verdicts("preflight") == [f"{status} partition.keys gpu004:rail0"]
    assert list(changes(subnet)) == ["fabric tables"]


def test_without_the_subnet_s_answer_keys_come_from_sysfs(subnet):
    subnet.answer(" pkeys ", {"error": "timed out"})
    assert subnet.verdicts() == []
    subnet.records["gpu001"]["notes"]["/sys/class/infiniband/mlx5_0/ports/1/pkeys"]["value"]["1"] = "0x80"
    assert subnet.verdicts() == ["unknown partition.keys gpu001:rail0"]


def test_a_job_needs_its_key_in_the_same_slot_on_every_rail(subnet):
    job = {"nodes": ["gpu003", "gpu004"], "partition": "team-b"}
    assert subnet.verdicts("preflight", **job) == []
    subnet.answer(r" pkeys 0,1,21,3,4 ", lambda text: text.replace("0x8020 0x0000", "0x0000 0x8020"))
    assert subnet.verdicts("preflight", **job) == ["fail partition.job gpu004:rail1"]
    assert len(subnet.verdicts("preflight", nodes=["gpu001"], partition="team-b")) == 2


def test_lanes_are_read_back_from_the_ports(subnet):
    subnet.answer(" sl2vl 0,1 21", lambda text: text.replace("| 0| 1|", "| 0| 0|"))
    subnet.answer(" vlarb 0,1,1 ", lambda text: text.replace("0x40", "0x0 "))
    levels, weights = subnet.findings("preflight")
    assert (levels.check, levels.evidence) == ("sm.sl2vl", "1 of 8 sampled ports differ: leaf01:21")
    assert (weights.expected, weights.observed) == ("0:192,1:64", "0:192")


def test_nvidias_standby_that_ties_with_the_first_manager_is_not_told_to_restart_it(subnet):
    subnet.intend("    subnet_manager:\n", "    subnet_manager:\n      build: nvidia\n")
    subnet.answer(r"^sminfo", answer_of(subnet.guids["sm2:ib0"], 14, "MASTER"))
    subnet.answer(AT_SM1, answer_of(subnet.guids["sm1:ib0"], 14, "STANDBY"))
    for host in ("sm1", "sm2"):
        subnet.note(host, "log")[:] = ["Oct 23 19:07:05 930178 [6EBFF6C0] 0x03 -> OpenSM 5.26.1"]
    found = {(each.check, each.item): each for each in subnet.findings()}
    assert "give sm1 a higher one" in found["sm.master", None].fix
    assert ("sm.service", "build") not in found
    drafted = sections_from_facts(subnet.facts(), "compute", {})[0]["subnet_manager"]
    assert (drafted["build"], drafted["hosts"]["sm2"]["priority"]) == ("nvidia", 13)


def test_a_port_with_another_subnet_prefix_is_named(subnet):
    subnet.port_file("gpu003:rail1", "gids/0", "fe80:0000:0000:0001:0002:c903:0000:0001")
    [found] = [each for each in subnet.findings() if each.check == "sm.subnet-prefix"]
    assert (found.status, found.observed, set(found.affects)) == ("fail", "0xfe80000000000001", {"gpu003"})


def test_a_partition_that_is_to_come_first_does(subnet):
    subnet.intend('full: "gpu[003-004]"', 'full: "gpu[003-004]", index0: true')

    def late():
        return [str(each.subject) for each in judge(subnet.facts(), checks=[partition_index0]).findings]

    assert {subject.partition(":")[0] for subject in late()} == {"gpu003", "gpu004"}
    subnet.answer(" pkeys ", lambda text: text.replace("0x7fff 0x8020", "0x8020 0x7fff"))
    assert late() == []


@pytest.mark.parametrize(("nodes", "status"), [(["gpu001", "gpu002"], "pass"), (["gpu001", "gpu003"], "fail")])
def test_a_jobs_nodes_share_a_partition(subnet, nodes, status):
    facts = subnet.facts("preflight", nodes=nodes)
    facts.scope = facts.scope._replace(job="7")
    assert [each.status for each in judge(facts, keep_all=True, checks=[partition_shared]).findings] == [status]
