"""What the pods do with a verdict, against a stand-in for the API server."""

from urllib.error import HTTPError

import pytest

from fabricops.kubernetes.agent.checker import Verdict
from fabricops.kubernetes.agent.condition import CONDITION, Condition
from fabricops.kubernetes.agent.taints import TAINT, reconcile

HEALTHY = Verdict("9 checks passed", passed=9)
DOWN = Verdict("rail0 DOWN (link.state)", ["link.state"], passed=8)
THEIRS = {"key": "example.com/reserved", "effect": "NoSchedule"}


def node(name, status=None, taints=(), ready="True", **spec):
    conditions = [{"type": "Ready", "status": ready}]
    conditions += [{"type": CONDITION, "status": status, "reason": "LinkState", "message": "DOWN"}] * bool(status)
    about = {"name": name, "resourceVersion": "7"}
    return {"metadata": about, "spec": {"taints": list(taints), **spec}, "status": {"conditions": conditions}}


class Api:
    def __init__(self, *nodes, refuses=()):
        self._nodes, self._refuses, self.patches = nodes, dict(refuses), {}

    def node(self, name):
        return self._nodes[0]

    def nodes(self):
        return self._nodes

    def patch(self, path, change):
        if path in self._refuses:
            raise HTTPError(path, self._refuses[path], "", None, None)
        self.patches[path] = change


@pytest.mark.parametrize(
    ("before", "verdict", "after"),
    [
        (None, HEALTHY, "False"),
        ("False", DOWN, "True"),
        ("True", HEALTHY, "False"),
        ("False", Verdict("no verdict within 5 s"), "Unknown"),
        ("True", Verdict("no verdict within 5 s"), "True"),
        ("True", HEALTHY._replace(unread=["link.state"]), "True"),
        ("True", HEALTHY._replace(unread=["nic.present"]), "True"),
        ("True", HEALTHY._replace(unread=["pcie.link"]), "Unknown"),
    ],
)
def test_a_fault_is_cleared_only_by_reading_it_again(before, verdict, after):
    api = Api(node("n1", before))
    Condition(api, "n1").keep(verdict)
    [written] = api.patches["n1/status"]["status"]["conditions"]
    assert (written["status"], "lastTransitionTime" in written) == (after, before != after)


def test_the_same_verdict_is_told_once_and_a_node_that_leaves_intent_loses_its_condition():
    api = Api(node("n1", "True"))
    condition = Condition(api, "n1")
    assert condition.keep(DOWN) == [DOWN.said]
    api.patches.clear()
    assert (condition.keep(DOWN), api.patches) == ([], {})
    condition.keep(None)
    assert api.patches["n1/status"]["status"]["conditions"] == [{"type": CONDITION, "$patch": "delete"}]


def taints_after(cap, *nodes, **options):
    api = Api(*nodes, **options)
    reconcile(api, cap)
    assert all(change["metadata"] == {"resourceVersion": "7"} for change in api.patches.values())
    return {name: change["spec"]["taints"] for name, change in api.patches.items()}


def test_the_cap_keeps_those_that_are_tainted_and_does_not_count_those_out_of_service():
    nodes = [node("a", "True", [THEIRS]), node("b", "True"), node("c", "True", [TAINT])]
    nodes += [node("cordoned", "True", unschedulable=True), node("down", "True", ready="Unknown")]
    assert taints_after(2, *nodes) == {"a": [THEIRS, TAINT], "cordoned": [TAINT], "down": [TAINT]}
    assert taints_after(0, *nodes) == {"c": []}


def test_only_our_taint_is_lifted_and_a_node_that_has_just_changed_waits_for_the_next_round():
    nodes = [node("a", "False", [TAINT]), node("b", "False", [TAINT, THEIRS]), node("c", None, [TAINT])]
    assert taints_after(1, *nodes, refuses={"a": 409}) == {"b": [THEIRS], "c": []}
    with pytest.raises(HTTPError):
        taints_after(1, *nodes, refuses={"a": 403})
