"""Each RoCE port has the QoS, MTU and ARP settings that follow from its fabric, now and after a reboot."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fabricops.hosts.nics.targets import NicTarget, each_roce_nic, nics_by_node
from fabricops.hosts.roce import settings
from fabricops.hosts.roce.reads import NVIDIA_ONLY, PROGRAM, SETTINGS_FILE
from fabricops.hosts.roce.settings import Settings
from fabricops.hosts.roce.state import running_roce
from fabricops.hosts.vendors.port import QOS
from fabricops.hosts.vendors.table import BROADCOM, POLLARA, vendor_of
from fabricops.model.change import Comparison, Impact
from fabricops.model.check import compares
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts, NodeTarget, each_node
from fabricops.model.finding import Explains, Outcome, Subject, skipped, unknown
from fabricops.model.scope import DRIFT
from fabricops.model.sections.nodes import Nic
from fabricops.model.sections.qos import Qos

AREA = "roce"
PERSISTENCE = "RoCE settings"
# How findings and plans name each setting.
NAMES = {
    "dcbx": "DCBX",
    "trust": "trust",
    "dscp": "DSCP map",
    "pfc": "PFC",
    "ets": "ETS",
    "dcqcn": "DCQCN",
    "cnp_dscp": "CNP DSCP",
    "tos": "default ToS",
    "mtu": "MTU",
    **{name: name for name in settings.ARP},
}
_QOS = (*QOS, "dcqcn", "cnp_dscp", "tos")
_ON_THE_PATH = ("trust", "dscp", "pfc", "dcqcn", "mtu")
_HARMLESS = ("tos", "cnp_dscp", *settings.ARP)
_KEPT, _LOST = "set at every boot", "the driver's defaults"


@compares("roce.qos", area=AREA, over=each_roce_nic)
def roce_qos(target: NicTarget) -> Iterator[Comparison | Outcome]:
    """Each RoCE port has the trust, DSCP map, PFC, ETS, DCQCN, CNP DSCP and default ToS of its fabric's `qos`.

    Reads: on NVIDIA's cards `mlnx_qos` or `dcb`, and the driver's `ecn` folder or debugfs; on Broadcom's `dcb` or
    `niccli`, and configfs or debugfs; on AMD's Pollara `nicctl`; on others `dcb`. For drift, also rdma_cm's folder in
    configfs, and /etc/fabricops/roce.json. A physical NIC whose QoS cannot be read is unknown.

    Why: tests between two nodes pass, and under load the fabric drops the packets of this one.

    Next: run `fabricops apply --only roce` with the `--allow` that `plan` shows. Changing PFC restarts the link.
    """
    drift, managed = target.facts.scope.purpose == DRIFT, settings.is_managed(target.site, target.nic)
    left_out = {*(() if drift else ("tos", "dcbx")), *(() if managed else ("dcbx",))}
    return _compare(target, [key for key in _QOS if key not in left_out])


@compares("roce.mtu", area=AREA, over=each_roce_nic)
def roce_mtu(target: NicTarget) -> Iterator[Comparison | Outcome]:
    """Each RoCE interface has its fabric's `mtu`.

    Reads: the interface's `mtu` in sysfs; for drift, also /etc/fabricops/roce.json.

    Why: at 1500, RDMA sends 1024 bytes a packet in place of 4096; and hosts that disagree hang together.

    Next: raise it on the switches first, then run `fabricops apply --only roce --allow brief`.
    """
    return _compare(target, ["mtu"])


@compares("roce.arp", area=AREA, over=each_roce_nic)
def roce_arp(target: NicTarget) -> Iterator[Comparison | Outcome]:
    """On a node with several RoCE interfaces, each answers ARP for its own addresses only, and asks from them.

    Reads: `arp_ignore` and `arp_announce` of the interface and of `all`. Where `qos` is not managed, only NICs that
    share a `subnet` are judged.

    Why: otherwise peers learn one NIC's MAC address for every rail, and connections time out at random.

    Next: run `fabricops apply --only roce`, or set `arp_ignore=1` and `arp_announce=2`.
    """
    return _compare(target, list(settings.ARP))


@compares("roce.persistence", area=AREA, over=each_node, purposes=(DRIFT,))
def roce_persistence(host: NodeTarget) -> Iterator[Comparison]:
    """Where `qos` is managed, the host sets its RoCE ports at every boot and whenever a device appears.

    Reads: /etc/fabricops/roce.json, and whether fabricops-roce.service, its program and its udev rule are in place.

    Why: what was set by hand is lost at a reboot, a driver restart or a firmware reset, so nodes turn slow one by one.

    Next: run `fabricops apply --only roce`, which changes nothing that is running.
    """
    site, nics = host.site, host.node.type.nics
    managed = [
        nic for nic in nics.values() if settings.is_managed(site, nic) and nic.fabric in host.facts.scope.fabrics
    ]
    if not managed:
        return
    stored = host.facts.memo(_in_force, host.node.name)
    if not stored:
        host.evidence.require_live(SETTINGS_FILE)
    lost = [nic for nic in managed if not settings.is_for(stored.get(nic.name, {}), nic)]
    if 0 < len(lost) < len(managed):
        for nic in lost:
            yield Comparison(PERSISTENCE, _KEPT, _KEPT, _LOST, subject=Subject(nic.fabric, host.node.name, nic.name))
    else:
        yield Comparison(PERSISTENCE, _KEPT, _KEPT, _LOST if lost else _KEPT)
    for name in stored:
        if name not in nics or site.fabrics[nics[name].fabric].kind != "roce":
            yield Comparison(PERSISTENCE, None, _KEPT, _KEPT, subject=Subject(None, host.node.name, name))


def stored_settings(facts: Facts, node: str) -> dict[str, Settings]:
    text = facts.snapshot.evidence(node).maybe_text(SETTINGS_FILE)
    return (facts.memo(_parsed, text) if text else None) or {}


def _parsed(facts: Facts, text: str) -> dict[str, Settings] | None:
    return settings.parse_stored(text)


def _in_force(facts: Facts, node: str) -> dict[str, Settings]:
    stored = stored_settings(facts, node)
    evidence = facts.snapshot.evidence(node)
    if not (stored and settings.is_started(evidence)):
        return {}
    nics = facts.memo(nics_by_node)[node] if evidence.hint("files", PROGRAM) == NVIDIA_ONLY else ()
    unserved = {target.nic.name for target in nics if vendor_of(target.at) in (BROADCOM, POLLARA)}
    return {name: values for name, values in stored.items() if name not in unserved}


def _at_boot(target: NicTarget) -> Settings | None:
    """None where no setting tells of itself: the site has its own means, or `roce.persistence` has the finding."""
    if target.facts.scope.purpose != DRIFT or not settings.is_managed(target.site, target.nic):
        return None
    try:
        stored = target.facts.memo(_in_force, target.node.name).get(target.nic.name, {})
    except (Unreadable, Inapplicable):
        return None
    return stored if settings.is_for(stored, target.nic) else None


def _intended(facts: Facts, kind: str, nic: Nic) -> tuple[Settings, dict[str, str | None]]:
    wanted, qos = settings.intended(facts.site, facts.site.node_types[kind], nic), facts.site.fabrics[nic.fabric].qos
    return wanted, {key: describe(key, value, wanted, qos) for key, value in wanted.items()}


def _compare(target: NicTarget, keys: list[str]) -> Iterator[Comparison | Outcome]:
    wanted, texts = target.facts.memo(_intended, target.node.type.name, target.nic)
    state, stored, qos = running_roce(target), _at_boot(target), target.fabric.qos
    managed = settings.is_managed(target.site, target.nic)
    said, found = set(), {}
    for key in (key for key in keys if key in wanted):
        try:
            value = state.running(key, wanted)
        except Inapplicable as error:
            yield skipped(str(error), item=NAMES[key])
            continue
        except Unreadable as error:
            if str(error) not in said:  # one tool that fails is one finding
                said.add(str(error))
                yield unknown(str(error), item=None if key in QOS else NAMES[key])
            continue
        now, later = (
            texts[key] if each == wanted[key] else describe(key, each, wanted, qos)
            for each in (value, value if stored is None else stored.get(key))
        )
        found[key] = value, Comparison(NAMES[key], texts[key], now, later, managed=managed)
    changes = {key: wanted[key] for key, (_, each) in found.items() if each.running != each.intended}
    blocked = _objection(target, changes, wanted) if managed and changes.keys() & {*QOS} else None
    for key, (value, comparison) in found.items():
        if key in changes:
            comparison = _with_consequences(target, key, value, comparison, wanted)
        yield comparison._replace(blocked=blocked) if blocked and key in changes else comparison


def _objection(target: NicTarget, changes: Settings, wanted: Settings) -> str | None:
    """What a card would refuse in part is withheld as a whole. The role asks again, where the evidence cannot tell."""
    try:
        return running_roce(target).objection(changes, wanted)
    except (Unreadable, Inapplicable):
        return None


def _with_consequences(target: NicTarget, key: str, value: Any, comparison: Comparison, wanted: Settings) -> Comparison:
    impact, detail = Impact.NONE if key in _HARMLESS else Impact.BRIEF, None
    if running_roce(target).restarts_link(key, wanted):
        # Without a scheduler nothing can be drained, and the role refuses while a program has the NIC open.
        impact = Impact.BRIEF if target.site.rollout.scheduler == "none" else Impact.DISRUPTIVE
        detail = f"the driver restarts the link to change {NAMES[key]}"
    elif key == "mtu" and value > (target.fabric.mtu or 0):
        impact, detail = Impact.DISRUPTIVE, "open connections keep their larger packets"
    explains = Explains(("path.lossless",), (str(target.subject),)) if key in _ON_THE_PATH else None
    if key in settings.ARP:  # the interfaces of a node answer for each other, which is one fault
        explains = Explains(("roce.arp",), [f"{target.node.name}:{name}" for name in target.node.type.nics])
    return comparison._replace(impact=impact, detail=detail, explains=explains)


def describe(key: str, value: Any, wanted: Settings, qos: Qos | None) -> str | None:
    """Text in which values that serve intent equally well are equal."""
    if value is None:
        return None
    if key == "dscp":
        return ", ".join(f"{dscp} in priority {value.get(dscp, int(dscp) >> 3)}" for dscp in wanted[key])
    if key == "pfc":
        return f"on for priority {', '.join(map(str, value))}" if value else "off"
    if key == "dcqcn":
        return ", ".join(f"{'on' if value.get(each) else 'off'} for priority {each}" for each in wanted[key])
    if key == "ets" and qos:
        priorities = dict.fromkeys((qos.priority, qos.cnp.priority) if qos.uses_ecn else (qos.priority,))
        return ", ".join(f"priority {priority} {_share(value, priority)}" for priority in priorities)
    return "1 or 2" if key == "arp_ignore" and value in (1, 2) else str(value)


def _share(ets: Settings, priority: int) -> str:
    number = ets["classes"][priority]
    algorithm = ets["algorithms"][number]
    return f"{ets['percentages'][number]}%" if algorithm == "ets" else str(algorithm)
