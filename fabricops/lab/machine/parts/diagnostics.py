"""What a card tells of its own health, through devlink, ethtool and mstlink, and the kernel's log.

A port may have `statistics` (of ethtool), `health` (by reporter: its state and count of errors), `module` and `ber`
(what mstlink reads). `kernel_log` lists [seconds since boot, message], and `firewall` the objects of nftables.
"""

from __future__ import annotations

import json

from fabricops.lab.machine.answers import answer
from fabricops.lab.machine.state import State, driven_ports, driver_of, link_of, netdev_folder
from fabricops.lab.machine.tree import Tree

ORDER = 16
_STATISTICS = (
    *("tx_vport_rdma_unicast_bytes", "rx_crc_errors_phy", "link_down_events_phy"),
    *(f"tx_prio{priority}_bytes" for priority in range(8)),
    *("tx_pause_storm_warning_events", "tx_pause_storm_error_events"),
)
_BER = {"Effective Physical BER": "15E-255", "Raw Physical BER": "3E-10", "Time Since Last Clear [Min]": "1440.0"}
_MODULE = {
    "Identifier": "OSFP",
    "Temperature [C]": "52 [-10..80]",
    "Voltage [mV]": "3270.1 [2970..3630]",
    "Rx Power Current [dBm]": "1.804,1.511,1.920,1.377 [-9.914..6.999]",
    "Tx Power Current [dBm]": "1.402,1.630,1.118,1.275 [-6.904..6.999]",
}


def boot(state: State) -> None:
    state["kernel_log"] = []
    for port in state["ports"].values():
        port["statistics"], port["health"] = {}, {}


def write(state: State, tree: Tree) -> None:
    blocks = {}
    for port in driven_ports(state).values():
        if driver_of(state, port) != "mlx5_core":
            continue
        blocks[port["pci"]] = _health(port)
        answer(tree, f"mstlink -d {port['pci']} -p {port['number']} -m -c --json", _link_report(port))
        if port["netdev"] and port["link_layer"] == "Ethernet":
            _write_statistics(state, port, tree)
    answer(tree, "devlink health show", "".join(blocks.values()))
    log = [[0, f"Linux version {state['kernel']}"], *state["kernel_log"]]
    for command in ("dmesg", "dmesg --kernel"):
        answer(tree, command, "".join(f"[{seconds:12.6f}] {message}\n" for seconds, message in log))
    ruleset = [{"metainfo": {"version": "1.0.6", "json_schema_version": 1}}, *state.get("firewall", ())]
    answer(tree, "nft --json list ruleset", json.dumps({"nftables": ruleset}))


def _write_statistics(state: State, port: State, tree: Tree) -> None:
    errors, drops = (port["counters"].get(name, 0) for name in ("port_rcv_errors", "link_downed"))
    tree.files(netdev_folder(state, port), {"statistics/rx_crc_errors": errors, "carrier_down_count": drops})
    counters = dict.fromkeys(_STATISTICS, 0) | {"rx_crc_errors_phy": errors, "link_down_events_phy": drops}
    lines = "".join(f"     {name}: {value}\n" for name, value in (counters | port["statistics"]).items())
    answer(tree, f"ethtool -S {port['netdev']}", f"NIC statistics:\n{lines}")


def _health(port: State) -> str:
    text = f"pci/{port['pci']}:\n"
    for name, rest in (("fw", "auto_dump true"), ("fw_fatal", "grace_period 60000 auto_recover true auto_dump true")):
        health, errors = port["health"].get(name, ("healthy", 0))
        text += f"  reporter {name}\n    state {health} error {errors} recover {errors} {rest}\n"
    return text


def _link_report(port: State) -> str:
    link = link_of(port)
    output = {
        "Module Info": _MODULE | port.get("module", {}),
        "Operational Info": {"State": "Active" if link["state"] != "DOWN" else "Polling", "Width": f"{link['width']}x"},
        "Physical Counters and BER Info": _BER | port.get("ber", {}),
    }
    return json.dumps({"result": {"output": output}, "status": {"code": 0, "message": "success"}}, indent=1) + "\n"
