"""`fabricops lab`: the practice fabric."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from fabricops.cli.progress import TerminalProgress
from fabricops.model.errors import InputError

app = typer.Typer(help="Build a site as a practice fabric, break it and heal it.", no_args_is_help=True)

LabFolder = Annotated[Path, typer.Option("--site", metavar="DIR", help="The folder that `lab up` printed.")]
FaultName = Annotated[str | None, typer.Argument(metavar="[FAULT]", help="A name from `lab fault --list`.")]


@app.command()
def up(
    site: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The site to build. Default: this folder's, else an example.")
    ] = None,
    level: Annotated[
        str | None,
        typer.Option(metavar="light|full|routed|rdma", help="Default: full where this machine can, else light."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The lab's folder. Default: a temporary one.")
    ] = None,
    boot: Annotated[
        str | None, typer.Option(metavar="HOSTLIST", help="The nodes to boot; the others are folders. Default: 12.")
    ] = None,
    ssh: Annotated[bool, typer.Option("--ssh", help="At the light level, reach hosts through real sshd.")] = False,
) -> None:
    """Build a site's fabric in factory state, and print the site folder that other commands then use."""
    from fabricops.lab import lifecycle
    from fabricops.lab.handle import LIGHT
    from fabricops.model.hostlist import expand

    wanted = None if boot is None else expand(boot)
    with TerminalProgress() as progress:
        level = level or (LIGHT if ssh else lifecycle.choose_level(progress.say))
        source = site or (Path() if Path("intent").is_dir() else lifecycle.example_site(level))
        print(lifecycle.up(source, level, output, boot=wanted, ssh=ssh, say=progress.say).folder)


@app.command()
def fault(
    name: FaultName = None,
    target: Annotated[
        str | None, typer.Argument(metavar="[TARGET]", help="Where. Default: the first that fits.")
    ] = None,
    site: LabFolder = Path(),
    show: Annotated[bool, typer.Option("--list", help="List the faults, their targets and their levels.")] = False,
) -> None:
    """Inject a fault. Without a name, show those that are injected."""
    from fabricops.lab import injection
    from fabricops.lab.handle import Lab

    if show and name:
        raise InputError("give either a fault or --list")
    if show:
        print(injection.catalogue())
    elif name:
        print(f"injected {name} at {injection.inject(Lab(site), name, target)}")
    else:
        active = [f"{each['name']} at {each['target']}" for each in injection.active_faults(Lab(site))]
        print("\n".join(active) or "no fault is injected; --list shows those that can be")


@app.command()
def heal(
    name: FaultName = None,
    target: Annotated[str | None, typer.Argument(metavar="[TARGET]", help="Only there.")] = None,
    site: LabFolder = Path(),
) -> None:
    """Heal one fault, or all of them."""
    from fabricops.lab import injection
    from fabricops.lab.handle import Lab

    healed = injection.heal(Lab(site), name, target)
    print("\n".join(f"healed {name} at {target}" for name, target in healed) or "no fault is injected")


@app.command()
def image(
    psid: Annotated[str, typer.Argument(metavar="PSID", help="The board, such as MT_0000000223.")],
    version: Annotated[str, typer.Argument(metavar="VERSION", help="The firmware's version, such as 20.39.1002.")],
    site: LabFolder = Path(),
) -> None:
    """Write a firmware image that the lab's cards take, and print its entry for `firmware.boards`."""
    from fabricops.lab import firmware
    from fabricops.lab.handle import Lab

    print(firmware.add_image(Lab(site), psid, version))


@app.command()
def drill(
    faults: Annotated[
        list[str] | None, typer.Argument(metavar="[FAULT]...", help="Names or shell patterns. Default: all.")
    ] = None,
    site: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A healthy lab to use. Default: labs of the example sites.")
    ] = None,
    level: Annotated[
        str | None, typer.Option(metavar="light|full", help="Default: full where this machine can, else light.")
    ] = None,
    format: Annotated[str, typer.Option(metavar="text|json", help="The output format.")] = "text",
) -> None:
    """Inject each known fault and false alarm in turn, and show whether it was found and rightly blamed."""
    from fabricops.cli.output import Output
    from fabricops.lab.drills import run as drill
    from fabricops.lab.drills import table as drill_table

    if format not in ("text", "json"):
        raise InputError(f"--format is text or json, not {format}")
    with TerminalProgress() as progress:
        results = drill.run(faults or (), site, level, progress)
    Output(format).result(drill_table.document(results), drill_table.text(results))
    raise typer.Exit(drill_table.exit_status(results))


@app.command()
def down(site: LabFolder = Path()) -> None:
    """Stop a lab and remove its folder. Files that you added or edited there are kept."""
    from fabricops.lab import lifecycle

    kept = lifecycle.down(site)
    print("the lab is down" + (f"; kept in {site}: {', '.join(kept)}" if kept else ""))
