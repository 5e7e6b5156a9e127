"""Where a `qos` block contradicts itself, its fabric or a switch's platform."""

from __future__ import annotations

from collections.abc import Iterator

from fabricops.model.sections.qos import Ecn, Qos
from fabricops.switches.platform import Objection, Platform


def of_block(qos: Qos) -> Iterator[Objection]:
    if qos.uses_ecn and qos.cnp.priority == qos.priority:
        yield Objection("priority", "is also the priority of CNPs", "give CNPs a priority of their own, such as 6")
    if qos.uses_ecn and qos.cnp.dscp == qos.dscp:
        yield Objection("dscp", "is also the DSCP of CNPs", "give CNPs a DSCP of their own, such as 48")
    if qos.uses_ecn and 0 in (qos.cnp.dscp, qos.cnp.priority):
        yield Objection("cnp", "would put unmarked traffic in the strict queue", "use DSCP 48 and priority 6")
    for unit in ("bytes", "percent"):
        low, high = (getattr(qos.ecn or Ecn(), f"{end}_{unit}") for end in ("min", "max"))
        if (low is None) != (high is None):
            yield Objection("ecn", f"has only one of min_{unit} and max_{unit}", "give both")
        elif low is not None and low > high:
            yield Objection(f"ecn.min_{unit}", f"is above max_{unit}, which is {high}", "swap them")
    if qos.ecn and not qos.uses_ecn:
        yield Objection("ecn", "has no effect, since pfc-only has no ECN", "remove it, or use `mode: lossless`", True)
    if qos.watchdog and not qos.uses_pfc:
        yield Objection("watchdog", "has no effect, since lossy has no PFC", "remove it, or use `mode: lossless`", True)


def of_override(own: Qos, fabric: Qos) -> Iterator[Objection]:
    """NICs and the other switches follow the fabric's block, and both ends of a cable have to agree."""
    fix = "remove the override, or change the fabric's `qos`"
    for key in ("dscp", "priority"):
        if getattr(own, key) != getattr(fabric, key):
            yield Objection(key, f"is {getattr(own, key)}, but the fabric's NICs use {getattr(fabric, key)}", fix)
    if own.uses_ecn and fabric.uses_ecn and own.cnp.dscp != fabric.cnp.dscp:
        yield Objection("cnp", f"has DSCP {own.cnp.dscp}, but the fabric's NICs send CNPs with {fabric.cnp.dscp}", fix)
    if own.uses_pfc != fabric.uses_pfc:
        yield Objection("mode", f"is {own.mode} in a {fabric.mode} fabric, but PFC needs both ends of a cable", fix)
    elif own.mode != fabric.mode:
        yield Objection("mode", f"is {own.mode} in a {fabric.mode} fabric, so ECN works on some hops only", fix, True)


def of_platform(qos: Qos, platform: Platform) -> Iterator[Objection]:
    ecn, unit = qos.ecn or Ecn(), platform.qos.ecn_unit
    if qos.uses_ecn and (ecn.max_bytes or ecn.max_percent) and getattr(ecn, f"max_{unit}") is None:
        fix = f"add min_{unit} and max_{unit}, here or in the switch's own `qos`"
        yield Objection("ecn", f"has no thresholds in {unit}, and the others cannot be converted", fix)
    yield from platform.qos.objections(qos)
