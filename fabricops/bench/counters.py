"""The counters of hosts and switches before and after a load."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from fabricops.bench.observations import Counted
from fabricops.bench.session import Endpoint, Session
from fabricops.infiniband.subnet import counters as switch_counters
from fabricops.infiniband.subnet.named_subnet import named_subnet
from fabricops.model.counters import growths
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.sections.cabling import End
from fabricops.model.site import Fabric
from fabricops.switches.reading import switch_state

Reading = dict[End, dict[str, int]]

# No counter that is zero is kept.
_OF_SUBNET = (*switch_counters.ERRORS, *switch_counters.FLAPS, switch_counters.DISCARDS, switch_counters.WAITS)


class Watch:
    """Reads the counters when it is made, and again for `counted`."""

    def __init__(self, session: Session, fabric: Fabric, endpoints: Sequence[Endpoint]) -> None:
        self._session, self._fabric, self._endpoints = session, fabric, endpoints
        self._unread: dict[str, str] = {}
        self._before = self._read()

    def counted(self, *, carried: bool) -> Counted:
        after, grown, names = self._read(), {}, set[str]()
        for end in (end for end in after if end in self._before):
            growth = growths(self._before[end], after[end], 0)
            names.update(growth)
            grown[end] = {name: each.events for name, each in sorted(growth.items()) if each.events}
        return Counted(grown, self._unread, names, carried)

    def _read(self) -> Reading:
        session = self._session
        reading = session.counters(self._endpoints)
        self._unread |= session.fleet.errors
        switches = [name for name in session.scope.switches if name in self._fabric.switches]
        if self._fabric.kind == "roce":
            switches = [name for name in switches if self._fabric.switches[name].platform]
        if switches:
            facts = Facts(session.site, session.scope, session.snapshot())
            reading |= self._ethernet(facts, switches) if self._fabric.kind == "roce" else self._subnet(facts, switches)
        return reading

    def _ethernet(self, facts: Facts, switches: Sequence[str]) -> Reading:
        ports: dict[str, list[str]] = {name: [] for name in switches}
        for end in self._fabric.cable_at:
            ports.get(end.device, []).append(end.port)
        reading = {}
        for name in switches:
            try:
                for port, counters in switch_state(facts, name).counters(ports[name], self._fabric.qos).items():
                    reading[End(name, port)] = {key: n for key, n in counters._asdict().items() if type(n) is int}
            except Inapplicable:
                continue
            except Unreadable as error:
                self._unread[name] = str(error)
        return reading

    def _subnet(self, facts: Facts, switches: Sequence[str]) -> Reading:
        reading = {}
        try:
            with contextlib.suppress(Inapplicable):
                subnet, read = (
                    named_subnet(facts, self._fabric.name),
                    switch_counters.readings(facts, self._fabric.name),
                )
                for end in (end for end in subnet.link_at if end.device in subnet.chips):
                    guid = subnet.chips[end.device].guid
                    if guid in read.counters and read.counters[guid].has(int(end.port)):
                        listed = read.counters[guid].ports.get((guid, int(end.port)), {})
                        reading[end] = {name: listed.get(name, 0) for name in _OF_SUBNET}
                    elif guid in read.unread:
                        self._unread[end.device] = read.unread[guid]
        except Unreadable as error:
            self._unread |= dict.fromkeys(switches, str(error))
        return reading
