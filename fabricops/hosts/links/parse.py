"""Parsers of `ethtool -S`, `devlink health show` and the kernel's counts of PCIe errors."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from fabricops.model.evidence import Unreadable

_STATISTIC = re.compile(r"\s+(\w+): ([0-9]{1,20})")
_DEVICE = re.compile(r"(\w+/\S+):")
_REPORTER = re.compile(r"\s+(?:reporter|name) (\w+)")
_HEALTH = re.compile(r"\s+state (healthy|error) error ([0-9]{1,20}) recover [0-9]+.*")
_PCIE_TOTAL = re.compile(r"TOTAL_ERR_(?:COR|NONFATAL|FATAL) ([0-9]{1,20})")


class Reporter(NamedTuple):
    healthy: bool
    errors: int


def parse_statistics(text: str) -> dict[str, int]:
    lines = [line for line in text.splitlines() if line.strip()]
    if not lines:
        raise Unreadable("ethtool printed no statistics")
    counters = {}
    for line in lines:
        if match := _STATISTIC.fullmatch(line):
            counters[match[1]] = int(match[2])
        elif line != "NIC statistics:":
            raise Unreadable(f"{line[:60]!r} is not a line of `ethtool -S`")
    return counters


def parse_health(text: str) -> dict[str, dict[str, Reporter]]:
    """The reporters of each device, such as `pci/0000:18:00.0`."""
    devices: dict[str, dict[str, Reporter]] = {}
    device = reporter = None
    for line in filter(str.strip, text.splitlines()):
        if reporter is None and (match := _DEVICE.fullmatch(line)):
            device = devices.setdefault(match[1], {})
        elif reporter is None and device is not None and (match := _REPORTER.fullmatch(line)):
            reporter = match[1]
        elif reporter and device is not None and (match := _HEALTH.fullmatch(line)):
            device[reporter], reporter = Reporter(match[1] == "healthy", int(match[2])), None
        else:
            raise Unreadable(f"{line[:60]!r} is not a line of `devlink health show`")
    if reporter or not all(devices.values()):
        raise Unreadable("the output of `devlink health show` is cut short")
    return devices


@lru_cache(maxsize=64)
def parse_pcie_errors(text: str) -> int:
    """The total on the last line of an `aer_dev_*` file."""
    match = _PCIE_TOTAL.fullmatch(text.strip().rpartition("\n")[2])
    if not match:
        raise Unreadable(f"{text[-60:]!r} is not a total of PCIe errors")
    return int(match[1])
