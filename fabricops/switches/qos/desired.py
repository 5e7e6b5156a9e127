"""What intent asks of a switch's ports, and how a configuration departs from it, by meaning."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from fabricops.model.sections.cabling import End
from fabricops.model.sections.qos import Ecn, Qos
from fabricops.model.sections.switch import Switch
from fabricops.model.site import Fabric
from fabricops.switches.platform import Platform, platform_named
from fabricops.switches.qos.hazards import Flow, Hazard
from fabricops.switches.reading import Configuration
from fabricops.switches.state import PERCENT, Marking, PortQos, Timers, Treatment

Values = Mapping[str, tuple[str, str]]
"""For each setting, what is intended and what is there, as text in which equal meanings are equal."""

_USUAL_BYTES = 153_600, 1_536_000
_USUAL_PERCENT = 55, 90


class Desired(NamedTuple):
    """What intent asks of one port."""

    qos: Qos | None
    mtu: int | None = None
    cable_length_m: int | None = None


def planned_ports(fabric: Fabric, switch: Switch) -> list[str]:
    """The ports that intent cables; all of them in a fabric that plans no cables."""
    return [port for port in switch.port_names if not fabric.cables or End(switch.name, port) in fabric.cable_at]


def desired_of(fabric: Fabric, switch: Switch) -> dict[str, Desired]:
    desired = {}
    for port in planned_ports(fabric, switch) if switch.qos or fabric.mtu else ():
        cable = fabric.cable_at.get(End(switch.name, port))
        length = cable.length_m if cable and switch.qos and switch.qos.uses_pfc else None
        desired[port] = Desired(switch.qos, fabric.mtu, math.ceil(length) if length else None)
    return desired


def thresholds(qos: Qos, platform: Platform) -> tuple[int, int] | None:
    """Those that intent gives in the platform's unit, in the steps that it has."""
    ecn, step = qos.ecn or Ecn(), platform.qos.ecn_step
    low, high = (
        (ecn.min_percent, ecn.max_percent) if platform.qos.ecn_unit == PERCENT else (ecn.min_bytes, ecn.max_bytes)
    )
    return None if low is None or high is None else (round(low / step) * step, round(high / step) * step)


def marking(qos: Qos, platform: Platform) -> Marking | None:
    """What to configure. Where intent gives no thresholds, those of the vendors' reference designs."""
    usual = _USUAL_PERCENT if platform.qos.ecn_unit == PERCENT else _USUAL_BYTES
    probability = (qos.ecn or Ecn()).probability_percent
    return Marking(*(thresholds(qos, platform) or usual), platform.qos.ecn_unit, probability) if qos.uses_ecn else None


def rounded_length(length_m: int, port: PortQos) -> int | None:
    """None for a cable that is longer than any that the port can have headroom for."""
    lengths = port.cable_lengths_m
    return length_m if lengths is None else next((each for each in lengths if each >= length_m), None)


def values_of(configuration: Configuration, port: str, want: Desired) -> Values:
    return _values(configuration.platform.name, configuration.port(port), want)


def hazards_at(configuration: Configuration, fabric: Fabric, end: End, dscp: int | None = None) -> list[Hazard]:
    """What would harm the job's packets, or its CNPs, at a port: the worst of each kind."""
    qos, cable, port = fabric.switches[end.device].qos, fabric.cable_at.get(end), configuration.port(end.port)
    if qos is None:
        return []
    dscp = qos.dscp if dscp is None else dscp
    length = math.ceil(cable.length_m) if cable and cable.length_m and qos.uses_pfc else None
    data, cnp = _treatment(port, dscp, qos.priority), port.by_dscp[qos.cnp.dscp]
    rate = (cable and cable.rate_gbps) or fabric.rate_gbps
    flow = Flow(dscp, qos.priority, data.queue, qos.uses_pfc, rate, length, not qos.uses_ecn)
    found = configuration.hazards(end.port, flow)
    if qos.uses_ecn:
        of_cnps = configuration.hazards(end.port, Flow(qos.cnp.dscp, cnp.priority, cnp.queue, False, rate))
        found += [each for each in of_cnps if each.kind in ("filter", "rewrite")]
    if length and not rounded_length(length, port):
        found.append(Hazard("headroom", f"it can have no headroom for a cable of {length} m at its speed"))
    worst: dict[str, Hazard] = {}
    for each in sorted(found, key=lambda each: not each.certain):
        worst.setdefault(each.kind, each)
    return list(worst.values())


def differences(configuration: Configuration, desired: Mapping[str, Desired]) -> dict[str, Values]:
    """The ports that depart from what is desired, with the settings in which they do."""
    every = {port: values_of(configuration, port, want) for port, want in desired.items()}
    found = {port: {name: pair for name, pair in each.items() if pair[0] != pair[1]} for port, each in every.items()}
    return {port: each for port, each in found.items() if each}


@lru_cache(maxsize=1024)
def _values(name: str, port: PortQos, want: Desired) -> Values:
    platform = platform_named(name)
    values = dict(_of_class(platform, port, want.qos)) if want.qos else {}
    if want.mtu:
        enough = f"at least {want.mtu}"
        values["mtu"] = enough, enough if port.mtu >= want.mtu else str(port.mtu)
    if want.cable_length_m and (length := rounded_length(want.cable_length_m, port)):
        there = port.cable_length_m
        there = length if there and want.cable_length_m <= there <= length else there
        values["cable-length"] = f"{length} m", f"{there} m" if there else "not set"
    return {setting: pair for setting, pair in values.items() if setting not in platform.qos.unsupported}


def _treatment(port: PortQos, dscp: int, priority: int) -> Treatment:
    """That of the intended class, wherever the DSCP leads now, so that one wrong map is one difference."""
    given = port.by_dscp[dscp]
    return given if given.priority == priority else port.by_priority.get(priority, Treatment(priority, -1 - priority))


def _of_class(platform: Platform, port: PortQos, qos: Qos) -> Iterator[tuple[str, tuple[str, str]]]:
    data, cnp = _treatment(port, qos.dscp, qos.priority), _treatment(port, qos.cnp.dscp, qos.cnp.priority)
    cnp = cnp if platform.qos.cnp_has_priority else port.by_dscp[qos.cnp.dscp]
    yield "trust", ("DSCP", "DSCP" if port.trusts_dscp else "not DSCP")
    mapped = f"DSCP {qos.dscp} in priority {{}}".format
    yield "priority", (mapped(qos.priority), mapped(port.by_dscp[qos.dscp].priority))
    others = [port.by_dscp[0], cnp] if qos.uses_ecn else [port.by_dscp[0]]
    sharing = [each.priority for each in others if each.queue == data.queue and each.priority != data.priority]
    yield "queue", ("its own", f"shared with priority {sharing[0]}" if sharing else "its own")
    paused = f"{{}} for priority {qos.priority}".format
    if data.pfc_lacks:
        yield "pfc", (paused(_on(qos.uses_pfc)), f"{paused('on')}, but {data.pfc_lacks}")
    else:
        yield "pfc", (paused(_on(qos.uses_pfc)), paused(_on(data.pfc)))
    if qos.uses_ecn and thresholds(qos, platform):
        yield "ecn", (str(marking(qos, platform)), str(data.ecn or "off"))
    else:
        yield "ecn", (_on(qos.uses_ecn), _on(data.ecn is not None))
    if qos.uses_ecn and not platform.qos.cnp_has_priority:
        strict = f"DSCP {qos.cnp.dscp} in a strict queue"
        there = "with the data" if cnp.queue == data.queue else strict if cnp.strict else "not strict"
        yield "cnp", (strict, there)
    elif qos.uses_ecn:
        queued = f"DSCP {qos.cnp.dscp} in priority {{}}, {{}}".format
        there = queued(port.by_dscp[qos.cnp.dscp].priority, "strict" if cnp.strict else "not strict")
        yield "cnp", (queued(qos.cnp.priority, "strict"), there)
    if qos.bandwidth_percent:
        share = "no share" if data.share_percent is None else f"{data.share_percent}%"
        yield "scheduling", (f"{qos.bandwidth_percent}%", "strict" if data.strict else share)
    if qos.watchdog and qos.uses_pfc:
        wanted = Timers(qos.watchdog.detect_ms, qos.watchdog.restore_ms)
        yield "watchdog", (_timers(platform, wanted), _timers(platform, port.watchdog))


def _on(value: bool) -> str:
    return "on" if value else "off"


def _timers(platform: Platform, timers: Timers | None) -> str:
    if timers is None:
        return "off"
    times = {name.removesuffix("_ms"): getattr(timers, name) for name in platform.qos.watchdog_timers}
    return ", ".join(f"{name} {'not set' if ms is None else f'{ms} ms'}" for name, ms in times.items()) or "on"
