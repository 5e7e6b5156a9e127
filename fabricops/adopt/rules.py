"""The cabling rules that explain a fabric, and the switches that they show to be absent."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from fabricops.adopt.patterns import HOSTS, RAILS, UPLINKS, Board, Column, Pattern, fit, runs
from fabricops.adopt.survey import commonest, stem
from fabricops.model.hostlist import natural_key
from fabricops.model.sections.cabling import Cable, End
from fabricops.topology.cabling import peers

EVENLY_SPACED = 3
"""So many ports at one wide step are no chance."""
_LONGEST_GAP = 12


class Gap(NamedTuple):
    """A free slot among switches that are cabled alike. `name` is set where its neighbours' names leave no doubt."""

    name: str | None
    before: str
    after: str
    ports: list[End]


def infer(board: Board, switches: Collection[str]) -> list[Pattern]:
    """Rules for the board's cables: rails first, then hosts leaf by leaf, then uplinks."""
    hosts = [name for name in board.left if name not in switches]
    lowers = [name for name in board.left if name in switches]
    patterns = [*_by_kinship(board, hosts, RAILS), *_by_leaf(board, hosts), *_by_kinship(board, lowers, UPLINKS)]
    _add_lone_rails(patterns)
    order = (RAILS, HOSTS, UPLINKS)
    parts = [part for pattern in patterns for part in _without_long_gaps(_widened(pattern))]
    return sorted(parts, key=lambda part: (order.index(part.kind), natural_key(part.rows[min(part.rows)].lower())))


def repeated_departures(board: Board, patterns: Sequence[Pattern]) -> set[End]:
    """The ports of switches that have their rules' cables in another order, where another switch has that order too."""
    planned = peers(cable for pattern in patterns if pattern.kind == UPLINKS for cable in pattern.cables)
    moves: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for end, far in planned.items():
        actual = board.peer.get(far, end)
        if actual.device == end.device and planned.get(actual, end).device != far.device and actual != end:
            moves[end.device].add((end.port, actual.port))
    made = Counter(move for own in moves.values() for move in own)
    alike = {name: own for name, own in moves.items() if any(made[move] > 1 for move in own)}
    return {End(name, port) for name, own in alike.items() for move in own for port in move}


def _by_kinship(board: Board, devices: Sequence[str], kind: str) -> Iterator[Pattern]:
    ways = {name: tuple(board.way(name).items()) for name in devices}
    alike = Counter(ways.values())

    def rank(name: str) -> tuple[int, bool, list[str]]:
        peers = [switch for _, switch in ways[name]]
        return -alike[ways[name]] * len(peers), peers != sorted(peers, key=natural_key), natural_key(name)

    tried = set()
    for seed in sorted(devices, key=rank):
        while board.left[seed] and (own := tuple(board.way(seed).items())) not in tried:
            kin, way = board.kin(seed)
            shapes = list(_uplink_shapes(board, way, kin) if kind == UPLINKS else _rail_shapes(way))
            if kind == RAILS and shapes:  # also the nodes whose NICs are on each other's leaves
                leaves = set(way.values())
                shared = {name: len(leaves & {*board.way(name).values()}) for name in board.on(shapes[0][0])}
                kin = [name for name in shared if 2 * shared[name] + (stem(name) == stem(seed)) > len(leaves)]
            kin = [name for name in kin if name in ways]
            pattern = next(filter(None, (fit(board, kind, columns, links, kin) for columns, links in shapes)), None)
            if pattern is None:
                tried.add(own)
            else:
                board.claim(pattern.cables)
                yield pattern


def _rail_shapes(way: dict[str, str]) -> Iterator[tuple[list[Column], int]]:
    uses = Counter(way.values())
    columns = [Column(nic, leaf) for nic, leaf in way.items() if uses[leaf] == 1]
    if len(columns) > 1:
        yield columns, 1


def _uplink_shapes(board: Board, way: dict[str, str], kin: Sequence[str]) -> Iterator[tuple[list[Column], int]]:
    """One shape for each number and direction of parallel links; the one that explains most ports first."""
    shapes: dict[tuple[tuple[int, ...], int], dict[str, int]] = defaultdict(dict)
    for first, links, upper in runs({port: upper for port, upper in way.items() if port.isdecimal()}):
        offsets = _offsets(board, kin, first, links, upper)
        shapes[offsets, first % len(offsets)].setdefault(upper, first)
    ranked = sorted(shapes.items(), key=lambda shape: -len(shape[0][0]) * len(shape[1]))
    # Where half of the switches count the other way, the direction that was chosen may have too few of them.
    for turn in (1, -1):
        for (offsets, _), firsts in (shape for shape in ranked if turn == 1 or len(shape[0][0]) > 1):
            steps = list(enumerate(offsets[::turn]))
            yield [Column(str(at + link), upper, by) for upper, at in firsts.items() for link, by in steps], len(steps)


def _offsets(board: Board, kin: Sequence[str], first: int, links: int, upper: str) -> tuple[int, ...]:
    """Where neighbouring ports end at their upper switch: side by side, upwards or downwards; or else each apart."""
    steps: Counter[int] = Counter()
    for device in kin:
        cables = [board.left[device].get(str(port)) for port in range(first, first + links)]
        pairs = ((a.b, b.b) for a, b in pairwise(cables) if a and b)
        steps.update(int(b.port) - int(a.port) for a, b in pairs if a.device == b.device == upper)
    if steps and 4 * (steps[1] + steps[-1]) < 3 * steps.total():
        return (0,)
    return tuple(range(links))[:: -1 if steps[-1] > 3 * steps[1] else 1]


def _add_lone_rails(patterns: Sequence[Pattern]) -> None:
    """A leaf that has the nodes of a rail rule, one NIC each but in another order, serves a rail of theirs too."""
    on_rails = [set(pattern.rows.values()) for pattern in patterns if pattern.kind == RAILS]
    for pattern in (pattern for pattern in patterns if pattern.kind == HOSTS and pattern.links == 1):
        own = set(pattern.rows.values())
        if any(4 * len(own & nodes) > 3 * len(own | nodes) for nodes in on_rails):
            pattern.kind = RAILS


def spacing(ports: Collection[int]) -> int:
    """The widest step that reaches all of them; 0 for a single one."""
    lowest = min(ports)
    return math.gcd(*(port - lowest for port in ports))


def _widened(pattern: Pattern) -> Pattern:
    """Rows that are all a wider step apart, as on every other half of split ports, leave no slots between them."""
    return replace(pattern, stride=spacing(pattern.rows)) if len(pattern.rows) >= EVENLY_SPACED else pattern


def _by_leaf(board: Board, hosts: Iterable[str]) -> Iterator[Pattern]:
    attached: dict[str, set[str]] = defaultdict(set)
    for host in hosts:
        for cable in board.left[host].values():
            attached[cable.b.device].add(host)

    def nics(host: str, leaf: str) -> tuple[str, ...]:
        own = [cable for cable in board.left[host].values() if cable.b.device == leaf]
        return tuple(cable.a.port for cable in sorted(own, key=lambda cable: int(cable.b.port)))

    for leaf in sorted(attached, key=natural_key):
        own = sorted(attached[leaf], key=natural_key)
        shapes = Counter(nics(host, leaf) for host in own)
        for shape in sorted(shapes, key=lambda s: (-shapes[s] * len(s), list(s) != sorted(s, key=natural_key))):
            columns = [Column(nic, leaf, offset) for offset, nic in enumerate(shape)]
            while pattern := fit(board, HOSTS, columns, len(shape), [h for h in own if {*nics(h, leaf)} <= {*shape}]):
                board.claim(pattern.cables)
                yield pattern


def _without_long_gaps(pattern: Pattern) -> Iterator[Pattern]:
    rows: dict[int, str] = {}
    for first, device in pattern.rows.items():
        if rows and first - max(rows) > (_LONGEST_GAP + 1) * pattern.stride:
            yield replace(pattern, rows=rows, columns=list(pattern.columns))
            rows = {}
        rows[first] = device
    yield replace(pattern, rows=rows)


def fill_gaps(board: Board, patterns: Sequence[Pattern], names: Collection[str]) -> list[Gap]:
    """Find the slots of absent switches. One that can be named joins its rules, with the rail that it would serve."""
    gaps: dict[object, Gap] = {}
    for pattern in (pattern for pattern in patterns if pattern.kind == UPLINKS):
        for gap in (*_lower_gaps(board, pattern, names), *_upper_gaps(board, pattern, names)):
            gaps.setdefault(gap.name or (gap.before, gap.after), gap)
    rails = [pattern for pattern in patterns if pattern.kind == RAILS]
    for gap in gaps.values():
        if gap.name:
            _restore_rail(board, rails, gap.name, {gap.before, gap.after})
    return list(gaps.values())


def _lower_gaps(board: Board, pattern: Pattern, names: Collection[str]) -> Iterator[Gap]:
    count = len(pattern.rows)
    for (low, before), (high, after) in pairwise(list(pattern.rows.items())):
        name = _between(before, after, ())
        row = pattern.row(name or "", low + pattern.stride)
        if high - low != 2 * pattern.stride or not all(board.is_free(cable.b) for cable in row):
            continue
        is_there = name in board.left  # and lacks only these cables
        if name and (is_there or name not in names) and all(board.is_free(cable.a) for cable in row):
            pattern.rows = dict(sorted((pattern.rows | {low + pattern.stride: name}).items()))
            board.claim(row)
            yield from [] if is_there else [Gap(name, before, after, [cable.b for cable in row])]
        elif count >= 4 and len(row) > 1:
            yield Gap(None, before, after, [cable.b for cable in row])


def _upper_gaps(board: Board, pattern: Pattern, names: Collection[str]) -> Iterator[Gap]:
    links, bundles = pattern.links, pattern.columns[:: pattern.links]
    step = spacing([int(each.port) for each in bundles]) if len(bundles) >= EVENLY_SPACED else links
    for low, high in pairwise(bundles):
        name = _between(low.switch, high.switch, names)
        if name and int(high.port) - int(low.port) == 2 * step:
            columns = [Column(str(int(low.port) + step + at), name, pattern.columns[at].offset) for at in range(links)]
            cables = replace(pattern, columns=columns).cables
            if all(board.is_free(end) for cable in cables for end in cable[:2]):
                pattern.columns = sorted([*pattern.columns, *columns], key=lambda column: int(column.port))
                board.claim(cables)
                yield Gap(name, low.switch, high.switch, [cable.a for cable in cables])


def _between(before: str, after: str, taken: Collection[str]) -> str | None:
    """leaf03, between leaf02 and leaf04."""
    low, high = (re.split(r"([0-9]{1,9})", name) for name in (before, after))
    differing = [at for at, (a, b) in enumerate(zip(low, high, strict=False)) if a != b]
    if len(low) != len(high) or len(differing) != 1 or differing[0] % 2 == 0 or "/" in before:
        return None
    [at] = differing
    if abs(int(high[at]) - int(low[at])) != 2:
        return None
    low[at] = str((int(low[at]) + int(high[at])) // 2).zfill(min(len(low[at]), len(high[at])))
    return None if "".join(low) in taken else "".join(low)


def _restore_rail(board: Board, rails: Sequence[Pattern], leaf: str, neighbours: set[str]) -> None:
    """Give a leaf to the group of nodes beside it that has one rail fewer than the others."""
    if not rails:
        return
    most = max(len(pattern.columns) for pattern in rails)
    full = commonest(tuple(column.port for column in each.columns) for each in rails if len(each.columns) == most)
    for pattern in rails:
        leaves = [column.switch for column in pattern.columns]
        lacking = [nic for nic in full if nic not in {column.port for column in pattern.columns}]
        if len(lacking) != 1 or len(leaves) != most - 1 or neighbours.isdisjoint(leaves):
            continue
        at, column = full.index(lacking[0]), Column(lacking[0], leaf)
        cables = replace(pattern, columns=[column]).cables
        in_place = sorted([*leaves, leaf], key=natural_key).index(leaf) == at
        if in_place and all(board.is_free(end) for cable in cables for end in cable[:2]):
            pattern.columns.insert(at, column)
            board.claim(cables)


def unexplained(board: Board, cables: Iterable[Cable]) -> list[Cable]:
    """The cables that touch no port that a rule has claimed."""
    return [cable for cable in cables if cable.a not in board.claimed and cable.b not in board.claimed]


def overriding(board: Board, cables: Iterable[Cable], ruled: Iterable[Cable], switches: Collection[str]) -> list[Cable]:
    """The cables of hosts that no rule knows, in ports that a rule has planned for a cable which is nowhere else.

    The port is likelier to have been given to that host than to have been taken by mistake.
    """
    planned = peers(ruled)
    hosts = (cable for cable in cables if cable.a.device not in switches and cable.a.device not in board.unnamed)
    return [c for c in hosts if c.a not in planned and c.b in planned and planned[c.b] not in board.peer]
