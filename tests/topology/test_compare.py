"""`topology compare`, on two designs that are small enough to work out by hand."""

from decimal import Decimal

import openpyxl
import pytest

from fabricops.designs.comparison import compare
from fabricops.designs.prices import PriceList
from fabricops.designs.views import comparison_text, parts_sheet
from fabricops.model.errors import InputError
from tests.support.cli import fabricops
from tests.support.schemas import conforms
from tests.support.sites import EXAMPLES, write_tree

# Four nodes of two rails: 1,600 Gb/s into each leaf, and as much out of it.
INFINIBAND = """version: 1
fabrics:
  compute:
    kind: infiniband
    rate_gbps: 400
    cable_length_m: 3
    switches: {"leaf[1-2]": {role: leaf, ports: 64}, "spine[1-2]": {role: spine, ports: 64}}
    cabling:
      - rails: {nodes: "gpu[1-4]", leaves: "leaf[1-2]"}
      - uplinks: {lower: "leaf[1-2]", upper: "spine[1-2]", links: 2, lower_first_port: 33, cable_length_m: 30}
node_types:
  gpu:
    gpus: 2
    nics:
      rail0: {pci: "0000:18:00.0", fabric: compute, rail: 0}
      rail1: {pci: "0000:40:00.0", fabric: compute, rail: 1}
nodes: {"gpu[1-4]": {type: gpu}}
"""
# The same on one card of two ports, with a single spine and half the uplinks.
ROCE = (
    INFINIBAND.replace("infiniband", "roce")
    .replace("spine[1-2]", "spine1")
    .replace("0000:40:00.0", "0000:18:00.1")
    .replace("ports: 64", "ports: 32, port_name: 'swp{n}'")
    .replace("port: 33", "port: 17")
)
PRICES = """part,price,watts
InfiniBand switch 64x400G,30000,750
Ethernet switch*,20000,500
* NIC 1x400G,1500,25
* NIC 2x400G,2000,40
* cable 400G 30m,1200,16
* cable *,150.5,0
"""


@pytest.fixture
def folder(tmp_path):
    return write_tree(tmp_path, {"ib/intent/a.yml": INFINIBAND, "roce/intent/a.yml": ROCE, "prices.csv": PRICES})


def compared(folder, prices="prices.csv", fabric=None):
    return compare([folder / "ib", folder / "roce"], fabric, prices and folder / prices)


def test_materials_cost_and_power(folder):
    done = fabricops("topology", "compare", "ib", "roce", "--prices", "prices.csv", "--format", "json", cwd=folder)
    ib, roce = conforms(done.json, "topology-compare")["designs"]
    assert [(each["part"], each["count"]) for each in ib["materials"] + roce["materials"]] == [
        ("InfiniBand switch 64x400G", 4),
        ("InfiniBand NIC 1x400G", 8),
        ("InfiniBand cable 400G 3m", 8),
        ("InfiniBand cable 400G 30m", 8),
        ("Ethernet switch 32x400G", 3),
        ("Ethernet NIC 2x400G", 4),
        ("Ethernet cable 400G 3m", 8),
        ("Ethernet cable 400G 30m", 4),
    ]
    assert ib["cost"] == {"total": 120000 + 12000 + 1204 + 9600, "per_gpu": 17850.5, "missing": []}
    assert roce["watts"] == {"total": 1500 + 160 + 64, "per_gpu": 215.5, "missing": []}


def test_bandwidth_and_what_one_failure_costs(folder):
    rows = [" ".join(line.split()) for line in comparison_text(compared(folder), True).splitlines()]
    assert rows[6:13] == [
        "oversubscription 1 to 1 2 to 1",
        "bisection 1,600 Gb/s, 100% of full 800 Gb/s, 50% of full",
        "losing a switch of tier 1 degrades 4 nodes degrades 4 nodes",
        "losing a switch of tier 2 50% of the bisection degrades 4 nodes",
        "losing a cable from tier 1 to 2 25% of the bisection 50% of the bisection",
        "losing a host's cable degrades 1 node degrades 1 node",
        "",
    ]


def test_the_worst_part_of_each_kind_is_the_one_shown(folder):
    rules = """    cabling:
      - cable: {a: "store:ib0", b: "leaf2:20"}
      - cable: {a: "leaf1:50", b: "spine2:50"}
"""
    store = """version: 1
node_types: {store: {nics: {ib0: {device: mlx5_0, fabric: compute}}}}
nodes: {store: {type: store}}
"""
    write_tree(folder, {"ib/intent/a.yml": INFINIBAND.replace("    cabling:\n", rules), "ib/intent/b.yml": store})
    ib, _ = compared(folder)
    worst = {each["kind"]: (each["part"], each["nodes_cut_off"]) for each in ib["fabrics"][0]["failures"]}
    assert worst == {
        "switch of tier 1": ("leaf2", "store"),
        "switch of tier 2": ("spine2", ""),
        "cable from tier 1 to 2": ("leaf2:33", ""),
        "host's cable": ("store:ib0", "store"),
    }
    assert (ib["nodes"], ib["gpus"]) == (5, 8)


def test_what_is_not_known_is_not_summed(folder):
    write_tree(folder, {"prices.csv": PRICES.replace("Ethernet switch*,20000", "Ethernet switch*,")})
    write_tree(folder, {"ib/intent/a.yml": INFINIBAND.replace("    gpus: 2\n", "")})
    ib, roce = designs = compared(folder)
    assert (ib["cost"]["total"], ib["cost"]["per_gpu"], roce["watts"]["total"]) == (142804, None, 1724)
    assert roce["cost"] == {"total": None, "per_gpu": None, "missing": ["Ethernet switch 32x400G"]}
    text = comparison_text(designs, True)
    assert "give `gpus` to the node type gpu." in text
    assert "The price list has no price for: Ethernet switch 32x400G." in text


def test_a_fabric_that_only_one_site_has_and_one_without_cabling(folder):
    more = """version: 1
fabrics:
  storage:
    kind: roce
    switches: {tor: {role: leaf, ports: 8, port_name: '{n}'}}
    cabling: [{hosts: {nodes: "gpu[1-4]", nics: [data], leaf: tor}}]
  front: {kind: roce}
node_types: {gpu: {nics: {data: {device: mlx5_5, fabric: storage}, eth: {device: mlx5_6, fabric: front}}}}
"""
    write_tree(folder, {"ib/intent/b.yml": more})
    text = " ".join(comparison_text(compared(folder, None), False).split())
    for said in ("fabric storage, Ethernet - shape single switch -", "Ethernet NIC 1-port 8 -", "planned for front"):
        assert said in text
    assert [each["name"] for each in compared(folder, None, "compute")[0]["fabrics"]] == ["compute"]
    with pytest.raises(InputError, match="roce has no fabric storage"):
        compared(folder, None, "storage")


def test_the_sheet_that_it_writes_is_a_price_list(folder):
    write_tree(folder, {"prices.csv": PRICES.replace("150.5", "0.1250")})
    designs = compared(folder)
    write_tree(folder, {"again.csv": parts_sheet(designs), "empty.csv": parts_sheet(compared(folder, None))})
    assert compared(folder, "again.csv") == designs
    assert compared(folder, "empty.csv") == compared(folder, None)
    done = fabricops("topology", "compare", "ib", "roce", "--prices", "again.csv", "-o", "./again.csv", cwd=folder)
    assert (done.status, (folder / "again.csv").read_text()) == (2, parts_sheet(designs))


def test_a_mistake_names_its_site(folder):
    write_tree(folder, {"roce/intent/a.yml": ROCE.replace("gpus", "gpsu")})
    with pytest.raises(InputError, match=r"roce/intent/a\.yml:\d+: node_types\.gpu\.gpsu"):
        compared(folder)
    with pytest.raises(InputError, match="is not a site's folder"):
        compare([folder / "prices.csv", folder / "ib"], None, None)


def price_of(tmp_path, text):
    (tmp_path / "prices.csv").write_text(text)
    return PriceList(tmp_path / "prices.csv").of("InfiniBand cable 400G")


@pytest.mark.parametrize(
    "cell", ["1250.5", '"1,250.50"', '"1.250,50 \u20ac"', "$1 250.5", "CHF 1'250.50", "1.2505E+03", "125.050E+01"]
)
def test_amounts_as_spreadsheets_write_them(tmp_path, cell):
    text = f"\ufeffQuote 17\n\nWatts,Part,Price (net)\r\n16 W, infiniband  CABLE 400g ,{cell}\r\n,,\r\n"
    assert price_of(tmp_path, text) == (Decimal("1250.5"), 16)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ('a,"1,250",1', "line 2: '1,250' may be 1250 or 1.250"),
        ("a,1,250.00,1", "line 2 has more cells than there are titles"),
        ("a,-5,1", "'-5' under `price` is no amount"),
        ("a,5k,1", "'5k' under `price` is no amount"),
        ("a,5,1.2 kW", "'1.2 kW' under `watts` is no amount"),
        ("a,$5,1\nb,5 EUR,1", "line 3: '5 EUR' is not in $"),
        ("a,5,1\nA,6,1", "line 3: 'A' is listed before"),
        ("", "has no rows"),
    ],
)
def test_a_price_list_that_cannot_be_trusted_is_refused(tmp_path, rows, said):
    with pytest.raises(InputError) as caught:
        price_of(tmp_path, f"part,price,watts\n{rows}\n")
    assert said in str(caught.value)


def test_a_workbooks_numbers_are_never_ambiguous(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Part", "Price", "Watts"], ["*", 1250, 1.125]):
        book.active.append(row)
    book.save(tmp_path / "prices.xlsx")
    assert PriceList(tmp_path / "prices.xlsx").of("any") == (1250, Decimal("1.125"))


def test_a_list_that_was_filled_in_is_not_written_anew(tmp_path):
    sites, listed = [EXAMPLES / "infiniband", EXAMPLES / "roce"], tmp_path / "prices.csv"
    listed.write_text("part,price\n*,5\n")
    result = fabricops("topology", "compare", *sites, "--output", listed)
    assert (result.status, listed.read_text()) == (2, "part,price\n*,5\n")
