"""One notion of a host's name.

Intent, the inventory, a scheduler, LLDP and node descriptions each write a name in their own way: with a domain or
without, in either letter case. The same spelling always wins. Otherwise two names are one host's when their first
labels agree, and no other host could be meant.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable


def short_name(name: str) -> str:
    """`gpu001` of `gpu001.cluster.example`. An address stays whole."""
    return name if name.replace(".", "").isdigit() else name.partition(".")[0]


class HostNames:
    """Some hosts in one spelling, to be found by another."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._by_label: dict[str, list[str]] = defaultdict(list)
        for name in self._names:
            self._by_label[short_name(name).lower()].append(name)

    def find(self, other: str) -> str | None:
        """Our name for a host; None if it is none of these, or could be several."""
        if other in self._names:
            return other
        alike, lower = self._by_label.get(short_name(other).lower(), []), other.lower()
        if len(alike) > 1:
            same = [name for name in alike if name.lower() == lower]
            alike = same or [name for name in alike if _one_extends(name, other)]
        return alike[0] if len(alike) == 1 else None

    def spellings(self, name: str) -> set[str]:
        """One of these names, and its short form if that means the same host."""
        return {each for each in (name, short_name(name)) if self.find(each) == name}

    def pair(self, others: Iterable[str]) -> dict[str, str]:
        """Our name for each host of a list by which hosts are changed, so that two domains never pass for one.

        No host is paired twice: `gpu1.bmc` does not take `gpu1`'s place.
        """
        claims: dict[str, list[str]] = defaultdict(list)
        for other in others:
            if (ours := self.find(other)) and _one_extends(ours, other):
                claims[ours].append(other)
        closest = {ours: HostNames(theirs).find(ours) for ours, theirs in claims.items()}
        return {other: ours for ours, other in closest.items() if other}


def _one_extends(a: str, b: str) -> bool:
    """The two are the same, but for letter case and for more of a domain."""
    shorter, longer = sorted((f"{a}.".lower(), f"{b}.".lower()), key=len)
    return longer.startswith(shorter)
