"""Faults in what the roles of a host set: its limits, and its RoCE ports."""

from __future__ import annotations

from fabricops.lab.choices import edit_port
from fabricops.lab.drills.blame import Row, its_device
from fabricops.lab.handle import LIGHT, Lab
from fabricops.lab.injection import NIC, NODE, fault
from fabricops.lab.machine.parts.roce import SETTINGS_FILE
from fabricops.model.scope import DRIFT


@fault("memlock-low", NODE, levels=[LIGHT])
def memlock_low(lab: Lab, target: str) -> None:
    """slurmd may lock only 8 MiB of memory."""
    with lab.edit(target) as state:
        state["slurmd"] = {"memlock": 8 << 20, "open_files": 131072}


@fault("mtu-left-at-1500", NIC, kinds=["roce"], levels=[LIGHT])
def mtu_left_at_1500(lab: Lab, target: str) -> None:
    """A NIC has Ethernet's default MTU."""
    with edit_port(lab, target) as (_, port):
        port["mtu"] = 1500


@fault("mtu-differs-between-hosts", NODE, kinds=["roce"], levels=[LIGHT])
def mtu_differs_between_hosts(lab: Lab, target: str) -> None:
    """One node's NICs have an MTU of 2200, and so an RDMA MTU of 2048."""
    with lab.edit(target) as state:
        for port in (port for port in state["ports"].values() if "qos" in port):
            port["mtu"] = 2200


@fault("arp-flux", NODE, kinds=["roce"], levels=[LIGHT])
def arp_flux(lab: Lab, target: str) -> None:
    """Each of a node's NICs answers ARP for all of them."""
    with lab.edit(target) as state:
        for port in (port for port in state["ports"].values() if "qos" in port):
            port["qos"].update(arp_ignore=0, arp_announce=0)


@fault("nic-pfc-off", NIC, kinds=["roce"])
def nic_pfc_off(lab: Lab, target: str) -> None:
    """PFC is off on a NIC, as after `ethtool -A rx on tx on`."""
    with edit_port(lab, target) as (_, port):
        port["qos"]["pfc"] = [0] * 8


@fault("nic-trusts-pcp", NIC, kinds=["roce"])
def nic_trusts_pcp(lab: Lab, target: str) -> None:
    """A NIC classifies by VLAN priority, and ignores DSCP."""
    with edit_port(lab, target) as (_, port):
        port["qos"]["apps"] = {}


@fault("nic-cnp-dscp-wrong", NIC, kinds=["roce"], levels=[LIGHT])
def nic_cnp_dscp_wrong(lab: Lab, target: str) -> None:
    """A NIC sends congestion notifications with DSCP 0, so that they wait in an ordinary queue."""
    with edit_port(lab, target) as (_, port):
        port["qos"]["cnp_dscp"] = 0


@fault("host-qos-not-persistent", NODE, kinds=["roce"])
def host_qos_not_persistent(lab: Lab, target: str) -> None:
    """A node's QoS is right, and nothing will set it again."""
    lab.write_file(target, SETTINGS_FILE, None)
    with lab.edit(target) as state:
        for port in state["ports"].values():
            port.pop("qos_at_boot", None)


@fault("fa-qos-by-design", NIC, kinds=["roce"], levels=[LIGHT])
def qos_by_design(lab: Lab, target: str) -> None:
    """A NIC has DCQCN off and no DSCP for its notifications, which is no fault where the mode is pfc-only."""
    with edit_port(lab, target) as (_, port):
        port["qos"].update(dcqcn=[0] * 8, cnp_dscp=0)


def _its_nics(lab: Lab, target: str) -> list[str]:
    return [f"{target}:*"]


ROWS = (
    Row("memlock-low", "driver.limits|host.memlock"),
    Row("mtu-left-at-1500", "roce.mtu"),
    Row("mtu-differs-between-hosts", "roce.mtu", _its_nics),
    Row("arp-flux", "roce.arp", _its_nics),
    Row("pfc-off-on-a-hop", "roce.qos", fault="nic-pfc-off"),
    Row("trust-mode-pcp", "roce.qos", fault="nic-trusts-pcp"),
    Row("cnp-in-wrong-queue", "roce.qos", fault="nic-cnp-dscp-wrong"),
    Row("host-qos-not-persistent", "roce.persistence", its_device, purpose=DRIFT),
    Row("fa-qos-by-design", None, site="mixed", purpose=DRIFT),
)
