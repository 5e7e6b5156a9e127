"""How a step of a rollout says that it failed."""

from __future__ import annotations

from collections.abc import Mapping

from fabricops.model.errors import FabricopsError
from fabricops.model.hostlist import compress


def by_reason(reasons: Mapping[str, str]) -> list[str]:
    """One line for each reason, with the devices that share it."""
    devices: dict[str, list[str]] = {}
    for device, reason in reasons.items():
        devices.setdefault(reason, []).append(device)
    return [f"{compress(names)}: {reason}" for reason, names in devices.items()]


class DevicesFailed(FabricopsError):
    """Why a step failed, for each device on which it did."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        self.reasons = dict(reasons)
        super().__init__("\n".join(by_reason(reasons)))
