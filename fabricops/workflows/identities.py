"""`import --identities`."""

from __future__ import annotations

import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fabricops.adopt import identities
from fabricops.adopt.inputs import read_inputs
from fabricops.intent.merge import read_intent
from fabricops.intent.site import load_site
from fabricops.model.errors import InputError, IntentError
from fabricops.model.facts import Facts
from fabricops.model.hostlist import natural_key
from fabricops.model.machines import misdirected
from fabricops.system.files import write_atomically
from fabricops.workflows.workspace import Workspace


def refresh_identities(workspace: Workspace, paths: Sequence[Path]) -> dict[str, Any]:
    """Rewrite intent/identities.yml, and no other file. Returns what changed, and what could not be read."""
    source = read_intent(workspace.folder)
    recorded = source.data.get("identities")
    old = _usable(recorded if isinstance(recorded, dict) else {})
    _forgive_identities(workspace)
    site, scope = workspace.site, workspace.scope()
    if not scope.whole and not workspace.switches:
        scope = scope._replace(switches=())
    subnets = tuple(name for name in scope.fabrics if site.fabrics[name].kind == "infiniband")
    switches = tuple(name for name in scope.switches if site.switches[name].fabric in subnets)
    scope = scope._replace(fabrics=subnets, switches=switches)
    if not subnets:
        return {"status": "pass", "written": [], "identities": len(old), "changes": [], "unread": []}
    if paths:
        reading = identities.from_files(site, scope, read_inputs(paths))
        if not reading.guids:
            raise InputError("these files name no NIC or switch of this site: give a capture or a node name map")
    else:
        facts = Facts(site, scope, workspace.collect(scope))
        reading = identities.from_snapshot(site, scope, facts.snapshot)
        for node, reason in misdirected(facts).items():
            for name in (f"{node}:{nic}" for nic in site.nodes[node].type.nics):
                if reading.guids.pop(name, None):
                    reading.unread[name] = f"{node} leads to {reason}"
    new = identities.merged(site, old, reading, prune=scope.whole)
    elsewhere = {name for name in old if source.place(("identities", name))[0] != identities.FILE}
    for name in elsewhere:
        if new.get(name, old[name]) != old[name]:
            where = source.where(("identities", name))
            raise InputError(f"{where} gives {name} another GUID: remove it there, as import writes {identities.FILE}")
    path = workspace.folder / identities.FILE
    changed = new != old or len(old) != len(recorded or ())
    if changed:
        write_atomically(path, identities.identities_text({n: g for n, g in new.items() if n not in elsewhere}))
    changes = [
        {"name": name, "before": _text(old.get(name)), "after": _text(new.get(name))}
        for name in sorted(old.keys() | new.keys(), key=natural_key)
        if old.get(name) != new.get(name)
    ]
    unread = [
        {"name": name, "reason": reading.unread[name], "kept": name in new}
        for name in sorted(reading.unread, key=natural_key)
    ]
    written = [str(path)] if changed else []
    status = "unknown" if unread else "pass"
    return {"status": status, "written": written, "identities": len(new), "changes": changes, "unread": unread}


def _text(guid: int | None) -> str | None:
    return None if guid is None else f"{guid:#018x}"


def _usable(recorded: dict[str, Any]) -> dict[str, int]:
    guids = {}
    for name, value in recorded.items():
        try:
            guids[name] = int(str(value), 16)
        except ValueError:
            continue
    uses = Counter(guids.values())
    return {name: guid for name, guid in guids.items() if 0 < guid < 1 << 64 and uses[guid] == 1}


def _forgive_identities(workspace: Workspace) -> None:
    """Load the site even if some of its identities are wrong, since this is the command that mends them."""
    try:
        _ = workspace.site
    except IntentError as error:
        if not all(each.file == identities.FILE and each.key.startswith("identities.") for each in error.problems):
            raise
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(workspace.folder / "intent", Path(folder, "intent"))
            Path(folder, identities.FILE).unlink()
            workspace.site = replace(load_site(folder), folder=str(workspace.folder))
