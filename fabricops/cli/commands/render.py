"""`fabricops render`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from fabricops.cli.options import SITE, TEXT_OR_JSON, takes
from fabricops.cli.output import Output
from fabricops.workflows.workspace import Workspace


@takes(SITE, {"format": TEXT_OR_JSON["format"]})
def command(
    workspace: Workspace,
    output: Output,
    into: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")],
) -> None:
    """Write every configuration, role variable and job setting, offline, with placeholders for secrets."""
    from fabricops.workflows.render import inventory_names, render_site

    files = render_site(workspace.site, into, inventory_names(workspace))
    output.result({"files": files}, f"Wrote {len(files)} files into {into.resolve()}")
