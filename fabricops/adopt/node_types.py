"""Node types: hosts that have the same NICs and settings."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from fabricops.adopt.cabling import Cabling
from fabricops.adopt.patterns import RAILS, UPLINKS
from fabricops.adopt.survey import Outlier, Survey, commonest, stem
from fabricops.model.hostlist import compress, expand, natural_key
from fabricops.model.sections.cabling import End
from fabricops.model.sections.nodes import Nic

# So many NICs of one host on one fabric are rails even where they share a leaf.
_MANY_NICS = 4
_WIDTH = 90


def settled_nics(survey: Survey, cablings: Sequence[Cabling]) -> dict[End, Nic]:
    """The NICs that intent declares: those that were found, and those that a host's rule expects of it."""
    planned = {end for cabling in cablings for cable in cabling.planned for end in (cable.a, cable.b)}
    nics = {end: nic for end, nic in survey.nics.items() if end in planned or nic.pci or nic.device}
    cabled = {end.device for end in nics}
    nics |= {end: nic for end, nic in survey.nics.items() if end.device in cabled - survey.unnamed}
    on_rails = set()
    for pattern in (pattern for cabling in cablings for pattern in cabling.patterns if pattern.kind != UPLINKS):
        for column in pattern.columns:
            ends = [End(host, column.port) for host in pattern.rows.values()]
            like = [nics[end] for end in ends if end in nics] or [
                nic for end, nic in survey.nics.items() if end.port == column.port
            ]
            model = commonest([nic for nic in like if nic.pci] or like)
            nics |= {end: model for end in ends if end not in nics or (model.pci and not nics[end].pci)}
            on_rails |= set(ends) if pattern.kind == RAILS else set()
    return _with_rails(survey, nics, on_rails)


def _with_rails(survey: Survey, nics: Mapping[End, Nic], on_rails: Collection[End]) -> dict[End, Nic]:
    """A host that no rail rule covers, such as the first of a new rack, has the rails of its namesakes."""
    groups = defaultdict(list)
    for end in sorted(nics, key=lambda end: (natural_key(end.device), natural_key(end.port))):
        bonds = survey.settings.get(end.device, {}).get("bonds", {}).values()
        if not any(end.port in bond["members"] for bond in bonds):
            groups[end.device, nics[end].fabric].append(end)
    kinds = defaultdict(list)
    for (host, _), ends in groups.items():
        kinds[stem(host), *(nics[end] for end in ends)].append(ends)
    numbered = dict(nics)
    for hosts in kinds.values():
        ruled = [tuple(end.port for end in ends if end in on_rails) for ends in hosts]
        every = tuple(end.port for end in hosts[0]) if len(hosts[0]) >= _MANY_NICS else ()
        usual = commonest(filter(None, ruled)) if any(ruled) else every
        for ends, own in zip(hosts, ruled, strict=True):
            rails = [End(ends[0].device, port) for port in own or usual]
            numbered |= {end: replace(nics[end], rail=rail) for rail, end in enumerate(rails)}
    return numbered


class NodeTypes:
    """`members` has the hosts of each type, and `entries` each type as intent writes it."""

    def __init__(self, survey: Survey, nics: Mapping[End, Nic]) -> None:
        self._survey = survey
        own: dict[str, dict[str, Nic]] = defaultdict(dict)
        for end in sorted(nics, key=lambda end: natural_key(end.port)):
            own[end.device][end.port] = nics[end]
        alike = defaultdict(list)
        for host in sorted(own, key=natural_key):
            alike[tuple(own[host].values()), json.dumps(survey.settings.get(host), sort_keys=True)].append(host)
        # A host that was not read joins the hosts that have its NICs.
        for key in [key for key, hosts in alike.items() if hosts[0] not in survey.settings]:
            peers = [other for other in alike if other[0] == key[0] and other != key]
            if peers:
                alike[max(peers, key=lambda other: len(alike[other]))] += alike.pop(key)
        self.members: dict[str, list[str]] = {}
        self.entries: dict[str, dict[str, Any]] = {}
        self.outliers: list[Outlier] = []
        for hosts in sorted(alike.values(), key=len, reverse=True):
            name = self._name(hosts)
            self.members[name] = hosts
            entry = survey.settings.get(hosts[0], {}) | self._firmware(hosts, own[hosts[0]])
            self.entries[name] = entry | {"nics": {key: _entry(nic) for key, nic in own[hosts[0]].items()}}

    def _name(self, hosts: Sequence[str]) -> str:
        """The longest word that most of its hosts have in their names."""
        words = Counter(word for host in hosts for word in dict.fromkeys(re.findall(r"[a-z]+", host.lower())))
        word = max(words, key=lambda word: (len(word) > 1, words[word], len(word)), default="node")
        word = "unnamed" if hosts[0] in self._survey.unnamed else word if 2 * words[word] > len(hosts) else "node"
        names = (f"{word}-{number}" if number > 1 else word for number in range(1, len(self.members) + 2))
        return next(name for name in names if name not in self.members)

    def _firmware(self, hosts: Sequence[str], nics: Collection[str]) -> dict[str, Any]:
        found: dict[str, dict[End, str]] = defaultdict(dict)
        for end in (End(host, nic) for host in hosts for nic in nics):
            if board := self._survey.boards.get(end):
                found[board[0]][end] = board[1]
        boards = {}
        for psid, versions in sorted(found.items()):
            usual = commonest(sorted(versions.values(), key=natural_key, reverse=True))
            boards[psid] = {"version": usual}
            self.outliers += [
                Outlier("firmware", str(end), f"has {version}, and most boards {psid} of its node type have {usual}")
                for end, version in versions.items()
                if version != usual
            ]
        return {"firmware": {"managed": False, "boards": boards}} if boards else {}

    def nodes(self, absent: Collection[str]) -> dict[str, dict[str, str]]:
        nodes: dict[str, dict[str, str]] = {}
        for name, hosts in self.members.items():
            for gone in (False, True):
                entry = {"type": name} | ({"state": "absent"} if gone else {})
                own = [host for host in hosts if (host in absent) == gone]
                if hosts[0] in self._survey.unnamed:  # their GUIDs make no ranges
                    nodes |= {",".join(sorted(own)[at : at + 4]): entry for at in range(0, len(own), 4)}
                else:
                    nodes |= dict.fromkeys(short_hostlists(own), entry)
        return nodes


def _entry(nic: Nic) -> dict[str, Any]:
    values = asdict(nic) | {"description": nic.description[0] if len(nic.description) == 1 else list(nic.description)}
    keys = ("pci", "device", "interface", "description", "port", "fabric", "rail", "rate_gbps")
    return {key: values[key] for key in keys if values[key] not in (None, []) and (key, values[key]) != ("port", 1)}


def short_hostlists(names: Collection[str]) -> Iterator[str]:
    """Hostlists that together have these names, each short enough for a line."""
    for line in packed(hostlist_parts(compress(names))):
        if len(line) > 2 * _WIDTH:  # one prefix with many gaps
            own = expand(line)
            halves = (own[: len(own) // 2], own[len(own) // 2 :])
            yield from (part for half in halves for part in short_hostlists(half)) if own[1:] else own
        else:
            yield line


def hostlist_parts(hostlist: str) -> list[str]:
    return re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hostlist)


def packed(parts: Sequence[str], separator: str = ",") -> list[str]:
    """The parts, joined into lines."""
    lines: list[str] = []
    for part in parts:
        if lines and len(lines[-1]) + len(part) < _WIDTH:
            lines[-1] += separator + part
        else:
            lines.append(part)
    return lines
