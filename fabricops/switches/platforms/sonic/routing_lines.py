"""The tables of CONFIG_DB that concern routing, and what FRR runs. None of them is ever changed."""

from __future__ import annotations

from fabricops.switches.platform import Tree
from fabricops.switches.routing import frr
from fabricops.switches.trees import at

INTERFACE_TABLES = ("INTERFACE", "PORTCHANNEL_INTERFACE", "VLAN_INTERFACE", "VLAN_SUB_INTERFACE")
FRR = "bgpraw"
_FIELDS = {
    **dict.fromkeys(INTERFACE_TABLES, ("vrf_name",)),
    "VLAN_MEMBER": (),
    "BGP_NEIGHBOR": ("asn", "admin_status"),
    "BGP_GLOBALS": ("local_asn",),
    "ARS_PROFILE": (),
    "ARS_OBJECT": ("assign_mode",),
}


def kept(tables: Tree) -> Tree:
    found: Tree = {
        name: {key: {k: entry[k] for k in fields if k in entry} for key, entry in at(tables, name).items()}
        for name, fields in _FIELDS.items()
        if name in tables
    }
    if tables.get(FRR):
        found[FRR] = frr.abridged(tables[FRR]) or "!"
    if own := at(tables, "DEVICE_METADATA", "localhost").get("bgp_asn"):
        found["BGP_GLOBALS"] = {"default": {"local_asn": own}} | found.get("BGP_GLOBALS", {})
    return {"routing": found} if found else {}
