"""Planned addresses: what intent may say, and what drift says of hosts."""

import copy
import json

import pytest

from fabricops.engine.evaluate import evaluate
from fabricops.engine.judge import judge
from fabricops.engine.plan import plan
from fabricops.engine.scope import select
from fabricops.hosts.ip.checks import address_duplicate
from fabricops.hosts.rails.adaptive_checks import nic_adaptive_routing
from fabricops.hosts.rails.adaptive_reads import SETTING
from fabricops.hosts.rails.checks import address_planned
from fabricops.hosts.rails.reads import NETPLAN, NETPLAN_READABLE, PROFILES, WAS_READ, _without_credentials
from fabricops.model.errors import IntentError
from fabricops.workflows.workspace import Workspace
from tests.support.lab import running_lab
from tests.support.sites import facts_of, site_from, write_tree

INTENT = """
fabrics:
  compute: {kind: roce, routing: {load_balancing: adaptive}, addresses: [RULES]}
  storage: {kind: infiniband, addresses: [{nodes: "n[1-3]", nics: [ib0], first: 198.19.0.1/16}]}
node_types:
  gpu:
    nics:
      rail0: {pci: "0000:18:00.0", fabric: compute, rail: 0}
      rail1: {pci: "0000:40:00.0", fabric: compute, rail: 1}
      ib0: {pci: "0000:5e:00.0", fabric: storage}
    driver: {stack: inbox, ipoib: {}}
nodes:
  "n[1-3]": {type: gpu}
"""
RULE = '{nodes: "n[1-3]", nics: [rail0, rail1], first: 198.18.0.1/31, nic_step: 256}'


def planned(folder, rules):
    addresses = site_from(folder, INTENT.replace("RULES", rules)).fabrics["compute"].addresses
    return {str(end): (each.address, each.gateway) for end, each in addresses.items()}


def test_a_pattern_counts_nodes_skipped_slots_and_nics(tmp_path):
    assert planned(tmp_path, RULE)["n3:rail1"] == ("198.18.1.5/31", "198.18.1.4")
    found = planned(tmp_path, "{nodes: [n1, null, n2], nics: [rail0], first: '2001:db8::10/64', gateway: first}")
    assert found["n2:rail0"] == ("2001:db8::12/64", "2001:db8::1")


def test_a_sheet_as_a_spreadsheet_saves_it(tmp_path):
    sheet = "\ufeffRack 4;;;\r\nHost;NIC;IP address;GW\r\n"
    sheet += "N1; Rail0 ;198.18.0.9/24;198.18.0.1\r\n;;;\r\nn2;rail1;198.18.1.1/31;\r\n"
    write_tree(tmp_path, {"intent/a.csv": sheet})
    assert planned(tmp_path, "{file: a.csv}") == {
        "n1:rail0": ("198.18.0.9/24", "198.18.0.1"),
        "n2:rail1": ("198.18.1.1/31", "198.18.1.0"),
    }
    write_tree(tmp_path, {"intent/a.csv": sheet.replace("198.18.1.1/31", "198.18.1.1")})
    with pytest.raises(IntentError, match=r"a\.csv:5: .*prefix length"):
        planned(tmp_path, "{file: a.csv}")


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (RULE.replace("256", "2"), "has too"),
        (RULE.replace("nic_step", "step: 1, nic_step"), "is the address of"),
        (RULE.replace(", nic_step: 256", ""), "no `nic_step`"),
        (RULE.replace("nic_step", "gateway: 198.18.9.1, nic_step"), "cannot reach the gateway"),
        (RULE.replace("nic_step", "gateway: none, nic_step"), "on its rail"),
        (RULE.replace("0.1/31", "0.254/24"), "no host can have"),
        (RULE.replace("rail1", "ib0"), "no NIC of n1 on compute"),
        (RULE.replace("0.1/31", "0.1"), "prefix length"),
        (f"{RULE}, {{nodes: n1, nics: [rail0], first: 198.18.7.1/31}}", "already has"),
        (
            "{nodes: n1, nics: [rail0], first: 198.18.0.1/31}, {nodes: n1, nics: [rail1], first: 198.18.0.9/24}",
            "overlaps",
        ),
        ("{file: none.csv}", "none.csv"),
    ],
)
def test_mistakes_are_refused(tmp_path, rules, message):
    with pytest.raises(IntentError, match=message):
        planned(tmp_path, rules)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    site_from(folder, INTENT.replace("RULES", RULE))
    with running_lab(folder) as lab:
        return lab.site, dict(Workspace(lab.folder).collect(select(lab.site)).devices)


@pytest.fixture
def hosts(read):
    return read[0], copy.deepcopy(read[1])


def said(site, records, check=address_planned):
    report = judge(facts_of(site, records), checks=[check])
    return [(str(each.status), str(each.subject), each.item, each.observed) for each in report.findings]


def replace_output(site, records, command, old, new):
    text = facts_of(site, records).snapshot.evidence("n1").stdout([command])
    assert old in text
    records["n1"]["commands"][command] = [0, text.replace(old, new), ""]


def test_hosts_that_have_their_addresses_pass_on_roce_and_on_ipoib(hosts):
    report = judge(facts_of(*hosts), checks=[address_planned])
    assert (report.findings, report.counts["pass"]) == ((), 3 * 3 * 2)


@pytest.mark.parametrize(
    ("command", "old", "new", "item", "observed"),
    [
        ("ip -details -json address show", '"198.18.0.1"', '"198.18.0.9"', "address", "198.18.0.9/31"),
        ("ip -4 -json rule show", '"198.18.0.1"', '"198.18.9.9"', "routes", "by mgmt0"),
        (
            "ip -4 -json route show table all",
            '"gateway":"198.18.0.0"',
            '"gateway":"198.18.9.9"',
            "routes",
            "198.18.9.9",
        ),
    ],
)
def test_what_runs_is_compared_and_changing_it_is_disruptive(hosts, command, old, new, item, observed):
    replace_output(*hosts, command, old, new)
    [finding] = said(*hosts)
    assert (finding[:3], observed in finding[3]) == (("fail", "n1:rail0", item), True)
    assert [str(change.impact) for change in plan(facts_of(*hosts), only=["addresses"]).changes] == ["disruptive"]


def test_what_a_reboot_would_lose(hosts):
    records = hosts[1]
    profiles = records["n1"]["notes"][PROFILES]["value"]
    [own] = [each for each in profiles if "198.18.0.1/31" in each]
    profiles.remove(own)
    assert said(*hosts) == [("fail", "n1:rail0", "address", "not set after reboot")]
    assert [(c.persist_only, str(c.impact)) for c in plan(facts_of(*hosts), only=["addresses"]).changes] == [
        (True, "none")
    ]
    body = {"addresses": ["198.18.0.1/31"], "routes": [{"to": "default", "via": "198.18.0.0", "table": 7}]}
    records["n1"]["notes"][NETPLAN_READABLE] = {"value": True}
    interface = own.partition("interface-name=")[2].split()[0]
    records["n1"]["commands"][" ".join(NETPLAN)] = [0, json.dumps({"any": {"set-name": interface, **body}}), ""]
    assert said(*hosts) == [("fail", "n1:rail0", "routes", "no source rule after reboot")]
    records["n1"]["notes"][PROFILES] = {"error": "Permission denied"}
    assert {each[0] for each in said(*hosts)} == {"unknown"}
    del records["n1"]["notes"][WAS_READ]
    assert said(*hosts) == []


def test_netplans_credentials_stay_on_the_host():
    text = "eno1:\n  auth:\n    password: x\n    method: peap\n  addresses:\n  - 192.0.2.1/24"
    assert _without_credentials(text) == "eno1:\n  addresses:\n  - 192.0.2.1/24"


def test_adaptive_routing_needs_its_half_on_the_nic(hosts):
    site, records = hosts
    queries = [(record, key) for record in records.values() for key in record["commands"] if key.endswith(SETTING)]
    for record, key in queries:
        record["commands"][key] = [0, f"*       {SETTING}      False(0)      True(1)      True(1)", ""]
    assert said(site, records, nic_adaptive_routing) == []
    record, key = queries[0]
    record["commands"][key] = [0, f"*       {SETTING}      False(0)      False(0)      True(1)", ""]
    assert [(each[0], each[3]) for each in said(site, records, nic_adaptive_routing)] == [
        ("fail", "on only after a reboot")
    ]
    record["commands"][key] = [1, "", "-E- Failed to open the device"]
    assert [each[0] for each in said(site, records, nic_adaptive_routing)] == ["unknown"]


def test_many_holders_of_one_address_are_one_finding_that_lists_them_once(hosts):
    site, records = hosts
    records.update(n2=records["n1"], n3=records["n1"])
    facts = facts_of(site, records)
    said_of_rail = [outcome for target, outcome in evaluate(address_duplicate, facts, {}) if target.nic.name == "rail0"]
    assert [len(each.explains.subjects) for each in said_of_rail] == [3, 0, 0]
    assert [each[1] for each in said(site, records, address_duplicate)] == ["n1:rail0", "n1:rail1"]
