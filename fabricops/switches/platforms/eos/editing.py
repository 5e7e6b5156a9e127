"""Meeting intent on EOS: one QoS profile of ours, the DSCP map, and the watchdog's defaults."""

from __future__ import annotations

import copy
from collections.abc import Iterator

from fabricops.model.sections.qos import Qos, Watchdog
from fabricops.model.sections.switch import Switch
from fabricops.switches.platform import Edit, Objection, Tree
from fabricops.switches.platforms.eos import meaning
from fabricops.switches.platforms.eos.meaning import KEYWORDS, last_word
from fabricops.switches.platforms.eos.syntax import PFC, WATCHDOG, default_class
from fabricops.switches.state import PRIORITIES, Marking
from fabricops.switches.trees import at, base_of, drop, is_own, made, own_name

_KBYTE = 1024


def factory(switch: Switch) -> Tree:
    """With routed ports, so that each is given its MTU."""
    return {"ports": {port: {"switchport": "no switchport"} for port in switch.port_names}}


def edit(tree: Tree, change: Edit, switch: Switch) -> None:
    qos, settings, before = change.qos, set(change.settings), copy.deepcopy(tree)
    classes = {qos.dscp: qos.priority} | ({qos.cnp.dscp: qos.cnp.priority} if qos.uses_ecn else {})
    for dscp, priority in classes.items():
        drop(tree, "dscp", str(dscp))
        if priority != default_class(dscp):
            made(tree, "dscp")[str(dscp)] = str(priority)
    if "queue" in settings:
        drop(tree, "queues")
    if "watchdog" in settings and qos.watchdog:
        _watch(tree, qos.watchdog)
    if "pfc" in settings and qos.uses_pfc:
        drop(tree, "global", "pfc off")
    queues = meaning.queue_of(tree, qos.priority), meaning.queue_of(tree, qos.cnp.priority)
    for port in change.ports:
        _clear(at(tree, "ports", port), change, *queues)
    if tree == before:  # otherwise the next pass shows whether the ports' present profiles will do
        for port in change.ports:
            _give_profile(tree, change, port, switch.queue_keyword or _keyword_in_use(tree), queues)


def _keyword_in_use(tree: Tree) -> str:
    blocks = (*at(tree, "profiles").values(), *at(tree, "ports").values())
    return KEYWORDS[any(name.startswith(KEYWORDS[1]) for block in blocks for name in block)]


def _clear(block: Tree, change: Edit, queue: int, cnp_queue: int) -> None:
    """Remove the lines that would overrule ours, for the settings that are wrong."""
    in_queue = {"ecn": [(queue, "ecn")], "scheduling": [(queue, "priority"), (queue, "bandwidth")]}
    in_block = {"trust": ["trust"], "pfc": [f"pfc {change.qos.priority}"]}
    in_block["watchdog"] = ["unwatched", "port timer", "port action"]
    for setting in change.settings:
        for name in in_block.get(setting, ()):
            drop(block, name)
        for keyword in KEYWORDS:
            for number, name in in_queue.get(setting, ()):
                drop(block, f"{keyword} {number}", name)
            for head in (f"{keyword} {each}" for each in PRIORITIES[cnp_queue:] if setting == "cnp"):
                if at(block, head).get("priority") == "no priority":
                    drop(block, head, "priority")


def _give_profile(tree: Tree, change: Edit, port: str, keyword: str, queues: tuple[int, int]) -> None:
    """Ours is made anew from the profile that it stands in for, so nothing of an earlier intent lingers in it."""
    qos, (queue, cnp_queue) = change.qos, queues
    base = base_of(last_word(at(tree, "ports", port), "profile"), at(tree, "profiles"))
    profile = copy.deepcopy(at(tree, "profiles", base or ""))
    asked = {"trust", "pfc", "ecn", *["cnp"] * qos.uses_ecn, *["scheduling"] * bool(qos.bandwidth_percent)}
    if change.marking and not (qos.ecn and qos.ecn.max_bytes):
        asked.remove("ecn")  # intent gives no thresholds, so theirs stand
    _clear(profile, change._replace(settings=asked | ({"watchdog"} if qos.watchdog else set())), queue, cnp_queue)
    profile["trust"] = "qos trust dscp"
    if qos.uses_pfc:
        profile |= {"pfc": f"{PFC} on", f"pfc {qos.priority}": f"{PFC} priority {qos.priority} no-drop"}
    head = f"{keyword} {queue}"
    if qos.bandwidth_percent:
        made(profile, head).update(priority="no priority", bandwidth=f"bandwidth percent {qos.bandwidth_percent}")
    if change.marking:
        made(profile, head).setdefault("ecn", _ecn_line(change.marking))
        made(profile, f"{keyword} {cnp_queue}")["priority"] = "priority strict"
        if keyword == KEYWORDS[1]:  # only such chips are known to take it in a profile
            profile[head]["ecn count"] = "random-detect ecn count"
    made(tree, "profiles")[own_name(base)] = profile
    made(tree, "ports", port)["profile"] = f"service-profile {own_name(base)}"


def _ecn_line(marking: Marking) -> str:
    size, unit = (1, "bytes") if marking.minimum % _KBYTE or marking.maximum % _KBYTE else (_KBYTE, "kbytes")
    return (
        f"random-detect ecn minimum-threshold {marking.minimum // size} {unit}"
        f" maximum-threshold {marking.maximum // size} {unit} max-mark-probability {marking.probability_percent}"
    )


def _watch(tree: Tree, watchdog: Watchdog) -> None:
    defaults = made(tree, "global")
    for name, ms in (("timeout", watchdog.detect_ms), ("recovery-time", watchdog.restore_ms)):
        if round(float(last_word(defaults, name) or 0) * 1000) != ms:
            defaults[name] = f"{WATCHDOG} default {name} {ms / 1000:g}"
    if float(last_word(defaults, "polling-interval") or 0) * 2000 > min(watchdog.detect_ms, watchdog.restore_ms):
        del defaults["polling-interval"]
    if last_word(defaults, "action") in (None, "notify-only"):
        defaults["action"] = f"{WATCHDOG} action drop"


def set_mtu(tree: Tree, port: str) -> None:
    block = made(tree, "ports", meaning.carrier(tree, port))
    for name in meaning.FRAME_LIMITS:
        block.pop(name, None)
    if meaning.is_routed(tree, port):
        block["mtu"] = f"mtu {meaning.MTU}"


def unused(tree: Tree) -> list[tuple[str, ...]]:
    used = {last_word(block, "profile") for block in at(tree, "ports").values()}
    return [("profiles", name) for name in at(tree, "profiles") if is_own(name) and name not in used]


def objections(qos: Qos) -> Iterator[Objection]:
    if qos.uses_pfc and qos.priority < 2:
        yield Objection("priority", "is one of the two whose traffic classes EOS swaps", "use 2 or more, such as 3")
    if qos.uses_ecn and qos.bandwidth_percent and qos.cnp.priority < qos.priority:
        yield Objection(
            "cnp.priority", "cannot be strict below a weighted queue", "give CNPs a higher priority than the job"
        )
    for name, longest in (("detect_ms", 30_000), ("restore_ms", 60_000)) if qos.uses_pfc and qos.watchdog else ():
        if getattr(qos.watchdog, name) % 10 or getattr(qos.watchdog, name) > longest:
            yield Objection(
                f"watchdog.{name}", "is no time that the watchdog takes", f"use a multiple of 10, up to {longest}"
            )
