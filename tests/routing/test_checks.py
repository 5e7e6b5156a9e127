"""What drift and pre-flight say of a routed fabric: three leaves with two nodes each, under four spines."""

import json
import random

import pytest

from fabricops.switches.routing.recording import few_prefixes
from tests.support.routed import Routed, intent

N3, N4 = "198.18.0.4/31", "198.18.0.6/31"


@pytest.fixture
def fabric(tmp_path):
    return Routed(tmp_path)


def shut(fabric, leaf, spine):
    up, down = f"swp{100 + spine}", f"swp{leaf}"
    fabric[f"leaf{leaf}"].lines.append(f"vrf default router bgp neighbor {up} shutdown on")
    fabric[f"leaf{leaf}"].sessions[up] = fabric[f"spine{spine}"].sessions[down] = "Idle"
    behind = [to for to, ports in fabric[f"spine{spine}"].routes.items() if ports == [down]]
    for name, switch in fabric.items():
        for to, ports in list(switch.routes.items()):
            if name == f"leaf{leaf}" or (to in behind and "leaf" in name):
                switch.routes[to] = [port for port in ports if port != up]
    for to in behind:
        del fabric[f"spine{spine}"].routes[to]


def test_a_whole_fabric_passes(fabric):
    report = fabric.report()
    assert (report.findings, report.counts["skipped"]) == ((), 0)
    assert "routing" not in report.not_checked
    assert fabric.said("preflight") == []


@pytest.mark.parametrize("routing", ["routing: {}", ""])
def test_a_shut_session_is_one_finding_and_only_capacity_whatever_intent_says(tmp_path, routing):
    fabric = Routed(tmp_path, intent(routing=routing))
    shut(fabric, 2, 1)
    assert fabric.said() == [("bgp.session", "fail", "leaf2:swp101")]
    assert fabric.held_back() == []
    shut(fabric, 2, 2)
    assert fabric.held_back() == ["n3", "n4"]
    assert ("path.capacity", "fail") in [said[:2] for said in fabric.said("preflight")]


@pytest.mark.parametrize(
    ("spoil", "subject", "observed"),
    [
        (lambda f: f["spine2"].replace("neighbor swp3 "), "spine2:swp3", "no neighbour"),
        (lambda f: f["leaf1"].replace("swp102 remote-as external", "swp102 remote-as 7"), "leaf1:swp102", "AS 7"),
        (lambda f: f["leaf1"].sessions.update(swp103="Active"), "leaf1:swp103", "is active"),
    ],
)
def test_the_end_at_fault_is_named(fabric, spoil, subject, observed):
    spoil(fabric)
    [finding] = fabric.report().findings
    assert (finding.check, str(finding.subject)) == ("bgp.session", subject)
    assert observed in finding.observed


def test_a_switch_without_bgp_is_one_finding_unless_its_neighbours_have_sessions_with_it(fabric):
    fabric["leaf3"].replace("neighbor")
    assert fabric.said() == []
    for spine in range(1, 5):
        fabric[f"spine{spine}"].sessions["swp3"] = "Idle"
    assert (fabric.said(), fabric.held_back()) == ([("bgp.session", "fail", "leaf3")], ["n5", "n6"])


def test_two_leaves_with_one_number_cost_the_nodes_of_one(fabric):
    fabric["leaf2"].replace("65002", "65001")
    assert fabric.said() == []  # as where the spines announce a summary
    del fabric["leaf1"].routes[N3], fabric["leaf1"].routes[N4]
    del fabric["leaf2"].routes["198.18.0.0/31"], fabric["leaf2"].routes["198.18.0.2/31"]
    [finding] = fabric.report().findings
    assert (finding.check, str(finding.subject), finding.observed) == (
        "bgp.as-number",
        "leaf1",
        "AS 65001, as on leaf2",
    )
    assert fabric.held_back() == ["n3", "n4"]
    assert fabric.said("preflight", nodes=["n1", "n5"]) == []


def test_one_path_is_one_finding_although_each_prefix_takes_another(fabric):
    leaf = fabric["leaf1"]
    leaf.lines.append("vrf default router bgp address-family ipv4-unicast multipaths ebgp 1")
    leaf.routes = {to: ports[n % len(ports) :][:1] for n, (to, ports) in enumerate(leaf.routes.items())}
    assert fabric.said() == [("bgp.multipath", "fail", "leaf1")]
    [capacity] = [each for each in fabric.report("preflight").findings if each.blocks]
    assert (capacity.check, sorted(capacity.affects)) == ("path.capacity", ["n1", "n2"])
    assert "25" in capacity.observed


def test_a_next_hop_that_the_kernel_lacks(fabric):
    fabric["leaf3"].routes[N4] = ["swp101", "swp102", "swp104"]
    [finding] = fabric.report().findings
    assert (finding.check, str(finding.subject), finding.observed) == ("route.next-hops", "leaf3", "none by swp103")
    assert fabric.held_back() == []


def test_a_prefix_that_is_not_announced_fails_its_node_alone(fabric):
    for name, switch in fabric.items():
        if name != "leaf2":
            del switch.routes[N4]
    assert fabric.held_back() == ["n4"]


def test_a_black_hole_behind_a_default_route_is_found_and_placed(fabric):
    for leaf in ("leaf1", "leaf3"):
        fabric[leaf].routes = {"0.0.0.0/0": fabric[leaf].routes[N4]}
    assert fabric.said() == []
    fabric["spine3"].routes[N4] = []
    [finding] = [each for each in fabric.report().findings if each.check == "route.reach"]
    assert (list(finding.affects), finding.evidence) == (["n4"], f"from leaf1 to n4:rail0: spine3 drops {N4}")
    fabric["spine3"].routes[N4] = ["swp1"]
    assert any("sends them back" in (each.evidence or "") for each in fabric.report().findings)


def arrives(fabric, switch, nic, seen=()):
    """One pair at a time, down every next hop."""
    leaf = fabric.fabric.cable_at[nic].b.device
    ports = fabric[switch].routes.get(f"{fabric.fabric.addresses[nic].gateway}/31")
    if switch == leaf or switch in seen or not ports:
        return switch == leaf
    onward = (fabric.fabric.cable_at[switch, port].other((switch, port)).device for port in ports)
    return all(arrives(fabric, each, nic, (*seen, switch)) for each in onward)


@pytest.mark.parametrize("seed", range(12))
def test_the_nodes_that_are_left_all_reach_each_other(tmp_path, seed):
    fabric, chance = Routed(tmp_path, intent(leaves=5, spines=2)), random.Random(seed)
    for _ in range(seed % 4 + 1):
        switch = fabric[chance.choice(sorted(fabric))]
        to = chance.choice(sorted(switch.routes))
        switch.routes[to] = chance.sample(sorted(switch.sessions), chance.randrange(2))
    nics = list(fabric.fabric.addresses)
    apart = [
        (a.device, b.device) for a in nics for b in nics if not arrives(fabric, fabric.fabric.cable_at[a].b.device, b)
    ]
    failed = {node for each in fabric.report().findings if each.check == "route.reach" for node in each.affects}
    assert all(failed & set(pair) for pair in apart)
    assert failed <= {node for pair in apart for node in pair}


def test_a_leaf_port_on_another_network_than_its_nic(fabric):
    fabric["leaf1"].replace("198.18.0.2/31", "198.18.9.2/31")
    fabric["leaf2"].replace("swp1 ip address")
    assert fabric.said() == [("address.gateway", "fail", "leaf1:swp2"), ("address.gateway", "fail", "leaf2:swp1")]


def test_a_port_in_another_tenants_vrf(tmp_path, fabric):
    fabric["leaf2"].lines.append("interface swp2 ip vrf red")
    assert fabric.said() == [("path.vrf", "warn", "leaf2:swp2")]
    assert fabric.held_back() == ["n4"]
    declared = Routed(tmp_path, intent().replace("rail: 0}", "rail: 0, vrf: default}"))
    declared["leaf2"].lines.append("interface swp2 ip vrf red")
    assert declared.said() == [("address.gateway", "fail", "leaf2:swp2")]


def test_a_bridged_leaf_is_judged_by_its_vlans(tmp_path):
    fabric = Routed(tmp_path, intent(leaves=1, per_leaf=3).replace("198.18.0.1/31", "198.18.0.11/24, gateway: first"))
    fabric["leaf1"].replace(" ip address ")
    fabric["leaf1"].lines += [
        "interface swp1-2 bridge domain br access 10",
        "interface swp3 bridge domain br access 20",
    ]
    assert fabric.said() == [("address.gateway", "fail", "leaf1:swp3")]
    fabric["leaf1"].lines += ["interface vlan10 ip address 198.18.0.1/24", "interface vlan20 ip address 198.18.1.1/24"]
    [finding] = fabric.report().findings
    assert (str(finding.subject), finding.evidence) == ("leaf1:swp3", "leaf1:vlan20 has 198.18.1.1/24")


def test_what_cannot_be_read_is_unknown_and_holds_back_only_a_leafs_nodes(fabric):
    fabric["leaf1"].refuses = "vtysh"
    assert fabric.said() == []
    fabric["leaf1"].refuses = "vtysh|bgp neighbor"
    assert (fabric.said(), fabric.held_back()) == ([("bgp.session", "unknown", "leaf1")], [])
    fabric["leaf1"].refuses = fabric["spine1"].refuses = "route show"
    assert fabric.said() == [("route.next-hops", "unknown", "leaf1"), ("route.next-hops", "unknown", "spine1")]
    assert {"n1", "n2"} <= set(fabric.held_back())


def test_no_check_passes_a_fabric_whose_configurations_were_refused(tmp_path):
    fabric = Routed(tmp_path, intent(routing="routing: {load_balancing: ecmp}"))
    for switch in fabric.values():
        switch.refuses = "config show"
    report = fabric.report()
    assert {str(each.status) for each in report.findings} == {"unknown"}
    assert len({each.check for each in report.findings}) == 8
    assert report.counts["pass"] == 0


def test_a_snapshot_of_an_earlier_release_is_skipped(fabric):
    records = {
        name: {key: part for key, part in each.items() if key != "notes"} for name, each in fabric.records().items()
    }
    report = fabric.report(records=records)
    assert (report.findings, report.counts["pass"]) == ((), 0)
    assert "routing" in report.not_checked


def test_of_a_hundred_thousand_routes_only_those_to_the_nics_are_asked_for(fabric):
    before = len(json.dumps(fabric.records()["spine1"]["notes"]))
    fabric["spine1"].routes |= {f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}/32": ["swp1"] for n in range(100_000)}
    assert len(json.dumps(fabric.records()["spine1"]["notes"])) == before
    assert {line.split()[-1] for line in fabric["spine1"].sent if "route show" in line} == {
        "198.18.0.0/29",
        "198.18.0.8/30",
    }


def test_scattered_networks_are_asked_for_in_a_few_prefixes():
    networks = [f"198.18.{rail}.{2 * n}/31" for rail in range(0, 32, 4) for n in range(100)]
    assert few_prefixes([*networks, "2001:db8::1/64"]) == ["198.18.0.0/19", "2001:db8::/64"]
