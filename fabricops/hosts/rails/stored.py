"""What netplan or NetworkManager would give an interface at the next boot."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from fabricops.hosts.ip.parse import Prefix, parse_prefix
from fabricops.hosts.rails.reads import NETPLAN, NETPLAN_READABLE, PROFILES
from fabricops.model.evidence import Evidence, Unreadable

_MAIN = "254"


class Stored(NamedTuple):
    """`routes` are (table, gateway), and `rules` (source, table)."""

    addresses: list[Prefix]
    routes: list[tuple[str, str | None]]
    rules: list[tuple[Prefix, str]]

    def lacks_rule(self, address: Prefix) -> bool:
        """Whether it has a table of its own to which nothing leads."""
        tables = {table for table, _ in self.routes} - {_MAIN}
        return bool(tables) and not any(source.covers(address) and table in tables for source, table in self.rules)


def stored_for(evidence: Evidence, interface: str) -> list[Stored]:
    """One for each of the two that defines the interface."""
    try:
        return [*_of_netplan(evidence, interface), *_of_profiles(evidence.note(PROFILES), interface)]
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unreadable(f"its network configuration is not in the expected form ({type(error).__name__})") from None


def _of_netplan(evidence: Evidence, interface: str) -> Iterator[Stored]:
    if not evidence.note(NETPLAN_READABLE) or evidence.maybe_run(NETPLAN) is None:
        return
    defined: dict[str, Any] = yaml.load(evidence.stdout(NETPLAN), getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
    for name, body in defined.items():
        if interface in (name, (body := body or {}).get("set-name"), body.get("match", {}).get("name")):
            addresses = (next(iter(each)) if isinstance(each, dict) else each for each in body.get("addresses", ()))
            routes = [(str(each.get("table", _MAIN)), each.get("via")) for each in body.get("routes", ())]
            routes += [(_MAIN, body[key]) for key in ("gateway4", "gateway6") if key in body]
            policy = (each for each in body.get("routing-policy", ()) if "from" in each)
            rules = [(parse_prefix(each["from"]), str(each.get("table"))) for each in policy]
            yield Stored(list(map(parse_prefix, addresses)), routes, rules)


def _of_profiles(profiles: list[str], interface: str) -> Iterator[Stored]:
    """NetworkManager starts the profile with the highest priority."""

    def priority(text: str) -> int:
        return int(next(iter(re.findall(r"^autoconnect-priority=(-?\d+)", text, re.M)), 0))

    own = [text for text in profiles if f"interface-name={interface}" in text.splitlines()]
    for text in sorted((each for each in own if "autoconnect=false" not in each), key=priority)[-1:]:
        found = Stored([], [], [])
        for section in re.findall(r"^\[ipv[46]\]\n([^\[]*)", text + "\n", re.M):
            keys = dict(line.split("=", 1) for line in section.splitlines())
            for key, value in keys.items():
                first, *rest = re.split("[,;]", value)
                if re.fullmatch(r"address(es)?\d*", key):
                    found.addresses.append(parse_prefix(first))
                    found.routes.extend((keys.get("route-table", _MAIN), each) for each in rest[:1] if each)
                elif re.fullmatch(r"routes?\d+|gateway", key):
                    table = re.search(r"table=(\d+)", keys.get(f"{key}_options", ""))
                    gateway = first if key == "gateway" else next(iter(rest), None)
                    found.routes.append((table[1] if table else keys.get("route-table", _MAIN), gateway))
                elif key.startswith("routing-rule") and (rule := re.search(r"from (\S+).* table (\d+)", value)):
                    found.rules.append((parse_prefix(rule[1]), rule[2]))
        yield found
