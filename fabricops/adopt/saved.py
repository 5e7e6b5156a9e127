"""Captures and saved configurations as a snapshot, which is then judged as any other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fabricops.adopt.inputs import reading
from fabricops.infiniband.subnet.captures import capture_format, is_name_map, parse_capture, parse_name_map, renamed
from fabricops.infiniband.subnet.discovery import Discovery
from fabricops.infiniband.subnet.naming import name_subnet
from fabricops.infiniband.subnet.sources.saved import subnet_note
from fabricops.model.errors import InputError
from fabricops.model.site import Site
from fabricops.model.snapshot import FILES, Snapshot
from fabricops.switches.saved import platform_of, read_configuration
from fabricops.system.files import read_text


def snapshot_of_files(site: Site, paths: Sequence[Path], fabric: str | None, say: Callable[[str], None]) -> Snapshot:
    devices: dict[str, dict[str, Any]] = {}
    captures: dict[Path, Discovery] = {}
    names: dict[int, str] = {}
    files = [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    for path in files:
        text = read_text(path)
        with reading(path):
            if capture_format(text):
                captures[path] = parse_capture(text)
            elif is_name_map(text):
                names |= parse_name_map(text)
            elif platform := platform_of(text):
                saved = read_configuration(platform, text)
                owner = next((each for each in (saved.host_name, path.name, path.stem) if each in site.switches), None)
                if owner is None or site.switches[owner].platform != platform.name:
                    raise InputError(f"{path} is the configuration of no {platform.name} switch in intent")
                devices[owner] = saved.record(path.stat().st_mtime)
            else:
                raise InputError(f"{path} is neither a topology capture nor a switch's configuration")
    notes: dict[str, Any] = {"files": {"value": list(map(str, files))}}
    for path, capture in captures.items():
        discovery = renamed(capture, names)
        subnets = [each for each in site.fabrics.values() if each.kind == "infiniband" and fabric in (None, each.name)]
        if not subnets:
            raise InputError(f"{path} is a capture of InfiniBand, and intent has no such fabric")
        closest = min(subnets, key=lambda each: len(name_subnet(site, each, discovery).strangers))
        notes |= subnet_note(closest.name, str(path), discovery)
    time = min(path.stat().st_mtime for path in files)
    return Snapshot(time, {**devices, FILES: {"time": time, "from_files": True, "notes": notes}})
