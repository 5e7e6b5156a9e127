"""The QoS part of a Junos configuration, in braces or as `set` lines, as a Tree.

each of KINDS    by name: its statements
bindings         `class-of-service interfaces`, by name or wildcard: the last word of each statement, by the others
interfaces       the same for what matters of `interfaces`; a statement without a value has ""
elsewhere        signs of what may overrule these: groups, ranges of interfaces, and filters that classify
ON_THE_PATH      whole statements that are read and never edited: buffers, shaping, rewriting and the ports' filters
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.junos import routing_lines
from fabricops.switches.trees import at, made

CLASSES, CLASSIFIERS, ALIASES = "forwarding-classes class", "classifiers dscp", "code-point-aliases dscp"
PROFILES, MAPS, SCHEDULERS = "congestion-notification-profile", "scheduler-maps", "schedulers"
DROP_PROFILES = "drop-profiles"
KINDS = (ALIASES, CLASSES, CLASSIFIERS, DROP_PROFILES, SCHEDULERS, MAPS, PROFILES)
HOLDERS = {"bindings": "class-of-service interfaces", "interfaces": "interfaces"}
ON_THE_PATH, BY_QUEUE = "on the path", "class-of-service forwarding-classes queue "
_MAY_HARM = re.compile(
    rf"{BY_QUEUE}|class-of-service (?:shared-buffer|rewrite-rules|traffic-control-profiles) "
    r"|interfaces (?:[a-z]+-[\d/:]+|ae\d+) unit \d+ family (?:inet|ethernet-switching) filter (?:in|out)put"
)
_TERM = re.compile(r"firewall (?:family (?:inet|ethernet-switching) )?filter (\S+) term (?!.*forwarding-class$)")
_OBJECT = re.compile(rf"class-of-service ({'|'.join(KINDS)}) (\S+) ?(.*)")
_PORT = re.compile(r"interfaces ((?:et|xe|ge|mge)-[\d/:]+|ae\d+)(?: (.*))?")
_VALUED = re.compile(
    r"((?:unit \d+ family inet )?mtu|\w*ether-options 802\.3ad|unit \d+ family inet filter input) (\S+)"
)
_FLAG = re.compile(r"(?:flexible-)?vlan-tagging|unit \d+ family ethernet-switching|number-of-sub-ports|disable$")
_ELSEWHERE = re.compile(
    r"groups \S+ (?:class-of-service|interfaces \S+ mtu)|interfaces interface-range \S+ mtu"
    r"|firewall (?:family inet )?filter \S+ term \S+ then forwarding-class"
)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|/\*.*?\*/|#[^\n]*|[{};]|[^\s{};"]+', re.S)
_AS_CLASS = r"\1 class \3 queue-num \2"
_TOP = "system|chassis|interfaces|class-of-service|protocols"
_SIGNS = re.compile(rf"^(?:(?:{_TOP}) \{{\s*$|set (?:class-of-service|interfaces [a-z]+-\d|system host-name ))", re.M)
_PROMPT = re.compile(r"^(?:\{\w+(?::\d+)?\}.*|\[edit.*\]\s*|\S+@\S+[>#].*)$", re.M)


def recognises(text: str) -> bool:
    return bool(_SIGNS.search(text))


def parse(text: str) -> Tree:
    tree: Tree = {}
    text = _PROMPT.sub("", text)
    statements = list(_set_lines(text) if re.search(r"^set \S", text, re.M) else _in_braces(text))
    if not statements:
        raise ValueError("it holds no statement")
    for statement in statements:
        routing_lines.keep(tree, statement)
        _keep(tree, re.sub(r"^(class-of-service forwarding-classes) queue (\d) (\S+)", _AS_CLASS, statement))
    return tree | _on_the_path(statements)


def _on_the_path(statements: list[str]) -> Tree:
    kept = [each for each in statements if _MAY_HARM.match(each)]
    names = {word for each in kept if each.startswith("interfaces ") for word in each.split()[7:]}
    kept += [each for each in statements if (term := _TERM.match(each)) and term[1] in names]
    return {ON_THE_PATH: dict.fromkeys(kept, "")} if kept else {}


def unparse(tree: Tree) -> str:
    lines = ["system host-name unknown", *at(tree, "elsewhere"), *routing_lines.shown(tree)]
    lines += at(tree, ON_THE_PATH)
    for kind in KINDS:
        for name, body in at(tree, kind).items():
            lines += definition(kind, name, body)
    for holder, path in HOLDERS.items():
        for name, slots in at(tree, holder).items():
            lines += [f"{path} {name} {slot} {value}" for slot, value in slots.items()] or [f"{path} {name}"]
    return "".join(f"set {line.rstrip()}\n" for line in lines)


def definition(kind: str, name: str, body: list[str]) -> list[str]:
    return [f"class-of-service {kind} {name} {line}".rstrip() for line in body or [""]]


def _keep(tree: Tree, statement: str) -> None:
    if found := _OBJECT.fullmatch(statement):
        body = made(tree, found[1]).setdefault(found[2], [])
        body += [found[3]] if found[3] and (found[1] != CLASSES or found[3] not in body) else []
    elif found := re.fullmatch(r"class-of-service interfaces (\S+) (.+) (\S+)", statement):
        made(tree, "bindings", found[1])[found[2]] = found[3]
    elif found := _PORT.fullmatch(statement):
        slots = made(tree, "interfaces", found[1])
        if valued := _VALUED.fullmatch(found[2] or ""):
            slots[valued[1]] = valued[2]
        elif flag := _FLAG.match(found[2] or ""):
            slots[flag[0]] = ""
    elif found := _ELSEWHERE.match(statement):
        made(tree, "elsewhere")[found[0]] = ""


def _set_lines(text: str) -> Iterator[str]:
    lines = [line.split() for line in text.splitlines()]
    inactive = tuple(" ".join([*words[1:], ""]) for words in lines if words[:1] == ["deactivate"])
    statements = (" ".join(words[1:]) for words in lines if words[:1] == ["set"])
    return (statement for statement in statements if not f"{statement} ".startswith(inactive))


def _in_braces(text: str) -> Iterator[str]:
    """Each active statement, with the words that lead to it."""
    path: list[list[str]] = []
    words: list[str] = []
    for token in _TOKEN.findall(text):
        if token == "{":
            path, words = [*path, words], []
        elif token == "}":
            if words or not path:
                raise ValueError("a brace closes what is not open or not finished")
            path.pop()
        elif token == ";":
            whole, words = [word for level in (*path, words) for word in level], []
            if "inactive:" not in whole:
                yield " ".join(word for word in whole if word not in ("protect:", "replace:"))
        elif not token.startswith(("#", "/*")):
            words.append(token)
    if path or words:
        raise ValueError("it ends in the middle of a block, as if cut short")
