"""Shortest paths, against a search of every pair; and picking nodes that lie close together."""

import itertools
import random

import pytest

from benchmarks.sites import write_site
from fabricops.engine.scope import select
from fabricops.intent.site import load_site
from fabricops.jobs.fitness import pick
from fabricops.model.hostlist import compress, expand
from fabricops.topology.paths import Crossings, distances


def test_crossings_agree_with_a_search_of_every_pair():
    chance = random.Random(4)
    for _ in range(200):
        graph = {name: set() for name in "abcdefghi"}
        for a, b in chance.sample(list(itertools.combinations(graph, 2)), chance.randrange(4, 18)):
            graph[a].add(b)
            graph[b].add(a)
        sources, sinks = (chance.sample(list(graph), chance.randrange(1, 5)) for _ in range(2))
        far = {name: distances(graph, name) for name in graph}
        crossings = Crossings(graph, sources, sinks)
        for here, there in ((a, b) for a in graph for b in graph[a]):
            senders = [
                source
                for source in sources
                if here in far[source]
                and any(far[source][here] + 1 + far[there].get(sink, 99) == far[source].get(sink) for sink in sinks)
            ]
            assert crossings.senders(here, there) == senders


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Three tiers: pods of 32 nodes, and groups of four pods."""
    return load_site(write_site(tmp_path_factory.mktemp("site"), 384))


def test_a_narrowed_run_takes_only_the_switches_between_its_nodes(site):
    def switches(nodes):
        return compress(select(site, nodes=expand(nodes)).switches)

    assert switches("gpu00001") == "leaf[00001-00008]"
    assert switches("gpu[00001,00033]") == "leaf[00001-00016],spine[00001-00032]"
    assert switches("gpu[00001,00129]") == "core[00001-00064],leaf[00001-00008,00033-00040],spine[00001-00064]"


@pytest.mark.parametrize(
    ("fit", "need", "picked"),
    [
        ("gpu[00030-00040]", 8, "gpu[00033-00040]"),
        ("gpu[00001-00032,00033-00036]", 4, "gpu[00033-00036]"),
        ("gpu[00001-00020,00129-00140,00161-00172]", 24, "gpu[00129-00140,00161-00172]"),
    ],
    ids=["one-leaf", "smallest-leaf-that-fits", "one-group-of-spines"],
)
def test_the_nodes_picked_lie_closest_together(site, fit, need, picked):
    assert compress(pick(site, select(site), expand(fit), need)[1]) == picked
