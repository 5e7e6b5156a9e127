"""Expanding a fabric's cabling rules into cables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from fabricops.intent.cable_sheet import Row, parse_cable_sheet
from fabricops.intent.netbox_sheet import copy_name, parse_netbox_sheet, provenance
from fabricops.intent.source import KeyPath, Source
from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.limits import INTENT_FILE_BYTES, SITE_CABLES
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.sections.nodes import Node
from fabricops.model.sections.switch import Switch
from fabricops.netbox.plans import plan_of
from fabricops.netbox.records import CONNECTED, Records, listed, omissions
from fabricops.system.files import decode, read_bytes

_Pair = tuple[End | None, End | None]


class _Planned(NamedTuple):
    cable: Cable
    path: KeyPath


def expand_cabling(
    source: Source, fabric: str, nodes: Mapping[str, Node], switches: Mapping[str, Switch]
) -> list[Cable]:
    """Every cable of a fabric, those of absent devices included."""
    return _Expansion(source, fabric, nodes, switches).cables()


class _Expansion:
    def __init__(self, source: Source, fabric: str, nodes: Mapping[str, Node], switches: Mapping[str, Switch]) -> None:
        self._source = source
        self._fabric = fabric
        self._data = source.data["fabrics"][fabric]
        self._nodes = nodes
        self._switches = switches
        self._complaints: dict[tuple[KeyPath, str], list[tuple[str, str]]] = defaultdict(list)

    def cables(self) -> list[Cable]:
        planned: list[_Planned] = []
        overrides: list[_Planned] = []
        rules = {"rails": self._rails, "hosts": self._hosts, "uplinks": self._uplinks, "cable": self._cable}
        for index, entry in enumerate(self._data.get("cabling", ())):
            [(kind, rule)] = entry.items()
            path = ("fabrics", self._fabric, "cabling", index, kind)
            if kind in ("file", "netbox"):
                planned += self._sheet(path, rule) if kind == "file" else self._netbox(path, rule)
                continue
            into = overrides if rule.get("override") else planned
            rate_gbps, length_m = rule.get("rate_gbps"), rule.get("cable_length_m")
            for count, (a, b) in enumerate(rules[kind](path, rule), len(planned)):
                self._within_limit(path, count)
                if a and b:
                    into.append(_Planned(self._resolved(a, b, rate_gbps, length_m), path))
        replaced = {end for cable, _ in overrides for end in (cable.a, cable.b)}
        kept = [each for each in planned if not replaced or replaced.isdisjoint(each.cable[:2])]
        cables = self._without_clashes(kept + overrides)
        self._report()
        return cables

    def _within_limit(self, path: KeyPath, cables: int) -> None:
        if cables > SITE_CABLES:
            raise InputError(f"{self._source.where(path)}: more than the limit of {SITE_CABLES:,} cables")

    def _resolved(self, a: End, b: End, rate_gbps: float | None, length_m: float | None) -> Cable:
        if b.device in self._nodes and a.device not in self._nodes:
            a, b = b, a
        return Cable(a, b, rate_gbps or self._data.get("rate_gbps"), length_m or self._data.get("cable_length_m"))

    def _complain(self, path: KeyPath, kind: str, message: str, suggestion: str) -> None:
        """One wrong number in a rule spoils many cables, so complaints of a kind are reported as one."""
        self._complaints[path, kind].append((message, suggestion))

    def _report(self) -> None:
        for (path, _), said in self._complaints.items():
            more = len(set(said)) - 1
            self._source.error(path, said[0][0] + (f" (and {more} more like it)" if more else ""), said[0][1])
        self._source.incomplete |= bool(self._complaints)

    def _without_clashes(self, planned: list[_Planned]) -> list[Cable]:
        used: dict[End, _Planned] = {}
        cables = []
        for each in planned:
            cable = each.cable
            clash = cable.a if cable.a in used else cable.b if cable.b in used else None
            if cable.a == cable.b:
                self._complain(each.path, "twice", f"both ends are {cable.a}", "correct one end")
            elif clash:
                earlier = used[clash]
                message = (
                    f"{clash} is used twice: for {cable.other(clash)} here,"
                    f" and for {earlier.cable.other(clash)} at {self._source.where(earlier.path)}"
                )
                self._complain(each.path, "twice", message, "use a free port, or a `cable` with `override: true`")
            else:
                used[cable.a] = used[cable.b] = each
                cables.append(cable)
        return cables

    def _slots(self, path: KeyPath, rule: Mapping[str, Any], key: str) -> list[str | None]:
        """A rule's devices, with None in place of skipped and unknown ones."""
        kind, known = ("node", self._nodes) if key == "nodes" else (f"switch in {self._fabric}", self._switches)
        names = self._source.slots((*path, key), rule[key])
        chassis = [name and name.partition("/")[0] for name in names]
        self._source.known((*path, key), kind, chassis, known)
        return [name if own in known else None for name, own in zip(names, chassis, strict=True)]

    def _nic(self, path: KeyPath, node: str, name: str) -> End | None:
        nics = self._nodes[node].type.nics
        if name not in nics:
            if not self._source.partial:
                self._complain(path, "nic", f"{node} has no NIC '{name}'", did_you_mean(name, nics))
        elif nics[name].fabric != self._fabric:
            message = f"{node}:{name} is on the fabric '{nics[name].fabric}'"
            self._complain(path, "fabric", message, f"cable it there, or give the NIC `fabric: {self._fabric}`")
        else:
            return End(node, name)
        return None

    def _port(self, path: KeyPath, device: str, port: int | str) -> End | None:
        """A switch's port, by logical number or by its own name."""
        switch = self._switches.get(device) or self._switches[device.partition("/")[0]]
        names = switch.port_names
        if type(port) is int and 0 < port <= len(names) and device == switch.name:  # as for nearly every cable
            return End(device, names[port - 1])
        if isinstance(port, str) and port in names and not port.isdecimal():
            return End(device, port)
        number = port if isinstance(port, int) else int(port) if port.isdecimal() and len(port) < 9 else None
        if switch.director != ("/" in device):
            message = f"{switch.name} is {'a' if switch.director else 'no'} director"
            fix = "a director has `director: true`, and its ports are named by chip, as in core1/L16/U2:20"
            self._complain(path, "director", message, fix)
        elif not names and not switch.director:
            self._source.incomplete = True  # the switch's own entry has been reported
        elif number is None:
            self._complain(path, "port", f"{device} has no port '{port}'", did_you_mean(str(port), names))
        elif switch.director and 1 <= number <= 254:
            return End(device, str(number))
        elif 1 <= number <= len(names):
            return End(device, names[number - 1])
        else:
            message = f"{device} has no port {number}: its ports are 1 to {len(names) or 254}"
            self._complain(path, "range", message, "start from a lower port, or raise the switch's `ports`")
        return None

    def _end(self, path: KeyPath, end: End) -> End | None:
        if end.device in self._nodes:
            return self._nic(path, end.device, end.port)
        if end.chassis in self._switches:
            return self._port(path, end.device, end.port)
        self._source.unknown(path, f"node, or switch in {self._fabric},", end.device, [*self._switches, *self._nodes])
        return None

    def _groups(self, path: KeyPath, rule: Mapping[str, Any], port_key: str, *keys: str) -> list[tuple[Any, ...]]:
        """For each repetition of a rule: its first port, and its equal share of each of these lists."""
        repeat, firsts = rule.get("repeat", 1), rule.get(port_key, 1)
        lists = {key: self._slots(path, rule, key) for key in keys}
        if uneven := [key for key, slots in lists.items() if len(slots) % repeat]:
            message = f"`{uneven[0]}` has {len(lists[uneven[0]])} slots, which do not make {repeat} equal groups"
            self._complain(path, "repeat", message, "fill a short group with null, or give it a rule of its own")
            return []
        if isinstance(firsts, list) and len(firsts) != repeat:
            message = f"`{port_key}` lists {len(firsts)} ports for {repeat} group{'s' * (repeat > 1)}"
            self._complain(path, "repeat", message, "give one port for all groups, or one for each")
            return []
        if not all(lists.values()):
            return []
        sizes = [(slots, len(slots) // repeat) for slots in lists.values()]
        shares = [[slots[at : at + size] for at in range(0, len(slots), size)] for slots, size in sizes]
        return list(zip(firsts if isinstance(firsts, list) else [firsts] * repeat, *shares, strict=True))

    def _stepper(self, path: KeyPath, rule: Mapping[str, Any], key: str, width: int) -> Callable[[int, int], int]:
        """How far from the first port a slot's nth cable is. Each slot takes `width` ports."""
        stride: int = rule.get(key, width)
        if abs(stride) < width:
            message = f"`{key}` is {stride}, but each device takes {width} port{'s' * (width > 1)}"
            self._complain(path, "stride", message, f"give at least {width}, or -{width} to count down")
            stride = width
        return lambda slot, nth: slot * stride + (nth if stride > 0 else -nth)

    def _rails(self, path: KeyPath, rule: Mapping[str, Any]) -> Iterator[_Pair]:
        step = self._stepper(path, rule, "stride", 1)
        for first, nodes, leaves in self._groups(path, rule, "first_port", "nodes", "leaves"):
            if len(rule.get("nics", leaves)) != len(leaves):
                message = f"lists {len(rule['nics'])} NICs for {len(leaves)} leaves"
                self._complain(path, "count", message, "list one NIC for each leaf")
            for slot, node in enumerate(nodes):
                if node is not None:
                    yield from self._node_on_rails(path, rule, node, leaves, first + step(slot, 0))

    def _node_on_rails(
        self, path: KeyPath, rule: Mapping[str, Any], node: str, leaves: list[str | None], port: int
    ) -> Iterator[_Pair]:
        nics = self._nodes[node].type.nics.values()
        first_planes = (nic for nic in nics if nic.fabric == self._fabric and not nic.plane)
        rails = {nic.rail: nic.name for nic in first_planes if nic.rail is not None}
        names = dict(enumerate(rule["nics"])) if "nics" in rule else rails
        for rail, leaf in enumerate(leaves):
            if leaf and rail in names:
                yield self._nic(path, node, names[rail]), self._port(path, leaf, port)
            elif leaf and "nics" not in rule and not self._source.partial:
                message = f"{node} has no NIC with `rail: {rail}` on {self._fabric}, for {leaf}"
                self._complain(path, "rail", message, "list one leaf for each rail; null skips a rail")

    def _hosts(self, path: KeyPath, rule: Mapping[str, Any]) -> Iterator[_Pair]:
        step = self._stepper(path, rule, "stride", len(rule["nics"]))
        for first, nodes, leaves in self._groups(path, rule, "first_port", "nodes", "leaf"):
            if len(leaves) > 1:
                self._complain(path, "count", "takes one leaf", "write a rule for each leaf, or give `repeat`")
            for slot, node in enumerate(nodes):
                for nth, nic in enumerate(rule["nics"]):
                    if node and leaves[0]:
                        yield self._nic(path, node, nic), self._port(path, leaves[0], first + step(slot, nth))

    def _uplinks(self, path: KeyPath, rule: Mapping[str, Any]) -> Iterator[_Pair]:
        links = rule.get("links", 1)
        below, above = (self._stepper(path, rule, key, links) for key in ("lower_stride", "upper_stride"))
        groups = self._groups(path, rule, "upper_first_port", "lower", "upper")
        self._within_limit(path, sum(len(lowers) * len(uppers) * links for _, lowers, uppers in groups))
        for first, lowers, uppers in groups:
            for (lower_slot, lower), (upper_slot, upper) in product(enumerate(lowers), enumerate(uppers)):
                for link in range(links) if lower and upper else ():
                    yield (
                        self._port(path, lower, rule["lower_first_port"] + below(upper_slot, link)),
                        self._port(path, upper, first + above(lower_slot, link)),
                    )

    def _cable(self, path: KeyPath, rule: Mapping[str, Any]) -> Iterator[_Pair]:
        a, b = (self._end((*path, key), End(*map(str.strip, rule[key].split(":", 1)))) for key in "ab")
        yield a, b

    def _names(self) -> set[str]:
        """Every name that a sheet may spell in another letter case."""
        nics = (name for node in self._nodes.values() for name in node.type.nics)
        ports = (name for switch in self._switches.values() for name in switch.port_names)
        return {*self._nodes, *self._switches, *nics, *ports}

    def _read(self, name: str) -> bytes:
        return self._source.unwritten.get(name) or read_bytes(self._source.folder / "intent" / name, INTENT_FILE_BYTES)

    def _netbox(self, path: KeyPath, url: str) -> Iterator[_Planned]:
        """The rule reads the site's copy, so that no verdict waits for NetBox, or changes while it is drawn."""
        name, refresh = copy_name(self._fabric), "run `fabricops import --netbox`"
        if sum("netbox" in entry for entry in self._data["cabling"]) > 1:
            self._complain(path, "netbox", f"{self._fabric} has several such rules", "keep one, with wider filters")
        elif name not in self._source.unwritten and not (self._source.folder / "intent" / name).exists():
            self._complain(path, "netbox", f"NetBox's cables have not been copied to intent/{name} yet", refresh)
        else:
            planned = list(self._sheet(path, name, refresh))
            if planned and provenance(url) not in decode(self._read(name)):
                self._source.warn(path, f"intent/{name} was not copied from this address", refresh)
            yield from planned

    def _sheet(self, path: KeyPath, name: str, remedy: str | None = None) -> Iterator[_Planned]:
        try:
            data, origin = self._read(name), str(self._source.folder / "intent" / name)
            records = parse_netbox_sheet(data, origin, [*self._nodes, *self._switches])
            rows = self._own_rows(path, records) if records else parse_cable_sheet(data, origin, self._names())
        except InputError as error:
            self._complain(path, "sheet", str(error), remedy or "correct the sheet; its path is relative to this file")
            return
        if not rows:
            lack = f"has no connected cable of {self._fabric}" if records else "has a header and no cable"
            self._complain(path, "sheet", f"{name} {lack}", remedy or "restore its rows, or remove this rule")
        for line, cable, locations in rows:
            row_path = (*path, line)
            self._source.places[row_path] = (f"intent/{name}", line)
            a, b = (self._end(row_path, self._as_declared(end) or end) for end in (cable.a, cable.b))
            if a and b:
                self._source.sheet_locations |= {
                    end.device: at for end, at in zip((a, b), locations, strict=True) if any(at)
                }
                yield _Planned(self._resolved(a, b, cable.rate_gbps, cable.length_m), row_path)

    def _own_rows(self, path: KeyPath, records: Records) -> list[Row]:
        """NetBox has every network's cables, and those of the future. The latter only reserve an absent device's."""
        plan = plan_of(records, self._data["kind"], {name: each.platform for name, each in self._switches.items()})
        rows, strangers = [], set()
        for cable, status, line in plan.links:
            ends = cable.a, cable.b
            if status != CONNECTED:
                wanted = any(end.device in self._source.absent for end in ends) and all(map(self._as_declared, ends))
            elif not (wanted := cable.a.device in self._nodes or cable.a.device in self._switches):
                strangers.add(cable.a.device)
            if wanted:
                rows.append(
                    Row(
                        line,
                        cable,
                        (records.devices[cable.a.device].location, records.devices[cable.b.device].location),
                    )
                )
        if strangers and not self._source.partial:
            message = f"NetBox cables {listed(strangers)} to {self._fabric}, which has no such node or switch"
            self._source.warn(path, message, "add it to intent; until then its cables are not checked")
        for omission in omissions(plan.left_out):
            self._source.warn(path, omission, "or plan it with a `cable` rule")
        return rows

    def _as_declared(self, end: End) -> End | None:
        """A sheet may call a NIC by its `interface`, `device` or `description`, and any port in another letter case."""
        if end.device in self._nodes:
            nics = self._nodes[end.device].type.nics
            if end.port in nics:
                return end
            words = {name: (name, nic.interface, nic.device, *nic.description) for name, nic in nics.items()}
            names = [name for name in words if end.port.lower() in (word.lower() for word in words[name] if word)]
        else:
            ports = self._switches[end.device].port_names if end.device in self._switches else ()
            names = [end.port] if end.port in ports else [name for name in ports if name.lower() == end.port.lower()]
        return End(end.device, names[0]) if len(names) == 1 else None
