"""Making a Junos configuration meet intent. An object that has to change is replaced by a variant of our own.

The members of a bundle are left alone: their settings are the bundle's.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

from fabricops.model.sections.qos import Qos, Watchdog
from fabricops.model.sections.switch import Switch
from fabricops.switches.platform import Edit, Objection, SwitchError, Tree
from fabricops.switches.platforms.junos import meaning, text
from fabricops.switches.platforms.junos.meaning import BEST_EFFORT, MAP_SLOT, PROFILE_SLOT, ForwardingClass, body
from fabricops.switches.qos.variants import fitted, own_policy
from fabricops.switches.state import Marking
from fabricops.switches.trees import at, drop, is_own, made

MAX_FRAME = 9216
# The watchdog's ranges in Juniper's YANG models up to 23.4R1. Later models give none.
_POLL_MS, _POLLS, _RECOVERY_MS = range(100, 1001), range(2, 11), range(200, 1001)
_SPARE_QUEUES = (5, 6, 2, 1, 4, 3)
_SHARE = "transmit-rate percent"


def factory(switch: Switch) -> Tree:
    return {}


def objections(qos: Qos) -> Iterator[Objection]:
    if qos.priority == 0:
        yield Objection("priority", "Junos keeps queue 0 for unclassified traffic", "use a priority from 1 to 7")
    if qos.watchdog and qos.uses_pfc:
        doubt = "is outside the range that Junos has up to 23.4R1, so the switch may refuse it"
        poll_ms, polls = _polling(qos.watchdog)
        if poll_ms not in _POLL_MS or polls not in _POLLS:
            yield Objection("watchdog.detect_ms", doubt, "use 2 to 10 polls of 100 to 1000 ms, such as 200", True)
        if qos.watchdog.restore_ms not in _RECOVERY_MS:
            yield Objection("watchdog.restore_ms", doubt, "use 200 to 1000", True)


def set_mtu(tree: Tree, port: str) -> None:
    if not meaning.bundle_of(tree, port):
        slots = made(tree, "interfaces", port)
        slots["mtu"] = str(max(MAX_FRAME, int(slots.get("mtu", 0))))
        for slot in [slot for slot in slots if slot.endswith("inet mtu")]:
            slots[slot] = str(MAX_FRAME - meaning.overhead(slots))


def edit(tree: Tree, change: Edit, switch: Switch) -> None:
    for port in change.ports:
        if not meaning.bundle_of(tree, port):
            _Port(tree, port, change).edit()


def unused(tree: Tree) -> list[tuple[str, ...]]:
    """The names of our objects differ from kind to kind, so any mention is a use."""
    used = {name for binding in at(tree, "bindings").values() for name in binding.values()}
    used |= {word for kind in text.KINDS for lines in at(tree, kind).values() for word in " ".join(lines).split()}
    return [(kind, name) for kind in text.KINDS for name in at(tree, kind) if is_own(name) and name not in used]


class _Port:
    def __init__(self, tree: Tree, name: str, change: Edit) -> None:
        self._tree, self._name, self._change, self._qos = tree, name, change, change.qos
        self._bindings = meaning.matching_bindings(tree, name)
        # A port's own entry repeats all that a wildcard gave it, and so holds whether or not Junos merges the two.
        self._binding = dict(self._bindings[0]) if self._bindings else {}
        self._classifier = next((self._binding[slot] for slot in meaning.classifier_slots(self._binding)), None)
        self._named = meaning.classified(tree, self._classifier)
        self._schedulers = meaning.schedulers_of(tree, self._binding.get(MAP_SLOT))

    def edit(self) -> None:
        qos, classes = self._qos, {self._qos.dscp: self._data_class()}
        if qos.uses_ecn:
            classes[qos.cnp.dscp] = self._cnp_class(self._kind(classes[qos.dscp]).queue)
        moved = any(self._named.get(dscp) != name for dscp, name in classes.items())
        if moved or "trust" in self._change.settings:
            self._classify(classes)
        if moved or {"ecn", "scheduling", "cnp"} & set(self._change.settings):
            self._schedule(classes[qos.dscp], classes.get(qos.cnp.dscp))
        if moved or {"pfc", "watchdog", "cable-length"} & set(self._change.settings):
            self._pause(self._kind(classes[qos.dscp]))
        made(self._tree, "bindings")[self._name] = self._binding
        if not self._binding:
            drop(self._tree, "bindings", self._name)

    def _kind(self, name: str) -> ForwardingClass:
        return meaning.forwarding_classes(self._tree)[name]

    def _class(self, dscp: int, fits: Callable[[str], bool]) -> str | None:
        """The DSCP's own class if it fits, else any configured one that does."""
        now = self._named.get(dscp, BEST_EFFORT)
        plain = self._kind(self._named.get(0, BEST_EFFORT)).queue
        names = [now, *filter(is_own, at(self._tree, text.CLASSES)), *at(self._tree, text.CLASSES)]
        return next((name for name in names if self._kind(name).queue != plain and fits(name)), None)

    def _data_class(self) -> str:
        priority, pfc = self._qos.priority, self._qos.uses_pfc

        def fits(name: str) -> bool:
            kind = self._kind(name)
            return kind.no_loss and kind.pfc_priority == priority if pfc else kind.priority == priority

        if name := self._class(self._qos.dscp, fits):
            return name
        queue = self._free_queue(priority) if pfc else priority
        return self._new_class("DATA", f"queue-num {queue}" + (f" no-loss pfc-priority {priority}" if pfc else ""))

    def _cnp_class(self, data_queue: int) -> str:
        dscp = self._qos.cnp.dscp

        def fits(name: str) -> bool:
            strict = meaning.is_strict(body(self._tree, text.SCHEDULERS, self._schedulers.get(name)))
            serves = name == self._named.get(dscp) and (strict or name in at(self._tree, text.CLASSES))
            return self._kind(name).queue != data_queue and (serves or (is_own(name) and "_CNP_" in name))

        if name := self._class(dscp, fits):
            return name
        return self._new_class("CNP", f"queue-num {self._free_queue(self._qos.cnp.priority, data_queue)}")

    def _new_class(self, stem: str, line: str) -> str:
        if any(each.startswith(text.BY_QUEUE) for each in at(self._tree, text.ON_THE_PATH)):
            raise SwitchError(
                "its forwarding classes are written as `queue N NAME`, which Junos does not mix with the `class` form"
                " that a new one needs: rewrite them as `class NAME queue-num N` first"
            )
        return own_policy(self._tree, text.CLASSES, stem, [line])

    def _free_queue(self, preferred: int, *taken: int) -> int:
        """Classes that share a queue would have to agree on its scheduler, and on whether it is lossless."""
        used = {0, 7, *taken, *(self._kind(name).queue for name in at(self._tree, text.CLASSES))}
        for queue in (preferred, *_SPARE_QUEUES):
            if queue not in used:
                return queue
        raise SwitchError("each of its queues has a forwarding class: free one for the job, and one for its CNPs")

    def _classify(self, classes: dict[int, str]) -> None:
        tree, named = self._tree, self._named
        lines = []
        if self._classifier in (None, "default"):
            lines = [_classifying(name, dscp) for dscp, name in named.items() if dscp not in classes]
        for line in body(tree, text.CLASSIFIERS, None if self._classifier == "default" else self._classifier):
            words = meaning.values_after("code-points", [line])
            kept = [word for word in words if meaning.code_point(tree, word) not in classes]
            if not is_own(line.split()[1]):
                lines += (
                    [f"{line.partition(' code-points ')[0]} code-points {word}" for word in kept] if words else [line]
                )
        lines += [_classifying(name, dscp) for dscp, name in classes.items()]
        name = own_policy(tree, text.CLASSIFIERS, "DSCP", lines)
        self._binding |= dict.fromkeys(meaning.classifier_slots(self._binding) or ["unit * classifiers dscp"], name)

    def _schedule(self, data: str, cnp: str | None) -> None:
        tree, change = self._tree, self._change
        kept = [name for name in self._schedulers if not is_own(name)]
        was = {
            name: body(tree, text.SCHEDULERS, self._schedulers.get(name)) for name in filter(None, [*kept, data, cnp])
        }
        now = dict(was)
        if "ecn" in change.settings:
            now[data] = _without(now[data], "drop-profile-map", "explicit-congestion") + self._marking(change.marking)
        if cnp and not meaning.is_strict(now[cnp]):
            now[cnp] = [*_without(now[cnp], "priority"), "priority strict-high"]
        if "scheduling" in change.settings and (share := change.qos.bandwidth_percent):
            shares = {name: meaning.number_after(_SHARE, lines) or 0 for name, lines in now.items() if name != data}
            for name, lowered in fitted(shares, 100 - share).items():
                if lowered != shares[name]:
                    now[name] = _without(now[name], _SHARE) + [f"{_SHARE} {lowered}"] * bool(lowered)
            now[data] = [*_without(now[data], "transmit-rate", "priority strict-high"), f"{_SHARE} {share}"]
        chosen = {
            name: self._schedulers[name] if lines == was[name] else own_policy(tree, text.SCHEDULERS, "QUEUE", lines)
            for name, lines in now.items()
            if lines
        }
        if chosen != self._schedulers:
            lines = [f"forwarding-class {name} scheduler {scheduler}" for name, scheduler in chosen.items()]
            self._bind(MAP_SLOT, text.MAPS, "MAP", lines)

    def _marking(self, marking: Marking | None) -> list[str]:
        if marking is None:
            return []
        fill, chance = f"[ {marking.minimum} {marking.maximum} ]", f"[ 0 {marking.probability_percent} ]"
        curve = [f"interpolate fill-level {fill}", f"interpolate drop-probability {chance}"]
        name = own_policy(self._tree, text.DROP_PROFILES, "ECN", curve)
        return [
            f"drop-profile-map loss-priority any protocol any drop-profile {name}",
            "explicit-congestion-notification",
        ]

    def _pause(self, kind: ForwardingClass) -> None:
        change, qos = self._change, self._qos
        was = body(self._tree, text.PROFILES, self._binding.get(PROFILE_SLOT))
        pausing = [f"input dscp code-point {qos.dscp:06b} pfc"]
        pausing.append(f"output ieee-802.1 code-point {qos.priority:03b} flow-control-queue {kind.queue}")
        lines = was
        if not qos.uses_pfc or not set(pausing) <= set(was):
            lines = [line for line in was if not self._is_stale(line)] + (pausing if qos.uses_pfc else [])
        if "watchdog" in change.settings and qos.watchdog:
            values = dict(
                zip(meaning.WATCHDOG_DEFAULTS, (*_polling(qos.watchdog), qos.watchdog.restore_ms), strict=True)
            )
            lines = [
                line for line in _without(lines, *(f"pfc-watchdog {key}" for key in values)) if line != "pfc-watchdog"
            ]
            lines += [f"pfc-watchdog {key} {value}" for key, value in values.items()]
        if "cable-length" in change.settings:
            lines = [*_without(lines, "input cable-length"), f"input cable-length {change.cable_length_m}"]
        kinds = {line.split()[1] for line in lines if line.startswith("input") and "code-point" in line}
        if len(kinds) > 1:
            raise SwitchError(f"{self._name} has PFC by 802.1p, which Junos cannot mix with DSCP: change it by hand")
        if lines != was:
            self._bind(PROFILE_SLOT, text.PROFILES, "PFC", lines if kinds else [])

    def _is_stale(self, line: str) -> bool:
        """A profile's line about the job's class, or about a class of ours that it had before."""
        if words := meaning.values_after("input dscp code-point", [line]):
            dscp = meaning.code_point(self._tree, words[0])
            return dscp == self._qos.dscp or is_own(self._named.get(dscp, ""))
        ours = {self._kind(name).pfc_priority for name in self._named.values() if is_own(name)}
        words = meaning.values_after(r"output ieee-802\.1 code-point", [line])
        return any(int(word, 2) in {self._qos.priority, *ours} for word in words)

    def _bind(self, slot: str, kind: str, stem: str, lines: list[str]) -> None:
        if lines:
            self._binding[slot] = own_policy(self._tree, kind, stem, lines)
        elif any(slot in each for each in self._bindings[self._name in at(self._tree, "bindings") :]):
            raise SwitchError(f"a wildcard gives {self._name} a {slot} that it should not have: remove that by hand")
        else:
            self._binding.pop(slot, None)


def _classifying(name: str, dscp: int) -> str:
    return f"forwarding-class {name} loss-priority low code-points {dscp:06b}"


def _without(lines: Collection[str], *starts: str) -> list[str]:
    return [line for line in lines if not line.startswith(starts)]


def _polling(watchdog: Watchdog) -> tuple[int, int]:
    """The interval, and the number of polls, that make the time to detect a storm: within the ranges if any do."""
    detect_ms = watchdog.detect_ms
    fitting = (ms for ms in _POLL_MS if detect_ms % ms == 0 and detect_ms // ms in _POLLS)
    round_ones = (ms for ms in (100, 10) if detect_ms % ms == 0 and detect_ms > ms)
    poll_ms = next(fitting, None) or next(round_ones, 1)
    return poll_ms, detect_ms // poll_ms
