"""What judging takes from the site's store, and what a run leaves there."""

from __future__ import annotations

from fabricops.history import offences
from fabricops.history.recording import record
from fabricops.history.store import Shared, SnapshotStore
from fabricops.infiniband.subnet.counters import readers_without_baseline
from fabricops.model.errors import ExitStatus, InputError
from fabricops.model.facts import Facts
from fabricops.model.finding import Report, Status
from fabricops.model.past import Past
from fabricops.workflows.workspace import Workspace


def recall(workspace: Workspace, facts: Facts, *, live: bool) -> Facts:
    """Give the facts their past. What a live run has read of the nodes' own checkers is recorded first."""
    store = SnapshotStore(workspace.state_dir)
    from_nodes = live and facts.site.rollout.node_check is not None
    if (from_nodes or store.path.exists()) and not (workspace.files or workspace.root):
        try:
            facts.past = past_in(store, facts, from_nodes=from_nodes)
        except InputError as error:
            workspace.progress.say(f"warning: this run knows nothing of earlier ones: {error}")
    return facts


def past_in(store: SnapshotStore, facts: Facts, *, from_nodes: bool) -> Past:
    with store.history() as db:
        if from_nodes:
            offences.take_from_nodes(db, facts)
        return offences.past_before(db, facts.snapshot.time)


def keep_run(store: SnapshotStore, facts: Facts, report: Report, *, own_baseline: bool = True) -> None:
    """Store a run's readings, and record it in the history."""
    scope, snapshot = facts.scope, facts.snapshot
    complete = set(snapshot.devices if scope.whole else (*scope.nodes, *scope.switches))
    afresh = _to_start_afresh(facts, report) if own_baseline else set()
    good = report.exit_status is ExitStatus.GOOD
    store.keep(snapshot, good=good, complete=complete, afresh=afresh, shared=_to_share(facts))
    with store.history() as db:
        record(db, facts, report)


def _to_share(facts: Facts) -> Shared:
    """Every run reads a switch whole, but only one over the whole site reads all of a subnet."""
    site, scope = facts.site, facts.scope
    whole = scope.whole and len(scope.fabrics) == len(site.fabrics)
    readers = (name for fabric in scope.fabrics for name in facts.snapshot.readers_of(fabric))
    return Shared(site.digest, {*scope.switches, *((*site.manager_hosts, *readers) if whole else ())}, whole)


def _to_start_afresh(facts: Facts, report: Report) -> set[str]:
    """A baseline that lacks switches would leave them unjudged for hours. It stays while a finding may rest on it."""
    raised = [each for each in report.findings if each.status not in (Status.PASS, Status.SKIPPED)]
    if any(each.check.startswith("link.switch-") for each in raised):
        return set()
    return readers_without_baseline(facts) - {each.subject.device for each in raised}
