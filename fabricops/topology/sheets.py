"""A fabric as lists: a cable sheet, and a node name map."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable

from fabricops.model.errors import InputError
from fabricops.model.hostlist import natural_key
from fabricops.model.sections.cabling import Cable
from fabricops.topology.network import Network

COLUMNS = ("a_device", "a_port", "b_device", "b_port", "rate_gbps", "cable_length_m")


def cable_sheet(cables: Iterable[Cable]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for a, b, *amounts in sorted(cables, key=lambda cable: (natural_key(cable.a.device), natural_key(cable.a.port))):
        # A device chooses its own description, and a spreadsheet would run one that starts like a formula.
        names = [re.sub(r"^[=+@#-]", "_", name) for name in (*a, *b)]
        writer.writerow([*names, *(f"{amount:g}" if amount else "" for amount in amounts)])
    return text.getvalue()


def name_map(network: Network) -> str:
    """The file that infiniband-diags take as --node-name-map, and OpenSM as node_name_map_name."""
    names = {name: name for name in network.vertex}
    names |= {str(cable.a): f"{cable.a.device} {cable.a.port}" for cable in network.host_cables}
    known: dict[int, str] = {}
    for key, name in names.items():
        if key in network.guids and not name.startswith("0x"):
            known.setdefault(network.guids[key], name.replace('"', "'"))
    if not known:
        raise InputError(f"no GUID of {network.name} is known: run `fabricops import --identities`")
    return "# Written by `fabricops topology export`.\n" + "".join(
        f'{guid:#018x} "{name}"\n' for guid, name in known.items()
    )
