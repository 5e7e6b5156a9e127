"""Making an NX-OS configuration meet intent. A policy that has to change is replaced by a variant of our own.

The members of a port channel are left alone: their settings are the channel's.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fabricops.model.sections.qos import Qos
from fabricops.model.sections.switch import Switch
from fabricops.switches.platform import Edit, Objection, Tree
from fabricops.switches.platforms.nxos import meaning
from fabricops.switches.platforms.nxos.meaning import KBYTE, STRICT_GROUP, by_group, policy_of, share_of, slots_of
from fabricops.switches.platforms.nxos.text import CLASS_MAP, POLICY_KINDS, attached
from fabricops.switches.qos.variants import fitted, own_policy
from fabricops.switches.state import Marking
from fabricops.switches.trees import at, drop, is_own, made

MAX_MTU = 9216
_USUAL_SHARE = 50
_WATCHDOG = "priority-flow-control watch-dog-interval on"
_STEMS = {"qos": "IN", "queuing": "OUT", "network-qos": "NQ"}
_ATTACHING = {"qos": "qos input", "queuing": "queuing output", "network-qos": "network-qos"}
_CLASSES = {"queuing": "c-out-8q-q", "network-qos": "c-8q-nq"}


def factory(switch: Switch) -> Tree:
    return {"interface": {port: {} for port in switch.port_names}}


def objections(qos: Qos) -> Iterator[Objection]:
    if qos.priority == 0:
        yield Objection("priority", "NX-OS keeps QoS group 0 for unclassified traffic", "use a priority from 1 to 6")
    if qos.priority == STRICT_GROUP:
        yield Objection("priority", "NX-OS keeps QoS group 7 for its strict queue", "use a priority from 1 to 6")


def edit(tree: Tree, change: Edit, switch: Switch) -> None:
    before = meaning.meaning(tree)
    for port, was in [(port, before(port)) for port in change.ports if "channel" not in at(tree, "interface", port)]:
        qos, data, cnp = change.qos, was.by_dscp[change.qos.dscp], was.by_dscp[change.qos.cnp.dscp]
        intended = data if data.priority == qos.priority else was.by_priority.get(qos.priority)
        group = intended.queue if intended else qos.priority
        groups = {qos.dscp: group}
        if qos.uses_ecn:
            groups[qos.cnp.dscp] = cnp.queue if cnp.strict and cnp.queue != group else STRICT_GROUP
        moved = any(was.by_dscp[dscp].queue != wanted for dscp, wanted in groups.items())
        if moved or not was.trusts_dscp:
            _classify(tree, port, groups)
        if "pfc" in change.settings or intended is None:
            _pause(tree, port, group, qos)
        if moved or {"ecn", "scheduling", "cnp"} & set(change.settings):
            _queue(tree, port, group, change)
        if "watchdog" in change.settings:
            made(tree, "global")["watchdog"] = made(tree, "interface", port)["watchdog"] = _WATCHDOG


def set_mtu(tree: Tree, port: str) -> None:
    """A class that pauses has an MTU of its own."""
    if "channel" not in at(tree, "interface", port):
        made(tree, "interface", port)["mtu"] = f"mtu {MAX_MTU}"
    if meaning.meaning(tree)(port).mtu < (meaning.number_after("mtu", list(slots_of(tree, port).values())) or 0):
        classes = _classes(tree, port, "network-qos")
        for actions in filter(meaning.paused_priorities, classes.values()):
            _replace(actions, "mtu ", f"mtu {MAX_MTU}")
        _attach_classes(tree, port, "network-qos", classes)


def unused(tree: Tree) -> list[tuple[str, ...]]:
    holders = [at(tree, "system"), *at(tree, "interface").values()]
    used = {(kind, attached(slots.get(kind))) for slots in holders for kind in POLICY_KINDS}
    used |= {(CLASS_MAP, member.split()[-1]) for policy in at(tree, "qos").values() for member, _ in policy}
    named = ((kind, name) for kind in (*POLICY_KINDS, CLASS_MAP) for name in at(tree, kind))
    return [(kind, name) for kind, name in named if is_own(name) and (kind, name) not in used]


def _classify(tree: Tree, port: str, groups: dict[int, int]) -> None:
    """Our classes come first, and so win over those that were there."""
    ours = [
        [f"class {own_policy(tree, CLASS_MAP, 'DSCP', ['match-any', f'match dscp {dscp}'])}", [f"set qos-group {to}"]]
        for dscp, to in groups.items()
    ]
    there = policy_of(tree, "qos", slots_of(tree, port).get("qos"))
    _attach(tree, port, "qos", [*ours, *(each for each in there if not is_own(each[0].split()[-1]))])
    _release(tree, port, _groups([each for each in there if is_own(each[0].split()[-1])]))


def _groups(policy: list[Any]) -> set[int | None]:
    return {meaning.number_after("set qos-group", actions) for _, actions in policy}


def _release(tree: Tree, port: str, former: set[int | None]) -> None:
    """Groups that our classes led to stop pausing and marking, once no port's traffic goes there."""
    for name in {attached(slots.get("qos")) for slots in (at(tree, "system"), *at(tree, "interface").values())}:
        former -= _groups(at(tree, "qos").get(name or "", []))
    for kind, starts in (("network-qos", "pause "), ("queuing", "random-detect ")):
        classes = _classes(tree, port, kind)
        for group in [group for group in classes if group in former]:
            classes[group] = [line for line in classes[group] if not line.startswith(starts)]
        if classes != _classes(tree, port, kind):
            _attach_classes(tree, port, kind, classes)


def _pause(tree: Tree, port: str, group: int, qos: Qos) -> None:
    classes = _classes(tree, port, "network-qos")
    was = _classes(tree, port, "network-qos")
    actions = classes.setdefault(group, [])
    if not qos.uses_pfc:
        _replace(actions, "pause ", None)
    elif qos.priority not in meaning.paused_priorities(actions):
        _replace(actions, "pause ", f"pause pfc-cos {qos.priority}")
        _replace(actions, "mtu ", f"mtu {MAX_MTU}")
        classes.setdefault(0, [f"mtu {MAX_MTU}"])
    if actions != was.get(group, []):
        _attach_classes(tree, port, "network-qos", classes)
    if qos.uses_pfc and not at(tree, "interface", port).get("pfc", "").startswith("priority-flow-control mode on"):
        made(tree, "interface", port)["pfc"] = "priority-flow-control mode on"
    if not any(map(meaning.paused_priorities, classes.values())):
        for slot in ("pfc", "watchdog"):
            drop(tree, "interface", port, slot, keep=2)


def _queue(tree: Tree, port: str, group: int, change: Edit) -> None:
    queues = _classes(tree, port, "queuing")
    data = queues.setdefault(group, [])
    if "ecn" in change.settings:
        _replace(data, ("random-detect ", "afd "), change.marking and _random_detect(change.marking))
    if "cnp" in change.settings and "priority level 1" not in queues.get(STRICT_GROUP, []):
        _replace(queues.setdefault(STRICT_GROUP, []), ("bandwidth ", "priority"), "priority level 1")
    starved = not share_of(data) and not any(line.startswith("priority") for line in data)
    if "scheduling" in change.settings or starved:
        share = change.qos.bandwidth_percent or _USUAL_SHARE
        others = {each: share_of(actions) or 0 for each, actions in queues.items() if each != group}
        for each, lowered in fitted(others, 100 - share).items():
            if lowered != others[each]:
                _replace(queues[each], "bandwidth ", f"bandwidth remaining percent {lowered}")
        _replace(data, ("bandwidth ", "priority"), f"bandwidth remaining percent {share}")
    if queues != _classes(tree, port, "queuing"):
        _attach_classes(tree, port, "queuing", queues)


def _random_detect(marking: Marking) -> str:
    low, high = (f"{value // KBYTE} kbytes" for value in (marking.minimum, marking.maximum))
    probability = marking.probability_percent
    return f"random-detect minimum-threshold {low} maximum-threshold {high} drop-probability {probability} weight 0 ecn"


def _replace(actions: list[str], starts: str | tuple[str, ...], line: str | None) -> None:
    actions[:] = sorted([*(each for each in actions if not each.startswith(starts)), *filter(None, [line])])


def _classes(tree: Tree, port: str, kind: str) -> dict[int, list[str]]:
    """A copy of what the port's policy does to each group."""
    return by_group(policy_of(tree, kind, slots_of(tree, port).get(kind)))


def _attach_classes(tree: Tree, port: str, kind: str, classes: dict[int, list[str]]) -> None:
    """From the highest group down: a new queuing policy gives its default class everything that is still free."""
    order = sorted(classes, reverse=True)
    body = [[f"class type {kind} {_CLASSES[kind]}{group or '-default'}", classes[group]] for group in order]
    _attach(tree, port, kind, body)


def _attach(tree: Tree, port: str, kind: str, body: list[Any]) -> None:
    at_port = kind == "qos" or kind in at(tree, "interface", port)
    holder = made(tree, "interface", port) if at_port else made(tree, "system")
    option = " no-stats" if holder.get(kind, "").endswith(" no-stats") else ""
    holder[kind] = f"service-policy type {_ATTACHING[kind]} {own_policy(tree, kind, _STEMS[kind], body)}{option}"
