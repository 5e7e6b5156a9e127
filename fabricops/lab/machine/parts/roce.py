"""What a RoCE port keeps until its driver restarts, and what `dcb` and `mlnx_qos` print of it.

ports[name]["qos"]           dcbx, apps (priority by DSCP; trust follows from it), pfc (a flag for each priority),
                             prio_tc, tsa, bandwidth, dcqcn (a flag for each priority), cnp_dscp, tos, arp_ignore,
                             arp_announce
ports[name]["qos_at_boot"]   on a host that is a folder: what its unit would set
"""

from __future__ import annotations

import copy
import json
import shlex
import subprocess
from typing import TYPE_CHECKING, Any

from fabricops.lab.machine.answers import answer
from fabricops.lab.machine.state import State, bond_by_port, driven_ports, driver_of, netdev_folder
from fabricops.lab.machine.tree import Tree

if TYPE_CHECKING:
    from fabricops.lab.machine.machine import Machine
    from fabricops.model.sections.qos import Qos

ORDER = 25
SETTINGS_FILE = "/etc/fabricops/roce.json"
UNIT = "/etc/systemd/system/fabricops-roce.service"
ENABLED = "/etc/systemd/system/multi-user.target.wants/fabricops-roce.service"
_DEFAULTS: State = {
    "dcbx": "os",
    "apps": {},
    "pfc": [0] * 8,
    "dcqcn": [1] * 8,
    "cnp_dscp": 48,
    "tos": 0,
    "prio_tc": [1, 0, 2, 3, 4, 5, 6, 7],
    "tsa": ["vendor"] * 8,
    "bandwidth": [0] * 8,
    "arp_ignore": 0,
    "arp_announce": 0,
}
# Where the cards of other vendors differ.
_FRESH: dict[str, State] = {
    "bnxt_en": {
        "prio_tc": [0] * 8,
        "tsa": ["strict"] * 8,
        "has_ets": False,
        "udp": {},
        "dcqcn": [0] * 8,
        "cnp_dscp": 0,
    },
    "ionic": {"apps": {"0": 0}, "schedule": {"0": 0}, "pauses": True, "dcqcn": [0] * 8, "cnp_dscp": 0},
}


def has_vendor_driver(state: State) -> bool:
    return bool(state.get("driver", {}).get("vendor"))


def roce_ports(state: State) -> list[State]:
    return [port for port in driven_ports(state).values() if port["link_layer"] == "Ethernet" and "qos" in port]


def equip(state: State, site: Any, node: Any) -> None:
    state["roce_settings"] = {}
    for name, nic in node.type.nics.items():
        fabric, port = site.fabrics[nic.fabric], state["ports"][name]
        if fabric.qos and not state["factory"]:
            port["qos_at_boot"] = _as_intended(fabric.qos)
            if fabric.qos.managed:
                state["roce_settings"][name] = _stored(nic, fabric.mtu, fabric.qos, port["qos_at_boot"])


def _as_intended(qos: Qos) -> State:
    apps = {str(qos.dscp): qos.priority, str(qos.cnp.dscp): qos.cnp.priority}
    pfc = [int(qos.uses_pfc and priority == qos.priority) for priority in range(8)]
    values = {"apps": apps, "pfc": pfc, "cnp_dscp": qos.cnp.dscp, "tos": qos.tos, "arp_ignore": 1, "arp_announce": 2}
    if qos.bandwidth_percent is not None:
        values["prio_tc"] = [{qos.cnp.priority: 2, qos.priority: 1}.get(priority, 0) for priority in range(8)]
        values["tsa"] = ["ets", "ets", *["strict"] * 6]
        values["bandwidth"] = [100 - qos.bandwidth_percent, qos.bandwidth_percent, *[0] * 6]
    return values


def _stored(nic: Any, mtu: int | None, qos: Qos, values: State) -> State:
    """A NIC's entry in the file that the role would have left."""
    key = next(key for key in ("pci", "device", "interface", "description") if getattr(nic, key))
    entry = {key: getattr(nic, key), "port": nic.port, "dcbx": "host", "trust": "dscp", "dscp": values["apps"]}
    entry |= {"pfc": [qos.priority] if qos.uses_pfc else [], "dcqcn": {str(qos.priority): True}}
    entry |= {name: values[name] for name in ("cnp_dscp", "tos", "arp_ignore", "arp_announce")}
    if "tsa" in values:
        entry["ets"] = {"classes": values["prio_tc"], "algorithms": values["tsa"], "percentages": values["bandwidth"]}
    return entry | ({"mtu": mtu} if mtu else {})


def install(state: State, tree: Tree) -> None:
    if state.get("roce_settings"):
        tree.file(SETTINGS_FILE, json.dumps({"version": 1, "nics": state["roce_settings"]}))
        for path in (UNIT, "/usr/local/sbin/fabricops-roce", "/etc/udev/rules.d/90-fabricops-roce.rules"):
            tree.file(path, "# Nothing runs on a host that is a folder.")
        tree.link(ENABLED, UNIT)


def _at_boot(state: State, port: State) -> State:
    return copy.deepcopy({**_DEFAULTS, **_FRESH.get(driver_of(state, port), {}), **port.get("qos_at_boot", {})})


def boot(state: State) -> None:
    for port in state["ports"].values():
        if port["link_layer"] == "Ethernet":
            port["qos"] = _at_boot(state, port)


def forget(machine: Machine, state: State, port: State) -> None:
    """The card is reset. What programs wrote to sysfs is not in the state, so it is overwritten here."""
    if "qos" in port:
        port["qos"] = _at_boot(state, port)
        for path, value in _files(state, port).items():
            machine.path(path).write_text(f"{value}\n")


def appear(machine: Machine, port: State) -> None:
    """Hosts run no udev, so this runs the programs of the rules that ask for a new RDMA device."""
    for rules in sorted(machine.path("/etc/udev/rules.d").glob("*.rules")) if machine.inside else ():
        for rule in rules.read_text().splitlines():
            if rule.startswith('ACTION=="add') and 'SUBSYSTEM=="infiniband"' in rule and 'RUN+="' in rule:
                subprocess.run(shlex.split(rule.partition('RUN+="')[2].partition('"')[0]), check=False)


def _files(state: State, port: State) -> dict[str, int]:
    qos = port["qos"]
    files = {f"/sys/kernel/config/rdma_cm/{port['device']}/ports/{port['number']}/default_roce_tos": qos["tos"]}
    if driver_of(state, port) != "mlx5_core":
        return files if port["device"] else {}
    if not has_vendor_driver(state):
        return files | {f"/sys/kernel/debug/mlx5/{port['pci']}/cc_params/np_cnp_dscp": qos["cnp_dscp"]}
    ecn = f"{netdev_folder(state, port)}/ecn"
    for point in ("roce_np", "roce_rp"):
        files |= {f"{ecn}/{point}/enable/{priority}": flag for priority, flag in enumerate(qos["dcqcn"])}
    return files | {f"{ecn}/roce_np/cnp_dscp": qos["cnp_dscp"]}


def write(state: State, tree: Tree) -> None:
    bonds = {state["ports"][name]["netdev"]: bond for name, bond in bond_by_port(state).items()}
    for port in roce_ports(state):
        qos, netdev = port["qos"], port["netdev"]
        for path, value in _files(state, port).items():
            tree.file(path, value)
        for name in ("arp_ignore", "arp_announce"):
            tree.file(f"/proc/sys/net/ipv4/conf/all/{name}", 0)
            tree.file(f"/proc/sys/net/ipv4/conf/{bonds.get(netdev, netdev)}/{name}", qos[name])
        if driver_of(state, port) != "mlx5_core":
            continue
        if has_vendor_driver(state):
            answer(tree, f"mlnx_qos -i {netdev}", mlnx_qos_text(qos))
        else:
            for table in ("-N app", "pfc", "ets"):
                answer(tree, f"dcb {table} show dev {netdev}", dcb_text(qos, table.split()[-1]))


def _array(name: str, values: list[Any]) -> str:
    return f"{name} " + "".join(f"{index}:{value} " for index, value in enumerate(values)) + "\n"


def reported_bandwidth(qos: State) -> list[int]:
    """The driver says 100 of a class that is not ETS."""
    return [share if tsa == "ets" else 100 for tsa, share in zip(qos["tsa"], qos["bandwidth"], strict=True)]


def dcb_text(qos: State, table: str) -> str:
    if table == "app":
        entries = sorted((int(dscp), priority) for dscp, priority in qos["apps"].items())
        return f"dscp-prio {''.join(f'{dscp}:{priority} ' for dscp, priority in entries)}\n" if entries else ""
    if table == "pfc":
        return "pfc-cap 8 macsec-bypass off delay 7 \n" + _array("prio-pfc", [("off", "on")[on] for on in qos["pfc"]])
    rows = {"tc-bw": reported_bandwidth(qos), "pg-bw": [0] * 8, "tc-tsa": qos["tsa"], "prio-tc": qos["prio_tc"]}
    rows |= {"reco-tc-bw": [0] * 8, "reco-tc-tsa": ["strict"] * 8, "reco-prio-tc": [0] * 8}
    return "willing off ets-cap 8 cbs off \n" + "".join(_array(name, values) for name, values in rows.items())


def mlnx_qos_text(qos: State) -> str:
    lines = [f"DCBX mode: {'OS' if qos['dcbx'] == 'os' else 'Firmware'} controlled"]
    lines += ["Priority trust state: dscp", "dscp2prio mapping:"] if qos["apps"] else ["Priority trust state: pcp"]
    for priority in range(8):
        codes = [f"{int(dscp):02}," for dscp, mapped in reversed(qos["apps"].items()) if mapped == priority]
        lines += [f"\tprio:{priority} dscp:{''.join(codes[at : at + 8])}" for at in range(0, len(codes), 8)]
    buffers = "130944,130944" if any(qos["pfc"]) else "262016,0"
    lines += [f"Receive buffer size (bytes): {buffers},0,0,0,0,0,0,max_buffer_size=262016", "Cable len: 7"]
    lines += ["PFC configuration:", "\tpriority    0   1   2   3   4   5   6   7"]
    lines += [f"\t{title:<12}" + "".join(f"{flag}   " for flag in qos["pfc"]) for title in ("enabled", "buffer")]
    for number in sorted(set(qos["prio_tc"])):
        share = f", bw: {qos['bandwidth'][number]}%" if qos["tsa"][number] == "ets" else ""
        lines.append(f"tc: {number} ratelimit: unlimited, tsa: {qos['tsa'][number]}{share}")
        lines += [f"\t priority:  {priority}" for priority in range(8) if qos["prio_tc"][priority] == number]
    return "\n".join(lines) + "\n"
