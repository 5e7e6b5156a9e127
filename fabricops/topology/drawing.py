"""A fabric as a picture: Graphviz source, or an SVG that needs no other program."""

from __future__ import annotations

import json
import math
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from html import escape
from typing import NamedTuple

from fabricops.model.hostlist import compress, natural_key
from fabricops.topology.network import Network
from fabricops.topology.pods import Pods, fold

_CHARACTER, _BOX_HEIGHT, _GAP, _ROW, _MARGIN = 7.3, 26, 12, 150, 24
_LABEL_CHARACTERS = 36
_PAGE, _CARDS_ACROSS, _LINE, _MOST_LINES = 1400, 4, 16, 4
_FILLS = ("#f1f3f5", "#d0ebff", "#d3f9d8", "#fff3bf")


class _Sketch(NamedTuple):
    """`rows` has the groups of nodes first, then each tier. `edges` counts the cables between two boxes."""

    rows: list[list[str]]
    edges: Counter[tuple[str, str]]


def _homes(network: Network) -> dict[str, set[str]]:
    homes = defaultdict(set)
    for cable in network.host_cables:
        homes[cable.a.device].add(network.vertex[cable.b.device])
    return homes


def _sketch(network: Network) -> _Sketch:
    """Nodes that are cabled to the same switches share a box."""
    vertex = network.vertex
    groups = defaultdict(list)
    for node, switches in _homes(network).items():
        groups[tuple(sorted(switches, key=natural_key))].append(node)
    box = {node: label for nodes in groups.values() for label in [compress(nodes)] for node in nodes}
    edges = Counter((box[cable.a.device], vertex[cable.b.device]) for cable in network.host_cables)
    for cable in network.switch_cables:
        a, b = sorted((vertex[cable.a.device], vertex[cable.b.device]))
        edges[a, b] += 1
    rows: list[list[str]] = [[box[groups[key][0]] for key in sorted(groups, key=lambda key: natural_key(key[0]))]]
    for tier in sorted({network.tier.get(name, 1) for name in network.capacity}):
        rows.append([name for name in network.capacity if network.tier.get(name, 1) == tier])
    return _Sketch(rows, edges)


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\ufffe\uffff]", "?", text)


def _short(label: str) -> str:
    return _printable(label if len(label) <= _LABEL_CHARACTERS else label[: _LABEL_CHARACTERS - 3] + "...")


def graphviz(network: Network) -> str:
    def quoted(text: str) -> str:
        return json.dumps(_printable(text), ensure_ascii=False)

    rows, edges = _sketch(network)
    ids = {name: f"n{number}" for number, name in enumerate(name for row in rows for name in row)}
    level = {name: number for number, row in enumerate(rows) for name in row}
    lines = [f"graph {quoted(network.name)} {{", "  rankdir=BT;", "  ranksep=1.5;", "  node [shape=box, style=filled];"]
    for number, row in enumerate(rows):
        lines += ["  {", "    rank=same;", f'    node [fillcolor="{_FILLS[min(number, 3)]}"];']
        lines += [f"    {ids[name]} [label={quoted(name if number else _short(name))}];" for name in row] + ["  }"]
    for pair, count in edges.items():
        lower, upper = sorted(pair, key=level.__getitem__)
        lines.append(f"  {ids[lower]} -- {ids[upper]}" + (f' [label="{count}"];' if count > 1 else ";"))
    return "\n".join([*lines, "}\n"])


def svg(network: Network) -> str:
    """Every switch and its cables; or, of a fabric too wide for that, its pods and the cables that leave each."""
    tier = {name: network.tier.get(name, 1) for name in network.capacity}
    links = [(a, b) for a, peers in network.capacity.items() for b in peers]
    folded = fold(tier, links, _homes(network).values())
    is_whole = len(folded.pods) <= 1 and not folded.above
    width, height, parts = _whole(network) if is_whole else _in_pods(network, tier, folded)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}"'
        f' viewBox="0 0 {width:.0f} {height:.0f}" font-family="monospace" font-size="12">',
        f"<title>{escape(_printable(network.name))}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    return "\n".join([*lines, *parts, "</svg>\n"])


def _rect(x: float, y: float, width: float, height: float, level: int) -> str:
    return (
        f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" rx="4"'
        f' fill="{_FILLS[min(level, 3)]}" stroke="#495057"/>'
    )


def _whole(network: Network) -> tuple[float, float, list[str]]:
    """A row whose labels do not fit side by side has them upright."""
    rows, edges = _sketch(network)
    lengths = [max((len(_short(name)) for name in row), default=0) * _CHARACTER + 16 for row in rows]
    flat = [len(row) * (length + _GAP) for row, length in zip(rows, lengths, strict=True)]
    width = max(min(max(flat), _PAGE), *(len(row) * (_BOX_HEIGHT + 2) for row in rows))
    places, boxes, y = {}, [], 2.0 * _MARGIN
    for level, row in reversed(list(enumerate(rows))):
        upright = flat[level] > width
        across, down = (_BOX_HEIGHT - 4, lengths[level]) if upright else (lengths[level], _BOX_HEIGHT)
        for number, name in enumerate(row):
            x = _MARGIN + width * (number + 0.5) / len(row)
            places[name] = (x, y, y + down)
            boxes.append(
                f"<g><title>{escape(_printable(name))}</title>{_rect(x - across / 2, y, across, down, level)}"
                f'<text y="4" text-anchor="middle" transform="translate({x:.0f} {y + down / 2:.0f})'
                f' rotate({-90 * upright})">{escape(_short(name))}</text></g>'
            )
        y += down + _ROW - _BOX_HEIGHT
    paths = [f'<g fill="none" stroke="#495057" stroke-opacity="{0.5 if len(edges) < 300 else 0.2}">']
    for (a, b), count in edges.items():
        (x1, y1, _), (x2, top, bottom) = sorted((places[a], places[b]), key=lambda place: -place[1])
        title = escape(f"{_short(a)} to {_short(b)}: {count}")
        bend = f"Q{(x1 + x2) / 2:.0f} {top - 4 * _MARGIN:.0f} {x2:.0f} {top:.0f}"
        paths.append(
            f'<path d="M{x1:.0f} {y1:.0f}{bend if y1 == top else f"L{x2:.0f} {bottom:.0f}"}"'
            f' stroke-width="{math.sqrt(count):.1f}"><title>{title}</title></path>'
        )
    return width + 2 * _MARGIN, y - _ROW + _BOX_HEIGHT + _MARGIN, [*paths, "</g>", *boxes]


def _text(x: float, y: float, text: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}">{escape(_printable(text))}</text>'


def _card(levels: Mapping[int, Collection[str]], x: float, y: float, width: float) -> tuple[list[str], float]:
    """A box for each tier, with its names as a hostlist, whole in the tooltip. Also gives where the last one ends."""
    parts = []
    for level, names in sorted(levels.items(), reverse=True):
        hostlist = compress(names)
        spaced = _printable(hostlist).replace(",", ", ")
        characters = int((width - 16) / _CHARACTER)
        lines = [f"{f'tier {level}' if level else 'nodes'}: {len(names):,}"]
        lines += textwrap.wrap(spaced, characters, max_lines=_MOST_LINES, placeholder=" ...", break_on_hyphens=False)
        height = len(lines) * _LINE + 10
        texts = "".join(_text(x + 8, y + 1 + _LINE * number, line) for number, line in enumerate(lines, start=1))
        parts.append(f"<g><title>{escape(_printable(hostlist))}</title>{_rect(x, y, width, height, level)}{texts}</g>")
        y += height + 3
    return parts, y - 3


def _in_pods(network: Network, tier: Mapping[str, int], folded: Pods) -> tuple[float, float, list[str]]:
    def levels(switches: Collection[str]) -> dict[int, set[str]]:
        found = defaultdict(set)
        for name in switches:
            found[tier[name]].add(name)
            for cable in network.attached.get(name, ()):
                found[0].add(cable.a.device)
        return found

    pod_of = {name: number for number, pod in enumerate(folded.pods) for name in pod}
    leaving: Counter[int | None] = Counter()
    for cable in network.switch_cables:
        ends = {pod_of.get(network.vertex[end.device]) for end in (cable.a, cable.b)}
        leaving.update(ends if len(ends) > 1 else ())
    parts, top = _card(levels(folded.above), _MARGIN, _MARGIN, _PAGE)
    step, y = _PAGE / _CARDS_ACROSS, top + _MARGIN
    for first in range(0, len(folded.pods), _CARDS_ACROSS):
        bottoms = []
        for column, pod in enumerate(folded.pods[first : first + _CARDS_ACROSS]):
            x, number = 2 * _MARGIN + column * step, first + column
            card, bottom = _card(levels(pod), x, y + 30, step - _MARGIN)
            wire = f"M{_MARGIN + 10} {top:.0f}V{y:.0f}H{x + 12:.0f}v30"
            parts += [f'<path d="{wire}" fill="none" stroke="#495057"/>', *card]
            parts.append(_text(x + 20, y + 21, f"pod {number + 1}, cables out: {leaving[number]:,}"))
            bottoms.append(bottom)
        y = max(bottoms) + _MARGIN
    return _PAGE + 2 * _MARGIN, y, parts
