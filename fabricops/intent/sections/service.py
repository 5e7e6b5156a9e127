"""`out_of_service`."""

from __future__ import annotations

from collections.abc import Mapping

from fabricops.intent.source import Source
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Fabric


def build_out_of_service(source: Source, fabrics: Mapping[str, Fabric]) -> dict[End, str]:
    """A link may be named by either end. What is disabled is a switch's port, so for a NIC it is the one opposite."""
    ports: dict[End, str] = {}
    listed: set[Cable] = set()
    for index, entry in enumerate(source.data.get("out_of_service", ())):
        path, (device, _, port) = ("out_of_service", index, "link"), entry["link"].partition(":")
        end = End(device, port)
        fabric = next((each for each in fabrics.values() if end in each.cable_at), None)
        if fabric is None:
            if any(end in cable[:2] for each in fabrics.values() for cable in each.reserved_cables):
                source.warn(path, "leads to a device that is absent, so it is left alone", "remove the entry")
            elif not (source.partial or source.incomplete):
                cabled = [known for each in fabrics.values() for known in each.cable_at]
                near = [known for known in cabled if known.device == device] or cabled
                source.unknown(path, "cabled port", entry["link"], list(map(str, near)))
            continue
        cable = fabric.cable_at[end]
        end = end if end.chassis in fabric.switches else cable.other(end)
        if cable in listed:
            source.error(path, f"names the link from {cable.a} to {cable.b} a second time", "list each link once")
        elif end.chassis not in fabric.switches:
            source.error(path, "joins two nodes, so no switch port can be disabled", "unplug the cable instead")
        elif fabric.kind == "roce" and not fabric.switches[end.chassis].platform:
            source.error(
                path, f"is on {end.chassis}, which has no `platform` to log in to", "give the switch its platform"
            )
        else:
            ports[end] = entry["reason"]
        listed.add(cable)
    return ports
