"""Every check that fabricops has, and those that a site adds."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from types import ModuleType
from typing import Any

from fabricops.engine.features import check_modules
from fabricops.model.check import Check
from fabricops.model.errors import InputError
from fabricops.model.site import Site


def checks_in(modules: Iterable[ModuleType]) -> list[Check]:
    found = (value for module in modules for value in vars(module).values() if isinstance(value, Check))
    return list({id(check): check for check in found}.values())


@cache
def built_in_checks() -> tuple[Check, ...]:
    return tuple(sorted(checks_in(check_modules()), key=lambda check: check.id))


def all_checks(folder: str) -> tuple[Check, ...]:
    return (*built_in_checks(), *own_checks(folder))


@cache
def own_checks(folder: str) -> tuple[Check, ...]:
    """Those in the site's `checks/check_*.py`."""
    from pathlib import Path  # not at the top, where the on-node checker would pay for it

    own = checks_in(_load(str(path)) for path in sorted(Path(folder, "checks").glob("check_*.py")))
    ids = [check.id for check in own]
    for name in ids:
        if ids.count(name) > 1 or not name.startswith("site."):
            raise InputError(f"the check '{name}' in {folder}/checks needs an id of its own that starts with 'site.'")
    return tuple(own)


def _load(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"fabricops_site_{os.path.basename(path)[:-3]}", path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"cannot load {path}: {type(error).__name__}: {error}") from None
    return module


def settings_of(site: Site, check: Check) -> Mapping[str, Any] | None:
    """The site's thresholds for a check; None when it is switched off. Its own id wins over a pattern."""
    settings: dict[str, Any] = {}
    for pattern in sorted(site.checks, key=lambda pattern: pattern == check.id):
        if fnmatchcase(check.id, pattern):
            settings.update(site.checks[pattern])
    return {key: settings[key] for key in check.settings if key in settings} if settings.get("enabled", True) else None
