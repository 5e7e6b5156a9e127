"""What the HTML page shows: the findings, a grid of nodes and NICs, and each fabric's switches and links."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

from fabricops.engine.causes import SEVERITY
from fabricops.model.finding import Report, Status
from fabricops.model.scope import Scope
from fabricops.model.sections.cabling import End
from fabricops.model.sections.nodes import Node
from fabricops.model.site import Fabric, Site
from fabricops.reports import wording
from fabricops.reports.json_report import finding_document


def page_data(report: Report, command: str, site: Site | None) -> dict[str, Any]:
    data = {
        "command": command,
        "site": Path(site.folder).resolve().name if site else "",
        "status": report.status.value,
        "time": wording.when(report.time),
        "tally": wording.tally(report),
        "hostlists": list(wording.hostlists(report)),
        "since": report.extra.get("since"),
        "changed": list(wording.changes(report)),
        "findings": [finding_document(finding) for finding in report.findings],
        "grids": [],
        "fabrics": [],
    }
    if site and report.scope:
        marks = _Marks(report, site)
        data["grids"] = _grids(site, report.scope, marks)
        fabrics = (site.fabrics[name] for name in report.scope.fabrics)
        data["fabrics"] = [_picture(fabric, report.scope, marks) for fabric in fabrics if fabric.cables]
    return data


def _worst(*statuses: Status | None) -> Status | None:
    return max(filter(None, statuses), key=SEVERITY.__getitem__, default=None)


class _Marks:
    """The worst verdict on each device and port, and on each node through what affects it."""

    def __init__(self, report: Report, site: Site) -> None:
        self.own: dict[tuple[str | None, str | None], Status | None] = {}
        self.affected: dict[str, Status | None] = {}
        self._passed = {(subject.device, subject.port) for subject in report.passed}
        self._site = site
        for finding in report.findings:
            if SEVERITY[finding.status]:
                key = finding.subject.device, finding.subject.port
                self.own[key] = _worst(self.own.get(key), finding.status)
                for node in finding.affects:
                    self.affected[node] = _worst(self.affected.get(node), finding.status)

    def cable(self, a: End, b: End) -> Status | None:
        own = self.own
        return _worst(own.get(a), own.get(b)) if a in own or b in own else None

    def nic(self, node: Node, name: str) -> Status:
        end = End(node.name, name)
        cable = self._site.fabrics[node.type.nics[name].fabric].cable_at.get(end)
        found = _worst(
            self.own.get(end), cable and self.own.get(cable.b), cable and self.own.get((cable.b.device, None))
        )
        if found or end in self._passed:
            return found or Status.PASS
        return Status.UNKNOWN if self.own.get((node.name, None)) is Status.UNKNOWN else Status.SKIPPED


def _grids(site: Site, scope: Scope, marks: _Marks) -> list[dict[str, Any]]:
    """One grid for each node type. A row is the node, its overall verdict, and a letter for each NIC."""
    letters = {status: status.value[0] for status in Status} | {Status.WAIVED: "v"}
    grids: dict[str, dict[str, Any]] = {}
    for node in (site.nodes[name] for name in scope.nodes):
        nics = [name for name, nic in node.type.nics.items() if nic.fabric in scope.fabrics]
        grid = grids.setdefault(node.type.name, {"type": node.type.name, "nics": nics, "rows": []})
        cells = [marks.nic(node, name) for name in nics]
        overall = marks.affected.get(node.name) or (Status.PASS if Status.PASS in cells else Status.SKIPPED)
        grid["rows"].append([node.name, "".join(letters[status] for status in (overall, *cells))])
    return list(grids.values())


def _picture(fabric: Fabric, scope: Scope, marks: _Marks) -> dict[str, Any]:
    shown, nodes = set(scope.switches), set(scope.nodes)
    index = {name: number for number, name in enumerate(name for name in fabric.switches if name in shown)}
    links: dict[tuple[int, int], Status | None] = {}
    hosts: Counter[str] = Counter()
    bad_hosts: dict[str, list[Status]] = {name: [] for name in index}
    for cable in fabric.cables:
        a, b, status = cable.a.chassis, cable.b.chassis, marks.cable(cable.a, cable.b)
        if a in index and b in index:
            pair = index[a], index[b]
            links[pair] = _worst(links.get(pair), status) if status else links.get(pair)
        elif a in nodes and b in index:
            hosts[b] += 1
            bad_hosts[b] += [status] if status else []
    whole: dict[str, Status | None] = {}
    for (device, port), status in marks.own.items():
        if device and port is None:
            chassis = device.partition("/")[0]
            whole[chassis] = _worst(whole.get(chassis), status)
    switches = [
        {
            "name": name,
            "role": fabric.switches[name].role,
            "status": whole.get(name),
            "hosts": hosts[name],
            "bad_hosts": len(bad_hosts[name]),
            "hosts_status": _worst(*bad_hosts[name]),
        }
        for name in index
    ]
    return {"name": fabric.name, "switches": switches, "links": [[*pair, status] for pair, status in links.items()]}
