"""A RoCE port's settings as JSON: what follows from intent, what a host has stored for its boot, and what runs."""

from __future__ import annotations

import json
from typing import Any

from fabricops.hosts.nics.locate import chosen_by
from fabricops.hosts.roce import reads as read
from fabricops.model.evidence import Evidence, Unreadable
from fabricops.model.sections.nodes import Nic, NodeType
from fabricops.model.sections.qos import Qos
from fabricops.model.site import Site

Settings = dict[str, Any]
VERSION = 1
ARP = {"arp_ignore": 1, "arp_announce": 2}
_PLACE = ("pci", "device", "interface", "description", "port")


def is_managed(site: Site, nic: Nic) -> bool:
    qos = site.fabrics[nic.fabric].qos
    return qos is not None and qos.managed


def place(nic: Nic) -> Settings:
    return {**chosen_by(nic), "port": nic.port}


def is_for(stored: Settings, nic: Nic) -> bool:
    return {key: stored[key] for key in _PLACE if key in stored} == place(nic)


def intended(site: Site, kind: NodeType, nic: Nic) -> Settings:
    fabric = site.fabrics[nic.fabric]
    settings = _from_qos(fabric.qos) if fabric.qos else {}
    if fabric.kind == "roce" and fabric.mtu:
        settings["mtu"] = fabric.mtu
    return {**settings, **ARP} if _needs_arp(site, kind, nic) else settings


def _from_qos(qos: Qos) -> Settings:
    settings: Settings = {"dcbx": "host", "trust": "dscp", "dscp": {str(qos.dscp): qos.priority}}
    settings |= {"pfc": [qos.priority] if qos.uses_pfc else [], "tos": qos.tos}
    if qos.uses_ecn:
        settings["dscp"].setdefault(str(qos.cnp.dscp), qos.cnp.priority)
        settings |= {"dcqcn": {str(qos.priority): True}, "cnp_dscp": qos.cnp.dscp}
    if qos.bandwidth_percent is not None:
        # Class 0 takes all other traffic, so the data and the notifications each need another.
        data = qos.priority or 1
        own = {qos.cnp.priority: 6 if data != 6 else 7} if qos.uses_ecn else {}
        shares = {0: 100 - qos.bandwidth_percent, data: qos.bandwidth_percent}
        settings["ets"] = {
            "classes": [{**own, qos.priority: data}.get(priority, 0) for priority in range(8)],
            "algorithms": ["ets" if number in shares else "strict" for number in range(8)],
            "percentages": [shares.get(number, 0) for number in range(8)],
        }
    return settings


def _needs_arp(site: Site, kind: NodeType, nic: Nic) -> bool:
    """Managed rails always get the settings. Others lack them for good reason, unless they share a subnet."""
    together = next((names for names in kind.bonds.values() if nic.name in names), (nic.name,))
    rails = [each for each in kind.nics.values() if site.fabrics[each.fabric].kind == "roce"]
    others = [each for each in rails if each.name not in together]
    if nic not in rails or not others:
        return False
    return is_managed(site, nic) or any(nic.subnet and nic.subnet == each.subnet for each in others)


def roce_variables(site: Site, kind: NodeType) -> dict[str, Any]:
    nics = [nic for nic in kind.nics.values() if is_managed(site, nic)]
    wanted = {nic.name: {**place(nic), **intended(site, kind, nic)} for nic in nics}
    return {"roce_nics": wanted, **resident_variables(site)} if nics else {}


def resident_variables(site: Site) -> dict[str, Any]:
    names = site.rollout.resident_programs
    return {"roce_resident_programs": list(names)} if names else {}


def is_started(evidence: Evidence) -> bool:
    """The host runs the role's program at boot and whenever a device appears. A masked unit leads to /dev/null."""
    if evidence.maybe_link(read.UNIT) in (None, "/dev/null"):
        return False
    return all(evidence.maybe_link(path) for path in (read.UNIT_ENABLED, read.PROGRAM, read.DEVICE_RULE))


def parse_stored(text: str) -> dict[str, Settings] | None:
    """The settings by NIC; None for a file that the host's program cannot use, and which `apply` may replace."""
    try:
        document = json.loads(text)
        version, nics = document["version"], document.get("nics")
        if type(version) is int and version > VERSION:
            raise Unreadable(f"{read.SETTINGS_FILE} has version {version}, which needs a later fabricops")
        sound = version == VERSION and all(_is_sound(*item) for each in nics.values() for item in each.items())
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    return dict(nics) if sound else None


def _is_sound(key: str, value: Any) -> bool:
    if key == "ets":
        lengths = {len(value[name]) for name in ("classes", "algorithms", "percentages")}
        return lengths == {8} and all(type(number) is int and 0 <= number < 8 for number in value["classes"])
    kinds: dict[str, type] = {"dscp": dict, "dcqcn": dict, "pfc": list, "description": list}
    kinds |= dict.fromkeys(("pci", "device", "interface", "dcbx", "trust"), str)
    return type(value) is kinds.get(key, int)
