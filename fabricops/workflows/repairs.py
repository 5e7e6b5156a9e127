"""`repairs`."""

from __future__ import annotations

import sqlite3
import time
from collections import defaultdict
from typing import Any

from fabricops.engine.causes import SEVERITY
from fabricops.history import offences, timeline
from fabricops.history.episodes import link_of
from fabricops.history.reads import FILE, FOLDER
from fabricops.history.tables import add_event
from fabricops.model.finding import Status
from fabricops.model.hostlist import natural_key
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site
from fabricops.node_check.build import checked_nodes
from fabricops.node_check.reads import CHECKER
from fabricops.reports.page.cable_jobs import AT_A_CABLE
from fabricops.reports.places import Places
from fabricops.reports.wording import when
from fabricops.system.process import ProcessError
from fabricops.system.remote import run_on
from fabricops.workflows.history import opened
from fabricops.workflows.workspace import Workspace

# Beside the cables: the cards and switches that need hands.
_AT_A_DEVICE = ("nic.present", "nic.health", "pcie.link", "pcie.errors", "switch.present", "switch.alive")
_STILL_UP = "`apply` has not disabled it, so it may still carry traffic: do not pull it yet"
_TRIED = (offences.REPAIR, offences.SERVICE, "card", "cable")
_COLUMNS = "device, port, name, status, since, expected, observed, evidence, fix, nodes"


def repair_list(workspace: Workspace) -> dict[str, Any]:
    """What the latest runs have found and hands must mend, and the links that are out of service."""
    site = workspace.site
    found: dict[End, list[sqlite3.Row]] = defaultdict(list)
    with opened(workspace) as db:
        rows = db.cursor()
        rows.row_factory = sqlite3.Row
        for row in rows.execute(f"SELECT {_COLUMNS} FROM verdicts WHERE status != 'unknown'"):
            if row["name"] in AT_A_CABLE or row["name"] in _AT_A_DEVICE:
                found[link_of(site, End(row["device"], row["port"]))].append(row)
        reasons = {link_of(site, end): reason for end, reason in site.out_of_service.items()}
        disabled = {link_of(site, end) for end in offences.past_before(db, 0).disabled}
        reasons = dict.fromkeys(disabled, "no longer listed, but not back yet") | reasons
        reasons |= {link: f"{reasons[link]} ({_STILL_UP})" for link in reasons.keys() - disabled}
        repairs = [_repair(db, site, link, found[link], reasons.get(link)) for link in {*found, *reasons}]
        [newest] = db.execute("SELECT MAX(time) FROM runs").fetchone()
    repairs.sort(key=lambda each: (-SEVERITY[Status(each["status"])], -each["nodes"], natural_key(each["subject"])))
    return {"time": newest, "repairs": repairs}


def _repair(
    db: sqlite3.Connection, site: Site, link: End, rows: list[sqlite3.Row], reason: str | None
) -> dict[str, Any]:
    ends = [link, *filter(None, [timeline.far_end(site, link)])]
    events = timeline.events(db, ends, 0, float("inf"))
    seen = [f"{row['name']}: {row['observed'] or row['evidence']}, since {when(row['since'])}" for row in rows]
    episodes = [f"{when(each.time)}: {each.text}" for each in events if each.name == "episode"][-3:]
    subject = str(link).removesuffix(":")
    return {
        "subject": subject,
        "status": max((Status(row["status"]) for row in rows), key=SEVERITY.__getitem__, default=Status.WARN).value,
        "nodes": max((row["nodes"] for row in rows), default=0),
        "ends": [_end(db, site, end) for end in ends],
        "out_of_service": reason,
        "job": "; ".join(dict.fromkeys(row["fix"] for row in rows if row["fix"]))
        or "clean or replace the cable, then remove the link from `out_of_service` and run `fabricops apply`",
        "evidence": [*seen, *episodes],
        "tried": [f"{when(each.time)}: {each.text}" for each in events if each.name in _TRIED],
    }


def _end(db: sqlite3.Connection, site: Site, end: End) -> dict[str, Any]:
    parts, places = offences.parts_at(db, end), Places(site)
    return {
        "port": str(end).removesuffix(":"),
        "faceplate": places.label(*end),
        "rack": str(places.location(end.device)) or None,
        "card": parts.get("card"),
        "cable": parts.get("cable"),
    }


def mark_done(workspace: Workspace, subject: str, note: str | None) -> dict[str, Any]:
    """End the holds on a link, or on all of a device's. Nodes' own checkers are told too; `untold` are those missed."""
    site, now = workspace.site, time.time()
    ports = timeline.ports_of(site, subject)
    links = list(dict.fromkeys(link_of(site, end) for end in ports if end.port))
    with opened(workspace, must_exist=False) as db:
        released = [str(link) for link in links if offences.clear(db, link, "mended")]
        for place in dict.fromkeys([*links, *(end for end in ports if not end.port)]):
            add_event(db, place, now, offences.REPAIR, note or "mended")
    checked = set(checked_nodes(site))
    untold = {str(link): why for link in links if link.device in checked and (why := _tell_node(workspace, link))}
    return {"done": subject, "released": released, "untold": untold}


def _tell_node(workspace: Workspace, link: End) -> str | None:
    """Returns why that failed. A node without a checker, or with one too old to keep episodes, holds nothing."""
    connection = workspace.inventory.connections.get(link.device)
    if connection is None or connection.root:
        return None
    script = f'test -e {FOLDER}/{FILE} || exit 0; exec {CHECKER} mended --nic "$1"'
    try:
        output = run_on(connection, ["sh", "-c", script, "sh", link.port], timeout_s=workspace.timeout_s)
    except ProcessError as error:
        return str(error)
    return (output.stderr or output.stdout).strip()[-200:] or "its checker failed" if output.status else None
