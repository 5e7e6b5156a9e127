"""The links under `out_of_service` are disabled, and those that have left the list are enabled again."""

from __future__ import annotations

from collections.abc import Iterator

from fabricops.hosts.nics.targets import nics_by_end
from fabricops.model.change import Comparison, Impact
from fabricops.model.check import compares
from fabricops.model.facts import Facts, Target
from fabricops.model.finding import Explains, Loss, Outcome, Subject, failed, passed, warned
from fabricops.model.scope import DRIFT
from fabricops.model.sections.cabling import End
from fabricops.service.guard import refusals
from fabricops.service.ports import DISABLED, UP, carries, counts_of, fabric_of, state_of
from fabricops.switches.reading import switch_state
from fabricops.topology.reach import Reach

AREA, SETTING, ENABLED = "links", "state", "enabled"
_OF_A_DEAD_LINK = ("link.*", "cable.*", "path.*", "address.*", "route.*", "routing.*", "roce.gid", "switch.*")
_OF_COUNTERS = ("link.*errors", "link.*flaps", "link.switch-discards", "switch.errors")


class _Port(Target):
    def __init__(self, facts: Facts, port: End) -> None:
        self.port, self.fabric = port, fabric_of(facts.site, port)
        self.cable = self.fabric.cable_at[port]
        self.ends = (str(self.cable.a), str(self.cable.b))
        affects = facts.memo(Reach, self.fabric.name).affected_by(self.cable)
        super().__init__(facts, Subject(self.fabric.name, *port), affects)


def _each_port(facts: Facts) -> Iterator[_Port]:
    """Those in scope that are listed, or that `apply` has disabled or returned."""
    site, scope = facts.site, facts.scope
    for port in dict.fromkeys([*site.out_of_service, *sorted(facts.past.disabled), *facts.past.returned]):
        fabric = fabric_of(site, port) if port.chassis in site.switches and not scope.local else None
        cable = fabric.cable_at.get(port) if fabric and fabric.name in scope.fabrics else None
        if fabric and cable and facts.memo(Reach, fabric.name).has_cable(cable):
            yield _Port(facts, port)


@compares("out-of-service.disabled", area=AREA, over=_each_port)
def out_of_service_disabled(target: _Port, *, watch_s: float = 60) -> Iterator[Comparison | Outcome]:
    """Each link under `out_of_service` is disabled, and each that `apply` disabled and that has left the list is not.

    Reads: the port's state in `iblinkinfo`, or in the switch's list of ports and its startup configuration. When
    `apply` enables a port again, it watches the link for `watch_s` seconds.

    Why: a bad link that is down only costs capacity. An InfiniBand switch forgets a disabled port when it restarts.

    Next: run `fabricops apply --only links --allow brief`; for a node's link, `--allow disruptive`.
    """
    facts, port = target.facts, target.port
    reason = target.site.out_of_service.get(port)
    if reason is None and port not in facts.past.disabled:
        yield from _since_its_return(target)
        return
    symptoms = Explains(_OF_A_DEAD_LINK, target.ends)
    as_intended = passed(f"out of service: {reason}", lost=Loss(), explains=symptoms)
    if target.fabric.kind == "roce" and port.device not in facts.scope.switches:  # its far end alone was read
        nic = facts.memo(nics_by_end).get(target.cable.a)
        is_down = not nic.active if nic else carries(facts, target.cable) is False
        yield from [as_intended] if reason is not None and is_down else []
        return
    state = state_of(facts, port)
    intended, running = DISABLED if reason is not None else ENABLED, DISABLED if state == DISABLED else ENABLED
    cuts = intended == DISABLED and state == UP
    impact = Impact.DISRUPTIVE if cuts and target.cable.a.device in target.site.nodes else Impact.BRIEF
    if intended == running == DISABLED:
        yield as_intended
    if facts.scope.purpose != DRIFT:
        fix = f"run `fabricops apply --only {AREA} --allow {impact}`"
        if intended != running == DISABLED:
            yield failed(intended, running, fix, item=SETTING, lost=Loss(), explains=symptoms)
        elif intended != running:
            yield warned(intended, running, fix, item=SETTING)
        return
    later = running
    if target.fabric.kind == "roce" and (startup := switch_state(facts, port.device).startup):
        later = DISABLED if startup.platform.shutdown.holds(startup.tree, port.port) else ENABLED
    harm = facts.memo(refusals, target.fabric.name).get(port) if cuts else None
    yield Comparison(
        SETTING,
        intended,
        running,
        later,
        impact,
        blocked=harm and f"{harm}: mend another link first, or remove this one from `out_of_service`",
        detail=reason or "it has left `out_of_service`, and is disabled again if it is still bad",
        explains=symptoms if running == DISABLED != intended else None,
    )


def _since_its_return(target: _Port) -> Iterator[Outcome]:
    """The counters' baseline may be older than the repair. What they counted before it is no fault any more."""
    then, now = target.facts.past.returned[target.port], counts_of(target.facts, target.cable)
    if now and all(list(then.get(end, ())) == counts for end, counts in now.items()):
        yield passed("no error since its return", lost=Loss(share=0), explains=Explains(_OF_COUNTERS, target.ends))
