"""The P_Key table of each NIC, as the host's kernel has it, on fabrics whose partitions intent declares."""

from __future__ import annotations

import os
from functools import partial

from fabricops.hosts.nics.locate import locate, selector
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    fabrics = [name for name in scope.fabrics if site.fabrics[name].partitions is not None]
    by_type = {
        name: [selector(nic) for nic in kind.nics.values() if nic.fabric in fabrics]
        for name, kind in site.node_types.items()
    }
    return {name: nics for name in scope.nodes if (nics := by_type[site.nodes[name].type.name])}


def read(host: Recorder, nics: list[dict[str, Any]]) -> None:
    for nic in nics:
        with attempt():
            at = locate(host, nic)
            if at is not None:
                folder = f"{at.port_folder}/pkeys"
                host.keep_note(folder, partial(_slots_in_use, host.local_path(folder)))


def _slots_in_use(folder: str) -> dict[str, str]:
    """A table has 128 files, nearly all of them zero: kept one by one, they would be most of a snapshot."""
    slots = {}
    for name in os.listdir(folder):
        with open(f"{folder}/{name}", "rb", buffering=0) as stream:
            slots[name] = stream.read(64).decode("ascii", "replace").strip()
    return {name: text for name, text in slots.items() if text != "0x0000"}
