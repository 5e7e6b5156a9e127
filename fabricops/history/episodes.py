"""When a link's failure is a new episode. The controller and the nodes' own checkers keep to the same rule."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from fabricops.model.counters import HOUR_S
from fabricops.model.finding import Finding, Status
from fabricops.model.past import Episode
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Site

# Failures that lie closer together than this are one episode, even if the link looked well in between.
QUIET_S = HOUR_S
# A node cannot tell its own dead link from its leaf's outage, so it goes by counters alone.
BY_COUNTERS = ("link.flaps", "link.errors", "link.switch-flaps", "link.switch-errors", "switch.errors")
BY_ANY_SIGN = (*BY_COUNTERS, "link.state", "link.rate")


def cable_at(site: Site, end: End) -> Cable | None:
    """The planned cable at a port, also one that is out of service."""
    nic, switch = site.nic(end), site.switches.get(end.chassis)
    owner = nic or switch
    return site.fabrics[owner.fabric].cable_at.get(end) if owner else None


def link_of(site: Site, end: End) -> End:
    """The one end by which a link is remembered: its NIC, or else the first of its two ports."""
    cable = cable_at(site, end)
    if cable is None:
        return end
    return cable.a if cable.a.device in site.nodes else min(cable.a, cable.b)


def signs(site: Site, findings: Iterable[Finding], checks: Collection[str]) -> dict[End, str | None]:
    """The links that fail, each with what was seen, and with None those that could not be read."""
    found: dict[End, str | None] = {}
    for each in findings:
        if each.check in checks and each.subject.device and each.subject.port:
            link = link_of(site, End(each.subject.device, each.subject.port))
            # A port that is up and waits for a subnet manager has nothing wrong with its cable.
            if each.status is Status.FAIL and (each.check != "link.state" or "DOWN" in (each.observed or "")):
                found[link] = f"{each.observed} ({each.check})"
            elif each.status is Status.UNKNOWN:
                found.setdefault(link, None)
    return found


def continues(episode: Episode, start: float, last: float) -> bool:
    """Whether a failure between these two times belongs to the episode."""
    return last > episode.start - QUIET_S and (episode.open or start < episode.last + QUIET_S)


def after_a_run(episodes: Sequence[Episode], time: float, failure: str | None) -> list[Episode]:
    """A link's episodes, once a run has seen it fail, or seen it well."""
    if failure is None:
        return [each._replace(open=False) for each in episodes]
    if episodes and continues(episodes[-1], time, time):
        return [*episodes[:-1], episodes[-1]._replace(last=time, open=True)]
    return [*episodes, Episode(time, time, failure)]
