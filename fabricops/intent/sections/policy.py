"""`identities`, `gateways` and `waivers`."""

from __future__ import annotations

from datetime import date

from fabricops.intent.source import Source
from fabricops.model.hostlist import compress
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site, Waiver


def build_identities(source: Source) -> dict[str, int]:
    identities = {name: int(guid, 16) for name, guid in source.data.get("identities", {}).items()}
    owners: dict[int, str] = {}
    for name, guid in identities.items():
        fix = "run `fabricops import --identities` to read it again"
        if not guid:
            source.error(("identities", name), "is zero, which is no GUID", fix)
        elif owners.setdefault(guid, name) != name:
            source.error(("identities", name), f"is also the GUID of {owners[guid]}", fix)
    return identities


def build_gateways(source: Source) -> dict[str, tuple[str, ...]]:
    gateways = {}
    served: dict[str, str] = {}
    for pattern, value in source.data.get("gateways", {}).items():
        path = ("gateways", pattern)
        nodes = source.names(path, value)
        if source.names(path, pattern) and source.known(path, "node", nodes, source.declared):
            gateways[pattern] = tuple(nodes)
        if again := [node for node in nodes if served.setdefault(node, pattern) != pattern]:
            source.error(path, f"{compress(again)} is already behind {served[again[0]]}", "list each node once")
    return gateways


def build_waivers(source: Source) -> tuple[Waiver, ...]:
    waivers = tuple(Waiver(**entry) for entry in source.data.get("waivers", ()))
    for index, waiver in enumerate(waivers):
        try:
            date.fromisoformat(waiver.expires)
        except ValueError:
            source.error(("waivers", index, "expires"), f"{waiver.expires} is not a date", "write it as YYYY-MM-DD")
    return waivers


def rules(site: Site, source: Source) -> None:
    for name in site.identities:
        device, _, nic = name.partition(":")
        known = site.nic(End(device, nic)) if nic else device.partition("/")[0] in site.switches
        if not known and device.partition("/")[0] not in site.absent and not source.partial:
            fix = "run `fabricops import --identities`, which drops it"
            source.warn(("identities", name), "is no NIC or switch of this site", fix)
