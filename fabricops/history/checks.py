"""A link that keeps failing is held, however well it looks today."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from fabricops.history.episodes import cable_at
from fabricops.history.identity import parts_of, replaced
from fabricops.history.on_node import reported_by
from fabricops.hosts.nics.targets import nics_by_end
from fabricops.model.check import check
from fabricops.model.evidence import Unreadable
from fabricops.model.facts import Facts, Target, each_node
from fabricops.model.finding import Outcome, Subject, failed, passed, unknown
from fabricops.model.past import Episode
from fabricops.model.sections.cabling import End

_DAY_S = 86400


class _Link(Target):
    """A link in scope that has failed before, or a node whose own record of that cannot be read."""

    episodes: Sequence[Episode] = ()
    unread: str | None = None


def _each_link(facts: Facts) -> Iterator[_Link]:
    nodes = facts.memo(each_node)
    for node in nodes:
        try:
            reported_by(node.evidence)
        except Unreadable as error:
            target = _Link(facts, node.subject, node.affects)
            target.unread = str(error)
            yield target
    in_scope = set(facts.scope.nodes)
    for end, episodes in facts.past.episodes.items():
        if link := _of_node(facts, end) if end.device in in_scope else _between_switches(facts, end):
            link.episodes = episodes
            yield link


def _of_node(facts: Facts, end: End) -> _Link | None:
    nic = facts.memo(nics_by_end).get(end)
    if nic is None or replaced(dict(facts.past.parts.get(end, {})), parts_of(nic)):
        return None
    return _Link(facts, nic.subject, nic.affects)


def _between_switches(facts: Facts, end: End) -> _Link | None:
    switch, cable = facts.site.switches.get(end.chassis), cable_at(facts.site, end)
    if switch is None or cable is None or switch.fabric not in facts.scope.fabrics or facts.scope.local:
        return None
    from fabricops.topology.reach import Reach  # not at the top, as no node's checker gets here

    reach = facts.memo(Reach, switch.fabric)
    return _Link(facts, Subject(switch.fabric, *cable.a), reach.affected_by(cable)) if reach.has_cable(cable) else None


@check("link.history", over=_each_link)
def link_history(target: _Link, *, episodes: int = 2, days: float = 7) -> Outcome:
    """No link has failed in as many as `episodes` separate episodes within `days`, and is still unmended.

    Reads: the site's history, and what each node's own checker has kept. A new episode begins when a link fails after
    it has been seen well, and at least an hour after it last failed. Reboots, changes by `apply` and the outage of a
    whole switch do not count.

    Why: a cable that flaps under load goes quiet once its node is drained, and would then kill the next job too.

    Next: replace or clean the cable, then run `fabricops repairs --done` with the link. A new card or cable that shows
    another GUID or serial number ends the hold by itself.
    """
    if target.unread:
        return unknown(target.unread)
    past, count = target.episodes, max(int(episodes), 1)
    runs = (past[first : first + count] for first in range(len(past) - count + 1))
    if not any(run[-1].start - run[0].start <= days * _DAY_S for run in runs):
        return passed(f"{len(past)} episode{'s' * (len(past) > 1)}")
    told = (f"{time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(each.start))}: {each.what}" for each in past[-3:])
    fix = f"replace or clean the cable, then run `fabricops repairs --done {target.subject}`"
    expected = f"fewer than {count} episodes within {days:g} days"
    return failed(expected, f"failed in {len(past)} episodes", fix, evidence="; ".join(told))
