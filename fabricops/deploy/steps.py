"""Taking one batch through its steps, each of which is in the journal before it starts."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from functools import partial

from fabricops.deploy.aftermath import UNDONE
from fabricops.deploy.area import Area, Batch, Readback, Undoable, all_areas, device_of
from fabricops.deploy.cluster import Cluster, regressions
from fabricops.deploy.hosts import is_control_host
from fabricops.deploy.journal import DONE, Journal
from fabricops.deploy.plan_file import withheld_json
from fabricops.model.change import Withheld
from fabricops.model.errors import FabricopsError
from fabricops.model.failures import DevicesFailed
from fabricops.model.hostlist import compress

_REBOOT = "reboot"
_READ_BACK = "read-back"
_UNDO = "undo"


def settled(attempt: Callable[[], None], patience_s: float) -> None:
    """Try until it raises no more, or the time is up."""
    deadline = time.monotonic() + patience_s
    pause_s = 0.5
    while True:
        try:
            return attempt()
        except FabricopsError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 10)


class Steps:
    """The journal's last batch, from wherever it stands to its end. `reading` is of its devices, just now."""

    def __init__(
        self,
        cluster: Cluster,
        journal: Journal,
        reading: Readback,
        say: Callable[[str], None],
        show: Callable[[str], None],
    ) -> None:
        self._cluster = cluster
        self._journal = journal
        self._reading = reading
        self._say = say
        self._show = show
        self._record = journal.run.batches[-1]
        self._areas = [all_areas()[name] for name in self._record.areas]

    def make(self) -> None:
        """Make the batch's changes. If that fails, undo what can be undone, and raise."""
        record = self._record
        try:
            if (record.step or "").startswith(_UNDO):
                raise FabricopsError(f"the run was killed while it undid a batch that failed: {self._recall_error()}")
            self._walk(self._forward(), self._resume_at())
        except FabricopsError as error:
            raise FabricopsError(self._undo_after(error)) from None

    def take_back(self) -> None:
        """Undo a batch of an earlier run."""
        steps = {
            f"{_UNDO} {area.name}": partial(self._call, area, area.undo)
            for area in reversed(self._areas)
            if isinstance(area, Undoable)
        }
        try:
            self._walk({**steps, _REBOOT: self._reboot, _READ_BACK: self._require_health}, None)
        except FabricopsError:
            self._journal.write("step", step="failed")
            raise

    def _forward(self) -> dict[str, Callable[[], None]]:
        return {
            **{f"apply {area.name}": partial(self._call, area, area.apply) for area in self._areas},
            _REBOOT: self._reboot,
            _READ_BACK: self._read_back,
            **{f"confirm {area.name}": partial(self._call, area, area.confirm) for area in self._areas},
        }

    def _resume_at(self) -> str | None:
        step = self._record.step
        if step is None or not step.startswith((_READ_BACK, "confirm")):
            return step
        # While no process was at it, a device may have taken back a change that was not yet confirmed.
        if any(not area.per_node for area in self._areas):
            try:
                for area in self._areas:
                    self._call(area, area.read_back)
            except FabricopsError:
                return None
        return _READ_BACK

    def _walk(self, steps: dict[str, Callable[[], None]], first: str | None) -> None:
        names = list(steps)
        for name in names[names.index(first) if first else 0 :]:
            if name == _REBOOT and not self._record.reboots:
                continue
            self._enter(name)
            steps[name]()
        self._journal.write("step", step=DONE)

    def _enter(self, step: str) -> None:
        self._journal.write("step", step=step)
        self._show(f"batch {len(self._journal.run.batches)}, {step}: {compress(self._record.devices)}")

    def _call(self, area: Area, method: Callable[[Batch], None]) -> None:
        record, run = self._record, self._journal.run
        changes = [change for change in record.changes if change.area == area.name]
        if record.step in (_READ_BACK, f"confirm {area.name}"):
            changes = [change for change in changes if device_of(change) not in record.spared]
        devices = tuple(dict.fromkeys(map(device_of, changes))) if area.per_node else record.devices
        if not devices:
            return
        method(
            Batch(
                area.name,
                self._reading.facts.site,
                self._cluster.inventory,
                devices,
                tuple(changes),
                self._reading.facts,
                partial(self._read_again, area),
                self._journal,
                run_id=run.undoes or run.id,
                prune=run.proposal.prune,
                confirmed=run.undoes is not None,
                say=self._say,
                on_reboot=self._ask_for_reboot,
                ansible_lock=self._journal.history.ansible_lock,
            )
        )

    def _read_again(self, area: Area) -> Readback:
        return self._cluster.read(self._record.devices, [area.name])

    def _ask_for_reboot(self, hosts: Collection[str]) -> None:
        record, connections = self._record, self._cluster.inventory.connections
        if in_service := [host for host in hosts if host not in record.quiet]:
            raise DevicesFailed(dict.fromkeys(in_service, "it needs a reboot that the plan did not show as disruptive"))
        boot_ids = {host: self._reading.facts.snapshot.evidence(host).boot_id for host in hosts}
        spared = [host for host in hosts if is_control_host(connections[host], boot_ids[host])]
        if nameless := [host for host in hosts if not boot_ids[host] and host not in (*spared, *record.reboots)]:
            raise DevicesFailed(dict.fromkeys(nameless, "its boot id could not be read, so it is not rebooted"))
        if hosts:
            going = {host: boot_id for host, boot_id in boot_ids.items() if boot_id and host not in spared}
            self._journal.write("reboot", boot_ids=going, spared=spared)

    def _reboot(self) -> None:
        self._say(f"rebooting {compress(self._record.reboots)}")
        self._cluster.reboot(self._record.reboots)

    def _read_back(self) -> None:
        record = self._record
        if record.spared:
            reason = "it is staged, and waits for a reboot of the control host: reboot that yourself, and apply again"
            staged = [Withheld(change, reason) for change in record.changes if device_of(change) in record.spared]
            self._journal.write("withhold", changes=[withheld_json(held) for held in staged])
        for area in self._areas:
            settled(partial(self._call, area, area.read_back), area.settle_s)
        self._require_health()

    def _require_health(self) -> None:
        nodes = set(self._record.quiet) - self._record.spared

        def attempt() -> None:
            if faults := regressions(self._record.healthy, self._cluster.health(nodes), nodes):
                raise DevicesFailed(faults)

        if self._record.healthy and nodes:
            settled(attempt, self._reading.facts.site.rollout.settle_s)

    def _recall_error(self) -> str:
        return str(self._journal.recall("", "error"))

    def _undo_after(self, error: FabricopsError) -> str:
        record = self._record
        lines = [str(error)]
        if not (record.step or "").startswith(_UNDO):
            lines = [f"the step '{record.step}' failed.", str(error)]
            self._journal.note("", "error", str(error))
        undone = True
        for area in reversed([area for area in self._areas if f"apply {area.name}" in record.steps]):
            if not isinstance(area, Undoable):
                undone = False
                continue
            self._enter(f"{_UNDO} {area.name}")
            try:
                self._call(area, area.undo)
                self._journal.note("", f"{UNDONE} {area.name}", True)
                lines.append(f"The batch's changes to {area.name} were undone.")
            except FabricopsError as second:
                undone = False
                lines.append(f"Undoing {area.name} failed too: {second}")
        self._journal.write("step", step="undone" if undone else "failed")
        return "\n".join(lines)
