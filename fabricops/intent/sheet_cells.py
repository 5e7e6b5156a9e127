"""The cells of a spreadsheet, however it was saved."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from fabricops.infiniband.subnet.discovery import without_colours
from fabricops.model.errors import InputError
from fabricops.model.limits import INTENT_FILE_BYTES, MIB, SITE_CABLES
from fabricops.system.files import decode

_UNPACKED_BYTES = 32 * INTENT_FILE_BYTES
_TITLE_LINES = 200
_COLUMNS = 256


class Table(NamedTuple):
    """Rows by line number. `open_ended` says that the file stops without a newline, as a cut one does."""

    name: str
    rows: list[tuple[int, list[str]]]
    open_ended: bool = False


def is_workbook(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def read_tables(data: bytes, origin: str, likeness: Callable[[Sequence[str]], int]) -> list[Table]:
    """A workbook's sheets, or a text file's one table. `likeness` scores a row as a header, to find the separator."""
    if is_workbook(data):
        return _workbook(data, origin)
    text = without_colours(decode(data)).replace("\0", "")
    head = "\n".join(text.split("\n", _TITLE_LINES)[:_TITLE_LINES])
    try:
        best = max(",;\t| ", key=lambda mark: max((likeness(cells) for _, cells in _split(head, mark)), default=0))
        return [Table(origin, _split(text, best), not text.endswith("\n"))]
    except csv.Error as error:
        raise InputError(f"{origin} is not a cable sheet: {error}") from None


def _split(text: str, separator: str) -> list[tuple[int, list[str]]]:
    if separator == " ":
        # Where cells hold spaces themselves, only wider gaps can separate them.
        gap = r"\s{2,}|\t" if re.search(r"\S {2,}\S", text) else r"\s+"
        return [(number, re.split(gap, line.strip())) for number, line in enumerate(text.split("\n"), 1)]
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return [(reader.line_num, [_tidy(cell) for cell in cells]) for cells in reader]


def _tidy(cell: object) -> str:
    text = "" if cell is None else unicodedata.normalize("NFC", str(cell))
    return " ".join(text.replace("\ufeff", "").replace("\u200b", "").split())


@lru_cache(maxsize=1)  # one workbook is tried as several kinds of sheet
def _workbook(data: bytes, origin: str) -> list[Table]:
    import openpyxl

    if not data.startswith(b"PK"):
        raise InputError(f"{origin} is an old or encrypted Excel file: save it as .xlsx or .csv")
    tables = []
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > _UNPACKED_BYTES:
            raise InputError(f"{origin} unpacks to more than the limit of {_UNPACKED_BYTES // MIB} MiB")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs record a size smaller than the sheet's
                values = zip(range(1, 2 * SITE_CABLES), sheet.iter_rows(values_only=True), strict=False)
                rows = [(number, [_tidy(cell) for cell in row[:_COLUMNS]]) for number, row in values]
                tables.append(Table(f"{origin}, sheet '{sheet.title}'", rows))
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its ZIP and XML readers raise
        raise InputError(f"{origin} is cut short, or is not an .xlsx workbook ({error})") from None
    return tables
