"""A RoCE port: what it does now, and the steps that would change that. Each vendor's port derives from this one.

As it is, it serves any driver that has DCB. The probe records through it, the checks replay through it, and the
program that the role installs on hosts sets ports through it, so that the three cannot disagree.
"""

from __future__ import annotations

import contextlib
import os
from collections import namedtuple
from functools import cached_property

from fabricops.hosts.nics.locate import INTERFACES
from fabricops.hosts.vendors import dcb
from fabricops.model.evidence import Inapplicable, Unreadable

Write = namedtuple("Write", "path value")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any, Union

    from fabricops.hosts.nics.locate import Location
    from fabricops.probe.recorder import Recorder

    Settings = dict[str, Any]
    Step = Union[list[str], Write]

CONFIGFS = "/sys/kernel/config"
RDMA_CM = f"{CONFIGFS}/rdma_cm"
IPV4 = "/proc/sys/net/ipv4/conf"
ARP = ("arp_ignore", "arp_announce")
QOS = ("dcbx", "trust", "dscp", "pfc", "ets")
_NO_DCB = ("Operation not supported", "ETS features are not supported")


class RocePort:
    """Each value is read when it is asked for, and raises where the evidence cannot tell.

    Settings are JSON, as in schemas/host-roce.json. Of those that a port should have, `wanted`, some are `changes`.
    """

    no_tool = "dcb, which is part of iproute2 from 5.11, is not installed"

    def __init__(self, at: Location, in_guest: bool = False) -> None:
        self.at = at
        self.evidence = at.evidence
        self._in_guest = in_guest

    @cached_property
    def netdev(self) -> str:
        if self.at.netdev is None:
            self.evidence.require_live(f"the network interface of {self.at.device}")
            raise Unreadable(f"{self.at.device} has no network interface")
        return self.at.netdev

    @property
    def is_virtual(self) -> bool:
        """Its QoS is somebody else's. A NIC whose driver is not in the evidence may be."""
        return self._in_guest or self.at.driver is None or self.is_virtual_function

    @property
    def is_virtual_function(self) -> bool:
        return bool(self.evidence.hint("links", f"{self.at.folder}/device/physfn"))

    # What the probe records.

    def first_queries(self) -> list[list[str]]:
        """The commands on whose answers `queries` depends."""
        return []

    def queries(self, whole: bool) -> list[list[str]]:
        """Without `whole`, what only ETS and changing the port need may be left out."""
        return [dcb.show(table, self.netdev) for table in (("app", "pfc", "ets") if whole else ("app", "pfc"))]

    def record_congestion_control(self, host: Recorder) -> None:
        pass

    def record_tos(self, host: Recorder) -> None:
        if host.maybe_link(RDMA_CM):
            note_configfs(host, self._tos_file)

    def record_interface(self, host: Recorder) -> None:
        host.hint("links", f"{self.at.folder}/device/physfn")
        host.keep(f"{INTERFACES}/{self.netdev}", ["mtu"])
        for name in ("all", self._addressed):
            host.keep(f"{IPV4}/{name}", ARP)

    # What it does now.

    @property
    def trust(self) -> str:
        """`dscp` or `pcp`. `dcb` cannot show it, but a driver trusts DSCP exactly while its table lists one."""
        return "dscp" if self.listed else "pcp"

    @property
    def listed(self) -> Mapping[int, int]:
        return dcb.parse_dcb_app(self.answer(dcb.show("app", self.netdev)))

    def mapped(self, dscp: int) -> int:
        """The priority of a DSCP once it is trusted."""
        return self.listed.get(dscp, 0)

    def priority_of(self, dscp: int) -> int:
        """Untagged traffic has priority 0 unless DSCP is trusted."""
        return self.mapped(dscp) if self.trust == "dscp" else 0

    @property
    def pfc(self) -> frozenset[int]:
        return dcb.parse_dcb_pfc(self.answer(dcb.show("pfc", self.netdev)))

    @property
    def ets(self) -> dcb.Ets:
        return dcb.parse_dcb_ets(self.answer(dcb.show("ets", self.netdev)))

    @property
    def dcbx(self) -> str:
        """Who sets the port's QoS: the `host`, or the card's `firmware` from what the switch advertises."""
        raise Inapplicable(f"the DCBX mode of {self.at.driver} is not read")

    def dcqcn(self, priority: int) -> bool:
        """The card both sends congestion notifications and slows down for them."""
        raise Inapplicable(f"the congestion control of {self.at.driver} is not read")

    @property
    def cnp_dscp(self) -> int:
        raise Inapplicable(f"the congestion control of {self.at.driver} is not read")

    @property
    def tos(self) -> int:
        """The traffic class of connections that rdma_cm makes."""
        if not self.evidence.maybe_link(RDMA_CM):
            raise Inapplicable("rdma_cm is not loaded, or configfs is not mounted")
        return self.noted_number(self._tos_file)

    @property
    def mtu(self) -> int:
        return self.evidence.integer(f"{INTERFACES}/{self.netdev}/mtu")

    def arp(self, name: str) -> int:
        """The value in effect: the larger of the interface's own and that for all."""
        own = f"{IPV4}/{self._addressed}/{name}"
        if self.evidence.maybe_text(own) is None:
            raise Inapplicable(f"{self.netdev} has no IPv4 settings here")
        return max(self.evidence.integer(own), self.evidence.integer(f"{IPV4}/all/{name}"))

    def running(self, key: str, wanted: Settings) -> Any:
        """One of the settings in `wanted`, as the port has it now."""
        if key == "dscp":
            return {dscp: self.mapped(int(dscp)) for dscp in wanted[key]}
        if key == "dcqcn":
            return {priority: self.dcqcn(int(priority)) for priority in wanted[key]}
        if key in ARP:
            return self.arp(key)
        value = getattr(self, key)
        if key == "ets":
            return {name: list(values) for name, values in value._asdict().items()}
        return sorted(value) if key == "pfc" else value

    # What would change it.

    def has(self, key: str, value: Any) -> bool:
        running = self.running(key, {key: value})
        if key in ARP:  # its own value, which still holds when that for all is lowered
            running = self.evidence.integer(f"{IPV4}/{self._addressed}/{key}")
        return bool(running == (self.fitted(value) if key == "ets" else value))

    def restarts_link(self, key: str, wanted: Settings) -> bool:
        return key == "pfc"

    def objection(self, changes: Settings, wanted: Settings) -> str | None:
        """Why the card would refuse some of these changes of its QoS, none of which is then made."""
        if "ets" not in changes:
            return None
        needed, has = max(self.fitted(changes["ets"])["classes"]) + 1, self.traffic_classes
        if needed <= has:
            return None
        return f"the card has {has} traffic classes, and this needs {needed}: give it a profile with more"

    @property
    def traffic_classes(self) -> int:
        return dcb.parse_dcb_classes(self.answer(dcb.show("ets", self.netdev)))

    def fitted(self, ets: Settings) -> Settings:
        """The same shares in as few classes as they need, for a card that has fewer than eight."""
        return ets if max(ets["classes"]) < self.traffic_classes else compacted(ets)

    def qos_steps(self, changes: Settings, wanted: Settings) -> Iterator[Step]:
        if changes.get("trust") == "pcp":
            yield dcb.change_app("flush", self.netdev, "dscp-prio")
        for dscp, priority in changes.get("dscp", {}).items():
            yield dcb.change_app("replace", self.netdev, "dscp-prio", f"{dscp}:{priority}")
        if "pfc" in changes:
            yield dcb.set_pfc(self.netdev, changes["pfc"])
        if "ets" in changes:
            yield dcb.set_ets(self.netdev, self.fitted(changes["ets"]))

    def congestion_steps(self, changes: Settings, wanted: Settings) -> Iterator[Step]:
        yield from ()

    def interface_steps(self, changes: Settings, wanted: Settings) -> Iterator[Step]:
        if "tos" in changes:
            yield Write(self._tos_file, changes["tos"])
        for name in dict.fromkeys((self._addressed, self.netdev)) if "mtu" in changes else ():
            yield Write(f"{INTERFACES}/{name}/mtu", changes["mtu"])
        yield from (Write(f"{IPV4}/{self._addressed}/{name}", changes[name]) for name in ARP if name in changes)

    # For the vendors' ports.

    def answer(self, argv: list[str]) -> str:
        output = self.evidence.maybe_run(argv)
        if output is None:
            raise Unreadable(self.no_tool)
        if output.status and any(words in output.stderr + output.stdout for words in _NO_DCB):
            if self.is_virtual:
                raise Inapplicable(f"{self.netdev} has no QoS of its own, like any virtual function or software device")
            hint = "if this is a virtual machine, give its node type `platform: vm`"
            raise Unreadable(f"the driver {self.at.driver} does not show the QoS of {self.netdev}; {hint}")
        return self.evidence.stdout(argv)

    def noted_number(self, path: str) -> int:
        """What `note_configfs` has read, in decimal or with 0x."""
        text = str(self.evidence.note(path)).strip()
        with contextlib.suppress(ValueError):
            if text.isascii() and text.isalnum() and len(text) <= 4:
                return int(text, 0)
        raise Unreadable(f"{path} holds {text[:60]!r}, not a number")

    @property
    def _addressed(self) -> str:
        """The interface that answers ARP: the port's own, or its bond."""
        return self.at.bond or self.netdev

    @property
    def _tos_file(self) -> str:
        return f"{RDMA_CM}/{self.at.device}/ports/{self.at.port}/default_roce_tos"


def compacted(ets: Settings) -> Settings:
    """The classes that are in use, numbered without gaps: 0, then those that share bandwidth, then the strict ones."""
    used = sorted({0, *ets["classes"]}, key=lambda number: (number > 0, ets["algorithms"][number] != "ets", number))
    spare = 8 - len(used)
    return {
        "classes": [used.index(number) for number in ets["classes"]],
        "algorithms": [ets["algorithms"][number] for number in used] + ["strict"] * spare,
        "percentages": [ets["percentages"][number] for number in used] + [0] * spare,
    }


@contextlib.contextmanager
def configfs_folder(host: Recorder, path: str) -> Iterator[None]:
    """A device's folder in configfs exists between mkdir and rmdir, which change no value.

    It is removed again, since it would keep its module from being unloaded. Other paths need nothing.
    """
    folder = host.local_path("/".join(path.split("/")[:6]))
    made = False
    if path.startswith(CONFIGFS) and not host.rooted and not os.path.isdir(folder):
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
            made = True
    try:
        yield
    finally:
        if made:
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def note_configfs(host: Recorder, path: str) -> None:
    def text(tries: int = 3) -> str:
        try:
            with configfs_folder(host, path), open(host.local_path(path), errors="replace") as stream:
                return stream.read().removesuffix("\n")
        except FileNotFoundError:  # another reader may have removed the folder
            if tries == 1:
                raise
        return text(tries - 1)

    host.keep_note(path, text)
