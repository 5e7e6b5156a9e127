"""The one table of features: the folders that hold checks and readings, and the modules that render and inspect."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import NamedTuple

from fabricops.system.discovery import modules_in


class Feature(NamedTuple):
    """A subject's package. Its checks are in `checks` and `*_checks`, its readings in `reads` and `*_reads`.

    `renders` and `inspects` name a module of the package. `on_node` says that the on-node checker carries the feature.
    """

    package: str
    renders: str | None = None
    inspects: str | None = None
    on_node: bool = False


# `inspect` asks the features in this order, so the one that accepts the loosest text comes last.
FEATURES = (
    Feature("hosts", renders="rendering"),
    Feature("hosts.nics", on_node=True),
    Feature("hosts.links", on_node=True),
    Feature("hosts.pcie", on_node=True),
    Feature("hosts.gpus", on_node=True),
    Feature("hosts.ip", on_node=True),
    Feature("hosts.subnet", on_node=True),
    Feature("hosts.rails", renders="rendering"),
    Feature("hosts.driver", on_node=True),
    Feature("hosts.firmware"),
    Feature("hosts.diagnostics"),
    Feature("hosts.roce", on_node=True),
    Feature("infiniband.subnet", inspects="inspection"),
    Feature("bench.judging"),
    Feature("bench.logs", inspects="inspection"),
    Feature("switches", inspects="inspection"),
    Feature("switches.routing"),
    Feature("switches.qos", renders="rendering"),
    Feature("infiniband.opensm", renders="rendering", inspects="inspection"),
    Feature("jobs"),
    Feature("crosschecks"),
    Feature("history", renders="rendering", on_node=True),
    Feature("service"),
    Feature("engine"),
    Feature("node_check", renders="rendering"),
    Feature("kubernetes", renders="rendering"),
)


def check_modules(features: Iterable[Feature] = FEATURES) -> list[ModuleType]:
    return [module for each in features for module in modules_in(f"fabricops.{each.package}", "checks")]


def reading_modules(features: Iterable[Feature] = FEATURES) -> list[ModuleType]:
    """Each has `requests(site, scope)` and `read(host, parameters)`, and may have `fallback(site, scope, snapshot)`."""
    return [module for each in features for module in modules_in(f"fabricops.{each.package}", "reads")]


def renderers() -> list[ModuleType]:
    """Each has `files(site)` and `variables(site)`."""
    return [importlib.import_module(f"fabricops.{each.package}.{each.renders}") for each in FEATURES if each.renders]


def inspectors() -> Iterable[ModuleType]:
    """Each has `inspect_text(text)`. One is imported only when those before it did not know the text."""
    return (importlib.import_module(f"fabricops.{each.package}.{each.inspects}") for each in FEATURES if each.inspects)
