"""Findings in groups for a person to read: one group for each cause and place, the widest harm first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from fabricops.engine.causes import SEVERITY
from fabricops.model.finding import Finding, Subject
from fabricops.model.hostlist import compress, natural_key
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site

T = TypeVar("T")
_RANK = {"leaf": 1, "spine": 2, "core": 3}
# What is the matter with a link, by check, and by item or observed value where a check has several causes.
_TROUBLES: dict[tuple[str, str | None], str] = {
    ("cable.peer", "no link"): "down",
    ("cable.peer", None): "not cabled as planned",
    ("link.state", None): "not active",
    ("link.switch-state", None): "not active",
    ("switch.link", "state"): "shut down",
    ("switch.link", "rate"): "slow",
    ("link.rate", None): "slow",
    ("link.switch-rate", None): "slow",
    ("link.errors", None): "with errors",
    ("link.switch-errors", None): "with errors",
    ("switch.errors", "frames"): "with errors",
    ("link.flaps", None): "flapping",
    ("link.switch-flaps", None): "flapping",
    ("switch.errors", "flaps"): "flapping",
    ("switch.pauses", None): "paused",
    ("switch.watchdog", None): "stormed",
    ("switch.discards", None): "dropping packets",
}


class Group(NamedTuple):
    """Findings of one check and status. Those that are `alike` are told as one; the others each need their line.

    `switch` is set where the findings are of one switch's links.
    """

    title: str
    findings: Sequence[Finding]
    alike: bool = True
    switch: str | None = None

    @property
    def affects(self) -> set[str]:
        return set().union(*(each.affects for each in self.findings))


def grouped(findings: Iterable[Finding], site: Site | None) -> list[Group]:
    """The worst verdict comes first, and within it what affects most nodes. Passes and skips keep their order."""
    raised, quiet = _split(findings, lambda finding: bool(SEVERITY[finding.status]))
    groups: list[Group] = []
    if site:
        whole_hosts, raised = _of_whole_hosts(site, raised)
        by_switch, raised = _of_switches(site, raised)
        groups = [*whole_hosts, *by_switch]
    groups += _identical(raised)
    groups.sort(key=lambda group: (-SEVERITY[group.findings[0].status], -len(group.affects), natural_key(group.title)))
    return [*groups, *_identical(quiet)]


def _split(things: Iterable[T], wanted: Callable[[T], bool]) -> tuple[list[T], list[T]]:
    parts = _by(things, wanted)
    return parts[True], parts[False]


def _by(things: Iterable[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    found = defaultdict(list)
    for thing in things:
        found[key(thing)].append(thing)
    return found


def _values(finding: Finding) -> Hashable:
    return finding.check, finding.status, finding.item, finding.expected, finding.observed


def _titled(place: str, finding: Finding) -> str:
    return f"{place} {finding.item}" if finding.item else place


def _identical(findings: Iterable[Finding]) -> Iterator[Group]:
    """Findings that differ only in their device are told once, with a hostlist."""

    def told(each: Finding) -> Hashable:
        return _values(each), each.evidence, each.fix, each.subject._replace(device=each.subject.device and "*")

    for alike in _by(findings, told).values():
        devices = compress(each.subject.device for each in alike if each.subject.device)
        yield Group(_titled(str(alike[0].subject._replace(device=devices or None)), alike[0]), alike)


def _of_whole_hosts(site: Site, findings: list[Finding]) -> tuple[list[Group], list[Finding]]:
    """A fault that all of a host's NICs share, or all of them on one fabric, is the host's."""
    on_nics, rest = _split(findings, lambda each: bool(site.nic(_end(each.subject))))
    hosts: dict[tuple[Hashable, str], list[Finding]] = defaultdict(list)
    for alike in _by(on_nics, lambda each: (_values(each), each.subject.device)).values():
        nics = site.nodes[alike[0].subject.device or ""].type.nics
        fabrics = {nics[each.subject.port or ""].fabric for each in alike}
        if 1 < len(alike) == sum(nic.fabric in fabrics for nic in nics.values()):
            where = "" if len(alike) == len(nics) else f" on {', '.join(sorted(fabrics))}"
            hosts[_values(alike[0]), f"all {len(alike)} NICs{where}"] += alike
        else:
            rest += alike
    groups = [
        Group(_titled(f"{compress(each.subject.device or '' for each in alike)}, {nics}", alike[0]), alike)
        for (_, nics), alike in hosts.items()
    ]
    return groups, rest


def _end(subject: Subject) -> End:
    return End(subject.device or "", subject.port or "")


class _Link(NamedTuple):
    """A finding on a planned cable, with the switches at its ends, the lower first."""

    finding: Finding
    ends: list[End]

    @property
    def cause(self) -> Hashable:
        return self.finding.check, self.finding.status, self.finding.item, _trouble(self.finding)


def _trouble(finding: Finding) -> str:
    keys = ((finding.check, word) for word in (finding.observed, finding.item, None))
    known = next((_TROUBLES[key] for key in keys if key in _TROUBLES), None)
    return "unknown" if finding.status == "unknown" else known or "at fault"


def _of_switches(site: Site, findings: list[Finding]) -> tuple[list[Group], list[Finding]]:
    """A link goes to the switch that has more of its kind, so a spine with a dead line card is one group."""
    links, rest = [], []
    for finding in findings:
        end, fabric = _end(finding.subject), site.fabrics.get(finding.subject.fabric or "")
        cable = fabric.cable_at.get(end) if fabric else None
        # What a host has to mend in itself is not its leaf's.
        if cable and (end.chassis in site.switches or _trouble(finding) not in ("at fault", "unknown")):
            ends = [each for each in cable[:2] if each.chassis in site.switches]
            links.append(_Link(finding, sorted(ends, key=lambda each: _rank(site, each))))
        else:
            rest.append(finding)
    rest += [link.finding for link in links if not link.ends]
    count = Counter((link.cause, end.chassis) for link in links for end in link.ends)
    by_switch: dict[tuple[Hashable, str, str], list[Finding]] = defaultdict(list)
    for link in (link for link in links if link.ends):
        end = max(link.ends, key=lambda end: count[link.cause, end.chassis])
        by_switch[link.cause, end.chassis, _kind_of_link(site, end)].append(link.finding)
    switches = {switch for _, switch, _ in by_switch}
    ports = (end for fabric in site.fabrics.values() for end in fabric.cable_at if end.chassis in switches)
    planned = Counter((end.chassis, _kind_of_link(site, end)) for end in (ports if switches else ()))
    groups = []
    for (_, switch, kind), members in by_switch.items():
        if len(members) > 1 or (kind == "uplinks" and members[0].lost):
            title = f"{switch}: {len(members)} of {planned[switch, kind]} {kind} {_trouble(members[0])}"
            groups.append(Group(title, members, alike=False, switch=switch))
        else:
            rest += members
    return groups, rest


def _rank(site: Site, end: End) -> int:
    switch = site.switches.get(end.chassis)
    return _RANK.get(switch.role, 0) if switch else 0


def _kind_of_link(site: Site, end: End) -> str:
    far = site.fabrics[site.switches[end.chassis].fabric].cable_at[end].other(end)
    if far.chassis not in site.switches:
        return "host links"
    return "downlinks" if _rank(site, far) < _rank(site, end) else "uplinks"
