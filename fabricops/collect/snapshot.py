"""Reading every device in a scope."""

from __future__ import annotations

import time

from fabricops.collect.again import dropped
from fabricops.collect.hosts import Transport, collect_hosts
from fabricops.model.inventory import Inventory
from fabricops.model.progress import SILENT, Progress
from fabricops.model.scope import Scope
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot

DEFAULT_TIMEOUT_S = 60.0


def collect(
    site: Site,
    inventory: Inventory,
    scope: Scope,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    progress: Progress = SILENT,
    through: Transport | None = None,
    *,
    subnets: bool = True,
) -> Snapshot:
    """Read hosts and Ethernet switches. Each device has `timeout_s`; one that fails holds up no other."""
    started = time.time()
    records = collect_hosts(site, inventory, scope, timeout_s, progress, through, subnets=subnets)
    switches = [name for name in scope.switches if site.switches[name].platform]
    if switches:
        from fabricops.collect.switches import collect_switches  # Netmiko is slow to import

        records |= collect_switches(site, inventory, switches, timeout_s, progress)
        if once_more := dropped({name: records[name] for name in switches}):
            records |= collect_switches(site, inventory, once_more, timeout_s, progress)
    return Snapshot(started, records)
