"""The addresses, routes and GIDs of RoCE NICs, and of other NICs that have a `subnet`."""

from __future__ import annotations

import errno
import json
from functools import partial

from fabricops.hosts.reading import by_node_type, located, peek, selectors
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.sections.nodes import NodeType
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

INTERFACES = ("ip", "-details", "-json", "address", "show")
EMPTY_GID = "0000:0000:0000:0000:0000:0000:0000:0000"
# A table has 256 slots. The kernel fills the first free one, so a long gap is its end.
_GID_SLOTS, _GID_GAP = 256, 12
_TOOL_TIMEOUT_S = 10


def rules_command(version: int) -> tuple[str, ...]:
    return ("ip", f"-{version}", "-json", "rule", "show")


def routes_command(version: int) -> tuple[str, ...]:
    return ("ip", f"-{version}", "-json", "route", "show", "table", "all")


def ip_version(subnet: str | None) -> int:
    return 6 if subnet and ":" in subnet else 4


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    def parameters(kind: NodeType) -> list[dict[str, Any]]:
        nics = ((nic, kind.nics[nic["name"]].subnet) for nic in selectors(site, scope, kind))
        return [{**nic, "version": ip_version(subnet)} for nic, subnet in nics if nic["roce"] or subnet]

    return by_node_type(site, scope, parameters)


def read(host: Recorder, nics: list[dict[str, Any]]) -> None:
    keep_interfaces(host)
    for version in sorted({nic["version"] for nic in nics if nic["roce"] and nic["rail"]}):
        keep_routes(host, version)
    for nic, at in located(host, nics):
        if nic["roce"]:
            host.keep_note(f"{at.port_folder}/gids", partial(_gids, host, at.port_folder))
        with attempt():
            _ = at.netdev  # records how it is found


def keep_routes(host: Recorder, version: int) -> None:
    host.keep_output(rules_command(version), _TOOL_TIMEOUT_S, str.strip)
    host.keep_output(routes_command(version), _TOOL_TIMEOUT_S, partial(_abridged, _route))


def keep_interfaces(host: Recorder) -> None:
    host.keep_output(INTERFACES, _TOOL_TIMEOUT_S, partial(_abridged, _interface))


def _abridged(abridge: Any, text: str) -> str:
    """Keeps what the checks use of each entry. What is not understood is kept whole, for them to refuse."""
    try:
        return json.dumps([kept for kept in map(abridge, json.loads(text)) if kept], separators=(",", ":"))
    except (ValueError, LookupError, TypeError, AttributeError):
        return text


def _interface(entry: dict[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {key: entry[key] for key in ("ifname", "operstate", "link", "master") if key in entry}
    keys = ("local", "prefixlen", "dadfailed")
    kept["addr_info"] = [{key: each[key] for key in keys if key in each} for each in entry["addr_info"]]
    kind = entry.get("linkinfo", {}).get("info_kind")
    if kind:
        kept["linkinfo"] = {"info_kind": kind}
    if kind == "vrf":
        kept["linkinfo"]["info_data"] = {"table": entry["linkinfo"]["info_data"]["table"]}
    return kept


def _route(entry: dict[str, Any]) -> dict[str, Any] | None:
    if entry.get("type") in ("local", "broadcast", "multicast", "anycast"):
        return None
    return {key: value for key, value in entry.items() if key not in ("flags", "protocol", "prefsrc", "scope", "pref")}


def _gids(host: Recorder, port_folder: str) -> list[list[str] | None]:
    """Each slot's GID, type and interface. An empty slot reads as zeros, and its attributes cannot be read."""
    slots: list[list[str] | None] = []
    last_used, routable = 0, False
    for index in range(_GID_SLOTS):
        if routable and index > last_used + _GID_GAP:
            break
        try:
            gid = peek(host, f"{port_folder}/gids/{index}")
        except OSError as error:
            if error.errno == errno.ENOENT and index:
                break
            if error.errno != errno.EINVAL:
                raise
            gid = EMPTY_GID
        if gid in (EMPTY_GID, f"fe80{EMPTY_GID[4:]}"):
            slots.append(None)
            continue
        slots.append([gid, *(peek(host, f"{port_folder}/gid_attrs/{name}/{index}") for name in ("types", "ndevs"))])
        last_used, routable = index, routable or not gid.startswith("fe80")
    return slots[: last_used + 1]
