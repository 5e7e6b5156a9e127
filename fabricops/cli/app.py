"""The command group. Each command is a module of `cli/commands`, imported when it is used."""

from __future__ import annotations

import importlib
import pkgutil
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fabricops import __version__
from fabricops.cli import commands
from fabricops.model.errors import InputError, did_you_mean

_ORDER = (
    "init import validate render collect plan apply verify drift preflight trace history repairs diagnose topology"
    " bench inspect explain"
)


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        names = {module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__)}
        first = [name for name in _ORDER.split() if name in names]
        return first + sorted(names.difference(first), reverse=True)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.list_commands(ctx):
            if ctx.resilient_parsing or cmd_name.startswith("-"):
                return None
            raise InputError(f"there is no command '{cmd_name}': {did_you_mean(cmd_name, self.list_commands(ctx))}")
        module = importlib.import_module(f"{commands.__name__}.{'import_' if cmd_name == 'import' else cmd_name}")
        holder = typer.Typer(rich_markup_mode=None)
        if hasattr(module, "app"):
            holder.add_typer(module.app, name=cmd_name)
        else:
            holder.command(cmd_name)(module.command)
        return typer.main.get_group(holder).commands[cmd_name]


app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fabricops {__version__}")
        raise typer.Exit


@app.callback()
def _fabricops(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Configure, prove and troubleshoot the network of a GPU cluster from one intent.

    Exit status: 0 good; 1 a check failed, or apply did; 2 bad usage or input; 3 nothing failed, but something is
    unknown or nothing was checked; 4 a bug in fabricops.
    """
