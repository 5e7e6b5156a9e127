"""`fabricops repairs`."""

from __future__ import annotations

from typing import Annotated

import typer

from fabricops.cli.options import LIVE, SITE, formats, takes
from fabricops.cli.output import Output
from fabricops.model.errors import ExitStatus, InputError
from fabricops.workflows.workspace import Workspace


@takes(SITE, formats("text", "json", "csv", "html"), LIVE)
def command(
    workspace: Workspace,
    output: Output,
    done: Annotated[
        str | None, typer.Option(metavar="SUBJECT", help="Say that this link, or all of this device's, was mended.")
    ] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="With --done: what was done.")] = None,
) -> None:
    """List what a technician has to mend, in order of harm, or say that a part was mended."""
    from fabricops.reports import repairs_view
    from fabricops.workflows import repairs

    if done is not None:
        document = repairs.mark_done(workspace, done, note)
        output.result(document, repairs_view.done(document))
        raise typer.Exit(ExitStatus.UNKNOWN if document["untold"] else ExitStatus.GOOD)
    if note is not None:
        raise InputError("--note goes with --done")
    document = repairs.repair_list(workspace)
    render = {"csv": repairs_view.csv, "html": repairs_view.html}.get(output.format, repairs_view.text)
    output.result(document, render(document))
