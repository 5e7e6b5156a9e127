"""NVIDIA's ConnectX and BlueField: `mlnx_qos` where NVIDIA's stack is installed, and otherwise `dcb`."""

from __future__ import annotations

import contextlib
import re
from collections import namedtuple
from functools import cached_property, lru_cache

from fabricops.hosts.nics.locate import INTERFACES
from fabricops.hosts.vendors.dcb import ALGORITHMS, EIGHT, Ets, lines_of
from fabricops.hosts.vendors.port import RocePort, Write
from fabricops.model.evidence import Inapplicable, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

    from fabricops.hosts.vendors.port import Settings, Step
    from fabricops.probe.recorder import Recorder

PortQos = namedtuple("PortQos", "dcbx trust priorities pfc ets")
_TRUST = r"^Priority trust state: (pcp|dscp|none)$"
_DCBX = r"^DCBX mode: (OS|Firmware) controlled$"
_PFC_ROW = r"^enabled((?: [01]){8})$"
_DSCP_ROW = r"prio:([0-7]) dscp:((?:[0-9]{2},)+)"
_CLASS_ROW = rf"tc: ([0-7]) ratelimit: [^,]+, tsa: ({ALGORITHMS})(?:, bw: ([0-9]{{1,3}})%)?"
_MEMBER_ROW = r"priority: ([0-7])"
_ETS_OPTIONS = {"classes": "--prio_tc", "algorithms": "--tsa", "percentages": "--tcbw"}


class NvidiaPort(RocePort):
    no_tool = "neither mlnx_qos nor dcb, which is part of iproute2 from 5.11, is installed"

    def first_queries(self) -> list[list[str]]:
        return [self._mlnx_qos]

    def queries(self, whole: bool) -> list[list[str]]:
        return [] if self._has_tool else super().queries(whole)

    def record_congestion_control(self, host: Recorder) -> None:
        if host.maybe_link(self._ecn):
            host.keep("", [path[1:] for priority in EIGHT for path in self._dcqcn_files(priority)])
        host.keep("", [path[1:] for path in self._cnp_files])

    @property
    def trust(self) -> str:
        if self._shown and self._shown.trust == "none":
            raise Inapplicable(f"{self.netdev} has no trust state")
        return str(self._shown.trust) if self._shown else super().trust

    @property
    def listed(self) -> Mapping[int, int]:
        return self._shown.priorities if self._shown else super().listed

    def mapped(self, dscp: int) -> int:
        """A DSCP that is not listed has the priority of its class."""
        return self.listed.get(dscp, dscp >> 3)

    @property
    def pfc(self) -> frozenset[int]:
        return self._shown.pfc if self._shown else super().pfc

    @property
    def ets(self) -> Ets:
        found = self._shown.ets if self._shown else super().ets
        if found is None:
            raise Unreadable("mlnx_qos's answer lacks the traffic class of some priority")
        return found

    @property
    def dcbx(self) -> str:
        if self._shown is None:
            raise Inapplicable("the DCBX mode is read with mlnx_qos only")
        return str(self._shown.dcbx)

    def dcqcn(self, priority: int) -> bool:
        if not self.evidence.maybe_link(self._ecn):
            raise Inapplicable("only NVIDIA's driver shows DCQCN; the firmware setting is ROCE_CC_PRIO_MASK_P1")
        return all(self.evidence.integer(path) for path in self._dcqcn_files(priority))

    @property
    def cnp_dscp(self) -> int:
        vendor, kernel = self._cnp_files
        if self.evidence.maybe_text(vendor) is not None:
            return self.evidence.integer(vendor)
        with contextlib.suppress(Unreadable):  # debugfs is often not mounted, or closed by lockdown
            return self.evidence.integer(kernel)
        raise Inapplicable("the driver shows the CNP's DSCP in neither sysfs nor debugfs")

    @property
    def traffic_classes(self) -> int:
        return 8 if self._has_tool else super().traffic_classes

    def has(self, key: str, value: Any) -> bool:
        """Classes that mlnx_qos does not show whole are set again."""
        return not (key == "ets" and self._shown and self._shown.ets is None) and super().has(key, value)

    def qos_steps(self, changes: Settings, wanted: Settings) -> Iterator[Step]:
        if not self._has_tool:
            yield from super().qos_steps(changes, wanted)
            return
        if "dcbx" in changes:
            yield [*self._mlnx_qos, "--dcbx", "os" if changes["dcbx"] == "host" else "fw"]
        if "trust" in changes:  # the tool refuses `--trust` beside `--dscp2prio`
            yield [*self._mlnx_qos, "--trust", changes["trust"]]
        for dscp, priority in changes.get("dscp", {}).items():
            yield [*self._mlnx_qos, "--dscp2prio", f"set,{dscp},{priority}"]
        if "pfc" in changes:
            yield [*self._mlnx_qos, "--pfc", ",".join(str(int(priority in changes["pfc"])) for priority in EIGHT)]
        if "ets" in changes:
            pairs = ((option, ",".join(map(str, changes["ets"][key]))) for key, option in _ETS_OPTIONS.items())
            yield [*self._mlnx_qos, *(word for pair in pairs for word in pair)]

    def congestion_steps(self, changes: Settings, wanted: Settings) -> Iterator[Step]:
        for priority, enabled in changes.get("dcqcn", {}).items():
            yield from (Write(path, int(enabled)) for path in self._dcqcn_files(int(priority)))
        if "cnp_dscp" in changes:
            vendor, kernel = self._cnp_files
            yield Write(kernel if self.evidence.maybe_text(vendor) is None else vendor, changes["cnp_dscp"])

    @property
    def _mlnx_qos(self) -> list[str]:
        return ["mlnx_qos", "-i", self.netdev]

    @property
    def _has_tool(self) -> bool:
        return self.evidence.maybe_run(self._mlnx_qos) is not None

    @cached_property
    def _shown(self) -> PortQos | None:
        return parse_mlnx_qos(self.answer(self._mlnx_qos)) if self._has_tool else None

    @property
    def _ecn(self) -> str:
        return f"{INTERFACES}/{self.netdev}/ecn"

    def _dcqcn_files(self, priority: int) -> list[str]:
        return [f"{self._ecn}/{point}/enable/{priority}" for point in ("roce_np", "roce_rp")]

    @property
    def _cnp_files(self) -> tuple[str, str]:
        """Where NVIDIA's driver shows the DSCP of congestion notifications, and where the kernel's does."""
        return f"{self._ecn}/roce_np/cnp_dscp", f"/sys/kernel/debug/mlx5/{self.at.pci}/cc_params/np_cnp_dscp"


@lru_cache(64)
def parse_mlnx_qos(text: str) -> PortQos:
    """`dcbx` is `host` or `firmware`; `ets` is None where the tool does not show every priority's class."""
    lines = lines_of(text)
    dcbx, trust, pfc = (re.findall(pattern, "\n".join(lines), re.MULTILINE) for pattern in (_DCBX, _TRUST, _PFC_ROW))
    if not len(dcbx) == len(trust) == len(pfc) == 1:
        raise Unreadable("mlnx_qos's answer does not have one DCBX mode, one trust state and one row of PFC")
    priorities: dict[int, int] = {}
    for line in (line for line in lines if "dscp:" in line):
        row = re.fullmatch(_DSCP_ROW, line)
        if not row:
            raise Unreadable(f"{line[:60]!r} is not a row of mlnx_qos's DSCP map")
        priorities.update(dict.fromkeys(map(int, row[2].rstrip(",").split(",")), int(row[1])))
    enabled = frozenset(priority for priority, flag in enumerate(pfc[0].split()) if flag == "1")
    return PortQos("host" if dcbx[0] == "OS" else "firmware", trust[0], priorities, enabled, _classes(lines))


def _classes(lines: list[str]) -> Ets | None:
    """A class without a priority is not printed, and carries nothing."""
    algorithms, percentages = ["strict"] * 8, [0] * 8
    classes: dict[int, int] = {}
    current = None
    for line in lines:
        if line.startswith("tc:"):
            row = re.fullmatch(_CLASS_ROW, line)
            if not row or (row[2] == "ets") != bool(row[3]):
                return None
            current = int(row[1])
            algorithms[current], percentages[current] = row[2], int(row[3] or 0)
        elif (member := re.fullmatch(_MEMBER_ROW, line)) and current is not None:
            classes[int(member[1])] = current
    return Ets(tuple(map(classes.__getitem__, EIGHT)), (*algorithms,), (*percentages,)) if len(classes) == 8 else None
