"""A fabric's `addresses`: patterns and sheets, expanded to one address for each NIC."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Interface, IPv6Interface
from typing import Any

from fabricops.intent.sheet_cells import read_tables
from fabricops.intent.source import KeyPath, Source
from fabricops.model.errors import InputError
from fabricops.model.hostnames import HostNames
from fabricops.model.limits import INTENT_FILE_BYTES
from fabricops.model.sections.cabling import End
from fabricops.model.sections.nodes import Node
from fabricops.model.sections.routing import Address
from fabricops.system.files import read_bytes

_NEEDED = ("node", "nic", "address")
_TITLES = {
    **dict.fromkeys(("node", "host", "hostname", "device"), "node"),
    **dict.fromkeys(("nic", "port"), "nic"),
    **dict.fromkeys(("address", "ip", "ipaddress"), "address"),
    **dict.fromkeys(("gateway", "gw"), "gateway"),
}
_Entry = tuple[End, IPv4Interface | IPv6Interface, str | None]


def expand_addresses(source: Source, fabric: str, nodes: Mapping[str, Node]) -> dict[End, tuple[Address, KeyPath]]:
    """Each NIC's address, with the rule that gave it."""
    found: dict[End, tuple[Address, KeyPath]] = {}
    for index, rule in enumerate(source.data["fabrics"][fabric].get("addresses", ())):
        path = ("fabrics", fabric, "addresses", index)
        try:
            for end, address, gateway in (
                _sheet(source, rule, nodes) if "file" in rule else _pattern(source, path, rule)
            ):
                if not source.known(path, "node", [end.device], nodes):
                    break
                nics = [nic.name for nic in nodes[end.device].type.nics.values() if nic.fabric == fabric]
                if not source.known(path, f"NIC of {end.device} on {fabric} called", [end.port], nics):
                    break
                own = Address(str(address), _gateway(address, gateway), rule.get("managed", True))
                if found.setdefault(end, (own, path))[0] != own:
                    raise InputError(f"{end} already has {found[end][0].address}, from {source.where(found[end][1])}")
        except InputError as error:
            source.error(path, str(error), "correct the rule" if "file" not in rule else "correct the sheet")
    return found


def _interface(text: str) -> IPv4Interface | IPv6Interface:
    try:
        if "/" in text and "%" not in text:
            return ipaddress.ip_interface(text.replace(" ", ""))
    except ValueError:
        pass
    raise InputError(f"'{text[:60]}' is not an address with its prefix length, such as 198.18.0.1/31")


def _gateway(address: IPv4Interface | IPv6Interface, said: str | None) -> str | None:
    """A network of two addresses has the other one as its gateway, unless that is `none`."""
    network = address.network
    is_pair = network.num_addresses == 2
    if said == "none" or (said is None and not is_pair):
        return None
    if is_pair and said in (None, "first", "last"):
        return str(network[1] if address.ip == network[0] else network[0])
    try:
        return str(
            {"first": network[1], "last": network[-2]}[said]
            if said in ("first", "last")
            else ipaddress.ip_address(str(said))
        )
    except (ValueError, IndexError):
        raise InputError(
            f"'{str(said)[:60]}' is no gateway for {address}: give an address, first, last or none"
        ) from None


def _pattern(source: Source, path: KeyPath, rule: Mapping[str, Any]) -> Iterator[_Entry]:
    if missing := [key for key in ("nodes", "nics", "first") if key not in rule]:
        raise InputError(f"has neither `file` nor `{missing[0]}`")
    first, nics = _interface(rule["first"]), rule["nics"]
    step = rule.get("step", 2 if first.network.num_addresses == 2 else 1)
    if len(nics) > 1 and "nic_step" not in rule:
        raise InputError("has several `nics`, and no `nic_step` to say how far apart their addresses lie")
    for slot, node in enumerate(source.slots((*path, "nodes"), rule["nodes"])):
        for number, nic in enumerate(nics if node else ()):
            try:
                own = first.ip + slot * step + number * rule.get("nic_step", 0)
            except ValueError:
                raise InputError(f"runs past the last address at {node}:{nic}") from None
            yield End(str(node), nic), _interface(f"{own}/{first.network.prefixlen}"), rule.get("gateway")


def _columns(cells: Sequence[str]) -> list[str | None]:
    return [_TITLES.get(re.sub("[^a-z]", "", cell.lower())) for cell in cells]


def _likeness(cells: Sequence[str]) -> int:
    return len(set(_NEEDED).intersection(_columns(cells)))


def _sheet(source: Source, rule: Mapping[str, Any], nodes: Mapping[str, Node]) -> Iterator[_Entry]:
    if extra := sorted(rule.keys() - {"file", "gateway", "managed"}):
        raise InputError(f"has both `file` and `{extra[0]}`")
    data = read_bytes(source.folder / "intent" / rule["file"], INTENT_FILE_BYTES)
    spelling, count = HostNames(nodes), 0
    for table in read_tables(data, rule["file"], _likeness):
        columns: list[str | None] = []
        for line, cells in table.rows:
            if _likeness(cells) == len(_NEEDED):
                columns = _columns(cells)
                if twice := [title for title in columns if title and columns.count(title) > 1]:
                    raise InputError(f"{table.name}:{line}: two columns could be the {twice[0]}")
            elif columns and any(cells) and not cells[0].startswith("#"):
                row = dict(zip(columns, cells, strict=False))
                try:
                    if empty := [title for title in _NEEDED if not row.get(title)]:
                        raise InputError(f"it has no {empty[0]}")
                    if table.open_ended and line == table.rows[-1][0] and len(cells) < len(columns):
                        raise InputError("it ends in the middle of a row, as if cut short")
                    node = spelling.find(row["node"]) or row["node"]
                    nics = {name.lower(): name for name in nodes[node].type.nics} if node in nodes else {}
                    address, gateway = _interface(row["address"]), row.get("gateway", "").lower() or rule.get("gateway")
                    _gateway(address, gateway)
                except InputError as error:
                    raise InputError(f"{table.name}:{line}: {error}") from None
                count += 1
                yield End(node, nics.get(row["nic"].lower(), row["nic"])), address, gateway
    if not count:
        raise InputError(f"{rule['file']} has no rows under the titles node, nic and address")
