"""`fabricops bench`: traffic tests."""

from __future__ import annotations

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fabricops.cli.options import FABRIC, LIVE, NODES, REPORT, SITE, TEXT_OR_JSON, Selector, takes
from fabricops.cli.output import Output
from fabricops.model.errors import InputError
from fabricops.workflows.workspace import Workspace

app = typer.Typer(help="Send real traffic between idle nodes, and name what is slow.", no_args_is_help=True)


class Launcher(StrEnum):
    srun = "srun"
    mpirun = "mpirun"


Job = Annotated[
    str | None, typer.Option(metavar="ID", help="Your own job. Default: the Slurm allocation that you are in.")
]
Partition = Annotated[str | None, typer.Option(metavar="NAME", help="The job's InfiniBand partition.")]
Class = Annotated[
    str | None, typer.Option("--class", metavar="NAME", help="The job's traffic class; by default the first.")
]
Save = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Save the figures here, not in the state folder's `bench`.")
]
Launch = Annotated[Launcher | None, typer.Option(help="Default: srun on a site with Slurm, else Open MPI's mpirun.")]
Program = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="A program of nccl-tests. Default: all_reduce_perf; without GPUs, MPI's own."),
]
Size = Annotated[
    str | None, typer.Option(metavar="BYTES", help="The message size, such as 8G. Default: 1G; without GPUs, 16M.")
]
Ranks = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Default: one for each GPU; for your own command, one.")
]
Deadline = Annotated[str, typer.Option(metavar="TIME", help="How long one run may take, such as 90s, 10m or 2h.")]

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_S = 14 * _SECONDS["d"]


def _seconds(flag: str, text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([smhd]?)", text.strip().lower())
    if not match or not 1 <= (seconds := float(match[1]) * _SECONDS[match[2]]) <= _LONGEST_S:
        raise InputError(f"{flag} takes a time from 1s to 14d, such as 90s, 10m or 2h, not '{text}'")
    return seconds


def _bytes(text: str | None) -> int | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,12}) ?([KMG]?)(?:I?B)?", text.strip().upper())
    if not match or (size := int(match[1]) << 10 * " KMG".index(match[2] or " ")) < 4 or size % 4:
        raise InputError(f"--size takes a multiple of 4 bytes, such as 65536, 16M or 8G, not '{text}'")
    return size


def _metric(text: str | None) -> re.Pattern[str] | None:
    try:
        pattern = None if text is None else re.compile(text, re.MULTILINE)
    except re.error as error:
        raise InputError(f"--metric is not a regular expression: {error}") from None
    if pattern and pattern.groups != 1:
        raise InputError("--metric needs one group around the number, as in '([0-9.]+) samples/s'")
    return pattern


@app.command()
@takes(SITE, NODES, FABRIC, REPORT, LIVE)
def pairs(
    workspace: Workspace,
    output: Output,
    all_pairs: Annotated[bool, typer.Option("--all-pairs", help="Every pair of each rail: n - 1 rounds.")] = False,
    duration: Annotated[
        str | None, typer.Option(metavar="TIME", help="First load every NIC for this long, such as 6h.")
    ] = None,
    job: Job = None,
    selector: Selector = None,
    partition: Partition = None,
    traffic_class: Class = None,
    save: Save = None,
) -> None:
    """Measure bandwidth and latency on every rail, and name the slow NICs and cables."""
    from fabricops.workflows import bench

    request = bench.Request(job, partition, traffic_class, save, output.keep_all, selector)
    soak_s = 0 if duration is None else _seconds("--duration", duration)
    output.report(bench.pairs(workspace, request, all_pairs=all_pairs, soak_s=soak_s), "bench pairs", workspace.site)


@app.command()
@takes(SITE, NODES, FABRIC, REPORT, LIVE)
def incast(
    workspace: Workspace,
    output: Output,
    target: Annotated[str | None, typer.Option(metavar="NODE", help="The receiver. Default: the first node.")] = None,
    senders: Annotated[int, typer.Option(metavar="N", min=2, max=256, help="The most senders on each rail.")] = 16,
    job: Job = None,
    selector: Selector = None,
    partition: Partition = None,
    traffic_class: Class = None,
    save: Save = None,
) -> None:
    """Send from many nodes to one, and show from the counters that a lossless class loses nothing."""
    from fabricops.workflows import bench

    request = bench.Request(job, partition, traffic_class, save, output.keep_all, selector)
    output.report(bench.incast(workspace, request, target, senders), "bench incast", workspace.site)


@app.command()
@takes(SITE, NODES, FABRIC, REPORT, LIVE)
def collective(
    workspace: Workspace,
    output: Output,
    launcher: Launch = None,
    program: Program = None,
    size: Size = None,
    ranks_per_node: Ranks = None,
    deadline: Deadline = "10m",
    job: Job = None,
    selector: Selector = None,
    partition: Partition = None,
    traffic_class: Class = None,
    save: Save = None,
) -> None:
    """Run an all-reduce, give its bus bandwidth, and prove that RDMA carried it."""
    from fabricops.workflows import bench

    request = bench.Request(job, partition, traffic_class, save, output.keep_all, selector)
    work = bench.Work(launcher, _seconds("--deadline", deadline), program, _bytes(size), ranks_per_node)
    output.report(bench.collective(workspace, request, work), "bench collective", workspace.site)


@app.command()
@takes(SITE, NODES, FABRIC, REPORT, LIVE)
def scale(
    workspace: Workspace,
    output: Output,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND]...", help="Your own command, in place of a collective.")
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX", help="Finds the whole job's throughput in its output. Default: time the command."
        ),
    ] = None,
    counts: Annotated[
        str | None, typer.Option(metavar="N,N...", help="The numbers of nodes. Default: 2, 4, 8 and so on, then all.")
    ] = None,
    repeat: Annotated[int, typer.Option(metavar="N", min=1, help="Runs at each number of nodes.")] = 3,
    launcher: Launch = None,
    program: Program = None,
    size: Size = None,
    ranks_per_node: Ranks = None,
    deadline: Deadline = "10m",
    job: Job = None,
    selector: Selector = None,
    partition: Partition = None,
    traffic_class: Class = None,
    save: Save = None,
) -> None:
    """Run a collective or your own command on more and more nodes, and give the scaling efficiency."""
    from fabricops.workflows import bench

    if command and (program or size):
        raise InputError("--program and --size describe a collective, so they cannot go with a command of your own")
    if metric is not None and not command:
        raise InputError("--metric reads the output of your own command: give that after `--`")
    if counts is not None and not re.fullmatch(r"[1-9][0-9]{0,5}(, ?[1-9][0-9]{0,5})*", counts):
        raise InputError(f"--counts takes numbers of nodes, such as 2,4,8, not '{counts}'")
    numbers = [int(count) for count in counts.split(",")] if counts else []
    if 1 in numbers and not command:
        raise InputError("a collective on one node does not use the fabric: start --counts at 2")
    request = bench.Request(job, partition, traffic_class, save, output.keep_all, selector)
    own = (command or (), _metric(metric))
    work = bench.Work(launcher, _seconds("--deadline", deadline), program, _bytes(size), ranks_per_node, *own)
    output.report(bench.scale(workspace, request, work, numbers, repeat), "bench scale", workspace.site)


@app.command()
@takes(SITE, NODES, FABRIC, REPORT, LIVE)
def isolation(
    workspace: Workspace,
    output: Output,
    job: Job = None,
    selector: Selector = None,
    partition: Annotated[str | None, typer.Option(metavar="NAME", help="Only this InfiniBand partition.")] = None,
) -> None:
    """Show that the members of each partition can talk, and that outsiders cannot."""
    from fabricops.workflows import bench

    request = bench.Request(job, partition, keep_all=output.keep_all, selector=selector)
    output.report(bench.isolation(workspace, request), "bench isolation", workspace.site)


@app.command()
@takes(TEXT_OR_JSON)
def compare(
    output: Output,
    first: Annotated[Path, typer.Argument(metavar="FIRST", help="Saved figures, or a log of nccl-tests or perftest.")],
    second: Annotated[Path, typer.Argument(metavar="SECOND", help="The same, of the run to set beside it.")],
    plot: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Also draw the two runs.")] = None,
) -> None:
    """Set two runs side by side. It needs no site."""
    from fabricops.bench.compare import compare, notes
    from fabricops.bench.results import read_results
    from fabricops.reports.bench_view import comparison_lines, comparison_plot
    from fabricops.system.files import write_atomically

    if plot and plot.suffix.lower() != ".svg":
        raise InputError(f"the plot is drawn as SVG, so --plot needs a name that ends in .svg, not {plot.name}")
    names = [each.name if first.name != second.name else str(each) for each in (first, second)]
    runs = read_results(first), read_results(second)
    rows, noted = compare(*runs, names), list(notes(*runs, names))
    if plot:
        write_atomically(plot, comparison_plot(rows, names))
    document = {"first": str(first), "second": str(second), "rows": rows, "notes": noted}
    output.result(document, "\n".join(comparison_lines(rows, names, noted)))
