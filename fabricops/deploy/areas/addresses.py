"""The addresses of NICs. Each host keeps what the role replaced, so that a batch can be undone."""

from __future__ import annotations

from fabricops.deploy.area import Area, Batch, Undoable
from fabricops.hosts.rails.checks import AREA
from fabricops.hosts.rails.rendering import address_variables
from fabricops.model.change import Change, Impact


class AddressesArea(Area, Undoable):
    name = AREA
    order = 35

    def apply(self, batch: Batch) -> None:
        variables = {}
        for host in batch.devices:
            changes, own = batch.changes_of(host), address_variables(batch.site, host)
            changed = {change.subject.port for change in changes}
            variables[host] = own | {
                "addresses_nics": {name: nic for name, nic in own["addresses_nics"].items() if name in changed},
                "addresses_now": sorted({str(change.subject.port) for change in changes if not change.persist_only}),
                "addresses_interrupt": any(change.impact is Impact.DISRUPTIVE for change in changes),
                "addresses_run": batch.run_id,
            }
            batch.note(host, batch.run_id)
        batch.run_role("addresses", variables)

    def undo(self, batch: Batch) -> None:
        noted = {host: {"addresses_run": run} for host in batch.devices if (run := batch.recall(host))}
        batch.run_role("addresses", noted, tasks_from="restore")

    def reverse(self, change: Change) -> Change:
        """Jobs may have started on an address that was new."""
        back = super().reverse(change)
        return back if change.persist_only else back._replace(impact=Impact.DISRUPTIVE)
