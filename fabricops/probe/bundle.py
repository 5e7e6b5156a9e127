"""The source of some modules and of the fabricops modules that they import, for running on a host."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_TOP_LEVEL_IMPORT = re.compile(r"^(?:import (fabricops[\w.]*)|from (fabricops[\w.]*) import (\([^)]*\)|.*))", re.M)


def _file(module: str) -> Path | None:
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


def module_sources(modules: Iterable[str]) -> dict[str, str]:
    """Source by module name, with the packages above each. Imports that are indented are not followed."""
    sources = {"fabricops": ""}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module in sources or (file := _file(module)) is None:
            continue
        sources[module] = file.read_text(encoding="utf-8")
        waiting.append(module.rpartition(".")[0])
        for plain, package, names in _TOP_LEVEL_IMPORT.findall(sources[module]):
            waiting += (
                [plain] if plain else [package, *(f"{package}.{name}" for name in re.findall(r"[a-z_]\w*", names))]
            )
    return sources
