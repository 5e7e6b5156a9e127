"""Each declared manager runs under its service and answers on its port."""

from __future__ import annotations

from collections.abc import Iterator

import pytest
from testinfra.host import Host

from fabricops.hosts.nics.locate import Location
from fabricops.infiniband.opensm import settings
from fabricops.infiniband.opensm.reads import service_name
from fabricops.infiniband.subnet.sources.diags import MASTER, STANDBY, Commands, parse_sl2vl, parse_sminfo, parse_vlarb
from fabricops.model.evidence import Output, Unreadable
from fabricops.model.sections.nodes import Nic, Node
from fabricops.model.sections.subnet import Manager
from fabricops.model.site import Fabric, Site
from fabricops.verify.verdicts import confirm

pytestmark = pytest.mark.area("subnet-manager")
_APPLY = "run `fabricops apply`"


def _fabrics(site: Site, node: Node) -> Iterator[Fabric]:
    return (site.fabrics[nic.fabric] for nic in node.type.nics.values())


def _manages(site: Site, node: Node) -> bool:
    return any(one.host == node.name for fabric in _fabrics(site, node) for one in settings.managers_of(fabric))


@pytest.fixture
def manager(site: Site, node: Node, nic: Nic) -> Manager:
    for one in settings.managers_of(site.fabrics[nic.fabric]):
        if (one.host, one.nic) == (node.name, nic.name):
            return one
    pytest.skip("no subnet manager is declared on this NIC")


def _run(host: Host, argv: list[str]) -> Output:
    result = host.run("timeout 20 " + " ".join(["%s"] * len(argv)) + ' 2>&1; echo "exit $?"', *argv)
    text, _, status = result.stdout.rstrip().rpartition("exit ")
    if not status.isdecimal():
        raise Unreadable(f"{argv[0]} did not finish")
    return Output(int(status), text, "")


@pytest.mark.applies.with_args(_manages)
@pytest.mark.check("sm.service")
def test_service(host: Host, site: Site, nic: Nic, manager: Manager) -> None:
    section = site.fabrics[nic.fabric].subnet_manager
    if section is None or not section.managed:
        pytest.skip("the service is not managed")
    name = service_name(site, nic.fabric, manager.host)
    confirm("installed", "installed" if host.package("opensm").is_installed else "not installed", _APPLY)
    shown = host.check_output("systemctl show --property=SubState,UnitFileState,Restart %s", name)
    confirm("Restart=always SubState=running UnitFileState=enabled", " ".join(sorted(shown.split())), _APPLY)


@pytest.mark.applies.with_args(_manages)
@pytest.mark.check("sm.master")
def test_role(host: Host, site: Site, nic: Nic, manager: Manager, nic_location: Location) -> None:
    answer = parse_sminfo(_run(host, [*Commands(nic_location.device, nic.port).sminfo(), "-D", "0"]))
    wanted = MASTER if manager == settings.managers_of(site.fabrics[nic.fabric])[0] else STANDBY
    confirm(wanted, answer.state if answer else "no answer", f"see `journalctl -u opensm`, then {_APPLY}")


@pytest.mark.applies.with_args(_manages)
@pytest.mark.usefixtures("manager")
def test_virtual_lanes(host: Host, site: Site, nic: Nic, nic_location: Location) -> None:
    classes = (site.fabrics[nic.fabric].traffic_classes or {}).values()
    if not classes:
        pytest.skip("intent has no traffic classes")
    commands = Commands(nic_location.device, nic.port)
    lanes = parse_sl2vl(_run(host, commands.table("sl2vl", "0", nic.port)).stdout)
    confirm([settings.lanes_by_level(classes)], list(lanes.values()), _APPLY)
    weights = parse_vlarb(_run(host, commands.table("vlarb", "0", nic.port)).stdout)
    confirm({"low": settings.lane_weights(classes), "high": {}}, weights, _APPLY)
