"""Nodes of one type are alike, also in what intent does not name. These compare the nodes that were read."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator

from fabricops.hosts.gpus.checks import driver_version, each_nvidia_node
from fabricops.hosts.nics.targets import NicTarget, each_nic
from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts, NodeTarget
from fabricops.model.finding import Outcome, passed, warned


def _usual(values: Iterator[tuple[object, str]]) -> dict[object, str]:
    """The most common value of each group that has more than one member."""
    counts: dict[object, Counter[str]] = defaultdict(Counter)
    for group, value in values:
        counts[group][value] += 1
    return {group: each.most_common(1)[0][0] for group, each in counts.items() if sum(each.values()) > 1}


def _usual_names(facts: Facts) -> dict[object, str]:
    return _usual(((each.node.type.name, each.nic.name), each.at.device) for each in facts.memo(each_nic))


def _each_renamed_rail(facts: Facts) -> list[NicTarget]:
    usual = facts.memo(_usual_names)
    rails = (each for each in facts.memo(each_nic) if each.nic.rail is not None)
    return [each for each in rails if usual.get((each.node.type.name, each.nic.name)) not in (None, each.at.device)]


@check("nic.name", over=_each_renamed_rail)
def nic_name(target: NicTarget) -> Outcome:
    """A rail has the same RDMA device name as on most nodes of its type. It warns: fabricops does not go by names.

    Reads: the name of the device at each rail's PCI address.

    Why: one NCCL_IB_HCA for the whole job picks other cards on this node, which then hangs with all but its own kind.

    Next: give each node its own settings with `preflight --env-dir`, or name the devices by udev rules.
    """
    usual = target.facts.memo(_usual_names)[target.node.type.name, target.nic.name]
    fix = "give each node its own settings with `fabricops preflight --env-dir`, or name the devices by udev rules"
    return warned(f"{usual}, as on most {target.node.type.name} nodes", target.at.device, fix)


def _usual_drivers(facts: Facts) -> dict[object, str]:
    def versions() -> Iterator[tuple[object, str]]:
        for host in facts.memo(each_nvidia_node):
            with contextlib.suppress(Unreadable, Inapplicable):
                yield host.node.type.name, driver_version(host.evidence)

    return _usual(versions())


@check("gpu.driver", over=each_nvidia_node)
def gpu_driver(host: NodeTarget) -> Outcome:
    """A node runs the same GPU driver as most nodes of its type. It warns, as it would during an upgrade.

    Reads: /proc/driver/nvidia/version.

    Why: ranks on different drivers may choose different transports, or not run the same container.

    Next: install the same version everywhere, and hold it.
    """
    version = driver_version(host.evidence)
    usual = host.facts.memo(_usual_drivers).get(host.node.type.name, version)
    if version == usual:
        return passed(version)
    return warned(f"{usual}, as on most {host.node.type.name} nodes", version, "install the same version, and hold it")
