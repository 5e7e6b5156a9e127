"""Captures and saved configurations as a snapshot, which is then judged as any other."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fabricops.adopt.inputs import Inputs, read_inputs, reading
from fabricops.infiniband.subnet.discovery import Discovery
from fabricops.infiniband.subnet.naming import name_subnet
from fabricops.infiniband.subnet.sources.saved import subnet_note
from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.hostlist import compress
from fabricops.model.hostnames import HostNames
from fabricops.model.site import Site
from fabricops.model.snapshot import FILES, Snapshot
from fabricops.switches.saved import owner_of


def snapshot_of_files(site: Site, paths: Sequence[Path], fabric: str | None, say: Callable[[str], None]) -> Snapshot:
    """A file that was named must be of this site. In a folder, those of other devices are passed over."""
    inputs = read_inputs(paths, evidence_only=True)
    used: dict[str, str] = {}
    devices = dict(_configurations(site, inputs, used))
    notes: dict[str, Any] = {}
    for origin, capture in inputs.captures.items():
        name = _fabric_of(site, fabric, origin, capture.discovery)
        _claim(used, f"the subnet {name}", origin)
        notes |= subnet_note(name, origin, capture)
    if not used:
        raise InputError(
            f"{', '.join(map(str, paths))}: no file here is a capture of this site, or the configuration of one of"
            f" its switches{''.join(f'; {reason}' for reason, _ in list(inputs.passed_over.values())[:1])}"
        )
    if others := [Path(origin).name for origin in (*inputs.passed_over, *inputs.configurations) if origin not in used]:
        say(f"Not judged, as they are of no device in intent: {compress(others)[:400]}")
    times = [capture.time for capture in inputs.captures.values()] + [record["time"] for record in devices.values()]
    notes["files"] = {"value": list(used)}
    return Snapshot(max(times), {**devices, FILES: {"time": min(times), "from_files": True, "notes": notes}})


def _claim(used: dict[str, str], what: str, origin: str) -> None:
    if earlier := next((other for other in used if used[other] == what), None):
        raise InputError(f"{earlier} and {origin} both show {what}: give only the newer")
    used[origin] = what


def _configurations(site: Site, inputs: Inputs, used: dict[str, str]) -> Iterator[tuple[str, dict[str, Any]]]:
    names = HostNames([*site.switches, *site.absent])
    for origin, (reason, host_name) in inputs.passed_over.items():
        owner = owner_of(names, origin, host_name)
        if owner and owner in site.switches and site.switches[owner].platform:
            raise InputError(reason)
    for origin, saved in inputs.configurations.items():
        owner, platform = owner_of(names, origin, saved.host_name), saved.configuration.platform.name
        if owner not in site.switches and origin in inputs.in_folders:
            continue
        if owner not in site.switches:
            called = saved.host_name or Path(origin).stem
            hint = "it is declared absent" if owner else did_you_mean(called, site.switches)
            raise InputError(f"{origin} is the configuration of '{called}', which is no switch in intent: {hint}")
        assert owner
        intended = site.switches[owner].platform
        if intended != platform:
            gives = f"`platform: {intended}`" if intended else "no `platform`"
            raise InputError(f"{origin} is a configuration of {platform}, and intent gives {owner} {gives}")
        _claim(used, f"the configuration of {owner}", origin)
        with reading(origin):
            yield owner, saved.record(Path(origin).stat().st_mtime)


def _fabric_of(site: Site, wanted: str | None, origin: str, discovery: Discovery) -> str:
    """The InfiniBand fabric in which most of a capture has a name."""
    known = {}
    for fabric in (fabric for fabric in site.fabrics.values() if fabric.kind == "infiniband"):
        subnet = name_subnet(site, fabric, discovery)
        known[fabric.name] = len(subnet.chips) + len(subnet.ports) - len(subnet.strangers)
    if not known:
        raise InputError(f"{origin} is a capture of InfiniBand, and intent has no such fabric")
    closest = max(known, key=lambda name: (known[name], name == wanted))
    if not known[closest]:
        raise InputError(
            f"{origin} is of another subnet: intent knows none of its {len(discovery.switches):,} switches and"
            f" {len(discovery.hca_ports):,} NIC ports, by GUID or by name. If it is of this site, add a node name map"
            " with another --from"
        )
    return closest
