"""Meeting intent on SONiC: our variants of the stock maps, two schedulers and a WRED profile."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from fabricops.model.sections.qos import Qos, Watchdog
from fabricops.model.sections.switch import Switch
from fabricops.switches.platform import OWN_PREFIX, Edit, Objection, Tree
from fabricops.switches.platforms.sonic import headroom, meaning
from fabricops.switches.platforms.sonic.meaning import MAPS, map_of
from fabricops.switches.platforms.sonic.tables import channel_of, entry_of, named, own_entry
from fabricops.switches.readers import numbers
from fabricops.switches.state import DSCPS, PRIORITIES, Marking
from fabricops.switches.trees import at, base_of, drop, is_own, made, own_name

_DATA, _CNP = f"{OWN_PREFIX}_DATA", f"{OWN_PREFIX}_CNP"
_MASKS = ("pfc_enable", "pfcwd_sw_enable")
_LOSSLESS_EGRESS = "egress_lossless_profile"
_PLAIN: Mapping[str, Tree] = {
    "dscp_to_tc_map": {str(dscp): "0" for dscp in DSCPS},
    "tc_to_pg_map": {str(each): "0" for each in PRIORITIES},
    "tc_to_queue_map": {str(each): str(each) for each in PRIORITIES},
    "pfc_to_queue_map": {str(each): str(each) for each in PRIORITIES},
}


def edit(tree: Tree, change: Edit, switch: Switch) -> None:
    lists_watched = meaning.lists_watched_queues(tree)
    _retire_groups(tree, change.qos)
    for port in change.ports:
        queue, cnp_queue = _classify(tree, change, port)
        _retire_queues(tree, port, queue, cnp_queue)
        if "pfc" in change.settings:
            _pause(tree, change.qos, port, queue, lists_watched)
        if "ecn" in change.settings:
            _mark(tree, change.marking, port, queue)
        if "scheduling" in change.settings:
            made(tree, "SCHEDULER")[_DATA] = {"type": "DWRR", "weight": str(change.qos.bandwidth_percent)}
            own_entry(tree, "QUEUE", port, queue)["scheduler"] = _DATA
        scheduler = at(tree, "SCHEDULER", named(entry_of(tree, "QUEUE", port, cnp_queue), "scheduler"))
        if "cnp" in change.settings and scheduler.get("type") != "STRICT":
            made(tree, "SCHEDULER")[_CNP] = {"type": "STRICT"}
            own_entry(tree, "QUEUE", port, cnp_queue)["scheduler"] = _CNP
        if "watchdog" in change.settings and change.qos.watchdog:
            _watch(tree, change.qos.watchdog, port, lists_watched)
        if change.qos.uses_pfc and {"pfc", "cable-length"} & set(change.settings):
            _buffer(tree, change, port)
        elif "pfc" in change.settings:
            headroom.settle(tree, port)


def _unset(tree: Tree, table: str, port: str, index: int | None, field: str) -> None:
    if field in entry_of(tree, table, port, index):
        own_entry(tree, table, port, index)
        drop(tree, table, port if index is None else f"{port}|{index}", field)


def _base(tree: Tree, port: str, field: str) -> str | None:
    name = named(entry_of(tree, "PORT_QOS_MAP", port), field) or named(at(tree, "PORT_QOS_MAP", "global"), field)
    return base_of(name, at(tree, MAPS[field]))


def _remap(tree: Tree, port: str, field: str, wanted: Mapping[int, int]) -> None:
    """Ours is made anew from the map that it stands in for, which the port goes back to if that will do."""
    base, entries = _base(tree, port, field), {str(key): str(value) for key, value in wanted.items()}
    theirs = at(tree, MAPS[field], base) if base else _PLAIN[field]
    name = base if base and entries.items() <= theirs.items() else own_name(base)
    if name != base:
        made(tree, MAPS[field])[name] = theirs | entries
    own_entry(tree, "PORT_QOS_MAP", port)[field] = name


def _maps(tree: Tree, port: str, field: str, wanted: Mapping[int, int]) -> bool:
    return all(map_of(tree, port, field).get(str(key)) == str(value) for key, value in wanted.items())


def _classify(tree: Tree, change: Edit, port: str) -> tuple[int, int]:
    """Returns the queues of the job and of its CNPs."""
    qos = change.qos
    classes = {qos.dscp: qos.priority} | ({qos.cnp.dscp: qos.cnp.priority} if qos.uses_ecn else {})
    if not _maps(tree, port, "dscp_to_tc_map", classes):
        _remap(tree, port, "dscp_to_tc_map", classes)
    if "queue" in change.settings or not map_of(tree, port, "tc_to_queue_map"):
        unmarked = int(map_of(tree, port, "dscp_to_tc_map").get("0", 0))
        _remap(tree, port, "tc_to_queue_map", {each: each for each in (unmarked, *classes.values())})
    queues = map_of(tree, port, "tc_to_queue_map")
    return int(queues.get(str(qos.priority), 0)), int(queues.get(str(qos.cnp.priority), 0))


def _retire_groups(tree: Tree, qos: Qos) -> None:
    """Take PFC from the priorities that only an earlier intent made lossless, on every port that shares our map."""
    field, kept = "tc_to_pg_map", {qos.priority: qos.priority} if qos.uses_pfc else {}
    stale = {}
    for port in (each for each in meaning.ports(tree) if is_own(named(entry_of(tree, "PORT_QOS_MAP", each), field))):
        ours, theirs = map_of(tree, port, field), at(tree, MAPS[field], _base(tree, port, field) or "")
        stale[port] = [int(key) for key in ours if ours[key] != theirs.get(key, "0") and int(key) not in kept]
    for port, priorities in stale.items():
        for priority in priorities:
            _mask(tree, port, priority, on=False)
            _unset(tree, "BUFFER_PG", port, priority, "profile")
            _remap(tree, port, field, kept)
            headroom.settle(tree, port)


def _retire_queues(tree: Tree, port: str, queue: int, cnp_queue: int) -> None:
    """Take our profiles from the queues that an earlier intent used."""
    usual = named(entry_of(tree, "QUEUE", port, 0), "scheduler")
    wanted = {("wred_profile", queue): OWN_PREFIX, ("scheduler", queue): _DATA, ("scheduler", cnp_queue): _CNP}
    for field, index in ((field, index) for field in ("scheduler", "wred_profile") for index in PRIORITIES):
        name = named(entry_of(tree, "QUEUE", port, index), field)
        if is_own(name) and name != wanted.get((field, index)):
            _unset(tree, "QUEUE", port, index, field)
            if field == "scheduler" and usual and not is_own(usual):
                own_entry(tree, "QUEUE", port, index)[field] = usual


def _mask(tree: Tree, port: str, priority: int, *, on: bool, fields: tuple[str, ...] = _MASKS) -> None:
    for field in fields:
        old = set(numbers(entry_of(tree, "PORT_QOS_MAP", port).get(field, "")))
        new = old | {priority} if on else old - {priority}
        if new and new != old:
            own_entry(tree, "PORT_QOS_MAP", port)[field] = ",".join(map(str, sorted(new)))
        elif old and not new:
            _unset(tree, "PORT_QOS_MAP", port, None, field)


def _pause(tree: Tree, qos: Qos, port: str, queue: int, lists_watched: bool) -> None:
    priority = qos.priority
    _mask(tree, port, priority, on=qos.uses_pfc, fields=_MASKS if lists_watched else _MASKS[:1])
    if not qos.uses_pfc:
        if "pfc_enable" not in entry_of(tree, "PORT_QOS_MAP", port):
            drop(tree, "PFC_WD", port)
        return
    for field, to in (("tc_to_pg_map", priority), ("pfc_to_queue_map", queue)):
        if not _maps(tree, port, field, {priority: to}) or is_own(named(entry_of(tree, "PORT_QOS_MAP", port), field)):
            _remap(tree, port, field, {priority: to})
    egress = named(entry_of(tree, "BUFFER_QUEUE", port, queue), "profile")
    if _LOSSLESS_EGRESS in at(tree, "BUFFER_PROFILE") and "lossless" not in egress:
        own_entry(tree, "BUFFER_QUEUE", port, queue)["profile"] = _LOSSLESS_EGRESS


def _buffer(tree: Tree, change: Edit, port: str) -> None:
    priority = change.qos.priority

    def shortfall() -> str | None:
        return headroom.shortfall(tree, port, named(entry_of(tree, "BUFFER_PG", port, priority), "profile"))

    if "cable-length" in change.settings or shortfall():
        headroom.choose_length(tree, port, change.cable_length_m)
    headroom.settle(tree, port)
    if shortfall():
        _unset(tree, "BUFFER_PG", port, priority, "profile")
        if headroom.is_dynamic(tree):
            own_entry(tree, "BUFFER_PG", port, priority)["profile"] = headroom.AUTOMATIC


def _mark(tree: Tree, marking: Marking | None, port: str, queue: int) -> None:
    """Green only: without a policer, every packet is."""
    if marking is None:
        _unset(tree, "QUEUE", port, queue, "wred_profile")
        return
    made(tree, "WRED_PROFILE")[OWN_PREFIX] = {
        "ecn": "ecn_all",
        "wred_green_enable": "true",
        "green_min_threshold": str(marking.minimum),
        "green_max_threshold": str(marking.maximum),
        "green_drop_probability": str(marking.probability_percent),
    }
    own_entry(tree, "QUEUE", port, queue)["wred_profile"] = OWN_PREFIX


def _watch(tree: Tree, watchdog: Watchdog, port: str, lists_watched: bool) -> None:
    entry = made(tree, "PFC_WD", port)
    entry |= {"detection_time": str(watchdog.detect_ms), "restoration_time": str(watchdog.restore_ms)}
    if entry.get("action") in (None, "alert"):
        entry["action"] = "drop"
    longest, polling = min(watchdog.detect_ms, watchdog.restore_ms, 1000), made(tree, "PFC_WD", "GLOBAL")
    if not 0 < int(polling.get("POLL_INTERVAL", 0)) <= longest:
        polling["POLL_INTERVAL"] = str(longest)
    for priority in numbers(entry_of(tree, "PORT_QOS_MAP", port).get("pfc_enable", "")) if lists_watched else ():
        _mask(tree, port, priority, on=True, fields=_MASKS[1:])


def factory(switch: Switch) -> Tree:
    """With a cable length that no intent has, so that each port is given its own."""
    ports = switch.port_names
    return {"PORT": {port: {} for port in ports}, "CABLE_LENGTH": {"AZURE": dict.fromkeys(ports, "99999m")}}


def set_mtu(tree: Tree, port: str) -> None:
    channel = channel_of(tree, port)
    (made(tree, "PORTCHANNEL", channel) if channel else made(tree, "PORT", port))["mtu"] = str(meaning.MAX_MTU)


def unused(tree: Tree) -> list[tuple[str, ...]]:
    fields = {"PORT_QOS_MAP": MAPS, "QUEUE": {"scheduler": "SCHEDULER", "wred_profile": "WRED_PROFILE"}}
    found: list[tuple[str, ...]] = []
    for user, tables in fields.items():
        for field, table in tables.items():
            used = {named(entry, field) for entry in at(tree, user).values()}
            found += [(table, name) for name in at(tree, table) if is_own(name) and name not in used]
    return found


def objections(qos: Qos) -> Iterator[Objection]:
    if qos.uses_pfc and qos.priority == 0:
        yield Objection("priority", "is the priority group of all lossy traffic", "use another, such as 3")
    for name, longest in (("detect_ms", 5000), ("restore_ms", 60_000)) if qos.uses_pfc and qos.watchdog else ():
        if not 100 <= getattr(qos.watchdog, name) <= longest:
            yield Objection(f"watchdog.{name}", "is no time that the watchdog takes", f"use 100 to {longest}")
