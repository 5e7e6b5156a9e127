"""Verdicts, common causes and waivers, on checks made for the purpose."""

import pytest

from fabricops.engine.judge import judge
from fabricops.jobs.fitness import fitness
from fabricops.model.change import Comparison
from fabricops.model.check import check, compares
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import each_fabric, each_node
from fabricops.model.finding import Explains, Status, Subject, failed, passed, unknown, warned
from tests.support.sites import facts_of, site_from

INTENT = """
node_types: {gpu: {nics: {rail0: {device: mlx5_0, fabric: f}}}}
nodes: {"n[1-3]": {type: gpu}}
fabrics: {f: {kind: infiniband}}
"""
NODES = ["n1", "n2", "n3"]
TODAY = 1_798_200_000  # 2026-12-25, noon


@pytest.fixture
def judged(tmp_path):
    def run(*checks, more="", purpose="drift", time=TODAY):
        site = site_from(tmp_path, INTENT + more)
        return judge(facts_of(site, {name: {} for name in NODES}, purpose=purpose, time=time), checks=checks)

    return run


def saying(id, vital=False, **by_node):
    def function(target):
        said = by_node.get(target.node.name, passed())
        if isinstance(said, Exception):
            raise said
        return said

    return check(id, over=each_node, vital=vital)(function)


def listed(report):
    return [(each.check, str(each.subject), each.status) for each in report.findings]


BAD = failed(1, 2, "mend it")


@pytest.mark.parametrize(
    ("said", "status", "exit_status"),
    [
        ({}, "pass", 0),
        ({"n1": warned(1, 2, "look")}, "warn", 0),
        ({"n1": Unreadable("denied")}, "unknown", 3),
        ({"n1": Unreadable("denied"), "n2": BAD}, "fail", 1),
        ({"n1": Inapplicable("no such tool")}, "pass", 0),
        (dict.fromkeys(NODES, Inapplicable("no such tool")), "unknown", 3),
    ],
)
def test_the_overall_verdict(judged, said, status, exit_status):
    report = judged(saying("a", **said))
    assert (report.status, report.exit_status) == (status, exit_status)


def test_a_check_that_crashes_is_unknown_and_hides_nothing(judged, monkeypatch):
    monkeypatch.delenv("FABRICOPS_DEBUG")
    report = judged(saying("a", n1=KeyError("x"), n2=BAD, n3=True))
    assert listed(report) == [("a", "n2", "fail"), ("a", "n1", "unknown"), ("a", "n3", "unknown")]


def test_preflight_judges_what_runs_and_drift_also_what_a_reboot_brings(judged):
    setting = compares("a", area="roce", over=each_fabric)(lambda _: Comparison("trust", "dscp", "dscp", "pcp"))
    assert judged(setting, purpose="preflight").status is Status.PASS
    assert [each.observed for each in judged(setting).findings] == ["pcp after reboot"]


def test_symptoms_fold_into_their_cause(judged):
    explains = Explains(("link.*",), ("n1", "n2"))
    cause = saying("dead", n3=BAD._replace(subject=Subject("f", "leaf"), affects=(), explains=explains))
    report = judged(cause, saying("link.x", n1=BAD, n2=BAD, n3=BAD), saying("other", n1=BAD))
    assert listed(report) == [("dead", "leaf", "fail"), ("other", "n1", "fail"), ("link.x", "n3", "fail")]
    assert set(report.findings[0].affects) == {"n1", "n2"}


def test_a_cause_never_hides_a_worse_verdict(judged):
    cause = saying("maybe", n1=unknown("unread", explains=Explains(("*",), ("n2",))))
    assert ("b", "n2", "fail") in listed(judged(cause, saying("b", n2=BAD)))


def test_a_folded_unknown_still_keeps_its_node_from_being_fit(judged):
    cause = saying("dead", n1=BAD._replace(explains=Explains(("b",), ("n2",))))
    report = judged(cause, saying("b", n2=Unreadable("denied")), purpose="preflight")
    assert listed(report) == [("dead", "n1", "fail")]
    assert fitness(report, NODES) == (["n3"], ["n1"], ["n2"], [])


WAIVER = "waivers: [{check: a, subject: n1, reason: ticket 7, expires: 2026-12-25%s}]"


def test_a_waiver_holds_through_its_last_day_for_its_finding_alone(judged):
    checks = saying("a", n1=BAD), saying("b")
    report = judged(*checks, more=WAIVER % "")
    assert (listed(report), report.exit_status) == ([("a", "n1", "waived")], 0)
    assert "ticket 7" in report.findings[0].evidence
    assert judged(*checks, more=WAIVER % "", time=TODAY + 86400).exit_status == 1
    assert judged(*checks, more=WAIVER % ", observed: '3'").exit_status == 1
    assert judged(*checks, saying("c", n1=BAD), more=WAIVER % "").exit_status == 1
    assert judged(saying("a", n1=BAD, n2=BAD), more=WAIVER % "").exit_status == 1


@pytest.mark.parametrize(("vital", "unfit"), [(True, ["n1"]), (False, [])])
def test_a_waived_vital_failure_still_makes_its_node_unfit(judged, vital, unfit):
    report = judged(saying("a", vital, n1=BAD), saying("b"), more=WAIVER % "", purpose="preflight")
    assert fitness(report, NODES).unfit == unfit


def test_a_waiver_can_keep_its_node_unfit(judged):
    more = WAIVER % ", keep_unfit: true"
    assert judged(saying("a", n1=BAD), saying("b"), more=more).exit_status == 0
    assert fitness(judged(saying("a", n1=BAD), saying("b"), more=more, purpose="preflight"), NODES).unfit == ["n1"]


def test_a_site_tunes_and_switches_off_checks(judged):
    @check("x.hot", over=each_fabric)
    def hot(target, *, most=70):
        return passed() if most >= 80 else BAD

    assert judged(hot).status is Status.FAIL
    assert judged(hot, more="checks: {x.hot: {most: 85}}").status is Status.PASS
    assert not any(judged(hot, more="checks: {'x.*': {enabled: false}}").counts.values())
    assert judged(hot, more="checks: {x.hot: {enabled: true}, 'x.*': {enabled: false}}").status is Status.FAIL
