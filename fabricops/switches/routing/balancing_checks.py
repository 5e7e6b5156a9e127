"""A switch's load balancing against intent."""

from __future__ import annotations

from collections.abc import Iterator

from fabricops.model.change import Comparison
from fabricops.model.check import compares
from fabricops.model.evidence import Unreadable
from fabricops.model.finding import Outcome, passed, unknown, warned
from fabricops.model.scope import PREFLIGHT
from fabricops.switches.platform import SwitchError
from fabricops.switches.routing.balancing import SETTING, BalancingGoal
from fabricops.switches.routing.reading import Router
from fabricops.switches.routing.state import ECMP
from fabricops.switches.targets import SwitchTarget, each_switch

AREA = "load-balancing"


@compares("switch.load-balancing", area=AREA, over=each_switch)
def switch_load_balancing(target: SwitchTarget) -> Iterator[Comparison | Outcome]:
    """A switch spreads flows over its links as `routing.load_balancing` says, now and after a reboot.

    Reads: the running and the startup configuration, and on NX-OS what waits for a reload. Pre-flight only warns.

    Why: a job has a few large flows, and a plain hash often puts two of them on one link while another is idle.

    Next: run `fabricops apply --only load-balancing --allow brief`.
    """
    goal = BalancingGoal.of(target)
    if goal is None or target.fabric.routing is None:
        return
    router, state = target.facts.memo(Router, target.switch.name), target.state
    running = later = goal.found_in(state.running)
    blocked = None
    try:
        goal.edited(state.running)
    except SwitchError:
        blocked = f"change it by hand, or correct the intent: fabricops cannot set {goal.mode} on this switch"
    if running == goal.mode != ECMP and router.awaits_reload:
        running, blocked = (
            "waiting for a reload",
            f"save the configuration of {router.name}, drain its nodes and reload it",
        )
    if target.facts.scope.purpose == PREFLIGHT:
        fix = blocked or f"run `fabricops apply --only {AREA} --allow brief`"
        yield passed(running, item=SETTING) if running == goal.mode else warned(goal.mode, running, fix, item=SETTING)
        return
    try:
        later = goal.found_in(state.startup)
    except Unreadable as error:
        yield unknown(str(error), item="startup")
    impact, detail = router.support.impact(state.running.tree)
    managed = target.switch.managed and target.fabric.routing.managed
    yield Comparison(SETTING, goal.mode, running, later, impact, managed, blocked, None if blocked else detail)
