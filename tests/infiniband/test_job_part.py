"""A small job in a large subnet: reading only its part gives the verdicts of a discovery, for fewer packets."""

import contextlib

import pytest

from fabricops.engine.judge import judge
from fabricops.engine.scope import select
from fabricops.infiniband.subnet import reads
from fabricops.infiniband.subnet.sources.view import attempts
from fabricops.model.facts import Facts
from fabricops.model.finding import Status
from fabricops.model.hostlist import expand
from fabricops.model.scope import DRIFT, PREFLIGHT
from tests.support.lab import require_level, wait_for
from tests.support.simulated_subnet import simulated_subnet
from tests.support.sites import write_tree

pytestmark = pytest.mark.slow

# 20 leaves of 3 nodes under 3 spines. The job has two nodes on leaf02, and one on leaf03.
RAILS = "".join(
    f'      - rails: {{nodes: "gpu[{3 * n - 2:02}-{3 * n:02}]", leaves: "leaf{n:02}", first_port: 1}}\n'
    for n in range(1, 21)
)
INTENT = f"""version: 1
fabrics:
  compute:
    kind: infiniband
    rate_gbps: 200
    switches:
      "leaf[01-20]": {{role: leaf, ports: 8}}
      "spine[1-3]": {{role: spine, ports: 24}}
    cabling:
{RAILS}      - uplinks: {{lower: "leaf[01-20]", upper: "spine[1-3]", links: 1, lower_first_port: 5}}
      - cable: {{a: "sm1:ib0", b: "leaf20:4"}}
    subnet_manager: {{hosts: {{sm1: {{nic: ib0, priority: 14}}}}, routing: [minhop]}}
    traffic_classes: {{training: {{sl: 0, vl: 0, weight: 192}}}}
node_types:
  gpu: {{nics: {{rail0: {{pci: "0000:18:00.0", fabric: compute, rail: 0}}}}}}
  manager: {{nics: {{ib0: {{pci: "0000:3b:00.0", fabric: compute}}}}}}
nodes: {{"gpu[01-60]": {{type: gpu}}, sm1: {{type: manager}}}}
"""
JOB = "gpu[05-07]"


@pytest.fixture(scope="module")
def subnet(tmp_path_factory):
    require_level("full")
    scratch = tmp_path_factory.mktemp("part")
    write_tree(scratch / "site", {"intent/site.yml": INTENT, "hosts.ini": "[all]\ngpu[01:60]\nsm1\n"})
    with simulated_subnet(scratch / "site", scratch) as subnet:
        yield subnet


def scope_of(subnet, nodes=JOB, purpose=PREFLIGHT):
    return select(subnet.site, purpose, nodes=expand(nodes))


def findings(subnet, scope, snapshot, baseline=None):
    found = sorted(judge(Facts(subnet.site, scope, snapshot, baseline), keep_all=True).findings, key=lambda f: f.key)
    return [each._replace(observed=None) if each.check == "subnet.readable" else each for each in found]


def compared(subnet, nodes=JOB):
    """Whether the walk was enough, and what both ways of reading raise."""
    scope = scope_of(subnet, nodes)
    walked, plain = subnet.collect(scope), subnet.collect(scope, walk=False)
    ours = findings(subnet, scope, walked)
    assert ours == findings(subnet, scope, plain)
    raised = {(each.check, str(each.subject)) for each in ours if each.status not in (Status.PASS, Status.SKIPPED)}
    return attempts(walked, "compute")["sm1"].is_partial, raised


@pytest.fixture(scope="module", autouse=True)
def _healthy(subnet):
    """The hosts are read, and the healthy subnet passes either way."""
    assert compared(subnet) == (True, set())


@contextlib.contextmanager
def recabled(subnet, pulled, plugged=(), *, sweep=True):
    """Pull the cables at some ports, and plug in others."""
    console, port = subnet.simulator.console, subnet.port
    cables = [cable for cable in subnet.site.fabrics["compute"].cables if {*map(str, cable[:2])} & set(pulled)]
    for end in pulled:
        console(f"Unlink {port(end)}")
    for a, b in plugged:
        console(f"Link {port(a)} {port(b)}")
    if sweep:
        subnet.sweep()
    try:
        yield
    finally:
        for end, _ in plugged:
            console(f"Unlink {port(end)}")
        for cable in cables:
            console(f"Link {port(str(cable.a))} {port(str(cable.b))}")
        subnet.sweep()


SPINE = [f"spine2:{port}" for port in range(1, 21)]
SWAP = (["leaf02:5", "leaf09:5"], [("leaf02:5", "spine1:9"), ("leaf09:5", "spine1:2")])
MOVED = (["gpu05:rail0", "gpu30:rail0"], [("gpu05:rail0", "leaf10:3")])


@pytest.mark.parametrize(
    ("fault", "is_enough", "finding"),
    [
        ((["leaf09:5", "leaf12:6", "gpu04:rail0", "gpu40:rail0"],), True, None),
        ((["leaf02:5"],), True, ("cable.peer", "leaf02:5")),
        ((["leaf02:5", "leaf02:6", "leaf09:5"],), True, ("path.capacity", "leaf02")),
        ((SPINE,), False, ("switch.present", "spine2")),
        (SWAP, False, ("cable.peer", "leaf02:5")),
        (MOVED, False, ("cable.peer", "gpu05:rail0")),
    ],
    ids=["elsewhere", "an uplink", "two uplinks", "a spine", "a swap", "a moved host"],
)
def test_a_broken_fabric_gets_the_same_verdicts(subnet, fault, is_enough, finding):
    with recabled(subnet, *fault):
        is_partial, raised = compared(subnet)
    assert is_partial == is_enough
    assert finding in raised if finding else not raised, raised


def test_a_narrow_link_that_the_manager_has_not_set_up(subnet):
    node, number = subnet.places["leaf03:6"]
    subnet.simulator.run(node, ["ibportstate", "-D", "0", str(number), "width", "1"])
    with recabled(subnet, ["leaf03:6"], [("leaf03:6", "spine2:3")], sweep=False):
        is_partial, raised = compared(subnet)
        subnet.simulator.run(node, ["ibportstate", "-D", "0", str(number), "width", "3"])
    assert is_partial
    assert {("link.switch-rate", "leaf03:6"), ("link.switch-state", "leaf03:6")} <= raised


def test_errors_are_judged_against_the_baseline_of_a_discovery(subnet):
    scope = scope_of(subnet)
    baseline = subnet.collect(scope, walk=False)
    subnet.simulator.console(f"PerformanceSet {subnet.port('spine3:2')} PortCounters.SymbolErrorCounter=60000")
    walked = subnet.collect(scope)
    subnet.simulator.console(f"PerformanceSet {subnet.port('spine3:2')} PortCounters.SymbolErrorCounter=0")
    failed = {(f.check, str(f.subject)) for f in findings(subnet, scope, walked, baseline) if f.status is Status.FAIL}
    assert ("link.switch-errors", "spine3:2") in failed


def test_a_silent_peer_ends_the_walk(subnet):
    subnet.simulator.console(f"Error {subnet.port('gpu07:rail0')} 100")
    try:
        snapshot = subnet.collect(scope_of(subnet))
    finally:
        subnet.simulator.console(f"Error {subnet.port('gpu07:rail0')} 0")
    assert not any("nodeinfo" in command for command in snapshot.devices["sm1"]["commands"])
    [silent] = [f for f in findings(subnet, scope_of(subnet), snapshot) if f.check == "cable.peer" and f.blocks]
    assert "does not answer" in silent.observed


def test_a_single_node_costs_a_fraction_of_a_discovery(subnet):
    assert compared(subnet, "gpu05")[0]
    counts = [subnet.packets()]
    for walk in (True, False):
        subnet.collect(scope_of(subnet, "gpu05"), walk=walk)
        counts.append(subnet.packets())
    assert 4 * (counts[1] - counts[0]) < counts[2] - counts[1]


def test_a_walk_is_no_evidence_for_other_nodes(subnet):
    snapshot = subnet.collect(scope_of(subnet))
    for scope in (select(subnet.site), scope_of(subnet, "gpu[05,30]")):
        found = [each for each in findings(subnet, scope, snapshot) if each.status is not Status.SKIPPED]
        [readable] = [each for each in found if each.check == "subnet.readable"]
        assert (readable.status, "only the part" in readable.evidence) == (Status.UNKNOWN, True)
        assert not [each for each in found if each.check in ("switch.present", "cable.peer")]


@pytest.mark.parametrize(("nodes", "purpose"), [(JOB, DRIFT), ("gpu[01-30]", PREFLIGHT), ("gpu05,sm1", PREFLIGHT)])
def test_drift_a_large_job_and_a_managers_job_discover(subnet, nodes, purpose):
    assert reads.requests(subnet.site, scope_of(subnet, nodes, purpose))["sm1"][0]["part"] is None


@pytest.mark.parametrize(("engine", "is_enough"), [("minhop", True), ("updn", False)])
def test_an_engine_that_intent_does_not_list_needs_the_whole_subnet(subnet, monkeypatch, engine, is_enough):
    log = {"value": [f"-> {engine} tables configured on all switches"]}
    monkeypatch.setitem(subnet.records["sm1"]["notes"], "log compute", log)
    assert compared(subnet)[0] == is_enough


def test_cards_that_changed_places_with_their_cables(subnet, monkeypatch):
    files = subnet.records["gpu05"]["files"]
    [path] = [path for path in files if path.endswith("/gids/0")]
    other = subnet.site.identities["gpu30:rail0"].to_bytes(8, "big").hex(":", 2)
    monkeypatch.setitem(files, path, f"fe80:0000:0000:0000:{other}")
    is_partial, raised = compared(subnet)
    assert (is_partial, ("cable.peer", "gpu05:rail0") in raised) == (False, True)


def test_a_stray_manager_elsewhere_is_named(subnet):
    stray = subnet.simulator.start_manager(subnet.places["gpu50:rail0"][0], {"sm_priority": 0})
    try:
        log = subnet.simulator.folder / "opensm-2/opensm.log"
        wait_for("the stray to stand by", lambda: log.exists() and "STANDBY" in log.read_text(), 300)
        subnet.sweep()
        is_partial, raised = compared(subnet)
    finally:
        stray.terminate()
        stray.wait()
    assert (is_partial, ("sm.stray", "gpu50:rail0") in raised) == (False, True), raised
