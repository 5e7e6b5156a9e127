"""Faults of a whole network, as one node sees them."""

from __future__ import annotations

from fabricops.lab.choices import MIXED, edit_port, nic_where, node_where, rails
from fabricops.lab.drills.blame import Row, its_device
from fabricops.lab.handle import LIGHT, Lab
from fabricops.lab.injection import fault
from fabricops.model.finding import Status
from fabricops.model.scope import DRIFT

_LATER_RAIL = nic_where(lambda kind, nic: nic in rails(kind)[1:])
_BESIDE_THE_RAILS = nic_where(lambda kind, nic: rails(kind) and nic.fabric != rails(kind)[0].fabric)
_WITH_IPOIB = nic_where(lambda kind, nic: nic.subnet or (kind.driver and kind.driver.ipoib))


@fault("sm-lid-differs", _LATER_RAIL, levels=[LIGHT], kinds=["infiniband"])
def sm_lid_differs(lab: Lab, target: str) -> None:
    """A second master has taken over one of a node's ports."""
    with edit_port(lab, target) as (_, port):
        port["forced"]["sm_lid"] = port["link"]["sm_lid"] + 1


@fault("subnet-prefix-shared", _BESIDE_THE_RAILS, levels=[LIGHT], kinds=["infiniband"])
def subnet_prefix_shared(lab: Lab, target: str) -> None:
    """A node's storage port has the subnet prefix of its rails, which are on another subnet."""
    with edit_port(lab, target) as (state, port):
        first = rails(lab.site.nodes[state["name"]].type)[0]
        port["forced"]["prefix"] = state["ports"][first.name]["link"]["prefix"]


@fault("ipoib-join-refused", _WITH_IPOIB, levels=[LIGHT], kinds=["infiniband"])
def ipoib_join_refused(lab: Lab, target: str) -> None:
    """The subnet manager has refused a port the IPoIB broadcast group."""
    with edit_port(lab, target) as (_, port):
        port["unjoined"] = True


@fault("neighbour-table-full", node_where(lambda kind: rails(kind)), levels=[LIGHT], kinds=["roce"])
def neighbour_table_full(lab: Lab, target: str) -> None:
    """A job has needed more neighbours than the kernel's table holds."""
    with lab.edit(target) as state:
        state["neighbour_overflows"] = 4711


def _its_fabric(lab: Lab, target: str) -> list[str]:
    return [nic.fabric for nic in lab.site.nodes[target.partition(":")[0]].type.nics.values()]


ROWS = (
    Row("sm-lid-differs", "host.one-master", its_device, Status.WARN, site=MIXED),
    Row("subnet-prefix-shared", "subnet.own-prefix", _its_fabric, Status.WARN, purpose=DRIFT, site=MIXED),
    Row("ipoib-join-refused", "ipoib.joined", status=Status.WARN, site="blackwell"),
    Row("neighbour-table-full", "host.neighbours", status=Status.WARN, purpose=DRIFT, site=MIXED),
)
