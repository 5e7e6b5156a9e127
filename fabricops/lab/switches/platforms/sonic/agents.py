"""What SONiC's agents do when a row of CONFIG_DB changes: the static buffer manager, and the PFC watchdog."""

from __future__ import annotations

from typing import NamedTuple

from fabricops.lab.switches.emulator import State

RELEASES = ("202605", "202311", "202411", "202505")
SPEED = "400000"


class Sku(NamedTuple):
    """`is_listed` says whether the patch validators know it."""

    name: str
    platform: str
    dynamic: bool
    lengths_m: tuple[int, ...]
    is_listed: bool

    @property
    def table_path(self) -> str:
        return f"/usr/share/sonic/device/{self.platform}/{self.name}/pg_profile_lookup.ini"

    @property
    def table(self) -> str:
        """It has the lengths of the real one; the sizes are the lab's own."""
        pairs = ((speed, length) for speed in (100_000, 400_000) for length in self.lengths_m)
        rows = [
            f" {speed}  {length}m  2540  2540  {speed // 2500 * (1000 + length * 4)}  -2" for speed, length in pairs
        ]
        return "\n".join(["# PG lossless profiles.", "# speed cable size xon xoff threshold", *rows])


SKUS = (
    Sku("ACS-SN5600", "x86_64-nvidia_sn5600-r0", True, (), True),
    Sku("DellEMC-Z9332f-O32", "x86_64-dellemc_z9332f_d1508-r0", False, (5, 40, 300, 1000, 2000), False),
    Sku("Mellanox-SN5610N-C224O8", "x86_64-nvidia_sn5610n-r0", False, (5, 40, 250, 1000), True),
)


def sku_of(state: State) -> Sku:
    """A configuration that names none of ours gets the first with its kind of buffers."""
    device = state["running"]["DEVICE_METADATA"]["localhost"]
    return next((sku for sku in SKUS if sku.name == device.get("hwsku")), SKUS[device.get("buffer_model") != "dynamic"])


def react(state: State, table: str, key: str, earlier: State) -> None:
    """After one row has changed from `earlier`."""
    tables = state["running"]
    row = tables.get(table, {}).get(key, {})
    if table == "PORT" or (table == "PORT_QOS_MAP" and row.get("pfc_enable") != earlier.get("pfc_enable")):
        give_headroom(state, key)
    elif table == "CABLE_LENGTH" and state.get("release", RELEASES[0]) >= "202605":
        for port in (port for port in row if row[port] != earlier.get(port)):
            give_headroom(state, port)
    elif table == "PFC_WD" and key != "GLOBAL":
        watched = state.setdefault("watched", {})
        queues = tables["PORT_QOS_MAP"].get(key, {}).get("pfcwd_sw_enable", "").split(",") if row else []
        # A queue that is watched already keeps its action, and stays watched, until the row is deleted.
        watched[key] = (
            dict.fromkeys(filter(None, queues), row.get("action", "drop")) | watched.get(key, {}) if row else {}
        )


def give_headroom(state: State, port: str) -> None:
    """It never removes a row, and does nothing for a speed and length that its table lacks."""
    tables, sku = state["running"], sku_of(state)
    speed = tables["PORT"].get(port, {}).get("speed")
    length = tables.get("CABLE_LENGTH", {}).get("AZURE", {}).get(port)
    found = next((words for words in map(str.split, sku.table.splitlines()) if words[:2] == [speed, length]), None)
    mask = tables["PORT_QOS_MAP"].get(port, {}).get("pfc_enable")
    if sku.dynamic or not found or mask is None or "ingress_lossless_pool" not in tables.get("BUFFER_POOL", {}):
        return
    name, fields = f"pg_lossless_{speed}_{length}_profile", ("size", "xon", "xoff", "dynamic_th")
    tables["BUFFER_PROFILE"].setdefault(
        name, {"pool": "ingress_lossless_pool", **dict(zip(fields, found[2:], strict=True))}
    )
    for run in "".join(str(each) if str(each) in mask else " " for each in range(8)).split():
        tables["BUFFER_PG"][f"{port}|{run[0]}" + (f"-{run[-1]}" if run[1:] else "")] = {"profile": name}
