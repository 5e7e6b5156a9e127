"""`fabricops trace`."""

from __future__ import annotations

from typing import Annotated

import typer

from fabricops.cli.options import FABRIC, LIVE, REPORT, SITE, SNAPSHOT, TEXT_OR_JSON, takes
from fabricops.cli.output import Output
from fabricops.workflows.workspace import Workspace


@takes(SITE, FABRIC, SNAPSHOT, REPORT, TEXT_OR_JSON, LIVE)
def command(
    workspace: Workspace,
    output: Output,
    sender: Annotated[str, typer.Argument(metavar="A", help="A node, or one of its NICs as node:nic.")],
    receiver: Annotated[str, typer.Argument(metavar="B", help="Another node, or one of its NICs.")],
    tos: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=255, help="On RoCE, follow this NCCL_IB_TC, not the intended.")
    ] = None,
    traffic_class: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="On InfiniBand, the class; by default the first.")
    ] = None,
) -> None:
    """Follow the job's traffic from NIC to NIC, and name the first hop that breaks it."""
    from fabricops.workflows.trace import trace

    report = trace(workspace, sender, receiver, tos=tos, traffic_class=traffic_class, keep_all=output.keep_all)
    output.report(report, "trace", workspace.site)
