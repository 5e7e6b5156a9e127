"""Output for a tired person: groups by cause and switch, and where to find the parts."""

import json

import pytest

from fabricops.infiniband.subnet.captures import parse_capture
from fabricops.intent.site import load_site
from fabricops.model.errors import IntentError
from fabricops.model.finding import Finding, Report, Status, Subject
from fabricops.model.sections.switch import Switch
from fabricops.reports import formats
from fabricops.reports.grouping import grouped
from fabricops.reports.places import faceplate
from tests.support.schemas import conforms
from tests.support.trees import Tree, out

TREE = Tree(groups=4, spines=4, links=2)
LOCATIONS = 'locations: {leaf1-0: {rack: A09, height: 41}, "spine0-[0-1]": {rack: 12, height: [20, 22]}}\n'


def shown(folder, rates, form="text", more=""):
    report = TREE.preflight(TREE.write_intent(folder, more), rates)
    return formats.render(report, form, command="preflight", site=load_site(folder))


def headlines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.startswith(("FAIL ", "WARN "))]


def test_links_are_grouped_by_cause_and_switch_and_the_widest_harm_comes_first(tmp_path):
    card = [cable for cable in TREE.at("spine0-3") if cable[0][0] in ("leaf2-1", "leaf3-1")]
    rates = out([*TREE.at("leaf0-0")[:3], *card]) | dict.fromkeys(TREE.at("leaf1-0")[:2], 200)
    assert headlines(shown(tmp_path, rates)) == [
        "FAIL path.capacity leaf0-0",
        "WARN cable.peer spine0-3: 4 of 16 downlinks down",
        "WARN cable.peer leaf0-0: 3 of 8 uplinks down",
        "WARN link.switch-rate leaf1-0: 2 of 8 uplinks slow",
    ]
    assert "- leaf0-0: 3 of 8 uplinks down" in shown(tmp_path, rates, "markdown")


def test_a_finding_says_where_its_ports_are(tmp_path):
    rates = out(TREE.at("leaf1-0")[2:3])
    text = shown(tmp_path, rates, more=LOCATIONS)
    assert headlines(text) == ["WARN cable.peer leaf1-0: 1 of 8 uplinks down (rack A09 U41)"]
    assert "leaf1-0:5 (1/3/1, rack A09 U41)" in text
    assert text.count("spine0-1:5 (1/3/1, rack 12 U22)") == 1
    [finding] = conforms(json.loads(shown(tmp_path, rates, "json", LOCATIONS)), "report")["findings"]
    assert finding["places"] == [
        {"device": "leaf1-0", "port": "5", "label": "1/3/1", "rack": "A09", "height": 41},
        {"device": "spine0-1", "port": "5", "label": "1/3/1", "rack": "12", "height": 22},
    ]


@pytest.mark.parametrize(
    ("ports", "port", "label"),
    [
        *((64, "36", "1/18/2"), (64, "27", "1/14/1"), (65, "64", "1/32/2"), (65, "65", None)),
        *((80, "36", "1/18/2"), (128, "7", "1/2/2/1"), (40, "36", None), (0, "3", None)),
    ],
)
def test_faceplate_labels(ports, port, label):
    assert faceplate(Switch("leaf", "compute", "leaf", tuple(map(str, range(1, ports + 1)))), port) == label


def test_labels_are_those_that_ibdiagnet_reads_from_real_switches(corpus):
    [path] = (corpus / "ibdiagnet").rglob("*.ibnetdiscover")
    discovery = parse_capture(path.read_text())
    labels = {key: label for key, label in discovery.labels.items() if key[0] in discovery.switches and "/" in label}
    assert len(labels) > 100
    for (guid, port), label in labels.items():
        switch = Switch("any", "compute", "leaf", ("",) * discovery.switches[guid].ports)
        assert faceplate(switch, str(port)) == label


def test_a_fault_that_all_of_a_hosts_nics_share_is_one_line(tmp_path):
    site = load_site(TREE.write_intent(tmp_path))
    ends = [(f"gpu000{node}", f"mlx5_{rail}") for node in (1, 2) for rail in (0, 1)] + [("gpu0005", "mlx5_1")]
    findings = [
        Finding("roce.mtu", Status.FAIL, Subject("compute", *end), None, "9000", "1500", None, f"set {end[1]}", end[:1])
        for end in ends
    ]
    text = formats.render(Report.of(findings), "text", command="drift", site=site)
    assert headlines(text) == ["FAIL roce.mtu gpu[0001-0002], all 2 NICs", "FAIL roce.mtu gpu0005:mlx5_1"]
    assert "next: set mlx5_0 (for gpu0001:mlx5_0; likewise for the others)" in text


def test_no_finding_is_lost_or_told_twice(tmp_path):
    hosts = [cable for cable in TREE.cables if cable[1][0] == "leaf2-0" or cable[0][0] == "gpu0000"]
    report = TREE.preflight(TREE.write_intent(tmp_path), out([*TREE.uplinks[::5], *hosts]))
    groups = grouped(report.findings, load_site(tmp_path))
    assert sorted(each.key for group in groups for each in group.findings) == sorted(f.key for f in report.findings)
    assert "leaf2-0: 2 of 2 host links down" in [group.title for group in groups]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [("leaf9: {rack: A}", "no node or switch"), ('"leaf0-[0-1]": {height: [1]}', "1 heights for 2 devices")],
)
def test_a_wrong_location_is_refused(tmp_path, entry, cause):
    with pytest.raises(IntentError, match=cause):
        load_site(TREE.write_intent(tmp_path, f"locations: {{{entry}}}"))
