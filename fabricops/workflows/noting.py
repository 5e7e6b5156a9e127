"""What the history is told of `apply`."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable

from fabricops.deploy.areas.links import port_of
from fabricops.deploy.journal import Run
from fabricops.history import offences
from fabricops.history.store import SnapshotStore
from fabricops.history.tables import add_event
from fabricops.model.change import Change, Impact
from fabricops.model.errors import InputError
from fabricops.service.checks import AREA as LINKS
from fabricops.service.ports import DISABLED
from fabricops.workflows.workspace import Workspace


def note_changes(workspace: Workspace, changes: Iterable[Change], run: Run | None = None) -> None:
    """Call this with the changes that are about to be made, and again with those that a `run` has made.

    A change that disturbs traffic may drop links, which is no fault of their cables. The ports that a run disables are
    remembered, as no other is ever enabled. After any change, no job relies on what was read before it.
    """
    disturbing = [change for change in changes if change.impact is not Impact.NONE]
    store = SnapshotStore(workspace.state_dir)
    now, text = time.time(), f"run {run.id} changed it" if run else "a run began that may disturb its traffic"
    try:
        if store.path.exists():
            store.forget_shared()
        if not disturbing and not (run and run.error):
            return
        with store.history() as db:
            offences.note_apply(db, {each.subject.device for each in disturbing if each.subject.device}, now, text)
            if run:
                _note_ports(db, run, now)
    except InputError as error:
        workspace.progress.say(f"warning: the history does not know of this run: {error}")


def _note_ports(db: sqlite3.Connection, run: Run, now: float) -> None:
    for change in (each for each in run.made if each.area == LINKS and not each.persist_only):
        port = port_of(change)
        if (change.before if run.undoes else change.after) == DISABLED:
            offences.note_service(db, port, now, f"taken out of service: {change.detail}")
        else:
            offences.note_service(db, port, now, "returned to service", run.notes.get((LINKS, str(port)), {}))
    failed = run.batches[-1] if run.batches and run.error else None
    why = run.notes.get(("", "error"))
    for change in (each for each in (failed.changes if failed else ()) if each.area == LINKS):
        add_event(db, port_of(change), now, offences.SERVICE, f"it could not be {change.after}: {why}")
