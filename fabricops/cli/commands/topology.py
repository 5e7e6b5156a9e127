"""`fabricops topology`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from fabricops.cli.options import FABRIC, LIVE, REPORT, SELECT, SITE, TEXT_OR_JSON, formats, takes
from fabricops.cli.output import Output
from fabricops.model.errors import InputError
from fabricops.workflows.workspace import Workspace

app = typer.Typer(help="Cabling, capacity and routing.", no_args_is_help=True, rich_markup_mode=None)

Source = Annotated[
    Path | None,
    typer.Argument(metavar="[SOURCE]", help="A topology capture, a cable sheet or a site's folder. Default: --site."),
]
NameMap = Annotated[
    Path | None, typer.Option("--node-name-map", metavar="FILE", help="Names for the GUIDs in a capture.")
]
_CAPTURE = "The output of ibnetdiscover or iblinkinfo, or opensm-subnet.lst."


@app.command()
@takes(SITE, FABRIC, TEXT_OR_JSON)
def show(
    workspace: Workspace,
    output: Output,
    source: Source = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="SWITCH[:PORT]", help="Also show what is left without this switch, or this port's cable."),
    ] = None,
    name_map: NameMap = None,
) -> None:
    """Tiers, oversubscription, bisection bandwidth, rail alignment and single points of failure."""
    from fabricops.reports.topology import design_text
    from fabricops.workflows import topology

    fabrics = topology.show(workspace, source, name_map, without or ())
    output.result({"fabrics": fabrics}, design_text(fabrics))


@app.command()
@takes(SITE, FABRIC, REPORT)
def diff(
    workspace: Workspace,
    output: Output,
    expected: Annotated[
        str,
        typer.Argument(metavar="EXPECTED", help="A site's folder, NetBox's URL, a cable sheet or an earlier capture."),
    ],
    capture: Annotated[Path, typer.Argument(metavar="CAPTURE", help=_CAPTURE)],
    name_map: NameMap = None,
) -> None:
    """Say which cables are wrong or missing, and where each belongs."""
    from fabricops.model.finding import Status
    from fabricops.workflows import topology

    report = topology.diff(workspace, expected, capture, name_map)
    listed = tuple(each for each in report.findings if output.keep_all or each.status is not Status.PASS)
    output.report(report._replace(findings=listed), "topology diff")


@app.command()
@takes(FABRIC, formats("text", "json", "csv"))
def compare(
    workspace: Workspace,
    output: Output,
    a: Annotated[Path, typer.Argument(metavar="A", help="A site's folder.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another site's folder.")],
    prices: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A sheet with the columns part, price and watts.")
    ] = None,
) -> None:
    """Set two sites side by side: bandwidth, what one failure costs, materials, cost and power.

    --format csv writes the materials as a price list to fill in.
    """
    from fabricops.designs import comparison, views

    to = output.output_path
    if to and to.is_file() and (output.format == "csv" or (prices and prices.resolve() == to.resolve())):
        raise InputError(f"--output {to} would overwrite the price list: choose another name")
    designs = comparison.compare((a, b), workspace.fabric, prices)
    text = views.parts_sheet(designs) if output.format == "csv" else views.comparison_text(designs, bool(prices))
    output.result({"designs": designs}, text)


@app.command()
@takes(SITE, FABRIC, TEXT_OR_JSON, LIVE)
def routes(
    workspace: Workspace,
    output: Output,
    capture: Annotated[Path | None, typer.Argument(metavar="[CAPTURE]", help=_CAPTURE)] = None,
    tables: Annotated[
        Path | None,
        typer.Argument(metavar="[TABLES]", help="The output of dump_fts or ibroute, opensm-lfts.dump or opensm.fdbs."),
    ] = None,
    name_map: NameMap = None,
) -> None:
    """Reachability, credit loops and load per link: of the live subnet, or of saved tables."""
    from fabricops.workflows.routes import live_routes, saved_routes

    if capture and not tables:
        raise InputError("give the forwarding tables after the topology capture, or neither for the live subnet")
    report = saved_routes(capture, tables, name_map) if capture and tables else live_routes(workspace)
    if output.format == "json":
        output.report(report, "topology routes")
    from fabricops.reports.topology import routes_text

    output.write(routes_text(report, output.colour))
    raise typer.Exit(report.exit_status)


@app.command()
@takes(SITE, SELECT, formats("csv", "slurm", "slurm-yaml", "slurm-block", "node-labels", "name-map", "dot", "svg"))
def export(workspace: Workspace, output: Output, source: Source = None, name_map: NameMap = None) -> None:
    """Write a cable sheet, a scheduler's topology, a node name map or a drawing.

    --nodes or --switches narrow it to one rack: their cables, and the uplinks of their leaves.
    """
    from fabricops.workflows import topology

    if output.output_path and output.output_path.suffix.lower() == ".xlsx":
        raise InputError(f"--output {output.output_path}: no workbook is written; name it .csv, which Excel opens")
    output.write(topology.export(workspace, source, name_map, str(output.format)))
