"""The `qos` block that describes what a switch already does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from fabricops.model.evidence import Unreadable
from fabricops.switches.platform import platform_named, platform_names
from fabricops.switches.reading import Configuration
from fabricops.switches.state import BYTES, DSCPS, PERCENT, PortQos

_USUAL_DSCP, _USUAL_CNP_DSCP = 26, 48


def recognised(text: str) -> Configuration | None:
    """A saved configuration of any platform. Raises Unreadable for one that is damaged."""
    platform = next((each for each in map(platform_named, platform_names()) if each.recognises(text)), None)
    return Configuration.of(platform, text) if platform else None


def described_qos(
    configuration: Configuration, ports: Iterable[str] | None = None, dscp: int | None = None
) -> dict[str, Any] | None:
    """What most of these ports do, as intent's keys; None if none has PFC or ECN. `dscp` is the NICs', if known."""
    votes: Counter[PortQos] = Counter()
    for name in configuration.platform.ports(configuration.tree) if ports is None else ports:
        with suppress(Unreadable):
            votes[configuration.port(name)] += 1
    blocks: list[dict[str, Any]] = []
    for port, count in votes.items():
        blocks += [block] * count if (block := _block(port, dscp)) else []
    return max(blocks, key=blocks.count) if blocks else None


def _block(port: PortQos, dscp: int | None) -> dict[str, Any] | None:
    candidates = [_USUAL_DSCP, *DSCPS] if dscp is None else [dscp]
    paused = [each for each in candidates if port.by_dscp[each].pfc]
    chosen = next(iter(paused or [each for each in candidates if port.by_dscp[each].ecn]), None)
    if chosen is None or not port.trusts_dscp:
        return None
    data, cnp = port.by_dscp[chosen], port.by_dscp[_USUAL_CNP_DSCP]
    mode = "lossy" if not data.pfc else "lossless" if data.ecn else "pfc-only"
    block: dict[str, Any] = {"mode": mode, "dscp": chosen, "priority": data.priority}
    if data.share_percent and not data.strict:
        block["bandwidth_percent"] = data.share_percent
    if data.ecn and cnp.priority != data.priority:
        block["cnp"] = {"dscp": _USUAL_CNP_DSCP, "priority": cnp.priority}
    if data.ecn and data.ecn.unit in (BYTES, PERCENT):
        low, high, unit, probability = data.ecn
        block["ecn"] = {f"min_{unit}": low, f"max_{unit}": high, "probability_percent": probability}
    if data.pfc and port.watchdog and port.watchdog.detect_ms:
        detect_ms, restore_ms = port.watchdog
        block["watchdog"] = {"detect_ms": detect_ms, "restore_ms": restore_ms or detect_ms}
    return block
