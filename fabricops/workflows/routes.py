"""`topology routes`."""

from __future__ import annotations

import time
from pathlib import Path

from fabricops.engine.coverage import layers_of_a_subnet_but
from fabricops.infiniband.subnet.captures import parse_capture, parse_name_map, renamed
from fabricops.infiniband.subnet.forwarding import parse_tables, routes_of
from fabricops.infiniband.subnet.naming import NamedSubnet
from fabricops.model.errors import InputError
from fabricops.model.evidence import Unreadable
from fabricops.model.finding import Report
from fabricops.system.files import read_bytes, read_text
from fabricops.topology.route_report import route_report
from fabricops.workflows.workspace import Workspace


def saved_routes(capture: Path, tables: Path, name_map: Path | None = None) -> Report:
    origin = capture
    try:
        discovery = parse_capture(read_text(capture))
        if name_map:
            origin = name_map
            names = parse_name_map(read_text(name_map))
        origin = tables
        parsed = parse_tables(read_bytes(tables))
        subnet = NamedSubnet(renamed(discovery, names) if name_map else discovery)
        report = route_report(routes_of(subnet, parsed).analyse(), remarks=parsed.remarks)
        return _covering(report, min(path.stat().st_mtime for path in (capture, tables)))
    except Unreadable as error:
        raise InputError(f"{origin}: {error}") from None


def live_routes(workspace: Workspace) -> Report:
    from fabricops.collect.routes import read_routes

    site = workspace.site
    fabrics = [site.fabrics[name] for name in workspace.scope().fabrics if site.fabrics[name].kind == "infiniband"]
    if not fabrics:
        raise InputError("only InfiniBand has forwarding tables to analyse; on RoCE, use `fabricops trace`")
    if len(fabrics) > 1:
        raise InputError(f"choose one subnet with --fabric: {', '.join(fabric.name for fabric in fabrics)}")
    [fabric] = fabrics
    started = time.time()
    routes = read_routes(site, workspace.inventory, fabric, workspace.timeout_s, workspace.progress)
    engines = fabric.subnet_manager.routing if fabric.subnet_manager else ()
    return _covering(route_report(routes.analyse(), fabric.name, engines), started)


def _covering(report: Report, read_at: float) -> Report:
    return report._replace(time=read_at, not_checked=layers_of_a_subnet_but("routing"))
