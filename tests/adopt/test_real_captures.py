"""`inspect`, `import` and `topology diff` on captures and cabling plans of real clusters."""

import pytest
import yaml

from fabricops.adopt.inputs import read_capture
from fabricops.intent.site import load_site
from fabricops.workflows import topology
from fabricops.workflows.importing import import_site
from fabricops.workflows.inspecting import inspect_file
from fabricops.workflows.workspace import Workspace
from tests.hosts.test_real_hosts import unpack
from tests.support.cli import fabricops
from tests.support.schemas import conforms

pytestmark = pytest.mark.slow

# Switch chips, HCAs, aggregation nodes, links with those of aggregation nodes, and links between switches.
COUNTS = {
    "hdr-directors-terminal-log.txt": (400, 2328, 0, 8723, 6395),
    "ndr-dgx-2025.txt": (40, 542, 40, 1114, 532),
    "ports-qdr-plafrim.txt": (9, 125, 0, 201, 76),
    "sdr-2007-grouped.txt": (2, 4, 0, 7, 2),
    "small-mixed-speeds.txt": (2, 12, 1, 16, 3),
}


@pytest.fixture
def captures(corpus):
    return corpus / "infiniband" / "ibnetdiscover"


@pytest.fixture
def sheets(corpus):
    return corpus / "infiniband" / "cabling"


@pytest.mark.parametrize("name", COUNTS)
def test_inspect_gives_the_known_counts(captures, name):
    found = inspect_file(captures / name).summary
    links = found["links"] + found["aggregation_nodes"]
    counts = (found["switches"], found["hcas"], found["aggregation_nodes"], links, found["links_between_switches"])
    assert counts == COUNTS[name]


@pytest.mark.parametrize("name", ["ports-edr-excerpt.txt", "ports-hdr-split-excerpt.txt"])
def test_an_excerpt_is_not_taken_for_a_fabric(captures, name, tmp_path):
    result = fabricops("import", "--from", captures / name, "--site", tmp_path / "site")
    assert (result.status, "cut short" in result.stderr, (tmp_path / "site").exists()) == (2, True, False)


@pytest.mark.parametrize("name", ["iblinkinfo.txt", "iblinkinfo-l.txt", "opensm-subnet.lst"])
def test_other_tools_show_the_same_subnet(corpus, captures, name):
    def links(path):
        return {frozenset((end.description, end.number) for end in link[:2]) for link in read_capture(path).cables}

    assert links(corpus / "infiniband" / "simulated" / name) == links(captures / "small-mixed-speeds.txt")


@pytest.mark.parametrize("name", COUNTS)
def test_a_capture_imports_to_its_own_cabling_apart_from_the_outliers(captures, name, tmp_path):
    result = import_site(Workspace(tmp_path), [captures / name])
    site = load_site(tmp_path)
    assert site.warnings == ()
    listed = {outlier["subject"] for outlier in result["outliers"]}

    # Compared by GUID, so that the naming under test plays no part.
    def key(end):
        return site.identities.get(str(end)) or (site.identities.get(end.device), end.port)

    planned = {frozenset(map(key, cable[:2])): cable for cable in site.fabrics["compute"].cables}
    inside = {guid: name.partition("/")[0] for name, guid in site.identities.items() if "/" in name}
    seen = {
        frozenset((end.guid, str(end.number)) if end.kind == "switch" else end.guid for end in link[:2])
        for link in read_capture(captures / name).cables
        if inside.get(link.a.guid, 1) != inside.get(link.b.guid, 2)
    }
    departing = planned.keys() - seen
    assert {str(planned[ends].a) for ends in departing} <= listed
    assert all(any(ends & other for other in departing) for ends in seen - planned.keys())
    assert len(departing) < 0.05 * len(seen)
    report = topology.diff(Workspace(tmp_path), tmp_path, captures / name, None)
    assert {str(each.subject) for each in report.findings if each.status.value != "pass"} <= listed


def test_a_superpod_gives_a_short_intent_and_its_faults(captures, tmp_path):
    result = fabricops("import", "--from", captures / "ndr-dgx-2025.txt", "--site", tmp_path, "--format", "json")
    assert (result.status, fabricops("validate", "--site", tmp_path).status) == (0, 0)
    rules = yaml.safe_load((tmp_path / "intent/fabrics.yml").read_text())["fabrics"]["compute"]["cabling"]
    summary = conforms(result.json, "import")["summary"]
    assert len(rules) <= 30
    assert summary["cables"] == 1074
    assert summary["cables_from_rules"] >= 0.9 * 1074
    assert len((tmp_path / "intent/compute-cables.csv").read_text().splitlines()) <= 0.1 * 1074

    def subjects(kind):
        return {outlier["subject"] for outlier in result.json["outliers"] if outlier["kind"] == kind}

    assert subjects("absent-switch") == {"A09-P1-IBLEAF-03-01"}
    assert len(subjects("missing-uplink")) == 31 * 18 - 532
    assert subjects("miscabled") == {
        *("a05-p1-dgx-01-c12:mlx5_1", "a05-p1-dgx-01-c14:mlx5_5", "b06-p1-dgx-06-c02:mlx5_0"),
        *("b06-p1-dgx-06-c07:mlx5_1", "b06-p1-dgx-06-c08:mlx5_1"),
        *("b08-p1-dgx-08-c01:mlx5_4", "b08-p1-dgx-08-c01:mlx5_5"),
    }
    assert [nic.rail for nic in load_site(tmp_path).node_types["dgx"].nics.values()] == [0, 1, 2, 3]


def test_the_host_sheet_has_four_wrong_cables(captures, sheets):
    arguments = (sheets / "hdr-directors-switch-to-host.ndt", captures / "hdr-directors-terminal-log.txt")
    result = fabricops("topology", "diff", *arguments, "--format", "json")
    assert (result.status, result.json["summary"]["planned_cables"]) == (1, 2223)
    assert [result.json["counts"][status] for status in ("pass", "fail", "warn", "unknown")] == [2219, 4, 1, 0]
    [warning] = [finding for finding in result.json["findings"] if finding["status"] == "warn"]
    assert warning["observed"] == "106 live cables that the plan lacks"


def test_the_switch_sheet_has_every_cable(captures, sheets):
    arguments = (sheets / "hdr-directors-switch-to-switch.ndt", captures / "hdr-directors-terminal-log.txt")
    result = fabricops("topology", "diff", *arguments, "--format", "json")
    assert (result.status, result.json["summary"]["planned_cables"]) == (0, 3195)
    assert [each["observed"] for each in result.json["findings"]] == [
        "the plan has no cable to hosts: 2,328 not checked"
    ]


def test_with_its_sheets_a_capture_is_held_to_them(captures, sheets, tmp_path):
    paths = [*sorted(sheets.glob("*.ndt")), captures / "hdr-directors-terminal-log.txt"]
    result = import_site(Workspace(tmp_path), paths)
    kinds = [outlier["kind"] for outlier in result["outliers"]]
    assert (kinds.count("unplanned-cable"), len(kinds)) == (106, 110)
    assert len(load_site(tmp_path).fabrics["compute"].cables) == 2223 + 3195


def test_a_spreadsheet_that_uses_ports_twice_is_shown_but_not_imported(sheets, tmp_path):
    path = sheets / "spreadsheet-export-p2p.csv"
    assert "DSM07-0101-0801-02IB1/L01/U1:1" in inspect_file(path).details["ports_used_twice"]
    result = fabricops("import", "--from", path, "--site", tmp_path)
    assert (result.status, ":12: DSM07-0101-0801-02IB1/L01/U1:1 is used twice" in result.stderr) == (2, True)


@pytest.mark.parametrize("options", ["scinet-2010-opensm.conf", "upstream-3.3.23-defaults.conf"])
def test_real_opensm_files_import_to_a_valid_site(corpus, captures, options, tmp_path):
    folder = corpus / "infiniband" / "opensm"
    paths = [captures / "small-mixed-speeds.txt", folder / options, folder / "partitions-five-pkeys.conf"]
    import_site(Workspace(tmp_path), paths)
    fabric = load_site(tmp_path).fabrics["compute"]
    assert (fabric.subnet_manager.managed, len(fabric.partitions) >= 5) == (False, True)


def test_a_real_h100_host_imports_to_a_site_that_passes(corpus, tmp_path):
    root = unpack(corpus, "h100-cx7-ndr-and-bond.json", tmp_path / "root")
    options = ("--root", root, "--nodes", "gpu001", "--site", tmp_path)
    assert (fabricops("import", *options).status, fabricops("preflight", *options).status) == (0, 0)
    site = load_site(tmp_path)
    assert [nic.rail for nic in site.nodes["gpu001"].type.nics.values()] == list(range(8))
    assert {name: fabric.rate_gbps for name, fabric in site.fabrics.items()} == {"compute": 400}
