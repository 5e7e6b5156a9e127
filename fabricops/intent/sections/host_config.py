"""A node type's `driver` and `firmware`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from fabricops.hosts.firmware.cards import suits
from fabricops.intent.source import KeyPath, Source
from fabricops.model.sections.host_config import DOCA, Board, Driver, Firmware, Ipoib
from fabricops.model.sections.nodes import NodeType
from fabricops.model.sections.subnet import DEFAULT_PKEY
from fabricops.model.site import Site

_GROUP_MTU, _IPOIB_HEADER = 2048, 4


def build_driver(source: Source, path: KeyPath, data: Mapping[str, Any]) -> Driver:
    values = {**data, "kernels": tuple(data.get("kernels", ()))}
    values["modules"] = {
        name.replace("-", "_"): {key: str(int(v) if isinstance(v, bool) else v) for key, v in options.items()}
        for name, options in data.get("modules", {}).items()
    }
    if "ipoib" in data:
        values["ipoib"] = Ipoib(**data["ipoib"])
    if data["stack"] == DOCA:
        for key in ("version", "repository") if data.get("managed", True) else ():
            if key not in data:
                source.error(path, f"needs `{key}` to install {DOCA}", f"add `{key}`, or `managed: false`")
    else:
        for key in data.keys() & {"repository", "signing_key", "profile"}:
            source.error((*path, key), f"applies to {DOCA} only", f"remove it, or set `stack: {DOCA}`")
    return Driver(**values)


def build_firmware(source: Source, path: KeyPath, data: Mapping[str, Any]) -> Firmware:
    boards = {psid: _board(source, board) for psid, board in data.get("boards", {}).items()}
    settings = {name: str(value) for name, value in data.get("settings", {}).items()}
    return Firmware(**{**data, "boards": boards, "settings": settings})


def _board(source: Source, data: Mapping[str, Any]) -> Board:
    values = {**data, "also_accept": tuple(data.get("also_accept", ()))}
    if "sha256" in data:
        values["sha256"] = data["sha256"].lower()
    if "image" in data:
        places = [os.path.abspath(base / data["image"]) for base in (source.folder, source.folder / "intent")]
        values["image"] = next(filter(os.path.exists, places), places[0])
    return Board(**values)


def rules(site: Site, source: Source) -> None:
    for kind in site.node_types.values():
        path = ("node_types", kind.name)
        if kind.firmware:
            _firmware_rules(site, source, (*path, "firmware"), kind, kind.firmware)
        if kind.driver and kind.driver.ipoib:
            _ipoib_rules(source, (*path, "driver", "ipoib"), kind.driver, kind.driver.ipoib)
            _ipoib_group_rule(site, source, (*path, "driver", "ipoib", "mtu"), kind, kind.driver.ipoib)


def _firmware_rules(site: Site, source: Source, path: KeyPath, kind: NodeType, firmware: Firmware) -> None:
    for psid, board in firmware.boards.items():
        if bool(board.image) != bool(board.sha256):
            source.error(
                (*path, "boards", psid), "needs `image` and `sha256` together", "add the other, or remove both"
            )
    links = {site.fabrics[nic.fabric].kind for nic in kind.nics.values() if nic.fabric in site.fabrics}
    if links and not any(suits(firmware.settings.get("LINK_TYPE_P1", ""), link) for link in links):
        message = f"would take every card of the node type off its {links.pop()} fabric"
        source.error((*path, "settings", "LINK_TYPE_P1"), message, "use IB for infiniband and ETH for roce")


def _ipoib_rules(source: Source, path: KeyPath, driver: Driver, ipoib: Ipoib) -> None:
    if ipoib.mode == "connected" and driver.stack == DOCA:
        source.error((*path, "mode"), f"{DOCA} has no connected mode", "use datagram")
    if ipoib.mode == "datagram" and (ipoib.mtu or 0) > 4092:
        source.error(
            (*path, "mtu"), "is more than datagram mode carries", "use 2044, or 4092 in a partition of MTU 4096"
        )


def _ipoib_group_rule(site: Site, source: Source, path: KeyPath, kind: NodeType, ipoib: Ipoib) -> None:
    """In datagram mode the kernel lowers the MTU to that of the broadcast group of the port's first partition."""
    for name in dict.fromkeys(nic.fabric for nic in kind.nics.values()) if ipoib.mode == "datagram" else ():
        fabric = site.fabrics.get(name)
        if fabric is None or (
            fabric.partitions is None and not (fabric.subnet_manager and fabric.subnet_manager.managed)
        ):
            continue
        firsts = [each.mtu for each in (fabric.partitions or {}).values() if each.index0 or each.pkey == DEFAULT_PKEY]
        most = max(firsts, default=_GROUP_MTU) - _IPOIB_HEADER
        if (ipoib.mtu or 0) > most:
            fix = f"give the default partition of {name} `ipoib: true` and `mtu: 4096`, or use {most}"
            source.warn(path, f"cannot hold: the partition's broadcast group caps it at {most}", fix)
