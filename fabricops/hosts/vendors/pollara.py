"""AMD's Pollara (ionic), whose driver has no DCB: `nicctl` reads and sets everything.

It schedules priorities and has no traffic classes, so each priority is shown as a class of its own.
"""

from __future__ import annotations

import re
from collections import namedtuple
from functools import cached_property, lru_cache

from fabricops.hosts.nics.locate import INTERFACES, PCI_DEVICES
from fabricops.hosts.vendors.dcb import EIGHT, Ets, lines_of
from fabricops.hosts.vendors.port import RocePort
from fabricops.model.evidence import Inapplicable, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

    from fabricops.hosts.vendors.port import Settings, Step
    from fabricops.probe.recorder import Recorder

# `schedule` has each listed priority's percentage, or None for a strict one.
NicctlQos = namedtuple("NicctlQos", "trust priorities pfc schedule")
_QOS, _PORTS, _DCQCN = (["nicctl", "show", what] for what in ("qos", "port", "dcqcn"))
_PROFILE = "1"
_STRICT_LIMIT_GBPS = 10
# The values of AMD's set-up guides, for a port whose DCQCN is turned on. One that has it on keeps its own.
_TUNING = {
    "token-bucket-size": 800000,
    "ai-rate": 160,
    "alpha-update-interval": 1,
    "alpha-update-g": 512,
    "initial-alpha-value": 64,
    "rate-increase-byte-count": 431068,
    "hai-rate": 300,
    "rate-reduce-monitor-period": 1,
    "rate-increase-threshold": 1,
    "rate-increase-interval": 1,
}


class PollaraPort(RocePort):
    no_tool = "nicctl, which alone shows the QoS of AMD's Pollara, is not installed"

    def queries(self, whole: bool) -> list[list[str]]:
        return [] if self.is_virtual_function else [_QOS, _PORTS, _DCQCN]

    def record_congestion_control(self, host: Recorder) -> None:
        host.keep(f"{INTERFACES}/{self.netdev}", ["address"])
        host.maybe_link(f"{PCI_DEVICES}/{self.at.pci}")

    @property
    def trust(self) -> str:
        return str(self._qos.trust)

    @property
    def listed(self) -> Mapping[int, int]:
        return dict(self._qos.priorities)

    @property
    def pfc(self) -> frozenset[int]:
        """A no-drop priority is paused only while the port sends and obeys PFC's frames."""
        return frozenset(self._qos.pfc if self._pauses else ())

    @property
    def ets(self) -> Ets:
        shares = [self._qos.schedule.get(priority, 0) for priority in EIGHT]
        algorithms = tuple("strict" if share is None else "ets" for share in shares)
        return Ets(tuple(EIGHT), algorithms, tuple(share or 0 for share in shares))

    def dcqcn(self, priority: int) -> bool:
        return _field(self._profile, "Status", "Enabled|Disabled") == "Enabled"

    @property
    def cnp_dscp(self) -> int:
        if not self.dcqcn(0):
            raise Inapplicable("nicctl shows the CNP's DSCP only while DCQCN is on")
        return int(_field(self._profile, "DSCP value used for CNP", "[0-9]{1,2}"))

    def has(self, key: str, value: Any) -> bool:
        if key == "ets":
            return all(self._qos.schedule.get(each, 0) == share for each, share in self._schedule(value, {}).items())
        return super().has(key, value)

    def objection(self, changes: Settings, wanted: Settings) -> str | None:
        shares = self._schedule(changes["ets"], wanted.get("dscp", {})) if "ets" in changes else {}
        total = sum(filter(None, shares.values()))
        if shares and total != 100:
            cause = f"the card schedules only priorities that have a DSCP, and those would get {total}% in all"
            return f"{cause}: map another DSCP to a priority for other traffic, or leave out `bandwidth_percent`"
        return None

    def qos_steps(self, changes: Settings, wanted: Settings) -> Iterator[Step]:
        update = ["nicctl", "update", "qos", "-p", self._port[0]]
        if "trust" in changes:  # for all of the host's cards
            yield ["nicctl", "update", "qos", "--classification-type", changes["trust"]]
        for dscp, priority in changes.get("dscp", {}).items():
            yield [*update, "dscp-to-priority", "--dscp", dscp, "--priority", str(priority)]
        if "ets" in changes:  # after the map, since a priority without a DSCP is refused
            shares = self._schedule(changes["ets"], changes.get("dscp", {}))
            limits = (_STRICT_LIMIT_GBPS if share is None else 0 for share in shares.values())
            rows = {"--priority": shares, "--dwrr": (share or 0 for share in shares.values()), "--rate-limit": limits}
            pairs = ((option, ",".join(map(str, row))) for option, row in rows.items())
            yield [*update, "scheduling", *(word for pair in pairs for word in pair)]
        if changes.get("pfc") and not self._pauses:
            pausing = ["--pause-type", "pfc", "--rx-pause", "enable", "--tx-pause", "enable"]
            yield ["nicctl", "update", "port", "-p", self._port[0], *pausing]
        for priority in sorted(self._qos.pfc ^ set(changes.get("pfc", self._qos.pfc))):
            state = "disable" if priority in self._qos.pfc else "enable"
            yield [*update, "pfc", "--priority", str(priority), "--no-drop", state]

    def congestion_steps(self, changes: Settings, wanted: Settings) -> Iterator[Step]:
        """DCQCN is never turned off. The card does that itself at its next reboot."""
        values = dict(_TUNING) if any(changes.get("dcqcn", {}).values()) else {}
        if (values or "cnp_dscp" in changes) and "cnp_dscp" in wanted:
            values["cnp-dscp"] = wanted["cnp_dscp"]
        if values:
            options = (word for name, value in values.items() for word in (f"--{name}", str(value)))
            yield ["nicctl", "update", "dcqcn", "-r", self.at.device, "-i", _PROFILE, *options]

    def _schedule(self, ets: Settings, marks: Mapping[str, int]) -> dict[int, int | None]:
        """Each class's share goes to the first of its priorities that has a DSCP, once `marks` are mapped."""
        in_use = {*{**self.listed, **{int(dscp): priority for dscp, priority in marks.items()}}.values()}
        first = {ets["classes"][priority]: priority for priority in sorted(in_use, reverse=True)}
        strict = {number for number in first if ets["algorithms"][number] == "strict"}
        shares = {first[number]: None if number in strict else ets["percentages"][number] for number in sorted(first)}
        shares = {priority: share for priority, share in shares.items() if share != 0}
        # A new card shows no share at all, which cannot be set.
        return shares if any(ets["percentages"]) else {min(in_use, default=0): 100}

    def _shown(self, argv: list[str]) -> str:
        """A guest that was given a whole card can ask it, and any other is told of no card."""
        output = None if self.is_virtual_function else self.evidence.maybe_run(_PORTS)
        if self.is_virtual and not (output and parse_ports(output.stdout)):
            raise Inapplicable(f"{self.netdev} has no QoS of its own, like any virtual function")
        return self.answer(argv)

    @cached_property
    def _port(self) -> tuple[str, str]:
        """The id and the text of its port. nicctl knows a card by the address of a bridge above its functions."""
        path = (self.evidence.maybe_link(f"{PCI_DEVICES}/{self.at.pci}") or "").split("/")
        ports = {name: text for (card, name), text in parse_ports(self._shown(_PORTS)).items() if card in path}
        if len(ports) > 1:
            address = self.evidence.text(f"{INTERFACES}/{self.netdev}/address").strip()
            ports = {name: text for name, text in ports.items() if f"MAC address : {address}" in text.splitlines()}
        if len(ports) != 1:
            raise Unreadable(f"`{' '.join(_PORTS)}` does not show the port of {self.at.pci}")
        return ports.popitem()

    @property
    def _pauses(self) -> bool:
        kind, sends, obeys = (_field(self._port[1], name, r"\S+") for name in ("Pause type", "TX pause", "RX pause"))
        return (kind, sends, obeys) == ("PFC", "enabled", "enabled")

    @cached_property
    def _qos(self) -> NicctlQos:
        texts = [text for (_, name), text in parse_ports(self._shown(_QOS)).items() if name == self._port[0]]
        if not texts:
            raise Unreadable(f"`{' '.join(_QOS)}` does not show the port of {self.at.pci}")
        return parse_nicctl_qos(texts[0])

    @cached_property
    def _profile(self) -> str:
        for device in "\n".join(lines_of(self._shown(_DCQCN))).split("ROCE device : ")[1:]:
            name, *profiles = device.split("\nDCQCN profile id : ")
            for profile in profiles if name == self.at.device else ():
                if profile.partition("\n")[0] == _PROFILE:
                    return profile
        raise Unreadable(f"`{' '.join(_DCQCN)}` does not show {self.at.device}")


def _field(text: str, name: str, pattern: str) -> str:
    found = re.search(rf"^{name} : ({pattern})$", text, re.MULTILINE)
    if not found:
        raise Unreadable(f"nicctl's answer lacks a line `{name}` that can be read")
    return found[1]


@lru_cache(16)
def parse_ports(text: str) -> dict[tuple[str, str], str]:
    """What `nicctl show qos` or `nicctl show port` prints of each port, by its card's PCI address and its own id."""
    blocks: dict[tuple[str, str], list[str]] = {}
    lines: list[str] = []
    card = ""
    for line in lines_of(text):
        if found := re.fullmatch(r"NIC : \S+ \((\S+)\)", line):
            card, lines = found[1], []
        elif found := re.match(r"Port : ([0-9a-f-]+)( |$)", line):
            lines = blocks.setdefault((card, found[1]), [])
        else:
            lines.append(line)
    return {key: "\n".join(lines) for key, lines in blocks.items()}


@lru_cache(64)
def parse_nicctl_qos(text: str) -> NicctlQos:
    """One port's part of `nicctl show qos`."""
    trust = _field(text, "Classification type", "DSCP|PCP").lower()
    priorities = {}
    for bitmap, priority in re.findall(r"^DSCP bitmap : 0x([0-9a-f]{16}) ==> priority : ([0-7])$", text, re.MULTILINE):
        priorities.update({dscp: int(priority) for dscp in range(64) if int(bitmap, 16) >> dscp & 1})
    if trust == "dscp" and len(priorities) != 64:
        raise Unreadable("nicctl's answer does not have the priority of every DSCP")
    no_drop = int(_field(text, "PFC priority bitmap", "0x[0-9a-f]{1,2}"), 16)
    rows = re.findall(r"^([0-7]) (?:DWRR ([0-9]{1,3})|strict N/A) \S+$", text, re.MULTILINE)
    if not rows or len(rows) != len(re.findall(r"^[0-9] ", text, re.MULTILINE)):
        raise Unreadable("nicctl's answer does not have a whole table of scheduling")
    schedule = {int(priority): int(share) if share else None for priority, share in rows}
    return NicctlQos(trust, priorities, frozenset(each for each in EIGHT if no_drop >> each & 1), schedule)
