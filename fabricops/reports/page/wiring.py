"""The devices and links that a page shows, numbered, and which of them each finding is about."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from fabricops.model.finding import Finding, Report, Subject
from fabricops.model.sections.cabling import End
from fabricops.model.site import Fabric, Site
from fabricops.reports.places import Places
from fabricops.topology.pods import fold

_TIERS = {"leaf": 1, "spine": 2, "core": 3}

Link = tuple[End, End | None]


class Wiring:
    """A link is a planned cable, or a port without one: a NIC of a site without cabling, or one that a finding names.

    A narrowed run shows the cables that end at a device in its scope.
    """

    def __init__(self, report: Report, site: Site | None) -> None:
        self.devices: list[dict[str, Any]] = []
        self.links: list[Link] = []
        self.fabrics: list[dict[str, Any]] = []
        self._device_at: dict[str, int] = {}
        self._link_at: dict[End, int] = {}
        self._site = site
        self.places = Places(site)
        self._passed = {(subject.device, subject.port) for subject in report.passed}
        scope = report.scope
        self._in_scope = {*scope.nodes, *scope.switches} if scope else set()
        if site and scope:
            for name in scope.nodes:
                self._device(name)
            for name in scope.fabrics:
                self._add_fabric(site, site.fabrics[name])

    def _add_fabric(self, site: Site, fabric: Fabric) -> None:
        cables = [each for each in fabric.cables if not self._in_scope.isdisjoint((each.a.chassis, each.b.chassis))]
        for cable in cables:
            self._add_link(cable.a, cable.b)
        for end in site.nics_on(fabric.name):
            if end.device in self._in_scope:
                self._link(end)
        shown = {end.chassis for cable in cables for end in (cable.a, cable.b)} | self._in_scope
        tier = {name: _TIERS[switch.role] for name, switch in fabric.switches.items() if name in shown}
        between, homes = [], defaultdict(set)
        for a, b in ((cable.a.chassis, cable.b.chassis) for cable in cables):
            if a in tier and b in tier:
                between.append((a, b))
            elif b in tier:
                homes[a].add(b)
        if cables and tier:
            pods, above = fold(tier, between, homes.values())
            numbered = [list(map(self._device, pod)) for pod in pods]
            self.fabrics.append({"name": fabric.name, "pods": numbered, "above": list(map(self._device, above))})

    def _device(self, name: str) -> int:
        if name not in self._device_at:
            self._device_at[name] = len(self.devices)
            place = {"place": where} if (where := str(self.places.location(name))) else {}
            self.devices.append({"name": name, "read": name in self._in_scope, **place, **self._described(name)})
        return self._device_at[name]

    def _described(self, name: str) -> dict[str, Any]:
        if self._site and (switch := self._site.switches.get(name)):
            return {"kind": switch.role, "tier": _TIERS[switch.role]}
        if self._site and (node := self._site.nodes.get(name)):
            passed = [nic for nic in node.type.nics if (name, nic) in self._passed]
            return {"kind": node.type.name, "tier": 0, "passed": len(passed) == len(node.type.nics) or passed}
        return {}

    def _add_link(self, a: End, b: End | None) -> None:
        for end in filter(None, (a, b)):
            self._device(end.chassis)
            self._link_at[end] = len(self.links)
        self.links.append((a, b))

    def _link(self, end: End) -> int:
        if end not in self._link_at:
            self._add_link(end, None)
        return self._link_at[end]

    def link_of(self, subject: Subject) -> Link | None:
        return self.links[self._link(End(subject.device, subject.port))] if subject.device and subject.port else None

    def marks(self, finding: Finding) -> dict[str, list[int]]:
        """The links and the whole devices that a finding is about, with the ports of the symptoms folded into it."""
        subjects = sorted({finding.subject, *finding.symptoms}, key=str)
        links = {self._link(End(each.device, each.port)) for each in subjects if each.device and each.port}
        _, device, port = finding.subject
        return {
            "links": sorted(links),
            "devices": [self._device(End(device, "").chassis)] if device and not port else [],
        }

    def document(self) -> dict[str, Any]:
        """Four numbers stand for a link: a device and a port for each end. A port is what follows the device's name."""
        ports: dict[str, int] = {}
        numbers: list[int] = []
        for link in self.links:
            for end in link:
                if end is None:
                    numbers += (-1, -1)
                else:
                    port = str(end).removeprefix(end.chassis)
                    numbers += (self._device_at[end.chassis], ports.setdefault(port, len(ports)))
        return {
            "devices": self.devices,
            "labels": self._labels(),
            "ports": list(ports),
            "links": numbers,
            "fabrics": self.fabrics,
        }

    def _labels(self) -> list[dict[str, str]]:
        """The faceplate labels of each model of switch. A device gets the number of its own."""
        models: dict[tuple[str, int], int] = {}
        tables: list[dict[str, str]] = []
        for device in self.devices:
            if switch := self._site and self._site.switches.get(device["name"]):
                device["labels"] = models.setdefault((switch.fabric, len(switch.port_names)), len(tables))
                if device["labels"] == len(tables):
                    labels = ((port, self.places.label(switch.name, port)) for port in switch.port_names)
                    tables.append({port: label for port, label in labels if label})
        return tables
