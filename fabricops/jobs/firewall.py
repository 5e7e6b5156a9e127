"""Whether nftables lets a new TCP connection in, worked out from `nft --json list ruleset`.

A test that is not understood may go either way, so the answer is the set of fates that the packet could meet.
"""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from fabricops.hosts.ip.parse import Prefix, parse_prefix
from fabricops.hosts.json_output import entries_of

ACCEPT = "accept"
_GO_ON, _RETURN = "go on", "return"
_HARMLESS = {"counter", "log", "comment", "mangle", "notrack", "set"}
_XT_VERDICTS = {"REJECT": "reject", "LOG": _GO_ON, "NFLOG": _GO_ON}
_PROTOCOLS = {"tcp": 6, "udp": 17, "icmp": 1, "ipv6-icmp": 58, "icmpv6": 58}
_DEEPEST_JUMP = 16
_UNKNOWN, _LACKING = object(), object()


class Packet(NamedTuple):
    interface: str
    source: Prefix
    destination: Prefix
    port: int


def fates(text: str, packet: Packet) -> set[str]:
    """ACCEPT, and for each way to be refused the chain that does it."""
    with entries_of(text, "nft list ruleset") as document:
        objects = [next(iter(each.items())) for each in document["nftables"]]
        if objects[0][0] != "metainfo":
            raise LookupError("metainfo")
        families = ("inet", "ip" if packet.source.bits == 32 else "ip6")
        hooked = [
            each
            for kind, each in objects
            if kind == "chain" and each["family"] in families and each.get("hook") in ("prerouting", "input")
        ]
        found, passes = set(), True
        for chain in hooked:
            table = [(kind, each) for kind, each in objects if _table(each) == _table(chain)]
            ends = _Table(table, packet).run(chain["name"], 0)
            if _RETURN in ends:
                ends.add(ACCEPT if chain.get("policy", ACCEPT) == ACCEPT else f"the policy of {chain['name']}")
            found |= {f"{end} in table {chain['family']} {chain['table']}" for end in ends - {ACCEPT, _RETURN}}
            passes &= ACCEPT in ends
        return found | {ACCEPT} if passes else found


def _table(entry: dict[str, Any]) -> tuple[object, object]:
    return entry.get("family"), entry.get("table")


class _Table:
    def __init__(self, objects: list[tuple[str, dict[str, Any]]], packet: Packet) -> None:
        self._packet = packet
        self._rules: dict[str, list[Any]] = {each["name"]: [] for kind, each in objects if kind == "chain"}
        for rule in (each for kind, each in objects if kind == "rule"):
            self._rules[rule["chain"]].append(rule["expr"])
        self._sets = {f"@{each['name']}": each.get("elem", []) for kind, each in objects if kind in ("set", "map")}
        self._ends: dict[str, set[str]] = {}

    def run(self, chain: str, depth: int) -> set[str]:
        if depth > _DEEPEST_JUMP:
            raise ValueError("chains jump in a circle")
        if chain not in self._ends:
            ends = {_GO_ON}
            for statements in self._rules[chain]:
                if _GO_ON in ends:
                    ends = ends - {_GO_ON} | self._rule(statements, chain, depth)
            self._ends[chain] = {_RETURN if end == _GO_ON else end for end in ends}
        return set(self._ends[chain])

    def _rule(self, statements: list[dict[str, Any]], chain: str, depth: int) -> set[str]:
        otherwise: set[str] = set()
        for statement in statements:
            [(kind, value)] = statement.items()
            if kind == "match":
                matches = self._matches(value["op"], self._value(value["left"]), value["right"])
                if matches is False:
                    return {_GO_ON}
                otherwise |= set() if matches else {_GO_ON}
            elif kind == "vmap":
                return otherwise | self._mapped(value, chain, depth)
            elif ends := self._verdict(kind, value, chain, depth):
                return otherwise | ends
            elif kind not in _HARMLESS:
                otherwise.add(_GO_ON)
        return {_GO_ON}

    def _verdict(self, kind: str, value: Any, chain: str, depth: int) -> set[str]:
        """Empty for a statement that is no verdict."""
        if kind == "xt" and (value is None or value.get("type") == "target"):
            kind = _XT_VERDICTS.get(value and value.get("name"), "queue")
        if kind in ("jump", "goto"):
            ends = self.run(value["target"], depth + 1)
            return {_GO_ON if end == _RETURN and kind == "jump" else end for end in ends}
        if kind in ("drop", "reject"):
            return {f"a rule of {chain}"}
        if kind in ("queue", "dnat", "redirect", "tproxy", "synproxy"):
            return {ACCEPT, _GO_ON, f"a rule of {chain}"} if kind == "queue" else {ACCEPT}
        return {kind} if kind in (ACCEPT, _RETURN, _GO_ON) else {_GO_ON} if kind == "continue" else set()

    def _mapped(self, vmap: dict[str, Any], chain: str, depth: int) -> set[str]:
        data, key, ends = vmap["data"], self._value(vmap["key"]), set[str]()
        for element, verdict in self._sets[data] if isinstance(data, str) else data["set"]:
            matches = self._matches("==", key, element)
            if matches is not False:
                [(kind, value)] = verdict.items()
                ends |= self._verdict(kind, value, chain, depth)
            if matches:
                return ends
        return ends | {_GO_ON}

    def _value(self, expression: Any) -> Any:
        """What the packet has in a field."""
        packet, [(kind, what)] = self._packet, expression.items()
        version = "ip" if packet.source.bits == 32 else "ip6"
        if kind == "meta":
            known = {"iifname": packet.interface, "iif": packet.interface, "l4proto": 6, "pkttype": "host"}
            return {**known, "nfproto": "ipv4" if version == "ip" else "ipv6"}.get(what["key"], _UNKNOWN)
        if kind == "ct" and what["key"] == "state":
            return "new"
        if kind == "ct" and what["key"] == "status":
            return "none"
        if kind == "payload" and "protocol" in what:
            if what["protocol"] not in (version, "tcp", "th"):
                return _LACKING if what["protocol"] in (*_PROTOCOLS, "ip", "ip6", "sctp") else _UNKNOWN
            fields = {"saddr": packet.source, "daddr": packet.destination, "dport": packet.port}
            return {**fields, "protocol": 6, "nexthdr": 6}.get(what["field"], _UNKNOWN)
        return _UNKNOWN

    def _matches(self, operator: str, value: Any, wanted: Any) -> bool | None:
        """None when it cannot be told."""
        if value is _LACKING:
            return False
        if value is not _UNKNOWN and operator in ("==", "in", "!="):
            found = self._is_among(value, wanted)
            return found if found is None else found != (operator == "!=")
        if isinstance(value, int) and isinstance(wanted, int):
            return {"<": value < wanted, ">": value > wanted, "<=": value <= wanted, ">=": value >= wanted}.get(
                operator
            )
        return None

    def _is_among(self, value: Any, wanted: Any) -> bool | None:
        if isinstance(wanted, str) and wanted in self._sets:
            wanted = self._sets[wanted]
        if isinstance(wanted, dict) and ("set" in wanted or "elem" in wanted):
            wanted = wanted["set"] if "set" in wanted else [wanted["elem"]["val"]]
        if isinstance(wanted, list):
            found = [self._is_among(value, each) for each in wanted]
            return True if any(found) else None if None in found else False
        if isinstance(wanted, dict) and "range" in wanted:
            low, high = (parse_prefix(end).value if isinstance(value, Prefix) else end for end in wanted["range"])
            return bool(low <= (value.value if isinstance(value, Prefix) else value) <= high)
        if isinstance(value, Prefix):
            text = "{addr}/{len}".format(**wanted["prefix"]) if isinstance(wanted, dict) else wanted
            return parse_prefix(text).covers(value)
        if isinstance(value, str):
            return fnmatchcase(value, wanted) if isinstance(wanted, str) else None
        if isinstance(wanted, str):  # a protocol by its name
            return bool(value == _PROTOCOLS.get(wanted))
        return bool(value == wanted) if isinstance(wanted, int) else None
