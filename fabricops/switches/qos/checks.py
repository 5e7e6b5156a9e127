"""A switch's running and startup configurations against intent."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from fabricops.model.change import Comparison, Impact
from fabricops.model.check import compares
from fabricops.model.evidence import Unreadable
from fabricops.model.finding import Explains, Outcome, skipped, unknown
from fabricops.model.hostlist import compress
from fabricops.model.scope import DRIFT
from fabricops.switches.platform import SwitchError
from fabricops.switches.qos.desired import Desired, Values, desired_of, hazards_at, values_of
from fabricops.switches.qos.editing import edited
from fabricops.switches.qos.hazards import Hazard
from fabricops.switches.reading import Configuration
from fabricops.switches.targets import SwitchTarget, each_switch

AREA = "switch-qos"
_BY_HAND = "fabricops does not edit this: change it by hand"
_NO_PORT = "break out its cage by hand, or correct the switch's `port_name` in intent"


def _is_managed(target: SwitchTarget) -> bool:
    return target.switch.managed and (target.switch.qos is None or target.switch.qos.managed)


@compares("switch.qos", area=AREA, over=each_switch, purposes=(DRIFT,))
def switch_qos(target: SwitchTarget) -> Iterator[Comparison | Outcome]:
    """Every cabled port treats the job's traffic as intent says, now and after a reboot, under whatever names.

    Reads: the running and the startup configuration, for `trust`, `priority`, `queue`, `pfc`, `ecn`, `cnp`,
    `scheduling`, `watchdog`, `mtu` and `cable-length`. What is alike on all ports is one finding for the switch.
    Empty `buffers`, missing `headroom`, a `shaper`, an `early-drop`, a `rewrite`, a `filter` or a `policy` that would
    harm the job fails too, and is unknown where the configuration does not tell whether it meets the job's packets.

    Why: one port without PFC drops packets under load only, and a change that was never saved goes with the next
    power cut.

    Next: run `fabricops apply --only switch-qos --allow brief`. What `plan` withholds is for changing by hand.
    """
    desired, managed = desired_of(target.fabric, target.switch), _is_managed(target)
    if not desired:
        return
    running = startup = target.state.running
    try:
        startup = target.state.startup
    except Unreadable as error:
        yield unknown(str(error), item="startup")
    groups: dict[str, dict[tuple[str, str, str | None], list[str]]] = {}
    hazards: dict[Hazard, list[str]] = {}
    for port, want in desired.items():
        if target.lacks(port):
            yield _missing(target, port, managed)
            continue
        try:
            now, later = values_of(running, port, want), _later(startup, port, want)
            for hazard in hazards_at(running, target.fabric, target.end(port)):
                hazards.setdefault(hazard, []).append(port)
        except Unreadable as error:
            yield unknown(str(error), subject=target.subject_at(port), affects=target.affected_at(port))
            continue
        for setting, (intended, there) in now.items():
            values = intended, there, later[setting][1] if later else None
            groups.setdefault(setting, {}).setdefault(values, []).append(port)
    impacts = _impacts(target, [setting for setting, each in groups.items() if any(v[0] != v[1] for v in each)])
    for setting, ports_by_values in groups.items():
        for values, ports in ports_by_values.items():
            comparison = Comparison(setting, *values, impacts.get(setting, Impact.NONE), managed)
            yield from _placed(target, comparison, ports, len(desired))
    for hazard, ports in hazards.items():
        comparison = Comparison(hazard.kind, "none", hazard.what, hazard.what, Impact.BRIEF, managed, _BY_HAND)
        for each in _placed(target, comparison, ports, len(desired)):
            doubt = unknown(hazard.what, item=hazard.kind, subject=each.subject, affects=each.affects)
            yield each if hazard.certain else doubt
    for setting, reason in running.platform.qos.unsupported.items():
        yield skipped(reason, item=setting)
    if managed and (unused := running.platform.qos.unused(running.tree)):
        names = ", ".join(sorted({keys[-1] for keys in unused}))
        yield Comparison("unused-policies", "none", names, names, affects=(), tolerated=True)


def _missing(target: SwitchTarget, port: str, managed: bool) -> Comparison:
    subject, affects = target.subject_at(port), target.affected_at(port)
    return Comparison("port", "present", "missing", "missing", Impact.NONE, managed, _NO_PORT, None, subject, affects)


def _later(startup: Configuration, port: str, want: Desired) -> Values | None:
    try:
        return values_of(startup, port, want)
    except Unreadable:
        return None


def _impacts(target: SwitchTarget, settings: Sequence[str]) -> dict[str, Impact]:
    """All that differs is mended at once, so a change is hitless only if each of its lines is."""
    running, support = target.state.running, target.state.platform.qos
    impacts = {name: Impact.DISRUPTIVE if name in support.disruptive else Impact.BRIEF for name in settings}
    hitless = dict.fromkeys((name for name in settings if name in support.hitless), Impact.NONE)
    if not hitless or len(hitless) < len(impacts):
        return impacts | hitless
    with suppress(SwitchError, Unreadable):
        lines = running.platform.commands(running.tree, edited(running, target.switch, target.comparable_desired()))
        if not any(re.search(support.unsettling, line) for line in lines):
            return hitless
    return impacts


def _placed(target: SwitchTarget, comparison: Comparison, ports: Sequence[str], planned: int) -> Iterator[Comparison]:
    differs = comparison.intended != comparison.running
    if len(ports) == planned > 1:
        yield comparison._replace(
            detail=f"on {compress(ports)}", explains=_symptoms(target, ports) if differs else None
        )
        return
    for port in ports:
        symptoms = _symptoms(target, [port]) if differs else None
        yield comparison._replace(subject=target.subject_at(port), affects=target.affected_at(port), explains=symptoms)


def _symptoms(target: SwitchTarget, ports: Sequence[str]) -> Explains:
    return Explains(("path.*", "switch.discards"), {target.switch.name, *(str(target.end(port)) for port in ports)})


@compares("switch.transaction", area=AREA, over=each_switch, purposes=(DRIFT,))
def switch_transaction(target: SwitchTarget) -> Comparison | None:
    """No change was cut short on a switch that has no commit timer.

    Reads: the checkpoints on SONiC and NX-OS. fabricops makes one before a change, and deletes it once that is saved.

    Why: such a switch may be running half of the change.

    Next: `fabricops apply --rollback` restores the earlier configuration; `fabricops apply` finishes the change.
    """
    if target.state.platform.checkpoints is None:
        return None
    labels = target.state.checkpoints
    found = f"a partial change (checkpoint {', '.join(labels)})" if labels else "none"
    detail = "`fabricops apply --rollback` restores the earlier configuration" if labels else None
    return Comparison("unfinished-change", "none", found, found, managed=_is_managed(target), detail=detail)
