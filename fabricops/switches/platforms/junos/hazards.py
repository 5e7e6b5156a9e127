"""What else on Junos would drop or demote a flow: shared buffers, shapers, rewrite rules and firewall filters."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.junos import meaning, text
from fabricops.switches.platforms.junos.meaning import values_after
from fabricops.switches.qos.code_points import DSCP_NAMES
from fabricops.switches.qos.hazards import (
    ROCE_PORT,
    UDP,
    Flow,
    Hazard,
    Hazards,
    Rule,
    all_of,
    bits_per_s,
    filtered,
    listed,
    rewritten,
    shaped,
    shaped_to_percent,
)
from fabricops.switches.trees import at

_OTHER_TRAFFIC = ("tcp-established", "tcp-flags", "tcp-initial", "icmp-type", "icmp-code", "is-fragment", "arp-type")
_HARMLESS = (
    "accept",
    "count",
    "log",
    "syslog",
    "sample",
    "port-mirror",
    "port-mirror-instance",
    "next",
    "loss-priority",
)


def hazards(tree: Tree) -> Hazards:
    statements = list(at(tree, text.ON_THE_PATH))

    @cache
    def under(pattern: str) -> list[str]:
        """What follows, in the statements that start so."""
        return [found[1] for each in statements if (found := re.fullmatch(rf"{pattern} (.+)", each))]

    # By port, and by unit and direction. Only the last filter of a list ends with a silent discard.
    filters: dict[str, dict[str, tuple[str, ...]]] = {}
    for words in map(str.split, under("interfaces")):
        chains, place = filters.setdefault(words[0], {}), " ".join(words[:7])
        chains[place] = (*chains.get(place, ()), *(name for name in words[7:] if name not in "[]"))

    @cache
    def shared(pairs: tuple[tuple[str, str], ...], chains: tuple[tuple[str, ...], ...], flow: Flow) -> list[Hazard]:
        binding = dict(pairs)
        classifier = next((binding[slot] for slot in meaning.classifier_slots(binding)), None)
        kind = meaning.classified(tree, classifier).get(flow.dscp, meaning.BEST_EFFORT)
        scheduler = meaning.schedulers_of(tree, binding.get(meaning.MAP_SLOT)).get(kind)
        found = list(_pools(under("class-of-service shared-buffer"), flow))
        found += _limits(f"the scheduler {scheduler}", meaning.body(tree, text.SCHEDULERS, scheduler), flow)
        found += _limits("the port", [" ".join(pair) for pair in pairs], flow)
        for slot, name in pairs:
            if slot.endswith("output-traffic-control-profile"):
                # That of a unit, or of a set of classes, may be for other traffic.
                limits = _limits(name, under(f"class-of-service traffic-control-profiles {re.escape(name)}"), flow)
                found += (each._replace(certain=each.certain and " " not in slot) for each in limits)
            elif rule := re.fullmatch(r"(?:unit \S+ )?rewrite-rules (dscp|inet-precedence)", slot):
                lines = under(f"class-of-service rewrite-rules {rule[1]} {re.escape(name)}")
                found += _rewrites(tree, name, lines, kind, flow)
        for names in chains:
            bodies = [under(rf"firewall (?:family \S+ )?filter {re.escape(name)} term") for name in names]
            rules = (rule for body in bodies for rule in _terms(body, kind, flow))
            found += filtered(f"the filter {', '.join(names)}", rules, drops_rest=all(bodies))
        return found

    def of(port: str, flow: Flow) -> list[Hazard]:
        holder = meaning.bundle_of(tree, port) or port
        bindings = reversed(meaning.matching_bindings(tree, holder))
        binding = {slot: value for each in bindings for slot, value in each.items()}
        return shared(tuple(binding.items()), tuple(filters.get(holder, {}).values()), flow)

    return of


def _pools(lines: list[str], flow: Flow) -> Iterator[Hazard]:
    partition = "lossless(?:-headroom)?" if flow.lossless else "lossy"
    for line in lines:
        if re.fullmatch(rf"(?:(?:in|e)gress )?(?:buffer-partition {partition} )?percent 0", line):
            yield Hazard("buffers", f"`shared-buffer {line}` leaves it no buffer")


def _limits(whose: str, lines: list[str], flow: Flow) -> Iterator[Hazard]:
    is_capped = any(re.match(r"transmit-rate .*(exact|rate-limit)", line) for line in lines)
    for line in lines:
        found = re.match(r"(shaping|transmit)-rate (percent )?(\d\S*)", line)
        if found and (found[1] == "shaping" or is_capped):
            what = f"`{line}` of {whose}"
            yield from (
                shaped_to_percent(what, float(found[3])) if found[2] else shaped(flow, what, bits_per_s(found[3]))
            )


def _rewrites(tree: Tree, name: str, lines: list[str], kind: str, flow: Flow) -> Iterator[Hazard]:
    words = values_after(f"forwarding-class {re.escape(kind)} loss-priority low code-point", lines)
    if words and not re.fullmatch("[01]{3}", words[0]):
        yield from rewritten(flow, f"the rewrite rule {name}", meaning.code_point(tree, words[0]))
    elif words or name == "default" or values_after("import", lines):
        yield from rewritten(flow, f"the rewrite rule {name}", None)


def _terms(lines: list[str], kind: str, flow: Flow) -> Iterator[Rule]:
    terms: dict[str, dict[str, dict[str, list[str]]]] = {}
    for name, part, key, *values in (words for words in map(str.split, lines) if len(words) > 2):
        terms.setdefault(name, {}).setdefault(part, {}).setdefault(key, []).extend(v for v in values if v not in "[]")
    for name, term in terms.items():
        matches = all_of(_matches(key, values, flow) for key, values in term.get("from", {}).items())
        actions = {key: values for key, values in term.get("then", {}).items() if key not in _HARMLESS}
        if actions.get("forwarding-class") == [kind]:
            del actions["forwarding-class"]
        if "discard" in actions or "reject" in actions:
            yield Rule(f"the term {name}", matches, "drops")
        elif actions:
            yield Rule(f"the term {name}", matches and None, f"does `{next(iter(actions))}` to")
        elif "next" not in term.get("then", {}):
            yield Rule(f"the term {name}", matches, None)


def _matches(key: str, values: list[str], flow: Flow) -> bool | None:
    if key.endswith("-except"):
        found = _matches(key.removesuffix("-except"), values, flow)
        return None if found is None else not found
    if key in ("protocol", "ip-protocol"):
        return "udp" in values or str(UDP) in values
    if key in ("destination-port", "port", "source-port"):
        if key != "source-port" and listed(ROCE_PORT, " ".join(values)):
            return True
        is_high = any(int(number) >= 1024 for number in re.findall(r"\b\d+\b", " ".join(values)))
        return None if key != "destination-port" and is_high else False
    if key == "dscp":
        return listed(flow.dscp, " ".join(values)) or any(DSCP_NAMES.get(each) == flow.dscp for each in values)
    if key == "destination-mac-address" and all(int(each[:2], 16) & 1 for each in values):
        return False
    return False if key in _OTHER_TRAFFIC else values == ["0.0.0.0/0"] or None
