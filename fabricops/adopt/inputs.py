"""The files that people hand to `import` and `topology`, each told by its content."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fabricops.infiniband.opensm.inspection import is_options, is_partitions
from fabricops.infiniband.subnet.captures import capture_format, is_name_map, parse_capture, parse_name_map, renamed
from fabricops.infiniband.subnet.discovery import Discovery
from fabricops.intent.cable_sheet import Row, distinct_cables, is_cable_sheet, parse_cable_sheet
from fabricops.intent.sheet_cells import is_workbook
from fabricops.model.errors import InputError
from fabricops.model.evidence import Unreadable
from fabricops.model.sections.cabling import Cable
from fabricops.system.files import decode, read_bytes


@contextmanager
def reading(origin: object) -> Iterator[None]:
    """What cannot be read in a file that the user named is bad input."""
    try:
        yield
    except Unreadable as error:
        raise InputError(f"{origin}: {error}") from None


@dataclass
class Inputs:
    """`captures` are keyed by file name, and have `names` applied. `cables` are those of all sheets."""

    captures: dict[str, Discovery] = field(default_factory=dict)
    cables: list[Cable] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    options: str | None = None
    partitions: str | None = None


def read_inputs(paths: Sequence[Path], spelling: Iterable[str] = ()) -> Inputs:
    inputs = Inputs()
    known = list(spelling)
    rows: dict[frozenset[object], Row] = {}
    sheets = []
    for path in paths:
        data = read_bytes(path)
        text = "" if is_workbook(data) else decode(data)
        with reading(path):
            if capture_format(text):
                inputs.captures[str(path)] = parse_capture(text)
            elif is_workbook(data) or is_cable_sheet(data) or path.suffix.lower() in (".csv", ".ndt"):
                own = parse_cable_sheet(data, str(path), known)
                known += {name for cable in distinct_cables(own, str(path)) for name in (*cable.a, *cable.b)}
                rows |= {frozenset(row.cable[:2]): row for row in own}
                sheets.append(str(path))
            elif is_name_map(text) and not is_partitions(text):
                inputs.names |= parse_name_map(text)
            else:
                _keep_manager_file(inputs, path, text)
    inputs.cables = distinct_cables(list(rows.values()), " with ".join(sheets)) if sheets else []
    if inputs.names:
        inputs.captures = {origin: renamed(capture, inputs.names) for origin, capture in inputs.captures.items()}
    return inputs


def _keep_manager_file(inputs: Inputs, path: Path, text: str) -> None:
    if is_partitions(text):
        kind = "partitions"
    elif is_options(text):
        kind = "options"
    else:
        what = "is empty" if not text.strip() else "is of no kind that is known here"
        raise InputError(
            f"{path} {what}: give the output of ibnetdiscover or iblinkinfo, an opensm-subnet.lst, a cable sheet,"
            " a node name map, opensm.conf or partitions.conf"
        )
    if getattr(inputs, kind) is not None:
        raise InputError(f"{path} is a second file of OpenSM's {kind}: give only the master's")
    setattr(inputs, kind, text)


def read_capture(path: Path, name_map: Path | None = None) -> Discovery:
    with reading(path):
        capture = parse_capture(decode(read_bytes(path)))
    if name_map is None:
        return capture
    with reading(name_map):
        return renamed(capture, parse_name_map(decode(read_bytes(name_map))))
