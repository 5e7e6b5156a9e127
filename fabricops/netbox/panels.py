"""Following a CSV's cables through patch panels. A CSV does not say which front port leads to which rear port."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from fabricops.model.sections.cabling import Cable
from fabricops.netbox.records import CONNECTED, Link, Records

_REAR = re.compile(r"rear|back|mpo|mtp", re.I)
_FACES = re.compile(r"(?:front|rear|back)(?:[ _-]?port)?|\b[fr]p?(?=[ _-]?\d)|port|[\s_-]|(?<!\d)0+(?=\d)", re.I)
_UNTRACED = "the CSV does not show where its cable leads beyond a patch panel; NetBox's API does"

_Plug = tuple[int, int]  # a cable's index, and its side


def trace(records: Records, cables: Sequence[Link], known: Collection[str], panels: Collection[str]) -> None:
    """Add the links that these cables make. `known` devices are no panels, and `panels` are for certain."""
    plugs: dict[str, dict[_Plug, str]] = defaultdict(dict)
    for index, link in enumerate(cables):
        for side, end in enumerate(link.cable[:2]):
            plugs[end.device][index, side] = end.port
    panels = {name for name, own in plugs.items() if name in panels or (name not in known and _is_panel(own.values()))}
    through = {near: far for name in panels for near, far in _passages(plugs[name]).items()}
    for start in (plug for name in plugs.keys() - panels for plug in plugs[name]):
        path, last = [cables[start[0]]], (start[0], 1 - start[1])
        while last in through:
            index, side = through[last]
            path.append(cables[index])
            last = index, 1 - side
        a, b = ((cables[index].cable.a, cables[index].cable.b)[side] for index, side in (start, last))
        status = next((each.status for each in path if each.status != CONNECTED), CONNECTED)
        if b.device in panels:
            records.left_out[_UNTRACED] |= {a} if status == CONNECTED and not records.is_management(a) else set()
        elif start < last:
            lengths = [each.cable.length_m or 0 for each in path]
            cable = Cable(a, b, path[0].cable.rate_gbps, round(sum(lengths), 2) if all(lengths) else None)
            records.links.append(Link(cable, status, path[0].line))
    records.links.sort(key=lambda link: (link.line, link.cable[:2]))


def _is_panel(ports: Collection[str]) -> bool:
    """It has a rear port, or ports such as F1 and R1, or most of its names twice: once for each face."""
    letters = {found[1].lower() for port in ports if (found := re.fullmatch(r"([fr])p?[ _-]?\d+", port, re.I))}
    twice = sum(count == 2 for count in Counter(ports).values())
    return any(map(_REAR.search, ports)) or len(letters) == 2 or 4 * twice > len(ports)


def _passages(ports: Mapping[_Plug, str]) -> dict[_Plug, _Plug]:
    """Front 3 leads to Rear 3, unless a front port has no such partner: several may then share a rear port."""
    alike = defaultdict(list)
    for plug, port in ports.items():
        alike[_FACES.sub("", port.lower())].append(plug)
    alone = [ports[plugs[0]] for plugs in alike.values() if len(plugs) == 1]
    if any(len(plugs) > 2 for plugs in alike.values()) or not all(
        re.match(r"rear|back|rp?\W?\d", p, re.I) for p in alone
    ):
        return {}
    return {near: far for plugs in alike.values() if len(plugs) == 2 for near, far in (plugs, plugs[::-1])}
