"""The rules and outliers that `import` finds in subnets whose design and faults are known."""

import itertools
import random

import pytest

from fabricops.adopt.port_names import completed, port_keys
from fabricops.intent.inventory import find_sources
from fabricops.intent.site import load_site
from fabricops.model.errors import InputError
from fabricops.workflows.importing import import_site
from fabricops.workflows.workspace import Workspace
from tests.support.captures import capture, fat_tree, guid_of, pairs, ring, sheet, swapped, three_tiers, without
from tests.support.cli import fabricops
from tests.support.sites import write_tree

TREE = fat_tree(pods=2, nodes=6, rails=4, spines=3)


@pytest.fixture
def imported(tmp_path):
    """Import these texts; gives the result, the site, and the outliers as (kind, subject)."""
    numbers = itertools.count()

    def run(*texts):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        paths = [folder / f"file{number}.txt" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        result = import_site(Workspace(folder), paths)
        return result, load_site(folder), sorted((each["kind"], each["subject"]) for each in result["outliers"])

    return run


def cables_of(site):
    return pairs(cable for fabric in site.fabrics.values() for cable in fabric.cables)


@pytest.mark.parametrize(
    ("cables", "rules", "roles"),
    [
        (TREE, 2, {"leaf": 8, "spine": 3}),
        (three_tiers(groups=3, leaves=4, nodes=4), 3, {"leaf": 12, "spine": 6, "core": 4}),
        (ring(), 0, {"leaf": 6}),
    ],
)
def test_a_sound_fabric_is_reproduced_without_outliers(imported, cables, rules, roles):
    result, site, outliers = imported(capture(cables))
    assert (cables_of(site), result["summary"]["rules"], outliers) == (pairs(cables), rules, [])
    assert {role: sum(each.role == role for each in site.switches.values()) for role in roles} == roles
    assert site.identities["gpu001:mlx5_0" if "gpu001" in site.nodes else "gpu0001:mlx5_0"] % 16 == 1


@pytest.mark.parametrize(
    ("cables", "expected"),
    [
        (swapped(TREE, "leaf01:2", "leaf01:3"), [("miscabled", "gpu002:mlx5_0"), ("miscabled", "gpu003:mlx5_0")]),
        (swapped(TREE, "leaf01:1", "leaf02:1"), [("miscabled", "gpu001:mlx5_0"), ("miscabled", "gpu001:mlx5_1")]),
        (swapped(TREE, "leaf01:1", "leaf05:4"), [("miscabled", "gpu001:mlx5_0"), ("miscabled", "gpu010:mlx5_0")]),
        (swapped(TREE, "leaf03:6", "leaf03:20"), [("miscabled", "gpu006:mlx5_2")]),
        (swapped(TREE, "leaf01:33", "leaf01:35"), [("miscabled", "leaf01:33"), ("miscabled", "leaf01:35")]),
        (swapped(TREE, "leaf01:33", "leaf01:34"), [("crossed-cable", "leaf01:33"), ("crossed-cable", "leaf01:34")]),
        (without(TREE, "gpu001:mlx5_3"), [("missing-cable", "gpu001:mlx5_3")]),
        (without(TREE, "leaf01:33", "leaf01:34"), [("missing-uplink", "leaf01:33"), ("missing-uplink", "leaf01:34")]),
        ([(*TREE[0], "4xEDR"), *TREE[1:]], [("slow-link", "gpu001:mlx5_0")]),
        ([*TREE[:-1], (*TREE[-1], "1xHDR")], [("slow-link", "leaf08:38")]),
    ],
)
def test_a_fault_is_listed_and_intent_keeps_the_design(imported, cables, expected):
    _, site, outliers = imported(capture(cables))
    assert (outliers, cables_of(site)) == (expected, pairs(TREE))
    assert {cable.rate_gbps for cable in site.fabrics["compute"].cables} == {200}


@pytest.mark.parametrize("switch", ["leaf02", "leaf05", "spine02"])
def test_an_absent_switch_is_named_and_keeps_its_ports(imported, switch):
    _, site, outliers = imported(capture(without(TREE, switch)))
    assert (outliers, site.absent) == ([("absent-switch", switch)], {switch})
    assert cables_of(site) | pairs(site.fabrics["compute"].reserved_cables) == pairs(TREE)


@pytest.mark.parametrize("rails", [2, 3, 4])
def test_the_only_node_of_a_rack_has_the_rails_of_its_namesakes(imported, rails):
    cables = without(fat_tree(pods=2, nodes=4, rails=rails), "gpu006", "gpu007", "gpu008")
    _, site, outliers = imported(capture(cables))
    assert (outliers, cables_of(site), list(site.node_types)) == ([], pairs(cables), ["gpu"])
    assert [nic.rail for nic in site.nodes["gpu005"].type.nics.values()] == list(range(rails))


def test_other_designs_beside_the_tree_are_no_faults(imported):
    storage = [(f"oss{n}:mlx5_{nic}", f"stor1:{2 * n - 1 + nic}") for n in (1, 2, 3) for nic in (0, 1)]
    storage += [(f"stor1:{33 + n}", f"spine0{n + 1}:60") for n in range(3)]
    older = [(f"old{n}:mlx5_{rail}", f"leaf0{rail + 1}:{10 + n}", "4xEDR") for n in (1, 2) for rail in range(4)]
    cables = [*without(TREE, "gpu003"), *storage, *older, ("login1:mlx5_0", "leaf01:20")]
    _, site, outliers = imported(capture(cables))
    assert (outliers, cables_of(site), sorted(site.node_types)) == ([], pairs(cables), ["gpu", "login", "oss"])
    assert site.rate_gbps("old1", site.nodes["old1"].type.nics["mlx5_0"]) == 100


def test_hosts_on_one_leaf_do_not_outvote_a_few_on_rails(imported):
    beside = [(f"old{n}:mlx5_{nic}", f"leaf01:{7 + 2 * n + nic}") for n in (1, 2, 3) for nic in (0, 1)]
    cables = [*fat_tree(pods=1, nodes=3, rails=2), *beside]
    _, site, outliers = imported(capture(swapped(cables, "leaf01:2", "leaf01:25")))
    assert (outliers, cables_of(site)) == ([("miscabled", "gpu002:mlx5_0")], pairs(cables))


def test_any_graph_imports_to_a_valid_site_whose_departures_are_all_listed(imported):
    for seed in range(25):
        chance = random.Random(seed)
        cables = chance.choice([fat_tree(2, 4, 2), fat_tree(1, 5, 3, 2, 1), three_tiers(nodes=4)])
        for _ in range(chance.choice([1, 3, 10, 60])):
            one, other = (chance.choice(cables)[1] for _ in range(2))
            cables = without(cables, one) if chance.random() < 0.15 else swapped(cables, one, other)
        _, site, outliers = imported(capture(cables))
        departing = cables_of(site) - pairs(cables)
        listed = {subject for _, subject in outliers}
        assert all(ends & listed for ends in departing), seed
        assert all(any(ends & other for other in departing) for ends in pairs(cables) - cables_of(site)), seed
        assert cables_of(imported(sheet(cables))[1]) == pairs(cables), seed


def test_devices_with_awkward_descriptions_get_names(imported):
    factory = "MT4123 ConnectX6   Mellanox Technologies"
    descriptions = {"leaf01": "rack #1: top", "spine01": "Quantum Mellanox Technologies", "spine02": "gpu001"}
    descriptions |= {"gpu002:mlx5_0": factory, "login1:mlx5_0": factory, "gpu007:mlx5_1": "gpu007 HCA-2"}
    _, site, outliers = imported(capture([*TREE, ("login1:mlx5_0", "leaf01:20")], descriptions))
    nameless = f"hca-{guid_of('login1:mlx5_0'):016x}"
    assert {"rack-1-top", *(f"switch-{guid_of(name):016x}" for name in ("spine01", "spine02"))} <= site.switches.keys()
    assert outliers == [("unnamed-port", "gpu002:mlx5_0"), ("unnamed-port", f"{nameless}:ib0")]
    assert "gpu002:mlx5_0" not in site.identities  # no GUID is guessed from where a cable ends


def test_a_name_map_and_opensm_files_join_the_capture(imported):
    port = {name: guid_of(f"{name}:mlx5_0") + 1 for name in ("gpu001", "gpu002")}
    options = f"guid {port['gpu001']:#x}\nsm_priority 14\nrouting_engine ftree,updn\nsm_key 0x1234abcd\nlmc 1\n"
    partitions = f"Default=0x7fff: ALL=limited, SELF=full;\nteam=0x10,ipoib: {port['gpu002']:#x}=full, 0x99=full;\n"
    names = f'{guid_of("spine01"):#018x} "top1"\n'
    result, site, _ = imported(partitions, capture(TREE), names, options)
    fabric = site.fabrics["compute"]
    manager = fabric.subnet_manager
    assert (manager.managers[0].host, manager.routing, manager.options) == ("gpu001", ("ftree", "updn"), {"lmc": "1"})
    assert ([*map(str, fabric.partitions["team"].full)], fabric.partitions["team"].guids) == (
        ["gpu002:mlx5_0"],
        {0x99: "full"},
    )
    assert "top1" in site.switches
    assert "1234abcd" not in repr(result) + "".join(open(path).read() for path in result["written"])  # noqa: SIM115


def test_a_draft_that_does_not_validate_is_kept_and_says_so(tmp_path):
    (tmp_path / "capture").write_text(capture(TREE))
    (tmp_path / "opensm.conf").write_text("sm_priority 1\nrouting_engine fattree\n")
    result = import_site(Workspace(tmp_path), [tmp_path / "capture", tmp_path / "opensm.conf"])
    assert (result["status"], "no engine 'fattree'" in " ".join(result["remarks"])) == ("fail", True)
    assert "fattree" in (tmp_path / "intent/fabrics.yml").read_text()


def test_a_sheet_overrules_the_majority_and_a_capture_adds_what_it_does_not_cover(imported):
    hosts = swapped([cable for cable in TREE if cable[0].startswith("gpu")], "leaf01:2", "leaf01:3")
    _, site, outliers = imported(sheet(hosts), capture(TREE))
    assert cables_of(site) == pairs(swapped(TREE, "leaf01:2", "leaf01:3"))
    assert outliers == [("miscabled", "gpu002:mlx5_0"), ("miscabled", "gpu003:mlx5_0")]


def test_two_captures_are_two_fabrics_and_one_twice_is_refused(imported):
    storage = capture([(f"gpu{n:03}:mlx5_9", f"stor1:{n}") for n in range(1, 13)])
    _, site, _ = imported(capture(TREE), storage)
    assert {nic.fabric for nic in site.nodes["gpu001"].type.nics.values()} == {"compute", "fabric2"}
    with pytest.raises(InputError, match="same subnet"):
        imported(capture(TREE), capture(TREE[1:]))


def test_an_ethernet_sheet_gives_a_roce_fabric(imported):
    def named(end):
        device, _, port = end.partition(":")
        cage, lane = divmod(int(port) - 1, 2) if port.isdecimal() else (0, 0)
        return f"{device}:swp{cage + 1}s{lane}" if port.isdecimal() else end

    cables = [tuple(map(named, cable)) for cable in TREE]
    result, site, _ = imported(sheet(cables))
    assert (site.fabrics["compute"].kind, cables_of(site), result["summary"]["rules"]) == ("roce", pairs(cables), 2)


def test_port_names_become_a_pattern_where_one_fits():
    assert completed(["Ethernet0", "Ethernet24", "Ethernet8"]) == ("Ethernet0", "Ethernet8", "Ethernet16", "Ethernet24")
    assert port_keys(["et-0/0/0", "et-0/0/1"]) == {"ports": 2, "port_start": 0, "port_name": "et-0/0/{n}"}
    assert port_keys(["swp1", "swp2s0", "swp2s1"]) == {"port_names": "swp1,swp2s[0-1]"}


def test_the_inventory_is_recorded_and_moves_with_the_site(tmp_path):
    home = write_tree(tmp_path / "old", {"capture.txt": capture(TREE), "hosts.ini": "gpu[001:012]\n"})
    result = import_site(Workspace(home / "site", [home / "hosts.ini"]), [home / "capture.txt"])
    assert result["written"][-1] == str(home / "site/inventory-paths.txt")
    home = home.rename(tmp_path / "new")
    assert find_sources(home / "site") == (str(home / "hosts.ini"),)
    (home / "hosts.ini").unlink()
    with pytest.raises(InputError, match=r"correct .*inventory-paths\.txt"):
        find_sources(home / "site")


def test_nothing_is_overwritten_unasked(tmp_path):
    (tmp_path / "capture.txt").write_text(capture(TREE))
    (tmp_path / "hosts.ini").write_text("gpu[001:011]\n")
    command = ("import", "--from", tmp_path / "capture.txt", "--site", tmp_path)
    assert "gpu012: is cabled, and declared absent" in fabricops(*command).stdout
    (tmp_path / "intent/nodes.yml").write_text("mine")
    refused = fabricops(*command)
    assert (refused.status, "--force" in refused.stderr) == (2, True)
    assert fabricops(*command, "--force").status == 0
    assert (tmp_path / "intent.before-import-1/nodes.yml").read_text() == "mine"
    assert fabricops("validate", "--site", tmp_path).status == 0
