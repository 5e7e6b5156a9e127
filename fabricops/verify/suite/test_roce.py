"""Each RoCE port has its fabric's QoS, MTU and ARP settings, and its host will set them again."""

from __future__ import annotations

import re

import pytest
from testinfra.host import Host

from fabricops.hosts.nics.locate import Location
from fabricops.hosts.roce import reads as paths
from fabricops.hosts.roce.parse import parse_dcb_app, parse_dcb_ets, parse_dcb_pfc, parse_mlnx_qos
from fabricops.hosts.roce.settings import ARP, intended, is_managed, parse_stored, place
from fabricops.hosts.roce.state import RoceState
from fabricops.model.evidence import Evidence, Unreadable
from fabricops.model.sections.nodes import Nic, Node
from fabricops.model.site import Site
from fabricops.verify.verdicts import confirm

pytestmark = [
    pytest.mark.area("roce"),
    pytest.mark.applies.with_args(
        lambda site, node: any(site.fabrics[n.fabric].kind == "roce" for n in node.type.nics.values())
    ),
]
_FIX = "run `fabricops plan --only roce`, then `apply`"


def _ask(host: Host, command: str, netdev: str) -> str | None:
    """None when the program is not installed."""
    result = host.run(f'PATH="/usr/local/sbin:$PATH:/usr/sbin"; {command}', netdev)
    if result.rc and re.search("Operation not supported|ETS features are not", result.stdout + result.stderr):
        pytest.skip("the NIC has no QoS of its own")
    if result.rc not in (0, 127):
        raise Unreadable(f"`{command % netdev}` exited with {result.rc}: {(result.stderr or result.stdout)[-200:]}")
    return None if result.rc else str(result.stdout)


def _dcb(host: Host, table: str, netdev: str) -> str:
    text = _ask(host, f"dcb {table} show dev %s", netdev)
    if text is None:
        raise Unreadable("neither mlnx_qos nor dcb is installed")
    return text


@pytest.mark.check("roce.qos")
def test_lossless_class(host: Host, nic_location: Location, site: Site, nic: Nic) -> None:
    qos = site.fabrics[nic.fabric].qos
    if qos is None:
        pytest.skip("the NIC's fabric has no `qos`")
    netdev = RoceState(nic_location).netdev
    if (text := _ask(host, "mlnx_qos -i %s", netdev)) is not None:
        _, trust, listed, pfc, ets = parse_mlnx_qos(text)
    else:
        listed, pfc = parse_dcb_app(_dcb(host, "app", netdev)), parse_dcb_pfc(_dcb(host, "pfc", netdev))
        trust, ets = "dscp" if listed else "pcp", parse_dcb_ets(_dcb(host, "ets", netdev))
    confirm("trust dscp", f"trust {trust}", _FIX)
    for dscp, priority in [(qos.dscp, qos.priority), *[(qos.cnp.dscp, qos.cnp.priority)] * qos.uses_ecn]:
        confirm(f"DSCP {dscp} in priority {priority}", f"DSCP {dscp} in priority {listed.get(dscp, dscp >> 3)}", _FIX)
    confirm(f"PFC on {[qos.priority] * qos.uses_pfc}", f"PFC on {sorted(pfc)}", _FIX)
    if qos.bandwidth_percent is not None:
        share = ets.percentages[ets.classes[qos.priority]] if ets else None
        confirm(f"{qos.bandwidth_percent}% of the bandwidth", f"{share}% of the bandwidth", _FIX)


@pytest.mark.check("roce.qos")
def test_congestion_control(nic_location: Location, host_files: Evidence, site: Site, nic: Nic) -> None:
    qos = site.fabrics[nic.fabric].qos
    if qos is None or not qos.uses_ecn:
        pytest.skip("the NIC's fabric does not use ECN")
    state = RoceState(nic_location)
    confirm(f"CNP DSCP {qos.cnp.dscp}", f"CNP DSCP {state.cnp_dscp}", _FIX)
    for path in paths.dcqcn_files(state.netdev, qos.priority):
        confirm("DCQCN on", "DCQCN off" if host_files.maybe_text(path) == "0" else "DCQCN on", _FIX)


@pytest.mark.check("roce.qos")
def test_default_tos(host: Host, nic_location: Location, site: Site, nic: Nic) -> None:
    qos = site.fabrics[nic.fabric].qos
    if qos is None or host.run("test -d %s", paths.RDMA_CM).rc:
        pytest.skip("the NIC's fabric has no `qos`, or rdma_cm is not in configfs")
    folder = f"{paths.RDMA_CM}/{nic_location.device}"
    script = 'mkdir %s 2>/dev/null && trap "rmdir %s" EXIT; cat %s'
    result = host.run(script, folder, folder, paths.tos_file(nic_location))
    if result.rc:
        raise Unreadable(f"the default ToS cannot be read: {result.stderr.strip()[-200:]}")
    confirm(f"ToS {qos.tos}", f"ToS {result.stdout.strip()}", _FIX)


@pytest.mark.check("roce.mtu")
def test_mtu(nic_location: Location, site: Site, node: Node, nic: Nic) -> None:
    wanted = intended(site, node.type, nic)
    if "mtu" not in wanted:
        pytest.skip("intent gives the NIC no Ethernet MTU")
    confirm(wanted["mtu"], RoceState(nic_location).mtu, _FIX)


@pytest.mark.check("roce.arp")
def test_arp(nic_location: Location, site: Site, node: Node, nic: Nic) -> None:
    if not ARP.keys() <= intended(site, node.type, nic).keys():
        pytest.skip("no other interface could answer for this one")
    ignore, announce = map(RoceState(nic_location).arp, ARP)
    confirm("arp_ignore 1 or 2", f"arp_ignore {'1 or 2' if ignore in (1, 2) else ignore}", _FIX)
    confirm("arp_announce 2", f"arp_announce {announce}", _FIX)


@pytest.mark.check("roce.persistence")
@pytest.mark.applies.with_args(lambda site, node: any(is_managed(site, nic) for nic in node.type.nics.values()))
def test_service(host: Host, host_files: Evidence, site: Site, node: Node) -> None:
    confirm("enabled", host.run("systemctl is-enabled fabricops-roce.service").stdout.strip() or "no unit", _FIX)
    confirm("a udev rule", "a udev rule" if host_files.maybe_link(paths.DEVICE_RULE) else "none", _FIX)
    stored = parse_stored(host_files.maybe_text(paths.SETTINGS_FILE) or "") or {}
    for nic in (nic for nic in node.type.nics.values() if is_managed(site, nic)):
        for key in {**place(nic), **intended(site, node.type, nic)}:
            found = key in stored.get(nic.name, {})
            confirm(f"{key} of {nic.name} stored", f"{key} of {nic.name} {'stored' if found else 'missing'}", _FIX)
