"""Fitness by remaining capacity, against a maximum flow that is worked out here."""

import random
from collections import Counter, defaultdict

import pytest

from fabricops.crosschecks.capacity_checks import path_capacity
from fabricops.engine.judge import judge
from fabricops.intent.site import load_site
from fabricops.jobs.fitness import fitness
from fabricops.model.check import check
from fabricops.model.facts import each_fabric
from fabricops.model.finding import Explains, Loss, Subject, failed, passed, unknown
from fabricops.model.hostlist import expand
from fabricops.topology.remaining import JobTree
from fabricops.workflows.judging import run_checks
from fabricops.workflows.preflight import Job, preflight
from fabricops.workflows.workspace import Workspace
from tests.support.cli import fabricops
from tests.support.sites import facts_of
from tests.support.trees import Tree, out


def max_flow(edges, sources, sinks):
    """Edmonds and Karp's method, over (a, b, capacity) in both directions."""
    room = defaultdict(Counter)
    for a, b, capacity in edges:
        room[a][b] += capacity
        room[b][a] += capacity
    total = 0
    while True:
        parent, queue = dict.fromkeys(sources), list(sources)
        for here in queue:
            queue += (fresh := [peer for peer, left in room[here].items() if left and peer not in parent])
            parent |= dict.fromkeys(fresh, here)
            if here in sinks:
                break
        else:
            return total
        path = []
        while parent[here]:
            path.append((parent[here], here))
            here = parent[here]
        amount = min(room[a][b] for a, b in path)
        for a, b in path:
            room[a][b] -= amount
            room[b][a] += amount
        total += amount


def short_nodes(tree, rates, nodes, percent):
    """Those of a job's nodes whose leaf or pod has too little of its planned flow to the job's other leaves."""
    leaves = {leaf for node in nodes for leaf in tree.leaves_of[node]}
    pods = [{leaf for leaf in leaves if tree.pod_of[leaf] == pod} for pod in range(tree.pods)]
    cables = [cable for cable in tree.uplinks if cable[0][0] in leaves or cable[0][0] not in tree.pod_of]
    planned = [(a[0], b[0], rate) for a, b, rate in cables]
    left = [(cable[0][0], cable[1][0], rates.get(cable, cable[2])) for cable in cables]
    short = set()
    for part in [*({leaf} for leaf in leaves), *pods]:
        if 100 * max_flow(left, part, leaves - part) < percent * max_flow(planned, part, leaves - part):
            short |= part
    return {node for node in nodes if short.intersection(tree.leaves_of[node])}


def listed(report, key):
    return set(expand(report.extra[key]))


def raised(report):
    return sorted(f"{each.status} {each.check} {each.subject}" for each in report.findings)


SHAPES = {
    "two tiers": {"groups": 10, "rails": 2, "spines": 8, "links": 2},
    "split ports": {"groups": 6, "rails": 4, "spines": 8, "links": 2, "nodes": 4, "split": True},
    "three tiers": {"pods": 5, "groups": 3, "rails": 2, "spines": 4, "links": 2, "cores": 3},
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_the_fit_nodes_agree_with_a_maximum_flow(tmp_path, shape, seed):
    """0.3% of the cables are out. The later seeds add a bad leaf and bad spines, and ask for more."""
    tree, chance, percent = Tree(**SHAPES[shape]), random.Random(seed), (75, 75, 90)[seed]
    rates = out(chance.sample(tree.uplinks, max(1, round(0.003 * len(tree.cables)))))
    if seed:
        rates |= out(chance.sample(tree.at(chance.choice(sorted(tree.pod_of))), 5))
        rates |= dict.fromkeys(chance.sample(tree.uplinks, 4), 200)
        above_a_pod = [cable for cable in tree.uplinks if cable[0][0].startswith("spine1-")]
        rates |= out(chance.sample(above_a_pod, len(above_a_pod) // 3))
    report = tree.preflight(tree.write_intent(tmp_path, fabric=f"min_capacity_percent: {percent}"), rates)
    fit = set(tree.leaves_of)
    while short := short_nodes(tree, rates, fit, percent):
        fit -= short
    assert (listed(report, "fit"), listed(report, "unknown")) == (fit, set())
    assert fit
    assert (fit == set(tree.leaves_of)) == (seed == 0) == (report.exit_status == 0)
    lower = {cable[0][0] for cable in rates}
    pods = {int(name[5]) for name in lower if name.startswith("spine")}
    beneath = {node for node, own in tree.leaves_of.items() if lower & set(own) or tree.pod_of[own[0]] in pods}
    assert listed(report, "degraded") == fit & beneath


def test_flows_are_maximal_on_any_graph():
    chance = random.Random(1)
    for _ in range(150):
        names = [f"s{number}" for number in range(chance.randrange(4, 12))]
        edges = [(*chance.sample(names, 2), chance.randrange(5)) for _ in range(chance.randrange(4, 30))]
        room = defaultdict(Counter)
        for a, b, capacity in edges:
            room[a][b] = room[b][a] = room[a][b] + capacity
        leaves = set(chance.sample(names, chance.randrange(2, len(names))))
        tree = JobTree(room, leaves)
        between = [edge for edge in edges if {*edge[:2]} <= tree.switches]
        for part in tree.parts():
            assert tree.flow(part, lambda a, b, room=room: room[a][b]) == max_flow(
                between, part.leaves, leaves - part.leaves
            )


def test_the_work_grows_with_the_links():
    def looks(groups):
        tree, room, count = (
            Tree(pods=groups // 4, groups=4, spines=4, cores=2, links=1),
            defaultdict(Counter),
            Counter(),
        )
        for (a, _), (b, _), rate in tree.uplinks:
            room[a][b] = room[b][a] = rate
        job = JobTree(room, tree.pod_of)
        for part in job.parts():
            job.flow(part, lambda a, b: count.update("n") or room[a][b])
        return count["n"]

    assert looks(320) <= 11 * looks(32)


@pytest.mark.parametrize(("down", "unfit", "status"), [(1, set(), 0), (2, {"gpu0000", "gpu0001"}, 1)])
def test_three_uplinks_of_four_are_enough_and_the_other_side_is_not_blamed(tmp_path, down, unfit, status):
    tree = Tree(rails=1)
    workspace = tree.workspace(tree.write_intent(tmp_path), out(tree.at("leaf0-0")[:down]))
    report, (_, drift) = (
        preflight(workspace, Job()),
        run_checks(workspace, workspace.scope(), since=None, keep_all=False),
    )
    assert (listed(report, "unfit"), report.exit_status, drift.exit_status) == (unfit, status, 1)
    assert listed(report, "degraded") == {"gpu0000", "gpu0001"} - unfit
    assert {each.status for each in report.findings if each.check == "cable.peer"} == {"warn"}
    assert [each.observed for each in report.findings if each.check == "path.capacity"] == ["50%"] * status


def test_two_leaves_that_have_lost_different_spines_have_less_between_them(tmp_path):
    tree = Tree(rails=1, spines=4, links=1)
    report = tree.preflight(tree.write_intent(tmp_path), out([tree.at("leaf0-0")[0], tree.at("leaf1-0")[0]]))
    assert [each.observed for each in report.findings if each.check == "path.capacity"] == ["50%", "50%"]


def test_nodes_that_share_their_leaves_need_only_some_path(tmp_path):
    tree, job = Tree(groups=3), "gpu[0000-0001]"
    tree.write_intent(tmp_path)
    most = out(tree.at("leaf0-0")[1:])
    assert tree.preflight(tmp_path, most, nodes=job).extra["degraded"] == job
    assert tree.preflight(tmp_path, most).extra["unfit"] == job
    apart = out([*tree.at("leaf0-0")[::2], *tree.at("leaf0-1")[1::2]])
    report = tree.preflight(tmp_path, apart, nodes=job)
    assert (report.extra["unfit"], report.findings[0].observed) == (job, "no path")


def test_a_lost_core_matters_only_to_a_job_that_crosses_it(tmp_path):
    tree = Tree(pods=2, cores=2)
    tree.write_intent(tmp_path)
    gone = out([*tree.at("core0-0"), *tree.at("core1-0")])
    inside, across = tree.preflight(tmp_path, gone, nodes="gpu[0000-0003]"), tree.preflight(tmp_path, gone)
    assert (raised(inside), inside.extra["degraded"]) == ([], "")
    assert (across.extra["fit"], raised(across)[2:]) == ("", [f"warn switch.present core{n}-0" for n in "01"])
    assert [each.item for each in across.findings[:2]] == ["pod leaf0-[0-1],leaf1-[0-1]", "pod leaf2-[0-1],leaf3-[0-1]"]


def test_a_dead_leaf_is_no_mere_loss_and_is_reported_once(tmp_path):
    tree = Tree(groups=3)
    gone = out(cable for cable in tree.cables if "leaf0-1" in (cable[0][0], cable[1][0]))
    report = tree.preflight(tree.write_intent(tmp_path), gone)
    assert (raised(report), report.extra["unfit"]) == (["fail switch.present leaf0-1"], "gpu[0000-0001]")


def test_a_lost_switch_whose_cables_are_not_planned_cannot_be_weighed(tmp_path):
    tree = Tree()
    tree.switches["spine0-9"] = 0
    report = tree.preflight(tree.write_intent(tmp_path), {})
    assert (raised(report), report.exit_status) == (["fail switch.present spine0-9"], 1)


def test_a_waived_cable_is_still_missed(tmp_path):
    tree = Tree(groups=3)
    tree.write_intent(tmp_path, "waivers: [{check: cable.peer, subject: '*', reason: ordered, expires: '2999-01-01'}]")
    assert tree.preflight(tmp_path, out(tree.at("leaf0-0")[:1])).extra["degraded"] == "gpu[0000-0001]"
    assert tree.preflight(tmp_path, out(tree.at("leaf0-0")[:2])).extra["unfit"] == "gpu[0000-0001]"


def test_need_prefers_leaves_that_have_lost_least(tmp_path):
    tree = Tree(groups=3, links=4)
    tree.write_intent(tmp_path)
    rates = out([*tree.at("leaf0-0")[:2], tree.at("leaf1-1")[0]])
    picks = [tree.preflight(tmp_path, rates, need=count).extra["picked"] for count in (2, 4, 6)]
    assert picks == ["gpu[0004-0005]", "gpu[0002-0005]", "gpu[0000-0005]"]


def judged(folder, tree, outcomes, purpose="preflight"):
    """What becomes of these outcomes of some check, on a tree that is otherwise well."""

    @check("some.check", over=each_fabric)
    def saying(target):
        yield from (passed(subject=Subject(device=name)) for name in tree.leaves_of)
        yield from outcomes

    facts = facts_of(load_site(tree.write_intent(folder)), {}, purpose=purpose)
    report = judge(facts, checks=[saying, path_capacity])
    return raised(report), fitness(report, facts.scope.nodes)


@pytest.mark.parametrize(
    ("unread", "held_back"), [(["spine0-0"], 0), (["spine0-0", "spine0-1"], 4), (["leaf0-0"], 2)], ids=str
)
def test_an_unread_spine_is_lost_capacity_that_fails_nobody(tmp_path, unread, held_back):
    outcomes = [unknown("no answer", subject=Subject("compute", name)) for name in unread]
    found, nodes = judged(tmp_path, Tree(spines=4), outcomes)
    assert (len(nodes.unknown), nodes.unfit, nodes.degraded) == (held_back, [], nodes.fit)
    assert {each.split()[0] for each in found} == {"unknown"}


def test_a_link_that_is_disabled_on_purpose_passes_drift_and_is_counted(tmp_path):
    tree = Tree()
    ports = [Subject("compute", name, str(port)) for (name, port), *_ in tree.at("leaf0-0")[:2]]
    outcomes = [passed("out of service", subject=port, lost=Loss()) for port in ports]
    assert judged(tmp_path, tree, outcomes, "drift")[0] == []
    assert judged(tmp_path, tree, outcomes)[0][0] == "fail path.capacity leaf0-0"


def test_a_dead_leaf_that_cuts_off_the_only_manager_stops_every_node(tmp_path):
    site, cut_off = load_site(Tree().write_intent(tmp_path)), Explains(("no.manager",), ["compute"])

    @check("dead.leaf", over=each_fabric)
    def dead(target):
        return failed("here", "gone", "", subject=Subject("compute", "leaf0-0"), explains=cut_off, lost=Loss())

    no_manager = check("no.manager", over=each_fabric)(lambda target: failed("one", "none", ""))
    for job in (["gpu0002", "gpu0003"], list(site.nodes)):
        report = judge(facts_of(site, {}, purpose="preflight", nodes=job), checks=[dead, no_manager, path_capacity])
        assert fitness(report, job).unfit == job


def test_a_real_fabric_loses_no_node_for_its_missing_uplinks(corpus, tmp_path):
    capture = corpus / "infiniband/ibnetdiscover/ndr-dgx-2025.txt"
    assert fabricops("import", "--from", capture, "--site", tmp_path).status == 0
    report = preflight(Workspace(tmp_path, files=[capture]), Job())
    missing = [each for each in report.findings if each.check == "cable.peer" and each.observed == "no link"]
    assert (len(missing), {each.status for each in missing}) == (26, {"warn"})
    on_hosts = {node for each in report.findings if each.subject.device in each.affects for node in each.affects}
    [without_a_rail] = (each.affects for each in report.findings if each.observed == "declared absent")
    assert len(without_a_rail) == 10
    assert listed(report, "unfit") == on_hosts | without_a_rail
    assert listed(report, "degraded")
