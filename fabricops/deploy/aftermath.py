"""What a run that did not end well has left on the devices, and what to do next."""

from __future__ import annotations

from fabricops.deploy.area import Undoable, all_areas, device_of, key_of
from fabricops.deploy.journal import Run
from fabricops.deploy.views import change_lines, effected
from fabricops.model.change import Change
from fabricops.model.hostlist import compress
from fabricops.reports.wording import counted

UNDONE = "undone"


def in_doubt(run: Run) -> list[Change]:
    """The changes of a failed batch that were begun and not taken back. Nothing has shown how far they got."""
    failed = [batch for batch in run.batches if batch.step == "failed"]
    if run.undoes:
        return [all_areas()[change.area].reverse(change) for batch in failed for change in batch.changes]
    return [change for batch in failed for change in batch.begun if ("", f"{UNDONE} {change.area}") not in run.notes]


def aftermath_lines(run: Run, colour: bool) -> list[str]:
    made, doubtful = effected(run), in_doubt(run)
    lines = []
    if made:
        lines += ["Live, and read back:", *change_lines(((change, None) for change in made), colour)]
    if doubtful:
        lines += ["Begun and not undone, so perhaps live:", *change_lines(((each, None) for each in doubtful), colour)]
    settled = {key_of(change) for change in (*made, *doubtful, *(held.change for held in run.withheld))}
    if left := [change for change in run.proposal.plan.changes if key_of(change) not in settled]:
        lines.append(f"Not made: {counted(len(left), 'change')}, on {compress({*map(device_of, left)})}.")
    return [*lines, _advice(run, made, doubtful)]


def _advice(run: Run, made: list[Change], doubtful: list[Change]) -> str:
    look = f"`fabricops plan` shows what {compress({*map(device_of, doubtful)})} has now. " if doubtful else ""
    can_go_back = not run.undoes and any(isinstance(all_areas()[each.area], Undoable) for each in (*made, *doubtful))
    back = ", or go back with `fabricops apply --rollback`" if can_go_back else ""
    return f"Next: {look}Mend the cause and run the same command again{back}."
