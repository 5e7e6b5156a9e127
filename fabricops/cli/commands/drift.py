"""`fabricops drift`."""

from __future__ import annotations

from fabricops.cli.options import FROM, LIVE, LOCAL, REPORT, SELECT, SITE, SNAPSHOT, Since, takes
from fabricops.cli.output import Output
from fabricops.workflows.workspace import Workspace


@takes(SITE, SELECT, LOCAL, SNAPSHOT, FROM, REPORT, LIVE)
def command(workspace: Workspace, output: Output, since: Since = None) -> None:
    """Say what differs from intent, now or after a reboot."""
    from fabricops.workflows.judging import run_checks

    _, report = run_checks(workspace, workspace.scope(), since=since, keep_all=output.keep_all)
    output.report(report, "drift", workspace.site)
