"""Meeting intent on Cumulus: the RoCE preset, overrides of it, and a PFC profile for each length of cable."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator

from fabricops.model.sections.qos import Qos
from fabricops.model.sections.switch import Switch
from fabricops.switches.platform import OWN_PREFIX, Edit, Objection, Tree
from fabricops.switches.platforms.cumulus import meaning
from fabricops.switches.platforms.cumulus.meaning import DEFAULT, ECN, FAMILIES, MAPPING, PFC, QUEUES, SCHEDULER
from fabricops.switches.trees import at, base_of, drop, is_own, made, own_name

_MOST_POLLS, _LONGEST_POLL_MS = 1000, 5000
_NAME_LIMIT = 32


class _Profile:
    """The default profile, or our variant of the one that a port follows. Only what changes its meaning is written."""

    def __init__(self, tree: Tree, family: str, port: str | None = None) -> None:
        self._tree, self._family = tree, family
        self._name = meaning.bound(tree, port, family) if port else DEFAULT
        if port and self._name != DEFAULT and not is_own(self._name):
            theirs, self._name = at(tree, "qos", family, self._name), own_name(self._name)
            made(tree, "qos", family)[self._name] = copy.deepcopy(theirs)
            made(tree, "interface", port, "qos", family)["profile"] = self._name

    def get(self, *keys: object) -> str:
        *outer, last = map(str, keys)
        return str(at(meaning.effective(self._tree, self._family, self._name), *outer)[last])

    def put(self, *keys_and_value: object) -> None:
        *keys, value = map(str, keys_and_value)
        if self.get(*keys) != value:
            made(self._tree, "qos", self._family, self._name, *keys[:-1])[keys[-1]] = value


def edit(tree: Tree, change: Edit, switch: Switch) -> None:
    mode, settings = meaning.preset(tree), set(change.settings)
    if settings & {"trust", "pfc"} and (mode is None or mode.startswith("lossless") != change.qos.uses_pfc):
        # The preset also makes the buffer pools. What it leaves different comes in the next pass.
        made(tree, "qos")["roce"] = {"mode": "lossless" if change.qos.uses_pfc else "lossy"}
        _pool(tree, None if change.qos.uses_pfc else change.qos.priority)
    else:
        if mode == "lossy" and settings & {"priority", "queue", "cnp"}:
            _pool(tree, change.qos.priority)
        if settings & {"queue", "cnp"}:
            _separate_queues(tree, change)
        for port in change.ports:
            _edit_port(tree, change, port)
    if not change.qos.uses_pfc:
        of = meaning.meaning(tree)
        for port in [port for port in meaning.ports(tree) if not of(port).pfc_priorities]:
            drop(tree, "interface", port, "qos", "pfc-watchdog", keep=2)  # NVUE refuses it without PFC


def _edit_port(tree: Tree, change: Edit, port: str) -> None:
    settings, qos = set(change.settings), change.qos
    queues = _Profile(tree, QUEUES)
    queue, cnp_queue = (
        queues.get("switch-priority", each, "traffic-class") for each in (qos.priority, qos.cnp.priority)
    )
    now = meaning.meaning(tree)(port)
    wanted = {qos.dscp: qos.priority} | ({qos.cnp.dscp: qos.cnp.priority} if qos.uses_ecn else {})
    if not now.trusts_dscp:
        _Profile(tree, MAPPING, port).put("trust", "both")
    for dscp, priority in wanted.items():
        if now.by_dscp[dscp].priority != priority:
            _Profile(tree, MAPPING, port).put("dscp", dscp, "switch-priority", priority)
    if "ecn" in settings:
        profile = _Profile(tree, ECN, port)
        profile.put("traffic-class", queue, "ecn", "enable" if change.marking else "disable")
        if change.marking:
            profile.put("traffic-class", queue, "min-threshold", change.marking.minimum)
            profile.put("traffic-class", queue, "max-threshold", change.marking.maximum)
            profile.put("traffic-class", queue, "probability", change.marking.probability_percent)
    if "cnp" in settings and not now.by_priority[qos.cnp.priority].strict:
        profile = _Profile(tree, SCHEDULER, port)
        profile.put("traffic-class", cnp_queue, "mode", "strict")
        profile.put("traffic-class", cnp_queue, "bw-percent", 0)
    if "scheduling" in settings and qos.bandwidth_percent:
        _share(_Profile(tree, SCHEDULER, port), queue, qos.bandwidth_percent)
    if settings & {"pfc", "cable-length"}:
        _pause(tree, change, port)
    if "watchdog" in settings and qos.watchdog:
        made(tree, "interface", port, "qos")["pfc-watchdog"] = {"state": "enable"}
        if meaning.detection_ms(tree) != qos.watchdog.detect_ms and (timers := _polls(qos.watchdog.detect_ms)):
            made(tree, "qos")["pfc-watchdog"] = {"polling-interval": str(timers[0]), "robustness": str(timers[1])}


def _pool(tree: Tree, priority: int | None) -> None:
    """Without PFC, only its pool's list tells which priority has the RoCE buffers. The preset's is 3."""
    if priority not in (None, meaning.ROCE_QUEUE):
        pools = made(tree, "qos", "traffic-pool")
        others = [each for each in at(pools, "default-lossy", "switch-priority") or "01234567" if each != str(priority)]
        others += [each for each in at(pools, "roce-lossy", "switch-priority") if each != str(priority)]
        made(pools, "default-lossy")["switch-priority"] = {each: {} for each in others}
        made(pools, "roce-lossy")["switch-priority"] = {str(priority): {}}
    elif at(tree, "qos", "traffic-pool", "roce-lossy", "switch-priority"):
        for name in ("roce-lossy", "default-lossy"):
            drop(tree, "qos", "traffic-pool", name, "switch-priority", keep=1)


def _separate_queues(tree: Tree, change: Edit) -> None:
    """As NVIDIA's guide moves the RoCE priority: the job gets class 3, CNPs class 6, and their tenants class 0."""
    queues, qos = _Profile(tree, QUEUES), change.qos
    homes = {qos.priority: meaning.ROCE_QUEUE} | ({qos.cnp.priority: meaning.CNP_QUEUE} if qos.uses_ecn else {})
    now = {priority: int(queues.get("switch-priority", priority, "traffic-class")) for priority in range(8)}
    if "queue" in change.settings or now[qos.cnp.priority] in (now[0], now[qos.priority]):
        for priority, queue in now.items():
            home = homes.get(priority, 0 if queue in homes.values() else queue)
            queues.put("switch-priority", priority, "traffic-class", home)


def _share(profile: _Profile, queue: str, percent: int) -> None:
    """The shares may add up to 100 at most, so the other classes give way in proportion."""
    profile.put("traffic-class", queue, "mode", "dwrr")
    profile.put("traffic-class", queue, "bw-percent", percent)
    others = {each: int(profile.get("traffic-class", each, "bw-percent")) for each in range(8) if str(each) != queue}
    if sum(others.values()) > 100 - percent:
        shares = {each: share * (100 - percent) // sum(others.values()) for each, share in others.items()}
        shares[max(others, key=others.__getitem__)] += 100 - percent - sum(shares.values())
        for each, share in shares.items():
            profile.put("traffic-class", each, "bw-percent", share)


def _pause(tree: Tree, change: Edit, port: str) -> None:
    """Our profile is made anew from the one that it stands in for, so a priority that we gave PFC does not linger."""
    name, priority = meaning.bound(tree, port, PFC), str(change.qos.priority)
    theirs = at(tree, "qos", PFC)
    bare = re.sub(rf"^{OWN_PREFIX}-\d+M", OWN_PREFIX, name)
    base = base_of(bare, theirs, _NAME_LIMIT - len(name) + len(bare)) or DEFAULT
    profile = copy.deepcopy(at(theirs, base))
    if change.qos.uses_pfc:
        made(profile, "switch-priority", priority)
        profile |= {"tx": "enable", "rx": "enable"}
        profile |= {"cable-length": str(change.cable_length_m)} if change.cable_length_m else {}
        drop(tree, "interface", port, "qos", "link-pause", keep=2)
    else:
        drop(profile, "switch-priority", priority)
        drop(tree, "qos", PFC, DEFAULT, "switch-priority", priority)
    if "switch-priority" in profile:
        own = OWN_PREFIX + (f"-{change.cable_length_m}M" if change.cable_length_m else "")
        own = (own if base == DEFAULT else f"{own}_{base}")[:_NAME_LIMIT]
        made(tree, "qos", PFC)[own] = profile
        made(tree, "interface", port, "qos", PFC)["profile"] = own
    else:
        drop(tree, "interface", port, "qos", PFC, keep=2)


def _polls(detect_ms: int) -> tuple[int, int] | None:
    """The shortest polling interval that divides the time, and how many of them it takes."""
    intervals = range(meaning.POLL_MS, _LONGEST_POLL_MS + 1)
    fitting = (each for each in intervals if detect_ms % each == 0 and detect_ms // each <= _MOST_POLLS)
    return next(((each, detect_ms // each) for each in fitting), None)


def set_mtu(tree: Tree, port: str) -> None:
    made(tree, "interface", meaning.bond_of(tree, port) or port, "link")["mtu"] = str(meaning.MTU)


def unused(tree: Tree) -> list[tuple[str, ...]]:
    bodies = at(tree, "interface").values()
    used = {(family, at(body, "qos", family).get("profile")) for body in bodies for family in FAMILIES}
    every = ((family, name) for family in FAMILIES for name in at(tree, "qos", family))
    return [("qos", family, name) for family, name in every if is_own(name) and (family, name) not in used]


def objections(qos: Qos) -> Iterator[Objection]:
    if qos.bandwidth_percent == 100:
        yield Objection("bandwidth_percent", "would leave the default class no weight", "use 99 or less")
    if qos.uses_pfc and qos.watchdog and not _polls(qos.watchdog.detect_ms):
        yield Objection(
            "watchdog.detect_ms", "is not a whole number of polls of 100 to 5000 ms", "use a multiple of 100"
        )
