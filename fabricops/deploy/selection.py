"""Which of a plan's changes a run may make."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable

from fabricops.deploy.area import all_areas
from fabricops.model.change import Change, Impact, Plan, Withheld
from fabricops.model.hostlist import compress
from fabricops.model.site import Site
from fabricops.schedulers.base import NodeState, Scheduler


def unit_of(change: Change) -> tuple[str, Hashable]:
    return change.area, all_areas()[change.area].unit(change)


def disrupted(changes: Iterable[Change]) -> tuple[str, ...]:
    """The nodes that must be empty while these changes are made."""
    groups = {
        change.affects or ((change.subject.device,) if _is_on_node(change) and change.subject.device else ()): None
        for change in changes
        if change.impact is Impact.DISRUPTIVE
    }
    return tuple(dict.fromkeys(node for group in groups for node in group))


def _is_on_node(change: Change) -> bool:
    return all_areas()[change.area].per_node


def split(
    changes: Collection[Change], objection: Callable[[Change], str | None]
) -> tuple[tuple[Change, ...], tuple[Withheld, ...]]:
    """The changes that may go ahead, and those that may not: the ones objected to, and the rest of their units."""
    reasons = {change: reason for change in changes if (reason := objection(change))}
    barred = {unit_of(change): f"it goes with a change that waits: {reason}" for change, reason in reasons.items()}
    going = tuple(change for change in changes if unit_of(change) not in barred)
    held = (change for change in changes if unit_of(change) in barred)
    return going, tuple(Withheld(change, reasons.get(change) or barred[unit_of(change)]) for change in held)


def withhold(plan: Plan, objection: Callable[[Change], str | None]) -> Plan:
    going, held = split(plan.changes, objection)
    return plan._replace(changes=going, withheld=plan.withheld + held)


def beyond(allow: Impact) -> Callable[[Change], str | None]:
    return lambda change: f"it needs --allow {change.impact}" if change.impact.exceeds(allow) else None


def unscheduled(site: Site) -> Collection[str]:
    """The nodes that no scheduler is expected to know, and that are therefore disrupted only with --assume-idle."""
    if site.rollout.scheduler == "none":
        return site.nodes
    return {*site.manager_hosts, *filter(None, [site.rollout.controller])}


def why_undrainable(whom: str, expected: bool) -> str:
    if expected:
        return f"no scheduler can drain {whom}: it needs --assume-idle"
    return f"the scheduler does not know {whom}, so a job may be on it: give it the same name there as in intent"


def permitted(
    plan: Plan, allow: Impact, assume_idle: bool, scheduler: Scheduler, services: Collection[str] = ()
) -> Plan:
    """The plan, with what the user has not allowed moved to `withheld`. `services` are `unscheduled` by design."""
    known = all_areas()
    orphans = tuple(Withheld(c, f"nothing applies the area {c.area}") for c in plan.changes if c.area not in known)
    plan = plan._replace(changes=tuple(c for c in plan.changes if c.area in known), withheld=plan.withheld + orphans)
    plan = withhold(plan, beyond(allow))
    if assume_idle:
        return plan
    standings = scheduler.look(disrupted(plan.changes))
    outside = {node for node, standing in standings.items() if standing is NodeState.OUTSIDE}

    def undrainable(change: Change) -> str | None:
        if not (nodes := outside.intersection(disrupted([change]))):
            return None
        strangers = {node for node in nodes if node not in services} if scheduler.declared else set()
        named = strangers or nodes
        return why_undrainable("the node" if named == {change.subject.device} else compress(named), not strangers)

    return withhold(plan, undrainable) if outside else plan
