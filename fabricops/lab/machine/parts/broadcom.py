"""Broadcom's Thor 2 with Broadcom's own drivers, after bnxt_dcb.c and bnxt_re's configfs.

cards[slot]          classes: how many traffic classes its profile has; lldp_agent: its firmware runs DCBX
ports[name]["qos"]   also udp (priority by UDP port); has_ets: ETS has been set
ports[name]          restarts: how often the driver has closed it; lag: the bond that its RDMA device stands for
"""

from __future__ import annotations

from typing import Any

from fabricops.lab.machine.answers import answer
from fabricops.lab.machine.state import State, driven_ports, driver_of, netdev_folder, port_folder
from fabricops.lab.machine.tree import Tree

ORDER = 26
APP_TABLES = {"dscp-prio": "apps", "dgram-port-prio": "udp"}
_CNP_CLASS = 2


class Refused(Exception):
    def __init__(self, cause: str = "Invalid argument") -> None:
        super().__init__(f"Attribute write: {cause}")


def own_ports(state: State) -> list[State]:
    return [port for port in driven_ports(state).values() if driver_of(state, port) == "bnxt_en" and "qos" in port]


def equip(state: State, site: Any, node: Any) -> None:
    if state["nic_model"] != "thor2":
        return
    for card in state["cards"].values():
        card.update(classes=3, lldp_agent=False)
    for port in state["ports"].values():
        if intended := port.get("qos_at_boot"):
            qos = site.fabrics[port["fabric"]].qos
            classes = [{qos.cnp.priority: _CNP_CLASS, qos.priority: 1}.get(priority, 0) for priority in range(8)]
            usual = {"prio_tc": classes, "tsa": ["ets", "ets", *["strict"] * 6], "bandwidth": [50, 50, *[0] * 6]}
            port["qos_at_boot"] = usual | intended | {"has_ets": True, "udp": {"4791": qos.priority}, "dcqcn": [1] * 8}
    for number, (bond, names) in enumerate(state["bonds"].items()):
        first, *others = (state["ports"][name] for name in names)
        if len(others) == 1 and others[0]["card"] == first["card"]:
            first.update(device=f"bnxt_re_bond{number}", lag=bond)
            others[0]["device"] = None


def set_ets(card: State, port: State, asked: State) -> None:
    _require_host_mode(card)
    used = (number for number in range(8) if asked["bandwidth"][number] or asked["tsa"][number] != "strict")
    if max([*asked["prio_tc"], *used]) >= card["classes"] or sum(asked["bandwidth"]) > 100:
        raise Refused
    if "vendor" in asked["tsa"]:
        raise Refused("Unknown error 524")
    if max(asked["prio_tc"]) != max(port["qos"]["prio_tc"]):
        port["restarts"] = port.get("restarts", 0) + 1
    port["qos"].update({key: asked[key] for key in ("prio_tc", "tsa", "bandwidth")}, has_ets=True)


def set_pfc(card: State, port: State, asked: State) -> None:
    _require_host_mode(card)
    lossless = {number for number, on in zip(port["qos"]["prio_tc"], asked["pfc"], strict=True) if on}
    if not port["qos"]["has_ets"] or len(lossless) > 1:
        raise Refused
    port["qos"]["pfc"] = asked["pfc"]


def change_app(card: State, port: State, verb: str, table: str, protocol: str, priority: int) -> None:
    """Notifications take the last DSCP that was added to class 2."""
    _require_host_mode(card)
    qos = port["qos"]
    if verb == "del":
        if qos[table].get(protocol) != priority:
            raise Refused("No such file or directory")
        del qos[table][protocol]
        return
    if qos[table].get(protocol) == priority:
        raise Refused("File exists")
    qos[table][protocol] = priority
    if table == "apps" and qos["prio_tc"][priority] == _CNP_CLASS:
        qos["cnp_dscp"] = int(protocol)


def _require_host_mode(card: State) -> None:
    if card["lldp_agent"]:
        raise Refused


def _pairs(values: Any) -> str:
    return "".join(f"{key}:{value} " for key, value in values)


def dcb_text(card: State, qos: State, table: str) -> str:
    if table == "dcbx":
        return f"{'lld-managed' if card['lldp_agent'] else 'host'} ieee \n"
    if table == "app":
        rows = (
            (name, sorted((int(key), value) for key, value in qos[own].items())) for name, own in APP_TABLES.items()
        )
        return "".join(f"{name} {_pairs(entries)}\n" for name, entries in rows if entries)
    if table == "pfc":
        flags = _pairs(enumerate(("off", "on")[on] for on in qos["pfc"]))
        return f"pfc-cap 1 macsec-bypass off delay 0 \nprio-pfc {flags}\n"
    arrays = {"tc-bw": qos["bandwidth"], "pg-bw": [0] * 8, "tc-tsa": qos["tsa"], "prio-tc": qos["prio_tc"]}
    arrays |= {"reco-tc-bw": [0] * 8, "reco-tc-tsa": ["strict"] * 8, "reco-prio-tc": [0] * 8}
    lines = (f"{name} {_pairs(enumerate(values))}\n" for name, values in arrays.items())
    return f"willing off ets-cap {card['classes']} cbs off \n{''.join(lines)}"


def niccli_text(card: State, qos: State) -> str:
    count, indent = card["classes"], " " * 9
    lines = ["IEEE 8021QAZ ETS Configuration TLV:", f"{indent}PRIO_MAP: {_pairs(enumerate(qos['prio_tc']))}"]
    lines.append(f"{indent}TC Bandwidth: {' '.join(f'{share}%' for share in qos['bandwidth'][:count])}")
    lines.append(f"{indent}TSA_MAP: {_pairs(enumerate(qos['tsa'][:count]))}")
    enabled = ",".join(str(priority) for priority, on in enumerate(qos["pfc"]) if on) or "none"
    lines += ["IEEE 8021QAZ PFC TLV:", f"{indent}PFC enabled: {enabled}", "IEEE 8021QAZ APP TLV:"]
    entries = [(5, "DSCP", *entry) for entry in qos["apps"].items()]
    entries += [(3, "UDP or DCCP", *entry) for entry in qos["udp"].items()]
    for number, (selector, title, protocol, priority) in enumerate(entries):
        fields = (f"Priority: {priority}", f"Sel: {selector}", f"{title}: {protocol}")
        lines += [f"{indent}APP#{number}:", *(f"{indent} {field}" for field in fields), ""]
    return "\n".join([*lines, f"TC Rate Limit: {' '.join('100%' if at < count else '0%' for at in range(8))}\n"])


def write(state: State, tree: Tree) -> None:
    for port in own_ports(state):
        qos, netdev = port["qos"], port["netdev"]
        for table in ("-N app", "pfc", "ets", "dcbx"):
            text = dcb_text(state["cards"][port["card"]], qos, table.split()[-1])
            answer(tree, f"dcb {table} show dev {netdev}", text)
        errors, drops = (port["counters"].get(name, 0) for name in ("port_rcv_errors", "link_downed"))
        tree.files(netdev_folder(state, port), {"statistics/rx_crc_errors": errors, "carrier_down_count": drops})
        paused = {
            f"pfc_pri{n}_tx_duration_us": port["statistics"].get(f"tx_prio{n}_pause_duration", 0) for n in range(8)
        }
        counters = {"[0]: rx_ucast_packets": 0, "rx_fcs_err_frames": errors, **paused}
        answer(
            tree, f"ethtool -S {netdev}", "NIC statistics:\n" + "".join(f"     {k}: {v}\n" for k, v in counters.items())
        )
        if port["device"]:
            names = {"to_retransmits": "local_ack_timeout_err", "seq_err_naks_rcvd": "packet_seq_err"}
            retries = {own: port["hw_counters"].get(name, 0) for own, name in names.items()}
            tree.files(f"{port_folder(state, port)}/hw_counters", retries)
            values = dict.fromkeys(("ecn_enable", "ecn_marking", "cc_mode"), max(qos["dcqcn"]))
            values |= {"cnp_dscp": qos["cnp_dscp"], "apply": 0}
            folder = f"/sys/kernel/config/bnxt_re/{port['device']}/ports/{port['number']}/cc"
            tree.files(folder, {name: f"{value:#x}" if value else "0" for name, value in values.items()})
