"""What a declared RoCE NIC does now."""

from __future__ import annotations

from fabricops.hosts.nics.targets import NicTarget
from fabricops.hosts.vendors.port import RocePort
from fabricops.hosts.vendors.ports import port_at
from fabricops.model.facts import Facts


def _port_of(facts: Facts, nic: NicTarget) -> RocePort:
    return port_at(nic.at, nic.node.type.platform == "vm")


def running_roce(nic: NicTarget) -> RocePort:
    return nic.facts.memo(_port_of, nic)
