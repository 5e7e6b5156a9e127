"""The counters of InfiniBand switch ports, and how they have grown since the baseline."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from fabricops.infiniband.subnet.discovery import SWITCH
from fabricops.infiniband.subnet.sources.diags import Counters, parse_counters
from fabricops.infiniband.subnet.sources.port_counters import counters_of
from fabricops.infiniband.subnet.sources.view import SubnetView, attempts, discovered, each_subnet, subnet_view
from fabricops.model.counters import Growth, growths
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts

# Errors that a packet brought along from another link are left out.
ERRORS = ("SymbolErrorCounter", "PortRcvErrors", "LocalLinkIntegrityErrors", "ExcessiveBufferOverrunErrors")
FLAPS = ("LinkDownedCounter", "LinkErrorRecoveryCounter")
DISCARDS, WAITS = "PortXmitDiscards", "PortXmitWait"

_NARROW_CEILINGS = {
    "SymbolErrorCounter": 0xFFFF,
    "PortRcvErrors": 0xFFFF,
    "LocalLinkIntegrityErrors": 0xF,
    "ExcessiveBufferOverrunErrors": 0xF,
    "LinkDownedCounter": 0xFF,
    "LinkErrorRecoveryCounter": 0xFF,
    DISCARDS: 0xFFFF,
    WAITS: 0xFFFFFFFF,
}


class Readings(NamedTuple):
    """By switch GUID: its counters, or why they could not be read."""

    counters: dict[int, Counters]
    unread: dict[int, str]


class Interval(NamedTuple):
    """Two readings of one switch."""

    guid: int
    before: Counters
    after: Counters
    seconds: float

    def grown(self, port: int, names: Iterable[str]) -> dict[str, Growth]:
        """No counter that is zero is kept."""
        before, after = (
            {name: reading.ports.get((self.guid, port), {}).get(name, 0) for name in names}
            for reading in (self.before, self.after)
        )
        return growths(before, after, self.seconds, None if self.after.wide else _NARROW_CEILINGS)

    def counts(self, port: int) -> bool:
        """Whether the port was read both times, and any of its counters is above zero."""
        return (self.guid, port) in self.after.ports and self.before.has(port)


def _readings(view: SubnetView) -> Readings:
    found, tables = Readings({}, {}), view.note("tables")
    for guid, counters in counters_of(view.evidence, view.commands, tables.get("port counters", ())).items():
        if counters.unread.keys() == counters.asked:
            found.unread[guid] = next(iter(counters.unread.values()))
        else:
            found.counters[guid] = counters
    for guid, route in tables.get("counters", ()):
        try:
            counters = parse_counters(view.evidence.run(view.commands.counters(route)))
            if any(listed != guid for listed, _ in counters.ports):
                raise Unreadable("a cable was moved while the subnet was read")
            found.counters[guid] = counters
        except Unreadable as error:
            found.unread[guid] = str(error)
    return found


def readings(facts: Facts, fabric: str) -> Readings:
    """Those of the switches in scope that have a LID. Call this through `facts.memo`."""
    return _readings(facts.memo(subnet_view, fabric))


def intervals(facts: Facts, fabric: str) -> dict[int, Interval]:
    """Of each switch that the baseline has too, whichever host read it then, and even if that has rebooted."""
    now = facts.memo(subnet_view, fabric).evidence.time or facts.snapshot.time
    after, found = facts.memo(readings, fabric).counters, {}
    views = attempts(facts.baseline, fabric).values() if facts.baseline else ()
    for view in sorted(views, key=lambda view: view.evidence.time):
        with suppress(Unreadable, Inapplicable):
            seconds = now - view.evidence.time
            for guid, before in _readings(view).counters.items() if seconds >= 0 else ():
                # Wide and narrow counters are different registers. Earlier releases did not note which they read.
                if guid in after and (before.asked is None or before.wide == after[guid].wide):
                    found[guid] = Interval(guid, before, after[guid], seconds)
    return found


def readers_without_baseline(facts: Facts) -> set[str]:
    """The hosts that have read switches, or links between them, which the baseline lacks.

    It may have been taken before the subnet was up, or for a job on a few nodes.
    """
    hosts = set()
    for fabric in (target.fabric.name for target in each_subnet(facts)):
        with suppress(Unreadable, Inapplicable):
            now, since = facts.memo(readings, fabric).counters, facts.memo(intervals, fabric)
            links = (link for link in facts.memo(discovered, fabric).links if link.a.kind == SWITCH)
            ports = (
                port for link in links for port in link[:2] if port.guid in now and now[port.guid].has(port.number)
            )
            if now.keys() - since.keys() or not all(since[port.guid].before.has(port.number) for port in ports):
                hosts.add(facts.memo(subnet_view, fabric).host)
    return hosts
