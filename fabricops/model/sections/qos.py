"""What intent asks of a RoCE fabric's lossless class."""

from __future__ import annotations

from dataclasses import dataclass

_ECN_CAPABLE = 0b10


@dataclass(frozen=True)
class Ecn:
    """Marking thresholds: in bytes, or in percent of queue fill on platforms that count so."""

    min_bytes: int | None = None
    max_bytes: int | None = None
    min_percent: int | None = None
    max_percent: int | None = None
    probability_percent: int = 100


@dataclass(frozen=True)
class Cnp:
    dscp: int = 48
    priority: int = 6


@dataclass(frozen=True)
class Watchdog:
    detect_ms: int
    restore_ms: int


@dataclass(frozen=True)
class Qos:
    mode: str
    dscp: int
    priority: int
    bandwidth_percent: int | None = None
    cnp: Cnp = Cnp()
    ecn: Ecn | None = None
    watchdog: Watchdog | None = None
    managed: bool = True

    @property
    def uses_pfc(self) -> bool:
        return self.mode != "lossy"

    @property
    def uses_ecn(self) -> bool:
        return self.mode != "pfc-only"

    @property
    def tos(self) -> int:
        """The traffic class byte that NCCL, UCX, perftest and rdma_cm take: DSCP 26 gives 106."""
        return self.dscp << 2 | _ECN_CAPABLE
