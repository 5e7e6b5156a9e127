"""Checks of the run itself: every device answered, and no waiver has run out."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from fabricops.engine.waivers import is_expired
from fabricops.model.check import check
from fabricops.model.facts import Facts, Target
from fabricops.model.finding import Outcome, Subject, skipped, unknown, warned
from fabricops.topology.reach import Reach


def _each_device(facts: Facts) -> Iterator[Target]:
    site, scope = facts.site, facts.scope
    for name in scope.nodes:
        yield Target(facts, Subject(device=name), (name,))
    for switch in (site.switches[name] for name in scope.switches):
        if switch.platform and facts.snapshot.evidence(switch.name).error:
            below = facts.memo(Reach, switch.fabric).below(switch.name)
            yield Target(facts, Subject(switch.fabric, switch.name), below)


@check("device.reachable", over=_each_device, vital=True)
def device_reachable(target: Target) -> Outcome | None:
    """Every node and Ethernet switch answers within the deadline.

    Reads: whether the probe, or the login to the switch, succeeded. An answer alone counts as no pass.

    Why: nothing is known of a device that did not answer, so it has this one finding and no others.

    Next: try `ssh` to it with the inventory's settings. If it is out for repair, give it `state: absent`.
    """
    error = target.facts.snapshot.evidence(str(target.subject)).error
    if error and target.facts.snapshot.from_files:
        return skipped(error)
    fix = "check that it is up, and that `ssh` reaches it with the inventory's settings"
    return None if error is None else unknown(error, fix=fix)


@check("waiver.expired", over=lambda facts: [Target(facts, Subject(), ())])
def waiver_expired(target: Target) -> Iterator[Outcome]:
    """No waiver is past its date.

    Reads: `waivers` in intent, against the snapshot's time.

    Why: an expired waiver waives nothing, so its fault, if still there, fails again.

    Next: remove the waiver if the fault is mended; otherwise give it a new date.
    """
    scope = target.facts.scope
    for waiver in target.site.waivers:
        device, _, port = waiver.subject.partition(":")
        in_scope = scope.whole or any(fnmatchcase(name, device) for name in (*scope.nodes, *scope.switches))
        if in_scope and is_expired(waiver, target.facts):
            yield warned(
                "a waiver in force",
                f"expired on {waiver.expires}",
                "remove the waiver, or give it a new date",
                evidence=waiver.reason,
                item=waiver.check,
                subject=Subject(None, device, port or None),
            )
