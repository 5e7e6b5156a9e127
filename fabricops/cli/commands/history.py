"""`fabricops history`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from fabricops.cli.options import SITE, STATE, TEXT_OR_JSON, takes
from fabricops.cli.output import Output
from fabricops.model.errors import InputError
from fabricops.workflows.workspace import Workspace

_WORST = 10


@takes(SITE, STATE, TEXT_OR_JSON)
def command(
    workspace: Workspace,
    output: Output,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SUBJECT | add FILE...]",
            help="A link as device:port, a node or a switch. Or `add`, and saved snapshots to record.",
        ),
    ] = None,
    since: Annotated[str, typer.Option(metavar="AGE", help="How far to look back from the newest run.")] = "30d",
    worst: Annotated[
        int | None, typer.Option(metavar="N", min=1, help=f"List the N worst links. Without a subject, {_WORST}.")
    ] = None,
) -> None:
    """Say what changed and what grew, for a link, a node or a switch, or list the site's worst links."""
    from fabricops.reports import history_view
    from fabricops.workflows import history

    subject, *more = words or [""]
    if subject == "add" and (more or subject not in workspace.site.nodes):
        if not more:
            raise InputError("`history add` needs the snapshots to record, as `collect` writes them")
        document = history.add_snapshots(workspace, [Path(each) for each in more])
        output.result(document, history_view.added(document))
    elif more:
        raise InputError(f"history takes one subject, not {len(more) + 1}")
    elif worst or not subject:
        document = history.worst_links(workspace, since, worst or _WORST, subject)
        output.result(document, history_view.worst(document))
    else:
        document = history.of_subject(workspace, subject, since)
        output.result(document, history_view.timeline(document))
