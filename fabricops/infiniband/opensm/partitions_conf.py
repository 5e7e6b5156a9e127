"""partitions.conf as OpenSM reads it. A file that OpenSM rejects makes every port a full member of one partition.

The opensm role runs this module on the managers too, so it imports the standard library alone. As a program, it
checks the partition file that an opensm.conf names, before the service starts or reloads.
"""

from __future__ import annotations

import os
import re
import socket
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

FULL, LIMITED = "full", "limited"
DEFAULT_PKEY, FULL_BIT = 0x7FFF, 0x8000
FLAG_DEFAULTS = {"mtu": 4, "rate": 3, "scope": 2, "Q_Key": 0x0B1B, "TClass": 0, "sl": 0, "FlowLabel": 0}

_BLANKS = " \t\n"
_LINE_BYTES = 4094
_LARGEST = 2**64 - 1
_KEYWORDS = ("NONE", "ALL", "ALL_CAS", "ALL_SWITCHES", "ALL_ROUTERS", "SELF")
_NUMBER = re.compile(r"\s*[+-]?(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([1-9][0-9]*))")


class PartitionError(ValueError):
    """OpenSM would reject the file."""


class Rule(NamedTuple):
    """One rule. `flags` has (name, value) pairs, where `ipoib` and `indx0` are 1; a member is a GUID or a keyword."""

    name: str
    pkey: int
    flags: list[tuple[str, int]]
    groups: list[str]
    members: list[tuple[int | str, str]]


class Table:
    """What all the rules of one P_Key add up to. `hosts` and `switches` are the membership of unlisted ports."""

    def __init__(self, name: str, pkey: int) -> None:
        self.name, self.pkey = name, pkey
        self.hosts = self.switches = LIMITED if pkey == DEFAULT_PKEY else None
        self.manager = FULL if pkey == DEFAULT_PKEY else None
        self.listed: dict[int, str] = {}
        self.flags: dict[str, int] = {}
        self.groups: list[str] = []

    def add(self, rule: Rule) -> None:
        self.flags.update(flag for flag in rule.flags if flag[1] != FLAG_DEFAULTS.get(flag[0]))
        self.groups.extend(rule.groups)
        for member, written in rule.members:
            membership = LIMITED if written == LIMITED else FULL
            if isinstance(member, int):
                self.listed[member] = membership
            if member in ("ALL", "ALL_CAS"):
                self.hosts, self.manager, self.listed = membership, None, {}
            if member in ("ALL", "ALL_SWITCHES"):
                self.switches = membership
            if member == "SELF":
                self.manager = membership

    def regroups(self, new: Table | None) -> bool:
        """Whether it has multicast groups that `new` changes. OpenSM alters a group only when it starts."""
        own, other = ((table.groups, {**table.flags, "indx0": 0}) if table else None for table in (self, new))
        return bool(self.groups or "ipoib" in self.flags) and other not in (own, None)

    def membership(self, guid: int | None) -> str | None:
        """That of a host's port, other than the master's own."""
        return self.listed.get(guid or 0, self.hosts)


def _number(text: str) -> int | None:
    """As C's strtoull, which stops at its largest value and takes a minus sign."""
    match = _NUMBER.fullmatch(text)
    if match is None:
        return None
    value = int(match[match.lastindex or 0], (16, 8, 10)[(match.lastindex or 1) - 1])
    return _LARGEST if value > _LARGEST else (-value if "-" in text else value) & _LARGEST


def is_mgid(text: str) -> bool:
    try:
        return socket.inet_pton(socket.AF_INET6, text)[0] == 0xFF
    except (OSError, ValueError):
        return False


def _pair(token: str) -> tuple[str, str | None]:
    name, equals, value = token.partition("=")
    return name.strip(_BLANKS), value.strip(_BLANKS) if equals else None


def _completed(word: str | None, choices: Iterable[str]) -> str | None:
    """OpenSM takes any beginning of a word for the word."""
    return None if word is None else next((choice for choice in choices if choice.startswith(word)), None)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """OpenSM ends a line at a line feed alone, and takes a very long line for several."""
    for count, line in enumerate(re.findall(r"[^\n]*\n|[^\n]+", text), 1):
        for start in range(0, len(line), _LINE_BYTES):
            yield count, line[start : start + _LINE_BYTES]


class _Reader:
    def __init__(self) -> None:
        self.rules: list[Rule] = []
        self.open = False
        self.usual = LIMITED

    def read(self, part: str) -> None:
        if not self.open:
            header, colon, part = part.partition(":")
            if not colon:
                raise PartitionError("it ends in a carriage return" if "\r" in header else "a rule has no colon")
            self._begin(header.split(","))
        tokens = part.split(",")
        for index, (name, value) in enumerate(map(_pair, tokens)):
            if name == "mgid" and not is_mgid(value or ""):
                # OpenSM drops the group and takes its flags for members. Without any value, it crashes.
                if value is None or index + 1 < len(tokens):
                    raise PartitionError(f"OpenSM misreads the group {(value or '')[:40]!r}, which has no valid MGID")
                return
            if name == "mgid":
                self.rules[-1].groups.append("".join(",".join([value or "", *tokens[index + 1 :]]).split()))
                return
            member = _completed(name, _KEYWORDS) or _number(name)
            if not member:
                raise PartitionError(f"{name[:40]!r} is not a port GUID; is a semicolon missing before it?")
            if member != "NONE":
                written = self.usual if value is None else _completed(value, (FULL, "both")) or LIMITED
                self.rules[-1].members.append((member, written))

    def _begin(self, header: list[str]) -> None:
        name, key = _pair(header[0])
        if key is None and name[:1].isdigit():
            name, key = "", name
        pkey = 0 if key is None else _number(key)
        if pkey is None:
            raise PartitionError(f"{(key or '')[:40]!r} is not a P_Key")
        pkey = pkey & DEFAULT_PKEY or self._assigned(name)
        self.open, self.usual = True, LIMITED
        flags = []
        for word, value in map(_pair, header[1:]):
            flag = "indx0" if word == "indx0" else _completed(word, (*FLAG_DEFAULTS, "ipoib", "defmember"))
            if flag == "defmember":
                self.usual = _completed(value, (FULL, "both", LIMITED)) or self.usual
            elif flag in ("ipoib", "indx0"):
                flags.append((flag, 1))
            elif flag and (amount := _number(value or "")) is not None:
                flags.append((flag, amount))
        self.rules.append(Rule(name or f"{pkey:04x}", pkey, flags, [], []))

    def _assigned(self, name: str) -> int:
        taken = {DEFAULT_PKEY: "Default", **{rule.pkey: rule.name for rule in reversed(self.rules)}}
        named = [pkey for pkey in taken if taken[pkey] == name]
        return named[0] if named else min(set(range(1, len(taken) + 1)) - set(taken))


def parse_rules(text: str) -> list[Rule]:
    """The rules of a file. Raises PartitionError for one that OpenSM rejects."""
    reader, longest = _Reader(), 0
    for count, line in _lines(text):
        *closed, rest = line.partition("\0")[0].partition("#")[0].split(";")
        try:
            for part in closed:
                # After these two OpenSM steps over the line's end, into what a longer line left in its buffer.
                bare_group = re.search(r"(?:^|[:,\s])mgid\s*=[^,]*$", part) and longest > len(line) + 1
                if not part.strip(_BLANKS) or bare_group:
                    raise PartitionError("OpenSM misreads a semicolon that does not follow a member on its line")
                reader.read(part)
                reader.open = False
            if rest.strip(_BLANKS):
                reader.read(rest)
        except PartitionError as error:
            raise PartitionError(f"line {count}: {error}") from None
        longest = max(longest, len(line))
    if not reader.rules:
        raise PartitionError("it has no rule")
    return reader.rules


def tables(rules: Iterable[Rule]) -> dict[int, Table]:
    """The partitions that rules make, by P_Key. The default partition is always among them."""
    found = {DEFAULT_PKEY: Table("Default", DEFAULT_PKEY)}
    for rule in rules:
        found.setdefault(rule.pkey, Table(rule.name, rule.pkey)).add(rule)
    return found


def open_tables() -> dict[int, Table]:
    """What OpenSM does without a file that it can use."""
    return tables([Rule("Default", DEFAULT_PKEY, [("ipoib", 1)], [], [("ALL", FULL)])])


def format_rules(rules: Iterable[Rule]) -> str:
    """One member a line, so that no line nears OpenSM's limit."""
    text = "# Written by fabricops. If OpenSM cannot parse this file, every port can reach every other.\n"
    for rule in rules:
        flags = "".join(f",{flag}={value}" if flag in FLAG_DEFAULTS else f",{flag}" for flag, value in rule.flags)
        members = [f"{f'{who:#018x}' if isinstance(who, int) else who}={how}" for who, how in rule.members]
        text += f"\n{rule.name}={rule.pkey:#06x}{flags}:\n"
        text += "".join(f"    mgid={group}\n" for group in rule.groups)
        text += "    " + ",\n    ".join(members or ["NONE"]) + ";\n"
    return text


def merged(present: Iterable[Rule], wanted: list[Rule], remove: Collection[int] = ()) -> list[Rule]:
    """`wanted`, and the present rules of every other P_Key that is not to be removed."""
    replaced = {*remove, *(rule.pkey for rule in wanted)}
    rules = [*wanted, *(rule for rule in present if rule.pkey not in replaced)]
    return sorted(rules, key=lambda rule: (rule.pkey != DEFAULT_PKEY, rule.pkey))


def main(config_file: str, *flags: str) -> int:
    """With `--required`, a missing partition file is as bad as a broken one."""
    try:
        with open(config_file, encoding="latin-1") as stream:
            paths = re.findall(r"""(?m)^[ \t]*partition_config_file[ \t]+["']?([^#"'\n]*[^#"'\s])""", stream.read())
        for path in paths[-1:]:
            if "--required" in flags or os.path.exists(path):
                with open(path, encoding="latin-1", newline="") as stream:
                    parse_rules(stream.read())
    except (OSError, PartitionError) as error:
        print(f"OpenSM would open the whole fabric, as its partition file cannot be used: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
