"""Pods, and the SVG of a large fabric."""

from xml.etree import ElementTree

from benchmarks.sites import write_site
from fabricops.intent.site import load_site
from fabricops.model.hostlist import expand
from fabricops.topology.drawing import svg
from fabricops.topology.network import planned_network
from fabricops.topology.pods import fold

SVG = "{http://www.w3.org/2000/svg}"
LEAVES = [f"leaf{number}" for number in range(64)]
TWO_TIERS = dict.fromkeys(LEAVES, 1) | {"spine": 2}
UPLINKS = [(leaf, "spine") for leaf in LEAVES]


def test_the_rails_of_a_rack_stay_together():
    homes = [LEAVES[rack::8] for rack in range(8)]
    assert fold(TWO_TIERS, UPLINKS, homes) == (homes, ["spine"])


def test_leaves_that_stand_alone_or_all_in_one_chain_go_by_their_names():
    packed = [LEAVES[first : first + 16] for first in range(0, 64, 16)]
    chain = [LEAVES[first : first + 2] for first in range(63)]
    assert fold(TWO_TIERS, UPLINKS, []).pods == fold(TWO_TIERS, UPLINKS, chain).pods == packed


def test_a_large_fabric_is_one_page_wide_and_names_every_device(tmp_path):
    site = load_site(write_site(tmp_path, 1024))
    picture = ElementTree.fromstring(svg(planned_network(site, site.fabrics["compute"])))
    assert int(picture.get("width")) < 1500
    named = [name for title in picture.iterfind(f"{SVG}g/{SVG}title") for name in expand(title.text)]
    assert sorted(named) == sorted([*site.nodes, *site.switches])
    assert "pod 8, cables out: 1,024" in picture.itertext()
