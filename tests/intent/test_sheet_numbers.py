import pytest

from fabricops.intent.cable_sheet import parse_cable_sheet


@pytest.mark.parametrize("speed", ["200000", "200 000", "200\xa0000", "200\u202f000", "200'000", "200,000"])
def test_a_sheets_speed_may_have_its_thousands_set_apart(speed):
    sheet = f'#Fields:StartDevice,StartPort,EndDevice,EndPort,Speed\nleaf1,1,spine1,1,"{speed}"\n'
    assert [row.cable.rate_gbps for row in parse_cable_sheet(sheet.encode(), "ndt.csv")] == [200]
