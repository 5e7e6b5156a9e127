"""How NCCL reads its settings, and which devices and interface it then chooses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from fabricops.hosts.ip.parse import Interface, Prefix

_INTEGER = re.compile(r"\s*([-+]?)(0[xX][0-9a-fA-F]+|0[0-7]*|\d+)")
_UNLESS_NAMED = ("ib", "^docker,lo,virbr", "docker", "lo", "virbr")
_FAMILY_BITS = {"AF_INET": (32,), "AF_INET6": (128,)}


def integer(settings: Mapping[str, str], name: str) -> int | None:
    """As C's `strtoll` reads it: `0x` is hexadecimal, a leading zero is octal, and a word is 0."""
    if name not in settings:
        return None
    match = _INTEGER.match(settings[name])
    if not match:
        return 0
    base = 16 if match[2][:2].lower() == "0x" else 8 if match[2].startswith("0") else 10
    return int(match[1] + match[2], base)


def selects(selection: str, name: str, port: int | None = None) -> bool:
    """A list such as `^=mlx5_1:1,mlx5_2`. Without `=` names are prefixes, so `mlx5_1` also selects mlx5_10."""
    excluding = selection.startswith("^")
    selection = selection.removeprefix("^")
    exact = selection.startswith("=")
    entries = [[*entry.split(":"), ""] for entry in selection.removeprefix("=").split(",") if entry.partition(":")[0]]
    matches = (
        (name == prefix if exact else name.startswith(prefix))
        and (port is None or not wanted or wanted.lstrip("0") == str(port))
        for prefix, wanted, *_ in entries
    )
    return (not entries or any(matches)) != excluding


def permits(selection: str, name: str) -> bool:
    """A list of algorithms or protocols, such as `^LL128`. One that differs by collective is taken to permit all."""
    if not selection or ":" in selection:
        return True
    listed = name.lower() in selection.removeprefix("^").lower().split(",")
    return listed != selection.startswith("^")


def bootstrap_address(settings: Mapping[str, str], interfaces: Iterable[Interface]) -> tuple[Interface, Prefix] | None:
    """The interface and address that a rank advertises to the others; None when NCCL finds none."""
    families = _FAMILY_BITS.get(settings.get("NCCL_SOCKET_FAMILY", ""), (32, 128))
    running = [each for each in interfaces if each.running]
    # The C library lists all IPv4 addresses first.
    usable = [(each, one) for bits in families for each in running for one in each.addresses if one.bits == bits]
    usable = [(each, one) for each, one in usable if (one.bits, one.value) != (128, 1)]
    named = settings.get("NCCL_SOCKET_IFNAME", "")
    for selection in (named,) if len(named) > 1 else _UNLESS_NAMED:
        for interface, address in usable:
            if selects(selection, interface.name):
                return interface, address
    return None
