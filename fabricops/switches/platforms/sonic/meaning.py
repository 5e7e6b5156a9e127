"""What CONFIG_DB means. A class is lossless only if its map, priority group, buffer and PFC mask all agree."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache

from fabricops.model.evidence import Unreadable
from fabricops.switches.platform import Tree
from fabricops.switches.platforms.sonic import headroom
from fabricops.switches.platforms.sonic.tables import channel_of, entry_of, named, rows_of
from fabricops.switches.readers import numbers
from fabricops.switches.state import BYTES, DSCPS, PRIORITIES, Marking, PortQos, Timers, Treatment
from fabricops.switches.trees import at

MAX_MTU, _DEFAULT_MTU = 9216, 9100
MAPS = {
    "dscp_to_tc_map": "DSCP_TO_TC_MAP",
    "tc_to_queue_map": "TC_TO_QUEUE_MAP",
    "tc_to_pg_map": "TC_TO_PRIORITY_GROUP_MAP",
    "pfc_to_queue_map": "MAP_PFC_PRIORITY_TO_QUEUE",
}


def ports(tree: Tree) -> list[str]:
    names = at(tree, "PORT") or at(tree, "PORT_QOS_MAP") or at(tree, "BUFFER_PG")
    return list(dict.fromkeys(port for key in names for port in key.split("|")[0].split(",") if port != "global"))


def map_of(tree: Tree, port: str, field: str) -> Tree:
    name = named(entry_of(tree, "PORT_QOS_MAP", port), field) or named(at(tree, "PORT_QOS_MAP", "global"), field)
    return at(tree, MAPS[field], name)


def lists_watched_queues(tree: Tree) -> bool:
    """Older releases have no `pfcwd_sw_enable`, and watch every lossless queue."""
    entries = at(tree, "PORT_QOS_MAP").values()
    return any("pfcwd_sw_enable" in each for each in entries) or not any("pfc_enable" in each for each in entries)


def meaning(tree: Tree) -> Callable[[str], PortQos]:
    known, lists_watched = set(ports(tree)), lists_watched_queues(tree)
    shared = cache(_port_qos)
    queues, groups = rows_of(tree, "QUEUE"), rows_of(tree, "BUFFER_PG")

    def profile_of(port: str, priority: int) -> str:
        return named(groups.get(f"{port}|{priority}", {}), "profile")

    def treatments(port: str, paused: list[int]) -> Iterator[Treatment]:
        to_queue, to_group, pfc_to_queue = (map_of(tree, port, field) for field in list(MAPS)[1:])
        for priority in PRIORITIES:
            queue = int(to_queue.get(str(priority), 0))
            own = queues.get(f"{port}|{queue}", {})
            chained = (
                int(to_group.get(str(priority), 0)) == priority and int(pfc_to_queue.get(str(priority), 0)) == queue
            )
            asked = priority in paused and chained
            lacks = headroom.shortfall(tree, port, profile_of(port, priority)) if asked else None
            scheduler = at(tree, "SCHEDULER", named(own, "scheduler"))
            strict = scheduler.get("type") == "STRICT"
            share = int(scheduler["weight"]) if "weight" in scheduler and not strict else None
            marking = _marking(at(tree, "WRED_PROFILE", named(own, "wred_profile")))
            yield Treatment(priority, queue, asked and not lacks, marking, strict, share, lacks)

    def of(port: str) -> PortQos:
        if port not in known:
            raise Unreadable(f"the configuration has no port {port}")
        entry, classes = entry_of(tree, "PORT_QOS_MAP", port), map_of(tree, port, "dscp_to_tc_map")
        paused = numbers(entry.get("pfc_enable", ""))
        watched = not lists_watched or bool(set(paused) <= set(numbers(entry.get("pfcwd_sw_enable", ""))))
        channel = channel_of(tree, port)
        mtu = int((at(tree, "PORTCHANNEL", channel) if channel else at(tree, "PORT", port)).get("mtu", _DEFAULT_MTU))
        in_force = {headroom.length_in_force(tree, port, profile_of(port, each)) for each in paused or [0]}
        return shared(
            tuple(int(classes.get(str(dscp), 0)) for dscp in DSCPS) if classes else None,
            tuple(treatments(port, paused)),
            mtu,
            _watchdog(at(tree, "PFC_WD", port)) if watched else None,
            min(in_force, key=lambda length: length or 0),
            headroom.lengths(tree, port),
        )

    return of


def _port_qos(
    classes: tuple[int, ...] | None,
    treatments: tuple[Treatment, ...],
    mtu: int,
    watchdog: Timers | None,
    length: int | None,
    lengths: tuple[int, ...] | None,
) -> PortQos:
    by_priority = dict(enumerate(treatments))
    # Some templates have a ninth class, for tunnels.
    by_dscp = [by_priority.get(each, Treatment(each, each)) for each in classes or [0] * len(DSCPS)]
    return PortQos(classes is not None, by_dscp, by_priority, mtu, watchdog, length, cable_lengths_m=lengths)


def _marking(profile: Tree) -> Marking | None:
    if profile.get("wred_green_enable") != "true" or not re.search("all|green", profile.get("ecn", "")):
        return None
    low, high = (int(profile[f"green_{end}_threshold"]) for end in ("min", "max"))
    return Marking(low, high, BYTES, int(profile.get("green_drop_probability", 100)))


def _watchdog(entry: Tree) -> Timers | None:
    if "detection_time" not in entry or entry.get("action") == "alert":
        return None
    return Timers(int(entry["detection_time"]), int(entry.get("restoration_time", 0)) or None)
