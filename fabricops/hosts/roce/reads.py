"""Each RoCE port's QoS, MTU and ARP settings; for drift, also what the host will set at its next boot."""

from __future__ import annotations

import contextlib
import os

from fabricops.hosts.nics.locate import INTERFACES
from fabricops.hosts.reading import by_node_type, located, peek, selectors
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.hosts.nics.locate import Location
    from fabricops.model.evidence import Evidence
    from fabricops.model.scope import Scope
    from fabricops.model.sections.nodes import NodeType
    from fabricops.model.sections.qos import Qos
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

SETTINGS_FILE = "/etc/fabricops/roce.json"
PROGRAM = "/usr/local/sbin/fabricops-roce"
UNIT = "/etc/systemd/system/fabricops-roce.service"
UNIT_ENABLED = "/etc/systemd/system/multi-user.target.wants/fabricops-roce.service"
DEVICE_RULE = "/etc/udev/rules.d/90-fabricops-roce.rules"
RDMA_CM = "/sys/kernel/config/rdma_cm"
IPV4 = "/proc/sys/net/ipv4/conf"
ARP = ("arp_ignore", "arp_announce")


def mlnx_qos(netdev: str) -> list[str]:
    return ["mlnx_qos", "-i", netdev]


def dcb(table: str, netdev: str) -> list[str]:
    return ["dcb", *(["-N"] if table == "app" else []), table, "show", "dev", netdev]


def dcqcn_files(netdev: str, priority: int) -> list[str]:
    return [f"{INTERFACES}/{netdev}/ecn/{point}/enable/{priority}" for point in ("roce_np", "roce_rp")]


def cnp_files(at: Location) -> tuple[str, str]:
    """Where NVIDIA's driver shows the DSCP of congestion notifications, and where the kernel's does."""
    return f"{INTERFACES}/{at.netdev}/ecn/roce_np/cnp_dscp", f"/sys/kernel/debug/mlx5/{at.pci}/cc_params/np_cnp_dscp"


def tos_file(at: Location) -> str:
    return f"{RDMA_CM}/{at.device}/ports/{at.port}/default_roce_tos"


def addressed_interface(evidence: Evidence, netdev: str) -> str:
    """The interface that answers ARP: a port's own, or its bond."""
    folder = f"{INTERFACES}/{netdev}"
    master = evidence.maybe_link(f"{folder}/bonding_slave") and evidence.maybe_link(f"{folder}/master")
    return master.rpartition("/")[2] if master else netdev


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    def asked(qos: Qos | None) -> dict[str, bool]:
        """`dcb` runs once for each table of each port, so a pre-flight spares the ETS that intent leaves open."""
        spared = qos is not None and qos.bandwidth_percent is None and scope.purpose != "drift"
        return {"qos": qos is not None, "ets": not spared}

    def parameters(kind: NodeType) -> dict[str, Any]:
        ports = (nic for nic in selectors(site, scope, kind) if nic["roce"])
        nics = [{**nic, **asked(site.fabrics[kind.nics[nic["name"]].fabric].qos)} for nic in ports]
        return {"nics": nics, "drift": scope.purpose == "drift"} if nics else {}

    return by_node_type(site, scope, parameters)


def read(host: Recorder, wanted: dict[str, Any]) -> None:
    with_qos = {}
    host.keep(f"{IPV4}/all", ARP)
    for nic, at in located(host, wanted["nics"]):
        with attempt():
            if at.netdev:
                host.keep(f"{INTERFACES}/{at.netdev}", ["mtu"])
                host.keep(f"{IPV4}/{addressed_interface(host, at.netdev)}", ARP)
                if nic["qos"]:
                    with_qos[at.netdev] = ("app", "pfc", "ets") if nic["ets"] else ("app", "pfc")
                    _read_congestion_control(host, at, at.netdev, wanted["drift"])
    if wanted["drift"]:
        host.keep_filtered(SETTINGS_FILE, str)
        for path in (PROGRAM, UNIT, UNIT_ENABLED, DEVICE_RULE):
            with attempt():
                host.maybe_link(path)
    host.keep_outputs(map(mlnx_qos, with_qos), at_once=8)
    without_tool = []
    for netdev in with_qos:
        with attempt():
            if host.maybe_run(mlnx_qos(netdev)) is None:
                without_tool.append(netdev)
    host.keep_outputs(dcb(table, netdev) for netdev in without_tool for table in with_qos[netdev])


def _read_congestion_control(host: Recorder, at: Location, netdev: str, drift: bool) -> None:
    if host.maybe_link(f"{INTERFACES}/{netdev}/ecn"):
        host.keep("", [path[1:] for priority in range(8) for path in dcqcn_files(netdev, priority)])
    host.keep("", [path[1:] for path in cnp_files(at)])
    if drift and host.maybe_link(RDMA_CM):
        host.keep_note(tos_file(at), lambda: _default_tos(host, at))


def _default_tos(host: Recorder, at: Location, tries: int = 3) -> str:
    """A device's folder exists only between mkdir and rmdir, which change no value. Another reader may remove it."""
    folder = host.local_path(f"{RDMA_CM}/{at.device}")
    made = False
    try:
        if not host.rooted and not os.path.isdir(folder):
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder)
                made = True
        return peek(host, tos_file(at))
    except FileNotFoundError:
        if tries == 1:
            raise
    finally:
        if made:
            with contextlib.suppress(OSError):
                os.rmdir(folder)
    return _default_tos(host, at, tries - 1)
