"""What the history keeps of each port that a run has read: its counters, its light, and the parts that are there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fabricops.history.identity import parts_of
from fabricops.hosts.diagnostics.checks import received_light
from fabricops.hosts.links.checks import link_counts
from fabricops.hosts.nics.targets import each_nic
from fabricops.infiniband.subnet.port_checks import port_counts
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.sections.cabling import End
from fabricops.switches.port_checks import switch_counts

Reading = dict[str, Any]
"""Has some of `errors` and `drops`, as counted so far; `light`, in dBm; `boot`; and `parts`."""


def port_readings(facts: Facts) -> Iterator[tuple[End, Reading]]:
    for nic in facts.memo(each_nic):
        reading: Reading = {"boot": nic.evidence.boot_id, "parts": parts_of(nic)}
        with suppress(Unreadable, Inapplicable):
            reading["errors"], reading["drops"] = link_counts(nic)
        with suppress(Unreadable, Inapplicable):
            reading["light"] = received_light(nic)
        yield nic.end, {name: value for name, value in reading.items() if value is not None}
    for end, errors, drops in (*port_counts(facts), *switch_counts(facts)):
        yield end, {name: value for name, value in (("errors", errors), ("drops", drops)) if value is not None}
