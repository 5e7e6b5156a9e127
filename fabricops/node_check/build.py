"""Making the checker, on the control host: the program, and the expectations of each host or of the whole site."""

from __future__ import annotations

import dataclasses
import io
import json
import zipfile
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from fabricops.engine.catalogue import checks_in
from fabricops.engine.features import FEATURES, check_modules, reading_modules
from fabricops.model.hostlist import compress
from fabricops.model.scope import PREFLIGHT
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.sections.nodes import NodeType
from fabricops.model.sections.rollout import NodeCheck, share_of
from fabricops.model.site import Site
from fabricops.node_check.own_node import pack
from fabricops.node_check.values import VERSION, encode
from fabricops.probe.bundle import module_sources

_OWN = "fabricops.node_check"
_CARRIED = [feature for feature in FEATURES if feature.on_node]
# A version that differs breaks no node, and differs on most of them while an upgrade rolls out.
_LEFT_TO_DRIFT = ("driver", "firmware")


@cache
def _check_modules() -> list[str]:
    return [
        module.__name__
        for module in check_modules(_CARRIED)
        if any(PREFLIGHT in check.purposes and check.area not in _LEFT_TO_DRIFT for check in checks_in([module]))
    ]


@cache
def _read_modules() -> list[str]:
    return [module.__name__ for module in reading_modules(_CARRIED)]


@cache
def program() -> bytes:
    modules = [f"{_OWN}.main", f"{_OWN}.drains", "fabricops.model.site", *_check_modules(), *_read_modules()]
    return zipped(modules, {"__main__.py": f"{_OWN}.boot", "dataclasses.py": f"{_OWN}.records"})


def zipped(modules: list[str], at_top: dict[str, str]) -> bytes:
    """A zip file for Python to run. It is not compressed, so that its bytes are the same from whichever machine."""
    sources = module_sources(modules)
    packages = {name.rpartition(".")[0] for name in sources}
    files = {
        name.replace(".", "/") + ("/__init__.py" if name in packages else ".py"): sources[name] for name in sources
    }
    for name, module in at_top.items():
        files[name] = module_sources([module])[module]
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as written:
        for name in sorted(files):
            written.writestr(zipfile.ZipInfo(name), files[name])
    return archive.getvalue()


def site_checker(site: Site) -> bytes:
    """The whole checker, as one file that serves every node."""
    return f"#!/usr/bin/python3 -IS\n{Expectations(site).site_wide()}\n".encode() + program()


def checked_nodes(site: Site) -> list[str]:
    """The nodes that get the checker."""
    section = site.rollout.node_check
    if section is None:
        return []
    if section.nodes:
        return [name for name in section.nodes if name in site.nodes]
    others = {site.rollout.controller, *site.manager_hosts}
    return [name for name in site.nodes if name not in others]


class Expectations:
    """Each host's line of JSON. It holds only what bears on that host, so other edits of intent leave it alone."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._section = site.rollout.node_check or NodeCheck()
        self._shared = {name: encode(_shared_site(site, kind)) for name, kind in site.node_types.items()}
        self.nodes = set(checked_nodes(site))
        self.controller = site.rollout.controller if site.rollout.installs_checker else None

    def of(self, host: str) -> str | None:
        """None for a host that should have no checker."""
        document: dict[str, Any] = {}
        if host in self.nodes:
            document |= {"node": host, "deadline_s": self._section.deadline_s, "own": encode(self._own(host))}
            document |= {"shared": self._shared[self._site.nodes[host].type.name], **self._common()}
        if host == self.controller:
            document["timer"] = self._timer()
        return _line(document) if document else None

    def site_wide(self) -> str:
        """One line for all hosts, from which `own_node.expectations_of` takes what `of` gives for each."""
        kinds = {name: self._site.nodes[name].type.name for name in self.nodes}
        hosts = {name: {"type": kind, "own": encode(self._own(name))} for name, kind in kinds.items()}
        if self.controller:
            hosts.setdefault(self.controller, {})["timer"] = self._timer()
        types = {kind: self._shared[kind] for kind in sorted(set(kinds.values()))}
        return _line({"common": self._common(), "types": types, "hosts": pack(hosts)})

    def role_variables(self, host: str) -> dict[str, Any]:
        """All but `node_check_program`, which is wherever the caller has put it."""
        return {
            "node_check_expectations": self.of(host) or "",
            "node_check_reports": host in self.nodes and self._site.rollout.scheduler == "slurm",
            "node_check_timer_interval_s": self._section.interval_s if host == self.controller else 0,
        }

    def image_variables(self, image: str) -> dict[str, Any]:
        """The same for an image. One that none of its nodes needs the checker in loses it."""
        if not self._section.managed or self._site.rollout.kubernetes:
            return {}
        wanted = any(self._site.nodes[name].type.image == image for name in self.nodes)
        return {
            "node_check_expectations": self.site_wide() if wanted else "",
            "node_check_reports": wanted and self._site.rollout.scheduler == "slurm",
            "node_check_in_image": True,
            "node_check_prune": True,
        }

    def _common(self) -> dict[str, Any]:
        return {"deadline_s": self._section.deadline_s, "reads": _read_modules(), "checks": _check_modules()}

    def _timer(self) -> dict[str, Any]:
        cap = share_of(self._section.max_drained, len(self.nodes))
        return {"nodes": compress(self.nodes), "cap": cap, "interval_s": self._section.interval_s}

    def _own(self, host: str) -> dict[str, Any]:
        site = self._site
        cables: dict[str, tuple[Cable, ...]] = {}
        names = [host]
        for nic in site.nodes[host].type.nics.values():
            end = End(host, nic.name)
            names.append(str(end))
            if cable := site.fabrics[nic.fabric].cable_at.get(end):
                cables[nic.fabric] = (*cables.get(nic.fabric, ()), cable)
                names.append(str(cable.other(end)))
        return {
            "cables": cables,
            "identities": {name: site.identities[name] for name in names if name in site.identities},
            "waivers": tuple(each for each in site.waivers if any(fnmatchcase(name, each.subject) for name in names)),
        }


def _line(document: dict[str, Any]) -> str:
    return json.dumps({"version": VERSION, **document}, separators=(",", ":"))


def _shared_site(site: Site, kind: NodeType) -> Site:
    used = {nic.fabric for nic in kind.nics.values()}
    fabrics = {
        name: dataclasses.replace(
            fabric,
            addresses={},
            switches={},
            cables=(),
            reserved_cables=(),
            subnet_manager=None,
            partitions=None,
            traffic_classes=None,
        )
        for name, fabric in site.fabrics.items()
        if name in used
    }
    kinds = {kind.name: dataclasses.replace(kind, driver=None, firmware=None)}
    return Site("", "", fabrics, kinds, {}, checks=site.checks)
