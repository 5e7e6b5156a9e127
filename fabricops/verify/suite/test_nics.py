"""Every NIC in intent is there, active, and at its rate."""

from __future__ import annotations

import pytest

from fabricops.hosts.nics.locate import INTERFACES, Location, locate, selector
from fabricops.hosts.nics.ports import parse_rate, parse_state
from fabricops.model.evidence import Evidence, Unreadable
from fabricops.model.sections.nodes import Nic, Node
from fabricops.model.site import Site
from fabricops.verify.verdicts import confirm


def _is_bond_member(at: Location, node: Node, nic: Nic) -> bool:
    return at.bonded and any(nic.name in members for members in node.type.bonds.values())


def _of_interface(files: Evidence, at: Location, name: str) -> str:
    if at.netdev is None:
        raise Unreadable(f"{at.device} has no network interface")
    return files.text(f"{INTERFACES}/{at.netdev}/{name}").strip()


def _state(files: Evidence, at: Location, node: Node, nic: Nic) -> str:
    """A bond's RDMA device stays active while any member has a link."""
    if _is_bond_member(at, node, nic) and _of_interface(files, at, "operstate") == "down":
        return "DOWN"
    return parse_state(files.text(f"{at.port_folder}/state"))


@pytest.mark.check("nic.present")
def test_present(host_files: Evidence, nic: Nic) -> None:
    observed = "present" if locate(host_files, selector(nic)) else "missing"
    confirm("present", observed, "look for mlx5_core in the kernel's log; power cycle the host")


@pytest.mark.check("link.state")
def test_state(host_files: Evidence, nic_location: Location, node: Node, nic: Nic) -> None:
    state = _state(host_files, nic_location, node, nic)
    confirm("ACTIVE", state, "start a subnet manager" if state == "INIT" else "reseat or replace the cable")


@pytest.mark.check("link.rate")
def test_rate(host_files: Evidence, nic_location: Location, site: Site, node: Node, nic: Nic) -> None:
    wanted = site.rate_gbps(node.name, nic)
    if wanted is None:
        pytest.skip("intent gives no rate")
    if _state(host_files, nic_location, node, nic) == "DOWN":
        pytest.skip("the port is down, which link.state reports")
    gbps = parse_rate(host_files.text(f"{nic_location.port_folder}/rate")).gbps
    # A bond's RDMA device shows the rate of one member, whichever that is.
    if _is_bond_member(nic_location, node, nic):
        gbps = int(_of_interface(host_files, nic_location, "speed")) / 1000
    elif nic_location.bonded and gbps != wanted:
        gbps = int(_of_interface(host_files, nic_location, "master/speed")) / 1000
    confirm(f"{wanted:g} Gb/s", f"{gbps:g} Gb/s", "reseat the cable, and check its rating")
