"""The files that people hand to `--from` and `topology`, each told by its content."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fabricops.adopt.folders import files_in, only_file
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
from fabricops.intent.sheet_cells import is_workbook
from fabricops.model.errors import InputError
from fabricops.model.evidence import Unreadable
from fabricops.model.limits import MIB
from fabricops.model.sections.cabling import Cable
from fabricops.switches.platform import platform_names
from fabricops.switches.saved import SavedConfiguration, host_name_in, read_configuration
from fabricops.system.files import decode, read_bytes

_LARGEST_CONFIGURATION = 64 * MIB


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
    read, the reason and any host name that they have.
    """

    captures: dict[str, Capture] = field(default_factory=dict)
    configurations: dict[str, SavedConfiguration] = field(default_factory=dict)
    cables: list[Cable] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    options: str | None = None
    partitions: str | None = None
    partitions_as_saved: bytes = b""
    in_folders: set[str] = field(default_factory=set)
    passed_over: dict[str, tuple[str, str | None]] = field(default_factory=dict)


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
