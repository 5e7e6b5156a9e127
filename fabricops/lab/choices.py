"""The targets of hosts' faults, and changes of hardware that several of those faults make."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fabricops.lab.handle import Lab
from fabricops.lab.injection import Target, nics
from fabricops.lab.machine.state import State, add_pci
from fabricops.lab.wiring import device_of
from fabricops.model.sections.nodes import Nic, NodeType

# The example site in which these faults are drilled.
MIXED = "mixed"


def nic_where(wanted: Callable[[NodeType, Nic], object]) -> Target:
    """NICs of bare metal before those of guests, and of each type the last node first: the others outvote it."""

    def choices(lab: Lab, kinds: Sequence[str]) -> list[str]:
        nodes, types = lab.site.nodes, list(lab.site.node_types)
        ends = [(nodes[host].type, host, nic) for host, _, nic in (end.rpartition(":") for end in nics(lab, kinds))]
        ends.sort(key=lambda end: (end[0].platform == "vm", types.index(end[0].name), -lab.hosts.index(end[1])))
        return [f"{host}:{nic}" for kind, host, nic in ends if wanted(kind, kind.nics[nic])]

    return Target("NODE:NIC", choices)


def node_where(wanted: Callable[[NodeType], object]) -> Target:
    ends = nic_where(lambda kind, _: wanted(kind)).choices
    return Target("NODE", lambda lab, kinds: list(dict.fromkeys(device_of(end) for end in ends(lab, kinds))))


def rails(kind: NodeType) -> list[Nic]:
    return sorted((nic for nic in kind.nics.values() if nic.rail is not None), key=lambda nic: nic.rail or 0)


RAIL = nic_where(lambda kind, nic: nic.rail is not None and nic.pci and kind.platform != "vm")
RAIL_NODE = node_where(rails)
GPU_NODE = node_where(lambda kind: kind.needs_gpus and kind.platform != "vm" and rails(kind))


@contextmanager
def edit_port(lab: Lab, end: str) -> Iterator[tuple[State, State]]:
    """The hardware state of a NIC's host, and that of the NIC."""
    host, _, nic = end.rpartition(":")
    with lab.edit(host) as state:
        yield state, state["ports"][nic]


def add_function(state: State, like: State, pci: str, device: str | None, /, **link: object) -> State:
    """Add a port that intent does not declare, and that has no cable unless `link` says otherwise."""
    model, number = state["pci"][like["pci"]], len(state["ports"])
    parent = model["parent"] if pci[:7] == like["pci"][:7] else None
    pci = add_pci(state, pci, parent, (model["vendor"], model["device"], model["class"]), model["driver"])
    port: State = copy.deepcopy(like)
    port.update(pci=pci, device=device, netdev=f"extra{number}", addresses=[], forced=link)
    port.update(node_guid=like["node_guid"] + (number << 40), guid=like["guid"] + (number << 40))
    state["ports"][f"undeclared{number}"] = port
    return port
