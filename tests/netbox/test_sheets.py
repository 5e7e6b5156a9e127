"""NetBox's CSV, and the copy that a `netbox` rule reads. None of this needs NetBox."""

import re

import pytest

from fabricops.intent.netbox_sheet import parse_netbox_sheet
from fabricops.intent.site import load_site
from fabricops.model.errors import InputError
from fabricops.model.sections.cabling import End
from fabricops.netbox.ports import leg_name, port_numbers
from fabricops.netbox.records import Leg, Port, omissions
from fabricops.workflows import topology
from fabricops.workflows.importing import import_site
from fabricops.workflows.inspecting import inspect_file
from fabricops.workflows.workspace import Workspace
from tests.support.captures import capture, fat_tree, pairs, swapped
from tests.support.sites import site_from, write_tree

HEADER = "ID,Termination A,Termination B,Status,Device A,Device B,Length\n"
URL = "https://netbox.invalid/dcim/devices/?site=a"
INTENT = """
fabrics:
  compute:
    kind: roce
    switches:
      leaf1: {role: leaf, ports: 4, port_name: "swp{n}"}
    cabling: [RULE]
node_types:
  gpu: {nics: {rail0: {interface: ens1, fabric: compute}}}
nodes:
  "gpu[1-2]": {type: gpu}
  gpu3: {type: gpu, state: absent}
"""


def export(*cables):
    """A cable is `device:port`, `device:port`, and perhaps its status and its length."""
    rows = []
    for number, (a, b, *more) in enumerate(cables, 1):
        (a_device, a_port), (b_device, b_port) = a.split(":"), b.split(":")
        status, length = [*more, *("Connected", "")[len(more) :]]
        rows.append(f'{number},"{a_port}","{b_port}",{status},"{a_device}","{b_device}",{length}\n')
    return HEADER + "".join(rows)


def read(text):
    return parse_netbox_sheet(text.encode(), "cables.csv")


def site_with(folder, text, rule="{file: cables.csv}", name="cables.csv"):
    return site_from(write_tree(folder, {f"intent/{name}": text}), INTENT.replace("RULE", rule))


@pytest.mark.parametrize(("front", "rear"), [("Front 01", "Rear 1"), ("F1", "R1"), ("1", "1"), ("1", "Rear Port 1")])
def test_a_panel_is_followed_by_its_ports_names(front, rear):
    text = export(("gpu1:ens1", f"pp:{front}", "Connected", "10 ft"), (f"pp:{rear}", "leaf1:swp1", "Planned", "50 cm"))
    [link] = read(text).links
    assert (pairs([link.cable]), link.status, link.cable.length_m) == (
        pairs([("gpu1:ens1", "leaf1:swp1")]),
        "planned",
        3.55,
    )


def test_a_cassette_is_not_guessed_at():
    records = read(export(("gpu1:ens1", "pp:Front 1"), ("gpu2:ens1", "pp:Front 2"), ("pp:Rear 1", "leaf1:swp1")))
    assert records.links == []
    assert "gpu1:ens1, gpu2:ens1, leaf1:swp1: the CSV does not show" in next(omissions(records.left_out))


def test_the_sheet_that_netbox_imports():
    text = (
        "side_a_device,side_a_type,side_a_name,side_b_device,side_b_type,side_b_name,length,length_unit\n"
        "gpu1,dcim.interface,ens1,pp,dcim.frontport,7,1,m\n"
        "pp,dcim.rearport,7,leaf1,dcim.interface,swp1,2,m\n"
        "gpu1,dcim.powerport,A,pdu,dcim.poweroutlet,1,,\n"
    )
    assert [link.cable for link in read(text).links] == [(End("gpu1", "ens1"), End("leaf1", "swp1"), None, 3)]


def test_an_export_as_a_spreadsheet_saves_it():
    text = export(("gpu1:ens1", "leaf1:1", "Connected", "2.5 m"))
    saved = "Cables;;\r\n\r\n" + text.replace(",", ";").replace("2.5", "2,5").replace('"1"', "1,00").replace(
        "\n", "\r\n"
    )
    assert parse_netbox_sheet(saved.encode("utf-16"), "").links[0].cable == read(text).links[0].cable


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("ID,Label,Termination A,Termination B,Status\n1,,ens1,swp1,Connected\n", "export them with All Data"),
        (export(("gpu1:ens1", "leaf1:swp1", "Verbunden")), "cables.csv:2: the status is 'verbunden'"),
        (export(("a,b:x,y,z", "leaf1:swp1")), "2 devices do not go with 3 ports"),
        (export(("gpu1:ens1", "leaf1:swp1")) + "2,ens1,sw", "cut short"),
        (
            "Device A,Termination A,Site A,Device B,Termination B\na,x,one,b,1\na,y,two,b,2\n",
            "two sites have a device a",
        ),
    ],
)
def test_mistakes(text, said):
    with pytest.raises(InputError, match=said):
        read(text)


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        ("1 7 Port12", "1 7 12"),
        ("IB1/1 IB1/2 IB1/17", "1 2 17"),
        ("IB1/1/1 IB1/1/2 IB1/17/2 IB1/3", "1 2 34 5"),
        ("1/1 1/2 17/1", "1 2 33"),
        ("sw1p1 sw2p2", "1 4"),
        ("swp1s0 swp2s1", "1 4"),
        ("2/1 2/3", ""),
    ],
)
def test_infiniband_ports(names, numbers):
    assert list(port_numbers(names.split()).values()) == numbers.split()


@pytest.mark.parametrize(
    ("trunk", "platform", "port", "second"),
    [
        ("swp3", None, Port(), "swp3s1"),
        ("et-0/0/3", None, Port(), "et-0/0/3:1"),
        ("Ethernet1/3", "nxos", Port(), "Ethernet1/3/2"),
        ("Ethernet3/1", "eos", Port("800gbase-x-osfp"), "Ethernet3/5"),
        ("Ethernet3/1", "eos", Port("100gbase-x-qsfp28"), "Ethernet3/3"),
        ("Ethernet16", "sonic", Port("400gbase-x-qsfpdd"), "Ethernet20"),
        ("Ethernet16", "sonic", Port(), None),
        ("Ethernet16", None, Port(children=("Ethernet16", "Ethernet18")), "Ethernet18"),
    ],
)
def test_the_legs_of_a_breakout(trunk, platform, port, second):
    assert leg_name(Leg(End("leaf", trunk), 1, 2), port, platform) == second


def test_a_rule_takes_its_own_fabrics_connected_cables(tmp_path):
    text = export(
        ("LEAF1.dc.example:SWP1", "gpu1.dc.example:ens1"),
        ("gpu2:ens1", "leaf1:swp2", "Planned"),
        ("gpu3:ens1", "leaf1:swp3", "Planned"),
        ("gpu9:ens1", "leaf1:swp9", "Planned"),
        ("nas:eth2", "leaf1:swp4"),
        ("gpu1:eno1", "front1:swp1"),
        ("leaf1:eth0", "oob:swp1"),
        ("leaf1:PSU1", "pdu:1"),
    )
    site = site_with(tmp_path, text)
    assert pairs(site.fabrics["compute"].cables) == pairs([("gpu1:rail0", "leaf1:swp1")])
    assert pairs(site.fabrics["compute"].reserved_cables) == pairs([("gpu3:rail0", "leaf1:swp3")])
    assert [each.message for each in site.warnings] == [
        "gives no cable to rail0 of gpu2",
        "NetBox cables nas to compute, which has no such node or switch",
    ]


def test_a_nic_that_intent_lacks_is_a_mistake_at_its_row(tmp_path):
    with pytest.raises(InputError, match=r"intent/cables.csv:3: .* gpu2 has no NIC 'ens7'"):
        site_with(tmp_path, export(("gpu1:ens1", "leaf1:swp1"), ("gpu2:ens7", "leaf1:swp2")))


def test_the_netbox_rule_reads_only_its_copy(tmp_path):
    rule = f'{{netbox: "{URL}"}}'
    with pytest.raises(
        InputError, match=r"not been copied to intent/netbox-compute.csv yet\s+run `fabricops import --n"
    ):
        site_with(tmp_path, "", rule)

    def copied(url, port):
        text = export(("gpu1:ens1", "leaf1:swp1"), ("gpu2:ens1", port))
        return site_with(tmp_path, f"# Copied from {url} by `fabricops import`.\n{text}", rule, "netbox-compute.csv")

    site, other = copied(URL, "leaf1:swp2"), copied(f"{URL}&role=b", "leaf1:swp4")
    assert (len(site.fabrics["compute"].cables), site.warnings) == (2, ())
    assert [each.message for each in other.warnings] == ["intent/netbox-compute.csv was not copied from this address"]
    assert site.digest != other.digest


def test_import_tells_networks_apart(tmp_path):
    compute = [("gpu1:mlx5_0", "ib1:1"), ("gpu2:mlx5_0", "ib1:2"), ("ib1:33", "ibspine:1")]
    storage, ethernet = [("gpu1:ib2", "ib2:1")], [("gpu1:ens1", "tor:swp1")]
    others = [
        ("gpu1:BMC", "oob:Ethernet1"),
        ("gpu2:eno1", "oob:Ethernet2"),
        ("gpu1:PSU1", "pdu:1"),
        ("gpu2:1", "pdu:Outlet 2"),
        ("ib1:mgmt0", "oob:Ethernet3"),
    ]
    write_tree(tmp_path, {"cables.csv": export(*others, *ethernet, *storage, *compute)})
    result = import_site(Workspace(tmp_path), [tmp_path / "cables.csv"])
    site = load_site(tmp_path)
    found = {(fabric.kind, frozenset(pairs(fabric.cables))) for fabric in site.fabrics.values()}
    kinds = zip(("infiniband", "infiniband", "roce"), (compute, storage, ethernet), strict=True)
    assert found == {(kind, frozenset(pairs(cables))) for kind, cables in kinds}
    assert len(site.fabrics["compute"].cables) == inspect_file(tmp_path / "cables.csv").summary["cables"] - 2
    nics = site.nodes["gpu1"].type.nics.values()
    assert [(nic.interface, nic.description) for nic in nics] == [("ens1", ()), ("ib2", ()), (None, ("mlx5_0",))]
    assert re.match("oob is left out", result["remarks"][0])


def test_netboxs_text_stays_text_in_the_copy(tmp_path):
    text = "Device A,Termination A,Rack A,Device B,Termination B\n=gpu 1,+ens1,=A1+1,leaf1,swp1\n"
    import_site(Workspace(tmp_path), [write_tree(tmp_path, {"cables.csv": text}) / "cables.csv"])
    assert (tmp_path / "intent/netbox-compute.csv").read_text().splitlines()[2].startswith("gpu-1,ens1,_A1+1,")


def test_rails_do_not_depend_on_lengths_and_odd_names_are_told(tmp_path):
    cables = [
        (f"gpu{node}:rail{rail}", f"leaf{rail}:swp{node}", "Connected", f"{node + 7 * rail} m")
        for node in range(1, 5)
        for rail in (0, 1)
    ]
    write_tree(tmp_path, {"cables.csv": export(*cables)})
    remarks = import_site(Workspace(tmp_path), [tmp_path / "cables.csv"])["remarks"]
    assert [nic.rail for nic in load_site(tmp_path).nodes["gpu3"].type.nics.values()] == [0, 1]
    assert "by the interface rail0, rail1: if hosts have none, add `pci`" in remarks[0]


def test_diff_against_an_export(tmp_path):
    def diff(cables):
        write_tree(tmp_path, {"cables.csv": export(*cables), "capture": capture(fat_tree())})
        report = topology.diff(Workspace(tmp_path), tmp_path / "cables.csv", tmp_path / "capture", None)
        return [(str(each.subject), each.status.value) for each in report.findings if each.status.value != "pass"]

    assert diff(fat_tree()) == []
    assert diff(swapped(fat_tree(), "leaf01:1", "leaf01:9")) == [("gpu001:mlx5_0", "fail")]
    with pytest.raises(InputError, match="leaf01:1 is used twice"):
        diff([*fat_tree(), ("gpu009:mlx5_0", "leaf01:IB1")])


def test_saved_configurations_go_to_the_fabric_of_their_switches(tmp_path):
    saved = "nv set system hostname tor\nnv set interface swp1-4 type swp\nnv set interface swp1 link mtu 9216\n"
    write_tree(tmp_path, {"tor.cfg": saved, "cables.csv": export(("gpu1:ens1", "tor:swp1"), ("gpu1:ib0", "ib:1"))})
    import_site(Workspace(tmp_path), [tmp_path / "cables.csv", tmp_path / "tor.cfg"])
    assert {name: each.platform for name, each in load_site(tmp_path).switches.items()} == {
        "tor": "cumulus",
        "ib": None,
    }
