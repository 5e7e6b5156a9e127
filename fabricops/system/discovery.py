"""Finding the modules of a package, so that a new check, reading or command is one new file."""

from __future__ import annotations

import importlib
from types import ModuleType


def modules_in(package: str, kind: str = "") -> list[ModuleType]:
    """Import and return a package's modules in name order: all, or those named `KIND` and `*_KIND`."""
    import pkgutil  # not at the top, where the on-node checker would pay for it

    names = sorted(module.name for module in pkgutil.iter_modules(importlib.import_module(package).__path__))
    chosen = (name for name in names if not name.startswith("_") and kind in ("", name.rpartition("_")[2]))
    return [importlib.import_module(f"{package}.{name}") for name in chosen]
