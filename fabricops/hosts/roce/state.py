"""What a RoCE port does now. Each value is read when it is asked for, and raises where the evidence cannot tell."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import cached_property, lru_cache

from fabricops.hosts.nics.locate import INTERFACES, Location
from fabricops.hosts.nics.targets import NicTarget
from fabricops.hosts.roce import reads as read
from fabricops.hosts.roce.parse import Ets, PortQos, parse_dcb_app, parse_dcb_ets, parse_dcb_pfc, parse_mlnx_qos
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts

_NO_DCB = ("Operation not supported", "ETS features are not supported")
# Nearly all ports of a site print the same text.
_mlnx_qos = lru_cache(64)(parse_mlnx_qos)
_dcb_app = lru_cache(64)(parse_dcb_app)
_dcb_pfc = lru_cache(64)(parse_dcb_pfc)
_dcb_ets = lru_cache(64)(parse_dcb_ets)


class RoceState:
    def __init__(self, at: Location) -> None:
        self._at = at
        self._evidence = at.evidence

    @cached_property
    def netdev(self) -> str:
        if self._at.netdev is None:
            self._evidence.require_live(f"the network interface of {self._at.device}")
            raise Unreadable(f"{self._at.device} has no network interface")
        return self._at.netdev

    @property
    def trust(self) -> str:
        """`dscp` or `pcp`. `dcb` cannot show it, but the driver trusts DSCP exactly while its table lists one."""
        if self._vendor and self._vendor.trust == "none":
            raise Inapplicable(f"{self.netdev} has no trust state")
        return self._vendor.trust if self._vendor else "dscp" if self._listed else "pcp"

    def priority_of(self, dscp: int) -> int:
        """Untagged traffic has priority 0 unless DSCP is trusted. Then one that is not listed has its class's."""
        return self.mapped(dscp) if self.trust == "dscp" else 0

    def mapped(self, dscp: int) -> int:
        """The priority of a DSCP once it is trusted."""
        return self._listed.get(dscp, dscp >> 3)

    @property
    def pfc(self) -> frozenset[int]:
        return self._vendor.pfc if self._vendor else _dcb_pfc(self._dcb("pfc"))

    @property
    def ets(self) -> Ets:
        found = self._vendor.ets if self._vendor else _dcb_ets(self._dcb("ets"))
        if found is None:
            raise Unreadable("mlnx_qos's answer lacks the traffic class of some priority")
        return found

    @property
    def dcbx(self) -> str:
        """Who sets the port's QoS: the `host`, or the card's `firmware` from what the switch advertises."""
        if self._vendor is None:
            raise Inapplicable("the DCBX mode is read with mlnx_qos only")
        return self._vendor.dcbx

    def dcqcn(self, priority: int) -> bool:
        """The card both sends congestion notifications and slows down for them."""
        if not self._evidence.maybe_link(f"{INTERFACES}/{self.netdev}/ecn"):
            raise Inapplicable("only NVIDIA's driver shows DCQCN; the firmware setting is ROCE_CC_PRIO_MASK_P1")
        return all(self._evidence.integer(path) for path in read.dcqcn_files(self.netdev, priority))

    @property
    def cnp_dscp(self) -> int:
        vendor, kernel = read.cnp_files(self._at)
        if self._evidence.maybe_text(vendor) is not None:
            return self._evidence.integer(vendor)
        with contextlib.suppress(Unreadable):  # debugfs is often not mounted, or closed by lockdown
            return self._evidence.integer(kernel)
        raise Inapplicable("the driver shows the CNP's DSCP in neither sysfs nor debugfs")

    @property
    def tos(self) -> int:
        """The traffic class of connections that rdma_cm makes."""
        if not self._evidence.maybe_link(read.RDMA_CM):
            raise Inapplicable("rdma_cm is not loaded, or configfs is not mounted")
        text = str(self._evidence.note(read.tos_file(self._at))).strip()
        if not (text.isascii() and text.isdigit() and len(text) <= 3):
            raise Unreadable(f"{read.tos_file(self._at)} holds {text[:60]!r}, not a number")
        return int(text)

    @property
    def mtu(self) -> int:
        return self._evidence.integer(f"{INTERFACES}/{self.netdev}/mtu")

    def arp(self, name: str) -> int:
        """The value in effect: the larger of the interface's own and that for all."""
        own = f"{read.IPV4}/{read.addressed_interface(self._evidence, self.netdev)}/{name}"
        if self._evidence.maybe_text(own) is None:
            raise Inapplicable(f"{self.netdev} has no IPv4 settings here")
        return max(self._evidence.integer(own), self._evidence.integer(f"{read.IPV4}/all/{name}"))

    @cached_property
    def _vendor(self) -> PortQos | None:
        argv = read.mlnx_qos(self.netdev)
        return None if self._evidence.maybe_run(argv) is None else _mlnx_qos(self._answer(argv))

    @cached_property
    def _listed(self) -> Mapping[int, int]:
        return self._vendor.priorities if self._vendor else _dcb_app(self._dcb("app"))

    def _dcb(self, table: str) -> str:
        argv = read.dcb(table, self.netdev)
        if self._evidence.maybe_run(argv) is None:
            raise Unreadable("neither mlnx_qos nor dcb, which is part of iproute2 from 5.11, is installed")
        return self._answer(argv)

    def _answer(self, argv: list[str]) -> str:
        output = self._evidence.run(argv)
        if output.status and any(words in output.stderr + output.stdout for words in _NO_DCB):
            raise Inapplicable(f"{self.netdev} has no QoS of its own, like any virtual function or software device")
        return self._evidence.stdout(argv)


def _state_of(facts: Facts, nic: NicTarget) -> RoceState:
    return RoceState(nic.at)


def running_roce(nic: NicTarget) -> RoceState:
    return nic.facts.memo(_state_of, nic)
