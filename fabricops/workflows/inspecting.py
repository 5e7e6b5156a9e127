"""`inspect`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from fabricops.adopt.inputs import only_file, reading
from fabricops.adopt.networks import netbox_network, sheet_network
from fabricops.engine.features import inspectors
from fabricops.infiniband.opensm.inspection import PARTITIONS, inspect_partitions
from fabricops.infiniband.subnet.captures import capture_format, other_file_of_ibdiagnet
from fabricops.intent.cable_sheet import is_cable_sheet, parse_cable_sheet
from fabricops.intent.netbox_sheet import parse_netbox_sheet
from fabricops.intent.sheet_cells import is_workbook
from fabricops.model.errors import InputError
from fabricops.model.inspection import Inspection
from fabricops.system.files import decode, read_bytes
from fabricops.topology.network import Network


def inspect_file(path: Path) -> Inspection:
    """What fabricops reads in one capture, whatever its kind."""
    path = only_file(path)
    data = read_bytes(path)
    if records := parse_netbox_sheet(data, str(path)):
        return _sheet(netbox_network(path.name, records))
    if is_workbook(data) or is_cable_sheet(data):
        return _sheet(sheet_network(path.name, [row.cable for row in parse_cable_sheet(data, str(path))]))
    text = decode(data)
    if not text.strip():
        raise InputError(f"{path} is empty")
    if other_file_of_ibdiagnet(text) and not capture_format(text):
        raise InputError(f"{path} is one of ibdiagnet's reports, which are not read: give its folder, or its db_csv")
    for inspector in inspectors():
        with reading(path):
            found: Inspection | None = inspector.inspect_text(text)
            if found and found.kind == PARTITIONS:
                found = inspect_partitions(data)
        if found:
            return found
    raise InputError(
        f"{path} is no capture that fabricops knows: it reads InfiniBand topologies and forwarding tables, cable"
        " sheets, OpenSM's files, the configurations and replies of switches, and benchmark logs"
    )


def _sheet(network: Network) -> Inspection:
    if not network.cables:
        raise InputError(f"{network.name} has a header and no cable")
    uses = Counter(str(end) for cable in network.cables for end in (cable.a, cable.b))
    twice = [end for end in uses if uses[end] > 1]
    summary = {
        "cables": len(network.cables),
        "host_cables": len(network.host_cables),
        "switch_cables": len(network.switch_cables),
        "hosts": len({cable.a.device for cable in network.host_cables}),
        "switches": len({name.partition("/")[0] for name in network.switches}),
        "ports_used_twice": len(twice),
    }
    cables = [{"a": str(cable.a), "b": str(cable.b), "rate_gbps": cable.rate_gbps} for cable in network.cables]
    return Inspection("cable sheet", summary, {"cables": cables, "ports_used_twice": twice})
