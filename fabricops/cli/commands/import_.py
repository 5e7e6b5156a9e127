"""`fabricops import`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from fabricops.cli.options import LIVE, LOCAL, SELECT, SITE, SNAPSHOT, TEXT_OR_JSON, takes
from fabricops.cli.output import Output
from fabricops.model.errors import ExitStatus, InputError
from fabricops.workflows.workspace import Workspace

_FROM = (
    "A topology capture, ibdiagnet's output, a saved switch configuration, cable sheet, node name map, opensm.conf or"
    " partitions.conf; or the URL of a list of devices in NetBox. No device is contacted."
)
_NETBOX = "Only refresh the site's copies of NetBox's cables."


@takes(SITE, SELECT, SNAPSHOT, TEXT_OR_JSON, LOCAL, LIVE)
def command(
    workspace: Workspace,
    output: Output,
    sources: Annotated[list[str] | None, typer.Option("--from", metavar="FILE|FOLDER|URL", help=_FROM)] = None,
    identities: Annotated[bool, typer.Option("--identities", help="Only refresh intent/identities.yml.")] = False,
    netbox: Annotated[bool, typer.Option("--netbox", help=_NETBOX)] = False,
    force: Annotated[bool, typer.Option("--force", help="Move an existing intent folder aside.")] = False,
) -> None:
    """Draft a site from a cluster, files or NetBox; or only refresh its GUIDs or cables. It changes no device."""
    from fabricops.reports import importing

    if sum(map(bool, (sources, workspace.snapshot, workspace.local))) > 1:
        raise InputError("give only one of --from, --snapshot and --local")
    if netbox:
        if sources or identities or workspace.snapshot or workspace.local or workspace.nodes or workspace.switches:
            raise InputError("--netbox reads what the cabling rules name, and only --fabric narrows it")
        from fabricops.workflows.netbox import refresh_copies

        result = refresh_copies(workspace)
        output.result(result, importing.netbox_text(result))
    elif identities:
        from fabricops.workflows.identities import refresh_identities

        result = refresh_identities(workspace, [*map(Path, sources or ())])
        output.result(result, importing.identities_text(result))
    else:
        from fabricops.workflows.importing import import_site

        result = import_site(workspace, sources or (), force=force)
        output.result(result, importing.import_text(result))
    raise typer.Exit(
        {"pass": ExitStatus.GOOD, "fail": ExitStatus.FAILED, "unknown": ExitStatus.UNKNOWN}[result["status"]]
    )
