"""The user's price list: a sheet with the columns `part`, and `price`, `watts` or both."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from fabricops.intent.sheet_cells import Table, is_workbook, read_tables
from fabricops.model.errors import InputError
from fabricops.model.limits import INTENT_FILE_BYTES
from fabricops.system.files import read_bytes

_TITLES = {
    "part": ("part", "item"),
    "price": ("price", "unitprice"),
    "watts": ("watts", "watt", "power", "powerw"),
}
_EMPTY = ("", "-", "n/a", "#n/a")
_AMOUNT = re.compile(
    r"(?P<before>[^\d\s.,+(-]*) ?(?P<number>\d[\d.,' \u2019]*?(?:e[+-]?\d{1,2})?) ?(?P<after>[^\d\s.,]*)", re.I
)
_CURRENCY = re.compile(r"[A-Z]{3}|[A-Z]{0,2}[$\u00a3\u00a5\u20a0-\u20bf]")
_FORMS = (
    (re.compile(r"\d+(\.\d+)?(e[+-]?\d+)?|[1-9]\d{0,2}(,\d{3})+(\.\d+)?", re.I), {",": None}),
    (re.compile(r"\d+(,\d+)?(e[+-]?\d+)?|[1-9]\d{0,2}(\.\d{3})+(,\d+)?", re.I), {".": None, ",": "."}),
)


class Price(NamedTuple):
    """For one piece. None where the list does not say."""

    price: Decimal | None = None
    watts: Decimal | None = None


class PriceList:
    def __init__(self, path: Path) -> None:
        self._rows: dict[str, Price] = {}
        self._currency = ""
        data = read_bytes(path, INTENT_FILE_BYTES)
        self._has_numbers = is_workbook(data)
        tables = read_tables(data, str(path), lambda cells: len(_columns(cells)))
        rows = [row for table in tables for row in _rows(table)]
        if not rows:
            advice = "`topology compare --format csv` writes one to fill in"
            raise InputError(f"{path} has no rows under the titles `part`, and `price` or `watts`: {advice}")
        for where, cells in rows:
            row = Price(*(self._amount(cells.get(name, ""), name, where) for name in Price._fields))
            if row != Price() and self._rows.setdefault(cells["part"].lower(), row) != row:
                raise InputError(f"{where}: '{cells['part']}' is listed before with other figures: keep one row")

    def of(self, part: str) -> Price:
        """Each figure comes from the part's own row, or else from the first pattern that fits and has it."""
        name = part.lower()
        rows = [self._rows.get(name, Price()), *(row for key, row in self._rows.items() if fnmatchcase(name, key))]
        return Price(*(next((each for each in column if each is not None), None) for column in zip(*rows, strict=True)))

    def _amount(self, text: str, column: str, where: str) -> Decimal | None:
        if text.lower() in _EMPTY:
            return None
        if self._has_numbers and re.fullmatch(r"\d+\.\d+", text):  # a cell's number, and not how it is shown
            return Decimal(text)
        found = _AMOUNT.fullmatch(text)
        unit = found["before"] + found["after"] if found else ""
        fits = not unit or (_CURRENCY.fullmatch(unit) if column == "price" else unit.upper() == "W")
        digits = re.sub(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))", "", found["number"]) if found and fits else ""
        meanings = {Decimal(digits.translate(str.maketrans(marks))) for form, marks in _FORMS if form.fullmatch(digits)}
        if not meanings:
            raise InputError(f"{where}: '{text}' under `{column}` is no amount: write a number such as 1250 or 12.5")
        if len(meanings) > 1:
            low, high = sorted(meanings)
            raise InputError(f"{where}: '{text}' may be {high} or {low}: write it without a mark between thousands")
        if column == "price" and unit:
            if self._currency not in ("", unit):
                raise InputError(f"{where}: '{text}' is not in {self._currency}, as earlier prices are: convert it")
            self._currency = unit
        return meanings.pop()


def _columns(cells: Sequence[str]) -> dict[str, int]:
    """A title may have its unit in brackets, as in `Price (EUR)`; of power, only watts will do."""
    plain = [re.sub(r"[^a-z]", "", re.sub(r"(?<=price) ?[(\[].*", "", cell.lower())) for cell in cells]
    return {name: plain.index(title) for name, titles in _TITLES.items() for title in titles[::-1] if title in plain}


def _rows(table: Table) -> Iterator[tuple[str, dict[str, str]]]:
    columns: dict[str, int] = {}
    width = 0
    for line, cells in table.rows:
        where = f"{table.name}, line {line}"
        if "part" in (titles := _columns(cells)) and len(titles) > 1:
            columns, width = titles, len(cells)
        elif columns and any(cells[width:]):
            raise InputError(f"{where} has more cells than there are titles: quote an amount that has a comma")
        elif (row := {name: cells[at] for name, at in columns.items() if at < len(cells)}).get("part"):
            yield where, row
