"""What one port of a RoCE fabric does with the job's traffic, and where that breaks the lossless chain.

Acknowledgements and congestion notifications flow against the data, so a port is judged in both directions. Its
verdict then does not depend on who is sending, which is why every pair of nodes is proved by one look at each port.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from fabricops.hosts.nics.targets import NicTarget, nics_by_end
from fabricops.hosts.roce.state import running_roce
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Outcome, Status, failed, skipped, unknown, warned
from fabricops.model.sections.cabling import End
from fabricops.model.sections.qos import Qos
from fabricops.model.site import Fabric
from fabricops.switches.qos.desired import hazards_at
from fabricops.switches.qos.hazards import Hazard
from fabricops.switches.reading import switch_state
from fabricops.switches.state import PortQos

_UNTRUSTED = "the DSCP is ignored, so the traffic is treated as unmarked"
_WRONG_PRIORITY = "the traffic leaves the lossless class here"
_NO_PFC = "packets are dropped here under congestion, in place of a pause"
_NO_ECN = "senders are not told to slow down"
_SMALL_MTU = "large packets are dropped here, while pings pass"
_BY_HAND = "change it by hand: fabricops does not edit it"
_SLOW_CNP = "congestion notifications wait behind the data"


class Passage(NamedTuple):
    """The values at one port, None where it cannot tell, and what is wrong with them, the first break first."""

    values: Mapping[str, Any]
    faults: tuple[Outcome, ...]

    @property
    def status(self) -> Status:
        statuses = {fault.status for fault in self.faults}
        order = (Status.FAIL, Status.UNKNOWN, Status.WARN, Status.SKIPPED)
        return next((status for status in order if status in statuses), Status.PASS)


def passage(facts: Facts, fabric: Fabric, end: End, dscp: int) -> Passage:
    """What the port does with packets that carry this DSCP."""
    try:
        if end.device in facts.site.nodes:
            nic = facts.memo(nics_by_end).get(end)
            if nic is None:
                raise Unreadable(facts.snapshot.evidence(end.device).error or f"{end} was not found on its host")
            return _at_nic(nic, dscp)
        running, switch = switch_state(facts, end.device).running, fabric.switches[end.device]
        found = facts.memo(_at_switch, running.port(end.port), switch.qos, fabric.mtu, dscp, switch.managed)
        hazards = hazards_at(running, fabric, end, dscp)
        return found._replace(faults=(*found.faults, *map(_harmful, hazards))) if hazards else found
    except Unreadable as error:
        return Passage({}, (unknown(str(error)),))
    except Inapplicable as error:
        return Passage({}, (skipped(str(error)),))


def _harmful(hazard: Hazard) -> Outcome:
    if hazard.certain:
        return failed("nothing that drops or demotes the job's packets", hazard.what, _BY_HAND, item=hazard.kind)
    return unknown(hazard.what, item=hazard.kind)


def _at_switch(facts: Facts, port: PortQos, qos: Qos, mtu: int | None, dscp: int, managed: bool) -> Passage:
    data, cnp = (port.by_dscp[value if port.trusts_dscp else 0] for value in (dscp, qos.cnp.dscp))
    values = {
        "trust": "dscp" if port.trusts_dscp else "none",
        "priority": data.priority,
        "queue": data.queue,
        "pfc": data.pfc,
        "ecn": data.ecn is not None,
        "mtu": port.mtu,
    }
    fix = _fix("switch-qos --allow brief", managed and qos.managed, dscp, qos)
    faults = [
        fault._replace(observed=f"on, but {data.pfc_lacks}") if fault.item == "pfc" and data.pfc_lacks else fault
        for fault in _breaks(values, qos, mtu, dscp, fix)
    ]
    if port.trusts_dscp and qos.uses_ecn and not (cnp.strict and cnp.queue != data.queue):
        observed = f"queue {cnp.queue}, " + ("with the data" if cnp.queue == data.queue else "not strict")
        faults.append(warned(f"DSCP {qos.cnp.dscp} in a strict queue", observed, fix, item="cnp", evidence=_SLOW_CNP))
    return Passage(values, tuple(faults))


def _at_nic(nic: NicTarget, dscp: int) -> Passage:
    state, qos = running_roce(nic), nic.fabric.qos
    assert qos
    values: dict[str, Any] = {"queue": None}
    unread: dict[str, Outcome] = {}

    def read(name: str, reading: Callable[[], Any], needed: bool = True) -> None:
        values[name] = None
        try:
            values[name] = reading()
        except Unreadable as error:
            if needed:
                unread.setdefault(str(error), unknown(str(error), item=name))
        except Inapplicable as error:
            if needed and name != "ecn":  # only NVIDIA's driver shows DCQCN, which is on unless it is turned off
                unread.setdefault(str(error), skipped(str(error), item=name))

    read("trust", lambda: state.trust)
    read("priority", lambda: state.priority_of(dscp))
    read("pfc", lambda: state.priority_of(dscp) in state.pfc, qos.uses_pfc)
    read("ecn", lambda: state.dcqcn(state.priority_of(dscp)), qos.uses_ecn)
    read("mtu", lambda: state.mtu, nic.fabric.mtu is not None)
    faults = _breaks(values, qos, nic.fabric.mtu, dscp, _fix("roce", qos.managed, dscp, qos))
    return Passage(values, (*faults, *unread.values()))


def _fix(only: str, managed: bool, dscp: int, qos: Qos) -> str:
    if dscp != qos.dscp:
        return f"give the job NCCL_IB_TC={qos.tos}, which is DSCP {qos.dscp} with ECN"
    return f"run `fabricops apply --only {only}`" if managed else "change it by hand: it is not managed"


def _breaks(values: Mapping[str, Any], qos: Qos, mtu: int | None, dscp: int, fix: str) -> Iterator[Outcome]:
    """Traffic in the wrong class lacks PFC and ECN as a matter of course, so only the cause is named."""
    priority = values["priority"]
    if values["trust"] not in ("dscp", None):
        yield failed("trust DSCP", f"trust {values['trust']}", fix, item="trust", evidence=_UNTRUSTED)
    elif qos.uses_pfc and priority not in (qos.priority, None):
        expected = f"DSCP {dscp} in priority {qos.priority}"
        yield failed(expected, f"priority {priority}", fix, item="priority", evidence=_WRONG_PRIORITY)
    else:
        if qos.uses_pfc and values["pfc"] is False:
            yield failed(f"PFC on for priority {qos.priority}", "off", fix, item="pfc", evidence=_NO_PFC)
        if qos.uses_ecn and values["ecn"] is False:
            yield failed(f"ECN on for DSCP {dscp}", "off", fix, item="ecn", evidence=_NO_ECN)
    if mtu and values["mtu"] is not None and values["mtu"] < mtu:
        yield failed(f"an MTU of at least {mtu}", values["mtu"], fix, item="mtu", evidence=_SMALL_MTU)
