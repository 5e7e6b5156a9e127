"""The buffer that absorbs what is on its way after a pause was sent, as SONiC's buffer manager hands it out.

With dynamic buffers it is calculated from the cable's length. With static ones the manager looks the port's speed and
length up in the SKU's table, writes a profile and the port's BUFFER_PG rows, and only logs a pair that is not there.
"""

from __future__ import annotations

import itertools
import re
import shlex

from fabricops.model.evidence import Unreadable
from fabricops.switches.platform import Session, SwitchError, Tree
from fabricops.switches.platforms.sonic.tables import named, paused_on, spread
from fabricops.switches.trees import at, made

TABLE = "headroom_table"
"""In a tree: the SKU's table, as the profiles that the manager would write. It is no part of CONFIG_DB."""
AUTOMATIC = "NULL"
POOL = "ingress_lossless_pool"
# Where the table was not read: the lengths that most of them have.
_USUAL_LENGTHS_M = (5, 40, 300, 1000, 2000)
_PROFILE = re.compile(r"pg_lossless_(\d+)_(\d+)m_profile")
_COLUMNS = ("size", "xon", "xoff", "threshold", "xon_offset")


def is_dynamic(tree: Tree) -> bool:
    return at(tree, "DEVICE_METADATA", "localhost").get("buffer_model") == "dynamic"


def read_table(session: Session, tree: Tree) -> None:
    """Add the table that the manager reads: the SKU's, or else its platform's."""
    device = at(tree, "DEVICE_METADATA", "localhost")
    if is_dynamic(tree) or not {"platform", "hwsku"} <= device.keys():
        return
    for folder in (f"{device['platform']}/{device['hwsku']}", device["platform"]):
        output = session.run(f"cat {shlex.quote(f'/usr/share/sonic/device/{folder}/pg_profile_lookup.ini')}")
        if output.status == 0:
            tree[TABLE] = parse_table(output.stdout)
            return
        if "No such file" not in output.stdout:
            raise Unreadable(f"its pg_profile_lookup.ini could not be read: {output.stdout.strip()[:200]}")
    tree[TABLE] = {}


def parse_table(text: str) -> Tree:
    rows = (line.split() for line in text.splitlines() if re.match(r"\s*\d+\s+\d+m(\s+-?\d+){4}", line))
    return {_name(speed, length): dict(zip(_COLUMNS, values, strict=False)) for speed, length, *values in rows}


def _name(speed: object, length: str) -> str:
    return f"pg_lossless_{speed}_{length}_profile"


def _speed(tree: Tree, port: str) -> int | None:
    return int(at(tree, "PORT", port).get("speed", 0)) or None


def configured_length(tree: Tree, port: str) -> int | None:
    length = next((each[port] for each in at(tree, "CABLE_LENGTH").values() if port in each), "None")
    return None if length == "None" else int(length.removesuffix("m")) or None


def lengths(tree: Tree, port: str) -> tuple[int, ...] | None:
    """Those for which the port can have headroom at its speed; None where any will do."""
    if TABLE not in tree:
        return None if is_dynamic(tree) else _USUAL_LENGTHS_M
    pairs = filter(None, map(_PROFILE.fullmatch, at(tree, TABLE)))
    return tuple(sorted(int(pair[2]) for pair in pairs if int(pair[1]) == _speed(tree, port)))


def _due(tree: Tree, port: str) -> str | None:
    """The profile that the manager gives the port, where its table is known and has one."""
    name = _name(_speed(tree, port), f"{configured_length(tree, port)}m")
    return name if name in at(tree, TABLE) else None


def length_in_force(tree: Tree, port: str, profile: str) -> int | None:
    """Up to 202505 a new length takes effect only with the port's next change. Until then it is neither."""
    pair = _PROFILE.fullmatch(profile)
    if pair is None or is_dynamic(tree):
        return configured_length(tree, port)
    return int(pair[2]) if _due(tree, port) in (None, profile) else None


def shortfall(tree: Tree, port: str, profile: str) -> str | None:
    """Why a priority group with this profile, or with none, has too little headroom."""
    written, speed = at(tree, "BUFFER_PROFILE", profile), _speed(tree, port)
    if profile not in ("", AUTOMATIC) and written.get("headroom_type") != "dynamic":
        if not int(written.get("xoff", 0)):
            return f"its buffer profile {profile} has no headroom"
        pair = _PROFILE.fullmatch(profile)
        return f"its headroom is for {int(pair[1]) / 1000:g} Gb/s" if pair and int(pair[1]) < (speed or 0) else None
    if not profile and is_dynamic(tree):
        return "it has no lossless priority group"
    if "DEVICE_METADATA" not in tree:  # an excerpt
        return None
    if (length := configured_length(tree, port)) is None:
        return "without a cable length it gets no headroom"
    return f"the SKU has no headroom for {length} m at its speed" if TABLE in tree and not _due(tree, port) else None


def set_length(tree: Tree, port: str, length_m: int) -> None:
    groups = at(tree, "CABLE_LENGTH")
    group = next((name for name in groups if port in groups[name]), next(iter(groups), "AZURE"))
    made(tree, "CABLE_LENGTH", group)[port] = f"{length_m}m"


def choose_length(tree: Tree, port: str, wanted_m: int | None) -> None:
    """Give the port the shortest length that is long enough, and that it can have headroom for."""
    least, choices = wanted_m or configured_length(tree, port), lengths(tree, port)
    if least is None:
        raise SwitchError(f"{port} has no cable length, and so no headroom: give its cable a `cable_length_m`")
    if (length := least if choices is None else next((each for each in choices if each >= least), None)) is None:
        raise SwitchError(f"the SKU's pg_profile_lookup.ini has no headroom for {least} m at the speed of {port}")
    set_length(tree, port, length)


def due_rows(tree: Tree, port: str) -> Tree:
    """The BUFFER_PG rows that the manager writes for a port."""
    return _rows(tree, port) if _due(tree, port) else {}


def _rows(tree: Tree, port: str) -> Tree:
    """One for each run of paused priorities."""
    rows, profile = {}, _name(_speed(tree, port), f"{configured_length(tree, port)}m")
    for _, pairs in itertools.groupby(enumerate(sorted(paused_on(tree, port))), lambda pair: pair[1] - pair[0]):
        first, *rest = (priority for _, priority in pairs)
        rows[f"{port}|{first}" + (f"-{rest[-1]}" if rest else "")] = {"profile": profile}
    return rows


def settle(tree: Tree, port: str) -> None:
    """Write what the manager would, so that it holds on every release, leaves no overlap, and can be taken back."""
    if is_dynamic(tree):
        return
    due, rows = due_rows(tree, port), made(tree, "BUFFER_PG")
    its = {k: row for k, row in rows.items() if k.startswith(f"{port}|") and _PROFILE.fullmatch(named(row, "profile"))}
    if TABLE not in tree and its and its != _rows(tree, port):
        raise SwitchError(f"the headroom of {port} depends on the SKU's pg_profile_lookup.ini, which was not read")
    if not due and paused_on(tree, port):
        return
    covered = {each for key in due for each in spread(key)}
    for key in [key for key in rows if port in key.partition("|")[0].split(",")]:
        if key in its:
            del rows[key]
        elif not covered.isdisjoint(spread(key)):
            shared = rows.pop(key)
            rows |= {each: dict(shared) for each in spread(key) if each not in covered}
    rows |= due
    if due and (profile := _due(tree, port)) and profile not in at(tree, "BUFFER_PROFILE"):
        fields, mode = dict(at(tree, TABLE, profile)), at(tree, "BUFFER_POOL", POOL).get("mode")
        if mode is None:
            raise SwitchError(f"it has no {POOL}: give it its SKU's buffers first, with `config qos reload`")
        fields[f"{mode}_th"] = fields.pop("threshold")
        made(tree, "BUFFER_PROFILE")[profile] = {"pool": POOL, **fields}
