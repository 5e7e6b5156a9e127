"""Parsers of what a host keeps about packages, kernel modules and limits."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from fabricops.model.evidence import Unreadable

_RPM_ROW = re.compile(r"([\w.+-]+) ([0-9][\w.+~^]*-[\w.+~^]+)")
_NOT_INSTALLED = re.compile(r"package \S+ is not installed")
_OPTION = re.compile(r'([^\s=]+)(?:=("[^"]*"|\S*))?')
_AMOUNT = re.compile(r"([0-9]{1,20})([KMGTPE]?)")
_ADDED = ("updates/", "extra/", "weak-updates/")
_NO_LIMIT = ("unlimited", "infinity", "-1")


class Package(NamedTuple):
    version: str
    held: bool


def parse_dpkg_status(text: str) -> dict[str, Package]:
    """The packages that are installed in full."""
    packages = {}
    for block in filter(str.strip, text.split("\n\n")):
        fields = dict(re.findall(r"^(Package|Status|Version): (\S.*)$", block, re.MULTILINE))
        status = fields.get("Status", "").split()
        if "Package" not in fields or len(status) != 3 or (status[2] == "installed" and "Version" not in fields):
            raise Unreadable("dpkg's status file has an entry without a package, a status or a version")
        if status[2] in ("installed", "triggers-pending", "triggers-awaited"):
            packages[fields["Package"]] = Package(fields.get("Version", ""), status[0] == "hold")
    return packages


def parse_rpm_query(text: str, locks: str) -> dict[str, Package]:
    """`locks` is the list of dnf's versionlock plugin, with lines such as `rdma-core-0:48.0-1.el9.*`."""
    locked = {re.sub(r"(^|(?<=-))[0-9]+:", "", line.strip()) for line in locks.splitlines()}
    packages = {}
    for line in text.splitlines() or [""]:
        if row := _RPM_ROW.fullmatch(line):
            packages[row[1]] = Package(row[2], f"{row[1]}-{row[2]}.*" in locked)
        elif not _NOT_INSTALLED.fullmatch(line):
            raise Unreadable(f"{line[:80]!r} is not a line of `rpm --query`")
    return packages


def is_version(installed: str, wanted: str) -> bool:
    """Intent may leave out a package's epoch and its revision: 44.0 names 1:44.0-2, and not 44.0.1."""
    return any(each == wanted or each.startswith(f"{wanted}-") for each in (installed, installed.partition(":")[2]))


def kernel_order(release: str) -> list[tuple[int, str]]:
    """A key that puts 5.15.0-105 after 5.15.0-97."""
    return [(int(part), "") if part.isdigit() else (-1, part) for part in re.findall(r"[0-9]{1,18}|[a-z]+", release)]


def parse_module_index(text: str) -> dict[str, bool]:
    """Whether each module of modules.dep comes from outside the kernel's own tree."""
    paths = re.findall(r"^[^:\s]+", text, re.MULTILINE)
    return {p.rpartition("/")[2].partition(".")[0].replace("-", "_"): p.startswith(_ADDED) for p in paths}


def parse_module_options(texts: Iterable[str]) -> dict[str, dict[str, str]]:
    """The `options` lines of modprobe.d, in order. The last word on an option holds."""
    options: dict[str, dict[str, str]] = {}
    for line in "\n".join(texts).splitlines():
        words = line.split(None, 2)
        if len(words) == 3 and words[0] == "options":
            found = {key: value.strip('"') or "1" for key, value in _OPTION.findall(words[2])}
            options.setdefault(words[1].replace("-", "_"), {}).update(found)
    return options


def parse_module_list(texts: Iterable[str]) -> list[str]:
    lines = (line.split() for text in texts for line in text.splitlines())
    return [words[0].replace("-", "_") for words in lines if words and words[0][0] not in "#;"]


def same_option(shown: str, wanted: str) -> bool:
    """sysfs shows a flag as Y or N, and a number in decimal."""

    def canonical(value: str) -> int | str:
        if re.fullmatch(r"-?[0-9]{1,20}|0x[0-9a-fA-F]{1,16}", value):
            return int(value, 16 if "x" in value else 10)
        return {"y": 1, "n": 0}.get(value.lower(), value.rstrip(";"))

    return canonical(shown) == canonical(wanted)


def parse_ipoib_rule(text: str) -> dict[str, str]:
    """The `mode` and `mtu` that a udev rule leaves. The kernel refuses a mode from ATTR, which writes no newline."""
    found = dict(re.findall(r'ATTR\{(mtu)\}="([^"]*)"', text))
    if mode := re.search(r"echo (\w+) > %S%p/mode", text):
        return {**found, "mode": mode[1]}
    return {**found, "mode": "datagram"} if "ATTR{mode}" in text else found


def _amount(word: str, unit: int = 1) -> float:
    match = _AMOUNT.fullmatch(word)
    if word not in _NO_LIMIT and not match:
        raise Unreadable(f"{word[:40]!r} is not a limit")
    return int(match[1]) * unit * int(1024 ** " KMGTPE".index(match[2] or " ")) if match else math.inf


def parse_process_limit(text: str, name: str) -> float:
    """The limit in force in a row such as `Max locked memory`. slurmd raises only its soft limit of open files."""
    row = re.search(rf"^{name} +(\S+) +(\S+) +\w+ *$", text, re.MULTILINE)
    if not row:
        raise Unreadable(f"the process's limits have no row {name}")
    return _amount(row[2] if name == "Max open files" else row[1])


def parse_unit_limit(texts: Iterable[str], name: str) -> float | None:
    """That limit, by the last such line of a unit and its drop-ins; None for systemd's default."""
    values = re.findall(rf"^[ \t]*{name}[ \t]*=[ \t]*(\S*)", "\n".join(texts), re.MULTILINE)
    return _amount(values[-1].split(":")[-1 if name == "LimitNOFILE" else 0]) if values and values[-1] else None


def parse_login_limit(texts: Iterable[str], item: str) -> float | None:
    """The soft limit that pam_limits gives every user, in bytes or files; None where it sets none."""
    limits: dict[str, float] = {}
    for words in (line.partition("#")[0].split() for text in texts for line in text.splitlines()):
        if len(words) == 4 and (words[0], words[2]) == ("*", item):
            kinds = ("soft", "hard") if words[1] == "-" else (words[1],)
            limits.update(dict.fromkeys(kinds, _amount(words[3], 1024 if item == "memlock" else 1)))
    if "soft" not in limits or (item == "memlock" and "hard" not in limits):  # the default hard limit is 8 MiB
        return None
    return min(limits["soft"], limits.get("hard", math.inf))
