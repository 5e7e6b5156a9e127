"""What `inspect` reads in a topology capture, a dump of forwarding tables or a node name map."""

from __future__ import annotations

from collections import Counter

from fabricops.infiniband.subnet.captures import capture_format, is_name_map, parse_capture, parse_name_map
from fabricops.infiniband.subnet.discovery import AGGREGATION, HCA, SWITCH, Discovery
from fabricops.infiniband.subnet.forwarding import is_forwarding_dump, parse_tables
from fabricops.infiniband.subnet.naming import NamedSubnet, host_and_nic
from fabricops.model.inspection import Inspection
from fabricops.topology.routes import NO_PORT


def inspect_text(text: str) -> Inspection | None:
    if source := capture_format(text):
        return _topology(source, parse_capture(text))
    if is_forwarding_dump(text):
        tables = parse_tables(text.encode("utf-8", "replace")).ports
        entries = {f"{guid:#018x}": int((table != NO_PORT).sum()) for guid, table in tables.items()}
        summary = {"switches": len(tables), "lids": max(entries.values()), "entries": sum(entries.values())}
        return Inspection("forwarding tables", summary, {"entries": entries})
    if is_name_map(text):
        names = parse_name_map(text)
        details = {"names": {f"{guid:#018x}": name for guid, name in names.items()}}
        return Inspection("node name map", {"names": len(names)}, details)
    return None


def _topology(source: str, discovery: Discovery) -> Inspection:
    subnet = NamedSubnet(discovery)
    cables, ports = subnet.planes.cables, [port for port in subnet.planes.endports.values() if port.kind == HCA]
    hosts = [host_and_nic(port.description) for port in ports]
    rates = Counter(f"{link.width}x {link.speed}" if link.width and link.speed else "unknown" for link in cables)
    summary = {
        "format": source,
        "switches": len(subnet.chips),
        "hcas": len({port.node_guid for port in ports}),
        "links": len(cables),
        "links_between_switches": sum(link.a.kind == SWITCH for link in cables),
        "aggregation_nodes": sum(port.kind == AGGREGATION for port in discovery.endports.values()),
        "hosts": len({said[0] for said in hosts if said}),
        "unnamed_hca_ports": hosts.count(None),
        "rates": dict(rates.most_common()),
    }
    details = {
        "switches": {name: f"{chip.guid:#018x}" for name, chip in sorted(subnet.chips.items())},
        "cables": [{"a": str(cable.a), "b": str(cable.b), "rate_gbps": cable.rate_gbps} for cable in subnet.links],
    }
    if discovery.labels:
        names = {chip.guid: name for name, chip in subnet.chips.items()}
        details["labels"] = {f"{names[guid]}:{port}": label for (guid, port), label in discovery.labels.items()}
    return Inspection("topology capture", summary, details)
