"""`validate`."""

from __future__ import annotations

from collections import defaultdict

from fabricops.intent.inventory import devices_of, find_sources, load_inventory
from fabricops.intent.site import load_site
from fabricops.intent.source import KeyPath, Source
from fabricops.model.errors import InputError
from fabricops.model.hostlist import compress, expand
from fabricops.model.site import Site
from fabricops.workflows.check_settings import check_settings
from fabricops.workflows.workspace import Workspace


def validate(workspace: Workspace) -> Site:
    """The site, if its intent is sound and its inventory, where it has one, lists every device that is logged in to."""
    sources = find_sources(workspace.folder, workspace.inventory_sources)

    def in_inventory(site: Site, source: Source) -> None:
        try:
            inventory = load_inventory(
                workspace.folder,
                sources,
                workspace.vault_args,
                workspace.state_dir,
                names_only=True,
                devices=devices_of(site),
            )
        except InputError as error:
            source.error(("inventory",), str(error), "check it with `ansible-inventory --list`")
            return
        reached = [*site.nodes, *(name for name, switch in site.switches.items() if switch.platform)]
        places = {name: source.declared[name] for name in reached}
        places |= {name: ("gateways", pattern) for pattern in site.gateways for name in expand(pattern)}
        missing: dict[KeyPath, list[str]] = defaultdict(list)
        for name, path in places.items():
            if name not in inventory.connections:
                missing[path].append(name)
        for path, names in missing.items():
            fix = "add it to the inventory under the same name, or give it `state: absent`"
            source.error(path, f"{compress(names)} is missing from the inventory", fix)

    return load_site(workspace.folder, [check_settings, _strictly, *([in_inventory] if sources else [])])


def _strictly(site: Site, source: Source) -> None:
    source.errors += source.unsound
