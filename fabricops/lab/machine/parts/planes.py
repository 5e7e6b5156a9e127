"""The management device that a card on XDR has beside its own: a port for each plane, and no verbs."""

from __future__ import annotations

from fabricops.lab.machine.state import State, driven_ports, pci_folder, port_folder
from fabricops.lab.machine.tree import Tree

ORDER = 16
_PLANES = 4


def write(state: State, tree: Tree) -> None:
    if state["gpu_model"] != "gb300":
        return
    for number, port in enumerate(driven_ports(state).values()):
        if port["link_layer"] != "InfiniBand":
            continue
        function, own = pci_folder(state, port["pci"]), port_folder(state, port)
        folder = f"{function}/infiniband/smi{number}"
        tree.link(f"/sys/class/infiniband/smi{number}", folder)
        tree.link(f"{folder}/device", function)
        tree.file(f"{folder}/node_desc", port["description"])
        shared = {name: tree.entries[f"{own}/{name}"][1] for name in ("state", "phys_state", "link_layer", "gids/0")}
        for plane in range(1, _PLANES + 1):
            tree.files(f"{folder}/ports/{plane}", {**shared, "rate": "200 Gb/sec (1X XDR)"})
