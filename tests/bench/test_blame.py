"""The search for slow parts, against simulated fabrics that give away nothing but each flow's rate."""

import numpy as np
import pytest

from benchmarks.blame import TRIALS, AllPairs, fabric_with, fat_tree, meets_targets, simulate
from fabricops.bench.layout import Layout, Port, fair_shares, hidden_layout, static_layout
from fabricops.bench.ledger import Ledger
from fabricops.bench.rounds import all_pairs_rounds, search
from fabricops.model.sections.cabling import End


def verdict_of(layout, measure):
    ledger = Ledger(layout, 0.85)
    rounds = len(list(search(ledger, measure)))
    return ledger.verdict(), rounds


def one_leaf(count):
    return Layout([Port(End(f"n{number}", "r0"), "leaf", "0", 400) for number in range(count)])


@pytest.mark.parametrize(
    ("nodes", "trials"),
    [(64, 60), *(pytest.param(n, min(t, 4096 // n * 3), marks=pytest.mark.slow) for n, t in TRIALS.items())],
)
def test_the_simulation_meets_its_targets(nodes, trials):
    """On the first of each size's trials; `python -m benchmarks blame` runs all 1,000."""
    total = simulate(nodes, trials, with_all_pairs=False)
    assert meets_targets(total, "nics"), total
    assert meets_targets(total, "uplinks"), total


def test_the_simulated_all_pairs_rounds_are_those_of_the_command():
    layout = static_layout(*fat_tree(64, regular=False))
    simulated = {tuple(round.flows): round.expected_gbps.tolist() for round in AllPairs(layout, 64).rounds()}
    assert simulated == {tuple(round.flows): round.expected_gbps.tolist() for round in all_pairs_rounds(layout)}


def test_the_simulation_has_a_thousand_trials():
    assert sum(TRIALS.values()) == 1000


def test_flows_share_a_link_fairly():
    channels = np.array([[0, 1], [0, 2], [3, 2]])
    assert fair_shares(channels, np.array([10.0, 100, 30, 100])).tolist() == [5, 5, 25]


def test_a_nic_is_told_from_its_partners_in_two_rounds_and_one_to_confirm():
    layout = one_leaf(8)
    verdict, rounds = verdict_of(layout, fabric_with(layout, {3}, 1))
    assert (list(verdict.blamed), verdict.sets, rounds) == ([3], {}, 3)


def test_a_flow_that_is_slow_once_blames_nobody():
    layout, factors = one_leaf(8), iter([np.array([0.5] + [1] * 7)])
    verdict, _ = verdict_of(layout, lambda round: round.expected_gbps * next(factors, 1))
    assert not any(verdict)


def test_a_slow_leaf_is_one_finding():
    ports, routes = fat_tree(64, regular=True)
    layout = static_layout(ports, routes)
    verdict, _ = verdict_of(layout, fabric_with(layout, set(range(32, 64)), 1))
    assert (list(verdict.leaves), verdict.blamed, verdict.sets) == (["leaf1"], {}, {})


def hidden(nodes):
    ports, routes = fat_tree(nodes, regular=True)
    inner = [c for c in routes.leaving.values() if c.a < c.b and {c.a.device, c.b.device} <= routes.tables.keys()]
    return hidden_layout(ports, inner, cross_rail=False)


@pytest.mark.parametrize(("nodes", "suspects"), [(128, ["leaf1"]), (64, ["leaf0", "leaf1"])])
def test_hidden_paths_give_the_smallest_set_of_suspects(nodes, suspects):
    """With two leaves on a rail, every flow that crosses one's uplinks crosses the other's."""
    layout = hidden(nodes)
    leaves = {len(layout.ports) + number: trunk.bundle_of for number, trunk in enumerate(layout.trunks)}
    slow = next(part for part, leaf in leaves.items() if leaf == "leaf1")
    verdict, _ = verdict_of(layout, fabric_with(layout, {slow}, 1))
    assert sorted(leaves[part] for part in set(verdict.blamed).union(*verdict.sets)) == suspects


def test_no_flow_leaves_its_partition():
    ports, routes = fat_tree(64, regular=True)
    ports = [port._replace(rail=f"{n % 2} {port.rail}", partition=str(n % 2)) for n, port in enumerate(ports)]
    layout, flows = static_layout(ports, routes), []
    measure = fabric_with(layout, {5, len(ports) + 9}, 1)
    verdict, _ = verdict_of(layout, lambda round: flows.extend(round.flows) or measure(round))
    assert set(verdict.blamed) == {5, len(ports) + 9}
    assert all(a % 2 == b % 2 for a, b in flows)
