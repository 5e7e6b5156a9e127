"""One module finds a NIC for the checks and for the roles, whatever else shares its PCI function."""

import pytest

from fabricops.hosts.nics.locate import locate, locate_here
from fabricops.model.evidence import Evidence
from fabricops.probe.recorder import Recorder
from tests.support.role_code import ROLES
from tests.support.sysfs import Sysfs

FIRST, SECOND = "0000:18:00.0", "0000:18:00.1"


def switchdev(host):
    host.nic(FIRST, "mlx5_0", "uplink", ports=3)
    host.interface(FIRST, "a_vf0", phys_port_name="pf0vf0")


def planes(host):
    host.nic(FIRST, "xdr0", "ib0", layer="InfiniBand")
    host.device(FIRST, "smi0", ports=4, layer="InfiniBand", verbs=False)


def broadcom_bond(host):
    host.nic(FIRST, "rocep24s0f0", "eth0", driver="bnxt_en")
    host.interface(SECOND, "eth1", dev_port=1)
    host.bond("lag", "eth0", "eth1")


def second_function(host):
    host.nic(SECOND, "bnxt_re1", "eth1", driver="bnxt_en", dev_port=1)


def one_interface_for_two_ports(host):
    host.device(FIRST, "mlx4_0", ports=2, layer="InfiniBand")
    host.interface(FIRST, "ib1", dev_port=1)


def unbonded_without_device(host):
    host.nic(FIRST, "mlx5_0", "eth0")
    host.interface(SECOND, "eth1")


@pytest.mark.parametrize(
    ("build", "wanted", "found"),
    [
        (switchdev, {"pci": FIRST}, ("mlx5_0", 1, "uplink", False)),
        (switchdev, {"interface": "uplink"}, ("mlx5_0", 1, "uplink", False)),
        (switchdev, {"interface": "a_vf0"}, None),
        (switchdev, {"interface": "gone"}, None),
        (switchdev, {"description": ["mlx5_0"]}, ("mlx5_0", 1, "uplink", False)),
        (planes, {"pci": FIRST}, ("xdr0", 1, "ib0", False)),
        (broadcom_bond, {"pci": FIRST}, ("rocep24s0f0", 1, "eth0", True)),
        (broadcom_bond, {"pci": SECOND}, ("rocep24s0f0", 1, "eth1", True)),
        (broadcom_bond, {"interface": "eth1"}, ("rocep24s0f0", 1, "eth1", True)),
        (second_function, {"pci": SECOND}, ("bnxt_re1", 1, "eth1", False)),
        (one_interface_for_two_ports, {"device": "mlx4_0"}, ("mlx4_0", 1, None, False)),
        (one_interface_for_two_ports, {"interface": "ib1"}, ("mlx4_0", 2, "ib1", False)),
        (unbonded_without_device, {"pci": SECOND}, None),
    ],
)
def test_the_probe_its_replay_and_the_roles_agree(build, wanted, found, tmp_path):
    build(Sysfs(tmp_path))

    def told(at):
        return at and (at.device, at.port, at.netdev, at.bonded)

    recorder = Recorder("node1", 5, str(tmp_path), str(tmp_path))
    assert told(locate(recorder, wanted)) == found
    assert told(locate(Evidence("node1", recorder.record), wanted)) == found
    assert told(locate_here(wanted, str(tmp_path))) == found


def test_no_role_has_a_copy_of_its_own():
    links = list(ROLES.glob("*/module_utils/nic_location.py"))
    assert links
    assert {link.resolve() for link in links} == {ROLES.parent.parent / "fabricops/hosts/nics/locate.py"}
