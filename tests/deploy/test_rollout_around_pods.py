"""What a rollout asks of a scheduler that has services beside its jobs, on a cluster that is a file."""

import pytest

from fabricops.deploy.area import all_areas
from fabricops.schedulers.base import NodeState, SlurmScheduler
from tests.support.rollout import World, installed


class WithService(SlurmScheduler):
    """n1 has a pod without devices, whose budget refuses the first eviction."""

    def __init__(self, world):
        super().__init__(world)
        self.world, self.asked, self.rebooting = world, 0, ()

    def expect_reboots(self, nodes):
        self.rebooting = nodes

    def look(self, nodes):
        states = super().look(nodes)
        if "n1" in states and "n1" in self.rebooting and self.asked < 2:
            states["n1"] = NodeState.BUSY if states["n1"] is NodeState.IDLE else NodeState.DRAINING
        return states

    def evict(self, nodes, run_id):
        self.asked += "n1" in nodes
        return []


@pytest.fixture
def world(tmp_path):
    with installed(World(tmp_path, count=3)) as world:
        all_areas()["firmware"].may_reboot = True
        yield world


def test_a_service_delays_a_reboot_until_it_is_evicted(world):
    world.want(firmware="2")
    scheduler = WithService(world)
    assert world.apply(scheduler=scheduler).ended == "done"
    assert (world.logged("burn"), scheduler.asked, scheduler.rebooting) == (["n2", "n3", "n1"], 2, set())


def test_a_service_delays_no_other_disruptive_change(world):
    world.want(partitions="fewer")
    scheduler = WithService(world)
    assert (world.apply(scheduler=scheduler).ended, scheduler.asked) == ("done", 0)


def test_a_pod_that_lands_on_a_cordoned_node_while_it_is_read_keeps_its_change_back(world):
    world.want(firmware="2")
    world.reload = lambda: world.set("n1", job=True)
    run = world.apply()
    assert (world.column("burns"), world.column("reason")) == ([0, 1, 1], [""] * 3)
    assert [held.reason for held in run.withheld] == ["n1: by now it is out of service, with a job"]
