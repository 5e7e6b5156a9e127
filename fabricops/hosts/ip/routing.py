"""Where Linux sends a packet, worked out from `ip -json rule` and `ip -json route`."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from fabricops.hosts.ip.parse import Prefix, parse_prefix
from fabricops.hosts.json_output import entries_of, named
from fabricops.model.evidence import Inapplicable

_UNDERSTOOD = {"priority", "not", "src", "srclen", "dst", "dstlen", "iif", "oif", "table", "action", "goto", "nop"}
_UNDERSTOOD |= {"l3mdev", "fwmark", "fwmask", "suppress_prefixlen", "protocol", "iif_detached", "oif_detached"}
_ANY = {4: "0.0.0.0/0", 6: "::/0"}


class Route(NamedTuple):
    """`hops` are (interface, gateway); a route that refuses packets has none."""

    to: Prefix
    metric: int
    kind: str
    hops: tuple[tuple[str, str | None], ...]

    def __str__(self) -> str:
        hops = ", ".join(f"via {gateway} dev {name}" if gateway else f"dev {name}" for name, gateway in self.hops)
        return f"{self.to if self.to.length else 'default'} {hops or self.kind}"


class Rule(NamedTuple):
    priority: int
    source: Prefix
    to: Prefix
    entry: dict[str, Any]


def parse_rules(text: str, version: int) -> list[Rule]:
    def prefix(entry: dict[str, Any], key: str) -> Prefix:
        length = f"/{entry[f'{key}len']}" if f"{key}len" in entry else ""
        return parse_prefix(_ANY[version] if entry.get(key, "all") == "all" else entry[key] + length)

    with entries_of(text, "ip rule") as entries:
        rules = [Rule(int(each["priority"]), prefix(each, "src"), prefix(each, "dst"), each) for each in entries]
        for entry in entries:
            named(entry["src"] + entry.get("table", ""))
            if entry.keys().isdisjoint(("table", "action", "goto", "nop", "l3mdev")):
                raise LookupError("table")
            for key in entry.keys() & {"goto", "suppress_prefixlen", "fwmark"}:
                entry[key] = int(str(entry[key]), 0)
        if not rules:
            raise LookupError("no rule")
    return rules


@lru_cache(maxsize=16)
def parse_routes(text: str, version: int) -> dict[str, list[Route]]:
    """The routes of each table, in the order in which the kernel prefers them."""
    tables: dict[str, list[Route]] = {}
    with entries_of(text, "ip route") as entries:
        if not isinstance(entries, list):
            raise TypeError(entries)
        for entry in entries:
            kind = named(entry.get("type", "unicast"))
            hops = tuple(map(_hop, entry.get("nexthops", (entry,)))) if kind == "unicast" else ()
            to = parse_prefix(_ANY[version] if entry["dst"] == "default" else entry["dst"])
            route = Route(to, int(entry.get("metric", 0)), kind, hops)
            tables.setdefault(named(entry.get("table", "main")), []).append(route)
    for routes in tables.values():
        routes.sort(key=lambda route: (-route.to.length, route.metric))
    return tables


def _hop(entry: dict[str, Any]) -> tuple[str, str | None]:
    if "dev" not in entry and "nhid" in entry:
        raise Inapplicable("its routes use next hop objects that `ip route` does not spell out")
    return named(entry["dev"]), entry["via"]["host"] if "via" in entry else entry.get("gateway")


class Sender:
    """The routing of one address on one interface, which may be in a VRF that has `vrf_table`."""

    def __init__(
        self, rules: list[Rule], tables: dict[str, list[Route]], source: Prefix, interface: str, vrf_table: str | None
    ) -> None:
        self._interface = interface
        self._steps: list[tuple[Rule, bool, list[Route] | None]] = []
        for rule in rules:
            entry = rule.entry
            fits = self._selects(rule, source) and ("l3mdev" not in entry or vrf_table is not None)
            table = vrf_table if "l3mdev" in entry else entry.get("table")
            if (fits or "not" in entry) and "nop" not in entry and (table is None or table in tables):
                self._steps.append((rule, fits, None if table is None else tables[table]))

    def route(self, peer: Prefix, *, bound: bool) -> Route | None:
        """RDMA is `bound` to its interface, and so passes over the routes of others. None when there is no way."""
        skip_to = 0
        for (priority, _, to, entry), fits, routes in self._steps:
            if priority < skip_to or (fits and to.covers(peer)) == ("not" in entry):
                continue
            if not _UNDERSTOOD.issuperset(entry):
                raise Inapplicable(f"rule {priority} goes by {min(entry.keys() - _UNDERSTOOD)}, which is not followed")
            if "goto" in entry:
                skip_to = entry["goto"]
                continue
            if routes is None:  # it refuses the packet
                return None
            route = self._best(routes, peer, bound)
            if route is None or route.kind == "throw":
                continue
            if not route.hops:
                return None
            if route.to.length > entry.get("suppress_prefixlen", -1):
                return route
        return None

    def _selects(self, rule: Rule, source: Prefix) -> bool:
        """RDMA packets are the host's own, and carry no mark."""
        entry = rule.entry
        return (
            rule.source.covers(source)
            and entry.get("iif", "lo") == "lo"
            and entry.get("oif", self._interface) == self._interface
            and not entry.get("fwmark")
        )

    def _best(self, routes: list[Route], peer: Prefix, bound: bool) -> Route | None:
        for route in routes:
            if route.to.covers(peer):
                if not bound or not route.hops:
                    return route
                for name, _ in route.hops:
                    if name == self._interface:
                        return route
        return None
