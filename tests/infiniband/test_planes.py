"""XDR's planes: four links are one cable, four chips one switch, and a lost plane is a slow link.

The captures are made here, in the form of published lines of ibnetdiscover on a Q3400. None is from a real fabric.
"""

from collections import defaultdict

import pytest

from fabricops.engine.catalogue import built_in_checks
from fabricops.engine.judge import judge
from fabricops.infiniband.subnet.discovery import parse_ibnetdiscover
from fabricops.infiniband.subnet.naming import NamedSubnet
from fabricops.infiniband.subnet.sources.diags import Commands
from fabricops.model.snapshot import Snapshot
from tests.support.cli import fabricops
from tests.support.sites import facts_of, site_from

SWITCHES = ("leaf1", "leaf2", "spine1")
CABLES = [
    *((f"gpu{node}", 0, f"leaf{(node + 1) // 2}", 2 - node % 2) for node in range(1, 5)),
    *((f"leaf{leaf}", 72 + link, "spine1", 2 * leaf + link - 2) for leaf in (1, 2) for link in (1, 2)),
]
INTENT = """
node_types: {gpu: {nics: {rail0: {device: mlx5_0, fabric: compute, rail: 0}}}}
nodes: {"gpu[1-4]": {type: gpu}}
fabrics:
  compute:
    kind: infiniband
    rate_gbps: 800
    switches: {"leaf[1-2]": {role: leaf, ports: 144}, spine1: {role: spine, ports: 144}}
    cabling:
""" + "".join(f'      - cable: {{a: "{a}:{port or "rail0"}", b: "{b}:{far}"}}\n' for a, port, b, far in CABLES)
CHECKS = ("switch.present", "switch.identity", "switch.planes", "link.planes", "link.switch-rate", "cable.", "path.")


def guid_of(name, plane=1):
    return 0x100 * (SWITCHES.index(name) + 1) + plane if name in SWITCHES else 0x9000 + int(name[-1])


def capture(planes=(1, 2, 3, 4), lost=(), describe="MF0;{}:Q3400_RA/U{}".format):
    """`lost` has (switch, plane) for a chip, and (device, port, plane) for a link, by its first end."""
    links = defaultdict(list)

    def join(one, port, other, far):
        links[one].append((port, other, far))
        links[other].append((far, one, port))

    def chip(name, plane):
        return "S", guid_of(name, plane), describe(name, plane)

    for plane in planes:
        for a, port, b, far in CABLES:
            if {(a, plane), (b, plane), (a, port, plane)}.isdisjoint(lost):
                join(chip(a, plane) if port else ("H", guid_of(a), f"{a} mlx5_0"), port or plane, chip(b, plane), far)
        for name in (name for name in SWITCHES if (name, plane) not in lost):
            join(("R", guid_of(name, plane) + 0x10, f"{describe(name, plane)}/RT"), 2, chip(name, plane), 149)
            if plane + 1 in planes and (name, plane + 1) not in lost:
                join(chip(name, plane), 146, chip(name, plane + 1), 147)
    text = f"# Initiated from node {guid_of('gpu1'):016x} port {guid_of('gpu1'):016x}\n"
    for (kind, guid, description), own in links.items():
        word = {"S": "Switch", "H": "Ca", "R": "Rt"}[kind]
        text += f'\n{word}\t149 "{kind}-{guid:016x}"\t\t# "{description}"'
        text += f" enhanced port 0 lid {guid} lmc 0\n" if kind == "S" else "\n"
        for port, (far_kind, far_guid, far_description), far in own:
            near_id, far_id = (f"({each:x}) " * (of != "S") for of, each in ((kind, guid), (far_kind, far_guid)))
            lid = f"lid {guid} lmc 0 " * (kind != "S")
            text += f'[{port}]{near_id}\t"{far_kind}-{far_guid:016x}"[{far}]{far_id}\t\t'
            text += f'# {lid}"{far_description}" lid {far_guid} 1xXDR\n'
    return text


def facts_for(folder, text, purpose="drift", identities=SWITCHES, said=""):
    known = "".join(f'  {name}: "{guid_of(name):#018x}"\n' for name in identities)
    site = site_from(folder, INTENT + f"identities:\n{known}" * bool(known))
    port = {"nic": "rail0", "device": "mlx5_0", "port": 1}
    reader = {
        "notes": {"subnet compute": {"value": port}},
        "commands": {"ibnetdiscover -C mlx5_0 -P 1": [0, text, said]},
    }
    records = {name: {} for name in site.nodes} | {"gpu1": reader}
    return facts_of(site, records, purpose=purpose)


def judged(*arguments, **options):
    checks = [each for each in built_in_checks() if each.id.startswith(CHECKS)]
    return judge(facts_for(*arguments, **options), checks=checks, keep_all=True).findings


def raised(findings):
    own = (each for each in findings if each.status not in ("pass", "skipped"))
    return [f"{each.status} {each.check} {each.subject}: {each.observed}" for each in own]


@pytest.mark.parametrize("planes", [(1, 2, 3, 4), (1,), (3,)])
@pytest.mark.parametrize("identities", [SWITCHES, ()])
def test_a_healthy_fabric_from_all_its_planes_or_from_one(tmp_path, planes, identities):
    findings = judged(tmp_path, capture(planes), identities=identities)
    assert raised(findings) == []
    assert [each.observed for each in findings if each.check == "link.switch-rate"] == ["800 Gb/s"] * 4
    assert sum(each.status == "skipped" and each.check == "switch.planes" for each in findings) == (len(planes) == 1)


@pytest.mark.parametrize(
    ("lost", "finding"),
    [
        (("leaf2", 74, 3), "fail link.switch-rate leaf2:74: 600 Gb/s"),
        (("leaf2", 74, 1), "fail link.switch-rate leaf2:74: 600 Gb/s"),
        (("gpu3", 0, 1), "fail link.planes gpu3:rail0: 3, without U1"),
        (("leaf2", 2), "fail switch.planes leaf2: lacks U2"),
        (("spine1", 1), "fail switch.planes spine1: lacks U1"),
    ],
)
def test_what_has_lost_a_plane_is_named_alone(tmp_path, lost, finding):
    assert raised(judged(tmp_path, capture(lost=[lost]))) == [finding]


def test_a_lost_chip_hides_no_cable_that_has_lost_another_plane(tmp_path):
    assert raised(judged(tmp_path, capture(lost=[("spine1", 2), ("leaf2", 74, 3)]))) == [
        "fail link.switch-rate leaf2:74: 400 Gb/s",
        "fail switch.planes spine1: lacks U2",
    ]


def test_errors_in_any_plane_are_those_of_the_cable(tmp_path):
    def counted(errors):
        facts, chip = facts_for(tmp_path, capture()), guid_of("leaf1", 3)
        reader = facts.snapshot.devices["gpu1"]
        text = f'Errors for {chip:#x} "leaf1"\n   GUID {chip:#x} port 73: [SymbolErrorCounter == {errors}]\n\n'
        text += "## Summary: 1 nodes checked, 1 bad nodes found\n"
        text += "##  149 ports checked, 1 ports have errors beyond threshold\n"
        reader["time"] = facts.snapshot.time
        reader["notes"]["tables compute"] = {"value": {"counters": [[chip, "0,3"]]}}
        reader["commands"][" ".join(Commands("mlx5_0", 1).counters("0,3"))] = [1, text, ""]
        return facts

    facts = counted(5000)
    facts.baseline = Snapshot(facts.snapshot.time - 3600, counted(1).snapshot.devices)
    checks = [each for each in built_in_checks() if each.id == "link.switch-errors"]
    assert [(each.status, str(each.subject)) for each in judge(facts, checks=checks).findings] == [("fail", "leaf1:73")]


def test_a_plane_that_only_did_not_answer_or_is_out_of_reach_is_unknown(tmp_path):
    said = "src/query_smp.c:195; umad (DR path slid 0; dlid 0; 0,2,2 Attr 0x11:0) bad status 110; Connection timed out"
    findings = judged(tmp_path, capture(lost=[("gpu2", 0, 2)]), said=said)
    assert raised(findings) == ["unknown link.planes gpu2:rail0: None"]
    findings = judged(tmp_path, capture(lost=[("spine1", 2), ("leaf2", 2)]))
    assert raised(findings) == ["fail switch.planes spine1: lacks U2", "unknown switch.planes leaf2: None"]


def test_before_a_job_a_spines_lost_plane_is_lost_capacity_and_a_leafs_is_a_failure(tmp_path):
    for switch, status in (("spine1", "warn"), ("leaf1", "fail")):
        findings = judged(tmp_path, capture(lost=[(switch, 4)]), "preflight")
        assert raised(findings) == [f"{status} switch.planes {switch}: lacks U4"]


@pytest.mark.parametrize(
    ("describe", "switches"),
    [
        ("{}/U{}".format, 3),  # under a node name map
        (lambda _, plane: f"MF0;nvos:Q3400_RA/U{plane}", 3),  # all with the name that they were shipped with
        ("MF0;{}:Q3200_RA/U{}".format, 12),  # its chips are switches of their own, and a link of 1x is narrow
    ],
)
def test_which_chips_are_one_switch(describe, switches):
    subnet = NamedSubnet(parse_ibnetdiscover(capture(describe=describe)))
    assert len(subnet.chips) == switches
    assert {cable.rate_gbps for cable in subnet.links} == {800 if switches == 3 else 200}


def test_a_capture_is_imported_inspected_and_judged_by_its_cables(tmp_path):
    whole, slow = tmp_path / "whole.txt", tmp_path / "slow.txt"
    whole.write_text(capture())
    slow.write_text(capture(lost=[("gpu2", 0, 2)]))
    summary = fabricops("inspect", whole, "--format", "json").json["summary"]
    assert (summary["switches"], summary["hcas"], summary["rates"]) == (3, 4, {"4x XDR": 8})
    where = ("--site", tmp_path / "site", "--format", "json")
    assert fabricops("import", "--from", whole, *where).json["outliers"] == []
    assert fabricops("preflight", "--from", whole, *where).findings("fail", "warn", "unknown") == []
    assert fabricops("preflight", "--from", slow, *where).findings("fail", "warn") == [
        ("link.host-port", "gpu2:mlx5_0")
    ]
