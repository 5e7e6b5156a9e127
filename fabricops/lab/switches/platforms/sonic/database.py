"""CONFIG_DB in the lab: the stock QoS template, and the rules of SONiC's YANG models."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from fabricops.lab.switches.emulator import SECRET, State
from fabricops.lab.switches.platforms.sonic.agents import SPEED, Sku

_MASK, _NUMBER = "([0-7](,[0-7])*)?", r"\d+"
_COLOURS = ("green", "yellow", "red")
# A field's pattern, or in capitals the table that it refers to.
_FIELDS = {
    "PORT_QOS_MAP": {
        "dscp_to_tc_map": "DSCP_TO_TC_MAP",
        "tc_to_queue_map": "TC_TO_QUEUE_MAP",
        "tc_to_pg_map": "TC_TO_PRIORITY_GROUP_MAP",
        "pfc_to_queue_map": "MAP_PFC_PRIORITY_TO_QUEUE",
        "pfc_enable": _MASK,
        "pfcwd_sw_enable": _MASK,
    },
    "QUEUE": {"scheduler": "SCHEDULER", "wred_profile": "WRED_PROFILE"},
    "SCHEDULER": {"type": "(DWRR|WRR|STRICT)", "weight": r"(100|[1-9]\d?)"},
    "WRED_PROFILE": {
        "ecn": "ecn_(none|all|green|yellow|red|green_yellow|green_red|yellow_red)",
        **{f"wred_{colour}_enable": "(true|false)" for colour in _COLOURS},
        **{f"{colour}_{end}_threshold": _NUMBER for colour in _COLOURS for end in ("min", "max")},
        **{f"{colour}_drop_probability": r"(100|[1-9]?\d)" for colour in _COLOURS},
    },
    "PFC_WD": {"action": "(drop|forward|alert)"}
    | dict.fromkeys(("detection_time", "restoration_time", "POLL_INTERVAL"), _NUMBER),
    "BUFFER_QUEUE": {"profile": "BUFFER_PROFILE"},
}


def stock(name: str, ports: Sequence[str], sku: Sku) -> State:
    """DSCP 3 and 4 are lossless, 26 is in the lossy class 1, and no queue is strict."""
    same = {str(each): str(each) for each in range(8)}
    classes = {str(dscp): "1" for dscp in range(64)} | {"3": "3", "4": "4", "5": "2", "8": "0", "46": "5", "48": "6"}
    maps = dict.fromkeys(("dscp_to_tc_map", "tc_to_queue_map", "tc_to_pg_map", "pfc_to_queue_map"), "AZURE")
    wred = {"ecn": "ecn_all", "wred_green_enable": "true", "green_drop_probability": "5"}
    lossy, lossless = {"scheduler": "scheduler.0"}, {"scheduler": "scheduler.1", "wred_profile": "AZURE_LOSSLESS"}
    groups = {"0": "ingress_lossy_profile"} | ({"3-4": "NULL"} if sku.dynamic else {})
    queues = {"0-2": "egress_lossy_profile", "3-4": "egress_lossless_profile", "5-6": "egress_lossy_profile"}
    pools = {groups["0"]: "ingress_lossless_pool"} | dict.fromkeys(queues.values(), "egress_lossless_pool")
    pool = {"mode": "dynamic"} | ({} if sku.dynamic else {"size": "50000000"})
    device = {"hostname": name, "platform": sku.platform, "hwsku": sku.name}
    port = {"admin_status": "up", "mtu": "9100", "speed": SPEED}
    return {
        "BUFFER_POOL": {
            "egress_lossless_pool": pool | {"type": "egress"},
            "ingress_lossless_pool": pool | {"type": "ingress"} | ({} if sku.dynamic else {"xoff": "12000000"}),
        },
        "BUFFER_PG": {f"{port}|{key}": {"profile": value} for port in ports for key, value in groups.items()},
        "BUFFER_PROFILE": {each: {"dynamic_th": "3", "pool": of, "size": "0"} for each, of in pools.items()},
        "BUFFER_QUEUE": {f"{port}|{key}": {"profile": value} for port in ports for key, value in queues.items()},
        "CABLE_LENGTH": {"AZURE": dict.fromkeys(ports, "300m" if sku.dynamic else "40m")},
        "DEVICE_METADATA": {"localhost": device | {"buffer_model": "dynamic" if sku.dynamic else "traditional"}},
        "DSCP_TO_TC_MAP": {"AZURE": classes},
        "MAP_PFC_PRIORITY_TO_QUEUE": {"AZURE": dict(same)},
        "PORT": {each: port | {"alias": f"etp{n}"} for n, each in enumerate(ports, 1)},
        "PORT_QOS_MAP": {port: maps | {"pfc_enable": "3,4", "pfcwd_sw_enable": "3,4"} for port in ports},
        "QUEUE": {f"{port}|{n}": dict(lossless if n in (3, 4) else lossy) for port in ports for n in range(7)},
        "SCHEDULER": {"scheduler.0": {"type": "DWRR", "weight": "14"}, "scheduler.1": {"type": "DWRR", "weight": "15"}},
        "SNMP_COMMUNITY": {SECRET: {"TYPE": "RO"}},
        "TACPLUS": {"global": {"passkey": SECRET}},
        "TC_TO_PRIORITY_GROUP_MAP": {"AZURE": {key: key if key in "347" else "0" for key in same}},
        "TC_TO_QUEUE_MAP": {"AZURE": dict(same)},
        "WRED_PROFILE": {"AZURE_LOSSLESS": wred | {"green_min_threshold": "1048576", "green_max_threshold": "2097152"}},
    }


def faults(tables: State) -> Iterator[str]:
    for table, entries in tables.items():
        if not entries:
            yield f"the table {table} is empty"
        for key, entry in entries.items() if table in _FIELDS else ():
            for field, value in entry.items():
                rule = _FIELDS[table].get(field, "(?!)")
                refers = rule[0].isupper()
                if not isinstance(value, str) or not (
                    value in tables.get(rule, {}) if refers else re.fullmatch(rule, value)
                ):
                    yield f"{table}|{key} {field} {value}"
    for name, profile in tables.get("WRED_PROFILE", {}).items():
        if int(profile.get("green_min_threshold", 0)) > int(profile.get("green_max_threshold", 0)):
            yield f"WRED_PROFILE|{name}: the maximum is below the minimum"
    poll = int(tables.get("PFC_WD", {}).get("GLOBAL", {}).get("POLL_INTERVAL", 100))
    for port, entry in tables.get("PFC_WD", {}).items():
        for field, most in (("detection_time", 5000), ("restoration_time", 60000), ("POLL_INTERVAL", 1000)):
            if not max(poll, 100) <= int(entry.get(field, most)) <= most:
                yield f"PFC_WD|{port} {field}"
    yield from (f"PORT|{port} mtu" for port, entry in tables["PORT"].items() if not 68 <= int(entry["mtu"]) <= 9216)
