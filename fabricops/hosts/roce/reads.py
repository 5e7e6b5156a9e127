"""Each RoCE port's QoS, MTU and ARP settings; for drift, also what the host will set at its next boot."""

from __future__ import annotations

from fabricops.hosts.reading import by_node_type, located, selectors
from fabricops.hosts.vendors.ports import port_at, record_qos
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.sections.nodes import NodeType
    from fabricops.model.sections.qos import Qos
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

SETTINGS_FILE = "/etc/fabricops/roce.json"
PROGRAM = "/usr/local/sbin/fabricops-roce"
# How the program of the first release goes on after its first line. It knew no other vendor.
NVIDIA_ONLY = '"""Sets the QoS'
UNIT = "/etc/systemd/system/fabricops-roce.service"
UNIT_ENABLED = "/etc/systemd/system/multi-user.target.wants/fabricops-roce.service"
DEVICE_RULE = "/etc/udev/rules.d/90-fabricops-roce.rules"


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    def asked(qos: Qos | None) -> dict[str, bool]:
        """Each table is a question to a card, so a pre-flight spares the ETS that intent leaves open."""
        spared = qos is not None and qos.bandwidth_percent is None and scope.purpose != "drift"
        return {"qos": qos is not None, "ets": not spared}

    def parameters(kind: NodeType) -> dict[str, Any]:
        ports = (nic for nic in selectors(site, scope, kind) if nic["roce"])
        nics = [{**nic, **asked(site.fabrics[kind.nics[nic["name"]].fabric].qos)} for nic in ports]
        return {"nics": nics, "drift": scope.purpose == "drift"} if nics else {}

    return by_node_type(site, scope, parameters)


def read(host: Recorder, wanted: dict[str, Any]) -> None:
    whole = {}
    for nic, at in located(host, wanted["nics"]):
        with attempt():
            port = port_at(at)
            port.record_interface(host)
            if nic["qos"]:
                whole[port] = nic["ets"]
                if wanted["drift"]:
                    port.record_tos(host)
    if wanted["drift"]:
        host.keep_filtered(SETTINGS_FILE, str)
        host.keep_filtered(PROGRAM, lambda text: text.partition("\n")[2][: len(NVIDIA_ONLY)])
        for path in (PROGRAM, UNIT, UNIT_ENABLED, DEVICE_RULE):
            with attempt():
                host.maybe_link(path)
    record_qos(host, whole)
