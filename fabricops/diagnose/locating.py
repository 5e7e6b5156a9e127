"""From the NICs in a log to a site's cable or switch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from fabricops.diagnose.addresses import AddressBook
from fabricops.diagnose.crossing import Connection, Crossed, Part
from fabricops.diagnose.log import Log
from fabricops.diagnose.pairs import Blame, Pair, Side, blame_pairs, blame_sides, few, listed
from fabricops.model.sections.cabling import End

# A cable is named only if the chance is below this that the connections met on some other cable.
_COINCIDENCE = 0.02
# Nor is one named from the history alone, unless the odds are below this that its trouble had nothing to do with it.
_UNRELATED = 0.05
_CERTAIN = 0.999
_QUIET_HOUR, _BURST, _FEWEST_CABLES = 0.3, 4, 100
_NICS_FOR_A_SWITCH = 3
_MOST_CONNECTIONS = 300
_MEND_CABLE = "reseat or replace that cable; `fabricops history {}` shows its past"


class Locator:
    """`trouble` is what the history has around the time of the failure: by port, and by switch with an empty port."""

    def __init__(self, book: AddressBook, log: Log, trouble: Mapping[End, str]) -> None:
        self._book, self._log, self._trouble = book, log, trouble
        self._site = book.site
        self._crossed = Crossed(book.site)

    def ports(self, sides: Sequence[Side]) -> Blame:
        """NICs that reported the loss of their own link."""
        placed = [self._book.placed(side, self._log, set()) for side in sides]
        plain = blame_sides([side for side, _ in placed])
        nics = list(dict.fromkeys(end for _, ends in placed for end in ends))
        past = self._past(nics)
        if any(len(ends) != 1 for _, ends in placed):  # an old NCCL does not say which of the host's ports it was
            if not past or len(plain.hosts) > 1:
                return plain
            nics = [end for end in nics if end in past]
        leaves = {self._crossed.leaf(end) for end in nics}
        if len(nics) >= _NICS_FOR_A_SWITCH and len(leaves) == 1 and (leaf := leaves.pop()):
            blame = self._blame([leaf], f"{len(nics)} NICs on {leaf} did, which points at that switch", past)
            return blame._replace(hosts=plain.hosts)
        return self._blame(nics, f"it is {few([self._named(end) for end in nics])}", past)

    def pairs(self, pairs: Sequence[Pair]) -> Blame:
        placed, connections, guessed = [], {}, False
        for near, far in pairs:
            near, starts = self._book.placed(near, self._log, set())
            far, ends = self._book.placed(far, self._log, {self._fabric(end) for end in starts})
            placed.append((near, far))
            if connection := self._connection(starts, ends):
                connections[frozenset(map(frozenset, connection))] = connection
                guessed |= len(connection) < len(starts) * len(ends)
        plain = blame_pairs(placed)
        whole_host = len(plain.suspects) == 1 and plain.suspects[0] in self._site.nodes
        common = self._crossed.common(list(connections.values())[:_MOST_CONNECTIONS])
        if not common or (whole_host and not any(isinstance(part, End) for part in common)):
            return plain._replace(fix=f"see whether {plain.suspects[0]} or its processes died") if whole_host else plain
        blame = self._among(common, len(connections), plain)
        caveat = "; the log does not name the NICs at both ends, so the same rail is assumed"
        return blame._replace(said=blame.said + caveat) if guessed and blame is not plain else blame

    def nodes(self, names: Collection[str]) -> Blame | None:
        """For a log that names no NIC: what went wrong at that time on the links of the job's nodes and leaves."""
        nodes = {node for name in names if (node := self._book.node(name, self._log))}
        nics = [End(node, nic) for node in listed(nodes) for nic in self._site.nodes[node].type.nics]
        leaves = {leaf for end in nics if (leaf := self._crossed.leaf(end))}
        cables = (cable for fabric in self._site.fabrics.values() for cable in fabric.cables)
        uplinks = [
            each.a
            for each in cables
            if each.a.chassis in self._site.switches and {each.a.chassis, each.b.chassis} & leaves
        ]
        past = self._past([*nics, *listed(leaves), *(uplinks if len(leaves) > 1 else ())])
        said = f"the history has trouble at that time on {few([self._named(part) for part in past])}"
        return self._blame(list(past), f"{said}, which may be the cause", past) if past else None

    def _fabric(self, end: End) -> str:
        return self._site.nodes[end.device].type.nics[end.port].fabric

    def _connection(self, starts: Sequence[End], ends: Sequence[End]) -> Connection:
        def rail(end: End) -> int | None:
            return self._site.nodes[end.device].type.nics[end.port].rail

        every = [(a, b) for a in starts for b in ends if a != b and self._fabric(a) == self._fabric(b)]
        return [(a, b) for a, b in every if rail(a) == rail(b) is not None] or every

    def _among(self, common: Mapping[Part, float], connections: int, plain: Blame) -> Blame:
        links = {part: chance for part, chance in common.items() if isinstance(part, End)}
        certain = [part for part, chance in common.items() if chance > _CERTAIN]
        sure_links = [part for part in certain if part in links]
        if len(sure_links) == 1 and sum(links.values()) - 1 < _COINCIDENCE:
            past = self._past(sure_links)
            said = f"all {connections} failed connections share only {self._named(sure_links[0])}"
            return self._blame(sure_links, said + ", unless the process behind it ended" * (not past), past)
        past = self._past(list(common))
        troubled = self._as_one_switch(list(past))
        if troubled and self._by_chance(troubled, common, len(past)) < _UNRELATED:
            said = "of what the failed connections may cross, the history has trouble at that time only on"
            return self._blame(troubled, f"{said} {few([self._named(part) for part in troubled])}", past)
        if not certain and len(plain.suspects) == 1:
            return plain
        others = len(links) - len(sure_links)
        parts = sorted(certain or common, key=lambda part: (part not in links, -common[part]))
        said = f"what failed is {'one of ' * (len(parts) > 1)}{few([self._named(part) for part in parts])}"
        said += f", or one of {others:,} cables between switches" if others and certain else ""
        said += f"; look first at {few([self._named(part) for part in troubled])}, by the history" if troubled else ""
        rest = links.keys() - set(parts)
        suspects = dict.fromkeys(map(str, (*troubled, *parts, *(part for part in links if part in rest))))
        blame = self._blame(parts, said, past)._replace(suspects=list(suspects))
        return blame._replace(hosts=blame.hosts or plain.hosts, fix=None if rest else blame.fix)

    def _by_chance(self, troubled: Sequence[Part], common: Mapping[Part, float], explained: int) -> float:
        """The odds that these had unrelated trouble, by how much of the rest of the site had some at that time.

        A quiet hour still counts for a little, since it is no proof that there never is any. Trouble
        elsewhere counts several times, since work in a hall disturbs many cables at once.
        """
        links = {cable.a if (cable := self._crossed.cable(end)) else end for end in self._trouble}
        cables = sum(len(fabric.cables) for fabric in self._site.fabrics.values())
        rate = (_QUIET_HOUR + _BURST * max(len(links) - explained, 0)) / max(cables, _FEWEST_CABLES)
        own = max(common.get(part, 0) for part in troubled)
        others = sum(chance for part, chance in common.items() if isinstance(part, End) and part not in troubled)
        return rate * others / own if own else 1

    def _as_one_switch(self, parts: list[Part]) -> list[Part]:
        """Several troubled cables that all end at one switch, and at no other, are that switch's trouble."""
        ends = Counter(name for part in parts for name in {end.chassis for end in self._ends(part)})
        shared = [name for name, count in ends.items() if count == len(parts) and name in self._site.switches]
        whole = len(parts) >= _NICS_FOR_A_SWITCH or any(isinstance(part, str) for part in parts)
        return [shared[0]] if whole and len(shared) == 1 else parts

    def _ends(self, part: Part) -> list[End]:
        if isinstance(part, str):
            return [End(part, "")]
        cable = self._crossed.cable(part)
        return [cable.a, cable.b] if cable else [part]

    def _past(self, parts: Sequence[Part]) -> dict[Part, str]:
        found = self._trouble
        said = {part: [found[end] for end in self._ends(part) if end in found] for part in parts}
        return {part: lines[0] for part, lines in said.items() if lines}

    def _named(self, part: Part) -> str:
        ends = self._ends(part)
        return f"the cable from {ends[0]} to {ends[1]}" if len(ends) == 2 else str(part)

    def _blame(self, parts: Sequence[Part], said: str, past: Mapping[Part, str]) -> Blame:
        nics = [part for part in parts if isinstance(part, End) and part.device in self._site.nodes]
        switches = (end.chassis for part in parts if part not in nics for end in self._ends(part))
        devices = listed([*(self._book.device_of.get(end, (None,))[0] for end in nics), *switches])
        fix = None
        if len(parts) == 1:
            fix = (
                _MEND_CABLE.format(parts[0]) if isinstance(parts[0], End) else f"check the power and log of {parts[0]}"
            )
        return Blame(said, listed(end.device for end in nics), devices, list(map(str, parts)), fix, list(past.values()))
