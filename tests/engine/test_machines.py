"""Two names of intent that lead to one machine."""

from dataclasses import replace

import pytest

from fabricops.engine.judge import judge
from fabricops.engine.plan import plan
from fabricops.jobs.fitness import fitness
from fabricops.model.sections.host_config import Board, Firmware
from fabricops.model.sections.nodes import Node
from fabricops.workflows.identities import refresh_identities
from fabricops.workflows.workspace import Workspace
from tests.support.hosts import having, read_host, read_lab_host
from tests.support.sites import facts_of


@pytest.fixture(scope="module")
def records(mixed_lab):
    return {name: read_lab_host(mixed_lab, name) for name in ("ib1", "ib2")}


def twins(site, records, **options):
    report = judge(facts_of(site, records, nodes=list(records), **options))
    return [subject for check, subject in having(report.findings, "fail") if check == "device.unique"], report


def test_both_names_of_one_machine_are_unfit(mixed_lab, records):
    assert twins(mixed_lab.site, records)[0] == []
    failing, report = twins(mixed_lab.site, {"ib1": records["ib1"], "ib2": records["ib1"]})
    assert failing == fitness(report, ["ib1", "ib2"]).unfit == ["ib1", "ib2"]


def test_a_machine_with_another_nodes_name_fails_even_when_read_alone(mixed_lab, records):
    astray = {"ib2": records["ib1"] | {"host_name": "ib1.site.example"}}
    assert twins(mixed_lab.site, astray)[0] == ["ib2"]
    assert twins(mixed_lab.site, astray, local=True)[0] == []
    assert twins(mixed_lab.site, {"ib2": records["ib2"] | {"host_name": "ip-10-0-0-7"}})[0] == []


def test_containers_on_one_kernel_are_not_one_machine(mixed_lab, records):
    assert twins(mixed_lab.site, records | {"ib2": records["ib2"] | {"boot_id": records["ib1"]["boot_id"]}})[0] == []


def test_nothing_is_changed_on_a_machine_that_was_not_meant(mixed_lab):
    site = mixed_lab.site
    kind = replace(site.nodes["ib2"].type, firmware=Firmware(boards={"MT_0000000223": Board("20.99.1000", image="/x")}))
    site = replace(site, node_types={kind.name: kind}, nodes={name: Node(name, kind) for name in ("ib1", "ib2")})
    machines = {name: mixed_lab.machine(name) for name in site.nodes}
    records = {name: read_host(site, name, machine.root, machine.tools) for name, machine in machines.items()}
    assert plan(facts_of(site, {"ib2": records["ib2"]}, nodes=["ib2"]), only=["firmware"]).changes
    made = plan(facts_of(site, {"ib2": records["ib1"]}, nodes=["ib2"]), only=["firmware"])
    assert not made.changes
    assert made.withheld
    assert all("leads to the machine that calls itself ib1" in held.reason for held in made.withheld)


def test_no_guid_moves_between_the_two_names(mixed_lab, records, monkeypatch):
    snapshot = facts_of(mixed_lab.site, {"ib1": records["ib1"], "ib2": records["ib1"]}).snapshot
    monkeypatch.setattr(Workspace, "collect", lambda self, scope: snapshot)
    result = refresh_identities(Workspace(mixed_lab.folder, nodes="ib[1-2]"), [])
    assert (result["status"], result["changes"]) == ("unknown", [])
