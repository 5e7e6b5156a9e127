"""What one pytest process is to verify."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.hostlist import expand
from fabricops.model.inventory import Inventory
from fabricops.model.scope import Scope
from fabricops.model.site import Site

COMMAND_TIMEOUT_S = 60.0


class Request(NamedTuple):
    """Each of several processes takes its share of the scope in `nodes` and `switches`.

    The `first` alone runs the tests that are about no device. With `shared`, the checks of `drift` are one of them.
    """

    site: Site
    inventory: Inventory
    nodes: tuple[str, ...]
    switches: tuple[str, ...]
    scope: Scope
    only: tuple[str, ...] = ()
    timeout_s: float = COMMAND_TIMEOUT_S
    first: bool = True
    shared: bool = True


def request_for_folder(folder: Path, hostlist: str | None, only: Sequence[str], source: str | None) -> Request:
    """The request of a pytest that was started by hand. `source` replaces the site's own inventory."""
    from fabricops.intent.inventory import devices_of, find_sources, load_inventory
    from fabricops.intent.site import load_site

    site = load_site(folder)
    nodes = tuple(expand(hostlist) if hostlist else site.nodes)
    for name in nodes:
        if name not in site.nodes:
            raise InputError(f"intent has no node '{name}'; {did_you_mean(name, site.nodes)}")
    sources = find_sources(folder.absolute(), [source] if source else [])
    inventory = load_inventory(folder.absolute(), sources, devices=devices_of(site))
    scope = Scope(nodes, () if hostlist else tuple(site.switches), tuple(site.fabrics), whole=not hostlist)
    return Request(site, inventory, nodes, scope.switches, scope, tuple(only))
