"""From a fabric's intent and live routes to the layout that the search works on."""

from __future__ import annotations

from collections.abc import Sequence

from fabricops.bench.layout import Layout, Port, hidden_layout, static_layout
from fabricops.bench.observations import Untested
from fabricops.bench.session import Endpoint, Session
from fabricops.collect.routes import RoutesUnread, read_routes
from fabricops.model.finding import Status, Subject
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Fabric

_ADAPTIVE_ENGINES = ("ar_", "dfp")


def layout_of(session: Session, fabric: Fabric, endpoints: Sequence[Endpoint]) -> Layout:
    """Static routes where the subnet's tables decide the paths and can be read; else what intent says of cables."""
    planned = [_port(each, fabric.cable_at.get(each.end)) for each in endpoints]
    engines = fabric.subnet_manager.routing if fabric.subnet_manager else ()
    adaptive = any(engine.startswith(_ADAPTIVE_ENGINES) for engine in engines[:1])
    one_leaf = len({port.leaf for port in planned}) == 1 and planned[0].leaf
    if fabric.kind == "infiniband" and not adaptive and not one_leaf:
        try:
            routes = read_routes(session.site, session.inventory, fabric, session.timeout_s, session.progress)
            return static_layout([_port(each, routes.leaving.get(each.end)) for each in endpoints], routes)
        except RoutesUnread as error:
            why = f"{error}; so a slow cable between switches cannot be named"
            session.traffic.add(Subject(fabric.name), (), Untested(why, Status.WARN, "routes"))
    inner = [cable for cable in fabric.cables if session.site.nic(cable.a) is None]
    # Rails of a RoCE fabric need not have routes between them.
    return hidden_layout(planned, inner, cross_rail=fabric.kind == "infiniband")


def _port(at: Endpoint, cable: Cable | None) -> Port:
    far: End | None = cable.other(at.end) if cable and not at.bonded else None
    return Port(at.end, far.device if far else "", f"{at.partition} {at.rail}".strip(), at.rate_gbps, at.partition)
