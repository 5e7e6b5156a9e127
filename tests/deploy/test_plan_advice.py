"""What `plan` says beside its changes."""

from dataclasses import replace

import pytest

from fabricops.deploy.by_hand import by_hand
from fabricops.deploy.views import plan_text
from fabricops.engine.plan import plan
from fabricops.model.change import Change, Impact, Plan
from fabricops.model.finding import Subject
from fabricops.model.sections.cabling import End
from fabricops.model.sections.host_config import Board, Firmware
from fabricops.model.sections.nodes import Node
from fabricops.model.sections.subnet import Partition, SubnetManager
from tests.support.hosts import read_host
from tests.support.sites import facts_of


@pytest.mark.parametrize(("unscheduled", "flags"), [(["sm1"], "disruptive."), (["n1"], "disruptive --assume-idle.")])
def test_it_names_every_flag_that_apply_will_need(unscheduled, flags):
    change = Change("firmware", Subject(device="n1"), "version", "1", "2", Impact.DISRUPTIVE, ("n1",))
    assert plan_text(Plan("", 0, (change,)), unscheduled=unscheduled).endswith(flags)


def test_what_is_not_managed_is_listed_as_work_to_do_by_hand(mixed_lab):
    site, machine = mixed_lab.site, mixed_lab.machine("ib1")
    partitions = {"new": Partition("new", 0x30, full=(End("ib1", "rail0"),))}
    fabric = replace(site.fabrics["compute"], subnet_manager=SubnetManager((), managed=False), partitions=partitions)
    boards = {card["psid"]: Board("99.1.1") for card in mixed_lab.state("ib1")["cards"].values()}
    kind = replace(site.nodes["ib1"].type, firmware=Firmware(boards, managed=False))
    site = replace(site, fabrics={**site.fabrics, "compute": fabric}, node_types={kind.name: kind})
    site = replace(site, nodes={"ib1": Node("ib1", kind)})
    facts = facts_of(site, {"ib1": read_host(site, "ib1", machine.root, machine.tools)}, nodes=["ib1"])
    text = plan_text(plan(facts), by_hand=by_hand(facts, ()))
    assert "ib1:rail0  partition new (0x0030): " in text
    assert "-> 99.1.1" in text
    assert "Plan: no changes, " in text
    assert "to be done by hand" in text.splitlines()[-1]
