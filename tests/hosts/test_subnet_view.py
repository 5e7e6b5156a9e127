"""What one node can see of its subnet, and intent from which such a subnet would follow."""

from pathlib import Path

import pytest

from fabricops.hosts.subnet.reads import NEIGHBOUR_LIMITS, NEIGHBOUR_STATISTICS
from fabricops.model.errors import IntentError
from fabricops.workflows.validate import validate
from fabricops.workflows.workspace import Workspace
from tests.support.hosts import with_entry
from tests.support.servers import NODE, Server, rails, raised

CHECKS = "host.one-master ipoib. subnet.own-prefix host.neighbours"
INFINIBAND = {"kind": "infiniband", "rate_gbps": 100}
TWO_SUBNETS = {
    "fabrics": {"compute": INFINIBAND, "storage": INFINIBAND},
    "nics": {**rails(1), "storage0": {"pci": "0000:5e:00.0", "fabric": "storage"}},
}
ARP_CACHE = "entries  allocs   destroys unresolved_discards table_fulls\n00000400 00000912 00000512 00000000 {}\n"


def statuses(host, check, record=None, **options):
    return [str(each.status) for each in host.judged(check, record, **options)]


@pytest.mark.parametrize(
    ("link", "verdict"),
    [({}, ["pass"]), ({"sm_lid": 7}, ["warn"]), ({"sm_lid": 0}, ["pass"]), ({"sm_lid": 7, "state": "DOWN"}, [])],
)
def test_two_masters(tmp_path, link, verdict):
    host = Server(tmp_path)
    host.state["ports"]["rail1"]["link"].update(link)
    assert statuses(host, "host.one-master", purpose="preflight") == verdict


@pytest.mark.parametrize(("step", "verdict"), [(0, ["warn subnet.own-prefix"]), (1, [])])
def test_two_subnets_have_their_own_managers_and_need_their_own_prefixes(tmp_path, step, verdict):
    host = Server(tmp_path, **TWO_SUBNETS)
    link = host.state["ports"]["storage0"]["link"]
    link.update(sm_lid=7, prefix=link["prefix"] + step)
    findings = host.judged(CHECKS)
    assert raised(findings) == verdict
    assert [(str(each.subject), each.item) for each in findings] == [("storage", "compute")]


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({}, "pass"),
        ({"carrier": "0"}, "warn"),
        ({"carrier": "0", "flags": "0x1002"}, "skipped"),
        ({"carrier": "?"}, "unknown"),
    ],
)
def test_an_ipoib_interface_without_a_carrier(tmp_path, files, verdict):
    host = Server(tmp_path, nics=rails(1), driver={"stack": "inbox", "ipoib": {"mode": "datagram"}})
    folder = f"/sys/class/net/{host.state['ports']['rail0']['netdev']}"
    host.files = {f"{folder}/{name}": text for name, text in files.items()}
    assert statuses(host, "ipoib.") == [verdict]
    host.site = Server(tmp_path / "without", nics=rails(1)).site
    assert statuses(host, "ipoib.") == []


def routed_server(folder, nodes, count, **more):
    fabrics = {"compute": {"kind": "roce", "rate_gbps": 400}}
    host = Server(
        folder, fabrics=fabrics, nodes=f"n[1-{nodes}]", nics=rails(count, **{"subnet": "198.18.0.0/16"} | more)
    )
    host.files = dict.fromkeys(NEIGHBOUR_LIMITS.values(), "1024")
    return host


@pytest.mark.parametrize(
    ("nodes", "count", "more", "verdict"),
    [
        (1025, 1, {}, ("pass", "IPv4", None)),
        (1026, 1, {}, ("warn", "IPv4", "room for 1025 neighbours")),
        (300, 2, {}, ("warn", "IPv4", "room for 1198 neighbours")),  # each NIC has its own entry for each peer
        (1100, 2, {"prefix_length": 31}, ("pass", "IPv4", None)),
        (1100, 1, {"subnet": "2001:db8::/64"}, ("warn", "IPv6", "room for 1099 neighbours")),
    ],
)
def test_the_neighbour_table_against_the_site(tmp_path, nodes, count, more, verdict):
    findings = routed_server(tmp_path, nodes, count, **more).judged("host.neighbours")
    assert [(each.status, each.item, each.expected) for each in findings] == [verdict]


def test_a_neighbour_table_that_has_been_full_warns_until_the_count_stands_still(tmp_path):
    host = routed_server(tmp_path, 2, 1)
    host.files[NEIGHBOUR_STATISTICS[4]] = ARP_CACHE.format("0000001a")
    record = host.read()
    [finding] = host.judged("host.neighbours", record)
    assert (finding.status, finding.observed) == ("warn", "full 26 times, at gc_thresh3 1024")
    assert statuses(host, "host.neighbours", record, baseline={NODE: record}) == ["pass"]


def test_this_kernels_own_statistics_have_the_column(tmp_path):
    host = routed_server(tmp_path, 2, 1)
    try:
        with open(NEIGHBOUR_STATISTICS[4]) as stream:
            host.files[NEIGHBOUR_STATISTICS[4]] = stream.read()
    except FileNotFoundError:
        pytest.skip("only the first network namespace has them")
    record = host.read()
    assert statuses(host, "host.neighbours", record, baseline={NODE: record}) == ["pass"]


def test_what_cannot_be_read_is_unknown_and_what_an_old_release_did_not_read_is_skipped(tmp_path):
    nics = {**rails(2, subnet="198.18.0.0/24"), "storage0": TWO_SUBNETS["nics"]["storage0"]}
    host = Server(tmp_path, fabrics=TWO_SUBNETS["fabrics"], nics=nics, nodes="n[1-2]")
    host.state["ports"]["storage0"]["link"]["prefix"] += 1
    record = host.read()
    for ending, check in [
        ("sm_lid", "host.one-master"),
        ("gids/0", "subnet.own-prefix"),
        ("gc_thresh3", "host.neighbours"),
    ]:
        path = min(path for path in record["files"] if path.endswith(ending))
        assert raised(host.judged(CHECKS, with_entry(record, "files", path, "0x?"))) == [f"unknown {check}"]
    record["files"] = {path: text for path, text in record["files"].items() if "/net/" not in path}
    assert statuses(host, "ipoib. host.neighbours", record) == ["skipped"] * 3


def with_group(folder, code, **more):
    partitions = {"default": {"membership": "full", "ipoib": True, "flags": {"rate": code}}}
    fabric = {**INFINIBAND, "subnet_manager": {"managed": False}, "partitions": partitions}
    return Server(folder, fabrics={"compute": fabric}, **more).site


def test_an_ipoib_group_that_is_faster_than_its_ports(tmp_path):
    assert with_group(tmp_path, 16).warnings == ()
    still_opens = with_group(tmp_path, 21)
    with pytest.raises(IntentError, match=r"(?s)flags\.rate.*400 Gb/s, so no port.*`rate: 16`"):
        validate(Workspace(Path(still_opens.folder)))
    nics = rails(2)
    nics["rail1"]["rate_gbps"] = 56
    [warning] = with_group(tmp_path, 16, nics=nics).warnings
    assert "n1 cannot join" in warning.message


@pytest.mark.parametrize(("own", "warnings"), [({}, 1), ({"subnet_prefix": "0xfe80000000000001"}, 0)])
def test_two_managed_subnets_with_one_prefix(tmp_path, own, warnings):
    def managed(nic, **more):
        return {**INFINIBAND, "subnet_manager": {"hosts": {NODE: {"nic": nic, "priority": 14}}, **more}}

    fabrics = {"compute": managed("rail0"), "storage": managed("storage0", **own)}
    site = Server(tmp_path, fabrics=fabrics, nics=TWO_SUBNETS["nics"]).site
    assert sum("subnet prefix of compute" in each.message for each in site.warnings) == warnings


def test_the_planes_of_one_ethernet_card_may_share_a_rail(tmp_path):
    def site(kind, second):
        nics = {f"plane{n}": {"pci": pci, "fabric": "compute", "rail": 0} for n, pci in enumerate(("18:00.0", second))}
        return Server(tmp_path, nics=nics, fabrics={"compute": {"kind": kind, "rate_gbps": 400}}).site

    assert [nic.plane for nic in site("roce", "18:00.1").node_types["server"].nics.values()] == [0, 1]
    for kind, second in [("roce", "40:00.0"), ("infiniband", "18:00.1")]:
        with pytest.raises(IntentError, match="has the same rail as plane0"):
            site(kind, second)
