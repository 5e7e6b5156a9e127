"""The values of `fabricops.model` as JSON and back, so that a node's part of the Site can travel to it."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Mapping
from enum import Enum
from typing import Any

from fabricops.model.sections.nodes import Node
from fabricops.model.site import Site

VERSION = 1
_MODEL = "fabricops.model."


def _name(value: Any) -> str:
    return f"{type(value).__module__.removeprefix(_MODEL)}.{type(value).__name__}"


def encode(value: Any) -> Any:
    """Every container becomes a list that starts with its kind."""
    if isinstance(value, Enum):
        return [_name(value), value.value]
    if dataclasses.is_dataclass(value):
        return [_name(value), {field.name: encode(getattr(value, field.name)) for field in dataclasses.fields(value)}]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return [_name(value), {name: encode(item) for name, item in zip(value._fields, value)}]
    if isinstance(value, Mapping):
        return ["dict", [[encode(key), encode(item)] for key, item in value.items()]]
    if isinstance(value, (set, frozenset)):
        return ["set", sorted(map(encode, value))]
    if isinstance(value, (tuple, list)):
        return ["tuple" if isinstance(value, tuple) else "list", [encode(item) for item in value]]
    return value


def decode(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    kind, content = data
    if kind == "dict":
        return {decode(key): decode(item) for key, item in content}
    if kind in ("set", "tuple", "list"):
        return {"set": frozenset, "tuple": tuple, "list": list}[kind](map(decode, content))
    module, _, name = kind.rpartition(".")
    make = getattr(importlib.import_module(_MODEL + module), name)
    return make(**{key: decode(item) for key, item in content.items()}) if isinstance(content, dict) else make(content)


def site_of(expected: Mapping[str, Any]) -> Site:
    """The Site of one node, from what it shares with the others of its type and what is its own."""
    site: Site = decode(expected["shared"])
    name, own = expected["node"], decode(expected["own"])
    [kind] = site.node_types.values()
    fabrics = {key: dataclasses.replace(each, cables=own["cables"].get(key, ())) for key, each in site.fabrics.items()}
    return dataclasses.replace(
        site, fabrics=fabrics, nodes={name: Node(name, kind)}, identities=own["identities"], waivers=own["waivers"]
    )


def expect_the_same(installed: str, intended: str) -> bool:
    """Whether two lines of expectations, perhaps of different releases, agree in all that both of them know of."""
    import json

    try:
        return _agree(*(_meaning(json.loads(line)) for line in (installed, intended)))
    except (ValueError, TypeError, LookupError, AttributeError):
        return False


def _meaning(line: dict[str, Any]) -> dict[str, Any]:
    own = dict(line["own"][1]) if "own" in line else None
    return {key: line.get(key) for key in ("node", "deadline_s", "shared", "timer")} | {"own": own}


def _agree(one: Any, other: Any) -> bool:
    """A JSON object is a record, whose fields come and go with releases, as does the module in its kind's name."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agree(one[name], other[name]) for name in one.keys() & other.keys())
    if not (isinstance(one, list) and isinstance(other, list)):
        return bool(one == other)
    if len(one) == len(other) == 2 and isinstance(one[1], dict):
        return _agree(one[1], other[1])
    return len(one) == len(other) and all(map(_agree, one, other))
