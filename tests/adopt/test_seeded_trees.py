"""`import` of large trees as they are really built: with mirrored groups, split ports, and a few cables out."""

import random
from itertools import product
from typing import NamedTuple

import pytest

from fabricops.adopt.networks import captured_network
from fabricops.infiniband.subnet.captures import parse_capture
from fabricops.infiniband.subnet.naming import NamedSubnet
from fabricops.intent.site import load_site
from fabricops.topology import bisection
from fabricops.topology.capacity import describe
from fabricops.topology.graph import tiers as tiers_from
from fabricops.workflows.importing import import_site
from fabricops.workflows.workspace import Workspace
from tests.support.captures import capture, fat_tree, pairs, swapped, three_tiers, without

MIRRORS = ("none", "hosts", "rails", "leaf uplinks", "spine downlinks", "one spine", "spine uplinks", "two spines")
SPLITS = ("none", "every other port", "two NICs on a leaf", "interleaved uplinks")


class Design(NamedTuple):
    """Every second group is mirrored in one way."""

    tiers: int
    mirror: str
    split: str
    links: int
    nodes: int = 8
    leaves: int = 4
    spines: int = 4
    cores: int = 4

    def cables(self, groups):
        return [cable for group in range(groups) for cable in (*self._hosts(group), *self._uplinks(group))]

    def _flip(self, way, group, index, count):
        return count - 1 - index if self.mirror == way and group % 2 else index

    def _hosts(self, group):
        nics, step = (2, 2) if self.split == "two NICs on a leaf" else (1, 1 + (self.split == "every other port"))
        for node in range(self.nodes):
            for rail, nic in ((rail, nic) for rail in range(self.leaves) for nic in range(nics)):
                leaf = group * self.leaves + self._flip("rails", group, rail, self.leaves)
                port = 1 + self._flip("hosts", group, node * step + nic, 32)
                yield f"gpu{group * self.nodes + node:03}:mlx5_{rail * nics + nic}", f"leaf{leaf:03}:{port}"

    def _mesh(self, lower, upper):
        """For each cable: both switches, and the position of its port among the lower one's uplinks."""
        for low, up, link in ((a, b, k) for a in range(lower) for b in range(upper) for k in range(self.links)):
            yield low, up, link, link * upper + up if self.split == "interleaved uplinks" else up * self.links + link

    def _uplinks(self, group):
        width, own = self.leaves * self.links, self.tiers == 3
        for leaf, spine, link, at in self._mesh(self.leaves, self.spines):
            down = self._flip("spine downlinks", group, leaf * self.links + link, width)
            down = self._flip("one spine", group, down, width) if spine == 1 else down
            near = f"leaf{group * self.leaves + leaf:03}:{33 + self._flip('leaf uplinks', group, at, 32)}"
            yield near, f"spine{own * group * self.spines + spine:03}:{1 + down + (not own) * group * width}"
        for spine, core, link, at in self._mesh(self.spines, self.cores) if own else ():
            at = self._flip("spine uplinks", group, at, self.cores * self.links)
            if self.mirror == "two spines" and group == 1 and spine < 2 and core >= 1:
                at = self.links + (self.cores * self.links - 1 - at) if self.split != "interleaved uplinks" else at
            near = f"spine{group * self.spines + spine:03}:{33 + at}"
            yield near, f"core{spine * self.cores + core:03}:{1 + group * self.links + link}"


def imported(folder, cables):
    folder.mkdir()
    (folder / "capture").write_text(capture(cables))
    return import_site(Workspace(folder), [folder / "capture"]), load_site(folder)


def check(design, seed, folder, sizes=(4, 8)):
    """Returns the number of rules at each size."""
    chance, rules = random.Random(seed), []
    for groups in sizes:
        whole = design.cables(groups)
        out = chance.sample(whole, max(1, round(0.003 * len(whole))))
        live = [cable for cable in whole if cable not in out]
        result, site = imported(folder / str(groups), live)
        assert {each["kind"] for each in result["outliers"]} <= {"missing-uplink", "missing-cable"}
        assert pairs(live) <= pairs(site.fabrics["compute"].cables) <= pairs(whole)
        assert result["summary"]["cables_from_rules"] >= 0.97 * len(live)
        assert all(name.startswith(switch.role) for name, switch in site.switches.items())
        rules.append(result["summary"]["rules"])
    return rules


@pytest.mark.parametrize("seed", [n if n % 5 == 0 else pytest.param(n, marks=pytest.mark.slow) for n in range(16)])
def test_no_healthy_cable_is_miscabled_and_like_groups_add_no_rule(seed, tmp_path):
    chance = random.Random(seed)
    design = Design(2 + seed // 8, MIRRORS[seed % 8], SPLITS[(seed + seed // 4) % 4], chance.choice([1, 2]))
    few, many = check(design, seed, tmp_path)
    assert many <= few <= 12


def test_a_real_swap_in_a_mirrored_group_is_still_found_and_worded_as_a_guess(tmp_path):
    whole = Design(3, "spine downlinks", "every other port", 2).cables(4)
    result, site = imported(tmp_path / "site", swapped(whole, "spine005:1", "spine006:3"))
    assert [each["kind"] for each in result["outliers"]] == ["miscabled"] * 2
    assert all("If that is the design, swap the cables" in each["message"] for each in result["outliers"])
    assert pairs(site.fabrics["compute"].cables) == pairs(whole)


def test_a_host_keeps_a_port_that_a_rule_would_give_to_a_cable_that_is_nowhere(tmp_path):
    cables = [*without(fat_tree(pods=2, rails=4, spines=4), "leaf03:35"), ("ufm1:mlx5_0", "spine02:5")]
    result, site = imported(tmp_path / "site", cables)
    assert (result["outliers"], pairs(site.fabrics["compute"].cables)) == ([], pairs(cables))


@pytest.mark.parametrize(("spines", "ratio"), [(4, 1.5), (8, 1)])
def test_the_oversubscription_is_that_of_the_design(tmp_path, spines, ratio):
    _, site = imported(tmp_path / "site", without(fat_tree(nodes=12, rails=4, spines=spines), "leaf01:33"))
    assert site.fabrics["compute"].max_oversubscription == ratio


def shown(cables):
    return describe(captured_network("fabric", NamedSubnet(parse_capture(capture(cables)))))


@pytest.mark.parametrize("idle", [["gpu0001", "gpu0002"], [f"gpu{n:04}" for n in range(1, 9)]], ids=["leaf", "group"])
def test_switches_without_hosts_stay_in_their_tier(idle):
    cables = without(three_tiers(groups=3, leaves=4, spines=4), *idle, "leaf002:33", "leaf003:34", "leaf004:35")
    assert [tier["switches"] for tier in shown(cables)["tiers"]] == ["leaf[001-012]", "spine[001-012]", "core[001-008]"]


@pytest.mark.parametrize("tiers", [2, 3])
def test_a_lost_cable_takes_little_from_the_lower_bound_of_the_bisection(tiers):
    whole = Design(tiers, "none", "none", 2).cables(8)
    between = [cable for cable in whole if not cable[0].startswith("gpu")]
    out = random.Random(tiers).sample(between, 3)
    found = shown([cable for cable in whole if cable not in out])["bisection"]
    full = 8 * 8 * 4 * 200 / 2
    assert full - 2 * 3 * 200 <= found["at_least_gbps"] <= found["gbps"] <= full


def test_the_lower_bound_of_the_bisection_is_never_above_the_worst_cut(monkeypatch):
    for seed in range(100):
        chance = random.Random(seed)
        leaves, spines, cores = ([f"{word}{n}" for n in range(chance.randint(2, 4))] for word in "lsc")
        capacity = {name: {} for name in (*leaves, *spines, *cores)}
        for low, high in (*product(leaves, spines), *product(spines, cores[: seed % 4])):
            if chance.random() < 0.85:
                capacity[low][high] = capacity[high][low] = chance.choice([1, 2, 4])
        ports = {name: [1] * chance.randint(1, 6) for name in (*leaves, *spines[: seed % 2])}
        tier = tiers_from(capacity, leaves)
        searched = bisection.bisect(capacity, ports, tier)
        with monkeypatch.context() as patch:
            patch.setattr(bisection, "_SEARCHED_VERTICES", 0)
            bounded = bisection.bisect(capacity, ports, tier)
        assert bounded.at_least - 1e-6 <= searched.at_most <= bounded.at_most + 1e-6, seed
