"""Where packets go, for all pairs of a fabric's NICs at once.

Each NIC is a bit of an integer, in the order of their addresses, so that a prefix is a run of bits and a forwarding
table a few integers. What a table delivers is then worked out from its neighbours', once for each hop of the longest
path. The work grows with ports and prefixes, and not with pairs.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from fabricops.hosts.ip.parse import parse_prefix
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.sections.cabling import End
from fabricops.switches.routing.endpoints import Endpoint, endpoints_of
from fabricops.switches.routing.reading import Router, known_router
from fabricops.switches.routing.state import DEFAULT_VRF, TUNNEL

TableName = tuple[str, str]
"""A switch and one of its VRFs."""


class Choice(NamedTuple):
    """The NICs for which a table has these next hops. `onward` has the table behind each port to another switch."""

    nics: int
    hops: Sequence[str]
    onward: dict[str, TableName]


class Table(NamedTuple):
    """`settled` are the NICs that need no further hop: its own, those in its tunnels, and those not asked for."""

    settled: int
    unasked: int
    choices: list[Choice]


class Step(NamedTuple):
    """What one table does with packets for one NIC. `fault` says why they end here."""

    table: TableName
    depth: int
    route: str | None = None
    ports: Sequence[str] = ()
    fault: str | None = None
    remark: str | None = None


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


class Forwarding:
    """Build it through `facts.memo`. A table that was not read is taken to deliver: its switch has that finding."""

    def __init__(self, facts: Facts, fabric: str) -> None:
        self._facts, self._fabric = facts, facts.site.fabrics[fabric]
        self.endpoints = facts.memo(endpoints_of, fabric)
        self.everyone = (1 << len(self.endpoints)) - 1
        self._addresses = [(each.address.bits, each.address.value) for each in self.endpoints]
        self._run_of = cache(self._run)
        self.members: dict[TableName, int] = defaultdict(int)
        self.in_vrf: dict[str, int] = defaultdict(int)
        self._bridged = 0
        for index, each in enumerate(self.endpoints):
            self.members[each.table] |= 1 << index
            self._bridged |= 0 if each.interface.vlan is None else 1 << index
        for (_, vrf), nics in self.members.items():
            self.in_vrf[vrf] |= nics
        self.tables: dict[TableName, Table] = {}
        waiting = {*self.members, *((name, DEFAULT_VRF) for name in self._fabric.switches)}
        seen = set(waiting)
        while waiting:
            with suppress(Unreadable, Inapplicable):
                name = waiting.pop()
                table = self.tables[name] = self._table(facts.memo(Router, name[0]), name[1])
                waiting |= {behind for choice in table.choices for behind in choice.onward.values()} - seen
                seen |= waiting
        self._delivered = {name: table.settled for name, table in self.tables.items()}
        while self._spread():
            pass

    def delivered(self, table: TableName) -> int:
        """The NICs that packets reach from here, whichever next hops they take."""
        return self._delivered.get(table, self.everyone)

    def listed(self, nics: int) -> Iterator[Endpoint]:
        digits = f"{nics:b}"[::-1]
        index = digits.find("1")
        while index >= 0:
            yield self.endpoints[index]
            index = digits.find("1", index + 1)

    def walk(self, start: TableName, nic: int) -> list[Step]:
        """Every table that packets for one NIC may meet, the nearest first."""
        steps, depths = [], {start: 1}
        waiting = [start]
        for name in waiting:
            step, onward = self._step(name, depths[name], nic)
            looping = [behind for behind in onward if depths.get(behind, step.depth + 1) <= step.depth]
            if looping and not self.delivered(name) & nic:
                step = step._replace(fault=f"sends them back to {looping[0][0]}")
            steps.append(step)
            for behind in (behind for behind in onward if behind not in depths):
                depths[behind] = step.depth + 1
                waiting.append(behind)
        return steps

    def _step(self, name: TableName, depth: int, nic: int) -> tuple[Step, list[TableName]]:
        [to], table = self.listed(nic), self.tables.get(name)
        if to.table == name:
            return Step(name, depth, "connected", [to.port.port]), []
        if table is None or table.unasked & nic:
            return Step(name, depth, remark="its routes were not read"), []
        choice = next((each for each in table.choices if each.nics & nic), None)
        if choice is None:
            return Step(name, depth, fault=f"has no route to {to.address.address}"), []
        known = (
            parse_prefix(each) for _, listed in self._facts.memo(Router, name[0]).routes(name[1]) for each in listed
        )
        route = str(max((each for each in known if each.covers(to.address)), key=lambda each: each.length))
        if table.settled & nic:
            return Step(name, depth, route, remark="in a tunnel or a VLAN, which is not followed"), []
        way = f"sends {route} out of the fabric, by {choice.hops[0]}" if choice.hops else f"drops {route}"
        step = Step(name, depth, route, list(choice.onward), None if choice.onward else way)
        return step, list(dict.fromkeys(choice.onward.values()))

    def _spread(self) -> bool:
        changed = False
        for name, table in self.tables.items():
            delivered = table.settled
            for nics, _, onward in table.choices:
                for behind in set(onward.values()):
                    nics &= self.delivered(behind)
                delivered |= nics if onward else 0
            changed |= delivered != self._delivered[name]
            self._delivered[name] = delivered
        return changed

    def _run(self, text: str) -> tuple[int, int, int]:
        """A prefix's length, and where its NICs start and end."""
        value, length, bits = parse_prefix(text)
        start = value >> bits - length << bits - length
        first, last = (bisect_left(self._addresses, (bits, each)) for each in (start, start + (1 << bits - length)))
        return length, first, last

    def _mask(self, runs: Iterable[tuple[int, int, int]]) -> int:
        mask = start = end = 0
        for _, first, last in sorted(runs, key=lambda run: run[1]):
            if first > end:
                mask, start = mask | (1 << end) - (1 << start), first
            end = max(end, last)
        return mask | (1 << end) - (1 << start)

    def _table(self, router: Router, vrf: str) -> Table:
        groups = router.routes(vrf)
        runs: dict[tuple[int, int], list[tuple[int, int, int]]] = defaultdict(list)
        for index, (_, destinations) in enumerate(groups):
            for run in map(self._run_of, destinations):
                runs[run[0], index].append(run)
        unasked = self.everyone & ~self._mask(map(self._run_of, router.asked))
        settled = unasked | self.members.get((router.name, vrf), 0)
        taken, chosen = settled, [0] * len(groups)
        for length, index in sorted(runs, reverse=True):
            nics = self._mask(runs[length, index]) & ~taken
            taken, chosen[index] = taken | nics, chosen[index] | nics
            # A default route in a tunnel leads to the border, and not to another leaf's NICs.
            settled |= nics if length and TUNNEL in groups[index][0] else 0
        choices = [
            Choice(nics, hops, self._onward(router, hops))
            for nics, (hops, _) in zip(chosen, groups, strict=True)
            if nics
        ]
        for nics, hops, _ in choices:
            for interface in filter(None, map(router.setup.interfaces.get, hops)):
                if interface.vlan is not None:
                    settled |= nics & self._bridged & self._mask(self._run_of(str(own)) for own in interface.addresses)
        return Table(settled, unasked, choices)

    def _onward(self, router: Router, hops: Sequence[str]) -> dict[str, TableName]:
        onward = {}
        for port in (port for hop in hops for port in router.setup.ports_of(hop)):
            cable = self._fabric.cable_at.get(End(router.name, port))
            far = cable and cable.other(End(router.name, port))
            if far and far.device in self._fabric.switches and not router.is_down(port):
                peer = known_router(self._facts, far.device)
                vrfs = [each.vrf for each in peer.setup.above(far.port)] if peer else []
                own = {each.vrf for each in router.setup.above(port) if each.name in hops}
                onward[port] = far.device, next((vrf for vrf in vrfs if vrf in own), vrfs[0] if vrfs else DEFAULT_VRF)
        return onward
