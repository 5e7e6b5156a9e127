"""The files and folders that people hand to `--from` and `topology`, each told by its content."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fabricops.infiniband.opensm.inspection import is_options, is_partitions
from fabricops.infiniband.subnet.captures import (
    Capture,
    capture_format,
    is_name_map,
    other_file_of_ibdiagnet,
    parse_name_map,
    read_whole,
    renamed,
)
from fabricops.infiniband.subnet.discovery import Discovery
from fabricops.intent.cable_sheet import Row, distinct_cables, is_cable_sheet, parse_cable_sheet
from fabricops.intent.netbox_sheet import parse_netbox_sheet
from fabricops.intent.sheet_cells import is_workbook
from fabricops.model.errors import InputError
from fabricops.model.evidence import Unreadable
from fabricops.model.limits import MIB
from fabricops.model.sections.cabling import Cable
from fabricops.netbox.api import read_netbox
from fabricops.netbox.client import is_url
from fabricops.netbox.records import Records
from fabricops.switches.platform import platform_names
from fabricops.switches.saved import SavedConfiguration, host_name_in, read_configuration
from fabricops.system.files import decode, read_bytes

_LARGEST_CONFIGURATION = 64 * MIB
MOST_FILES = 20_000
# ibdiagnet writes the topology several times. Of one run's files, only the first of these is read.
_OF_IBDIAGNET = (".db_csv", ".ibnetdiscover", ".lst")


@contextmanager
def reading(origin: object) -> Iterator[None]:
    """What cannot be read in a file that the user named is bad input."""
    try:
        yield
    except Unreadable as error:
        raise InputError(f"{origin}: {error}") from None


@dataclass
class Inputs:
    """`captures` and `configurations` are keyed by file name; captures have `names` applied. `cables` are those of all
    sheets. `in_folders` are the files that nobody named, and `passed_over` gives, for those of them that could not be
    read, the reason and any host name that they have. `netbox` is from its CSV or its API.
    """

    captures: dict[str, Capture] = field(default_factory=dict)
    configurations: dict[str, SavedConfiguration] = field(default_factory=dict)
    cables: list[Cable] = field(default_factory=list)
    netbox: Records | None = None
    names: dict[int, str] = field(default_factory=dict)
    options: str | None = None
    partitions: str | None = None
    partitions_as_saved: bytes = b""
    in_folders: set[str] = field(default_factory=set)
    passed_over: dict[str, tuple[str, str | None]] = field(default_factory=dict)

    def add_netbox(self, records: Records, origin: str) -> None:
        if self.netbox:
            raise InputError(f"{origin} is a second source of NetBox's cables: give one that has them all")
        self.netbox = records


def read_inputs(paths: Sequence[Path], spelling: Iterable[str] = (), *, evidence_only: bool = False) -> Inputs:
    """With `evidence_only`, plans and OpenSM's files are refused: they do not show what a fabric does."""
    inputs = Inputs()
    known = list(spelling)
    rows: dict[frozenset[object], Row] = {}
    sheets = []
    for path in _files(paths, inputs):
        data, named = read_bytes(path), str(path) not in inputs.in_folders
        text = "a workbook" if is_workbook(data) else decode(data)
        with reading(path):
            if capture_format(text):
                inputs.captures[str(path)] = read_whole(text, path.stat().st_mtime)
            elif not evidence_only and (records := parse_netbox_sheet(data, str(path), known)):
                inputs.add_netbox(records, str(path))
            elif not evidence_only and _is_sheet(path, data, named):
                own = parse_cable_sheet(data, str(path), known)
                known += {name for cable in distinct_cables(own, str(path)) for name in (*cable.a, *cable.b)}
                rows |= {frozenset(row.cable[:2]): row for row in own}
                sheets.append(str(path))
            elif is_name_map(text) and not is_partitions(text):
                inputs.names |= parse_name_map(text)
            else:
                _keep_other(inputs, path, text, evidence_only)
    inputs.cables = distinct_cables(list(rows.values()), " with ".join(sheets)) if sheets else []
    for origin, capture in inputs.captures.items() if inputs.names else ():
        inputs.captures[origin] = capture._replace(discovery=renamed(capture.discovery, inputs.names))
    return inputs


def read_sources(sources: Sequence[Path | str], spelling: Collection[str], timeout_s: float) -> Inputs:
    """Files, and perhaps the address of NetBox."""
    inputs = read_inputs([Path(source) for source in sources if not is_url(source)], spelling)
    for url in map(str, filter(is_url, sources)):
        inputs.add_netbox(read_netbox(url, timeout_s, spelling), url)
    return inputs


def _files(paths: Sequence[Path], inputs: Inputs) -> list[Path]:
    """Each once, however often it is named."""
    found = {path.resolve(): path for folder in paths if folder.is_dir() for path in files_in(folder)}
    named = {path.resolve(): path for path in paths if not path.is_dir()}
    inputs.in_folders = {str(path) for real, path in found.items() if real not in named}
    return list((found | named).values())


def _is_sheet(path: Path, data: bytes, named: bool) -> bool:
    return is_workbook(data) or is_cable_sheet(data) or (named and path.suffix.lower() in (".csv", ".ndt"))


def _keep_other(inputs: Inputs, path: Path, text: str, evidence_only: bool) -> None:
    try:
        with reading(path):
            saved = read_configuration(text) if len(text) <= _LARGEST_CONFIGURATION else None
        kind = None if saved or evidence_only else _manager_file(text)
        if not saved and not kind:
            raise InputError(_refusal(path, text, evidence_only))
    except InputError as error:
        if str(path) not in inputs.in_folders:
            raise
        inputs.passed_over[str(path)] = str(error), host_name_in(text)
        return
    if saved:
        inputs.configurations[str(path)] = saved
    elif kind and getattr(inputs, kind) is None:
        setattr(inputs, kind, text)
        if kind == "partitions":
            inputs.partitions_as_saved = read_bytes(path)
    else:
        raise InputError(f"{path} is a second file of OpenSM's {kind}: give only the master's")


def _manager_file(text: str) -> str | None:
    return "partitions" if is_partitions(text) else "options" if is_options(text) else None


def _refusal(path: Path, text: str, evidence_only: bool) -> str:
    if other_file_of_ibdiagnet(text):
        return f"{path} is one of ibdiagnet's reports, which are not read: give its whole folder, or its db_csv"
    if evidence_only and re.match(r'\{\s*"version": \d+,\s*"time"', text):
        return f"{path} is a snapshot: give it with --snapshot"
    what = "is empty" if not text.strip() else "is of no kind that is known here"
    plans = "" if evidence_only else " a cable sheet, opensm.conf, partitions.conf,"
    return (
        f"{path} {what}: give the output of ibnetdiscover, iblinkinfo or ibdiagnet, an opensm-subnet.lst,{plans}"
        f" a node name map, or a whole configuration of {', '.join(platform_names())}"
    )


def read_capture(path: Path, name_map: Path | None = None) -> Discovery:
    return read_dated_capture(path, name_map).discovery


def read_dated_capture(path: Path, name_map: Path | None = None) -> Capture:
    path = only_file(path)
    with reading(path):
        capture = read_whole(decode(read_bytes(path)), path.stat().st_mtime)
    if name_map is None:
        return capture
    with reading(name_map):
        return capture._replace(discovery=renamed(capture.discovery, parse_name_map(decode(read_bytes(name_map)))))


def files_in(folder: Path) -> list[Path]:
    """Those worth reading, at any depth. Hidden files, editors' backups and the folders of CVS are left out."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "CVS")
        files = [Path(parent, name) for name in sorted(names) if name[0] != "." and not name.endswith(("~", ",v"))]
        found += _one_for_each_run([file for file in files if file.is_file()])
        if len(found) > MOST_FILES:
            raise InputError(f"{folder} has more than the limit of {MOST_FILES:,} files")
    if not found:
        raise InputError(f"{folder} has no files")
    return found


def _one_for_each_run(files: list[Path]) -> list[Path]:
    best = {file.stem: file for suffix in reversed(_OF_IBDIAGNET) for file in files if file.suffix == suffix}
    runs = {stem for stem, file in best.items() if file.suffix == ".db_csv" or stem.startswith("ibdiagnet")}
    return [file for file in files if file.stem not in runs or file == best[file.stem]]


def only_file(path: Path) -> Path:
    """A file itself, or the one to read of a folder such as ibdiagnet's."""
    files = files_in(path) if path.is_dir() else [path]
    files = [file for file in files if file.suffix in _OF_IBDIAGNET] or files
    if len(files) > 1:
        raise InputError(f"{path} has {len(files):,} files to choose from: name one, such as {files[0]}")
    return files[0]
