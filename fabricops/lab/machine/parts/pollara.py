"""AMD's Pollara, and what `nicctl` prints of it, after captures of the program and AMD's set-up guides.

ports[name]["qos"]   also schedule (by priority: its percentage, or None if it is strict), and pauses: the port sends
                     and obeys PFC's frames. A DSCP that `apps` does not list has priority 0; an empty one means PCP.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from fabricops.lab.machine.answers import answer
from fabricops.lab.machine.state import State, driven_ports, driver_of, link_of, netdev_folder, port_folder
from fabricops.lab.machine.tree import Tree

ORDER = 26


def own_ports(state: State) -> list[State]:
    return [port for port in driven_ports(state).values() if driver_of(state, port) == "ionic" and "qos" in port]


def equip(state: State, site: Any, node: Any) -> None:
    for port in state["ports"].values() if state["nic_model"] == "pollara" else ():
        if intended := port.get("qos_at_boot"):
            qos = site.fabrics[port["fabric"]].qos
            intended["dcqcn"] = [1] * 8
            if share := qos.bandwidth_percent:
                intended["schedule"] = {"0": 100 - share, str(qos.priority): share, str(qos.cnp.priority): None}


def port_id(port: State) -> str:
    mac = port["mac"].replace(":", "")
    return f"{mac[:8]}-{mac[8:]}-4242-4242-000011010000"


def priorities(qos: State) -> list[int]:
    return [qos["apps"].get(str(dscp), 0) for dscp in range(64)]


def _ranges(numbers: list[int]) -> str:
    runs = ([number for _, number in run] for _, run in itertools.groupby(enumerate(numbers), lambda x: x[1] - x[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _qos_lines(port: State) -> Iterator[str]:
    qos, mapped = port["qos"], priorities(port["qos"])
    yield f"\nPort : {port_id(port)}\n\n  Classification type         : {'DSCP' if qos['apps'] else 'PCP'}\n"
    if qos["apps"]:
        groups = {each: [dscp for dscp in range(64) if mapped[dscp] == each] for each in sorted(set(mapped))}
        yield "  DSCP-to-priority :"
        for priority, codes in groups.items():
            yield f"    DSCP bitmap               : {sum(1 << dscp for dscp in codes):#018x} ==> priority : {priority}"
        for priority, codes in groups.items():
            yield f"    DSCP                      : {_ranges(codes)} ==> priority : {priority}"
    no_drop = [priority for priority, on in enumerate(qos["pfc"]) if on]
    yield f"\n\n  PFC :\n    PFC priority bitmap       : {sum(1 << priority for priority in no_drop):#x}"
    yield f"    PFC no-drop priorities    : {','.join(map(str, no_drop))}\n\n  Scheduling :\n    {'-' * 44}"
    yield f"    Priority  Scheduling  Bandwidth Rate-limit\n{' ' * 14}Type        (in %age) (in Gbps)\n    {'-' * 44}"
    for priority, share in sorted(qos["schedule"].items()):
        yield f"    {priority:<10}" + ("strict      N/A       10" if share is None else f"DWRR        {share:<10}N/A")


def _port_lines(port: State) -> Iterator[str]:
    pausing = "enabled" if port["qos"]["pauses"] else "disabled"
    spec = {"Type": "ETH", "Admin state": "UP", "Pause type": "PFC", "TX pause": pausing, "RX pause": pausing}
    status = {"Operational status": "UP" if link_of(port)["state"] == "ACTIVE" else "DOWN", "MAC address": port["mac"]}
    yield f"\nPort : {port_id(port)} (eth1/1)"
    for title, fields in (("Spec", spec), ("Status", status)):
        yield f"  {title}:"
        yield from (f"    {name:<41}: {value}" for name, value in fields.items())
    yield "-" * 85


def _dcqcn_lines(port: State) -> Iterator[str]:
    enabled = any(port["qos"]["dcqcn"])
    fields = {"ROCE device": port["device"], "  DCQCN profile id": 1, "  Status": "Enabled" if enabled else "Disabled"}
    fields |= {"  DSCP value used for CNP": port["qos"]["cnp_dscp"]} if enabled else {}
    yield f"{'-' * 90}\n"
    yield from (f"{name:<43}: {value}" for name, value in fields.items())
    yield "*" * 90


SHOWN: dict[str, Callable[[State], Iterator[str]]] = {"qos": _qos_lines, "port": _port_lines, "dcqcn": _dcqcn_lines}


def shown(state: State, what: str) -> str:
    """A card goes by the address of the bridge above its function."""
    lines = []
    for number, port in enumerate(own_ports(state)):
        lines.append(f"\nNIC  : 42424650-4c32-3533-3330-{number:012x} ({state['pci'][port['pci']]['parent']})")
        lines += SHOWN[what](port)
    return "\n".join(lines) + "\n"


def write(state: State, tree: Tree) -> None:
    for what in SHOWN if own_ports(state) else ():
        answer(tree, f"nicctl show {what}", shown(state, what))
    for port in own_ports(state):
        errors, drops = (port["counters"].get(name, 0) for name in ("port_rcv_errors", "link_downed"))
        tree.files(netdev_folder(state, port), {"statistics/rx_crc_errors": 0, "carrier_down_count": drops})
        paused = {
            f"tx_pripause_{n}_1us_count": port["statistics"].get(f"tx_prio{n}_pause_duration", 0) for n in range(8)
        }
        lines = "".join(f"     {name}: {value}\n" for name, value in {"frames_rx_bad_fcs": errors, **paused}.items())
        answer(tree, f"ethtool -S {port['netdev']}", f"NIC statistics:\n{lines}")
        retries = {"req_tx_retry_excd_err": 0, "req_rx_pkt_seq_err": port["hw_counters"].get("packet_seq_err", 0)}
        tree.files(f"{port_folder(state, port)}/hw_counters", retries)
