"""NVUE's configuration: its YAML or its `nv set` lines to a tree with every range expanded, and back."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Iterator
from typing import Any

import yaml

from fabricops.model.limits import YAML_DEPTH
from fabricops.switches.platform import Tree
from fabricops.switches.platforms.cumulus import routing_lines
from fabricops.switches.readers import numbers
from fabricops.switches.trees import at, made

Keys = tuple[str, ...]
ON = ("on", "enable", "enabled")
_NUMBERED = ("dscp", "pcp", "switch-priority", "traffic-class")
_MEANINGFUL_WHEN_EMPTY = ("roce", "pfc-watchdog")
_KEPT_COMMAND = re.compile(
    r"^nv set ((?:qos|acl|interface \S+ (?:qos|acl|link (?:mtu|state)|bond member)|system hostname) .*)", re.M
)
_RENAMED_IN = (5, 15)
_PORTS_PER_COMMAND = 32
_MOST_NAMES = 65536


def recognises(text: str) -> bool:
    return bool(re.search(r'^- (header|set):\s*$|^nv set \S|\A\s*\[\s*\{\s*"(header|set)":', text, re.M))


def parse(text: str) -> Tree:
    header, settings = ({}, _from_commands(text)) if re.search("^nv set ", text, re.M) else _from_yaml(text)
    tree: Tree = {"qos": _expanded(at(settings, "qos"), ("qos",))}
    for names, body in at(settings, "interface").items():
        kept = {"qos": at(body, "qos"), "link": {k: v for k, v in at(body, "link").items() if k == "mtu"}}
        kept["link"] |= {"state": "down"} if "down" in at(body, "link").get("state", ()) else {}
        kept["bond"] = {"member": {port: {} for each in at(body, "bond", "member") for port in port_names(each)}}
        for name in port_names(names) if at(kept, "bond", "member") or re.search("swp|bond", names) else ():
            _merge(made(tree, "interface", name), _expanded(kept, ()))
            for acl, directions in _as_keys(at(body, "acl")).items():
                _merge(made(tree, "acl users", name, acl), directions)
                made(tree, "acl")[acl] = _as_keys(at(settings, "acl", acl))
    if "roce" in tree["qos"]:  # how a release spells "on" is of no interest
        roce = {key: value for key, value in at(tree, "qos", "roce").items() if value not in ON}
        tree["qos"]["roce"] = {"mode": "lossless"} | roce
    if release := re.search(r"\d+\.\d+[.\d]*", str(header.get("version"))):
        tree["release"] = release[0]
    if hostname := at(settings, "system").get("hostname"):
        tree["hostname"] = str(hostname)
    return tree | routing_lines.kept(text, settings, port_names)


def unparse(tree: Tree) -> str:
    settings = {key: tree[key] for key in ("acl", "interface", "qos") if tree.get(key)}
    if users := at(tree, "acl users"):
        settings["interface"] = {
            n: body | ({"acl": users[n]} if n in users else {}) for n, body in tree["interface"].items()
        }
    settings |= {"system": {"hostname": tree["hostname"]}} if "hostname" in tree else {}
    header = [{"header": {"version": f"Cumulus Linux {tree['release']}"}}] if "release" in tree else []
    parts = [*header, {"set": settings or {"qos": {}}}, *routing_lines.shown(tree)]
    return yaml.dump(parts, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))


def port_names(text: str) -> list[str]:
    """`swp1-4,6,swp9s0-1` as a list."""
    names: list[str] = []
    for part in text.split(","):
        if names and part[:1].isdigit():
            part = re.sub(r"\d+$", "", names[-1]) + part
        pieces = re.split(r"(\d+-\d+)", part) if re.fullmatch(r"(swp|bond)[\ds-]+", part) else [part]
        choices = [map(str, numbers(piece)) if index % 2 else [piece] for index, piece in enumerate(pieces)]
        names += map("".join, itertools.islice(itertools.product(*choices), _MOST_NAMES))
    return names


def _from_yaml(text: str) -> tuple[Tree, Tree]:
    start = re.search(r"^(- (header|set):|\[)", text, re.M)
    if not start:
        raise ValueError("it has no `set` section")
    parts: Tree = {}
    for part in _load(text[start.start() :]):
        _merge(parts, part)
    if not at(parts, "set"):
        raise ValueError("it has no `set` section")
    return at(parts, "header"), at(parts, "set")


def _load(text: str) -> Any:
    """Every value stays text, since YAML would make a boolean of `on`. Errors quote nothing: it holds secrets."""
    stack: list[list[Any]] = [[]]
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append([])
            elif isinstance(event, yaml.CollectionEndEvent):
                items = stack.pop()
                is_mapping = isinstance(event, yaml.MappingEndEvent)
                stack[-1].append(dict(zip(items[::2], items[1::2], strict=True)) if is_mapping else items)
            elif isinstance(event, yaml.ScalarEvent):
                stack[-1].append(event.value)
            if isinstance(event, yaml.AliasEvent) or len(stack) > YAML_DEPTH:
                raise ValueError("it has aliases, or nests too deeply")
    except yaml.YAMLError:
        raise ValueError("it is not valid YAML") from None
    return stack[0][0]


def _from_commands(text: str) -> Tree:
    settings: Tree = {}
    for line in _KEPT_COMMAND.findall(text):
        *keys, last = words = shlex.split(line)
        is_member = keys[-1] == "member" or (keys[-1] == "switch-priority" and "mapping" not in keys)
        if is_member or "acl" in words[:3] or last in _MEANINGFUL_WHEN_EMPTY:
            made(settings, *words)
        else:
            made(settings, *keys[:-1])[keys[-1]] = last
    return settings


def _expanded(body: Tree, keys: Keys) -> Tree:
    found: Tree = {}
    for key, value in body.items():
        is_numbered = keys and keys[-1] in _NUMBERED and key[:1].isdigit()
        for name in map(str, numbers(key)) if is_numbered else [key]:
            inner = _expanded(value, (*keys, name)) if isinstance(value, dict) else str(value)
            if inner or name in _MEANINGFUL_WHEN_EMPTY or keys[-1:] in (("switch-priority",), ("member",)):
                _merge(found, {name: inner})
    return found


def _as_keys(body: Tree) -> Tree:
    """With each value as one more key, since `nv set` lines do not tell a value from a member. Remarks go."""
    return {key: _as_keys(v) if isinstance(v, dict) else {str(v): {}} for key, v in body.items() if key != "remark"}


def _merge(into: Tree, other: Tree) -> None:
    for key, value in other.items():
        if isinstance(value, dict):
            _merge(into.setdefault(key, {}), value)
        else:
            into[key] = value


def commands(before: Tree, after: Tree) -> list[str]:
    """Ports that change alike share a command, since each takes NVUE about a second."""
    lines = list(_preset(before, after))
    old, new = ({key: value for key, value in at(tree, "qos").items() if key != "roce"} for tree in (before, after))
    lines += [f"nv {verb} qos {shlex.join(words)}" for verb, words in _changes(old, new, ())]
    by_change: dict[tuple[str, Keys], list[str]] = {}
    for port in {**at(before, "interface"), **at(after, "interface")}:
        for change in _changes(at(before, "interface", port), at(after, "interface", port), ()):
            by_change.setdefault(change, []).append(port)
    for (verb, words), ports in by_change.items():
        for start in range(0, len(ports), _PORTS_PER_COMMAND):
            lines.append(f"nv {verb} interface {shlex.join([','.join(ports[start:][:_PORTS_PER_COMMAND]), *words])}")
    return [*lines, *routing_lines.changes(before, after, release_of(before) >= _RENAMED_IN)]


def release_of(tree: Tree) -> tuple[int, ...]:
    return tuple(map(int, tree.get("release", "0.0").split(".")[:2]))


def _preset(before: Tree, after: Tree) -> Iterator[str]:
    old, new = at(before, "qos", "roce"), at(after, "qos", "roce")
    if old and not new:
        yield "nv unset qos roce"
    elif old != new:
        yield f"nv set qos roce mode {shlex.quote(new['mode'])}"
        if release_of(before) >= _RENAMED_IN or "state" in old | new:
            yield f"nv set qos roce state {'disabled' if 'state' in new else 'enabled'}"
        elif "release" in before or "enable" in old | new:
            yield f"nv set qos roce enable {'off' if 'enable' in new else 'on'}"


def _changes(before: Tree, after: Tree, keys: Keys) -> Iterator[tuple[str, Keys]]:
    """Nothing as wide as `link` is ever unset: it holds more than the tree shows."""
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if new is None and keys:
            yield "unset", (*keys, key)
        elif not isinstance(new, str):
            yield from _changes(old or {}, new or {}, (*keys, key))
            if old is None and not new and keys:
                yield "set", (*keys, key)
        elif new != old:
            yield "set", (*keys, key, new)
