"""`fabricops diagnose`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from fabricops.cli.options import LIVE, SITE, SNAPSHOT, TEXT_OR_JSON, Selector, takes
from fabricops.cli.output import Output
from fabricops.workflows.workspace import Workspace


@takes(SITE, SNAPSHOT, TEXT_OR_JSON, LIVE)
def command(
    workspace: Workspace,
    output: Output,
    logs: Annotated[
        list[Path] | None, typer.Argument(metavar="[LOG]...", help="What one job printed: files, or folders of them.")
    ] = None,
    job: Annotated[
        str | None, typer.Option(metavar="ID", help="Take this job's nodes, times and log from its scheduler.")
    ] = None,
    selector: Selector = None,
) -> None:
    """Say why a job failed or was slow, from its log. It needs no site, and says more with one."""
    from fabricops.reports.diagnosis_view import diagnosis_text
    from fabricops.workflows.diagnose import diagnose

    report = diagnose(workspace, logs or (), job, selector)
    if output.format == "json":
        output.report(report, "diagnose")
    output.write(diagnosis_text(report).rstrip() + "\n")
    raise typer.Exit(report.exit_status)
