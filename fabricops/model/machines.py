"""Whether each name of intent leads to a machine of its own."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from fabricops.model.facts import Facts
from fabricops.model.hostlist import compress

_UUID_LENGTH = 36
_MOST_NAMED = 9


def misdirected(facts: Facts) -> dict[str, str]:
    """The nodes whose readings may be another node's, each with the reason.

    Containers share a boot id, and so do guests that were cloned while they ran, so the host name must agree too.
    """
    if facts.scope.local:  # the user has said which node this is
        return {}
    site, snapshot = facts.site, facts.snapshot
    machines: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    reasons = {}
    for name, record in snapshot.devices.items():
        if name in site.nodes and len(record.get("boot_id") or "") == _UUID_LENGTH:
            called = _host_name(record)
            machines[record["boot_id"], called].append(name)
            if called and site.node_names.find(called) not in (None, name):
                reasons[name] = f"the machine that calls itself {called}"
    for (_, called), names in machines.items():
        for name in names if len(names) > 1 else ():
            others = [each for each in names[:_MOST_NAMED] if each != name]
            reasons[name] = f"the same machine as {compress(others)}" + (
                f", which calls itself {called}" if called else ""
            )
    return reasons


def _host_name(record: Any) -> str | None:
    found = record.get("host_name") or record.get("files", {}).get("/proc/sys/kernel/hostname")
    return found if isinstance(found, str) else None
