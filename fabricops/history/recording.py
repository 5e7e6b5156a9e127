"""Writing one run into the history: what changed, and what grew."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict

from fabricops.history import offences
from fabricops.history.episodes import cable_at, link_of
from fabricops.history.identity import replaced
from fabricops.history.readings import Reading, port_readings
from fabricops.history.tables import DAY_S, GROWING, LIGHT, add_event, thin
from fabricops.model.facts import Facts
from fabricops.model.finding import Report, Status
from fabricops.model.scope import DRIFT
from fabricops.model.sections.cabling import End
from fabricops.topology.reach import Reach

_LIGHT_STEP_DB = 0.5
_QUIET = (Status.PASS, Status.SKIPPED)


def record(db: sqlite3.Connection, facts: Facts, report: Report) -> None:
    time = facts.snapshot.time
    [before] = db.execute("SELECT MAX(time) FROM runs").fetchone()
    db.execute("INSERT OR IGNORE INTO runs VALUES (?)", (time,))
    looked_at = _LookedAt(facts)
    rebooted = _record_ports(db, facts)
    _record_verdicts(db, facts, report, looked_at)
    offences.take_from_report(db, facts, report, looked_at.link, rebooted)
    if before is not None and before // DAY_S < time // DAY_S:
        thin(db, time)


class _LookedAt:
    """Whether a run that says nothing of a part has seen it well, or has not seen it."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._devices = {*facts.scope.nodes, *facts.scope.switches}

    def part(self, fabric: str, device: str, port: str) -> bool:
        facts, site = self._facts, self._facts.site
        chassis = device.partition("/")[0]
        if chassis not in site.nodes and chassis not in site.switches:
            return facts.scope.whole and fabric in ("", *facts.scope.fabrics)
        if chassis not in self._devices or "error" in facts.snapshot.devices.get(chassis, ()):
            return False
        cable = cable_at(site, End(device, port)) if chassis in site.switches else None
        if cable and not facts.memo(Reach, site.switches[chassis].fabric).has_cable(cable):
            return False
        return fabric in ("", *facts.scope.fabrics)

    def link(self, end: End) -> bool:
        nic = self._facts.site.nic(end)
        return self.part(nic.fabric if nic else "", *end)


def _record_verdicts(db: sqlite3.Connection, facts: Facts, report: Report, looked_at: _LookedAt) -> None:
    """Pre-flight sees less than drift, and is milder about lost links, so it neither ends nor changes drift's word."""
    time, purpose = facts.snapshot.time, facts.scope.purpose
    query = "SELECT device, port, name, item, fabric, purpose, status, since FROM verdicts"
    held = {tuple(row[:5]): row[5:] for row in db.execute(query)}
    for each in (each for each in report.findings if each.status not in _QUIET):
        fabric, device, port = (part or "" for part in each.subject)
        key = (device, port, each.check, each.item or "", fabric)
        whose, status, since = held.pop(key, (None, None, time))
        if whose == DRIFT != purpose:
            continue
        if status != each.status.value:
            said = each.observed or each.evidence or ""
            add_event(db, (device or fabric, port), time, each.check, said, each.status.value, each.item or "")
        values = (each.status.value, since, time, each.expected, each.observed, each.evidence, each.fix)
        db.execute(f"REPLACE INTO verdicts VALUES ({', '.join('?' * 14)})", (*key, purpose, *values, len(each.affects)))
    for key, (whose, _, _) in held.items():
        device, port, name, item, fabric = key
        if purpose in (DRIFT, whose) and looked_at.part(fabric, device, port):
            add_event(db, (device or fabric, port), time, name, "no longer found", Status.PASS.value, item)
            db.execute("DELETE FROM verdicts WHERE (device, port, name, item, fabric) = (?, ?, ?, ?, ?)", key)


def _record_ports(db: sqlite3.Connection, facts: Facts) -> set[str]:
    """Returns the nodes that have rebooted since they were last read."""
    by_device: dict[str, dict[str, Reading]] = defaultdict(dict)
    for end, reading in facts.memo(port_readings):
        by_device[end.device][end.port] = reading
    rebooted = set()
    for device, readings in by_device.items():
        held = dict(db.execute("SELECT port, reading FROM ports WHERE device = ?", (device,)))
        for port, now in readings.items():
            if (text := json.dumps(now, sort_keys=True)) == held.get(port):
                continue
            before = json.loads(held.get(port, "{}"))
            if before.get("boot", now.get("boot")) != now.get("boot"):
                rebooted.add(device)
            text = json.dumps(_record_port(db, facts, End(device, port), before, now), sort_keys=True)
            if text != held.get(port):
                db.execute("REPLACE INTO ports VALUES (?, ?, ?)", (device, port, text))
    return rebooted


def _record_port(db: sqlite3.Connection, facts: Facts, end: End, before: Reading, now: Reading) -> Reading:
    """Returns the reading to compare the next one with."""
    time, parts = facts.snapshot.time, before.get("parts", {})
    swapped = replaced(parts, now.get("parts", {}))
    for part in swapped:
        add_event(db, end, time, part, f"{parts[part]} was replaced by {now['parts'][part]}")
        offences.clear(db, link_of(facts.site, end), f"its {part} was replaced")
    same = "card" not in swapped and before.get("boot") == now.get("boot")
    samples = {name: now[name] - before[name] for name in GROWING if same and name in now and name in before}
    samples = {name: grown for name, grown in samples.items() if grown > 0}
    kept = {**before, **now, **({"parts": parts | now["parts"]} if "parts" in now else {})}
    if LIGHT in now and LIGHT in before and abs(now[LIGHT] - before[LIGHT]) < _LIGHT_STEP_DB:
        kept[LIGHT] = before[LIGHT]
    elif LIGHT in now:
        samples[LIGHT] = now[LIGHT]
    db.executemany("REPLACE INTO samples VALUES (?, ?, ?, ?, ?)", [(time, *end, *each) for each in samples.items()])
    return kept
