"""NetBox's names for a switch's ports, as the switch itself has them."""

from __future__ import annotations

import re
from collections.abc import Collection

from fabricops.netbox.records import Leg, Port

_NUMBERS = re.compile(r"(?:ib|port|swp?|osfp|qsfp|p)?[ _-]?(\d{1,4}(?:[/ps]\d{1,3}){0,2})", re.I)


def is_numbered(name: str) -> bool:
    """Whether only an InfiniBand switch would call a port so: hosts have `ib0` and `Port 1` too."""
    return bool(_NUMBERS.fullmatch(name)) and (name.isdecimal() or "/" in name or name.lower().startswith("sw"))


def port_numbers(names: Collection[str]) -> dict[str, str]:
    """The number that the subnet gives each port of one InfiniBand switch, where its name tells.

    `IB1/7` is port 7. Once any cage is split, as in `IB1/7/2`, `7/2` or `sw7p2`, every cage counts as two ports.
    """
    found = {name: match[1].lower() for name in names if (match := _NUMBERS.fullmatch(name))}
    parts = {name: [int(part) for part in re.split("[/ps]", text)] for name, text in found.items()}
    for name in (name for name, text in found.items() if "s" in text):  # swp7s0 counts its halves from 0
        parts[name][-1] += 1
    long = [own for own in parts.values() if len(own) > 1]
    if all(own[0] == 1 for own in long) and any(len(own) > 2 or own[1] > 2 for own in long):
        parts = {name: own[1:] or own for name, own in parts.items()}
    if any(len(own) > 2 or own[1:] not in ([], [1], [2]) for own in parts.values()):
        return {}
    if all(len(own) == 1 for own in parts.values()):
        return {name: str(own[0]) for name, own in parts.items() if own[0]}
    return {name: str(2 * own[0] - 2 + [*own, 1][1]) for name, own in parts.items() if own[0]}


def leg_name(leg: Leg, trunk: Port, platform: str | None) -> str | None:
    """What an Ethernet switch calls one leg of a split port; None where NetBox does not tell enough."""
    name = leg.trunk.port
    if len(trunk.children) == leg.of:
        return trunk.children[leg.number]
    if re.fullmatch(r"swp\d+", name):
        return f"{name}s{leg.number}"
    if re.fullmatch(r"et-\d+/\d+/\d+", name):
        return f"{name}:{leg.number}"
    if platform == "nxos" and re.fullmatch(r"Ethernet\d+/\d+", name):
        return f"{name}/{leg.number + 1}"
    # EOS and SONiC call a leg after its first lane.
    lanes = 8 if re.search("osfp|qsfpdd", trunk.type) else 4 if "qsfp" in trunk.type else 0
    cage = re.fullmatch(r"Ethernet(\d+)(?:/1)?", name)
    if not cage or not lanes or lanes % leg.of:
        return None
    first = leg.number * lanes // leg.of
    return {"eos": f"Ethernet{cage[1]}/{first + 1}", "sonic": f"Ethernet{int(cage[1]) + first}"}.get(platform or "")
