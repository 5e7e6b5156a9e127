"""`fabricops plan`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from fabricops.cli.options import (
    FROM,
    LIVE,
    LOCAL,
    SELECT,
    SITE,
    SNAPSHOT,
    TEXT_OR_JSON,
    Only,
    Prune,
    named_areas,
    takes,
)
from fabricops.cli.output import Output
from fabricops.model.errors import ExitStatus
from fabricops.workflows.workspace import Workspace


@takes(SITE, SELECT, LOCAL, SNAPSHOT, FROM, TEXT_OR_JSON, LIVE)
def command(
    workspace: Workspace,
    output: Output,
    save: Annotated[Path | None, typer.Option("--save", metavar="FILE", help="Save it, for `apply FILE`.")] = None,
    only: Only = None,
    prune: Prune = False,
    commands: Annotated[bool, typer.Option("--commands", help="Also show the lines for each switch.")] = False,
) -> None:
    """Show what `apply` would change, and what each change may disturb."""
    from fabricops.deploy.by_hand import by_hand
    from fabricops.deploy.plan_file import change_json, plan_json
    from fabricops.deploy.selection import unscheduled
    from fabricops.deploy.switches import commands_of
    from fabricops.deploy.views import commands_text, plan_text
    from fabricops.reports.json_report import dumps
    from fabricops.system.files import write_atomically
    from fabricops.workflows.changing import propose

    proposal, facts = propose(workspace, workspace.scope(), named_areas(only), prune)
    lines = commands_of(facts, proposal.plan.changes)
    manual = by_hand(facts, proposal.only)
    document = plan_json(proposal) | {"commands": lines, "by_hand": [change_json(change) for change in manual]}
    if save:
        write_atomically(save, dumps(document))
        workspace.progress.say(f"Saved to {save}.")
    text = plan_text(proposal.plan, output.colour, unscheduled=unscheduled(facts.site), by_hand=manual)
    if workspace.files:
        workspace.progress.say("This plan rests on files: it has no change for a device that they do not show.")
    output.result(document, (commands_text(lines) if commands else "") + text)
    raise typer.Exit(ExitStatus.UNKNOWN if proposal.plan.unknown else ExitStatus.GOOD)
