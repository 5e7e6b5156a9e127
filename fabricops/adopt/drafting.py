"""A survey, written as intent files."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import yaml

from fabricops.adopt.cabling import Cabling
from fabricops.adopt.identities import identities_text
from fabricops.adopt.node_types import NodeTypes, hostlist_parts, packed, settled_nics, short_hostlists
from fabricops.adopt.port_names import port_keys
from fabricops.adopt.repeats import Repeated
from fabricops.adopt.survey import Outlier, Survey, bare_site
from fabricops.model.hostlist import compress, natural_key
from fabricops.model.sections.cabling import End
from fabricops.topology.network import oversubscription
from fabricops.topology.sheets import cable_sheet

_HEAD = "# Drafted by `fabricops import`. Sections that are not managed are checked, and never changed.\n"
_ROLES = ("leaf", "spine", "core")
_HOSTLISTS = ("nodes", "leaves", "leaf", "lower", "upper", "full", "limited", "port_names", "roots")
_LINE = 120


class Drafted:
    """`files` are texts by their names in the intent folder. `inventory` has the devices that can be logged in to."""

    def __init__(self, survey: Survey, inventory: Collection[str] | None = None) -> None:
        names = {end.device for end in survey.nics} | {name for each in survey.fabrics for name in each.switches}
        cablings = [Cabling(fabric, survey.unnamed, names, survey.absent) for fabric in survey.fabrics]
        nics = settled_nics(survey, cablings)
        types = NodeTypes(survey, nics)
        hosts = {end.device for end in nics}
        absent = set() if inventory is None else hosts - set(inventory)
        absent |= hosts & survey.absent
        self.outliers = [*(each for cabling in cablings for each in cabling.outliers()), *survey.outliers]
        self.outliers += types.outliers
        if strangers := absent - survey.unnamed - survey.absent:
            self.outliers.append(Outlier("not-in-inventory", compress(strangers), "is cabled, and declared absent"))
        self.remarks = list(survey.remarks)
        present = {end: nic for end, nic in nics.items() if end.device not in absent}
        identities = {
            name: guid
            for name, guid in survey.identities.items()
            if ":" not in name or End(*name.split(":", 1)) in present
        }
        self._site = bare_site(present, {fabric.name: fabric.kind for fabric in survey.fabrics}, identities)
        self.files = dict(survey.files)
        fabrics = {cabling.fabric.name: self._fabric(cabling) for cabling in cablings}
        self.files["fabrics.yml"] = _text({"fabrics": fabrics})
        if hosts:
            self.files["nodes.yml"] = _text({"node_types": types.entries, "nodes": types.nodes(absent)})
        if identities:
            self.files["identities.yml"] = identities_text(identities)
        self.summary = {
            "fabrics": len(fabrics),
            "nodes": len(hosts),
            "node_types": len(types.entries),
            "switches": sum(len(fabric.switches) for fabric in survey.fabrics),
            "cables": sum(len(cabling.found) for cabling in cablings),
            "rules": sum(len(cabling.entries) - len(cabling.overrides) for cabling in cablings),
            "cables_from_rules": sum(cabling.explained for cabling in cablings),
            "cables_in_sheets": sum(len(cabling.sheet) for cabling in cablings),
        }

    def _fabric(self, cabling: Cabling) -> dict[str, Any]:
        fabric, (rate, length) = cabling.fabric, cabling.grade
        sections, remarks = fabric.sections(self._site)
        self.remarks += remarks
        entries = list(cabling.entries)
        if cabling.sheet:
            name = f"{fabric.name}-cables.csv"
            self.files[name] = cable_sheet(
                cable._replace(
                    rate_gbps=None if cable.rate_gbps == rate else cable.rate_gbps,
                    length_m=None if cable.length_m == length else cable.length_m,
                )
                for cable in cabling.sheet
            )
            entries.append({"file": name})
        shape: dict[str, Any] = {
            "rate_gbps": rate,
            "cable_length_m": length,
            # Under a limit, one uplink fewer in NetBox would make intent invalid.
            "max_oversubscription": None if fabric.rule else _oversubscription(cabling),
        }
        shape |= {"switches": _switches(cabling), "cabling": entries, "addresses": fabric.addresses}
        return {"kind": fabric.kind} | {key: value for key, value in shape.items() if value} | sections


def _oversubscription(cabling: Cabling) -> float | None:
    """That of the worst leaf with every planned cable in place, rounded up. None where a leaf has no uplink."""
    rate = cabling.grade[0]
    cables = (cable for cable in cabling.planned if cabling.absent.keys().isdisjoint((cable.a.device, cable.b.device)))
    leaves = {name for name in cabling.fabric.switches if cabling.role(name) == "leaf"}
    rated = (cable._replace(rate_gbps=cable.rate_gbps or rate) for cable in cables)
    ratios = oversubscription(rated, cabling.fabric.switches, leaves)
    worst = max(ratios.values(), default=math.inf)
    return None if worst == math.inf else max(1, math.ceil(round(worst * 100, 6)) / 100)


def _switches(cabling: Cabling) -> dict[str, Any]:
    fabric = cabling.fabric
    highest: dict[str, int] = defaultdict(int)
    for end in (end for cable in cabling.planned for end in cable[:2] if end.port.isdecimal()):
        highest[end.device] = max(highest[end.device], int(end.port))
    alike = defaultdict(list)
    for name in sorted((*fabric.switches, *cabling.absent), key=natural_key):
        switch = fabric.switches[cabling.absent.get(name, name)]
        entry: dict[str, Any] = {"role": cabling.role(name)}
        if switch.platform:
            entry |= {"platform": switch.platform, "managed": False}
        if switch.director:
            entry["director"] = True
        elif fabric.kind == "roce":
            entry |= port_keys(switch.port_names)
        else:
            entry["ports"] = max(len(switch.port_names), highest[name])
        entry |= {"state": "absent"} if name in cabling.absent or name in cabling.idle else {}
        alike[json.dumps(entry)].append(name)
    ordered = sorted(alike, key=lambda text: _ROLES.index(json.loads(text)["role"]))
    return {names: json.loads(text) for text in ordered for names in short_hostlists(alike[text])}


def _text(sections: Mapping[str, Any]) -> str:
    parts = ("\n".join(_lines(key, value, "")) for key, value in sections.items())
    return f"{_HEAD}version: 1\n\n" + "\n\n".join(parts) + "\n"


def _flow(value: Any) -> str:
    """A value on one line. Whole numbers lose their point."""
    plain = json.loads(json.dumps(value), parse_float=lambda text: int(f) if (f := float(text)).is_integer() else f)
    return yaml.safe_dump([plain], default_flow_style=True, sort_keys=False, width=1 << 30).strip()[1:-1]


def _parts(hostlist: str | None) -> Sequence[str | None]:
    return hostlist_parts(hostlist) if hostlist else [None]


def _lines(key: str, value: Any, indent: str) -> Iterator[str]:
    """Block style, down to the entries that fit a line."""
    line = f"{indent}{_flow(key)}: {_flow(value)}"
    if key == "cabling":
        yield f"{indent}cabling:"
        for kind, rule in (item for entry in value for item in entry.items()):
            first, *rest = _lines(kind, rule, indent + "    ")
            yield from (f"{indent}  - {first.lstrip()}", *rest)
    elif key == "addresses" and isinstance(value, list):
        yield from (f"{indent}addresses:", *(f"{indent}  - {_flow(rule)}" for rule in value))
    elif isinstance(value, dict) and (len(line) > _LINE or not indent or any(type(v) is dict for v in value.values())):
        yield f"{indent}{_flow(key)}:" + ("" if value else " {}")
        for inner, each in value.items():
            yield from _lines(inner, each, indent + "  ")
    elif len(line) > _LINE and key in _HOSTLISTS:
        yield f"{indent}{key}: ["
        for group in value.parts if isinstance(value, Repeated) else [value if type(value) is list else [value]]:
            items = [part for each in group for part in _parts(each)]
            yield from (f"{indent}  {text}," for text in packed([_flow(item) for item in items], ", "))
        yield f"{indent}  ]"
    else:
        yield line
