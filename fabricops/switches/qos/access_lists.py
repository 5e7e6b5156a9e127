"""IPv4 access lists, as EOS and NX-OS write them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from fabricops.switches.platform import Tree
from fabricops.switches.qos.code_points import DSCP_NAMES
from fabricops.switches.qos.hazards import ROCE_PORT, UDP, Flow, Hazard, Rule, all_of, filtered

BINDING = r"(ip|mac) (?:port )?access-group (\S+)(?: (?:in|out))?"
_ENTRY = re.compile(r"(?:(\d+) )?(permit|deny) (.+)")
_ADDRESS = r"(any|(?:host|addrgroup) \S+|\S+/\d+|[\d.]+ [\d.]+)"
_PORTS = r"(?: (eq|neq|gt|lt|range|portgroup)((?: (?!any\b|host\b|addrgroup\b|dscp\b|log\b|ttl\b)[\w-]+(?![./\w-]))+))?"
_EXTENDED = re.compile(rf"(\w+) {_ADDRESS}{_PORTS} {_ADDRESS}{_PORTS}(.*)")


def bound_lists(lines: Tree, bindings: Iterable[str]) -> Tree:
    """Of a whole configuration, the entries of each list that one of these lines attaches."""
    names = {found[2] for line in bindings if (found := re.fullmatch(BINDING, line))}
    heads = (f"ip access-list {kind}{name}" for name in sorted(names) for kind in ("", "standard "))
    return {head: {line: {} for line in lines[head] if _ENTRY.fullmatch(line)} for head in heads if head in lines}


def hazards_of(lists: Tree, binding: str, flow: Flow) -> Iterator[Hazard]:
    """A list that is not defined, or is empty, filters nothing."""
    if not (found := re.fullmatch(BINDING, binding)):
        return
    if found[1] == "mac":
        yield Hazard("filter", f"`{binding}` may drop the job's frames", certain=False)
    elif lines := lists.get(f"ip access-list {found[2]}") or lists.get(f"ip access-list standard {found[2]}"):
        entries = sorted(filter(None, map(_ENTRY.fullmatch, lines)), key=lambda entry: int(entry[1] or 0))
        rules = (Rule(f"`{e[0]}`", _matches(e[3], flow), "drops" if e[2] == "deny" else None) for e in entries)
        yield from filtered(f"the access list {found[2]}", rules, drops_rest=True)


def _matches(words: str, flow: Flow) -> bool | None:
    words = re.sub(r" log$", "", words)
    if not (found := _EXTENDED.fullmatch(words)):
        return words == "any" or None
    protocol, source, source_test, _, destination, test, ports, rest = found.groups()
    conditions: list[bool | None] = [protocol in ("ip", "udp", str(UDP))]
    conditions += [address in ("any", "0.0.0.0/0") or None for address in (source, destination)]
    # A NIC takes its source ports from 49152 up, so a well-known one is not the job's.
    well_known = source_test == "eq" and all(not each.isdecimal() or int(each) < 1024 for each in found[4].split())
    conditions += [False if well_known else None] if source_test else []
    conditions += [_port_matches(test, ports.split())] if test else []
    if dscp := re.fullmatch(r" dscp (\w+)", rest):
        conditions.append(flow.dscp == (int(dscp[1]) if dscp[1].isdecimal() else DSCP_NAMES.get(dscp[1], 0)))
    elif rest:
        conditions.append(False if rest == " fragments" else None)
    return all_of(conditions)


def _port_matches(test: str, words: list[str]) -> bool | None:
    if test in ("eq", "neq"):
        return (str(ROCE_PORT) in words) == (test == "eq")
    if test == "portgroup" or not all(word.isdecimal() for word in words):
        return None
    low, high = int(words[0]), int(words[-1])
    return {"gt": low < ROCE_PORT, "lt": high > ROCE_PORT, "range": low <= ROCE_PORT <= high}[test]
