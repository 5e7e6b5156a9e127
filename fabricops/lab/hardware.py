"""The hardware that a site's intent describes: each host's cards and ports, with their GUIDs and addresses."""

from __future__ import annotations

import ipaddress
import itertools
from collections import Counter

from fabricops.lab.machine.machine import call_parts
from fabricops.lab.machine.state import State, add_pci
from fabricops.lab.models import DEFAULT, MODELS
from fabricops.lab.programs import LabError
from fabricops.lab.wiring import DOWN_LINK
from fabricops.model.sections.nodes import Nic, Node
from fabricops.model.site import Site

_MELLANOX, _BROADCOM, _INTEL = 0x15B3, 0x1000, 0x8086
_BRIDGE, _ETHERNET, _INFINIBAND = 0x060400, 0x020000, 0x020700
_FIRST_GUID = 0x0002C903_0A000000
# By the first number of the firmware's version: model, PCI id, and a PSID and firmware for sites that name none.
_CARDS = {
    "16": ("MT4119", 0x1017, "MT_0000000008", "16.35.3006"),
    "20": ("MT4123", 0x101B, "MT_0000000223", "20.39.1002"),
    "22": ("MT4125", 0x101D, "MT_0000000359", "22.39.1002"),
    "28": ("MT4129", 0x1021, "MT_0000000838", "28.41.1000"),
    "40": ("MT4131", 0x1023, "MT_0000001167", "40.45.1200"),
}
# The cards of other vendors, by a model's `nic`: vendor and PCI id, drivers, and the stem of RDMA devices' names.
_THOR2 = {"vendor": 0x14E4, "pci_id": 0x1760, "drivers": ["bnxt_en", "bnxt_re"], "stem": "bnxt_re"}
_POLLARA = {"vendor": 0x1DD8, "pci_id": 0x1002, "drivers": ["ionic", "ionic_rdma"], "stem": "ionic_"}
_CONNECTX = {"vendor": _MELLANOX, "drivers": ["mlx5_core", "mlx5_ib"], "stem": "mlx5_"}
_OTHER_CARDS: dict[str, tuple[State, str]] = {
    "thor2": ({**_THOR2, "model": "0x1760", "psid": None}, "231.2.63.0"),
    "pollara": ({**_POLLARA, "model": None, "psid": None}, "1.117.1-a-63"),
    "connectx-vf": ({**_CONNECTX, "pci_id": 0x101E, "model": "MT4126", "psid": "MSF0000000047"}, "28.43.1014"),
}
_BLANK_LINK = {**DOWN_LINK, "lid": 0xFFFF, "sm_lid": 0, "prefix": 0xFE80 << 48, "pkeys": [0xFFFF]}


class Factory:
    """Builds the hosts of one site, each with GUIDs and addresses of its own."""

    def __init__(self, site: Site) -> None:
        self._site = site
        taken = {guid >> 4 for guid in site.identities.values()}
        self._guids = (guid for guid in itertools.count(_FIRST_GUID, 16) if guid >> 4 not in taken)
        self._addresses_given: Counter[str] = Counter()

    def build(self, name: str, index: int, *, booted: bool) -> State:
        """The hardware state of a node, or of a host without RDMA cards such as a gateway."""
        node = self._site.nodes.get(name)
        state: State = {"version": 1, "name": name, "index": index, "booted": booted, "factory": booted}
        state |= {"platform": node.type.platform if node else "vm", "kernel": "6.1.0-28-amd64", "uptime_s": 86400}
        state |= {"pci": {}, "cards": {}, "ports": {}, "bonds": dict(node.type.bonds) if node else {}}
        model = (node and node.type.lab_model) or DEFAULT
        state |= {"model": model, "nic_model": MODELS[model].nic, "gpu_model": MODELS[model].gpu}
        if node:
            addresses, devices = _pci_addresses(node), _device_names(node, _card(node, None)["stem"])
            for nic in node.type.nics.values():
                self._add_port(state, node, nic, addresses[_function(nic)], devices[_function(nic)])
            for slot in state["cards"]:
                _add_bridges(state, slot)
            call_parts("equip", state, self._site, node)
        call_parts("boot", state)
        return state

    def _add_port(self, state: State, node: Node, nic: Nic, pci: str, device: str) -> None:
        fabric = self._site.fabrics[nic.fabric]
        if fabric.kind not in ("infiniband", "roce"):
            raise LabError(f"the lab builds InfiniBand and RoCE, and the fabric {fabric.name} is {fabric.kind}")
        ethernet = fabric.kind == "roce"
        card = state["cards"].setdefault(pci[:-2], _card(node, self._site.rate_gbps(node.name, nic)))
        if pci not in state["pci"]:
            ids = (card["vendor"], card["pci_id"], _ETHERNET if ethernet else _INFINIBAND)
            add_pci(state, pci, None, ids, card["drivers"][0])
        # The simulator numbers a card's port GUIDs up from its node GUID.
        sibling = next((port["node_guid"] for port in state["ports"].values() if port["pci"] == pci), None)
        known = self._site.identities.get(f"{node.name}:{nic.name}")
        node_guid = known - nic.port if known else sibling or next(self._guids)
        serial = (state["index"] << 8 | len(state["ports"])).to_bytes(3, "big")
        hardware_address = bytes.fromhex("00000049fe80000000000000") + (node_guid + nic.port).to_bytes(8, "big")
        state["ports"][nic.name] = {
            "fabric": nic.fabric,
            "card": pci[:-2],
            "pci": pci,
            "device": device,
            "number": nic.port,
            "link_layer": "Ethernet" if ethernet else "InfiniBand",
            "node_guid": node_guid,
            "guid": node_guid + nic.port,
            "node_id": f"H-{node_guid + nic.port:016x}",
            "description": f"{node.name} {nic.description[0] if nic.description else device}",
            "netdev": nic.interface or _netdev(pci, nic.port, ethernet),
            "mac": (b"\x02\xc9\x03" + serial if ethernet else hardware_address).hex(":"),
            "mtu": (1500 if state["factory"] else fabric.mtu or 1500) if ethernet else 2044,
            "addresses": self._addresses(nic),
            "counters": {},
            "hw_counters": {},
            "link": dict(_BLANK_LINK),
            "forced": {},
        }

    def _addresses(self, nic: Nic) -> list[str]:
        """The subnet's next address. With /31s the host has the odd one, and its switch port the even one."""
        if not nic.subnet:
            return []
        network = ipaddress.ip_network(nic.subnet)
        length = nic.prefix_length or network.prefixlen
        step = 1 if length == network.prefixlen else 2 ** (network.max_prefixlen - length)
        offset = self._addresses_given[nic.subnet] * step + 1
        self._addresses_given[nic.subnet] += 1
        if offset >= network.num_addresses:
            raise LabError(f"the subnet {nic.subnet} is too small for the NICs that intent puts in it")
        return [f"{network[offset]}/{length}"]


def _function(nic: Nic) -> str:
    """What the ports of one RDMA device have in common."""
    return nic.pci or nic.device or nic.interface or (nic.description[0] if nic.description else nic.name)


def _pci_addresses(node: Node) -> dict[str, str]:
    nics = node.type.nics.values()
    taken = {nic.pci[:7] for nic in nics if nic.pci}
    buses = (f"{domain:04x}:{bus:02x}" for domain in itertools.count() for bus in range(0x18, 0xF8, 0x10))
    free = (f"{bus}:00.0" for bus in buses if bus not in taken)
    return {_function(nic): nic.pci or next(free) for nic in nics}


def _device_names(node: Node, stem: str) -> dict[str, str]:
    """Intent's own names, and for the other devices the kernel's: counted in the order of the bus."""
    nics = {_function(nic): nic for nic in sorted(node.type.nics.values(), key=lambda nic: nic.pci or "~")}
    named = {
        function: nic.device or next((name for name in nic.description if name.startswith(("mlx", "ibp"))), None)
        for function, nic in nics.items()
    }
    free = (name for number in itertools.count() if (name := f"{stem}{number}") not in named.values())
    return {function: name or next(free) for function, name in named.items()}


def _netdev(pci: str, port: int, ethernet: bool) -> str:
    domain, bus, function = int(pci[:4], 16), int(pci[5:7], 16), int(pci[-1])
    name = f"{'en' if ethernet else 'ib'}{f'P{domain}' if domain else ''}p{bus}s{int(pci[8:10], 16)}f{function}"
    return name + (f"np{function + port - 1}" if ethernet else f"d{port - 1}" if port > 1 else "")


def _card(node: Node, rate_gbps: float | None) -> State:
    """The node type's first board with its intended firmware; without one, a card of the right speed."""
    model, pci_id, psid, version = _CARDS["40" if (rate_gbps or 0) > 400 else "28" if (rate_gbps or 0) > 200 else "20"]
    boards = node.type.firmware.boards if node.type.firmware else {}
    other, usual = _OTHER_CARDS.get(MODELS[node.type.lab_model or DEFAULT].nic, ({}, version))
    psid, version = next(((name, board.version) for name, board in boards.items()), (psid, usual))
    if boards:
        model, pci_id = _CARDS.get(version.partition(".")[0], (model, pci_id))[:2]
    card = {**_CONNECTX, "model": model, "pci_id": pci_id, "psid": psid, **other}
    return card | {"firmware": {"flashed": version, "running": version}}


def _add_bridges(state: State, slot: str) -> None:
    """Put a card behind a root port and a PCIe switch of its own, as in a GPU server."""
    functions = [device for address, device in state["pci"].items() if address.startswith(slot)]
    parent = None
    for above, number, vendor, device in ((3, 1, _INTEL, 0x352A), (2, 0, _BROADCOM, 0xC030), (1, 0, _BROADCOM, 0xC030)):
        address = f"{slot[:5]}{max(int(slot[5:7], 16) - above, 0):02x}:{number:02x}.0"
        parent = add_pci(state, address, parent, (vendor, device, _BRIDGE), "pcieport")
        state["pci"][parent]["numa_node"] = functions[0]["numa_node"]
    for function in functions:
        function["parent"] = parent
