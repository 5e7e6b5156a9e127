import pytest

from fabricops.intent.cable_sheet import parse_cable_sheet
from fabricops.model.errors import InputError


@pytest.mark.parametrize("speed", ["200000", "200 000", "200\xa0000", "200\u202f000", "200'000", "200,000"])
def test_a_sheets_speed_may_have_its_thousands_set_apart(speed):
    sheet = f'#Fields:StartDevice,StartPort,EndDevice,EndPort,Speed\nleaf1,1,spine1,1,"{speed}"\n'
    assert [row.cable.rate_gbps for row in parse_cable_sheet(sheet.encode(), "ndt.csv")] == [200]


def cables(row):
    return [each.cable for each in parse_cable_sheet(f"a_device,a_port,b_device,b_port\n{row}\n".encode(), "sheet.csv")]


@pytest.mark.parametrize("row", ["caf\xe9,1.20E+01,spine1,1E+00", "cafe\u0301,12,spine1,1"])
def test_a_spreadsheets_own_spelling_changes_no_cable(row):
    assert cables(row) == cables("caf\xe9,12,spine1,1")


@pytest.mark.parametrize("cell", ["#REF!", "#N/A", "#DIV/0!"])
def test_a_formulas_error_is_no_port(cell):
    with pytest.raises(InputError, match=f"sheet.csv:2: b_port is '{cell}'"):
        cables(f"leaf1,1,spine1,{cell}")
