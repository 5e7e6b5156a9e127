"""What NVUE's configuration means. It shows neither defaults nor the values of the RoCE preset."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.cumulus.syntax import ON
from fabricops.switches.readers import within
from fabricops.switches.state import BYTES, DSCPS, PRIORITIES, Marking, PortQos, Timers, Treatment
from fabricops.switches.trees import at

DEFAULT = "default-global"
MTU = 9216
ROCE_QUEUE, CNP_QUEUE = 3, 6
FAMILIES = MAPPING, PFC, ECN, SCHEDULER = "mapping", "pfc", "congestion-control", "egress-scheduler"
QUEUES = "egress-queue-mapping"
POLL_MS, POLLS = 100, 3
_KNOWN_PRESETS = (None, "lossless", "lossless-single-ipool", "lossy")


def ports(tree: Tree) -> list[str]:
    return [name for name in at(tree, "interface") if name.startswith("swp")]


def preset(tree: Tree) -> str | None:
    roce = at(tree, "qos", "roce")
    return None if "enable" in roce or "state" in roce else roce.get("mode")


def bond_of(tree: Tree, port: str) -> str | None:
    return next((name for name, body in at(tree, "interface").items() if port in at(body, "bond", "member")), None)


def bound(tree: Tree, port: str, family: str) -> str:
    """The profile of this family that a port follows."""
    places = (at(tree, "interface", name, "qos", family) for name in (port, bond_of(tree, port)) if name)
    return next((str(place["profile"]) for place in places if "profile" in place), DEFAULT)


def effective(tree: Tree, family: str, name: str) -> Tree:
    """A profile with what it leaves unsaid."""
    written, mode = at(tree, "qos", family, name), preset(tree) if name == DEFAULT else None
    if family == MAPPING:
        unsaid: Tree = {"trust": "both" if mode else "l2"}
        unsaid["dscp"] = {str(dscp): {"switch-priority": str(dscp // 8)} for dscp in DSCPS}
    elif family == QUEUES:
        queues = {each: 0 if mode and each not in (ROCE_QUEUE, CNP_QUEUE) else each for each in PRIORITIES}
        unsaid = {"switch-priority": {str(each): {"traffic-class": str(queue)} for each, queue in queues.items()}}
    elif family == PFC:
        paused: Tree = {"3": {}} if mode and mode.startswith("lossless") else {}
        return {"tx": "enable", "rx": "enable", "cable-length": "100", "switch-priority": paused} | written
    else:
        each_queue = _unsaid_marking if family == ECN else _unsaid_schedule
        unsaid = {"traffic-class": {str(queue): each_queue(queue, name == DEFAULT, mode) for queue in PRIORITIES}}
        for queue in at(written, "traffic-class") if family == ECN else ():
            at(unsaid, "traffic-class", queue)["ecn"] = "enable"  # to name a class in a profile is to switch it on
    return _over(unsaid, written)


def _unsaid_marking(queue: int, is_default: bool, mode: str | None) -> Tree:
    on = is_default and queue in ((0, ROCE_QUEUE) if mode else (0,))
    thresholds = {"min-threshold": "150000", "max-threshold": "1500000", "probability": "100"}
    return {"ecn": "enable" if on else "disable", **thresholds}


def _unsaid_schedule(queue: int, is_default: bool, mode: str | None) -> Tree:
    if mode:
        return {"mode": "strict" if queue == CNP_QUEUE else "dwrr", "bw-percent": "50" if queue in (0, 3) else "0"}
    return {"mode": "dwrr", "bw-percent": str(12 + queue % 2) if is_default else "0"}


def _over(unsaid: Tree, written: Tree) -> Tree:
    return unsaid | {k: _over(at(unsaid, k), v) if isinstance(v, dict) else v for k, v in written.items()}


def has_watchdog(tree: Tree, port: str) -> bool:
    qos = at(tree, "interface", port, "qos")
    return "pfc-watchdog" in qos and at(qos, "pfc-watchdog").get("state", "enable") in ON


def detection_ms(tree: Tree) -> int:
    timers = at(tree, "qos", "pfc-watchdog")
    return int(timers.get("polling-interval", POLL_MS)) * int(timers.get("robustness", POLLS))


def meaning(tree: Tree) -> Callable[[str], PortQos]:
    @cache
    def shared(names: tuple[str, ...], mtu: int, watched: bool, link_pause: bool) -> PortQos:
        mapping, pfc, ecn, scheduler = (effective(tree, *pair) for pair in zip(FAMILIES, names, strict=True))
        queues = effective(tree, QUEUES, DEFAULT)["switch-priority"]
        pauses = pfc["tx"] in ON and pfc["rx"] in ON and not link_pause
        treatments = {}
        for priority in PRIORITIES:
            queue = within(queues[str(priority)]["traffic-class"], PRIORITIES)
            schedule = scheduler["traffic-class"][str(queue)]
            strict, paused = schedule["mode"] == "strict", pauses and str(priority) in at(pfc, "switch-priority")
            share = None if strict else int(schedule["bw-percent"])
            marking = _marking(ecn["traffic-class"][str(queue)])
            treatments[priority] = Treatment(priority, queue, paused, marking, strict, share)
        by_dscp = [treatments[int(mapping["dscp"][str(dscp)]["switch-priority"])] for dscp in DSCPS]
        watchdog = Timers(detection_ms(tree)) if watched else None
        doubt = None if preset(tree) in _KNOWN_PRESETS else f"the values of the RoCE mode {preset(tree)} are not known"
        trusts = mapping["trust"] in ("l3", "both")
        return PortQos(trusts, by_dscp, treatments, mtu, watchdog, int(pfc["cable-length"]), doubt)

    def of(port: str) -> PortQos:
        mtu = int(at(tree, "interface", bond_of(tree, port) or port, "link").get("mtu", MTU))
        names = tuple(bound(tree, port, family) for family in FAMILIES)
        return shared(names, mtu, has_watchdog(tree, port), bool(at(tree, "interface", port, "qos", "link-pause")))

    return of


def _marking(entry: Tree) -> Marking | None:
    if entry["ecn"] not in ON:
        return None
    return Marking(int(entry["min-threshold"]), int(entry["max-threshold"]), BYTES, int(entry["probability"]))
