"""The kernel's table of neighbours, and IPoIB's broadcast group, on a host that is a folder.

`neighbour_overflows` counts how often the table was full. A port with `unjoined` was refused the group.
"""

from __future__ import annotations

from fabricops.lab.machine.state import State, driven_ports, netdev_folder
from fabricops.lab.machine.tree import Tree

ORDER = 31
_COLUMNS = (
    *("entries", "allocs", "destroys", "hash_grows", "lookups", "hits", "res_failed", "rcv_probes_mcast"),
    *("rcv_probes_ucast", "periodic_gc_runs", "forced_gc_runs", "unresolved_discards", "table_fulls"),
)


def boot(state: State) -> None:
    state.pop("neighbour_overflows", None)


def write(state: State, tree: Tree) -> None:
    if state["booted"]:
        return
    for port in driven_ports(state).values():
        if port.get("unjoined"):
            tree.files(netdev_folder(state, port), {"carrier": 0, "operstate": "down"})
    if overflows := state.get("neighbour_overflows"):
        counts = [0] * (len(_COLUMNS) - 1) + [overflows]
        tree.file("/proc/net/stat/arp_cache", f"{' '.join(_COLUMNS)}\n{' '.join(f'{each:08x}' for each in counts)}")
        tree.file("/proc/sys/net/ipv4/neigh/default/gc_thresh3", 1024)
