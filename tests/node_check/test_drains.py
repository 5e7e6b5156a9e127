"""From a node's verdict to a drain and back, and the cap on drains."""

import random

import pytest

from fabricops.node_check.drains import reconcile, report
from fabricops.node_check.state import EXCUSED, FLAGGED, REFUSED, UNREPORTED, State
from fabricops.schedulers.slurm import SlurmNode

DOWN = "rail0 DOWN (link.state)"


class Cluster:
    """Slurm's commands, over nodes that are idle. `writes` counts the updates."""

    def __init__(self, folder, count):
        self.known = {f"n{number}": SlurmNode(f"n{number}", frozenset(["IDLE"])) for number in range(1, count + 1)}
        self.states = {name: State(str(folder / name)) for name in self.known}
        self.writes = 0

    def nodes(self, only=None):
        return dict(self.known)

    def _set(self, names, **values):
        self.writes += bool(names)
        self.known |= {name: self.known[name]._replace(**values) for name in names}

    def drain(self, names, reason):
        self._set(names, states=frozenset(["IDLE", "DRAIN"]), reason=reason)

    def resume(self, names):
        self._set(names, states=frozenset(["IDLE"]), reason="")

    def comment(self, names, text):
        self._set(names, comment=text)

    def says(self, names, fault):
        for name in names.split():
            self.states[name].write(UNREPORTED, {"fault": fault, "checks": ["link.state"]})
            report(self, name, self.states[name])

    def round(self, cap):
        reconcile(self, self.known, cap)
        return {name: node.reason for name, node in self.known.items() if node.drained}


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path, 5)


def test_a_shared_cause_drains_up_to_the_cap_and_a_repair_makes_room(cluster):
    cluster.says("n1 n2 n3 n4", DOWN)
    assert cluster.round(2) == dict.fromkeys(["n1", "n2"], f"fabricops:{DOWN}")
    cluster.says("n1 n2 n3 n4", DOWN)
    assert [state.read(EXCUSED) for state in cluster.states.values()] == [None, None, *[["link.state"]] * 2, None]
    cluster.says("n1", None)
    assert list(cluster.round(2)) == ["n2", "n3"]


def test_what_prologs_drained_beyond_the_cap_is_resumed(cluster):
    for name, state in cluster.states.items():
        state.write(REFUSED, DOWN)
        cluster.drain([name], "Prolog error")
        cluster.says(name, DOWN)
    assert cluster.round(1) == {"n1": f"fabricops:{DOWN}"}


@pytest.mark.parametrize("reason", ["bad DIMM", "Prolog error", "fabricops apply 000001-ab12"])
def test_anothers_drain_is_left_alone_and_takes_no_room(cluster, reason):
    cluster.drain(["n1"], reason)
    cluster.says("n1 n2", DOWN)
    assert cluster.round(1) == {"n1": reason, "n2": f"fabricops:{DOWN}"}
    cluster.says("n1 n2", None)
    assert cluster.round(1) == {"n1": reason}


def test_a_fault_that_passed_before_it_was_reported_leaves_no_drain(cluster):
    cluster.states["n1"].write(REFUSED, DOWN)
    cluster.drain(["n1"], "Prolog error")
    cluster.says("n1", None)
    assert cluster.round(1) == {}


def test_a_healthy_cluster_writes_nothing_to_slurm(cluster):
    cluster.says("n1 n2 n3", None)
    assert (cluster.round(1), cluster.writes, cluster.states["n1"].read(FLAGGED)) == ({}, 0, [])


@pytest.mark.parametrize("seed", range(10))
def test_whatever_happens_the_cap_holds_and_all_ends_as_it_began(tmp_path, seed):
    chance, cluster = random.Random(seed), Cluster(tmp_path, 8)
    cluster.comment(["n1"], "rack 7")
    cluster.drain(["n2"], "bad DIMM")
    before, cap, failing = cluster.nodes(), chance.randrange(4), set()
    for _ in range(25):
        for name in chance.sample(sorted(before), 3):
            fault = chance.choice([None, DOWN, "rail1 missing (nic.present)"])
            cluster.says(name, fault)
            failing = failing | {name} if fault else failing - {name}
        ours = set(cluster.round(cap)) - {"n2"}
        assert ours <= failing
        assert len(ours) == min(cap, len(failing - {"n2"}))
    cluster.says(" ".join(before), None)
    cluster.round(cap)
    assert cluster.round(cap) == {"n2": "bad DIMM"}
    assert cluster.nodes() | {"n2": before["n2"]} == before
