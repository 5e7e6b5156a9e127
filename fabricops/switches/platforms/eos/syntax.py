"""EOS's configuration as a tree, and the difference of two as commands.

A block (a port, a profile, a queue, or `global`) maps the name of each setting to its line, and the head of each
queue to a block. `dscp` and `queues` hold the entries of the two maps that are not the default. ON_THE_PATH holds the
access lists, traffic policies and rewriting, as nested lines that are read and never edited.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.eos import routing_lines
from fabricops.switches.qos import access_lists
from fabricops.switches.readers import numbers, within
from fabricops.switches.routing.lines import printed
from fabricops.switches.state import DSCPS, PRIORITIES
from fabricops.switches.trees import at, indented, made

PFC = "priority-flow-control"
WATCHDOG = f"{PFC} pause watchdog"
# Name, the lines that set it, and the line that takes it back; \1 is the pattern's group.
_SETTINGS = (
    ("switchport", "(?:no )?switchport", "default switchport"),
    ("channel", r"channel-group \d+ mode .*", "no channel-group"),
    ("shutdown", "shutdown", "no shutdown"),
    ("mtu", r"mtu \S+", "no mtu"),
    ("l2 mtu", r"l2 mtu \S+", "no l2 mtu"),
    ("l2 mru", r"l2 mru \S+", "no l2 mru"),
    ("profile", r"service-profile (\S+)", r"no service-profile \1"),
    ("policy", r"service-policy type qos input (\S+)", r"no service-policy type qos input \1"),
    ("trust", r"qos trust \w+|no qos trust", "default qos trust"),
    ("pfc", f"{PFC} on", f"no {PFC}"),
    (r"pfc \1", rf"{PFC} priority (\d) (?:no-)?drop", rf"no {PFC} priority \1"),
    ("unwatched", f"no {WATCHDOG}", WATCHDOG),
    ("port action", f"{WATCHDOG} port action .+", f"no {WATCHDOG} port action"),
    ("port timer", f"{WATCHDOG} port timer .+", f"no {WATCHDOG} port timer"),
    ("priority", "no priority|priority strict", "default priority"),
    ("bandwidth", r"bandwidth percent \S+", "no bandwidth percent"),
    ("ecn", "random-detect ecn minimum-threshold .+", "no random-detect ecn minimum-threshold"),
    ("ecn count", "random-detect ecn count", "no random-detect ecn count"),
)
_GLOBALS = (
    ("pfc off", f"{PFC} all off", f"no {PFC} all off"),
    (r"\1", rf"{WATCHDOG} default (timeout|recovery-time|polling-interval) \S+", rf"no {WATCHDOG} default \1"),
    ("action", rf"{WATCHDOG} action \S+", f"no {WATCHDOG} action"),
    ("routed", "switchport default mode routed", "no switchport default mode"),
)
_QUEUE = re.compile(r"(?:uc-|mc-)?tx-queue \d+")
_MARKS = re.compile(
    r"^! (device: .*EOS|boot system flash:.*\.swi)|^!RANCID-CONTENT-TYPE: arista"
    r"|^qos (profile \S+$|map dscp .* to traffic-class)"
    r"|^   (service-profile |priority-flow-control on$|(uc-)?tx-queue \d)|^! Command: show (running|startup)-config"
    r"|^(transceiver qsfp default-mode|service routing protocols model) ",
    re.M,
)
_INDENT = "   "
ON_THE_PATH = "on the path"
_MAY_HARM = re.compile(
    rf"(?:shape rate|random-detect drop|traffic-policy (?:in|out)put|service-policy type pbr) .+|{access_lists.BINDING}"
)


def default_class(dscp: int) -> int:
    """Eight values to a class, with the lowest two classes swapped."""
    return dscp // 8 ^ 1 if dscp < 16 else dscp // 8


def recognises(text: str) -> bool:
    return bool(_MARKS.search(text))


@lru_cache(maxsize=4096)
def _setting(line: str) -> tuple[str, str] | None:
    for name, pattern, removal in (*_SETTINGS, *_GLOBALS):
        if found := re.fullmatch(pattern, line):
            return found.expand(name), found.expand(removal)
    return None


def parse(text: str) -> Tree:
    tree: Tree = {}
    lines = indented(re.sub(r"(?ms)^banner \w+\n.*?^EOF$", "", text))
    for head, body in lines.items():
        if found := re.fullmatch(r"interface ((?:Ethernet|Port-Channel)[\d/]+|defaults)", head):
            made(tree, "ports")[found[1]] = _block(body, whole=False)
        elif found := re.fullmatch(r"qos profile (\S+)", head):
            made(tree, "profiles")[found[1]] = _block(body, whole=True)
        elif found := re.fullmatch(r"policy-map type (?:quality-of-service|qos) (\S+)", head):
            if any(line.startswith(("set ", "police ", "drop")) for lines in body.values() for line in lines):
                made(tree, "classifying")[found[1]] = "yes"
        elif found := re.fullmatch(
            r"qos map (dscp|traffic-class) (.+) to (traffic-class|(?:uc-)?tx-queue) (\S+).*", head
        ):
            _map(tree, found[1], numbers(found[2].replace(" - ", "-")), within(found[4], PRIORITIES))
        elif found := re.fullmatch(r"hostname (\S+)", head):
            tree["hostname"] = found[1]
        elif any(re.fullmatch(pattern, head) for _, pattern, _ in _GLOBALS) and (setting := _setting(head)):
            made(tree, "global")[setting[0]] = head
    if not tree:
        raise ValueError("it has neither interfaces nor QoS")
    if path := _on_the_path(lines, tree):
        tree[ON_THE_PATH] = path
    return tree | routing_lines.kept(lines)


def _on_the_path(lines: Tree, tree: Tree) -> Tree:
    path = access_lists.bound_lists(lines, (line for block in at(tree, "ports").values() for line in block))
    if "qos rewrite dscp" in lines:
        path |= {
            line: {} for line in lines if re.fullmatch(r"qos rewrite dscp|qos map traffic-class .+ to dscp .+", line)
        }
    if policies := {
        k: v for k, v in at(lines, "traffic-policies").items() if k.startswith(("traffic-policy ", "vrf "))
    }:
        path["traffic-policies"] = policies
    return path


def _map(tree: Tree, source: str, values: list[int], to: int) -> None:
    for value in values:
        if source == "dscp" and to != default_class(within(value, DSCPS)):
            made(tree, "dscp")[str(value)] = str(to)
        elif source != "dscp" and to != within(value, PRIORITIES):
            made(tree, "queues")[str(value)] = str(to)


def _block(lines: Tree, *, whole: bool) -> Tree:
    """A profile is kept `whole`, so that our variant of it loses nothing."""
    block: Tree = {}
    for line, inner in lines.items():
        if _QUEUE.fullmatch(line):
            block |= {line: queue} if (queue := _block(inner, whole=whole)) else {}
        elif setting := _setting(line):
            block[setting[0]] = line
        elif line.startswith("ip address "):
            block["switchport"] = "no switchport"
        elif whole or _MAY_HARM.fullmatch(line):
            block[line] = line
    return block


def unparse(tree: Tree) -> str:
    lines = ["! Command: show running-config", *([f"hostname {tree['hostname']}"] if "hostname" in tree else [])]
    lines += [*commands({}, tree), *routing_lines.shown(tree)]
    lines += printed(at(tree, ON_THE_PATH), _INDENT)
    for name in at(tree, "classifying"):
        lines += [f"policy-map type quality-of-service {name}", "   class elided", "      set elided"]
    return "\n".join(lines)


def commands(before: Tree, after: Tree) -> list[str]:
    """Profiles are made before ports take them, and removed after ports have let go."""
    lines = list(_blocks("qos profile", at(before, "profiles"), at(after, "profiles")))
    lines += _blocks("interface", at(before, "ports"), at(after, "ports"))
    lines += [f"no qos profile {name}" for name in at(before, "profiles") if name not in at(after, "profiles")]
    for key, form in (("dscp", "dscp {} to traffic-class {}"), ("queues", "traffic-class {} to tx-queue {}")):
        old, new = at(before, key), at(after, key)
        for value in sorted((each for each in {**old, **new} if old.get(each) != new.get(each)), key=int):
            default = default_class(int(value)) if key == "dscp" else value
            lines.append("qos map " + form.format(value, new.get(value, default)))
    return [*lines, *_changes(at(before, "global"), at(after, "global"), ""), *routing_lines.changes(before, after)]


def _blocks(kind: str, before: Tree, after: Tree) -> Iterator[str]:
    for name, block in after.items():
        if (lines := list(_changes(at(before, name), block, _INDENT))) or name not in before:
            yield from (f"{kind} {name}", *lines)


def _changes(before: Tree, after: Tree, indent: str) -> Iterator[str]:
    for name, line in before.items():
        replaced = name in ("profile", "policy") and after.get(name) != line
        if isinstance(line, str) and (name not in after or replaced):
            setting = _setting(line)
            yield indent + (setting[1] if setting else f"default {line.removeprefix('no ')}")
    yield from (indent + line for name, line in after.items() if isinstance(line, str) and before.get(name) != line)
    for head in sorted(name for name in {**before, **after} if _QUEUE.fullmatch(name)):
        if lines := list(_changes(at(before, head), at(after, head), indent + _INDENT)):
            yield from (indent + head, *lines)
