"""Parsers of what flint and mlxconfig print, and their open-source twins mstflint and mstconfig."""

from __future__ import annotations

import re
from typing import NamedTuple

from fabricops.model.evidence import Unreadable

_VERSION = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})+(-[a-z]-[0-9]{1,9}(-[a-z0-9]{1,9})*)?")
_FLINT_FIELD = re.compile(r"^(FW Version|FW Version\(Running\)|PSID):[ \t]+(\S+)[ \t\r]*$", re.MULTILINE)
_HEADER = re.compile(r"^Configurations:\s+Default\s+Current\s+Next Boot\s*$", re.MULTILINE)
_ROW = re.compile(r"^\*?[ \t]*(RO)?[ \t]+([A-Z][\w\[\]]*)[ \t]+(\S+)[ \t]+(\S+)[ \t]+(\S+)[ \t\r]*\n", re.MULTILINE)
_NAMED_VALUE = re.compile(r"(.+)\(([0-9]{1,20})\)")
_NUMBER = re.compile(r"[0-9]{1,20}|0[xX][0-9a-fA-F]{1,32}")


class Flash(NamedTuple):
    psid: str
    flashed: str
    running: str


class Setting(NamedTuple):
    default: str
    current: str
    next_boot: str
    read_only: bool = False


def parse_version(text: str) -> tuple[int, ...]:
    """Tools pad a version's parts differently, so versions are compared as numbers. Pollara's is like 1.117.1-a-7."""
    if not _VERSION.fullmatch(text.strip()):
        raise Unreadable(f"{text[:60]!r} is not a firmware version")
    return tuple(int(part, 10 if part.isdigit() else 36) for part in re.split("[.-]", text.strip()))


def parse_flint(text: str) -> Flash:
    """`flint query`, which prints the running version only when it is not the one on the flash."""
    fields = dict(_FLINT_FIELD.findall(text.rpartition("\n")[0]))
    if not {"FW Version", "PSID"} <= fields.keys():
        raise Unreadable("flint's answer lacks the version or the PSID")
    flash = Flash(fields["PSID"], fields["FW Version"], fields.get("FW Version(Running)", fields["FW Version"]))
    parse_version(flash.flashed)
    parse_version(flash.running)
    return flash


def parse_settings(text: str) -> dict[str, Setting]:
    """`mlxconfig -e query`. Its `*` also marks a value that merely differs from the default, and is ignored."""
    header = _HEADER.search(text)
    if not header:
        raise Unreadable("mlxconfig's answer lacks the columns Default, Current and Next Boot")
    if _HEADER.search(text, header.end()):
        raise Unreadable("mlxconfig's answer covers several devices; query one, with -d")
    rows = _ROW.findall(text, header.end())
    return {name: Setting(default, current, later, bool(mark)) for mark, name, default, current, later in rows}


def means(printed: str, intended: str) -> bool:
    """`ETH(2)` means both `eth` and `2`."""
    match = _NAMED_VALUE.fullmatch(printed)
    return _canonical(intended) in map(_canonical, match.groups() if match else [printed])


def _canonical(value: str) -> int | str:
    return int(value, 16 if "x" in value.lower() else 10) if _NUMBER.fullmatch(value) else value.lower()
