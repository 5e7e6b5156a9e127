"""Facts to a Plan: the comparisons that drift judges, as changes."""

from __future__ import annotations

from collections.abc import Collection

from fabricops.engine.catalogue import built_in_checks, settings_of
from fabricops.engine.checks import device_reachable
from fabricops.engine.evaluate import evaluate, finding_of
from fabricops.engine.images import why_not_live
from fabricops.model.change import Change, Comparison, Impact, Plan, Withheld
from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.facts import Facts, Target
from fabricops.model.finding import Finding, Status
from fabricops.model.machines import misdirected


def areas() -> list[str]:
    return sorted({check.area for check in built_in_checks() if check.area})


def plan(facts: Facts, *, only: Collection[str] = (), prune: bool = False) -> Plan:
    """What `apply` would change. Sections with `managed: false`, and comparisons that are switched off, give none."""
    for area in only:
        if area not in areas():
            raise InputError(f"there is no area '{area}': {did_you_mean(area, areas())}")
    changes: list[Change] = []
    withheld: list[Withheld] = []
    unknown: dict[tuple[str, str, str], Finding] = {}
    awaiting_image: dict[tuple[str, str | None], str] = {}
    for check in (device_reachable, *(each for each in built_in_checks() if each.area in (only or areas()))):
        settings = settings_of(facts.site, check)
        for target, said in () if settings is None else evaluate(check, facts, settings):
            if not isinstance(said, Comparison):
                if said.status is Status.UNKNOWN:
                    finding = finding_of(check, target, said)
                    unknown[finding.key] = finding
            elif said.managed and not said.intended == said.running == said.after_reboot:
                change = _change(check.area or "", target, said)
                undeclared = said.intended is None and not prune
                if not_live := why_not_live(check, target, said):
                    awaiting_image[change.area, change.subject.device] = not_live
                reason = _elsewhere(facts, change) or said.blocked or not_live
                reason = reason or ("it is not declared in intent; --prune removes it" if undeclared else None)
                if reason:
                    withheld.append(Withheld(change, reason))
                else:
                    changes.append(change)
    # A role also writes its files, which would hide that the node's image is old.
    held = {change: why for change in changes if (why := awaiting_image.get((change.area, change.subject.device)))}
    changes = [change for change in changes if change not in held] if held else changes
    withheld += map(Withheld._make, held.items())
    return Plan(facts.site.digest, facts.snapshot.time, tuple(changes), tuple(withheld), tuple(unknown.values()))


def unmanaged(facts: Facts, only: Collection[str] = ()) -> list[Change]:
    """What differs in sections with `managed: false`."""
    return [
        _change(check.area or "", target, said)
        for check in built_in_checks()
        if check.area in (only or areas()) and (settings := settings_of(facts.site, check)) is not None
        for target, said in evaluate(check, facts, settings)
        if isinstance(said, Comparison)
        and not (said.managed or said.tolerated or said.intended == said.running == said.after_reboot)
    ]


def _elsewhere(facts: Facts, change: Change) -> str | None:
    reason = facts.memo(misdirected).get(change.subject.device or "")
    return reason and f"its name leads to {reason}: mend the inventory or DNS"


def _change(area: str, target: Target, comparison: Comparison) -> Change:
    persist_only = comparison.running == comparison.intended
    return Change(
        area=area,
        subject=comparison.subject or target.subject,
        setting=comparison.setting,
        before=comparison.after_reboot if persist_only else comparison.running,
        after=comparison.intended,
        impact=Impact.NONE if persist_only else comparison.impact,
        affects=tuple(sorted(target.affects if comparison.affects is None else comparison.affects)),
        persist_only=persist_only,
        detail=comparison.detail,
    )
