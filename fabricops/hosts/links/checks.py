"""The counters of a host's NICs, by their growth since the baseline."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Callable

from fabricops.hosts.links import reads as read
from fabricops.hosts.links.parse import Reporter, parse_health, parse_pcie_errors, parse_statistics
from fabricops.hosts.nics.locate import INTERFACES, PCI_DEVICES, Location, locate, selector
from fabricops.hosts.nics.targets import NicTarget, each_nic, each_roce_nic
from fabricops.hosts.vendors.table import vendor_of
from fabricops.model.check import check
from fabricops.model.counters import Growth, baseline_of, growths, judge_growth
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Explains, Outcome, Status, failed, passed, skipped, warned

Counters = dict[str, int]

# InfiniBand's error counters are narrow, and stop at their maximum.
_CEILINGS = {
    "symbol_error": 0xFFFF,
    "port_rcv_errors": 0xFFFF,
    "local_link_integrity_errors": 0xF,
    "excessive_buffer_overrun_errors": 0xF,
    "link_downed": 0xFF,
    "link_error_recovery": 0xFF,
}
_NO_COUNTER = "N/A"
_SHORTEST_INTERVAL_S = 60
_GIB = 1024**3


def _earlier(facts: Facts, target: NicTarget) -> tuple[Location, float]:
    """The same card in the baseline, under whatever name it had, and the seconds since."""
    baseline = facts.memo(baseline_of, target.node.name)
    try:
        at = locate(baseline.evidence, selector(target.nic))
        guid = at and baseline.evidence.maybe_text(f"{at.folder}/node_guid")
    except Unreadable:
        at = guid = None
    if at is None:
        raise Inapplicable("the baseline lacks this card")
    if guid != target.evidence.maybe_text(f"{target.at.folder}/node_guid"):
        raise Inapplicable("the card was swapped since the baseline")
    return at, baseline.seconds


def _grown(target: NicTarget, counters: Callable[[Location], Counters]) -> dict[str, Growth]:
    """This reading comes first, so that one that failed is unknown even without a baseline."""
    after = counters(target.at)
    if not after:
        raise Inapplicable("this device has no such counters")
    if target.facts.baseline is None:
        raise Inapplicable("there is no baseline yet")
    at, seconds = target.facts.memo(_earlier, target)
    try:
        before = counters(at)
    except Unreadable:
        before = {}
    return growths(before, after, seconds, _CEILINGS)


def _files(evidence: Evidence, folder: str, names: Iterable[str]) -> Counters:
    counters = {}
    for name in names:
        text = evidence.maybe_text(f"{folder}/{name}")
        if text is None or text.startswith(_NO_COUNTER):
            continue
        if not text.strip().isdecimal() or len(text) > 24:
            raise Unreadable(f"{folder}/{name} holds {text[:60]!r}, not a count")
        counters[name.rpartition("/")[2]] = int(text)
    return counters


def _link_counters(target: NicTarget, at: Location, of_port: Iterable[str], of_interface: Iterable[str]) -> Counters:
    found = _files(at.evidence, at.port_folder, of_port)
    if target.fabric.kind == "roce" and at.netdev:
        found.update(_files(at.evidence, f"{INTERFACES}/{at.netdev}", of_interface))
        # Pollara's driver leaves bad frames out of the interface's statistics.
        if of_interface == read.INTERFACE_ERRORS and (bad := vendor_of(at).bad_frames):
            with contextlib.suppress(Inapplicable):
                found.update({name: count for name, count in _statistics(at).items() if name in bad})
    return found


def _link_growth(target: NicTarget, of_port: Iterable[str], of_interface: Iterable[str]) -> dict[str, Growth]:
    return _grown(target, lambda at: _link_counters(target, at, of_port, of_interface))


def link_counts(target: NicTarget) -> tuple[int, int]:
    """Errors and drops since the counters began. On Ethernet, the port and its interface count the same events."""
    kinds = ((read.ERRORS, read.INTERFACE_ERRORS), (read.FLAPS[:1], read.INTERFACE_FLAPS))
    errors, drops = (
        max(sum(_link_counters(target, target.at, *names).values()) for names in ((of_port, ()), ((), of_interface)))
        for of_port, of_interface in kinds
    )
    return errors, drops


def _on_the_cable(target: NicTarget, outcome: Outcome, far_checks: str) -> Outcome:
    """Names the cable, and takes in the same finding at its far end."""
    cable = None if outcome.status is Status.PASS else target.fabric.cable_at.get(target.end)
    if cable is None:
        return outcome
    far = str(cable.other(target.end))
    return outcome._replace(evidence=f"cabled to {far}", explains=Explains((far_checks,), (far,)))


@check("link.errors", over=each_nic)
def link_errors(target: NicTarget, *, max_per_hour: float = 120) -> Outcome:
    """A NIC receives no more than `max_per_hour` errors of any kind.

    Reads: symbol, receive, integrity and overrun errors in the port's `counters`, and on Ethernet the interface's CRC
    errors, against the baseline.

    Why: errors that get past FEC are sent again, which makes step times jitter long before the link fails.

    Next: clean both ends of the cable; replace it, or its optics, if the errors go on.
    """
    fix = "clean both ends of the cable; replace it, or its optics, if the errors go on"
    grown = _link_growth(target, read.ERRORS, read.INTERFACE_ERRORS)
    return _on_the_cable(target, judge_growth(grown, max_per_hour, fix), "link.*-errors")


@check("link.flaps", over=each_nic)
def link_flaps(target: NicTarget, *, max_per_hour: float = 1) -> Outcome | None:
    """A link that is up has stayed up. One drop warns, as after reseating a cable; more than `max_per_hour` fail.

    Reads: `link_downed` and `link_error_recovery` of the port, and on Ethernet the interface's `carrier_down_count`,
    against the baseline. That is one to two hours old, so a flap ages out.

    Why: each drop can end a job, and the link is up again by the time anyone looks.

    Next: drain the node, clean or replace the cable, and soak it under load.
    """
    if not target.active:
        return None
    fix = "drain the node, clean or replace the cable, and soak it under load"
    grown = _link_growth(target, read.FLAPS, read.INTERFACE_FLAPS)
    return _on_the_cable(target, judge_growth(grown, max_per_hour, fix, warn_below=True), "link.*-flaps")


@check("link.retries", over=each_nic)
def link_retries(target: NicTarget, *, max_per_hour: float = 1000) -> Outcome:
    """A NIC seldom has to send packets again. It only warns, because they may be lost anywhere on their way.

    Reads: `local_ack_timeout_err` and `packet_seq_err` in the port's `hw_counters`, or what Broadcom and Pollara have
    in their place, against the baseline. On a fabric that is lossy by design, only the timeouts.

    Why: a lossless fabric that loses packets is slow, and a timeout that repeats ends a job with error 12.

    Next: look for findings of links and QoS on the way to its peers; `fabricops trace` shows that way.
    """
    qos = target.fabric.qos
    vendor = vendor_of(target.at)
    names = vendor.timeouts if qos and not qos.uses_pfc else (*vendor.timeouts, *vendor.resends)
    fix = "look for findings of links and QoS on the way to its peers; `fabricops trace` shows that way"
    outcome = judge_growth(_grown(target, lambda at: _files(at.evidence, at.port_folder, names)), max_per_hour, fix)
    return outcome._replace(status=Status.WARN) if outcome.status is Status.FAIL else outcome


def _pcie_errors(at: Location) -> Counters:
    texts = ((name, at.evidence.maybe_text(f"{PCI_DEVICES}/{at.pci}/{name}")) for name in read.PCIE_ERRORS)
    return {name: parse_pcie_errors(text) for name, text in texts if text is not None}


@check("pcie.errors", over=each_nic)
def pcie_errors(target: NicTarget, *, max_per_hour: float = 1000) -> Outcome | None:
    """A NIC has had no fatal PCIe error, and no more than `max_per_hour` others.

    Reads: the totals of the card's `aer_dev_*` files in sysfs, against the baseline.

    Why: a card that sits badly in its slot replays transfers, and later leaves the bus.

    Next: reseat the card and its riser.
    """
    if target.at.pci is None:
        return None
    grown, fix = _grown(target, _pcie_errors), "reseat the card and its riser"
    fatal = grown.get("aer_dev_fatal")
    if fatal and fatal.events:
        return failed("no fatal error", f"aer_dev_fatal {fatal}", fix)
    return judge_growth(grown, max_per_hour, fix)


def _health(facts: Facts, text: str) -> dict[str, dict[str, Reporter]]:
    return parse_health(text)


@check("nic.health", over=each_nic)
def nic_health(target: NicTarget) -> Outcome | None:
    """A card's firmware is healthy, and has had no fatal error since the baseline. Other errors warn.

    Reads: `devlink health show`, where devlink is installed.

    Why: a card that resets itself ends a job with `local catastrophic error`, and looks well afterwards.

    Next: save `devlink health dump show`; update the firmware, and replace the card if it happens again.
    """

    def reporters(at: Location) -> dict[str, Reporter]:
        return target.facts.memo(_health, at.evidence.optional_stdout(read.HEALTH)).get(f"pci/{at.pci}", {})

    if target.at.pci is None:
        return None
    now = reporters(target.at)
    if not now:
        return skipped("its driver reports no health")
    ill = [name for name, reporter in now.items() if not reporter.healthy]
    fix = f"save `devlink health dump show pci/{target.at.pci} reporter fw_fatal`; update the firmware or replace it"
    if ill:
        return failed("healthy", f"{', '.join(ill)} in error", fix)
    if not any(reporter.errors for reporter in now.values()):
        return passed("healthy")
    grown = _grown(target, lambda at: {name: reporter.errors for name, reporter in reporters(at).items()})
    if moved := {name: each for name, each in grown.items() if each.events}:
        observed = ", ".join(f"{name} errors {each}" for name, each in moved.items())
        return (failed if "fw_fatal" in moved else warned)("no new error", observed, fix)
    return passed("healthy") if grown else skipped("the baseline lacks these counters")


def _statistics(at: Location) -> Counters:
    if at.pci is None or at.netdev is None or not vendor_of(at).statistics:
        return {}
    return parse_statistics(at.evidence.optional_stdout(read.statistics_command(at.netdev)))


def _statistics_growth(facts: Facts, target: NicTarget) -> dict[str, Growth]:
    return _grown(target, _statistics)


@check("roce.pause-storm", over=each_roce_nic)
def roce_pause_storm(target: NicTarget, *, warn_percent: float = 10, max_percent: float = 50) -> Outcome:
    """A NIC does not keep its switch port paused: for `warn_percent` of the time it warns, past `max_percent` it fails.

    Reads: the time that it has paused, and its own count of pause storms, in `ethtool -S`, against the baseline.

    Why: one stuck NIC fills its switch's buffers, and the pauses spread to jobs that have nothing to do with it.

    Next: shut its switch port, look at the host's PCIe and memory, and turn on the switches' PFC watchdog.
    """
    grown = target.facts.memo(_statistics_growth, target)
    fix = "shut its switch port, look at the host's PCIe and memory, and turn on the switches' PFC watchdog"
    storms = grown.get("tx_pause_storm_error_events")
    paused = [each for name, each in grown.items() if name in vendor_of(target.at).paused_us]
    # The durations are in microseconds.
    percent = min(max((each.events / 1e4 / max(each.seconds, _SHORTEST_INTERVAL_S) for each in paused), default=0), 100)
    if storms and storms.events:
        return failed("no pause storm", f"tx_pause_storm_error_events {storms}", fix)
    if percent > min(warn_percent, max_percent):
        verdict, limit = (failed, max_percent) if percent > max_percent else (warned, warn_percent)
        return verdict(f"pausing at most {limit:g}% of the time", f"{percent:.0f}%", fix)
    return passed("within the limit") if storms or paused else skipped("there are no pause counters to compare")


@check("roce.lossy-traffic", over=each_roce_nic)
def roce_lossy_traffic(target: NicTarget, *, max_percent: float = 10) -> Outcome | None:
    """No more than `max_percent` of a NIC's RDMA traffic leaves unmarked. It only warns: the fault is a job's.

    Reads: the bytes sent as RDMA, in the intended priority and in priority 0, in `ethtool -S`, against the baseline.

    Why: packets without the DSCP get neither PFC nor ECN, however well those are set up.

    Next: give jobs the settings that `fabricops preflight` writes; NCCL_IB_TC takes the traffic class, not the DSCP.
    """
    qos = target.fabric.qos
    if qos is None or qos.priority == 0:
        return None
    grown = target.facts.memo(_statistics_growth, target)
    names = ("tx_vport_rdma_unicast_bytes", f"tx_prio{qos.priority}_bytes", "tx_prio0_bytes")
    if any(name not in grown or grown[name].reset for name in names):
        return skipped("there are no byte counters to compare")
    rdma, marked, unmarked = (grown[name].events for name in names)
    if rdma < _GIB:
        return skipped("it has sent too little since the baseline")
    percent = 100 * min(rdma - marked, unmarked) / rdma
    if percent <= max_percent:
        return passed(f"in priority {qos.priority}")
    fix = f"run jobs with NCCL_IB_TC={qos.tos} and UCX_IB_TRAFFIC_CLASS={qos.tos}, as `fabricops preflight` writes them"
    return warned(f"RDMA in priority {qos.priority}", f"{percent:.0f}% in priority 0", fix)
