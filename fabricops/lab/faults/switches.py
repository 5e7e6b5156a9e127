"""Faults of Ethernet switches. Settings are spoilt by the lines that an operator would type, so `apply` comes first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fabricops.lab.drills.blame import Row, either_end, its_device
from fabricops.lab.handle import Lab
from fabricops.lab.injection import Choices, Fault, Target, fault, switch_ports
from fabricops.lab.switches import rack
from fabricops.lab.switches.emulator import emulator_of
from fabricops.lab.wiring import device_of
from fabricops.model.errors import InputError
from fabricops.model.finding import Status
from fabricops.model.scope import DRIFT

_ROCE = ("roce",)


def _ports(*platforms: str, setting: str | None = None, between_switches: bool = False) -> Choices:
    """The cabled ports of emulated switches, those of spines first."""

    def choices(lab: Lab, kinds: Sequence[str]) -> list[str]:
        switches, links = {name: lab.site.switches[name] for name in rack.emulated(lab)}, lab.links()
        able = {
            name
            for name, switch in switches.items()
            if switch.platform in (platforms or [switch.platform])
            and (setting is None or (switch.qos and setting in emulator_of(str(switch.platform)).hand_changes))
        }
        ends = [end for end in switch_ports(lab, kinds) if device_of(end) in able]
        ends = [end for end in ends if not between_switches or device_of(links[end].peer) in switches]
        return sorted(ends, key=lambda end: switches[device_of(end)].role == "leaf")

    return choices


def _switches(ports: Choices) -> Target:
    return Target("SWITCH", lambda lab, kinds: list(dict.fromkeys(map(device_of, ports(lab, kinds)))))


def _by_hand(name: str, setting: str, summary: str) -> Fault:
    def inject(lab: Lab, target: str) -> None:
        switch, _, port = target.partition(":")
        with rack.console(lab, switch) as emulator:
            try:
                lines = emulator.by_hand(setting, port)
            except KeyError:
                raise InputError(f"{target} has no QoS to spoil: `fabricops apply` sets what intent names") from None
            rack.type_in(emulator, lines)

    inject.__doc__ = summary
    return fault(name, Target("SWITCH:PORT", _ports(setting=setting)), kinds=_ROCE)(inject)


pfc_off = _by_hand("pfc-off-on-a-hop", "pfc", "PFC is switched off on one switch port.")
map_differs = _by_hand("switch-dscp-map-differs", "priority", "A switch maps the job's DSCP to a lossy class.")
untrusting = _by_hand("switch-trust-lost", "trust", "A switch port ignores the DSCP.")
not_marking = _by_hand("ecn-not-marking", "ecn", "The job's queue marks no packet with ECN.")
cnp_queue = _by_hand("cnp-in-wrong-queue", "cnp", "Congestion notifications lose their strict queue.")
small_mtu = _by_hand("mtu-small-on-path", "mtu", "One switch port has an MTU of 1500.")
no_watchdog = _by_hand("pfc-watchdog-off", "watchdog", "The PFC watchdog is switched off.")


def _set_port(lab: Lab, end: str, *, loses_link: bool = False, **fields: Any) -> None:
    with lab.edit_document("switch-ports") as ports:
        ports.setdefault(end, {}).update(fields)
    if loses_link:
        with lab.edit_document("damage") as damage:
            damage["unplugged"][end] = True


def _count(lab: Lab, end: str, **growth: int) -> None:
    counters = lab.load("switch-ports", {}).get(end, {}).get("counters", {})
    _set_port(lab, end, counters=counters | {name: counters.get(name, 0) + more for name, more in growth.items()})


_COUNTING = Target("SWITCH:PORT", _ports("cumulus", "sonic"))


@fault("pfc-watchdog-dropping", _COUNTING, kinds=_ROCE)
def watchdog_dropping(lab: Lab, target: str) -> None:
    """The watchdog has found a pause storm, and drops the job's traffic."""
    _count(lab, target, stormed=1, watchdog_storms=1, discards=90_000, pause_received=50_000_000)


@fault("pfc-deadlock", _COUNTING, kinds=_ROCE)
def deadlock(lab: Lab, target: str) -> None:
    """A port is paused without end, and its lossless queue sends nothing."""
    _count(lab, target, pause_received=50_000_000)


def _counting_uplinks(lab: Lab, kinds: Sequence[str]) -> list[str]:
    ends = _ports("cumulus", between_switches=True)(lab, kinds)
    return [end for end in ends if lab.site.switches[device_of(end)].role == "leaf"]


@fault("ecmp-collision", Target("SWITCH:PORT", _counting_uplinks), kinds=_ROCE)
def ecmp_collision(lab: Lab, target: str) -> None:
    """A job's large flows hash to one of a leaf's uplinks."""
    for end in _counting_uplinks(lab, _ROCE):
        if device_of(end) == device_of(target):
            _count(lab, end, packets_sent=(9 if end == target else 1) * 10**9)


@fault("switch-queue-drops", _COUNTING, kinds=_ROCE)
def queue_drops(lab: Lab, target: str) -> None:
    """The lossless queue of a port drops packets."""
    _count(lab, target, discards=700, packets_sent=9_000_000)


@fault("switch-port-disabled", Target("SWITCH:PORT", _ports()), kinds=_ROCE)
def port_disabled(lab: Lab, target: str) -> None:
    """A cabled switch port is shut down."""
    _set_port(lab, target, loses_link=True, enabled=False)


def _fec_pairs(lab: Lab, kinds: Sequence[str]) -> list[str]:
    """NX-OS shows no FEC."""
    ends, links = _ports("cumulus", "sonic", "junos", between_switches=True)(lab, kinds), lab.links()
    return [end for end in ends if links[end].peer in ends]


@fault("fec-mismatch", Target("SWITCH:PORT", _fec_pairs), kinds=_ROCE)
def fec_mismatch(lab: Lab, target: str) -> None:
    """One end of a cable between switches has FEC off, so the link stays down."""
    _set_port(lab, target, loses_link=True, fec="off")


@fault("switch-hung", _switches(_ports()), kinds=_ROCE)
def switch_hung(lab: Lab, target: str) -> None:
    """A switch forwards traffic and accepts connections, but never answers them."""
    with rack.editing(lab, target) as state:
        state["trouble"]["hang"] = "login"


@fault("switch-unsaved", _switches(_ports(setting="pfc")), kinds=_ROCE)
def switch_unsaved(lab: Lab, target: str) -> None:
    """A switch's QoS was never saved, so a reboot would lose it."""
    with rack.editing(lab, target) as state:
        state["startup"] = emulator_of(state["platform"]).factory(target, state["ports"], 0)["running"]


@fault("lossless-queue-shaped", Target("SWITCH:PORT", _ports("sonic", setting="pfc")), kinds=_ROCE)
def queue_shaped(lab: Lab, target: str) -> None:
    """A forgotten shaper holds the job's queue on one switch port to 10 Gb/s."""
    switch, _, port = target.partition(":")
    with rack.console(lab, switch) as emulator:
        shaper = "'SCHEDULER|slow' type DWRR weight 90 meter_type bytes pir 1250000000"
        rows = (shaper, f"'QUEUE|{port}|{emulator.job.priority}' scheduler slow")
        rack.type_in(emulator, (f"sudo sonic-db-cli CONFIG_DB HSET {row}" for row in rows))


def _port_or_switch(lab: Lab, target: str) -> list[str]:
    """Some settings are one for the whole switch."""
    return [target, device_of(target)]


ROWS = [
    Row("pfc-off-on-a-hop", "path.lossless|switch.qos"),
    Row("lossless-queue-shaped", "path.lossless|switch.qos"),
    Row("mtu-small-on-path", "path.lossless|switch.qos"),
    *(
        Row(each.name, "switch.qos", _port_or_switch, purpose=DRIFT)
        for each in (map_differs, untrusting, not_marking, cnp_queue, no_watchdog)
    ),
    Row("pfc-watchdog-dropping", "switch.watchdog"),
    Row("pfc-deadlock", "switch.pauses"),
    Row("ecmp-collision", "switch.balance", its_device, Status.WARN),
    Row("switch-queue-drops", "switch.discards"),
    Row("switch-port-disabled", "switch.link", status=Status.WARN),
    Row("fec-mismatch", "switch.link|cable.peer", either_end, Status.WARN),
    Row("switch-hung", "device.reachable", its_device, Status.UNKNOWN),
]
