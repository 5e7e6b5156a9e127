"""RDMA devices in /sys/class/infiniband. The counters here are mlx5's; other vendors' parts write their own.

Without `full_tables` in the state, there are fewer counters, GIDs and P_Keys than a card has, to save time.
"""

from __future__ import annotations

import ipaddress

from fabricops.lab.machine.state import State, device_folder, driven_ports, driver_of, link_of, pci_folder, port_folder
from fabricops.lab.machine.tree import Tree

ORDER = 12
COUNTERS = (
    *("symbol_error", "link_downed", "link_error_recovery", "local_link_integrity_errors", "VL15_dropped"),
    *("port_rcv_errors", "port_rcv_remote_physical_errors", "port_rcv_switch_relay_errors"),
    *("port_rcv_constraint_errors", "port_xmit_constraint_errors", "excessive_buffer_overrun_errors"),
    *("port_xmit_discards", "port_xmit_wait", "port_xmit_data", "port_rcv_data"),
    *("port_xmit_packets", "port_rcv_packets"),
)
HW_COUNTERS = (
    *("duplicate_request", "implied_nak_seq_err", "local_ack_timeout_err", "out_of_buffer", "out_of_sequence"),
    *("packet_seq_err", "req_cqe_error", "resp_cqe_error", "rnr_nak_retry_err", "roce_adp_retrans"),
)
ROCE_COUNTERS = ("np_cnp_sent", "np_ecn_marked_roce_packets", "rp_cnp_handled", "rp_cnp_ignored")
_STATES = {"DOWN": 1, "INIT": 2, "ARMED": 3, "ACTIVE": 4}
_PHYSICAL_STATES = {"Sleep": 1, "Polling": 2, "Disabled": 3, "PortConfigurationTraining": 4, "LinkUp": 5}
_LANE_SPEEDS = {2.5: "SDR", 5: "DDR", 10: "QDR", 14: "FDR", 25: "EDR", 50: "HDR", 100: "NDR", 200: "XDR"}
_TABLE_SLOTS, _FULL_PKEY_SLOTS, _FULL_ROCE_GID_SLOTS = 8, 128, 255
_FURTHER_COUNTERS = (
    *(f"counters/{kind}_{way}_packets" for kind in ("multicast", "unicast") for way in ("rcv", "xmit")),
    *(f"hw_counters/req_{name}" for name in ("cqe_flush_error", "remote_access_errors", "remote_invalid_request")),
    *(f"hw_counters/resp_{name}" for name in ("cqe_flush_error", "local_length_error", "remote_access_errors")),
    *(f"hw_counters/roce_{name}" for name in ("adp_retrans_to", "slow_restart", "slow_restart_cnps")),
    *(f"hw_counters/rx_{name}_requests" for name in ("atomic", "read", "write")),
    *(f"hw_counters/{name}" for name in ("roce_slow_restart_trans", "rx_dct_connect", "rx_icrc_encapsulated")),
)
_LINK_LOCAL = 0xFE80 << 112


def boot(state: State) -> None:
    for port in state["ports"].values():
        port["counters"], port["hw_counters"] = {}, {}


def write(state: State, tree: Tree) -> None:
    ports = driven_ports(state)
    if not state["ports"]:
        return
    tree.folder("/sys/class/infiniband")
    tree.file("/sys/class/infiniband_mad/abi_version", 5)
    tree.file("/sys/class/infiniband_verbs/abi_version", 6)
    tree.file("/dev/infiniband/rdma_cm", "")
    drivers = {name for card in state["cards"].values() for name in card.get("drivers", ("mlx5_core", "mlx5_ib"))}
    for module in ("ib_core", "ib_uverbs", "ib_umad", "rdma_cm", "rdma_ucm", *sorted(drivers)):
        tree.file(f"/sys/module/{module}/initstate", "live")
    for index, port in enumerate(state["ports"].values()):
        if port in ports.values() and port["device"]:  # the second member of a bond has no device of its own
            _write_device(state, port, index, tree)
            _write_port(state, port, tree)


def _write_device(state: State, port: State, index: int, tree: Tree) -> None:
    folder, card = device_folder(state, port), state["cards"][port["card"]]
    tree.link(f"/sys/class/infiniband/{port['device']}", folder)
    tree.link(f"{folder}/device", pci_folder(state, port["pci"]))
    names = {"fw_ver": card["firmware"]["running"], "board_id": card["psid"], "hca_type": card["model"]}
    tree.files(folder, {name: value for name, value in names.items() if value})
    tree.files(folder, {"node_desc": port["description"], "node_type": "1: CA", "hw_rev": "0x0"})
    tree.files(folder, dict.fromkeys(("node_guid", "sys_image_guid"), _groups(port["node_guid"], 16)))
    for kind, name in (("verbs", f"uverbs{index}"), ("mad", f"umad{index}")):
        own = f"{pci_folder(state, port['pci'])}/infiniband_{kind}/{name}"
        tree.files(own, {"ibdev": port["device"], "port": port["number"]})
        tree.link(f"/sys/class/infiniband_{kind}/{name}", own)
        tree.file(f"/dev/infiniband/{name}", "")


def _write_port(state: State, port: State, tree: Tree) -> None:
    folder, link = port_folder(state, port), _shown_link(state, port)
    ethernet = port["link_layer"] == "Ethernet"
    tree.file(f"{folder}/state", f"{_STATES[link['state']]}: {link['state']}")
    tree.file(f"{folder}/phys_state", f"{_PHYSICAL_STATES[link['physical_state']]}: {link['physical_state']}")
    tree.file(f"{folder}/rate", _rate(link))
    tree.files(folder, {"link_layer": port["link_layer"], "lid_mask_count": link.get("lmc", 0), "sm_sl": 0})
    tree.file(f"{folder}/cap_mask", "0x00010000" if ethernet else "0xa651e848")
    tree.files(folder, {"lid": f"{0 if ethernet else link['lid']:#x}", "sm_lid": f"{link['sm_lid']:#x}"})
    full = state.get("full_tables")
    if driver_of(state, port) == "mlx5_core":
        tree.files(folder, dict.fromkeys(_FURTHER_COUNTERS if full else (), 0))
        tree.files(f"{folder}/counters", {**dict.fromkeys(COUNTERS, 0), **port["counters"]})
        names = (*HW_COUNTERS, *ROCE_COUNTERS) if ethernet else HW_COUNTERS
        tree.files(f"{folder}/hw_counters", {**dict.fromkeys(names, 0), "lifespan": 12, **port["hw_counters"]})
    pkeys = [0xFFFF] if ethernet else _padded(link["pkeys"], _FULL_PKEY_SLOTS if full else _TABLE_SLOTS)
    tree.files(f"{folder}/pkeys", {str(slot): f"{pkey:#06x}" for slot, pkey in enumerate(pkeys)})
    gids = _roce_gids(port) if ethernet else [link["prefix"] << 64 | port["guid"]]
    table = _padded(gids, _FULL_ROCE_GID_SLOTS if full and ethernet else _TABLE_SLOTS)
    tree.files(f"{folder}/gids", {str(slot): _groups(gid, 32) for slot, gid in enumerate(table)})
    for slot in range(len(gids)):
        tree.file(f"{folder}/gid_attrs/types/{slot}", "RoCE v2" if slot % 2 else "IB/RoCE v1")
        if ethernet:
            tree.file(f"{folder}/gid_attrs/ndevs/{slot}", port.get("lag") or port["netdev"])


def _shown_link(state: State, port: State) -> State:
    """A device that stands for a whole bond, its `lag`, is active while any member is."""
    members = [state["ports"][name] for name in state["bonds"].get(port.get("lag"), ())]
    return next((link for link in map(link_of, (port, *members)) if link["state"] == "ACTIVE"), link_of(port))


def _rate(link: State) -> str:
    if link["state"] == "DOWN":
        return "40 Gb/sec (4X QDR)"  # what a card of any speed says without a link
    speed = _LANE_SPEEDS.get(link["rate_gbps"] / link["width"], "HDR")
    return f"{link['rate_gbps']:g} Gb/sec ({link['width']}X {speed})"


def _roce_gids(port: State) -> list[int]:
    """Each address twice, for RoCE v1 and v2; the link-local one comes first."""
    mac = int(port["mac"].replace(":", ""), 16) ^ 0x02 << 40
    gids = [_LINK_LOCAL | mac >> 24 << 40 | 0xFFFE << 24 | mac & 0xFFFFFF]
    for text in (*port.get("extra_addresses", ()), *port["addresses"]):
        address = ipaddress.ip_interface(text).ip
        gids.append(int(address) | (0xFFFF << 32 if address.version == 4 else 0))
    return [gid for gid in gids for _ in range(2)]


def _padded(table: list[int], slots: int) -> list[int]:
    return table + [0] * (slots - len(table))


def _groups(value: int, digits: int) -> str:
    text = f"{value:0{digits}x}"
    return ":".join(text[start : start + 4] for start in range(0, digits, 4))
