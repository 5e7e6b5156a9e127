"""What would drop or demote the job's packets although its class is right. fabricops names these, and edits none."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

UDP, ROCE_PORT = 17, 4791
_LARGEST_PACKET = 4200
_NS_PER_METRE = 5
_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}


class Flow(NamedTuple):
    """RoCE packets at one port: IPv4 and UDP, between any addresses. What intent does not tell is None."""

    dscp: int
    priority: int
    queue: int
    lossless: bool
    rate_gbps: float | None = None
    cable_length_m: int | None = None
    pauses_only: bool = False
    """Lossless without ECN, so that mending `ecn` would not replace a WRED that drops."""


class Hazard(NamedTuple):
    """`kind` is `buffers`, `headroom`, `shaper`, `early-drop`, `rewrite`, `filter` or `policy`.

    It is not `certain` where the configuration alone does not tell whether it meets the flow.
    """

    kind: str
    what: str
    certain: bool = True


Hazards = Callable[[str, Flow], Iterable[Hazard]]
"""Those of one switch, for a port and a flow."""


class Rule(NamedTuple):
    """One line of a filter. `matches` is None where that depends on more than a Flow tells, such as addresses.

    `harm` is a verb, or None for a rule that lets the packet through as it is.
    """

    name: str
    matches: bool | None
    harm: str | None


def all_of(conditions: Iterable[bool | None]) -> bool | None:
    found = set(conditions)
    return False if False in found else None if None in found else True


def listed(number: int, text: str) -> bool:
    """Whether a list such as `80, 4000-5000 ssh` has the number."""
    ranges = re.findall(r"(?<![\w-])(\d+)(?: ?- ?(\d+))?(?![\w-])", text)
    return any(int(low) <= number <= int(high or low) for low, high in ranges)


def bits_per_s(text: str) -> float | None:
    """Of `10g`, `500mbps` or a bare number."""
    found = re.fullmatch(r"([\d.]+)([kmg]?)(?:bps)?", text.lower())
    return float(found[1]) * _PREFIXES[found[2]] if found else None


def filtered(name: str, rules: Iterable[Rule], *, drops_rest: bool, kind: str = "filter") -> Iterator[Hazard]:
    """The first rule that matches decides."""
    some_pass = False
    for rule in (*rules, Rule("its end", True, "drops" if drops_rest else None)):
        if rule.matches is not False and rule.harm:
            certain = bool(rule.matches and not some_pass)
            whose = "RoCE packets" if certain else "packets that may be the job's"
            yield Hazard(kind, f"{name} {rule.harm} {whose}, at {rule.name}", certain)
            return
        if rule.matches:
            return
        some_pass |= rule.matches is None


def shaped(flow: Flow, what: str, bits_per_s: float | None) -> Iterator[Hazard]:
    """A limit at or above the link's rate holds nothing back. One in packets, say, has no `bits_per_s`."""
    if bits_per_s is None or flow.rate_gbps is None:
        yield Hazard("shaper", f"{what} may hold it below the link's rate", certain=False)
    elif bits_per_s < flow.rate_gbps * 1e9:
        yield Hazard("shaper", f"{what} holds it to {bits_per_s / 1e9:g} of {flow.rate_gbps:g} Gb/s")


def shaped_to_percent(what: str, percent: float) -> Iterator[Hazard]:
    if percent < 100:
        yield Hazard("shaper", f"{what} holds it to {percent:g}% of the link")


def short_of_headroom(flow: Flow, what: str, headroom_bytes: int) -> Iterator[Hazard]:
    """No chip can do with less than one packet and what the cable holds, there and back."""
    in_flight = 2 * (flow.cable_length_m or 0) * _NS_PER_METRE * (flow.rate_gbps or 0) / 8
    if headroom_bytes < (least := round(in_flight) + _LARGEST_PACKET):
        yield Hazard("headroom", f"{what} leaves {headroom_bytes} bytes of headroom, and it needs over {least}")


def rewritten(flow: Flow, what: str, dscp: int | None) -> Iterator[Hazard]:
    """The next hop classifies by what this one writes. `dscp` is None where the configuration does not show it."""
    if dscp is None:
        yield Hazard("rewrite", f"{what} rewrites DSCP {flow.dscp} to a value that is not shown", certain=False)
    elif dscp != flow.dscp:
        yield Hazard("rewrite", f"{what} rewrites DSCP {flow.dscp} to {dscp}")
