"""A switch's running and startup configurations against intent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from fabricops.model.change import Comparison, Impact
from fabricops.model.check import compares
from fabricops.model.evidence import Unreadable
from fabricops.model.finding import Explains, Outcome, skipped, unknown
from fabricops.model.hostlist import compress
from fabricops.model.scope import DRIFT
from fabricops.switches.qos.desired import Desired, Values, desired_of, values_of
from fabricops.switches.reading import Configuration
from fabricops.switches.targets import SwitchTarget, each_switch

AREA = "switch-qos"
_NO_PORT = "break out its cage by hand, or correct the switch's `port_name` in intent"


def _is_managed(target: SwitchTarget) -> bool:
    return target.switch.managed and (target.switch.qos is None or target.switch.qos.managed)


@compares("switch.qos", area=AREA, over=each_switch, purposes=(DRIFT,))
def switch_qos(target: SwitchTarget) -> Iterator[Comparison | Outcome]:
    """Every cabled port treats the job's traffic as intent says, now and after a reboot, under whatever names.

    Reads: the running and the startup configuration, for `trust`, `priority`, `queue`, `pfc`, `ecn`, `cnp`,
    `scheduling`, `watchdog`, `mtu` and `cable-length`. What is alike on all ports is one finding for the switch.

    Why: one port without PFC drops packets under load only, and a change that was never saved goes with the next
    power cut.

    Next: run `fabricops apply --only switch-qos --allow brief`.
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
    for port, want in desired.items():
        if target.lacks(port):
            yield _missing(target, port, managed)
            continue
        try:
            now, later = values_of(running, port, want), _later(startup, port, want)
        except Unreadable as error:
            yield unknown(str(error), subject=target.subject_at(port), affects=target.affected_at(port))
            continue
        for setting, (intended, there) in now.items():
            values = intended, there, later[setting][1] if later else None
            groups.setdefault(setting, {}).setdefault(values, []).append(port)
    for setting, ports_by_values in groups.items():
        yield from _compared(target, setting, ports_by_values, len(desired))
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


def _compared(
    target: SwitchTarget, setting: str, groups: Mapping[tuple[str, str, str | None], Sequence[str]], planned: int
) -> Iterator[Comparison]:
    impact = Impact.NONE if setting in target.state.platform.qos.hitless else Impact.BRIEF
    for values, ports in groups.items():
        comparison = Comparison(setting, *values, impact, _is_managed(target))
        if len(ports) == planned > 1:
            symptoms = _symptoms(target, ports) if values[0] != values[1] else None
            yield comparison._replace(detail=f"on {compress(ports)}", explains=symptoms)
            continue
        for port in ports:
            symptoms = _symptoms(target, [port]) if values[0] != values[1] else None
            subject, affects = target.subject_at(port), target.affected_at(port)
            yield comparison._replace(subject=subject, affects=affects, explains=symptoms)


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
