"""The functions of the public interface. `fabricops` itself exports them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from fabricops.engine.judge import judge as judge_facts
from fabricops.engine.own_checks import check
from fabricops.engine.plan import plan as plan_facts
from fabricops.model.change import Plan
from fabricops.model.errors import FabricopsError, InputError
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding, Outcome, Report, Status
from fabricops.model.scope import DRIFT, PREFLIGHT
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot
from fabricops.workflows.workspace import Workspace

__all__ = ["FabricopsError", "Finding", "Outcome", "Plan", "Report", "Site", "Snapshot", "Status", "check"]
__all__ += ["judge", "load_site", "load_snapshot", "make_plan", "take_snapshot"]


def _workspace(site: Site, **options: Any) -> Workspace:
    workspace = Workspace(Path(site.folder), **options)
    workspace.site = site
    return workspace


def load_site(folder: str | Path = ".") -> Site:
    """Read and validate a site's intent. FabricopsError has every mistake at once."""
    return Workspace(Path(folder)).site


def take_snapshot(
    site: Site,
    *,
    nodes: str | None = None,
    inventory: str | Path | None = None,
    vault_password_file: str | Path | None = None,
    timeout_s: float = 60,
) -> Snapshot:
    """Read the site's devices; or the nodes of a hostlist, and the switches between them."""
    vault_args = ["--vault-password-file", str(Path(vault_password_file).absolute())] if vault_password_file else []
    sources = [Path(inventory)] if inventory else []
    workspace = _workspace(site, nodes=nodes, inventory_sources=sources, vault_args=vault_args, timeout_s=timeout_s)
    return workspace.collect(workspace.scope())


def load_snapshot(path: str | Path) -> Snapshot:
    """Open what `fabricops collect` saved."""
    from fabricops.history.snapshot_file import read_snapshot

    return read_snapshot(Path(path))


def judge(
    site: Site,
    snapshot: Snapshot,
    *,
    nodes: str | None = None,
    baseline: Snapshot | None = None,
    purpose: Literal["drift", "preflight"] = "drift",
) -> Report:
    """Every verdict on a snapshot, passes and skips included. No device is touched."""
    if purpose not in (DRIFT, PREFLIGHT):
        raise InputError(f"purpose is '{DRIFT}' or '{PREFLIGHT}', not {purpose!r}")
    return judge_facts(Facts(site, _workspace(site, nodes=nodes).scope(purpose), snapshot, baseline), keep_all=True)


def make_plan(
    site: Site, snapshot: Snapshot, *, nodes: str | None = None, only: Sequence[str] = (), prune: bool = False
) -> Plan:
    """What `apply` would change, given a snapshot. No device is touched."""
    return plan_facts(Facts(site, _workspace(site, nodes=nodes).scope(), snapshot), only=only, prune=prune)
