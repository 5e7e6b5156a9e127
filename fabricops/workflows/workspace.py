"""What every command starts from: the shared options, and the site, inventory and state that they name."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fabricops.model import hostlist
from fabricops.model.errors import InputError
from fabricops.model.progress import SILENT, Progress
from fabricops.model.scope import DRIFT, Scope
from fabricops.system.collector import without_collector

if TYPE_CHECKING:
    from fabricops.model.inventory import Inventory
    from fabricops.model.site import Site
    from fabricops.model.snapshot import Snapshot


@dataclass
class Workspace:
    """Everything is loaded on first use. `snapshot` is a file, `latest` or `last-good`, to judge offline.

    `files` are captures and saved configurations, which are judged in place of the devices.
    """

    folder: Path = Path()
    inventory_sources: Sequence[Path] = ()
    vault_args: Sequence[str] = ()
    state: Path | None = None
    nodes: str | None = None
    switches: str | None = None
    fabric: str | None = None
    timeout_s: float = 60.0
    local: bool = False
    root: Path | None = None
    snapshot: str | None = None
    progress: Progress = SILENT
    files: Sequence[Path] = ()

    def __post_init__(self) -> None:
        self.folder = self.folder.absolute()
        if self.root and not self.root.is_dir():
            raise InputError(f"--root {self.root} is not a folder")
        self.local = self.local or self.root is not None
        if self.local and self.switches:
            raise InputError("--local reads this host alone, so it cannot go with --switches")
        if self.files and (self.snapshot or self.local):
            raise InputError("give only one of --from, --snapshot and --local")

    @property
    def state_dir(self) -> Path:
        return (self.state or self.folder / ".fabricops").absolute()

    @cached_property
    def site(self) -> Site:
        from fabricops.intent.site import load_site
        from fabricops.workflows.check_settings import check_settings

        with without_collector():
            return load_site(self.folder, [check_settings])

    @cached_property
    def inventory(self) -> Inventory:
        """The devices of intent, under its names. With `local`, an inventory of this host alone."""
        from fabricops.intent.inventory import devices_of

        return self.local_inventory(self._local_name()) if self.local else self.read_inventory(devices_of(self.site))

    def read_inventory(self, devices: Collection[str] | None = None) -> Inventory:
        """These devices, or all that the inventory lists."""
        from fabricops.intent.inventory import find_sources, load_inventory, overrules_environment

        sources = find_sources(self.folder, self.inventory_sources, self.state_dir)
        if not sources:
            raise InputError(f"{self.folder} has no inventory: add hosts.yml or hosts.ini, give -i, or use --local")
        if not self.inventory_sources and overrules_environment(self.folder, sources):
            self.progress.say(f"warning: the site's own {sources[0]} is read, not ANSIBLE_INVENTORY: -i names another")
        return load_inventory(self.folder, sources, self.vault_args, self.state_dir, devices=devices)

    def local_inventory(self, name: str) -> Inventory:
        """This host alone, under this name."""
        from fabricops.model.inventory import Connection, Inventory

        root = str(self.root.absolute()) if self.root else None
        return Inventory(str(self.folder), (), {name: Connection(name, name, local=True, root=root)})

    def scope(self, purpose: str = DRIFT) -> Scope:
        """What --nodes, --switches, --fabric and --local select."""
        from fabricops.engine.scope import select

        nodes = [self._local_name()] if self.local else self._named_nodes()
        switches = _names("--switches", self.switches)
        return select(self.site, purpose, nodes=nodes, switches=switches, fabric=self.fabric, local=self.local)

    def collect(self, scope: Scope) -> Snapshot:
        """Read the scope's devices, or open the snapshot or the files that were named."""
        if self.files:
            return self._of_files(self.files)
        if self.snapshot:
            return self._stored_part(scope) or self.saved_snapshot(self.snapshot)
        return self.read(scope)

    def read(self, scope: Scope, *, subnets: bool = True) -> Snapshot:
        from fabricops.collect.snapshot import collect

        return collect(self.site, self.inventory, scope, self.timeout_s, self.progress, subnets=subnets)

    def _stored_part(self, scope: Scope) -> Snapshot | None:
        """For a narrowed run on the store, the readings that it needs; None where that takes all of them."""
        from fabricops.history.store import LAST_GOOD, LATEST, SnapshotStore

        site = self.site
        if scope.whole or self.snapshot not in (LATEST, LAST_GOOD):
            return None
        devices = {*scope.nodes, *scope.switches, *site.manager_hosts}
        part = SnapshotStore(self.state_dir).load_part(self.snapshot, devices, site.nodes)
        subnets = [name for name in scope.fabrics if site.fabrics[name].kind == "infiniband"]
        return part if part and all(map(part.readers_of, subnets)) else None

    def saved_snapshot(self, name: str) -> Snapshot:
        from fabricops.history.snapshot_file import read_snapshot
        from fabricops.history.store import LAST_GOOD, LATEST, SnapshotStore

        if name not in (LATEST, LAST_GOOD):
            if self.files and not name.endswith((".json", ".gz")):  # earlier files, to compare these with
                return self._of_files([Path(name)])
            return read_snapshot(Path(name), compact=True)
        snapshot = SnapshotStore(self.state_dir).load(name)
        if snapshot is None:
            raise InputError(f"{self.state_dir} has no {name} snapshot yet: drift and preflight keep one")
        return snapshot

    def as_given(self, nodes: Sequence[str]) -> list[str]:
        """Nodes as --nodes spells them, so that a list which came from a scheduler can go back to it."""
        given = self.site.node_names.pair(_names("--nodes", self.nodes) or ())
        spelling = {ours: theirs for theirs, ours in given.items()}
        return [spelling.get(name, name) for name in nodes]

    def _named_nodes(self) -> list[str] | None:
        names = _names("--nodes", self.nodes)
        return names and [self.site.node_names.find(name) or name for name in names]

    def _of_files(self, paths: Sequence[Path]) -> Snapshot:
        from fabricops.adopt.saved import snapshot_of_files

        return snapshot_of_files(self.site, paths, self.fabric, self.progress.say)

    def _local_name(self) -> str:
        if (names := self._named_nodes()) is not None:
            if len(names) != 1:
                raise InputError("with --local, --nodes names one host: this one")
            return names[0]
        own = socket.gethostname()
        if self.root:
            own = ""
            with contextlib.suppress(OSError, ValueError):
                own = (self.root / "etc/hostname").read_text().strip()
        if (name := self.site.node_names.find(own)) and name in self.site.nodes:
            return name
        if len(self.site.nodes) == 1:
            return next(iter(self.site.nodes))
        called = f"is called '{own}', which is no node in intent" if own else "has no etc/hostname"
        raise InputError(f"this host {called}: say which node it is with --nodes")


def _names(flag: str, text: str | None) -> list[str] | None:
    if text is None:
        return None
    if names := hostlist.expand(text):
        return names
    raise InputError(f"{flag} is empty: give a hostlist, or leave the flag out for the whole site")
