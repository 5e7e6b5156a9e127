"""A fabric's `switches` and `qos`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from fabricops.intent.source import KeyPath, Source
from fabricops.model.sections.qos import Cnp, Ecn, Qos, Watchdog
from fabricops.model.sections.switch import Switch
from fabricops.model.site import Fabric, Site
from fabricops.switches.platform import Objection, platform_named, platform_names
from fabricops.switches.qos.rules import of_block, of_override, of_platform

PORT_DEFAULTS = {"port_start": 1, "port_step": 1, "lane_start": 0, "lane_step": 1, "breakout": 1}
_PARTS = {"cnp": Cnp, "ecn": Ecn, "watchdog": Watchdog}


def build_qos(data: Mapping[str, Any]) -> Qos:
    values: dict[str, Any] = {key: _PARTS[key](**value) if key in _PARTS else value for key, value in data.items()}
    return Qos(**values)


def build_switches(source: Source, fabric: str) -> dict[str, Switch]:
    """Every switch of a fabric, absent ones included."""
    fabric_data = source.data["fabrics"][fabric]
    switches = {}
    for pattern, data in fabric_data.get("switches", {}).items():
        path = ("fabrics", fabric, "switches", pattern)
        port_names = () if data.get("director") else _port_names(source, path, data, fabric_data["kind"])
        qos = build_qos(fabric_data["qos"] | data.get("qos", {})) if "qos" in fabric_data else None
        options = {key: data[key] for key in ("platform", "director", "managed", "queue_keyword") if key in data}
        for name in source.declare(path, data):
            switches[name] = Switch(name, fabric, data["role"], port_names, qos=qos, **options)
    return switches


def _port_names(source: Source, path: KeyPath, data: Mapping[str, Any], kind: str) -> tuple[str, ...]:
    if "port_names" in data:
        names = source.names((*path, "port_names"), data["port_names"])
    elif "ports" not in data:
        source.error(path, "does not say which ports it has", "add `ports`")
        return ()
    elif kind == "infiniband":
        names = [str(number) for number in range(1, data["ports"] * data.get("breakout", 1) + 1)]
    elif "port_name" not in data:
        source.error(path, "does not say what its ports are called", 'add `port_name`, such as "swp{n}"')
        return ()
    else:
        names = patterned_names(data)
    if len(set(names)) < len(names):
        source.error(path, "gives two ports the same name", "use {n} in `port_name`, and {lane} with `breakout`")
        return ()
    return tuple(names)


def patterned_names(data: Mapping[str, Any]) -> list[str]:
    """The ports of a switch's entry that has `port_name` and `ports`."""
    keys = {**PORT_DEFAULTS, **data}
    cages = [keys["port_start"] + cage * keys["port_step"] for cage in range(keys["ports"])]
    lanes = [keys["lane_start"] + lane * keys["lane_step"] for lane in range(keys["breakout"])]
    return [keys["port_name"].replace("{n}", str(n)).replace("{lane}", str(lane)) for n in cages for lane in lanes]


def rules(site: Site, source: Source) -> None:
    for fabric in site.fabrics.values():
        path = ("fabrics", fabric.name)
        if fabric.qos:
            _object(source, path, {}, path, of_block(fabric.qos))
        for pattern, data in source.data["fabrics"][fabric.name].get("switches", {}).items():
            place = (*path, "switches", pattern)
            switch = next((fabric.switches[n] for n in source.names(place, pattern) if n in fabric.switches), None)
            if switch and fabric.kind == "roce":
                _switch_rules(source, fabric, switch, place, data)


def _switch_rules(source: Source, fabric: Fabric, switch: Switch, place: KeyPath, data: Mapping[str, Any]) -> None:
    path, own = ("fabrics", fabric.name), data.get("qos", {})
    if own and switch.qos and fabric.qos:
        inherited = set(of_block(fabric.qos))
        found = [
            *(each for each in of_block(switch.qos) if each not in inherited),
            *of_override(switch.qos, fabric.qos),
        ]
        _object(source, path, own, place, found)
    elif own:
        source.error((*place, "qos"), "overrides a `qos` that the fabric does not have", "give the fabric a `qos`")
    if switch.queue_keyword and switch.platform != "eos":
        source.error((*place, "queue_keyword"), "is for EOS only", "remove it")
    if not switch.platform or not source.known((*place, "platform"), "platform", [switch.platform], platform_names()):
        return
    platform = platform_named(switch.platform)
    whose = f" (on {place[-1]}, which runs {platform.name})"
    if switch.qos:
        found = [each._replace(message=each.message + whose) for each in of_platform(switch.qos, platform)]
        _object(source, path, own, place, found)
    if fabric.mtu and fabric.mtu > platform.max_mtu:
        source.error((*path, "mtu"), f"is more than a port can carry{whose}", f"use {platform.max_mtu} or less")


def _object(
    source: Source, fabric: KeyPath, own: Mapping[str, Any], switch: KeyPath, objections: Iterable[Objection]
) -> None:
    """Each is told where its key is written: in the switch's override, or else in the fabric's block."""
    for objection in objections:
        keys = objection.key.split(".")
        path = (*(switch if keys[0] in own else fabric), "qos", *keys)
        (source.warn if objection.only_warns else source.error)(path, objection.message, objection.suggestion)
