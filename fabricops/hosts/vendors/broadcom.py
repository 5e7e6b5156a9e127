"""Broadcom's Thor (bnxt_re): QoS with `dcb`, or else with `niccli`; congestion control in configfs or debugfs.

Its firmware takes traffic class 1 for RoCE and class 2 for congestion notifications, and its driver refuses PFC
until ETS has been set. So a port gets those classes also where intent leaves the shares open.
"""

from __future__ import annotations

import contextlib
import re
from collections import namedtuple
from functools import cached_property

from fabricops.hosts.vendors import dcb
from fabricops.hosts.vendors.port import CONFIGFS, RocePort, Write, compacted, note_configfs
from fabricops.model.evidence import Inapplicable, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from fabricops.hosts.vendors.port import Settings, Step
    from fabricops.probe.recorder import Recorder

# `apps` has (selector, protocol, priority) for each entry of the APP table.
NiccliQos = namedtuple("NiccliQos", "ets traffic_classes pfc apps")
_CONFIG, _DEBUG = f"{CONFIGFS}/bnxt_re", "/sys/kernel/debug/bnxt_re"
_BY_UDP_PORT, _BY_DSCP, _ROCE_PORT = 3, 5, 4791
_APP_TABLES = {_BY_UDP_PORT: "dgram-port-prio", _BY_DSCP: "dscp-prio"}
_USUAL_SHARE = 50
# Whether it slows down, and whether its packets may be marked: in Broadcom's own driver, and in the kernel's.
_SWITCHES, _DEBUG_SWITCHES = ("ecn_enable", "ecn_marking"), ("enable_cc", "tos_ecn")


class BroadcomPort(RocePort):
    no_tool = "neither dcb, which is part of iproute2 from 5.11, nor niccli is installed"

    def first_queries(self) -> list[list[str]]:
        return [dcb.show("app", self.netdev)]

    def queries(self, whole: bool) -> list[list[str]]:
        if not self._has_dcb:
            return [self._niccli("--ets", "--show")]
        return [dcb.show(table, self.netdev) for table in (("pfc", "ets", "dcbx") if whole else ("pfc",))]

    def record_congestion_control(self, host: Recorder) -> None:
        if host.maybe_link(_CONFIG):
            for name in (*_SWITCHES, "cnp_dscp"):
                note_configfs(host, f"{self._settings}/{name}")
        else:
            host.keep(self._debug_settings, _DEBUG_SWITCHES)

    @property
    def listed(self) -> Mapping[int, int]:
        if self._has_dcb:
            return super().listed
        return {dscp: priority for selector, dscp, priority in sorted(self._shown.apps) if selector == _BY_DSCP}

    @property
    def pfc(self) -> frozenset[int]:
        return super().pfc if self._has_dcb else self._shown.pfc

    @property
    def ets(self) -> dcb.Ets:
        return super().ets if self._has_dcb else self._shown.ets

    @property
    def traffic_classes(self) -> int:
        return super().traffic_classes if self._has_dcb else self._shown.traffic_classes

    @property
    def dcbx(self) -> str:
        if not self._has_dcb or self.is_virtual:
            raise Inapplicable("the DCBX mode is read with dcb only, and not of a virtual function")
        return dcb.parse_dcb_dcbx(self.answer(dcb.show("dcbx", self.netdev)))

    def dcqcn(self, priority: int) -> bool:
        if self._has_configfs:
            return all(self.noted_number(f"{self._settings}/{name}") for name in _SWITCHES)
        with contextlib.suppress(Unreadable):  # debugfs is often not mounted, or closed by lockdown
            return all(self.evidence.integer(f"{self._debug_settings}/{name}") for name in _DEBUG_SWITCHES)
        raise Inapplicable("the driver shows its congestion control in neither configfs nor debugfs")

    @property
    def cnp_dscp(self) -> int:
        if not self._has_configfs:
            raise Inapplicable("the CNP's DSCP is read from Broadcom's own driver only")
        return self.noted_number(f"{self._settings}/cnp_dscp")

    def restarts_link(self, key: str, wanted: Settings) -> bool:
        """The driver closes the port to change the number of its classes, or to make a queue lossless."""
        if key in ("trust", "dscp"):
            with contextlib.suppress(Unreadable):  # a pre-flight does not read ETS, and plans nothing
                return self._classes_after({key: wanted[key]}, wanted) is not None
        return key in ("pfc", "ets")

    def objection(self, changes: Settings, wanted: Settings) -> str | None:
        with contextlib.suppress(Inapplicable):
            if self.dcbx == "firmware":
                return "the card's firmware runs DCBX, and refuses the host's QoS: turn its LLDP agent off, and reboot"
        ets = self._classes_after(changes, wanted)
        return super().objection({"ets": ets}, wanted) if ets else None

    def fitted(self, ets: Settings) -> Settings:
        return compacted(ets)

    def qos_steps(self, changes: Settings, wanted: Settings) -> Iterator[Step]:
        if ets := self._classes_after(changes, wanted):
            yield self._set_ets(ets)
        # PFC belongs to classes, so it is set again when they have changed.
        if "pfc" in changes or (ets and self.pfc):
            priorities = sorted(changes.get("pfc", self.pfc))
            enabled = ",".join(map(str, priorities)) or "0xFF"
            yield dcb.set_pfc(self.netdev, priorities) if self._has_dcb else self._niccli("--pfc", "--enable", enabled)
        if "dscp" in changes or changes.get("trust") == "pcp":
            yield from self._app_steps(changes.get("dscp", {}), wanted)

    def congestion_steps(self, changes: Settings, wanted: Settings) -> Iterator[Step]:
        for enabled in changes.get("dcqcn", {}).values():
            folder, names = (
                (self._settings, _SWITCHES) if self._has_configfs else (self._debug_settings, _DEBUG_SWITCHES)
            )
            yield from (Write(f"{folder}/{name}", int(enabled)) for name in names)
            yield from [Write(f"{folder}/cc_mode", 1)] if enabled else []
        if not (self._has_configfs and changes.keys() & {"dcqcn", "cnp_dscp"}):
            return
        marks, data = wanted.get("dscp", {}), _data_dscp(wanted)
        cnp = str(changes.get("cnp_dscp", wanted.get("cnp_dscp")))
        values = {"cnp_dscp": cnp} if cnp in marks else {}  # the driver refuses a DSCP that is not in class 2
        if values and data and self._keeps_own_marks:
            values |= {"roce_prio": marks[data], "cnp_prio": marks[cnp], "roce_dscp": data}
        yield from (Write(f"{self._settings}/{name}", int(value)) for name, value in (values | {"apply": "1"}).items())

    def _classes_after(self, changes: Settings, wanted: Settings) -> Settings | None:
        """The ETS that these changes need; None where the port's own will do."""
        if "ets" in changes:
            return self.fitted(changes["ets"])
        data = _data_dscp(wanted)
        if data is None or changes.get("trust") == "pcp" or not changes.keys() & {"trust", "dscp", "pfc"}:
            return None
        own = {**dict.fromkeys(wanted["dscp"].values(), 2), wanted["dscp"][data]: 1}
        if all(self.ets.classes[priority] == number for priority, number in own.items()):
            return None
        if "ets" in wanted:
            return self.fitted(wanted["ets"])
        share = self.ets.percentages[1] or _USUAL_SHARE
        return {
            "classes": [own.get(priority, 0) for priority in dcb.EIGHT],
            "algorithms": ["ets", "ets", *["strict"] * 6],
            "percentages": [100 - share, share, *[0] * 6],
        }

    def _set_ets(self, ets: Settings) -> list[str]:
        if self._has_dcb:
            return dcb.set_ets(self.netdev, ets)
        algorithms = ets["algorithms"][: self.traffic_classes]
        shares = [str(share) for name, share in zip(algorithms, ets["percentages"]) if name == "ets"] or ["100"]
        tsa, up2tc = (",".join(f"{at}:{each}" for at, each in enumerate(row)) for row in (algorithms, ets["classes"]))
        return self._niccli("--ets", "--tsa", tsa, "--up2tc", up2tc, "--tcbw", ",".join(shares))

    def _app_steps(self, marks: Mapping[str, int], wanted: Settings) -> Iterator[Step]:
        """Deleting a DSCP's entry clears it in the card even beside a newer one, so the old entries go first.

        The RoCE class takes one DSCP, and the firmware takes the one that is added last for notifications.
        """
        data = _data_dscp(wanted)
        new = [(_BY_DSCP, int(dscp), marks[dscp]) for dscp in sorted(marks, key=lambda dscp: dscp != data)]
        roce = marks.get(data or "")
        for selector, protocol, priority in self._apps:
            ours = protocol == _ROCE_PORT if selector == _BY_UDP_PORT else str(protocol) in marks or priority == roce
            if selector in _APP_TABLES and (ours or (not marks and selector == _BY_DSCP)):
                yield self._app("del", selector, protocol, priority)
        for entry in ([] if roce is None else [(_BY_UDP_PORT, _ROCE_PORT, roce)]) + new:
            yield self._app("add", *entry)

    def _app(self, verb: str, selector: int, protocol: int, priority: int) -> list[str]:
        if self._has_dcb:
            return dcb.change_app(verb, self.netdev, _APP_TABLES[selector], f"{protocol}:{priority}")
        return self._niccli("--apptlv", f"--{verb}", "--app", f"{priority},{selector},{protocol}")

    @property
    def _apps(self) -> list[tuple[int, int, int]]:
        if not self._has_dcb:
            return list(self._shown.apps)
        rows = dict(line.partition(" ")[::2] for line in dcb.lines_of(self.answer(dcb.show("app", self.netdev))))
        return [
            (selector, int(protocol), int(priority))
            for selector, table in _APP_TABLES.items()
            for protocol, priority in re.findall(r"\b([0-9]{1,5}):([0-7])\b", rows.get(table, ""))
        ]

    @property
    def _has_dcb(self) -> bool:
        return self.evidence.maybe_run(dcb.show("app", self.netdev)) is not None

    @property
    def _has_configfs(self) -> bool:
        return bool(self.evidence.maybe_link(_CONFIG))

    @property
    def _keeps_own_marks(self) -> bool:
        """Older firmware does not follow the APP table, and has to be told the priorities and DSCPs again."""
        info = self.evidence.hint("files", f"{_DEBUG}/{self.at.device}/info", lenient=True) or ""
        return bool(re.search(r"fw_service_prof_type_sup\s*:\s*0\b", info))

    @cached_property
    def _shown(self) -> NiccliQos:
        return parse_niccli_qos(self.answer(self._niccli("--ets", "--show")))

    def _niccli(self, *words: str) -> list[str]:
        return ["niccli", "--dev", str(self.at.pci), "qos", *words]

    @property
    def _settings(self) -> str:
        return f"{_CONFIG}/{self.at.device}/ports/{self.at.port}/cc"

    @property
    def _debug_settings(self) -> str:
        return f"{_DEBUG}/{self.at.pci}/cc_config"


def _data_dscp(wanted: Settings) -> str | None:
    dscp = str(wanted["tos"] >> 2) if "tos" in wanted else None
    return dscp if dscp in wanted.get("dscp", {}) else None


def parse_niccli_qos(text: str) -> NiccliQos:
    """`niccli qos --ets --show`, which prints as many classes as the card has."""
    text = "\n".join(dcb.lines_of(text))

    def row(title: str, pattern: str) -> list[str]:
        found = re.findall(rf"^{title}:((?: {pattern})+)$", text, re.MULTILINE)
        if len(found) != 1:
            raise Unreadable(f"niccli's answer does not have one whole row of {title}")
        return [word.rpartition(":")[2].rstrip("%") for word in found[0].replace(",", " ").split()]

    classes, algorithms = tuple(map(int, row("PRIO_MAP", "[0-7]:[0-7]"))), row("TSA_MAP", f"[0-7]:(?:{dcb.ALGORITHMS})")
    shares = [int(share) * (name == "ets") for name, share in zip(algorithms, row("TC Bandwidth", "[0-9]{1,3}%"))]
    pfc = frozenset(int(word) for word in row("PFC enabled", "(?:none|[0-7](?:,[0-7])*)") if word != "none")
    entries = re.findall(
        r"^Priority: ([0-7])\nSel: ([0-9])\n[^:\n]+: ([0-9]{1,5}|0x[0-9a-fA-F]{1,4})$", text, re.MULTILINE
    )
    whole = len(classes) == 8 and len(shares) == len(algorithms) <= 8 and "TC Rate Limit" in text
    if not whole or len(entries) != text.count("APP#"):
        raise Unreadable("niccli's answer is cut short")
    spare = 8 - len(algorithms)
    ets = dcb.Ets(classes, (*algorithms, *["strict"] * spare), (*shares, *[0] * spare))
    apps = [
        (int(selector), int(code, 16 if "x" in code else 10), int(priority)) for priority, selector, code in entries
    ]
    return NiccliQos(ets, len(algorithms), pfc, apps)
