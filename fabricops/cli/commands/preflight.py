"""`fabricops preflight`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from fabricops.cli.options import FROM, LIVE, LOCAL, REPORT, SELECT, SITE, SNAPSHOT, Selector, Since, takes
from fabricops.cli.output import Output
from fabricops.workflows.workspace import Workspace


@takes(SITE, SELECT, LOCAL, SNAPSHOT, FROM, REPORT, LIVE)
def command(
    workspace: Workspace,
    output: Output,
    job: Annotated[str | None, typer.Option(metavar="ID", help="The nodes and processes of this job.")] = None,
    selector: Selector = None,
    need: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Pick the N fit nodes that lie closest together.")
    ] = None,
    partition: Annotated[str | None, typer.Option(metavar="NAME", help="The job's InfiniBand partition.")] = None,
    traffic_class: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="The job's traffic class; by default the first.")
    ] = None,
    env_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each fit node's NCCL and UCX settings to DIR/NODE.env.")
    ] = None,
    traffic: Annotated[
        bool, typer.Option("--traffic", help="Also run `bench pairs` on the fit nodes, which must be idle or yours.")
    ] = False,
    max_age: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Take switches and subnets from the store if read this recently, as in 5m."),
    ] = None,
    since: Since = None,
) -> None:
    """Say whether a job can run on these nodes now, and which are fit."""
    from fabricops.system.durations import seconds_of
    from fabricops.workflows.job_nodes import on_labelled_nodes
    from fabricops.workflows.preflight import Job, preflight

    workspace = on_labelled_nodes(workspace, selector, job)
    max_age_s = None if max_age is None else seconds_of("--max-age", max_age)
    asked = Job(job, partition, traffic_class, need, env_dir, traffic, max_age_s)
    output.report(preflight(workspace, asked, since=since, keep_all=output.keep_all), "preflight", workspace.site)
