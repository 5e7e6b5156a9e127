"""Fitting one cabling rule to the cables that were seen.

Every rule repeats one row: a device's own ports go to fixed switches, at ports that move on from row to row. A rule
is accepted on the majority's word, so it also plans the cables that are missing or astray. Cables that depart from it
in an orderly way, as a mirror image does, are no faults: they are left for a rule of their own.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fabricops.adopt.survey import commonest, stem
from fabricops.model.hostlist import natural_key
from fabricops.model.sections.cabling import Cable, End

RAILS, HOSTS, UPLINKS = "rails", "hosts", "uplinks"
_FEWEST_CABLES = 4
_AGREEMENT = 0.7
# One swap misplaces two cables. So many that depart alike are a design.
_ORDERLY = 3

Grade = tuple[float | None, float | None]
"""A cable's rate and length."""


class Column(NamedTuple):
    """One cable of each row: from the row's `port` to `switch`, `offset` ports above the row's first."""

    port: str
    switch: str
    offset: int = 0


@dataclass
class Pattern:
    """`rows` has each device by its first port at the switches, which are `stride` apart. Ports are logical numbers.

    `links` is how many ports of each switch a row takes.
    """

    kind: str
    columns: list[Column]
    links: int
    stride: int
    rows: dict[int, str]
    grade: Grade = (None, None)

    @property
    def mirrored(self) -> bool:
        """Whether parallel cables count up at one end, and down at the other."""
        return self.columns[0].offset > 0

    def row(self, device: str, first: int) -> list[Cable]:
        return [
            Cable(End(device, port), End(switch, str(first + offset)), *self.grade)
            for port, switch, offset in self.columns
        ]

    @property
    def cables(self) -> list[Cable]:
        return [cable for first, device in self.rows.items() for cable in self.row(device, first)]


class Board:
    """The cables to be explained, each with its lower end as `a`, and the ports that rules have claimed so far.

    No majority overrules the cables of `fixed` ports, such as those of a plan. `unnamed` devices join no rule.
    """

    def __init__(self, cables: Iterable[Cable], fixed: Collection[End], unnamed: Collection[str]) -> None:
        self.fixed = fixed
        self.unnamed = unnamed
        self.claimed: set[End] = set()
        self.peer: dict[End, End] = {}
        self.left: dict[str, dict[str, Cable]] = defaultdict(dict)
        self._sharing: dict[tuple[str, str], set[str]] = defaultdict(set)
        for cable in cables:
            self.peer[cable.a], self.peer[cable.b] = cable.b, cable.a
            if cable.a.device not in unnamed and cable.a.device != cable.b.device and cable.b.port.isdecimal():
                self.left[cable.a.device][cable.a.port] = cable
                self._sharing[cable.a.port, cable.b.device].add(cable.a.device)

    def claim(self, cables: Iterable[Cable]) -> None:
        for end in (end for cable in cables for end in (cable.a, cable.b)):
            self.claimed.add(end)
            for own in (end, self.peer.get(end, end)):
                if cable := self.left.get(own.device, {}).pop(own.port, None):
                    self._sharing[own.port, cable.b.device].discard(own.device)

    def is_free(self, end: End) -> bool:
        return end not in self.peer and end not in self.claimed

    def way(self, device: str) -> dict[str, str]:
        """The switch that each unexplained port of a device leads to."""
        return {port: self.left[device][port].b.device for port in sorted(self.left[device], key=natural_key)}

    def kin(self, seed: str) -> tuple[list[str], dict[str, str]]:
        """The devices that are cabled much like this one, and the switch that most of them give each port."""
        own = self.way(seed)
        shared = Counter(device for pair in own.items() for device in self._sharing[pair])
        devices = sorted((device for device, count in shared.items() if 2 * count >= len(own)), key=natural_key)
        votes = Counter(pair for device in devices for pair in self.way(device).items())
        way = {port: switch for port, switch in own.items() if 2 * votes[port, switch] >= len(devices)}
        way |= {port: switch for (port, switch), count in votes.items() if 2 * count > len(devices)}
        return devices, {port: way[port] for port in sorted(way, key=natural_key)}

    def on(self, columns: Sequence[Column]) -> list[str]:
        """The devices that have any of these ports at any of these switches."""
        found = {name for own in columns for other in columns for name in self._sharing[own.port, other.switch]}
        return sorted(found, key=natural_key)


def fit(board: Board, kind: str, columns: Sequence[Column], links: int, devices: Iterable[str]) -> Pattern | None:
    """The rule with these columns, or with those of them that agree, for the devices that follow it."""
    devices = list(devices)
    pattern = Pattern(kind, list(columns) if kind == HOSTS else _in_step(board, columns, devices), links, links, {})
    pattern.rows = _places(board, pattern, devices)
    designed = _rows_of_another_design(board, pattern)
    pattern.rows = {first: device for first, device in pattern.rows.items() if device not in designed}
    right = _right(board, pattern)
    if not right:
        return None
    pattern.grade = commonest((cable.rate_gbps, cable.length_m) for cable in right)
    if kind != HOSTS:
        votes = Counter(cable.b.device for cable in right if (cable.rate_gbps, cable.length_m) == pattern.grade)
        agreeing = {switch for switch in votes if 2 * votes[switch] >= len(pattern.rows) * links}
        agreeing -= _columns_of_another_design(board, pattern)
        kept = [column for column in pattern.columns if column.switch in agreeing]
        if len(kept) <= (kind == RAILS):
            return None
        if len(kept) < len(pattern.columns):
            return fit(board, kind, kept, links, devices)
    pattern.rows = dict(sorted(_followers(board, pattern)))
    explained, whole = len(_right(board, pattern)), len(_whole_rows(board, pattern))
    if explained < max(_FEWEST_CABLES, _AGREEMENT * len(pattern.rows) * len(pattern.columns)):
        return None
    # Hosts have few cables each, so chance alone can make some of them fit.
    return pattern if kind == UPLINKS or 2 * whole >= len(pattern.rows) else None


def _first(board: Board, device: str, column: Column) -> int | None:
    """The place that one cable gives its row, if it leads to the column's switch."""
    cable = board.left[device].get(column.port)
    return int(cable.b.port) - column.offset if cable and cable.b.device == column.switch else None


def _in_step(board: Board, columns: Sequence[Column], devices: Sequence[str]) -> list[Column]:
    """The columns whose switches have the devices at the same ports as the most typical switch has."""
    places: dict[str, set[tuple[str, int]]] = {column.switch: set() for column in columns}
    for column in columns:
        places[column.switch] |= {(name, first) for name in devices if (first := _first(board, name, column))}
    votes = Counter(place for own in places.values() for place in own)
    typical = max(places.values(), key=lambda own: sum(votes[place] for place in own))
    known = {name for name, _ in typical}
    kept = {switch for switch, own in places.items() if 2 * len(own & typical) >= len({n for n, _ in own} & known)}
    return [column for column in columns if column.switch in kept]


def _is_design(moves: Collection[tuple[int, int]], size: int) -> bool:
    """Whether cables that are not at their planned ports are too many, or too orderly, to be mistakes.

    Each move is a planned and an actual port, of `size` in all. In a mirror image their sum is fixed, and in a shift
    their difference.
    """
    alike = Counter(way for planned, actual in moves for way in (("sum", planned + actual), ("by", actual - planned)))
    return len(moves) >= _ORDERLY and (4 * len(moves) > size or max(alike.values()) >= _ORDERLY)


def _rows_of_another_design(board: Board, pattern: Pattern) -> set[str]:
    """Those that depart from the pattern in an orderly way, or in the same way as others."""
    designed = set()
    twins: dict[frozenset[tuple[str, str]], list[str]] = defaultdict(list)
    position = {column.switch: at // pattern.links for at, column in enumerate(pattern.columns)}
    for first, device in pattern.rows.items():
        row = pattern.row(device, first)
        astray = [(cable, seen) for cable in row if (seen := board.peer.get(cable.a, cable.b)) != cable.b]
        elsewhere = frozenset((cable.a.port, seen.device) for cable, seen in astray if seen.device != cable.b.device)
        if pattern.kind == HOSTS:
            moves = {(int(cable.b.port), int(seen.port)) for cable, seen in astray if seen.device == cable.b.device}
            twins[frozenset((str(planned - first), str(actual - first)) for planned, actual in moves)].append(device)
            designed |= {device} if _is_design(moves, len(row)) else set()
            continue
        twins[elsewhere].append(device)
        moves = {(position[cable.b.device], position.get(seen.device, -1)) for cable, seen in astray}
        # A host whose NICs are all on each other's rails is no design: it slows every job.
        if pattern.kind == UPLINKS and (_is_design(moves, len(position)) or 2 * len(astray) > len(row)):
            designed.add(device)
    for way, devices in twins.items():
        if way and len(devices) >= (2 if pattern.kind == UPLINKS or len(way) >= _ORDERLY else _ORDERLY):
            designed.update(devices)
    return designed


def _columns_of_another_design(board: Board, pattern: Pattern) -> set[str]:
    """The switches whose ports depart from the pattern in an orderly way, or in the same way as others'."""
    moves: dict[str, set[tuple[int, int]]] = defaultdict(set)
    for first, device in pattern.rows.items():
        for column in pattern.columns:
            actual = _first(board, device, column)
            if actual is not None and not 0 <= actual + column.offset - first < pattern.links:  # not merely crossed
                moves[column.switch].add((first // pattern.links, actual // pattern.links))
    twins = Counter(frozenset(own) for own in moves.values())
    return {
        switch
        for switch, own in moves.items()
        if _is_design(own, len(pattern.rows)) or (len(own) > 1 and twins[frozenset(own)] > 1)
    }


def _right(board: Board, pattern: Pattern) -> list[Cable]:
    """The unexplained cables that are just as the pattern has them."""
    pairs = ((board.left[cable.a.device].get(cable.a.port), cable.b) for cable in pattern.cables)
    return [seen for seen, wanted in pairs if seen and seen.b == wanted]


def _whole_rows(board: Board, pattern: Pattern) -> set[str]:
    rows = pattern.rows.items()
    return {name for first, name in rows if all(board.peer.get(a) == b for a, b, *_ in pattern.row(name, first))}


def _places(board: Board, pattern: Pattern, devices: Iterable[str]) -> dict[int, str]:
    """Each device at the place where most of its cables are. Where they disagree, the number in its name decides."""
    offsets = {(port, switch): offset for port, switch, offset in pattern.columns}
    switches = {column.switch for column in pattern.columns}
    options = []
    for device in devices:
        firsts = Counter(
            int(cable.b.port) - offsets.get((port, cable.b.device), 0)
            for port, cable in board.left[device].items()
            if (port, cable.b.device) in offsets or (pattern.kind == RAILS and cable.b.device in switches)
        )
        number = re.search(r"([0-9]{1,9})[^0-9]*$", device)
        shift = pattern.stride * int(number[1] if number else 0)
        options += [(votes, first, first - shift, device) for first, votes in firsts.items() if first > 0]
    phases: Counter[int] = Counter()
    origins: Counter[int] = Counter()
    for votes, first, origin, _ in options:
        phases[first % pattern.stride] += votes**2  # rows that fit count for more than many that half fit
        origins[origin] += votes
    phase = max(phases, key=phases.__getitem__, default=0)
    rows: dict[int, str] = {}
    placed = set()
    for _, first, _, device in sorted(options, key=lambda option: (-option[0], -origins[option[2]])):
        if first % pattern.stride == phase and first not in rows and device not in placed:
            rows[first] = device
            placed.add(device)
    return rows


def _followers(board: Board, pattern: Pattern) -> Iterator[tuple[int, str]]:
    """The rows that are whole, and those that are better explained by a fault than by another design."""
    whole = _whole_rows(board, pattern)
    stems = {stem(name) for name in whole}
    ports = {column.port for column in pattern.columns}
    lacks: dict[frozenset[str], list[tuple[int, str]]] = defaultdict(list)
    for first, device in pattern.rows.items():
        row = pattern.row(device, first)
        ends = [end for cable in row for end in (cable.a, cable.b)]
        seen = [board.left[device].get(cable.a.port) for cable in row]
        grades = {each[2:] for each, cable in zip(seen, row, strict=True) if each and each.b == cable.b}
        if not board.claimed.isdisjoint(ends) or grades - {pattern.grade}:
            continue
        if device in whole:
            yield first, device
            continue
        own = [near for cable in row if (near := board.peer.get(cable.b)) and near.device == device]
        if 2 * len(own) < len(row) or any(end in board.fixed for end in ends) or any(e.port not in ports for e in own):
            continue
        if sum(cable.a in board.peer for cable in row) >= _AGREEMENT * len(row) or stem(device) in stems:
            bare = frozenset(a.port for a, b, *_ in row if a not in board.peer and b not in board.peer)
            lacks[bare].append((first, device))
    for bare, rows in lacks.items():
        if not bare or len(rows) < 2 or 3 * len(rows) <= len(pattern.rows):
            yield from rows


def runs(way: Mapping[str, str]) -> list[tuple[int, int, str]]:
    """A switch's uplinks as runs of neighbouring ports to one peer: first port, length and peer."""
    found: list[tuple[int, int, str]] = []
    for port, switch in sorted((int(port), switch) for port, switch in way.items()):
        if found and found[-1][2] == switch and sum(found[-1][:2]) == port:
            found[-1] = (found[-1][0], found[-1][1] + 1, switch)
        else:
            found.append((port, 1, switch))
    return found
