"""The infiniband-diags commands that read a subnet, and parsers of what they print."""

from __future__ import annotations

import re

from fabricops.model.evidence import Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fabricops.infiniband.subnet.discovery import Discovery
    from fabricops.model.evidence import Output

MASTER, STANDBY = "master", "standby"
_STATES = ("not active", "discovering", STANDBY, MASTER)


class Commands:
    """Command lines for one local port. Left to choose, the tools open the first RDMA device, even an Ethernet one.

    `config` is a file with the subnet's keys. With `cache`, iblinkinfo takes ibnetdiscover's sweep, and makes none.
    """

    def __init__(self, device: str, port: int, config: str | None = None) -> None:
        self._port = ["-C", device, "-P", str(port), *(["--config", config] if config else [])]

    def discover(self, cache: str | None = None) -> list[str]:
        return ["ibnetdiscover", *self._port, *(["--cache", cache] if cache else [])]

    def link_info(self, cache: str | None = None) -> list[str]:
        return ["iblinkinfo", *self._port, "--line", "--switches-only", *(["--load-cache", cache] if cache else [])]

    def sminfo(self, address: int | str | None = None) -> list[str]:
        """Of the master; or of the manager at a LID, or at the end of a directed route."""
        where = [] if address is None else [str(address)] if isinstance(address, int) else ["-D", address]
        return ["sminfo", *self._port, *where]

    def manager_lists(self) -> list[list[str]]:
        """The managers that the master talks to, and the ports that claim to run one, whatever their key."""
        return [["saquery", *self._port, "SMIR"], ["saquery", *self._port, "-s"]]

    def query(self, name: str, route: str, *port: str) -> list[str]:
        return ["smpquery", *self._port, "-D", name, route, *port]

    def table(self, name: str, route: str, port: int) -> list[str]:
        return self.query(name, route, str(port))

    def set_port(self, route: str, port: str, enabled: bool) -> list[str]:
        """The one command here that changes anything."""
        return ["ibportstate", *self._port, "-D", route, port, "enable" if enabled else "disable"]

    def port_counters(self, lid: int, wide: bool, ports: list[int]) -> list[str]:
        return ["perfquery", *self._port, *(["-x"] if wide else []), str(lid), ",".join(map(str, ports))]

    def counters(self, route: str) -> list[str]:
        """How snapshots of earlier releases hold a switch's counters. This `-D` is broken in rdma-core 56 to 59."""
        return ["ibqueryerrors", *self._port, "--skip-sl", "--threshold-file", "/dev/null", "-D", route]


def directed_routes(discovery: Discovery) -> dict[int, str]:
    """The shortest directed route to each switch and end port, by GUID. They work without a manager or LIDs."""
    exits: dict[int, list[tuple[int, int]]] = {}
    for link in discovery.links:
        exits.setdefault(link.a.guid, []).append((link.a.number, link.b.guid))
        exits.setdefault(link.b.guid, []).append((link.b.number, link.a.guid))
    queue = [discovery.origin] if discovery.origin in exits else []
    routes = {guid: "0" for guid in queue if guid}
    for guid in queue:
        for port, peer in sorted(exits[guid or 0]):
            if peer not in routes:
                routes[peer] = f"{routes[guid or 0]},{port}"
                if peer in discovery.switches:
                    queue.append(peer)
    return routes


class Answer:
    """What a subnet manager says of itself."""

    def __init__(self, guid: int, priority: int, state: str) -> None:
        self.guid, self.priority, self.state = guid, priority, state


def last_words(output: Output) -> str:
    return (output.stderr.strip() or output.stdout.strip() or "nothing").rpartition("\n")[2][:200]


def parse_sminfo(output: Output) -> Answer | None:
    """None when the question went out and no manager answered."""
    match = re.search(r"sm guid 0x([0-9a-f]{1,16}), .* priority (\d{1,2}) state ([0-3]) SMINFO_", output.stdout)
    if match and output.status == 0:
        return Answer(int(match[1], 16), int(match[2]), _STATES[int(match[3])])
    if output.status != 0 and "iberror: failed: query" in output.stdout + output.stderr:
        return None
    raise Unreadable(f"sminfo exited with {output.status} and said: {last_words(output)}")


def parse_manager_lids(text: str) -> list[int]:
    """The LIDs in either list of managers."""
    listed = text.partition("IsSMdisabled ports")[0]
    if "SMInfoRecord dump" not in listed and "IsSM ports" not in listed:
        raise Unreadable("saquery did not print a list of managers")
    return sorted({int(lid) for lid in re.findall(r"(?m)^\s+(?:EndPortLid|LID)\.+(\d{1,5})$", listed)} - {0})


def without_sm_key(text: str) -> str:
    """The master tells its SM_Key to a saquery that has the SA_Key."""
    return re.sub(r"(?m)^\s*SM_Key\..*\n", "", text)


def parse_pkeys(text: str) -> dict[int, int]:
    """The slots that are in use, by index."""
    rows = re.findall(r"(?m)^ *(\d{1,5}):((?: 0x[0-9a-f]{4})+)$", text)
    slots = {int(first) + at: int(key, 16) for first, keys in rows for at, key in enumerate(keys.split())}
    size = re.search(r"(?m)^(\d{1,5}) pkeys capacity for this port", text)
    if not size or not slots or sorted(slots) != list(range(int(size[1]))):
        raise Unreadable("smpquery did not print a whole P_Key table")
    return {index: key for index, key in sorted(slots.items()) if key & 0x7FFF}


def parse_sl2vl(text: str) -> dict[int, tuple[int, ...]]:
    """The lane of each service level, by the port at which traffic came in."""
    rows = re.findall(r"(?m)^ports: in +(\d{1,3}), out +\d+: \|((?:[ 1]\d\|){16})$", text)
    if not rows or len(rows) != text.count("ports:"):
        raise Unreadable("smpquery did not print a whole SL2VL table")
    return {int(port): tuple(int(lane) for lane in lanes.split("|")[:-1]) for port, lanes in rows}


def parse_vlarb(text: str) -> dict[str, dict[int, int]]:
    """The weight of each lane that has one, in the `low` and the `high` priority table."""
    row = r"\|((?:0x[0-9A-F]{1,2} ?\|)+)"
    sizes = re.search(r"LowCap (\d{1,3}) HighCap (\d{1,3})", text)
    found: dict[str, dict[int, int]] = {"low": {}, "high": {}}
    entries = dict.fromkeys(found, 0)
    parts = re.split(r"# (Low|High) priority VL Arbitration Table:", text)
    for name, part in zip(map(str.lower, parts[1::2]), parts[2::2]):
        for lanes, weights in re.findall(rf"(?m)^VL +: {row}\nWEIGHT: {row}$", part):
            for lane, weight in zip(lanes.split("|")[:-1], weights.split("|")[:-1]):
                entries[name] += 1
                if int(weight, 16):
                    found[name][int(lane, 16)] = found[name].get(int(lane, 16), 0) + int(weight, 16)
    if not sizes or (entries["low"], entries["high"]) != (int(sizes[1]), int(sizes[2])):
        raise Unreadable("smpquery did not print whole VL arbitration tables")
    return found


class Counters:
    """The counters that are not zero, by port GUID and number. `wide` ones have 64 bits and do not saturate.

    `asked` has the ports that were asked for, unless all were, and `unread` says why some of them gave no answer.
    """

    def __init__(self, wide: bool = False) -> None:
        self.ports: dict[tuple[int, int], dict[str, int]] = {}
        self.wide = wide
        self.asked: set[int] | None = None
        self.unread: dict[int, str] = {}

    def has(self, port: int) -> bool:
        return port not in self.unread and (self.asked is None or port in self.asked)


def parse_counters(output: Output) -> Counters:
    """What ibqueryerrors lists. It exits with 1 for errors that it found, and with 0 when it could read nothing."""
    summary = re.search(r"## Summary: [1-9]\d* nodes checked.*\n## +\d+ ports checked, (\d{1,9}) ports", output.stdout)
    lost = re.findall(r"(?m)^.*IB_GSI_PORT_COUNTERS\w* query failed on .* port (\d{1,3})$", output.stderr)
    if not summary or "255" in lost or (not lost and "query fail" in output.stderr + output.stdout):
        raise Unreadable(f"ibqueryerrors exited with {output.status} and said: {last_words(output)}")
    counters = Counters()
    counters.unread = {int(port): "the query was lost" for port in lost}
    entry = r" \[(\w+) == (\d{1,20})( \([^)]*\))?\]"
    rows = re.findall(rf"(?m)^ +GUID 0x([0-9a-f]{{1,16}}) port (\d{{1,3}}):((?:{entry})+)$", output.stdout)
    for guid, port, listed, *_ in rows:
        values = re.findall(entry, listed)
        counters.ports[int(guid, 16), int(port)] = {name: int(value) for name, value, _ in values}
        counters.wide = counters.wide or bool(values[0][2])
    if len(counters.ports) != int(summary[1]):
        raise Unreadable(f"ibqueryerrors counts {summary[1]} ports with errors, and lists {len(counters.ports)}")
    return counters
