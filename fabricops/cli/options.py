"""The options that commands share.

    @takes(SITE, LIVE, SELECT, TEXT_OR_JSON)
    def command(workspace: Workspace, output: Output, prune: bool = False) -> None: ...

adds those groups' flags to the command, and hands it a Workspace and an Output made of them. Either may be left out.
"""

from __future__ import annotations

import contextlib
import functools
import getpass
import inspect
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from fabricops.cli.output import Output, format_for
from fabricops.cli.progress import TerminalProgress
from fabricops.model.errors import FabricopsError, InputError, did_you_mean
from fabricops.workflows.workspace import Workspace

Group = Mapping[str, tuple[Any, Any]]


def _option(kind: Any, default: Any, flags: str, help: str, metavar: str | None = None, **more: Any) -> tuple[Any, Any]:
    return Annotated[kind, typer.Option(*flags.split(), help=help, metavar=metavar, **more)], default


def formats(*names: str) -> Group:
    """--format with these choices, and --output. The first choice is the default."""
    choices: Any = StrEnum("Format", {name: name for name in names})  # type: ignore[misc]
    to_file = "Write to this file, not to stdout. Without --format, a known ending such as .json chooses it."
    return {
        "format": _option(choices, None, "--format", f"The form of the output. Default: {names[0]}."),
        "output_path": _option(Path | None, None, "--output -o", to_file, "FILE"),
    }


def _choices(group: Group) -> list[str]:
    annotation, _ = group["format"]
    return [choice.value for choice in get_args(annotation)[0]]


SITE: Group = {"folder": _option(Path, Path(), "--site", "The site's folder.", "DIR")}
STATE: Group = {
    "state": _option(Path | None, None, "--state-dir", "Keep state here, not in the site's .fabricops.", "DIR")
}
INVENTORY: Group = {
    "inventory_sources": _option(
        list[Path] | None, None, "--inventory -i", "An Ansible inventory, in place of the site's hosts file.", "PATH"
    ),
    "vault_ids": _option(list[str] | None, None, "--vault-id", "As Ansible's.", "ID"),
    "vault_files": _option(list[Path] | None, None, "--vault-password-file", "As Ansible's.", "FILE"),
    "ask_vault_pass": _option(bool, False, "--ask-vault-pass -J", "Ask for the vault's password."),
    **STATE,
}
LIVE: Group = {
    **INVENTORY,
    "timeout_s": _option(float, 60.0, "--timeout", "How long each device may take to answer.", "SECONDS", min=1),
}
NODES: Group = {"nodes": _option(str | None, None, "--nodes", "Only these nodes, such as gpu[001-004].", "HOSTLIST")}
FABRIC: Group = {"fabric": _option(str | None, None, "--fabric", "Only this fabric.", "NAME")}
SELECT: Group = {
    **NODES,
    "switches": _option(str | None, None, "--switches", "Only these switches.", "HOSTLIST"),
    **FABRIC,
}
LOCAL: Group = {
    "local": _option(bool, False, "--local", "This host alone, without SSH or an inventory. --nodes names it."),
    "root": _option(Path | None, None, "--root", "With --local: read files under DIR, and run no commands.", "DIR"),
}
SNAPSHOT: Group = {
    "snapshot": _option(str | None, None, "--snapshot", "Work offline, from a saved snapshot.", "FILE|latest|last-good")
}
_FROM = "Judge this topology capture, ibdiagnet output or saved switch configuration, and contact no device."
FROM: Group = {"files": _option(list[Path] | None, None, "--from", _FROM, "FILE|FOLDER")}
TEXT_OR_JSON = formats("text", "json")
REPORT: Group = {
    **formats("text", "json", "junit", "markdown", "prometheus", "csv", "html"),
    "reports": _option(
        list[Path] | None, None, "--report", "Also write this .json, .xml, .md, .prom, .csv or .html file.", "FILE"
    ),
    "show_all": _option(bool, False, "--all", "List passes and skips too."),
}

Since = Annotated[
    str | None, typer.Option("--since", metavar="FILE|last-good", help="Say what changed since this snapshot.")
]
Only = Annotated[
    list[str] | None,
    typer.Option(
        "--only",
        metavar="AREA",
        help="Only these areas: driver, firmware, roce, addresses, node-check, subnet-manager, switch-qos,"
        " load-balancing, links.",
    ),
]
Selector = Annotated[
    str | None, typer.Option(metavar="LABELS", help="The nodes of Kubernetes with these labels, such as pool=training.")
]
Prune = Annotated[bool, typer.Option("--prune", help="Also remove what intent does not declare.")]

_OF_OUTPUT = ("format", "output_path", "reports", "show_all")


def named_areas(given: Collection[str] | None) -> tuple[str, ...]:
    """What `--only` was given, once or several times, with or without commas."""
    from fabricops.engine.plan import areas

    names = tuple(dict.fromkeys(name.strip() for value in given or () for name in value.split(",")))
    for name in names:
        if name not in areas():
            raise InputError(f"there is no area '{name}': {did_you_mean(name, areas())}")
    return names


def takes(*groups: Group) -> Callable[[Callable[..., None]], Callable[..., None]]:
    shared = {name: option for group in groups for name, option in group.items()}

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(function, eval_str=True).parameters

        @functools.wraps(function)
        def command(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in shared}
            if "format" in values and values["format"] is None:
                values["format"] = format_for(values.get("output_path"), _choices(shared))
            output = Output(**{name: values.pop(name) for name in _OF_OUTPUT if name in values})
            try:
                output.formats()  # refused now, not after the devices have been read
                with _vault_args(values) as vault_args, TerminalProgress() as progress:
                    given = {name: value for name, value in values.items() if value is not None}
                    workspace = Workspace(vault_args=vault_args, progress=progress, **given)
                    made = {"workspace": workspace, "output": output}
                    function(**arguments, **{name: value for name, value in made.items() if name in own})
            except FabricopsError as error:
                output.error(error)
                raise

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [each.replace(kind=keyword) for name, each in own.items() if name not in ("workspace", "output")]
        parameters += [
            inspect.Parameter(name, keyword, annotation=annotation, default=default)
            for name, (annotation, default) in shared.items()
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


@contextlib.contextmanager
def _vault_args(values: dict[str, Any]) -> Iterator[list[str]]:
    """Ansible's flags for the vault. Ansible runs many times, so a password is asked for once and handed over."""
    sources = [*(values.pop("vault_ids", None) or ()), *map(str, values.pop("vault_files", None) or ())]
    sources += ["prompt"] if values.pop("ask_vault_pass", False) else []
    with contextlib.ExitStack() as stack:
        flags = []
        for each in sources:
            label, at, source = ("", "", each) if os.path.exists(each) else each.rpartition("@")
            if source == "prompt":
                source = stack.enter_context(_in_memory(getpass.getpass(f"Vault password{label and f' ({label})'}: ")))
            flags += ["--vault-id" if at else "--vault-password-file", f"{label}{at}{os.path.abspath(source)}"]
        yield flags


@contextlib.contextmanager
def _in_memory(password: str) -> Iterator[str]:
    """A file without a name, which our children reach through /proc, and which ends with this process."""
    with tempfile.TemporaryFile("w", dir="/dev/shm") as file:
        file.write(password)
        file.flush()
        yield f"/proc/{os.getpid()}/fd/{file.fileno()}"
