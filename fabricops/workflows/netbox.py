"""`import --netbox`: the only command that brings a site's copies of NetBox's cables up to date."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

from fabricops.intent.merge import read_intent
from fabricops.intent.netbox_sheet import copy_name, copy_text, parse_netbox_sheet
from fabricops.intent.schema import check_schema
from fabricops.intent.sections.ethernet import build_switches
from fabricops.intent.site import load_site
from fabricops.model.errors import InputError, IntentError
from fabricops.model.hostlist import natural_key
from fabricops.netbox.api import read_netbox
from fabricops.netbox.plans import plan_of
from fabricops.netbox.records import CONNECTED, Link, omissions
from fabricops.system.files import read_bytes, write_atomically
from fabricops.workflows.workspace import Workspace


def refresh_copies(workspace: Workspace) -> dict[str, Any]:
    """Nothing is written unless the site is valid with the new copies, so no edit in NetBox can stop a pre-flight."""
    source = read_intent(workspace.folder)
    check_schema(source)
    fabrics = source.data.get("fabrics", {})
    switches = {name: build_switches(source, name) for name in fabrics}
    known = [node for pattern in source.data.get("nodes", {}) for node in source.names(("nodes", pattern), pattern)]
    known += source.declared
    if source.errors:
        raise IntentError(source.errors)
    urls = {name: rule["netbox"] for name in fabrics for rule in fabrics[name].get("cabling", ()) if "netbox" in rule}
    urls = {name: url for name, url in urls.items() if workspace.fabric in (None, name)}
    if not urls:
        which = f"no fabric {workspace.fabric} with" if workspace.fabric else "no fabric with"
        raise InputError(f"intent has {which} the cabling rule `netbox: URL`; `import --from URL` drafts a site")
    read = cache(lambda url: read_netbox(url, workspace.timeout_s, known))
    copies: dict[str, bytes] = {}
    changes: list[dict[str, Any]] = []
    remarks: list[str] = []
    for name, url in urls.items():
        plan = plan_of(read(url), fabrics[name]["kind"], {key: each.platform for key, each in switches[name].items()})
        remarks += omissions(plan.left_out)
        if not plan.links:
            why = "".join(f"; {remark}" for remark in omissions(plan.left_out))
            raise InputError(f"{url} has no cable on a switch of {name}, so nothing was written{why}")
        path, text = workspace.folder / "intent" / copy_name(name), copy_text(read(url), plan).encode()
        if (before := read_bytes(path) if path.exists() else b"") != text:
            copies[path.name] = text
            changes += _changes(name, _links(before, known), _links(text, known))
    try:
        site = load_site(workspace.folder, unwritten=copies)
    except IntentError as error:
        raise InputError(
            f"nothing was written, since intent would not be valid with NetBox's cables:\n{error}"
        ) from None
    for name, text in copies.items():
        write_atomically(workspace.folder / "intent" / name, text)
    remarks += [f"{each.key}: {each.message}; {each.suggestion}" for each in site.warnings if ".cabling" in each.key]
    written = [str(workspace.folder / "intent" / name) for name in copies]
    return {"status": "pass", "written": written, "changes": changes, "remarks": remarks}


def _links(copy: bytes, known: list[str]) -> dict[str, str]:
    """What each link's first port is cabled to. A damaged copy has none, and is about to be replaced."""
    try:
        records = parse_netbox_sheet(copy, "", known)
    except InputError:
        return {}
    return {str(link.cable.a): _far_end(link) for link in records.links} if records else {}


def _far_end(link: Link) -> str:
    return str(link.cable.b) + ("" if link.status == CONNECTED else f" ({link.status})")


def _changes(fabric: str, before: dict[str, str], after: dict[str, str]) -> Iterator[dict[str, Any]]:
    for port in sorted(before.keys() | after.keys(), key=natural_key):
        if before.get(port) != after.get(port):
            yield {"fabric": fabric, "port": port, "before": before.get(port), "after": after.get(port)}
