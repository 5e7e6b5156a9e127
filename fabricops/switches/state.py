"""What a switch does and shows, in terms that no vendor owns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

DSCPS = range(64)
PRIORITIES = range(8)
BYTES, PERCENT = "bytes", "percent"


class Marking(NamedTuple):
    """ECN thresholds. `unit` is BYTES, PERCENT of queue fill, or a unit that cannot be converted, such as segments."""

    minimum: int
    maximum: int
    unit: str = BYTES
    probability_percent: int = 100

    def __str__(self) -> str:
        return f"{self.minimum} to {self.maximum} {self.unit}, probability {self.probability_percent}%"


class Treatment(NamedTuple):
    """What a port does with one class of traffic. `priority` and `pfc` act on its way in, the rest on its way out.

    `pfc_lacks` says why a class for which PFC is switched on is not lossless, and so has `pfc` false.
    """

    priority: int
    queue: int
    pfc: bool = False
    ecn: Marking | None = None
    strict: bool = False
    share_percent: int | None = None
    pfc_lacks: str | None = None


class Timers(NamedTuple):
    """A PFC watchdog that is on. A time is None where the platform has no such setting, or does not show it."""

    detect_ms: int | None = None
    restore_ms: int | None = None


@dataclass(frozen=True, eq=False)
class PortQos:
    """One port's QoS. Ports that are configured alike share one of these, so `is` makes a cheap cache key.

    `by_dscp[26]` is what DSCP 26 gets provided that `trusts_dscp`; otherwise marked traffic is treated as unmarked.
    `by_priority` also has the classes that no DSCP leads to. `mtu` is the largest IP packet. `doubt` names something
    on the port that may overrule all this, and that fabricops cannot evaluate. `cable_lengths_m` are the lengths that
    it can have headroom for, where it knows only some.
    """

    trusts_dscp: bool
    by_dscp: Sequence[Treatment]
    by_priority: Mapping[int, Treatment]
    mtu: int
    watchdog: Timers | None = None
    cable_length_m: int | None = None
    doubt: str | None = None
    cable_lengths_m: tuple[int, ...] | None = None

    @property
    def pfc_priorities(self) -> frozenset[int]:
        return frozenset(each.priority for each in (*self.by_priority.values(), *self.by_dscp) if each.pfc)


class Neighbour(NamedTuple):
    """The far end of a cable, as LLDP names it. A host's `port` is often a MAC address."""

    system: str
    port: str
    description: str = ""


class Link(NamedTuple):
    """`fec` is `rs`, `baser` or `off`. What the platform does not show, or leaves to negotiation, is None.

    `alias` is the port's name in LLDP, where that is another.
    """

    up: bool
    enabled: bool = True
    rate_gbps: float | None = None
    fec: str | None = None
    alias: str | None = None


class PortCounters(NamedTuple):
    """Totals since boot or the last clearing, for the job's class where the platform counts by class.

    What the platform does not show is None. `stormed` says that the watchdog has PFC suspended now.
    """

    pause_received: int | None = None
    pause_sent: int | None = None
    ecn_marked: int | None = None
    discards: int | None = None
    packets_sent: int | None = None
    watchdog_storms: int | None = None
    stormed: bool | None = None
    receive_errors: int | None = None
    link_downs: int | None = None
