"""`topology show`, `diff` and `export`, on fabrics whose figures can be worked out by hand."""

import itertools
import re
from xml.etree import ElementTree

import pytest
import yaml

from fabricops.infiniband.subnet.captures import parse_name_map
from fabricops.intent.cable_sheet import parse_cable_sheet
from fabricops.workflows import topology
from fabricops.workflows.workspace import Workspace
from tests.support.captures import capture, fat_tree, guid_of, pairs, ring, sheet, swapped, three_tiers, without
from tests.support.cli import fabricops
from tests.support.schemas import conforms
from tests.support.sites import EXAMPLES

TREE = fat_tree(pods=2, nodes=4, rails=2, spines=2, links=2)


@pytest.fixture
def saved(tmp_path):
    numbers = itertools.count()

    def save(text):
        path = tmp_path / f"file{next(numbers)}"
        path.write_text(text)
        return path

    return save


@pytest.fixture
def show(saved, tmp_path):
    return lambda cables, *lost: topology.show(Workspace(tmp_path), saved(capture(cables)), None, lost)[0]


@pytest.fixture
def diff(saved, tmp_path):
    def run(cables, plan=TREE):
        report = topology.diff(Workspace(tmp_path), saved(sheet(plan)), saved(capture(cables)), None)
        return [(each.status.value, str(each.subject), each.fix) for each in report.without_passes().findings]

    return run


def test_a_non_blocking_tree(show):
    shown = show(TREE)
    assert (shown["shape"], shown["oversubscription"], shown["rails"]["alignment"]) == ("fat tree", 1, "aligned")
    assert shown["bisection"] == {"gbps": 1600, "exact": True, "at_least_gbps": 1600, "percent_of_full": 100}
    assert [tier["switches"] for tier in shown["tiers"]] == ["leaf[01-04]", "spine[01-02]"]
    assert [shown["counts"][key] for key in ("nodes", "switches", "host_cables", "switch_cables")] == [8, 6, 16, 16]
    assert shown["single_points_of_failure"] == []


def test_the_capacity_that_is_left(show):
    left = show(TREE, "spine01")["without"]
    assert (left["oversubscription"], left["bisection"]["gbps"], left["ports_lost"]) == (2, 800, 0)
    assert show(TREE, "leaf01:33")["without"]["oversubscription"] == 1.333
    assert show(TREE, "leaf01")["without"]["nodes_degraded"] == "gpu[001-004]"


def test_three_tiers_and_a_ring(show):
    assert [tier["count"] for tier in show(three_tiers())["tiers"]] == [4, 4, 4]
    shown = show(ring())
    assert (shown["shape"], shown["bisection"]["gbps"]) == ("mesh", 400)


def test_single_points_and_nics_off_their_rail(show):
    points = show(fat_tree(pods=2, nodes=2, rails=1, spines=1, links=1))["single_points_of_failure"]
    cables = {"leaf01:33 to spine01:1", "leaf02:33 to spine01:2"}
    assert {" to ".join(sorted(point["part"].split(" to "))) for point in points} == {
        "leaf01",
        "leaf02",
        "spine01",
        *cables,
    }
    assert show(swapped(TREE, "leaf01:1", "leaf02:1"))["rails"]["off_rail"] == ["gpu001:mlx5_0", "gpu001:mlx5_1"]


def test_directors_of_a_real_fabric(corpus, tmp_path):
    path = corpus / "infiniband/ibnetdiscover/hdr-directors-terminal-log.txt"
    [shown] = topology.show(Workspace(tmp_path), path, None, ())
    assert [tier["count"] for tier in shown["tiers"]] == [160, 160, 80]
    assert (shown["counts"]["switches"], shown["counts"]["links_inside_directors"]) == (164, 3200)


def test_a_technician_is_told_what_to_move(diff):
    assert diff(TREE) == []
    move = "the cable from gpu001:mlx5_0 is in leaf03:7, belongs in leaf01:1"
    assert diff(swapped(TREE, "leaf01:1", "leaf03:7")) == [("fail", "gpu001:mlx5_0", move)]
    swap = "swap the cables in leaf01:1 and leaf03:2"
    assert diff(swapped(TREE, "leaf01:1", "leaf03:2")) == [("fail", f"gpu00{n}:mlx5_0", swap) for n in (1, 6)]
    assert [each[:2] for each in diff(without(TREE, "leaf02:34"))] == [("fail", "leaf02:34")]


def test_crossed_parallel_cables_only_warn(diff):
    assert {each[0] for each in diff(swapped(TREE, "leaf01:33", "leaf01:34"))} == {"warn"}
    assert {each[0] for each in diff(swapped(TREE, "leaf01:33", "leaf01:35"))} == {"fail"}


@pytest.mark.parametrize(
    ("lost", "observed", "evidence"),
    [
        ("gpu003:mlx5_1", "1 live cable that the plan lacks", "gpu003:mlx5_1 to leaf02:3"),
        ("gpu00[5-8]", "8 live cables that the plan lacks", "gpu005:mlx5_1 to leaf04:1, and 3 more at leaf04"),
        ("leaf", "the plan has no cable between switches: 16 not checked", ""),
        ("gpu", "the plan has no cable to hosts: 16 not checked", ""),
        ("leaf|gpu008", "2 live cables that the plan lacks", "the plan has no cable between switches: 16 not checked"),
    ],
)
def test_a_sheet_that_lost_rows_does_not_pass(saved, tmp_path, lost, observed, evidence):
    plan = [cable for cable in TREE if not re.match(lost, cable[0])]
    report = topology.diff(Workspace(tmp_path), saved(sheet(plan)), saved(capture(TREE)), None)
    [finding] = report.without_passes().findings
    assert (finding.status.value, finding.check, finding.observed) == ("warn", "cable.unplanned", observed)
    assert (finding.evidence or "").endswith(evidence)


def test_exports_read_back(saved, tmp_path):
    source = saved(capture(TREE))

    def export(form, **selection):
        return topology.export(Workspace(tmp_path, **selection), source, None, form)

    def cables(text):
        return pairs(row.cable for row in parse_cable_sheet(text.encode(), "export"))

    assert cables(export("csv")) == pairs(TREE)
    assert cables(export("csv", nodes="gpu[005-008]")) == pairs(without(TREE, "leaf01", "leaf02"))
    assert parse_name_map(export("name-map"))[guid_of("gpu003:mlx5_1")] == "gpu003 mlx5_1"
    assert yaml.safe_load(export("slurm-yaml"))[0]["tree"]["switches"] == [
        {"switch": "leaf01", "nodes": "gpu[001-004]"},
        {"switch": "leaf03", "nodes": "gpu[005-008]"},
        {"switch": "spine01", "children": "leaf[01,03]"},
    ]
    assert "spine02" in "".join(ElementTree.fromstring(export("svg")).itertext())
    assert export("dot").count('[label="2"]') == 4 * 2


@pytest.mark.parametrize("site", ["infiniband", "roce", "irregular"])
def test_example_sites_are_shown(site):
    result = fabricops("topology", "show", "--site", EXAMPLES / site)
    assert (result.status, "isection" in result.stdout) == (0, True)
    lost = "spine1" if site == "irregular" else "spine01"
    result = fabricops("topology", "show", "--site", EXAMPLES / site, "--without", lost, "--format", "json")
    assert conforms(result.json, "topology")["fabrics"][0]["without"]["parts"] == [lost]


def test_a_cable_sheet_does_not_replace_a_workbook(tmp_path):
    workbook = tmp_path / "rack.XLSX"
    workbook.write_text("before")
    result = fabricops("topology", "export", "--site", EXAMPLES / "roce", "--output", workbook)
    assert (result.status, ".csv" in result.stderr, workbook.read_text()) == (2, True, "before")


def test_a_site_in_place_of_the_capture():
    result = fabricops("topology", "diff", EXAMPLES / "infiniband", EXAMPLES / "infiniband")
    assert (result.status, "the plan comes first" in result.stderr) == (2, True)
