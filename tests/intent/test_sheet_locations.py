"""Racks and heights in cable sheets."""

import pytest

from fabricops.intent.cable_sheet import parse_cable_sheet
from fabricops.intent.site import load_site
from tests.support.trees import Tree


@pytest.mark.parametrize(
    "sheet",
    [
        "a_device,a_port,a_rack,a_height,b_device,b_port,b_rack,b_height\nleaf,1,A09,4.10E+01,spine,2,B1,7\n",
        "A-Rack;A-RU;A-Node Name;A-Port;Z-Rack;Z-RU;Z-Node Name;Z-Port\nA09;U41;leaf;1;B1;7,0;spine;2\n",
        "Rack,U,Name,Port,Rack,U,Name,Port\nA09,41U,leaf,1,B1,u 7,spine,2\n",
    ],
)
def test_each_layout(sheet):
    [row] = parse_cable_sheet(sheet.encode(), "sheet")
    assert row.locations == (("A09", 41), ("B1", 7))


def test_what_is_no_height_or_has_no_side_is_passed_over():
    [row] = parse_cable_sheet(
        b"Rack,a_device,a_port,a_u,b_device,b_port,b_rack\nA09,leaf,1,top,spine,2,#N/A\n", "sheet"
    )
    assert row.locations == ((None, None), (None, None))


def test_a_real_sheet(corpus):
    rows = parse_cable_sheet((corpus / "infiniband/cabling/spreadsheet-export-p2p.csv").read_bytes(), "sheet")
    assert rows[0].locations == (("F01C04-DR426", 41), ("F01C04-DR429", 25))


def test_intent_outranks_its_sheet(tmp_path):
    Tree().write_intent(tmp_path, "locations: {leaf0-1: {height: 3}}")
    sheet = tmp_path / "intent/cables.csv"
    head, *rows = sheet.read_text().splitlines()
    sheet.write_text(f"{head},b_rack,b_u\n" + "".join(f"{row},R7,40\n" for row in rows))
    locations = load_site(tmp_path).locations
    assert (str(locations["leaf0-0"]), str(locations["leaf0-1"])) == ("rack R7 U40", "rack R7 U3")
